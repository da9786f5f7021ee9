"""Python's operators on a loop's counter, and the bounds of their results."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from . import _elementwise
from ._array import Array
from ._counters import (
    Bounds,
    Counter,
    Whole,
    contains,
    counter,
    is_number,
    is_within,
    kind_of,
    limits,
    overlap,
    untyped,
    whole_of,
)
from ._devices import Device
from ._dtypes import float64, int32, int64
from ._history import ensured, lazy
from ._operands import to_value

# An integer as the factor of each of its parts. The part `None` is 1, and the others vary from trip to trip.
Sum = dict[object, int]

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
SHIFTS = ("bitwise_left_shift", "bitwise_right_shift")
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
    left, right, widest = whole_of(a), whole_of(b), limits(int64)
    # A product of wrapped factors is the wrapped product. Any other operand has been checked.
    left_bounds = left.bounds if name in PRODUCTS else overlap(left.bounds, widest)
    right_bounds = right.bounds if name == "multiply" else overlap(right.bounds, widest)
    bounds = overlap(_bounds(name, left_bounds, right_bounds), (-(2**MAX_BITS), 2**MAX_BITS))
    is_small = all(contains(limits(int32), each) for each in (left.bounds, right.bounds, bounds))
    dtype = int32 if is_small else int64
    first = left.wrapped if left.wrapped and name in PRODUCTS else left.exact
    second = lazy(right.wrapped, device) if right.wrapped and name == "multiply" else b
    value = getattr(_elementwise, name)(lazy(first.cast(dtype), device), second)._value
    if name in ("floor_divide", "remainder") and contains(right.bounds, (0, 0)):
        value = ensured(
            value, right.exact.binary("ne", 0), "a number that comes from a loop's counter is divided by zero"
        )
    elif name in SHIFTS and right.bounds[0] < 0:
        value = ensured(
            value,
            right.exact.binary("ge", 0),
            "a number that comes from a loop's counter has a negative shift count",
        )
    if contains(widest, bounds) or name not in (*PRODUCTS, "add", "subtract"):
        bounds = overlap(bounds, widest)
        return Whole(value.cast(int32) if contains(limits(int32), bounds) else value, bounds)
    x, y = (lazy(each.to_float(float64), device) for each in (left, right))
    estimate = (
        x * _elementwise.exp2(y) if name == "bitwise_left_shift" else getattr(_elementwise, name)(x, y)
    )._value
    # Wrapping would have moved it by twice this or more, which rounding does not come near.
    fits = (estimate - value.cast(float64)).unary("abs").binary("lt", widest[1])
    exact = ensured(value, fits, f"a number that comes from a loop's counter is out of bounds for {dtype}")
    if name not in PRODUCTS:
        return Whole(exact, overlap(bounds, widest))
    return Whole(exact, bounds, value, fits.select(value.cast(float64), estimate))


def combined(name: str, a: Any, b: Any) -> Counter:
    """A function of the namespace, on a counter and another number, with the result that Python would give."""
    device = (a if type(a) is Counter else b)._device
    kinds = kind_of(a) + kind_of(b)
    if (
        name in COMPARISONS.values()
        or name == "divide"
        or "f" in kinds
        or "c" in kinds
        or (kinds == "bb" and name in LOGICAL)
    ):
        return untyped(getattr(_elementwise, name)(a, b))
    if name == "pow" and is_within(b, (-(2**MAX_BITS), 0)) and not is_within(b, (0, 0)):
        return untyped(_elementwise.pow(lazy(to_value(a, float64), device), b))
    return counter(replace(_integer_result(name, a, b, device), origin=(name, a, b)), device)


def _as_sum(number: Any, known: dict[int, Sum]) -> Sum:
    if type(number) is not Counter:
        return {None: operator.index(number)}
    if id(number) not in known:
        origin = number._whole and number._whole.origin
        known[id(number)] = (
            _applied(origin[0], *(_as_sum(x, known) for x in origin[1:])) if origin else {id(number): 1}
        )
    return known[id(number)]


def _applied(name: str, a: Sum, b: Sum) -> Sum:
    if name in ("add", "subtract"):
        total = {part: MONOTONIC[name](a.get(part, 0), b.get(part, 0)) for part in a | b}
        return {part: factor for part, factor in total.items() if factor}
    for constant, other in ((a, b), (b, a)):
        if name == "multiply" and constant.keys() <= {None}:
            return {part: factor * constant.get(None, 0) for part, factor in other.items()}
    return {(name, frozenset(a.items()), frozenset(b.items())): 1}


def distance(start: Any, stop: Any) -> int | None:
    """`stop - start`, if that is the same on every trip."""
    known: dict[int, Sum] = {}
    difference = _applied("subtract", _as_sum(stop, known), _as_sum(start, known))
    return difference.get(None, 0) if difference.keys() <= {None} else None


def _absolute(number: Counter) -> Counter:
    is_inexact = number.dtype.kind in "fc"
    return untyped(_elementwise.abs(number)) if is_inexact else combined("maximum", number, -number)


def _inverted(number: Counter) -> Counter:
    is_whole = number._whole is not None
    return combined("subtract", -1, number) if is_whole else untyped(_elementwise.bitwise_invert(number))


def _define(method: str, name: str, reflected: bool = False) -> None:
    on_arrays = getattr(Array, method)

    def apply(self: Counter, other: Any, /) -> Any:
        if not is_number(other):
            return on_arrays(self, other)
        return combined(name, other, self) if reflected else combined(name, self, other)

    setattr(Counter, method, apply)


def _define_operators() -> None:
    others = {
        "_combined": staticmethod(combined),
        "__neg__": lambda number: combined("multiply", number, -1),
        "__pos__": lambda number: number,
        "__abs__": _absolute,
        "__invert__": _inverted,
        "__rdivmod__": lambda number, other: (other // number, other % number),
    }
    for method, function in others.items():
        setattr(Counter, method, function)
    for method, name in (COMPARISONS | ARITHMETIC).items():
        _define(f"__{method}__", name)
    for method, name in ARITHMETIC.items():
        _define(f"__r{method}__", name, reflected=True)
        # As with an `int`, `i += 1` makes a new number.
        setattr(Counter, f"__i{method}__", getattr(Counter, f"__{method}__"))


_define_operators()
