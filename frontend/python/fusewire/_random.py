"""Random numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy

from . import _core
from ._array import Array
from ._core import Value
from ._counters import Counter, is_number, is_within, limits, narrowest
from ._devices import Device, find
from ._dtypes import INEXACT, DTypeLike, float64, int64, real_type, to_dtype, uint32
from ._history import ensured, lazy
from ._numbers import Number, passes, plain
from ._operands import array, device_of, to_counts, to_value


def _kept(number: Any, what: str, lowest: int) -> Any:
    """A seed or a stream's number, in the form that a `Random` holds: an array, a stand-in, or its words."""
    if isinstance(number, Array | numpy.ndarray):
        is_integer = number.ndim == 0 and number.dtype.kind in "iu"
    else:
        is_integer = isinstance(number, int | numpy.integer) and not isinstance(number, bool)
    if not is_integer:
        raise TypeError(f"{what} must be one integer")
    if isinstance(number, Array):
        # A later `+=` on the array must not reach the stream.
        return number if type(number) is Counter else number.copy()
    if not passes(lambda given: lowest <= int(given) < 2**64, number):
        raise ValueError(f"{what} is from {lowest} to 2^64 - 1, not {number}")
    return number if type(number) is Number else _split(int(number))


def _split(number: int) -> tuple[Any, ...]:
    """The low word, the high word and the sign.

    Their types are on every device, and are the same for all numbers, so one trace serves them all.
    """
    return numpy.uint32(number % 2**32), numpy.uint32((number >> 32) % 2**32), numpy.bool(number < 0)


def to_words(number: Any, device: Device) -> list[Value]:
    """A kept number in the form that `_split` gives, as values."""
    if isinstance(number, tuple):
        return [
            word._value if type(word) in (Array, Number) else Value.literal(word, word.dtype)
            for word in number
        ]
    number = narrowest(number)
    if not is_number(number):
        return array(number, device)._value.words()
    low, high = limits(int64)
    if passes(lambda given: low <= given <= high, number):
        return to_value(number, int64).words()
    return to_words(_split(plain(number)), device)


def _is_natural(seed: Any) -> bool:
    """Whether it is known not to be negative."""
    if type(seed) is Array:
        return seed.dtype.kind == "u"
    return isinstance(seed, tuple) or is_within(seed, (0, 2**64))


class Random:
    """A source of random arrays. It has no state: the same call gives the same array, so use a stream for each.

    The seed is from 0 to 2^64 - 1, and may be an array or an argument. Uniform values have the same bits on every
    device, and as in Rust.
    """

    __module__ = "fusewire"
    _is_its_attributes = True

    def __init__(self, seed: int | Array, *, device: str | None = None) -> None:
        self._seed, self._device = _kept(seed, "a seed", 0), device
        self._path: tuple[Any, ...] = ()

    def stream(self, number: int | Array) -> Random:
        """An independent stream, which has streams of its own.

        Each integer from -2^63 to 2^64 - 1 names its own, and may be an array, a loop's counter or an argument.
        """
        other = object.__new__(Random)
        other._seed, other._device = self._seed, self._device
        other._path = (*self._path, _kept(number, "a stream's number", -(2**63)))
        return other

    def _draw(self, name: str, shape: int | Sequence[int], dtype: DTypeLike | None) -> Array:
        device = find(self._device) if self._device else device_of(self._path, device_of([self._seed]))
        wanted = float64 if dtype is None else to_dtype(dtype)
        if wanted.kind not in INEXACT and name != "bits":
            raise TypeError(f"{name} numbers are floats, not {wanted}")
        seed = self._seed.to_device(device.name) if type(self._seed) is Array else self._seed
        words, path = to_words(seed, device), [to_words(number, device) for number in self._path]
        operands = [seed, *self._path]
        if not _is_natural(seed):
            words[0] = ensured(words[0], words[2].unary("not"), "a seed cannot be negative")
        if wanted.kind != "c":
            return lazy(_core.random(name, words, path, to_counts(shape), wanted), device, *operands)
        pairs = _core.random(name, words, path, (*to_counts(shape), 2), real_type(wanted))
        pairs = pairs * math.sqrt(0.5) if name == "normal" else pairs
        return lazy(pairs.index_axis(-1, 0).binary("complex", pairs.index_axis(-1, 1)), device, *operands)

    def bits(self, shape: int | Sequence[int] = ()) -> Array:
        """Elements of uint32 in which every bit is random."""
        return self._draw("bits", shape, uint32)

    def uniform(self, shape: int | Sequence[int] = (), *, dtype: DTypeLike | None = None) -> Array:
        """Floats spread evenly from 0 up to but not including 1. A complex type has one for each part."""
        return self._draw("uniform", shape, dtype)

    def normal(self, shape: int | Sequence[int] = (), *, dtype: DTypeLike | None = None) -> Array:
        """Normal floats with mean 0 and variance 1. Each part of a complex type has half of that variance."""
        return self._draw("normal", shape, dtype)
