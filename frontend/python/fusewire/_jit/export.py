"""Traces a function for a module. Its parameters are the example arguments, and all else that it reads is built in."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import Any

import numpy

from .. import _trees
from .._array import Array
from .._core import Function, Value
from .._history import evaluate, lazy, tracing
from .._looks import StandInError
from .._numbers import Number, Numbers, Observations, from_size
from .._operands import array, device_of, from_numpy
from .classes import Instance, original_class
from .inputs import Role, example, is_parameter, stand_in
from .script import ABSENT, Script, Untraceable
from .world import World


def _unreadable(_: Numbers) -> None:
    raise StandInError(
        "a function that is saved cannot look at a float or a NumPy number among its arguments; "
        "use Fusewire's functions on it, such as `greater` and `where`"
    )


def _changes_what_it_reads(world: World) -> bool:
    rewritten = (record.read.get(key, ABSENT) for record in world.records for key, _ in record.changes())
    return (
        any(old is not ABSENT for old in rewritten)
        or any(each.is_changed() for each in world.contents)
        or any(map(_hides_a_default_that_it_read, world.instances.values()))
    )


def _hides_a_default_that_it_read(instance: Instance) -> bool:
    record, cls = instance.entries, original_class(instance.mirror)
    if record is None:
        return False
    defaults = (getattr(cls, key, ABSENT) for key, _ in record.changes() if key in record.read)
    return any(each is not ABSENT and type(each) is not functools.cached_property for each in defaults)


class Export:
    def __init__(self, name: str, function: Callable[..., Any], examples: tuple[Any, ...]) -> None:
        self.name, self.function = name, function
        given: list[Any] = []
        self.structure = _trees.flatten(examples, given)
        self.device = device_of(given)
        self.leaves = [from_numpy(x, self.device) if isinstance(x, numpy.ndarray) else x for x in given]
        self.places = [place for place, x in enumerate(self.leaves) if type(x) is Array or is_parameter(x)]
        self.observations = Observations(self.leaves)
        evaluate([x for x in self.leaves if type(x) is Array])

    def trace(self, sizes: Collection[int] | None) -> Function:
        """With `sizes`, extents stay formulas, as do the integers at those places."""

        def body(forms: list[Any]) -> list[Value]:
            pairs = zip(self.places, forms, strict=True)
            stand_ins = {place: self._stand_in(place, form, sizes) for place, form in pairs}
            before = [(x, x._value) for x in stand_ins.values() if type(x) is Array]
            results = self._run(stand_ins)
            if any(x._value is not value for x, value in before):
                raise ValueError(f"the entry {self.name!r} assigns to an argument; return the array instead")
            if (
                any(x._device.target is not self.device.target and not x._device.roams for x in results)
                and before
            ):
                raise ValueError("the arguments and the results of a saved function must be on one device")
            return [lazy(x._value, self.device, x)._value for x in results]

        leaves, places = self.leaves, self.places
        examples = [leaves[n] if n in (sizes or ()) else example(leaves[n], self.device) for n in places]
        with tracing(is_function=True):
            return Function(examples, body)

    def _stand_in(self, place: int, form: Any, sizes: Collection[int] | None) -> Any:
        x = self.leaves[place]
        if sizes is None:
            return stand_in(place, x, form, self.device, self.observations)
        if type(x) is Array:
            return lazy(form, self.device)._as_scalar(x._is_scalar)
        return from_size(form) if place in sizes else Number(type(x), form, _unreadable)

    def _run(self, stand_ins: dict[int, Any]) -> list[Array]:
        """It runs on twins if it can, so that the program's objects are left as they are."""
        script = Script(self.function, tuple(self.leaves), {})
        world = World(script, None, shares=True)

        def twin(place: int) -> Any:
            return world.enter(script.read("{}[{}]", script.args, place), Role.CAPTURED)

        try:
            function = world.enter(script.function, Role.CAPTURED)
            results, has_state = self._call(function, stand_ins, twin)
            has_state |= _changes_what_it_reads(world)
        except StandInError:
            raise
        except (AttributeError, ImportError, NameError, TypeError, Untraceable):
            # These may have come of a twin.
            results, has_state = self._call(self.function, stand_ins, self.leaves.__getitem__)
        finally:
            world.close()
        if has_state:
            raise TypeError(
                f"the entry {self.name!r} changes state that it reads, and a module has none; "
                "pass the state as an argument, and return the new one"
            )
        return results

    def _call(
        self, function: Callable[..., Any], stand_ins: dict[int, Any], other: Callable[[int], Any]
    ) -> tuple[list[Array], bool]:
        """The results, and whether it changed a list or a dict among its arguments."""
        leaves = [stand_ins[n] if n in stand_ins else other(n) for n in range(len(self.leaves))]
        args, results = _trees.rebuild(self.structure, iter(leaves)), list[Any]()
        _trees.flatten(function(*args), results)
        arrays = [x if type(x) is Array else array(x, self.device) for x in results]
        return arrays, not _trees.holds(args, self.structure, leaves)


def export(name: str, function: Callable[..., Any], examples: tuple[Any, ...]) -> Function:
    entry = Export(name, function, examples)
    # The first trace finds ill-formed operations at their own lines, and the integers that are sizes.
    entry.trace(None)
    return entry.trace({place for place in entry.observations.read if type(entry.leaves[place]) is int})
