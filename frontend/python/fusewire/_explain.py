"""Shows how lazy arrays, or the call of a function, are computed, and where the time goes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from . import _core
from ._array import Array
from ._core import Value
from ._devices import Device
from ._extras import arrays_in
from ._jit.inputs import Changes
from ._jit.trace import trace
from ._looks import looks
from ._operands import array, device_of

ALREADY_COMPUTED = """These arrays have been computed already, as small ones on a CPU are at once.
To see their kernels, make them within `with fusewire.deferred():`.

"""


class Timing(NamedTuple):
    """What one kernel took. `kernel` is its title in `explain`."""

    kernel: str
    launches: int
    seconds: float


def _call(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Device, list[Value]]:
    """What `jit` would compute for a call. A trace changes nothing that the program can see."""
    traced = trace(function, args, kwargs, Changes())
    if traced.call is None:
        name = getattr(function, "__qualname__", "the function")
        raise ValueError(f"{name} is not compiled as a whole, since {traced.refusal}")
    compiled, device, parameters = traced.call
    arguments = [
        array(x, device)._value
        if dtype is None or isinstance(x, Array | numpy.ndarray)
        else Value.literal(x, dtype)
        for x, (_, dtype) in zip(parameters, compiled.parameters, strict=True)
    ]
    return device, compiled.apply(arguments)


def _work(given: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Device, list[Value]]:
    looks.count += 1
    if given and callable(given[0]):
        return _call(given[0], given[1:], kwargs)
    if kwargs:
        raise TypeError("only a function takes keyword arguments")
    arrays = arrays_in(given)
    return device_of(arrays), [x._value for x in arrays]


def explain(*given: Any, **kwargs: Any) -> str:
    """How some lazy arrays would be computed, or with `explain(f, *args)` a call of a function under `jit`.

    It starts with a summary of the kernels. Then come the graph around each pass, refused fusions, kernels and code.
    """
    device, values = _work(given, kwargs)
    is_computed = bool(given) and not callable(given[0]) and not any(x._is_lazy for x in arrays_in(given))
    return (ALREADY_COMPUTED if is_computed else "") + device.target.explain(values)


def profile(*given: Any, **kwargs: Any) -> list[Timing]:
    """Runs what `explain` describes, waiting for each kernel in turn, and tells how long each took.

    Compiling is not counted. The results are not kept, and a function's assignments are not made.
    """
    device, values = _work(given, kwargs)
    return [Timing(*timing) for timing in _core.profile(device.target, values)]
