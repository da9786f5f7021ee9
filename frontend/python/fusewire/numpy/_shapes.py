"""Rearranging one array. Those that give a view in NumPy do so here."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy

from .. import _core, _creation, _elementwise, _manipulation, _methods, _products, _views
from .._array import Array
from .._creation import Shape
from .._dtypes import bool_
from .._history import lazy
from .._memory import cycled
from .._operands import Axes, as_tuple, to_axes, to_axis, to_counts
from .._views import broadcast_shapes
from ._arguments import ArrayLike, to_array, to_arrays
from ._labelled import handing_over
from ._making import zeros_like

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "diag",
    "diagflat", "diagonal", "expand_dims", "flip", "fliplr", "flipud", "matrix_transpose", "may_share_memory",
    "moveaxis", "permute_dims", "ravel", "repeat", "reshape", "resize", "roll", "rollaxis", "rot90",
    "shares_memory", "squeeze", "swapaxes", "tile", "transpose", "unstack",
]  # fmt: skip


def reshape(a: ArrayLike, /, shape: Shape, order: str = "C", *, copy: bool | None = None) -> Array:
    """The same elements in another shape. One extent may be -1, for whatever fits."""
    return to_array(a).reshape(shape, order=order, copy=copy)


def ravel(a: ArrayLike, order: str = "C") -> Array:
    """The elements along one axis."""
    return to_array(a).ravel(order)


@handing_over
def transpose(a: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """The array with its axes in another order, by default the reverse."""
    return to_array(a).T if axes is None else _views.permute_dims(to_array(a), axes)


permute_dims = transpose


def matrix_transpose(x: ArrayLike, /) -> Array:
    """The array with its last two axes exchanged."""
    return _products.matrix_transpose(to_array(x))


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    """The array with two axes exchanged."""
    x = to_array(a)
    order, first, second = list(range(x.ndim)), to_axis(axis1, x.ndim), to_axis(axis2, x.ndim)
    order[first], order[second] = second, first
    return _views.permute_dims(x, order)


def moveaxis(a: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    """The array with some axes in new places, and the others in their old order."""
    return _views.moveaxis(to_array(a), source, destination)


def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Array:
    """The array with an axis moved to before the one that is now at `start`."""
    x = to_array(a)
    axis, place = to_axis(axis, x.ndim), start if start == x.ndim else to_axis(start, x.ndim)
    return _views.moveaxis(x, axis, place - (axis < place))


@handing_over
def squeeze(a: ArrayLike, axis: Axes = None) -> Array:
    """The array without some axes of extent 1, by default all of them."""
    return _methods.squeeze(to_array(a), axis)


def expand_dims(a: ArrayLike, axis: int | Sequence[int]) -> Array:
    """The array with new axes of extent 1, at these places in the result."""
    x = to_array(a)
    if type(axis) is int and -x.ndim - 1 <= axis <= x.ndim:
        return x[(*[slice(None)] * (axis % (x.ndim + 1)), None)]
    return _views.expand_dims(x, axis)


def _at_least(name: str, keys: Sequence[Any], doc: str) -> Any:
    def function(*arys: ArrayLike) -> Any:
        arrays = tuple(x[keys[x.ndim]] if x.ndim < len(keys) else x for x in map(to_array, arys))
        return arrays[0] if len(arrays) == 1 else arrays

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


atleast_1d = _at_least("atleast_1d", [None], "Each array, with an axis if it had none.")
atleast_2d = _at_least(
    "atleast_2d", [(None, None), None], "Each array with at least two axes. A vector is a row."
)
atleast_3d = _at_least(
    "atleast_3d",
    [(None, None, None), (None, ..., None), (..., None)],
    "Each array with at least three axes. A vector is a row, and a matrix gets a last axis.",
)


def broadcast_to(array: ArrayLike, shape: Shape, subok: bool = False) -> Array:
    """A read-only view, repeated along new leading axes and along the axes of extent 1."""
    return _views.broadcast_to(to_array(array), to_counts(shape))


def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[Array, ...]:
    """The arrays, all in the shape that they broadcast to."""
    return _views.broadcast_arrays(*to_arrays(*args))


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The arrays at each index of an axis."""
    return _views.unstack(to_array(x), axis=axis)


def flip(m: ArrayLike, axis: Axes = None) -> Array:
    """The elements in the opposite order along some axes, by default all."""
    x = to_array(m)
    return x[::-1] if x.ndim == 1 and axis is None else _views.flip(x, axis=axis)


def flipud(m: ArrayLike) -> Array:
    """`flip` along the first axis."""
    return flip(m, 0)


def fliplr(m: ArrayLike) -> Array:
    """`flip` along the second axis."""
    return flip(m, 1)


def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    """Turns the array by `k` quarters, from the first of two axes towards the second."""
    x, k = to_array(m), operator.index(k) % 4
    first, second = to_axes(tuple(axes), x.ndim)
    turned = flip(x, ((), second, (first, second), first)[k])
    return swapaxes(turned, first, second) if k % 2 else turned


def roll(a: ArrayLike, shift: Any, axis: Axes = None) -> Array:
    """The elements moved to higher indices, and round to the start. With no axis, in row-major order."""
    if type(a) is Array and type(shift) is int and a._is_small and a._elements:
        along = 0 if axis is None and a.ndim == 1 else axis
        if type(along) is int and -a.ndim <= along < a.ndim:
            cut, before = -shift % a.shape[along], (slice(None),) * (along % a.ndim)
            if (
                small := _core.concat_now((a[*before, cut:], a[*before, :cut]), along, None, False)
            ) is not None:
                return small
    return _manipulation.roll(to_array(a), shift, axis=axis)


def tile(A: ArrayLike, reps: Any) -> Array:
    """The whole array repeated some times along each axis."""
    return _manipulation.tile(to_array(A), as_tuple(reps))


@handing_over
def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Array:
    """Each element repeated along an axis: all equally often, or each as often as an array says."""
    x = atleast_1d(a)
    counts = repeats if isinstance(repeats, int | numpy.integer) else to_array(repeats, None, x._device)
    return _manipulation.repeat(x, counts, axis=axis)  # type: ignore[arg-type]


def resize(a: ArrayLike, new_shape: Shape) -> Array:
    """A new array of any shape, filled with the elements over and over."""
    x, shape = to_array(a), to_counts(new_shape)
    if x.size == 0:
        return zeros_like(x, shape=shape)  # type: ignore[no-any-return]
    return cycled(x, math.prod(shape)).reshape(shape).copy()


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The elements `a[i, i + offset]` of two axes, along a new last axis. It is read-only."""
    x, offset = to_array(a), operator.index(offset)
    if x.ndim < 2:
        raise ValueError(f"a diagonal needs at least two axes, not the shape {x.shape}")
    x = x if (x.ndim, axis1, axis2) == (2, 0, 1) else _views.moveaxis(x, (axis1, axis2), (-2, -1))
    if x.ndim == 2 and x._is_packed and x._elements:
        rows, columns = x.shape
        count = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
        return x.ravel()[offset if offset >= 0 else -offset * columns :: columns + 1][:count]._broadcast(
            [count]
        )
    (value,) = _core.linear_algebra("diagonal", [x._value], [offset])
    return _views.read_only(lazy(value, x._device, x))


def diag(v: ArrayLike, k: int = 0) -> Array:
    """A matrix's `k`th diagonal, or the matrix that has a vector there and zeros elsewhere."""
    x, k = to_array(v), operator.index(k)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, not the shape {x.shape}")
    if k:
        x = _manipulation.concat([x, zeros_like(x, shape=abs(k))])
    return _elementwise.where(_creation.eye(x.shape[0], k=k, dtype=bool_), x[:, None] if k > 0 else x, False)


def diagflat(v: ArrayLike, k: int = 0) -> Array:
    """The matrix that has all the elements on its `k`th diagonal."""
    return diag(ravel(v), k)


def may_share_memory(a: ArrayLike, b: ArrayLike, /, max_work: int | None = None) -> bool:
    """False if assigning to the one cannot change the other."""
    if isinstance(a, Array) or isinstance(b, Array):
        return isinstance(a, Array) and isinstance(b, Array) and a._may_overlap(b)
    return numpy.may_share_memory(a, b)


def _addresses(x: Array, anchor: Any) -> Any:
    """An array of NumPy's that lies about `anchor` as `x` does in its base. Its elements must not be read."""
    start = anchor.ctypes.data + x._layout[0] * x.itemsize
    layout = {
        "version": 3,
        "data": (start, True),
        "shape": x.shape,
        "strides": x.strides,
        "typestr": f"V{x.itemsize}",
    }
    return numpy.asarray(SimpleNamespace(__array_interface__=layout))


def shares_memory(a: ArrayLike, b: ArrayLike, /, max_work: int | None = None) -> bool:
    """Whether they have an element in common."""
    if not (isinstance(a, Array) or isinstance(b, Array)):
        return numpy.shares_memory(a, b)
    anchor = numpy.empty(1)
    return may_share_memory(a, b) and numpy.shares_memory(_addresses(a, anchor), _addresses(b, anchor))
