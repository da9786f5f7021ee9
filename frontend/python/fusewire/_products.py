"""Products of matrices, vectors and tensors."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from . import _core
from ._array import Array
from ._core import Value, binary_now
from ._dtypes import DType, bool_, uint32
from ._history import lazy
from ._operands import array, common, device_of, to_axes
from ._repeats import applied
from ._views import moveaxis


def _pair(x1: Array, x2: Array) -> tuple[Array, Array, DType]:
    device = device_of((x1, x2))
    a, b = array(x1, device), array(x2, device)
    return a, b, common((a, b))


def _factor(x: Value, dtype: DType) -> Value:
    """Bools are counted."""
    return x.cast(uint32 if dtype == bool_ else dtype)


def matmul(x1: Array, x2: Array, /) -> Array:
    """The matrix product over the last two axes. Those before them broadcast, and one axis alone is a vector."""
    if (small := binary_now("matmul", x1, x2)) is not None:
        return small
    a, b, dtype = _pair(x1, x2)
    if (a is not x1 or b is not x2) and (small := binary_now("matmul", a, b)) is not None:
        return small

    def build(values: list[Value]) -> list[Value]:
        return [_factor(values[0], dtype).binary("matmul", _factor(values[1], dtype)).cast(dtype)]

    return applied("matmul", [a, b], device_of((a, b)), build)[0]


def matrix_transpose(x: Array, /) -> Array:
    """The array with its last two axes exchanged."""
    x = array(x)
    if x.ndim < 2:
        raise ValueError(f"a matrix has at least two axes, not the shape {x.shape}")
    return moveaxis(x, -1, -2)


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The dot products of the vectors along an axis, with those of `x1` conjugated. The other axes broadcast."""
    a, b, dtype = _pair(x1, x2)
    a = a.conj()
    if a.ndim == b.ndim == 1 and axis in (0, -1) and (small := binary_now("matmul", a, b)) is not None:
        return small
    a, b = moveaxis(a, axis, -1), moveaxis(b, axis, -1)
    return lazy(_factor(a._value, dtype).binary("dot", _factor(b._value, dtype)).cast(dtype), a._device, a, b)


def tensordot(x1: Array, x2: Array, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2) -> Array:
    """The sum of products over some pairs of axes. A number stands for the last of `x1` and the first of `x2`."""
    a, b, dtype = _pair(x1, x2)
    if not isinstance(axes, Sequence):
        count = operator.index(axes)
        if count < 0:
            raise ValueError(f"the number of axes cannot be {count}")
        axes = range(-count, 0), range(count)
    mine, theirs = to_axes(axes[0], a.ndim), to_axes(axes[1], b.ndim)
    product = _core.tensordot(_factor(a._value, dtype), _factor(b._value, dtype), mine, theirs)
    return lazy(product.cast(dtype), a._device, a, b)
