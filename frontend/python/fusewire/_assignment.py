"""Assignment that the native array leaves to Python: in place in the host's memory, or else as a lazy update."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

from . import _history
from ._array import Array
from ._core import SMALL, Value, is_deferring, scatter_now, where_now
from ._counters import narrowed
from ._creation import converted, element
from ._history import CHECKED, evaluate, history_of, is_storable, lazy, thread
from ._indexing import Key, basic, broadcast_shapes_or_refuse, on_host, parse, select, sole_mask, without_moving_slices
from ._locks import Turn
from ._numbers import is_exactly, shape_of
from ._operands import array, is_scalar
from ._views import moveaxis

# A few small assignments, such as those to a stencil's borders, fuse with the large work that they follow. After this
# many, a lazy array is computed, so that the next ones cost only what they change.
MAX_PATCHES = 12


def beside(x: Array, given: Any) -> Array:
    """As `asarray`, on the device of `x`."""
    return converted(given, None, x._device)


def _check_writable(x: Array) -> None:
    if not x._is_writable:
        raise ValueError("this array is a read-only view, as `broadcast_to` gives; assign to a copy")
    if thread.period.traces and x._scope is not thread.period.scope:
        raise TypeError(
            "traced code cannot assign to an array that it captures; "
            "pass the array as an argument or as a loop's state, or assign to a copy"
        )


def _values_for(x: Array, given: Any) -> Array:
    """In the type of `x`. A number or a scalar must fit it, whereas an array is cast."""
    if is_scalar(given) or type(given) is not Array:
        return element(given, x.dtype, x._device)
    given = array(given, x._device)
    if not given._is_scalar or x.dtype.kind not in "iu" or numpy.can_cast(given.dtype, x.dtype):
        return given.astype(x.dtype, copy=False)
    if given._is_small and not is_deferring():
        return element(given.item(), x.dtype, given._device)
    return lazy(narrowed(given._value, x.dtype, "a scalar"), given._device, given, CHECKED)


def _fitted(update: Value, shape: tuple[int, ...]) -> Value:
    while update.ndim > len(shape) and is_exactly(shape_of(update)[0], 1):
        update = update.index_axis(0, 0)
    return update.resize("broadcast_to", shape) if update.ndim else update


def _is_patch(x: Array) -> bool:
    """Whether it is a small part of its base."""
    elements, whole = x._elements, x._base._elements
    return elements is not None and whole is not None and elements <= SMALL and elements < whole


def _is_written_now(x: Array, values: Array) -> bool:
    if is_deferring() or x.device != "cpu" or values.device != "cpu":
        return False
    if _is_patch(x):
        if history_of(x).patches >= MAX_PATCHES and is_storable(x._base):
            evaluate([x._base])
        if values._is_lazy and (x._is_small or x._is_on_host):
            values = values.copy() if values._base is not values else values
            evaluate([values])
    return x._is_small and values._is_small and x._write_now(values)


def write(x: Array, values: Array, *operands: object) -> None:
    """`x[...] = values`, which have its type. It is the caller's turn at `x`."""
    base = x._base
    if x._coincides(values) or _is_written_now(x, values):
        return
    is_whole = base is x and values._base is values and x._device is values._device
    if is_whole and x._elements is not None and values._elements is not None and x.shape == values.shape:
        if thread.period.traces and values._scope is not thread.period.scope:
            values = lazy(values._value, values._device, values)
        return _history.assign(base, values)
    update = x._written(_fitted(values._value, x.shape))
    patches = history_of(base).patches + 1 if _is_patch(x) else 0
    _history.assign(base, lazy(update, x._device, values, *operands, None if base is x else base))
    history_of(base).patches = patches


def update(x: Array, name: str, compute: Callable[[], Array]) -> None:
    """Replaces the elements of `x` by the result of an operator."""
    _check_writable(x)
    with Turn(x):
        result = compute()
        if not numpy.can_cast(result.dtype, x.dtype, "same_kind"):
            raise TypeError(f"{name} gives {result.dtype}, which cannot replace {x.dtype} in place")
        is_known = x._elements is not None and result._elements is not None
        if result.ndim != x.ndim or (is_known and result.shape != x.shape):
            raise ValueError(f"{name} gives the shape {result.shape}, which cannot replace {x.shape} in place")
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
            view, operands = basic(x, key)
            return write(view, values, *operands)
        if not _is_scattered_now(x, key, values):
            x, key = without_moving_slices(x, key)
            write(x, _scattered(x, key, values))


def _masked(x: Array, mask: Array, values: Array) -> Array:
    where = mask[(..., *[None] * (x.ndim - mask.ndim))]
    if values.ndim == 0 and (small := where_now(where, values, x)) is not None:
        return small
    chosen = where._value.select(_fitted(values._value, x.shape[mask.ndim :]), x._value)
    return lazy(chosen, x._device, x, mask, values)


def _is_scattered_now(x: Array, key: Key, values: Array) -> bool:
    if not (plan := on_host(x, key)):
        return False
    view, indices, before = plan
    if before and values.ndim:
        picked = max(index.ndim for index in indices)
        missing = picked + view.ndim - len(indices) - values.ndim
        if missing < 0:
            return False
        values = moveaxis(values[(*[None] * missing, ...)], range(before, before + picked), range(picked))
    return bool(scatter_now([view, values, *indices]))


def _scattered(x: Array, key: Key, values: Array) -> Array:
    selection = select(x, key)
    indices = selection.coordinates(x._device)
    shape = broadcast_shapes_or_refuse([shape_of(index) for index in indices])
    result = selection.checked(selection.source.scatter(indices, _fitted(values._value, shape)))
    for axis in reversed(selection.new_axes):
        result = result.index_axis(axis, 0)
    return lazy(result, x._device, values, *selection.operands)
