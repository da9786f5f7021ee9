"""Functions that rearrange elements into a new array. They fuse into whatever reads them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy

from ._array import Array
from ._core import SMALL, Value, concat_now, is_deferring
from ._dtypes import float64, int32, int64
from ._history import lazy, settled, store_unless_tracing, thread
from ._numbers import from_size, is_size, shape_of
from ._operands import (
    Axes,
    array,
    as_tuple,
    device_of,
    flatten,
    positions,
    result_type,
    to_axis,
    to_counts,
    to_distance,
    to_value,
)
from ._views import expand_dims, on_one_device

# Each element of a join costs a read from every part, so more parts than this are joined in stored groups.
MAX_JOINED = 16
MAX_RANK = 32


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Array:
    """Joins arrays end to end along an axis, or all their elements for `None`."""
    if (small := concat_now(arrays, axis, None, False)) is not None:
        return small
    parts = on_one_device(arrays)
    if not parts:
        raise ValueError("there must be at least one array to join")
    dtypes, device = {part.dtype for part in parts}, device_of(parts)
    dtype = parts[0].dtype if len(dtypes) == 1 else result_type(*dtypes)
    axis = None if axis is None else to_axis(axis, parts[0].ndim)
    if (small := concat_now(parts, axis, dtype, False)) is not None:
        return small
    while len(parts) > MAX_JOINED and not thread.period.traces:
        groups = (parts[first : first + MAX_JOINED] for first in range(0, len(parts), MAX_JOINED))
        parts = [concat([part.astype(dtype, copy=False) for part in group], axis=axis) for group in groups]
        for part in parts:
            store_unless_tracing(part)
    values = [(flatten(part) if axis is None else part._value).cast(dtype) for part in parts]
    return lazy(Value.concatenate(values, to_axis(axis or 0, values[0].ndim)), device, *parts)


def stack(arrays: Sequence[Array], /, *, axis: int = 0) -> Array:
    """Joins arrays of one shape along a new axis."""
    if (small := concat_now(arrays, axis, None, True)) is not None:
        return small
    return concat([expand_dims(part, axis) for part in on_one_device(arrays)], axis=axis)


def shifted(value: Value, offsets: Sequence[int], edge: str | complex) -> Value:
    """`result[i] = value[i + offsets]`. The kernel adds an offset that is a module's argument or a loop's counter."""
    if all(map(is_size, offsets)):
        return value.shift(offsets, edge)
    if len(offsets) != value.ndim:
        raise ValueError(f"an array with {value.ndim} axes needs as many offsets, not {len(offsets)}")
    places = (positions(extent, value.ndim - 1 - axis) for axis, extent in enumerate(shape_of(value)))
    steps = (to_value(offset, int64) for offset in offsets)
    return value.gather(
        [place.cast(step.dtype) + step for place, step in zip(places, steps, strict=True)], edge
    )


def roll(x: Array, /, shift: int | Sequence[int], *, axis: Axes = None) -> Array:
    """The elements moved to higher indices, and round to the start. With no axis, in row-major order."""
    x = array(x)
    rank = 1 if axis is None else x.ndim
    shifts, axes = as_tuple(shift), (0,) if axis is None else as_tuple(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"the shifts {shift} do not match the axes {axis}")
    offsets = [0] * rank
    for pair in range(len(shifts) if len(axes) == 1 else len(axes)):
        offsets[to_axis(axes[pair % len(axes)], rank)] -= to_distance(shifts[pair % len(shifts)])
    if x._is_small and x._elements and not is_deferring():
        rolled = x.ravel() if axis is None else x
        for place, offset in enumerate(offsets):
            first, before = offset % rolled.shape[place], (slice(None),) * place
            if first or place == 0:
                rolled = concat([rolled[*before, first:], rolled[*before, :first]], axis=place)
        return rolled.reshape(x.shape) if axis is None else rolled if offsets else x.copy()
    value = shifted(flatten(x) if axis is None else x._value, offsets, "wrap")
    return lazy(value.resize("reshape", x.shape) if axis is None else value, x._device, x)


def _repeated_now(x: Array, counts: tuple[int, ...], is_whole: bool) -> Array | None:
    """A small result of repeating, along the last axes, the whole array or else each element."""
    rank = max(x.ndim, len(counts))
    if (
        not x._is_small
        or is_deferring()
        or not 0 < 2 * rank <= MAX_RANK
        or x.size * math.prod(counts) > SMALL
    ):
        return None
    pairs = list(zip((1,) * (rank - x.ndim) + x.shape, (1,) * (rank - len(counts)) + counts, strict=True))
    step = -1 if is_whole else 1
    source = x.reshape(tuple(each for extent, _ in pairs for each in (extent, 1)[::step]))
    copies = source._broadcast([each for pair in pairs for each in pair[::step]]).copy()
    return copies.reshape(tuple(extent * count for extent, count in pairs))


def tile(x: Array, repetitions: Sequence[int], /) -> Array:
    """The whole array repeated some times along each axis."""
    x, counts = array(x), to_counts(repetitions, "a count")
    if (small := _repeated_now(x, counts, is_whole=True)) is not None:
        return small
    value = expand_dims(x, range(len(counts) - x.ndim))._value
    return lazy(value.resize("replicate", (1,) * (x.ndim - len(counts)) + counts), x._device, x)


def repeat(x: Array, repeats: int | Array, /, *, axis: int | None = None) -> Array:
    """Each element repeated along an axis: all equally often, or each as often as an array says."""
    x = array(x)
    if type(repeats) is int and repeats >= 0 and x._is_small:
        source = x.ravel() if axis is None else x
        later = source.ndim - 1 - to_axis(axis or 0, source.ndim)
        if (small := _repeated_now(source, (repeats, *[1] * later), is_whole=False)) is not None:
            return small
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
    total = times.cast(float64).reduce("sum", [0])
    fits = times.binary("ge", 0).reduce("all", [0]) & total.binary("lt", 2**31)
    rule = "the counts must not be negative, and must add up to less than 2^31"
    if not thread.period.traces and not lazy(fits, x._device, each):
        raise ValueError(rule)
    length = from_size(fits.select(times.cast(int32).reduce("sum", [0]), 0).to_size())
    origins = (
        times.cast(int32)
        .along("cumsum", 0)
        .binary("upper_bound", positions(length, value.ndim - 1 - axis).cast(int32))
    )
    indices = [positions(extent, value.ndim - 1 - other) for other, extent in enumerate(shape)]
    indices[axis] = origins
    return settled(value.gather(indices, "clamp").ensure(fits, rule), x._device, x, each)
