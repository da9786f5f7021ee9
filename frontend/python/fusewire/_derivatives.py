"""Derivatives, with JAX's signatures. Arguments and results are containers of arrays, as in `_state`.

Each transformation gives a `functools.partial`, through which `jit` can follow the function.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from . import _core
from ._array import Array
from ._core import Value, is_deferring
from ._dtypes import INEXACT
from ._history import copy, differentiating, evaluate, lazy, taken, tracing
from ._operands import array, device_of, is_scalar, to_value
from ._state import Layout

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def transformed(call: Function, fun: Function, *options: object) -> Function:
    """What calls `call(fun, options, ...)`, under the name of `fun`."""
    if not callable(fun):
        raise TypeError(f"expected a function, not {type(fun).__name__}")
    return functools.update_wrapper(functools.partial(call, fun, options), fun, updated=())


def own_copy(x: Any) -> Any:
    """A function that is transformed may assign to its arguments, and the caller does not see that."""
    return copy(x) if type(x) is Array else x


def change_for(given: Any, like: Value, device: Any, what: str) -> Value:
    """A tangent or a cotangent in its value's type. That of an integer is ignored, so it may be anything."""
    if like.dtype.kind not in INEXACT:
        return like
    if is_scalar(given) and not hasattr(given, "dtype"):
        return to_value(given, like.dtype)
    x = array(given, device)
    if x.dtype.kind == "c" and like.dtype.kind != "c":
        raise TypeError(f"{what} of an array of {like.dtype} cannot be complex")
    return lazy(x._value.cast(like.dtype), device, x)._value


class Recorded:
    """One call of a function, and its derivative by the arguments in `primals`."""

    made: list[Array]

    def __init__(self, name: str, fun: Function, primals: Any, *, has_aux: bool, is_forward: bool) -> None:
        self.name, self.arguments = name, Layout(primals)
        self.device = device_of(self.arguments.leaves)
        self.inputs = [array(x, self.device) for x in self.arguments.leaves]
        for x in self.inputs:
            if x.dtype.kind not in INEXACT:
                raise TypeError(f"{name} differentiates by floats and complex numbers, not by {x.dtype}")
        with tracing(has_values=True) as captured, differentiating(True):
            recording = _core.Recording([lazy(x._value, self.device, x)._value for x in self.inputs])
            try:
                watched = zip(recording.arguments, self.inputs, strict=True)
                given = [lazy(value, x._device)._as_scalar(x._is_scalar) for value, x in watched]
                outputs, others = self._outputs(fun(self.arguments.rebuild(given)), has_aux)
                self.derivative = recording.finish(outputs, others, is_forward)
            finally:
                recording.close()
        self.device = device_of([*captured, *self.made], self.device)
        # Only the devices and the scopes of these matter, to `lazy`.
        self.operands, self.made = captured, []
        self.outputs = self.derivative.values[: len(outputs)]

    def _outputs(self, returned: Any, has_aux: bool) -> tuple[list[Value], list[Value]]:
        if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise TypeError(
                f"with has_aux, the function of {self.name} must give a pair of its result and the rest"
            )
        self.results, self.aux = map(Layout, returned if has_aux else (returned, None))
        results = [array(x, self.device) for x in self.results.leaves]
        self.made = [*results, *(x for x in self.aux.leaves if type(x) is Array)]
        values = [taken(x) for x in self.made]
        return values[: len(results)], values[len(results) :]

    def arrays(self, *groups: Iterable[Value], operands: Sequence[object] = ()) -> list[list[Array]]:
        """They share much of their work, so outside traced code several are computed together, at once."""
        lists = [[lazy(x, self.device, *self.operands, *operands) for x in group] for group in groups]
        together = [x for group in lists for x in group]
        if len(together) > 1 and not is_deferring():
            evaluate(together)
        return lists

    def others(self, values: Sequence[Value] | None = None) -> Sequence[Value]:
        return (self.derivative.values if values is None else values)[len(self.outputs) :]

    def with_aux(self, arrays: Iterable[Array]) -> Any:
        fresh = iter(arrays)
        return self.aux.rebuild([next(fresh) if type(x) is Array else x for x in self.aux.leaves])

    def require_kinds(
        self, holomorphic: bool, *, real_inputs: bool = False, real_outputs: bool = False
    ) -> None:
        for values, what, must_be_real in (
            (self.inputs, "arguments", real_inputs),
            (self.outputs, "results", real_outputs),
        ):
            for dtype in (x.dtype for x in values):
                if holomorphic and dtype.kind != "c":
                    raise TypeError(f"with holomorphic=True, {self.name} needs complex {what}, not {dtype}")
                if must_be_real and not holomorphic and (dtype.kind == "c" or dtype.kind not in INEXACT):
                    advice = "; pass holomorphic=True if the function is, or use `vjp` or `jvp`"
                    raise TypeError(
                        f"{self.name} needs real floats as {what}, not {dtype}{advice * (dtype.kind == 'c')}"
                    )


class Chosen(NamedTuple):
    """The arguments of a call that it is differentiated by, and the call as a function of those."""

    primals: Any
    call: Function


def _places(argnums: Argnums) -> int | tuple[int, ...]:
    return tuple(map(operator.index, argnums)) if isinstance(argnums, Sequence) else operator.index(argnums)


def _chosen(
    fun: Function, argnums: int | tuple[int, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Chosen:
    is_one = not isinstance(argnums, tuple)
    given = argnums if isinstance(argnums, tuple) else (argnums,)
    if not all(-len(args) <= place < len(args) for place in given):
        raise TypeError(
            f"argnums={argnums} needs more positional arguments than the {len(args)} that were given"
        )
    places = [place % len(args) for place in given]
    if len(set(places)) < len(places):
        raise ValueError(f"argnums={argnums} names an argument twice")

    def call(primals: Any) -> Any:
        replaced = dict(zip(places, [primals] if is_one else primals, strict=True))
        return fun(
            *(replaced[place] if place in replaced else own_copy(x) for place, x in enumerate(args)), **kwargs
        )

    return Chosen(args[places[0]] if is_one else tuple(args[place] for place in places), call)


def _gradient(fun: Function, options: tuple[Any, ...], /, *args: Any, **kwargs: Any) -> Any:
    name, argnums, has_aux, holomorphic = options
    primals, call = _chosen(fun, argnums, args, kwargs)
    recorded = Recorded(name, call, primals, has_aux=has_aux, is_forward=False)
    if not recorded.results.is_leaf or recorded.outputs[0].ndim:
        given = "a container" if recorded.outputs else "a result with no array"
        if recorded.results.is_leaf:
            given = f"an array of shape {tuple(recorded.outputs[0].sizes)}"
        advice = "sum it, take a Jacobian, or pass has_aux=True"
        raise TypeError(f"{name} needs a function that gives one number, not {given}; {advice}")
    recorded.require_kinds(holomorphic, real_outputs=True)
    wanted = recorded.outputs if name == "value_and_grad" else []
    values, slopes, others = recorded.arrays(wanted, recorded.derivative.gradient(), recorded.others())
    gradient, aux = recorded.arguments.rebuild(slopes), recorded.with_aux(others)
    if values:
        return ((values[0], aux) if has_aux else values[0]), gradient
    return (gradient, aux) if has_aux else gradient


def grad(fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False) -> Function:
    """A function that gives the derivative of `fun`, which gives one number, by its arguments at `argnums`.

    The gradient has the containers, shapes and types of those arguments. With `has_aux`, `fun` gives a pair of that
    number and anything else, and this gives the gradient and the same.
    """
    return transformed(_gradient, fun, "grad", _places(argnums), has_aux, holomorphic)


def value_and_grad(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """As `grad`, but it gives what `fun` does and then the gradient, from the same work."""
    return transformed(_gradient, fun, "value_and_grad", _places(argnums), has_aux, holomorphic)


def jvp(
    fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)`, and how fast that changes as they change at the rate of `tangents`."""
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError(
            "the primals and the tangents of jvp must be tuples or lists, with one for each argument"
        )
    recorded = Recorded("jvp", lambda given: fun(*given), primals, has_aux=has_aux, is_forward=True)
    given = recorded.arguments.match(tangents, "the tangents")
    with tracing() as captured:
        pairs = zip(given, recorded.inputs, strict=True)
        changes = [change_for(change, x._value, recorded.device, "a tangent") for change, x in pairs]
        values, found = recorded.derivative.push(changes)
    results, rates, others = recorded.arrays(
        values[: len(found)], found, recorded.others(values), operands=captured
    )
    pair = recorded.results.rebuild(results), recorded.results.rebuild(rates)
    return (*pair, recorded.with_aux(others)) if has_aux else pair


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and a function that takes cotangents like that to a tuple of cotangents like the primals."""
    recorded = Recorded("vjp", lambda given: fun(*given), primals, has_aux=has_aux, is_forward=False)

    def pull(cotangents: Any, /) -> Any:
        pairs = zip(recorded.results.match(cotangents, "the cotangents"), recorded.outputs, strict=True)
        with tracing() as captured:
            changes = [change_for(change, x, recorded.device, "a cotangent") for change, x in pairs]
            found = recorded.derivative.pull(changes)
        return recorded.arguments.rebuild(recorded.arrays(found, operands=captured)[0])

    results, others = recorded.arrays(recorded.outputs, recorded.others())
    pair = recorded.results.rebuild(results), pull
    return (*pair, recorded.with_aux(others)) if has_aux else pair


def _jacobian(fun: Function, options: tuple[Any, ...], /, *args: Any, **kwargs: Any) -> Any:
    name, argnums, has_aux, holomorphic = options
    (primals, call), is_forward = _chosen(fun, argnums, args, kwargs), name == "jacfwd"
    recorded = Recorded(name, call, primals, has_aux=has_aux, is_forward=is_forward)
    recorded.require_kinds(holomorphic, real_inputs=is_forward, real_outputs=not is_forward)
    *rows, others = recorded.arrays(*recorded.derivative.jacobian(), recorded.others())
    blocks = recorded.results.rebuild([recorded.arguments.rebuild(row) for row in rows])
    return (blocks, recorded.with_aux(others)) if has_aux else blocks


def jacfwd(fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False) -> Function:
    """A function that gives the derivative of each element of the results by each element of the arguments.

    Each array of the results becomes containers like the arguments, of blocks that have its axes and then theirs. The work
    goes by the number of elements in the arguments.
    """
    return transformed(_jacobian, fun, "jacfwd", _places(argnums), has_aux, holomorphic)


def jacrev(fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False) -> Function:
    """As `jacfwd`, with work that goes by the number of elements in the results."""
    return transformed(_jacobian, fun, "jacrev", _places(argnums), has_aux, holomorphic)


def hessian(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """A function that gives the second derivatives: `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
