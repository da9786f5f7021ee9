"""The twins of lists, dicts, sets and deques.

One reads only the items that are asked for, and appends without reading at all, so neither a large table nor a log
that grows slows a call or ends a trace's use. Anything else is done on a copy of the whole.

A twin is no subclass of its kind, since C code would then take it for empty. Such code raises instead.
"""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, MutableMapping, MutableSequence, MutableSet
from typing import TYPE_CHECKING, Any

from .._numbers import plain
from .inputs import Role
from .purity import is_constant
from .records import ENTRY, Contents, Record
from .script import ABSENT, Source

if TYPE_CHECKING:
    from .world import World


def empty_like(container: Any, factory: Any = None) -> Any:
    kind = type(container)
    if kind is collections.deque:
        return kind(maxlen=container.maxlen)
    return kind(factory) if kind is collections.defaultdict else kind()


class ContainerTwin:
    __slots__ = ("_added", "_contents", "_entries", "_role", "_source", "_world")
    _kind: Any
    # Until the whole is read: what was appended, or the entries that were used.
    _added: list[Any]
    _entries: Record | None
    _contents: Contents | None
    _role: Role
    _source: Source
    _world: World

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # For library code that says `type(items)(...)`.
        return cls._kind(*args, **kwargs)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._kind

    def _whole(self) -> Any:
        if self._contents is None:
            world, source, kind, factory = self._world, self._source, self._kind, None
            if kind is collections.deque:
                world.script.pin(world.script.read("{}.maxlen", source))
            elif kind is collections.defaultdict:
                factory = world.enter(world.script.read("{}.default_factory", source), Role.CAPTURED)
            self._contents = Contents(world, source, kind, self._role, empty_like(source.value, factory))
            self._catch_up(self._contents.held)
        return self._contents.held

    def _catch_up(self, whole: Any) -> None:
        for item in self._added:
            self._add_to(whole, item)
        self._added.clear()

    def _add_to(self, container: Any, item: Any) -> None:
        (container.add if self._kind is set else container.append)(item)

    def _add(self, item: Any) -> None:
        if self._contents is None:
            self._added.append(item)
        else:
            self._add_to(self._contents.held, item)

    def _is_untouched(self) -> bool:
        return (
            self._contents is None
            and not self._added
            and not (self._entries and any(self._entries.changes()))
        )

    def _ask(self, template: str, *operands: Any) -> Any:
        script = self._world.script
        return script.pin(script.read(template, self._source, *operands))

    def __len__(self) -> int:
        return int(self._ask("len({})")) if self._is_untouched() else len(self._whole())

    def __bool__(self) -> bool:
        return bool(self._ask("bool({})") if self._is_untouched() else self._whole())

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self._kind, name):
            raise AttributeError(name)
        return getattr(self._whole(), name)

    def __copy__(self) -> Any:
        return self._whole().copy()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._whole().__reduce_ex__(protocol)

    __hash__ = None  # type: ignore[assignment]


class SequenceTwin(ContainerTwin):
    __slots__ = ()

    def append(self, item: Any) -> None:
        self._add(item)

    def extend(self, items: Any) -> None:
        for item in list(items):
            self._add(item)

    def __iadd__(self, items: Any) -> Any:
        self.extend(items)
        return self

    def __getitem__(self, key: Any) -> Any:
        key = plain(key)
        if type(key) is int and self._contents is None:
            if self._kind is list and -len(self._added) <= key < 0:
                return self._added[key]
            if not self._added and -len(self._source.value) <= key < len(self._source.value):
                return self._world.enter(self._world.script.read("{}[{}]", self._source, key), self._role)
        return self._whole()[key]


class SetTwin(ContainerTwin):
    __slots__ = ()

    def add(self, item: Any) -> None:
        hash(item)
        self._add(item)

    def __contains__(self, item: Any) -> bool:
        if self._is_untouched() and is_constant(item := plain(item)):
            return bool(self._ask("{1} in {0}", item))
        return item in self._whole()

    def __iter__(self) -> Any:
        # A copy might have another order.
        if self._is_untouched() and all(map(is_constant, self._source.value)):
            return iter(self._ask("tuple({})"))
        return iter(self._whole())


class MappingTwin(ContainerTwin):
    __slots__ = ()

    def _record(self, key: Any) -> Record | None:
        """That of single entries, if it serves for this key."""
        if self._contents is not None or not is_constant(key):
            return None
        if self._entries is None:
            self._entries = Record(self._world, self._source, ENTRY, self._role, {})
        return self._entries

    def _catch_up(self, whole: Any) -> None:
        if self._entries:
            for key, value in self._entries.changes():
                whole[key] = value
            self._entries.clear()

    def get(self, key: Any, default: Any = None) -> Any:
        if record := self._record(key := plain(key)):
            return default if (value := record.load(key)) is ABSENT else value
        return self._whole().get(key, default)

    def __contains__(self, key: Any) -> bool:
        return self.get(key, ABSENT) is not ABSENT

    def __getitem__(self, key: Any) -> Any:
        return self._whole()[key] if (value := self.get(key, ABSENT)) is ABSENT else value

    def __setitem__(self, key: Any, value: Any) -> None:
        record = self._record(key := plain(key))
        (record.held if record else self._whole())[key] = value


def whole(x: Any) -> Any:
    return x._whole() if issubclass(type(x), ContainerTwin) else x


def _forwarded(kind: type, name: str) -> Callable[..., Any]:
    # An operator also gives the other operand its turn.
    function = vars(operator).get(name) or getattr(kind, name)

    def method(self: ContainerTwin, *others: Any) -> Any:
        own = self._whole()
        result = function(own, *(others if name == "__setitem__" else map(whole, others)))
        return self if result is own and name.startswith("__i") else result

    return method


def _twin_class(kind: type, base: type, interface: Any) -> type[ContainerTwin]:
    # A reflected operator is left out if `items += twin` would choose it, and so fail to work in place.
    names = "add and contains delitem eq ge gt iand imul ior isub iter ixor le lt mul ne or repr reversed"
    dunders = (f"__{name}__" for name in (*names.split(), "setitem", "sub", "xor"))
    methods = {
        name: _forwarded(kind, name) for name in dunders if name not in vars(base) and hasattr(kind, name)
    }
    twin = type(kind.__name__, (base,), {**methods, "__slots__": (), "_kind": kind})
    return interface.register(twin)  # type: ignore[no-any-return]


MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
TWIN_CLASSES = {
    set: _twin_class(set, SetTwin, MutableSet),
    **{kind: _twin_class(kind, SequenceTwin, MutableSequence) for kind in (list, collections.deque)},
    **{kind: _twin_class(kind, MappingTwin, MutableMapping) for kind in MAPPINGS},
}


def container_twin(world: World, source: Source, role: Role) -> ContainerTwin:
    twin = object.__new__(TWIN_CLASSES[type(source.value)])
    twin._world, twin._source, twin._role = world, source, role
    twin._added, twin._entries, twin._contents = [], None, None
    world.containers.append(twin)
    return twin
