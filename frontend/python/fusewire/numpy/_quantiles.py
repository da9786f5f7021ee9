"""Medians, quantiles and partitions, which do not sort everything."""

from __future__ import annotations

import math

from .. import _core, _statistics
from .._array import Array
from .._core import median_now
from .._counters import is_number
from .._dtypes import FLOATS, DType, float64, int32, int64, widened
from .._elementwise import isfinite, isnan, minimum, where
from .._history import lazy
from .._indexing import take_along_axis
from .._numbers import is_exactly, passes
from .._operands import Axes, common, to_axes, to_axis, to_value
from .._searching import argsort, sort
from .._views import broadcast_to, expand_dims, moveaxis, reshape
from ._arguments import ArrayLike, Out, into, to_array, to_arrays
from ._checks import checked, is_at_hand
from ._covariance import aligned_weights

__all__ = [
    "argpartition",
    "median",
    "nanmedian",
    "nanpercentile",
    "nanquantile",
    "partition",
    "percentile",
    "quantile",
]

# The core sorts so few elements in place of a partition, so doing that at once gives the same result.
FEW_ELEMENTS = 1 << 10

# These methods give one of the elements.
DISCRETE = ("inverted_cdf", "closest_observation", "lower", "higher", "nearest")


def _rows(x: Array, axes: list[int]) -> Array:
    """With these axes as one last axis."""
    kept = [extent for axis, extent in enumerate(x.shape) if axis not in axes]
    moved = moveaxis(x, tuple(axes), tuple(range(-len(axes), 0)))
    return reshape(moved, (*kept, math.prod(x.shape[axis] for axis in axes)))


def _with_axes(result: Array, axes: list[int], keepdims: bool, before: int = 0) -> Array:
    return expand_dims(result, [before + axis for axis in axes]) if keepdims and axes else result


def _complex_median(rows: Array, skips_nans: bool) -> Array:
    is_nan = isnan(rows)
    if is_exactly(rows.shape[-1], 0):
        return _statistics.mean(rows, axis=-1)
    counts = _statistics.count_nonzero(~is_nan, axis=-1, keepdims=True)
    low, high = (take_along_axis(sort(rows), rank)[..., 0] for rank in ((counts - 1) // 2, counts // 2))
    mean = (low + high) / 2
    return mean if skips_nans else where(_statistics.any(is_nan, axis=-1), math.nan, mean)[()]


def _median(a: ArrayLike, axis: Axes, keepdims: bool, skips_nans: bool) -> Array:
    x = to_array(a)
    skips_nans = skips_nans and x.dtype.kind not in "biu"
    if not skips_nans and (small := median_now(x, axis, keepdims)) is not None:
        return small
    axes = to_axes(axis, x.ndim)
    if x.dtype.kind == "c":
        return _with_axes(_complex_median(_rows(x, axes), skips_nans), axes, keepdims)
    dtype = x.dtype if x.dtype.kind in FLOATS else float64
    # An integer cannot stand for the NaN that no elements give.
    value = x._value if x._elements else x._value.cast(dtype)
    return _statistics.reduced(x, _core.median(value, dtype, axes, skips_nans), axes, keepdims)


def median(
    a: ArrayLike, axis: Axes = None, out: Out = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    """The middle element along some axes, or the mean of the middle two. The input is never overwritten."""
    return into(out, _median(a, axis, keepdims, skips_nans=False))


def nanmedian(
    a: ArrayLike, axis: Axes = None, out: Out = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    """`median` of the elements that are not NaN."""
    return into(out, _median(a, axis, keepdims, skips_nans=True))


def _weighted(x: Array, q: Array, axis: Axes, weights: ArrayLike, skips_nans: bool) -> Array:
    """The first element at which the running sum of the weights reaches each fraction of their total."""
    axes, given = to_axes(axis, x.ndim), aligned_weights(to_array(weights, None, x._device), x, axis)
    given = checked(given, ~(given < 0), "weights must be non-negative")
    rows, shares = _rows(x, axes), _rows(broadcast_to(given, x.shape), axes)
    order = argsort(rows)
    rows, shares = take_along_axis(rows, order), take_along_axis(shares, order).astype(float64)
    is_nan = isnan(rows)
    sums = _statistics.cumulative_sum(where(is_nan, 0, shares) if skips_nans else shares, axis=-1)
    total = sums[..., -1:]
    is_usable = isfinite(total) & ((total > 0) | (is_nan[..., :1] & skips_nans))
    fractions = (checked(sums, is_usable, "weights included NaN or inf, or were all zero") / total).astype(
        q.dtype
    )
    is_before = (fractions < reshape(q, (*q.shape, *[1] * rows.ndim))) | (fractions == 0)
    places = minimum(_statistics.count_nonzero(is_before, axis=-1, keepdims=True), rows.shape[-1] - 1)
    found = take_along_axis(broadcast_to(rows, is_before.shape), places)[..., 0]
    return (found if skips_nans else where(is_nan[..., -1], rows[..., -1], found))[()]


def _fractions(q: ArrayLike, whole: int, x: Array) -> Array:
    """`q / whole` as floats, which must be from 0 to 1."""
    rule = f"{'quantiles' if whole == 1 else 'percentiles'} must be in the range [0, {whole}]"
    if is_number(q) and not passes(lambda given: 0 <= given <= whole, q):
        raise ValueError(rule)
    given = to_array(q, None, x._device)
    if given.ndim > 2:
        raise ValueError("q must be a scalar or have one axis")
    fractions = given / whole
    return fractions if is_number(q) else checked(fractions, (fractions >= 0) & (fractions <= 1), rule)


def _estimate_type(x: Array, q: ArrayLike, fractions: Array) -> DType:
    if x.dtype.kind == "b":
        raise TypeError("bools cannot be interpolated; convert them, or choose a method such as 'lower'")
    return common([x, 0.5 if is_number(q) else fractions])


def _quantile(
    a: ArrayLike,
    q: ArrayLike,
    whole: int,
    axis: Axes,
    method: str,
    keepdims: bool,
    weights: ArrayLike,
    skips_nans: bool,
) -> Array:
    x = to_array(a)
    if x.dtype.kind == "c":
        raise TypeError("a must be an array of real numbers")
    fractions, axes = _fractions(q, whole, x), to_axes(axis, x.ndim)
    if any(is_exactly(x.shape[each], 0) for each in axes):
        if not skips_nans:
            raise IndexError("no elements have no quantile")
        x = x.astype(common([x, 0.5]))
    if weights is not None:
        if method != "inverted_cdf":
            raise ValueError(f"only the method 'inverted_cdf' takes weights, not {method!r}")
        return _with_axes(_weighted(x, fractions, axis, weights, skips_nans), axes, keepdims, fractions.ndim)
    # As in NumPy, the whole numbers 0 and 1 name the ends.
    if method == "linear" and whole == 1 and to_array(q).dtype.kind in "biu":
        method = "lower"
    dtype = x.dtype if method in DISCRETE else _estimate_type(x, q, fractions)
    asked = fractions._value.cast(widened(fractions.dtype))
    value = _core.quantile(x._value, dtype, asked, axes, method, skips_nans and x.dtype.kind in FLOATS)
    return _statistics.reduced(x, value, [fractions.ndim + each for each in axes], keepdims, fractions)


def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    """For each of `q`, the value that has that fraction of the elements along some axes below it."""
    return into(out, _quantile(a, q, 1, axis, method, keepdims, weights, skips_nans=False))


def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    """`quantile`, with `q` from 0 to 100."""
    return into(out, _quantile(a, q, 100, axis, method, keepdims, weights, skips_nans=False))


def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    """`quantile` of the elements that are not NaN."""
    return into(out, _quantile(a, q, 1, axis, method, keepdims, weights, skips_nans=True))


def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    """`percentile` of the elements that are not NaN."""
    return into(out, _quantile(a, q, 100, axis, method, keepdims, weights, skips_nans=True))


def _partitioned(
    a: ArrayLike, kth: ArrayLike, axis: int | None, kind: str, order: None, gives_order: bool
) -> Array:
    if kind != "introselect" or order is not None:
        raise ValueError("the only kind is 'introselect', and there are no fields to order by")
    x, ranks = to_arrays(a, kth)
    x = x.ravel() if axis is None or (gives_order and not x.ndim) else x
    axis = to_axis(-1 if axis is None else axis, x.ndim)
    if ranks.dtype.kind == "b" or ranks.ndim > 1:
        raise ValueError("kth must be an integer or a sequence of them")
    if ranks.dtype.kind not in "iu":
        raise TypeError("a partition's index must be an integer")
    ranks, extent = ranks.astype(int64), x.shape[axis]
    if not is_exactly(x.size, 0):
        ranks = checked(ranks, (ranks >= -extent) & (ranks < extent), "kth is out of bounds")
    if x.dtype.kind == "c" or is_exactly(x.size, 0) or (is_at_hand(ranks) and x.size <= FEW_ELEMENTS):
        return argsort(x, axis=axis) if gives_order else sort(x, axis=axis)
    ranks = where(ranks < 0, ranks + extent, ranks)
    value = _core.partition(x._value, to_value(ranks, int32), axis, gives_order)
    return lazy(value.cast(int64) if gives_order else value, x._device, x, ranks)


def partition(
    a: ArrayLike, kth: ArrayLike, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Array:
    """The elements, moved so that each of `kth` has the one that a sort would put there, with none greater before it."""
    return _partitioned(a, kth, axis, kind, order, gives_order=False)


def argpartition(
    a: ArrayLike, kth: ArrayLike, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Array:
    """The index along an axis that each element of `partition` came from."""
    return _partitioned(a, kth, axis, kind, order, gives_order=True)
