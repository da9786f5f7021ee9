"""Users' own kernels. The Python of one is called once, and records what each work-item does."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any

from . import _core
from ._array import Array
from ._core import Recorder, Value
from ._counters import Bounds, Whole, counter, limits
from ._devices import Device, find, joined
from ._dtypes import DType, DTypeLike, bool_, float64, int32, to_dtype, uint32
from ._history import lazy, thread, tracing
from ._indexing import kernel_indices
from ._looks import StandInError
from ._loops import State, counted
from ._operands import Operand, operand, to_counts, to_shape, to_value
from ._state import Layout

Index = Operand | tuple[Operand, ...]


class _Recording:
    """What the handles of one kernel share."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._recorder: Recorder | None = None

    @property
    def recorder(self) -> Recorder:
        if self._recorder is None or thread.period.kernel is not self:
            raise ValueError("a work-item and its arrays can be used only within their own kernel")
        return self._recorder

    def single(self, given: Any, dtype: DType, what: str) -> Value:
        x = operand(given, self.device)
        if type(x) is Array:
            if x.ndim:
                raise TypeError(f"{what} in a kernel is a single value, not an array of shape {x.shape}")
            self.device = joined(self.device, x._device)
        return lazy(to_value(x, dtype), self.device, x)._value


class Memory:
    """An array that a kernel writes. Each index is an integer, and a write out of range is dropped.

    The atomic updates are for `int32` and `uint32`. Each gives what the element held before.
    """

    def __init__(self, recording: _Recording, number: int, shape: tuple[int, ...], dtype: DType) -> None:
        self._recording, self._number, self.shape, self.dtype = recording, number, shape, dtype

    def _indices(self, index: Index) -> list[Value]:
        indices = kernel_indices(index, self.shape, self._recording.device)
        return [self._recording.single(each, each.dtype, "an index") for each in indices]

    def __setitem__(self, index: Index, value: Operand) -> None:
        recording = self._recording
        recording.recorder.store(
            self._number, self._indices(index), recording.single(value, self.dtype, "an element")
        )

    def _atomic(self, name: str, index: Index, *operands: Operand) -> Array:
        if self.dtype not in (int32, uint32):
            raise TypeError(f"atomic updates are for int32 and uint32, not {self.dtype}")
        recording = self._recording
        values = [recording.single(each, self.dtype, "an element") for each in operands]
        return lazy(
            recording.recorder.atomic(name, self._number, self._indices(index), values), recording.device
        )

    def atomic_add(self, index: Index, value: Operand) -> Array:
        return self._atomic("add", index, value)

    def atomic_min(self, index: Index, value: Operand) -> Array:
        return self._atomic("min", index, value)

    def atomic_max(self, index: Index, value: Operand) -> Array:
        return self._atomic("max", index, value)

    def atomic_and(self, index: Index, value: Operand) -> Array:
        return self._atomic("and", index, value)

    def atomic_or(self, index: Index, value: Operand) -> Array:
        return self._atomic("or", index, value)

    def atomic_xor(self, index: Index, value: Operand) -> Array:
        return self._atomic("xor", index, value)

    def atomic_exchange(self, index: Index, value: Operand) -> Array:
        return self._atomic("exchange", index, value)

    def atomic_compare_exchange(self, index: Index, expected: Operand, value: Operand) -> Array:
        """Replaces the element if it equals `expected`."""
        return self._atomic("compare_exchange", index, expected, value)


class Output(Memory):
    """A result of a kernel. Return it, to get it as an array."""

    def __getitem__(self, index: Index) -> Array:
        raise TypeError(
            "a kernel cannot read its output; keep the value in a shared array, or use an atomic update"
        )


class Shared(Memory):
    """An array that the work-items of a tile share. A read out of range gives 0."""

    def __getitem__(self, index: Index) -> Array:
        recording = self._recording
        return lazy(recording.recorder.load(self._number, self._indices(index)), recording.device)

    # Python would otherwise iterate by reading elements until one fails, which none does.
    __iter__ = None


def _variables(function: Callable[[], object]) -> dict[str, Any]:
    """Those from outside that a function names, and that have values."""
    if not isinstance(function, FunctionType):
        return {}
    found = {
        name: function.__globals__[name]
        for name in function.__code__.co_names
        if name in function.__globals__
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            found[name] = cell.cell_contents
    return found


class WorkItem:
    """What a kernel knows of its place, and can do. Its methods record statements, which run in that order.

    `index` is its place in the extent, `local` that in its tile, `tile` the tile's among the tiles, and `tile_origin`
    the `index` of the tile's first work-item. Each is a tuple, unless the extent was given as one integer. Their
    numbers act as a loop's counter does. `in_extent` is false for the part of an edge tile that lies outside.
    """

    __module__ = "fusewire"

    def __init__(self, recording: _Recording, place: Sequence[Any], in_extent: Array) -> None:
        self._recording, self.in_extent = recording, in_extent
        self.index, self.local, self.tile, self.tile_origin = place

    def _type(self, dtype: DTypeLike | None) -> DType:
        return float64 if dtype is None else to_dtype(dtype)

    def output(self, shape: int | Sequence[int], dtype: DTypeLike | None = None) -> Output:
        """Declares a result of the kernel, which starts as zeros."""
        extents, own = to_counts(shape), self._type(dtype)
        return Output(self._recording, self._recording.recorder.output(own, extents), extents, own)

    def shared(self, shape: int | Sequence[int], dtype: DTypeLike | None = None) -> Shared:
        """Declares an array that the work-items of each tile share, which starts as zeros."""
        extents, own = tuple(map(operator.index, to_counts(shape))), self._type(dtype)
        return Shared(self._recording, self._recording.recorder.shared(own, extents), extents, own)

    def barrier(self) -> None:
        """Waits for the whole tile, and makes its writes to shared arrays visible.

        It may stand in `when` or `iterate` only if their control is the same for the whole tile.
        """
        self._recording.recorder.barrier()

    def when(self, condition: Operand) -> Callable[[Callable[[], object]], None]:
        """A decorator, which records the statements of a function to run only where the condition holds."""
        holds = self._recording.single(condition, bool_, "a condition")

        def record(body: Callable[[], object]) -> None:
            def statements(_: list[Value]) -> list[Value]:
                before = _variables(body)
                # A trace of its own refuses assignments to arrays from outside, which would not be conditional.
                with tracing() as captured:
                    body()
                thread.period.captured += captured
                for name, value in _variables(body).items():
                    if name not in before or before[name] is not value:
                        raise TypeError(
                            f"`when` cannot assign to `{name}`; choose between values with `where`"
                        )
                return []

            self._recording.recorder.when(holds, statements)

        return record

    def iterate(self, trips: Operand, state: State, step: Callable[[Array, State], State]) -> State:
        """As `for_each`, but the step may also have statements. The state is single values, or `None`."""
        return counted(self._recording.recorder.repeat, trips, state, step)


def _ranges(extent: Any, origin: Any, side: int) -> list[Bounds]:
    """What each kind of index lies between, along one axis."""
    anything = limits(int32)
    tiles = max(-(-extent // side), 1) if type(extent) is int else anything[1] // side
    is_known = type(origin) is int and anything[0] <= origin <= anything[1] + 1 - tiles * side
    index = (origin, origin + tiles * side - 1) if is_known else anything
    return [index, (0, side - 1), (0, tiles - 1), index]


def _per_axis(given: Any, default: int, rank: int, what: str) -> tuple[Any, ...]:
    numbers = (default,) * rank if given is None else to_shape(given)
    if len(numbers) != rank:
        raise ValueError(f"{what} must have a number for each of the extent's {rank} axes, not {given}")
    return numbers


def parallel_for_each(
    extent: int | Sequence[int],
    kernel: Callable[[WorkItem], Any],
    /,
    *,
    tile: int | Sequence[int] | None = None,
    origin: int | Sequence[int] | None = None,
    device: str | None = None,
) -> Any:
    """Runs a kernel at each index of an extent of 1 to 3 axes, and gives the outputs that it returns as arrays.

    The work-items of a tile share arrays and meet at barriers. Tiles at the edge run whole. The kernel works on single
    values, and reads the arrays that it captures by indexing: a computed index that is out of range reads 0.
    """
    extents = to_counts(extent)
    sides = tuple(map(operator.index, _per_axis(tile, 1, len(extents), "the tile")))
    if not all(0 < side < 2**31 for side in sides):
        raise ValueError(f"the sides of a tile must be positive and small, not {sides}")
    axes = list(zip(extents, _per_axis(origin, 0, len(extents), "the origin"), sides, strict=True))
    recording, layouts = _Recording(find(device)), list[Layout]()
    is_one_number = not isinstance(extent, Sequence)

    def numbers(values: list[Value], ranges: Sequence[Bounds]) -> Any:
        each = tuple(counter(Whole(*pair), recording.device) for pair in zip(values, ranges, strict=True))
        return each[0] if is_one_number else each

    def record(recorder: Recorder, indices: list[list[Value]], in_extent: Value) -> list[int]:
        recording._recorder = recorder
        place = list(map(numbers, indices, zip(*(_ranges(*axis) for axis in axes), strict=True)))
        layouts.append(Layout(kernel(WorkItem(recording, place, lazy(in_extent, recording.device)))))
        outputs = layouts[0].leaves
        if not outputs or not all(type(each) is Output and each._recording is recording for each in outputs):
            raise TypeError(
                "a kernel must return what its `output` gave: one, or several in a tuple, list or dict"
            )
        return [output._number for output in outputs]

    try:
        with tracing() as captured:
            thread.period.kernel, thread.period.repeats, thread.period.can_check = recording, True, False
            results = _core.parallel_for_each(axes, record)
    except StandInError as error:
        error.add_note("In a kernel, branch with `item.when`, and loop with `item.iterate`.")
        raise
    finally:
        recording._recorder = None
    return layouts[0].rebuild([lazy(x, recording.device, *captured)._as_scalar(False) for x in results])
