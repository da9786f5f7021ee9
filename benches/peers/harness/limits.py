"""How fast the device can copy and multiply: the best that any engine of the run reaches."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .engines import Engine, Form
from .rows import Row
from .trials import attempt, median_seconds

SAMPLES = 3

# A plain copy would be optimised away.
COPY = Row(
    lambda on, x: x + 1,
    lambda draw, n: [draw.uniform(0, 1, n)],
    lambda n: n,
    cpu=(2**25,),
    gpu=(2**27,),
    small=(99,),
    form=Form.SINGLE,
)
PRODUCT = Row(
    lambda on, a, b: a @ b,
    lambda draw, n: [draw.uniform(-1, 1, n, n), draw.weights(n, n)],
    lambda n: 2 * n**3,
    cpu=(1024,),
    gpu=(4096,),
    small=(9,),
    form=Form.SINGLE,
)


class Limits(NamedTuple):
    bytes_per_second: float
    # By the type of float.
    flops_per_second: dict[str, float]

    def least_seconds(self, moved: float, flops: float, dtype: str) -> float:
        return max(moved / self.bytes_per_second, flops / self.flops_per_second[dtype])

    def __str__(self) -> str:
        rates = ", ".join(f"{rate / 1e9:,.0f} in {dtype}" for dtype, rate in self.flops_per_second.items())
        return f"Copying: {self.bytes_per_second / 1e9:,.1f} GB/s. Products, in GFLOP/s: {rates}."


def best_seconds(row: Row, engines: Sequence[Engine], size: str) -> float:
    for engine in engines:
        engine.reset(row.dtype)
    hosts = row.hosts(size)
    trials = attempt(f"the limit in {row.dtype}", engines, lambda engine: row.trial(engine, hosts))
    if not trials:
        raise SystemExit(f"no engine runs in {row.dtype}")
    return min(median_seconds(trials, SAMPLES, size).values())


def measure_limits(engines: Sequence[Engine], dtypes: Iterable[str], size: str) -> Limits:
    (elements,), flops = getattr(COPY, size), PRODUCT.flops(*getattr(PRODUCT, size))
    return Limits(
        2 * 4 * elements / best_seconds(COPY, engines, size),
        {dtype: flops / best_seconds(PRODUCT._replace(dtype=dtype), engines, size) for dtype in dtypes},
    )
