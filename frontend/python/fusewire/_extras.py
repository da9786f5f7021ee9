"""What Fusewire has beyond the standard: edge rules, scatters, filters, and evaluation."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy

from . import _core
from ._array import Array
from ._core import Value
from ._counters import narrowest
from ._devices import Device, find
from ._dtypes import DTypeLike, int64, to_dtype
from ._elementwise import add
from ._history import evaluate, lazy, thread
from ._loops import Traced
from ._manipulation import shifted
from ._numbers import plain
from ._operands import (
    Operand,
    array,
    as_tuple,
    device_of,
    is_scalar,
    operand,
    to_counts,
    to_distance,
    to_value,
)

# What a read outside an array gives: the nearest element, a repeat of the array, its reflection, or a number.
Edge: TypeAlias = Literal["clamp", "wrap", "mirror"] | complex
Indices: TypeAlias = Operand | tuple[Operand, ...]


def shift(x: Array, offsets: int | Sequence[int], /, *, edge: Edge = "clamp") -> Array:
    """The array moved so that `result[i] = x[i + offsets]`, with an offset for each axis."""
    x = array(x)
    return lazy(shifted(x._value, list(map(to_distance, as_tuple(offsets))), edge), x._device, x)


def pad(x: Array, widths: int | Sequence[tuple[int, int]], /, *, edge: Edge = 0, **numpys: Any) -> Array:
    """The array with more elements at its ends: one number for all, or a pair for each axis.

    In place of `edge` it takes NumPy's `mode` and that mode's options, which libraries such as xarray pass.
    """
    x = array(x)
    if numpys:
        from . import numpy as namespace

        if edge != 0:
            raise TypeError(
                f"pad takes `edge` or NumPy's options, but not both, as with `{next(iter(numpys))}`"
            )
        return namespace.pad(x, widths, **numpys)
    pairs = (
        [to_counts(pair, "a width") for pair in widths]
        if isinstance(widths, Sequence)
        else [to_counts((widths,) * 2, "a width")] * x.ndim
    )
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"the widths are one number, or a pair for each axis, not {widths}")
    return lazy(x._value.pad([pair[0] for pair in pairs], [pair[1] for pair in pairs], edge), x._device, x)


def _indices(indices: Indices, device: Device) -> list[Array]:
    arrays = [
        array(narrowest(each), device) for each in (indices if isinstance(indices, tuple) else (indices,))
    ]
    if any(each.dtype.kind not in "iu" for each in arrays):
        raise TypeError("the indices must be integers")
    return arrays


def gather(x: Array, indices: Indices, /, *, edge: Edge = "clamp") -> Array:
    """The elements at an array of indices for each axis. Unlike indexing, it has nothing to check."""
    x = array(x)
    picks = _indices(indices, x._device)
    return lazy(x._value.gather([each._value for each in picks], edge), x._device, x, *picks)


def _scattered(
    how: Callable[[Value, list[Value], Value], Value], x: Array, indices: Indices, values: Operand
) -> Array:
    x = array(x)
    device = device_of((x, values))
    picks, updates = _indices(indices, device), values if is_scalar(values) else operand(values, device)
    result = how(x._value, [each._value for each in picks], to_value(updates, x.dtype))
    return lazy(result, device, x, updates, *picks)


def scatter(x: Array, indices: Indices, values: Operand, /) -> Array:
    """`x` with values written at indices as for `gather`. Those out of range are dropped, and the last one wins."""
    return _scattered(Value.scatter, x, indices, values)


def scatter_add(x: Array, indices: Indices, values: Operand, /) -> Array:
    """As `scatter`, but the values are added. On a GPU the order of float additions may vary."""
    return _scattered(Value.scatter_add, x, indices, values)


def histogram(
    indices: Indices,
    shape: int | Sequence[int],
    /,
    values: Operand | None = None,
    *,
    identity: complex = 0,
    combine: Callable[[Array, Array], Array] = add,
) -> Array:
    """How many of the indices, which are as for `scatter`, name each element of a shape.

    With `values`, each element instead combines those that are sent to it. The combiner is as for `reduce`,
    and must commute.
    """
    device = device_of((*(indices if isinstance(indices, tuple) else (indices,)), values))
    picks, extents = _indices(indices, device), to_counts(shape)
    places, is_sum = [each._value for each in picks], combine is add and identity == 0
    if values is None and is_sum and len(picks) == len(extents) == 1 and (places[0].elements or 0) < 2**32:
        return lazy(places[0].bincount(extents[0]).cast(int64), device, *picks)
    given = Traced(array(1 if values is None else values, device), *picks)
    neutral, updates = given.flatten(identity, "the identity")[0], given.values[0]
    if is_sum and updates.dtype.kind != "b":
        return lazy(
            neutral.resize("broadcast_to", extents).scatter_add(places, updates), device, *given.operands
        )
    result: Array = given.run(
        lambda: _core.histogram(extents, places, updates, neutral, given.combiner(combine))
    )
    return result


def _setting(value: Any) -> Any:
    """A setting is compiled into the filter, so traced code looks at it."""
    return value.item() if isinstance(value, Array | numpy.generic) else plain(value)


def apply_filter(
    source: str | os.PathLike[str],
    image: Array | None = None,
    /,
    *,
    settings: Mapping[str, float] | None = None,
    edge: Literal["clamp", "wrap", "mirror", "zero"] = "clamp",
    shape: tuple[int, int] | None = None,
    dtype: DTypeLike | None = None,
    repeat: int = 1,
    device: str | None = None,
) -> Array:
    """Applies an expression of the filter language, a shipped filter by its name, or the filter at a `Path`.

    An image is (height, width, 3 or 4) of uint8, uint16 or float32. `shape` is the result's height and width,
    which is needed when there is no image. `settings` gives values to the filter's names.
    """
    if isinstance(source, str):
        text = dict(_core.shipped_filters()).get(source, source)
    else:
        with open(os.fspath(source), "rb") as saved:
            text = _core.decode_filter(saved.read())
    if repeat < 1 or (repeat > 1 and thread.period.traces):
        raise ValueError(
            f"a filter cannot be repeated {repeat} times{' in traced code' if repeat > 1 else ''}"
        )
    size = None if shape is None else to_counts(shape)
    if size is not None and len(size) != 2:
        raise ValueError(f"a filter's shape is a height and a width, not {shape}")
    if not isinstance(edge, str):
        raise TypeError(f"a filter's edge is 'clamp', 'wrap', 'mirror' or 'zero', not {edge!r}")
    home = device_of([image]) if device is None else find(device)
    picture = None if image is None else array(image, home)
    request = {
        "source": text,
        "settings": [(name, _setting(value)) for name, value in (settings or {}).items()],
        "edge": edge,
        "shape": size,
        "dtype": None if dtype is None else to_dtype(dtype),
        "repeat": operator.index(repeat),
    }
    return lazy(
        _core.apply_filter(home.target, None if picture is None else picture._value, request), home, picture
    )


def arrays_in(nested: Sequence[Any]) -> list[Array]:
    groups = (list(item.values()) if isinstance(item, Mapping) else item for item in nested)
    return [
        x
        for group in groups
        for x in (arrays_in(group) if isinstance(group, tuple | list) else [array(group)])
    ]


def eval(*arrays: Array | Sequence[Array]) -> None:
    """Computes some arrays together, keeps the results in them, and waits for their devices."""
    wanted = arrays_in(arrays)
    evaluate(wanted)
    for target in {x._device.target for x in wanted}:
        target.finish()
