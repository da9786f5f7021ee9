"""Work on 64-bit types. Run it again with FUSEWIRE_EMULATE set, to see what emulating them costs."""

from harness.comparison import Table
from harness.library import Array, Arrays, Library
from harness.limits import PRODUCT
from harness.rows import Draw, Row, by_name


def axpy(on: Library, x: Array, y: Array) -> Array:
    return 1.7 * x + y


def stencil(on: Library, u: Array) -> Array:
    return (u[1:-1, 1:-1] + u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) * 0.2


def total(on: Library, x: Array) -> Array:
    return x.sum(0)


def exponential(on: Library, x: Array) -> Array:
    return on.xp.exp(x)


def integer_axpy(on: Library, x: Array, y: Array) -> Array:
    return 1_000_003 * x + y


def uniform(draw: Draw, *shape: int) -> Arrays:
    return [draw.uniform(0, 1, *shape)]


def pair(draw: Draw, count: int) -> Arrays:
    return [*uniform(draw, count), *uniform(draw, count)]


def integers(draw: Draw, count: int) -> Arrays:
    return [draw.integers(2**40, count, dtype="int64") for _ in range(2)]


LENGTHS = (3_000_000,), (30_000_000,), (101,)
ROWS = by_name(
    Row(axpy, pair, lambda n: 2 * n, *LENGTHS, "float64"),
    Row(stencil, uniform, lambda h, w: 5 * h * w, (1500, 2000), (5000, 6000), (9, 13), "float64"),
    Row(total, uniform, lambda n: n, *LENGTHS, "float64"),
    Row(exponential, uniform, lambda n: n, *LENGTHS, "float64"),
    Row(integer_axpy, integers, lambda n: 0, *LENGTHS, "float64"),
) | {"product": PRODUCT._replace(cpu=(301,), gpu=(1001,), dtype="float64")}

if __name__ == "__main__":
    Table("doubles", ROWS, cpu_peers=[], gpu_peers=[]).main(__doc__)
