"""Leaves a Series, a DataArray and the like to their own libraries, as NumPy does. They keep labels, and may skip NaNs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy

from .._array import Array
from .._numbers import Number

Function = TypeVar("Function", bound=Callable[..., Any])

_PLAIN = numpy.ndarray.__array_ufunc__


def has_own_functions(given: Any) -> bool:
    """Whether it is another library's array, which tells NumPy to hand its work over."""
    handler = getattr(type(given), "__array_ufunc__", None)
    return handler is not None and handler is not _PLAIN and not isinstance(given, Array | Number)


def handing_over(function: Function) -> Function:
    """For a function that NumPy leaves to a method of its first argument."""
    numpys = getattr(numpy, function.__name__)

    @functools.wraps(function)
    def either(*args: Any, **options: Any) -> Any:
        first = args[0] if args else options.get("a")
        if type(first) is not Array and has_own_functions(first):
            return numpys(*args, **options)
        return function(*args, **options)

    return cast(Function, either)
