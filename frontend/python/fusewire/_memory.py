"""What NumPy's arrays show of how their elements lie in memory. A column-major array is the transpose of a row-major one."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy

from ._array import Array
from ._complex import from_parts
from ._creation import converted, counting
from ._dtypes import DType, DTypeLike, bool_, real_type, to_dtype, uint8
from ._history import lazy
from ._manipulation import stack, tile
from ._views import permute_dims, read_only


def strides(x: Array) -> tuple[int, ...]:
    return tuple(stride * x.itemsize for stride in x._layout[1])


class Flags:
    """As those of NumPy's array, but they cannot be set."""

    __slots__ = ("_x",)

    def __init__(self, x: Array) -> None:
        self._x = x

    aligned = property(lambda _: True)
    c_contiguous = contiguous = property(lambda self: self._x._is_packed)
    f_contiguous = fortran = property(lambda self: self._x.T._is_packed)
    owndata = property(lambda self: self._x.base is None)
    writeable = property(lambda self: self._x._is_writable and not self._x._is_scalar)

    def __getitem__(self, key: str) -> bool:
        short = {"A": "aligned", "C": "c_contiguous", "F": "f_contiguous", "O": "owndata", "W": "writeable"}
        if not hasattr(self, name := short.get(key, key.lower())):
            raise KeyError(key)
        return bool(getattr(self, name))

    def __repr__(self) -> str:
        keys = ("C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA", "WRITEABLE", "ALIGNED")
        return "".join(f"  {key} : {self[key]}\n" for key in keys)


def is_by_columns(x: Array, order: str | None) -> bool:
    """Whether one of NumPy's orders is column-major for this array."""
    letter = "C" if order is None else order.upper()
    if letter not in ("A", "C", "F"):
        raise ValueError(f"the order is 'C', 'F' or 'A', not {order!r}")
    return letter == "F" or (letter == "A" and not x._is_packed and x.T._is_packed)


def in_order(x: Array, order: str | None) -> Array:
    """The view whose row-major order is that order of `x`."""
    if order in ("K", "k"):
        steps = x._layout[1]
        return permute_dims(x, sorted(range(x.ndim), key=lambda axis: -abs(steps[axis])))
    return x.T if is_by_columns(x, order) else x


def laid_out(x: Array, order: str | None) -> Array:
    """The array, or a copy if the order is "C" or "F" and its elements do not lie so. It decides whether `ravel` is a view."""
    if order in ("F", "f"):
        return x if x.T._is_packed else x.T.copy().T
    return x.copy() if order in ("C", "c") and not x._is_packed else x


def cycled(values: Array, count: int) -> Array:
    """The elements, of which there are some, repeated or cut to a vector of this length."""
    values = values.ravel()
    return (values if values.size >= count else tile(values, (-(-count // values.size),)))[:count]


@contextmanager
def flattened(x: Array) -> Iterator[Array]:
    """The elements as a vector. What a `with` block assigns to that reaches `x`."""
    yield (vector := x.ravel())
    if vector._base is not x._base:
        x[...] = vector.reshape(x.shape)


class Flat:
    """`x.flat`, which iterates over the elements and indexes them in row-major order."""

    __slots__ = ("base", "index")

    def __init__(self, x: Array) -> None:
        self.base, self.index = x, 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Flat:
        return self

    def __next__(self) -> Array:
        if self.index >= self.base.size:
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def _place(self, index: int) -> tuple[int, ...]:
        if not -self.base.size <= index < self.base.size:
            raise IndexError(f"index {index} is out of range for {self.base.size} elements")
        place = []
        for extent in reversed(self.base.shape):
            index, last = divmod(index, extent)
            place.append(last)
        return tuple(reversed(place))

    def __getitem__(self, key: Any) -> Array:
        return self.base[self._place(key)] if type(key) is int else self.base.ravel()[key].copy()

    def __setitem__(self, key: Any, given: Any) -> None:
        if type(key) is int:
            self.base[self._place(key)] = given
            return
        values = converted(given, self.base.dtype, self.base._device)
        if values.size:
            with flattened(self.base) as vector:
                if values.ndim:
                    values = cycled(values, math.prod(shape := vector[key].shape)).reshape(shape)
                vector[key] = values

    def copy(self) -> Array:
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray[Any, Any]:
        return self.base.ravel().__array__(dtype, copy)


def _as_bits(x: Array, dtype: DType) -> Array:
    """The same bits as another real type of the same width."""
    if x.dtype == dtype or bool_ in (x.dtype, dtype):
        return x.astype(uint8 if x.dtype == bool_ else dtype).astype(dtype)
    return lazy(x._value.reinterpret(dtype), x._device, x)


def _regrouped(words: Array, width: int) -> Array:
    """Splits or joins unsigned integers along the last axis, with the low bytes first."""
    target, own, leading = numpy.dtype(f"u{width}"), words.itemsize, words.shape[:-1]
    if width == own:
        return words
    count = max(own, width) // min(own, width)
    shifts = (counting(count, words._device) * (8 * min(own, width))).astype(max(target, words.dtype))
    if width < own:
        return (words[..., None] >> shifts).astype(target).reshape(*leading, words.shape[-1] * count)
    return (words.reshape(*leading, words.shape[-1] // count, count) << shifts).sum(-1, target)


def view(x: Array, like: DTypeLike | None) -> Array:
    dtype = x.dtype if like is None else to_dtype(like)
    if dtype == x.dtype:
        return x if x._is_scalar else x[...]
    if dtype.itemsize != x.itemsize and (not x.ndim or x.shape[-1] * x.itemsize % dtype.itemsize):
        raise ValueError(
            f"the last axis of {x.dtype} in the shape {x.shape} is not a whole number of {dtype}"
        )
    shape = (*x.shape[:-1], x.shape[-1] * x.itemsize // dtype.itemsize) if x.ndim else ()
    parts = stack([x.real, x.imag], axis=-1).ravel() if x.dtype.kind == "c" else x.ravel()
    part = real_type(dtype)
    if parts.itemsize != part.itemsize:
        parts = _regrouped(_as_bits(parts, numpy.dtype(f"u{parts.itemsize}")), part.itemsize)
    parts = _as_bits(parts, part)
    if dtype.kind == "c":
        parts = from_parts(parts[::2], parts[1::2])
    return parts[0] if x._is_scalar else read_only(parts.reshape(shape))
