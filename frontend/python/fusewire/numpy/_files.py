"""NumPy reads files and makes text. What it reads becomes Fusewire's arrays, unless those lack its type."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy

from .._array import Array
from .._dtypes import SPELLINGS
from ._arguments import ArrayLike, to_array

__all__ = [
    "array2string", "array_repr", "array_str", "frombuffer", "fromfile", "fromiter", "fromstring", "genfromtxt",
    "load", "loadtxt",
]  # fmt: skip


class Archive(Mapping[str, Any]):
    """The arrays of a `.npz` file, by their names. Each is read when it is asked for."""

    def __init__(self, opened: Any) -> None:
        self._opened = opened
        self.files: list[str] = opened.files

    def __getitem__(self, name: str) -> Any:
        return _ours(self._opened[name])

    def __contains__(self, name: object) -> bool:
        return name in self._opened

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _ours(read: Any) -> Any:
    """Strings, records, masked arrays and memory maps stay NumPy's."""
    if type(read) is list:
        return list(map(_ours, read))
    if isinstance(read, numpy.lib.npyio.NpzFile):
        return Archive(read)
    return to_array(read) if type(read) is numpy.ndarray and id(read.dtype.type) in SPELLINGS else read


def _reader(name: str) -> Callable[..., Any]:
    def read(*args: Any, **kwargs: Any) -> Any:
        return _ours(getattr(numpy, name)(*args, **kwargs))

    read.__name__ = read.__qualname__ = name
    read.__doc__ = f"As `numpy.{name}`, but numbers come as one of Fusewire's arrays."
    return read


frombuffer, fromfile, fromiter = _reader("frombuffer"), _reader("fromfile"), _reader("fromiter")
fromstring, genfromtxt = _reader("fromstring"), _reader("genfromtxt")
load, loadtxt = _reader("load"), _reader("loadtxt")


def _printer(name: str) -> Callable[..., str]:
    def text(a: ArrayLike, *args: Any, **kwargs: Any) -> str:
        return str(getattr(numpy, name)(numpy.asarray(a) if isinstance(a, Array) else a, *args, **kwargs))

    text.__name__ = text.__qualname__ = name
    text.__doc__ = f"As `numpy.{name}`."
    return text


array2string, array_repr, array_str = _printer("array2string"), _printer("array_repr"), _printer("array_str")
