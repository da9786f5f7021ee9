"""Decides when lazy arrays are computed and stored, besides those that the program reads.

A thread's work falls into periods, each of which ends with an evaluation. Two rules keep histories short:

- A history that grows deep, or that keeps many large arrays alive, is cut: every lazy array of the period that
  the program still holds is stored. Cuts recur at the same place in the program, so that a loop gives the same
  graph each time, and compiles once.
- A lazy array that is built upon in a later period would be computed again and again. So what the program still
  holds of such work is stored along with the next evaluation.

Neither stores an array that is far larger than what it was made from, such as all the pairs of some points. Nor
does a cut store one that is far larger than anything in the history that is cut.

A view has no history of its own: it is its base that is lazy or stored.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy as copy_of
from dataclasses import dataclass
from types import FrameType
from weakref import ref

from ._array import Array
from ._core import Value, cast_now, defer, is_deferring
from ._devices import Device, joined
from ._looks import StandInError

# A cut is made at a known place from this depth or this many large inputs, and anywhere from twice that.
DEPTH = 64
LARGE_INPUTS = 8
LARGE_ELEMENTS = 1 << 20
ALWAYS_STORABLE_ELEMENTS = 1 << 22
FRAMES_IN_A_PLACE = 12
MAX_PLACES = 1024
MIN_LISTED = 1024

BRANCHING = "choose between values with `where`, and loop with `iterate_while`"

# Among an array's operands, it tells that the operation has a check.
CHECKED = object()


class Period:
    __slots__ = ("can_check", "captured", "is_function", "lazy", "may_fail", "room", "scope", "traces")

    def __init__(self, traces: bool = False, is_function: bool = False) -> None:
        self.traces, self.is_function = traces, is_function
        # Marks the arrays that traced code makes, without keeping the period alive.
        self.scope = object() if traces else None
        self.lazy: list[ref[Array]] = []
        self.room = MIN_LISTED
        self.captured: list[Array] = []
        # For traced code: whether it may have checks, which a combiner may not, and whether it has any.
        self.can_check, self.may_fail = True, False


class _Thread(threading.local):
    def __init__(self) -> None:
        self.period = Period()
        self.places: set[object] = set()


thread = _Thread()
_NOTHING: frozenset[object] = frozenset()


@dataclass(slots=True)
class History:
    """What a base's value was made from."""

    # It is 0 for a stored one.
    depth: int
    # Of the arrays that it starts from: the most elements in one, and a token for each large one.
    largest: int
    large_inputs: frozenset[object]
    period: Period | None = None
    is_stale: bool = False
    # Whether it has a check that has not been made yet.
    may_fail: bool = False
    # How many small assignments it ends with.
    patches: int = 0


def history_of(x: Array) -> History:
    if history := x._history:
        return history
    elements = x._base._elements or 0
    history = History(0, elements, _NOTHING if elements < LARGE_ELEMENTS else frozenset([object()]))
    # Another thread may have assigned to it meanwhile.
    if history.large_inputs and x._history is None:
        x._note(history, False, False)
    return history


def stored(value: Value, device: Device) -> Array:
    """An array that has no history. One of rank 0 is a scalar."""
    return Array._holding(value, device, thread.period.scope)


def lazy(value: Value, device: Device, *operands: object) -> Array:
    """An array that was made from some operands, of which only arrays count. One of rank 0 is a scalar."""
    period, depth, largest, inputs, is_stale = thread.period, 0, 0, _NOTHING, False
    may_fail, is_due = False, not is_deferring()
    for operand in operands:
        if isinstance(operand, Array):
            if operand._is_lazy and history_of(operand).period is not period:
                _adopt(operand._base, period)
            elif period.traces and operand._scope is not period.scope:
                period.captured.append(operand)
            history, device = history_of(operand), joined(device, operand._device)
            is_stale |= history.is_stale
            may_fail |= history.may_fail
            is_due = is_due and operand._is_small
            depth, largest = max(depth, history.depth), max(largest, history.largest)
            if history.large_inputs:
                inputs |= history.large_inputs
        elif operand is CHECKED:
            may_fail = True
    x = Array._holding(value, device, period.scope)
    largest = largest if largest > 1 else x._elements or 0
    x._note(History(depth + 1, largest, inputs, period, is_stale, may_fail), True, is_due)
    if period.traces:
        period.may_fail |= may_fail
    else:
        _list(x, period)
        if depth >= DEPTH or len(inputs) > LARGE_INPUTS:
            _consider_cut(x)
    return x


def is_traced(x: Array) -> bool:
    """Whether traced code made its value."""
    period = history_of(x).period
    return period is not None and period.traces


def replace(x: Array, result: Array) -> None:
    """Makes a base hold the value of another, which is all that changing it lazily amounts to."""
    x._hold(result)
    history = history_of(x)
    if history.period:
        x._note(copy_of(history), True, result._is_small)
        if not history.period.traces:
            _list(x, history.period)


def copy(x: Array) -> Array:
    """It costs nothing unless it is small."""
    if not x._is_lazy and (twin := cast_now(x, None)) is not None:
        return twin
    if x._base is not x:
        return lazy(x._value, x._device, x)._as_scalar(False)
    twin = stored(x._value, x._device)._as_scalar(x._is_scalar)
    replace(twin, x)
    return twin


def assign(x: Array, result: Array) -> None:
    """As `replace`, for the program's own assignments. It is the caller's turn at the base."""
    if history_of(result).may_fail and not thread.period.traces:
        _make_checks(result)
    replace(x, result)


def _make_checks(x: Array) -> None:
    """Raises now if a check in the history fails. Later, the array that it replaces would have been lost."""
    if is_storable(x):
        return evaluate([x])
    # A part with no elements still has all the checks.
    x._device.target.force([x._value.section(0, 0, 0, 1)])
    history_of(x).may_fail = False


def ensured(value: Value, holds: Value, message: str) -> Value:
    """A value that fails unless `holds` is true throughout, except in a combiner, which cannot fail.

    Outside traced code, its array needs `CHECKED` among its operands.
    """
    period = thread.period
    period.may_fail |= period.can_check
    return value.ensure(holds, message) if period.can_check else value


def _list(x: Array, period: Period) -> None:
    period.lazy.append(ref(x))
    if len(period.lazy) > period.room:
        period.lazy = [ref(each) for each in _held(period)]
        period.room = MIN_LISTED + 2 * len(period.lazy)


def _held(period: Period) -> list[Array]:
    alive = (reference() for reference in period.lazy)
    return list({id(x): x for x in alive if x is not None and x._is_lazy}.values())


def _adopt(x: Array, period: Period) -> None:
    if not period.traces:
        history = history_of(x)
        history.period, history.is_stale = period, True
        _list(x, period)
    elif period.is_function and not is_traced(x) and is_storable(x):
        # The function would otherwise repeat its history on each call.
        _force([x])
    else:
        period.captured.append(x)


def _is_within(x: Array, scale: int) -> bool:
    elements = x._elements
    return elements is not None and elements <= max(2 * scale, ALWAYS_STORABLE_ELEMENTS)


def is_storable(x: Array) -> bool:
    return _is_within(x, history_of(x).largest)


def _consider_cut(x: Array) -> None:
    history = history_of(x)
    fullness = max(history.depth / DEPTH, len(history.large_inputs) / LARGE_INPUTS)
    if fullness <= 4 and not is_storable(x):
        return
    frame: FrameType | None = sys._getframe(2)
    calls: list[object] = []
    while frame and len(calls) < FRAMES_IN_A_PLACE:
        calls.append((id(frame.f_code), frame.f_lasti))
        frame = frame.f_back
    place = tuple(calls)
    if place in thread.places or fullness > 2:
        if len(thread.places) >= MAX_PLACES:
            thread.places.clear()
        thread.places.add(place)
        evaluate([x], is_cut=True)


def _force(arrays: Sequence[Array]) -> None:
    for target in dict.fromkeys(x._device.target for x in arrays):
        here = [x for x in arrays if x._device.target is target]
        values = [x._value for x in here]
        target.force(values)
        for x, value in zip(here, values, strict=True):
            # Another thread may have assigned to it meanwhile.
            if x._value is value:
                x._note(None, False, False)


def _to_store(x: Array) -> Array:
    """The base, or a copy of a view if the base is far larger."""
    base = x._base
    return base if base is x or _is_within(base, x._elements or 0) else lazy(x._value, x._device, x)


def evaluate(arrays: Sequence[Array], is_cut: bool = False, advice: str = BRANCHING) -> None:
    """Computes and stores some arrays. A GPU may still be at work when this returns.

    The advice is for a program that asks this of a stand-in.
    """
    wanted, period = [_to_store(x) for x in arrays if x._is_lazy], thread.period
    if not wanted:
        return
    if period.traces:
        try:
            return _force(wanted)
        except ValueError as error:
            if "traced closure" not in str(error):
                raise
            raise StandInError(
                f"this array is a stand-in in traced code, so it has no value to look at; {advice}"
            ) from None
    thread.period = Period()
    known, targets = {id(x) for x in wanted}, {x._device.target for x in wanted}
    others = [x for x in _held(period) if id(x) not in known and x._device.target in targets]
    scale = max(max(history_of(x).largest, x._elements or 0) for x in wanted) if is_cut else 0
    others = [x for x in others if history_of(x).is_stale or (is_cut and _is_within(x, scale))]
    others = list(filter(is_storable, others))
    try:
        _force(wanted + others)
    except (IndexError, MemoryError, RuntimeError, ValueError):
        if not others:
            raise
    else:
        return
    # The fault may be in an array that no one has asked for.
    _force(wanted)


def computed(x: Array, advice: str = BRANCHING) -> Value:
    """The stored value of an array, even while other threads assign to it."""
    if x._is_lazy and _is_within(x._base, x._elements or 0):
        evaluate([x], advice=advice)
    if value := x._stored:
        return value
    x = x if x._base is x else lazy(x._value, x._device, x)
    evaluate([x], advice=advice)
    value = x._value
    if x._is_lazy:
        x._device.target.force([value])
    return value


def moved(x: Array, device: Device) -> Array:
    """The array itself if it is on that device's target, and otherwise a copy there."""
    if x._device.target is device.target:
        return x
    return stored(device.target.receive(computed(x)), device)._as_scalar(x._is_scalar)


def settled(value: Value, device: Device, *operands: object) -> Array:
    """An array whose shape depends on data. Outside traced code it is computed at once, to give it a shape."""
    return all_settled([value], device, *operands)[0]


def all_settled(values: Sequence[Value], device: Device, *operands: object) -> list[Array]:
    arrays = [lazy(value, device, *operands) for value in values]
    if thread.period.traces:
        return arrays
    evaluate(arrays)
    return [stored(x._device.target.receive(x._value), x._device) for x in arrays]


def store_unless_tracing(*arrays: Array) -> None:
    """For an array whose work would be done twice: once for a size, and once for the result."""
    if not thread.period.traces:
        evaluate(arrays)


@contextmanager
def tracing(is_function: bool = False) -> Iterator[list[Array]]:
    """Nothing is cut while stand-ins are about. Gives the list of the arrays that are used from outside."""
    outer = thread.period
    thread.period = Period(traces=True, is_function=is_function or outer.is_function)
    thread.period.can_check = outer.can_check
    was_deferring = defer(True)
    try:
        yield thread.period.captured
    finally:
        thread.period = outer
        defer(was_deferring)


@contextmanager
def deferred() -> Iterator[None]:
    """Within a `with` block, this thread leaves even small work lazy, so that `explain` can show it."""
    was_deferring = defer(True)
    try:
        yield
    finally:
        defer(was_deferring)
