"""Prints the special functions' worst errors, in units in the last place, on the devices that are named. It needs mpmath."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import fusewire as fw
import fusewire._special
import mpmath as mp  # type: ignore[import-not-found]
import numpy

mp.mp.dps = 40
COUNT = 2500
random = numpy.random.default_rng(0)
Function = Callable[[Any], Any]


def even(low: float, high: float, count: int = COUNT) -> Any:
    return random.uniform(low, high, count)


def both(x: Any) -> Any:
    return numpy.concatenate([x, -x])


def cases(dtype: str) -> Iterator[tuple[str, Function, list[Any]]]:
    limits = numpy.finfo(dtype)
    decades, (underflow, overflow) = numpy.log10(limits.max) - 3, (10, 91) if dtype == "f4" else (27, 713)
    positive = [10 ** even(-decades, decades), even(0, 3), even(0, 12)]
    positive += [root + both(10 ** even(-15, -1, COUNT // 5)) for root in (1, 2, 1.4616321449683622)]
    negative = [-even(0, 12), -(10 ** even(-decades, 5))]
    yield "erfc", mp.erfc, [even(-6, underflow, 2 * COUNT), even(-1, 3, 2 * COUNT), both(10 ** even(-20, 0))]
    tails = [even(-1, 1), 1 - 10 ** even(numpy.log10(limits.eps), 0), 10 ** even(-decades, 0, COUNT // 5)]
    yield "erfinv", mp.erfinv, tails
    yield from (("lgamma", lambda x: mp.loggamma(x).real, side) for side in (positive, negative))
    yield from (("digamma", mp.digamma, side) for side in (positive, negative))
    yield "cbrt", mp.cbrt, [10 ** even(-decades, decades, 4 * COUNT)]
    yield "i0", lambda x: mp.besseli(0, x), [even(0, 12, 2 * COUNT), even(0, overflow)]


def worst_errors(name: str, exact: Function, x: Any) -> Iterator[float]:
    is_reflected = x.max() < 0
    x = x[x != numpy.round(x)] if is_reflected else x
    wanted = [exact(mp.mpf(float(each))) for each in x]
    sizes = numpy.array([abs(float(each)) for each in wanted])
    if is_reflected:
        sizes = numpy.maximum(sizes, [max(1, abs(float(exact(1 - mp.mpf(float(each)))))) for each in x])
    for device in sys.argv[1:]:
        got = getattr(fusewire._special, name)(fw.asarray(x, device=device)).tolist()
        errors = numpy.array([abs(a - b) for a, b in zip(got, wanted, strict=True)])
        errors /= numpy.spacing(sizes.astype(x.dtype)).astype(float)
        # wgpu may flush subnormal results.
        yield float(max(errors[(sizes >= numpy.finfo(x.dtype).tiny) | (device != "wgpu")]))


for dtype in ("f4", "f8"):
    for name, exact, parts in cases(dtype):
        errors = worst_errors(name, exact, numpy.concatenate(parts).astype(dtype))
        print(dtype, name, *(f"{error:.1f}" for error in errors))
