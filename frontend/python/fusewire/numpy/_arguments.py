"""Turns what NumPy's functions take into what Fusewire's do."""

from __future__ import annotations

from typing import Any, TypeAlias

from .._array import Array
from .._counters import is_number
from .._creation import arrays_within, converted
from .._devices import Device
from .._dtypes import INEXACT, DTypeLike, to_dtype
from .._methods import Out, into
from .._operands import array, device_of, is_scalar

__all__ = ["ArrayLike", "Out", "inexact", "into", "to_array", "to_arrays", "to_dtype", "to_operands"]

# An array of either library, a number, a range, nested sequences, or anything else that NumPy converts.
ArrayLike: TypeAlias = Any


def to_array(given: ArrayLike, dtype: DTypeLike | None = None, device: Device | None = None) -> Array:
    """One of Fusewire's arrays is not copied. A number becomes a scalar. The device is that of its companions."""
    if type(given) is Array:
        x = given if device is None else array(given, device)
        return x if dtype is None else x.astype(dtype, copy=False)
    return converted(given, dtype, device)._as_scalar(is_scalar(given))


def _device(given: tuple[ArrayLike, ...]) -> Device:
    own = [x for x in given if type(x) is Array]
    return device_of(own or arrays_within(given))


def to_arrays(*given: ArrayLike) -> list[Array]:
    """Arrays on one device. A Python number gets its default type, as it does in `numpy.asarray`."""
    device = _device(given)
    return [to_array(x, None, device) for x in given]


def to_operands(*given: ArrayLike) -> list[Any]:
    """As `to_arrays`, but a Python number stays as it is, to take the type of the arrays that it meets."""
    device = _device(given)
    return [x if is_number(x) else to_array(x, None, device) for x in given]


def inexact(given: ArrayLike) -> Array:
    """An array of floats or complex numbers. Integers and bools get the default float type."""
    x = to_array(given)
    return x if x.dtype.kind in INEXACT else x.astype(x._device.real)
