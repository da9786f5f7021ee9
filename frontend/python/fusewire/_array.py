"""The array class. Its operators and methods are the namespace's functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy

import fusewire as fw

from . import _methods, _ufuncs
from ._core import Value
from ._devices import Device
from ._dtypes import DType, DTypeLike
from ._locks import lock_of
from ._looks import looks
from ._numbers import shape_of

if TYPE_CHECKING:
    from ._history import Period
    from ._operands import Operand

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
DLPACK_CPU = (1, 0)
KEEP_AN_ARRAY = "keep it as an array, and use Fusewire's functions on it rather than those of `math`"


def _operator(name: str, reflected: bool = False) -> Callable[[Array, Operand], Array]:
    def method(self: Array, other: Operand, /) -> Array:
        if not isinstance(other, _operands.OPERANDS):
            if not isinstance(other, list | tuple):
                return NotImplemented
            other = fw.asarray(other, device=self.device)
        function: Callable[[Operand, Operand], Array] = getattr(fw, name)
        return function(other, self) if reflected else function(self, other)

    return method


def _fitted(name: str, result: Array, x: Array) -> Array:
    """A result in the type and the shape of the array that it replaces."""
    if result.dtype is not x.dtype:
        if not numpy.can_cast(result.dtype, x.dtype, "same_kind"):
            raise TypeError(f"{name} gives {result.dtype}, which cannot replace {x.dtype} in place")
        result = result.astype(x.dtype)
    if result._value.sizes == x._value.sizes:
        return result
    if x._value.elements is not None and result._value.elements is not None:
        raise ValueError(f"{name} gives the shape {result.shape}, which cannot replace {x.shape} in place")
    return fw.broadcast_to(result, x.shape)


def _operators(name: str) -> tuple[Callable[[Array, Operand], Array], ...]:
    """The plain form, the reflected one, and the one that works in place."""
    plain = _operator(name)

    def in_place(self: Array, other: Operand, /) -> Array:
        if not isinstance(other, (*_operands.OPERANDS, list, tuple)):
            return NotImplemented
        with lock_of(self):
            _history.assign(self, _fitted(name, plain(self, other), self))
        return self

    return plain, _operator(name, reflected=True), in_place


class Array:
    """An array on a device, which is computed only when its value is needed. `asarray` makes one.

    No two arrays share memory that can change: indexing gives a copy, at no cost, and assignment changes only
    the array that is assigned to.
    """

    __module__ = "fusewire"
    __slots__ = (
        "__weakref__",
        "_depth",
        "_device",
        "_is_stale",
        "_large_inputs",
        "_largest",
        "_may_fail",
        "_period",
        "_scope",
        "_value",
    )
    __array_priority__ = 100.0

    _value: Value
    _device: Device
    # That of the traced code that made it, if any did.
    _scope: object
    # The length of the history, which is 0 once it is stored.
    _depth: int
    # Of the arrays that the history starts from: the most elements in one, and a token for each large one.
    _largest: int
    _large_inputs: frozenset[object]
    # Only a lazy array has these.
    _period: Period
    _is_stale: bool
    # Whether the history has a check that has not been made yet.
    _may_fail: bool

    def __new__(cls, *_: object, **__: object) -> Self:
        raise TypeError("make an array with `asarray`, `zeros` or another function")

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def device(self) -> str:
        return self._device.name

    @property
    def ndim(self) -> int:
        return self._value.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self._value)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def real(self) -> Array:
        return self.copy()

    @property
    def imag(self) -> Array:
        return fw.imag(self)

    @property
    def T(self) -> Array:
        return self.transpose()

    @property
    def mT(self) -> Array:
        return fw.matrix_transpose(self)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(f"there is no version {api_version!r} of the standard here; {API_VERSIONS} are")
        return fw

    def to_device(self, device: str, /, *, stream: None = None) -> Array:
        """The same elements on a device. A lazy array is first computed on its own."""
        if stream is not None:
            raise ValueError("there are no streams")
        return fw.asarray(self, device=device)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("NumPy cannot have these elements without a copy")
        host = self._read(
            "use Fusewire's functions rather than NumPy's, such as `fusewire.exp` for `numpy.exp`"
        )
        return host if dtype is None else host.astype(dtype, copy=False)

    def _read(self, advice: str) -> numpy.ndarray[Any, Any]:
        value = _history.computed(self, advice)
        host = numpy.empty(self.shape, self.dtype)
        value.read_bytes(host.reshape(-1).view(numpy.uint8))
        return host

    def __array_ufunc__(self, ufunc: numpy.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        return _ufuncs.apply(ufunc, method, inputs, options)

    def __dlpack__(
        self,
        /,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy is False or (dl_device is not None and tuple(dl_device) != DLPACK_CPU):
            raise BufferError("DLPack can have these elements only as a copy in the host's memory")
        return self.__array__().__dlpack__(stream=stream, max_version=max_version)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return DLPACK_CPU

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.__array__(), self.device)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, _: object) -> Array:
        return self.copy()

    def __repr__(self) -> str:
        details = f"dtype={self.dtype}, device={self.device!r}"
        if self._depth and self._period.traces:
            looks.count += 1
            extents = ", ".join(str(size) if isinstance(size, int) else "_" for size in self._value.sizes)
            return f"Array(traced, shape=[{extents}], {details})"
        elements = numpy.array2string(self.__array__(), separator=", ", prefix="Array(")
        return f"Array({elements}, {f'shape={self.shape}, ' if self.size == 0 else ''}{details})"

    def __str__(self) -> str:
        return repr(self) if self._depth and self._period.traces else str(self.__array__())

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self._item(KEEP_AN_ARRAY)

    def _item(self, advice: str) -> Any:
        if self.size != 1:
            raise ValueError(
                f"an array of shape {self.shape} is not one value; reduce it, as with `any` or `all`"
            )
        return self._read(advice).item()

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self._read(KEEP_AN_ARRAY).tolist()

    def tobytes(self, order: Literal["C", "F"] = "C") -> bytes:
        """The elements' bytes, in the host's byte order."""
        return self._read(KEEP_AN_ARRAY).tobytes(order)

    def _number(self, advice: str = KEEP_AN_ARRAY) -> Any:
        if self.ndim:
            raise TypeError(f"only an array of rank 0 converts to a number, not one of shape {self.shape}")
        return self._item(advice)

    def __bool__(self, /) -> bool:
        return bool(self._item(_history.BRANCHING))

    def __int__(self, /) -> int:
        return int(self._number())

    def __float__(self, /) -> float:
        return float(self._number())

    def __complex__(self, /) -> complex:
        return complex(self._number())

    def __index__(self, /) -> int:
        if self.dtype.kind not in "iu":
            raise TypeError(f"an array of {self.dtype} is not an integer")
        return int(self._number("an extent, an axis, a count or an end of a slice must be a Python int"))

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        rows = range(len(self))
        _history.store_unless_tracing(self)
        return (self[row] for row in rows)

    def __contains__(self, element: Operand) -> bool:
        return bool(fw.any(self == element))

    def __getitem__(self, key: Any, /) -> Array:
        return _indexing.get(self, key)

    def __setitem__(self, key: Any, value: Operand | Sequence[Any], /) -> None:
        with lock_of(self):
            _history.assign(self, _assignment.assigned(self, key, value))

    def __abs__(self, /) -> Array:
        return fw.abs(self)

    def __neg__(self, /) -> Array:
        return fw.negative(self)

    def __pos__(self, /) -> Array:
        return fw.positive(self)

    def __invert__(self, /) -> Array:
        return fw.bitwise_invert(self)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]

    def __divmod__(self, other: Operand, /) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: Operand, /) -> tuple[Array, Array]:
        return fw.floor_divide(other, self), fw.remainder(other, self)

    def __round__(self, ndigits: int | None = None, /) -> Any:
        return round(self._number()) if ndigits is None else self.round(ndigits)

    sum, prod, min, max = _methods.sum, _methods.prod, _methods.min, _methods.max
    mean, std, var = _methods.mean, _methods.std, _methods.var
    all, any, argmin, argmax = _methods.all, _methods.any, _methods.argmin, _methods.argmax
    cumsum, cumprod, clip, round = _methods.cumsum, _methods.cumprod, _methods.clip, _methods.round
    dot, squeeze, argsort, nonzero = _methods.dot, _methods.squeeze, _methods.argsort, _methods.nonzero

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Array:
        """As `fusewire.astype`."""
        return fw.astype(self, dtype, copy=copy)

    def copy(self) -> Array:
        """An array with the same elements, which assignments to this one do not change. It costs nothing."""
        twin = _history.stored(self._value, self._device)
        _history.replace(twin, self)
        return twin

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        """As `fusewire.reshape`; the extents may be separate arguments."""
        if order != "C":
            raise ValueError("only the order 'C' is supported")
        return fw.reshape(self, shape[0] if len(shape) == 1 else shape, copy=copy)

    def ravel(self) -> Array:
        """The elements along one axis, in row-major order."""
        return fw.reshape(self, (self.size,))

    flatten = ravel

    def transpose(self, *axes: Any) -> Array:
        """As `fusewire.permute_dims`; with no axes, it reverses them."""
        order = axes[0] if len(axes) == 1 else axes or None
        return fw.permute_dims(self, tuple(reversed(range(self.ndim))) if order is None else order)


def _unpickle(host: numpy.ndarray[Any, Any], device: str) -> Array:
    return fw.asarray(host, device=device)


# These need the class.
from . import _assignment, _history, _indexing, _operands
