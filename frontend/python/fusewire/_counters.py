"""A loop's counter, which acts as the `int` of a Python loop would.

Operators on it and on Python's numbers give more such numbers. They have no type of their own, so in `state + i * 0.1`
the state decides. They do not wrap either. Each integer knows its bounds, which follow from the number of trips: it is
computed in 32 bits where those allow, and is checked only where they do not prove that it fits.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn

import numpy

from ._array import Array
from ._core import Value
from ._devices import Device
from ._dtypes import FLOATS, INEXACT, DType, int32, int64, widened
from ._history import ensured, lazy
from ._numbers import number_value, passes

Bounds = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Whole:
    """An integer that the device computes."""

    # In the narrowest type that is safe. Using it fails if the integer is past 64 bits.
    exact: Value
    bounds: Bounds
    # Only a product that may be that large has these, so that `x / 2**i` is right for any `i`.
    wrapped: Value | None = None
    nearest: Value | None = None
    # The function and the two numbers that gave it, unless it is a trip's own number.
    origin: tuple[str, Any, Any] | None = field(default=None, repr=False, compare=False)

    def to_float(self, dtype: DType) -> Value:
        return (self.nearest or self.exact).cast(dtype)


class Counter(Array):
    """A loop's counter, or a number that is computed from it. Functions that want an array take it as one."""

    __module__ = "fusewire"
    __slots__ = ("_whole",)

    # Only integers have one.
    _whole: Whole | None
    # A function of the namespace, by its name, with Python's rules. `_counter_operators` sets it.
    _combined: ClassVar[Callable[[str, Any, Any], Counter]]

    def __setitem__(self, *_: object) -> NoReturn:
        raise TypeError("a loop's counter is a number, which cannot be assigned to")


def untyped(x: Array, whole: Whole | None = None) -> Counter:
    number = Counter(x._value, x._device, x._scope)
    number._whole = whole
    return number


def counter(whole: Whole, device: Device) -> Counter:
    return untyped(lazy(whole.exact.cast(int64), device), whole)


def is_number(x: object) -> bool:
    """Whether it is Python's number, which has no type yet. A `numpy.float64` has one, though it is a `float`."""
    kind = type(x)
    if kind is float or kind is int or kind is Counter:
        return True
    return kind is not Array and isinstance(x, (int, float, complex)) and not isinstance(x, numpy.generic)


def kind_of(number: object) -> str:
    """NumPy's letter for a number that has no type."""
    if type(number) is Counter:
        return number.dtype.kind
    if isinstance(number, complex):
        return "c"
    return "f" if isinstance(number, float) else "b" if type(number) is bool else "i"


def limits(dtype: DType) -> Bounds:
    info = numpy.iinfo(dtype)
    return info.min, info.max


def is_within(number: Any, bounds: Bounds) -> bool:
    """Whether a number is known to be in a range. That is never known of a module's argument."""
    low, high = bounds
    if type(number) is Counter:
        return contains(bounds, whole_of(number).bounds)
    return not passes(lambda given: not low <= given <= high, number)


def contains(outer: Bounds, inner: Bounds) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def overlap(a: Bounds, b: Bounds) -> Bounds:
    return min(max(a[0], b[0]), b[1]), max(min(a[1], b[1]), b[0])


def narrowed(value: Value, dtype: DType, what: str) -> Value:
    """Converts to an integer type, and fails rather than wraps."""
    converted = value.cast(dtype)
    if numpy.can_cast(value.dtype, dtype):
        return converted
    if value.dtype.kind in FLOATS:
        value, (low, high) = value.cast(widened(value.dtype)), limits(dtype)
        fits = value.unary("trunc").binary("ge", low) & value.binary("lt", high + 1)
    else:
        low, high = overlap(limits(dtype), limits(value.dtype))
        fits = value.binary("ge", low) & value.binary("le", high)
    return ensured(converted, fits, f"{what} is out of bounds for {dtype}")


def counter_value(number: Counter, dtype: DType) -> Value:
    whole = number._whole
    if whole is not None and dtype.kind in INEXACT:
        return whole.to_float(dtype)
    value = number._value if whole is None else whole.exact
    if dtype.kind not in "iu" or (whole is not None and contains(limits(dtype), whole.bounds)):
        return value.cast(dtype)
    return narrowed(value, dtype, "a number that comes from a loop's counter")


def narrowest(x: Any) -> Any:
    """For a use in which an integer's type does not show, as an index. Anything but a counter stays as it is."""
    return lazy(x._whole.exact, x._device) if type(x) is Counter and x._whole is not None else x


def whole_of(number: Any) -> Whole:
    if type(number) is Counter:
        return number._whole or Whole(number._value.cast(int32), (0, 1))
    dtype = int32 if is_within(number, limits(int32)) else int64
    bounds = (int(number), int(number)) if type(number) in (int, bool) else limits(dtype)
    return Whole(number_value(number, dtype), bounds)
