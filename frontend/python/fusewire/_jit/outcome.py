"""Writes the part of a script that follows the checks: it runs the kernels, makes the writes and builds the result."""

from __future__ import annotations

import collections
import types
from collections.abc import Callable
from typing import Any

import numpy

import fusewire as fw

from .._array import Array
from .._core import Function, Value
from .._devices import Device
from .._history import computed, evaluate, lazy, replace, stored
from .._locks import locks_of
from .._looks import StandInError
from .._numbers import Formula, Number
from .._operands import array, from_numpy
from . import classes
from .containers import TWIN_CLASSES
from .hosts import HostTwin
from .purity import is_constant, is_pure
from .records import CLASS_ATTRIBUTE, ENTRY, SLOT, members, refill, slots_of
from .script import ABSENT, Source
from .world import Type, World


class Formulas:
    """Has a script compute numbers from the parameters. Formulas share their parts, and each is computed once."""

    def __init__(self, world: World) -> None:
        self.script, self.inputs = world.script, world.inputs
        self.parameters = [self.inputs.used.get(path) for path in self.inputs.foreseen]
        self.known: dict[object, Any] = {}

    def source(self, compute: Callable[..., Any]) -> Any:
        return Formula.fold(compute, self.parameters, self.known, self._step)

    def _step(self, function: Callable[..., Any], *operands: Any) -> Source:
        return self.script.compute("{}(" + "{}, " * len(operands) + ")", function, *operands)

    def arguments(self) -> list[Source]:
        """The source of each parameter, including those that are computed."""
        for path, formula in self.inputs.derived.items():
            self.inputs.used[path].name = self.source(formula).name
        return [self.inputs.used[path] for path in self.inputs.foreseen]

    def require_observations(self) -> None:
        for question, answer in self.inputs.observations.seen:
            self.script.require_same(self.source(question), answer)


class Outcome:
    """What a function returned and wrote. Its statements wait, since they follow the call that is not yet traced."""

    def __init__(self, world: World, formulas: Formulas, returned: Any) -> None:
        self.world, self.script, self.formulas = world, world.script, formulas
        self.outputs: list[tuple[Source, Array]] = []
        self.statements: list[tuple[Any, ...]] = []
        self._built: dict[int, tuple[Any, Any]] = {}
        self.assigned = [(source, self._output(twin)) for source, twin in world.inputs.assigned()]
        is_intact = all(twin._is_intact() for _, twin in world.arrays.values() if type(twin) is HostTwin)
        if not is_intact or any(type(source.value) is not Array for source, _ in self.assigned):
            self.script.refuse("it changes a NumPy array")
        self.result = self._value(returned)
        # All values are built before any is written, so that no other thread finds half an object.
        writes = self._writes()
        self.statements += writes
        self.has_effects = bool(writes or self.assigned)

    def _writes(self) -> list[tuple[Any, ...]]:
        world, value = self.world, self._value
        writes: list[tuple[Any, ...]] = []
        for record in world.records:
            for key, new in record.changes():
                if new is ABSENT:
                    writes.append(("{}({}, {})", record.access.remove, record.source, key))
                elif record.access is CLASS_ATTRIBUTE and hasattr(type(new), "__get__"):
                    self.script.refuse("it gives a class a descriptor")
                else:
                    writes.append(("{}({}, {}, {})", record.access.put, record.source, key, value(new)))
        for contents in world.contents:
            if contents.is_changed():
                items = value(members(contents.kind, contents.held))
                writes.append(("{}({}, {}, {})", refill, contents.kind, contents.source, items))
        for twin in world.containers:
            if twin._added:
                template = "{}.update({})" if twin._kind is set else "{}.extend({})"
                writes.append((template, twin._source, value(tuple(twin._added))))
        if not all(instance.is_intact() for instance in world.instances.values()):
            self.script.refuse("it replaces an object's class or its dict")
        return writes

    def _make(self, template: str, *operands: Any) -> Source:
        variable = self.script.variable()
        self.statements.append(("{} = " + template, variable, *operands))
        return variable

    def _output(self, x: Array) -> Source:
        self.outputs.append((variable := self.script.variable(), x))
        return variable

    def _value(self, x: Any) -> Any:
        """A source or a constant for what the plain function would have in place of this."""
        if id(x) in self.world.origins:
            return self.world.origins[id(x)][0]
        if x is Type:
            return type
        if is_constant(x) or (type(x) is not types.FunctionType and is_pure(x)):
            return x
        if id(x) not in self._built:
            self._built[id(x)] = self._build(x), x
        return self._built[id(x)][0]

    def _build(self, x: Any) -> Any:
        kind = type(x)
        if kind is Array:
            return self._output(x)
        if kind is Number:
            try:
                return self.formulas.source(x._compute)
            except StandInError:
                # It depends on an extent that depends on the data.
                return self._make(
                    "{}({}.item())", x.__class__, self._output(array(x, self.world.inputs.device))
                )
        if kind is tuple or kind is frozenset:
            return self._make("{}((" + "{}, " * len(x) + "))", kind, *map(self._value, x))
        if kind is numpy.ndarray and not x.dtype.hasobject and x.flags.writeable and x.flags.owndata:
            return self._make("{}.copy('K')", x)
        cls = classes.original_class(kind)
        if kind in TWIN_CLASSES and kind is not collections.defaultdict:
            empty = (
                self._make("{}((), {})", kind, x.maxlen)
                if kind is collections.deque
                else self._make("{}()", kind)
            )
            return self._filled(x, empty, kind)
        if issubclass(cls, tuple) and is_pure(cls) and hasattr(cls, "_fields"):
            return self._make("{}(*{})", cls, self._value(tuple(x)))
        if kind is not fw.Random and not (classes.link_of(kind) and classes.has_plain_state(cls)):
            self.script.refuse(f"it makes a {cls.__name__} that outlives the call")
        storage = classes.storage_of(cls)
        if storage is tuple:
            made = self._make("tuple.__new__({}, {})", self._value(kind), self._value(members(tuple, x)))
            return self._filled(x, made, None)
        return self._filled(x, self._make("{}({})", classes.blank, self._value(kind)), storage)

    def _filled(self, x: Any, made: Source, storage: Any) -> Source:
        # What it holds may lead back to it.
        self._built[id(x)] = made, x
        if storage:
            self.statements.append(
                ("{}({}, {}, {})", refill, storage, made, self._value(members(storage, x)))
            )
        for name, value in slots_of(x).items():
            self.statements.append(("{}({}, {}, {})", SLOT.put, made, name, self._value(value)))
        for name, value in (classes.dict_of(x) or {}).items():
            self.statements.append(
                ("{}({}.__dict__, {}, {})", ENTRY.put, made, self._value(name), self._value(value))
            )
        return made

    def values(self) -> list[Value]:
        """The results of the compiled function."""
        inputs = self.world.inputs
        arrays = [x for x in inputs.foreseen.values() if type(x) is Array] + [x for _, x in self.outputs]
        self.device = arrays[0]._device if arrays else inputs.device
        if any(x._device is not self.device for x in arrays):
            self.script.refuse("its arrays are on several devices")
        return [lazy(x._value, self.device, x)._value for _, x in self.outputs]

    def write(self, function: Function) -> None:
        script, parameters = self.script, self.formulas.arguments()
        if self.assigned:
            self._call_and_assign(function, parameters)
        elif self.outputs:
            self._call(function, parameters)
        for statement in self.statements:
            script.do(*statement)

    def _arguments(self, parameters: list[Any]) -> list[Source]:
        """With NumPy's arrays on the device."""
        convert = "{}({}, {})"
        return [
            self.script.make(convert, from_numpy, each, self.device)
            if isinstance(each.value, numpy.ndarray)
            else each
            for each in parameters
        ]

    def _call(self, function: Function, parameters: list[Any]) -> None:
        script, arguments = self.script, self._arguments(parameters)
        is_array = [isinstance(each.value, Array | numpy.ndarray) for each in parameters]
        if arrays := [each for each, wanted in zip(arguments, is_array, strict=True) if wanted]:
            is_lazy, listed = " or ".join(["{}._depth"] * len(arrays)), "{}, " * len(arrays)
            script.do(f"if {is_lazy}: {{}}([{listed}])", *arrays, evaluate, *arrays)
        listed = "".join("{}._value, " if wanted else "{}, " for wanted in is_array)
        values = script.make(f"{{}}({{}}, [{listed}])", function.call, self.device.target, *arguments)
        for place, (variable, _) in enumerate(self.outputs):
            script.do("{} = {}({}[{}], {})", variable, stored, values, place, self.device)

    def _call_and_assign(self, function: Function, parameters: list[Any]) -> None:
        arguments, targets = self._arguments(parameters), [source for source, _ in self.assigned]
        variables = [variable for variable, _ in self.outputs]
        template = "{}, " * len(variables) + "= {}({}, {}, [" + "{}, " * len(arguments) + "], ["
        operands = (*variables, _run_and_assign, function, self.device, *arguments, *targets)
        self.script.do(template + "{}, " * len(targets) + "])", *operands)


def _run_and_assign(
    function: Function, device: Device, arguments: list[Any], targets: list[Array]
) -> list[Array]:
    """The first results are the targets' new values."""
    evaluate([x for x in arguments if type(x) is Array])
    with locks_of(targets):
        values = function.call(device.target, [computed(x) if type(x) is Array else x for x in arguments])
        results = [stored(value, device) for value in values]
        for target, result in zip(targets, results, strict=False):
            replace(target, result)
    return results
