"""The element types, which are NumPy's own, and what can be asked about them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy

if TYPE_CHECKING:
    from ._array import Array

DType: TypeAlias = numpy.dtype[Any]
DTypeLike: TypeAlias = DType | type | str

ALL: tuple[DType, ...] = tuple(
    map(numpy.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"])
)
bool_, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64 = ALL
_IDENTITIES = frozenset(map(id, ALL))

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def to_dtype(like: DTypeLike) -> DType:
    """The element type that NumPy takes this for, in the host's byte order."""
    if id(like) in _IDENTITIES:
        return like  # type: ignore[return-value]
    dtype = numpy.dtype(like).newbyteorder("=")
    if dtype not in ALL:
        raise TypeError(f"there are no arrays of {dtype}; the types are {', '.join(map(str, ALL))}")
    return ALL[ALL.index(dtype)]


def dtype_of(like: DTypeLike | Array) -> DType:
    return to_dtype(like if isinstance(like, numpy.dtype | type | str) else like.dtype)


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: DTypeLike | Array, /) -> FloatInfo:
    """The limits of a float type."""
    info = numpy.finfo(dtype := dtype_of(type))
    limits = (info.eps, info.max, info.min, info.smallest_normal)
    eps, highest, lowest, smallest_normal = map(float, limits)
    return FloatInfo(info.bits, eps, highest, lowest, smallest_normal, dtype)


def iinfo(type: DTypeLike | Array, /) -> IntegerInfo:
    """The limits of an integer type."""
    info = numpy.iinfo(dtype := dtype_of(type))
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def can_cast(from_: DTypeLike | Array, to: DTypeLike, /) -> bool:
    """Whether promotion would convert the one type to the other."""
    return numpy.can_cast(dtype_of(from_), to_dtype(to))


def isdtype(dtype: DType, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Whether a type is a given one, or is of a kind such as "integral" or "real floating"."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return to_dtype(dtype) == to_dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"there is no kind {kind!r}; the kinds are {', '.join(map(repr, _KINDS))}")
    return to_dtype(dtype).kind in _KINDS[kind]
