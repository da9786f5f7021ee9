"""Reading by index, with NumPy's rules."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy

from ._array import Array
from ._core import SMALL, Value, gather_now, is_deferring
from ._counter_operators import distance
from ._counters import Counter, kind_of, narrowest
from ._devices import Device
from ._dtypes import int32, int64
from ._history import evaluate, is_storable, is_traced, lazy, thread
from ._keys import (
    Key,
    Selection,
    Stride,
    broadcast_shapes_or_refuse,
    index_array,
    is_mask,
    is_pick,
    parse,
    position,
    select,
    sole_mask,
    to_item,
    to_mask,
    to_stride,
    users_line,
)
from ._looks import StandInError
from ._numbers import Number, is_size, number_value, passes, plain, shape_of
from ._operands import array, device_of, number_array, positions, to_axis
from ._searching import nonzero
from ._views import Pick, moveaxis, window


def _moving_slice(given: slice, axis: int, extent: int, device: Device) -> tuple[Value, int, int]:
    """For a slice at a loop's counter: the lowest index between its ends, how many lie there, and its step."""
    step = 1 if given.step is None else operator.index(given.step)
    if step == 0:
        raise ValueError("a slice's step cannot be 0")
    low, high = (given.start, given.stop) if step > 0 else (given.stop, given.start)
    if any(type(end) is Counter and kind_of(end) != "i" for end in (low, high)):
        raise TypeError("the ends of a slice must be integers")
    span = None if low is None or high is None else distance(low, high)
    if span is None:
        raise StandInError(
            "a slice at a loop's counter must have one length on every trip, as `x[i : i + 3]` has"
        )
    if type(extent) is int and span > extent:
        raise IndexError(f"a slice of {span} elements does not fit axis {axis}, whose extent is {extent}")
    span, shift = max(span, 0), int(step < 0)
    first = array(narrowest(low + shift), device)._value.cast(int64)
    length = number_value(extent, first.dtype)
    is_from_the_end = first.binary("lt", shift)
    start = is_from_the_end.select(first + length, first)
    # NumPy would cut a slice that passes an end, and an end of 0 is never counted from the far end.
    room = is_from_the_end.select(length - (1 - shift), length) - span
    message = f"a slice at a loop's counter is out of range for axis {axis} (at {users_line()})"
    return start.ensure(start.binary("ge", 0) & start.binary("le", room), message), span, step


def basic(x: Array, key: Key, is_kept: bool = False) -> Array:
    """The view for a basic index. Outside traced code, one that the program keeps has no starts left to compute."""
    picks: list[Pick] = []
    shape: list[int] = []
    extents, device, steps = x.shape, x._device, {}
    for item in key.items:
        axis = len(picks)
        if item is None:
            shape.append(1)
        elif item is ...:
            for extent in extents[axis : axis + key.skipped]:
                picks.append((None, 1, len(shape)))
                shape.append(extent)
        elif isinstance(item, slice) and Counter in (type(item.start), type(item.stop)):
            start, span, steps[len(shape)] = _moving_slice(item, axis, extents[axis], device)
            picks.append((start, 1, len(shape)))
            shape.append(span)
        elif isinstance(item, slice):
            stride = to_stride(item, extents[axis])
            picks.append((None if stride.is_whole else stride.start, stride.step, len(shape)))
            shape.append(stride.count)
        elif is_size(item):
            picks.append((position(item, axis, extents[axis]), 1, None))
        elif isinstance(item, Array) and not thread.period.traces and (is_kept or item._is_small):
            picks.append((position(int(item), axis, extents[axis]), 1, None))
        else:
            index = Selection(x._value, [], [], False, [], [])
            start = index_array(item, axis, extents[axis], device, index)
            # This notes the index, if traced code captures it.
            picks.append((lazy(index.checked(start), device, *index.operands)._value, 1, None))
    view = window(x, picks, shape)
    if any(step != 1 for step in steps.values()):
        view = view[tuple(slice(None, None, steps.get(axis)) for axis in range(view.ndim))]
    return view


def without_moving_slices(x: Array, key: Key) -> tuple[Array, Key]:
    """Takes the slices at a loop's counter first, as a view, from an index that also has arrays."""
    moves = [isinstance(item, slice) and Counter in (type(item.start), type(item.stop)) for item in key.items]
    if not any(moves):
        return x, key
    first: list[Any] = []
    for item, is_moving in zip(key.items, moves, strict=True):
        count = item.ndim if is_mask(item) else item is not None
        first += [item] if is_moving or item is ... else [slice(None)] * count
    rest = [slice(None) if is_moving else item for item, is_moving in zip(key.items, moves, strict=True)]
    return basic(x, key._replace(items=first)), key._replace(items=rest)


def on_host(x: Array, key: Key) -> tuple[Array, list[Array], int] | None:
    """An index with arrays, for work that is done at once.

    It gives a view whose first axes they index, those arrays, and where their axes belong in the result.
    """
    if is_deferring() or not (x._is_on_host or x._is_small):
        return None
    kept: list[Any] = []
    indices: list[Array] = []
    places, axis, place = list[int](), 0, 0
    for item in key.items:
        if not is_pick(item):
            kept.append(item)
            count = key.skipped if item is ... else 1
        elif is_mask(item):
            if item.ndim == 0 or not (mask := to_mask(item, x.shape[axis:], x._device))._is_small:
                return None
            indices += nonzero(mask)
            count = item.ndim
        else:
            index = position(item, axis, x.shape[axis]) if type(item) is int else item
            indices.append(array(index, x._device))
            count = 1
        if is_pick(item):
            kept += [slice(None)] * count
            places += range(place, place + count)
        axis, place = axis + (0 if item is None else count), place + count
    view = x[tuple(kept)]
    if places != list(range(len(places))):
        view = moveaxis(view, places, range(len(places)))
    return view, indices, 0 if key.leads else places[0]


def kernel_indices(given: Any, shape: tuple[int, ...], device: Device) -> list[Array]:
    """For one element, in a user's kernel. A plain integer is checked, and counts from the end if it is negative."""
    items = list(map(to_item, given if isinstance(given, tuple) else (given,)))
    if len(items) != len(shape) or not all(is_pick(item) and not is_mask(item) for item in items):
        raise IndexError(
            f"a kernel takes single elements, so the shape {shape} needs {len(shape)} integer indices"
        )
    indices = []
    for axis, (item, extent) in enumerate(zip(items, shape, strict=True)):
        if type(item) is Number and isinstance(item, int):
            item = item if is_size(item) or passes(lambda index: index >= 0, item) else plain(item)
        if is_size(item):
            indices.append(number_array(position(item, axis, extent), int32, device))
        else:
            indices.append(array(narrowest(item), device))
    return indices


def get(x: Array, given: Any) -> Array:
    key = parse(x, given)
    if thread.period.kernel and any(isinstance(i, Array) and not i.ndim and is_traced(i) for i in key.items):
        indices = kernel_indices(given, x.shape, x._device)
        return lazy(x._value.gather([index._value for index in indices], 0), x._device, x, *indices)
    # In a loop that each element runs for itself, each has its own index, which only a gather can take.
    if key.is_basic and not (key.gives_scalar and not all(map(is_size, key.items[:-1]))):
        view = basic(x, key, is_kept=True)
        if not key.gives_scalar:
            return view
        return (view.copy() if view._is_small else lazy(view._value, x._device, x))._as_scalar(True)
    x = array(x, device_of([x, *key.items]))
    if (plan := on_host(x, key)) and (small := gather_now([plan[0], *plan[1]])) is not None:
        picked, before = small.ndim - plan[0].ndim + len(plan[1]), plan[2]
        result = moveaxis(small, range(picked), range(before, before + picked)).copy() if before else small
    elif (mask := sole_mask(x, given)) is not None:
        return _filtered(x, mask)
    else:
        result = _gathered(*without_moving_slices(x, key))
    return result._as_scalar(key.gives_scalar)


def _filtered(x: Array, mask: Array) -> Array:
    """Only the count is computed at once, since a reduction or an assignment through the same mask needs no packing."""
    if not thread.period.has_values:
        return lazy(x._value.filter(mask._value), x._device, x, mask)
    count = lazy(mask._value.cast(int32).reduce("sum", range(mask.ndim)), mask._device, mask)
    evaluate([mask, count])
    if x.device == "cpu" and not is_deferring() and int(count) * math.prod(x.shape[mask.ndim :]) <= SMALL:
        # Few are picked at once, and then so is all the work on them.
        evaluate([x] if is_storable(x._base) else [])
        if (few := gather_now([x, mask])) is not None:
            return few
    return lazy(x._value.filter(mask._value, int(count)), x._device, x, mask)


def _gathered(x: Array, key: Key) -> Array:
    selection = select(x, key)
    for axis, item in enumerate(selection.items):
        if isinstance(item, Stride) and not item.is_whole:
            selection.source = selection.source.section(axis, item.start, item.count, item.step)
            selection.items[axis] = Stride(0, item.count, 1, is_whole=True)
    value = selection.source.gather(selection.coordinates(x._device), "clamp")
    return lazy(selection.checked(value), x._device, *selection.operands)


def _integers(indices: Any) -> Any:
    indices = to_item(indices)
    if is_mask(indices) or indices is None or indices is ... or isinstance(indices, slice):
        raise TypeError("the indices must be integers")
    return indices


def take(x: Array, indices: Array, /, *, axis: int | None = None) -> Array:
    """The elements at some indices of an axis, or of all the elements in row-major order for `None`."""
    x = array(x)
    if axis is None:
        x = x.ravel()
    taken = x[(slice(None),) * to_axis(axis or 0, x.ndim) + (_integers(indices),)]
    return taken.copy() if taken._base is x._base else taken


def take_along_axis(x: Array, indices: Array, /, *, axis: int = -1) -> Array:
    """From each line along an axis, the elements that the same line of `indices` names."""
    x, indices = array(x), _integers(indices)
    axis = to_axis(axis, x.ndim)
    if numpy.ndim(indices) != x.ndim:
        raise ValueError(f"the indices must have the array's {x.ndim} axes, not {numpy.ndim(indices)}")
    items = [positions(extent, x.ndim - 1 - other) for other, extent in enumerate(x.shape)]
    selection = Selection(x._value, [], [], False, [x], [])
    items[axis] = index_array(indices, axis, x.shape[axis], x._device, selection)
    broadcast_shapes_or_refuse([shape_of(item) for item in items])
    return lazy(selection.checked(x._value.gather(items, "clamp")), x._device, *selection.operands)
