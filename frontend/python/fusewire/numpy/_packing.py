"""Bits, eight to a byte."""

from __future__ import annotations

import operator

from .. import _core
from .._array import Array
from .._core import Value
from .._dtypes import bool_, uint8
from .._numbers import greatest
from .._operands import to_axis
from .._repeats import applied_to
from ._arguments import ArrayLike, to_array

__all__ = ["packbits", "unpackbits"]


def _lines(x: Array, axis: int | None, bitorder: str) -> tuple[Array, int, bool]:
    """The array, its axis, and whether the lowest bit is first."""
    if bitorder not in ("big", "little"):
        raise ValueError(f"the order of the bits is 'big' or 'little', not {bitorder!r}")
    x = x.ravel() if x.ndim != 1 and (axis is None or not x.ndim) else x
    return x, to_axis(axis or 0, x.ndim), bitorder == "little"


def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Array:
    """A bit for each element along an axis, which is set unless the element is 0."""
    x, along, is_little = _lines(to_array(a), axis, bitorder)
    if x.dtype.kind not in "biu":
        raise TypeError(f"packbits takes integers or bools, not {x.dtype}")
    return applied_to(
        ("packbits", along, is_little), [x], lambda x: _core.pack_bits(x.cast(bool_), along, is_little)
    )


def unpackbits(
    a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """Each byte's bits along an axis. `count` keeps so many, or drops so many if it is negative."""
    x, along, is_little = _lines(to_array(a), axis, bitorder)
    if x.dtype != uint8:
        raise TypeError(f"unpackbits takes uint8, not {x.dtype}")
    total = 8 * x.shape[along]
    if count is not None and (count := operator.index(count)) < 0 and count < -total:
        raise ValueError(f"{-count} bits cannot be dropped from {total}")

    def build(packed: Value) -> Value:
        bits = _core.unpack_bits(packed, along, is_little).cast(uint8)
        if count is None:
            return bits
        after = [greatest(count - total, 0) if each == along else 0 for each in range(x.ndim)]
        return bits.pad([0] * x.ndim, after, 0).section(along, 0, total + count if count < 0 else count, 1)

    return applied_to(("unpackbits", along, is_little, count), [x], build)
