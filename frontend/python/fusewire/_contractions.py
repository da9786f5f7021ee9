"""NumPy's sums of products over labelled axes, and over sliding windows."""

from __future__ import annotations

import operator
import string
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Literal, TypeAlias

from . import _core
from ._array import Array
from ._core import Value
from ._dtypes import DTypeLike, bool_, float32, to_dtype
from ._operands import array, common, device_of
from ._repeats import applied
from ._views import read_only, reshape

_Mode: TypeAlias = Literal["full", "same", "valid"]


def _summed(
    name: Hashable, given: Sequence[object], dtype: DTypeLike | None, build: Callable[[list[Value]], Value]
) -> Array:
    """`build` gets the values in one type. Bools are counted in floats, which never wrap to 0."""
    device = device_of(given)
    arrays = [array(x, device) for x in given]
    wanted = common(arrays) if dtype is None else to_dtype(dtype)

    def typed(values: list[Value]) -> list[Value]:
        factors = [value.cast(wanted).cast(float32 if wanted == bool_ else wanted) for value in values]
        return [build(factors).cast(wanted)]

    return applied((name, wanted), arrays, device, typed)[0]


def _letters(labels: Iterable[Any]) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase

    def letter(label: Any) -> str:
        if not 0 <= operator.index(label) < len(letters):
            raise ValueError(f"a subscript must be from 0 to {len(letters) - 1}, not {label}")
        return letters[operator.index(label)]

    return "".join("..." if label is Ellipsis else letter(label) for label in labels)


def _sums_nothing(subscripts: str) -> bool:
    given, arrow, kept = subscripts.partition("->")
    labels = [label for label in given if label.isalpha()]
    return all(label in kept if arrow else labels.count(label) == 1 for label in labels)


def einsum(*arguments: Any, dtype: DTypeLike | None = None, optimize: object = True) -> Array:
    """Sums of products in Einstein's notation: `einsum("ij,jk->ik", a, b)`, or `einsum(a, [0, 1], b, [1, 2], [0, 2])`.

    The operands are multiplied in the order that needs the least work, whatever `optimize` says.
    """
    if len(arguments) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    if isinstance(arguments[0], str):
        subscripts, operands = arguments[0], arguments[1:]
    else:
        operands, subscripts = arguments[:-1:2], ",".join(map(_letters, arguments[1::2]))
        subscripts += "->" + _letters(arguments[-1]) if len(arguments) % 2 else ""
    result = _summed(("einsum", subscripts), operands, dtype, lambda values: _core.einsum(subscripts, values))
    return read_only(result) if len(operands) == 1 and _sums_nothing(subscripts) else result


def slide(a: Array, v: Array, mode: _Mode, is_correlation: bool, is_direct: bool = False) -> Array:
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"the mode must be 'full', 'same' or 'valid', not {mode!r}")
    device = device_of((a, v))
    vectors = [x if x.ndim else reshape(x, (1,)) for x in (array(a, device), array(v, device))]
    how = mode, is_correlation, is_direct
    return _summed(("convolve", *how), vectors, None, lambda pair: _core.convolve(pair[0], pair[1], *how))


def convolve(a: Array, v: Array, /, mode: _Mode = "full") -> Array:
    """The convolution of two vectors. Long ones of floats are convolved by Fourier transforms."""
    return slide(a, v, mode, is_correlation=False)


def correlate(a: Array, v: Array, /, mode: _Mode = "valid") -> Array:
    """`convolve`, with `v` reversed and conjugated."""
    return slide(a, v, mode, is_correlation=True)
