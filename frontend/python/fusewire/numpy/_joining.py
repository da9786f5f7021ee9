"""Joining arrays, splitting them, and adding or removing parts."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy

from .. import _manipulation
from .._array import Array
from .._core import concat_now
from .._creation import counting
from .._dtypes import DTypeLike, bool_, check_cast, int64
from .._operands import is_scalar, to_axes, to_axis
from .._searching import argsort, nonzero, searchsorted
from .._views import broadcast_to, moveaxis
from ._arguments import ArrayLike, Out, into, to_array, to_arrays, to_dtype
from ._checks import checked
from ._making import array, ones_like, zeros_like
from ._shapes import atleast_1d, atleast_2d, atleast_3d

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "concatenate", "delete", "dsplit", "dstack",
    "hsplit", "hstack", "insert", "row_stack", "split", "stack", "trim_zeros", "vsplit", "vstack",
]  # fmt: skip


def _parts(arrays: Any, dtype: DTypeLike | None = None, casting: Any = "same_kind") -> list[Array]:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError(
            f"the arrays must come in a sequence such as a list, not in a {type(arrays).__name__}"
        )
    if not (parts := to_arrays(*arrays)):
        raise ValueError("there must be at least one array to join")
    if dtype is None:
        return parts
    for part in parts:
        check_cast(part.dtype, to_dtype(dtype), casting)
    return [part.astype(dtype, copy=False) for part in parts]


def concatenate(
    arrays: Any,
    /,
    axis: int | None = 0,
    out: Out = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
) -> Array:
    """Joins arrays end to end along an axis, or all their elements for `None`."""
    if out is dtype is None and (small := concat_now(arrays, axis, None, False)) is not None:
        return small
    parts = _parts(arrays, dtype, casting)
    if axis is None:
        parts, axis = [part.ravel() for part in parts], 0
    return into(out, _manipulation.concat(parts, axis=axis))


concat = concatenate


def stack(
    arrays: Any, axis: int = 0, out: Out = None, *, dtype: DTypeLike | None = None, casting: Any = "same_kind"
) -> Array:
    """Joins arrays of one shape along a new axis."""
    if out is dtype is None and (small := concat_now(arrays, axis, None, True)) is not None:
        return small
    return into(out, _manipulation.stack(_parts(arrays, dtype, casting), axis=axis))


def hstack(tup: Any, *, dtype: DTypeLike | None = None, casting: Any = "same_kind") -> Array:
    """Joins vectors end to end, and other arrays along their second axis."""
    parts = [x if x.ndim else atleast_1d(x) for x in _parts(tup, dtype, casting)]
    return _manipulation.concat(parts, axis=int(parts[0].ndim > 1))


def vstack(tup: Any, *, dtype: DTypeLike | None = None, casting: Any = "same_kind") -> Array:
    """Joins arrays along their first axis. A vector is a row."""
    return _manipulation.concat(list(map(atleast_2d, _parts(tup, dtype, casting))))


row_stack = vstack


def dstack(tup: Any) -> Array:
    """Joins arrays along their third axis, which `atleast_3d` gives them."""
    return _manipulation.concat(list(map(atleast_3d, _parts(tup))), axis=2)


def column_stack(tup: Any) -> Array:
    """Joins arrays along their second axis. A vector is a column."""
    return _manipulation.concat([x if x.ndim > 1 else atleast_2d(x).T for x in _parts(tup)], axis=1)


def _nesting(blocks: Any) -> tuple[int, int]:
    """How deep the lists are, and the highest rank in them."""
    if isinstance(blocks, tuple):
        raise TypeError("blocks are arranged in lists, not in tuples")
    if not isinstance(blocks, list):
        return 0, numpy.ndim(blocks)
    inner = list(map(_nesting, blocks))
    if len({depth for depth, _ in inner}) != 1:
        raise ValueError("the lists of blocks must be of one depth, and not empty")
    return inner[0][0] + 1, max(rank for _, rank in inner)


def block(arrays: Any) -> Array:
    """Joins the innermost lists along the last axis, those results along the one before, and so on."""
    depth, rank = _nesting(arrays)

    def joined(blocks: Any, level: int) -> Array:
        if not level:
            return array(blocks, copy=None, ndmin=max(depth, rank))
        return _manipulation.concat([joined(each, level - 1) for each in blocks], axis=-level)

    return joined(arrays, depth) if depth else array(arrays)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    """A new array with more elements at the end of an axis, or at the end of all the elements."""
    return concatenate((arr, [values] if is_scalar(values) and axis is None else values), axis)


def _part(x: Array, axis: int, key: Any) -> Array:
    return x[(*[slice(None)] * axis, key)]


def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Views of the parts between some indices, or of a number of parts whose lengths differ by at most 1."""
    x = to_array(ary)
    axis = to_axis(axis, x.ndim)
    if numpy.ndim(indices_or_sections):
        cuts = [0, *indices_or_sections, x.shape[axis]]
    elif (count := int(indices_or_sections)) > 0:
        length, longer = divmod(x.shape[axis], count)
        cuts = [part * length + min(part, longer) for part in range(count + 1)]
    else:
        raise ValueError(f"an array cannot be split into {count} parts")
    return [_part(x, axis, slice(start, stop)) for start, stop in pairwise(cuts)]


def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """As `array_split`, but a number of parts must divide the extent."""
    x = to_array(ary)
    if not numpy.ndim(indices_or_sections) and x.shape[axis] % int(indices_or_sections):
        raise ValueError(
            f"an extent of {x.shape[axis]} does not split into {indices_or_sections} equal parts"
        )
    return array_split(x, indices_or_sections, axis)


def _with_rank(ary: ArrayLike, least: int) -> Array:
    if (x := to_array(ary)).ndim < least:
        raise ValueError(f"this split needs at least {least} axes, not the shape {x.shape}")
    return x


def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """`split` along the second axis, or along a vector."""
    x = _with_rank(ary, 1)
    return split(x, indices_or_sections, int(x.ndim > 1))


def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """`split` along the first axis of two or more."""
    return split(_with_rank(ary, 2), indices_or_sections, 0)


def dsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """`split` along the third axis."""
    return split(_with_rank(ary, 3), indices_or_sections, 2)


def _along(arr: ArrayLike, axis: int | None) -> tuple[Array, int]:
    x = to_array(arr)
    return (x.ravel(), 0) if axis is None else (x, to_axis(axis, x.ndim))


def _place(given: Any, extent: int, last: int) -> int:
    if not -extent <= (place := operator.index(given)) <= last:
        raise IndexError(f"index {place} is out of range for an axis whose extent is {extent}")
    return place + extent if place < 0 else place


def _is_one_index(obj: Any) -> bool:
    return isinstance(obj, int | numpy.integer) or (isinstance(obj, Array) and obj._is_small and not obj.ndim)


def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Array:
    """A new array without what an index, a slice or a mask selects along an axis, or among all the elements."""
    x, axis = _along(arr, axis)
    extent = x.shape[axis]
    if _is_one_index(obj):
        place = _place(obj, extent, extent - 1)
        obj = slice(place, place + 1)
    if isinstance(obj, slice) and obj.step in (None, 1):
        start, stop, _ = obj.indices(extent)
        return concatenate(
            [_part(x, axis, slice(start)), _part(x, axis, slice(max(start, stop), None))], axis
        )
    is_kept = ones_like(x, bool_, shape=extent)
    is_kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return _part(x, axis, is_kept)


def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Array:
    """A new array with values put before some indices of an axis, or of all the elements."""
    x, axis = _along(arr, axis)
    extent, device, added = (
        x.shape[axis],
        x._device,
        array(to_array(values, x.dtype, x._device), copy=None, ndmin=x.ndim),
    )
    if _is_one_index(obj):
        place, added = _place(obj, extent, extent), moveaxis(added, 0, axis)
        added = broadcast_to(added, (*x.shape[:axis], added.shape[axis], *x.shape[axis + 1 :]))
        return concatenate([_part(x, axis, slice(place)), added, _part(x, axis, slice(place, None))], axis)
    places = counting(extent, device)[obj] if isinstance(obj, slice) else to_array(obj, None, device)
    places = nonzero(places)[0] if places.dtype == bool_ else places if places.size else places.astype(int64)
    if places.ndim > 1 or places.dtype.kind not in "iu":
        raise (ValueError if places.ndim > 1 else TypeError)(
            "the places are an integer, a slice, or a vector of integers"
        )
    if places.size == 1:
        added = added if places.ndim else moveaxis(added, 0, axis)
        places = broadcast_to(places, (added.shape[axis],))
    places = checked(places, (places >= -extent) & (places <= extent), "a place to insert at is out of range")
    places = places.astype(int64) + (places < 0) * extent
    order, old = argsort(places), counting(extent, device)
    result = zeros_like(x, shape=(*x.shape[:axis], extent + places.size, *x.shape[axis + 1 :]))
    result[(*[slice(None)] * axis, old + searchsorted(places[order], old, side="right"))] = x
    result[(*[slice(None)] * axis, places + argsort(order))] = added
    return result  # type: ignore[no-any-return]


def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: int | Sequence[int] | None = None) -> Any:
    """A view without the zeros at the front ("f") and at the back ("b") of some axes, by default all."""
    x, trim = to_array(filt), trim.lower()
    if trim not in ("fb", "bf", "f", "b"):
        raise ValueError(f"what is trimmed is 'f', 'b' or 'fb', not {trim!r}")
    key = [slice(None)] * x.ndim
    for each in to_axes(axis, x.ndim):
        (used,) = nonzero(x.any(tuple(other for other in range(x.ndim) if other != each)))
        start, stop = (int(used[0]), int(used[-1]) + 1) if used.size else (0, 0)
        key[each] = slice(start if "f" in trim else 0, stop if "b" in trim or not used.size else None)
    return filt[key[0]] if isinstance(filt, list | tuple) and x.ndim == 1 else x[tuple(key)]
