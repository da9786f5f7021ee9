"""What a twin has read of its original, so that what it holds in the end tells what the function wrote."""

from __future__ import annotations

import contextlib
import itertools
import operator
import types
from collections.abc import Callable, Iterator, MutableMapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .inputs import Role
from .purity import is_constant
from .script import ABSENT, Source

if TYPE_CHECKING:
    from .world import World


class Access(NamedTuple):
    """How to read and write one named place in some kind of object. `ABSENT` stands for an empty place."""

    get: Callable[[Any, Any, Any], Any]
    put: Callable[[Any, Any, Any], object]
    remove: Callable[[Any, Any], object]


def _slot(x: Any, name: str, default: Any) -> Any:
    try:
        return object.__getattribute__(x, name)
    except (AttributeError, ValueError):
        return default


def _remove_slot(x: Any, name: str) -> None:
    with contextlib.suppress(AttributeError):
        object.__delattr__(x, name)


ENTRY = Access(dict.get, operator.setitem, lambda entries, key: entries.pop(key, None))
# A cell is an object with one slot.
SLOT = Access(_slot, object.__setattr__, _remove_slot)
CLASS_ATTRIBUTE = Access(lambda cls, name, default: vars(cls).get(name, default), setattr, delattr)


class Slots(MutableMapping[str, Any]):
    """Some slots of an object, as a mapping of those that are filled."""

    def __init__(self, owner: object, names: list[str]) -> None:
        self.owner, self.names = owner, names

    def __getitem__(self, name: str) -> Any:
        if (value := _slot(self.owner, name, ABSENT)) is ABSENT:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        object.__setattr__(self.owner, name, value)

    def __delitem__(self, name: str) -> None:
        object.__delattr__(self.owner, name)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.names if _slot(self.owner, name, ABSENT) is not ABSENT)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def slots_of(x: object) -> Slots:
    members = (member for base in type(x).__mro__ for member in vars(base).values())
    slots = (member for member in members if type(member) is types.MemberDescriptorType)
    return Slots(x, [slot.__name__ for slot in slots if "__slots__" in vars(slot.__objclass__)])


class Record:
    """Named places, such as attributes or globals. `held` is the twin's, and gets each when it is first used."""

    def __init__(
        self, world: World, source: Source, access: Access, role: Role, held: MutableMapping[Any, Any]
    ) -> None:
        self.world, self.source, self.access, self.role, self.held = world, source, access, role, held
        self.read: dict[Any, Any] = {}
        world.records.append(self)

    def original(self, key: Any) -> Any:
        """The twin of what the original has, whatever has been written since."""
        if self.source.value is None:
            # The trace is over, but a twin class lasts until it is collected, and `__subclasses__` finds it.
            return ABSENT
        if key not in self.read:
            source = self.world.script.read("{}({}, {}, {})", self.access.get, self.source, key, ABSENT)
            self.read[key] = self.world.enter(source, self.role)
        return self.read[key]

    def load(self, key: Any) -> Any:
        if key not in self.read and key not in self.held and (twin := self.original(key)) is not ABSENT:
            self.held[key] = twin
        return self.held.get(key, ABSENT)

    def load_to_remove(self, key: Any) -> None:
        self.load(key)
        self.original(key)

    def load_all(self) -> None:
        """For entries with constant keys. They take the original's order."""
        script = self.world.script
        if keys := tuple(self.source.value):
            script.pin(script.read("tuple({})", self.source))
        else:
            script.require("not {}", self.source)
        for key in keys:
            self.load_to_remove(key)
        for key in [*keys, *(key for key in list(self.held) if self.original(key) is ABSENT)]:
            if key in self.held:
                self.held[key] = self.held.pop(key)

    def changes(self) -> Iterator[tuple[Any, Any]]:
        """Each key that was written to, with its new value."""
        for key in {**self.held, **self.read}:
            value = self.held.get(key, ABSENT)
            # Python itself keeps these, for `copy` and `warnings`.
            if key not in ("__slotnames__", "__warningregistry__") and value is not self.read.get(key, self):
                yield key, value

    def clear(self) -> None:
        self.read.clear()
        self.held.clear()


def members(kind: Any, container: Any) -> tuple[Any, ...]:
    """What a container holds, whatever its subclass overrides. A dict's keys and values take turns."""
    if issubclass(kind, dict):
        return tuple(itertools.chain.from_iterable(kind.items(container)))
    return tuple(kind.__iter__(container))


def refill(kind: Any, container: Any, items: tuple[Any, ...]) -> None:
    kind.clear(container)
    if issubclass(kind, dict):
        for key, value in zip(items[::2], items[1::2], strict=True):
            kind.__setitem__(container, key, value)
    else:
        (kind.update if kind is set else kind.extend)(container, items)


class Contents:
    """All that a list, a dict, a set or a deque holds."""

    def __init__(self, world: World, source: Source, kind: Any, role: Role, held: Any) -> None:
        self.source, self.kind, self.held = source, kind, held
        script = world.script
        found = script.read("{}({}, {})", members, kind, source)
        if kind is set:
            self.read = script.pin(found) if is_constant(found.value) else world.enter(found, role)
        elif issubclass(kind, dict):
            keys = world.enter(script.read("{}[::2]", found), Role.CAPTURED)
            values = world.enter(script.read("{}[1::2]", found), role)
            self.read = tuple(itertools.chain.from_iterable(zip(keys, values, strict=True)))
        else:
            self.read = world.enter(found, role)
        refill(kind, held, self.read)
        if self.is_changed():
            script.refuse("it reads a set whose order a copy would not keep")
        world.contents.append(self)

    def is_changed(self) -> bool:
        now = members(self.kind, self.held)
        return len(now) != len(self.read) or not all(map(operator.is_, now, self.read))

    def clear(self) -> None:
        self.kind.clear(self.held)
        self.read = ()
