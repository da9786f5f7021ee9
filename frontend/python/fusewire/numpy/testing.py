"""`numpy.testing`. Its assertions get copies of Fusewire's arrays, since some of them go by an argument's class."""

from __future__ import annotations

import functools
from typing import Any

import numpy.testing

from .._array import Array

__all__ = numpy.testing.__all__


def _on_host(given: Any) -> Any:
    if type(given) in (list, tuple):
        return type(given)(map(_on_host, given))
    if type(given) is dict:
        return {key: _on_host(item) for key, item in given.items()}
    return numpy.asarray(given)[() if given._is_scalar else ...] if isinstance(given, Array) else given


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    theirs = getattr(numpy.testing, name)
    if not (name.startswith("assert_") and name.endswith(("equal", "allclose", "less", "ulp"))):
        return theirs

    @functools.wraps(theirs)
    def assertion(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return theirs(*_on_host(args), **_on_host(kwargs))

    return assertion
