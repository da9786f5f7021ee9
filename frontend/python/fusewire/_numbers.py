"""Stand-ins for Python's and NumPy's numbers while a function is traced.

One behaves as its number would. Arithmetic and `math` on it are recorded, so that the function takes other numbers
too. Anything else, such as a comparison or `range`, looks at the number, and the trace then serves only calls that
would see the same.
"""

from __future__ import annotations

import math
import numbers as abstract
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy

from ._core import Size, Value
from ._dtypes import INEXACT, DType, complex_type, float64, int64, to_dtype
from ._looks import StandInError

T = TypeVar("T")
Numbers = Sequence[Any]
Computation = Callable[[Numbers], Any]
SCALARS = (int, float, complex, numpy.integer, numpy.inexact, numpy.bool)
COMPLEX = (complex, numpy.complexfloating)
# A pure function's result is passed to the kernels if it is of one of these.
DERIVED = (float, complex, numpy.float32, numpy.float64, numpy.complex64, numpy.complex128)
# NumPy's number on the left of an operator calls these.
REFLECTED: dict[numpy.ufunc, str] = {
    numpy.add: "__radd__",
    numpy.subtract: "__rsub__",
    numpy.multiply: "__rmul__",
    numpy.divide: "__rtruediv__",
}

# Up to this power, multiplying is within the error that `pow` is allowed.
MAX_MULTIPLIED_POWER = 8


class Observations:
    """What a traced function has seen of the numbers among its parameters."""

    def __init__(self, arguments: Numbers) -> None:
        self.arguments = arguments
        self.seen: list[tuple[Computation, Any]] = []
        self.read: set[int] = set()
        # If a question raised, no answer says when it would again.
        self.has_failed = False
        # Makes a formula, which now has some value, one more parameter. A module has no Python to compute one.
        self.derive: Callable[[Computation, Any], Value] | None = None
        self._known: dict[object, Any] = {}
        # The computations that need an extent that depends on the data, which only the kernels know.
        self.on_device: set[Computation] = set()

    def answer(self, question: Computation) -> Any:
        try:
            return Formula.fold(question, self.arguments, self._known, operator.call)
        except Exception:
            self.has_failed = True
            raise

    def observe(self, question: Computation) -> Any:
        self.seen.append((question, answer := self.answer(question)))
        return answer


class Formula:
    """Computes a number from a call's arguments, by an operation on the results of other computations."""

    __slots__ = ("function", "operands")

    def __init__(self, function: Callable[..., Any], *operands: Computation) -> None:
        self.function, self.operands = function, operands

    def __call__(self, arguments: Numbers) -> Any:
        return Formula.fold(self, arguments, {}, operator.call)

    @staticmethod
    def fold(
        last: Computation, arguments: Numbers, known: dict[object, Any], apply: Callable[..., Any]
    ) -> Any:
        """Applies each function that is not yet `known`, in order.

        A loop in traced code makes formulas that are deep, and that share their parts.
        """
        pending = [last]
        while pending:
            step = pending.pop()
            if step in known:
                continue
            if not isinstance(step, Formula):
                known[step] = step(arguments)
            elif missing := [operand for operand in step.operands if operand not in known]:
                pending += [step, *missing]
            else:
                known[step] = apply(step.function, *(known[operand] for operand in step.operands))
        return known[last]


class Number:
    """A number that may differ from call to call. `isinstance` takes it for one of its class."""

    __slots__ = ("_class", "_compute", "_observations", "_size", "_sources", "_value")

    def __init__(
        self,
        own_class: type,
        form: Value | Size,
        compute: Computation,
        observations: Observations | None = None,
        sources: frozenset[int] = frozenset(),
    ) -> None:
        self._class = own_class
        self._size = form if isinstance(form, Size) else None
        self._value = form.to_value(wide=True) if isinstance(form, Size) else form
        self._compute, self._observations, self._sources = compute, observations, sources

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._class

    @property
    def is_inexact(self) -> bool:
        return self._value.dtype.kind in INEXACT

    def to_value(self, dtype: DType) -> Value:
        value = self._value
        if value.dtype.kind not in "iu" or self._size is not None:
            return value.cast(dtype)
        limits, own = numpy.iinfo(dtype if dtype.kind in "iu" else value.dtype), numpy.iinfo(value.dtype)
        low, high = max(limits.min, own.min), min(limits.max, own.max)
        if not passes(lambda number: low <= number <= high, self):
            return Value.literal(self._read(), dtype)
        if not self._observations and (low, high) != (own.min, own.max):
            fits = value.binary("ge", low) & value.binary("le", high)
            value = value.ensure(fits, f"an integer argument is out of bounds for {dtype}")
        return value.cast(dtype)

    def _read(self) -> Any:
        return _look(lambda number: number, self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return numpy.asarray(self._read(), dtype)

    def __array_ufunc__(self, ufunc: numpy.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if (
            ufunc in REFLECTED
            and method == "__call__"
            and not options
            and isinstance(inputs[0], numpy.generic)
        ):
            result = getattr(self, REFLECTED[ufunc])(inputs[0]) if inputs[1] is self else NotImplemented
            if result is not NotImplemented:
                return result
        if method == "__call__" and not options and all(isinstance(each, SCALARS) for each in inputs):
            return in_python(ufunc, *inputs)
        # As an array it would have a type, which Python's number lacks.
        return getattr(ufunc, method)(*map(plain, inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._class, name):
            raise AttributeError(name)
        if isinstance(self, COMPLEX) and name in ("real", "imag"):
            return self._of_complex(name[:2], operator.attrgetter(name))
        if isinstance(self, COMPLEX) and name == "conjugate":
            return lambda: self._of_complex("conj", operator.methodcaller(name))
        return getattr(self._class(0) if name in ("dtype", "ndim", "shape") else self._read(), name)

    def __repr__(self) -> str:
        try:
            return repr(self._read())
        except TypeError:
            return "_"

    def __str__(self) -> str:
        return str(self._read()) if isinstance(self, numpy.generic) else repr(self)

    def __copy__(self) -> Number:
        return self

    def __deepcopy__(self, _: object) -> Number:
        return self

    def _of_complex(self, how: str, function: Callable[[Any], Any]) -> Any:
        if _is_computed_by_python(self):
            return in_python(function, self)
        formula, result = Formula(function, self._compute), type(function(self._class(1)))
        if self._observations and not _is_known(self):
            self._observations.on_device.add(formula)
        return Number(result, self._value.unary(how), formula, self._observations, self._sources)

    def __neg__(self) -> Any:
        if isinstance(self, COMPLEX):
            return self._of_complex("neg", operator.neg)
        if self._value.dtype.kind in "bu":
            return _look(operator.neg, self)
        return _arithmetic("mul", operator.mul, self, -1)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        if isinstance(self, COMPLEX):
            return self._of_complex("abs", abs)
        if self._size is not None:
            return greatest(cast(int, self), -self)
        if self._value.dtype.kind in "bu":
            return self
        formula = Formula(abs, self._compute)
        if self._observations and not _is_known(self):
            self._observations.on_device.add(formula)
        return Number(self._class, self._value.unary("abs"), formula, self._observations, self._sources)


def _computation(number: Any) -> Computation:
    return number._compute if type(number) is Number else lambda _: number


def _ask(function: Callable[..., T], numbers: Numbers) -> T:
    question, (observations, _) = Formula(function, *map(_computation, numbers)), _origin(numbers)
    return cast(T, observations.observe(question) if observations else question(()))


def _look(function: Callable[..., T], *numbers: Any) -> T:
    observations, sources = _origin(numbers)
    if observations:
        observations.read |= sources
    return _ask(function, numbers)


def in_python(function: Callable[..., Any], *numbers: Any) -> Any:
    """Applies a pure function. If its result is inexact, each call computes that and passes it to the kernels."""
    observations, sources = _origin(numbers)
    if observations and observations.derive:
        formula = Formula(function, *map(_computation, numbers))
        answer = observations.answer(formula)
        if type(answer) in DERIVED:
            return Number(type(answer), observations.derive(formula, answer), formula, observations, sources)
    return _look(function, *numbers)


def computed_twice(own_class: type, value: Value, function: Callable[..., Any], *numbers: Any) -> Any:
    """A number that the kernels have as `value`. Python has it from a pure function, should the program look."""
    formula, (observations, sources) = Formula(function, *map(_computation, numbers)), _origin(numbers)
    if observations and not _is_known(*numbers):
        observations.on_device.add(formula)
    return Number(own_class, value, formula, observations, sources)


def passes(test: Callable[..., object], *numbers: Any) -> bool:
    """A test that does not make its numbers sizes. A module's numbers pass, since it has no Python to test them."""
    if any(type(number) is Number and not number._observations for number in numbers):
        return True
    return _ask(lambda *given: bool(test(*given)), numbers)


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
            raise StandInError("this extent depends on the data, so traced code cannot look at it") from None

    return cast(int, Number(int, size, read))


def _fits(*numbers: Any, bits: int = 64) -> bool:
    return all(not isinstance(number, int) or abs(number) < 2 ** (bits - 1) for number in numbers)


def _recorded(
    how: Callable[[Value, Value], Value], function: Callable[[Any, Any], Any], a: Any, b: Any
) -> Any:
    """An operation that the kernel does, in the type that Python or NumPy would."""
    if not _fits(*(n for n in (a, b) if type(n) is not Number)) or numpy.bool in (a.__class__, b.__class__):
        return _look(function, a, b)
    result = type(function(*(n.__class__(1) if isinstance(n, numpy.generic) else _one(n) for n in (a, b))))
    if result is int or issubclass(result, float):
        dtype = int64 if result is int else float64
    elif issubclass(result, complex):
        own = (n._value.dtype for n in (a, b) if type(n) is Number and isinstance(n, float | complex))
        dtype = complex_type(next(own, float64))
    else:
        dtype = to_dtype(result)
    # Python's integers may wrap on the way, since the final result is tested.
    left, right = (
        n._value.cast(dtype) if type(n) is Number and result is int else number_value(n, dtype)
        for n in (a, b)
    )
    return computed_twice(result, how(left, right), function, a, b)


def _is_known(*numbers: Any) -> bool:
    """Whether each call's Python can compute them."""
    traced = (n for n in numbers if type(n) is Number)
    return all(n._observations and n._compute not in n._observations.on_device for n in traced)


def is_in_python(number: object) -> bool:
    """Whether it is a number of Python's or NumPy's, or a stand-in for one that each call's Python can compute with."""
    if type(number) is not Number:
        return isinstance(number, SCALARS)
    return bool(number._observations and number._observations.derive) and _is_known(number)


def _is_computed_by_python(*numbers: Any) -> bool:
    observations, _ = _origin(numbers)
    is_inexact = any(isinstance(number, float | complex | numpy.inexact) for number in numbers)
    return is_inexact and bool(observations and observations.derive) and _is_known(*numbers)


def _one(number: Any) -> complex:
    return 1j if isinstance(number, complex) else 1.0 if isinstance(number, float) else 1


def _on_complex(
    how: Callable[[Value, Value], Value], function: Callable[[Any, Any], Any], a: Any, b: Any
) -> Any:
    """Python does it if it can, since its complex arithmetic rounds in its own way."""
    return in_python(function, a, b) if _is_computed_by_python(a, b) else _recorded(how, function, a, b)


def _are_pythons(*numbers: Any) -> bool:
    """Whether Python computes with them, and so raises where NumPy and a kernel give an infinity."""
    return _is_known(*numbers) and not any(isinstance(number, numpy.generic) for number in numbers)


def _divides_as_floats(a: float, b: float) -> bool:
    """Python divides long integers exactly, and only then rounds."""
    return b != 0 and _fits(a, b, bits=54)


def _has_power(base: float, exponent: float) -> bool:
    try:
        pow(base, exponent)
    except ArithmeticError:
        return False
    return True


def _arithmetic(name: str, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if isinstance(a, COMPLEX) or isinstance(b, COMPLEX):
        return _on_complex(lambda left, right: left.binary(name, right), function, a, b)
    divides = name in ("floor_div", "floor_mod")
    if is_size(a) and is_size(b) and name != "div" and not (divides and type(b) is int and b <= 0):
        return from_size(Size.combine(name, a, b))
    # Unlike a sum or a product, a quotient is wrong if an operand has wrapped.
    if divides and not passes(lambda a, b: b != 0 and _fits(a, b), a, b):
        return _look(function, a, b)
    if name == "div" and _are_pythons(a, b) and not passes(_divides_as_floats, a, b):
        return _look(function, a, b)
    return _recorded(lambda left, right: left.binary(name, right), function, a, b)


def _power(a: Any, b: Any) -> Any:
    is_small = type(b) is int and 0 <= b <= MAX_MULTIPLIED_POWER
    if isinstance(a, COMPLEX) or isinstance(b, COMPLEX):
        return _on_complex(lambda x, y: x.powi(b) if is_small else x.binary("pow", y), operator.pow, a, b)
    if is_small and is_size(a):
        return math.prod([a] * b)
    if _are_pythons(a, b) and (isinstance(a, float) or isinstance(b, float)) and not passes(_has_power, a, b):
        return _look(operator.pow, a, b)
    # A kernel's power may differ from Python's in the last bit, except for a square.
    if _is_computed_by_python(a, b) and not (is_small and b <= 2):
        is_real = isinstance(b, int | numpy.integer) or passes(lambda base: not base < 0, a)
        return in_python(operator.pow, a, b) if is_real else _look(operator.pow, a, b)
    if is_small:
        return _recorded(lambda base, _: base.powi(b), operator.pow, a, b)
    # A power of integers may be a float, and a fractional one of a negative number is complex.
    has_floats = any(isinstance(number, float | numpy.floating) for number in (a, b))
    if has_floats and (isinstance(b, int | numpy.integer) or passes(lambda base: not base < 0, a)):
        return _recorded(lambda base, exponent: base.binary("pow", exponent), operator.pow, a, b)
    return _look(operator.pow, a, b)


def _define_binary(method: str, apply: Callable[[Any, Any], Any], reflected: bool = True) -> None:
    function = getattr(operator, f"__{method}__", divmod)

    def either(a: Any, b: Any, other: Any) -> Any:
        if isinstance(other, SCALARS):
            return apply(a, b)
        # Such as a fraction, which does not know a stand-in.
        return function(plain(a), plain(b)) if isinstance(other, abstract.Number) else NotImplemented

    def forward(self: Number, other: Any) -> Any:
        return either(self, other, other)

    def backward(self: Number, other: Any) -> Any:
        return either(other, self, other)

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
    _define_binary("pow", _power)
    for method in ("lshift", "rshift", "and", "or", "xor"):
        _define_binary(method, looking(getattr(operator, f"__{method}__")))
    _define_binary("divmod", looking(divmod))
    for method in ("eq", "ne", "lt", "le", "gt", "ge"):
        _define_binary(method, looking(getattr(operator, method)), reflected=False)
    unary: list[Callable[..., Any]] = [bool, int, float, complex, round, hash, format, math.floor, math.ceil]
    unary += [math.trunc, operator.index, operator.invert]
    for function in unary:
        setattr(Number, f"__{function.__name__}__", looking(function))


_define_operators()


def to_extent(number: Any) -> int:
    """An integer, or a size that stays a formula."""
    if type(number) is int:
        return number
    return cast(int, number) if is_size(number) else operator.index(number)


def to_offset(number: Any) -> int:
    """As `to_extent`, but a module's argument stays a stand-in, since a size could not be negative."""
    if type(number) is not Number or is_size(number) or not isinstance(number, int):
        return to_extent(number)
    return cast(int, number._observations.observe(number._compute) if number._observations else number)


def plain(number: Any) -> Any:
    """Looks at a stand-in, and leaves anything else as it is."""
    return number._read() if type(number) is Number else number


def is_exactly(extent: int, number: int) -> bool:
    """Whether an extent is known to be this number. Unlike `==`, it does not fix a traced one."""
    return type(extent) is int and extent == number


def least(a: int, b: int) -> int:
    return min(a, b) if type(a) is type(b) is int else from_size(Size.combine("minimum", a, b))


def greatest(a: int, b: int) -> int:
    return max(a, b) if type(a) is type(b) is int else from_size(Size.combine("maximum", a, b))


def at_least(number: int, limit: int) -> int:
    """As `greatest`, for any integer and a known limit."""
    return _limited("maximum", max, number, limit)


def at_most(number: int, limit: int) -> int:
    return _limited("minimum", min, number, limit)


def _limited(name: str, function: Callable[[int, int], int], number: Any, limit: int) -> int:
    if type(number) is not Number or not passes(_fits, number):
        return function(plain(number), limit)
    return cast(int, _arithmetic(name, function, number, limit) if _fits(limit) else number)


def shape_of(value: Value) -> tuple[int, ...]:
    return tuple(map(from_size, value.sizes))


def number_value(number: Any, dtype: DType) -> Value:
    """A Python number, or a stand-in for one, as a value of rank 0."""
    return number.to_value(dtype) if type(number) is Number else Value.literal(number, dtype)
