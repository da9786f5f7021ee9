"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from typing import Any

import numpy

from .. import _contractions, _methods, _products
from .._array import Array
from .._core import binary_now
from .._dtypes import DTypeLike
from .._manipulation import stack
from .._operands import as_tuple
from .._views import expand_dims, moveaxis
from ._arguments import ArrayLike, Out, into, to_arrays
from ._shapes import diagonal

__all__ = [
    "convolve", "correlate", "cross", "dot", "einsum", "einsum_path", "inner", "kron", "matvec", "outer",
    "tensordot", "trace", "vdot", "vecdot", "vecmat",
]  # fmt: skip


def dot(a: ArrayLike, b: ArrayLike, out: Out = None) -> Array:
    """The sum of products over the last axis of `a`, and the only or the last but one of `b`."""
    # That takes only vectors and matrices, on which `dot` and `matmul` agree.
    if out is None and (small := binary_now("matmul", a, b)) is not None:
        return small
    x, y = to_arrays(a, b)
    return _methods.dot(x, y, out)


def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The dot product of all the elements, with those of `a` conjugated."""
    x, y = to_arrays(a, b)
    return _products.matmul(x.ravel().conj(), y.ravel())


def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The sum of products over the last axis of each."""
    x, y = to_arrays(a, b)
    return dot(x, y.mT if y.ndim > 1 and x.ndim else y)


def outer(a: ArrayLike, b: ArrayLike, out: Out = None) -> Array:
    """The product of every element of `a` with every element of `b`, as a matrix."""
    x, y = (a, b) if type(a) is type(b) is Array else to_arrays(a, b)
    product = (x if x.ndim == 1 else x.ravel())[:, None] * (y if y.ndim == 1 else y.ravel())
    return product if out is None else into(out, product)


def vecdot(x1: ArrayLike, x2: ArrayLike, /, out: Out = None, *, axis: int = -1) -> Array:
    """The dot products of the vectors along an axis, with those of `x1` conjugated."""
    x, y = to_arrays(x1, x2)
    return into(out, _products.vecdot(x, y, axis=axis))


def matvec(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> Array:
    """Each matrix times its vector."""
    matrices, vectors = to_arrays(x1, x2)
    if matrices.ndim < 2 or vectors.ndim < 1:
        raise ValueError(f"the shapes {matrices.shape} and {vectors.shape} are not of matrices and vectors")
    return into(out, (matrices @ vectors[..., None])[..., 0])


def vecmat(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> Array:
    """Each vector, conjugated, times its matrix."""
    vectors, matrices = to_arrays(x1, x2)
    return matvec(matrices.mT, vectors.conj(), out)


def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    """The sum of products over some pairs of axes. A number stands for the last of `a` and the first of `b`."""
    x, y = to_arrays(a, b)
    pairs: Any = tuple(map(as_tuple, axes)) if numpy.iterable(axes) else axes
    return _products.tensordot(x, y, axes=pairs)._as_scalar(False)


def kron(a: ArrayLike, b: ArrayLike) -> Array:
    """The Kronecker product: a copy of `b` for each element of `a`, scaled by it."""
    x, y = to_arrays(a, b)
    if not (rank := max(x.ndim, y.ndim)):
        return x * y
    x, y = (expand_dims(each, range(rank - each.ndim)) for each in (x, y))
    blocks = expand_dims(x, range(1, 2 * rank, 2)) * expand_dims(y, range(0, 2 * rank, 2))
    return blocks.reshape([outer * inner for outer, inner in zip(x.shape, y.shape, strict=True)])


def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    """The cross products of vectors of three elements, or of two. For two of two, it is the third component alone."""
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    x, y = (
        v if v.ndim and own == -1 else moveaxis(v, own, -1)
        for v, own in zip(to_arrays(a, b), (axisa, axisb), strict=True)
    )
    if not {x.shape[-1], y.shape[-1]} <= {2, 3}:
        raise ValueError(
            f"a cross product takes vectors of 2 or 3 elements, not {x.shape[-1]} and {y.shape[-1]}"
        )
    u, v = ([each[..., place] if place < each.shape[-1] else 0 for place in range(3)] for each in (x, y))
    third: Array = u[0] * v[1] - u[1] * v[0]  # type: ignore[assignment]
    if x.shape[-1] == y.shape[-1] == 2:
        return third._as_scalar(False)
    return stack([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], third], axis=axisc)  # type: ignore[list-item]


def trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: Out = None,
) -> Array:
    """The sum of each `diagonal`."""
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


def _operand_places(arguments: tuple[Any, ...]) -> slice:
    return (
        slice(1, None)
        if arguments and isinstance(arguments[0], str)
        else slice(0, len(arguments) // 2 * 2, 2)
    )


def einsum(
    *operands: Any,
    out: Out = None,
    dtype: DTypeLike | None = None,
    order: str = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Array:
    """Sums of products in Einstein's notation, in the order that needs the least work, whatever `optimize` says."""
    arguments, places = list(operands), _operand_places(operands)
    arguments[places] = to_arrays(*arguments[places])
    return into(out, _contractions.einsum(*arguments, dtype=dtype))


def einsum_path(*operands: Any, optimize: Any = "greedy") -> Any:
    """NumPy's order for an `einsum`, and its report. It reads only the shapes."""
    arguments, places = list(operands), _operand_places(operands)
    arguments[places] = [numpy.broadcast_to(0.0, numpy.shape(x)) for x in arguments[places]]
    return numpy.einsum_path(*arguments, optimize=optimize)


def convolve(a: ArrayLike, v: ArrayLike, mode: Any = "full") -> Array:
    """The convolution of two vectors, summed term by term. `fusewire.convolve` is faster for long weights."""
    signal, weights = to_arrays(a, v)
    return _contractions.slide(signal, weights, mode, is_correlation=False, is_direct=True)


def correlate(a: ArrayLike, v: ArrayLike, mode: Any = "valid") -> Array:
    """`convolve`, with `v` reversed and conjugated."""
    signal, weights = to_arrays(a, v)
    return _contractions.slide(signal, weights, mode, is_correlation=True, is_direct=True)
