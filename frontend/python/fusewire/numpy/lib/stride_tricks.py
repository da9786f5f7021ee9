"""Views in which an element appears more than once."""

from __future__ import annotations

from collections.abc import Sequence

from ..._array import Array
from ..._numbers import passes
from ..._operands import Axes, as_tuple, to_axis, to_counts, to_shape
from ..._views import broadcast_to, moveaxis, sliding
from .._arguments import ArrayLike, to_array

__all__ = ["as_strided", "sliding_window_view"]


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


def as_strided(
    x: ArrayLike,
    shape: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> Array:
    """A read-only view with a shape, and strides in bytes, of an array whose elements lie in order. It must stay within them."""
    given = to_array(x)
    extents, width = given.shape if shape is None else to_counts(shape), given.dtype.itemsize
    steps = to_shape(given.strides if strides is None else strides)
    if not given._is_packed:
        raise ValueError("the elements must lie in order; use `sliding_window_view`, or make a copy first")
    if len(steps) != len(extents) or any(step < 0 or step % width for step in steps):
        raise ValueError(
            f"the shape {extents} needs a stride of 0 or more whole elements for each axis, not {steps}"
        )
    if 0 in extents:
        return broadcast_to(to_array(0, given.dtype, given._device), extents)
    reaches = [(extent - 1) * step // width for extent, step in zip(extents, steps, strict=True)]
    if sum(reaches) >= given.size:
        raise ValueError(f"the shape {extents} and the strides {steps} pass the end of {given.size} elements")
    # Each axis is a window on the first, which shrinks to one element. The longest go first, so no shape is huge.
    view, order = (
        given.ravel()[: sum(reaches) + 1],
        sorted(range(len(steps)), key=lambda axis: -reaches[axis]),
    )
    for axis in order:
        view = sliding(view, 0, reaches[axis] + 1)[..., :: max(steps[axis] // width, 1)]
    return broadcast_to(moveaxis(view[0, ...], tuple(range(len(order))), tuple(order)), extents)
