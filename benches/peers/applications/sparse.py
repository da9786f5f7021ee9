"""Sparse matrices, held as arrays of indices and values."""

import numpy
from harness.engines import Form
from harness.library import Array, Arrays, Library
from harness.rows import Draw, Row, by_name

SOLVER_STEPS = 15


def triplets_inputs(draw: Draw, side: int, entries: int) -> Arrays:
    """Rows are in order and differ in length, and columns are near the diagonal, as a mesh's are."""
    lengths = draw.rng.multinomial(entries, numpy.full(side, 1 / side))
    rows = numpy.repeat(numpy.arange(side, dtype="int32"), lengths)
    columns = (rows + draw.integers(10_000, entries) - 5000) % side
    return [rows, columns, draw.uniform(-1, 1, entries), draw.uniform(-1, 1, side)]


def sparse_product(on: Library, rows: Array, columns: Array, values: Array, x: Array) -> Array:
    return on.add_rows(on.xp.zeros_like(x), rows, values * x[columns])


def poisson_inputs(draw: Draw, side: int) -> Arrays:
    """A periodic cube's seven-point matrix, with a column index for each entry of each row."""
    cell = numpy.arange(side**3, dtype="int32").reshape(side, side, side)
    neighbours = [numpy.roll(cell, shift, axis) for axis in range(3) for shift in (-1, 1)]
    values = draw.floats(numpy.full((side**3, 7), -1.0))
    values[:, 0] = draw.uniform(6, 6.5, side**3)
    return [numpy.stack([cell, *neighbours], -1).reshape(-1, 7), values, draw.uniform(-1, 1, side**3)]


def conjugate_gradients(on: Library, columns: Array, values: Array, b: Array) -> Array:
    def step(state: Arrays) -> Arrays:
        x, residual, direction, norm2 = state
        image = (values * direction[columns]).sum(1)
        length = norm2 / (direction @ image)
        residual = residual - length * image
        next_norm2 = residual @ residual
        return x + length * direction, residual, residual + next_norm2 / norm2 * direction, next_norm2

    return on.repeat(SOLVER_STEPS, step, (on.xp.zeros_like(b), b, b, b @ b))[0]


ROWS = by_name(
    Row(
        sparse_product,
        triplets_inputs,
        lambda side, entries: 2 * entries,
        (190_000, 2_500_000),
        (2_300_000, 30_000_000),
        (19, 75),
    ),
    Row(
        conjugate_gradients,
        poisson_inputs,
        lambda side: 23 * SOLVER_STEPS * side**3,
        (37,),
        (115,),
        (5,),
        "float64",
        Form.LOOP,
    ),
)
