"""Making arrays."""

from __future__ import annotations

from .._array import Array
from .._creation import converted
from .._dtypes import DTypeLike
from ._arguments import ArrayLike

__all__ = ["asarray"]


def asarray(a: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """The array itself, or one that is made of anything that NumPy converts."""
    return converted(a, dtype, None)
