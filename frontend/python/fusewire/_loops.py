"""Loops and combiners. Their bodies are traced: called once, on stand-ins, and compiled.

State is an array, or containers of them as in `_state`. A Python number in it takes the default type, except that a
float or a complex number takes the precision of the state's arrays. A trip's number acts as Python's `int` does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy

from . import _core
from ._array import Array
from ._core import Value
from ._counters import Counter, Whole, counter, is_number, is_within, kind_of, limits, narrowed, narrowest
from ._devices import Device
from ._dtypes import INEXACT, DType, bool_, int32, real_type
from ._history import ensured, lazy, thread, tracing
from ._operands import (
    Axes,
    Operand,
    array,
    common,
    device_of,
    operand,
    to_axes,
    to_axis,
    to_counts,
    to_value,
)
from ._state import Layout

State = Any

MAX_TRIPS = 2**31 - 1
TOO_MANY_TRIPS = "a loop makes at most 2^31 - 1 trips; nest two loops to make more"


class Traced:
    """Some state on its way into a closure, and back out."""

    def __init__(self, state: State, *others: object) -> None:
        self.layout = Layout(state)
        self.device = device_of([*self.layout.leaves, *others])
        members = [operand(member, self.device) for member in self.layout.leaves]
        floats = [real_type(x.dtype) for x in members if type(x) is Array and x.dtype.kind in INEXACT]
        self.dtypes = [common([x, *floats] if is_number(x) and kind_of(x) in "fc" else [x]) for x in members]
        self.values = list(map(to_value, members, self.dtypes))
        self.operands = [*members, *others]

    def rebuild(self, values: Sequence[Value], *operands: object) -> State:
        arrays = [lazy(value, self.device, *operands) for value in values]
        for x, given in zip(arrays, self.layout.leaves, strict=True):
            # State that came as an array can be assigned to, even where it has rank 0.
            if type(given) is Array and not given._is_scalar and (given.ndim == 0 or not operands):
                x._as_scalar(False)
        return self.layout.rebuild(arrays)

    def flatten(self, state: State, what: str) -> list[Value]:
        return self.members(self.layout.match(state, what), what)

    def members(self, members: Iterable[Any], what: str) -> list[Value]:
        return [self.member(member, dtype, what) for member, dtype in zip(members, self.dtypes, strict=True)]

    def member(self, given: Any, dtype: DType, what: str) -> Value:
        x = operand(given, self.device)
        if (x.dtype if type(x) is Array else common([dtype, x])) != dtype:
            raise TypeError(
                f"{what} must be {dtype}, not {x.dtype if isinstance(x, Array) else type(x).__name__}"
            )
        # Using it notes an array from outside the closure.
        return lazy(
            to_value(x, dtype), self.device, array(x, self.device) if type(x) is Array else None
        )._value

    def condition(self, function: Callable[[State], Array]) -> Callable[[list[Value]], list[Value]]:
        return lambda state: [self.member(function(self.rebuild(state)), bool_, "the condition")]

    def step(self, function: Callable[[State], State]) -> Callable[[list[Value]], list[Value]]:
        return lambda state: self.flatten(function(self.rebuild(state)), "the next state")

    def counted_step(
        self, function: Callable[[Array, State], State], most: int
    ) -> Callable[..., list[Value]]:
        def body(trip: list[Value], state: list[Value]) -> list[Value]:
            number = counter(Whole(trip[0], (0, max(most - 1, 0))), self.device)
            members = self.layout.match(function(number, self.rebuild(state)), "the next state")
            return self.members(map(self.converted, members, self.dtypes), "the next state")

        return body

    def converted(self, x: Any, dtype: DType) -> Any:
        """A member of the next state in the state's type, if that loses nothing.

        A counter has no type, so `where(mask, i, 0)` has the default one even where the state is narrower.
        """
        if type(x) is not Array or x.dtype == dtype:
            return x
        if x.dtype.kind in "iu" and dtype.kind in "iu":
            return lazy(narrowed(x._value, dtype, "the next state"), x._device, x)
        return x.astype(dtype) if x.dtype.kind in INEXACT and numpy.can_cast(x.dtype, dtype) else x

    def combiner(self, function: Callable[[State, State], State]) -> Callable[..., list[Value]]:
        def body(a: list[Value], b: list[Value]) -> list[Value]:
            thread.period.can_check = False
            return self.flatten(function(self.rebuild(a), self.rebuild(b)), "the combination")

        return body

    def run(self, operation: Callable[[], list[Value]]) -> State:
        with tracing() as captured:
            thread.period.repeats = True
            results = operation()
        return self.rebuild(results, *self.operands, *captured)


class Trips(NamedTuple):
    """A number of trips, brought into the range of a loop's counter."""

    bound: Value
    most: int
    # Where that has not cut it, unless it is known not to have.
    is_uncut: Value | None = None


def _trips(trips: Operand, device: Device) -> Trips:
    given = operand(trips, device)
    if common([given]).kind not in "iu":
        raise TypeError("the number of trips must be an integer")
    if type(given) is int:
        most = min(max(given, 0), MAX_TRIPS)
        return Trips(to_value(most, int32), most, None if given <= most else Value.constant(False, bool_))
    if type(given) is not Array and is_within(given, (-MAX_TRIPS - 1, MAX_TRIPS)):
        whole = given._whole if type(given) is Counter else None
        return Trips(to_value(given, int32), whole.bounds[1] if whole else MAX_TRIPS)
    value = array(narrowest(given), device)._value
    if limits(value.dtype)[1] <= MAX_TRIPS:
        return Trips(value.cast(int32), limits(value.dtype)[1])
    bound = value.binary("minimum", MAX_TRIPS).binary("maximum", 0).cast(int32)
    return Trips(bound, MAX_TRIPS, value.binary("le", MAX_TRIPS))


def counted(
    how: Callable[..., list[Value]], trips: Operand, state: State, step: Callable[[Array, State], State]
) -> State:
    loop = Traced(state, trips)
    bound, most, is_uncut = _trips(trips, loop.device)
    if type(trips) is int and trips > MAX_TRIPS:
        raise OverflowError(TOO_MANY_TRIPS)

    def operation() -> list[Value]:
        # A loop that is going to fail makes no trips first.
        checked = bound if is_uncut is None else ensured(is_uncut.select(bound, 0), is_uncut, TOO_MANY_TRIPS)
        return how(checked, loop.values, loop.counted_step(step, most))

    return loop.run(operation)


def _conditional(
    how: Callable[..., list[Value]],
    max_trips: Operand,
    state: State,
    condition: Callable[[State], Array],
    step: Callable[[State], State],
) -> State:
    loop = Traced(state, max_trips)
    bound, _, is_uncut = _trips(max_trips, loop.device)
    goes_on, advance = loop.condition(condition), loop.step(step)

    def operation() -> list[Value]:
        if is_uncut is None:
            return how(bound, loop.values, goes_on, advance)
        # A bound may be of any size, so long as the loop ends before it has to be cut.
        *results, made = how(
            bound,
            [*loop.values, Value.constant(0, int32)],
            lambda values: goes_on(values[:-1]),
            lambda values: [*advance(values[:-1]), values[-1] + 1],
        )
        has_ended = is_uncut.binary("or", made.binary("lt", MAX_TRIPS))
        return [ensured(result, has_ended, TOO_MANY_TRIPS) for result in results]

    return loop.run(operation)


def while_each(
    max_trips: Operand,
    state: State,
    condition: Callable[[State], Array],
    step: Callable[[State], State],
    *,
    shape: int | Sequence[int] | None = None,
) -> State:
    """For each element, applies `step` to the state while `condition` holds, at most `max_trips` times.

    The functions see single elements. An array that they capture stands for its element at the same position,
    unless they index it with integer arrays.

    With `shape`, there is a loop for each element of that shape, and any further axes of the state hold a short vector
    for each. The functions then see whole arrays, and may index and reduce them along those further axes.
    """
    how = partial(_core.while_each, shape=None if shape is None else to_counts(shape))
    return _conditional(how, max_trips, state, condition, step)


def for_each(
    trips: Operand,
    state: State,
    step: Callable[[Array, State], State],
    *,
    shape: int | Sequence[int] | None = None,
) -> State:
    """For each element, applies `step` to the trip's number and the state `trips` times, as in `while_each`."""
    how = partial(_core.for_each, shape=None if shape is None else to_counts(shape))
    return counted(how, trips, state, step)


def iterate(trips: Operand, state: State, step: Callable[[Array, State], State]) -> State:
    """Applies `step` to the trip's number and to whole arrays, `trips` times. It must keep their shapes."""
    return counted(_core.repeat, trips, state, step)


def iterate_while(
    max_trips: Operand, state: State, condition: Callable[[State], Array], step: Callable[[State], State]
) -> State:
    """As `iterate`, while `condition` gives an array of rank 0 that is true."""
    return _conditional(_core.repeat_while, max_trips, state, condition, step)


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
    given = Traced(x, *Layout(identity).leaves)
    axes = to_axes(axis, max((value.ndim for value in given.values), default=0))
    neutral = given.flatten(identity, "the identity")
    return given.run(lambda: _core.reduce(given.values, axes, neutral, given.combiner(combine), commutes))


def scan(x: State, identity: State, combine: Callable[[State, State], State], *, axis: int = -1) -> State:
    """For each element, its combination with all before it along an axis. The combiner is as for `reduce`."""
    given = Traced(x, *Layout(identity).leaves)
    axis = to_axis(axis, max((value.ndim for value in given.values), default=0))
    neutral = given.flatten(identity, "the identity")
    return given.run(lambda: _core.scan(given.values, axis, neutral, given.combiner(combine)))
