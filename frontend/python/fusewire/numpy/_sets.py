"""Arrays as sets, and sorts by several keys."""

from __future__ import annotations

import math
from typing import Any

from .. import _core, _extras, _searching, _statistics
from .._array import Array
from .._creation import arange, ones
from .._dtypes import INEXACT, complex64, complex128, int64
from .._elementwise import isnan, minimum, where
from .._history import evaluate, lazy, thread
from .._indexing import take_along_axis
from .._manipulation import concat
from .._numbers import is_exactly
from .._operands import to_axis
from .._searching import UniqueAll, argsort, nonzero, sort
from .._views import moveaxis, reshape
from ._arguments import ArrayLike, to_array, to_arrays
from ._checks import is_at_hand

__all__ = [
    "intersect1d",
    "isin",
    "lexsort",
    "setdiff1d",
    "setxor1d",
    "sort_complex",
    "union1d",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]

# Integers are counted and not sorted if their range is at most this many times their number.
MAX_SPARSENESS = 2

# The distinct elements, their first indices, the inverse and the counts. `None` stands for what was not asked for.
Found = list[Any]


def _by_counting(x: Array, wants_index: bool, wants_inverse: bool) -> Found | None:
    """For a vector of integers that are close together."""
    least, most = _statistics.min(x), _statistics.max(x)
    evaluate([least, most])
    span, integer = int(most) - int(least) + 1, int64
    if span > MAX_SPARSENESS * x.size:
        return None
    offsets = x.astype(integer, copy=False) - least.astype(integer)
    counts = _extras.histogram(offsets, span)
    evaluate([counts])
    (present,) = nonzero(counts)
    firsts = inverse = None
    if wants_index:
        firsts = _extras.histogram(offsets, span, arange(x.size), identity=x.size, combine=minimum)
        firsts = _extras.gather(firsts, present)
    if wants_inverse:
        inverse = _extras.gather(_statistics.cumulative_sum(counts > 0) - 1, offsets)
    values = (present + least.astype(integer)).astype(x.dtype)
    return [values, firsts, inverse, _extras.gather(counts, present)]


def _at_once(x: Array, wants_places: bool) -> Found:
    """For a small vector with some elements, by operations that need no kernel."""
    order = argsort(x) if wants_places else None
    in_order = sort(x) if order is None else x[order]
    is_edge = ones(x.size + 1, dtype=bool)
    is_edge[1:-1] = in_order[1:] != in_order[:-1]
    (edges,) = nonzero(is_edge)
    starts = edges[:-1]
    if order is None:
        return [in_order[starts], None, None, edges[1:] - starts]
    inverse = order.copy()
    inverse[order] = _statistics.cumulative_sum(is_edge[:-1]) - 1
    return [in_order[starts], order[starts], inverse, edges[1:] - starts]


def _by_sorting(x: Array, wants_places: bool, wants_counts: bool) -> Found:
    if is_at_hand(x) and x.size:
        return _at_once(x, wants_places)
    if wants_places:
        return list(_searching.unique_all(x))
    if wants_counts:
        values, counts = _searching.unique_counts(x)
        return [values, None, None, counts]
    return [_searching.unique_values(x), None, None, None]


def _with_one_nan(found: Found) -> Found:
    """Each NaN has an entry so far, and they are the last."""
    values, firsts, inverse, counts = found
    if not thread.period.traces and (values.size < 2 or not isnan(values[-2])):
        return found
    is_nan = isnan(values)
    (kept,) = nonzero(_statistics.cumulative_sum(is_nan) <= 1)
    return [
        values[kept],
        None if firsts is None else firsts[kept],
        None if inverse is None else minimum(inverse, _statistics.count_nonzero(~is_nan)),
        None if counts is None else where(is_nan, _statistics.count_nonzero(is_nan), counts)[kept],
    ]


def _of_slices(x: Array, axis: int) -> Found:
    slices = moveaxis(x, axis, 0)
    values, *integers = _searching.unique_rows(
        reshape(slices, (slices.shape[0], math.prod(slices.shape[1:])))
    )
    return [moveaxis(reshape(values, (values.shape[0], *slices.shape[1:])), 0, axis), *integers]


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along an axis. They are always sorted."""
    x = to_array(ar)
    axis = None if axis is None else to_axis(axis, x.ndim)
    if axis is not None and x.ndim > 1:
        found = _of_slices(x, axis)
    else:
        flat = x.ravel()
        is_large = not thread.period.traces and flat.size > 0 and not flat._is_small
        counted = (
            _by_counting(flat, return_index, return_inverse) if is_large and x.dtype.kind in "biu" else None
        )
        found = counted or _by_sorting(flat, return_index or return_inverse, return_counts)
        found = _with_one_nan(found) if equal_nan and x.dtype.kind in INEXACT else found
        found[2] = reshape(found[2], x.shape) if return_inverse else None
    asked = [
        part
        for part, is_asked in zip(found, (True, return_index, return_inverse, return_counts), strict=True)
        if is_asked
    ]
    return tuple(asked) if len(asked) > 1 else asked[0]


def unique_values(x: ArrayLike) -> Array:
    """The distinct elements, in rising order. Each NaN is distinct."""
    return to_array(unique(x, equal_nan=False))


def unique_counts(x: ArrayLike) -> _searching.UniqueCounts:
    """As `unique_values`, with how often each occurs."""
    return _searching.UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike) -> _searching.UniqueInverse:
    """As `unique_values`, with the index among them of each element."""
    return _searching.UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


def unique_all(x: ArrayLike) -> UniqueAll:
    """The distinct elements, where each first occurs, the inverse indices, and the counts."""
    return UniqueAll(*unique(x, True, True, True, equal_nan=False))


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Array:
    """Where an element is among `test_elements`, or with `invert` where it is not."""
    sought, known = to_arrays(element, test_elements)
    if kind not in (None, "sort", "table"):
        raise ValueError(f"the kind is None, 'sort' or 'table', not {kind!r}")
    if kind == "table" and any(x.dtype.kind not in "biu" for x in (sought, known)):
        raise ValueError("the kind 'table' is only for integers and bools")
    return _searching.isin(sought, known, invert=invert)._as_scalar(False)


def _as_set(x: Array, is_one: bool) -> Array:
    return x.ravel() if is_one else to_array(unique(x))


def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The distinct elements that are in both, and with `return_indices` where each first occurs in either."""
    given = to_arrays(ar1, ar2)
    if not return_indices:
        both = sort(concat([_as_set(x, assume_unique) for x in given]))
        return both[:-1][both[1:] == both[:-1]]
    (first, first_places), (second, second_places) = (unique(x, return_index=True) for x in given)
    both = concat([first, second])
    order = argsort(both)
    both, places = take_along_axis(both, order), take_along_axis(concat([first_places, second_places]), order)
    (pairs,) = nonzero(both[1:] == both[:-1])
    return both[pairs], places[pairs], places[pairs + 1]


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    """The distinct elements that are in either."""
    return to_array(unique(concat(to_arrays(ar1, ar2), axis=None)))


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    """The distinct elements of the first that are not in the second."""
    first, second = to_arrays(ar1, ar2)
    first = _as_set(first, assume_unique)
    return first[isin(first, second, invert=True)]


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    """The distinct elements that are in just one."""
    both = sort(concat([_as_set(x, assume_unique) for x in to_arrays(ar1, ar2)]))
    if is_exactly(both.size, 0):
        return both
    end = ones(1, dtype=bool)
    differs = concat([end, both[1:] != both[:-1], end])
    return both[differs[1:] & differs[:-1]]


def lexsort(keys: ArrayLike, axis: int = -1) -> Array:
    """The indices that sort by the last key, then by the one before it, and so on."""
    given = to_arrays(*keys)[::-1]
    if not given:
        raise TypeError("lexsort needs at least one key")
    device, first = given[0]._device, given[0]
    if any(key.shape != first.shape for key in given):
        raise ValueError("the keys must have one shape")
    if not first.ndim:
        return to_array(0, int64, device)
    if first.ndim == 1 and all(map(is_at_hand, given)):
        order = argsort(given.pop(), axis=axis)
        for key in reversed(given):
            order = order[argsort(key[order])]
        return order
    value = _core.order_by_keys([key._value for key in given], to_axis(axis, first.ndim))
    return lazy(value.cast(int64), device, *given)


def sort_complex(a: ArrayLike) -> Array:
    """The elements as complex numbers, in order along the last axis."""
    x = sort(to_array(a))
    is_narrow = x.dtype.kind in "iu" and x.dtype.itemsize <= 2
    return x if x.dtype.kind == "c" else x.astype(complex64 if is_narrow else complex128)
