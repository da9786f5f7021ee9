"""The array's methods that are written in Python. They are added to the native class, which calls some of them."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, Literal, TypeVar

import numpy

from . import (
    _assignment,
    _complex,
    _core,
    _dlpack,
    _elementwise,
    _history,
    _indexing,
    _memory,
    _methods,
    _ufuncs,
    _views,
)
from ._array import _unpickle
from ._creation import asarray, astype
from ._dtypes import DTypeLike, check_cast, to_dtype
from ._looks import StandInError, looks
from ._numbers import shape_of
from ._operands import OPERANDS, Operand, as_tuple
from ._products import matmul, matrix_transpose

T = TypeVar("T", bound=type)

IN_PLACE = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
KEEP_AN_ARRAY = "keep it as an array, and use Fusewire's functions on it rather than those of `math`"


def _added_to_the_native_class(additions: T) -> T:
    for name, member in vars(additions).items():
        if name not in ("__dict__", "__module__", "__weakref__"):
            setattr(_core.Array, name, member)
    for name in IN_PLACE.split():
        setattr(_core.Array, f"__i{name}__", getattr(_core.Array, f"_i{name}"))
    return _core.Array  # type: ignore[return-value]


def _function(name: str) -> Any:
    """One of `fusewire.numpy`, which is imported only for a program that needs it."""
    from . import numpy as functions

    return getattr(functions, name)


def _is_taken_for_places(dtype: Any) -> bool:
    """Whether pandas is asking `__array__` for indices. It knows a mask only by its class, and takes others for 0s and 1s."""
    caller = sys._getframe(2)
    is_take = caller.f_code.co_name == "take" and caller.f_globals.get("__name__", "").startswith("pandas.")
    return is_take and numpy.dtype(dtype).kind == "i"


def _as_method(name: str) -> Callable[..., Any]:
    def method(self: Array, /, *args: Any, **kwargs: Any) -> Any:
        return _function(name)(self, *args, **kwargs)

    method.__name__, method.__qualname__, method.__doc__ = (
        name,
        f"Array.{name}",
        f"As `fusewire.numpy.{name}`.",
    )
    return method


@_added_to_the_native_class
class Array(_core.Array):
    """An array on a device. `asarray` makes one.

    Large work is computed only when its value is needed. Views, copies and scalars are as in NumPy.
    """

    __array_priority__ = 100.0

    def __hash__(self) -> int:
        if not self._is_scalar:
            raise TypeError("unhashable type: an array, unlike a scalar, can change")
        number = self._item(KEEP_AN_ARRAY)
        # A NaN's hash is that of its object, and this one would be new each time.
        return hash(number) if number == number else object.__hash__(self)  # noqa: PLR0124

    def _operator(self, name: str, other: Any, is_reflected: bool) -> Any:
        if not isinstance(other, OPERANDS):
            repeats = name == "multiply" and self._is_scalar and self.dtype.kind in "iu"
            # `[0] * n` repeats the list.
            if not isinstance(other, list | tuple | range) or repeats:
                return NotImplemented
            other = _assignment.beside(self, other)
        function = matmul if name == "matmul" else getattr(_elementwise, name)
        return function(other, self) if is_reflected else function(self, other)

    def _in_place(self, name: str, other: Any) -> Any:
        if not isinstance(other, (*OPERANDS, list, tuple, range)):
            return NotImplemented
        _assignment.update(self, name, lambda: self._operator(name, other, False))
        return self

    def _unary(self, name: str) -> Any:
        return getattr(_elementwise, name)(self)

    def _get(self, key: Any) -> Array:
        return _indexing.get(self, key)

    def _set(self, key: Any, value: Operand | Sequence[Any]) -> None:
        _assignment.assign(self, key, value)

    def _compute(self) -> None:
        _history.evaluate([self])

    def _traced_shape(self) -> tuple[int, ...]:
        return shape_of(self._value)

    @property
    def device(self) -> str:
        return self._device.name

    @property
    def size(self) -> int:
        return self._elements or math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def real(self) -> Array:
        return _complex.real(self)

    @real.setter
    def real(self, values: Operand | Sequence[Any]) -> None:
        _complex.real(self)[...] = values

    @property
    def imag(self) -> Array:
        return _complex.imag(self)

    @imag.setter
    def imag(self, values: Operand | Sequence[Any]) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"an array of {self.dtype} has no imaginary part to assign to")
        _complex.imag(self)[...] = values

    @property
    def mT(self) -> Array:
        return matrix_transpose(self)

    @property
    def base(self) -> Array | None:
        """The array that this is a view of, if it is one."""
        return None if self._base is self else self._base

    @property
    def strides(self) -> tuple[int, ...]:
        return _memory.strides(self)

    @property
    def flags(self) -> _memory.Flags:
        return _memory.Flags(self)

    @property
    def flat(self) -> _memory.Flat:
        return _memory.Flat(self)

    @flat.setter
    def flat(self, values: Operand | Sequence[Any]) -> None:
        _memory.Flat(self)[:] = values

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(f"there is no version {api_version!r} of the standard here; {API_VERSIONS} are")
        return sys.modules["fusewire"]

    def to_device(self, device: str, /, *, stream: None = None) -> Array:
        """The same elements on a device. A lazy array is first computed on its own."""
        if stream is not None:
            raise ValueError("there are no streams")
        return asarray(self, device=device)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("NumPy cannot have these elements without a copy")
        if dtype is not None and self.dtype.kind == "b" and _is_taken_for_places(dtype):
            raise TypeError("pandas would read this mask as positions; give it `numpy.asarray(mask)`")
        host = self._read(
            "use Fusewire's functions rather than NumPy's, such as `fusewire.exp` for `numpy.exp`"
        )
        return host if dtype is None else host.astype(dtype, copy=False)

    def to_numpy(self) -> numpy.ndarray[Any, Any]:
        """As `numpy.asarray`. Matplotlib looks for this method."""
        return self.__array__()

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """Pillow asks for this, and then for `tobytes`.

        It is hidden from other callers. NumPy would prefer it to `__array__`, and pass off a copy as shared memory.
        """
        if sys._getframe(1).f_globals.get("__name__") != "PIL.Image":
            raise AttributeError("these elements have no address; `numpy.asarray` copies them")
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "strides": self.strides}

    def _read(self, advice: str) -> numpy.ndarray[Any, Any]:
        value = None if self._is_on_host else _history.computed(self, advice)
        host = numpy.empty(self.shape, self.dtype)
        packed = host.reshape(-1).view(numpy.uint8)
        if value is not None or not self._read_now(packed):
            (value or _history.computed(self, advice)).read_bytes(packed)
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
        if copy is False or (dl_device is not None and tuple(dl_device) != _dlpack.CPU):
            raise BufferError("DLPack can have these elements only as a copy in the host's memory")
        return _dlpack.to_capsule(self.__array__(), stream=stream, max_version=max_version)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return _dlpack.CPU

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.__array__(), None if self._device.roams else self.device, self._is_scalar)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, _: object) -> Array:
        return self.copy()

    def _printable(self) -> numpy.ndarray[Any, Any] | None:
        """The elements, unless it is a stand-in."""
        try:
            if _history.is_traced(self) and not _history.thread.period.has_values:
                return None
            return self._undifferentiated().__array__()
        except StandInError:
            return None

    def _undifferentiated(self) -> Array:
        """For printing, which cannot lose a derivative."""
        if not (_history.thread.period.traces and self._value.is_differentiated):
            return self
        return _history.lazy(self._value.unary("stop_gradient"), self._device, self)

    def __repr__(self) -> str:
        details, host = f"dtype={self.dtype}, device={self.device!r}", self._printable()
        if host is None:
            looks.count += 1
            extents = ", ".join(str(size) if isinstance(size, int) else "_" for size in self._value.sizes)
            return f"Array(traced, shape=[{extents}], {details})"
        elements = numpy.array2string(host, separator=", ", prefix="Array(")
        return f"Array({elements}, {f'shape={self.shape}, ' if self.size == 0 else ''}{details})"

    def __str__(self) -> str:
        host = self._printable()
        return repr(self) if host is None else str(host)

    def __format__(self, specification: str) -> str:
        return format(self._undifferentiated().item(), specification) if specification else str(self)

    def item(self, *index: Any) -> Any:
        """The only element, or the one at a place in row-major order or at an index, as a Python number."""
        if not index:
            return self._item(KEEP_AN_ARRAY)
        key = index[0] if len(index) == 1 else index
        return (self[key] if isinstance(key, tuple) else self.flat[key])._item(KEEP_AN_ARRAY)

    def _item(self, advice: str) -> Any:
        if (number := self._number_now()) is not None:
            return number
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

    def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        """Writes the elements to a file, as NumPy's method does."""
        self._read(KEEP_AN_ARRAY).tofile(fid, sep, format)

    def is_integer(self) -> bool:
        """Whether a real scalar is a whole number."""
        return float(self).is_integer()

    def _number(self, advice: str = KEEP_AN_ARRAY) -> Any:
        if self.ndim:
            raise TypeError(f"only an array of rank 0 converts to a number, not one of shape {self.shape}")
        return self._item(advice)

    def _truth(self) -> bool:
        return bool(self._undifferentiated()._item(_history.BRANCHING))

    def __trunc__(self, /) -> int:
        return int(self._number())

    def __complex__(self, /) -> complex:
        return complex(self._number())

    def _index(self) -> int:
        if self.dtype.kind not in "iu":
            raise TypeError(f"an array of {self.dtype} is not an integer")
        return int(self._number("an extent, an axis, a count or an end of a slice must be a Python int"))

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        rows = range(len(self))
        if self._is_lazy:
            _history.store_unless_tracing(self)
        return map(self.__getitem__, rows)

    def __contains__(self, element: Operand) -> bool:
        return bool((self == element).any())

    def __pos__(self, /) -> Array:
        return _elementwise.positive(self)

    def __divmod__(self, other: Operand, /) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: Operand, /) -> tuple[Array, Array]:
        return _elementwise.floor_divide(other, self), _elementwise.remainder(other, self)

    def __round__(self, ndigits: int | None = None, /) -> Any:
        return round(self._number()) if ndigits is None else self.round(ndigits)

    sum, prod, min, max = _methods.sum, _methods.prod, _methods.min, _methods.max
    mean, std, var = _methods.mean, _methods.std, _methods.var
    all, any, argmin, argmax = _methods.all, _methods.any, _methods.argmin, _methods.argmax
    cumsum, cumprod, clip, round = _methods.cumsum, _methods.cumprod, _methods.clip, _methods.round
    dot, squeeze, argsort, nonzero = _methods.dot, _methods.squeeze, _methods.argsort, _methods.nonzero

    argpartition, choose, diagonal = _as_method("argpartition"), _as_method("choose"), _as_method("diagonal")
    put, repeat, searchsorted = _as_method("put"), _as_method("repeat"), _as_method("searchsorted")
    swapaxes, take, trace = _as_method("swapaxes"), _as_method("take"), _as_method("trace")

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Any:
        """As `fusewire.numpy.compress`."""
        return _function("compress")(condition, self, axis, out)

    def fill(self, value: Operand) -> None:
        """Sets every element to one number."""
        if numpy.ndim(value):
            raise ValueError("fill takes one number; assign an array with `x[...] = values`")
        self[...] = value

    def sort(
        self, axis: int = -1, kind: str | None = None, order: None = None, *, stable: bool | None = None
    ) -> None:
        """As `fusewire.numpy.sort`, in place."""
        self[...] = _function("sort")(self, operator.index(axis), kind, order)

    def partition(self, kth: Any, axis: int = -1, kind: str = "introselect", order: None = None) -> None:
        """As `fusewire.numpy.partition`, in place."""
        self[...] = _function("partition")(self, kth, operator.index(axis), kind, order)

    def view(self, dtype: DTypeLike | None = None) -> Array:
        """A view of all of it. With another type it is a read-only copy of the same bytes."""
        return _memory.view(self, dtype)

    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Array:
        """As `fusewire.astype`."""
        if casting != "unsafe":
            check_cast(self.dtype, to_dtype(dtype), casting)
        result = astype(self, dtype, copy=copy)
        return result if order == "K" else _memory.laid_out(result, order)

    def conj(self) -> Array:
        """As `fusewire.conj`, but a real array is its own."""
        return _elementwise.conj(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def copy(self, order: str = "C") -> Array:
        """An array with the same elements, which assignments to this one do not change."""
        twin = _history.copy(self)
        return twin if order == "C" else _memory.laid_out(twin, order)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        """As `fusewire.reshape`; the extents may be separate arguments."""
        extents = shape[0] if len(shape) == 1 else shape
        if order != "C" and _memory.is_by_columns(self, order):
            return _views.reshape(self.T, as_tuple(extents)[::-1], copy=copy).T
        view = None if copy else self._reshaped_now(extents)
        return _views.reshape(self, extents, copy=copy) if view is None else view

    def ravel(self, order: str = "C") -> Array:
        """The elements along one axis, by default in row-major order. It is a view if they lie so already."""
        x = self if order == "C" else _memory.in_order(self, order)
        if x._is_packed and (view := x._reshaped_now(-1)) is not None:
            return view
        return _views.reshape(x, (x.size,), copy=None if x._is_packed else True)

    def flatten(self, order: str = "C") -> Array:
        """As `ravel`, but always a copy."""
        return _views.reshape(
            self if order == "C" else _memory.in_order(self, order), (self.size,), copy=True
        )

    def transpose(self, *axes: Any) -> Array:
        """As `fusewire.permute_dims`; with no axes, it reverses them."""
        order = axes[0] if len(axes) == 1 else axes or None
        return _views.permute_dims(self, tuple(reversed(range(self.ndim))) if order is None else order)
