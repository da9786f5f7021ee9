"""Searching, sorting and sets."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy

from . import _core
from ._array import Array
from ._core import SMALL, Value, is_deferring, nonzero_now, sort_now
from ._counters import limits, narrowest
from ._devices import Device
from ._dtypes import INEXACT, bool_, float64, int32, int64, uint8
from ._elementwise import compared
from ._history import all_settled, evaluate, lazy, store_unless_tracing
from ._numbers import number_value, shape_of
from ._operands import Operand, array, common, number_array, to_axis, to_counts, to_value, together
from ._repeats import applied

# One thread lists the places in a shorter mask sooner than kernels are planned and launched.
MAX_SERIAL_MASK = 1 << 19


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


class Ranked(NamedTuple):
    values: Array
    indices: Array


def ordered(value: Value) -> Value:
    """Bools become numbers, which have an order."""
    if value.dtype.kind == "c":
        raise TypeError(f"{value.dtype} has no order; take the `real` parts or the `abs`")
    return value.cast(uint8) if value.dtype == bool_ else value


def sort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The elements in order along an axis. The sort is always stable, and NaN is the greatest.

    Complex numbers go by their real parts, and then by their imaginary parts.
    """
    if (small := sort_now(x, axis, descending, False)) is not None:
        return small
    x = array(x)
    axis = to_axis(axis, x.ndim)
    value = x._value.along("reverse", axis) if descending else x._value
    value = value.along("sort", axis)
    return lazy(value.along("reverse", axis) if descending else value, x._device, x)


def argsort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The index along an axis that each element of `sort` came from."""
    if (small := sort_now(x, axis, descending, True)) is not None:
        return small
    x = array(x)
    axis = to_axis(axis, x.ndim)
    if descending:
        backwards = x._value.along("reverse", axis).along("argsort", axis).along("reverse", axis)
        order = number_value(x.shape[axis] - 1, int32) - backwards
    else:
        order = x._value.along("argsort", axis)
    return lazy(order.cast(int64), x._device, x)


def _extremes(x: Array, count: int, axis: int, are_largest: bool) -> Ranked:
    x = array(x)
    axis, (count,) = to_axis(axis, x.ndim), to_counts([count], "the number of elements")
    values, indices = _core.extremes(ordered(x._value), count, axis, are_largest)
    device = x._device
    return Ranked(lazy(values.cast(x.dtype), device, x), lazy(indices.cast(int64), device, x))


def smallest(x: Array, count: int, /, *, axis: int = -1) -> Ranked:
    """The first `count` elements of a sort along an axis, and their indices. Only those are sorted."""
    return _extremes(x, count, axis, are_largest=False)


def largest(x: Array, count: int, /, *, axis: int = -1) -> Ranked:
    """As `smallest`, from the greatest, which is NaN."""
    return _extremes(x, count, axis, are_largest=True)


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not zero, in row-major order."""
    x = array(x)
    if x.ndim and (small := nonzero_now(x, SMALL)) is not None:
        return tuple(small)
    mask = x.astype(bool_, copy=False)
    if x.ndim and x.device == "cpu" and not is_deferring():
        evaluate([mask])
        if (found := nonzero_now(mask, MAX_SERIAL_MASK)) is not None:
            return tuple(found)
    return tuple(_settled_after(mask, [], _core.nonzero(mask._value)))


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
    if table.dtype.kind not in INEXACT and common([wanted]).kind not in INEXACT:
        places = _integer_places(ordered(table._value), how, narrowest(wanted), device)
    else:
        dtype = common((table, _unrounded(wanted, table)))
        wanted = wanted if type(wanted) is Array else number_array(wanted, dtype, device)

        def build(values: list[Value]) -> list[Value]:
            return [values[0].cast(dtype).binary(how, values[1].cast(dtype)).cast(int64)]

        return applied((how, dtype), [table, wanted], device, build)[0]
    return lazy(places.cast(int64), device, table, wanted)


def _unrounded(x: Any, other: Any) -> Any:
    """A number that is sought among narrower floats gets the widest type, and not theirs."""
    if type(x) is Array or type(other) is not Array or other.dtype.kind not in INEXACT:
        return x
    device = other._device
    return lazy(to_value(x, common([float64, x])), device)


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
    wanted, known = _unrounded(wanted, known), _unrounded(known, wanted)
    if type(known) is not Array:
        found = compared("eq", wanted, known, device)
    elif type(wanted) is not Array:
        found = compared("eq", wanted, known, device).reduce("any", range(known.ndim))
    else:
        dtype = common((known, wanted))
        # A float would round these integers, so they are sought in the known ones' type, which may not hold them.
        is_narrowed = dtype.kind == "f" and known.dtype.kind in "iu" and wanted.dtype.kind in "iu"
        dtype = known.dtype if is_narrowed else dtype
        sought = wanted._value.cast(dtype)
        found = _core.isin(sought, known._value.cast(dtype))
        if is_narrowed:
            found = found & compared("eq", lazy(sought, device, wanted), wanted, device)
    return lazy(found.unary("not") if invert else found, device, wanted, known)


def _settled_after(shared: Array, values: list[Value], integers: list[Value]) -> list[Array]:
    """Results whose size depends on the data. They and that size both need `shared`, so it is stored first."""
    device = shared._device
    store_unless_tracing(shared)
    return all_settled([*values, *(each.cast(int64) for each in integers)], device, shared)


def unique_values(x: Array, /) -> Array:
    """The distinct elements, in rising order. Each NaN is distinct, and -0 equals +0."""
    x = array(x)
    in_order, values, _ = _core.unique(x._value)
    return _settled_after(lazy(in_order, x._device, x), [values], [])[0]


def unique_counts(x: Array, /) -> UniqueCounts:
    """As `unique_values`, with how often each occurs."""
    x = array(x)
    in_order, values, counts = _core.unique(x._value)
    return UniqueCounts(*_settled_after(lazy(in_order, x._device, x), [values], [counts]))


def unique_inverse(x: Array, /) -> UniqueInverse:
    """As `unique_values`, with the index among them of each element of `x`."""
    x = array(x)
    store_unless_tracing(x)
    order, values, _, inverse, _ = _core.unique_indexed(x._value)
    return UniqueInverse(*_settled_after(lazy(order, x._device, x), [values], [inverse]))


def unique_all(x: Array, /) -> UniqueAll:
    """The distinct elements, where each first occurs, the inverse indices, and the counts."""
    x = array(x)
    store_unless_tracing(x)
    order, values, *integers = _core.unique_indexed(x._value)
    return UniqueAll(*_settled_after(lazy(order, x._device, x), [values], integers))


def unique_rows(x: Array, /) -> UniqueAll:
    """As `unique_all`, for the rows of a matrix."""
    store_unless_tracing(x)
    order, values, *integers = _core.unique_indexed(x._value, by_rows=True)
    return UniqueAll(*_settled_after(lazy(order, x._device, x), [values], integers))
