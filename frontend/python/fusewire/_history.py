"""Makes arrays of the graph's values, and has them computed. When else that happens is the target's decision.

A view has no history of its own: it is its base that is lazy or stored.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ._array import Array
from ._core import Value, cast_now, defer, is_deferring
from ._devices import Device, joined
from ._dtypes import INEXACT
from ._errors import EscapeError
from ._looks import StandInError

# A lazy base is computed for the sake of a view if it has at most this many elements, or twice those of the view.
MODEST_ELEMENTS = 1 << 22

BRANCHING = "choose between values with `where`, and loop with `iterate_while`"


class Period:
    """A stretch of a thread's work: all that is not traced, or one trace."""

    __slots__ = (
        "can_check",
        "captured",
        "checks",
        "has_values",
        "is_function",
        "kernel",
        "repeats",
        "scope",
        "traces",
    )

    def __init__(self, traces: bool = False, is_function: bool = False) -> None:
        self.traces, self.is_function = traces, is_function
        # Marks the arrays that traced code makes, without keeping the period alive.
        self.scope = object() if traces else None
        self.captured: list[Array] = []
        # Arrays that only carry the checks which plain code would have made at once.
        self.checks: list[Array] = []
        # Whether its arrays can be computed, as they can under a derivative but not under `jit`.
        self.has_values = not traces
        # Whether traced code may have checks, which a combiner may not.
        self.can_check = True
        # Whether traced code stands for many runs of itself, as a loop's body does.
        self.repeats = False
        # Marks the user's kernel that is being recorded, if one is.
        self.kernel: object = None


class _Thread(threading.local):
    def __init__(self) -> None:
        self.period = Period()
        self.is_differentiating = False


thread = _Thread()


@contextmanager
def differentiating(is_on: bool) -> Iterator[None]:
    """Tells the functions that have rules whether a derivative is being recorded."""
    was_on, thread.is_differentiating = thread.is_differentiating, is_on
    try:
        yield
    finally:
        thread.is_differentiating = was_on


def stored(value: Value, device: Device) -> Array:
    """An array that has no history. One of rank 0 is a scalar."""
    return Array._holding(value, device, thread.period.scope, False)


def lazy(value: Value, device: Device, *operands: object) -> Array:
    """An array that was made from some operands, of which only arrays count. One of rank 0 is a scalar."""
    period, is_due = thread.period, not is_deferring()
    arrays = [x for x in operands if isinstance(x, Array)]
    for x in arrays:
        device, is_due = joined(device, x._device), is_due and x._is_small
    for x in arrays:
        if x._device.target is not device.target and x._scope is None:
            # This target might otherwise store it, where its own could not reach it.
            evaluate([x._base])
        if period.traces and x._scope is not period.scope:
            _capture(x, period)
    if not period.traces:
        device.target.track(value)
    return Array._holding(value, device, period.scope, is_due)


def taken(x: Array) -> Value:
    """An array's value, which the trace that is open then counts among those that it uses."""
    return lazy(x._value, x._device, x)._value


def _capture(x: Array, period: Period) -> None:
    if period.is_function and x._scope is None and x._is_lazy and is_storable(x._base):
        # The function would otherwise repeat its history on each call.
        evaluate([x._base])
    period.captured.append(x)


def is_traced(x: Array) -> bool:
    """Whether traced code made its value."""
    return x._scope is not None and x._is_lazy


def is_storable(x: Array) -> bool:
    """It is not if it is far larger than what it was made from, as all the pairs of some points are."""
    return x._value.is_worth_storing


def copy(x: Array) -> Array:
    """It costs nothing unless it is small."""
    if not x._is_lazy and (twin := cast_now(x, None)) is not None:
        return twin
    if x._base is not x:
        return lazy(x._value, x._device, x)._as_scalar(False)
    if thread.period.traces and x._scope is not thread.period.scope:
        _capture(x, thread.period)
    twin = stored(x._value, x._device)._as_scalar(x._is_scalar)
    twin._hold(x)
    return twin


def ensured(value: Value, holds: Value, message: str) -> Value:
    """A value that fails unless `holds` is true throughout, except in a combiner, which cannot fail."""
    return value.ensure(holds, message) if thread.period.can_check else value


def with_derivative_of(x: Array, formula: Callable[[], Array]) -> Array:
    """For a result whose own formula has the wrong slope at special points. Only traced code is differentiated."""
    if not thread.period.traces or x.dtype.kind not in INEXACT:
        return x
    other = formula()
    return lazy(x._value.binary("with_derivative_of", other._value), x._device, x, other)


def _is_much_of_its_base(x: Array) -> bool:
    whole = x._base._elements
    return x._base is x or (whole is not None and whole <= max(2 * (x._elements or 0), MODEST_ELEMENTS))


def _compute(device: Device, values: list[Value], advice: str) -> None:
    if not thread.period.traces:
        return device.target.compute(values)
    try:
        device.target.force(values)
    except EscapeError:
        raise StandInError(
            f"this array is a stand-in in traced code, so it has no value to look at; {advice}"
        ) from None


def evaluate(arrays: Sequence[Array], advice: str = BRANCHING) -> None:
    """Computes and stores some arrays. A GPU may still be at work when this returns.

    The advice is for a program that asks this of a stand-in.
    """
    wanted = [x._base if _is_much_of_its_base(x) else x for x in arrays if x._is_lazy]
    for target, device in {x._device.target: x._device for x in wanted}.items():
        _compute(device, [x._value for x in wanted if x._device.target is target], advice)


def computed(x: Array, advice: str = BRANCHING) -> Value:
    """The stored value of an array, even while other threads assign to it."""
    if thread.period.traces and x._value.is_differentiated:
        raise StandInError(
            "this array is being differentiated, and its elements alone would lose the derivative; "
            f"{advice}, or take them from `stop_gradient` of it"
        )
    if x._is_lazy and _is_much_of_its_base(x):
        evaluate([x], advice)
    if (value := x._stored) is None:
        _compute(x._device, [value := x._value], advice)
    return value


def moved(x: Array, device: Device) -> Array:
    """The array itself if it is on that device's target, and otherwise a copy there."""
    if x._device.target is device.target:
        return x
    if x._device.roams and x._value.is_differentiated:
        # It joins the device as it would by meeting an array there.
        return lazy(x._value, device, x)._as_scalar(x._is_scalar)
    return stored(device.target.receive(computed(x, "keep it on one device")), device)._as_scalar(
        x._is_scalar
    )


def pinned(x: Array) -> Array:
    """For an array that was asked for on a device by name. If it roams, this is a view of all of it that does not."""
    if not x._device.roams or thread.period.traces:
        return x
    return (copy(x) if x._is_scalar else x[...])._pin()


def settled(value: Value, device: Device, *operands: object) -> Array:
    """An array whose shape depends on data. Outside traced code it is computed at once, to give it a shape."""
    return all_settled([value], device, *operands)[0]


def all_settled(values: Sequence[Value], device: Device, *operands: object) -> list[Array]:
    arrays = [lazy(value, device, *operands) for value in values]
    if not thread.period.has_values:
        return arrays
    evaluate(arrays)
    if thread.period.traces:
        return [lazy(value, device, *operands) for value in values]
    return [stored(x._device.target.receive(x._value), x._device) for x in arrays]


def store_unless_tracing(*arrays: Array) -> None:
    """For an array whose work would be done twice: once for a size, and once for the result."""
    if not thread.period.traces:
        evaluate(arrays)


def check_now(arrays: Sequence[Array]) -> None:
    """Computes arrays whose failure a program may want to catch. A jitted call makes their checks even if it drops them."""
    if not is_deferring():
        evaluate(arrays)
    elif thread.period.traces and (x := arrays[0])._value.may_fail:
        # A part with no elements still has all the checks.
        thread.period.checks.append(lazy(x._value.section(0, 0, 0, 1) if x.ndim else x._value, x._device, x))


@contextmanager
def tracing(is_function: bool = False, has_values: bool = False) -> Iterator[list[Array]]:
    """Nothing is computed while stand-ins are about. Gives the list of the arrays that are used from outside."""
    outer = thread.period
    thread.period = Period(traces=True, is_function=is_function or outer.is_function)
    thread.period.can_check, thread.period.has_values = outer.can_check, has_values and outer.has_values
    thread.period.repeats, thread.period.kernel = outer.repeats, outer.kernel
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
