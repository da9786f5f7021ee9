"""NumPy's rules for the width of a histogram's bins. Each reads a few statistics of the data, since a shape depends on them."""

from __future__ import annotations

import math
from collections.abc import Callable

from .. import _statistics
from .._array import Array
from ._quantiles import percentile

# Gives the counts in so many bins.
Counter = Callable[[int], Array]

RULES = ("auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges")


def _doane(x: Array, span: float) -> float:
    size, deviation = x.size, float(_statistics.std(x))
    if size <= 2 or not deviation > 0:
        return 0
    skew = float(_statistics.mean(((x - _statistics.mean(x)) / deviation) ** 3))
    error = math.sqrt(6 * (size - 2) / ((size + 1) * (size + 3)))
    return span / (1 + math.log2(size) + math.log2(1 + abs(skew) / error))


def _stone(size: int, span: float, count: Counter) -> float:
    def risk(bins: int) -> float:
        return (2 - (size + 1) * float(_statistics.sum((count(bins) / size) ** 2))) / (span / bins)

    return span / min(range(1, max(100, math.isqrt(size)) + 1), key=risk) if size > 1 and span else 0


def bin_width(rule: str, x: Array, count: Counter) -> float:
    """For a vector with some elements. It is 0 if the rule has no answer."""
    size, span = x.size, float(_statistics.max(x)) - float(_statistics.min(x))
    match rule:
        case "sqrt":
            return span / math.sqrt(size)
        case "sturges":
            return span / (math.log2(size) + 1)
        case "rice":
            return span / (2 * math.pow(size, 1 / 3))
        case "scott":
            return math.pow(24 * math.sqrt(math.pi) / size, 1 / 3) * float(_statistics.std(x))
        case "fd":
            upper, lower = map(float, percentile(x, [75, 25]))
            return 2 * (upper - lower) * math.pow(size, -1 / 3)
        case "doane":
            return _doane(x, span)
        case "stone":
            return _stone(size, span, count)
        case _:
            fd, root, sturges = (bin_width(other, x, count) for other in ("fd", "sqrt", "sturges"))
            return min(max(fd, root / 2), sturges)
