"""Counts of the elements in bins."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Sequence
from typing import Any

from .. import _extras, _statistics
from .._array import Array
from .._core import bincount_now
from .._counters import is_number
from .._creation import arange, zeros_like
from .._devices import Device
from .._dtypes import FLOATS, DType, bool_, float64, int32, int64, uint8
from .._elementwise import isfinite, where
from .._history import evaluate, lazy, thread
from .._numbers import from_size, greatest, is_exactly, passes, to_extent
from .._operands import common, to_value
from .._searching import searchsorted
from .._views import broadcast_to, flip, reshape, unstack
from ._arguments import ArrayLike, to_array, to_arrays
from ._bin_widths import RULES, bin_width
from ._checks import checked, is_at_hand

__all__ = ["bincount", "digitize", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


def _numbers(x: Array) -> Array:
    if x.dtype.kind == "c":
        raise TypeError("complex numbers have no order to put in bins; take the `real` parts or the `abs`")
    return x.astype(uint8) if x.dtype == bool_ else x


def _has_entries(bins: Any) -> bool:
    return isinstance(bins, Sequence) or bool(getattr(bins, "shape", ()))


def _outer_edges(x: Array, given: Any) -> tuple[Any, Any]:
    """Python's numbers stay so, and then leave the edges with the data's type."""
    if given is None and is_exactly(x.size, 0):
        return 0, 1
    first, last = (_statistics.min(x), _statistics.max(x)) if given is None else given
    order, finite = "the range's end must not be below its start", "the range of the bins is not finite"
    if is_number(first) and is_number(last):
        if not passes(lambda low, high: math.isfinite(low) and math.isfinite(high), first, last):
            raise ValueError(finite)
        if not passes(operator.le, first, last):
            raise ValueError(order)
        return (first, last) if passes(operator.ne, first, last) else (first - 0.5, last + 0.5)
    ends = [end if is_number(end) else to_array(end, None, x._device) for end in (first, last)]
    dtype = common([*ends, 0.5])
    first, last = (to_array(end, dtype, x._device) for end in ends)
    first = checked(first, isfinite(first) & isfinite(last), finite)
    first = first if given is None else checked(first, first <= last, order)
    margin = (first == last).astype(dtype) * 0.5
    return first - margin, last + margin


def _even_edges(first: Any, last: Any, bins: int, device: Device, dtype: DType | None = None) -> Array:
    """With the roundings of NumPy's `linspace`, on which the bin of an element at an edge depends."""
    working = common([first, last, 0.5])
    first, last = (to_array(end, working, device) for end in (first, last))
    places = arange(bins + 1, dtype=working)
    # wgpu's quotient of `float32` may be off by some ULP, and that of `float64` rounds to the right one.
    step = ((last - first).astype(common([working, float64])) / bins).astype(working)
    edges = where(places == bins, last, places * step + first)
    return edges if dtype is None else edges.astype(dtype, copy=False)


def _bin_count(given: Any) -> int:
    try:
        bins = to_extent(given)
    except TypeError:
        raise TypeError("bins must be an integer, a string or an array") from None
    if not passes(lambda count: count >= 1, bins):
        raise ValueError("the number of bins must be positive")
    return bins


def _given_edges(edges: Array) -> Array:
    if edges.ndim != 1:
        raise ValueError("the edges of the bins must have one axis")
    return checked(edges, ~(edges[:-1] > edges[1:]), "the edges of the bins must increase monotonically")


def _ruled_count(rule: str, x: Array, first: Any, last: Any, is_clipped: bool) -> int:
    x = x[(x >= first) & (x <= last)] if is_clipped else x
    width = bin_width(rule, x, lambda bins: histogram(x, bins, (first, last))[0]) if x.size else 0
    if not width:
        return 1
    return math.ceil(float(last - first) / (width if x.dtype.kind in FLOATS else max(width, 1)))


def _edges(x: Array, bins: Any, range: Any, is_weighted: bool) -> Array:
    if isinstance(bins, str):
        if bins not in RULES:
            raise ValueError(f"there is no rule {bins!r} for bins; the rules are {', '.join(RULES)}")
        if is_weighted:
            raise TypeError("a rule cannot choose the bins for weighted data")
    elif not is_number(bins) and (edges := to_array(bins, None, x._device)).ndim:
        return _given_edges(edges)
    first, last = _outer_edges(x, range)
    count = (
        _ruled_count(bins, x, first, last, range is not None) if isinstance(bins, str) else _bin_count(bins)
    )
    edges = _even_edges(first, last, count, x._device, common([x, first, last, 0.5]))
    return checked(edges, edges[:-1] < edges[1:], "there are too many bins for the range")


def _samples(a: ArrayLike, weights: ArrayLike) -> tuple[Array, Array | None]:
    if weights is None:
        return _numbers(to_array(a)).ravel(), None
    x, given = to_arrays(a, weights)
    if given.shape != x.shape:
        raise ValueError(f"the weights have the shape {given.shape}, and the array {x.shape}")
    return _numbers(x).ravel(), given.ravel()


def _counts(coordinates: Sequence[Array], edges: Sequence[Array], weights: Array | None) -> Array:
    def bins(x: Array, edges: Array) -> Array:
        dtype = common([x, _numbers(edges)])
        return lazy(to_value(x, dtype).binary("bins", to_value(edges, dtype)), x._device, x, edges)

    places = tuple(bins(x, own) for x, own in zip(coordinates, edges, strict=True))
    shape = [own.shape[0] - 1 for own in edges]
    if weights is not None and weights.dtype == bool_:
        return _extras.histogram(places, shape, weights.astype(int32)) > 0
    return _extras.histogram(places, shape, weights)


def histogram_bin_edges(a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike = None) -> Array:
    """The edges that `histogram` would use."""
    return _edges(_samples(a, weights)[0], bins, range, weights is not None)


def histogram(
    a: ArrayLike, bins: Any = 10, range: Any = None, density: bool | None = None, weights: ArrayLike = None
) -> tuple[Array, Array]:
    """The count or the weight in each bin, and the bins' edges. A bin has its lower edge, and the last has both."""
    x, given = _samples(a, weights)
    edges = _edges(x, bins, range, given is not None)
    counts = _counts([x], [edges], given)
    if density:
        counts = counts / _statistics.diff(edges).astype(float64) / _statistics.sum(counts)
    return counts, edges


def _coordinates(sample: ArrayLike) -> list[Array]:
    """A matrix has a row for each point, and anything else is a sequence of coordinates."""
    if getattr(sample, "ndim", None) == 2:
        return list(unstack(to_array(sample), axis=1))
    is_nested = isinstance(sample, list | tuple) and not all(map(is_number, sample))
    given = to_arrays(*sample) if is_nested else [to_array(sample)]
    if any(x.ndim != 1 or x.shape != given[0].shape for x in given):
        raise ValueError("the coordinates must be vectors of one length")
    dtype = common(given)
    return [x.astype(dtype, copy=False) for x in given]


def histogramdd(
    sample: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Array, list[Array]]:
    """`histogram` of points with several coordinates. The counts are floats."""
    coordinates = [_numbers(x) for x in _coordinates(sample)]
    rank, device = len(coordinates), coordinates[0]._device
    each_bins = list(bins) if _has_entries(bins) else [bins] * rank
    ranges = [None] * rank if range is None else list(range)
    if not len(each_bins) == len(ranges) == rank:
        raise ValueError(f"the bins and the range must have an entry for each of {rank} coordinates")
    edges = [
        _given_edges(given)
        if (given := to_array(own, None, device)).ndim
        else _even_edges(*_outer_edges(x, ends), _bin_count(own), device)
        for x, own, ends in zip(coordinates, each_bins, ranges, strict=True)
    ]
    given_weights = None if weights is None else to_array(weights, float64, device)
    counts = _counts(coordinates, edges, given_weights).astype(float64, copy=False)
    if density:
        total = _statistics.sum(counts)
        for axis in builtins.range(rank):
            counts = counts / reshape(_statistics.diff(edges[axis]), (-1, *[1] * (rank - 1 - axis)))
        counts = counts / total
    return counts, edges


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Array, Array, Array]:
    """`histogramdd` of two coordinates, with the edges along each."""
    is_shared = _has_entries(bins) and len(bins) not in (1, 2)
    counts, (across, along) = histogramdd(
        [x, y], [bins, bins] if is_shared else bins, range, density, weights
    )
    return counts, across, along


def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> Array:
    """How often each number from 0 occurs, or the sum of its weights. The greatest is read, since it is the length."""
    if (small := bincount_now([x] if weights is None else [x, weights], minlength)) is not None:
        return small
    numbers, *given = to_arrays(x) if weights is None else to_arrays(x, weights)
    device, minlength = numbers._device, to_extent(minlength)
    if numbers.ndim != 1 or any(each.shape != numbers.shape for each in given):
        raise ValueError("bincount takes a vector, and weights of the same length")
    if not passes(lambda length: length >= 0, minlength):
        raise ValueError("minlength must not be negative")
    if is_exactly(numbers.size, 0) and (numbers.dtype.kind in "biu" or isinstance(x, list | tuple)):
        return zeros_like(broadcast_to(to_array(0, int64, device), (minlength,)))
    if numbers.dtype.kind not in "biu":
        raise TypeError(f"bincount counts integers, not {numbers.dtype}")
    numbers, rule = _numbers(numbers), "bincount cannot count a negative number"
    least, most = _statistics.min(numbers), _statistics.max(numbers)
    if not thread.period.has_values:
        most = checked(
            most, (least >= 0) & (most < 2**31 - 1), f"{rule}, or in traced code one past 2**31 - 2"
        )
        length = from_size((most._value.cast(int32) + 1).to_size())
    else:
        evaluate([least, most])
        if least < 0:
            raise ValueError(rule)
        length = int(most) + 1
    values = given[0].astype(float64, copy=False) if given else None
    return _extras.histogram(numbers, greatest(length, minlength), values)


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    """For each element, how many of the edges, which rise or fall, come before its bin."""
    values, edges = map(_numbers, to_arrays(x, bins))
    if edges.ndim != 1:
        raise ValueError("the edges of the bins must have one axis")
    earlier, later = edges[:-1], edges[1:]
    has_drop = _statistics.any(earlier > later)
    if is_at_hand(has_drop) and not has_drop:
        return searchsorted(edges, values, side="left" if right else "right")
    rises, falls = ~has_drop, ~_statistics.any(earlier < later)
    edges = checked(edges, rises | falls, "the edges of the bins must increase or decrease monotonically")
    places = searchsorted(where(rises, edges, flip(edges)), values, side="left" if right else "right")
    return where(rises, places, edges.shape[0] - places)[()]
