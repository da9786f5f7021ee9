"""What a trace may use as it is: values that cannot change, and library code that depends only on its arguments."""

from __future__ import annotations

import enum
import fractions
import operator
import re
import sys
import types
from typing import Any

import numpy

# Each comes with its submodules, except for those that are listed as impure.
PURE_MODULES = {
    *("abc", "bisect", "builtins", "cmath", "collections", "copy", "dataclasses", "enum"),
    *("fractions", "functools", "itertools", "math", "numbers", "operator", "re", "statistics", "string"),
    *("types", "typing", "_abc", "_bisect", "_collections", "_collections_abc", "_functools", "_operator"),
    *("einops", "fusewire", "numpy", "scipy.special"),
}
IMPURE = {
    *(f"builtins.{name}" for name in ("__build_class__", "__import__", "breakpoint", "eval", "exec")),
    *(f"builtins.{name}" for name in ("globals", "id", "input", "open", "print")),
    *(f"numpy.{name}" for name in ("datetime64", "fromfile", "fromregex", "genfromtxt", "load", "loadtxt")),
    *(f"numpy.{name}" for name in ("memmap", "random", "save", "savetxt", "savez", "savez_compressed")),
    *(f"numpy.{name}" for name in ("ctypeslib", "f2py", "lib.format", "lib.npyio", "matlib", "testing")),
    *(f"numpy.{name}" for name in ("get_printoptions", "getbufsize", "geterr", "geterrcall")),
    *(f"numpy.{name}" for name in ("printoptions", "set_printoptions", "setbufsize", "seterr", "seterrcall")),
    *(
        f"numpy.{name}"
        for name in ("info", "lib._datasource", "lib._npyio_impl", "show_config", "show_runtime")
    ),
    "statistics.NormalDist",
    "fusewire.numpy._files",
}
# The rest of the standard library mostly deals with the world outside, but these only arrange the program's own code.
FOLLOWED_MODULES = {"argparse", "contextlib"}

# For these, equal values of one type cannot be told apart.
ATOMS = {type(None), type(...), type(NotImplemented), bool, int, str, bytes, re.Pattern}
# Nor can these, if they also print the same.
PRINTED = {float, complex, range, fractions.Fraction, numpy.finfo, numpy.iinfo}
UNBOUND_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
DISPATCHER = type(numpy.sum)


def is_constant(x: Any) -> bool:
    kind = type(x)
    if kind in ATOMS or kind in PRINTED or issubclass(kind, numpy.dtype | numpy.number | numpy.bool):
        return True
    if kind is tuple or kind is frozenset:
        return all(map(is_constant, x))
    if kind is slice:
        return is_constant((x.start, x.stop, x.step))
    return issubclass(kind, enum.Enum) and is_pure(kind) and is_constant(x._value_)


def _has_state(member: enum.Enum) -> bool:
    return not all(name.startswith("_") and name.endswith("_") for name in vars(member))


def same(a: Any, b: Any) -> bool:
    """Whether `a` cannot be told from the constant `b`. Unlike `==`, it tells 2 from 2.0, and 0.0 from -0.0."""
    kind = type(b)
    if a is b or type(a) is not kind:
        return a is b
    if kind is float and a == b != 0:
        return True
    if kind is tuple or kind is frozenset:
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(same, a, b)))
    if kind is slice:
        return same((a.start, a.stop, a.step), (b.start, b.stop, b.step))
    if kind in ATOMS or issubclass(kind, numpy.dtype):
        return bool(a == b)
    if issubclass(kind, numpy.generic):
        return bool(a.dtype == b.dtype and a.tobytes() == b.tobytes())
    return kind in PRINTED and repr(a) == repr(b)


def _is_pure_name(module: object, name: str) -> bool:
    parts = f"{module}.{name}".split(".")
    prefixes = {".".join(parts[:end]) for end in range(1, len(parts) + 1)}
    return bool(prefixes & PURE_MODULES) and not prefixes & IMPURE


def is_pure(x: Any) -> bool:
    """Whether it is a library's function or class that reads and changes nothing but its arguments."""
    kind = type(x)
    if kind is types.FunctionType:
        # A library's decorator may have wrapped the program's function.
        if not is_pure(vars(x).get("__wrapped__", abs)):
            return False
        modules = (x.__globals__.get("__name__"), x.__module__)
        return all(_is_pure_name(module, x.__name__) for module in modules)
    if kind is types.BuiltinFunctionType:
        owner = x.__self__
        if owner is None or type(owner) is types.ModuleType:
            return _is_pure_name(x.__module__, x.__name__)
        return issubclass(type(owner), type) and is_pure(owner)
    if kind in UNBOUND_METHODS:
        return is_pure(x.__objclass__)
    if kind is numpy.ufunc:
        # `frompyfunc` makes those that take only objects.
        return any("O" not in loop for loop in x.types) or not x.types
    if issubclass(kind, enum.EnumType):
        members = (member for base in x.__mro__ for member in vars(base).values())
        is_plain = all(name.startswith("_") or name in x.__members__ for name in vars(x))
        is_plain &= not any(map(_has_state, x.__members__.values()))
        return is_plain and all(is_pure(member) for member in members if _is_code(member))
    if kind is DISPATCHER or issubclass(kind, type):
        return _is_pure_name(x.__module__, x.__name__)
    # Such as a loaded module and its entries.
    if vars(kind).get("_never_changes") and _is_pure_name(kind.__module__, kind.__name__):
        return True
    # What is left are annotations, and objects such as `numpy.s_` that only turn an index into a value.
    return (
        kind in (types.GenericAlias, types.UnionType)
        or kind.__module__ == "typing"
        or any(x is helper for helper in (numpy.s_, numpy.r_, numpy.c_, numpy.mgrid, numpy.ogrid))
    )


def is_its_attributes(kind: type) -> bool:
    """Whether it is one of Fusewire's classes whose objects a trace follows through their attributes, as `Random` is."""
    return "_is_its_attributes" in vars(kind) and _is_pure_name(kind.__module__, kind.__name__)


def _is_code(member: object) -> bool:
    return type(member) in (types.FunctionType, property)


def is_followed(module: object) -> bool:
    """Whether a trace follows the Python code of this module, as it does the program's own."""
    package = str(module).partition(".")[0]
    if package in FOLLOWED_MODULES:
        return True
    return package not in sys.stdlib_module_names and package not in PURE_MODULES
