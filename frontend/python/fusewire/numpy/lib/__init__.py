"""The part of `numpy.lib` that computes."""

from typing import Any

import numpy

from .._absent import absent
from . import stride_tricks

__all__ = ["stride_tricks"]


def __getattr__(name: str) -> Any:
    raise absent(numpy.lib, name)
