"""The element types, which are NumPy's own, and what can be asked about them."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy

if TYPE_CHECKING:
    from ._array import Array

DType: TypeAlias = numpy.dtype[Any]
DTypeLike: TypeAlias = DType | type | str

# The standard's types. There are also `float16`, and `bfloat16`, which NumPy knows only from the package `ml_dtypes`.
STANDARD: tuple[DType, ...] = tuple(
    map(numpy.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16"])
)
bool_, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64, complex64, complex128 = (
    STANDARD
)
float16: DType = numpy.dtype("f2")
_NUMPYS = (*STANDARD, float16)
# By the ids of their usual spellings, which live as long as the program does.
SPELLINGS: dict[int, DType] = {
    id(like): numpy.dtype(cast(Any, like))
    for like in (*_NUMPYS, *(each.type for each in _NUMPYS), bool, int, float, complex)
}

# Sets of NumPy's letters for kinds. That of `bfloat16` is "V", as for any type that is not NumPy's own.
FLOATS = "fV"
INEXACT = "fVc"

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": FLOATS,
    "complex floating": "c",
    "numeric": "iu" + INEXACT,
}


def _ml_dtypes() -> Any:
    try:
        return importlib.import_module("ml_dtypes")
    except ImportError as error:
        raise ImportError("bfloat16 needs the package ml_dtypes; install `fusewire[bfloat16]`") from error


def is_bfloat16(dtype: DType) -> bool:
    return dtype.kind == "V" and dtype.name == "bfloat16"


def to_dtype(like: DTypeLike) -> DType:
    """The element type that NumPy takes this for, in the host's byte order."""
    if (known := SPELLINGS.get(id(like))) is not None:
        return known
    if (isinstance(like, str) and like == "bfloat16") or is_bfloat16(dtype := numpy.dtype(like)):
        return cast(DType, numpy.dtype(_ml_dtypes().bfloat16))
    if (dtype := dtype.newbyteorder("=")) not in _NUMPYS:
        names = ", ".join(map(str, _NUMPYS))
        raise TypeError(
            f"there are no arrays of {dtype}; the types are {names} and bfloat16. Keep NumPy's arrays for others"
        )
    return _NUMPYS[_NUMPYS.index(dtype)]


def optional_type(name: str) -> DType:
    """The package's `__getattr__`, through which `ml_dtypes` is imported only for a program that names `bfloat16`."""
    if name != "bfloat16":
        raise AttributeError(f"module 'fusewire' has no attribute {name!r}")
    try:
        return to_dtype(name)
    except ImportError as error:
        raise AttributeError(str(error)) from error


def real_type(dtype: DType) -> DType:
    """That of a complex type's parts. Any other type is its own."""
    return dtype if dtype.kind != "c" else float32 if dtype.itemsize == 8 else float64


def complex_type(dtype: DType) -> DType:
    """The narrowest complex type that holds a float or a complex type."""
    return complex64 if real_type(dtype).itemsize <= 4 else complex128


def widened(dtype: DType) -> DType:
    """The type that work of several steps is done in: `float32` for a half, and otherwise itself."""
    return float32 if dtype.itemsize == 2 and dtype.kind in FLOATS else dtype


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
    """The limits of a float type, or of a complex type's parts."""
    dtype = real_type(dtype_of(type))
    info = (_ml_dtypes() if is_bfloat16(dtype) else numpy).finfo(dtype)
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


def check_cast(source: DType, target: DType, casting: Any) -> None:
    if source is not target and not numpy.can_cast(source, target, casting):
        raise TypeError(f"{source} does not convert to {target} by the rule {casting!r}")


def isdtype(dtype: DType, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Whether a type is a given one, or is of a kind such as "integral" or "real floating"."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return to_dtype(dtype) == to_dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"there is no kind {kind!r}; the kinds are {', '.join(map(repr, _KINDS))}")
    return to_dtype(dtype).kind in _KINDS[kind]
