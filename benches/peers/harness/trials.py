"""Timing programs by turns, and comparing their results."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping

import numpy

from .engines import Engine, Program, is_gpu
from .library import Array, Arrays

# A sample repeats a call for about this long, so that a GPU's queue is kept full.
SAMPLE_SECONDS = 0.02
MAX_CALLS = 50
# A library's threads spin for a while after a call, and would take the cores from the next library.
REST_SECONDS = 0.1


def size_for(device: str, share: float) -> str:
    """Which of a row's sizes to take."""
    return "small" if share < 1 else "gpu" if is_gpu(device) else "cpu"


def brief(why: Exception) -> str:
    return f"{type(why).__name__}: {' '.join(str(why).split())[:300]}"


class Trial:
    """One program on one engine. Its first call compiles, and its second finds how many calls make a sample.

    Each argument is an array or a list of them.
    """

    def __init__(self, engine: Engine, program: Program, hosts: Arrays) -> None:
        self.engine, self.program, self.calls = engine, program, 1
        self.arguments = [[*map(engine.place, x)] if isinstance(x, list) else engine.place(x) for x in hosts]
        engine.wait(self.arguments)
        self.first = self.sample()
        self.calls = min(MAX_CALLS, math.ceil(SAMPLE_SECONDS / self.sample()))

    def sample(self, rest: float = 0) -> float:
        """The seconds for each call."""
        self.results: Arrays = ()
        time.sleep(rest)
        start = time.perf_counter()
        for _ in range(self.calls):
            self.results = self.program(*self.arguments)
        self.engine.wait(self.results)
        return (time.perf_counter() - start) / self.calls

    def fetched(self) -> Arrays:
        """The results that were last timed."""
        return [self.engine.fetch(x) for x in self.results]


def attempt(name: str, engines: Iterable[Engine], start: Callable[[Engine], Trial]) -> dict[str, Trial]:
    """Trials by their engines' names. One that fails is reported and left out."""
    trials = {}
    for engine in engines:
        try:
            trials[engine.name] = start(engine)
        except Exception as why:  # noqa: BLE001
            print(f"{name} fails on {engine.name}: {brief(why)}", file=sys.stderr)
    return trials


def median_seconds(trials: Mapping[str, Trial], samples: int, size: str) -> dict[str, float]:
    """The trials take turns, so that a busy moment slows them all."""
    rest = REST_SECONDS if size == "cpu" else 0
    turns = [{key: trial.sample(rest) for key, trial in trials.items()} for _ in range(samples)]
    return {key: statistics.median(turn[key] for turn in turns) for key in trials}


def difference(got: Arrays, wanted: Arrays) -> float:
    """The largest error, relative to its result's largest magnitude. It is NaN if any element is."""
    return float(numpy.max([relative_error(x, y) for x, y in zip(got, wanted, strict=True)]))


def relative_error(got: Array, wanted: Array) -> float:
    if got.shape != wanted.shape:
        return math.inf
    # The libraries differ in how wide an index is.
    if wanted.dtype.kind in "biu":
        return 0 if numpy.array_equal(got, wanted) else math.inf
    if wanted.itemsize < 4 and got.dtype == wanted.dtype:
        got, wanted = got.astype("float32"), wanted.astype("float32")
    return float(abs(got - wanted).max() / abs(wanted).max()) if got.dtype == wanted.dtype else math.inf
