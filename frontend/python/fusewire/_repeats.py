"""Small work that has no native loop, such as a transform or a factorisation, in a loop that repeats it.

Building and looking up its graph would cost many times the work. So the graph is traced once, and then only called.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from ._array import Array
from ._core import Function, Value, is_deferring
from ._history import evaluate, stored
from ._operands import device_of

# Work that is seen this often is traced.
REPEATS = 3
MAX_KNOWN = 256

_known: dict[Hashable, Function | int] = {}


def repeated(
    name: Hashable, arrays: Sequence[Array], build: Callable[[list[Value]], Sequence[Value]]
) -> list[Array] | None:
    """The stored results, or `None` if the caller should build them. `name` must decide what `build` does."""
    key = [name]
    for x in arrays:
        if not (x._is_small and x.ndim):
            return None
        key.append(x._signature)
    if is_deferring():
        return None
    known = _known.get(whole := tuple(key), 1)
    if isinstance(known, int) and known < REPEATS:
        if len(_known) >= MAX_KNOWN:
            _known.clear()
        _known[whole] = known + 1
        return None
    if any(x._is_lazy for x in arrays):
        evaluate(arrays)
    values, device = [x._value for x in arrays], device_of(arrays)
    try:
        if isinstance(known, int):
            known = _known[whole] = Function(values, build)
        return [stored(result, device) for result in known.call(device.target, values)]
    except (ValueError, TypeError):
        # Its message would name the line that was traced.
        return None
