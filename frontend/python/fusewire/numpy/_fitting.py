"""Polynomials that fit points by least squares."""

from __future__ import annotations

import operator
import warnings
from typing import Any

import numpy

from .. import _core
from .._array import Array
from .._core import Value
from .._dtypes import finfo, float64, int64
from .._history import check_now, thread
from .._operands import common
from .._repeats import applied, applied_to
from ._arguments import ArrayLike, inexact, to_array, to_arrays
from ._checks import is_at_hand

__all__ = ["polyfit", "vander"]


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    """A row of `N` powers of each element, from the highest unless `increasing`."""
    values = to_array(x)
    if values.ndim != 1:
        raise ValueError("x must have one axis")
    count = operator.index(values.shape[0] if N is None else N)
    if count < 0:
        raise ValueError(f"there cannot be {count} powers")

    def build(points: Value) -> Value:
        dtype = common([values, int64])
        (powers,) = _core.linear_algebra("vandermonde", [points.cast(dtype)], [count])
        return powers.along("reverse", 1) if increasing else powers

    return applied_to(("vander", count, bool(increasing)), [values], build)


def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike = None,
    cov: bool | str = False,
) -> Any:
    """The polynomial of a degree that fits the points by least squares, for `y` or for each of its columns."""
    order, (points, values) = int(deg) + 1, map(inexact, to_arrays(x, y))
    if order < 1:
        raise ValueError("the degree cannot be negative")
    if points.ndim != 1 or points.size == 0 or values.ndim not in (1, 2) or len(points) != len(values):
        raise TypeError(f"points of shape {points.shape} cannot be fitted to values of shape {values.shape}")
    rcond = len(points) * finfo(points.dtype).eps if rcond is None else rcond
    weights = None if w is None else inexact(to_array(w, None, points._device))
    if weights is not None and weights.shape != points.shape:
        raise TypeError(f"the weights have the shape {weights.shape}, and the points {points.shape}")
    device, given = points._device, [points, values, *([] if weights is None else [weights])]
    has_covariance = bool(cov) and not full

    def build(operands: list[Value]) -> list[Value]:
        dtype = common([*given, float64])
        results = _core.polyfit(order - 1, operands[0], *(operand.cast(dtype) for operand in operands[1:]))
        return results if has_covariance else results[:-1]

    fit = applied(
        ("polyfit", order, has_covariance), [to_array(rcond, float64, device), *given], device, build
    )
    check_now(fit)
    coefficients, residuals, rank, singular_values = fit[0], fit[1].ravel(), fit[2], fit[3]
    if full:
        has_residuals = len(points) > order and (thread.period.traces or rank == order)
        return (
            coefficients,
            residuals if has_residuals else residuals[:0],
            rank,
            singular_values,
            rcond,
        )
    if is_at_hand(rank) and rank != order:
        warnings.warn("the fit may be poorly conditioned", numpy.exceptions.RankWarning, stacklevel=2)
    if not cov:
        return coefficients
    unscaled = fit[4] if values.ndim == 1 else fit[4][:, :, None]
    if cov == "unscaled":
        return coefficients, unscaled
    if len(points) <= order:
        raise ValueError("a scaled covariance needs more points than coefficients")
    return coefficients, unscaled * (residuals / (len(points) - order))
