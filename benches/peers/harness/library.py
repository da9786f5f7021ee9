"""What a program sees of the library that runs it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Array = Any
Arrays = Sequence[Array]
Shape = tuple[int, ...]


class Library(NamedTuple):
    """A namespace, and the operations that the libraries spell differently."""

    xp: Any
    arange: Callable[[int], Array]
    zeros: Callable[[Shape, Any], Array]
    astype: Callable[[Array, Any], Array]
    # The result is no view: it is laid out in its new order.
    permute: Callable[[Array, Shape], Array]
    # `roll(x, shift, axis)`, with a number or a tuple for both.
    roll: Callable[[Array, Any, Any], Array]
    # Puts one zero on each side of a matrix.
    pad: Callable[[Array], Array]
    erf: Callable[[Array], Array]
    # `max(x, axis)`
    max: Callable[[Array, int], Array]
    # These four work along the last axis. `smallest(x, count)` gives values in order, and their indices.
    logsumexp: Callable[[Array], Array]
    softmax: Callable[[Array], Array]
    log_softmax: Callable[[Array], Array]
    smallest: Callable[[Array, int], Arrays]
    # These two take a vector. The distinct values are in order.
    nonzero: Callable[[Array], Array]
    unique: Callable[[Array], Array]
    # These two give the array with a value put or added at an index. They may change the array itself.
    set_at: Callable[[Array, Any, Any], Array]
    add_at: Callable[[Array, Any, Array], Array]
    # `add_rows(table, indices, rows)` gives a new table. An index may be repeated.
    add_rows: Callable[[Array, Array, Array], Array]
    # `repeat(trips, step, state)` gives the last `state = step(state)`.
    repeat: Callable[[int, Callable[[Any], Any], Any], Any]
    # `scan(step, state, inputs, shape)` stacks the outputs, of that shape, of `state, output = step(state, input)`.
    scan: Callable[..., Array]
