"""More elements at the ends of an array's axes. As in NumPy, each axis is padded after those before it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

from .. import _statistics
from .._array import Array
from .._counters import is_number
from .._creation import arange
from .._elementwise import floor
from .._elementwise import round as rounded
from .._history import lazy
from .._manipulation import concat
from .._numbers import is_exactly, least, passes, to_extent
from .._operands import common, to_axis
from .._views import broadcast_to, flip, moveaxis, reshape
from ._arguments import ArrayLike, to_array
from ._quantiles import median

__all__ = ["pad"]

Pairs: TypeAlias = list[tuple[Any, Any]]

# Gives what goes before an axis. It gets the array, the axis, the width and the mode's option.
Border: TypeAlias = Callable[[Array, int, int, Any], Array]

EDGES = {"edge": "clamp", "wrap": "wrap", "symmetric": "mirror"}
STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": _statistics.max,
    "minimum": _statistics.min,
    "mean": _statistics.mean,
    "median": median,
}
# The name of each mode's option, and its default.
OPTIONS: dict[str, tuple[str | None, Any]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(["reflect", "symmetric"], ("reflect_type", "even")),
    **dict.fromkeys(["edge", "empty", "wrap"], (None, 0)),
    **dict.fromkeys(STATISTICS, ("stat_length", None)),
}


def _spread(given: Any, count: int) -> list[Any]:
    """One level of a nested sequence, broadcast to a length."""
    items = list(given) if _is_nested(given) else [given]
    if len(items) not in (1, count):
        raise ValueError(f"{given!r} does not broadcast to a pair for each axis")
    return items * (count // len(items))


def _is_nested(given: Any) -> bool:
    return isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) > 0


def _pairs(given: Any, rank: int) -> Pairs:
    """One value, one pair, or either for each axis."""
    rows = (
        _spread(given, rank) if _is_nested(given) and len(given) and _is_nested(given[0]) else [given] * rank
    )
    return [(before, after) for before, after in (_spread(row, 2) for row in rows)]


def _counts(given: Any, rank: int, what: str) -> Pairs:
    pairs = [(to_extent(before), to_extent(after)) for before, after in _pairs(given, rank)]
    if not all(passes(lambda count: count >= 0, count) for pair in pairs for count in pair):
        raise ValueError(f"{what} cannot be negative")
    return pairs


def _widths(given: Any, rank: int) -> Pairs:
    if isinstance(given, dict):
        by_axis = {to_axis(axis, rank): _pairs(width, 1)[0] for axis, width in given.items()}
        given = [by_axis.get(axis, (0, 0)) for axis in range(rank)]
    return _counts(given, rank, "a width")


def _part(x: Array, axis: int, start: int, stop: int) -> Array:
    return x[(*[slice(None)] * axis, slice(start, stop))]


def _stretched(values: Array, x: Array, axis: int, width: int) -> Array:
    return broadcast_to(values.astype(x.dtype), (*x.shape[:axis], width, *x.shape[axis + 1 :]))


def _constant(x: Array, axis: int, width: int, value: Any) -> Array:
    return _stretched(to_array(value, None, x._device), x, axis, width)


def _ramp(x: Array, axis: int, width: int, end: Any) -> Array:
    edge, start = _part(x, axis, 0, 1), to_array(end, None, x._device)
    dtype = common([edge, end if is_number(end) else start, 0.5])
    steps, start = (
        reshape(arange(width, dtype=dtype), (width, *[1] * (x.ndim - 1 - axis))),
        start.astype(dtype),
    )
    ramp = steps * ((edge - start) / width) + start
    return _stretched(floor(ramp) if x.dtype.kind in "iu" else ramp, x, axis, width)


def _statistic(mode: str) -> Border:
    def border(x: Array, axis: int, width: int, length: int | None) -> Array:
        near = x if length is None else _part(x, axis, 0, length)
        value = STATISTICS[mode](near, axis=axis, keepdims=True)
        return _stretched(rounded(value) if x.dtype.kind in "iu" else value, x, axis, width)

    return border


def _bordered(x: Array, widths: Pairs, border: Border, options: Pairs) -> Array:
    for axis, ((before, after), (first, last)) in enumerate(zip(widths, options, strict=True)):
        parts = [] if is_exactly(before, 0) else [border(x, axis, before, first)]
        parts.append(x)
        if not is_exactly(after, 0):
            parts.append(flip(border(flip(x, axis=axis), axis, after, last), axis=axis))
        x = concat(parts, axis=axis)
    return x


def _odd(repeats_end: bool) -> Border:
    """A reflection through the end's value. A wide one reflects what it has made so far."""

    def border(x: Array, axis: int, width: int, _: Any) -> Array:
        skipped, extent = int(not repeats_end), x.shape[axis]
        if extent == 1:
            return _stretched(x, x, axis, width)
        while (missing := width + extent - x.shape[axis]) > 0:
            mirrored = flip(_part(x, axis, skipped, least(skipped + missing, x.shape[axis])), axis=axis)
            x = concat([(2 * _part(x, axis, 0, 1) - mirrored).astype(x.dtype), x], axis=axis)
        return _part(x, axis, 0, width)

    return border


def _by_function(x: Array, widths: Pairs, function: Callable[..., Any], options: dict[str, Any]) -> Array:
    padded = pad(x, widths)
    for axis in range(padded.ndim):
        lines = moveaxis(padded, axis, -1)
        for index in itertools.product(*map(range, lines.shape[:-1])):
            function(lines[(*index, ...)], widths[axis], axis, options)
    return padded


def pad(array: ArrayLike, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    """The array with more elements before and after it along each axis, by any of NumPy's modes."""
    x = to_array(array)
    widths = _widths(pad_width, x.ndim)
    if callable(mode):
        return _by_function(x, widths, mode, kwargs)
    if mode not in OPTIONS:
        raise ValueError(f"there is no mode {mode!r}; the modes are {', '.join(OPTIONS)}")
    name, option = OPTIONS[mode]
    if unknown := set(kwargs) - {name}:
        raise ValueError(f"the mode {mode!r} does not take {', '.join(sorted(unknown))}")
    option = next(iter(kwargs.values()), option)
    if not x.ndim:
        return x.copy()._as_scalar(False)
    before, after = ([pair[side] for pair in widths] for side in (0, 1))
    if mode in ("constant", "empty"):
        if type(option) in (int, float, bool) and (x.dtype.kind not in "iu" or 0 <= option < 128):
            return lazy(x._value.pad(before, after, option), x._device, x)
        return _bordered(x, widths, _constant, _pairs(option, x.ndim))
    if is_exactly(x.size, 0):
        if any(extent == 0 and any(pair) for extent, pair in zip(x.shape, widths, strict=True)):
            raise ValueError(f"the mode {mode!r} cannot extend an empty axis")
        return pad(x, widths)
    if mode == "linear_ramp":
        return _bordered(x, widths, _ramp, _pairs(option, x.ndim))
    if mode in STATISTICS:
        lengths = _pairs(None, x.ndim) if option is None else _counts(option, x.ndim, "stat_length")
        return _bordered(x, widths, _statistic(mode), lengths)
    if option == "odd":
        return _bordered(x, widths, _odd(repeats_end=mode == "symmetric"), widths)
    value = (
        x._value.pad_reflected(before, after)
        if mode == "reflect"
        else x._value.pad(before, after, EDGES[mode])
    )
    return lazy(value, x._device, x)
