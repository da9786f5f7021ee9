"""Checks and promotes the arguments of functions. Where the standard leaves a case open, it is as in NumPy."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, cast

import numpy
from numpy.exceptions import AxisError

from ._array import Array
from ._core import Value, from_bytes_now, full_now
from ._counters import Counter, counter_value, is_number, is_within, kind_of, limits, narrowed
from ._devices import Device, find, joined
from ._dtypes import (
    INEXACT,
    DType,
    DTypeLike,
    bool_,
    complex128,
    complex_type,
    dtype_of,
    float64,
    int64,
    is_bfloat16,
    to_dtype,
)
from ._history import lazy, moved, stored, thread
from ._numbers import SCALARS, Number, is_size, number_value, passes, plain, to_extent, to_offset

Operand: TypeAlias = Array | complex | numpy.ndarray[Any, Any] | numpy.generic
Axes: TypeAlias = int | Sequence[int] | None

OPERANDS = (Array, int, float, complex, numpy.ndarray, numpy.generic)


def is_scalar(x: object) -> bool:
    """Whether it is one number, of Python's or NumPy's. Unlike an array's element, it must fit what it is put in."""
    return is_number(x) or isinstance(x, SCALARS) or (isinstance(x, numpy.generic) and is_bfloat16(x.dtype))


def from_numpy(host: numpy.ndarray[Any, Any] | numpy.generic, device: Device) -> Array:
    """A copy, whatever the layout and the byte order."""
    if isinstance(host, numpy.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; convert it with its `filled` method")
    if hasattr(type(host), "_to_device"):
        # The twin that `jit` gives a captured array.
        return cast(Array, cast(Any, host)._to_device(device))
    dtype = to_dtype(host.dtype)
    if host.ndim == 0:
        return number_array(host.item(), dtype, device)._as_scalar(isinstance(host, numpy.generic))
    packed = numpy.ascontiguousarray(host, dtype).reshape(-1).view(numpy.uint8)
    if (small := from_bytes_now(packed, dtype, host.shape, device)) is not None:
        return small
    return stored(device.target.receive(Value.from_bytes(packed, dtype, host.shape)), device)


def number_array(number: Any, dtype: DType, device: Device) -> Array:
    """A scalar from a number of Python's or NumPy's, or from a stand-in for one."""
    small = None if type(number) in (Counter, Number) else full_now((), number, dtype, device)
    return lazy(to_value(number, dtype), device) if small is None else small._as_scalar(True)


def device_of(operands: Iterable[object], default: Device | None = None) -> Device:
    device = None
    for x in operands:
        if isinstance(x, Array):
            device = joined(device, x._device) if device else x._device
    return device or default or find(None)


def _brought(x: Array, device: Device) -> Array:
    """An array for work on a device. Any target takes the CPU's arrays as they are."""
    home = x._device
    if home is device or joined(home, device) is home or home.name == "cpu" or thread.period.traces:
        return x
    return moved(x, device)


def operand(x: object, device: Device) -> Any:
    """An array, or a number that has no type yet."""
    if type(x) is Array:
        return _brought(x, device)
    if is_number(x):
        return x
    if isinstance(x, float | complex):
        return number_array(x, float64 if isinstance(x, float) else complex128, device)
    if type(x) is Number:
        return lazy(x._value, device)
    if isinstance(x, numpy.ndarray | numpy.generic):
        return from_numpy(x, device)
    raise TypeError(f"expected an array or a number, not {type(x).__name__}; convert it with `asarray`")


def together(*given: object) -> tuple[Device, list[Any]]:
    device = device_of(given)
    return device, [operand(x, device) for x in given]


def array(x: object, device: Device | None = None) -> Array:
    """An argument that must be an array. A number gets its default type."""
    if type(x) is Array:
        return x if device is None else _brought(x, device)
    if type(x) is Counter:
        return array(lazy(x._value, x._device), device)
    device = device or find(None)
    checked = operand(x, device)
    return checked if type(checked) is Array else number_array(x, common([x]), device)


def is_float(number: object) -> bool:
    return kind_of(number) == "f"


def common(operands: Iterable[Any]) -> DType:
    """The promoted type. A number takes that of the arrays, unless they are of a lower kind."""
    dtype, numbers = None, []
    for x in operands:
        if type(x) is not Array and is_number(x):
            numbers.append(x)
        else:
            own = x.dtype if type(x) is Array else x
            dtype = own if dtype is None or dtype is own else numpy.promote_types(dtype, own)
    dtype = bool_ if dtype is None else dtype
    for number in numbers:
        kind = kind_of(number)
        if kind == "c":
            dtype = complex_type(dtype) if dtype.kind in INEXACT else complex128
        elif kind == "f" and dtype.kind not in INEXACT:
            dtype = float64
        elif dtype.kind == "b" and kind != "b":
            dtype = int64
    return dtype


def to_value(x: Any, dtype: DType) -> Value:
    if type(x) is Array:
        return x._value.cast(dtype)
    if type(x) is Counter:
        return counter_value(x, dtype)
    if type(x) is Number and dtype.kind in "iu" and (x.is_inexact or is_size(x)):
        return _fitted_stand_in(x, dtype)
    return number_value(x, dtype)


def _fitted_stand_in(number: Number, dtype: DType) -> Value:
    """A float or a size in an integer type, which it must fit as a plain number must."""
    low, high = limits(dtype)
    if is_within(number, (low, high)):
        return number._value.cast(dtype)
    if passes(lambda given: low <= given <= high, number):
        return narrowed(number._value, dtype, "a number")
    return number_value(plain(number), dtype)


def to_distance(offset: Any) -> Any:
    """How far to move an array: an integer, or a stand-in for one."""
    return offset if type(offset) is Counter and kind_of(offset) == "i" else to_offset(offset)


def result_type(*arrays_and_dtypes: Array | DTypeLike | complex) -> DType:
    """The type that promotion gives for some arrays, types and numbers."""
    given = [x if is_number(x) else dtype_of(cast(DTypeLike, x)) for x in arrays_and_dtypes]
    if not given:
        raise ValueError("result_type needs at least one array or type")
    types = [x for x in given if not is_number(x)]
    # Promotion across kinds is not associative, so NumPy gets all the types at once.
    promoted = [numpy.result_type(*types)] if types else []
    return common(promoted + [x for x in given if is_number(x)])


def to_axis(axis: int, rank: int) -> int:
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise AxisError(axis, rank)
    return axis % rank


def as_tuple(given: Any) -> tuple[Any, ...]:
    if type(given) is tuple or type(given) is int:
        return given if type(given) is tuple else (given,)
    is_sequence = isinstance(given, Sequence) or (isinstance(given, Array | numpy.ndarray) and given.ndim > 0)
    return tuple(given) if is_sequence else (given,)


def to_axes(axes: Axes, rank: int) -> list[int]:
    """Distinct axes, in the order given; all of them for `None`."""
    resolved = list(range(rank)) if axes is None else [to_axis(axis, rank) for axis in as_tuple(axes)]
    if len(set(resolved)) < len(resolved):
        raise ValueError(f"the axes {axes} name one axis twice")
    return resolved


def to_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(map(to_extent, as_tuple(shape)))


def to_counts(counts: int | Sequence[int], what: str = "an extent") -> tuple[int, ...]:
    """As `to_shape`, where none may be negative."""
    checked = to_shape(counts)
    for count in checked:
        if type(count) is int and count < 0:
            raise ValueError(f"{what} cannot be negative, as {count} is")
    return checked


def is_wide(extent: int) -> bool:
    """Whether positions along an axis need 64 bits."""
    return type(extent) is not int or extent >= 2**31


def positions(extent: int, axes_after: int = 0) -> Value:
    """0, 1, 2 and so on, along an axis that is followed by some of extent 1."""
    return Value.positions([extent] + [1] * axes_after, 0, is_wide(extent))


def flatten(x: Array) -> Value:
    return x._value if x.ndim == 1 else x._value.resize("reshape", [x.size])
