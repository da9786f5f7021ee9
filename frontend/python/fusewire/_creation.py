"""Making arrays, and converting them."""

from __future__ import annotations

import math
from collections.abc import MutableSequence, Sequence
from itertools import chain
from typing import Any, Literal

import numpy

from . import _dlpack
from ._array import Array
from ._core import SMALL, Value, cast_now, from_lists_now, full_now, positions_now, where_now
from ._counters import Counter, is_number, is_within, kind_of, limits
from ._devices import Device, find
from ._dtypes import DType, DTypeLike, complex128, float64, int64, to_dtype
from ._history import lazy, moved, pinned, thread
from ._manipulation import stack
from ._numbers import Number, greatest, is_exactly, number_value, to_extent
from ._operands import (
    array,
    common,
    device_of,
    from_numpy,
    is_float,
    is_scalar,
    number_array,
    positions,
    to_counts,
    to_value,
)
from ._views import broadcast_arrays, reshape

Shape = int | Sequence[int]

MAX_NESTING = 64
OWN_CLASSES = frozenset({Array, Counter, Number})
# Converting these to a real type, NumPy would drop imaginary parts with only a warning.
MAYBE_COMPLEX = frozenset({Array, numpy.ndarray, numpy.complex64, numpy.complex128})


def _type_or(dtype: DTypeLike | None, default: DType) -> DType:
    return default if dtype is None else to_dtype(dtype)


def arrays_within(nested: object, classes: frozenset[type] = OWN_CLASSES) -> list[Any]:
    """The arrays and the stand-ins in lists and tuples. It takes a level at a time, to keep the loops in C."""
    found: list[Any] = []
    level: Sequence[Any] = nested if isinstance(nested, list | tuple) else ()
    for _ in range(MAX_NESTING):
        kinds = set(map(type, level))
        if own := kinds & classes:
            found += [item for item in level if type(item) in own]
        nests = {kind for kind in kinds if issubclass(kind, MutableSequence | tuple)}
        if not nests:
            break
        level = list(chain.from_iterable(level if nests == kinds else (n for n in level if type(n) in nests)))
    return found


def _starts_with_an_array(nested: object) -> bool:
    while isinstance(nested, list | tuple) and nested:
        nested = nested[0]
    return isinstance(nested, Array)


def asarray(
    obj: Any, /, *, dtype: DTypeLike | None = None, device: str | None = None, copy: bool | None = None
) -> Array:
    """An array from a number, nested sequences, a buffer, or anything else that NumPy converts.

    The elements are copied, so later changes to `obj` do not reach the array.
    """
    if device is None:
        return converted(obj, dtype, None, copy)
    return pinned(converted(obj, dtype, find(device), copy))


def converted(obj: Any, dtype: DTypeLike | None, device: Device | None, copy: bool | None = None) -> Array:
    """As `asarray`. The result is never a scalar."""
    if type(obj) is Counter and dtype is not None:
        obj = lazy(to_value(obj, to_dtype(dtype)), obj._device)
    if isinstance(obj, Array):
        result = astype(obj, obj.dtype if dtype is None else dtype, copy=bool(copy))
        result = result if device is None else moved(result, device)
        if copy is False and result is not obj:
            raise ValueError("another type or device needs a copy")
        return (result.copy() if result is obj else result)._as_scalar(False) if result._is_scalar else result
    if copy is False:
        raise ValueError(f"an array cannot be made from {type(obj).__name__} without a copy")
    return _from_outside(obj, dtype, device)._as_scalar(False)


def _from_outside(obj: Any, dtype: DTypeLike | None, device: Device | None) -> Array:
    if type(obj) is list or type(obj) is tuple:
        small = from_lists_now(obj, None if dtype is None else to_dtype(dtype), device or find(None))
        if small is not None:
            return small
    inner = arrays_within(obj)
    home = device or device_of(inner)
    if type(obj) is Number:
        return array(obj, home) if dtype is None else element(obj, dtype, home)
    # Outside traced code NumPy is quicker at a long list of numbers that has a few arrays in it.
    if inner and (thread.period.traces or _starts_with_an_array(obj)):
        return stack([element(item, dtype, home) for item in obj])
    if isinstance(obj, numpy.ma.MaskedArray) or (hasattr(type(obj), "_to_device") and dtype is None):
        return from_numpy(obj, home)
    if dtype is not None and to_dtype(dtype).kind not in "bc":
        typed = [obj] if isinstance(obj, numpy.ndarray | numpy.generic) else arrays_within(obj, MAYBE_COMPLEX)
        if any(x.dtype.kind == "c" for x in typed):
            raise TypeError(
                f"a complex number does not convert to {to_dtype(dtype)}; take its `real` part first"
            )
    host = numpy.asarray(
        memoryview(obj) if isinstance(obj, bytes) else obj, None if dtype is None else to_dtype(dtype)
    )
    return from_numpy(host, home)


def element(given: Any, dtype: DTypeLike | None, device: Device) -> Array:
    """As `asarray`, for what goes into an array. There NumPy's number must fit the type, as Python's must."""
    if dtype is not None and is_scalar(given):
        return number_array(given, to_dtype(dtype), device)
    return converted(given, dtype, device)


def astype(x: Array, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None) -> Array:
    """Converts each element. Integers wrap, and a float truncates and saturates, with NaN giving 0.

    A complex array converts only to a complex type or to `bool`.
    """
    x, dtype = array(x), to_dtype(dtype)
    result = x if dtype == x.dtype else cast_now(x, dtype)
    if result is None:
        result = lazy(x._value.cast(dtype), x._device, x)._as_scalar(x._is_scalar)
    result = result if device is None else moved(result, find(device))
    result = x.copy() if copy and result is x else result
    return result if device is None else pinned(result)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """A copy of another library's array, which comes through the host's memory."""
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise BufferError("an array cannot be made from another library's without a copy")
    return from_numpy(_dlpack.to_host(x), find(device))


def full(
    shape: Shape, fill_value: complex | Array, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """One value throughout a shape."""
    result = _full(shape, fill_value, dtype, None if device is None else find(device))
    return result if device is None else pinned(result)


def _full(shape: Shape, fill_value: Any, dtype: DTypeLike | None, device: Device | None) -> Array:
    extents = to_counts(shape)
    if is_number(fill_value) or (dtype is not None and is_scalar(fill_value)):
        home = device or device_of([fill_value])
        wanted = common([fill_value]) if dtype is None else to_dtype(dtype)
        if (small := full_now(extents, fill_value, wanted, home)) is not None:
            return small
        value = to_value(fill_value, wanted)
        return lazy(value.resize("broadcast_to", extents) if extents else value, home)._as_scalar(False)
    fill = converted(fill_value, dtype, device)
    return lazy(fill._value.resize("broadcast_to", extents), fill._device, fill)._as_scalar(False)


def zeros(shape: Shape, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """0 throughout a shape."""
    small = full_now(shape, 0.0, float64 if dtype is None else to_dtype(dtype), find(device))
    return full(shape, 0.0, dtype=dtype, device=device) if small is None else small


def ones(shape: Shape, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """1 throughout a shape."""
    small = full_now(shape, 1.0, float64 if dtype is None else to_dtype(dtype), find(device))
    return full(shape, 1.0, dtype=dtype, device=device) if small is None else small


def empty(shape: Shape, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """An array to assign to. It holds zeros, which cost nothing."""
    return zeros(shape, dtype=dtype, device=device)


def full_like(
    x: Array, /, fill_value: complex, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """One value, in the shape, the type and the device of `x`."""
    x = array(x)
    wanted, home = _type_or(dtype, x.dtype), x._device if device is None else find(device)
    small = full_now(x.shape, fill_value, wanted, home) if type(fill_value) in (int, float) else None
    return _full(x.shape, fill_value, wanted, home) if small is None else small


def zeros_like(x: Array, /, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """0, in the shape, the type and the device of `x`."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Array, /, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """1, in the shape, the type and the device of `x`."""
    return full_like(x, 1, dtype=dtype, device=device)


def empty_like(x: Array, /, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """As `empty`, in the shape, the type and the device of `x`."""
    return zeros_like(x, dtype=dtype, device=device)


def counting(count: int, device: Device) -> Array:
    """0, 1, 2 and so on, in the device's default type."""
    small = positions_now(count, device)
    return lazy(positions(count).cast(int64), device) if small is None else small


def _plain(number: Any) -> Any:
    return number.item() if isinstance(number, Array | numpy.ndarray | numpy.generic) else number


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """The numbers from `start` in steps, up to but not including `stop`. One number alone is `stop`."""
    first, end, stride = map(_plain, (0, start, step) if stop is None else (start, stop, step))
    home, has_floats = find(device), any(map(is_float, (first, end, stride)))
    wanted = _type_or(dtype, float64 if has_floats else int64)
    if stride == 0:
        raise ZeroDivisionError("arange needs a step that is not 0")
    if has_floats:
        # The quotient of a range that is far shorter than its step may round to 0.
        count = max(math.ceil((end - first) / stride), int(first < end if stride > 0 else first > end))
    else:
        span = end - first if stride > 0 else first - end
        count = greatest(to_extent((span + abs(stride) - 1) // abs(stride)), 0)
    if type(count) is int and count > 0 and wanted.kind in "iu":
        for number in (first, first + (count - 1) * stride):
            number_value(number, wanted)
    if has_floats:
        working, stride = float64, stride if count > 1 else 0
    elif wanted.kind in "iu":
        # The type's own arithmetic wraps to the right result.
        working, modulus = wanted, 1 << 8 * wanted.itemsize
        lowest = int(numpy.iinfo(wanted).min)
        first, stride = ((n - lowest) % modulus + lowest if type(n) is int else n for n in (first, stride))
    else:
        is_huge = any(type(n) is int and not is_within(n, limits(int64)) for n in (first, end, stride))
        working = float64 if is_huge else int64
    is_plain = is_exactly(first, 0) and is_exactly(stride, 1)
    if working.itemsize == 8 and (small := positions_now(count, home)) is not None:
        return (small if is_plain else small.astype(working) * stride + first).astype(wanted, copy=False)
    value = positions(count)
    if not is_plain:
        value = value.cast(working) * number_value(stride, working) + number_value(first, working)
    return lazy(value.cast(wanted), home)


def linspace(
    start: complex | Array,
    stop: complex | Array,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Array:
    """`num` numbers, evenly spaced from `start` to `stop`."""
    home, (num,) = find(device), to_counts([num], "the number of samples")
    # In traced code an end may be a stand-in, or have a derivative.
    ends = [
        reshape(end, ()) if type(end) is Array and thread.period.traces else _plain(end)
        for end in (start, stop)
    ]
    kinds = [end.dtype.kind if type(end) is Array else kind_of(end) for end in ends]
    working = complex128 if "c" in kinds else float64
    wanted, place = _type_or(dtype, working), positions(num)
    first, last = (to_value(end, working) for end in ends)
    gaps = number_value(greatest(num - 1 if endpoint else num, 1), place.dtype)
    value = place.cast(working) * (last - first).binary("div", gaps.cast(working)) + first
    value = place.binary("eq", gaps).select(last, value)
    value = value.cast(float64).unary("floor") if wanted.kind in "iu" else value
    return lazy(value.cast(wanted), home, *ends)


def _diagonals(rows: int, columns: int, k: int, how: str) -> Value:
    """Compares each element's diagonal with the `k`th."""
    down, across = positions(rows, axes_after=1), positions(columns)
    dtype = numpy.promote_types(down.dtype, across.dtype)
    k = to_extent(k)
    bounded = (
        max(min(k, 2 ** (8 * dtype.itemsize - 1) - 1), -(2 ** (8 * dtype.itemsize - 1)))
        if type(k) is int
        else k
    )
    return (across.cast(dtype) - down.cast(dtype)).binary(how, number_value(bounded, dtype))


def _diagonals_now(rows: int, columns: int, k: int, device: Device) -> Array | None:
    """For a small matrix, the diagonal that each element is on."""
    if not (type(rows) is type(columns) is type(k) is int and rows * columns <= SMALL):
        return None
    down, across = positions_now(rows, device), positions_now(columns, device)
    return None if down is None or across is None else across - down[:, None]


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """A matrix with ones on the `k`th diagonal, and zeros elsewhere."""
    home, (rows, columns) = find(device), to_counts((n_rows, n_rows if n_cols is None else n_cols))
    if (small := _diagonals_now(rows, columns, k, home)) is not None:
        return (small == k).astype(_type_or(dtype, float64))
    return lazy(_diagonals(rows, columns, k, "eq").cast(_type_or(dtype, float64)), home)


def _triangle(x: Array, k: int, how: str) -> Array:
    x = array(x)
    if x.ndim < 2:
        raise ValueError(f"a triangle needs at least two axes, not the shape {x.shape}")
    places = _diagonals_now(x.shape[-2], x.shape[-1], k, x._device) if x._is_small else None
    if (
        places is not None
        and (small := where_now(places <= k if how == "le" else places >= k, x, False)) is not None
    ):
        return small
    return lazy(_diagonals(x.shape[-2], x.shape[-1], k, how).select(x._value, 0), x._device, x)


def tril(x: Array, /, *, k: int = 0) -> Array:
    """Each matrix with zeros above its `k`th diagonal."""
    return _triangle(x, k, "le")


def triu(x: Array, /, *, k: int = 0) -> Array:
    """Each matrix with zeros below its `k`th diagonal."""
    return _triangle(x, k, "ge")


def meshgrid(*arrays: Array, indexing: Literal["xy", "ij"] = "xy") -> tuple[Array, ...]:
    """Each vector spread over the grid of them all. With "xy", the first runs across and the second down."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shapes = ([-1 if other == axis else 1 for other in range(len(arrays))] for axis in axes)
    return tuple(x.copy() for x in broadcast_arrays(*map(reshape, arrays, shapes)))
