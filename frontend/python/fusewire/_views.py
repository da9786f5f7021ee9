"""Functions that give views, as NumPy's do: assigning to one changes the array that it was made of."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy

from ._array import Array
from ._core import Value
from ._dtypes import int32
from ._history import lazy
from ._numbers import is_exactly, shape_of
from ._operands import Axes, array, as_tuple, device_of, to_axes, to_axis, to_shape

# What a view takes from an axis: a start, or `None` for all of it; a step; and the axis that it becomes, if any.
Pick: TypeAlias = tuple[int | Value | None, int, int | None]


def _viewable(x: Array) -> Array:
    """A scalar never changes, so a view of one is of a copy."""
    return array(x).copy()._as_scalar(False) if x._is_scalar else x


def _checked(view: Array, x: Array) -> Array:
    """Where an extent is a formula, only building the graph shows whether a view is well formed."""
    if view._elements is None or x._elements is None:
        _ = view._value
    return view


def window(x: Array, picks: Sequence[Pick], shape: Sequence[int]) -> Array:
    """The view with a pick for each axis of `x`. Its axes that no pick names are new."""
    return _checked(_viewable(x)._window(picks, shape), x)


def part(x: Array, is_imaginary: bool) -> Array:
    """The view of one part of complex numbers. That of a scalar is a scalar."""
    view = _viewable(x)._part(is_imaginary, x.shape)
    return view[()] if x._is_scalar else view


def sliding(x: Array, axis: int, length: int) -> Array:
    """The read-only view of every run of a length along an axis, as a new last axis."""
    shape = [*x.shape, length]
    shape[axis] = shape[axis] - length + 1
    return _checked(x._sliding(axis, shape), x)


def remade(x: Array, steps: Sequence[tuple[str, Any]], is_writable: bool) -> Array:
    """The view of `x` that has the steps of a view of another array."""
    for method, arguments in steps:
        view = getattr(x, method)(*arguments)
        # Where an extent depends on the data, a trace cannot tell that a reshape needs a copy.
        x = getattr(x.copy(), method)(*arguments) if view is None else view
    return x if is_writable else x._broadcast(x.shape)


def _rearranged(x: Array, sources: Sequence[int | None]) -> Array:
    """Each axis is one of those of `x`, or is new. Those that are left out must have extent 1."""
    shape, places = x.shape, {source: place for place, source in enumerate(sources)}
    picks: list[Pick] = [
        (None, 1, places[axis]) if axis in places else (0, 1, None) for axis in range(x.ndim)
    ]
    return window(x, picks, [1 if source is None else shape[source] for source in sources])


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    """The shape that some shapes broadcast to."""
    checked = [to_shape(shape) for shape in shapes]
    if all(type(extent) is int for shape in checked for extent in shape):
        return numpy.broadcast_shapes(*checked)
    joined = Value.constant(0, int32)
    for shape in checked:
        joined += Value.constant(0, int32).resize("broadcast_to", shape)
    return shape_of(joined)


def broadcast_to(x: Array, /, shape: Sequence[int]) -> Array:
    """A read-only view, repeated along new leading axes and along the axes of extent 1."""
    x, extents = array(x), to_shape(shape)
    # This checks the shapes, without the elements.
    Value.constant(0, x.dtype).resize("broadcast_to", x.shape).resize("broadcast_to", extents)
    return _viewable(x)._broadcast(extents)


def read_only(x: Array) -> Array:
    """For a copy where NumPy gives a view, so that a write which would not reach the original is refused."""
    return broadcast_to(x, x.shape) if x.ndim else x


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """The arrays, all in the shape that they broadcast to. Those that have to be repeated are read-only."""
    checked = on_one_device(arrays)
    shape = broadcast_shapes(*(x.shape for x in checked))

    def has_shape(x: Array) -> bool:
        return x._elements is not None and x.ndim == len(shape) and all(map(is_exactly, shape, x.shape))

    return tuple(_viewable(x) if has_shape(x) else broadcast_to(x, shape) for x in checked)


def on_one_device(arrays: Sequence[Array]) -> list[Array]:
    given = list(arrays)
    device = device_of(given)
    return [array(x, device) for x in given]


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The arrays at each index of an axis."""
    x = moveaxis(x, to_axis(axis, array(x).ndim), 0)
    return tuple(x[index] for index in range(len(x)))


def expand_dims(x: Array, /, axis: int | Sequence[int] = 0) -> Array:
    """The array with new axes of extent 1, at these places in the result."""
    x, added = array(x), as_tuple(axis)
    sources: list[int | None] = [*range(x.ndim)]
    for place in sorted(to_axes(added, x.ndim + len(added))):
        sources.insert(place, None)
    return _rearranged(x, sources)


def squeeze(x: Array, /, axis: int | Sequence[int]) -> Array:
    """The array without some axes of extent 1."""
    x = array(x)
    dropped = to_axes(as_tuple(axis), x.ndim)
    for place in dropped:
        if x.shape[place] != 1:
            raise ValueError(f"axis {place} of the shape {x.shape} does not have extent 1")
    return x if x._is_scalar else _rearranged(x, [place for place in range(x.ndim) if place not in dropped])


def flip(x: Array, /, *, axis: Axes = None) -> Array:
    """The elements in the opposite order along some axes."""
    x = array(x)
    flipped = to_axes(axis, x.ndim)
    picks: list[Pick] = [(None, -1 if place in flipped else 1, place) for place in range(x.ndim)]
    return window(x, picks, x.shape) if x.ndim else x[()]


def permute_dims(x: Array, /, axes: Sequence[int]) -> Array:
    """The array with its axes in another order: axis `k` of the result is axis `axes[k]` of `x`."""
    x = array(x)
    order = to_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"{order} does not name every axis of the shape {x.shape}")
    return x if x._is_scalar else _rearranged(x, order)


def moveaxis(x: Array, source: int | Sequence[int], destination: int | Sequence[int], /) -> Array:
    """The array with some axes in new places, and the others in their old order."""
    x = array(x)
    moved, places = to_axes(source, x.ndim), to_axes(destination, x.ndim)
    if len(moved) != len(places):
        raise ValueError(f"the axes {source} cannot go to the places {destination}")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return permute_dims(x, order)


def reshape(x: Array, /, shape: int | Sequence[int], *, copy: bool | None = None) -> Array:
    """The same elements in row-major order, in another shape. One extent may be -1, for whatever fits.

    It is a view if strides can describe it, as in NumPy.
    """
    if not copy and type(x) is Array and (view := x._reshaped_now(shape)) is not None:
        return view
    x, extents = array(x), list(to_shape(shape))
    unknown = [axis for axis, extent in enumerate(extents) if is_exactly(extent, -1)]
    if unknown:
        others = math.prod(extent for axis, extent in enumerate(extents) if axis != unknown[0])
        if (
            len(unknown) > 1
            or is_exactly(others, 0)
            or (type(x.size) is type(others) is int and x.size % others)
        ):
            raise ValueError(f"an array of shape {x.shape} cannot take the shape {tuple(extents)}")
        extents[unknown[0]] = x.size // others
    view = None if copy else _viewable(x)._reshaped(extents)
    if view is not None:
        return _checked(view, x)
    if copy is False:
        raise ValueError(f"these elements cannot take the shape {tuple(extents)} without a copy")
    if x._is_small and (view := _viewable(x).copy()._reshaped(extents)) is not None:
        return _checked(view, x)
    return lazy(x._value.resize("reshape", extents), x._device, x)._as_scalar(False)
