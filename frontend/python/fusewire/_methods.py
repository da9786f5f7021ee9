"""The methods of NumPy's arrays, with NumPy's parameters. Its functions call them, and so stay on the device."""

from __future__ import annotations

import math
import operator
from typing import Any, TypeAlias

import numpy

from . import _complex, _elementwise, _loops, _products, _searching, _statistics, _views
from ._array import Array
from ._creation import converted, element
from ._dtypes import INEXACT, DTypeLike, bool_, float64
from ._manipulation import concat
from ._operands import OPERANDS, Axes, Operand, result_type, to_axes

# An array of either library. It is assigned the result, and is returned in its place.
Out: TypeAlias = Any


def into(out: Out, result: Array) -> Array:
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"`out` must have the shape {result.shape}, not {out.shape}")
    if out.dtype is not result.dtype and not numpy.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"`out` is of {out.dtype}, which cannot take a result of {result.dtype}")
    out[...] = result
    return out  # type: ignore[no-any-return]


def _total_type(x: Array, dtype: DTypeLike | None, out: Out) -> DTypeLike | None:
    """As in NumPy, a total that goes into floats is computed in them, so it overflows only if they do."""
    is_floats = dtype is None and out is not None and out.dtype.kind in INEXACT
    return result_type(x, out) if is_floats else dtype


def _mask(x: Array, where: Any) -> Array:
    return _views.broadcast_to(converted(where, bool_, x._device), x.shape)


def _masked(x: Array, where: Any, neutral: Operand) -> Array:
    return x if where is True else _elementwise.where(_mask(x, where), x, neutral)


def _like(x: Array, number: Operand) -> Array:
    return element(number, x.dtype, x._device)


def sum(
    x: Array,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Array:
    """As `fusewire.sum`."""
    total = _statistics.sum(
        _masked(x, where, False), axis=axis, dtype=_total_type(x, dtype, out), keepdims=keepdims
    )
    return into(out, total if initial is None else total + _like(total, initial))


def prod(
    x: Array,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Array:
    """As `fusewire.prod`."""
    factors, dtype = _masked(x, where, True), _total_type(x, dtype, out)
    total = _statistics.prod(factors, axis=axis, dtype=dtype, keepdims=keepdims)
    if initial is None:
        return into(out, total)
    # It joins the factors, since their product alone may be out of range.
    axes = to_axes(axis, x.ndim)
    rows = _views.moveaxis(factors.astype(total.dtype, copy=False), tuple(axes), tuple(range(-len(axes), 0)))
    rows = _views.reshape(rows, (*total.shape, math.prod(x.shape[each] for each in axes)))
    first = _views.broadcast_to(_like(total, initial), (*total.shape, 1))
    return into(out, _statistics.prod(concat([first, rows], axis=-1), axis=-1, dtype=total.dtype))


def _complex_extreme(name: str, z: Array, axis: Axes, keepdims: bool) -> Array:
    """In the order of `sort`: by real part, and then by imaginary part. NaN propagates."""
    reduce, loser = (_statistics.min, math.inf) if name == "min" else (_statistics.max, -math.inf)
    real = reduce(_elementwise.where(_elementwise.isnan(z), math.nan, z.real), axis=axis, keepdims=True)
    imaginary = reduce(_elementwise.where(z.real == real, z.imag, loser), axis=axis, keepdims=True)
    extreme = _complex.from_parts(real, imaginary)
    return extreme if keepdims else _views.squeeze(extreme, to_axes(axis, z.ndim))[()]


def _position(name: str, x: Array, axis: int | None, keepdims: bool) -> Array:
    axis = None if axis is None else operator.index(axis)
    if x.dtype.kind == "c":
        name, x = "max", (x == _complex_extreme(name, x, axis, True)) | _elementwise.isnan(x)
    return (_statistics.argmin if name == "min" else _statistics.argmax)(x, axis=axis, keepdims=keepdims)


def _extreme(name: str, x: Array, axis: Axes, keepdims: bool, initial: Operand | None, where: Any) -> Array:
    if initial is None:
        if where is not True:
            raise ValueError(f"{name} needs `initial` to go with `where`, which may leave no elements")
        if x.dtype.kind == "c":
            return _complex_extreme(name, x, axis, keepdims)
        return (_statistics.min if name == "min" else _statistics.max)(x, axis=axis, keepdims=keepdims)
    # It can stand for the identity, since taking it again changes nothing.
    start, keep = _like(x, initial), _elementwise.minimum if name == "min" else _elementwise.maximum
    result = keep(_loops.reduce(_masked(x, where, start), start, keep, axis=axis, commutes=True), start)
    return _views.expand_dims(result, range(x.ndim) if axis is None else axis) if keepdims else result


def min(
    x: Array,
    /,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Array:
    """As `fusewire.min`."""
    return into(out, _extreme("min", x, axis, keepdims, initial, where))


def max(
    x: Array,
    /,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Array:
    """As `fusewire.max`."""
    return into(out, _extreme("max", x, axis, keepdims, initial, where))


def all(
    x: Array, /, axis: Axes = None, out: Out = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    """As `fusewire.all`."""
    return into(out, _statistics.all(_masked(x, where, True), axis=axis, keepdims=keepdims))


def any(
    x: Array, /, axis: Axes = None, out: Out = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    """As `fusewire.any`."""
    return into(out, _statistics.any(_masked(x, where, False), axis=axis, keepdims=keepdims))


def argmin(x: Array, /, axis: int | None = None, out: Out = None, *, keepdims: bool = False) -> Array:
    """As `fusewire.argmin`."""
    return into(out, _position("min", x, axis, keepdims))


def argmax(x: Array, /, axis: int | None = None, out: Out = None, *, keepdims: bool = False) -> Array:
    """As `fusewire.argmax`."""
    return into(out, _position("max", x, axis, keepdims))


def _floats(x: Array, dtype: DTypeLike | None) -> Array:
    x = x if dtype is None else x.astype(dtype)
    return x if x.dtype.kind in INEXACT else x.astype(float64)


def mean(
    x: Array,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """As `fusewire.mean`."""
    x = _floats(x, _total_type(x, dtype, out))
    if where is True:
        result = _statistics.mean(x, axis=axis, keepdims=keepdims)
    else:
        result = _statistics.mean_where(x, axis, keepdims, _mask(x, where))
    return into(out, result if dtype is None else result.astype(dtype, copy=False))


def _spread(
    x: Array,
    axis: Axes,
    dtype: DTypeLike | None,
    out: Out,
    ddof: float,
    keepdims: bool,
    where: Any,
    mean: Any,
    is_root: bool,
) -> Array:
    x = _floats(x, _total_type(x, dtype, out))
    mask = None if where is True else _mask(x, where)
    centre = None if mean is None else converted(mean, None, x._device)
    return into(out, _statistics.spread(x, axis, ddof, keepdims, is_root=is_root, mask=mask, centre=centre))


def var(
    x: Array,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
) -> Array:
    """As `fusewire.var`, where `ddof` is the correction. `mean` is the mean, if that is known."""
    return _spread(x, axis, dtype, out, ddof, keepdims, where, mean, is_root=False)


def std(
    x: Array,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
) -> Array:
    """The square root of `var`."""
    return _spread(x, axis, dtype, out, ddof, keepdims, where, mean, is_root=True)


def cumsum(x: Array, /, axis: int | None = None, dtype: DTypeLike | None = None, out: Out = None) -> Array:
    """As `fusewire.cumulative_sum`; with no axis, in row-major order."""
    return into(
        out,
        _statistics.cumulative_sum(
            x.ravel() if axis is None else x, axis=axis, dtype=_total_type(x, dtype, out)
        ),
    )


def cumprod(x: Array, /, axis: int | None = None, dtype: DTypeLike | None = None, out: Out = None) -> Array:
    """As `fusewire.cumulative_prod`; with no axis, in row-major order."""
    return into(
        out,
        _statistics.cumulative_prod(
            x.ravel() if axis is None else x, axis=axis, dtype=_total_type(x, dtype, out)
        ),
    )


def clip(x: Array, /, min: Operand | None = None, max: Operand | None = None, out: Out = None) -> Array:
    """As `fusewire.clip`, but floats too are promoted."""
    low, high = (
        bound if bound is None or isinstance(bound, OPERANDS) else converted(bound, None, x._device)
        for bound in (min, max)
    )
    dtype = result_type(x, *(bound for bound in (low, high) if bound is not None))  # type: ignore[arg-type]
    return into(out, _elementwise.clip(x.astype(dtype, copy=False), low, high))


def round(x: Array, /, decimals: int = 0, out: Out = None) -> Array:
    """Rounds to some decimal places, half to even, by scaling as NumPy does."""
    if decimals == 0 or (decimals > 0 and x.dtype.kind not in INEXACT):
        return into(out, _elementwise.round(x))
    scale = 10.0 ** abs(int(decimals))
    result = _elementwise.round(x * scale) / scale if decimals > 0 else _elementwise.round(x / scale) * scale
    return into(out, result.astype(x.dtype, copy=False))


def dot(x: Array, other: Any, /, out: Out = None) -> Array:
    """The sum of products over the last axis of `x`, and the only or the last but one of `other`."""
    other = other if isinstance(other, Array) else converted(other, None, x._device)
    if x.ndim == 0 or other.ndim == 0:
        return into(out, x * other)
    return into(out, x @ other if other.ndim <= 2 else _products.tensordot(x, other, axes=([-1], [-2])))


def squeeze(x: Array, /, axis: Axes = None) -> Array:
    """As `fusewire.squeeze`; with no axis, it drops all that have extent 1."""
    return _views.squeeze(x, [n for n, extent in enumerate(x.shape) if extent == 1] if axis is None else axis)


def argsort(
    x: Array,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
) -> Array:
    """As `fusewire.argsort`, which is stable whatever kind is asked for."""
    if order is not None:
        raise ValueError("there are no fields to order by")
    return _searching.argsort(x.ravel()) if axis is None or x.ndim == 0 else _searching.argsort(x, axis=axis)


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """As `fusewire.nonzero`."""
    return _searching.nonzero(x)
