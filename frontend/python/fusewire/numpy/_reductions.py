"""Reductions, running totals and differences, with NumPy's parameters in NumPy's order."""

from __future__ import annotations

from typing import Any

from .. import _methods, _statistics
from .._array import Array
from .._core import cast_now, reduce_now
from .._dtypes import DTypeLike, bool_
from .._operands import Axes
from ._arguments import ArrayLike, Out, into, to_array
from ._labelled import handing_over

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "cumulative_prod",
    "cumulative_sum", "diff", "max", "mean", "min", "prod", "std", "sum", "var",
]  # fmt: skip


@handing_over
def sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """The sum along some axes, by default all."""
    if (
        dtype is out is initial is None
        and where is True
        and (small := reduce_now("sum", a, axis, keepdims)) is not None
    ):
        return small
    return _methods.sum(to_array(a), axis, dtype, out, keepdims, initial, where)


@handing_over
def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """The product along some axes, by default all."""
    return _methods.prod(to_array(a), axis, dtype, out, keepdims, initial, where)


@handing_over
def min(
    a: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """The least element along some axes, by default all. NaN propagates."""
    if (
        out is initial is None
        and where is True
        and (small := reduce_now("min", a, axis, keepdims)) is not None
    ):
        return small
    return _methods.min(to_array(a), axis, out, keepdims, initial, where)


@handing_over
def max(
    a: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """The greatest element along some axes, by default all. NaN propagates."""
    if (
        out is initial is None
        and where is True
        and (small := reduce_now("max", a, axis, keepdims)) is not None
    ):
        return small
    return _methods.max(to_array(a), axis, out, keepdims, initial, where)


amin, amax = min, max


@handing_over
def argmin(a: ArrayLike, axis: int | None = None, out: Out = None, *, keepdims: bool = False) -> Array:
    """The index of the first least element along an axis, or in row-major order."""
    if (
        out is None
        and (axis is None or type(axis) is int)
        and (small := reduce_now("argmin", a, axis, keepdims)) is not None
    ):
        return small
    return _methods.argmin(to_array(a), axis, out, keepdims=keepdims)


@handing_over
def argmax(a: ArrayLike, axis: int | None = None, out: Out = None, *, keepdims: bool = False) -> Array:
    """The index of the first greatest element along an axis, or in row-major order."""
    if (
        out is None
        and (axis is None or type(axis) is int)
        and (small := reduce_now("argmax", a, axis, keepdims)) is not None
    ):
        return small
    return _methods.argmax(to_array(a), axis, out, keepdims=keepdims)


@handing_over
def all(
    a: ArrayLike, axis: Axes = None, out: Out = None, keepdims: bool = False, *, where: ArrayLike = True
) -> Array:
    """Whether no element along some axes is zero."""
    if out is None and where is True and (small := reduce_now("all", a, axis, keepdims)) is not None:
        return small
    return _methods.all(to_array(a), axis, out, keepdims, where=where)


@handing_over
def any(
    a: ArrayLike, axis: Axes = None, out: Out = None, keepdims: bool = False, *, where: ArrayLike = True
) -> Array:
    """Whether some element along some axes is not zero."""
    if out is None and where is True and (small := reduce_now("any", a, axis, keepdims)) is not None:
        return small
    return _methods.any(to_array(a), axis, out, keepdims, where=where)


def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements along some axes are not zero."""
    x = to_array(a)
    small = reduce_now("sum", cast_now(x, bool_), axis, keepdims)
    return _statistics.count_nonzero(x, axis=axis, keepdims=keepdims) if small is None else small


@handing_over
def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """The mean along some axes, by default all."""
    if (
        dtype is out is None
        and where is True
        and (small := reduce_now("mean", a, axis, keepdims)) is not None
    ):
        return small
    return _methods.mean(to_array(a), axis, dtype, out, keepdims, where=where)


def _correction(ddof: float, correction: float | None) -> float:
    if correction is not None and ddof != 0:
        raise ValueError("`ddof` and `correction` are one option, so give only one")
    return ddof if correction is None else correction


@handing_over
def var(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    """The squared distances from the mean, summed and divided by their count less `ddof`."""
    return _methods.var(
        to_array(a), axis, dtype, out, _correction(ddof, correction), keepdims, where=where, mean=mean
    )


@handing_over
def std(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    """The square root of `var`."""
    return _methods.std(
        to_array(a), axis, dtype, out, _correction(ddof, correction), keepdims, where=where, mean=mean
    )


@handing_over
def cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Out = None) -> Array:
    """The running sum along an axis, or in row-major order."""
    return _methods.cumsum(to_array(a), axis, dtype, out)


@handing_over
def cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Out = None) -> Array:
    """The running product along an axis, or in row-major order."""
    return _methods.cumprod(to_array(a), axis, dtype, out)


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    include_initial: bool = False,
) -> Array:
    """The running sum along an axis. With `include_initial`, it starts with an extra 0."""
    return into(
        out, _statistics.cumulative_sum(to_array(x), axis=axis, dtype=dtype, include_initial=include_initial)
    )


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    include_initial: bool = False,
) -> Array:
    """The running product along an axis. With `include_initial`, it starts with an extra 1."""
    return into(
        out, _statistics.cumulative_prod(to_array(x), axis=axis, dtype=dtype, include_initial=include_initial)
    )


def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Array:
    """The `n`th differences along an axis, after joining `prepend` and `append` to its ends."""
    x = to_array(a)
    before, after = (None if end is None else to_array(end, None, x._device) for end in (prepend, append))
    return x if n == 0 else _statistics.diff(x, axis=axis, n=n, prepend=before, append=after)
