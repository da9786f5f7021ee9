"""Integers in a range, choices among items, and orders of them."""

from __future__ import annotations

import math
from collections.abc import MutableSequence
from typing import Any

import numpy

from ..._array import Array
from ..._counters import limits
from ..._creation import arrays_within
from ..._devices import find
from ..._dtypes import DTypeLike, bool_, int32, int64, to_dtype, uint8
from ..._history import thread
from ..._indexing import take, take_along_axis
from ..._numbers import Number, passes, plain, to_extent
from ..._operands import to_axis
from ..._views import moveaxis
from .._arguments import ArrayLike, to_array
from .._checks import checked
from ._draws import Size, State, draw, draw_array, draw_number, to_size
from ._parameters import real, whole

# The least and the greatest value of each type that has been asked for.
_ranges: dict[Any, tuple[int, int]] = {bool_: (0, 1)}


def _within(end: Any, least: int, most: int, what: str) -> Any:
    if type(end) is Array:
        low, high = limits(end.dtype)
        return checked(
            end, (end >= max(least, low)) & (end <= min(most, high)), f"{what} is out of bounds for the type"
        )
    if not (least <= end <= most if type(end) is int else passes(lambda given: least <= given <= most, end)):
        raise ValueError(f"{what} is out of bounds for the type")
    return end


def integers(
    state: State, low: ArrayLike, high: ArrayLike, size: Size, dtype: DTypeLike | None, endpoint: bool
) -> Any:
    """With the type `int`, a single number is Python's. Otherwise it is a scalar."""
    first, last = (0, whole(low)) if high is None else (whole(low), whole(high))
    has_arrays = type(first) is Array or type(last) is Array
    wanted = int64 if dtype is None or dtype is int else to_dtype(dtype)
    if wanted not in _ranges:
        if wanted.kind not in "iu":
            raise TypeError(f"random integers cannot be of {wanted}")
        _ranges[wanted] = limits(wanted)
    if size is not None and not has_arrays and 0 in to_size(size):
        return draw_array(state, "integers", uint8, to_size(size), (0, 0)).astype(wanted)
    if not endpoint:
        # An array's least value would wrap.
        last = (
            checked(last, last > first, "integers: the range is empty") if type(last) is Array else last
        ) - 1
    least, most = _ranges[wanted]
    if type(first) is int and type(last) is int and first > last:
        raise ValueError("integers: the range is empty")
    ends = _within(first, least, most, "low"), _within(last, least, most, "high")
    kind = uint8 if wanted is bool_ else wanted
    if size is not None or has_arrays:
        return draw(state, "integers", kind, size, *ends).astype(wanted, copy=False)
    if dtype is not int and thread.period.traces:
        return draw_array(state, "integers", kind, (), ends).astype(wanted)._as_scalar(True)
    number = draw_number(state, "integers", kind, ends)
    return number if dtype is int else wanted.type(number)


def _items(given: ArrayLike) -> Any:
    """An array of either library. Only NumPy's can hold strings and objects."""
    if isinstance(given, Array | numpy.ndarray):
        return given
    return to_array(given) if arrays_within(given) else numpy.asarray(given)


def _picked(items: Any, indices: Any, axis: int) -> Any:
    if type(items) is Array:
        return take(items, indices, axis=axis)
    if items.dtype.kind in "biufc" and (type(indices) in (Array, Number) or items.ndim > 1):
        return take(to_array(items), indices, axis=axis)
    return items.take(numpy.asarray(indices) if type(indices) is Array else plain(indices), axis)


def _probabilities(p: ArrayLike, population: int) -> Array:
    given = to_array(p)
    if given.shape != (population,):
        raise ValueError(f"p must have the shape ({population},), not {given.shape}")
    weights = real(given)
    tolerance = math.sqrt(numpy.finfo(given.dtype if given.dtype.kind == "f" else weights.dtype).eps)
    return checked(weights, abs(weights.sum() - 1) <= tolerance, "the probabilities do not sum to 1")


def _indices(state: State, population: int, size: Size, replace: bool, p: ArrayLike) -> Any:
    if size is None and p is None:
        return draw_number(state, "integers", int, (0, population - 1))
    shape = () if size is None else to_size(size)
    weights = () if p is None else (_probabilities(p, population),)
    if replace and p is None:
        return draw_array(state, "integers", int, shape, (0, population - 1 if math.prod(shape) else 0))
    if replace or size is None:
        return draw_array(state, "weighted", int, shape, weights)
    count = math.prod(shape)
    if not passes(lambda count, population: count <= population, count, population):
        raise ValueError(f"{count} items cannot be taken from {population} without replacement")
    name, sizes = (
        ("distinct", (count, to_extent(population))) if p is None else ("weighted_distinct", (count,))
    )
    return draw_array(state, name, int, sizes, weights, whole=count).reshape(shape)


def choice(state: State, a: ArrayLike, size: Size, replace: bool, p: ArrayLike, axis: int) -> Any:
    items = None if isinstance(a, int | numpy.integer) else _items(a)
    if items is not None and items.ndim:
        population = items.shape[axis := to_axis(axis, items.ndim)]
    elif items is None or items.dtype.kind in "iu":
        population, items = whole(a) if items is None else to_extent(a), None
    else:
        raise ValueError(f"`a` must be a sequence or an integer, not {type(a).__name__}")
    is_empty = population <= 0 if type(population) is int else not passes(lambda n: n > 0, population)
    if is_empty and (size is None or 0 not in to_size(size)):
        raise ValueError("there is nothing to choose from")
    indices = _indices(state, population, size, replace, p)
    return indices if items is None else _picked(items, indices, axis)


def _order(state: State, shape: tuple[int, ...], beside: Any = None, kind: Any = int32) -> Array:
    device = beside._device if type(beside) is Array else find(None)
    return draw_array(state, "permutation", kind, shape, (), device, whole=math.prod(shape))


def permutation(state: State, x: ArrayLike, axis: int) -> Any:
    is_count = isinstance(x, int | numpy.integer) or (
        type(x) is Array and x._is_scalar and x.dtype.kind in "iu"
    )
    if is_count:
        return _order(state, to_size(max(x, 0) if type(x) is int else x), kind=int)
    axis = to_axis(axis, (items := _items(x)).ndim)
    return _picked(items, _order(state, (items.shape[axis],), items), axis)


def shuffle(state: State, x: Any, axis: int) -> None:
    if isinstance(x, Array | numpy.ndarray):
        x[...] = permutation(state, x[...], axis)
    elif not isinstance(x, MutableSequence):
        raise TypeError(f"only an array or a mutable sequence can be shuffled, not {type(x).__name__}")
    elif axis != 0:
        raise NotImplementedError("only an array can be shuffled along another axis than 0")
    else:
        for place, item in enumerate([x[index] for index in _order(state, (len(x),)).tolist()]):
            x[place] = item


def permuted(state: State, x: Array, axis: int | None) -> Array:
    lines = x.ravel() if axis is None else moveaxis(x, axis, -1)
    mixed = take_along_axis(lines, _order(state, lines.shape, x))
    return mixed.reshape(x.shape) if axis is None else moveaxis(mixed, -1, axis).copy()
