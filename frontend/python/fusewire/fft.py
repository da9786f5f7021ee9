"""Discrete Fourier transforms of any length: the Array API standard's extension `fft`.

`n` and `s` are the signal's lengths, to which the input is cut or padded with zeros. `norm` names the direction that is
divided by the number of elements, and `"ortho"` divides both by its square root.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from . import _core
from ._array import Array
from ._core import Value
from ._devices import find
from ._dtypes import DTypeLike, float64, to_dtype
from ._history import lazy
from ._numbers import is_exactly, to_extent
from ._operands import array, to_axes, to_axis, to_shape
from ._repeats import applied

# fmt: off
__all__ = [
    "fft", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifftn", "ifftshift", "ihfft", "irfft", "irfftn",
    "rfft", "rfftfreq", "rfftn",
]
# fmt: on

_Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
_Numbers: TypeAlias = Sequence[int] | None


def _transform(name: str, x: Array, axes: list[int], lengths: _Numbers, norm: _Norm) -> Array:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"the norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    if x.dtype.kind == "c" and name in ("rfft", "rfftn", "ihfft"):
        raise TypeError(f"{name} takes a real array, not one of {x.dtype}")
    dtype = float64 if x.dtype.kind in "biu" else x.dtype

    def build(values: list[Value]) -> list[Value]:
        return [_core.fourier(name, values[0].cast(dtype), axes, lengths, norm or "backward")]

    if lengths is not None and not all(type(length) is int for length in lengths):
        return lazy(build([x._value])[0], x._device, x)
    return applied((name, norm, tuple(axes), lengths and tuple(lengths)), [x], x._device, build)[0]


def _along(name: str, x: Array, n: int | None, axis: int, norm: _Norm) -> Array:
    x = array(x)
    return _transform(name, x, [to_axis(axis, x.ndim)], None if n is None else [to_extent(n)], norm)


def _over(name: str, x: Array, s: _Numbers, axes: _Numbers, norm: _Norm) -> Array:
    x = array(x)
    if s is None:
        return _transform(name, x, to_axes(axes, x.ndim), None, norm)
    given = to_shape(s)
    chosen = to_axes(range(-len(given), 0) if axes is None else axes, x.ndim)
    if len(given) != len(chosen):
        raise ValueError(f"the lengths {s} and the axes {axes} differ in number")
    whole = [x.shape[axis] for axis in chosen]
    if name == "irfftn" and whole:
        whole[-1] = 2 * (whole[-1] - 1)
    lengths = [own if is_exactly(length, -1) else length for length, own in zip(given, whole, strict=True)]
    return _transform(name, x, chosen, lengths, norm)


def fft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The transform along one axis."""
    return _along("fft", x, n, axis, norm)


def ifft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The inverse of `fft`."""
    return _along("ifft", x, n, axis, norm)


def fftn(x: Array, /, *, s: _Numbers = None, axes: _Numbers = None, norm: _Norm = "backward") -> Array:
    """`fft` along each of some axes. A length of -1 takes the whole input."""
    return _over("fftn", x, s, axes, norm)


def ifftn(x: Array, /, *, s: _Numbers = None, axes: _Numbers = None, norm: _Norm = "backward") -> Array:
    """The inverse of `fftn`."""
    return _over("ifftn", x, s, axes, norm)


def rfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The first `n // 2 + 1` elements of a real signal's `fft`. The others are their conjugates."""
    return _along("rfft", x, n, axis, norm)


def irfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The inverse of `rfft`. Without `n`, the signal's length is taken to be even."""
    return _along("irfft", x, n, axis, norm)


def rfftn(x: Array, /, *, s: _Numbers = None, axes: _Numbers = None, norm: _Norm = "backward") -> Array:
    """`rfft` along the last of some axes, and `fft` along the others."""
    return _over("rfftn", x, s, axes, norm)


def irfftn(x: Array, /, *, s: _Numbers = None, axes: _Numbers = None, norm: _Norm = "backward") -> Array:
    """The inverse of `rfftn`. On the last axis a length of -1 is `2 * (extent - 1)`, which takes the whole input."""
    return _over("irfftn", x, s, axes, norm)


def hfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The real transform of a signal with Hermitian symmetry, from its first half."""
    return _along("hfft", x, n, axis, norm)


def ihfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The inverse of `hfft`."""
    return _along("ihfft", x, n, axis, norm)


def _frequencies(n: int, d: float, dtype: DTypeLike | None, device: str | None, is_real: bool) -> Array:
    home = find(device)
    spacing = array(d, home)
    wanted = float64 if dtype is None else to_dtype(dtype)
    if wanted.kind in "biuc" or spacing.dtype.kind == "c":
        raise TypeError(f"frequencies are real floats, not {wanted} with a spacing of {spacing.dtype}")
    value = _core.frequencies(to_extent(n), spacing._value.cast(float64), is_real)
    return lazy(value.cast(wanted), home, spacing)


def fftfreq(n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """The frequency of each element of an `fft` of `n` samples that are `d` apart."""
    return _frequencies(n, d, dtype, device, is_real=False)


def rfftfreq(
    n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """As `fftfreq`, for an `rfft`."""
    return _frequencies(n, d, dtype, device, is_real=True)


def _shifted(x: Array, axes: int | _Numbers, is_inverse: bool) -> Array:
    x = array(x)
    return lazy(_core.shift_spectrum(x._value, to_axes(axes, x.ndim), is_inverse), x._device, x)


def fftshift(x: Array, /, *, axes: int | _Numbers = None) -> Array:
    """A spectrum with its frequencies in rising order, so that 0 is in the middle."""
    return _shifted(x, axes, is_inverse=False)


def ifftshift(x: Array, /, *, axes: int | _Numbers = None) -> Array:
    """The inverse of `fftshift`, from which it differs for an odd length."""
    return _shifted(x, axes, is_inverse=True)
