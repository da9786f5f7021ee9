"""Functions that change an array in place. It may be NumPy's."""

from __future__ import annotations

from typing import Any

from .. import _elementwise
from .._array import Array
from .._counters import is_number
from .._creation import counting
from .._dtypes import bool_, check_cast
from .._memory import cycled, flattened
from .._operands import common, to_axis
from ._arguments import ArrayLike, to_array, writing
from ._checks import checked
from ._grids import indices as grid
from ._selecting import to_indices

__all__ = ["copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"]


def copyto(dst: Any, src: ArrayLike, casting: Any = "same_kind", where: ArrayLike = True) -> None:
    """Assigns `src` to all of `dst`, or to where a mask is true."""
    with writing(dst) as x:
        values = to_array(src, common([x, src]) if is_number(src) else None, x._device)
        check_cast(values.dtype, x.dtype, casting)
        values = values.astype(x.dtype, copy=False)
        x[...] = values if where is True else _elementwise.where(to_array(where, bool_, x._device), values, x)


def put(a: Any, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Assigns values, repeated if they are too few, to some places in row-major order. `mode` is as for `take`."""
    with writing(a) as x:
        x.flat[to_indices(to_array(ind, None, x._device).ravel(), x, x.size, mode)] = v


def put_along_axis(arr: Any, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """In each line along an axis, assigns to the elements that the same line of `indices` names."""
    with writing(arr) as x:
        picks = to_array(indices, None, x._device)
        if picks.dtype.kind not in "iu":
            raise IndexError(f"the indices must be integers, not {picks.dtype}")
        if picks.ndim != (1 if axis is None else x.ndim):
            raise ValueError(
                f"indices of the shape {picks.shape} do not suit the shape {x.shape} and the axis {axis}"
            )
        if axis is None:
            with flattened(x) as vector:
                vector[picks] = values
        else:
            key = list(grid(x.shape, sparse=True))
            key[to_axis(axis, x.ndim)] = picks
            x[tuple(key)] = values


def _mask(x: Array, given: ArrayLike) -> Array:
    if (mask := to_array(given, bool_, x._device)).size != x.size:
        raise ValueError(f"a mask of the shape {mask.shape} does not suit the shape {x.shape}")
    return mask.reshape(x.shape)


def putmask(a: Any, /, mask: ArrayLike, values: ArrayLike) -> None:
    """Where the mask is true, assigns the value at the same place. The values are repeated if they are too few."""
    with writing(a) as x:
        chosen, given = _mask(x, mask), to_array(values, x.dtype, x._device)
        if given.size:
            given = given.reshape(()) if given.size == 1 else cycled(given, x.size).reshape(x.shape)
            x[...] = _elementwise.where(chosen, given, x)


def place(arr: Any, mask: ArrayLike, vals: ArrayLike) -> None:
    """Assigns the values one after another, and over again, to where the mask is true."""
    with writing(arr) as x:
        chosen, given = _mask(x, mask), to_array(vals, x.dtype, x._device).ravel()
        if given.size:
            x[...] = _elementwise.where(chosen, given[(chosen.cumsum() - 1) % given.size].reshape(x.shape), x)
        else:
            x[...] = checked(x, ~chosen, "there are no values to place")


def fill_diagonal(a: Any, val: ArrayLike, wrap: bool = False) -> None:
    """Assigns values, repeated if they are too few, to the main diagonal. With `wrap`, a tall matrix's starts again."""
    with writing(a) as x:
        if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
            raise ValueError(
                f"a main diagonal needs a matrix, or axes of one extent, not the shape {x.shape}"
            )
        values, columns = to_array(val, x.dtype, x._device), x.shape[1]
        if x.ndim > 2 or wrap or x._is_small or not values.size:
            step = sum(columns**power for power in range(x.ndim))
            x.flat[: None if wrap else columns**x.ndim : step] = values
        else:
            # A choice for each element fuses with the work that makes the matrix, and with what reads it.
            values = values.reshape(()) if values.size == 1 else cycled(values, columns)
            x[...] = _elementwise.where(
                counting(x.shape[0], x._device)[:, None] == counting(columns, x._device), values, x
            )
