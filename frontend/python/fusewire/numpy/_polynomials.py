"""Polynomials, whose coefficients are from the highest power."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy

import fusewire

from .. import _core, _statistics
from .._array import Array
from .._complex import imag, real
from .._contractions import convolve
from .._core import Value
from .._creation import arange, eye, ones, zeros, zeros_like
from .._dtypes import float64, int64
from .._elementwise import conj
from .._history import thread
from .._manipulation import concat
from .._operands import common, number_array
from .._repeats import applied_to
from .._searching import nonzero, sort
from .._views import broadcast_to, reshape
from ._arguments import ArrayLike, inexact, to_array, to_arrays

__all__ = [
    "poly",
    "poly1d",
    "polyadd",
    "polyder",
    "polydiv",
    "polyint",
    "polymul",
    "polysub",
    "polyval",
    "roots",
]


def _vectors(*given: ArrayLike) -> list[Array]:
    arrays = to_arrays(*(each.coeffs if isinstance(each, poly1d) else each for each in given))
    return [x if x.ndim else reshape(x, (1,)) for x in arrays]


def _like(coefficients: Array, *given: ArrayLike) -> Any:
    return poly1d(coefficients) if any(isinstance(each, poly1d) for each in given) else coefficients


def _trimmed(coefficients: Array) -> Array:
    """Without its leading zeros. Traced code cannot look for them, and keeps them."""
    if coefficients.ndim != 1:
        raise ValueError("a polynomial's coefficients must have one axis")
    if thread.period.traces:
        return coefficients
    (places,) = nonzero(coefficients)
    return coefficients[int(places[0]) :] if places.size else zeros(1, dtype=coefficients.dtype)


def _without_zero_imaginary(x: Array) -> Array:
    return x if x.dtype.kind != "c" or thread.period.traces or _statistics.any(imag(x)) else real(x).copy()


def polyval(p: ArrayLike, x: ArrayLike) -> Any:
    """The polynomial at each element, by Horner's rule."""
    if isinstance(x, poly1d):
        return functools.reduce(lambda total, term: total * x + term, _vectors(p)[0], poly1d(0))
    given = p.coeffs if isinstance(p, poly1d) else p
    if type(given) is Array and type(x) is float:
        coefficients, at = given, number_array(x, float64, given._device)
    else:
        coefficients, at = to_arrays(given, x)
    if not coefficients.ndim:
        raise TypeError("a polynomial's coefficients must have an axis")

    def build(*values: Value) -> Value:
        dtype = common([coefficients, at])
        working = int64 if dtype.kind == "b" else dtype
        return _core.linear_algebra("polyval", [value.cast(working) for value in values], [])[0].cast(dtype)

    return applied_to("polyval", [coefficients, at], build)


def roots(p: ArrayLike) -> Array:
    """The roots, as the eigenvalues of the companion matrix. They are real if all can be."""
    (coefficients,) = _vectors(p)
    if coefficients.ndim != 1:
        raise ValueError("a polynomial's coefficients must have one axis")
    places = nonzero(coefficients)[0].tolist()
    at_zero = len(coefficients) - 1 - places[-1] if places else 0
    if len(places) < 2:
        return zeros(at_zero)
    kept = inexact(coefficients[places[0] : places[-1] + 1])
    companion = concat([-kept[None, 1:] / kept[0], eye(len(kept) - 2, len(kept) - 1, dtype=kept.dtype)])
    found = fusewire.linalg.eigvals(companion)
    found = found if kept.dtype.kind == "c" else _without_zero_imaginary(found)
    return concat([found, zeros(at_zero, dtype=found.dtype)])


def poly(seq_of_zeros: ArrayLike) -> Any:
    """The polynomial that starts with 1 and has these roots, or a square matrix's characteristic one."""
    (given,) = _vectors(seq_of_zeros)
    if given.ndim == 2 and given.shape[0] == given.shape[1] != 0:
        given = (
            fusewire.linalg.eigvals(given)
            if given.dtype.kind == "c"
            else _without_zero_imaginary(fusewire.linalg.eigvals(inexact(given)))
        )
    elif given.ndim != 1:
        raise ValueError("poly takes a vector of roots, or a square matrix that is not empty")
    if given.size == 0:
        return 1.0
    given = inexact(given)
    product, zero = ones(1, dtype=given.dtype), zeros(1, dtype=given.dtype)
    for root in given:
        product = concat([product, zero]) - root * concat([zero, product])
    is_real = (
        given.dtype.kind == "c"
        and not thread.period.traces
        and _statistics.all(sort(given) == sort(conj(given)))
    )
    return real(product).copy() if is_real else product


def _aligned(a1: ArrayLike, a2: ArrayLike) -> list[Array]:
    given = _vectors(a1, a2)
    length = max(map(len, given))
    return [concat([zeros(length - len(x), dtype=x.dtype), x]) if len(x) < length else x for x in given]


def polyadd(a1: ArrayLike, a2: ArrayLike) -> Any:
    """The sum of two polynomials."""
    first, second = _aligned(a1, a2)
    return _like(first + second, a1, a2)


def polysub(a1: ArrayLike, a2: ArrayLike) -> Any:
    """The difference of two polynomials."""
    first, second = _aligned(a1, a2)
    return _like(first - second, a1, a2)


def polymul(a1: ArrayLike, a2: ArrayLike) -> Any:
    """The product of two polynomials."""
    first, second = map(_trimmed, _vectors(a1, a2))
    return _like(convolve(first, second), a1, a2)


def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[Any, Any]:
    """The quotient and the remainder of two polynomials."""
    dividend, divisor = map(inexact, _vectors(u, v))
    rest = dividend.astype(common([dividend, divisor]))
    steps, scale = len(dividend) - len(divisor) + 1, 1 / divisor[0]
    quotient = zeros_like(broadcast_to(rest[0], (max(steps, 1),)))
    for step in range(steps):
        quotient[step] = scale * rest[step]
        rest[step : step + len(divisor)] -= quotient[step] * divisor
    while len(rest) > 1 and not thread.period.traces and abs(rest[0]) <= 1e-8:
        rest = rest[1:]
    return _like(quotient, u, v), _like(rest, u, v)


def polyder(p: ArrayLike, m: int = 1) -> Any:
    """The `m`th derivative."""
    if int(m) < 0:
        raise ValueError("the order of a derivative cannot be negative; see `polyint`")
    (coefficients,) = _vectors(p)
    for _ in range(int(m)):
        coefficients = coefficients[:-1] * arange(len(coefficients) - 1, 0, -1)
    return _like(coefficients, p)


def polyint(p: ArrayLike, m: int = 1, k: ArrayLike = None) -> Any:
    """The `m`th integral. `k` is the constant of each integration, or of all."""
    if int(m) < 0:
        raise ValueError("the order of an integral cannot be negative; see `polyder`")
    coefficients, constants = _vectors(p, 0.0 if k is None else k)
    if len(constants) != 1 and len(constants) < int(m):
        raise ValueError(f"k must be one number, or have at least {m}")
    for step in range(int(m)):
        constant = constants[step % len(constants), None]
        coefficients = concat([coefficients / arange(len(coefficients), 0, -1), constant])
    return _like(coefficients, p)


def _operator(
    function: Callable[[Any, Any], Any], is_reflected: bool = False
) -> Callable[[poly1d, Any], Any]:
    return lambda self, other: function(other, self) if is_reflected else function(self, other)


class poly1d:
    """A polynomial that can be called, and has arithmetic. With `r`, it is made from its roots."""

    __hash__ = None  # type: ignore[assignment]
    __array_ufunc__ = None

    def __init__(self, c_or_r: ArrayLike, r: bool = False, variable: str | None = None) -> None:
        self.coeffs: Array = _trimmed(_vectors(poly(c_or_r) if r else c_or_r)[0])
        self.variable: str = variable or (c_or_r.variable if isinstance(c_or_r, poly1d) else "x")

    c = coef = coefficients = property(lambda self: self.coeffs)
    o = order = property(lambda self: len(self.coeffs) - 1)
    r = roots = property(lambda self: roots(self.coeffs))

    __add__, __radd__ = _operator(polyadd), _operator(polyadd, is_reflected=True)
    __sub__, __rsub__ = _operator(polysub), _operator(polysub, is_reflected=True)
    __mul__, __rmul__ = _operator(polymul), _operator(polymul, is_reflected=True)

    def __call__(self, val: ArrayLike) -> Any:
        return polyval(self.coeffs, val)

    def __neg__(self) -> poly1d:
        return poly1d(-self.coeffs)

    def __pos__(self) -> poly1d:
        return self

    def __truediv__(self, other: ArrayLike) -> Any:
        is_number = not isinstance(other, poly1d) and not to_array(other).ndim
        return poly1d(self.coeffs / other) if is_number else polydiv(self, other)

    def __rtruediv__(self, other: ArrayLike) -> Any:
        return polydiv(other, self) if to_array(other).ndim else poly1d(other / self.coeffs)

    def __pow__(self, exponent: int) -> poly1d:
        if int(exponent) != exponent or exponent < 0:
            raise ValueError("a polynomial's power must be a whole number that is not negative")
        power = poly1d([1])
        for _ in range(int(exponent)):
            power = polymul(self, power)
        return power

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, poly1d):
            return NotImplemented
        return len(self) == len(other) and bool(_statistics.all(self.coeffs == other.coeffs))

    def __len__(self) -> int:
        return len(self.coeffs) - 1

    def __iter__(self) -> Iterator[Array]:
        return iter(self.coeffs)

    def __getitem__(self, power: int) -> Array:
        return (
            self.coeffs[len(self) - power]
            if 0 <= power <= len(self)
            else zeros((), dtype=self.coeffs.dtype)[()]
        )

    def __setitem__(self, power: int, value: ArrayLike) -> None:
        if power < 0:
            raise ValueError("a polynomial has no negative powers")
        self.coeffs = _aligned(self.coeffs, zeros(power + 1))[0]
        self.coeffs[len(self) - power] = value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray[Any, Any]:
        return numpy.asarray(self.coeffs, dtype, copy=copy)

    def __repr__(self) -> str:
        return repr(numpy.poly1d(numpy.asarray(self)))

    def __str__(self) -> str:
        return str(numpy.poly1d(numpy.asarray(self), variable=self.variable))

    def deriv(self, m: int = 1) -> poly1d:
        """As `polyder`."""
        return poly1d(polyder(self.coeffs, m))

    def integ(self, m: int = 1, k: ArrayLike = 0) -> poly1d:
        """As `polyint`."""
        return poly1d(polyint(self.coeffs, m, k))
