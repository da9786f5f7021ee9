"""The classes of arrays and scalars. Each stands for NumPy's wherever a type is wanted, and makes and recognises ours."""

from __future__ import annotations

import builtins
from types import GenericAlias
from typing import TYPE_CHECKING, Any

import numpy

from .._array import Array
from .._creation import zeros
from .._dtypes import SPELLINGS, DType, DTypeLike
from .._numbers import Number, in_python, is_in_python
from ._arguments import ArrayLike, to_array

__all__ = [
    "bool", "bool_", "byte", "can_cast", "cdouble", "complex64", "complex128", "complexfloating", "csingle",
    "double", "float16", "float32", "float64", "floating", "generic", "half", "inexact", "int8", "int16", "int32",
    "int64", "int_", "intc", "integer", "intp", "isscalar", "long", "longlong", "ndarray", "number", "result_type",
    "short", "signedinteger", "single", "ubyte", "uint", "uint8", "uint16", "uint32", "uint64", "uintc", "uintp",
    "ulong", "ulonglong", "unsignedinteger", "ushort",
]  # fmt: skip


class ScalarType(type):
    """The class of `float32`, `floating` and the like. Each is a subclass of NumPy's, and is equal to it."""

    _numpys: type[Any]

    def __call__(cls, given: ArrayLike = 0, /, *imaginary: Any) -> Any:
        if type(given) is Number and is_in_python(given):
            return in_python(cls._numpys, given, *imaginary)
        if type(given) is not Number and (is_in_python(given) or isinstance(given, str | bytes) or imaginary):
            return cls._numpys(given, *imaginary)
        x = to_array(given, cls._numpys)
        return x if x.ndim else x[()] if x is given else x._as_scalar(True)

    def __instancecheck__(cls, x: Any) -> builtins.bool:
        if isinstance(x, Array):
            return x._is_scalar and issubclass(x.dtype.type, cls._numpys)
        return isinstance(x, cls._numpys)

    def __subclasscheck__(cls, other: type) -> builtins.bool:
        return issubclass(other, cls._numpys)

    def __eq__(cls, other: object) -> Any:
        return cls is other or cls._numpys == other

    def __hash__(cls) -> int:
        return hash(cls._numpys)

    def __repr__(cls) -> str:
        return repr(cls._numpys)


def _like(theirs: type) -> Any:
    members = {"_numpys": theirs, "__module__": "fusewire.numpy", "__doc__": theirs.__doc__, "__slots__": ()}
    ours = ScalarType(theirs.__name__, (theirs,), members)
    if id(theirs) in SPELLINGS:
        SPELLINGS[id(ours)] = SPELLINGS[id(theirs)]
    return ours


generic, number, integer = _like(numpy.generic), _like(numpy.number), _like(numpy.integer)
signedinteger, unsignedinteger = _like(numpy.signedinteger), _like(numpy.unsignedinteger)
inexact, floating, complexfloating = _like(numpy.inexact), _like(numpy.floating), _like(numpy.complexfloating)

bool = bool_ = _like(numpy.bool)
int8 = byte = _like(numpy.int8)
int16 = short = _like(numpy.int16)
int32 = intc = _like(numpy.int32)
int64 = int_ = intp = longlong = _like(numpy.int64)
uint8 = ubyte = _like(numpy.uint8)
uint16 = ushort = _like(numpy.uint16)
uint32 = uintc = _like(numpy.uint32)
uint64 = uint = uintp = ulonglong = _like(numpy.uint64)
long, ulong = (int64, uint64) if numpy.dtype("l").itemsize == 8 else (int32, uint32)
float16 = half = _like(numpy.float16)
float32 = single = _like(numpy.float32)
float64 = double = _like(numpy.float64)
complex64 = csingle = _like(numpy.complex64)
complex128 = cdouble = _like(numpy.complex128)


class ArrayType(type):
    def __instancecheck__(cls, x: Any) -> builtins.bool:
        return not x._is_scalar if isinstance(x, Array) else isinstance(x, numpy.ndarray)

    def __subclasscheck__(cls, other: type) -> builtins.bool:
        return other is cls or issubclass(other, Array | numpy.ndarray)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(Array, name)


if TYPE_CHECKING:
    ndarray = Array
else:

    class ndarray(metaclass=ArrayType):
        """Its instances are the arrays of both libraries, but not their scalars. Calling it is as calling `empty`."""

        __module__ = "fusewire.numpy"
        __class_getitem__ = classmethod(GenericAlias)

        def __new__(cls, shape: Any, dtype: DTypeLike | None = None, *, order: str | None = None) -> Array:
            return zeros(shape, dtype=dtype)

        def __init_subclass__(cls) -> None:
            raise TypeError("these arrays have no subclasses; keep one in an attribute instead")


def isscalar(element: object) -> builtins.bool:
    """Whether it is one number or a string, and not an array of any rank."""
    return element._is_scalar if isinstance(element, Array) else numpy.isscalar(element)


def _type_of(x: Any) -> Any:
    return x.dtype if isinstance(x, Array) else x


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The type that promotion gives for some arrays, types and numbers."""
    return numpy.result_type(
        *(x.__class__(0) if type(x) is Number else _type_of(x) for x in arrays_and_dtypes)
    )


def can_cast(from_: Any, to: DTypeLike, casting: Any = "safe") -> builtins.bool:
    """Whether a rule lets a type, or an array's, be converted to another."""
    return numpy.can_cast(_type_of(from_), to, casting)
