"""Small work that has no native loop, such as a transform or a factorisation, in a loop that repeats it.

Building and looking up its graph would cost many times the work. So the graph is traced once, and then only called.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

from ._array import Array
from ._core import SMALL, Function, Value, is_deferring
from ._devices import Device
from ._history import evaluate, lazy, stored

Build: TypeAlias = Callable[[list[Value]], Sequence[Value]]

# Work is traced once it has been built this often.
REPEATS = 3
MAX_KNOWN = 512

_known: dict[Hashable, Function | int] = {}


def applied(name: Hashable, arrays: Sequence[Array], device: Device, build: Build) -> list[Array]:
    """The arrays for what `build` makes of some arrays' values. Their types and shapes, and `name`, must decide that."""
    key = _key(name, arrays) if device.name == "cpu" else None
    known = _known.get(key, 0)
    if known == REPEATS or isinstance(known, Function):
        try:
            return [stored(result, device) for result in _called(key, known, arrays, device, build)]
        except (ValueError, TypeError):
            # Its message would name the line that was traced, so the failure is left to the graph below.
            pass
    values = build([x._value for x in arrays])
    if key and isinstance(known, int) and all((value.elements or 0) <= SMALL for value in values):
        if len(_known) >= MAX_KNOWN:
            _known.clear()
        _known[key] = known + 1
    return [lazy(value, device, *arrays) for value in values]


def applied_to(name: Hashable, arrays: Sequence[Array], build: Callable[..., Value]) -> Array:
    """As `applied`, for one result of arrays that are on one device. `build` gets each value as an argument."""
    return applied(name, arrays, arrays[0]._device, lambda values: [build(*values)])[0]


def _key(name: Hashable, arrays: Sequence[Array]) -> Hashable:
    key = [name]
    for x in arrays:
        if not x._is_small:
            return None
        key.append(x._signature)
    return None if is_deferring() else tuple(key)


def _called(
    key: Hashable, known: Function | int, arrays: Sequence[Array], device: Device, build: Build
) -> list[Value]:
    values = [x._stored or _computed(x) for x in arrays]
    if isinstance(known, int):
        known = _known[key] = Function(values, build)
    return known.call(device.target, values)


def _computed(x: Array) -> Value:
    evaluate([x])
    return x._stored or x._value
