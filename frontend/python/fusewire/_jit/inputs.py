"""The arrays and the numbers that a trace takes as parameters.

A compiled function's parameters are fixed before it is traced, but only running it shows what it reads. So an
attempt uses the value of anything that was not foreseen, and the next attempt has a stand-in for it.
"""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy

from .._array import Array
from .._core import Value
from .._devices import Device
from .._dtypes import DType, complex128, float64, int64, is_bfloat16
from .._history import lazy, thread
from .._numbers import Computation, Number, Observations
from .._operands import device_of, from_numpy
from .purity import same
from .script import Script, Source

MAX_REMEMBERED = 1 << 16


class Role(enum.Enum):
    """How something was reached. A number that is not a parameter from the start becomes one once it changes."""

    # Directly or through containers. Each number is a parameter, and NumPy's arrays are converted.
    ARGUMENT = enum.auto()
    # Of an object. Each float is a parameter, whereas an integer is more often an extent or an axis.
    ATTRIBUTE = enum.auto()
    CAPTURED = enum.auto()


def is_parameter(x: object) -> bool:
    """Whether it is a number that a kernel can take."""
    kind = type(x)
    if kind is int:
        return -(2**63) <= x < 2**63  # type: ignore[operator]
    return kind in (float, complex) or (issubclass(kind, numpy.generic) and is_supported(x.dtype))  # type: ignore[attr-defined]


def is_supported(dtype: numpy.dtype[Any]) -> bool:
    return dtype.kind in "biu" or dtype.char in "efdFD" or is_bfloat16(dtype)


def example(x: Any, device: Device) -> object:
    """What `Function` takes for a parameter."""
    if type(x) is Array:
        return x._value
    if isinstance(x, numpy.ndarray):
        return from_numpy(x, device)._value
    return x, _type_of(x)


def _type_of(number: Any) -> DType:
    if isinstance(number, float | complex):
        return float64 if isinstance(number, float) else complex128
    return int64 if type(number) is int else cast(DType, number.dtype)


def _like(twin: Array, x: Array) -> Array:
    """Makes a new array take assignments and reshapes as `x` does."""
    twin._as_scalar(x._is_scalar)
    return twin if x._is_packed and x._is_writable else twin._imitating(x)


def first_device(arrays: Iterable[Array]) -> Device:
    """That of the first array that does not roam, if there is one."""
    return device_of(sorted(arrays, key=lambda x: x._device.roams)[:1])


def stand_in(place: int, x: Any, form: Any, device: Device, observations: Observations) -> Any:
    if isinstance(x, Array | numpy.ndarray):
        # Known extents let an ill-formed operation fail at its own line.
        value = form.resize("broadcast_to", x.shape) if x.ndim else form
        return _like(lazy(value, x._device), x) if type(x) is Array else lazy(value, device)._as_scalar(False)
    return Number(type(x), form, operator.itemgetter(place), observations, frozenset([place]))


class Changes:
    """Which of the constants that a function reads have been seen to change."""

    def __init__(self) -> None:
        self._first: dict[object, Any] = {}
        self._changed: set[object] = set()

    def has_changed(self, source: Source) -> bool:
        if len(self._first) >= MAX_REMEMBERED:
            self._first.clear()
        if not same(source.value, self._first.setdefault(source.path, source.value)):
            self._changed.add(source.path)
        return source.path in self._changed


class Inputs:
    """Those of one attempt. `foreseen` has a value for the path of each parameter."""

    def __init__(self, script: Script, foreseen: dict[object, Any], changes: Changes) -> None:
        self.script, self.foreseen, self.changes = script, foreseen, changes
        self.device = first_device(x for x in foreseen.values() if type(x) is Array)
        self.observations = Observations(list(foreseen.values()))
        self.used: dict[object, Source] = {}
        # Each array's source, twin and first value, by its path.
        self.arrays: dict[object, tuple[Source, Array, object]] = {}
        # The parameters that a script computes from the others.
        self.derived: dict[object, Computation] = {}
        self._stand_ins: dict[object, Any] = {}
        self.observations.derive = self._derive

    def start(self, forms: Sequence[Any]) -> None:
        self._scope = thread.period.scope
        for place, ((path, x), form) in enumerate(zip(self.foreseen.items(), forms, strict=True)):
            self._stand_ins[path] = stand_in(place, x, form, self.device, self.observations)

    def number(self, source: Source, role: Role) -> Any:
        x, script = source.value, self.script
        is_expected = role is Role.ARGUMENT or (
            role is Role.ATTRIBUTE and isinstance(x, float | complex | numpy.inexact)
        )
        if not (is_expected or source.path in self.foreseen or self.changes.has_changed(source)):
            return script.pin(source)
        if type(x) is float and math.isnan(x):
            # Programs test for it with `is`, which a stand-in would fail.
            script.require("({} is {}) is {}", source, numpy.nan, x is numpy.nan)  # noqa: PLW0177
            return script.pin(source)
        script.require("type({0}) is {1}" + (" and {0} == {0}" if type(x) is float else ""), source, type(x))
        if type(x) is int:
            script.require("-2**63 <= {} < 2**63", source)
        self.used[source.path] = source
        return self._stand_ins.get(source.path, x)

    def _derive(self, formula: Computation, x: Any) -> Value:
        path = len(self.derived), type(x)
        self.derived[path], self.used[path] = formula, Source("", path, x)
        if path in self._stand_ins:
            return cast(Value, self._stand_ins[path]._value)
        return Value.literal(x, _type_of(x))

    def array(self, source: Source) -> Array:
        """For an array of either library, whose type and shape have been required."""
        if source.path not in self.arrays:
            x, twin = source.value, self._stand_ins.get(source.path)
            if twin is None:
                twin = _like(x.copy(), x) if type(x) is Array else from_numpy(x, self.device)
                twin._scope = self._scope
            self.used[source.path] = source
            self.arrays[source.path] = source, twin, twin._base._value
        return self.arrays[source.path][1]

    def assigned(self) -> list[tuple[Source, Array]]:
        arrays = self.arrays.values()
        return [(source, twin._base) for source, twin, value in arrays if twin._base._value is not value]

    def clear(self) -> None:
        self.foreseen, self.observations.arguments, self.observations.derive = {}, (), None
        self.arrays.clear()
        self._stand_ins.clear()
