"""State for a jitted function to read and write, and a way to compare it."""

import collections
import dataclasses
import types

import fusewire as fw
import numpy as np


def described(x):
    """Tells types and signs apart, and a stand-in from anything."""
    if type(x) in (fw.Array, np.ndarray):
        return type(x).__name__, str(x.dtype), repr(x.tolist())
    if isinstance(x, dict):
        return type(x).__name__, [(described(key), described(value)) for key, value in x.items()]
    if isinstance(x, list | tuple | collections.deque):
        return type(x).__name__, [described(item) for item in x]
    if dataclasses.is_dataclass(x):
        return type(x).__name__, [described(getattr(x, field.name)) for field in dataclasses.fields(x)]
    return type(x).__name__, described(vars(x)) if type(x).__repr__ is object.__repr__ else repr(x)


def module_of(source, **names):
    module = types.ModuleType("program")
    vars(module).update(fw=fw, np=np, **names)
    exec(source, vars(module))  # noqa: S102
    return module


def vector():
    return fw.asarray([1.0, 2.0])


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)
