"""Views in which an element appears more than once."""

from __future__ import annotations

from collections.abc import Sequence

from ..._array import Array
from ..._numbers import passes
from ..._operands import Axes, as_tuple, to_axis, to_counts
from ..._views import sliding
from .._arguments import ArrayLike, to_array

__all__ = ["sliding_window_view"]


def sliding_window_view(
    x: ArrayLike,
    window_shape: int | Sequence[int],
    axis: Axes = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Array:
    """A read-only view of every window of a shape, whose axes come last. It copies nothing, and fuses with what reads it."""
    view, lengths = to_array(x), to_counts(window_shape, "a window's extent")
    axes = range(view.ndim) if axis is None else [to_axis(each, view.ndim) for each in as_tuple(axis)]
    if writeable:
        raise ValueError("windows overlap, so they cannot be written; assign to slices of the array instead")
    if len(axes) != len(lengths):
        raise ValueError(f"a window of shape {lengths} cannot slide along {len(axes)} axes")
    for along, length in zip(axes, lengths, strict=True):
        if not passes(lambda own, extent: own <= extent, length, view.shape[along]):
            raise ValueError(f"a window of shape {lengths} is larger than the array")
        view = sliding(view, along, length)
    return view
