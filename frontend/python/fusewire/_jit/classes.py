"""The twins of the program's classes and of their instances.

A class's twin is a class too, whose bases are the twins of its bases. So methods, properties, `super` and `match` work
on twins by Python's own rules, and what traced code constructs is an instance of a twin.
"""

from __future__ import annotations

import abc
import collections
import sys
import types
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .functions import Globals
from .inputs import Role
from .purity import is_followed, is_pure
from .records import CLASS_ATTRIBUTE, ENTRY, SLOT, Contents, Record, members, slots_of
from .script import ABSENT, Source

if TYPE_CHECKING:
    from .world import World

# The attribute of a twin class that has its `Link`.
LINK = "__fusewire_link__"
# A new class gets these for itself, or must not have them.
NOT_COPIED = {
    *("__abstractmethods__", "__classcell__", "__del__", "__dict__", "__init_subclass__", "__slots__"),
    *("__weakref__", "_abc_impl"),
}
# Python and its library read these from a class's own dict, and they describe it rather than hold its state.
DESCRIPTIONS = (
    *("__annotat", "__dataclass_", "__doc__", "__firstlineno__", "__match_args__", "__module__"),
    *("__orig_bases__", "__parameters__", "__slotnames__", "__static_attributes__", "__type_params__"),
)
CODE = (types.FunctionType, staticmethod, classmethod, property)
# What reads a field of a named tuple.
FIELD = type(vars(collections.namedtuple("Sample", "field"))["field"])
STORAGE = (collections.OrderedDict, dict, list, tuple)
# Bases whose instances have no state but their attributes, and what `STORAGE` names.
PLAIN_BASES = (object, types.SimpleNamespace, collections.UserDict, collections.UserList, *STORAGE)


class Link:
    """Ties a twin to its class."""

    def __init__(self, world: World, cls: type) -> None:
        self.world, self.original = world, weakref.ref(cls)
        self.record = Record(world, world.script.weakly(cls), CLASS_ATTRIBUTE, Role.CAPTURED, {})


def link_of(cls: Any) -> Link | None:
    return type.__getattribute__(cls, "__dict__").get(LINK) if type(cls) is Mirror else None


def original_class(cls: Any) -> Any:
    return link.original() if (link := link_of(cls)) else cls


def _require_lookup(cls: type, name: str) -> None:
    """Requires that the classes before the one that has an attribute go on lacking it."""
    for base in type.__getattribute__(cls, "__mro__"):
        if name in type.__getattribute__(base, "__dict__"):
            return
        if link := link_of(base):
            link.record.load(name)


class Lazy:
    """An attribute of a twin class, which is read from the original when it is first used."""

    def __init__(self, record: Record, name: str) -> None:
        self.record, self.name = record, name

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        value = self.record.load(self.name)
        if owner is not None:
            _require_lookup(owner, self.name)
        if hasattr(type(value), "__get__"):
            return type(value).__get__(value, instance, owner)
        if self.record.world.is_opaque(value) and hasattr(
            type(vars(self.record.source.value)[self.name]), "__get__"
        ):
            self.record.world.script.refuse(f"it uses the descriptor {self.name}")
        return value


class LazyData(Lazy):
    """As `Lazy`, for a descriptor that comes before the instance's own attribute, as a property does."""

    def __set__(self, instance: Any, value: Any) -> None:
        descriptor = self.record.load(self.name)
        type(descriptor).__set__(descriptor, instance, value)

    def __delete__(self, instance: Any) -> None:
        descriptor = self.record.load(self.name)
        type(descriptor).__delete__(descriptor, instance)


class Mirror(abc.ABCMeta):
    """The class of twin classes."""

    def __getattribute__(cls, name: str) -> Any:
        if link := link_of(cls):
            if name in ("__dict__", "__subclasses__") and type(sys._getframe(1).f_globals) is Globals:
                link.world.script.refuse(f"it reads a class's {name}")
            if not name.startswith(("__", "_abc_")):
                _require_lookup(cls, name)
        return super().__getattribute__(name)

    def __setattr__(cls, name: str, value: Any) -> None:
        if (link := link_of(cls)) and name not in NOT_COPIED:
            link.record.held[name] = value
        super().__setattr__(name, value)

    def __delattr__(cls, name: str) -> None:
        super().__delattr__(name)
        if link := link_of(cls):
            link.record.load_to_remove(name)
            del link.record.held[name]

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        link = link_of(cls)
        if link is None or hasattr(link.original(), "__del__"):
            raise TypeError("only the class itself can make this object")
        return super().__call__(*args, **kwargs)

    def __subclasscheck__(cls, other: Any) -> bool:
        own = original_class(cls)
        return own is not None and own is not cls and issubclass(original_class(other), own)

    def __instancecheck__(cls, instance: Any) -> bool:
        return issubclass(instance.__class__, cls)


class Instance:
    """The records of an object's attributes."""

    def __init__(self, world: World, source: Source, twin: Any, role: Role) -> None:
        self.slots = Record(world, source, SLOT, role, slots := slots_of(twin))
        self.twin, self.mirror, self.slot_names, self.entries = twin, type(twin), slots.names, None
        if (own := dict_of(twin)) is not None:
            entries = world.script.read("{}.__dict__", source)
            if type(entries.value) is not dict or world.recall(entries, Instance) is not None:
                world.script.refuse("it uses an object whose attributes are also something else's")
            world.remember(entries, own, Instance)
            self.entries = Record(world, entries, ENTRY, role, own)

    def is_intact(self) -> bool:
        """Whether the twin still has the class and the dict that it was made with."""
        return type(self.twin) is self.mirror and (
            not self.entries or dict_of(self.twin) is self.entries.held
        )

    def record(self, name: str) -> Record | None:
        return self.slots if name in self.slot_names else self.entries

    def load_all(self) -> None:
        for name in self.slot_names:
            self.slots.load(name)
        if self.entries:
            self.entries.load_all()


def dict_of(x: object) -> dict[str, Any] | None:
    entries = SLOT.get(x, "__dict__", None)
    return entries if type(entries) is dict else None


def _instance(twin: object) -> Instance | None:
    link = link_of(type(twin))
    return link.world.instances.get(id(twin)) if link else None


class Root:
    """The base of twin classes. It reads each attribute of an object as it is first used."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """Stops a library's base from taking a twin for a new class."""

    def __getattribute__(self, name: str) -> Any:
        instance = _instance(self)
        if instance and name in ("__dict__", "__getstate__", "__reduce_ex__"):
            instance.load_all()
        elif name != "__class__":
            record = instance and instance.record(name)
            if not record or record.load(name) is ABSENT:
                _require_lookup(type(self), name)
        return object.__getattribute__(self, name)

    def __delattr__(self, name: str) -> None:
        if (instance := _instance(self)) and (record := instance.record(name)):
            record.load_to_remove(name)
        super().__delattr__(name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        _load_all(self)
        return super().__reduce_ex__(protocol)


def _load_all(*twins: object) -> None:
    for instance in filter(None, map(_instance, twins)):
        instance.load_all()


def _reading_all(method: Callable[..., Any]) -> Callable[..., Any]:
    def loaded(*twins: object) -> Any:
        _load_all(*twins)
        return method(*twins)

    return loaded


def has_twin(cls: type) -> bool:
    if cls is types.SimpleNamespace:
        return True
    # Only a class that is written in Python can be changed.
    is_immutable = cls.__flags__ & (1 << 8)
    return (
        type(cls) in (type, abc.ABCMeta)
        and not is_immutable
        and is_followed(cls.__module__)
        and not any(
            type(vars(cls).get(name)) is types.BuiltinFunctionType for name in ("__new__", "__init__")
        )
        and "__getattribute__" not in vars(cls)
        and all(has_twin(base) or is_pure(base) for base in cls.__bases__)
    )


def has_plain_state(cls: type) -> bool:
    """Whether an instance is no more than its attributes, and its items if it has a base in `STORAGE`."""
    return all(
        base in PLAIN_BASES or base.__module__ in ("abc", "collections.abc", "typing") or has_twin(base)
        for base in cls.__mro__
    )


def storage_of(cls: type) -> Any:
    return next((kind for kind in STORAGE if issubclass(cls, kind)), None)


def _attribute(link: Link, name: str, member: Any) -> Any:
    kind = type(member)
    is_data = name.startswith("__") and name.endswith("__") and not (kind in CODE or callable(member))
    if (is_data and (member is None or name.startswith(DESCRIPTIONS))) or kind is FIELD:
        return member
    return (LazyData if hasattr(kind, "__set__") else Lazy)(link.record, name)


def class_twin(world: World, cls: type) -> Any:
    if (known := world.classes.get(id(cls))) is not None:
        return known
    link = Link(world, cls)
    # Python looks a special method up without asking, so one that is added later would go unseen.
    world.script.require("len({}.__dict__) == {}", link.record.source, len(vars(cls)))
    namespace: dict[str, Any] = {"__qualname__": cls.__qualname__, "__module__": cls.__module__}
    if cls is types.SimpleNamespace:
        bases: list[type] = [cls]
        # These read the attributes from C.
        namespace |= {name: _reading_all(vars(cls)[name]) for name in ("__eq__", "__ne__", "__reduce__")}
        namespace["__repr__"] = lambda twin: repr(types.SimpleNamespace(**vars(twin)))
    else:
        bases = [class_twin(world, base) if has_twin(base) else base for base in cls.__bases__]
        own = {name: member for name, member in vars(cls).items() if name not in NOT_COPIED}
        slots = [name for name, member in own.items() if type(member) is types.MemberDescriptorType]
        namespace |= {
            name: _attribute(link, name, member) for name, member in own.items() if name not in slots
        }
        if "__slots__" in vars(cls):
            namespace["__slots__"] = (
                *slots,
                *(name for name in ("__dict__", "__weakref__") if name in vars(cls)),
            )
    if not any(type(base) is Mirror for base in bases):
        bases.insert(0, Root)
    # `ABCMeta` would read each attribute that a base calls abstract.
    twin = type.__new__(Mirror, cls.__name__, tuple(bases), {**namespace, LINK: link})
    twin.__abstractmethods__ = getattr(cls, "__abstractmethods__", frozenset())
    if type.__getattribute__(twin, "__getattribute__") is not Root.__getattribute__:
        world.script.refuse(f"the bases of {cls.__name__} are in an order that a trace cannot follow")
    world.classes[id(cls)] = twin
    world.origins[id(twin)] = link.record.source, twin
    return twin


def instance_twin(world: World, source: Source, role: Role) -> Any:
    script, cls = world.script, type(source.value)
    mirror, storage = class_twin(world, cls), storage_of(cls)
    script.require("type({}) is {}", source, script.weakly(cls))
    if storage is tuple:
        twin = tuple.__new__(mirror, world.enter(script.read("{}({}, {})", members, tuple, source), role))
    else:
        twin = blank(mirror)
    world.remember(source, twin, id(cls))
    world.instances[id(twin)] = Instance(world, source, twin, Role.ATTRIBUTE)
    if storage not in (None, tuple):
        Contents(world, source, storage, role, twin)
    return twin


def blank(cls: type) -> Any:
    """An instance for which none of the class's own code has run."""
    native: Any = (
        types.SimpleNamespace if issubclass(cls, types.SimpleNamespace) else storage_of(cls) or object
    )
    return native.__new__(cls)
