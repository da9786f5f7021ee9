"""Derivatives that users give, with JAX's signatures."""

from __future__ import annotations

import dis
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

from . import _core
from ._array import Array
from ._core import Value
from ._counters import Counter
from ._derivatives import Function, change_for, jvp, own_copy
from ._dtypes import INEXACT
from ._history import differentiating, lazy, taken, thread, tracing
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


def _as_it_is_now(function: Any) -> Any:
    """A closure whose variables keep their present values, as those of a loop around its definition would not.

    It still shares those that it assigns to itself, and those that have no value yet.
    """
    if not isinstance(function, types.FunctionType) or not function.__closure__:
        return function
    code = function.__code__
    assigned = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_DEREF"}
    cells = tuple(
        cell if name in assigned or cell == types.CellType() else types.CellType(cell.cell_contents)
        for name, cell in zip(code.co_freevars, function.__closure__, strict=True)
    )
    twin = types.FunctionType(code, function.__globals__, None, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


class _Slots:
    """Containers with gaps where their arrays were, since a rule may be given others."""

    def __init__(self, state: Any) -> None:
        self.layout = Layout(state)
        self.leaves = [... if _is_operand(x) else x for x in self.layout.leaves]
        self.layout.forget()

    def around(self, arrays: Iterator[Array], number: Callable[[Any], Any] = lambda x: x) -> Any:
        """`number` gives what takes the place of each other leaf."""
        return self.layout.rebuild([next(arrays) if x is ... else number(x) for x in self.leaves])


def _operands(state: Any) -> list[Array]:
    return [array(x) for x in Layout(state).leaves if _is_operand(x)]


class _Call:
    """One call of a function that has a rule."""

    def __init__(self, args: Sequence[Any], fixed: frozenset[int], rules: Sequence[Any]) -> None:
        self.fixed, self.device = fixed, device_of(_operands(args))
        self.slots, self.rules = [_Slots(x) for x in args], [_as_it_is_now(rule) for rule in rules]
        self.results = Layout(None)
        # What `fwd` gave, if it has been called. Its arrays follow the arguments'.
        self.residuals: _Slots | None = None

    def arrays(self, values: Sequence[Value]) -> Iterator[Array]:
        return (lazy(value, self.device) for value in values)

    def arguments(self, arrays: Iterator[Array], number: Callable[[Any], Any] = lambda x: x) -> list[Any]:
        return [slots.around(arrays, number) for slots in self.slots]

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


def _traced(rule: Callable[..., list[Value]]) -> Callable[..., list[Value]]:
    def call(arguments: list[Value], results: list[Value], changes: list[Value]) -> list[Value]:
        with tracing():
            return rule(arguments, results, changes)

    return call


class _Custom:
    """A function with a rule of its own. `jit` follows its attributes."""

    definer: str

    def __init__(self, fun: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, fun, assigned=("__name__", "__qualname__", "__doc__"), updated=())
        self.fun, self.nondiff_argnums = fun, frozenset(nondiff_argnums)
        self.rules: tuple[Function | None, ...] = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = f"the `{type(self).__name__}` of {getattr(self, '__name__', 'a function')}"
        if not self.rules:
            raise AttributeError(f"{name} has no rule yet; give it one with `{self.definer}`")
        if not thread.period.traces:
            return self.fun(*map(own_copy, args), **{key: own_copy(x) for key, x in kwargs.items()})
        given = enumerate(self._positional(args, kwargs))
        args = tuple(x if place in self.nondiff_argnums else _without_numpy(x) for place, x in given)
        call, operands = _Call(args, self.nondiff_argnums, self.rules), [taken(x) for x in _operands(args)]
        returned, residuals = self._run(name, call, stop_gradient(args), operands)
        call.results = Layout(returned)
        results = [array(x, call.device) for x in call.results.leaves]
        call.results.forget()
        rule = _traced(functools.partial(self._apply, call))
        marked = _core.with_rule(
            name, operands, [taken(x) for x in results], residuals, isinstance(self, custom_jvp), rule
        )
        return call.results.rebuild(
            [lazy(value, x._device, x) for value, x in zip(marked, results, strict=True)]
        )

    def _run(
        self, name: str, call: _Call, args: Sequence[Any], operands: list[Value]
    ) -> tuple[Any, list[Value]]:
        """The results, and the residuals that the rule is to get."""
        return self.fun(*args), []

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
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise TypeError(f"{what} must give a pair, of the function's results and then its own")
    return returned


class custom_jvp(_Custom):
    """A function whose derivative is given by `defjvp`. That must be linear in the tangents, and serves `grad` too."""

    _is_its_attributes = True
    definer = "defjvp"
    has_shares = False

    def defjvp(self, jvp: Function) -> Function:
        """`jvp(*nondiff_args, primals, tangents)` gives the results and their tangents."""
        self.rules, self.has_shares = (jvp,), False
        return jvp

    def defjvps(self, *jvps: Function | None) -> None:
        """For each argument, `jvp(tangent, result, *primals)` gives its share of the result's tangent."""
        if self.nondiff_argnums:
            raise TypeError("`defjvps` cannot be used with nondiff_argnums")
        self.rules, self.has_shares = jvps, True

    def _apply(
        self, call: _Call, arguments: list[Value], results: list[Value], changes: list[Value]
    ) -> list[Value]:
        fixed, primals = call.split(call.arguments(call.arrays(arguments)))
        _, tangents = call.split(call.arguments(call.arrays(changes), lambda _: 0.0))
        if self.has_shares:
            result = call.results.rebuild([lazy(value, call.device) for value in results])
            shares = (
                share(tangent, result, *primals)
                for share, tangent in zip(call.rules, tangents, strict=True)
                if share
            )
            leaves = [call.results.match(share, "a tangent") for share in shares]
            sums = [sum(terms[1:], terms[0]) for terms in zip(*leaves, strict=True)]
            return call.changes(sums or [None] * len(results), results, "a tangent")
        _, found = _pair(call.rules[0](*fixed, primals, tangents), "the rule of a `custom_jvp`")
        return call.changes(call.results.match(found, "the tangents"), results, "a tangent")


class custom_vjp(_Custom):
    """A function whose gradient is given by `defvjp`. If that is linear in the cotangents, it serves `jvp` too."""

    _is_its_attributes = True
    definer = "defvjp"

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """`fwd(*args)` gives the results and what `bwd` needs. `bwd(*nondiff_args, that, cotangents)` gives a tuple with
        the cotangents of each other argument, in which `None` is zero."""
        self.rules = (fwd, bwd)

    def _forward(self, call: _Call, args: Sequence[Any]) -> Any:
        # `fwd` often calls this very function, which must then be a plain call.
        with differentiating(False):
            return _pair(call.rules[0](*args), "the `fwd` of a `custom_vjp`")

    def _run(
        self, name: str, call: _Call, args: Sequence[Any], operands: list[Value]
    ) -> tuple[Any, list[Value]]:
        """Under a derivative `fwd` is called now, so that the results and `bwd` see the same residuals."""
        if not thread.is_differentiating:
            return super()._run(name, call, args, operands)
        returned, residuals = self._forward(call, args)
        call.residuals = _Slots(residuals)
        rule = _traced(functools.partial(self._rates_of_residuals, call))
        return returned, _core.with_rule(
            name, operands, [taken(x) for x in _operands(residuals)], [], True, rule
        )

    def _rates_of_residuals(
        self, call: _Call, arguments: list[Value], residuals: list[Value], changes: list[Value]
    ) -> list[Value]:
        """Only a second derivative needs these."""
        moving = [place for place, value in enumerate(arguments) if value.dtype.kind in INEXACT]

        def again(*moved: Array) -> list[Array]:
            arrays = dict(enumerate(call.arrays(arguments))) | dict(zip(moving, moved, strict=True))
            return _operands(self._forward(call, call.arguments(iter(arrays.values())))[1])

        primals, tangents = (
            [*call.arrays([values[place] for place in moving])] for values in (arguments, changes)
        )
        return call.changes(jvp(again, primals, tangents)[1], residuals, "a tangent")

    def _apply(
        self, call: _Call, arguments: list[Value], results: list[Value], changes: list[Value]
    ) -> list[Value]:
        arrays = call.arrays(arguments)
        args = call.arguments(arrays)
        residuals = call.residuals.around(arrays) if call.residuals else self._forward(call, args)[1]
        fixed, others = call.split(args)
        found = call.rules[1](*fixed, residuals, call.results.rebuild([*call.arrays(changes)]))
        if not isinstance(found, tuple | list) or len(found) != len(others):
            raise TypeError(
                f"the `bwd` of a `custom_vjp` must give a tuple of {len(others)}, one for each argument"
            )
        remaining, given = iter(found), list[Any]()
        for place, slots in enumerate(call.slots):
            own = None if place in call.fixed else next(remaining)
            parts = [None] * len(slots.leaves) if own is None else slots.layout.match(own, "the cotangents")
            given += [part for part, leaf in zip(parts, slots.leaves, strict=True) if leaf is ...]
        return call.changes(given + [None] * (len(arguments) - len(given)), arguments, "a cotangent")
