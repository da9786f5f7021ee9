"""The class of NumPy's element-wise functions, which take `out`, `where` and `dtype`, and have methods such as `reduce`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from .. import _elementwise, _loops, _methods
from .._array import Array
from .._assignment import add_at
from .._core import binary_now, running_extreme_now, unary_now
from .._counters import is_number, kind_of, limits
from .._creation import counting, full, zeros
from .._dtypes import DType, DTypeLike, bool_, check_cast, int64
from .._extras import gather, histogram
from .._manipulation import stack
from .._numbers import is_in_python
from .._operands import Axes, common, device_of, to_axes, to_axis
from .._views import broadcast_shapes, broadcast_to, expand_dims, moveaxis
from ._arguments import (
    ArrayLike,
    Out,
    into,
    to_array,
    to_arrays,
    to_dtype,
    to_operands,
    writing,
)
from ._checks import checked
from ._labelled import has_own_functions

__all__ = ["ufunc"]

_NUMBERS = frozenset({int, float, complex})
_DEFAULTS = {"out": None, "where": True, "dtype": None, "casting": "same_kind"}
_PYTHON_TYPES = {"b": bool_, "i": int, "f": float, "c": complex}
# The arrays' methods that are some ufuncs' `reduce` and `accumulate`.
_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "add": _methods.sum,
    "multiply": _methods.prod,
    "maximum": _methods.max,
    "minimum": _methods.min,
    "logical_and": _methods.all,
    "logical_or": _methods.any,
}
_ACCUMULATIONS = {"add": _methods.cumsum, "multiply": _methods.cumprod}


def _end(dtype: DType, is_highest: bool) -> Any:
    if dtype.kind in "iu":
        return limits(dtype)[is_highest]
    return is_highest if dtype.kind == "b" else math.inf if is_highest else -math.inf


class ufunc:
    """A function of each element, with the options and the methods of NumPy's."""

    __module__ = "fusewire.numpy"

    def __init__(
        self, name: str, function: Callable[..., Any], doc: str | None = None, casts: bool = False
    ) -> None:
        """If it `casts`, the function gets its arrays in the types that NumPy would compute in."""
        self._numpys, self._function, self._casts = getattr(numpy, name), function, casts
        # The work that is done at once knows the standard's functions by their names.
        self._now = function.__name__ if function.__module__.startswith("fusewire") and doc is None else ""
        self.__module__, self.__name__, self.__doc__ = ufunc.__module__, name, doc or function.__doc__

    nin = property(lambda self: self._numpys.nin)
    nout = property(lambda self: self._numpys.nout)
    nargs = property(lambda self: self._numpys.nargs)
    identity = property(lambda self: self._numpys.identity)
    signature = property(lambda self: self._numpys.signature)

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def _cast(
        self, operands: Sequence[Any], dtype: DTypeLike | None = None, casting: Any = "same_kind"
    ) -> list[Any]:
        device = device_of(operands)
        types = (_PYTHON_TYPES[kind_of(x)] if is_number(x) else x.dtype for x in operands)
        wanted = {} if dtype is None else {"signature": (None,) * self.nin + (to_dtype(dtype),) * self.nout}
        loop = self._numpys.resolve_dtypes((*types, *[None] * self.nout), casting=casting, **wanted)
        # Beside an array a number stays as it is, since a power or a product may make use of knowing it.
        keeps = not all(map(is_number, operands))
        return [
            x if keeps and is_number(x) else to_array(x, own, device)
            for x, own in zip(operands, loop, strict=False)
        ]

    def _apply(self, *operands: Any) -> Any:
        return self._function(*(self._cast(operands) if self._casts else operands))

    def _call(
        self,
        inputs: Sequence[ArrayLike],
        out: Out,
        where: ArrayLike = True,
        dtype: DTypeLike | None = None,
        casting: Any = _DEFAULTS["casting"],
        order: str = "K",
        subok: bool = True,
    ) -> Any:
        if out is None and where is True and dtype is None and all(map(is_in_python, inputs)):
            return self._numpys(*inputs)
        if any(map(has_own_functions, inputs)):
            options = {"out": out, "where": where, "dtype": dtype, "casting": casting}
            given = {name: x for name, x in options.items() if x is not _DEFAULTS[name]}
            return self._numpys(*inputs, **given)
        operands = to_operands(*inputs)
        if dtype is None and casting == "same_kind":
            result = self._apply(*operands)
        else:
            result = self._function(*self._cast(operands, dtype, casting))
        results = result if type(result) is tuple else (result,)
        outs = out if type(out) is tuple else (None,) * len(results) if out is None else (out,)
        if len(outs) != len(results):
            raise ValueError(
                f"{self.__name__} has {len(results)} results, so `out` must be a tuple of as many"
            )
        stored = tuple(_stored(x, target, where, casting) for x, target in zip(results, outs, strict=True))
        return stored if type(result) is tuple else stored[0]

    def _needs_two(self, method: str) -> None:
        if (self.nin, self.nout, self.signature) != (2, 1, None):
            raise ValueError(
                f"{method} needs a function of two elements with one result, not {self.__name__}"
            )

    def outer(self, A: ArrayLike, B: ArrayLike, /, **options: Any) -> Any:
        """The function of every pair of an element of `A` and one of `B`."""
        if self.nin != 2:
            raise ValueError(f"outer needs a function of two elements, not {self.__name__}")
        a, b = (A, B) if type(A) is type(B) is Array else to_arrays(A, B)
        return self(a[(..., *[None] * b.ndim)], b, **options)  # type: ignore[operator]

    def _neutral(self, dtype: DType) -> Any:
        """What leaves any element as it is. `None` unless the elements can be combined in any order."""
        name = self.__name__
        if name in ("maximum", "minimum", "fmax", "fmin"):
            return math.nan if name[0] == "f" and dtype.kind == "f" else _end(dtype, "min" in name)
        if name == "lcm":
            return 1
        return None if self.identity is None else numpy.array(self.identity).astype(dtype).item()

    def _terms(self, given: ArrayLike, dtype: DTypeLike | None, out: Out) -> Array:
        """The elements, in the type that they are combined in."""
        x = to_array(given)
        if dtype is not None or out is not None:
            return x.astype(dtype or out.dtype, copy=False)
        working = self._numpys.resolve_dtypes((None, x.dtype, None), reduction=True, casting="unsafe")[0]
        return x if working == x.dtype else x.astype(working)

    def reduce(
        self,
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike | None = None,
        out: Out = None,
        keepdims: bool = False,
        initial: Any = None,
        where: ArrayLike = True,
    ) -> Array:
        """Combines the elements along some axes."""
        self._needs_two("reduce")
        out = out[0] if type(out) is tuple else out
        if (method := _REDUCTIONS.get(self.__name__)) and self.__name__ in _ACCUMULATIONS:
            x = to_array(array)
            return method(x, axis if x.ndim else None, dtype, out, keepdims, initial, where)
        x = self._terms(array, dtype, out)
        axes, neutral = to_axes(axis if x.ndim else None, x.ndim), self._neutral(x.dtype)
        is_empty = any(x.shape[each] == 0 for each in axes)
        if initial is None and self.identity is None and (is_empty or where is not True):
            raise ValueError(
                f"{self.__name__} has no identity, so it needs `initial` where there may be no elements"
            )
        if neutral is None:
            total = self._fold(x, axes, initial, where)
        else:
            x = (
                x
                if where is True
                else _elementwise.where(broadcast_to(to_array(where, bool_), x.shape), x, neutral)
            )
            if method and not is_empty:
                total = method(x, tuple(axes) if len(axes) != 1 else axes[0])
            else:
                total = _loops.reduce(x, neutral, self._apply, axis=axes, commutes=True)
            total = total if initial is None else self._apply(to_array(initial, x.dtype, x._device), total)
        return into(out, expand_dims(total, axes) if keepdims else total)

    def _fold(self, x: Array, axes: list[int], initial: Any, where: ArrayLike) -> Array:
        """Combines one element after another, as a function that is not associative needs."""
        if len(axes) > 1 or where is not True:
            raise ValueError(f"{self.__name__} depends on the order, so it takes one axis and no `where`")
        if not axes:
            return x.copy()
        rows = moveaxis(x, axes[0], 0)
        first = (
            rows[:1] if initial is None else full((1, *rows.shape[1:]), to_array(initial, x.dtype, x._device))
        )
        ends = to_arrays([int(initial is None)], [len(rows)], x)[:2]
        return self._runs(rows, first, *ends)[0] if len(rows) else first[0]

    def _runs(self, rows: Array, firsts: Array, starts: Array, stops: Array) -> Array:
        """Combines each of `firsts` with the rows from its start to its stop, in a loop that each element runs."""
        width = math.prod(rows.shape[1:])
        table, shape = rows.reshape(len(rows), width), (len(starts), width)
        columns = broadcast_to(counting(width, rows._device), shape)
        starts, stops = broadcast_to(starts[:, None], shape), broadcast_to(stops[:, None], shape)
        _, totals = _loops.while_each(
            len(rows),
            (starts, firsts.reshape(shape)),
            lambda state: state[0] < stops,
            lambda state: (state[0] + 1, self._apply(state[1], gather(table, (state[0], columns)))),
        )
        return totals.reshape(firsts.shape)  # type: ignore[no-any-return]

    def reduceat(
        self,
        array: ArrayLike,
        indices: ArrayLike,
        axis: int = 0,
        dtype: DTypeLike | None = None,
        out: Out = None,
    ) -> Array:
        """Combines the elements from each index up to the next. If the next is no greater, it takes that one element."""
        self._needs_two("reduceat")
        rows = moveaxis(self._terms(array, dtype, out), axis, 0)
        starts = to_array(indices, int64, rows._device)
        if starts.ndim != 1:
            raise ValueError(f"the indices are a vector, not of the shape {starts.shape}")
        starts = checked(starts, (starts >= 0) & (starts < len(rows)), "an index of reduceat is out of range")
        stops = gather(starts, counting(len(starts), rows._device) + 1, edge=len(rows))
        return into(out, moveaxis(self._runs(rows, rows[starts], starts + 1, stops), 0, axis))

    def accumulate(
        self, array: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None, out: Out = None
    ) -> Array:
        """For each element, its combination with all before it along an axis."""
        self._needs_two("accumulate")
        if out is None and has_own_functions(array):
            return self._numpys.accumulate(array, axis, dtype)  # type: ignore[no-any-return]
        x = self._terms(array, dtype, out)
        if not x.ndim:
            raise TypeError("accumulate needs an array with an axis")
        if self.__name__ in _ACCUMULATIONS and x.dtype != bool_:
            return _ACCUMULATIONS[self.__name__](x, axis, x.dtype, out)
        if (small := running_extreme_now(self._now, x, axis)) is not None:
            return into(out, small)
        if (neutral := self._neutral(x.dtype)) is not None:
            return into(out, _loops.scan(x, neutral, self._apply, axis=axis))
        totals: list[Array] = []
        for row in moveaxis(x, to_axis(axis, x.ndim), 0):
            totals.append(self._apply(totals[-1], row) if totals else row)
        return into(out, stack(totals, axis=axis) if totals else x.copy())

    def at(self, a: Any, indices: Any, b: ArrayLike = None, /) -> None:
        """Applies the function in place to `a[indices]`, once for each time that the index names an element."""
        if self.nout != 1 or (b is None) != (self.nin == 1):
            raise ValueError(f"{self.__name__}.at takes a second operand if and only if the function does")
        with writing(a) as x:
            operands = [] if b is None else [to_array(b, common([x, b]) if is_number(b) else None, x._device)]
            is_free = bool(operands) and self._takes_any_order(x.dtype, operands[0].dtype)
            if is_free and self.__name__ in ("add", "subtract") and x.dtype != bool_:
                terms = operands[0].astype(x.dtype, copy=False)
                return add_at(x, indices, terms if self.__name__ == "add" else -terms)
            places = counting(x.size, x._device).reshape(x.shape)[indices]
            places, operands = places.ravel(), [broadcast_to(each, places.shape).ravel() for each in operands]
            if is_free and x.dtype.kind != "c" and (neutral := self._neutral(x.dtype)) is not None:
                totals = histogram(
                    places, x.size, operands[0].astype(x.dtype), identity=neutral, combine=self._apply
                )
                x[...] = self._apply(x, totals.reshape(x.shape))
            else:
                x[...] = self._in_turns(x.flatten(), places, operands).reshape(x.shape)

    def _takes_any_order(self, total: DType, term: DType) -> bool:
        """Whether terms may be converted to the total's type first, and then combined with each other in any order."""
        if self.__name__ in ("add", "subtract", "multiply"):
            return {total.kind, term.kind} == {"i", "u"} or numpy.can_cast(term, total, "same_kind")
        if self.__name__.startswith("logical"):
            return total == bool_
        is_selection = self.__name__ in ("maximum", "minimum", "fmax", "fmin") or self.__name__.startswith(
            "bitwise"
        )
        return is_selection and (numpy.can_cast(term, total) or total.kind == term.kind == "f")

    def _in_turns(self, vector: Array, places: Array, operands: list[Array]) -> Array:
        """Each round applies the function at the first mention of each place that is left."""
        while places.size:
            order = counting(places.size, vector._device)
            firsts = zeros(vector.size, dtype=order.dtype)
            firsts[places[::-1]] = order[::-1]
            is_due = firsts[places] == order
            due = places[is_due]
            vector[due] = self._apply(vector[due], *(x[is_due] for x in operands)).astype(vector.dtype)
            places, operands = places[~is_due], [x[~is_due] for x in operands]
        return vector


def _stored(result: Array, out: Out, where: ArrayLike, casting: Any) -> Any:
    if out is None:
        return (
            result
            if where is True
            else _elementwise.where(to_array(where, bool_, result._device), result, False)
        )
    if not isinstance(out, Array | numpy.ndarray):
        raise TypeError(f"`out` must be an array, not {type(out).__name__}")
    check_cast(result.dtype, out.dtype, casting)
    if result.shape != out.shape and broadcast_shapes(result.shape, out.shape) != out.shape:
        raise ValueError(
            f"`out` has the shape {out.shape}, which cannot take a result of the shape {result.shape}"
        )
    result = result.astype(out.dtype, copy=False)
    if where is not True:
        mask, kept = to_array(where, bool_, result._device), to_array(out, None, result._device)
        result = _elementwise.where(mask, result, kept)
    out[...] = result
    return out


def _is_put(result: Array, out: Out) -> bool:
    """Assigns a result that needs no checks."""
    if fits := type(out) is Array and out.dtype is result.dtype and out.shape == result.shape:
        out[...] = result
    return fits


class Unary(ufunc):
    # `jit` may then use one as it is.
    _never_changes = True

    def __call__(self, x: ArrayLike, /, out: Out = None, out2: Out = None, **options: Any) -> Any:
        if options or out2 is not None:
            return self._call((x,), out if out2 is None else (out, out2), **options)
        if type(x) is Array:
            result = unary_now(self._now, x)
            if out is None:
                return self._apply(x) if result is None else result
            if result is not None and _is_put(result, out):
                return out
        elif out is None and type(x) in _NUMBERS:
            return self._numpys(x)
        return self._call((x,), out)


class Binary(ufunc):
    _never_changes = True

    def __call__(
        self, x1: ArrayLike, x2: ArrayLike, /, out: Out = None, out2: Out = None, **options: Any
    ) -> Any:
        if options or out2 is not None:
            return self._call((x1, x2), out if out2 is None else (out, out2), **options)
        if (result := binary_now(self._now, x1, x2)) is not None:
            if out is None or _is_put(result, out):
                return result if out is None else out
        elif out is None and type(x1) in _NUMBERS and type(x2) in _NUMBERS:
            return self._numpys(x1, x2)
        return self._call((x1, x2), out)
