"""Functions of each element."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy

from ._array import Array
from ._core import Value, binary_now, unary_now, where_now
from ._counters import Counter, is_within, kind_of, narrowest
from ._devices import Device
from ._dtypes import FLOATS, INEXACT, DType, bool_, float32, float64, int8, int64, uint8, uint64
from ._history import lazy, thread
from ._numbers import MAX_MULTIPLIED_POWER, Number, at_least, at_most, passes, shape_of
from ._operands import Operand, array, common, number_array, operand, to_value, together
from ._repeats import applied

F = TypeVar("F", bound=Callable[..., Any])

# As in NumPy. For these, multiplying is more accurate than a logarithm, and is exact for a power of `1j`.
MULTIPLIED_COMPLEX_POWERS = range(-99, 100)

# Chooses the type that a function works in, from the promoted type; `None` refuses it.
Working = Callable[[DType], DType | None]


class Unary(Protocol):
    def __call__(self, x: Operand, /) -> Array: ...


class Binary(Protocol):
    def __call__(self, x1: Operand, x2: Operand, /) -> Array: ...


def _named(function: F, name: str, doc: str) -> F:
    function.__module__, function.__name__, function.__qualname__, function.__doc__ = (
        "fusewire",
        name,
        name,
        doc,
    )
    return function


def _kinds(kinds: str) -> Working:
    return lambda dtype: dtype if dtype.kind in kinds else None


def _inexact(dtype: DType) -> DType:
    return dtype if dtype.kind in INEXACT else float32 if dtype.itemsize <= 2 else float64


def _floats(dtype: DType) -> DType | None:
    return None if dtype.kind == "c" else _inexact(dtype)


def _quotients(dtype: DType) -> DType:
    return dtype if dtype.kind in INEXACT else float64


def _truths(_: DType) -> DType:
    return bool_


_anything, _numbers, _bits, _integers = map(_kinds, ("biu" + INEXACT, "iu" + INEXACT, "biu", "iu"))
_ordered, _reals = map(_kinds, ("biu" + FLOATS, "iu" + FLOATS))


def _working_type(name: str, working: Working, promoted: DType) -> DType:
    dtype = working(promoted)
    if dtype is None:
        raise TypeError(f"{name} is not defined on {promoted}")
    return dtype


def _unary(name: str, working: Working, how: str | Callable[[Value], Value], doc: str) -> Unary:
    def apply(value: Value) -> Value:
        return value.unary(how) if isinstance(how, str) else how(value)

    def function(x: Operand, /) -> Array:
        if type(x) is not Array:
            x = array(x)
        if (small := unary_now(name, x)) is not None:
            return small
        dtype = _working_type(name, working, x.dtype)
        if x._is_small:
            return applied(name, [x], x._device, lambda values: [apply(values[0].cast(dtype))])[0]
        return lazy(apply(x._value.cast(dtype)), x._device, x)

    return _named(function, name, doc)


def _on_pair(name: str, doc: str, graph: Callable[[Any, Any, Device], Value]) -> Binary:
    def function(x1: Operand, x2: Operand, /) -> Array:
        if (small := binary_now(name, x1, x2)) is not None:
            return small
        device, (a, b) = together(x1, x2)
        if (a is not x1 or b is not x2) and (small := binary_now(name, a, b)) is not None:
            return small
        return lazy(graph(a, b, device), device, a, b)

    return _named(function, name, doc)


def _binary(name: str, working: Working, how: str, doc: str, on_bools: str | None = None) -> Binary:
    def graph(a: Any, b: Any, _: Device) -> Value:
        dtype = _working_type(name, working, common((a, b)))
        operation = on_bools if on_bools and dtype.kind == "b" else how
        return to_value(a, dtype).binary(operation, to_value(b, dtype))

    return _on_pair(name, doc, graph)


def compared(how: str, a: Any, b: Any, device: Device) -> Value:
    """Integers compare exactly, even where no type holds both."""
    dtype = common((a, b))
    if dtype.kind == "c" and how not in ("eq", "ne"):
        raise TypeError(f"{dtype} has no order; compare the `real` parts or the `abs`")
    if dtype.kind in "iu" and any(type(x) is Counter and kind_of(x) == "i" for x in (a, b)):
        return compared(how, narrowest(a), narrowest(b), device)
    if dtype.kind in "iu":
        limits = numpy.iinfo(dtype)
        for number, other in ((a, b), (b, a)):
            if type(number) is Number and dtype == uint64:
                signed = lazy(number.to_value(int64), device)
                return compared(how, signed if number is a else a, b if number is a else signed, device)
            if type(number) is Number:
                dtype = numpy.promote_types(dtype, int64)
            elif type(number) is int and not limits.min <= number <= limits.max and type(other) is Array:
                side, zero = Value.constant(1 if number > 0 else -1, int8), Value.constant(0, int8)
                outcome = side.binary(how, zero) if number is a else zero.binary(how, side)
                return outcome.resize("broadcast_to", shape_of(other._value))
    elif type(a) is type(b) is Array and dtype.kind == "f" and a.dtype.kind in "iu" and b.dtype.kind in "iu":
        signed, first = (a, -1) if a.dtype.kind == "i" else (b, 1)
        negative, outcome = signed._value.binary("lt", 0), Value.constant(first, int8).binary(how, 0)
        return negative.select(outcome, to_value(a, uint64).binary(how, to_value(b, uint64)))
    left, right = to_value(a, dtype), to_value(b, dtype)
    return left.cast(uint8).binary(how, right.cast(uint8)) if dtype.kind == "b" else left.binary(how, right)


def _of_floats(name: str, how: str, doc: str) -> Binary:
    """One that is several operations, and so has no native loop."""

    def function(x1: Operand, x2: Operand, /) -> Array:
        device, pair = together(x1, x2)
        dtype = _working_type(name, _floats, common(pair))
        arrays = [x if type(x) is Array else number_array(x, dtype, device) for x in pair]

        def build(values: list[Value]) -> list[Value]:
            return [values[0].cast(dtype).binary(how, values[1].cast(dtype))]

        return applied(name, arrays, device, build)[0]

    return _named(function, name, doc)


def _comparison(name: str, how: str, symbol: str) -> Binary:
    return _on_pair(name, f"Where `x1 {symbol} x2`.", lambda a, b, device: compared(how, a, b, device))


def _on(kinds: str, how: str, otherwise: bool | None = None) -> Callable[[Value], Value]:
    """An operation that leaves other kinds as they are, or that is one truth value on them."""

    def operation(value: Value) -> Value:
        if value.dtype.kind in kinds:
            return value.unary(how)
        if otherwise is None:
            return value
        return value.cast(bool_).binary("or" if otherwise else "and", otherwise)

    return operation


def _same(value: Value) -> Value:
    return value


acos = _unary("acos", _inexact, "acos", "The inverse cosine.")
acosh = _unary("acosh", _inexact, "acosh", "The inverse hyperbolic cosine.")
asin = _unary("asin", _inexact, "asin", "The inverse sine.")
asinh = _unary("asinh", _inexact, "asinh", "The inverse hyperbolic sine.")
atan = _unary("atan", _inexact, "atan", "The inverse tangent.")
atanh = _unary("atanh", _inexact, "atanh", "The inverse hyperbolic tangent.")
cos = _unary("cos", _inexact, "cos", "The cosine of an angle in radians.")
cosh = _unary("cosh", _inexact, "cosh", "The hyperbolic cosine.")
erf = _unary("erf", _floats, "erf", "The error function.")
exp = _unary("exp", _inexact, "exp", "e to the power of each element.")
exp2 = _unary("exp2", _inexact, "exp2", "2 to the power of each element.")
expm1 = _unary("expm1", _inexact, "expm1", "`exp(x) - 1`, accurate near 0.")
log = _unary("log", _inexact, "log", "The natural logarithm.")
log10 = _unary("log10", _inexact, "log10", "The logarithm to base 10.")
log1p = _unary("log1p", _inexact, "log1p", "`log(1 + x)`, accurate near 0.")
log2 = _unary("log2", _inexact, "log2", "The logarithm to base 2.")
reciprocal = _unary("reciprocal", _quotients, "recip", "`1 / x`.")
signbit = _unary("signbit", _floats, "is_sign_negative", "Where the sign bit is set, which includes -0.")
sin = _unary("sin", _inexact, "sin", "The sine of an angle in radians.")
sinh = _unary("sinh", _inexact, "sinh", "The hyperbolic sine.")
sqrt = _unary("sqrt", _inexact, "sqrt", "The square root.")
tan = _unary("tan", _inexact, "tan", "The tangent of an angle in radians.")
tanh = _unary("tanh", _inexact, "tanh", "The hyperbolic tangent.")

abs = _unary(
    "abs", _anything, _on("i" + INEXACT, "abs"), "The magnitude. The least signed integer stays as it is."
)
ceil = _unary("ceil", _ordered, _on(FLOATS, "ceil"), "Rounds up.")
floor = _unary("floor", _ordered, _on(FLOATS, "floor"), "Rounds down.")
round = _unary("round", _anything, _on(INEXACT, "round"), "Rounds to nearest, half to even.")
trunc = _unary("trunc", _ordered, _on(FLOATS, "trunc"), "Rounds towards zero.")
isfinite = _unary(
    "isfinite", _anything, _on(INEXACT, "is_finite", True), "Where it is neither infinite nor NaN."
)
isinf = _unary("isinf", _anything, _on(INEXACT, "is_infinite", False), "Where the element is an infinity.")
isnan = _unary("isnan", _anything, _on(INEXACT, "is_nan", False), "Where the element is NaN.")
negative = _unary("negative", _numbers, "neg", "`-x`.")
positive = _unary("positive", _numbers, _same, "`+x`.")
_sign = _unary("sign", _numbers, "sign", "")
square = _unary("square", _numbers, lambda x: x * x, "`x * x`.")
conj = _unary("conj", _numbers, _on("c", "conj"), "The complex conjugate, which for a real number is itself.")
bitwise_invert = _unary("bitwise_invert", _bits, "not", "`~x`.")
logical_not = _unary("logical_not", _truths, "not", "Where the element is false.")

add = _binary("add", _anything, "add", "`x1 + x2`.", on_bools="or")
subtract = _binary("subtract", _numbers, "sub", "`x1 - x2`.")
multiply = _binary("multiply", _anything, "mul", "`x1 * x2`.", on_bools="and")
divide = _binary("divide", _quotients, "div", "`x1 / x2`, which is a float even for integers.")
floor_divide = _binary("floor_divide", _reals, "floor_div", "`x1 // x2`. An integer by 0 gives 0.")
remainder = _binary("remainder", _reals, "floor_mod", "`x1 % x2`, with the divisor's sign.")
maximum = _binary("maximum", _ordered, "maximum", "The greater element. NaN propagates.", on_bools="or")
minimum = _binary("minimum", _ordered, "minimum", "The lesser element. NaN propagates.", on_bools="and")
atan2 = _binary("atan2", _floats, "atan2", "The angle of the point (x2, x1), from -π to π.")
copysign = _of_floats("copysign", "copysign", "The magnitude of `x1` with the sign bit of `x2`.")
hypot = _of_floats("hypot", "hypot", "`sqrt(x1**2 + x2**2)`, with no overflow on the way.")
logaddexp = _of_floats("logaddexp", "log_add_exp", "`log(exp(x1) + exp(x2))`, with no overflow on the way.")
nextafter = _of_floats("nextafter", "next_after", "The float that follows `x1` on the way to `x2`.")
bitwise_and = _binary("bitwise_and", _bits, "and", "`x1 & x2`.")
bitwise_or = _binary("bitwise_or", _bits, "or", "`x1 | x2`.")
bitwise_xor = _binary("bitwise_xor", _bits, "xor", "`x1 ^ x2`.")
bitwise_left_shift = _binary("bitwise_left_shift", _integers, "shl", "`x1 << x2`.")
bitwise_right_shift = _binary("bitwise_right_shift", _integers, "shr", "`x1 >> x2`.")
logical_and = _binary("logical_and", _truths, "and", "Where both are true.")
logical_or = _binary("logical_or", _truths, "or", "Where either is true.")
logical_xor = _binary("logical_xor", _truths, "xor", "Where just one is true.")

equal = _comparison("equal", "eq", "==")
not_equal = _comparison("not_equal", "ne", "!=")
less = _comparison("less", "lt", "<")
less_equal = _comparison("less_equal", "le", "<=")
greater = _comparison("greater", "gt", ">")
greater_equal = _comparison("greater_equal", "ge", ">=")


def sign(x: Operand, /) -> Array:
    """`x / abs(x)`, or 0 for a zero. NaN stays."""
    if type(x) is Array and x.dtype.kind in "if" and (magnitude := unary_now("abs", x)) is not None:
        return where(x > 0, 1, where(x < 0, -1, magnitude))._as_scalar(True)
    return _sign(x)


def _is_natural(exponent: Any, x2: Any) -> bool:
    """Whether an integer exponent, which was given as `x2`, is known not to be negative. It raises if it is."""
    if isinstance(x2, int | numpy.integer):
        is_negative = not passes(lambda number: number >= 0, x2)
    elif type(exponent) is Array and exponent.dtype.kind == "i":
        if thread.period.traces:
            return False
        negative = exponent._value.binary("lt", 0).reduce("any", range(exponent.ndim))
        is_negative = bool(lazy(negative, exponent._device, exponent))
    else:
        is_negative = False
    if is_negative:
        raise ValueError("an integer has no negative powers; convert it to a float first")
    return type(x2) not in (Counter, Number) or is_within(x2, (0, 2**64))


def pow(x1: Operand, x2: Operand, /) -> Array:
    """`x1 ** x2`. An integer to a negative power is a `ValueError`."""
    device, (base, exponent) = together(x1, x2)
    if (small := binary_now("pow", base, x2 if isinstance(x2, float) else exponent)) is not None:
        return small
    dtype = _working_type("pow", _numbers, common((base, exponent)))
    value, is_natural = to_value(base, dtype), dtype.kind in "iu" and _is_natural(exponent, x2)
    given: Any = x2
    multiplied = MULTIPLIED_COMPLEX_POWERS if dtype.kind == "c" else range(-1, MAX_MULTIPLIED_POWER + 1)
    if type(given) is not Number and isinstance(x2, int | float) and x2 in multiplied:
        return lazy(value.powi(int(x2)), device, base)
    count = to_value(exponent, dtype)
    if dtype.kind in INEXACT:
        power = value.binary("pow", count)
        stands_in = type(given) is Counter or (type(given) is Number and isinstance(x2, int | float))
        if stands_in and not given._value.is_differentiated:
            power = value.powi_among(given._value, multiplied[0], multiplied[-1], power)
        return lazy(power, device, base, exponent)
    if not is_natural:
        return lazy(value.binary("wrapping_pow", count), device, base, exponent)
    # Unsigned powers have the same bits, and nothing to check.
    unsigned = numpy.dtype(f"u{dtype.itemsize}")
    power = value.cast(unsigned).binary("wrapping_pow", count.cast(unsigned))
    return lazy(power.cast(dtype), device, base, exponent)


def clip(x: Operand, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    """Each element brought between two bounds. NaN propagates. Floats keep their type, and integers are promoted."""
    x = array(x)
    bounds = [None if bound is None else operand(bound, x._device) for bound in (min, max)]
    dtype = common([x, *(bound for bound in bounds if bound is not None)])
    clipped = x if dtype is x.dtype else x.astype(dtype)
    for bound, keep in zip(bounds, (maximum, minimum), strict=True):
        if bound is not None:
            clipped = keep(clipped, _within_type(bound, dtype, is_lower=keep is maximum))
    return clipped.astype(x.dtype if x.dtype.kind in FLOATS else dtype)


def _within_type(bound: Any, dtype: DType, is_lower: bool) -> Any:
    """Python's integer need not fit the type if it is on the side where it clips nothing."""
    if dtype.kind not in "iu" or type(bound) is Array:
        return bound
    limits = numpy.iinfo(dtype)
    if type(bound) is not Counter:
        return at_least(bound, limits.min) if is_lower else at_most(bound, limits.max)
    if is_lower:
        return Counter._combined("maximum", bound, limits.min)
    return bound if dtype.itemsize >= bound.itemsize else Counter._combined("minimum", bound, limits.max)


def where(condition: Operand, x1: Operand, x2: Operand, /) -> Array:
    """`x1` where the condition is true, and `x2` elsewhere. Both are computed."""
    if (small := where_now(condition, x1, x2)) is not None:
        return small
    device, (mask, a, b) = together(condition, x1, x2)
    if (small := where_now(mask, a, b)) is not None:
        return small
    dtype = common((a, b))
    chosen = to_value(mask, bool_).select(to_value(a, dtype), to_value(b, dtype))
    return lazy(chosen, device, mask, a, b)._as_scalar(False)
