"""Tuples, lists and dicts of things, as a flat list and a structure that can be hashed."""

from collections.abc import Iterator
from typing import Any

# `None` for a leaf, and otherwise the type, the keys of a dict, and the members' structures.
Structure = tuple[type, tuple[Any, ...], tuple[Any, ...]] | None


def flatten(tree: Any, leaves: list[Any]) -> Structure:
    if type(tree) is dict:
        return dict, tuple(tree), tuple(flatten(member, leaves) for member in tree.values())
    if type(tree) in (tuple, list) or (isinstance(tree, tuple) and hasattr(tree, "_fields")):
        return type(tree), (), tuple(flatten(member, leaves) for member in tree)
    leaves.append(tree)
    return None


def rebuild(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, inner = structure
    members = [rebuild(member, leaves) for member in inner]
    if kind is dict:
        return dict(zip(keys, members, strict=True))
    return kind(members) if kind in (tuple, list) else kind(*members)


def holds(tree: Any, structure: Structure, leaves: list[Any]) -> bool:
    """Whether a tree has this structure and these very leaves."""
    own: list[Any] = []
    return flatten(tree, own) == structure and all(a is b for a, b in zip(own, leaves, strict=True))
