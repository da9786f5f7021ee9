"""The containers that a loop's state may be in: tuples, lists, dicts and dataclasses, nested in any way.

`None` and strings among them are not state, and must stay as they are.
"""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterator, Sequence
from typing import Any


def _is_fixed(x: object) -> bool:
    return x is None or isinstance(x, str)


def _parts(x: Any) -> dict[Any, Any] | None:
    """A container's members, by their keys, places or names."""
    if isinstance(x, dict):
        return dict(x.items())
    if isinstance(x, tuple | list):
        return dict(enumerate(x))
    # Under `jit` the class is a twin, through which a trace would have to follow all of `dataclasses`.
    classes = sys.modules.get(f"{__package__}._jit.classes")
    cls = classes.original_class(type(x)) if classes else type(x)
    if dataclasses.is_dataclass(cls):
        return {field.name: getattr(x, field.name) for field in dataclasses.fields(cls)}
    return None


def _container(kind: type, parts: dict[Any, Any]) -> Any:
    if issubclass(kind, dict):
        return parts
    if issubclass(kind, tuple | list):
        return kind(*parts.values()) if hasattr(kind, "_fields") else kind(parts.values())
    # Its `__init__` has run once already, and might look at the values or change them.
    made: Any = object.__new__(kind)
    for name, value in parts.items():
        object.__setattr__(made, name, value)
    return made


class Layout:
    """The containers of some state as they were given, and the arrays and numbers in them."""

    def __init__(self, state: Any) -> None:
        parts = _parts(state)
        self._kind = state.__class__ if isinstance(state, tuple | list | dict) else type(state)
        self._inner = None if parts is None else {key: Layout(part) for key, part in parts.items()}
        self._fixed = [state] if _is_fixed(state) else []
        self.leaves: list[Any] = [] if self._fixed else [state]
        if self._inner is not None:
            self.leaves = [leaf for part in self._inner.values() for leaf in part.leaves]

    @property
    def is_leaf(self) -> bool:
        return self._inner is None and not self._fixed

    def forget(self) -> None:
        """Lets go of the leaves, but not of their number."""
        self.leaves = [None] * len(self.leaves)
        for part in (self._inner or {}).values():
            part.forget()

    def spread(self, prefix: Any, what: str) -> list[Any]:
        """Something for each leaf, from containers that may end early: what they end in stands for all that is below."""
        parts = _parts(prefix)
        if parts is None:
            return [prefix] * len(self.leaves)
        if self._inner is None or parts.keys() != self._inner.keys():
            own = "one array" if self._inner is None else f"a container with the keys {list(self._inner)}"
            raise ValueError(f"{what} is {prefix!r}, which does not match {own}")
        return [
            each for key, part in self._inner.items() for each in part.spread(parts[key], f"{what}[{key!r}]")
        ]

    def rebuild(self, leaves: Sequence[Any]) -> Any:
        """New containers around other leaves."""
        return self._around(iter(leaves))

    def _around(self, leaves: Iterator[Any]) -> Any:
        if self._inner is None:
            return self._fixed[0] if self._fixed else next(leaves)
        return _container(self._kind, {key: part._around(leaves) for key, part in self._inner.items()})

    def match(self, state: Any, what: str) -> list[Any]:
        """The leaves of state that must have this layout. A list may stand for a tuple, and keys may be in any order."""
        parts = _parts(state)
        if self._fixed:
            if not _is_fixed(state) or state != self._fixed[0]:
                raise TypeError(f"{what} must stay {self._fixed[0]!r}, which is not an array or a number")
            return []
        if self._inner is None:
            if parts is not None and list(parts) != [0]:
                raise TypeError(f"{what} must be one array, not a {state.__class__.__name__} of {len(parts)}")
            return [state if parts is None else parts[0]]
        parts = {0: state} if parts is None else parts
        if parts.keys() != self._inner.keys():
            if issubclass(self._kind, tuple | list) and len(parts) != len(self._inner):
                raise TypeError(f"{what} must be {len(self._inner)} arrays, not {len(parts)}")
            raise TypeError(f"{what} must have the keys {list(self._inner)}, not {list(parts)}")
        inner = self._inner.items()
        return [leaf for key, part in inner for leaf in part.match(parts[key], f"{what}[{key!r}]")]
