"""The linear algebra of the table `scientific`: batches of small matrices, and single large ones, in `float64`."""

import math
from collections.abc import Callable, Iterator

import numpy
from scientific import Array, Case, Library

COUNT, SMALL_SIDES, LARGE_SIDE = 100_000, (3, 4, 8, 16), 2048

# Errors are counted as in LAPACK's tests, over the side and the precision, and this is the limit there.
TOLERANCE = 30


def size(a: Array) -> Array:
    return numpy.linalg.matrix_norm(a, ord=1)


def ratio(difference: Array, scale: Array) -> float:
    return float(numpy.max(size(difference) / scale) / difference.shape[-2] / numpy.finfo("f8").eps)


def product_error(a: Array, product: Array, *bases: Array) -> float:
    """How far a product is from the matrix, and some bases from being orthonormal."""
    skews = [ratio(basis.mT @ basis - numpy.eye(a.shape[-1]), 1) for basis in bases]
    return float(numpy.max([ratio(product - a, size(a)), *skews]))


def general(random: numpy.random.Generator, shape: tuple[int, ...]) -> list[Array]:
    return [random.standard_normal(shape)]


def definite(random: numpy.random.Generator, shape: tuple[int, ...]) -> list[Array]:
    a = random.standard_normal(shape)
    return [a @ a.mT + numpy.eye(shape[-1])]


def system(random: numpy.random.Generator, shape: tuple[int, ...]) -> list[Array]:
    return [random.standard_normal(shape), random.standard_normal((*shape[:-1], 1))]


def cholesky(on: Library, a: Array) -> Array:
    return on.linalg.cholesky(a, lower=True) if on.name == "scipy" else on.linalg.cholesky(a)


def eigh(on: Library, a: Array) -> Array:
    # SciPy's default driver is the slower one where all vectors are wanted.
    return tuple(on.linalg.eigh(a, driver="evd") if on.name == "scipy" else on.linalg.eigh(a))


# Each operation's inputs, its call, and its error from those inputs and its results.
OPERATIONS: dict[str, tuple[Callable[..., list[Array]], Callable[..., Array], Callable[..., float]]] = {
    "solve": (
        system,
        lambda on, a, b: on.linalg.solve(a, b),
        lambda a, b, x: ratio(a @ x - b, size(a) * size(x)),
    ),
    "cholesky": (definite, cholesky, lambda a, lower: product_error(a, numpy.tril(lower) @ lower.mT)),
    "qr": (general, lambda on, a: on.linalg.qr(a), lambda a, q, r: product_error(a, q @ numpy.triu(r), q)),
    "eigh": (definite, eigh, lambda a, w, v: product_error(a, v * w[..., None, :] @ v.mT, v)),
    "svd": (
        general,
        lambda on, a: on.linalg.svd(a, full_matrices=False),
        lambda a, u, s, vh: product_error(a, u * s @ vh, u, vh),
    ),
}


def case(name: str, group: str, shape: tuple[int, ...]) -> Case:
    inputs, run, error = OPERATIONS[name]
    return Case(
        name=f"{name} {'x'.join(map(str, shape))} float64",
        group=group,
        inputs=lambda random: inputs(random, shape),
        run=run,
        judge=lambda *given: lambda *results: error(*given, *results),
        tolerance=TOLERANCE,
    )


def cases(on_gpu: bool, share: float) -> Iterator[Case]:
    count, large = math.ceil(COUNT * share), max(2, round(LARGE_SIDE * math.sqrt(share)))
    for name in ("solve", "eigh"):
        yield from (case(name, "small batches", (count, side, side)) for side in SMALL_SIDES)
    for name in OPERATIONS:
        group = "large solve and Cholesky" if name in ("solve", "cholesky") else "other large matrices"
        yield case(name, group, (large, large))
