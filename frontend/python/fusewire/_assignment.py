"""Assignment that the native array leaves to Python: in place in the host's memory, or else as a lazy update."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

from ._array import Array
from ._core import SMALL, Value, is_deferring, scatter_now, where_now
from ._counters import narrowed
from ._creation import converted, element
from ._devices import joined
from ._history import evaluate, is_storable, lazy, stored, thread
from ._indexing import basic, on_host, without_moving_slices
from ._keys import Key, broadcast_shapes_or_refuse, parse, select, sole_mask
from ._locks import Turn
from ._numbers import is_exactly, shape_of
from ._operands import array, is_scalar
from ._views import moveaxis


def beside(x: Array, given: Any) -> Array:
    """As `asarray`, on the device of `x`."""
    return converted(given, None, x._device)


def _check_writable(x: Array) -> None:
    if not x._is_writable:
        raise ValueError(
            "this array is read-only, as those of `broadcast_to`, `diagonal` and `view(dtype)` are; assign to a copy"
        )
    if thread.period.traces and x._scope is not thread.period.scope:
        raise TypeError(
            "traced code cannot assign to an array that it captures; "
            "make the array a loop's state or a function's argument, or assign to a copy and return that"
        )


def _values_for(x: Array, given: Any) -> Array:
    """In the type of `x`. A number or a scalar must fit it, whereas an array is cast."""
    if is_scalar(given) or type(given) is not Array:
        return element(given, x.dtype, x._device)
    values = array(given, x._device)
    if not values._is_scalar or x.dtype.kind not in "iu" or numpy.can_cast(values.dtype, x.dtype):
        return values.astype(x.dtype, copy=False)
    if values._is_small and not is_deferring():
        return element(values.item(), x.dtype, values._device)
    return lazy(narrowed(values._value, x.dtype, "a scalar"), values._device, values)


def _fitted(update: Value, shape: tuple[int, ...]) -> Value:
    while update.ndim > len(shape) and is_exactly(shape_of(update)[0], 1):
        update = update.index_axis(0, 0)
    return update.resize("broadcast_to", shape) if update.ndim else update


def _is_written_now(x: Array, values: Array, is_changing: bool) -> bool:
    if is_deferring() or x.device != "cpu" or values.device != "cpu":
        return False
    is_patch = x._is_small and x._elements != x._base._elements
    if is_patch:
        x._reclaim()
    if not (is_changing or (x._is_small and (is_patch or values._is_small) and not x._is_lent)):
        return False
    if values._is_lazy and values._base is not values:
        values = values.copy()
    if is_changing and values._is_lazy:
        # As in `a -= outer(v, v @ a)`: the operand lives on, and would keep the old elements through its lazy product.
        totals = [total for total in values._value.lazy_totals() if (total.elements or 0) <= SMALL]
        x._device.target.compute([values._value, *totals])
    evaluate([x._base, values])
    return x._write_now(values)


def _make_checks(value: Value, x: Array) -> None:
    """Raises now if a check in the history fails. Later, the array that it replaces would have been lost."""
    # A part with no elements still has all the checks.
    x._device.target.compute([value if value.is_worth_storing else value.section(0, 0, 0, 1)])


def write(x: Array, values: Array) -> None:
    """`x[...] = values`, which have its type. It is the caller's turn at `x`."""
    base, traces = x._base, thread.period.traces
    if x._coincides(values):
        return
    # Left lazy, each few steps of a loop over slices of changing length would be a new graph to compile.
    is_changing = not traces and (x._elements or 0) > SMALL and x._note_large_write() and is_storable(base)
    if _is_written_now(x, values, is_changing):
        return
    is_whole = (
        base is x and x._elements is not None and values._elements is not None and x.shape == values.shape
    )
    value = values._value if is_whole else x._written(_fitted(values._value, x.shape), traces)
    device = joined(x._device, values._device)
    if not traces and device is x._device and device.target.prepare_update(value):
        # With the old value gone, nothing keeps the write from being made in place.
        base._hold(stored(value, device))
        return device.target.force([value])
    result = lazy(value, device, values, None if base is x else base)
    if value.may_fail and not traces:
        _make_checks(value, result)
    base._hold(result)
    if is_changing:
        evaluate([base])


def update(x: Array, name: str, compute: Callable[[], Array]) -> None:
    """Replaces the elements of `x` by the result of an operator."""
    _check_writable(x)
    with Turn(x):
        result = compute()
        if not numpy.can_cast(result.dtype, x.dtype, "same_kind"):
            raise TypeError(f"{name} gives {result.dtype}, which cannot replace {x.dtype} in place")
        is_known = x._elements is not None and result._elements is not None
        if result.ndim != x.ndim or (is_known and result.shape != x.shape):
            raise ValueError(
                f"{name} gives the shape {result.shape}, which cannot replace {x.shape} in place"
            )
        write(x, result.astype(x.dtype, copy=False))


def assign(x: Array, index: Any, given: Any) -> None:
    """`x[index] = given`."""
    _check_writable(x)
    with Turn(x):
        mask = sole_mask(x, index)
        # Libraries that follow the standard, where there are no scalars, mend a reduction's result through a mask.
        if x._is_scalar and mask is None:
            raise TypeError("a scalar cannot be assigned to; make an array of it with `asarray`")
        values = _values_for(x, given)
        if mask is not None and values.ndim <= x.ndim - mask.ndim:
            return write(x, _masked(x, mask, values))
        key = parse(x, index)
        if key.is_basic:
            return write(basic(x, key), values)
        if _is_scattered_now(x, key, values):
            return None
        if mask is not None and mask.ndim and values.ndim == x.ndim - mask.ndim + 1:
            return _assign_in_turn(x, mask, values)
        x, key = without_moving_slices(x, key)
        return write(x, _scattered(x, key, values))


def add_at(x: Array, index: Any, given: Any) -> None:
    """`x[index] += given`, where an element that the index names several times gets each of its terms."""
    _check_writable(x)
    with Turn(x):
        values, key = _values_for(x, given), parse(x, index)
        if key.is_basic:
            return write(view := basic(x, key), view + values)
        if not _is_scattered_now(x, key, values, adds=True):
            x, key = without_moving_slices(x, key)
            write(x, _scattered(x, key, values, Value.scatter_add))


def _assign_in_turn(x: Array, mask: Array, values: Array) -> None:
    """Each true element of the mask takes the next of the values."""
    if values._is_small and not is_deferring():
        x._reclaim()
        if scatter_now([x, values, mask], False):
            return
    write(x, lazy(x._value.assign_where(mask._value, values._value), x._device, x, mask, values))


def _masked(x: Array, mask: Array, values: Array) -> Array:
    where = mask[(..., *[None] * (x.ndim - mask.ndim))]
    if values.ndim == 0 and (small := where_now(where, values, x)) is not None:
        return small
    chosen = where._value.select(_fitted(values._value, x.shape[mask.ndim :]), x._value)
    return lazy(chosen, x._device, x, mask, values)


def _is_scattered_now(x: Array, key: Key, values: Array, adds: bool = False) -> bool:
    if not (plan := on_host(x, key)):
        return False
    view, indices, before = plan
    if before and values.ndim:
        picked = max(index.ndim for index in indices)
        missing = picked + view.ndim - len(indices) - values.ndim
        if missing < 0:
            return False
        values = moveaxis(values[(*[None] * missing, ...)], range(before, before + picked), range(picked))
    view._reclaim()
    return bool(scatter_now([view, values, *indices], adds))


def _scattered(x: Array, key: Key, values: Array, how: Callable[..., Value] = Value.scatter) -> Array:
    selection = select(x, key)
    indices = selection.coordinates(x._device)
    shape = broadcast_shapes_or_refuse([shape_of(index) for index in indices])
    result = selection.checked(how(selection.source, indices, _fitted(values._value, shape)))
    for axis in reversed(selection.new_axes):
        result = result.index_axis(axis, 0)
    return lazy(result, x._device, values, *selection.operands)
