"""Finds the script that serves a call, or makes one."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy

from .._array import Array
from .._history import thread
from .._nans import traps
from .functions import PLAIN
from .inputs import Changes
from .outcome import EagerFailure
from .script import MISS, Run
from .trace import trace

P = ParamSpec("P")
R = TypeVar("R")

# The scripts that a function keeps: for different arguments, and within those for whatever else it reads.
MAX_SIGNATURES = 256
MAX_VARIANTS = 64
# After this many calls in a row that no script serves, tracing costs more than it saves, and is tried ever less often.
MAX_MISSES = 8

log = logging.getLogger("fusewire")


def _signature(x: Any) -> object:
    """Only narrows the search, since a script checks for itself. It must not keep an object alive."""
    kind = type(x)
    if kind is Array:
        return x._signature, x._device
    if kind is numpy.ndarray:
        return x.shape, x.dtype
    return x if kind is str or kind is bool else id(kind)


def _no_script(*_: object) -> Any:
    return MISS


class Variants:
    """The scripts for one signature, the newest first."""

    def __init__(self) -> None:
        self.scripts: list[Run] = []
        self.misses = 0

    def add(self, run: Run) -> None:
        self.scripts = [run, *self.scripts][:MAX_VARIANTS]


class Cache:
    __slots__ = ("changes", "latest", "variants")

    def __init__(self) -> None:
        self.latest: Run = _no_script
        self.variants: dict[object, Variants] = {}
        self.changes = Changes()

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """For a call that the latest script does not serve."""
        key = (*map(_signature, (*args, *kwargs.values())), tuple(kwargs))
        variants = self.variants.get(key) or Variants()
        for run in variants.scripts:
            if (result := run(function, args, kwargs)) is not MISS:
                self.latest, variants.misses = run, 0
                return result
        # The next call then comes here, and ends the count of misses if it is served.
        self.latest, name = _no_script, getattr(function, "__qualname__", "a function")
        if key not in self.variants and len(self.variants) >= MAX_SIGNATURES:
            self.variants.pop(next(iter(self.variants.copy())), None)
        self.variants[key], misses = variants, variants.misses + 1
        if misses > MAX_MISSES and misses.bit_count() > 1:
            variants.misses = misses
            log.info("%s is run as it is, since what it looks at keeps changing", name)
            return function(*args, **kwargs)
        run, refusal, _ = trace(function, args, kwargs, self.changes)
        variants.misses = misses
        if refusal:
            log.info("%s is run as it is, since %s", name, refusal)
        # A call that raises leaves no script, since one that runs the function as it is would serve good calls too.
        try:
            result = run(function, args, kwargs)
        except EagerFailure:
            variants.add(run)
            raise
        if result is MISS:
            return function(*args, **kwargs)
        variants.add(run)
        return result


def jit(function: Callable[P, R], /) -> Callable[P, R]:
    """Traces a function, so that later calls run only compiled code. A call gives what the function would.

    Arguments, attributes, globals and cells are read on each call, and what the function writes to them is written on
    each call. New values of arrays and numbers need no new trace, unless it looks at a number, as `if` and `range` do.
    A function that uses something that a trace cannot follow, such as `print` or a clock, is run as it is.
    """
    cache = Cache()

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if thread.period.traces or traps.count:
            return function(*args, **kwargs)
        try:
            result = cache.latest(function, args, kwargs)
            return cache.call(function, args, kwargs) if result is MISS else result
        except EagerFailure:
            pass
        return function(*args, **kwargs)

    setattr(call, PLAIN, function)
    return call
