"""Special functions, and functions of the digits of numbers."""

from __future__ import annotations

import math

import numpy

from ._array import Array
from ._core import Value
from ._counters import is_number
from ._dtypes import bool_, float64, int32, uint8
from ._elementwise import _binary, _bits, _floats, _integers, _unary, _working_type, clip, sin, where
from ._history import lazy, with_derivative_of
from ._operands import Axes, Operand, array, to_axes, together
from ._statistics import reduced

# No float's exponent survives a larger shift.
MAX_SHIFT = 1 << 14


def _set_bits(value: Value) -> Value:
    magnitude = value.unary("abs") if value.dtype.kind == "i" else value
    return (magnitude.cast(uint8) if value.dtype == bool_ else magnitude).unary("count_ones")


erfc = _unary("erfc", _floats, "erfc", "`1 - erf(x)`, accurate where that is tiny.")
erfinv = _unary("erfinv", _floats, "erfinv", "The inverse of `erf`: infinite at -1 and 1, and NaN beyond.")
lgamma = _unary("lgamma", _floats, "lgamma", "The logarithm of the gamma function's magnitude.")
digamma = _unary("digamma", _floats, "digamma", "The derivative of `lgamma`.")
cbrt = _unary("cbrt", _floats, "cbrt", "The cube root.")
spacing = _unary("spacing", _floats, Value.spacing, "The step to the next float away from 0.")
bitwise_count = _unary("bitwise_count", _bits, _set_bits, "How many bits of the magnitude are set.")
gcd = _binary("gcd", _integers, "gcd", "The greatest common divisor of the magnitudes.")
lcm = _binary("lcm", _integers, "lcm", "The least common multiple of the magnitudes.")


def _real_value(name: str, x: Array) -> Value:
    return x._value.cast(_working_type(name, _floats, x.dtype))


def logsumexp(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """`log(sum(exp(x)))` along some axes, with no overflow or underflow on the way. No elements give `-inf`."""
    x = array(x)
    axes = to_axes(axis, x.ndim)
    return reduced(x, _real_value("logsumexp", x).reduce("log_sum_exp", axes), axes, keepdims)


def i0(x: Operand, /) -> Array:
    """The modified Bessel function of the first kind and of order 0."""
    x = array(x)
    x = x.astype(float64) if x.dtype.kind in "biu" else x
    return lazy(_real_value("i0", x).unary("bessel_i0"), x._device, x)


def _sinc_series(square: Array) -> Array:
    """It has the first 13 derivatives at 0."""
    total = 1 - square / (12 * 13)
    for n in range(10, 0, -2):
        total = 1 - total * square / (n * (n + 1))
    return total


def sinc(x: Operand, /) -> Array:
    """`sin(pi * x) / (pi * x)`, and 1 at 0."""
    angle = array(x) * math.pi
    is_zero = angle == 0
    quotient = (sin(angle) + is_zero) / where(is_zero, 1, angle)
    return with_derivative_of(quotient, lambda: where(is_zero, _sinc_series(angle * angle), quotient))


def frexp(x: Operand, /) -> tuple[Array, Array]:
    """A fraction whose magnitude is from 1/2 to below 1, and the power of two that it is multiplied by."""
    x = array(x)
    fraction, exponent = (lazy(part, x._device, x) for part in _real_value("frexp", x).frexp())
    return fraction, exponent


def ldexp(x1: Operand, x2: Operand, /) -> Array:
    """`x1 * 2**x2`, rounded once. `x2` is of integers."""
    device, (given, shift) = together(x1, x2)
    x, exponent = array(given, device), array(shift, device)
    if exponent.dtype.kind not in "biu":
        raise TypeError(f"ldexp takes an integer exponent, not one of {exponent.dtype}")
    if is_number(given) and x.dtype.kind != "c":
        x = x.astype(float64)
    if not numpy.can_cast(exponent.dtype, int32):
        exponent = clip(exponent, -MAX_SHIFT, MAX_SHIFT)
    return lazy(_real_value("ldexp", x).binary("ldexp", exponent._value.cast(int32)), device, x, exponent)
