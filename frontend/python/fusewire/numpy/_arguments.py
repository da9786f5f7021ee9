"""Turns what NumPy's functions take into what Fusewire's do, and their results back."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy

from .._array import Array
from .._counters import is_number
from .._creation import arrays_within, converted, element
from .._devices import Device, find
from .._dtypes import INEXACT, DTypeLike, float64, to_dtype
from .._history import is_traced
from .._memory import Flat
from .._methods import Out, into
from .._operands import array, device_of, is_scalar

__all__ = [
    "ArrayLike", "Out", "inexact", "into", "to_array", "to_arrays", "to_dtype",
    "to_operands", "truth", "writing",
]  # fmt: skip

# An array of either library, a number, a range, nested sequences, or anything else that NumPy converts.
ArrayLike: TypeAlias = Any


def to_array(given: ArrayLike, dtype: DTypeLike | None = None, device: Device | None = None) -> Array:
    """One of Fusewire's arrays is not copied. A number becomes a scalar. The device is that of its companions."""
    if type(given) is Array:
        x = given if device is None else array(given, device)
    elif type(given) is Flat:
        x = array(given.copy(), device)
    elif not is_scalar(given):
        return converted(given, dtype, device)
    elif dtype is not None and is_number(given):
        return element(given, dtype, device or find(None))
    else:
        x = array(given, device)
    return x if dtype is None else x.astype(dtype, copy=False)


def _device(given: tuple[ArrayLike, ...]) -> Device:
    own = [x for x in given if type(x) is Array]
    return device_of(own or arrays_within(given))


def to_arrays(*given: ArrayLike) -> list[Array]:
    """Arrays on one device. A Python number gets its default type, as it does in `numpy.asarray`."""
    if all(type(x) is Array and x._device is given[0]._device for x in given):
        return list(given)
    device = _device(given)
    return [to_array(x, None, device) for x in given]


def to_operands(*given: ArrayLike) -> list[Any]:
    """As `to_arrays`, but a Python number stays as it is, to take the type of the arrays that it meets."""
    device = _device(given)
    return [x if is_number(x) else to_array(x, None, device) for x in given]


def inexact(given: ArrayLike) -> Array:
    """An array of floats or complex numbers. Integers and bools get the default float type."""
    x = to_array(given)
    return x if x.dtype.kind in INEXACT else x.astype(float64)


def truth(answer: Array) -> Any:
    """Python's `bool`, except in traced code, which cannot look."""
    return answer if is_traced(answer) else bool(answer)


@contextmanager
def writing(target: Any) -> Iterator[Array]:
    """The array that a function changes. What a `with` block assigns to it reaches NumPy's array too."""
    if not isinstance(target, Array | numpy.ndarray):
        raise TypeError(f"only an array can be changed in place, not {type(target).__name__}")
    yield (x := to_array(target))
    if x is not target:
        target[...] = x
