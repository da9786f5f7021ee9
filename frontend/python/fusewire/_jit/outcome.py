"""Writes the part of a script that follows the checks: it runs the kernels, makes the writes and builds the result."""

from __future__ import annotations

import collections
import types
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy

from .._array import Array
from .._assignment import write
from .._core import Function, Size, Value
from .._devices import Device
from .._errors import LinAlgError
from .._history import computed, evaluate, lazy, stored, thread
from .._locks import turns
from .._looks import StandInError
from .._numbers import Formula, Number
from .._operands import array, from_numpy
from .._views import remade
from . import classes
from .containers import TWIN_CLASSES
from .hosts import HostTwin
from .inputs import first_device
from .purity import is_constant, is_its_attributes, is_pure
from .records import CLASS_ATTRIBUTE, ENTRY, SLOT, members, refill, slots_of
from .script import ABSENT, Source
from .world import Type, World


class EagerFailure(Exception):
    """The kernels failed where the function itself would have raised, and might have caught. Nothing has been written."""


Call: TypeAlias = Callable[[Any, list[Any]], list[Value]]


def _noting_eager_failures(function: Function) -> Call:
    def call(target: Any, arguments: list[Any]) -> list[Value]:
        try:
            return function.call(target, arguments)
        except LinAlgError:
            raise EagerFailure from None

    return call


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
        self._views: list[tuple[Source, Array]] = []
        self.assigned = [(source, self._output(twin)) for source, twin in world.inputs.assigned()]
        is_intact = all(twin._is_intact() for _, twin in world.arrays.values() if type(twin) is HostTwin)
        if not is_intact or any(type(source.value) is not Array for source, _ in self.assigned):
            self.script.refuse("it changes a NumPy array")
        self.result = self._value(returned)
        self.checks = [self._output(x) for x in thread.period.checks]
        # All values are built before any is written, so that no other thread finds half an object.
        writes = self._writes()
        self.statements[:0] = self._remade_views()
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

    def _remade_views(self) -> list[tuple[Any, ...]]:
        """Statements that make each view again, of a base that the program can reach in another way too.

        Any other view is computed as an array of its own, which fuses better.
        """
        given = self.world.inputs.arrays.values()
        bases = {id(twin._base): source for source, twin, _ in given if type(source.value) is Array}
        counts = collections.Counter(id(view._base) for _, view in self._views)
        statements = []
        for variable, view in self._views:
            base, computed = view._base, list[Source]()
            if id(base) not in bases and id(base) not in self._built and counts[id(base)] == 1:
                self.outputs.append((variable, view))
                continue
            steps = self._as_constant(view._steps(), computed)
            template = "{} = {}({}, {}, {}, [" + "{}, " * len(computed) + "])"
            source = bases.get(id(base)) or self._value(base)
            statements.append((template, variable, _remade, source, steps, view._is_writable, *computed))
        return statements

    def _as_constant(self, part: Any, computed: list[Source]) -> Any:
        """A view's steps, with an ellipsis for each number that only the kernels know. Those become results."""
        if type(part) in (list, tuple):
            return tuple(self._as_constant(each, computed) for each in part)
        if type(part) not in (Size, Value):
            return part
        device = self.world.inputs.device
        value = part.to_value(wide=True) if type(part) is Size else part
        computed.append(self._output(lazy(value, device)))
        return ...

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
        if kind is Array and x._base is not x and x._elements != 0:
            self._views.append((variable := self.script.variable(), x))
            return variable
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
        if not is_its_attributes(kind) and not (classes.link_of(kind) and classes.has_plain_state(cls)):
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
        self.device = first_device(arrays) if arrays else inputs.device
        visitors = (x._device for x in arrays if x._device.target is not self.device.target)
        if not all(device.roams and device.name == "cpu" for device in visitors):
            self.script.refuse("its arrays are on several devices")
        self.kinds = [(x._device, x._is_scalar) for _, x in self.outputs]
        return [lazy(x._value, self.device, x)._value for _, x in self.outputs]

    def write(self, function: Function) -> None:
        script, parameters = self.script, self.formulas.arguments()
        call = _noting_eager_failures(function) if self.checks else function.call
        if self.assigned:
            self._call_and_assign(call, parameters)
        elif self.outputs:
            self._call(call, parameters)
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

    def _call(self, call: Call, parameters: list[Any]) -> None:
        script, arguments = self.script, self._arguments(parameters)
        is_array = [isinstance(each.value, Array | numpy.ndarray) for each in parameters]
        if arrays := [each for each, wanted in zip(arguments, is_array, strict=True) if wanted]:
            is_lazy, listed = " or ".join(["{}._is_lazy"] * len(arrays)), "{}, " * len(arrays)
            script.do(f"if {is_lazy}: {{}}([{listed}])", *arrays, evaluate, *arrays)
        listed = "".join("{}._stored or {}({}), " if wanted else "{}, " for wanted in is_array)
        pairs = zip(arguments, is_array, strict=True)
        operands = (
            part for each, wanted in pairs for part in ((each, computed, each) if wanted else (each,))
        )
        values = script.make(f"{{}}({{}}, [{listed}])", call, self.device.target, *operands)
        for place, ((variable, _), kind) in enumerate(zip(self.outputs, self.kinds, strict=True)):
            script.do("{} = {}({}[{}], {}, {}, {})", variable, _result, values, place, self.device, *kind)

    def _call_and_assign(self, call: Call, parameters: list[Any]) -> None:
        arguments, targets = self._arguments(parameters), [source for source, _ in self.assigned]
        variables = [variable for variable, _ in self.outputs]
        template = "{}, " * len(variables) + "= {}({}, {}, {}, [" + "{}, " * len(arguments) + "], ["
        operands = (*variables, _run_and_assign, call, self.device, self.kinds, *arguments, *targets)
        self.script.do(template + "{}, " * len(targets) + "])", *operands)


def _result(value: Value, computer: Device, home: Device, is_scalar: bool) -> Array:
    value = value if home.target is computer.target else home.target.receive(value)
    return stored(value, home)._as_scalar(is_scalar)


def _remade(x: Array, steps: tuple[Any, ...], is_writable: bool, computed: list[Array]) -> Array:
    numbers = map(int, computed)

    def filled(part: Any) -> Any:
        return tuple(map(filled, part)) if type(part) is tuple else next(numbers) if part is ... else part

    return remade(x, filled(steps) if computed else steps, is_writable)


def _run_and_assign(
    call: Call,
    device: Device,
    kinds: list[tuple[Device, bool]],
    arguments: list[Any],
    targets: list[Array],
) -> list[Array]:
    """The first results are the targets' new values."""
    evaluate([x for x in arguments if type(x) is Array])
    with turns(targets):
        values = call(device.target, [computed(x) if type(x) is Array else x for x in arguments])
        results = [_result(value, device, *kind) for value, kind in zip(values, kinds, strict=True)]
        for target, result in zip(targets, results, strict=False):
            write(target, result)
    return results
