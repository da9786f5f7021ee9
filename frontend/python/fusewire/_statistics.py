"""Reductions and running totals."""

from __future__ import annotations

from . import _core
from ._array import Array
from ._core import Value, cumsum_now, reduce_now, variance_now
from ._dtypes import (
    INEXACT,
    DType,
    DTypeLike,
    bool_,
    float64,
    int64,
    real_type,
    to_dtype,
    uint32,
    uint64,
    widened,
)
from ._elementwise import sqrt
from ._history import lazy
from ._manipulation import concat
from ._numbers import number_value
from ._operands import Axes, array, to_axes, to_axis
from ._searching import ordered


def reduced(x: Array, value: Value, axes: list[int], keepdims: bool, *others: object) -> Array:
    """The array for a value that was made of `x` and some others, by reducing these axes."""
    for axis in sorted(axes) if keepdims else ():
        value = value.along("insert_axis", axis)
    return lazy(value, x._device, x, *others)


def _reduced(
    x: Array, value: Value, how: str, axis: Axes, keepdims: bool, dtype: DType | None = None
) -> Array:
    axes = to_axes(axis, x.ndim)
    value = value.reduce(how, axes)
    return reduced(x, value if dtype is None else value.cast(dtype), axes, keepdims)


def _to_total(x: Array, dtype: DTypeLike | None) -> Value:
    """Integers widen to the default type, unless one is asked for."""
    if dtype is not None:
        if to_dtype(dtype) == bool_:
            raise TypeError("a total cannot be a bool; use `any` or `all`")
        return x._value.cast(to_dtype(dtype))
    if x.dtype.kind in INEXACT:
        return x._value
    return x._value.cast(uint64 if x.dtype.kind == "u" else int64)


def _to_float(x: Array) -> Value:
    return x._value if x.dtype.kind in INEXACT else x._value.cast(float64)


def sum(x: Array, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False) -> Array:
    """The sum along some axes; 0 for no elements."""
    if dtype is None and (small := reduce_now("sum", x, axis, keepdims)) is not None:
        return small
    x = array(x)
    return _reduced(x, _to_total(x, dtype), "sum", axis, keepdims)


def prod(x: Array, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False) -> Array:
    """The product along some axes; 1 for no elements."""
    x = array(x)
    return _reduced(x, _to_total(x, dtype), "product", axis, keepdims)


def min(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """The least element along some axes. NaN propagates, and no elements is an error."""
    if (small := reduce_now("min", x, axis, keepdims)) is not None:
        return small
    x = array(x)
    return _reduced(x, ordered(x._value), "min", axis, keepdims, x.dtype)


def max(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """The greatest element along some axes. NaN propagates, and no elements is an error."""
    if (small := reduce_now("max", x, axis, keepdims)) is not None:
        return small
    x = array(x)
    return _reduced(x, ordered(x._value), "max", axis, keepdims, x.dtype)


def argmin(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The index of the first least element along an axis, or in row-major order. A NaN wins."""
    if (small := reduce_now("argmin", x, axis, keepdims)) is not None:
        return small
    x = array(x)
    return _reduced(x, ordered(x._value), "argmin", axis, keepdims, int64)


def argmax(x: Array, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The index of the first greatest element along an axis, or in row-major order. A NaN wins."""
    if (small := reduce_now("argmax", x, axis, keepdims)) is not None:
        return small
    x = array(x)
    return _reduced(x, ordered(x._value), "argmax", axis, keepdims, int64)


def all(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """Whether no element along some axes is zero."""
    if (small := reduce_now("all", x, axis, keepdims)) is not None:
        return small
    x = array(x)
    return _reduced(x, x._value.cast(bool_), "all", axis, keepdims)


def any(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """Whether some element along some axes is not zero."""
    if (small := reduce_now("any", x, axis, keepdims)) is not None:
        return small
    x = array(x)
    return _reduced(x, x._value.cast(bool_), "any", axis, keepdims)


def count_nonzero(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """How many elements along some axes are not zero."""
    x = array(x)
    elements = x._value.elements
    narrow = elements is not None and elements < 2**32
    ones = x._value.cast(bool_).cast(uint32 if narrow else int64)
    return _reduced(x, ones, "sum", axis, keepdims, int64)


def mean(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """The mean along some axes; NaN for no elements."""
    if (small := reduce_now("mean", x, axis, keepdims)) is not None:
        return small
    x = array(x)
    return _reduced(x, _to_float(x), "mean", axis, keepdims)


def mean_where(x: Array, axis: Axes, keepdims: bool, mask: Array) -> Array:
    """The mean of the elements that a mask keeps."""
    axes = to_axes(axis, x.ndim)
    return reduced(x, _core.mean_where(_to_float(x), mask._value, axes), axes, keepdims, mask)


def spread(
    x: Array,
    axis: Axes,
    correction: float,
    keepdims: bool,
    *,
    is_root: bool,
    mask: Array | None = None,
    centre: Array | None = None,
) -> Array:
    """The variance or its root, of the elements that a mask keeps if there is one, about `centre` or their mean."""
    if mask is None and centre is None and (small := variance_now(x, axis, keepdims, correction)) is not None:
        return sqrt(small) if is_root else small
    x = array(x)
    given, axes = _to_float(x), to_axes(axis, x.ndim)
    value = given.cast(widened(given.dtype))
    less = number_value(correction, real_type(value.dtype))
    known, kept = (None if each is None else each._value for each in (centre, mask))
    value = _core.variance(value, known, kept, less, axes)
    value = (value.unary("sqrt") if is_root else value).cast(real_type(given.dtype))
    return reduced(x, value, axes, keepdims, mask, centre)


def var(x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Array:
    """The squared distances from the mean, summed and divided by their count less `correction`.

    It takes two passes, so it does not cancel. It is NaN unless that divisor is above 0.
    """
    return spread(x, axis, correction, keepdims, is_root=False)


def std(x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Array:
    """The square root of `var`."""
    return spread(x, axis, correction, keepdims, is_root=True)


def _running(x: Array, how: str, axis: int | None, dtype: DTypeLike | None, initial: int | None) -> Array:
    x = array(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"an array of shape {x.shape} needs an axis to accumulate along")
    value = _to_total(x, dtype)
    value = value if x.ndim else value.along("insert_axis", 0)
    axis = to_axis(axis or 0, value.ndim)
    value = value.along(how, axis)
    if initial is not None:
        value = value.pad([int(other == axis) for other in range(value.ndim)], [0] * value.ndim, initial)
    return lazy(value, x._device, x)


def cumulative_sum(
    x: Array, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """The running sum along an axis. With `include_initial`, it starts with an extra 0."""
    if dtype is None and not include_initial and type(x) is Array:
        small = cumsum_now(x, 0 if axis is None and x.ndim == 1 else axis)
        if small is not None:
            return small
    return _running(x, "cumsum", axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: Array, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """The running product along an axis. With `include_initial`, it starts with an extra 1."""
    return _running(x, "cumprod", axis, dtype, 1 if include_initial else None)


def diff(
    x: Array, /, *, axis: int = -1, n: int = 1, prepend: Array | None = None, append: Array | None = None
) -> Array:
    """The `n`th differences along an axis, after joining `prepend` and `append` to its ends."""
    x = array(x)
    axis = to_axis(axis, x.ndim)
    if n < 0:
        raise ValueError(f"the order of a difference cannot be {n}")
    if n == 0:
        return x.copy()
    if prepend is not None or append is not None:
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = [array(part, x._device) for part in (prepend, x, append) if part is not None]
        whole = (
            part if part.ndim else lazy(part._value.resize("broadcast_to", edge), x._device, part)
            for part in parts
        )
        x = concat(list(whole), axis=axis)
    before = (slice(None),) * axis
    for _ in range(n):
        later, earlier = x[(*before, slice(1, None))], x[(*before, slice(None, -1))]
        x = later ^ earlier if x.dtype == bool_ else later - earlier
    return x
