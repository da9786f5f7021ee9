"""Takes an index apart by NumPy's rules, and gives the coordinates of what it selects."""

from __future__ import annotations

import operator
import os
import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import numpy

from ._array import Array
from ._core import Value
from ._counters import narrowest
from ._creation import arrays_within, converted
from ._devices import Device
from ._dtypes import bool_, int32, int64
from ._history import lazy, thread
from ._numbers import Number, greatest, is_exactly, is_size, least, number_value, shape_of, to_extent
from ._operands import array, from_numpy, is_wide, positions
from ._searching import nonzero
from ._views import broadcast_shapes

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
            dtype = int64 if is_wide(extent) else int32
            if isinstance(item, Stride):
                value = positions(item.count, strides - seen - 1 + (len(picked) if seen < before else 0))
                if not item.is_whole:
                    value = value.cast(dtype) * item.step + number_value(item.start, dtype)
                seen += 1
            elif isinstance(item, Value):
                value = item
                for _ in range(strides - before if item.ndim else 0):
                    value = value.along("insert_axis", -1)
            else:
                value = _checked_index(item, extent)
            coordinates.append(value)
        return coordinates

    def checked(self, value: Value) -> Value:
        for holds, message in self.checks:
            value = value.ensure(holds, message)
        return value


def _checked_index(index: Any, extent: int) -> Value:
    """An integer index as a value. If it or the extent is a formula, each call checks that it is in range."""
    if type(index) is type(extent) is int:
        return number_value(index, int64 if is_wide(extent) else int32)
    return positions(extent).index_axis(0, index)


def broadcast_shapes_or_refuse(shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(
            f"index arrays of the shapes {', '.join(map(str, shapes))} do not broadcast"
        ) from None


def users_line() -> str:
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    # A module may save this, so it names no folder.
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def to_stride(given: slice, extent: int) -> Stride:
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


def index_array(item: Any, axis: int, extent: int, device: Device, selection: Selection) -> Value:
    """Indices on the host are checked now, and others when they are computed."""
    if isinstance(item, numpy.ndarray) and type(extent) is int:
        for end in (int(item.min()), int(item.max())) if item.size else ():
            if not -extent <= end < extent:
                raise _out_of_range(end, axis, extent)
        indices = item.astype(int64 if is_wide(extent) else int32)
        return from_numpy(numpy.where(indices < 0, indices + extent, indices), device)._value
    given = array(narrowest(item), device)
    selection.operands += [given]
    value = given._value
    if is_exactly(extent, 0) and not is_exactly(given.size, 0):
        raise _out_of_range("of an array", axis, extent)
    if value.dtype.itemsize < 8 and (value.dtype.itemsize < 4 or is_wide(extent)):
        value = value.cast(int64 if is_wide(extent) else int32)
    length = number_value(extent, value.dtype)
    if value.dtype.kind == "i":
        value = value.binary("lt", 0).select(value + length, value)
    message = f"an index is out of range for axis {axis} (at {users_line()})"
    selection.checks.append((value.binary("ge", 0) & value.binary("lt", length), message))
    return value


def to_item(item: Any) -> Any:
    """`None`, an ellipsis, a slice, an integer, or an array of integers or bools."""
    if item is None or item is ... or isinstance(item, slice) or is_size(item):
        return item
    if thread.period.traces and arrays_within(item):
        item = converted(item, None, None)
    elif isinstance(item, bool | numpy.bool | list | tuple | range):
        item = numpy.asarray(item, int64 if isinstance(item, list | tuple | range) and not item else None)
    if isinstance(item, Array | numpy.ndarray):
        if item.dtype.kind in "biu":
            return item
    elif type(item) is Number:
        if not item.is_inexact:
            return item
    elif hasattr(item, "__index__"):
        return to_extent(item)
    what = f"an array of {item.dtype}" if isinstance(item, Array | numpy.ndarray) else type(item).__name__
    raise IndexError(
        f"an index is an integer, a slice, `...`, `None`, or an array of integers or bools, not {what}"
    )


def is_mask(item: object) -> bool:
    return isinstance(item, Array | numpy.ndarray) and item.dtype.kind == "b"


def to_mask(item: Any, extents: tuple[int, ...], device: Device) -> Array:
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
    return to_mask(item, x.shape, x._device) if is_mask(item) else None


def is_pick(item: object) -> bool:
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
        return all(_is_integer(item) or not is_pick(item) for item in self.items)


def parse(x: Array, key: Any) -> Key:
    given = [to_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    used = sum(item.ndim if is_mask(item) else item is not None and item is not ... for item in given)
    ellipses = sum(item is ... for item in given)
    if ellipses > 1 or used > x.ndim:
        why = "an index has at most one ellipsis" if ellipses > 1 else f"{used} indices are too many"
        raise IndexError(f"{why} for an array of shape {x.shape}")
    picks = [n for n, item in enumerate(given) if is_pick(item)]
    leads = bool(picks) and picks[-1] - picks[0] >= len(picks)
    gives_scalar = len(picks) == len(given) == x.ndim
    return Key(given if ellipses else [*given, ...], x.ndim - used, leads, gives_scalar)


def position(index: int, axis: int, extent: int) -> int:
    if type(index) is type(extent) is int and not -extent <= index < extent:
        raise _out_of_range(index, axis, extent)
    return _from_the_end(index, extent)


def select(x: Array, key: Key) -> Selection:
    selection = Selection(x._value, [], [], key.leads, [x], [])
    items, shape, axis, device = selection.items, x.shape, 0, x._device
    for item in key.items:
        if item is None or (is_mask(item) and item.ndim == 0):
            selection.new_axes.append(len(items))
            selection.source = selection.source.along("insert_axis", len(items))
            chosen = None if item is None else nonzero(array(item, device).reshape(1))[0]
            items.append(Stride(0, 1, 1, is_whole=True) if chosen is None else chosen._value)
        elif item is ...:
            items += [Stride(0, extent, 1, is_whole=True) for extent in shape[axis : axis + key.skipped]]
            axis += key.skipped
        elif is_mask(item):
            items += [indices._value for indices in nonzero(to_mask(item, shape[axis:], device))]
            axis += item.ndim
        else:
            extent = shape[axis]
            if isinstance(item, slice):
                items.append(to_stride(item, extent))
            elif not is_size(item):
                items.append(index_array(item, axis, extent, device, selection))
            else:
                items.append(position(item, axis, extent))
            axis += 1
    return selection
