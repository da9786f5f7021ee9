"""A choice between two pieces of work on whole arrays, of which only one is run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import _core
from ._array import Array
from ._core import Value
from ._devices import Device
from ._dtypes import DType, bool_
from ._history import lazy, tracing
from ._operands import Operand, array, common, operand, to_value
from ._state import Layout


class _Promoted(Exception):
    """The second side needs wider types than the first was traced with."""


class _Sides:
    """The results of both sides get the types that `where` would give them."""

    layout: Layout

    def __init__(self, then: Callable[[], Any], otherwise: Callable[[], Any], device: Device) -> None:
        self.then, self.otherwise, self.device = then, otherwise, device
        self.dtypes: list[DType] = []
        self.firsts: list[Any] = []

    def first(self, _: object) -> list[Value]:
        self.layout = Layout(self.then())
        self.firsts = [operand(x, self.device) for x in self.layout.leaves]
        self.dtypes = self.dtypes or [common([x]) for x in self.firsts]
        return self._values(self.firsts)

    def second(self, _: object) -> list[Value]:
        given = [operand(x, self.device) for x in self.layout.match(self.otherwise(), "the other side")]
        promoted = [common(pair) for pair in zip(self.firsts, given, strict=True)]
        if promoted != self.dtypes:
            self.dtypes = promoted
            raise _Promoted
        return self._values(given)

    def _values(self, members: list[Any]) -> list[Value]:
        here = (array(x, self.device) if type(x) is Array else x for x in members)
        return [
            lazy(to_value(x, dtype), self.device, x)._value
            for x, dtype in zip(here, self.dtypes, strict=True)
        ]

    def choose(self, condition: Array) -> Any:
        with tracing() as captured:
            results = _core.branch(condition._value.cast(bool_), self.first, self.second)
        return self.layout.rebuild([lazy(x, self.device, condition, *captured) for x in results])


def branch(condition: Operand, then: Callable[[], Any], otherwise: Callable[[], Any], /) -> Any:
    """`then() if condition else otherwise()`, where the condition may be a stand-in, of rank 0.

    Both functions are traced, and must give the same shapes in the same containers. Unlike in `where`, only the side
    that is taken is computed and checked.
    """
    if not isinstance(condition, Array):
        return then() if condition else otherwise()
    sides = _Sides(then, otherwise, condition._device)
    try:
        return sides.choose(condition)
    except _Promoted:
        return sides.choose(condition)
