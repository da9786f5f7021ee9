"""Polynomials that fit points by least squares."""

from __future__ import annotations

import warnings
from typing import Any

import numpy

import fusewire

from .. import _statistics
from .._array import Array
from .._core import SMALL
from .._creation import arange, ones_like, zeros_like
from .._dtypes import finfo
from .._elementwise import conj, sqrt, where
from .._history import thread
from .._manipulation import stack
from .._operands import common
from .._views import flip
from ._arguments import ArrayLike, inexact, to_array, to_arrays
from ._checks import is_at_hand

__all__ = ["polyfit", "vander"]

# The sums in a reduced problem are as many as the square of this.
FEW_POWERS = 8

# A matrix, the right-hand side, and the squared residual that no solution changes.
Problem = tuple[Array, Array, Array | int]


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    """A row of `N` powers of each element, from the highest unless `increasing`."""
    values = to_array(x)
    if values.ndim != 1:
        raise ValueError("x must have one axis")
    count = values.shape[0] if N is None else N
    if count < 0:
        raise ValueError(f"there cannot be {count} powers")
    column = values.astype(common([values, values._device.integer], values._device))[:, None]
    powers = _statistics.cumulative_prod(where(arange(count) == 0, 1, column), axis=1)
    return powers if increasing else flip(powers, axis=1).copy()


def _problem(points: Array, values: Array, weights: Array | None, order: int) -> Problem:
    powers = vander(points, order)
    return (powers, values, 0) if weights is None else (powers * weights[:, None], (values.T * weights).T, 0)


def _reduced_problem(points: Array, values: Array, weights: Array | None, order: int) -> Problem:
    """A square problem with the same solution and singular values, in a fused pass for each power.

    It is the modified Gram-Schmidt method, which is as stable as Householder's when the right-hand side goes through it too.
    """
    columns = [ones_like(points) if weights is None else weights]
    for _ in range(order - 1):
        columns.insert(0, columns[0] * points)
    columns.append(values.T if weights is None else values.T * weights)
    rows, sides = [], []
    for done in range(order):
        first = columns[0]
        products = [_statistics.sum(conj(first) * column, axis=-1) for column in columns]
        square = where(products[0] == 0, 1, products[0])
        columns = [
            column - (product / square)[..., None] * first
            for column, product in zip(columns[1:], products[1:], strict=True)
        ]
        *row, side = (product / sqrt(square) for product in products)
        rows.append(stack([zeros_like(square)] * done + row))
        sides.append(side)
    return stack(rows), stack(sides), _statistics.sum(abs(columns[0]) ** 2, axis=-1)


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
    is_tall = order <= FEW_POWERS and len(points) > SMALL
    powers, values, unfitted = (_reduced_problem if is_tall else _problem)(points, values, weights, order)
    # Columns of one length make the problem far better conditioned.
    scale = sqrt(_statistics.sum(abs(powers) ** 2, axis=0))
    powers = powers / scale
    solution, residuals, rank, singular_values = fusewire.linalg.lstsq(powers, values, rcond)
    coefficients, residuals = (solution.T / scale).T, (residuals + unfitted).ravel()
    if full:
        has_residuals = len(points) > order and (thread.period.traces or rank == order)
        return (
            coefficients,
            residuals if has_residuals else residuals[:0],
            rank.astype("i4"),
            singular_values,
            rcond,
        )
    if is_at_hand(rank) and rank != order:
        warnings.warn("the fit may be poorly conditioned", numpy.exceptions.RankWarning, stacklevel=2)
    if not cov:
        return coefficients
    unscaled = fusewire.linalg.inv(powers.T @ powers) / (scale[:, None] * scale)
    unscaled = unscaled if values.ndim == 1 else unscaled[:, :, None]
    if cov == "unscaled":
        return coefficients, unscaled
    if len(points) <= order:
        raise ValueError("a scaled covariance needs more points than coefficients")
    return coefficients, unscaled * (residuals / (len(points) - order))
