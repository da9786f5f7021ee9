"""Functions that are traced once, and then called without running their Python again."""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar

import numpy

from . import _trees
from ._array import Array
from ._core import Function, Value
from ._devices import Device
from ._history import computed, evaluate, lazy, replace, stored, thread, tracing
from ._locks import locks_of
from ._numbers import Number, Numbers, Observations, from_size
from ._operands import array, device_of, from_numpy

P = ParamSpec("P")
R = TypeVar("R")

# The traces that a function keeps: for different signatures, and within one for different numbers.
MAX_SIGNATURES = 256
MAX_VARIANTS = 64

PLAIN_RESULTS = (type(None), bool, int, float, complex, str, bytes, enum.Enum, numpy.generic, numpy.dtype)


def is_parameter(leaf: object) -> bool:
    """Whether an argument may change from call to call. Any other is part of the signature."""
    if type(leaf) is int:
        return -(2**63) <= leaf < 2**63
    return isinstance(leaf, Array | float | numpy.number | numpy.bool)


def _firsts(leaves: Numbers) -> list[int]:
    """For each argument, the first place that has the same array."""
    seen: dict[int, int] = {}
    return [seen.setdefault(id(x), place) if type(x) is Array else place for place, x in enumerate(leaves)]


class Trace:
    """One run of a function on stand-ins.

    With `sizes`, it is for a module: extents stay formulas, as do the integer arguments at those places.
    With `shares`, an array that is passed twice has one stand-in.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        structure: _trees.Structure,
        leaves: list[Any],
        sizes: Collection[int] | None = None,
        shares: bool = False,
    ) -> None:
        self.device = device = device_of(leaves)
        self.places = [place for place, leaf in enumerate(leaves) if is_parameter(leaf)]
        self.observations = Observations(leaves)
        firsts = _firsts(leaves)

        def body(given: list[Any]) -> list[Value]:
            inputs = list(leaves)
            for place, form in zip(self.places, given, strict=True):
                inputs[place] = self._stand_in(place, leaves[place], form, sizes)
            if shares:
                inputs = [inputs[first] for first in firsts]
            before = [(place, x._value) for place, x in enumerate(inputs) if type(x) is Array]
            args, kwargs = _trees.rebuild(structure, iter(inputs))
            returned: list[Any] = []
            self.structure = _trees.flatten(function(*args, **kwargs), returned)
            if not _trees.holds((args, kwargs), structure, inputs):
                raise TypeError(
                    "a traced function cannot change a list or a dict that it is given; "
                    "return a new one, or assign into the array, as in `state[key][...] = value`"
                )
            returned = [self._result(leaf, for_module=sizes is not None) for leaf in returned]
            self.results = [None if type(leaf) is Array else leaf for leaf in returned]
            self.changed = [
                place
                for place, value in before
                if inputs[place]._value is not value and type(leaves[place]) is Array
            ]
            outputs = [leaf for leaf in returned if type(leaf) is Array] + [
                inputs[place] for place in self.changed
            ]
            self.homes = [x._device for x in outputs]
            return [lazy(x._value, device, x)._value for x in outputs]

        examples = [self._example(leaves[place], place in (sizes or ())) for place in self.places]
        with tracing(is_function=True):
            self.function = Function(examples, body)
        if not any(type(leaf) is Array for leaf in leaves) and self.homes:
            self.device = self.homes[0]
        if any(home is not self.device for home in self.homes):
            raise ValueError("the arguments and the results of a traced function must be on one device")
        # The guards must not keep the arguments alive.
        self.observations.arguments = ()
        self.guards = self.observations.guards
        if self.changed or shares:
            self.guards.append(lambda arguments: _firsts(arguments) == firsts)
        self.takes_all = len(self.places) == len(leaves)
        self.is_simple = self.structure is None and self.results == [None] and not self.changed

    def _example(self, leaf: Any, is_size: bool) -> object:
        if type(leaf) is Array:
            return leaf._value
        if isinstance(leaf, float):
            return leaf, self.device.real
        return leaf if is_size else (leaf, self.device.integer if type(leaf) is int else leaf.dtype)

    def _stand_in(self, place: int, leaf: Any, form: Any, sizes: Collection[int] | None) -> Any:
        if type(leaf) is Array:
            # Known extents let an ill-formed operation fail at its own line.
            return lazy(
                form.resize("broadcast_to", leaf.shape) if sizes is None and leaf.ndim else form, self.device
            )
        if sizes is None:
            return Number(type(leaf), form, operator.itemgetter(place), self.observations, frozenset([place]))
        return from_size(form) if place in sizes else Number(type(leaf), form, _unreadable)

    def _result(self, leaf: Any, for_module: bool) -> Any:
        """An array, or a function from the arguments to something else."""
        if type(leaf) is Number and leaf._observations:
            return leaf._compute
        if isinstance(leaf, Array):
            return leaf
        if for_module or isinstance(leaf, Number | numpy.ndarray):
            return array(leaf, self.device)
        if not isinstance(leaf, PLAIN_RESULTS):
            raise TypeError(
                f"a traced function gives arrays in tuples, lists and dicts, not a {type(leaf).__name__}"
            )
        return lambda _: leaf

    def run_and_assign(self, leaves: Numbers, given: object) -> Any:
        """For a function that assigns to its arguments. `given` has them as the caller passed them."""
        originals: list[Any] = []
        _trees.flatten(given, originals)
        if any(type(originals[place]) is not Array for place in self.changed):
            raise TypeError(
                "a traced function cannot assign to a NumPy array; convert it with `asarray`, or assign to a copy"
            )
        with locks_of(leaves[place] for place in self.changed):
            return self.run(leaves, [computed(x) if type(x) is Array else x for x in leaves])

    def run(self, leaves: Numbers, arguments: list[Any]) -> Any:
        device = self.device
        given = arguments if self.takes_all else [arguments[place] for place in self.places]
        outputs = self.function.call(device.target, given)
        if self.is_simple:
            return stored(outputs[0], device)
        arrays = (stored(output, device) for output in outputs)
        results = [next(arrays) if result is None else result(leaves) for result in self.results]
        for place, x in zip(self.changed, arrays, strict=True):
            replace(leaves[place], x)
        return _trees.rebuild(self.structure, iter(results))


def _unreadable(_: Numbers) -> None:
    raise TypeError(
        "a function that is saved cannot look at a float or a NumPy number among its arguments; "
        "use Fusewire's functions on it, such as `greater` and `where`"
    )


def flat_arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[_trees.Structure, list[Any]]:
    """NumPy's arrays go to the device of the others."""
    leaves: list[Any] = []
    structure = _trees.flatten((args, kwargs), leaves)
    device: Device = device_of(leaves)
    leaves = [from_numpy(leaf, device) if isinstance(leaf, numpy.ndarray) else leaf for leaf in leaves]
    evaluate([leaf for leaf in leaves if type(leaf) is Array])
    return structure, leaves


def _signature(leaf: Any) -> object:
    if type(leaf) is Array:
        return leaf._value.signature, leaf._device
    if is_parameter(leaf):
        return type(leaf)
    try:
        return type(leaf), hash(leaf), leaf
    except TypeError:
        raise TypeError(f"an argument of a traced function cannot be a {type(leaf).__name__}") from None


def jit(function: Callable[P, R], /) -> Callable[P, R]:
    """Traces a function once for each signature, so that later calls run only compiled code.

    The signature is the type, the shape and the device of each array, the type of each number, and any other
    argument itself. They may be in tuples, lists and dicts. If the function looks at a number, as `if` and
    `range` do, it is traced again when it would see something else. What it captures keeps its traced value,
    as do the attributes of an object that it is given.
    """
    traces: dict[object, list[Trace]] = {}

    def trace(key: object, structure: _trees.Structure, leaves: list[Any]) -> Trace:
        made = Trace(function, structure, leaves)
        if made.changed and _firsts(leaves) != list(range(len(leaves))):
            # Only an assignment can tell one array from two that are equal.
            made = Trace(function, structure, leaves, shares=True)
        if len(traces) >= MAX_SIGNATURES:
            traces.pop(next(iter(traces)), None)
        traces[key] = [made, *traces.get(key, ())][:MAX_VARIANTS]
        return made

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if thread.period.traces:
            return function(*args, **kwargs)
        # The usual call is only stored arrays and floats, and takes the least time that Python can.
        parts: list[object] = []
        arguments: list[Any] = []
        for x in args:
            if type(x) is Array and not x._depth:
                arguments.append(value := x._value)
                parts.append((value.signature, x._device))
            elif type(x) is float or (type(x) is int and is_parameter(x)):
                arguments.append(x)
                parts.append(type(x))
            else:
                break
        leaves: Numbers = args
        if kwargs or len(parts) < len(args):
            structure, leaves = flat_arguments(args, kwargs)
            arguments = [x._value if type(x) is Array else x for x in leaves]
            parts = [_signature(leaf) for leaf in leaves]
            if structure != _trees.flatten(((None,) * len(args), {}), []):
                parts.append(structure)
        key = tuple(parts)
        for known in traces.get(key, ()):
            if not known.guards or all(guard(leaves) for guard in known.guards):
                break
        else:
            known = trace(
                key, structure if leaves is not args else _trees.flatten((args, {}), []), list(leaves)
            )
        return known.run_and_assign(leaves, (args, kwargs)) if known.changed else known.run(leaves, arguments)

    return call
