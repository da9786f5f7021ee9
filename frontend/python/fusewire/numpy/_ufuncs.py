"""NumPy's ufuncs. Most are the standard's functions, and the rest are made of those."""

from __future__ import annotations

import math
from typing import Any

from .. import _elementwise as standard
from .. import _products, _special
from .._array import Array
from .._dtypes import INEXACT, widened
from .._history import with_derivative_of
from ._arguments import to_array
from ._ufunc import Binary, Unary

__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_count",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cbrt",
    "ceil",
    "conj",
    "conjugate",
    "copysign",
    "cos",
    "cosh",
    "deg2rad",
    "degrees",
    "divide",
    "divmod",
    "equal",
    "exp",
    "exp2",
    "expm1",
    "fabs",
    "float_power",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "frexp",
    "gcd",
    "greater",
    "greater_equal",
    "heaviside",
    "hypot",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "lcm",
    "ldexp",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logaddexp2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "maximum",
    "minimum",
    "mod",
    "modf",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "power",
    "rad2deg",
    "radians",
    "reciprocal",
    "remainder",
    "right_shift",
    "rint",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "spacing",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "true_divide",
    "trunc",
]  # fmt: skip

abs = absolute = Unary("absolute", standard.abs)
acos = arccos = Unary("arccos", standard.acos)
acosh = arccosh = Unary("arccosh", standard.acosh)
asin = arcsin = Unary("arcsin", standard.asin)
asinh = arcsinh = Unary("arcsinh", standard.asinh)
atan = arctan = Unary("arctan", standard.atan)
atanh = arctanh = Unary("arctanh", standard.atanh)
bitwise_invert = bitwise_not = invert = Unary("invert", standard.bitwise_invert)
ceil = Unary("ceil", standard.ceil)
conj = conjugate = Unary("conjugate", standard.conj, casts=True)
cos = Unary("cos", standard.cos)
cosh = Unary("cosh", standard.cosh)
exp = Unary("exp", standard.exp)
exp2 = Unary("exp2", standard.exp2)
expm1 = Unary("expm1", standard.expm1)
floor = Unary("floor", standard.floor)
isfinite = Unary("isfinite", standard.isfinite)
isinf = Unary("isinf", standard.isinf)
isnan = Unary("isnan", standard.isnan)
log = Unary("log", standard.log)
log10 = Unary("log10", standard.log10)
log1p = Unary("log1p", standard.log1p)
log2 = Unary("log2", standard.log2)
logical_not = Unary("logical_not", standard.logical_not)
negative = Unary("negative", standard.negative)
positive = Unary("positive", standard.positive)
rint = Unary("rint", standard.round, casts=True)
sign = Unary("sign", standard.sign)
signbit = Unary("signbit", standard.signbit)
sin = Unary("sin", standard.sin)
sinh = Unary("sinh", standard.sinh)
sqrt = Unary("sqrt", standard.sqrt)
square = Unary("square", standard.square, casts=True)
tan = Unary("tan", standard.tan)
tanh = Unary("tanh", standard.tanh)
trunc = Unary("trunc", standard.trunc)

add = Binary("add", standard.add)
atan2 = arctan2 = Binary("arctan2", standard.atan2)
bitwise_and = Binary("bitwise_and", standard.bitwise_and)
bitwise_left_shift = left_shift = Binary("left_shift", standard.bitwise_left_shift, casts=True)
bitwise_or = Binary("bitwise_or", standard.bitwise_or)
bitwise_right_shift = right_shift = Binary("right_shift", standard.bitwise_right_shift, casts=True)
bitwise_xor = Binary("bitwise_xor", standard.bitwise_xor)
copysign = Binary("copysign", standard.copysign)
divide = true_divide = Binary("divide", standard.divide)
equal = Binary("equal", standard.equal)
floor_divide = Binary("floor_divide", standard.floor_divide, casts=True)
greater = Binary("greater", standard.greater)
greater_equal = Binary("greater_equal", standard.greater_equal)
hypot = Binary("hypot", standard.hypot)
less = Binary("less", standard.less)
less_equal = Binary("less_equal", standard.less_equal)
logaddexp = Binary("logaddexp", standard.logaddexp)
logical_and = Binary("logical_and", standard.logical_and)
logical_or = Binary("logical_or", standard.logical_or)
logical_xor = Binary("logical_xor", standard.logical_xor)
matmul = Binary("matmul", _products.matmul)
maximum = Binary("maximum", standard.maximum)
minimum = Binary("minimum", standard.minimum)
mod = remainder = Binary("remainder", standard.remainder, casts=True)
multiply = Binary("multiply", standard.multiply)
nextafter = Binary("nextafter", standard.nextafter)
not_equal = Binary("not_equal", standard.not_equal)
pow = power = Binary("power", standard.pow, casts=True)
subtract = Binary("subtract", standard.subtract)

bitwise_count = Unary("bitwise_count", _special.bitwise_count)
cbrt = Unary("cbrt", _special.cbrt)
frexp = Unary("frexp", _special.frexp)
spacing = Unary("spacing", _special.spacing)
gcd = Binary("gcd", _special.gcd)
lcm = Binary("lcm", _special.lcm)
ldexp = Binary("ldexp", _special.ldexp)


def _pair(x1: Any, x2: Any) -> tuple[Array, Array]:
    """Two operands as arrays, where one is an array of the type that both are to have."""
    typed = x1 if type(x1) is Array else x2
    return to_array(x1, typed.dtype, typed._device), to_array(x2, typed.dtype, typed._device)


def _scaled(x: Array, factor: float) -> Array:
    return (x.astype(widened(x.dtype), copy=False) * factor).astype(x.dtype, copy=False)


def _chosen(condition: Array, x1: Any, x2: Any) -> Array:
    """As `where`, but it gives a scalar as a ufunc does."""
    return standard.where(condition, x1, x2)._as_scalar(True)


def _reciprocal(x: Array) -> Array:
    return standard.reciprocal(x) if x.dtype.kind in INEXACT else _chosen(standard.abs(x) == 1, x, False)


def _fmod(x1: Any, x2: Any) -> Array:
    a, b = _pair(x1, x2)
    if a.dtype.kind in INEXACT:
        return standard.copysign(standard.abs(a) % standard.abs(b), a)
    floored = a % b
    return _chosen((floored != 0) & ((a < 0) != (b < 0)), floored - b, floored)


def _modf(x: Array) -> tuple[Array, Array]:
    whole = standard.trunc(x)
    return standard.copysign(standard.where(standard.isinf(x), 0, x - whole), x), whole


def _heaviside(x1: Any, x2: Any) -> Array:
    x, at_zero = _pair(x1, x2)
    return _chosen(x == 0, at_zero, standard.maximum(standard.sign(x), 0))


def _logaddexp2(x1: Any, x2: Any) -> Array:
    a, b = _pair(x1, x2)
    # Equal infinities have no difference.
    gap = standard.where(a == b, 0, standard.abs(a - b))
    total = standard.maximum(a, b) + _scaled(standard.log1p(standard.exp2(-gap)), 1 / math.log(2))
    return with_derivative_of(
        total,
        lambda: _scaled(standard.logaddexp(*(_scaled(x, math.log(2)) for x in (a, b))), 1 / math.log(2)),
    )


def _ignoring_nans(keep: standard.Binary, x1: Any, x2: Any) -> Array:
    a, b = _pair(x1, x2)
    kept = _chosen(standard.isnan(a), b, standard.where(standard.isnan(b), a, keep(a, b)))
    # As in JAX, the second takes all of the derivative at a tie.
    return with_derivative_of(kept, lambda: standard.where(kept == b, b, a))


_TO_RADIANS, _TO_DEGREES = "An angle in degrees, in radians.", "An angle in radians, in degrees."
deg2rad = Unary("deg2rad", lambda x: _scaled(x, math.pi / 180), _TO_RADIANS, casts=True)
radians = Unary("radians", lambda x: _scaled(x, math.pi / 180), _TO_RADIANS, casts=True)
rad2deg = Unary("rad2deg", lambda x: _scaled(x, 180 / math.pi), _TO_DEGREES, casts=True)
degrees = Unary("degrees", lambda x: _scaled(x, 180 / math.pi), _TO_DEGREES, casts=True)
fabs = Unary("fabs", standard.abs, "The magnitude of a real number, as a float.", casts=True)
modf = Unary(
    "modf", _modf, "The fractional part and the whole part, each with the element's sign.", casts=True
)
reciprocal = Unary("reciprocal", _reciprocal, "`1 / x`, which for an integer is truncated.", casts=True)

divmod = Binary("divmod", lambda a, b: (a // b, a % b), "`x1 // x2` and `x1 % x2`.", casts=True)
float_power = Binary("float_power", standard.pow, "`x1 ** x2`, in the widest floats.", casts=True)
fmax = Binary(
    "fmax", lambda a, b: _ignoring_nans(standard.maximum, a, b), "As `maximum`, but NaN loses.", casts=True
)
fmin = Binary(
    "fmin", lambda a, b: _ignoring_nans(standard.minimum, a, b), "As `minimum`, but NaN loses.", casts=True
)
fmod = Binary("fmod", _fmod, "The remainder that has the dividend's sign.", casts=True)
heaviside = Binary(
    "heaviside", _heaviside, "0 where `x1` is negative, 1 where positive, and `x2` at 0.", casts=True
)
logaddexp2 = Binary(
    "logaddexp2", _logaddexp2, "`log2(2**x1 + 2**x2)`, with no overflow on the way.", casts=True
)
