"""Stand-ins for Python's numbers while a function is traced.

One behaves as its number would. Arithmetic on it is recorded, so that the function takes other numbers too. Anything
else, such as a comparison or `range`, looks at the number, and the trace then serves only calls that would see the same.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy

from ._core import Size, Value
from ._dtypes import DType, float64, int64

T = TypeVar("T")
Numbers = Sequence[Any]


class Observations:
    """What a traced function has seen of the numbers among its arguments."""

    def __init__(self, arguments: Numbers) -> None:
        self.arguments = arguments
        self.guards: list[Callable[[Numbers], bool]] = []
        self.read: set[int] = set()

    def observe(self, question: Callable[[Numbers], T]) -> T:
        answer = question(self.arguments)
        # The text tells -0.0 from 0.0, and lets NaN equal itself.
        text = repr(answer)
        self.guards.append(lambda arguments: repr(question(arguments)) == text)
        return answer


class Formula:
    """Computes a number from a call's arguments, by an operation on the results of two computations."""

    __slots__ = ("function", "operands")

    def __init__(self, function: Callable[[Any, Any], Any], *operands: Callable[[Numbers], Any]) -> None:
        self.function, self.operands = function, operands

    def __call__(self, arguments: Numbers) -> Any:
        # A loop in traced code makes formulas that are deep, and that share their parts.
        known: dict[object, Any] = {}
        pending: list[Callable[[Numbers], Any]] = [self]
        while pending:
            step = pending.pop()
            if not isinstance(step, Formula):
                known[step] = step(arguments)
            elif missing := [operand for operand in step.operands if operand not in known]:
                pending += [step, *missing]
            else:
                known[step] = step.function(*(known[operand] for operand in step.operands))
        return known[self]


class Number:
    """An `int` or a `float` that may differ from call to call."""

    __slots__ = ("_compute", "_observations", "_size", "_sources", "_value")

    def __init__(
        self,
        form: Value | Size,
        compute: Callable[[Numbers], Any],
        observations: Observations | None = None,
        sources: frozenset[int] = frozenset(),
    ) -> None:
        self._size = form if isinstance(form, Size) else None
        self._value = form.to_value(wide=True) if isinstance(form, Size) else form
        self._compute, self._observations, self._sources = compute, observations, sources

    @property
    def is_float(self) -> bool:
        return self._value.dtype.kind == "f"

    def to_value(self, dtype: DType) -> Value:
        if self._observations and not self.is_float:
            limits = numpy.iinfo(dtype if dtype.kind in "iu" else int64)
            fitting = range(limits.min, min(limits.max + 1, 2**63))
            if not self._observations.observe(lambda arguments: self._compute(arguments) in fitting):
                return Value.literal(self._read(), dtype)
        return self._value.cast(dtype)

    def _read(self) -> Any:
        return _look(lambda number: number, self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return numpy.asarray(self._read(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(float if self.is_float else int, name):
            raise AttributeError(name)
        return getattr(self._read(), name)

    def __repr__(self) -> str:
        try:
            return repr(self._read())
        except TypeError:
            return "_"

    def __neg__(self) -> Any:
        return _arithmetic("mul", operator.mul, self, -1)


def _computation(number: Any) -> Callable[[Numbers], Any]:
    return number._compute if type(number) is Number else lambda _: number


def _look(function: Callable[..., T], *numbers: Any) -> T:
    computations = [_computation(number) for number in numbers]

    def question(arguments: Numbers) -> T:
        return function(*(compute(arguments) for compute in computations))

    observations, sources = _origin(numbers)
    if observations is None:
        return question(())
    observations.read |= sources
    return observations.observe(question)


def _origin(numbers: Numbers) -> tuple[Observations | None, frozenset[int]]:
    traced = [number for number in numbers if type(number) is Number and number._observations]
    sources = frozenset[int]().union(*(number._sources for number in traced))
    return (traced[0]._observations if traced else None), sources


def is_size(number: object) -> bool:
    return type(number) is int or (type(number) is Number and number._size is not None)


def from_size(size: int | Size) -> int:
    """An extent. One that is not known passes for an `int`."""
    if isinstance(size, int):
        return size

    def read(_: Numbers) -> int:
        try:
            return size.get()
        except ValueError:
            raise TypeError("this extent depends on the data, so traced code cannot look at it") from None

    return cast(int, Number(size, read))


def _arithmetic(name: str, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    divides = name in ("floor_div", "floor_mod")
    if is_size(a) and is_size(b) and name != "div" and not (divides and type(b) is int and b <= 0):
        return from_size(Size.combine(name, a, b))
    if divides or any(isinstance(number, int) and abs(number) >= 2**63 for number in (a, b)):
        return _look(function, a, b)
    traced = [number._value.dtype for number in (a, b) if type(number) is Number]
    is_float = name == "div" or isinstance(a, float) or isinstance(b, float)
    dtype = next((dtype for dtype in traced if dtype.kind == "f"), float64 if is_float else int64)
    left, right = (
        Value.literal(n, dtype)
        if type(n) is not Number
        else n._value
        if dtype == int64
        else n.to_value(dtype)
        for n in (a, b)
    )
    formula = Formula(function, _computation(a), _computation(b))
    return Number(left.binary(name, right), formula, *_origin((a, b)))


def _define_binary(method: str, apply: Callable[[Any, Any], Any], reflected: bool = True) -> None:
    def forward(self: Number, other: Any) -> Any:
        return apply(self, other) if isinstance(other, int | float | Number) else NotImplemented

    def backward(self: Number, other: Any) -> Any:
        return apply(other, self) if isinstance(other, int | float) else NotImplemented

    setattr(Number, f"__{method}__", forward)
    if reflected:
        setattr(Number, f"__r{method}__", backward)


def _define_operators() -> None:
    def recording(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda a, b: _arithmetic(name, function, a, b)

    def looking(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *numbers: _look(function, *numbers)

    renamed = {"truediv": "div", "floordiv": "floor_div", "mod": "floor_mod"}
    for method in ("add", "sub", "mul", *renamed):
        _define_binary(method, recording(renamed.get(method, method), getattr(operator, method)))
    for method in ("pow", "lshift", "rshift", "and", "or", "xor"):
        _define_binary(method, looking(getattr(operator, f"__{method}__")))
    _define_binary("divmod", looking(divmod))
    for method in ("eq", "ne", "lt", "le", "gt", "ge"):
        _define_binary(method, looking(getattr(operator, method)), reflected=False)
    unary: list[Callable[..., Any]] = [bool, int, float, abs, round, hash, format, math.floor, math.ceil]
    unary += [math.trunc, operator.index, operator.invert, operator.pos]
    for function in unary:
        setattr(Number, f"__{function.__name__}__", looking(function))


_define_operators()


def to_extent(number: Any) -> int:
    """An integer, or a size that stays a formula."""
    return cast(int, number) if is_size(number) else operator.index(number)


def is_exactly(extent: int, number: int) -> bool:
    """Whether an extent is known to be this number. Unlike `==`, it does not fix a traced one."""
    return type(extent) is int and extent == number


def least(a: int, b: int) -> int:
    return min(a, b) if type(a) is type(b) is int else from_size(Size.combine("minimum", a, b))


def greatest(a: int, b: int) -> int:
    return max(a, b) if type(a) is type(b) is int else from_size(Size.combine("maximum", a, b))


def shape_of(value: Value) -> tuple[int, ...]:
    return tuple(map(from_size, value.sizes))


def number_value(number: Any, dtype: DType) -> Value:
    """A Python number, or a stand-in for one, as a value of rank 0."""
    return number.to_value(dtype) if type(number) is Number else Value.literal(number, dtype)
