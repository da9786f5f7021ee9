"""The windows that taper a signal to its ends."""

from __future__ import annotations

import math
from collections.abc import Callable

from .._array import Array
from .._creation import arange, ones
from .._devices import find
from .._elementwise import cos, sqrt
from .._special import i0
from ._arguments import to_array

__all__ = ["bartlett", "blackman", "hamming", "hanning", "kaiser"]


def _taper(length: int, shape: Callable[[Array], Array]) -> Array:
    """`shape` gets evenly spaced places from -1 to 1."""
    if length <= 1:
        return ones(int(length == 1))
    return shape(arange(1 - length, length, 2, dtype=find(None).real) / (length - 1))


def bartlett(M: int) -> Array:
    """A triangle whose ends are 0."""
    return _taper(M, lambda place: 1 - abs(place))


def hanning(M: int) -> Array:
    """A raised cosine whose ends are 0."""
    return _taper(M, lambda place: 0.5 + 0.5 * cos(math.pi * place))


def hamming(M: int) -> Array:
    """A raised cosine whose ends are 0.08."""
    return _taper(M, lambda place: 0.54 + 0.46 * cos(math.pi * place))


def blackman(M: int) -> Array:
    """A sum of three cosines."""
    return _taper(M, lambda place: 0.42 + 0.5 * cos(math.pi * place) + 0.08 * cos(math.tau * place))


def kaiser(M: int, beta: float) -> Array:
    """A Bessel function, which is narrower for a greater `beta`."""
    return _taper(M, lambda place: i0(beta * sqrt(1 - place * place)) / i0(to_array(beta, place.dtype)))
