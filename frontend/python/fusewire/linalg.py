"""Linear algebra on the last two axes of real or complex arrays. The axes before them are a batch, and broadcast.

Outside traced code a factorisation is computed at once, so that it is done once and raises `LinAlgError` where it is
called. Integers are converted to the default float type, and halves are computed in `float32`.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Literal, NamedTuple

from . import _core
from ._array import Array
from ._core import Value
from ._dtypes import DType, DTypeLike, float64, int64
from ._errors import LinAlgError
from ._history import check_now, lazy
from ._operands import Axes, array, common, device_of, operand, positions, to_axes, to_value
from ._products import matmul, matrix_transpose, tensordot, vecdot
from ._repeats import applied
from ._statistics import sum as _sum
from ._views import expand_dims, moveaxis, read_only

__all__ = [
    "EigResult", "EighResult", "LUResult", "LinAlgError", "LstsqResult", "QRResult", "SVDResult",
    "SlogdetResult", "cholesky", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv",
    "lstsq", "lu", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "norm",
    "outer", "pinv", "qr", "slogdet", "solve", "solve_triangular", "solve_tridiagonal", "svd", "svdvals",
    "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class LstsqResult(NamedTuple):
    solution: Array
    residuals: Array
    rank: Array
    singular_values: Array


class LUResult(NamedTuple):
    P: Array
    L: Array
    U: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _promoted(given: Sequence[Array], takes_integers: bool = False) -> tuple[list[Array], DType]:
    device = device_of(given)
    arrays = [array(x, device) for x in given]
    dtype = common(arrays)
    return arrays, float64 if dtype.kind in "biu" and not takes_integers else dtype


def _applied(name: str, given: Sequence[Array], *options: int, takes_integers: bool = False) -> Array:
    """An operation with one result, which may stay lazy."""
    arrays, dtype = _promoted(given, takes_integers)

    def build(values: list[Value]) -> list[Value]:
        return _core.linear_algebra(name, [value.cast(dtype) for value in values], options)

    return applied((name, *options), arrays, device_of(arrays), build)[0]


def _factored(
    name: str, given: Sequence[Array], *options: int, tolerance: float | Array | None = None
) -> Sequence[Array]:
    """An operation that may fail, or whose results share their work. Its integers get the default type."""
    arrays, dtype = _promoted(given)
    device = device_of(arrays)

    def build(values: list[Value], *limit: Value) -> list[Value]:
        results = _core.linear_algebra(name, [*(value.cast(dtype) for value in values), *limit], options)
        return [x.cast(int64) if x.dtype.kind == "i" else x for x in results]

    if tolerance is None:
        factors = applied((name, *options), arrays, device, build)
    else:
        limit = operand(tolerance, device)
        results = build([x._value for x in arrays], to_value(limit, float64))
        factors = [lazy(x, device, *arrays, limit) for x in results]
    check_now(factors)
    return factors


def cholesky(x: Array, /, *, upper: bool = False) -> Array:
    """The triangle `L` with `L @ Lᴴ == x`, or `U` with `Uᴴ @ U == x`. Only that triangle of `x` is read."""
    return _factored("cholesky", [x], not upper)[0]


def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The cross products of the vectors of three elements along an axis. The other axes broadcast."""
    vectors = [moveaxis(x, axis, -1) for x in _promoted((x1, x2))[0]]
    return moveaxis(_applied("cross", vectors, takes_integers=True), -1, axis)


def det(x: Array, /) -> Array:
    """The determinant."""
    return _applied("det", [x])


def diagonal(x: Array, /, *, offset: int = 0) -> Array:
    """A read-only copy of the elements `x[..., i, i + offset]`."""
    return read_only(_applied("diagonal", [x], operator.index(offset), takes_integers=True))


def eig(x: Array, /) -> EigResult:
    """The eigenvalues, in no order, and the right eigenvectors as columns. Both are complex, and come from the host."""
    return EigResult(*_factored("eig", [x]))


def eigh(x: Array, /) -> EighResult:
    """A Hermitian matrix's ascending eigenvalues, and its eigenvectors as columns. Only the lower triangle is read."""
    return EighResult(*_factored("eigh", [x]))


def eigvals(x: Array, /) -> Array:
    """The eigenvalues alone, as from `eig`."""
    return _factored("eigvals", [x])[0]


def eigvalsh(x: Array, /) -> Array:
    """The eigenvalues alone, as from `eigh`."""
    return _factored("eigvalsh", [x])[0]


def inv(x: Array, /) -> Array:
    """The inverse."""
    return _factored("inv", [x])[0]


def lstsq(x1: Array, x2: Array, /, rcond: float | Array | None = None) -> LstsqResult:
    """The shortest `x` that brings `x1 @ x` nearest to `x2`, which is as for `solve`. `rcond` is as `pinv`'s `rtol`.

    Unlike NumPy, it gives each squared residual whatever the rank, so that no shape depends on the data.
    """
    # NumPy takes a negative number as a request for the default.
    is_usual = isinstance(rcond, int | float) and rcond < 0
    return LstsqResult(*_factored("lstsq", [x1, x2], tolerance=None if is_usual else rcond))


def lu(x: Array, /) -> LUResult:
    """A permutation and two triangles with `P @ L @ U == x`, by partial pivoting, as from SciPy's `lu`."""
    rows, lower, upper = _factored("lu", [x])
    places = lazy(positions(rows.shape[-1], 1), rows._device)
    is_moved = places == expand_dims(rows, axis=-2)
    return LUResult(lazy(is_moved._value.cast(lower.dtype), lower._device, is_moved), lower, upper)


def _norm(value: Value, x: Array, kept: Sequence[int]) -> Array:
    for axis in sorted(kept):
        value = value.along("insert_axis", axis)
    return lazy(value, x._device, x)


def matrix_norm(
    x: Array, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> Array:
    """A norm of each matrix, of the order "fro", "nuc", ±1, ±2 or ±inf."""
    (x,), dtype = _promoted([x])
    order = "fro" if ord is None else ord if isinstance(ord, str) else f"{float(ord):.17g}"
    return _norm(
        _core.matrix_norm(x._value.cast(dtype), order), x, [x.ndim - 2, x.ndim - 1] if keepdims else []
    )


def matrix_power(x: Array, n: int, /) -> Array:
    """A square matrix to a whole power. A negative one is that of the inverse."""
    if (n := operator.index(n)) < 0:
        return _factored("matrix_power", [x], n)[0]
    return _applied("matrix_power", [x], n, takes_integers=True)


def matrix_rank(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    """How many singular values are above `rtol` times the largest, as in `pinv`."""
    return _factored("matrix_rank", [x], tolerance=rtol)[0]


def norm(
    x: Array, /, ord: float | Literal["fro", "nuc"] | None = None, axis: Axes = None, keepdims: bool = False
) -> Array:
    """NumPy's `norm`: `vector_norm` along one axis, or `matrix_norm` over two."""
    axes = to_axes(axis, (x := array(x)).ndim)
    if ord is None or (len(axes) == 1 and not isinstance(ord, str)):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"there is no norm of the order {ord!r} over {len(axes)} axes")
    norms = matrix_norm(moveaxis(x, tuple(axes), (-2, -1)), ord=ord)
    return _norm(norms._value, norms, axes if keepdims else [])


def outer(x1: Array, x2: Array, /) -> Array:
    """The product of every pair of two vectors' elements."""
    (a, b), _ = _promoted((x1, x2))
    if (a.ndim, b.ndim) != (1, 1):
        raise ValueError(f"outer takes two vectors, not the shapes {a.shape} and {b.shape}")
    return expand_dims(a, axis=1) * b


def pinv(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    """The pseudo-inverse. Singular values up to `rtol` times the largest are taken as zero.

    `rtol` broadcasts with the batch. By default it is the longer side times the type's precision, or for halves
    times `float32`'s.
    """
    return _factored("pinv", [x], tolerance=rtol)[0]


def qr(x: Array, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Orthonormal columns and an upper triangle, with `Q @ R == x`."""
    if mode not in ("reduced", "complete"):
        raise ValueError(f"the mode is 'reduced' or 'complete', not {mode!r}")
    return QRResult(*_factored("qr", [x], mode == "complete"))


def slogdet(x: Array, /) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its magnitude."""
    return SlogdetResult(*_factored("slogdet", [x]))


def solve(x1: Array, x2: Array, /) -> Array:
    """The `x` with `x1 @ x == x2`. `x2` is a vector if it has one axis, and otherwise its columns are solved for."""
    return _factored("solve", [x1, x2])[0]


def solve_triangular(x1: Array, x2: Array, /, *, lower: bool = False, unit_diagonal: bool = False) -> Array:
    """As `solve`, reading only one triangle of `x1`. With `unit_diagonal` its diagonal is taken as ones."""
    return _factored("solve_triangular", [x1, x2], bool(lower), bool(unit_diagonal))[0]


def solve_tridiagonal(below: Array, main: Array, above: Array, x: Array, /) -> Array:
    """As `solve`, for the matrix with these diagonals along the last axes. The outer two are one element shorter."""
    return _factored("solve_tridiagonal", [below, main, above, x])[0]


def svd(x: Array, /, *, full_matrices: bool = True) -> SVDResult:
    """The descending singular values `S`, with orthonormal columns `U` and rows `Vh`."""
    return SVDResult(*_factored("svd", [x], bool(full_matrices)))


def svdvals(x: Array, /) -> Array:
    """The singular values alone, as from `svd`."""
    return _factored("svdvals", [x])[0]


def trace(x: Array, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of each `diagonal`."""
    return _sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


def vector_norm(x: Array, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Array:
    """`sum(abs(x) ** ord) ** (1 / ord)` over some axes, with no overflow on the way.

    Order 0 counts the elements that are not zero, and ±inf gives the greatest or the least magnitude.
    """
    (x,), dtype = _promoted([x])
    axes = to_axes(axis, x.ndim)
    return _norm(_core.vector_norm(x._value.cast(dtype), axes, float(ord)), x, axes if keepdims else [])
