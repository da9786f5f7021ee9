"""Reductions that leave NaN out. Those that rank the elements are with the quantiles."""

from __future__ import annotations

import math
from typing import Any

from .. import _elementwise, _methods, _statistics
from .._array import Array
from .._dtypes import INEXACT, DTypeLike, bool_
from .._elementwise import isnan
from .._operands import Axes, Operand
from ._arguments import ArrayLike, Out, into, to_array, to_dtype
from ._checks import checked
from ._reductions import std, var

__all__ = [
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
]


def _filled(a: ArrayLike, number: float) -> Array:
    x = to_array(a)
    return _elementwise.where(isnan(x), number, x) if x.dtype.kind in INEXACT else x


def _kept(x: Array, where: Any, dtype: DTypeLike | None, out: Out) -> Any:
    """The mask of the elements that count in a mean."""
    if x.dtype.kind not in INEXACT:
        return where
    for given in (None if dtype is None else to_dtype(dtype), None if out is None else out.dtype):
        if given is not None and given.kind not in INEXACT:
            raise TypeError(f"a mean of {x.dtype} cannot be of {given}")
    return ~isnan(x) if where is True else ~isnan(x) & to_array(where, bool_, x._device)


def nansum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Array:
    """`sum`, with 0 for each NaN."""
    return _methods.sum(_filled(a, 0), axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Array:
    """`prod`, with 1 for each NaN."""
    return _methods.prod(_filled(a, 1), axis, dtype, out, keepdims, initial, where)


def nancumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Out = None
) -> Array:
    """`cumsum`, with 0 for each NaN."""
    return _methods.cumsum(_filled(a, 0), axis, dtype, out)


def nancumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Out = None
) -> Array:
    """`cumprod`, with 1 for each NaN."""
    return _methods.cumprod(_filled(a, 1), axis, dtype, out)


def _extreme(
    a: ArrayLike, worst: float, axis: Axes, keepdims: bool, initial: Operand | None, where: Any
) -> Array:
    x, find = to_array(a), _methods.min if worst > 0 else _methods.max
    found = find(_filled(x, worst), axis, None, keepdims, initial, where)
    if initial is not None or x.dtype.kind not in INEXACT:
        return found
    return _elementwise.where(_statistics.all(isnan(x), axis=axis, keepdims=keepdims), math.nan, found)[()]


def nanmin(
    a: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Array:
    """`min` of the elements that are not NaN. It is NaN if all are."""
    return into(out, _extreme(a, math.inf, axis, keepdims, initial, where))


def nanmax(
    a: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Array:
    """`max` of the elements that are not NaN. It is NaN if all are."""
    return into(out, _extreme(a, -math.inf, axis, keepdims, initial, where))


def _place(a: ArrayLike, worst: float, axis: int | None, keepdims: bool) -> Array:
    x, find = to_array(a), _statistics.argmin if worst > 0 else _statistics.argmax
    found = find(_filled(x, worst), axis=axis, keepdims=keepdims)
    if x.dtype.kind not in INEXACT:
        return found
    return checked(found, ~_statistics.all(isnan(x), axis=axis), "all the elements along the axis are NaN")


def nanargmin(a: ArrayLike, axis: int | None = None, out: Out = None, *, keepdims: bool = False) -> Array:
    """`argmin` of the elements that are not NaN. It is a `ValueError` if all are."""
    return into(out, _place(a, math.inf, axis, keepdims))


def nanargmax(a: ArrayLike, axis: int | None = None, out: Out = None, *, keepdims: bool = False) -> Array:
    """`argmax` of the elements that are not NaN. It is a `ValueError` if all are."""
    return into(out, _place(a, -math.inf, axis, keepdims))


def nanmean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """`mean` of the elements that are not NaN."""
    x = to_array(a)
    return _methods.mean(x, axis, dtype, out, keepdims, where=_kept(x, where, dtype, out))


def nanvar(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    """`var` of the elements that are not NaN."""
    x = to_array(a)
    kept = _kept(x, where, dtype, out)
    return var(x, axis, dtype, out, ddof, keepdims, where=kept, mean=mean, correction=correction)


def nanstd(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    """`std` of the elements that are not NaN."""
    x = to_array(a)
    kept = _kept(x, where, dtype, out)
    return std(x, axis, dtype, out, ddof, keepdims, where=kept, mean=mean, correction=correction)
