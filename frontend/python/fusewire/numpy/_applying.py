"""Functions that call the program's own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from .._array import Array
from .._devices import Device
from .._dtypes import bool_
from .._manipulation import stack
from .._operands import as_tuple, device_of, to_axis
from .._views import expand_dims, moveaxis
from ._arguments import ArrayLike, to_array
from ._making import zeros_like

__all__ = ["apply_along_axis", "apply_over_axes", "piecewise", "vectorize"]


def apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any
) -> Array:
    """Calls a function on each line along an axis. Its results' axes take the place of that one."""
    x = to_array(arr)
    axis = to_axis(axis, x.ndim)
    lines = moveaxis(x, axis, -1)
    others = lines.shape[:-1]
    if 0 in others:
        raise ValueError(f"the shape {x.shape} has no lines along axis {axis}")
    results = [
        to_array(func1d(lines[index], *args, **kwargs), None, x._device).copy()
        for index in numpy.ndindex(others)
    ]
    first = results[0]
    joined = stack([each.astype(first.dtype, copy=False) for each in results]).reshape(others + first.shape)
    return moveaxis(joined, range(len(others), joined.ndim), range(axis, axis + first.ndim))


def apply_over_axes(
    func: Callable[[Array, int], ArrayLike], a: ArrayLike, axes: int | Sequence[int]
) -> Array:
    """Calls `func(a, axis)` for each axis in turn, and puts that axis back if the function drops it."""
    x = to_array(a)
    for axis in as_tuple(axes):
        result = to_array(func(x, axis := to_axis(axis, x.ndim)))
        if x.ndim - result.ndim not in (0, 1):
            raise ValueError(f"the function gave the shape {result.shape} for {x.shape}")
        x = result if result.ndim == x.ndim else expand_dims(result, axis)
    return x


def piecewise(x: ArrayLike, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    """Where each condition holds, a number or a function of those elements. One more stands for where none holds."""
    x = to_array(x)
    is_one = numpy.ndim(condlist) == 0 if not isinstance(condlist, list | tuple) else False
    if is_one or (x.ndim and not numpy.ndim(condlist[0])):
        condlist = [condlist]
    conditions = [to_array(condition, bool_, x._device) for condition in condlist]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~functools.reduce(Array.__or__, conditions))
    if len(funclist) != len(conditions):
        raise ValueError(f"{len(conditions)} conditions need as many functions, or one more")
    result: Array = zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        if not callable(piece):
            result[condition] = piece
        elif (chosen := x[condition])._elements != 0:
            result[condition] = piece(chosen, *args, **kw)
    return result


def _brought(result: Any, device: Device) -> Any:
    """Strings and objects stay NumPy's."""
    if isinstance(result, tuple):
        return tuple(_brought(each, device) for each in result)
    return to_array(result, None, device) if result.dtype.kind in "biufc" else result


class vectorize:
    """NumPy's loop that calls a Python function for each element, on the host. Its results are Fusewire's arrays."""

    def __init__(self, pyfunc: Callable[..., Any] | None = None, *args: Any, **options: Any) -> None:
        self.pyfunc, self._options = pyfunc, (args, options)
        if pyfunc is not None:
            self._loop = numpy.vectorize(pyfunc, *args, **options)
            functools.update_wrapper(self, pyfunc, updated=())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.pyfunc is None:
            # It was given only options, as a decorator.
            return vectorize(*args, *self._options[0], **self._options[1])
        return _brought(self._loop(*args, **kwargs), device_of([*args, *kwargs.values()]))
