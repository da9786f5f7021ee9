"""Modules: files of traced functions, which Rust and the `fusewire` command also read and write."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy

from . import _core
from ._array import Array
from ._counters import is_number, narrowed
from ._creation import asarray
from ._devices import Device, find
from ._dtypes import DType
from ._history import computed, lazy, stored, thread
from ._jit.export import export
from ._looks import looks
from ._nans import traps
from ._numbers import to_extent
from ._operands import array, common, device_of, operand, to_value


def save(path: str | os.PathLike[str], entries: Mapping[str, tuple[Any, ...]], /) -> None:
    """Saves functions, each given with example arguments: `save("m.fwm", {"scale": (scale, x, 1.0)})`.

    The parameters are the arrays and the numbers among the examples, and the results are arrays. An entry takes
    other extents too, except for those that were 1 or that the function looked at. A Python float is a float64,
    and an int is a size if the function uses it as one, and otherwise an int64.
    """
    looks.count += 1
    functions = []
    for name, entry in entries.items():
        if not (isinstance(entry, tuple) and entry and callable(entry[0])):
            raise TypeError(f"the entry {name!r} must be a tuple of a function and its example arguments")
        functions.append((name, export(name, entry[0], entry[1:])))
    _core.save(path, functions)


def _argument(given: Any, kind: str, dtype: DType | None, device: Device) -> Any:
    if dtype is None:
        return operator.index(given)
    if kind == "scalar":
        number = given.item() if isinstance(given, Array | numpy.ndarray | numpy.generic) else given
        if not isinstance(number, int | float | complex) or common([dtype, number]) != dtype:
            raise TypeError(f"expected a number of {dtype}, not {given!r}")
        return number
    return computed(_array(given, dtype, device))


def _array(given: Any, dtype: DType, device: Device) -> Array:
    is_typed = isinstance(given, Array | numpy.ndarray)
    x = array(given, device) if is_typed else asarray(given, dtype=dtype, device=device.name)
    if x.dtype != dtype:
        raise TypeError(f"expected an array of {dtype}, not of {x.dtype}")
    return x


def _lazy_argument(given: Any, kind: str, dtype: DType | None, device: Device) -> Any:
    """As `_argument`, where anything may be a stand-in. It gives an array, or an extent for a size."""
    if dtype is None:
        return to_extent(given)
    if kind == "array" and not is_number(given):
        return _array(given, dtype, device)
    number = operand(given, device)
    if not numpy.can_cast(common([dtype, number]), dtype, "same_kind") and not (
        dtype.kind == "u" and common([number]).kind == "i"
    ):
        raise TypeError(f"expected a number of {dtype}, not of {common([number])}")
    if type(number) is Array and number.dtype.kind in "iu" and dtype.kind in "iu":
        return lazy(narrowed(number._value, dtype, "an argument"), device, number)
    return lazy(to_value(number, dtype), device, number)


class Entry:
    """A loaded function. With no device, it runs on that of its arguments. In traced code it is lazy."""

    _never_changes = True

    def __init__(self, name: str, function: _core.Function, home: Device | None) -> None:
        self._function, self._parameters, self._home = function, function.parameters, home
        self.__name__, self.__doc__ = name, name + repr(function).removeprefix("fn")

    def __call__(self, *args: Any) -> Any:
        name, parameters = self.__name__, self._parameters
        if len(args) != len(parameters):
            raise TypeError(f"{name} takes {len(parameters)} arguments, not {len(args)}")
        device = self._home or device_of(args)
        pairs = zip(args, parameters, strict=True)
        if thread.period.traces or traps.count:
            arguments = [_lazy_argument(given, *parameter, device) for given, parameter in pairs]
            values = self._function.apply([x._value if type(x) is Array else x for x in arguments])
            results = tuple(lazy(value, device, *arguments) for value in values)
        else:
            arguments = [_argument(given, *parameter, device) for given, parameter in pairs]
            results = tuple(stored(value, device) for value in self._function.call(device.target, arguments))
        return results[0] if len(results) == 1 else results

    def __repr__(self) -> str:
        return str(self.__doc__)

    def __reduce__(self) -> tuple[Any, ...]:
        # The contents, since the file may have changed, or be on another machine.
        contents = _core.to_bytes([(self.__name__, self._function)])
        return _unpickle, (contents, self.__name__, self._home and self._home.name)


def _unpickle(contents: bytes, name: str, device: str | None) -> Entry:
    return Entry(name, dict(_core.from_bytes(contents))[name], None if device is None else find(device))


class Module:
    """Loaded functions. Each entry point is a method, and is also `module[name]`. Iterating gives the names."""

    __module__ = "fusewire"
    __slots__ = ("__entries",)
    _never_changes = True

    def __init__(self, entries: dict[str, Callable[..., Any]]) -> None:
        self.__entries = entries

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_Module") or name not in self.__entries:
            raise AttributeError(f"the module has no entry {name!r}")
        return self.__entries[name]

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return self.__entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.__entries)

    def __len__(self) -> int:
        return len(self.__entries)

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self.__entries,)

    def __dir__(self) -> list[str]:
        return list(self.__entries)

    def __repr__(self) -> str:
        return f"Module({', '.join(map(repr, self.__entries.values()))})"


def load(path: str | os.PathLike[str], /, *, device: str | None = None) -> Module:
    """Reads and verifies a module. With no device, an entry runs on that of its arguments.

    An entry takes arrays, NumPy's included, and numbers. It gives an array, or a tuple of them.
    """
    looks.count += 1
    home = None if device is None else find(device)
    return Module({name: Entry(name, function, home) for name, function in _core.load(Path(path))})
