"""Functions that rearrange elements. They fuse into whatever reads them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy

from ._array import Array
from ._core import Value
from ._devices import Device
from ._dtypes import int32
from ._history import lazy, settled, store_unless_tracing, thread
from ._numbers import from_size, is_exactly, is_size, shape_of
from ._operands import (
    Axes,
    array,
    as_tuple,
    device_of,
    flatten,
    positions,
    result_type,
    to_axes,
    to_axis,
    to_counts,
    to_distance,
    to_shape,
    to_value,
)

# Each element of a join costs a read from every part, so more parts than this are joined in stored groups.
MAX_JOINED = 16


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
    """The array repeated along new leading axes, and along its axes of extent 1."""
    x = array(x)
    return lazy(x._value.resize("broadcast_to", to_shape(shape)), x._device, x)


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """The arrays, all in the shape that they broadcast to."""
    checked = _on_one_device(arrays)
    shape = broadcast_shapes(*(x.shape for x in checked))
    return tuple(broadcast_to(x, shape) for x in checked)


def _on_one_device(arrays: Sequence[Array]) -> list[Array]:
    given = list(arrays)
    device = device_of(given)
    return [array(x, device) for x in given]


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Array:
    """Joins arrays end to end along an axis, or all their elements for `None`."""
    parts = _on_one_device(arrays)
    if not parts:
        raise ValueError("there must be at least one array to join")
    dtype, device = result_type(*parts), parts[0]._device
    while len(parts) > MAX_JOINED and not thread.period.traces:
        groups = (parts[first : first + MAX_JOINED] for first in range(0, len(parts), MAX_JOINED))
        parts = [concat([part.astype(dtype, copy=False) for part in group], axis=axis) for group in groups]
        for part in parts:
            store_unless_tracing(part)
    values = [(flatten(part) if axis is None else part._value).cast(dtype) for part in parts]
    return lazy(Value.concatenate(values, to_axis(axis or 0, values[0].ndim)), device, *parts)


def stack(arrays: Sequence[Array], /, *, axis: int = 0) -> Array:
    """Joins arrays of one shape along a new axis."""
    return concat([expand_dims(part, axis) for part in _on_one_device(arrays)], axis=axis)


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The arrays at each index of an axis."""
    x = array(x)
    axis = to_axis(axis, x.ndim)
    return tuple(lazy(x._value.index_axis(axis, index), x._device, x) for index in range(x.shape[axis]))


def expand_dims(x: Array, /, axis: int | Sequence[int] = 0) -> Array:
    """The array with new axes of extent 1, at these places in the result."""
    x = array(x)
    value, added = x._value, as_tuple(axis)
    for place in sorted(to_axes(added, x.ndim + len(added))):
        value = value.along("insert_axis", place)
    return lazy(value, x._device, x)


def squeeze(x: Array, /, axis: int | Sequence[int]) -> Array:
    """The array without some axes of extent 1."""
    x = array(x)
    value = x._value
    for place in sorted(to_axes(as_tuple(axis), x.ndim), reverse=True):
        if x.shape[place] != 1:
            raise ValueError(f"axis {place} of the shape {x.shape} does not have extent 1")
        value = value.index_axis(place, 0)
    return lazy(value, x._device, x)


def flip(x: Array, /, *, axis: Axes = None) -> Array:
    """The elements in the opposite order along some axes."""
    x = array(x)
    value = x._value
    for each in to_axes(axis, x.ndim):
        value = value.along("reverse", each)
    return lazy(value, x._device, x)


def permute_dims(x: Array, /, axes: Sequence[int]) -> Array:
    """The array with its axes in another order: axis `k` of the result is axis `axes[k]` of `x`."""
    x = array(x)
    return lazy(x._value.permute(to_axes(axes, x.ndim)), x._device, x)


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
    """The same elements in row-major order, in another shape. One extent may be -1, for whatever fits."""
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
    return lazy(x._value.resize("reshape", extents), x._device, x)


def shifted(value: Value, offsets: Sequence[int], edge: str | float, device: Device) -> Value:
    """`result[i] = value[i + offsets]`. The kernel adds an offset that is a module's argument or a loop's counter."""
    if all(map(is_size, offsets)):
        return value.shift(offsets, edge)
    if len(offsets) != value.ndim:
        raise ValueError(f"an array with {value.ndim} axes needs as many offsets, not {len(offsets)}")
    places = (positions(extent, device, value.ndim - 1 - axis) for axis, extent in enumerate(shape_of(value)))
    steps = (to_value(offset, device.integer) for offset in offsets)
    return value.gather(
        [place.cast(step.dtype) + step for place, step in zip(places, steps, strict=True)], edge
    )


def roll(x: Array, /, shift: int | Sequence[int], *, axis: Axes = None) -> Array:
    """The elements moved to higher indices, and round to the start. With no axis, in row-major order."""
    x = array(x)
    value = flatten(x) if axis is None else x._value
    shifts, axes = as_tuple(shift), (0,) if axis is None else as_tuple(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"the shifts {shift} do not match the axes {axis}")
    offsets = [0] * value.ndim
    for pair in range(len(shifts) if len(axes) == 1 else len(axes)):
        offsets[to_axis(axes[pair % len(axes)], value.ndim)] -= to_distance(shifts[pair % len(shifts)])
    value = shifted(value, offsets, "wrap", x._device)
    return lazy(value.resize("reshape", x.shape) if axis is None else value, x._device, x)


def tile(x: Array, repetitions: Sequence[int], /) -> Array:
    """The whole array repeated some times along each axis."""
    x, counts = array(x), to_counts(repetitions, "a count")
    value = expand_dims(x, range(len(counts) - x.ndim))._value
    return lazy(value.resize("replicate", (1,) * (x.ndim - len(counts)) + counts), x._device, x)


def repeat(x: Array, repeats: int | Array, /, *, axis: int | None = None) -> Array:
    """Each element repeated along an axis: all equally often, or each as often as an array says."""
    x = array(x)
    value = flatten(x) if axis is None else x._value
    axis = to_axis(axis or 0, value.ndim)
    if isinstance(repeats, int | float | numpy.integer):
        counts = to_counts([repeats if other == axis else 1 for other in range(value.ndim)], "a count")
        return lazy(value.resize("stretch", counts), x._device, x)
    given: Any = numpy.asarray(repeats) if isinstance(repeats, list | tuple) else repeats
    each, shape = array(given, x._device), shape_of(value)
    if each.dtype.kind not in "iu":
        raise TypeError(f"the counts must be integers, not {each.dtype}")
    times = each._value.resize("broadcast_to", [shape[axis]])
    total = times.cast(x._device.real).reduce("sum", [0])
    fits = times.binary("ge", 0).reduce("all", [0]) & total.binary("lt", 2**31)
    rule = "the counts must not be negative, and must add up to less than 2^31"
    if not thread.period.traces and not lazy(fits, x._device, each):
        raise ValueError(rule)
    length = from_size(fits.select(times.cast(int32).reduce("sum", [0]), 0).to_size())
    origins = (
        times.cast(int32)
        .along("cumsum", 0)
        .binary("upper_bound", positions(length, x._device, value.ndim - 1 - axis).cast(int32))
    )
    indices = [positions(extent, x._device, value.ndim - 1 - other) for other, extent in enumerate(shape)]
    indices[axis] = origins
    return settled(value.gather(indices, "clamp").ensure(fits, rule), x._device, x, each)
