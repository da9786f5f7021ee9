"""The Fourier transforms of the table `scientific`, and a step of a solver that is made of them."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy
from scientific import NUMPY, Array, Case, Library

# The lengths that are transformed: on a CPU, and on a GPU. A 0 is an axis that only counts lines.
SHAPES: list[tuple[tuple[int, ...], tuple[int, ...]]] = [
    ((0, 1024), (0, 1024)),
    ((0, 1000), (0, 1000)),
    ((0, 1009), (0, 1009)),
    ((2**20,), (2**24,)),
    ((1024, 1024), (4096, 4096)),
    ((1000, 1000), (1000, 1000)),
    ((1009, 1009), (1009, 1009)),
    ((128, 128, 128), (256, 256, 256)),
    ((100, 100, 100), (200, 200, 200)),
]
LINES = (1024, 16384)
SOLVER_SIDE = (512, 2048)
TOLERANCES = {"float32": 2e-6, "float64": 4e-15}


def against_numpy(run: Callable[..., Array]) -> Callable[..., Callable[[Array], float]]:
    """The relative distance from NumPy's result in double precision."""

    def judge(*inputs: Array) -> Callable[[Array], float]:
        wanted = run(NUMPY, *(x.astype(numpy.result_type(x, "f8")) for x in inputs))
        return lambda got: float(numpy.linalg.norm(got - wanted) / numpy.linalg.norm(wanted))

    return judge


def shrunk(lengths: tuple[int, ...], lines: int, share: float) -> tuple[int, ...]:
    """A smaller shape for a quick check. It loses lines if it has any."""
    if lengths[0] == 0:
        return (math.ceil(lines * share), *lengths[1:])
    return tuple(max(2, round(length * share ** (1 / len(lengths)))) for length in lengths)


def transform(shape: tuple[int, ...], is_batch: bool, is_real: bool, part: str) -> Case:
    name = ("rfft" if is_real else "fft") + ("" if is_batch or len(shape) == 1 else "n")

    def inputs(random: numpy.random.Generator) -> list[Array]:
        parts = random.standard_normal((*shape, 1 if is_real else 2), dtype=numpy.dtype(part))
        return [(parts if is_real else parts.view(numpy.result_type(part, "c8"))).reshape(shape)]

    def run(on: Library, x: Array) -> Array:
        return getattr(on.fft, name)(x)

    title = f"{name} {'x'.join(map(str, shape))} {part}"
    return Case(title, "transforms", inputs, run, against_numpy(run), TOLERANCES[part])


def vorticity_step(on: Library, spectrum: Array, kx: Array, ky: Array, decay: Array) -> Array:
    """One step of Euler's method for a periodic flow in two dimensions. `decay` holds viscosity, and drops aliases."""
    squares = kx * kx + ky * ky
    stream = spectrum / on.xp.where(squares == 0, 1, squares)
    u, v = on.fft.irfftn(1j * ky * stream), on.fft.irfftn(-1j * kx * stream)
    slope_x, slope_y = on.fft.irfftn(1j * kx * spectrum), on.fft.irfftn(1j * ky * spectrum)
    return (spectrum - 0.01 * on.fft.rfftn(u * slope_x + v * slope_y)) * decay


def solver(side: int, part: str) -> Case:
    def inputs(random: numpy.random.Generator) -> list[Array]:
        ky, kx = numpy.fft.fftfreq(side, 1 / side)[:, None], numpy.fft.rfftfreq(side, 1 / side)[None, :]
        is_resolved = (abs(ky) < side / 3) & (kx < side / 3)
        spectrum = numpy.fft.rfftn(100 * random.standard_normal((side, side))) * is_resolved
        decay = numpy.exp(-(kx**2 + ky**2) / side**2) * is_resolved
        reals: list[Any] = [real.astype(part) for real in (kx, ky, decay)]
        return [spectrum.astype(numpy.result_type(part, "c8")), *reals]

    title = f"vorticity step {side}x{side} {part}"
    return Case(title, "solver", inputs, vorticity_step, against_numpy(vorticity_step), 4 * TOLERANCES[part])


def cases(on_gpu: bool, share: float) -> Iterator[Case]:
    for lengths in (both[on_gpu] for both in SHAPES):
        shape = shrunk(lengths, LINES[on_gpu], share)
        for is_real in (False, True):
            # Double precision is timed at the powers of two.
            for part in ("float32", "float64")[: 1 + (lengths[-1].bit_count() == 1)]:
                yield transform(shape, lengths[0] == 0, is_real, part)
    side = 2 * shrunk((SOLVER_SIDE[on_gpu] // 2,) * 2, 0, share)[0]
    yield from (solver(side, part) for part in TOLERANCES)
