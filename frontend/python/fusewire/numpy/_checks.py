"""Checks on the elements of arguments, which make no device wait."""

from __future__ import annotations

from .. import _statistics
from .._array import Array
from .._core import is_deferring
from .._errors import CheckError
from .._history import ensured, lazy


def is_at_hand(x: Array) -> bool:
    """Whether looking at its elements costs next to nothing."""
    return x._is_small and not is_deferring()


def checked(x: Array, holds: Array, message: str) -> Array:
    """`x`, unless an element of `holds` is false. The `CheckError` then comes at once, or when `x` is computed."""
    if not is_at_hand(holds):
        return lazy(ensured(x._value, holds._value, message), x._device, x, holds)._as_scalar(x._is_scalar)
    if not _statistics.all(holds):
        raise CheckError(message)
    return x
