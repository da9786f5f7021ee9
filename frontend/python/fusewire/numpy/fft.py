"""`numpy.fft`: discrete Fourier transforms of any length, as in `fusewire.fft`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from .. import fft as _standard
from .._array import Array
from ._absent import absent
from ._arguments import ArrayLike, Out, into, to_array

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip


def _along(transform: Callable[..., Array]) -> Callable[..., Array]:
    def function(
        a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Out = None
    ) -> Array:
        return into(out, transform(to_array(a), n=n, axis=axis, norm=norm))

    function.__name__ = function.__qualname__ = transform.__name__
    function.__doc__ = transform.__doc__
    return function


def _over(transform: Callable[..., Array], usual: Sequence[int] | None = None) -> Callable[..., Array]:
    def function(
        a: ArrayLike,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = usual,
        norm: str | None = None,
        out: Out = None,
    ) -> Array:
        return into(out, transform(to_array(a), s=s, axes=axes, norm=norm))

    name = transform.__name__
    function.__name__ = function.__qualname__ = name if usual is None else f"{name[:-1]}2"
    function.__doc__ = transform.__doc__ if usual is None else f"`{name}`, by default over the last two axes."
    return function


fft, ifft, rfft, irfft = (
    _along(_standard.fft),
    _along(_standard.ifft),
    _along(_standard.rfft),
    _along(_standard.irfft),
)
hfft, ihfft = _along(_standard.hfft), _along(_standard.ihfft)
fftn, fft2 = _over(_standard.fftn), _over(_standard.fftn, (-2, -1))
ifftn, ifft2 = _over(_standard.ifftn), _over(_standard.ifftn, (-2, -1))
rfftn, rfft2 = _over(_standard.rfftn), _over(_standard.rfftn, (-2, -1))
irfftn, irfft2 = _over(_standard.irfftn), _over(_standard.irfftn, (-2, -1))


def fftfreq(n: int, d: Any = 1.0, device: str | None = None) -> Array:
    """The frequency of each element of an `fft` of `n` samples that are `d` apart."""
    return _standard.fftfreq(n, d=d, device=device)


def rfftfreq(n: int, d: Any = 1.0, device: str | None = None) -> Array:
    """As `fftfreq`, for an `rfft`."""
    return _standard.rfftfreq(n, d=d, device=device)


def fftshift(x: ArrayLike, axes: int | Sequence[int] | None = None) -> Array:
    """A spectrum with its frequencies in rising order, so that 0 is in the middle."""
    return _standard.fftshift(to_array(x), axes=axes)


def ifftshift(x: ArrayLike, axes: int | Sequence[int] | None = None) -> Array:
    """The inverse of `fftshift`."""
    return _standard.ifftshift(to_array(x), axes=axes)


def __getattr__(name: str) -> Any:
    raise absent(numpy.fft, name)
