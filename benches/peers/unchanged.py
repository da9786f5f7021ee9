"""The table `numpy`: ordinary NumPy programs, run again with nothing changed but their import.

The programs are in `ordinary` and among the Python package's examples. The two libraries have different random streams,
so most programs are given their random inputs. Those that draw their own are compared statistically.
"""

import functools
import importlib
import math
import re
import statistics
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy

Array = Any
FOLDERS = [Path(__file__).parent / "ordinary", Path(__file__).parents[2] / "frontend/python/examples"]
IMPORT = re.compile(r"^import (fusewire\.)?numpy as np$", re.MULTILINE)

# Errors are relative to a result's largest magnitude.
TOLERANCES = {"float64": 1e-7, "float32": 1e-4}
STANDARD_ERRORS = 5
# A BLAS's threads spin for a while after a call, and would take the cores from the next library.
REST_SECONDS = 0.1


class Program(NamedTuple):
    file: str
    name: str
    full: tuple[int, ...]
    small: tuple[int, ...]
    # Takes a generator and the sizes. With none, the sizes are the arguments.
    arguments: Callable[..., Sequence[Any]] | None = None
    # Whether it has arrays of a million elements or more at full size.
    is_large: bool = False
    # If it draws numbers: the standard error of two runs' difference, times the root of its first size.
    noise: float = 0


def picture(rng: numpy.random.Generator, n: int) -> Array:
    """Rings in noise, between 0 and 1."""
    y, x = numpy.ogrid[:n, :n]
    return 0.2 + 0.4 * (numpy.hypot(x - n / 3, y - n / 2) % 40 < 20) + 0.2 * rng.random((n, n))


def large(*fields: Any, **named: Any) -> Program:
    return Program(*fields, **named)._replace(is_large=True)


PROGRAMS = [
    large("vortex_street", "lattice_boltzmann", (200, 12), (18, 4)),
    large("fluids", "shallow_water", (1024, 12), (24, 5)),
    Program("fluids", "cavity_flow", (101, 100), (12, 2)),
    Program("fluids", "spectral_vorticity", (256, 50), (16, 3)),
    Program("fluids", "shock_tube", (2000,), (24,)),
    large("lens", "fdtd", (1024, 25), (24, 8)),
    Program("waves", "split_step", (4096, 1500), (64, 6)),
    large("waves", "seismic", (128, 20), (10, 6)),
    Program("particles", "lennard_jones", (8, 15), (3, 3), lambda r, n, k: (n, k, r.normal(size=(n**3, 3)))),
    large("particles", "n_body", (1024, 15), (20, 3), lambda r, n, k: (k, *r.normal(size=(2, n, 3)))),
    large(
        "particles",
        "particle_in_cell",
        (10**6, 5),
        (2000, 3),
        lambda r, n, k: (k, r.random(n), r.normal(size=n)),
    ),
    large("lattices", "ising", (1024, 4), (16, 3), lambda r, n, k: (r.random((n, n)), r.random((k, n, n)))),
    Program("patterns", "reaction_diffusion", (256, 300), (24, 6)),
    large("lattices", "mandelbrot", (1024, 30), (20, 8)),
    large("lattices", "life", (2048, 30), (20, 4), lambda r, n, k: (k, r.random((n, n)))),
    large("imaging", "median_filter", (1024,), (20,), lambda r, n: [picture(r, n).astype("float32")]),
    large("imaging", "canny", (1400,), (32,), lambda r, n: [picture(r, n)]),
    large(
        "imaging", "equalise", (2048,), (20,), lambda r, n: [r.binomial(255, 0.4, (n, n, 3)).astype("uint8")]
    ),
    large("imaging", "richardson_lucy", (1024, 5), (16, 2), lambda r, n, k: (k, picture(r, n))),
    Program("imaging", "back_projection", (256, 180), (16, 5), lambda r, n, k: (k, r.random((k, n)))),
    large("stats", "k_means", (100_000, 8, 6), (200, 3, 3), lambda r, n, k, s: (k, s, r.normal(size=(n, 4)))),
    large("stats", "bootstrap", (5000, 2000), (1000, 50), lambda r, k, n: (k, r.normal(5, 1, n)), noise=0.1),
    large(
        "stats",
        "logistic_regression",
        (100_000, 60),
        (100, 4),
        lambda r, n, k: (k, r.normal(size=(n, 20)), r.random(n)),
    ),
    large(
        "stats", "principal_components", (40_000, 200), (60, 8), lambda r, n, d: (4, r.normal(size=(n, d)))
    ),
    large("stats", "kernel_density", (1000, 20_000), (30, 100), lambda r, m, n: (m, r.gamma(3, size=n))),
    large(
        "stats",
        "nearest_neighbours",
        (10_000, 2000),
        (80, 20),
        lambda r, n, m: (7, r.normal(size=(n, 8)), r.normal(size=(m, 8))),
    ),
    Program("stats", "metropolis", (30_000,), (400,), noise=2.3),
    large("signals", "spectrogram", (2**21,), (2048,), lambda r, n: [r.normal(size=n)]),
    large("signals", "band_pass", (2**22,), (300,), lambda r, n: (101, r.normal(size=n))),
    Program("signals", "kalman", (10_000,), (6,), lambda r, n: [r.normal(size=(n, 2))]),
    large("finance", "asian_option", (40_000, 250), (4000, 12), noise=2.1),
    large("finance", "credit_losses", (20_000, 200), (2000, 20), noise=1.9),
    Program("finance", "binomial_tree", (10_000,), (12,)),
    large("finance", "black_scholes", (2 * 10**6,), (100,), lambda r, n: [r.random((3, n))]),
    large("finance", "rolling_statistics", (2520, 400), (60, 4), lambda r, n, m: (20, r.normal(size=(n, m)))),
    Program("dynamic", "floyd_warshall", (500,), (12,), lambda r, n: [r.random((n, n))]),
    large(
        "dynamic",
        "knapsack",
        (50_000, 600),
        (300, 8),
        lambda r, c, n: (c, *r.integers(1, c // n * 8, (2, n))),
    ),
    Program(
        "dynamic",
        "viterbi",
        (64, 15_000),
        (5, 8),
        lambda r, s, n: (r.random((s, s)), r.random((s, 20)), r.integers(20, size=n)),
    ),
    large(
        "dynamic",
        "edit_distance",
        (2500,),
        (6,),
        lambda r, n: [r.integers(4, size=n + extra) for extra in (0, 3)],
    ),
    large(
        "dynamic", "page_rank", (200_000, 15), (50, 3), lambda r, n, k: (n, k, r.integers(n, size=(8 * n, 2)))
    ),
    large("algebra", "cholesky", (1400,), (6,), lambda r, n: [r.normal(size=(n, n))]),
    Program("algebra", "householder_qr", (500, 300), (7, 5), lambda r, m, n: [r.normal(size=(m, n))]),
    Program(
        "algebra",
        "gaussian_elimination",
        (700,),
        (6,),
        lambda r, n: (r.normal(size=(n, n)), r.normal(size=n)),
    ),
    large("algebra", "conjugate_gradients", (1024, 25), (12, 5), lambda r, n, k: (k, r.normal(size=(n, n)))),
]


@functools.cache
def load(file: str, library: str) -> dict[str, Any]:
    """What a file defines when its `np` is that library."""
    path = next(path for folder in FOLDERS if (path := folder / f"{file}.py").exists())
    source, changes = IMPORT.subn(f"import {library} as np", path.read_text("utf-8"))
    assert changes == 1, f"{path} must import `np` once"
    names: dict[str, Any] = {"__name__": file}
    exec(compile(source, path, "exec"), names)  # noqa: S102
    return names


def inputs(program: Program, sizes: tuple[int, ...]) -> Sequence[Any]:
    return program.arguments(numpy.random.default_rng(0), *sizes) if program.arguments else sizes


def run(program: Program, library: str, given: Sequence[Any]) -> tuple[float, list[Array]]:
    """The seconds until the results are NumPy's arrays, and those arrays. The inputs are copied beforehand."""
    function, np = load(program.file, library)[program.name], importlib.import_module(library)
    arguments = [np.asarray(one.copy()) if isinstance(one, numpy.ndarray) else one for one in given]
    start = time.perf_counter()
    results = function(*arguments)
    read = [numpy.asarray(result) for result in (results if isinstance(results, tuple) else [results])]
    return time.perf_counter() - start, read


def check(program: Program, sizes: tuple[int, ...], got: list[Array], wanted: list[Array]) -> None:
    for ours, theirs in zip(got, wanted, strict=True):
        error = TOLERANCES.get(theirs.dtype.name, 0) + STANDARD_ERRORS * program.noise / math.sqrt(sizes[0])
        scale = numpy.abs(theirs[numpy.isfinite(theirs)]).max()
        numpy.testing.assert_allclose(ours, theirs, rtol=0, atol=error * scale, strict=True)


def measure(program: Program, sizes: tuple[int, ...], samples: int) -> tuple[float, float, float]:
    """NumPy's median seconds, Fusewire's after its first run, and those of that first run."""
    given, theirs, ours = inputs(program, sizes), [], []
    for _ in range(samples + 1):
        seconds, wanted = run(program, "numpy", given)
        theirs.append(seconds)
        time.sleep(REST_SECONDS)
        seconds, got = run(program, "fusewire.numpy", given)
        ours.append(seconds)
        check(program, sizes, got, wanted)
    return statistics.median(theirs[1:]), statistics.median(ours[1:]), ours[0]


def summary(ratios: list[float]) -> str:
    mean = statistics.geometric_mean(ratios)
    return f"{mean:.2f} times NumPy by the geometric mean of {len(ratios)}, and at least {min(ratios):.2f}"


def print_table(device: str, samples: int, share: float = 1, only: Collection[str] = ()) -> None:
    """Times the two libraries by turns, and checks each of Fusewire's results. A share under 1 takes the small sizes."""
    import fusewire

    if unknown := set(only) - {program.name for program in PROGRAMS}:
        raise SystemExit(f"there is no program {', '.join(sorted(unknown))}")
    print(f"{'numpy':<24}{'numpy ms':>10}{f'{device} ms':>12}{'first ms':>10}{'speed-up':>10}")
    ratios: dict[Program, float] = {}
    failed = []
    for program in (program for program in PROGRAMS if program.name in only or not only):
        label = f"{program.name + ' *' * program.is_large:<24}"
        try:
            with fusewire.default_device(device):
                theirs, ours, first = measure(program, program.small if share < 1 else program.full, samples)
        except Exception as why:  # noqa: BLE001
            failed.append(program.name)
            print(f"{label}{type(why).__name__}: {' '.join(str(why).split())[:200]}", flush=True)
            continue
        ratios[program] = theirs / ours
        row = f"{1e3 * theirs:>10.1f}{1e3 * ours:>12.1f}{1e3 * first:>10.1f}{ratios[program]:>10.2f}"
        print(label + row, flush=True)
    if ratios:
        print(f"all: {summary(list(ratios.values()))}")
    if some := [ratio for program, ratio in ratios.items() if program.is_large]:
        print(f"* with a million elements or more: {summary(some)}")
    if failed:
        raise SystemExit(f"these failed, and are not in the means: {', '.join(failed)}")
