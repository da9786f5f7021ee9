"""A loop's counter, which acts as the `int` of a Python loop would.

Operators on it and on Python's numbers give more such numbers. They have no type of their own, so in `state + i * 0.1`
the state decides. They do not wrap either. Each integer knows its bounds, which follow from the number of trips: it is
computed in 32 bits where those allow, and is checked only where they do not prove that it fits.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy

import fusewire as fw

from ._array import Array
from ._core import Value
from ._devices import Device
from ._dtypes import DType, int32
from ._history import ensured, lazy, replace
from ._numbers import number_value, passes

Bounds = tuple[int, int]

# Past this many bits every integer type has overflowed, so bounds need not grow further.
MAX_BITS = 65

# With Python's operator for each, where its extremes are at the operands' extremes.
MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "minimum": min,
    "maximum": max,
}
PRODUCTS = ("multiply", "pow", "bitwise_left_shift")
LOGICAL = ("bitwise_and", "bitwise_or", "bitwise_xor")
COMPARISONS = {
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
}
ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}


@dataclass(frozen=True, slots=True)
class Whole:
    """An integer that the device computes."""

    # In the narrowest type that is safe. Using it fails if the integer is past the device's widest.
    exact: Value
    bounds: Bounds
    # Only a product that may be that large has these, so that `x / 2**i` is right for any `i`.
    wrapped: Value | None = None
    nearest: Value | None = None

    def to_float(self, dtype: DType) -> Value:
        return (self.nearest or self.exact).cast(dtype)


class Counter(Array):
    """A loop's counter, or a number that is computed from it. Functions that want an array take it as one."""

    __module__ = "fusewire"
    __slots__ = ("_whole",)

    # Floats and bools have none.
    _whole: Whole | None

    def __setitem__(self, *_: object) -> NoReturn:
        raise TypeError("a loop's counter is a number, which cannot be assigned to")

    def __neg__(self, /) -> Array:
        return combined("multiply", self, -1)

    def __pos__(self, /) -> Array:
        return self

    def __abs__(self, /) -> Array:
        return _untyped(fw.abs(self)) if self.dtype.kind == "f" else combined("maximum", self, -self)

    def __invert__(self, /) -> Array:
        return _untyped(fw.bitwise_invert(self)) if self._whole is None else combined("subtract", -1, self)

    def __rdivmod__(self, other: Any, /) -> tuple[Array, Array]:
        return other // self, other % self


def _untyped(x: Array, whole: Whole | None = None) -> Counter:
    number = object.__new__(Counter)
    number._device, number._scope, number._whole = x._device, x._scope, whole
    replace(number, x)
    return number


def counter(whole: Whole, device: Device) -> Counter:
    return _untyped(lazy(whole.exact.cast(device.integer), device), whole)


def is_number(x: object) -> bool:
    """Whether it is Python's number, which has no type yet. A `numpy.float64` has one, though it is a `float`."""
    kind = type(x)
    if kind is float or kind is int or kind is Counter:
        return True
    return kind is not Array and isinstance(x, (int, float)) and not isinstance(x, numpy.generic)


def kind_of(number: object) -> str:
    """NumPy's letter for a number that has no type."""
    if type(number) is Counter:
        return number.dtype.kind
    return "f" if isinstance(number, float) else "b" if type(number) is bool else "i"


def limits(dtype: DType) -> Bounds:
    info = numpy.iinfo(dtype)
    return info.min, info.max


def is_within(number: Any, bounds: Bounds) -> bool:
    """Whether a number is known to be in a range. That is never known of a module's argument."""
    low, high = bounds
    if type(number) is Counter:
        return _contains(bounds, _whole(number, number._device).bounds)
    return not passes(lambda given: not low <= given <= high, number)


def _contains(outer: Bounds, inner: Bounds) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _overlap(a: Bounds, b: Bounds) -> Bounds:
    return min(max(a[0], b[0]), b[1]), max(min(a[1], b[1]), b[0])


def narrowed(value: Value, dtype: DType, what: str) -> Value:
    """Converts to an integer type, and fails rather than wraps."""
    if numpy.can_cast(value.dtype, dtype):
        return value.cast(dtype)
    if value.dtype.kind == "f":
        low, high = limits(dtype)
        fits = value.unary("trunc").binary("ge", low) & value.binary("lt", high + 1)
    else:
        low, high = _overlap(limits(dtype), limits(value.dtype))
        fits = value.binary("ge", low) & value.binary("le", high)
    return ensured(value.cast(dtype), fits, f"{what} is out of bounds for {dtype}")


def counter_value(number: Counter, dtype: DType) -> Value:
    whole = number._whole
    if whole is not None and dtype.kind == "f":
        return whole.to_float(dtype)
    value = number._value if whole is None else whole.exact
    if dtype.kind in "bf" or (whole is not None and _contains(limits(dtype), whole.bounds)):
        return value.cast(dtype)
    return narrowed(value, dtype, "a number that comes from a loop's counter")


def narrowest(x: Any) -> Any:
    """For a use in which an integer's type does not show, as an index. Anything but a counter stays as it is."""
    return lazy(x._whole.exact, x._device) if type(x) is Counter and x._whole is not None else x


def _whole(number: Any, device: Device) -> Whole:
    if type(number) is Counter:
        return number._whole or Whole(number._value.cast(int32), (0, 1))
    dtype = int32 if is_within(number, limits(int32)) else device.integer
    bounds = (int(number), int(number)) if type(number) in (int, bool) else limits(dtype)
    return Whole(number_value(number, dtype), bounds)


def _bounds(name: str, a: Bounds, b: Bounds) -> Bounds:
    """What an operation's result lies between."""
    is_natural, magnitude = a[0] >= 0, max(map(abs, a))
    if name in MONOTONIC:
        corners = [MONOTONIC[name](left, right) for left in a for right in b]
        return min(corners), max(corners)
    if name == "remainder":
        return min(b[0] + 1, 0), max(b[1] - 1, 0)
    if name == "bitwise_and" and (is_natural or b[0] >= 0):
        return 0, min(high for low, high in (a, b) if low >= 0)
    if name in LOGICAL:
        top = 1 << max(end.bit_length() for end in (*a, *b))
        return 0 if is_natural and b[0] >= 0 else -top, top - 1
    if name == "floor_divide":
        is_natural &= b[0] >= 0
    elif name in ("pow", "bitwise_left_shift"):
        count = min(max(b[1], 0), MAX_BITS)
        magnitude = max(magnitude**count, 1) if name == "pow" else magnitude << count
    return 0 if is_natural else -magnitude, magnitude


def _integer_result(name: str, a: Any, b: Any, device: Device) -> Whole:
    left, right, widest = _whole(a, device), _whole(b, device), limits(device.integer)
    # A product of wrapped factors is the wrapped product. Any other operand has been checked.
    left_bounds = left.bounds if name in PRODUCTS else _overlap(left.bounds, widest)
    right_bounds = right.bounds if name == "multiply" else _overlap(right.bounds, widest)
    bounds = _overlap(_bounds(name, left_bounds, right_bounds), (-(2**MAX_BITS), 2**MAX_BITS))
    is_small = all(_contains(limits(int32), each) for each in (left.bounds, right.bounds, bounds))
    dtype = int32 if is_small else device.integer
    first = left.wrapped if left.wrapped and name in PRODUCTS else left.exact
    second = lazy(right.wrapped, device) if right.wrapped and name == "multiply" else b
    value = getattr(fw, name)(lazy(first.cast(dtype), device), second)._value
    if _contains(widest, bounds) or name not in (*PRODUCTS, "add", "subtract"):
        bounds = _overlap(bounds, widest)
        return Whole(value.cast(int32) if _contains(limits(int32), bounds) else value, bounds)
    x, y = (lazy(each.to_float(device.real), device) for each in (left, right))
    estimate = (x * fw.exp2(y) if name == "bitwise_left_shift" else getattr(fw, name)(x, y))._value
    # Wrapping would have moved it by twice this or more, which rounding does not come near.
    fits = (estimate - value.cast(device.real)).unary("abs").binary("lt", widest[1])
    exact = ensured(value, fits, f"a number that comes from a loop's counter is out of bounds for {dtype}")
    if name not in PRODUCTS:
        return Whole(exact, _overlap(bounds, widest))
    return Whole(exact, bounds, value, fits.select(value.cast(device.real), estimate))


def combined(name: str, a: Any, b: Any) -> Counter:
    """A function of the namespace, on a counter and another number, with the result that Python would give."""
    device = (a if type(a) is Counter else b)._device
    kinds = kind_of(a) + kind_of(b)
    if (
        name in COMPARISONS.values()
        or name == "divide"
        or "f" in kinds
        or (kinds == "bb" and name in LOGICAL)
    ):
        return _untyped(getattr(fw, name)(a, b))
    if name == "pow" and is_within(b, (-(2**MAX_BITS), 0)) and not is_within(b, (0, 0)):
        return _untyped(fw.pow(fw.asarray(a, dtype=device.real, device=device.name), b))
    return counter(_integer_result(name, a, b, device), device)


def _define(method: str, name: str, reflected: bool = False) -> None:
    on_arrays = getattr(Array, method)

    def apply(self: Counter, other: Any, /) -> Any:
        if not is_number(other):
            return on_arrays(self, other)
        return combined(name, other, self) if reflected else combined(name, self, other)

    setattr(Counter, method, apply)


def _define_operators() -> None:
    for method, name in (COMPARISONS | ARITHMETIC).items():
        _define(f"__{method}__", name)
    for method, name in ARITHMETIC.items():
        _define(f"__r{method}__", name, reflected=True)
        # As with an `int`, `i += 1` makes a new number.
        setattr(Counter, f"__i{method}__", getattr(Counter, f"__{method}__"))


_define_operators()
