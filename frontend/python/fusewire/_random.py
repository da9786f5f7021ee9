"""Random numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy

from ._array import Array
from ._core import Value
from ._devices import Device, find
from ._dtypes import DTypeLike, to_dtype, uint32
from ._history import lazy
from ._numbers import Number, passes, plain
from ._operands import array, device_of, is_number, to_counts, to_value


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
        return number.copy()
    if not passes(lambda given: lowest <= int(given) < 2**64, number):
        raise ValueError(f"{what} is from {lowest} to 2^64 - 1, not {number}")
    return number if type(number) is Number else _split(int(number))


def _split(number: int) -> tuple[Any, ...]:
    """The low word, the high word and the sign. Their types are on every device, and are the same for all
    numbers, so one trace serves them all."""
    return numpy.uint32(number % 2**32), numpy.uint32((number >> 32) % 2**32), numpy.bool(number < 0)


def _parts(number: Any, device: Device) -> list[Array]:
    """A kept number as one array, or as one for each of its words."""
    if is_number(number):
        limits = numpy.iinfo(device.integer)
        if passes(lambda given: limits.min <= given <= limits.max, number):
            return [lazy(to_value(number, device.integer), device)]
        number = _split(plain(number))
    return [array(part, device) for part in (number if isinstance(number, tuple) else (number,))]


def _words(parts: list[Array]) -> list[Value]:
    return parts[0]._value.words() if len(parts) == 1 else [part._value for part in parts]


class Random:
    """A source of random arrays. It has no state: the same call gives the same array, so use a stream for each.

    The seed is from 0 to 2^64 - 1, and may be an array or an argument. Uniform values have the same bits on every
    device, and as in Rust.
    """

    __module__ = "fusewire"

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
        device = find(self._device) if self._device else device_of((self._seed, *self._path))
        wanted = device.real if dtype is None else to_dtype(dtype)
        if wanted.kind != "f" and name != "bits":
            raise TypeError(f"{name} numbers are floats, not {wanted}")
        seed, path = _parts(self._seed, device), [_parts(number, device) for number in self._path]
        value = Value.random(name, _words(seed), list(map(_words, path)), to_counts(shape), wanted)
        return lazy(value, device, *seed, *(part for parts in path for part in parts))

    def bits(self, shape: int | Sequence[int] = ()) -> Array:
        """Elements of uint32 in which every bit is random."""
        return self._draw("bits", shape, uint32)

    def uniform(self, shape: int | Sequence[int] = (), *, dtype: DTypeLike | None = None) -> Array:
        """Floats spread evenly from 0 up to but not including 1."""
        return self._draw("uniform", shape, dtype)

    def normal(self, shape: int | Sequence[int] = (), *, dtype: DTypeLike | None = None) -> Array:
        """Normal floats with mean 0 and variance 1."""
        return self._draw("normal", shape, dtype)
