"""Grids of coordinates, arrays of indices, and the objects that make arrays from an index."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy

from .._array import Array
from .._counters import is_number
from .._creation import counting
from .._devices import find
from .._dtypes import DTypeLike, bool_, float64, int64
from .._manipulation import concat, stack
from .._memory import is_by_columns
from .._operands import as_tuple, is_float, result_type, to_counts
from .._searching import nonzero
from .._views import broadcast_arrays, moveaxis
from ._arguments import ArrayLike, to_array, to_arrays, to_operands
from ._checks import checked
from ._making import arange, array, linspace, ones, tri, zeros
from ._selecting import within

__all__ = [
    "c_", "diag_indices", "diag_indices_from", "fromfunction", "indices", "ix_", "mask_indices", "meshgrid",
    "mgrid", "ndenumerate", "ogrid", "r_", "ravel_multi_index", "tril_indices", "tril_indices_from",
    "triu_indices", "triu_indices_from", "unravel_index",
]  # fmt: skip


def _crossed(vectors: Sequence[Array]) -> tuple[Array, ...]:
    """Each vector along an axis of its own."""
    last = len(vectors) - 1
    return tuple(x[(*[None] * axis, slice(None), *[None] * (last - axis))] for axis, x in enumerate(vectors))


def _dense(sparse: Sequence[Array]) -> tuple[Array, ...]:
    return tuple(x.copy() for x in broadcast_arrays(*sparse))


def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> tuple[Array, ...]:
    """Each vector spread over the grid of them all. With "xy", the first runs across and the second down."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is 'xy' or 'ij', not {indexing!r}")
    grids = _crossed([x.reshape(-1) for x in to_arrays(*xi)])
    if indexing == "xy" and len(grids) > 1:
        grids = tuple(moveaxis(x, 0, 1) for x in grids)
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(x.copy() for x in grids) if copy else grids


def indices(dimensions: Sequence[int], dtype: DTypeLike | None = None, sparse: bool = False) -> Any:
    """For each axis of a shape, every element's index along it."""
    grids = _crossed(
        [to_array(counting(extent, find(None)), dtype) for extent in to_counts(tuple(dimensions))]
    )
    return grids if sparse else stack(broadcast_arrays(*grids)) if grids else zeros(0, dtype or int)


def fromfunction(
    function: Callable[..., Any], shape: Sequence[int], *, dtype: DTypeLike | None = None, **kwargs: Any
) -> Any:
    """Calls a function once, with an array of the indices along each axis. They are floats by default."""
    return function(*_dense(indices(shape, dtype or float64, sparse=True)), **kwargs)


def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    """An index that takes every combination of some vectors' indices. A vector of bools stands for its true places."""
    vectors = to_arrays(*args)
    if any(x.ndim != 1 for x in vectors):
        raise ValueError("each of a cross index must be a vector")
    return _crossed(
        [nonzero(x)[0] if x.dtype == bool_ else x if x.size else x.astype(int64) for x in vectors]
    )


def _ends(key: slice) -> tuple[Any, Any, Any]:
    return 0 if key.start is None else key.start, key.stop, 1 if key.step is None else key.step


def _is_count(step: Any) -> bool:
    """An imaginary step is a number of points, and the stop is then the last of them."""
    return (
        step.dtype.kind == "c"
        if isinstance(step, Array)
        else isinstance(step, complex | numpy.complexfloating)
    )


def _points(key: slice) -> Array:
    start, stop, step = _ends(key)
    return linspace(start, stop, int(abs(step))) if _is_count(step) else arange(start, stop, step)


class Grid:
    """`mgrid[0:4, 0:1:5j]` is the coordinates of a grid, stacked. `ogrid` gives each along only its own axis."""

    _never_changes = True

    def __init__(self, is_sparse: bool) -> None:
        self._is_sparse = is_sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            return _points(key)
        vectors = list(map(self._axis, key))
        dtype = result_type(*vectors)
        grids = _crossed([x.astype(dtype, copy=False) for x in vectors])
        return grids if self._is_sparse else stack(broadcast_arrays(*grids))

    @staticmethod
    def _axis(key: slice) -> Array:
        """Unlike `arange` and `linspace`, NumPy takes each point here as a multiple of the step as it was given."""
        start, stop, step = (x.item() if isinstance(x, Array | numpy.generic) else x for x in _ends(key))
        if _is_count(step):
            count = int(abs(step))
            step = (stop - start) / max(count - 1, 1)
        else:
            count = math.ceil((stop - start) / step)
        (count,), home = to_counts(count), find(None)
        return to_array(counting(count, home), float64 if is_float(stop) else None) * step + start  # type: ignore[no-any-return]


class Joiner:
    """`r_[0:3, 7, x]` joins slices, numbers and arrays along the first axis, and `c_` joins them as columns.

    A first item such as "1,2,0" gives the axis, the least rank, and where the axes of a lower rank go.
    """

    _never_changes = True

    def __init__(self, *settings: int) -> None:
        self._settings = settings

    def __getitem__(self, key: Any) -> Array:
        items, settings = list(key) if isinstance(key, tuple) else [key], self._settings
        if items and isinstance(items[0], str):
            given = tuple(map(int, items.pop(0).split(",")))
            settings = given + settings[len(given) :]
        axis, rank, place = settings
        operands = to_operands(*(_points(item) if isinstance(item, slice) else item for item in items))
        dtype, parts = result_type(*operands), []
        for x in operands:
            part, own = array(x, dtype, copy=None, ndmin=rank), 0 if is_number(x) else x.ndim
            if 0 < own < rank:
                first = place + rank - own + 1 if place < 0 else place
                part = moveaxis(part, range(rank - own, rank), range(first, first + own))
            parts.append(part)
        return concat(parts, axis=axis)


mgrid, ogrid = Grid(is_sparse=False), Grid(is_sparse=True)
r_, c_ = Joiner(0, 1, -1), Joiner(-1, 2, 0)


def ndenumerate(arr: ArrayLike) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Each index with its element, in row-major order."""
    x = to_array(arr)
    return ((index, x[index]) for index in numpy.ndindex(x.shape))


def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    """The index of the main diagonal."""
    return (arange(n),) * ndim


def diag_indices_from(arr: ArrayLike) -> tuple[Array, ...]:
    """The index of an array's main diagonal."""
    shape = numpy.shape(arr)
    if len(shape) < 2 or len(set(shape)) > 1:
        raise ValueError(f"a main diagonal needs two or more axes of one extent, not the shape {shape}")
    return diag_indices(shape[0], len(shape))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The index of the elements on and below the `k`th diagonal."""
    return nonzero(tri(n, m, k, bool_))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The index of the elements on and above the `k`th diagonal."""
    return nonzero(~tri(n, m, k - 1, bool_))


def _matrix_shape(arr: ArrayLike) -> tuple[int, ...]:
    if len(shape := numpy.shape(arr)) != 2:
        raise ValueError(f"a triangle's indices need a matrix, not the shape {shape}")
    return shape


def tril_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, ...]:
    """`tril_indices` for a matrix's shape."""
    rows, columns = _matrix_shape(arr)
    return tril_indices(rows, k, columns)


def triu_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, ...]:
    """`triu_indices` for a matrix's shape."""
    rows, columns = _matrix_shape(arr)
    return triu_indices(rows, k, columns)


def mask_indices(n: int, mask_func: Callable[[Array, int], ArrayLike], k: int = 0) -> tuple[Array, ...]:
    """The index of the elements of a square matrix that a function such as `triu` keeps."""
    return nonzero(to_array(mask_func(ones((n, n), int64), k)))


def _integers(x: Array) -> Array:
    if x.dtype.kind not in "biu":
        raise TypeError(f"the indices must be integers, not {x.dtype}")
    return x.astype(int64, copy=False)


def unravel_index(indices: ArrayLike, shape: Any, order: str = "C") -> tuple[Array, ...]:
    """For places among all of a shape's elements, the index along each axis."""
    places, extents = _integers(to_array(indices)), to_counts(shape)
    step = 1 if is_by_columns(places, order) else -1
    places = checked(
        places, (places >= 0) & (places < math.prod(extents)), f"an index is outside the shape {extents}"
    )
    found = []
    for extent in extents[::step]:
        found.append(places % extent)
        places = places // extent
    return tuple(found[::step])


def ravel_multi_index(multi_index: ArrayLike, dims: Any, mode: Any = "raise", order: str = "C") -> Array:
    """The inverse of `unravel_index`. `mode` is as for `take`, and there may be one for each axis."""
    given, extents = to_arrays(*multi_index), to_counts(dims)
    modes = (mode,) * len(extents) if isinstance(mode, str) else as_tuple(mode)
    if not given or not len(given) == len(extents) == len(modes):
        raise ValueError(f"the shape {extents} needs an index and a mode for each axis")
    places: Any = 0
    for x, extent, own in [*zip(given, extents, modes, strict=True)][
        :: -1 if is_by_columns(given[0], order) else 1
    ]:
        places = places * extent + within(_integers(x), extent, own)
    return places  # type: ignore[no-any-return]
