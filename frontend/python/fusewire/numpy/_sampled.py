"""Functions that are known at sample points: interpolation, derivatives, integrals and phases."""

from __future__ import annotations

import math
from typing import Any

import numpy

from .. import _core
from .._array import Array
from .._complex import imag, real
from .._core import Value
from .._dtypes import DType, complex128, float64, widened
from .._elementwise import where
from .._history import lazy
from .._manipulation import concat
from .._operands import Axes, common, number_array, to_axes, to_axis, to_value
from .._repeats import applied_to
from .._searching import argsort
from ._arguments import ArrayLike, inexact, to_array, to_arrays, to_operands

__all__ = ["ediff1d", "gradient", "interp", "trapezoid", "unwrap"]


def _periodic(points: Array, values: Array, period: Any) -> tuple[Array, Array]:
    """One period in order, and a sample beyond each of its ends."""
    points = points % period
    order = argsort(points)
    points, values = points[order], values[order]
    return concat([points[-1:] - period, points, points[:1] + period]), concat(
        [values[-1:], values, values[:1]]
    )


def _line(at: Array, points: Array, values: Array) -> Array:
    parts = [real(values), imag(values)] if values.dtype.kind == "c" else [values]
    first, *second = (_core.interpolate(at._value, points._value, part._value) for part in parts)
    return lazy(first.binary("complex", second[0]) if second else first, at._device, at, points, values)


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike = None,
    right: ArrayLike = None,
    period: ArrayLike = None,
) -> Array:
    """At `x`, the broken line through the values `fp` at the rising points `xp`."""
    at, points, values = to_arrays(x, xp, fp)
    device = at._device
    at, points = (each.astype(float64, copy=False) for each in (at, points))
    values = values.astype(complex128 if values.dtype.kind == "c" else float64, copy=False)
    if points.ndim != 1 or values.ndim != 1:
        raise ValueError("the points and their values must have one axis")
    if period is not None:
        if period == 0:
            raise ValueError("the period must not be 0")
        if points.shape != values.shape:
            raise ValueError(f"there are {points.size} points, and {values.size} values")
        at, (points, values), left, right = (
            at % abs(period),
            _periodic(points, values, abs(period)),
            None,
            None,
        )
    line = _core.interpolate_now([at, points, values])
    line = _line(at, points, values) if line is None else line
    if left is not None:
        line = where(at < points[0], to_array(left, line.dtype, device), line)[()]
    if right is not None:
        line = where(at > points[-1], to_array(right, line.dtype, device), line)[()]
    return line


def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """The derivative along each of some axes, by central differences. Each may have a spacing, or coordinates."""
    x = to_array(f)
    if x.dtype.kind == "b":
        raise TypeError("bools have no differences; convert them first")
    x, axes = inexact(x), to_axes(axis, x.ndim)
    spacings = [to_array(spacing, None, x._device) for spacing in varargs or [1.0]]
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"{len(axes)} axes cannot have {len(spacings)} spacings")
    if edge_order > 2:
        raise ValueError("edge_order cannot be greater than 2")

    def derivative(axis: int, spacing: Array) -> Array:
        # Coordinates keep their precision, since their differences cancel.
        working = widened(common([x, inexact(spacing)]) if spacing.ndim else x.dtype)
        value = _core.gradient(to_value(x, working), axis, to_value(spacing, working), edge_order != 1)
        return lazy(value.cast(x.dtype), x._device, x, spacing)

    derivatives = tuple(map(derivative, axes, spacings))
    return derivatives[0] if len(derivatives) == 1 else derivatives


def _typed(given: Any, dtype: DType, companion: Array) -> Array:
    """A number gets the type, and an array keeps its own."""
    return given if type(given) is Array else number_array(given, dtype, companion._device)


def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Array:
    """The integral along an axis by the trapezoidal rule, at the coordinates `x` or with the spacing `dx`."""
    values = to_array(y)
    device, has_coordinates, is_weak = values._device, x is not None, x is None and type(dx) is float
    if is_weak:
        spacing = number_array(dx, float64, device)
    else:
        values, given = to_operands(values, dx) if x is None else to_arrays(values, x)
        spacing = _typed(given, common([values, given, 0.5]), values) if x is None else given

    # Whatever is done here is not done again for small work that repeats.
    def build(samples: Value, steps: Value) -> Value:
        to_axis(axis, values.ndim)
        dtype = common([values, dx if is_weak else spacing, 0.5])
        return _core.trapezoid(
            samples.cast(dtype), axis, steps if has_coordinates else steps.cast(dtype), has_coordinates
        )

    return applied_to(("trapezoid", axis, has_coordinates, is_weak), [values, spacing], build)


def ediff1d(ary: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> Array:
    """The differences of neighbouring elements in row-major order, with more elements at the ends."""
    x = to_array(ary).ravel()

    def end(given: ArrayLike) -> list[Array]:
        if given is None:
            return []
        part = to_array(given, None, x._device)
        if not numpy.can_cast(part.dtype, x.dtype, "same_kind"):
            raise TypeError(f"an end of {part.dtype} cannot join differences of {x.dtype}")
        return [part.ravel().astype(x.dtype)]

    parts = [*end(to_begin), x[1:] - x[:-1], *end(to_end)]
    return concat(parts) if len(parts) > 1 else parts[0]


def unwrap(p: ArrayLike, discont: ArrayLike = None, axis: int = -1, *, period: ArrayLike = math.tau) -> Array:
    """Adds whole periods, so that no step along an axis is greater than `discont`, or than half a period."""
    phases, period, *least = to_operands(to_array(p), period, *([] if discont is None else [discont]))
    dtype, along = common([phases, period]), to_axis(axis, phases.ndim)
    limits = [_typed(limit, common([dtype, limit]), phases) for limit in least]

    def build(phases: Value, period: Value, *limits: Value) -> Value:
        least = (limit.cast(numpy.promote_types(dtype, limit.dtype)) for limit in limits)
        return _core.unwrap_phases(along, phases.cast(dtype), period.cast(dtype), *least)

    return applied_to(("unwrap", along, dtype), [phases, _typed(period, dtype, phases), *limits], build)
