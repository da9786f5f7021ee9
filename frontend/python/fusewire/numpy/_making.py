"""Making arrays. A new one is row-major, unless `order` is "F"."""

from __future__ import annotations

import math
from typing import Any

import numpy

from .. import _creation, _elementwise, _history
from .._array import Array
from .._core import cast_now, from_lists_now, full_now, positions_now
from .._counters import is_number
from .._creation import Shape, counting, from_dlpack
from .._devices import Device, find
from .._dtypes import DTypeLike, float64
from .._memory import Flat, laid_out
from .._numbers import greatest, plain
from .._operands import common, device_of, is_float, to_counts
from .._views import broadcast_arrays, broadcast_to, expand_dims, moveaxis
from ._arguments import ArrayLike, to_array, to_arrays, to_dtype, to_operands
from ._checks import checked

__all__ = [
    "arange", "array", "asanyarray", "asarray", "asarray_chkfinite", "ascontiguousarray", "asfortranarray",
    "astype", "copy", "empty", "empty_like", "eye", "from_dlpack", "full", "full_like", "geomspace", "identity",
    "linspace", "logspace", "ones", "ones_like", "tri", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip


def asarray(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Array:
    """One of Fusewire's arrays as it is, if it has the type. Anything else, NumPy's array too, is copied."""
    if type(a) is Array and dtype is None and device is None and copy is None and not a._is_scalar:
        return a if order is None else laid_out(a, order)
    x = _creation.asarray(a.copy() if type(a) is Flat else a, dtype=dtype, device=device, copy=copy)
    if (result := laid_out(x, order)) is not x and copy is False:
        raise ValueError("another order needs a copy")
    return result


asanyarray = asarray


def array(
    object: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: str | None = None,
) -> Array:
    """A new array, from anything that NumPy converts."""
    if copy and not ndmin and device is None and order == "K":
        small = from_lists_now(object, None if dtype is None else to_dtype(dtype), find(None))
        if small is not None:
            return small
    x = asarray(object, dtype, order, device=device, copy=copy)
    return x if x.ndim >= ndmin else expand_dims(x, range(ndmin - x.ndim))


def ascontiguousarray(a: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """As `asarray`, with at least one axis, and a copy unless it is row-major with no gaps."""
    return laid_out(array(a, dtype, copy=None, ndmin=1), "C")


def asfortranarray(a: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """As `asarray`, with at least one axis, and a copy unless it is column-major with no gaps."""
    return ascontiguousarray(asarray(a).T, dtype).T


def asarray_chkfinite(a: ArrayLike, dtype: DTypeLike | None = None, order: str | None = None) -> Array:
    """As `asarray`, but an infinity or a NaN is a `ValueError`."""
    x = asarray(a, dtype, order)
    if not _elementwise.isfinite(x).all():
        raise ValueError("the array must hold no infinities or NaNs")
    return x


def copy(a: ArrayLike, order: str = "K", subok: bool = False) -> Array:
    """An array with the same elements, which assignments to `a` do not change."""
    if type(a) is not Array or a._is_scalar or order != "K":
        return array(a, order=order)
    small = None if a._is_lazy else cast_now(a, None)
    return _history.copy(a) if small is None else small


def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None) -> Array:
    """Converts each element."""
    return _creation.astype(to_array(x), dtype, copy=copy, device=device)


def zeros(
    shape: Shape, dtype: DTypeLike | None = None, order: str = "C", *, device: str | None = None
) -> Array:
    """0 throughout a shape."""
    small = full_now(shape, 0, float64 if dtype is None else to_dtype(dtype), find(device))
    x = _creation.zeros(shape, dtype=dtype, device=device) if small is None else small
    return x if order == "C" else laid_out(x, order)


def ones(
    shape: Shape, dtype: DTypeLike | None = None, order: str = "C", *, device: str | None = None
) -> Array:
    """1 throughout a shape."""
    small = full_now(shape, 1, float64 if dtype is None else to_dtype(dtype), find(device))
    x = _creation.ones(shape, dtype=dtype, device=device) if small is None else small
    return x if order == "C" else laid_out(x, order)


# Zeros cost nothing.
empty = zeros


def full(
    shape: Shape,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: str | None = None,
) -> Array:
    """A value, or an array that broadcasts, throughout a shape."""
    if type(fill_value) is Array and fill_value._is_small and device is None:
        return broadcast_to(to_array(fill_value, dtype), to_counts(shape)).copy(order)
    return laid_out(_creation.full(shape, fill_value, dtype=dtype, device=device), order)


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: Shape | None = None,
    *,
    device: str | None = None,
) -> Array:
    """As `full`, by default in the shape, the type and the device of `a`."""
    x = to_array(a)
    if shape is not None:
        x = _creation.zeros(shape, dtype=x.dtype, device=None if x._device.roams else x.device)
    return laid_out(_creation.full_like(x, fill_value, dtype=dtype, device=device), order)


def _filled_like(name: str, number: int) -> Any:
    def function(
        a: ArrayLike,
        dtype: DTypeLike | None = None,
        order: str = "K",
        subok: bool = True,
        shape: Shape | None = None,
        *,
        device: str | None = None,
    ) -> Array:
        is_plain = type(a) is Array and dtype is None and shape is None and device is None and order == "K"
        small = full_now(a.shape, number, a.dtype, a._device) if is_plain else None
        return full_like(a, number, dtype, order, shape=shape, device=device) if small is None else small

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{number}, by default in the shape, the type and the device of `a`."
    return function


zeros_like, ones_like, empty_like = (
    _filled_like("zeros_like", 0),
    _filled_like("ones_like", 1),
    _filled_like("empty_like", 0),
)


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: str | None = None,
) -> Array:
    """A matrix with ones on the `k`th diagonal, and zeros elsewhere."""
    return laid_out(_creation.eye(N, M, k=k, dtype=dtype, device=device), order)


def identity(n: int, dtype: DTypeLike | None = None) -> Array:
    """The identity matrix."""
    return _creation.eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = None) -> Array:
    """A matrix with ones on and below the `k`th diagonal, and zeros above it."""
    return _creation.tril(ones((N, N if M is None else M), dtype), k=k)


def _matrices(m: ArrayLike) -> Array:
    x = to_array(m)
    return broadcast_to(x, x.shape * 2) if x.ndim == 1 else x


def tril(m: ArrayLike, k: int = 0) -> Array:
    """Each matrix with zeros above its `k`th diagonal."""
    return _creation.tril(_matrices(m), k=k)


def triu(m: ArrayLike, k: int = 0) -> Array:
    """Each matrix with zeros below its `k`th diagonal."""
    return _creation.triu(_matrices(m), k=k)


def _number(x: Any) -> Any:
    return x.item() if isinstance(x, Array | numpy.ndarray | numpy.generic) else x


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """The numbers from `start` in steps, up to but not including `stop`. One number alone is `stop`."""
    if start is None and stop is None:
        raise TypeError("arange needs a stop")
    first, end = (0, start) if stop is None else (0 if start is None else start, stop)
    if type(first) is type(end) is int and step is dtype is None:
        small = positions_now(end - first, find(device))
        if small is not None and abs(first) < 2**62:
            return small + first if first else small
    first, end, step = _number(first), _number(end), 1 if step is None else _number(step)
    if not (is_float(first) or is_float(end) or is_float(step)):
        return _creation.arange(first, end, step, dtype=dtype, device=device)
    home, (count,) = find(device), _creation.arange(first, end, step, device=device).shape
    wanted, second = float64 if dtype is None else to_dtype(dtype), first + step
    if wanted != float64:
        first, second = (numpy.array(plain(number)).astype(wanted).item() for number in (first, second))
    # NumPy's step is the distance between the first two elements, as they were rounded.
    return counting(count, home).astype(wanted) * (second - first if count > 1 else 0) + first  # type: ignore[no-any-return]


def _spaced(start: Any, stop: Any, num: int, endpoint: bool, home: Device) -> tuple[Array, Any]:
    """The samples, along a new first axis, and their step."""
    (num,) = to_counts([num], "the number of samples")
    working = common([start, stop, 1.0])
    start, stop = (x * 1.0 if is_number(x) else to_array(x, working, home) for x in (start, stop))
    gaps, span = num - 1 if endpoint else num, stop - start
    places = counting(num, home)[(..., *[None] * getattr(span, "ndim", 0))]
    step = span / greatest(gaps, 1)
    samples = places.astype(working) * step + start
    if endpoint:
        samples = _elementwise.where(places == greatest(gaps, 1), stop, samples)
    return samples, step if gaps > 0 else math.nan


def _finished(samples: Array, dtype: DTypeLike | None, axis: int) -> Array:
    return to_array(moveaxis(samples, 0, axis) if axis else samples, dtype)


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: str | None = None,
) -> Any:
    """`num` numbers, evenly spaced from `start` to `stop`, which may be arrays. With `retstep`, also their step."""
    ends = to_operands(start, stop)
    samples, step = _spaced(*ends, num, endpoint, device_of(ends) if device is None else find(device))  # type: ignore[call-arg]
    if dtype is not None and to_dtype(dtype).kind in "iu":
        samples = _elementwise.floor(samples)
    samples = _finished(samples, dtype, axis)
    return (samples, step) if retstep else samples


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    """`base` to the powers that `linspace` gives."""
    if not is_number(base):
        start, stop, base = broadcast_arrays(*to_arrays(start, stop, base))
    return _finished(_elementwise.pow(base, linspace(start, stop, num, endpoint)), dtype, axis)


def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    """`num` numbers from `start` to `stop`, each a constant multiple of the last."""
    first, last = to_arrays(start, stop)
    working = common([first, last, float64, *([] if dtype is None else [to_dtype(dtype)])])
    first, last = first.astype(working), last.astype(working)
    # Turning the start onto the positive axis keeps the logarithms real, or on one branch.
    turn = _elementwise.sign(first)
    samples = turn * logspace(
        _elementwise.log10(first / turn), _elementwise.log10(last / turn), num, endpoint
    )
    places = counting(num, first._device)[(..., *[None] * (samples.ndim - 1))]
    samples = _elementwise.where(
        places == 0, first, _elementwise.where(places == num - endpoint, last, samples)
    )
    samples = checked(samples, (first != 0) & (last != 0), "a geometric sequence cannot include 0")
    return _finished(samples, dtype, axis)
