"""The twins of functions and modules. A function's twin has the same code, and twins of its globals and cells."""

from __future__ import annotations

import builtins
import dis
import functools
import importlib.util
import sys
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from .inputs import Role
from .records import ENTRY, SLOT, Record, Slots
from .script import ABSENT, Source

if TYPE_CHECKING:
    from .world import World

# The attribute of a jitted function that has the plain one.
PLAIN = "__fusewire_plain__"


class Globals(dict[str, Any]):
    """Python asks a subclass of `dict` for a global that it lacks."""

    __slots__ = ("record",)
    record: Record

    def __missing__(self, name: str) -> Any:
        if (value := self.record.load(name)) is not ABSENT:
            return value
        world = self.record.world
        value = world.enter(
            world.script.read("{}.__dict__.get({}, {})", builtins, name, ABSENT), Role.CAPTURED
        )
        if value is ABSENT:
            raise KeyError(name)
        return value


def globals_twin(world: World, source: Source) -> Globals:
    if (known := world.recall(source, Globals)) is not None:
        return known  # type: ignore[no-any-return]
    twin = Globals()
    twin.record = Record(world, source, ENTRY, Role.CAPTURED, twin)
    # Python reads these without asking.
    own = {"__name__": source.value.get("__name__"), "__builtins__": {"__import__": _importer(world, source)}}
    twin.update(own)
    twin.record.read.update(own)
    world.remember(source, twin, Globals)
    return twin


def _importer(world: World, importing: Source) -> Callable[..., Any]:
    def import_twin(name: str, _globals: Any, _locals: Any, wanted: Any, level: int) -> Any:
        name = importlib.util.resolve_name("." * level + name, importing.value.get("__package__"))
        if name not in sys.modules:
            # A module's own code is no part of the function. Later calls find it imported.
            world.script.require("{} not in {}.modules", name, sys)
            world.script.refuse(f"it imports {name}")
        source = world.script.read("{}.modules[{}]", sys, name if wanted else name.partition(".")[0])
        return world.enter(source, Role.CAPTURED)

    return import_twin


def module_twin(world: World, source: Source) -> types.ModuleType:
    record = globals_twin(world, world.script.read("{}.__dict__", source)).record
    is_own = str(vars(source.value).get("__name__")).startswith("fusewire.")

    class Module(types.ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name == "__class__":
                return types.ModuleType
            if is_own:
                # The package imports some of its parts when they are first named.
                getattr(source.value, name, None)
            if (value := record.load(name)) is not ABSENT:
                return value
            if name == "__dict__" or "__getattr__" in record.source.value:
                world.script.refuse(f"it looks for {name} in a module that does not have it")
            raise AttributeError(name)

        def __setattr__(self, name: str, value: Any) -> None:
            record.held[name] = value

        def __delattr__(self, name: str) -> None:
            record.load_to_remove(name)
            del record.held[name]

    return Module("twin")


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if type(constant) is types.CodeType:
            yield from _instructions(constant)


@functools.lru_cache(maxsize=1024)
def _habits(code: types.CodeType) -> tuple[str | None, bool]:
    """What it does that no trace can follow, and whether it uses `is` other than with a constant."""
    instructions = list(_instructions(code))
    names = [instruction.opname for instruction in instructions]
    # These methods of NumPy's arrays have no twins.
    writes = any(each.argval in ("dump", "tofile") for each in instructions if each.opcode in dis.hasname)
    obstacle = "deletes a global" if "DELETE_GLOBAL" in names else "may write a file" if writes else None
    pairs = zip(names, names[1:], strict=False)  # noqa: RUF007
    return obstacle, any(name == "IS_OP" and before != "LOAD_CONST" for before, name in pairs)


def _cell_twin(world: World, source: Source, unread: list[Record]) -> types.CellType:
    if (twin := world.recall(source, types.CellType)) is None:
        twin = types.CellType()
        unread.append(Record(world, source, SLOT, Role.CAPTURED, Slots(twin, ["cell_contents"])))
        world.remember(source, twin, types.CellType)
    return twin  # type: ignore[no-any-return]


def is_jitted(function: types.FunctionType) -> bool:
    # A decorator copies the attribute, but has other code.
    return PLAIN in vars(function) and function.__globals__.get("__package__") == __package__


def _passed_on(world: World, source: Source) -> Any:
    """The twin of a jitted function, which in traced code only calls the plain one."""
    plain = world.script.read("{}.__dict__[{}]", source, PLAIN)
    return lambda *args, **kwargs: world.enter(plain, Role.CAPTURED)(*args, **kwargs)


def function_twin(world: World, source: Source) -> Any:
    function, script = source.value, world.script
    code, unread = function.__code__, list[Record]()
    script.require("{}.__code__ is {}", source, code)
    if is_jitted(function):
        twin = _passed_on(world, source)
    else:
        obstacle, compares = _habits(code)
        if obstacle:
            script.refuse(f"{function.__qualname__} {obstacle}")
        world.compares_identities |= compares
        places = range(len(code.co_freevars))
        cells = [_cell_twin(world, script.read("{}.__closure__[{}]", source, n), unread) for n in places]
        namespace = globals_twin(world, script.read("{}.__globals__", source))
        twin = types.FunctionType(code, namespace, closure=tuple(cells))
    for name in ("__name__", "__qualname__", "__doc__"):
        setattr(twin, name, getattr(function, name))
    if function.__name__ != code.co_name:
        script.pin(script.read("{}.__name__", source))
    # What follows may lead back to the function.
    world.remember(source, twin, code)
    for cell in unread:
        cell.load("cell_contents")
    if not is_jitted(function):
        _copy_defaults(world, source, twin)
    Record(world, script.read("{}.__dict__", source), ENTRY, Role.CAPTURED, vars(twin)).load_all()
    return twin


def _copy_defaults(world: World, source: Source, twin: types.FunctionType) -> None:
    script = world.script
    # If there are none, each call passed every argument, and later ones would not be used.
    if source.value.__defaults__:
        twin.__defaults__ = world.enter(script.read("{}.__defaults__", source), Role.CAPTURED)
    if source.value.__kwdefaults__:
        defaults = world.enter(script.read("{}.__kwdefaults__", source), Role.CAPTURED)
        twin.__kwdefaults__ = dict(defaults)
