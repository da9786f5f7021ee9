"""The parts of complex numbers. A real number is taken as one whose imaginary part is 0."""

from __future__ import annotations

import math

from ._array import Array
from ._core import Value
from ._elementwise import atan2
from ._history import lazy
from ._operands import Operand, array
from ._views import part


def real(x: Operand, /) -> Array:
    """The real part, as a view. For a real array it is that array."""
    x = array(x)
    return part(x, is_imaginary=False) if x.dtype.kind == "c" else x


def imag(x: Operand, /) -> Array:
    """The imaginary part, as a view. For a real array it is 0, and is read-only."""
    x = array(x)
    if x.dtype.kind == "c":
        return part(x, is_imaginary=True)
    zero = lazy(Value.constant(0, x.dtype), x._device)
    return zero if x._is_scalar else zero._as_scalar(False)._broadcast(x.shape)


def from_parts(re: Array, im: Array) -> Array:
    """Unlike `re + 1j * im`, an infinite part leaves the other as it is."""
    return lazy(re._value.binary("complex", im._value), re._device, re, im)


def angle(x: Operand, /, *, deg: bool = False) -> Array:
    """The angle from the positive real axis, from -π to π, or with `deg` in degrees."""
    radians = atan2(imag(x), real(x))
    return radians * (180 / math.pi) if deg else radians
