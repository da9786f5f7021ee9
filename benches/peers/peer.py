"""What the benchmark asks of another library."""

from collections.abc import Callable
from typing import Any

import numpy

Array = Any  # Each peer has its own type.
Workload = Callable[..., Any]

TAPS = (0.0625, 0.25, 0.375, 0.25, 0.0625)
NORMAL_TAIL = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153)

# The workloads whose results are not float32.
RESULT_TYPES = {"pi": "int32", "life": "uint8", "mandelbrot": "int32", "histogram": "int32"}


class Peer:
    def __init__(self, device: str) -> None:
        self.device = device

    def prepare(self, workload: str, shapes: list[list[int]]) -> Workload | None:
        """A function from the inputs to results of these shapes, with nothing compiled yet, if the peer has one."""
        raise NotImplementedError

    def upload(self, array: Array) -> Array:
        return array

    def download(self, array: Array) -> Array:
        return numpy.asarray(array)

    def pick(self, array: Array, positions: Array) -> Array:
        """Some elements, by their places in row-major order."""
        return array.reshape(-1)[positions]

    def wait(self, results: Any) -> None:
        """Returns once the results are computed."""


def allocate(workload: str, shapes: list[list[int]]) -> tuple[Array, ...]:
    """Results whose pages are already there."""
    return tuple(numpy.ones(shape, RESULT_TYPES.get(workload, "float32")) for shape in shapes)
