"""Weighted means, ranges and covariances."""

from __future__ import annotations

import functools
import operator
from typing import Any

from .. import _core, _statistics
from .._array import Array
from .._core import Value
from .._dtypes import DTypeLike, float64
from .._elementwise import round as rounded
from .._manipulation import concat
from .._numbers import is_exactly, number_value
from .._operands import Axes, common, number_array, to_axes
from .._repeats import applied_to
from .._views import broadcast_to, permute_dims, reshape
from ._arguments import ArrayLike, Out, into, to_array, to_arrays, to_dtype
from ._checks import checked, is_at_hand

__all__ = ["average", "corrcoef", "cov", "ptp"]


def ptp(a: ArrayLike, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Array:
    """The greatest element along some axes, less the least."""
    x = to_array(a)
    greatest, least = (find(x, axis=axis, keepdims=keepdims) for find in (_statistics.max, _statistics.min))
    return into(out, greatest - least)


def aligned_weights(weights: Array, x: Array, axis: Axes) -> Array:
    """Weights for all of `x`, or for some of its axes, in a shape that broadcasts to it."""
    if weights.shape == x.shape:
        return weights
    if axis is None:
        raise TypeError("an axis must be given when the shapes of the array and the weights differ")
    axes = to_axes(axis, x.ndim)
    if weights.shape != tuple(x.shape[each] for each in axes):
        raise ValueError(
            f"weights of shape {weights.shape} do not suit the axes {axis} of the shape {x.shape}"
        )
    in_order = permute_dims(weights, sorted(range(len(axes)), key=axes.__getitem__))
    return reshape(in_order, [extent if each in axes else 1 for each, extent in enumerate(x.shape)])


def _unless_weightless(x: Array, total: Array) -> Array:
    rule = "the weights sum to zero, so they cannot be normalised"
    if is_at_hand(total) and _statistics.any(total == 0):
        raise ZeroDivisionError(rule)
    return checked(x, total != 0, rule)


def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean along some axes, and with `returned` also the sum of the weights."""
    if weights is None:
        x = to_array(a)
        mean = _statistics.mean(x, axis=axis, keepdims=keepdims)
        total = to_array(x.size / mean.size, mean.dtype, x._device) if returned else mean
    else:
        x, given = to_arrays(a, weights)
        dtype = common([x, given, *([float64] if x.dtype.kind in "biu" else [])])
        given = aligned_weights(given, x, axis).astype(dtype, copy=False)
        total = _statistics.sum(given, axis=axis, keepdims=keepdims)
        mean = _statistics.sum(x * given, axis=axis, keepdims=keepdims) / _unless_weightless(total, total)
    return (mean, broadcast_to(total, mean.shape).copy()[()]) if returned else mean


def _variables(given: Array, name: str, rowvar: bool) -> Array:
    """A row for each."""
    if given.ndim > 2:
        raise ValueError(f"{name} has more than 2 axes")
    return reshape(given, (1, given.size)) if given.ndim < 2 else given if rowvar else given.T


def _rows(m: ArrayLike, y: ArrayLike, rowvar: bool, dtype: DTypeLike | None) -> Array:
    """The variables of both arrays, in the type of their covariances."""
    given = to_arrays(m) if y is None else to_arrays(m, y)
    wanted = common([*given, float64]) if dtype is None else to_dtype(dtype)
    parts = [_variables(given[0], "m", rowvar)]
    if is_exactly(parts[0].shape[0], 0):
        return parts[0].astype(float64)
    # NumPy does not transpose a second array that has one row.
    parts += [_variables(x, "y", rowvar or x.shape[:1] == (1,)) for x in given[1:]]
    return (parts[0] if y is None else concat(parts)).astype(wanted, copy=False)


def _squeezed(pairs: Array) -> Array:
    return reshape(pairs, ()) if is_exactly(pairs.shape[0], 1) else pairs


def _observation_weights(given: ArrayLike, name: str, rows: Array) -> Array:
    weights = to_array(given, float64, rows._device)
    if name == "fweights" and is_at_hand(weights) and _statistics.any(weights != rounded(weights)):
        raise TypeError("fweights must be integers")
    if weights.shape != rows.shape[1:]:
        raise RuntimeError(f"{name} must have one element for each of {rows.shape[1]} samples")
    if name == "fweights":
        weights = checked(weights, weights == rounded(weights), "fweights must be integers")
    return checked(weights, ~(weights < 0), f"{name} cannot be negative")


def cov(
    m: ArrayLike,
    y: ArrayLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike = None,
    aweights: ArrayLike = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """The covariance of each pair of variables, which are rows unless `rowvar` is false."""
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be an integer")
    rows = _rows(m, y, rowvar, dtype)
    device = rows._device
    lost = int(not bias if ddof is None else ddof)
    if fweights is None and aweights is None:
        return _squeezed(
            applied_to(
                ("cov", lost),
                [rows],
                lambda rows: _core.covariance(rows, None, None, number_value(lost, float64)),
            )
        )
    given = {"fweights": fweights, "aweights": aweights}
    weights = {
        name: _observation_weights(each, name, rows) for name, each in given.items() if each is not None
    }
    rows = rows.astype(common([rows, float64]), copy=False)
    total = _statistics.sum(functools.reduce(operator.mul, weights.values()))
    correction = _unless_weightless(number_array(lost, float64, device), total)

    def build(rows: Value, lost: Value, *columns: Value) -> Value:
        named = dict(zip(weights, columns, strict=True))
        return _core.covariance(rows, named.get("fweights"), named.get("aweights"), lost)

    return _squeezed(applied_to(("weighted cov", *weights), [rows, correction, *weights.values()], build))


def corrcoef(
    x: ArrayLike, y: ArrayLike = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Array:
    """Pearson's correlation of each pair of variables, which are as for `cov`."""
    ratios = _squeezed(applied_to("corrcoef", [_rows(x, y, rowvar, dtype)], _core.correlation_matrix))
    return ratios if ratios.ndim else ratios[()]
