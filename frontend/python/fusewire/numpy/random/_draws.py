"""Takes numbers from a generator's stream.

A generator's state is a seed and a position, and each element that is drawn takes the next position. An element depends
only on those and on its distribution, so it is the same whether it is computed alone, in a block, lazily or under `jit`.

On `cpu`, small draws are computed at once by kernels that are traced once. Those whose parameters keep recurring are
cut from a block that one launch made. A single number is Python's own, as in NumPy, and always comes of such a block.
"""

from __future__ import annotations

import functools
import math
from typing import Any, TypeAlias

import numpy

from ... import _core
from ..._array import Array
from ..._core import SMALL, Function, Value, is_deferring
from ..._devices import Device, find
from ..._dtypes import DType, float64, int64, uint64
from ..._history import computed, lazy, stored, thread
from ..._numbers import Number, computed_twice
from ..._operands import array, device_of, to_counts, to_value
from ..._random import to_words
from ..._views import broadcast_shapes

# The seed as a signed 64-bit integer, the next position, and how many generators have been spawned.
State: TypeAlias = list[int]
Shape: TypeAlias = tuple[int, ...]
Size: TypeAlias = Any
# A type, or `float` or `int` for the device's default one.
Kind: TypeAlias = DType | type

MIN_BLOCK, MAX_BLOCK, MAX_BLOCKS = 8, 2048, 256
# These take their own way for each shape, where the others' kernels serve all.
SHAPED = ("distinct", "multinomial")
ANY_WORD = (0, 2**64 - 1)

# By distribution, seed and parameters: the first position, the one past the last, and the elements.
_blocks: dict[tuple[Any, ...], tuple[int, int, Any]] = {}


def _dtype(kind: Kind) -> Any:
    return float64 if kind is float else int64 if kind is int else kind


def _parameter_type(parameter: Any, dtype: DType) -> DType:
    """Integers have the result's type. So do floats, unless the result is a count."""
    is_float = parameter.dtype.kind == "f" if type(parameter) is Array else isinstance(parameter, float)
    return float64 if is_float and dtype.kind != "f" else dtype


@functools.lru_cache(maxsize=256)
def _traced(
    name: str, dtype: DType, shape: Shape, parameters: tuple[tuple[DType, Shape | None], ...]
) -> Function:
    """A function of the seed, the position, the extents and the parameters, which are numbers if they have no shape."""

    def body(given: list[Any]) -> list[Value]:
        seed, position, *rest = given
        extents, values = rest[: len(shape)], rest[len(shape) :]
        return [_core.random(name, seed.words(), [], extents, dtype, values, position.words())]

    examples = [
        (1, own) if extents is None else Value.constant(1, own).resize("broadcast_to", extents)
        for own, extents in parameters
    ]
    return Function([(0, int64), (0, int64), *shape, *examples], body)


def _example(name: str, shape: Shape) -> Shape:
    return shape if name in SHAPED else tuple([1 if extent == 1 else 2 for extent in shape])


def _at_once(
    name: str, kind: Kind, seed: int, position: int, shape: Shape, parameters: tuple[Any, ...], device: Device
) -> Array:
    dtype, forms = _dtype(kind), []
    given: list[Any] = [seed, position, *shape]
    for parameter in parameters:
        own = _parameter_type(parameter, dtype)
        is_array = type(parameter) is Array
        forms.append((own, _example(name, parameter.shape) if is_array else None))
        given.append(computed(parameter.astype(own, copy=False)) if is_array else parameter)
    function = _traced(name, dtype, _example(name, shape), tuple(forms))
    return stored(function.call(device.target, given)[0], device)


def _lazily(
    name: str, kind: Kind, seed: int, position: int, shape: Shape, parameters: tuple[Any, ...], device: Device
) -> Array:
    dtype = _dtype(kind)
    given = [array(x, device) if type(x) is Array else x for x in parameters]
    values = [to_value(x, _parameter_type(x, dtype)) for x in given]
    value = _core.random(name, to_words(seed, device), [], shape, dtype, values, to_words(position, device))
    return lazy(value, device, *given)


def _new_block(key: tuple[Any, ...], position: int, count: int) -> tuple[int, int, Any]:
    """Blocks start short and grow, since a program's parameters may be new on each draw. With no device, it has numbers."""
    name, kind, device, seed, parameters = key
    start, end, _ = _blocks.get(key, (0, 0, None))
    length = max(count, MIN_BLOCK, min(8 * (end - start), MAX_BLOCK))
    elements = _at_once(name, kind, seed, position, (length,), parameters, device or find("cpu"))
    if len(_blocks) >= MAX_BLOCKS:
        _blocks.clear()
    _blocks[key] = block = position, position + length, elements if device else numpy.asarray(elements).data
    return block


def _number_at(name: str, kind: Kind, seed: int, position: int, parameters: tuple[Any, ...]) -> Any:
    if name == "integers" and parameters is not ANY_WORD:
        # An integer is a fraction of 128 bits, scaled. Its top half nearly always decides, whatever the range.
        low, count = parameters[0], parameters[1] - parameters[0] + 1
        scaled = _number_at(name, uint64, seed, position, ANY_WORD) * count
        if count > 0 and scaled % 2**64 + count <= 2**64:
            return low + (scaled >> 64)
    block = _blocks.get(key := (name, kind, None, seed, parameters))
    if block is None or not block[0] <= position < block[1]:
        block = _new_block(key, position, 1)
    return block[2][position - block[0]]


def _piece(
    name: str, kind: Kind, seed: int, position: int, count: int, parameters: tuple[Any, ...], device: Device
) -> Array:
    if count > MAX_BLOCK // 4:
        return _at_once(name, kind, seed, position, (count,), parameters, device)
    block = _blocks.get(key := (name, kind, device, seed, parameters))
    if block is None or not block[0] <= position <= block[1] - count:
        block = _new_block(key, position, count)
    start = position - block[0]
    return _core.cast_now(block[2][start : start + count], None)  # type: ignore[return-value]


def _take(state: State, count: int) -> int:
    """The first of some positions. Nothing is called between the read and the write, so no thread comes between."""
    if thread.period.repeats:
        raise TypeError(
            "a generator would give the same numbers each time that this body runs, since it is traced once; "
            "draw them beforehand, or use `fusewire.Random(seed).stream(i)`"
        )
    state[1] = (position := state[1]) + count
    return position


def _give_back(state: State, position: int, count: int) -> None:
    """A draw that fails leaves the generator as it was, unless another thread has drawn since."""
    if thread.period.traces or state[1] == position + count:
        state[1] = position


def _stand_in(name: str, kind: Kind, seed: int, position: int, parameters: tuple[Any, ...]) -> Any:
    drawn = _lazily(name, kind, seed, position, (), parameters, _device := find(None))
    own = float if drawn.dtype.kind == "f" else int

    def in_python(seed: int, position: int, *parameters: Any) -> Any:
        return _number_at(name, kind, seed, position, parameters)

    return computed_twice(own, drawn._value.cast(_dtype(own)), in_python, seed, position, *parameters)


def draw_number(state: State, name: str, kind: Kind, parameters: tuple[Any, ...]) -> Any:
    """One of Python's numbers, or a stand-in for one. So are the parameters."""
    seed, position = state[0], _take(state, 1)
    is_traced = thread.period.traces and Number in map(type, (seed, position, *parameters))
    try:
        return (_stand_in if is_traced else _number_at)(name, kind, seed, position, parameters)
    except Exception:
        _give_back(state, position, 1)
        raise


def draw_array(
    state: State,
    name: str,
    kind: Kind,
    shape: Shape,
    parameters: tuple[Any, ...] = (),
    device: Device | None = None,
    whole: int | None = None,
) -> Array:
    """`whole` is for a distribution whose elements depend on one another, which takes one position. It is their count."""
    arrays = [x for x in parameters if type(x) is Array] if parameters else ()
    device = device or device_of(arrays)
    count = math.prod(shape) if whole is None else whole
    seed, position = state[0], _take(state, taken := count if whole is None else 1)
    try:
        if device.name == "cpu" and not is_deferring() and count <= SMALL:
            if not arrays and whole is None:
                piece = _piece(name, kind, seed, position, count, parameters, device)
                return piece if len(shape) == 1 else piece.reshape(shape)
            if all(x._is_small for x in arrays):
                return _at_once(name, kind, seed, position, shape, parameters, device)
        if parameters and not arrays and not thread.period.traces:
            # Drawing nothing checks the parameters, so that a bad one is an error at its own line.
            _at_once(name, kind, 0, 0, (0,), parameters, find("cpu"))
        return _lazily(name, kind, seed, position, shape, parameters, device)
    except Exception:
        _give_back(state, position, taken)
        raise


def to_size(size: Size) -> Shape:
    return (size,) if type(size) is int and size >= 0 else to_counts(size)


def shape_for(size: Size, shapes: list[Shape]) -> Shape:
    """That of a draw whose parameters have these shapes."""
    if size is None:
        return shapes[0] if len(shapes) == 1 else broadcast_shapes(*shapes)
    shape = to_size(size)
    if any(shapes) and broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"parameters of the shapes {shapes} do not broadcast to the size {shape}")
    return shape


def draw(state: State, name: str, kind: Kind, size: Size, *parameters: Any) -> Any:
    """From a distribution whose parameters broadcast. With no size and no array among them, it gives a number."""
    if parameters and (shapes := [x.shape for x in parameters if type(x) is Array]):
        drawn = draw_array(state, name, kind, shape_for(size, shapes), parameters)
    elif size is None:
        return draw_number(state, name, kind, parameters)
    else:
        drawn = draw_array(state, name, kind, to_size(size), parameters)
    return drawn if size is None or drawn.ndim else drawn.copy()._as_scalar(False)
