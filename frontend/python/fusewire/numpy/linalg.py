"""`numpy.linalg`, on the factorisations of `fusewire.linalg`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy
from numpy.linalg import LinAlgError

from .. import _elementwise, _errors
from .. import linalg as _standard
from .._array import Array
from .._dtypes import DTypeLike, int32, int64, widened
from .._history import is_traced
from .._operands import Axes, to_axes
from .._views import moveaxis
from ..linalg import EighResult, EigResult, QRResult, SlogdetResult, SVDResult
from . import _products, _shapes
from ._absent import absent
from ._arguments import ArrayLike, Out, inexact, into, to_array, to_arrays
from ._making import eye
from ._products import tensordot, vecdot
from ._shapes import matrix_transpose
from ._ufuncs import matmul

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv",
    "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm",
    "outer", "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace",
    "vecdot", "vector_norm",
]  # fmt: skip


def _matrices(a: ArrayLike) -> Array:
    if (x := to_array(a)).ndim < 2:
        raise _errors.LinAlgError(f"a matrix has at least two axes, not the shape {x.shape}")
    return x


def _square(a: ArrayLike) -> Array:
    if (x := _matrices(a)).shape[-1] != x.shape[-2]:
        raise _errors.LinAlgError(f"the last two axes must be square, not of the shape {x.shape}")
    return x


def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    """The triangle `L` with `L @ Lᴴ == a`, or `U` with `Uᴴ @ U == a`."""
    return _standard.cholesky(_square(a), upper=upper)


def det(a: ArrayLike) -> Array:
    """The determinant."""
    return _standard.det(_square(a))


def slogdet(a: ArrayLike) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its magnitude."""
    return _standard.slogdet(_square(a))


def inv(a: ArrayLike) -> Array:
    """The inverse."""
    return _standard.inv(_square(a))


def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """The `x` with `a @ x == b`. `b` is a vector if it has one axis, and otherwise its columns are solved for."""
    matrices, sides = to_arrays(a, b)
    return _standard.solve(_square(matrices), sides)


def matrix_power(a: ArrayLike, n: int) -> Array:
    """A square matrix to a whole power."""
    return _standard.matrix_power(_square(a), n)


def _is_real(x: Array, eigenvalues: Array) -> bool:
    """Traced code cannot look, and so keeps complex numbers."""
    return x.dtype.kind != "c" and not is_traced(eigenvalues) and not eigenvalues.imag.any()


def eig(a: ArrayLike) -> EigResult:
    """The eigenvalues, and the right eigenvectors as columns. They are real if `a` and all the eigenvalues are."""
    values, vectors = result = _standard.eig(x := _square(a))
    return EigResult(values.real.copy(), vectors.real.copy()) if _is_real(x, values) else result


def eigvals(a: ArrayLike) -> Array:
    """The eigenvalues alone, as from `eig`."""
    values = _standard.eigvals(x := _square(a))
    return values.real.copy() if _is_real(x, values) else values


def _lower(a: ArrayLike, triangle: str) -> Array:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"UPLO is 'L' or 'U', not {triangle!r}")
    return _square(a) if triangle.upper() == "L" else _square(a).mT.conj()


def eigh(a: ArrayLike, UPLO: str = "L") -> EighResult:
    """A Hermitian matrix's ascending eigenvalues, and its eigenvectors as columns. Only one triangle is read."""
    return _standard.eigh(_lower(a, UPLO))


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Array:
    """The eigenvalues alone, as from `eigh`."""
    return _standard.eigvalsh(_lower(a, UPLO))


def qr(a: ArrayLike, mode: str = "reduced") -> QRResult | Any:
    """Orthonormal columns and an upper triangle, with `Q @ R == a`. The mode "r" gives only the triangle."""
    x = _matrices(a)
    return _standard.qr(x).R if mode == "r" else _standard.qr(x, mode=mode)  # type: ignore[arg-type]


def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Any:
    """The descending singular values `S`, with orthonormal columns `U` and rows `Vh`."""
    return _standard.svd(_matrices(a), full_matrices=full_matrices) if compute_uv else svdvals(a)


def svdvals(x: ArrayLike, /) -> Array:
    """The singular values alone, as from `svd`."""
    return _standard.svdvals(_matrices(x))


def pinv(a: ArrayLike, rcond: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = ...) -> Array:
    """The pseudo-inverse. Singular values up to `rcond` or `rtol` times the largest, by default 1e-15, are taken as 0."""
    if rcond is not None and rtol is not ...:
        raise ValueError("`rcond` and `rtol` are one option, so give only one")
    x, tolerance = _matrices(a), rcond if rcond is not None else 1e-15 if rtol is ... else rtol
    return _standard.pinv(x, rtol=None if tolerance is None else to_array(tolerance, None, x._device))


def matrix_rank(
    A: ArrayLike, tol: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = None
) -> Array:
    """How many singular values are above `tol`, or above `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("give `tol` or `rtol`, but not both")
    if (x := to_array(A)).ndim < 2:
        return x.any().astype(int64)
    if tol is not None:
        return (svdvals(x) > to_array(tol, None, x._device)[..., None]).sum(-1)
    return _standard.matrix_rank(x, rtol=None if rtol is None else to_array(rtol, None, x._device))


def lstsq(a: ArrayLike, b: ArrayLike, rcond: Any = None) -> tuple[Array, Array, Array, Array]:
    """The shortest `x` that brings `a @ x` nearest to `b`, the squared residuals, the rank and the singular values.

    There are no residuals unless `a` is tall and of full rank. Traced code cannot look at the rank, and takes it as full.
    """
    x, sides = to_arrays(a, b)
    if x.ndim != 2 or sides.ndim not in (1, 2) or x.shape[0] != sides.shape[0]:
        raise _errors.LinAlgError(f"there is no system with the shapes {x.shape} and {sides.shape}")
    solution, residuals, rank, values = _standard.lstsq(x, sides, rcond)
    has_residuals = x.shape[0] > x.shape[1] and (is_traced(rank) or rank == x.shape[1])
    return solution, residuals.ravel()[: None if has_residuals else 0], rank.astype(int32), values


def norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """`vector_norm` along one axis, or `matrix_norm` over two. By default, the Euclidean norm of all the elements."""
    x = inexact(x)
    rank = x.ndim if axis is None else len(to_axes(axis, x.ndim))
    if rank not in (1, 2) and not (ord is axis is None):
        raise ValueError(f"there is no norm over {rank} axes")
    if ord is None or (ord, rank) in ((2, 1), ("fro", 2), ("f", 2)):
        if x.dtype.kind == "f" and x.dtype == widened(x.dtype):
            # As in NumPy the squares are not scaled, so this is one pass.
            is_vector = x.ndim == 1 and not keepdims
            return _elementwise.sqrt(x @ x if is_vector else (x * x).sum(axis, keepdims=keepdims))
        ord = None
    return _standard.norm(x, ord, axis, keepdims)


def vector_norm(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Array:
    """`sum(abs(x) ** ord) ** (1 / ord)` over some axes."""
    return _standard.vector_norm(to_array(x), axis=axis, keepdims=keepdims, ord=ord)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """A norm of each matrix, of the order "fro", "nuc", ±1, ±2 or ±inf."""
    return norm(x, ord, (-2, -1), keepdims)


def cond(x: ArrayLike, p: Any = None) -> Array:
    """The condition number in a matrix norm, by default the spectral one. That of a singular matrix is infinite."""
    x = inexact(_matrices(x))
    if 0 in x.shape[-2:]:
        raise _errors.LinAlgError("an empty matrix has no condition number")
    if p in (None, 2, -2):
        values = svdvals(x)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        is_singular = slogdet(x).sign == 0
        usable = _elementwise.where(is_singular[..., None, None], eye(x.shape[-1], dtype=x.dtype), x)
        ratio = _elementwise.where(
            is_singular, math.nan, matrix_norm(x, ord=p) * matrix_norm(inv(usable), ord=p)
        )
    is_infinite = _elementwise.isnan(ratio) & ~_elementwise.isnan(x).any((-2, -1))
    return _elementwise.where(is_infinite, math.inf, ratio)._as_scalar(True)


def multi_dot(arrays: Sequence[ArrayLike], *, out: Out = None) -> Array:
    """The product of some matrices, in the order that needs the least work. The first and the last may be vectors."""
    if len(factors := to_arrays(*arrays)) < 2:
        raise ValueError("multi_dot needs at least two arrays")
    labels = [[place, place + 1] for place in range(len(factors))]
    labels[0], labels[-1] = labels[0][-factors[0].ndim :], labels[-1][: factors[-1].ndim]
    if len(factors) > 2 and [x.ndim for x in factors] != list(map(len, labels)):
        raise _errors.LinAlgError(
            "multi_dot takes matrices, except that the first and the last may be vectors"
        )
    # `einsum` has 52 labels.
    if not 2 < len(factors) < 52:
        return into(out, functools.reduce(_products.dot, factors))
    if any(left.shape[-1] != right.shape[0] for left, right in pairwise(factors)):
        raise ValueError(f"the shapes {[x.shape for x in factors]} do not multiply")
    return _products.einsum(*(item for pair in zip(factors, labels, strict=True) for item in pair), out=out)


def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    """The inverse for a `tensordot` over the first `ind` axes."""
    if ind <= 0:
        raise ValueError(f"`ind` must be positive, not {ind}")
    x = to_array(a)
    return inv(x.reshape(math.prod(x.shape[ind:]), -1)).reshape(x.shape[ind:] + x.shape[:ind])


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """The `x` with `tensordot(a, x, x.ndim) == b`, once `axes` have been moved to the end of `a`."""
    x, sides = to_arrays(a, b)
    x = x if axes is None else moveaxis(x, axes, range(-len(axes), 0))
    shape = x.shape[sides.ndim :]
    if x.size != (count := math.prod(shape)) ** 2:
        raise _errors.LinAlgError(f"the shapes {x.shape} and {sides.shape} are not of a square system")
    return solve(x.reshape(count, count), sides.ravel()).reshape(shape)


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The cross products of the vectors of three elements along an axis."""
    x, y = to_arrays(x1, x2)
    return _standard.cross(x, y, axis=axis)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The product of every pair of two vectors' elements."""
    x, y = to_arrays(x1, x2)
    return _standard.outer(x, y)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """The elements `x[..., i, i + offset]`. It is read-only."""
    return _shapes.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of each `diagonal`."""
    return _products.trace(x, offset, -2, -1, dtype)


def __getattr__(name: str) -> Any:
    raise absent(numpy.linalg, name)
