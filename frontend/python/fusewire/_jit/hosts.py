"""The twin of a NumPy array that is captured, or is an attribute.

Where it meets Fusewire it is a parameter. Where NumPy or Python uses its elements, the trace serves only those.
"""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy

from .._array import Array
from .._devices import Device
from .._history import lazy
from .._numbers import plain
from .._operands import from_numpy
from .inputs import Role, is_supported
from .script import Source

if TYPE_CHECKING:
    from .world import World

LAYOUT = {"dtype", "itemsize", "nbytes", "ndim", "shape", "size"}
# These would change the array, or show that the twin has a copy.
UNTRACEABLE = {"base", "ctypes", "data", "dump", "flags", "resize", "setflags", "strides", "tofile"}
BINARY = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"


def _digest(host: numpy.ndarray[Any, Any]) -> bytes:
    return hashlib.sha1(
        numpy.ascontiguousarray(host).reshape(-1).view(numpy.uint8).data, usedforsecurity=False
    ).digest()


class HostTwin:
    __slots__ = ("_copy", "_source", "_world")
    _copy: Any
    _source: Source
    _world: World

    def __init__(self, world: World, source: Source) -> None:
        for name, value in (("_world", world), ("_source", source), ("_copy", None)):
            object.__setattr__(self, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return numpy.ndarray

    def _to_device(self, device: Device) -> Array:
        inputs = self._world.inputs
        if device.target is inputs.device.target and is_supported(self.dtype):
            return lazy(inputs.array(self._source)._value, device)._as_scalar(False)
        return from_numpy(self._elements(), device)

    def _elements(self) -> Any:
        if self._copy is None:
            script = self._world.script
            script.pin(script.read("{}({})", _digest, self._source))
            copy = self._source.value.copy("K")
            # A write is then an error, after which the function is run as it is.
            copy.flags.writeable = False
            object.__setattr__(self, "_copy", copy)
        return self._copy

    def _is_intact(self) -> bool:
        """Some of NumPy's functions, such as `add.at`, write even to an array that is read-only."""
        return self._copy is None or _digest(self._copy) == _digest(self._source.value)

    def _refuse(self, *_: object) -> Any:
        self._world.script.refuse("it changes a NumPy array, or looks at its memory")

    __setattr__ = __setitem__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name in LAYOUT:
            return getattr(self._source.value, name)
        if name == "T":
            return self._world.enter(self._world.script.read("{}.T", self._source), Role.ATTRIBUTE)
        if name in UNTRACEABLE:
            self._refuse()
        if name.startswith("__array") or not hasattr(numpy.ndarray, name):
            raise AttributeError(name)
        return getattr(self._elements(), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return numpy.array(self._elements(), dtype, copy=copy)

    def __len__(self) -> int:
        return len(self._source.value)

    def __getitem__(self, key: Any) -> Any:
        """A basic index picks a number or a view, which can be a parameter too."""
        templates, operands = [], list[Any]()
        for item in key if type(key) is tuple else (key,):
            is_slice = type(item) is slice
            operands += map(plain, (item.start, item.stop, item.step) if is_slice else (item,))
            templates.append("{}:{}:{}, " if is_slice else "{}, ")
        if not templates or not all(type(each) is int or each is None or each is ... for each in operands):
            return self._elements()[key]
        part = self._world.script.read("{}[" + "".join(templates) + "]", self._source, *operands)
        return self._world.enter(part, Role.ATTRIBUTE)

    __hash__ = None  # type: ignore[assignment]


def _define_operators() -> None:
    def looking(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, *others: function(self._elements(), *others)

    def binary(function: Callable[[Any, Any], Any], is_reflected: bool = False) -> Callable[..., Any]:
        def method(self: HostTwin, other: Any) -> Any:
            own = self._to_device(other._device) if type(other) is Array else self._elements()
            return function(other, own) if is_reflected else function(own, other)

        return method

    for name in BINARY.split():
        function = getattr(operator, f"__{name}__")
        setattr(HostTwin, f"__{name}__", binary(function))
        setattr(HostTwin, f"__r{name}__", binary(function, is_reflected=True))
        setattr(HostTwin, f"__i{name}__", HostTwin._refuse)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(HostTwin, f"__{name}__", binary(getattr(operator, name)))
    for name in "abs bool complex contains copy float format index int invert iter neg pos repr str".split():  # noqa: SIM905
        setattr(HostTwin, f"__{name}__", looking(getattr(numpy.ndarray, f"__{name}__")))


_define_operators()
