"""Searching, sorting and sets."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy

from ._array import Array
from ._core import Value, nonzero_now
from ._counters import Counter, limits, narrowest
from ._devices import Device
from ._dtypes import bool_, finfo, float32, int32, uint8
from ._elementwise import compared
from ._history import all_settled, lazy, settled, store_unless_tracing
from ._numbers import is_exactly, number_value, passes, shape_of
from ._operands import Operand, array, common, flatten, positions, to_axis, to_value, together


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def ordered(value: Value) -> Value:
    """Bools become numbers, which have an order."""
    return value.cast(uint8) if value.dtype == bool_ else value


def sort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The elements in order along an axis. The sort is always stable, and NaN is the greatest."""
    x = array(x)
    axis = to_axis(axis, x.ndim)
    value = x._value.along("reverse", axis) if descending else x._value
    value = value.along("sort", axis)
    return lazy(value.along("reverse", axis) if descending else value, x._device, x)


def argsort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The index along an axis that each element of `sort` came from."""
    x = array(x)
    axis = to_axis(axis, x.ndim)
    if descending:
        backwards = x._value.along("reverse", axis).along("argsort", axis).along("reverse", axis)
        order = number_value(x.shape[axis] - 1, int32) - backwards
    else:
        order = x._value.along("argsort", axis)
    return lazy(order.cast(x._device.integer), x._device, x)


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not zero, in row-major order."""
    x = array(x)
    if x.ndim == 0:
        raise ValueError("nonzero needs at least one axis")
    if (small := nonzero_now(x)) is not None:
        return tuple(small)
    device, mask = x._device, x.astype(bool_, copy=False)
    store_unless_tracing(mask)
    rest = positions(x.size, device).filter(flatten(mask)).cast(device.integer)
    indices = []
    for extent in reversed(x.shape[1:]):
        length = number_value(extent, rest.dtype)
        indices.append(rest.binary("floor_mod", length))
        rest = rest.binary("div", length)
    return tuple(all_settled([rest, *reversed(indices)], device, mask))


def searchsorted(
    x1: Array, x2: Operand, /, *, side: Literal["left", "right"] = "left", sorter: Array | None = None
) -> Array:
    """Where each of `x2` would go in `x1`, which is sorted, or which `sorter` would sort."""
    if side not in ("left", "right"):
        raise ValueError(f"the side is 'left' or 'right', not {side!r}")
    device, (table, wanted) = together(x1, x2)
    table = array(table, device)
    table = table if sorter is None else table[sorter]
    how = "lower_bound" if side == "left" else "upper_bound"
    if table.dtype.kind != "f" and common([wanted], device).kind != "f":
        places = _integer_places(ordered(table._value), how, narrowest(wanted), device)
    else:
        dtype = common((table, _kept_finite(wanted, table)), device)
        places = to_value(table, dtype).binary(how, to_value(wanted, dtype))
    return lazy(places.cast(device.integer), device, table, wanted)


def _kept_finite(x: Any, other: Any) -> Any:
    """A number that would be an infinity among the floats of `other` gets a type of its own."""
    if type(x) is Array or type(other) is not Array or other.dtype != float32:
        return x
    is_huge = type(x) is not Counter and not passes(lambda number: not abs(number) > finfo(float32).max, x)
    return lazy(to_value(x, other._device.real), other._device) if is_huge else x


def _integer_places(table: Value, how: str, sought: Any, device: Device) -> Value:
    """Searches in the table's own type. What that cannot hold goes before all the elements, or after them."""
    low, high = limits(table.dtype)
    if type(sought) is int:
        if not low <= sought <= high:
            how, sought = ("lower_bound", low) if sought < low else ("upper_bound", high)
        return table.binary(how, number_value(sought, table.dtype))
    sought = array(sought, device)
    places = table.binary(how, sought._value.cast(table.dtype))
    if numpy.can_cast(sought.dtype, table.dtype):
        return places
    is_low, is_high = compared("lt", sought, low, device), compared("gt", sought, high, device)
    end = is_high.select(number_value(shape_of(table)[0], int32), places)
    return is_low.select(Value.constant(0, int32), end)


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Array:
    """Where an element of `x1` is among those of `x2`, or with `invert` where it is not."""
    device, (wanted, known) = together(x1, x2)
    wanted, known = _kept_finite(wanted, known), _kept_finite(known, wanted)
    if type(known) is not Array:
        found = compared("eq", wanted, known, device)
    elif type(wanted) is not Array:
        found = compared("eq", wanted, known, device).reduce("any", range(known.ndim))
    else:
        table, sought = ordered(flatten(known)).along("sort", 0), ordered(wanted._value)
        dtype = common((table.dtype, sought.dtype), device)
        if dtype.kind == "f" and "f" not in (table.dtype.kind, sought.dtype.kind):
            # A float would round them. Those that the cast changes are found to differ below.
            dtype = table.dtype
        place = table.cast(dtype).binary("lower_bound", sought.cast(dtype))
        nearest = lazy(table.gather([place], 0), device, known)
        found = place.binary("lt", number_value(known.size, int32)) & compared("eq", nearest, wanted, device)
    return lazy(found.unary("not") if invert else found, device, wanted, known)


def _runs(x: Array, in_order: Value) -> tuple[Array, Value]:
    """The sorted elements, and where each run of equal ones starts. Each NaN is a run."""
    ranked = lazy(in_order, x._device, x)
    store_unless_tracing(ranked)
    differs = in_order.binary("ne", in_order.shift([-1], "clamp"))
    return ranked, differs.binary("or", positions(x.size, x._device).binary("eq", 0))


def _starts_and_counts(x: Array, is_first: Value) -> tuple[Value, Value]:
    starts = positions(x.size, x._device).filter(is_first)
    place = positions(shape_of(starts)[0], x._device)
    is_last = place.binary("eq", number_value(shape_of(starts)[0] - 1, place.dtype))
    ends = is_last.select(number_value(x.size, starts.dtype), starts.shift([1], "clamp"))
    return starts, (ends - starts).cast(x._device.integer)


def _inverse(x: Array, order: Value, is_first: Value) -> Value:
    runs = is_first.cast(int32).along("cumsum", 0) - 1
    inverse = runs if is_exactly(x.size, 0) else runs.scatter([order], runs)
    return inverse.cast(x._device.integer).resize("reshape", x.shape)


def _order(x: Array) -> tuple[Array, Array, Value]:
    order = lazy(flatten(x).along("argsort", 0), x._device, x)
    store_unless_tracing(order)
    return order, *_runs(x, flatten(x).gather([order._value], "clamp"))


def unique_values(x: Array, /) -> Array:
    """The distinct elements, in rising order. Each NaN is distinct, and -0 equals +0."""
    x = array(x)
    ranked, is_first = _runs(x, flatten(x).along("sort", 0))
    return settled(ranked._value.filter(is_first), x._device, ranked)


def unique_counts(x: Array, /) -> UniqueCounts:
    """As `unique_values`, with how often each occurs."""
    x = array(x)
    ranked, is_first = _runs(x, flatten(x).along("sort", 0))
    starts, counts = _starts_and_counts(x, is_first)
    return UniqueCounts(*all_settled([ranked._value.gather([starts], "clamp"), counts], x._device, ranked))


def unique_inverse(x: Array, /) -> UniqueInverse:
    """As `unique_values`, with the index among them of each element of `x`."""
    x = array(x)
    order, ranked, is_first = _order(x)
    results = [ranked._value.filter(is_first), _inverse(x, order._value, is_first)]
    return UniqueInverse(*all_settled(results, x._device, order, ranked))


def unique_all(x: Array, /) -> UniqueAll:
    """The distinct elements, where each first occurs, the inverse indices, and the counts."""
    x = array(x)
    order, ranked, is_first = _order(x)
    starts, counts = _starts_and_counts(x, is_first)
    values, firsts = (each._value.gather([starts], "clamp") for each in (ranked, order))
    results = [values, firsts.cast(x._device.integer), _inverse(x, order._value, is_first), counts]
    return UniqueAll(*all_settled(results, x._device, order, ranked))
