"""Bits, eight to a byte."""

from __future__ import annotations

import operator

from .. import _extras, _statistics
from .._array import Array
from .._dtypes import uint8
from .._numbers import greatest
from .._operands import to_axis
from .._views import moveaxis, reshape
from ._arguments import ArrayLike, to_array

__all__ = ["packbits", "unpackbits"]


def _lines(x: Array, axis: int | None, bitorder: str) -> tuple[Array, int, Array]:
    """The array with the axis last, that axis, and the place in its byte of each of eight bits."""
    if bitorder not in ("big", "little"):
        raise ValueError(f"the order of the bits is 'big' or 'little', not {bitorder!r}")
    x = x.ravel() if axis is None or not x.ndim else x
    axis = to_axis(axis or 0, x.ndim)
    places = to_array(range(7, -1, -1) if bitorder == "big" else range(8), uint8, x._device)
    return moveaxis(x, axis, -1), axis, places


def _lengthened(lines: Array, more: int) -> Array:
    return _extras.pad(lines, [(0, 0)] * (lines.ndim - 1) + [(0, more)])


def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Array:
    """A bit for each element along an axis, which is set unless the element is 0."""
    x = to_array(a)
    if x.dtype.kind not in "biu":
        raise TypeError(f"packbits takes integers or bools, not {x.dtype}")
    lines, axis, places = _lines(x, axis, bitorder)
    *others, count = lines.shape
    bits = reshape(_lengthened((lines != 0).astype(uint8), -count % 8), (*others, (count + 7) // 8, 8))
    return moveaxis(_statistics.sum(bits << places, axis=-1, dtype=uint8), -1, axis).copy()


def unpackbits(
    a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """Each byte's bits along an axis. `count` keeps so many, or drops so many if it is negative."""
    x = to_array(a)
    if x.dtype != uint8:
        raise TypeError(f"unpackbits takes uint8, not {x.dtype}")
    lines, axis, places = _lines(x, axis, bitorder)
    total = 8 * lines.shape[-1]
    bits = reshape((lines[..., None] >> places) & 1, (*lines.shape[:-1], total))
    if count is not None:
        if (count := operator.index(count)) < -total:
            raise ValueError(f"{-count} bits cannot be dropped from {total}")
        bits = _lengthened(bits, greatest(count - total, 0))[..., :count]
    return moveaxis(bits, -1, axis).copy()
