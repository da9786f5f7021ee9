"""The part of `numpy.lib` that computes."""

from . import stride_tricks

__all__ = ["stride_tricks"]
