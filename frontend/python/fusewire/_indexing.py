"""Reading by index, with NumPy's rules."""

from __future__ import annotations

import operator
import os
import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import numpy

from ._array import Array
from ._core import Value, gather_now, is_deferring
from ._counter_operators import distance
from ._counters import Counter, kind_of, narrowest
from ._devices import Device
from ._dtypes import bool_, int32, int64
from ._history import lazy, settled, store_unless_tracing, thread
from ._looks import StandInError
from ._numbers import Number, greatest, is_exactly, is_size, least, number_value, shape_of, to_extent
from ._operands import array, from_numpy, is_wide, positions, to_axis
from ._searching import nonzero
from ._views import Pick, broadcast_shapes, moveaxis, window

PACKAGE = os.path.dirname(__file__) + os.sep


@dataclass(slots=True)
class Stride:
    """What a slice takes from an axis."""

    start: int
    count: int
    step: int
    is_whole: bool = False


@dataclass(slots=True)
class Selection:
    """An index, as one item for each axis of `source`, which is the array with the index's new axes."""

    source: Value
    items: list[int | Stride | Value]
    new_axes: list[int]
    # Whether the axes of the index arrays come first in the result, as they do when other items part them.
    leads: bool
    operands: list[object]
    # Tests that index arrays are in range, each with its message.
    checks: list[tuple[Value, str]]

    def coordinates(self, device: Device) -> list[Value]:
        """For each axis of the source, the index of each selected element."""
        picked = broadcast_shapes_or_refuse(
            [shape_of(item) for item in self.items if isinstance(item, Value)]
        )
        strides = sum(isinstance(item, Stride) for item in self.items)
        before = (
            0 if self.leads else next(n for n, item in enumerate(self.items) if not isinstance(item, Stride))
        )
        coordinates, seen = [], 0
        for item, extent in zip(self.items, shape_of(self.source), strict=True):
            dtype = int64 if is_wide(extent, device) else int32
            if isinstance(item, Stride):
                value = positions(
                    item.count, device, strides - seen - 1 + (len(picked) if seen < before else 0)
                )
                if not item.is_whole:
                    value = value.cast(dtype) * item.step + number_value(item.start, dtype)
                seen += 1
            elif isinstance(item, Value):
                value = item
                for _ in range(strides - before if item.ndim else 0):
                    value = value.along("insert_axis", -1)
            else:
                value = _checked_index(item, extent, device)
            coordinates.append(value)
        return coordinates

    def checked(self, value: Value) -> Value:
        for holds, message in self.checks:
            value = value.ensure(holds, message)
        return value


def _checked_index(index: Any, extent: int, device: Device) -> Value:
    """An integer index as a value. If it or the extent is a formula, each call checks that it is in range."""
    if type(index) is type(extent) is int:
        return number_value(index, int64 if is_wide(extent, device) else int32)
    return positions(extent, device).index_axis(0, index)


def broadcast_shapes_or_refuse(shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(
            f"index arrays of the shapes {', '.join(map(str, shapes))} do not broadcast"
        ) from None


def _users_line() -> str:
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    # A module may save this, so it names no folder.
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _stride(given: slice, extent: int) -> Stride:
    ends = [None if end is None else to_extent(end) for end in (given.start, given.stop)]
    step = 1 if given.step is None else operator.index(given.step)
    if step == 0:
        raise ValueError("a slice's step cannot be 0")
    if ends[0] is None and ends[1] is None and step == 1:
        return Stride(0, extent, 1, is_whole=True)
    if all(number is None or type(number) is int for number in (*ends, extent)):
        taken = range(extent)[ends[0] : ends[1] : step]
        return Stride(taken.start if taken else 0, len(taken), step if len(taken) > 1 else 1)
    low, high = (0, extent) if step > 0 else (-1, extent - 1)
    start, stop = (
        default if end is None else least(greatest(_from_the_end(end, extent), low), high)
        for end, default in zip(ends, (low, high) if step > 0 else (high, low), strict=True)
    )
    span = stop - start if step > 0 else start - stop
    return Stride(start, greatest((span + abs(step) - 1) // abs(step), 0), step)


def _from_the_end(index: int, extent: int) -> int:
    return index + extent * least(greatest(-index, 0), 1)


def _out_of_range(index: object, axis: int, extent: int) -> IndexError:
    return IndexError(f"index {index} is out of range for axis {axis}, whose extent is {extent}")


def _index_array(item: Any, axis: int, extent: int, device: Device, selection: Selection) -> Value:
    """Indices on the host are checked now, and others when they are computed."""
    if isinstance(item, numpy.ndarray) and type(extent) is int:
        for end in (int(item.min()), int(item.max())) if item.size else ():
            if not -extent <= end < extent:
                raise _out_of_range(end, axis, extent)
        indices = item.astype(int64 if is_wide(extent, device) else int32)
        return from_numpy(numpy.where(indices < 0, indices + extent, indices), device)._value
    given = array(narrowest(item), device)
    selection.operands += [given]
    value = given._value
    if is_exactly(extent, 0) and not is_exactly(given.size, 0):
        raise _out_of_range("of an array", axis, extent)
    if value.dtype.itemsize < 8 and (value.dtype.itemsize < 4 or is_wide(extent, device)):
        value = value.cast(int64 if is_wide(extent, device) else int32)
    length = number_value(extent, value.dtype)
    if value.dtype.kind == "i":
        value = value.binary("lt", 0).select(value + length, value)
    message = f"an index is out of range for axis {axis} (at {_users_line()})"
    selection.checks.append((value.binary("ge", 0) & value.binary("lt", length), message))
    return value


def _item(item: Any) -> Any:
    """`None`, an ellipsis, a slice, an integer, or an array of integers or bools."""
    if item is None or item is ... or isinstance(item, slice) or is_size(item):
        return item
    if isinstance(item, bool | numpy.bool | list | tuple | range):
        item = numpy.asarray(item, int64 if isinstance(item, list | tuple | range) and not item else None)
    if isinstance(item, Array | numpy.ndarray):
        if item.dtype.kind in "biu":
            return item
    elif type(item) is Number:
        if not item.is_float:
            return item
    elif hasattr(item, "__index__"):
        return to_extent(item)
    what = f"an array of {item.dtype}" if isinstance(item, Array | numpy.ndarray) else type(item).__name__
    raise IndexError(
        f"an index is an integer, a slice, `...`, `None`, or an array of integers or bools, not {what}"
    )


def _is_mask(item: object) -> bool:
    return isinstance(item, Array | numpy.ndarray) and item.dtype.kind == "b"


def _mask(item: Any, extents: tuple[int, ...], device: Device) -> Array:
    mask = array(item, device)
    if mask.ndim > len(extents) or any(
        type(own) is type(extent) is int and own not in (extent, 0)
        for own, extent in zip(mask.shape, extents, strict=False)
    ):
        raise IndexError(f"a mask of shape {mask.shape} does not match axes of the extents {extents}")
    if mask._value.elements == 0:
        # As in NumPy, an empty axis of a mask matches any extent.
        return lazy(Value.constant(False, bool_).resize("broadcast_to", extents[: mask.ndim]), device)
    if mask._value.elements is None or any(type(extent) is not int for extent in extents):
        return lazy(mask._value.resize("broadcast_to", extents[: mask.ndim]), device, mask)
    return mask


def sole_mask(x: Array, key: Any) -> Array | None:
    """The index, if it is just a mask for the leading axes."""
    item = key[0] if isinstance(key, tuple) and len(key) == 1 else key
    return _mask(item, x.shape, x._device) if _is_mask(item) else None


def _is_pick(item: object) -> bool:
    return not (item is None or item is ... or isinstance(item, slice))


def _is_integer(item: object) -> bool:
    """As in NumPy, a scalar is one, whereas an array of rank 0 makes a copy."""
    if isinstance(item, Array):
        return item._is_scalar and item.dtype.kind != "b"
    return type(item) in (int, Number)


class Key(NamedTuple):
    """An index, with exactly one ellipsis, which stands for `skipped` axes."""

    items: list[Any]
    skipped: int
    # Whether the axes of its index arrays come first in the result, as they do when other items part them.
    leads: bool
    gives_scalar: bool

    @property
    def is_basic(self) -> bool:
        return all(_is_integer(item) or not _is_pick(item) for item in self.items)


def parse(x: Array, key: Any) -> Key:
    given = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    used = sum(item.ndim if _is_mask(item) else item is not None and item is not ... for item in given)
    ellipses = sum(item is ... for item in given)
    if ellipses > 1 or used > x.ndim:
        why = "an index has at most one ellipsis" if ellipses > 1 else f"{used} indices are too many"
        raise IndexError(f"{why} for an array of shape {x.shape}")
    picks = [n for n, item in enumerate(given) if _is_pick(item)]
    leads = bool(picks) and picks[-1] - picks[0] >= len(picks)
    gives_scalar = len(picks) == len(given) == x.ndim
    return Key(given if ellipses else [*given, ...], x.ndim - used, leads, gives_scalar)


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
    first = narrowest(low + shift)._value.cast(device.integer)
    length = number_value(extent, first.dtype)
    is_from_the_end = first.binary("lt", shift)
    start = is_from_the_end.select(first + length, first)
    # NumPy would cut a slice that passes an end, and an end of 0 is never counted from the far end.
    room = is_from_the_end.select(length - (1 - shift), length) - span
    message = f"a slice at a loop's counter is out of range for axis {axis} (at {_users_line()})"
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
            stride = _stride(item, extents[axis])
            picks.append((None if stride.is_whole else stride.start, stride.step, len(shape)))
            shape.append(stride.count)
        elif is_size(item):
            picks.append((_position(item, axis, extents[axis]), 1, None))
        elif isinstance(item, Array) and not thread.period.traces and (is_kept or item._is_small):
            picks.append((_position(int(item), axis, extents[axis]), 1, None))
        else:
            index = Selection(x._value, [], [], False, [], [])
            start = _index_array(item, axis, extents[axis], device, index)
            # This notes the index, if traced code captures it.
            picks.append((lazy(index.checked(start), device, *index.operands)._value, 1, None))
    view = window(x, picks, shape)
    if any(step != 1 for step in steps.values()):
        view = view[tuple(slice(None, None, steps.get(axis)) for axis in range(view.ndim))]
    return view


def _position(index: int, axis: int, extent: int) -> int:
    if type(index) is type(extent) is int and not -extent <= index < extent:
        raise _out_of_range(index, axis, extent)
    return _from_the_end(index, extent)


def without_moving_slices(x: Array, key: Key) -> tuple[Array, Key]:
    """Takes the slices at a loop's counter first, as a view, from an index that also has arrays."""
    moves = [isinstance(item, slice) and Counter in (type(item.start), type(item.stop)) for item in key.items]
    if not any(moves):
        return x, key
    first: list[Any] = []
    for item, is_moving in zip(key.items, moves, strict=True):
        count = item.ndim if _is_mask(item) else item is not None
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
        if not _is_pick(item):
            kept.append(item)
            count = key.skipped if item is ... else 1
        elif _is_mask(item):
            if item.ndim == 0 or not (mask := _mask(item, x.shape[axis:], x._device))._is_small:
                return None
            indices += nonzero(mask)
            count = item.ndim
        else:
            index = _position(item, axis, x.shape[axis]) if type(item) is int else item
            indices.append(array(index, x._device))
            count = 1
        if _is_pick(item):
            kept += [slice(None)] * count
            places += range(place, place + count)
        axis, place = axis + (0 if item is None else count), place + count
    view = x[tuple(kept)]
    if places != list(range(len(places))):
        view = moveaxis(view, places, range(len(places)))
    return view, indices, 0 if key.leads else places[0]


def select(x: Array, key: Key) -> Selection:
    selection = Selection(x._value, [], [], key.leads, [x], [])
    items, shape, axis, device = selection.items, x.shape, 0, x._device
    for item in key.items:
        if item is None or (_is_mask(item) and item.ndim == 0):
            selection.new_axes.append(len(items))
            selection.source = selection.source.along("insert_axis", len(items))
            chosen = None if item is None else nonzero(array(item, device).reshape(1))[0]
            items.append(Stride(0, 1, 1, is_whole=True) if chosen is None else chosen._value)
        elif item is ...:
            items += [Stride(0, extent, 1, is_whole=True) for extent in shape[axis : axis + key.skipped]]
            axis += key.skipped
        elif _is_mask(item):
            items += [indices._value for indices in nonzero(_mask(item, shape[axis:], device))]
            axis += item.ndim
        else:
            extent = shape[axis]
            if isinstance(item, slice):
                items.append(_stride(item, extent))
            elif not is_size(item):
                items.append(_index_array(item, axis, extent, device, selection))
            else:
                items.append(_position(item, axis, extent))
            axis += 1
    return selection


def get(x: Array, given: Any) -> Array:
    key = parse(x, given)
    # In a loop that each element runs for itself, each has its own index, which only a gather can take.
    if key.is_basic and not (key.gives_scalar and not all(map(is_size, key.items[:-1]))):
        view = basic(x, key, is_kept=True)
        if not key.gives_scalar:
            return view
        return (view.copy() if view._is_small else lazy(view._value, x._device, x))._as_scalar(True)
    if (plan := on_host(x, key)) and (small := gather_now([plan[0], *plan[1]])) is not None:
        picked, before = small.ndim - plan[0].ndim + len(plan[1]), plan[2]
        result = moveaxis(small, range(picked), range(before, before + picked)).copy() if before else small
    elif (mask := sole_mask(x, given)) is not None:
        store_unless_tracing(mask)
        return settled(x._value.filter(mask._value), x._device, x, mask)
    else:
        result = _gathered(*without_moving_slices(x, key))
    return result._as_scalar(key.gives_scalar)


def _gathered(x: Array, key: Key) -> Array:
    selection = select(x, key)
    for axis, item in enumerate(selection.items):
        if isinstance(item, Stride) and not item.is_whole:
            selection.source = selection.source.section(axis, item.start, item.count, item.step)
            selection.items[axis] = Stride(0, item.count, 1, is_whole=True)
    value = selection.source.gather(selection.coordinates(x._device), "clamp")
    return lazy(selection.checked(value), x._device, *selection.operands)


def _integers(indices: Any) -> Any:
    indices = _item(indices)
    if _is_mask(indices) or indices is None or indices is ... or isinstance(indices, slice):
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
    items = [positions(extent, x._device, x.ndim - 1 - other) for other, extent in enumerate(x.shape)]
    selection = Selection(x._value, [], [], False, [x], [])
    items[axis] = _index_array(indices, axis, x.shape[axis], x._device, selection)
    broadcast_shapes_or_refuse([shape_of(item) for item in items])
    return lazy(selection.checked(x._value.gather(items, "clamp")), x._device, *selection.operands)
