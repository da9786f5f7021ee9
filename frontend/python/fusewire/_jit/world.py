"""Gives each thing that a traced function reaches its twin, and has the script check what the twin takes for granted."""

from __future__ import annotations

import functools
import operator
import sys
import types
from typing import Any

import numpy

from .._array import Array
from .._history import is_storable
from .._looks import looks
from .._numbers import SCALARS, Number, in_python
from .._views import remade
from . import classes, functions
from .containers import TWIN_CLASSES, ContainerTwin, container_twin
from .hosts import HostTwin
from .inputs import Inputs, Role, is_parameter
from .purity import is_constant, is_followed, is_its_attributes, is_pure
from .records import Contents, Record
from .script import ABSENT, MAX_READS, Script, Source

# A longer tuple of constants is checked as one, until it changes.
FEW_MEMBERS = 32
# What wraps functions, and the attributes that its class takes to make another.
WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    functools.cached_property: ("func",),
}


class _Type(type):
    def __call__(cls, x: Any) -> Any:
        kind = type(x)
        looks.class_of_array |= kind is Array
        if kind in (Number, HostTwin) or issubclass(kind, ContainerTwin | Opaque | types.ModuleType):
            return x.__class__
        return cls if kind in (type, classes.Mirror) else kind

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, type)

    def __subclasscheck__(cls, other: Any) -> bool:
        return other is cls or issubclass(other, type)


class Type(metaclass=_Type):
    """The twin of `type`, which sees through twins and stand-ins."""


def _isinstance(x: Any, classes: Any) -> bool:
    answer = isinstance(x, classes)
    if type(x) is Array:
        kinds = (numpy.ndarray, numpy.float64) if x.ndim == 0 else (numpy.ndarray,)
        looks.class_of_array |= any(issubclass(kind, classes) is not answer for kind in kinds)
    return answer


def _errstate(**handlers: Any) -> Any:
    """A kernel cannot raise where NumPy would."""
    looks.count += any(handler in ("call", "raise") for handler in handlers.values())
    return numpy.errstate(**handlers)


# What traced code gets in place of these.
SUBSTITUTES = {id(type): Type, id(isinstance): _isinstance, id(numpy.errstate): _errstate}


class MathTwin:
    """That of a function of `math` or `cmath`, which would otherwise look at a number."""

    def __init__(self, function: Any) -> None:
        self.function, self.__name__ = function, function.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs or not all(isinstance(x, SCALARS) for x in args):
            return self.function(*args, **kwargs)
        return in_python(self.function, *args)


class Opaque:
    """The twin of what a trace cannot follow. It may be passed on and compared by `is`, and any use is refused."""

    __slots__ = ("_refusal",)

    def __init__(self, script: Script, reason: str) -> None:
        object.__setattr__(self, "_refusal", functools.partial(script.refuse, reason))


class OpaqueCallable(Opaque):
    __slots__ = ()


def _refuse(twin: Opaque, *_: object, **__: object) -> Any:
    object.__getattribute__(twin, "_refusal")()


# An operator that is not here is an error, which has the same end.
for _name in "getattribute setattr delattr bool eq ne hash repr str format iter len getitem".split():  # noqa: SIM905
    setattr(Opaque, f"__{_name}__", _refuse)
setattr(OpaqueCallable, "__call__", _refuse)  # noqa: B010


class World:
    """The twins of one attempt at a trace.

    With `shares`, an array that is reached twice has one twin, and a view's twin is a view of its base's. Without `inputs`, it is for a module: arrays and
    numbers are built in, and what has no twin is used as it is.
    """

    def __init__(self, script: Script, inputs: Inputs | None, shares: bool) -> None:
        self.script, self._inputs, self.shares = script, inputs, shares
        self.compares_identities = False
        # Whether a NumPy argument has one of Fusewire's arrays for its twin.
        self.converts = False
        # Whether one number, reached by two names, has two twins.
        self.splits_a_number = False
        # By the number's id: its first source, and its twin.
        self._numbers: dict[int, tuple[Source, Any]] = {}
        # By the original's id: its first source, its twin, and a group of those that it could be mistaken for.
        self._twins: dict[int, tuple[Source, Any, object]] = {}
        # By the twin's id.
        self.origins: dict[int, tuple[Source, Any]] = {}
        # By the source's path.
        self.arrays: dict[object, tuple[Source, Any]] = {}
        self.instances: dict[int, classes.Instance] = {}
        self.classes: dict[int, Any] = {}
        self.records: list[Record] = []
        self.contents: list[Contents] = []
        self.containers: list[ContainerTwin] = []

    @property
    def inputs(self) -> Inputs:
        assert self._inputs is not None
        return self._inputs

    def recall(self, source: Source, group: object = None) -> Any:
        """The twin that the source's value has already, if any. A group is given for a namespace or a cell."""
        if id(source.value) not in self._twins:
            return None
        first, twin, own_group = self._twins[id(source.value)]
        if type(source.value) is dict and own_group is not (group or dict):
            self.script.refuse("it reaches a dict that also holds a module's or an object's attributes")
        if first is not source:
            self.script.require("{} is {}", source, first)
        return twin

    def remember(self, source: Source, twin: Any, group: object) -> Any:
        self._twins[id(source.value)] = source, twin, group
        self.origins[id(twin)] = source, twin
        return twin

    def require_distinct(self, has_effects: bool) -> None:
        """Requires that what had two twins is still two things. For cells and namespaces, only a write could tell."""
        groups: dict[object, list[Source]] = {}
        for source, _, group in self._twins.values():
            is_hidden = group in (types.CellType, functions.Globals, classes.Instance)
            if has_effects or not is_hidden:
                groups.setdefault(dict if type(source.value) is dict else group, []).append(source)
        for sources in groups.values():
            self.script.require_distinct(sources)

    def _number(self, source: Source, role: Role) -> Any:
        first, twin = self._numbers.get(id(source.value), (None, None))
        if first is not None and first is not source and self.shares:
            self.script.require("{} is {}", source, first)
            return twin
        own = self.inputs.number(source, role)
        self.splits_a_number |= first is not None and own is not twin
        self._numbers.setdefault(id(source.value), (source, own))
        return own

    def require_distinct_numbers(self) -> None:
        """A stand-in is no other number, so `is` on one is right only while its number is no other either."""
        if any(type(twin) is Number for _, twin in self._numbers.values()):
            self.script.require_distinct([source for source, _ in self._numbers.values()])

    def is_opaque(self, twin: Any) -> bool:
        return issubclass(type(twin), Opaque)

    def enter(self, source: Source, role: Role) -> Any:
        """What traced code gets in place of the source's value."""
        x, script = source.value, self.script
        kind = type(x)
        if is_parameter(x) and self._inputs:
            return self._number(source, role)
        if kind is tuple:
            return self._tuple(source, role)
        if is_constant(x):
            return script.pin(source)
        if x is ABSENT or x is sys.modules["fusewire"] or (is_pure(x) and x is not types.SimpleNamespace):
            script.require("{} is {}", source, x)
            self.compares_identities |= x is operator.is_ or x is operator.is_not
            if kind is types.BuiltinFunctionType and x.__module__ in ("math", "cmath"):
                return self.recall(source) or self.remember(source, MathTwin(x), x)
            return SUBSTITUTES.get(id(x), x)
        if (known := self.recall(source)) is not None:
            return known
        if kind is Array or kind is numpy.ndarray or (role is Role.ARGUMENT and kind is numpy.memmap):
            return self._array(source, role)
        if issubclass(kind, type) and classes.has_twin(x):
            script.require("{} is {}", source, script.weakly(x))
            return classes.class_twin(self, x)
        if classes.has_twin(kind) and classes.has_plain_state(kind):
            return classes.instance_twin(self, source, role)
        script.require("type({}) is {}", source, kind if is_pure(kind) else script.weakly(kind))
        if kind in TWIN_CLASSES:
            return self.remember(source, container_twin(self, source, role), kind)
        if kind is types.FunctionType and (
            functions.is_jitted(x) or is_followed(x.__globals__.get("__name__"))
        ):
            return functions.function_twin(self, source)
        if kind is types.ModuleType:
            return self.remember(source, functions.module_twin(self, source), kind)
        twin = self._rebuilt(source, role)
        if twin is None:
            return self._opaque(source)
        self.origins[id(twin)] = source, twin
        return twin

    def _tuple(self, source: Source, role: Role) -> Any:
        x, script = source.value, self.script
        is_long = len(x) > FEW_MEMBERS and is_constant(x)
        if not x or (is_long and not (self._inputs and self._inputs.changes.has_changed(source))):
            return script.pin(source)
        if len(x) > MAX_READS:
            script.require("len({}) > {}", source, MAX_READS)
            script.refuse(f"it reads more than {MAX_READS} values")
        script.require("type({0}) is tuple and len({0}) == {1}", source, len(x))
        twin = tuple(self.enter(script.read("{}[{}]", source, place), role) for place in range(len(x)))
        self.origins[id(twin)] = source, twin
        return twin

    def _array(self, source: Source, role: Role) -> Any:
        x, script = source.value, self.script
        if self._inputs is None:
            return self._built_in(source)
        if source.path in self.arrays:
            return self.arrays[source.path][1]
        if type(x) is Array:
            template = "type({0}) is {1} and {0}._signature == {2} and {0}._device is {3}"
            script.require(template, source, Array, x._signature, x._device)
            if self.shares and x._base is not x and x._elements:
                script.require("{0}._base is not {0} and {0}._steps() == {1}", source, steps := x._steps())
                base = self.enter(script.read("{}._base", source), Role.ATTRIBUTE)
                return self.remember(source, remade(base, steps, x._is_writable), Array)
            if role is not Role.ARGUMENT:
                # An array such as all the pairs of some points has to stay fused with what uses it.
                is_fit = not x._is_lazy or is_storable(x)
                script.require("(not {0}._is_lazy or {1}({0})) is {2}", source, is_storable, is_fit)
                if not is_fit:
                    script.refuse("it uses a lazy array that is too large to store")
            twin: Any = self._inputs.array(source)
        else:
            template = "type({0}) is {1} and {0}.shape == {2} and {0}.dtype == {3}"
            script.require(template, source, type(x), x.shape, x.dtype)
            if x.dtype.hasobject:
                script.refuse("it uses a NumPy array of objects")
            twin = self._inputs.array(source) if role is Role.ARGUMENT else HostTwin(self, source)
            self.converts |= role is Role.ARGUMENT
        self.arrays[source.path] = source, twin
        if self.shares:
            self._twins[id(x)] = source, twin, Array
        self.origins[id(twin)] = source, twin
        return twin

    def _built_in(self, source: Source) -> Any:
        if type(source.value) is Array:
            return source.value
        view = source.value.view()
        view.flags.writeable = False
        return self.remember(source, view, Array)

    def _rebuilt(self, source: Source, role: Role) -> Any:
        """The twin of a library's object that only holds other things."""
        x = source.value
        kind = type(x)

        def part(name: str, role: Role = Role.CAPTURED) -> Any:
            return self.enter(self.script.read("getattr({}, {})", source, name), role)

        if kind in WRAPPERS:
            twin = kind(*map(part, WRAPPERS[kind]))
            if kind is functools.cached_property:
                twin.attrname = part("attrname")
            return twin
        if kind is functools.partial:
            return kind(part("func"), *part("args"), **part("keywords"))
        if kind is types.BuiltinMethodType and type(x.__self__) in TWIN_CLASSES:
            return getattr(part("__self__"), part("__name__"))
        if is_its_attributes(kind):
            twin = object.__new__(kind)
            for name in vars(x):
                setattr(twin, name, part(name, Role.ARGUMENT))
            return twin
        if issubclass(kind, tuple) and hasattr(kind, "_fields") and is_pure(kind):
            return kind(*self.enter(self.script.read("tuple({})", source), role))
        return None

    def _opaque(self, source: Source) -> Any:
        x = source.value
        if self._inputs is None:
            return x
        if callable(x) and type(x).__module__ == "builtins":
            # Another function or class of its type might be one that a trace can follow.
            self.script.require("id({}) == {}", source, id(x))
        name = getattr(x, "__qualname__", None) if type(x).__module__ == "builtins" else None
        reason = f"it uses {name or f'an object of the class {type(x).__qualname__}'}"
        return self.remember(source, (OpaqueCallable if callable(x) else Opaque)(self.script, reason), Opaque)

    def close(self) -> None:
        for record in (*self.records, *self.contents):
            record.clear()  # type: ignore[attr-defined]
        for container in self.containers:
            container._added.clear()
        for table in (self._twins, self.origins, self.arrays, self.instances, self.classes, self._numbers):
            table.clear()
        if self._inputs:
            self._inputs.clear()
        self.script.close()
