"""The windows that taper a signal to its ends."""

from __future__ import annotations

from .. import _core
from .._array import Array
from .._devices import find
from .._dtypes import float64
from .._numbers import greatest, to_extent
from .._repeats import applied, applied_to
from ._arguments import to_array

__all__ = ["bartlett", "blackman", "hamming", "hanning", "kaiser"]


def _length(given: float) -> int:
    return greatest(to_extent(int(given) if isinstance(given, float) and given.is_integer() else given), 0)


def _taper(name: str, given: int) -> Array:
    length, device = _length(given), find(None)
    return applied((name, length), [], device, lambda _: [_core.taper(name, length, float64)])[0]


def bartlett(M: int) -> Array:
    """A triangle whose ends are 0."""
    return _taper("bartlett", M)


def hanning(M: int) -> Array:
    """A raised cosine whose ends are 0."""
    return _taper("hanning", M)


def hamming(M: int) -> Array:
    """A raised cosine whose ends are 0.08."""
    return _taper("hamming", M)


def blackman(M: int) -> Array:
    """A sum of three cosines."""
    return _taper("blackman", M)


def kaiser(M: int, beta: float) -> Array:
    """A Bessel function, which is narrower for a greater `beta`."""
    length, narrowing = _length(M), to_array(beta, float64)
    return applied_to(("kaiser", length), [narrowing], lambda beta: _core.kaiser(length, beta))
