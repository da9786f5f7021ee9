"""The table `gradients`: the value and gradient of each loss in `losses`, beside JAX and `torch.compile`.

It also runs as a script. The usual peers are JAX, and on a GPU PyTorch. One that is not installed, or that fails on a
row, is reported and left out.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import losses
import numpy
from harness.engines import ENGINES, Engine, Form, Fusewire, Program, Torch, installed, is_gpu
from harness.library import Array, Arrays
from harness.options import parser_for
from harness.report import Cells, Report
from harness.trials import Trial, attempt, brief, difference, median_seconds, size_for
from losses import Inputs

# Errors are relative to a result's largest magnitude.
TOLERANCE = 2e-3


class Row(NamedTuple):
    loss: Callable[..., Array]
    # Takes a generator, and the sizes in one of the next three fields.
    inputs: Callable[..., Inputs]
    cpu: tuple[int, ...]
    gpu: tuple[int, ...]
    small: tuple[int, ...]
    has_loop: bool = False
    # With a rate it is a step of training, which gives new parameters in place of their gradients.
    rate: float = 0


ROWS = {
    row.loss.__name__: row
    for row in [
        Row(
            losses.network,
            losses.network_inputs,
            (500, 784, 300, 100, 10),
            (8000, 784, 1200, 600, 10),
            (6, 5, 7, 4, 3),
            rate=0.5,
        ),
        Row(losses.attention, losses.attention_inputs, (4, 300, 6, 32), (16, 1000, 12, 64), (2, 5, 2, 3)),
        Row(losses.mixture, losses.mixture_inputs, (10_000, 25, 20), (200_000, 50, 32), (9, 3, 4)),
        Row(
            losses.bundle,
            losses.bundle_inputs,
            (140, 40_000, 250_000),
            (1700, 900_000, 5_000_000),
            (3, 7, 20),
        ),
        Row(
            losses.recurrent,
            losses.recurrent_inputs,
            (100, 48, 40, 150),
            (200, 250, 100, 500),
            (5, 2, 3, 4),
            has_loop=True,
        ),
        Row(losses.pairs, losses.pairs_inputs, (13,), (27,), (2,)),
        Row(losses.image, losses.image_inputs, (720, 1280), (3000, 4000), (9, 11)),
        Row(losses.wave, losses.wave_inputs, (1000, 100, 150), (1000, 500, 750), (40, 7, 9), has_loop=True),
    ]
}


def inputs(name: str, size: str, dtype: str = "float32") -> Inputs:
    parameters, data = ROWS[name].inputs(numpy.random.default_rng(0), *getattr(ROWS[name], size))

    def cast(arrays: Arrays) -> Arrays:
        return [numpy.ascontiguousarray(x, dtype if x.dtype.kind == "f" else "int32") for x in arrays]

    return cast(parameters), cast(data)


def descend(rate: float, parameters: Arrays, gradients: Arrays) -> Arrays:
    return [x - rate * gradient for x, gradient in zip(parameters, gradients, strict=True)]


def function_trial(engine: Engine, row: Row, hosts: Inputs) -> Trial:
    on, loss = engine.library, row.loss
    program = engine.compile(lambda parameters, *data: (loss(on, parameters, *data),))
    return Trial(engine, program, [hosts[0], *hosts[1]])


def gradient_trial(engine: Engine, row: Row, hosts: Inputs) -> Trial:
    program = by_autograd(engine, row) if isinstance(engine, Torch) else by_transform(engine, row)
    return Trial(engine, program, [hosts[0], *hosts[1]])


def by_transform(engine: Engine, row: Row) -> Program:
    on, loss, rate = engine.library, row.loss, row.rate
    both = engine.module.value_and_grad(lambda parameters, *data: loss(on, parameters, *data))

    def program(parameters: Arrays, *data: Array) -> Arrays:
        value, gradients = both(parameters, *data)
        return value, *(descend(rate, parameters, gradients) if rate else gradients)

    compiled: Program = engine.compile(program)
    return compiled


def by_autograd(engine: Engine, row: Row) -> Program:
    engine.reset("float32")
    loss, update = (
        engine.compile(row.loss, Form.LOOP if row.has_loop else Form.WHOLE),
        engine.compile(descend),
    )

    def program(parameters: Arrays, *data: Array) -> Arrays:
        leaves = [x.detach().requires_grad_() for x in parameters]
        value = loss(engine.library, leaves, *data)
        gradients = engine.module.autograd.grad(value, leaves)
        return value.detach(), *(update(row.rate, parameters, gradients) if row.rate else gradients)

    return program


def value_and_gradients(trial: Trial, rate: float) -> Arrays:
    """The last results. A training step's gradients are recovered, since the old parameters would hide errors."""
    value, *rest = trial.fetched()
    if rate:
        parameters = map(trial.engine.fetch, trial.arguments[0])
        rest = [(old - new) / rate for old, new in zip(parameters, rest, strict=True)]
    return value, *rest


def first_seconds(engine: str, name: str, device: str, size: str) -> float:
    """The time to trace, compile and run a gradient once, in a new process with no cache on disk."""
    script = "import gradients, sys; gradients.print_first(*sys.argv[1:])"
    paths = [os.path.dirname(os.path.abspath(__file__)), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {
        "FUSEWIRE_CACHE": "off",
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "PYTHONPATH": os.pathsep.join(paths),
    }
    command = [sys.executable, "-c", script, engine, name, device, size]
    return float(subprocess.check_output(command, env=os.environ | settings).split()[-1])


def print_first(kind: str, name: str, device: str, size: str) -> None:
    print(gradient_trial(ENGINES[kind](device), ROWS[name], inputs(name, size)).first)


def measure(name: str, own: Engine, peers: list[Engine], size: str, samples: int) -> Cells:
    """A row's cells by their headings. The engines are timed by turns, and the timed results are compared."""
    row, hosts = ROWS[name], inputs(name, size)
    trials = {"function": function_trial(own, row, hosts), "gradient": gradient_trial(own, row, hosts)}
    rivals = attempt(name, peers, lambda peer: gradient_trial(peer, row, hosts))
    times = median_seconds(trials | rivals, samples, size)
    cells = {f"{key} ms": 1e3 * median for key, median in times.items()}
    cells["gradient / function"] = times["gradient"] / times["function"]
    if rivals:
        ours = value_and_gradients(trials["gradient"], row.rate)
        errors = [difference(ours, value_and_gradients(rival, row.rate)) for rival in rivals.values()]
        cells["speed-up"] = min(times[rival] for rival in rivals) / times["gradient"]
        cells["difference"] = float(numpy.max(errors))
    return cells


def measure_first(name: str, device: str, size: str, with_jax: bool) -> Cells:
    cells = {"first ms": 1e3 * first_seconds("fusewire", name, device, size)}
    if with_jax:
        cells["jax first ms"] = 1e3 * first_seconds("jax", name, device, size)
        cells["first speed-up"] = cells["jax first ms"] / cells["first ms"]
    return cells


def print_table(
    device: str,
    samples: int,
    share: float = 1,
    only: Collection[str] = (),
    peer_names: Sequence[str] | None = None,
    with_first: bool = True,
) -> None:
    """Prints Markdown. A speed-up is over the best peer. A share under 1 takes the small sizes."""
    size, with_first = size_for(device, share), with_first and not is_gpu(device)
    usual = ["jax", "torch"] if is_gpu(device) else ["jax"]
    own, peers = Fusewire(device), installed(usual if peer_names is None else peer_names, device)
    headings = ["function ms", "gradient ms", "gradient / function", *(f"{peer.name} ms" for peer in peers)]
    headings += ["speed-up", "difference"] if peers else []
    headings += ["first ms"] if with_first else []
    headings += ["jax first ms", "first speed-up"] if with_first and "jax ms" in headings else []
    report = Report("gradients", ROWS, headings, ["gradient / function", "speed-up", "first speed-up"])
    for name in only or ROWS:
        try:
            cells = measure(name, own, peers, size, samples)
            cells |= measure_first(name, device, size, "jax ms" in cells) if with_first else {}
        except Exception as why:  # noqa: BLE001
            report.fail(name, device, brief(why))
        else:
            report.add(name, device, cells, TOLERANCE)
    report.finish()


def main() -> None:
    parser = parser_for(__doc__, ROWS, ["jax", "torch"])
    parser.add_argument("--device", default="cpu", help="a target, such as cpu, opencl or wgpu")
    parser.add_argument("--no-first", action="store_true", help="leave out a CPU's times to a first result")
    options = parser.parse_args()
    print_table(
        options.device, options.samples, options.share, options.only, options.peers, not options.no_first
    )


if __name__ == "__main__":
    main()
