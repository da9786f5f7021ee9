"""Derivatives that users give, with JAX's signatures."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

from . import _core
from ._array import Array
from ._core import Value
from ._counters import Counter
from ._derivatives import Function, change_for
from ._devices import Device
from ._history import lazy, thread, tracing
from ._operands import array, device_of
from ._state import Layout


def _stopped(x: Any) -> Any:
    return (
        lazy(x._value.unary("stop_gradient"), x._device, x)._as_scalar(x._is_scalar)
        if type(x) is Array
        else x
    )


def stop_gradient(x: Any, /) -> Any:
    """The same arrays, in the same containers, as constants for any derivative."""
    layout = Layout(x)
    return layout.rebuild([_stopped(leaf) for leaf in layout.leaves])


def _without_numpy(x: Any) -> Any:
    """NumPy's arrays need tangents too, and might change before a rule is called."""
    layout = Layout(x)
    return layout.rebuild(
        [array(leaf) if isinstance(leaf, numpy.ndarray) else leaf for leaf in layout.leaves]
    )


def _is_operand(x: object) -> bool:
    """Whether it may be a stand-in that is gone by the time that a rule is called."""
    return type(x) in (Array, Counter)


class _Call:
    """One call of a function that has a rule. It keeps none of the arrays, since the rule may be given others."""

    def __init__(self, args: Sequence[Any], fixed: frozenset[int], device: Device) -> None:
        self.fixed, self.device = fixed, device
        self.layouts = [Layout(x) for x in args]
        self.leaves = [[... if _is_operand(x) else x for x in layout.leaves] for layout in self.layouts]
        self.results = Layout(None)

    def arguments(self, values: Sequence[Value], number: Callable[[Any], Any] = lambda x: x) -> list[Any]:
        """The arguments around other values. `number` gives what takes the place of each other leaf."""
        arrays: Iterator[Array] = (lazy(value, self.device) for value in values)
        return [
            layout.rebuild([next(arrays) if x is ... else number(x) for x in leaves])
            for layout, leaves in zip(self.layouts, self.leaves, strict=True)
        ]

    def split(self, args: Sequence[Any]) -> tuple[list[Any], tuple[Any, ...]]:
        """Those that are not differentiated, and the others."""
        fixed = [x for place, x in enumerate(args) if place in self.fixed]
        return fixed, tuple(x for place, x in enumerate(args) if place not in self.fixed)

    def changes(self, given: Sequence[Any], values: Sequence[Value], what: str) -> list[Value]:
        """`None` is zero."""
        zeros = (Value.constant(0, like.dtype).resize("broadcast_to", like.sizes) for like in values)
        return [
            zero if change is None else change_for(change, like, self.device, what)
            for change, like, zero in zip(given, values, zeros, strict=True)
        ]


class _Custom:
    """A function with a rule of its own. `jit` follows its attributes."""

    def __init__(self, fun: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, fun, assigned=("__name__", "__qualname__", "__doc__"), updated=())
        self.fun, self.nondiff_argnums = fun, frozenset(nondiff_argnums)
        self.rules: tuple[Function, ...] = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = f"the `{type(self).__name__}` of {getattr(self, '__name__', 'a function')}"
        if not self.rules:
            raise AttributeError(f"{name} has no rule yet; give it one with `def{type(self).__name__[-3:]}`")
        if not thread.period.traces:
            return self.fun(*args, **kwargs)
        given = enumerate(self._positional(args, kwargs))
        args = tuple(x if place in self.nondiff_argnums else _without_numpy(x) for place, x in given)
        leaves = [x for x in Layout(args).leaves if _is_operand(x)]
        call = _Call(args, self.nondiff_argnums, device_of(leaves))
        operands = [lazy(x._value, x._device, x)._value for x in map(array, leaves)]
        call.results = Layout(self.fun(*stop_gradient(args)))
        results = [array(x, call.device) for x in call.results.leaves]
        values = [lazy(x._value, x._device, x)._value for x in results]
        for layout in (*call.layouts, call.results):
            layout.forget()

        def rule(arguments: list[Value], outputs: list[Value], changes: list[Value]) -> list[Value]:
            with tracing():
                return self._apply(call, arguments, outputs, changes)

        marked = _core.with_rule(name, operands, values, isinstance(self, custom_jvp), rule)
        return call.results.rebuild(
            [lazy(value, x._device, x) for value, x in zip(marked, results, strict=True)]
        )

    def _positional(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """A rule takes every argument by its place, defaults too."""
        code = getattr(self.fun, "__code__", None)
        if not kwargs and (code is None or len(args) >= code.co_argcount):
            return args
        bound = inspect.signature(self.fun).bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs:
            raise TypeError(
                f"a function with a rule of its own cannot have keyword-only arguments: {list(bound.kwargs)}"
            )
        return bound.args

    def _apply(
        self, call: _Call, arguments: list[Value], results: list[Value], changes: list[Value]
    ) -> list[Value]:
        raise NotImplementedError


def _pair(returned: Any, what: str) -> Any:
    """The second of a pair."""
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise TypeError(f"{what} must give a pair, of the function's results and then its own")
    return returned[1]


class custom_jvp(_Custom):
    """A function whose derivative is given by `defjvp`. That must be linear in the tangents, and serves `grad` too."""

    _is_its_attributes = True
    shares: tuple[Function | None, ...] = ()

    def defjvp(self, jvp: Function) -> Function:
        """`jvp(*nondiff_args, primals, tangents)` gives the results and their tangents."""
        self.rules, self.shares = (jvp,), ()
        return jvp

    def defjvps(self, *jvps: Function | None) -> None:
        """For each argument, `jvp(tangent, result, *primals)` gives its share of the result's tangent."""
        if self.nondiff_argnums:
            raise TypeError("`defjvps` cannot be used with nondiff_argnums")
        self.rules, self.shares = (self.fun,), jvps

    def _apply(
        self, call: _Call, arguments: list[Value], results: list[Value], changes: list[Value]
    ) -> list[Value]:
        fixed, primals = call.split(call.arguments(arguments))
        _, tangents = call.split(call.arguments(changes, lambda _: 0.0))
        if self.shares:
            result = call.results.rebuild([lazy(value, call.device) for value in results])
            shares = (
                jvp(tangent, result, *primals)
                for jvp, tangent in zip(self.shares, tangents, strict=True)
                if jvp
            )
            leaves = [call.results.match(share, "a tangent") for share in shares]
            sums = [sum(terms[1:], terms[0]) for terms in zip(*leaves, strict=True)]
            return call.changes(sums or [None] * len(results), results, "a tangent")
        found = _pair(self.rules[0](*fixed, primals, tangents), "the rule of a `custom_jvp`")
        return call.changes(call.results.match(found, "the tangents"), results, "a tangent")


class custom_vjp(_Custom):
    """A function whose gradient is given by `defvjp`. If that is linear in the cotangents, it serves `jvp` too."""

    _is_its_attributes = True

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """`fwd(*args)` gives the results and what `bwd` needs. `bwd(*nondiff_args, that, cotangents)` gives a tuple with
        the cotangents of each other argument, in which `None` is zero."""
        self.rules = (fwd, bwd)

    def _apply(
        self, call: _Call, arguments: list[Value], results: list[Value], changes: list[Value]
    ) -> list[Value]:
        (fwd, bwd), args = self.rules, call.arguments(arguments)
        fixed, others = call.split(args)
        cotangents = call.results.rebuild([lazy(value, call.device) for value in changes])
        found = bwd(*fixed, _pair(fwd(*args), "the `fwd` of a `custom_vjp`"), cotangents)
        if not isinstance(found, tuple | list) or len(found) != len(others):
            raise TypeError(
                f"the `bwd` of a `custom_vjp` must give a tuple of {len(others)}, one for each argument"
            )
        remaining, given = iter(found), list[Any]()
        for place, (layout, leaves) in enumerate(zip(call.layouts, call.leaves, strict=True)):
            own = None if place in call.fixed else next(remaining)
            parts = [None] * len(leaves) if own is None else layout.match(own, "the cotangents")
            given += [part for part, leaf in zip(parts, leaves, strict=True) if leaf is ...]
        return call.changes(given, arguments, "a cotangent")
