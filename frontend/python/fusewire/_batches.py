"""Makes a function of one item into a function of a batch, with JAX's signature."""

from __future__ import annotations

import operator
from typing import Any

from . import _core
from ._array import Array
from ._core import Value
from ._derivatives import Function, own_copy, transformed
from ._history import lazy, taken, thread, tracing
from ._operands import array, device_of, to_axis
from ._state import Layout


def _batch_first(x: Array, axis: int) -> Value:
    if not x.ndim:
        raise ValueError("vmap cannot map over an argument of rank 0; give it None in in_axes")
    axis = to_axis(axis, x.ndim)
    return (
        x._value.permute([axis, *(other for other in range(x.ndim) if other != axis)]) if axis else x._value
    )


def _common_size(batches: list[Value], axis_size: int | None) -> Any:
    sizes = [batch.sizes[0] for batch in batches] + ([] if axis_size is None else [axis_size])
    if not sizes:
        raise ValueError("vmap needs an argument to map over, or axis_size")
    if len({size for size in sizes if type(size) is int}) > 1:
        raise ValueError(f"vmap needs batches of one size, not of the sizes {sizes}")
    return sizes[0]


def _placed(value: Value, is_batched: bool, axis: int | None, size: Any) -> Value:
    if axis is None:
        if is_batched:
            raise ValueError("a result of vmap differs within the batch, so it cannot have None in out_axes")
        return value
    stacked = value if is_batched else value.resize("broadcast_to", [size, *value.sizes])
    order = list(range(1, stacked.ndim))
    order.insert(place := to_axis(axis, stacked.ndim), 0)
    return stacked.permute(order) if place else stacked


def _mapped(fun: Function, options: tuple[Any, ...], /, *args: Any, **kwargs: Any) -> Any:
    in_axes, out_axes, axis_size = options
    if isinstance(in_axes, tuple | list) and len(in_axes) != len(args):
        raise ValueError(f"in_axes is {in_axes!r}, which does not match {len(args)} positional arguments")
    positional, named = Layout(args), Layout(kwargs)
    leaves = [*positional.leaves, *named.leaves]
    axes = [*positional.spread(in_axes, "in_axes"), *named.spread(0, "in_axes")]
    device = device_of(leaves)
    given = {place: array(leaves[place], device) for place, axis in enumerate(axes) if axis is not None}
    batches = [_batch_first(x, axes[place]) for place, x in given.items()]
    size, layouts, made = _common_size(batches, axis_size), list[Layout](), list[Array]()

    def body(items: list[Value]) -> list[Value]:
        own = {place: lazy(item, x._device, x) for item, (place, x) in zip(items, given.items(), strict=True)}
        members, count = (
            [own[place] if place in own else own_copy(x) for place, x in enumerate(leaves)],
            len(positional.leaves),
        )
        layouts.append(Layout(fun(*positional.rebuild(members[:count]), **named.rebuild(members[count:]))))
        made.extend(array(x, device) for x in layouts[0].leaves)
        return [taken(x) for x in made]

    with tracing() as captured:
        thread.period.repeats = True
        results = _core.over_batch(size, batches, body)
    device, axes = device_of([*captured, *made], device), layouts[0].spread(out_axes, "out_axes")
    placed = (_placed(*result, axis, size) for result, axis in zip(results, axes, strict=True))
    return layouts[0].rebuild([lazy(value, device, *captured) for value in placed])


def vmap(fun: Function, in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None) -> Function:
    """A function that applies `fun` to each item along an axis of its arguments, and stacks the results.

    `in_axes` is that axis, or `None` for an argument that all items share, or a tuple or list of those for the positional
    arguments, which may go on into their containers. Keyword arguments are mapped along their first axis. `out_axes` is the
    same for the results. `fun` is traced once, on stand-ins for one item.
    """
    return transformed(
        _mapped, fun, in_axes, out_axes, axis_size if axis_size is None else operator.index(axis_size)
    )
