"""Decides when lazy arrays are computed and stored, besides those that the program reads.

A thread's work falls into periods, each of which ends with an evaluation. Two rules keep histories short:

- A history that grows deep, or that keeps many large arrays alive, is cut: every lazy array of the period that
  the program still holds is stored. Cuts recur at the same place in the program, so that a loop gives the same
  graph each time, and compiles once.
- A lazy array that is built upon in a later period would be computed again and again. So what the program still
  holds of such work is stored along with the next evaluation.

Neither stores an array that is far larger than what it was made from, such as all the pairs of some points. Nor
does a cut store one that is far larger than anything in the history that is cut.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from weakref import ref

from ._array import Array
from ._core import Value
from ._devices import Device
from ._errors import EscapeError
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
_new = object.__new__
_NOTHING: frozenset[object] = frozenset()


def stored(value: Value, device: Device) -> Array:
    """An array that has no history."""
    x = _new(Array)
    x._value, x._device, x._scope = value, device, thread.period.scope
    _forget_history(x)
    return x


def _forget_history(x: Array) -> None:
    x._depth, x._largest = 0, x._value.elements or 0
    x._large_inputs = _NOTHING if x._largest < LARGE_ELEMENTS else frozenset([object()])


def lazy(value: Value, device: Device, *operands: object) -> Array:
    """An array that was made from some operands. Those that are not arrays do not count."""
    period, depth, largest, inputs, is_stale = thread.period, 0, 0, _NOTHING, False
    may_fail = False
    for operand in operands:
        if isinstance(operand, Array):
            if operand._depth:
                if operand._period is not period:
                    _adopt(operand, period)
                is_stale |= operand._is_stale
                may_fail |= operand._may_fail
                depth = max(depth, operand._depth)
            largest = max(largest, operand._largest)
            if operand._large_inputs:
                inputs |= operand._large_inputs
        elif operand is CHECKED:
            may_fail = True
    x = _new(Array)
    x._value, x._device, x._depth, x._large_inputs = value, device, depth + 1, inputs
    x._largest = largest if largest > 1 else value.elements or 0
    x._period, x._is_stale, x._may_fail, x._scope = period, is_stale, may_fail, period.scope
    if period.traces:
        period.may_fail |= may_fail
    else:
        _list(x, period)
        if depth >= DEPTH or len(inputs) > LARGE_INPUTS:
            _consider_cut(x)
    return x


def replace(x: Array, result: Array) -> None:
    """Makes an array hold another's value, which is all that changing it in place amounts to."""
    x._value, x._depth = result._value, result._depth
    x._largest, x._large_inputs = result._largest, result._large_inputs
    if result._depth:
        x._period, x._is_stale, x._may_fail = result._period, result._is_stale, result._may_fail
        if not x._period.traces:
            _list(x, x._period)


def assign(x: Array, result: Array) -> None:
    """As `replace`, for the program's own assignments. The caller holds the array's lock."""
    period = thread.period
    if period.traces and x._scope is not period.scope:
        raise TypeError(
            "traced code cannot assign to an array that it captures; "
            "pass the array as an argument or as a loop's state, or assign to a copy"
        )
    if result._depth and result._may_fail and not period.traces:
        _make_checks(result)
    replace(x, result)


def _make_checks(x: Array) -> None:
    """Raises now if a check in the history fails. Later, the array that it replaces would have been lost."""
    if is_storable(x):
        return evaluate([x])
    # A part with no elements still has all the checks.
    x._device.target.force([x._value.section(0, 0, 0, 1)])
    x._may_fail = False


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
    return list({id(x): x for x in alive if x is not None and x._depth}.values())


def _adopt(x: Array, period: Period) -> None:
    if not period.traces:
        x._period, x._is_stale = period, True
        _list(x, period)
    elif period.is_function and not x._period.traces and is_storable(x):
        # The function would otherwise repeat its history on each call.
        _force([x])
    else:
        period.captured.append(x)


def _is_within(x: Array, scale: int) -> bool:
    elements = x._value.elements
    return elements is not None and elements <= max(2 * scale, ALWAYS_STORABLE_ELEMENTS)


def is_storable(x: Array) -> bool:
    return _is_within(x, x._largest)


def _consider_cut(x: Array) -> None:
    fullness = max(x._depth / DEPTH, len(x._large_inputs) / LARGE_INPUTS)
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
    for device in dict.fromkeys(x._device for x in arrays):
        here = [x for x in arrays if x._device is device]
        values = [x._value for x in here]
        device.target.force(values)
        for x, value in zip(here, values, strict=True):
            # Another thread may have assigned to it meanwhile.
            if x._value is value:
                _forget_history(x)


def evaluate(arrays: Sequence[Array], is_cut: bool = False, advice: str = BRANCHING) -> None:
    """Computes and stores some arrays. A GPU may still be at work when this returns.

    The advice is for a program that asks this of a stand-in.
    """
    wanted, period = [x for x in arrays if x._depth], thread.period
    if not wanted:
        return
    if period.traces:
        try:
            return _force(wanted)
        except EscapeError:
            raise StandInError(
                f"this array is a stand-in in traced code, so it has no value to look at; {advice}"
            ) from None
    thread.period = Period()
    known, devices = {id(x) for x in wanted}, {x._device for x in wanted}
    others = [x for x in _held(period) if id(x) not in known and x._device in devices]
    scale = max(max(x._largest, x._value.elements or 0) for x in wanted) if is_cut else 0
    others = [x for x in others if (x._is_stale or (is_cut and _is_within(x, scale))) and is_storable(x)]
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
    evaluate([x], advice=advice)
    value, is_lazy = x._value, x._depth
    if is_lazy:
        x._device.target.force([value])
    return value


def settled(value: Value, device: Device, *operands: object) -> Array:
    """An array whose shape depends on data. Outside traced code it is computed at once, to give it a shape."""
    return all_settled([value], device, *operands)[0]


def all_settled(values: Sequence[Value], device: Device, *operands: object) -> list[Array]:
    arrays = [lazy(value, device, *operands) for value in values]
    if thread.period.traces:
        return arrays
    evaluate(arrays)
    return [stored(device.target.receive(x._value), device) for x in arrays]


def store_unless_tracing(*arrays: Array) -> None:
    """For an array whose work would be done twice: once for a size, and once for the result."""
    if not thread.period.traces:
        evaluate(arrays)


@contextmanager
def tracing(is_function: bool = False) -> Iterator[list[Array]]:
    """Nothing is cut while stand-ins are about. Gives the list of lazy arrays that are used from outside."""
    outer = thread.period
    thread.period = Period(traces=True, is_function=is_function or outer.is_function)
    thread.period.can_check = outer.can_check
    try:
        yield thread.period.captured
    finally:
        thread.period = outer
