"""Functions of each element that are not ufuncs, and comparisons of whole arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy

from .. import _complex, _elementwise, _methods, _special
from .._array import Array
from .._core import binary_now
from .._counters import is_number
from .._dtypes import INEXACT, finfo
from .._numbers import is_in_python, plain
from .._views import broadcast_shapes
from ._arguments import ArrayLike, Out, inexact, into, to_array, to_arrays, to_operands, truth
from ._labelled import handing_over
from ._types import ndarray

__all__ = [
    "allclose", "angle", "around", "array_equal", "array_equiv", "clip", "fix", "i0", "imag", "isclose", "iscomplex",
    "isneginf", "isposinf", "isreal", "nan_to_num", "real", "real_if_close", "round", "sinc",
]  # fmt: skip


@handing_over
def clip(
    a: ArrayLike,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
    out: Out = None,
    *,
    min: ArrayLike = None,
    max: ArrayLike = None,
) -> Array:
    """Each element brought between two bounds, of which either may be `None`."""
    if min is not None or max is not None:
        if a_min is not None or a_max is not None:
            raise ValueError("the bounds are `a_min` and `a_max`, or `min` and `max`, but not both")
        a_min, a_max = min, max
    raised = binary_now("maximum", a, a_min) if out is None and type(a) is Array else None
    if raised is not None and (small := binary_now("minimum", raised, a_max)) is not None:
        return small
    return _methods.clip(to_array(a), a_min, a_max, out)


@handing_over
def round(a: ArrayLike, decimals: int = 0, out: Out = None) -> Any:
    """Rounds to some decimal places, half to even."""
    if out is None and is_in_python(a):
        return numpy.round(plain(a), decimals)
    return _methods.round(to_array(a), decimals, out)


around = round


def fix(x: ArrayLike, out: Out = None) -> Array:
    """Rounds towards zero."""
    return into(out, _elementwise.trunc(to_array(x)))


def sinc(x: ArrayLike) -> Array:
    """`sin(pi * x) / (pi * x)`, and 1 at 0."""
    return _special.sinc(to_array(x))


def i0(x: ArrayLike) -> Array:
    """The modified Bessel function of the first kind and of order 0."""
    return _special.i0(to_array(x))


def real(val: ArrayLike) -> Any:
    """The real part, as a view."""
    return val.real if is_in_python(val) else _complex.real(to_array(val))


def imag(val: ArrayLike) -> Any:
    """The imaginary part, as a view."""
    return val.imag if is_in_python(val) else _complex.imag(to_array(val))


def angle(z: ArrayLike, deg: bool = False) -> Array:
    """The angle from the positive real axis."""
    return _complex.angle(to_array(z), deg=deg)


def iscomplex(x: ArrayLike) -> Array:
    """Where the imaginary part is not 0."""
    return _complex.imag(to_array(x)) != 0


def isreal(x: ArrayLike) -> Array:
    """Where the imaginary part is 0."""
    return _complex.imag(to_array(x)) == 0


def real_if_close(a: ArrayLike, tol: float = 100) -> Array:
    """The real part, if every imaginary part is under `tol`. Above 1, that counts in units of the type's precision."""
    x = to_array(a)
    if x.dtype.kind != "c":
        return x
    return x.real if (abs(x.imag) < (tol * finfo(x).eps if tol > 1 else tol)).all() else x


def isposinf(x: ArrayLike, out: Out = None) -> Array:
    """Where the element is +∞."""
    x = to_array(x)
    return into(out, _elementwise.isinf(x) & (x > 0))


def isneginf(x: ArrayLike, out: Out = None) -> Array:
    """Where the element is -∞."""
    x = to_array(x)
    return into(out, _elementwise.isinf(x) & (x < 0))


def _finite(x: Array, nan: Any, posinf: Any, neginf: Any) -> Array:
    limits = finfo(x)
    high, low, nan = (
        to_array(default if given is None else given, x.dtype, x._device)
        for given, default in ((posinf, limits.max), (neginf, limits.min), (nan, 0.0))
    )
    bounded = _elementwise.where(_elementwise.isinf(x), _elementwise.where(x > 0, high, low), x)
    return _elementwise.where(_elementwise.isnan(x), nan, bounded)._as_scalar(True)


def nan_to_num(
    x: ArrayLike, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    """Replaces NaN and the infinities, by default with 0 and the largest floats. Without `copy`, it does so in place."""
    given = to_array(x)
    if given.dtype.kind == "c":
        re, im = (_finite(part, nan, posinf, neginf) for part in (given.real, given.imag))
        result = _complex.from_parts(re, im)
    else:
        result = _finite(given, nan, posinf, neginf) if given.dtype.kind in INEXACT else given.copy()
    return result if copy or not isinstance(x, ndarray) else into(x, result)


def isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> Array:
    """Where `abs(a - b) <= atol + rtol * abs(b)`, or they are the same infinity."""
    x, y, rtol, atol = to_operands(a, b, rtol, atol)
    y = y * 1.0 if is_number(y) else inexact(y)
    x = to_array(x) if is_number(x) and is_number(y) else x
    is_finite = abs(y) < math.inf
    close = ((abs(x - y) <= atol + rtol * abs(y)) & is_finite) | (x == y)
    return close | ((x != x) & (y != y)) if equal_nan else close  # type: ignore[no-any-return]  # noqa: PLR0124


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> Any:
    """Whether `isclose` holds throughout."""
    return truth(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Any:
    """Whether they have the same shape and the same elements."""
    if a1 is None or a2 is None:
        return a1 is a2
    a, b = to_arrays(a1, a2)
    if a.shape != b.shape:
        return False
    return truth(((a == b) | (_elementwise.isnan(a) & _elementwise.isnan(b)) if equal_nan else a == b).all())


def array_equiv(a1: ArrayLike, a2: ArrayLike) -> Any:
    """Whether they broadcast to one shape, and then have the same elements."""
    a, b = to_arrays(a1, a2)
    try:
        broadcast_shapes(a.shape, b.shape)
    except ValueError:
        return False
    return truth((a == b).all())
