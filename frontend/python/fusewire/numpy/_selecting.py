"""Choosing elements by conditions and indices, sorting, and searching."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from .. import _elementwise, _indexing, _methods, _searching
from .._array import Array
from .._core import gather_now, sort_now, where_now
from .._counters import is_number
from .._dtypes import bool_, int64
from .._manipulation import stack
from .._operands import device_of, result_type, to_axis
from ._arguments import ArrayLike, Out, into, to_array, to_arrays, to_operands
from ._checks import checked, is_at_hand
from ._labelled import handing_over

__all__ = [
    "argsort", "argwhere", "choose", "compress", "extract", "flatnonzero", "nonzero", "searchsorted", "select",
    "sort", "take", "take_along_axis", "where",
]  # fmt: skip

FEW_PAIRS = 1 << 14


def where(condition: ArrayLike, x: ArrayLike = None, y: ArrayLike = None, /) -> Any:
    """`x` where the condition is true, and `y` elsewhere. With only a condition, it is `nonzero`."""
    if (small := where_now(condition, x, y)) is not None:
        return small
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ValueError("where takes both `x` and `y`, or neither")
    return _elementwise.where(*to_operands(condition, x, y))


def nonzero(a: ArrayLike) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not zero."""
    if not (x := to_array(a)).ndim:
        raise ValueError("nonzero needs an array with an axis")
    return _searching.nonzero(x)


def flatnonzero(a: ArrayLike) -> Array:
    """The places of the elements that are not zero, in row-major order."""
    return _searching.nonzero(to_array(a).ravel())[0]


def argwhere(a: ArrayLike) -> Array:
    """The index of each element that is not zero, as a row."""
    x = to_array(a)
    return stack(_searching.nonzero(x), axis=1) if x.ndim else argwhere(x[None])[:, :0]


def within(indices: Array, extent: int, mode: str) -> Array:
    """Indices from 0 up to an extent. Others are an error, or with the modes "wrap" and "clip" are brought there."""
    if mode == "raise":
        return checked(
            indices, (indices >= 0) & (indices < extent), f"an index is not from 0 to {extent - 1}"
        )
    if mode not in ("wrap", "clip"):
        raise ValueError(f"the mode is 'raise', 'wrap' or 'clip', not {mode!r}")
    indices = indices.astype(int64, copy=False)
    return indices % extent if mode == "wrap" else _elementwise.clip(indices, 0, extent - 1)


def to_indices(given: ArrayLike, x: Array, extent: int, mode: str) -> Any:
    """Indices along an axis of `x`. With the mode "raise" they may count from the end, and indexing checks them."""
    if type(given) is int and mode == "raise":
        return given
    indices = to_array(given, None, x._device)
    if indices.dtype.kind not in "iu":
        if indices.dtype != bool_ and indices.size:
            raise TypeError(f"the indices must be integers, not {indices.dtype}")
        indices = indices.astype(int64)
    return indices if mode == "raise" else within(indices, extent, mode)


@handing_over
def take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: Out = None, mode: str = "raise"
) -> Array:
    """The elements at some indices of an axis, or of all the elements."""
    x = to_array(a)
    is_rows = mode == "raise" and out is None and (axis == 0 or (axis is None and x.ndim == 1))
    if is_rows and (small := gather_now([x, indices])) is not None:
        return small
    extent = x.size if axis is None else x.shape[to_axis(axis, x.ndim)]
    return into(out, _indexing.take(x, to_indices(indices, x, extent, mode), axis=axis))


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    """From each line along an axis, the elements that the same line of `indices` names."""
    x, picks = to_arrays(arr, indices)
    return _indexing.take_along_axis(x.ravel() if axis is None else x, picks, axis=axis or 0)


def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Out = None) -> Array:
    """The parts along an axis, or the elements, for which a vector of conditions is true."""
    mask, x = to_arrays(condition, a)
    if mask.ndim != 1:
        raise ValueError(f"the condition is a vector, not of the shape {mask.shape}")
    return take(x, _searching.nonzero(mask)[0], axis, out)


def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    """The elements for which the condition is true, in row-major order."""
    mask, x = to_arrays(condition, arr)
    return compress(mask.ravel(), x)


def _first_true(conditions: Sequence[Array], choices: Sequence[Any], default: Any) -> Array:
    result = to_array(default, result_type(*choices, default), device_of([*conditions, *choices, default]))
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = _elementwise.where(condition, choice, result)
    return result


def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Array:
    """For each element, the choice whose condition is the first to be true."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs one or more conditions, and as many choices")
    conditions, (*choices, default) = to_arrays(*condlist), to_operands(*choicelist, default)
    if any(condition.dtype != bool_ for condition in conditions):
        raise TypeError("the conditions must be bools")
    return _first_true(conditions, choices, default)


def choose(a: ArrayLike, choices: Any, out: Out = None, mode: str = "raise") -> Array:
    """For each element, the choice that `a` gives the number of."""
    x, options = to_array(a), to_operands(*choices)
    if not options:
        raise ValueError("there must be something to choose")
    numbers = within(to_indices(x, x, 0, "raise"), len(options), mode)
    chosen = _first_true([numbers == number for number in range(len(options))], options, options[0])
    return into(out, chosen._as_scalar(True))


def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
) -> Array:
    """The elements in order along an axis, or all of them. The sort is stable whatever kind is asked for."""
    if order is not None:
        raise ValueError("there are no fields to order by")
    if (small := sort_now(a, axis, False, False)) is not None:
        return small
    return _searching.sort(to_array(a).ravel()) if axis is None else _searching.sort(to_array(a), axis=axis)


@handing_over
def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
) -> Array:
    """The index along an axis that each element of `sort` came from."""
    return _methods.argsort(to_array(a), axis, kind, order)


def _counted_now(table: Array, sought: Any, side: str) -> Array | None:
    """Counts the elements that come before each value, if the pairs are so few that this is quicker than a kernel."""
    if not is_at_hand(table) or (type(sought) is int and abs(sought) >= 2**63):
        return None
    values = to_array(sought, None, table._device)
    is_few = values._is_small and table.size * values.size <= FEW_PAIRS
    if not is_few or "c" in (table.dtype.kind, values.dtype.kind) or _elementwise.isnan(values).any():
        return None
    return (table < values[..., None] if side == "left" else table <= values[..., None]).sum(-1)


def searchsorted(
    a: ArrayLike, v: ArrayLike, side: Literal["left", "right"] = "left", sorter: ArrayLike = None
) -> Array:
    """Where each of `v` would go in a vector that is sorted, or that `sorter` would sort."""
    table, sought = to_operands(a, v)
    if is_number(table) or table.ndim != 1:
        raise ValueError("only a vector can be searched")
    if (
        sorter is None
        and side in ("left", "right")
        and (places := _counted_now(table, sought, side)) is not None
    ):
        return places
    return _searching.searchsorted(table, sought, side=side, sorter=sorter)
