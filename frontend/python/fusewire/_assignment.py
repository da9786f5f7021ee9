"""Assignment by index. It makes a whole new array, which fuses like any other."""

from __future__ import annotations

from typing import Any

from ._array import Array
from ._core import Value
from ._creation import asarray
from ._devices import Device
from ._history import lazy
from ._indexing import Selection, Stride, broadcast_shapes_or_refuse, checked_index, select, sole_mask
from ._numbers import greatest, is_exactly, number_value, shape_of
from ._operands import array, is_scalar, positions, to_value


def assigned(x: Array, key: Any, given: Any) -> Array:
    """What `x` is after `x[key] = given`."""
    device = x._device
    if not is_scalar(given):
        given = (
            array(given, device) if type(given) is Array else asarray(given, dtype=x.dtype, device=x.device)
        )
    update = to_value(given, x.dtype)
    mask = sole_mask(x, key)
    if mask is not None and update.ndim <= x.ndim - mask.ndim:
        where = mask._value
        for _ in range(x.ndim - mask.ndim):
            where = where.along("insert_axis", -1)
        return lazy(where.select(_fitted(update, x.shape[mask.ndim :]), x._value), device, x, mask, given)
    selection = select(x, key)
    if any(isinstance(item, Value) for item in selection.items):
        indices = selection.coordinates(device)
        shape = broadcast_shapes_or_refuse([shape_of(index) for index in indices])
        result = selection.checked(selection.source.scatter(indices, _fitted(update, shape)))
    else:
        result = _overlaid(selection, update, device)
    for axis in reversed(selection.new_axes):
        result = result.index_axis(axis, 0)
    return lazy(result, device, given, *selection.operands)


def _fitted(update: Value, shape: tuple[int, ...]) -> Value:
    while update.ndim > len(shape) and is_exactly(shape_of(update)[0], 1):
        update = update.index_axis(0, 0)
    return update.resize("broadcast_to", shape) if update.ndim else update


def _overlaid(selection: Selection, update: Value, device: Device) -> Value:
    """Spreads the update over the whole array, and chooses it where the slices and the integers reach."""
    source, inside = selection.source, None
    update = _fitted(update, tuple(item.count for item in selection.items if isinstance(item, Stride)))
    spreads, rank = update.ndim > 0, source.ndim
    for axis, item in enumerate(selection.items):
        if spreads and not isinstance(item, Stride):
            update = update.along("insert_axis", axis)
    for axis, (item, extent) in enumerate(zip(selection.items, shape_of(source), strict=True)):
        place = positions(extent, device, rank - 1 - axis)
        if not isinstance(item, Stride):
            hit = place.binary("eq", checked_index(item, extent, device))
        elif item.is_whole:
            continue
        else:
            step, last = abs(item.step), item.start + (item.count - 1) * item.step
            low, high = (item.start, last) if item.step > 0 else (last, item.start)
            offset = place - number_value(low, place.dtype)
            hit = offset.binary("ge", 0) & place.binary("le", number_value(high, place.dtype))
            if step > 1:
                hit &= offset.binary("floor_mod", step).binary("eq", 0)
            if spreads:
                rising = update if item.step > 0 else update.along("reverse", axis)
                update = _spread(rising, axis, greatest(low, 0), step, extent)
        inside = hit if inside is None else inside & hit
    return (
        update.resize("broadcast_to", shape_of(source)) if inside is None else inside.select(update, source)
    )


def _spread(update: Value, axis: int, first: int, step: int, extent: int) -> Value:
    """Puts element `k` of an axis at `first + k * step`, in an axis of this extent."""

    def only(number: int, otherwise: int) -> list[int]:
        return [number if other == axis else otherwise for other in range(update.ndim)]

    if step > 1:
        update = update.resize("stretch", only(step, 1))
    after = greatest(extent - first - shape_of(update)[axis], 0)
    return update.pad(only(first, 0), only(after, 0), 0).section(axis, 0, extent, 1)
