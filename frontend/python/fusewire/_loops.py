"""Loops and combiners. Their bodies are traced: called once, on stand-ins, and compiled.

State is an array, or a tuple or list of them. A Python number in it takes the default type, except that a float
takes that of the floats in the state's arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import _core
from ._array import Array
from ._core import Value
from ._devices import Device
from ._dtypes import DType, bool_, int32
from ._history import lazy, tracing
from ._operands import Axes, Operand, array, common, device_of, is_float, operand, to_axes, to_axis, to_value

State = Any

# Errors start with the names that the loops have in Rust.
PYTHON_NAMES = {"repeat": "iterate", "repeat_while": "iterate_while", "reduce_commutative": "reduce"}


def _members(state: State) -> list[Any]:
    if isinstance(state, dict):
        raise TypeError(
            "state is an array, or a tuple or a list of them, not a dict; a named tuple has names too"
        )
    return list(state) if isinstance(state, tuple | list) else [state]


class Traced:
    """Some state on its way into a closure, and back out."""

    def __init__(self, state: State, *others: object) -> None:
        self.like, self.device = state, device_of([*_members(state), *others])
        members = [operand(member, self.device) for member in _members(state)]
        floats = [x for x in members if type(x) is Array and x.dtype.kind == "f"]
        self.dtypes = [common([x, *floats] if is_float(x) else [x], self.device) for x in members]
        self.values = list(map(to_value, members, self.dtypes))
        self.operands = [*members, *others]

    def rebuild(self, values: Sequence[Value], *operands: object) -> State:
        arrays = [lazy(value, self.device, *operands) for value in values]
        if not isinstance(self.like, tuple | list):
            return arrays[0]
        return type(self.like)(*arrays) if hasattr(self.like, "_fields") else type(self.like)(arrays)

    def flatten(self, state: State, what: str) -> list[Value]:
        members = _members(state)
        if len(members) != len(self.dtypes):
            raise TypeError(f"{what} must be {len(self.dtypes)} arrays, not {len(members)}")
        return [self.member(member, dtype, what) for member, dtype in zip(members, self.dtypes, strict=True)]

    def member(self, given: Any, dtype: DType, what: str) -> Value:
        x = operand(given, self.device)
        if (x.dtype if type(x) is Array else common([dtype, x], self.device)) != dtype:
            raise TypeError(
                f"{what} must be {dtype}, not {x.dtype if type(x) is Array else type(x).__name__}"
            )
        # Using it notes an array from outside the closure.
        return lazy(
            to_value(x, dtype), self.device, array(x, self.device) if type(x) is Array else None
        )._value

    def condition(self, function: Callable[[State], Array]) -> Callable[[list[Value]], list[Value]]:
        return lambda state: [self.member(function(self.rebuild(state)), bool_, "the condition")]

    def step(self, function: Callable[[State], State]) -> Callable[[list[Value]], list[Value]]:
        return lambda state: self.flatten(function(self.rebuild(state)), "the next state")

    def counted_step(self, function: Callable[[Array, State], State]) -> Callable[..., list[Value]]:
        def body(trip: list[Value], state: list[Value]) -> list[Value]:
            return self.flatten(function(lazy(trip[0], self.device), self.rebuild(state)), "the next state")

        return body

    def combiner(self, function: Callable[[State, State], State]) -> Callable[..., list[Value]]:
        return lambda a, b: self.flatten(function(self.rebuild(a), self.rebuild(b)), "the combination")

    def run(self, operation: Callable[[], list[Value]]) -> State:
        try:
            with tracing() as captured:
                results = operation()
        except ValueError as error:
            name, _, rule = str(error).partition(": ")
            if name in PYTHON_NAMES:
                error.args = (f"{PYTHON_NAMES[name]}: {rule}",)
            raise
        return self.rebuild(results, *self.operands, *captured)


def _trips(trips: Operand, device: Device) -> Value:
    given = operand(trips, device)
    if common([given], device).kind not in "iu":
        raise TypeError("the number of trips must be an integer")
    if type(given) is Array and given.dtype != int32:
        given = (
            given
            if given.dtype.itemsize < 4
            else lazy(given._value.binary("minimum", 2**31 - 1), device, given)
        )
        return given._value.binary("maximum", 0).cast(int32)
    return to_value(given, int32)


def while_each(
    max_trips: Operand, state: State, condition: Callable[[State], Array], step: Callable[[State], State]
) -> State:
    """For each element, applies `step` to the state while `condition` holds, at most `max_trips` times.

    The functions see single elements. An array that they capture stands for its element at the same position,
    unless they index it with integer arrays.
    """
    loop = Traced(state, max_trips)
    bound = _trips(max_trips, loop.device)
    return loop.run(lambda: _core.while_each(bound, loop.values, loop.condition(condition), loop.step(step)))


def for_each(trips: Operand, state: State, step: Callable[[Array, State], State]) -> State:
    """For each element, applies `step` to the trip's number and the state `trips` times, as in `while_each`."""
    loop = Traced(state, trips)
    bound = _trips(trips, loop.device)
    return loop.run(lambda: _core.for_each(bound, loop.values, loop.counted_step(step)))


def iterate(trips: Operand, state: State, step: Callable[[Array, State], State]) -> State:
    """Applies `step` to the trip's number and to whole arrays, `trips` times. It must keep their shapes."""
    loop = Traced(state, trips)
    bound = _trips(trips, loop.device)
    return loop.run(lambda: _core.repeat(bound, loop.values, loop.counted_step(step)))


def iterate_while(
    max_trips: Operand, state: State, condition: Callable[[State], Array], step: Callable[[State], State]
) -> State:
    """As `iterate`, while `condition` gives an array of rank 0 that is true."""
    loop = Traced(state, max_trips)
    bound = _trips(max_trips, loop.device)
    return loop.run(
        lambda: _core.repeat_while(bound, loop.values, loop.condition(condition), loop.step(step))
    )


def reduce(
    x: State,
    identity: State,
    combine: Callable[[State, State], State],
    *,
    axis: Axes = None,
    commutes: bool = False,
) -> State:
    """Combines the elements along some axes, in row-major order.

    `combine` sees single elements, the earlier first. It must be associative, and leave a value as it is when the
    other is `identity`. It runs faster if it `commutes`.
    """
    given = Traced(x, *_members(identity))
    axes = to_axes(axis, max((value.ndim for value in given.values), default=0))
    neutral = given.flatten(identity, "the identity")
    return given.run(lambda: _core.reduce(given.values, axes, neutral, given.combiner(combine), commutes))


def scan(x: State, identity: State, combine: Callable[[State, State], State], *, axis: int = -1) -> State:
    """For each element, its combination with all before it along an axis. The combiner is as for `reduce`."""
    given = Traced(x, *_members(identity))
    axis = to_axis(axis, max((value.ndim for value in given.values), default=0))
    neutral = given.flatten(identity, "the identity")
    return given.run(lambda: _core.scan(given.values, axis, neutral, given.combiner(combine)))
