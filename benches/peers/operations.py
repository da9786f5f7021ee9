"""The table `operations`: single operations, beside eager PyTorch.

It also runs as a script. Fusewire compiles each with `fw.jit`, unless its result's shape depends on the data. With no
peer, results are checked against NumPy's.
"""

import math

import numpy
from harness.comparison import Table
from harness.engines import Form
from harness.library import Array, Arrays, Library
from harness.limits import PRODUCT
from harness.rows import Draw, Row, by_name

SIDES = [64, 128, 256, 512, 1001, 2048, 4096]
PIECES = 64


def tall_gram(on: Library, a: Array) -> Array:
    return a.T @ a


def mask_inputs(draw: Draw, count: int) -> Arrays:
    return [draw.uniform(0, 1, count), draw.integers(2, count, dtype="bool")]


def mask_half(on: Library, x: Array, keep: Array) -> Array:
    return x[keep]


def nonzero(on: Library, keep: Array) -> Array:
    return on.nonzero(keep)


def unique(on: Library, x: Array) -> Array:
    return on.unique(x)


def rows_inputs(draw: Draw, bins: int, count: int, width: int) -> Arrays:
    return [draw.uniform(-1, 1, bins, width), draw.integers(bins, count), draw.uniform(-1, 1, count, width)]


def add_rows(on: Library, table: Array, indices: Array, rows: Array) -> Array:
    return on.add_rows(table, indices, rows)


def power(on: Library, x: Array) -> Array:
    return x**2.2


def join_pieces(on: Library, *pieces: Array) -> Array:
    return on.xp.concat([2 * piece for piece in pieces])


def log_softmax(on: Library, x: Array) -> Array:
    return on.log_softmax(x)


def search_inputs(draw: Draw, entries: int, count: int) -> Arrays:
    return [numpy.sort(draw.uniform(0, 1, entries)), draw.uniform(0, 1, count)]


def searchsorted(on: Library, table: Array, x: Array) -> Array:
    return on.xp.searchsorted(table, x)


def uniform(draw: Draw, *shape: int) -> Arrays:
    return [draw.uniform(0, 4, *shape)]


PRODUCTS = {
    f"product_f{bits}_{side}": PRODUCT._replace(cpu=(side,), gpu=(side,), dtype=f"float{bits}")
    for bits in (64, 32)
    for side in SIDES
}
# These have the side 4,096 only on a GPU, since PyTorch takes minutes on a CPU with no instructions for halves.
HALF_PRODUCTS = {
    "product_f16": PRODUCT._replace(dtype="float16"),
    # NumPy would give float32.
    "product_bf16": PRODUCT._replace(program=lambda on, a, b: on.astype(a @ b, a.dtype), dtype="bfloat16"),
}
OTHERS = by_name(
    Row(
        tall_gram,
        uniform,
        lambda n, d: n * d * (d + 1),
        (500_000, 27),
        (3_500_000, 27),
        (101, 5),
        form=Form.SINGLE,
    ),
    Row(mask_half, mask_inputs, lambda n: 0, (5_000_000,), (50_000_000,), (101,), form=Form.DYNAMIC),
    Row(
        nonzero,
        lambda draw, n: [draw.integers(2, n, dtype="bool")],
        lambda n: 0,
        (5_000_000,),
        (50_000_000,),
        (101,),
        form=Form.DYNAMIC,
    ),
    Row(
        unique,
        lambda draw, n: [draw.integers(n // 10, n)],
        lambda n: 0,
        (1_000_000,),
        (20_000_000,),
        (101,),
        form=Form.DYNAMIC,
    ),
    Row(
        add_rows,
        rows_inputs,
        lambda bins, n, width: n * width,
        (30_000, 100_000, 96),
        (50_000, 1_000_000, 96),
        (11, 37, 5),
        form=Form.SINGLE,
    ),
    Row(power, uniform, lambda n: n, (5_000_000,), (100_000_000,), (101,), form=Form.SINGLE),
    Row(
        join_pieces,
        lambda draw, n: [draw.uniform(0, 1, n) for _ in range(PIECES)],
        lambda n: PIECES * n,
        (100_000,),
        (1_000_000,),
        (3,),
        form=Form.SINGLE,
    ),
    Row(
        log_softmax,
        uniform,
        lambda n, length: 5 * n * length,
        (100, 50_257),
        (2000, 50_257),
        (3, 1001),
        form=Form.SINGLE,
    ),
    Row(
        searchsorted,
        search_inputs,
        lambda entries, n: n * math.log2(entries),
        (10_000, 1_000_000),
        (10_000, 30_000_000),
        (9, 53),
        form=Form.SINGLE,
    ),
)
TABLE = Table("operations", PRODUCTS | HALF_PRODUCTS | OTHERS, cpu_peers=["torch"], gpu_peers=["torch"])

if __name__ == "__main__":
    TABLE.main(__doc__)
