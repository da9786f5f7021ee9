"""Brings seeds and the parameters of distributions into the few forms that a draw takes."""

from __future__ import annotations

import os
from typing import Any

import numpy

from ..._array import Array
from ..._counters import Counter
from ..._dtypes import float64, int64
from ..._looks import looks
from ..._numbers import Number, computed_twice, in_python, passes, plain
from .._arguments import to_array
from .._checks import checked

REALS = (int, float, numpy.integer, numpy.floating, numpy.bool)


def real(given: Any) -> Any:
    """Python's `float`, a stand-in for one, or an array of the device's default floats."""
    kind = type(given)
    if kind is float:
        return given
    if kind is Number and isinstance(given, REALS):
        return in_python(float, given) if isinstance(given, numpy.generic) else given * 1.0
    if kind is int or (kind is not Array and kind is not Counter and isinstance(given, REALS)):
        return float(given)
    x = to_array(given)
    if x.dtype.kind == "c":
        raise TypeError("a distribution's parameter cannot be complex")
    return x.astype(float64, copy=False)


def whole(given: Any) -> Any:
    """Python's `int`, a stand-in for one, or an array of integers. As in NumPy, floats are truncated."""
    kind = type(given)
    if kind is int or (kind is Number and given.__class__ is int):
        return given
    if kind is Number and issubclass(given.__class__, numpy.signedinteger):
        return computed_twice(int, given._value.cast(int64), int, given)
    if kind is not Array and kind is not Counter and isinstance(given, REALS):
        return int(given)
    x = to_array(given)
    return x if x.dtype.kind in "iu" else x.astype(int64)


def not_negative(parameter: Any, what: str) -> Any:
    """NaN passes, as it does in NumPy."""
    if type(parameter) is Array:
        return checked(parameter, ~(parameter < 0), f"{what} cannot be negative")
    if parameter < 0 if type(parameter) is float else not passes(lambda given: not given < 0, parameter):
        raise ValueError(f"{what} cannot be negative, as {parameter} is")
    return parameter


def _signed(seed: int) -> int:
    return seed - 2**64 if seed >= 2**63 else seed


def hashed_seed(sequence: Any) -> int:
    """That of one of NumPy's seed sequences."""
    return _signed(int(sequence.generate_state(1, numpy.uint64)[0]))


def to_seed(seed: Any) -> int:
    """A signed 64-bit integer. One under 2^64 keeps its bits, so its stream is that of `fusewire.Random`."""
    if seed is None:
        # No trace can stand for this.
        looks.count += 1
        return _signed(int.from_bytes(os.urandom(8)))
    if type(seed) is Number and isinstance(seed, int) and passes(lambda given: given >= 0, seed):
        return seed
    seed = seed.tolist() if isinstance(seed, Array) else plain(seed)
    if isinstance(seed, int | numpy.integer) and 0 <= seed < 2**64:
        return _signed(int(seed))
    if isinstance(seed, numpy.random.Generator | numpy.random.RandomState):
        return _signed(int.from_bytes(seed.bytes(8)))
    if isinstance(seed, numpy.random.BitGenerator):
        seed = seed.random_raw(2)
    return hashed_seed(
        seed if isinstance(seed, numpy.random.SeedSequence) else numpy.random.SeedSequence(seed)
    )
