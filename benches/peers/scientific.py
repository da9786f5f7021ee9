"""The table `scientific`: transforms and factorisations, beside the libraries that a scientist would otherwise use.

Each module in `SUBJECTS` has a function `cases(on_gpu, share)`, where `share` scales the number of elements. A peer that
is not installed is left out.
"""

import importlib
import math
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy

Array = Any
SUBJECTS = ["spectral", "factorisations"]

# A sample repeats a call for about this long, so that a GPU's queue is kept full.
SAMPLE_SECONDS = 0.02
MAX_CALLS = 50
# A BLAS's threads spin for a while after a call, and would take the cores from the next library.
REST_SECONDS = 0.1


class Library(NamedTuple):
    name: str
    xp: Any
    fft: Any
    linalg: Any
    jit: Callable[[Any], Any]
    place: Callable[[Array], Array]
    wait: Callable[[Any], object]
    fetch: Callable[[Array], Array]


class Case(NamedTuple):
    name: str
    # Geometric means are taken by group.
    group: str
    inputs: Callable[[numpy.random.Generator], list[Array]]
    # Takes a library and the inputs, and gives an array or a tuple of them.
    run: Callable[..., Any]
    # Takes the inputs as NumPy's arrays, and gives a function from one library's results to their error.
    judge: Callable[..., Callable[..., float]]
    tolerance: float


def unchanged(thing: Any) -> Any:
    return thing


def as_tuple(results: Any) -> tuple[Array, ...]:
    return tuple(results) if isinstance(results, tuple) else (results,)


NUMPY = Library("numpy", numpy, numpy.fft, numpy.linalg, unchanged, numpy.copy, unchanged, unchanged)


def scipy_library() -> Library:
    import scipy.fft
    import scipy.linalg

    def on_all_workers(transform: Callable[..., Array]) -> Callable[..., Array]:
        return lambda *arguments, **options: transform(*arguments, **options, workers=-1)

    names = ["fft", "ifft", "fftn", "ifftn", "rfft", "irfft", "rfftn", "irfftn"]
    fft = SimpleNamespace(**{name: on_all_workers(getattr(scipy.fft, name)) for name in names})
    return NUMPY._replace(name="scipy", fft=fft, linalg=scipy.linalg)


def jax_library(on_gpu: bool) -> Library:
    # JAX would otherwise take most of the device's memory from the others.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    jax.config.update("jax_enable_x64", True)
    device, xp = jax.devices("gpu" if on_gpu else "cpu")[0], jax.numpy
    place = lambda host: jax.device_put(host, device)
    return Library("jax", xp, xp.fft, xp.linalg, jax.jit, place, jax.block_until_ready, numpy.asarray)


def torch_library() -> Library:
    import torch

    if not torch.cuda.is_available():
        raise RuntimeError("it finds no GPU")
    return Library(
        name="torch",
        xp=torch,
        fft=torch.fft,
        linalg=torch.linalg,
        jit=unchanged,
        place=lambda host: torch.from_numpy(host).cuda(),
        wait=lambda _: torch.cuda.synchronize(),
        fetch=lambda x: x.resolve_conj().cpu().numpy(),
    )


def peers(on_gpu: bool) -> Iterator[Library]:
    makers = {"torch": torch_library} if on_gpu else {"numpy": lambda: NUMPY, "scipy": scipy_library}
    for name, make in (makers | {"jax": lambda: jax_library(on_gpu)}).items():
        try:
            yield make()
        except (ImportError, RuntimeError) as why:
            print(f"`{name}` is left out: {why}")


class Trial:
    """One case on one library. Its first call compiles, and its second finds how many calls make a sample."""

    def __init__(self, case: Case, library: Library, hosts: list[Array]) -> None:
        self.library, self.inputs, self.calls = library, [library.place(host) for host in hosts], 1
        self.function = library.jit(lambda *inputs: as_tuple(case.run(library, *inputs)))
        self.first = self.sample()
        self.calls = min(MAX_CALLS, math.ceil(SAMPLE_SECONDS / self.sample()))

    def sample(self, rest: float = 0) -> float:
        """The seconds for each call."""
        self.results: tuple[Array, ...] = ()
        time.sleep(rest)
        start = time.perf_counter()
        for _ in range(self.calls):
            self.results = self.function(*self.inputs)
        self.library.wait(self.results)
        return (time.perf_counter() - start) / self.calls


def peer_trial(case: Case, peer: Library, hosts: list[Array]) -> Trial | None:
    """PyTorch, for one, cannot take a large batch of `eigh`s."""
    try:
        return Trial(case, peer, hosts)
    except RuntimeError as why:
        print(f"{case.name} fails on {peer.name}: {str(why)[:60]}")
        return None


def measure(case: Case, libraries: list[Library], samples: int, rest: float) -> tuple[list[float], float]:
    """Each library's median seconds, and those of the first library's first call. The timed results are checked."""
    hosts = case.inputs(numpy.random.default_rng(0))
    tried = [Trial(case, libraries[0], hosts), *(peer_trial(case, peer, hosts) for peer in libraries[1:])]
    trials, error_of = [trial for trial in tried if trial], case.judge(*hosts)
    turns = [[trial.sample(rest) if trial else math.inf for trial in tried] for _ in range(samples)]
    for trial in trials:
        error = error_of(*map(trial.library.fetch, trial.results))
        if not error <= case.tolerance:
            miss = f"{case.name} on {trial.library.name}: the error {error:.1e} is over {case.tolerance}"
            if trial is trials[0]:
                raise SystemExit(miss)
            # A peer keeps its time.
            print(miss)
    return [statistics.median(times) for times in zip(*turns, strict=True)], trials[0].first


def print_table(device: str, samples: int, share: float) -> None:
    """Times the libraries by turns, and compares Fusewire with the best peer on each case."""
    import fusewire as fw

    on_gpu = not device.startswith(("cpu", "multicore", "x64", "reference"))
    own = Library(
        device, fw, fw.fft, fw.linalg, fw.jit, fw.asarray, lambda results: fw.eval(*results), numpy.asarray
    )
    libraries, ratios = [own, *peers(on_gpu)], defaultdict(list)
    names = "".join(f"{library.name + ' ms':>12}" for library in libraries)
    print(f"{'scientific':<36}{names}{'first ms':>10}{'speed-up':>10}")
    for subject in SUBJECTS:
        for case in importlib.import_module(subject).cases(on_gpu, share):
            with fw.default_device(device):
                medians, first = measure(case, libraries, samples, rest=0 if on_gpu else REST_SECONDS)
            row = (
                f"{case.name:<36}"
                + "".join(f"{1e3 * median:>12.3f}" for median in medians)
                + f"{1e3 * first:>10.0f}"
            )
            if min(medians[1:], default=math.inf) < math.inf:
                ratios[case.group].append(min(medians[1:]) / medians[0])
                row += f"{ratios[case.group][-1]:>10.2f}"
            print(row, flush=True)
    everything = [ratio for group in ratios.values() for ratio in group]
    for group, some in (ratios | {"all": everything} if everything else {}).items():
        mean = statistics.geometric_mean(some)
        print(
            f"{group}: {mean:.2f} times the best peer by the geometric mean of {len(some)}, and at least {min(some):.2f}"
        )
