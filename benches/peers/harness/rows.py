"""A row of the tables `applications` and `operations`: a program, its inputs and its sizes."""

import importlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from .engines import Engine, Form
from .library import Array, Arrays, Shape
from .trials import Trial

# Errors are relative to a result's largest magnitude.
TOLERANCES = {"float64": 1e-9, "float32": 1e-3, "float16": 4e-3, "bfloat16": 2e-2}


class Draw:
    """Seeded inputs. Floats are drawn in 32 bits unless they need more, since large inputs take seconds."""

    def __init__(self, dtype: str) -> None:
        if dtype == "bfloat16":
            # NumPy knows the name only after this.
            importlib.import_module("ml_dtypes")
        self.rng, self.dtype = numpy.random.default_rng(0), dtype
        self.drawn: Any = "float64" if dtype == "float64" else "float32"

    def floats(self, values: Any) -> Array:
        return numpy.ascontiguousarray(values, self.dtype)

    def uniform(self, low: float, high: float, *shape: int) -> Array:
        values = self.rng.random(shape, self.drawn)
        values *= high - low
        values += low
        return self.floats(values)

    def normal(self, *shape: int) -> Array:
        return self.floats(self.rng.standard_normal(shape, self.drawn))

    def weights(self, *shape: int) -> Array:
        """Matrices whose products keep their inputs' scale."""
        bound = math.sqrt(3 / shape[-2])
        return self.uniform(-bound, bound, *shape)

    def integers(self, end: int, *shape: int, dtype: Any = "int32") -> Array:
        return self.rng.integers(end, size=shape, dtype=dtype)


class Row(NamedTuple):
    # Takes a library and the inputs, and gives an array or a tuple of them.
    program: Callable[..., Any]
    # Takes a `Draw`, and the sizes in one of `cpu`, `gpu` and `small`.
    inputs: Callable[..., Arrays]
    # The least floating-point operations for those sizes. A function such as `exp` counts as one.
    flops: Callable[..., float]
    cpu: Shape
    gpu: Shape
    small: Shape
    dtype: str = "float32"
    form: Form = Form.WHOLE

    def hosts(self, size: str) -> Arrays:
        return self.inputs(Draw(self.dtype), *getattr(self, size))

    def trial(self, engine: Engine, hosts: Arrays) -> Trial:
        on, program = engine.library, self.program

        def call(*inputs: Array) -> Arrays:
            results = program(on, *inputs)
            return results if isinstance(results, tuple) else (results,)

        return Trial(engine, engine.compile(call, self.form), hosts)


def by_name(*rows: Row) -> dict[str, Row]:
    return {row.program.__name__: row for row in rows}


def least_bytes(inputs: Arrays, results: Arrays) -> int:
    """Each input must be read once, and each result written once."""
    return sum(x.nbytes for x in (*inputs, *results))
