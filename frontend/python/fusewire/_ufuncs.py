"""What NumPy's ufuncs do with these arrays. An operator with NumPy's array on its left arrives as one."""

from __future__ import annotations

from typing import Any

import numpy

from . import _elementwise
from ._array import Array
from ._core import binary_now
from ._products import matmul

OPERATORS = {
    getattr(numpy, name): matmul if name == "matmul" else getattr(_elementwise, name)
    for name in (
        *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "pow", "matmul"),
        *("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift", "bitwise_right_shift"),
        *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
    )
}


def _on_host(x: Any) -> Any:
    return numpy.asarray(x) if isinstance(x, Array) else x


def apply(ufunc: numpy.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`host + x` stays on the device. The rest is NumPy's work, which lets `host += x` change its buffer."""
    if method == "__call__" and not options and isinstance(inputs[0], numpy.ndarray | numpy.generic):
        if (function := OPERATORS.get(ufunc)) is not None:
            small = binary_now(function.__name__, *inputs)
            return function(*inputs) if small is None else small
        if ufunc is numpy.divmod:
            return inputs[1].__rdivmod__(inputs[0])
    if any(isinstance(x, Array) for x in (inputs[:1] if method == "at" else options.get("out", ()))):
        raise TypeError(
            f"numpy.{ufunc.__name__} cannot write to this array; assign to it, as in `x[...] = result`"
        )
    return getattr(ufunc, method)(*map(_on_host, inputs), **{key: _on_host(x) for key, x in options.items()})
