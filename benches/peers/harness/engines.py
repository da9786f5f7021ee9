"""Fusewire, JAX, PyTorch and NumPy, behind one interface."""

import enum
import functools
import math
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy

from .library import Array, Arrays, Library, Shape

Program = Callable[..., Arrays]


class Form(enum.Enum):
    """How much of a program is compiled."""

    WHOLE = enum.auto()
    # PyTorch would unroll a loop, so it compiles only the step.
    LOOP = enum.auto()
    # One operation, which PyTorch runs eagerly.
    SINGLE = enum.auto()
    # A result's shape depends on the data, so no library compiles it.
    DYNAMIC = enum.auto()


def is_gpu(device: str) -> bool:
    return not device.startswith(("cpu", "multicore", "x64", "reference"))


def set_in_place(x: Array, index: Any, value: Any) -> Array:
    x[index] = value
    return x


def add_in_place(x: Array, index: Any, value: Array) -> Array:
    x[index] += value
    return x


def add_to_copy(add: Any, table: Array, indices: Array, rows: Array) -> Array:
    table = table.copy()
    add.at(table, indices, rows)
    return table


def repeat_in_python(trips: int, step: Callable[[Any], Any], state: Any) -> Any:
    for _ in range(trips):
        state = step(state)
    return state


def scan_in_python(step: Callable[..., Any], state: Any, given: Iterable[Array]) -> list[Array]:
    outputs = []
    for one in given:
        state, output = step(state, one)
        outputs.append(output)
    return outputs


class Engine:
    """A library on a device."""

    name: str
    module: Any
    library: Library
    place: Callable[[Array], Array]
    wait: Callable[[Arrays], object]

    def fetch(self, x: Array) -> Array:
        return numpy.asarray(x)

    def reset(self, dtype: str) -> None:
        """Forgets compiled code, and prepares for a program whose floats have that type."""

    def compile(self, program: Program, form: Form = Form.WHOLE) -> Any:
        return program if form is Form.DYNAMIC else self.module.jit(program)


class Fusewire(Engine):
    def __init__(self, device: str) -> None:
        import fusewire as fw
        from fusewire.numpy import add

        def softmax(x: Array) -> Array:
            powers = fw.exp(x - fw.stop_gradient(fw.max(x, axis=-1, keepdims=True)))
            return powers / fw.sum(powers, axis=-1, keepdims=True)

        def scan(step: Callable[..., Any], start: Any, given: Array, shape: Shape) -> Array:
            def body(i: Array, carried: Any) -> Any:
                state, outputs = carried
                state, outputs[i] = step(state, given[i])
                return state, outputs

            trips = given.shape[0]
            return fw.iterate(trips, (start, fw.zeros((trips, *shape), dtype=given.dtype)), body)[1]

        # A device that is absent must fail once, and not on every row.
        fw.stats(device)
        # The package imports these when they are first named, which must not be timed.
        _ = fw.jit, fw.value_and_grad, fw.stop_gradient, fw.linalg, fw.fft
        self.name, self.module = device, fw
        self.place, self.wait = lambda host: fw.asarray(host, device=device), fw.eval
        self.library = Library(
            xp=fw,
            arange=lambda n: fw.arange(n, dtype=fw.int32),
            zeros=lambda shape, dtype: fw.zeros(shape, dtype=dtype),
            astype=fw.astype,
            permute=lambda x, axes: fw.permute_dims(x, axes).copy(),
            roll=lambda x, shift, axis: fw.roll(x, shift, axis=axis),
            pad=lambda x: fw.pad(x, 1),
            erf=fw.erf,
            max=lambda x, axis: fw.max(x, axis=axis),
            logsumexp=lambda x: fw.logsumexp(x, axis=-1),
            softmax=softmax,
            log_softmax=lambda x: x - fw.logsumexp(x, axis=-1)[..., None],
            smallest=fw.smallest,
            nonzero=lambda x: fw.nonzero(x)[0],
            unique=fw.unique_values,
            set_at=set_in_place,
            add_at=add_in_place,
            add_rows=lambda table, indices, rows: add_to_copy(add, table, indices, rows),
            repeat=lambda trips, step, start: fw.iterate(trips, start, lambda _, state: step(state)),
            scan=scan,
        )

    def reset(self, dtype: str) -> None:
        self.module.clear_caches()

    def compile(self, program: Program, form: Form = Form.WHOLE) -> Any:
        def evaluated(*inputs: Array) -> Arrays:
            # A lazy result that the next call replaces would never be computed.
            results = program(*inputs)
            self.wait(results)
            return results

        return evaluated if form is Form.DYNAMIC else self.module.jit(program)


class Jax(Engine):
    def __init__(self, device: str) -> None:
        # JAX would otherwise take most of the device's memory from the others.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        import jax

        def smallest(x: Array, count: int) -> Arrays:
            negated, indices = jax.lax.top_k(-x, count)
            return -negated, indices

        home = jax.devices("gpu" if is_gpu(device) else "cpu")[0]
        self.name, self.module = "jax", jax
        # On a GPU it would otherwise multiply with fewer bits than float32 has.
        self.module.config.update("jax_default_matmul_precision", "highest")
        self.place, self.wait = lambda host: jax.device_put(host, home), jax.block_until_ready
        self.library = Library(
            xp=jax.numpy,
            arange=jax.numpy.arange,
            zeros=jax.numpy.zeros,
            astype=jax.numpy.astype,
            permute=jax.numpy.transpose,
            roll=jax.numpy.roll,
            pad=lambda x: jax.numpy.pad(x, 1),
            erf=jax.lax.erf,
            max=jax.numpy.max,
            logsumexp=lambda x: jax.nn.logsumexp(x, axis=-1),
            softmax=jax.nn.softmax,
            log_softmax=jax.nn.log_softmax,
            smallest=smallest,
            nonzero=lambda x: jax.numpy.nonzero(x)[0],
            unique=jax.numpy.unique,
            set_at=lambda x, index, value: x.at[index].set(value),
            add_at=lambda x, index, value: x.at[index].add(value),
            add_rows=lambda table, indices, rows: table.at[indices].add(rows),
            repeat=lambda trips, step, start: jax.lax.fori_loop(
                0, trips, lambda _, state: step(state), start
            ),
            scan=lambda step, start, given, _: jax.lax.scan(step, start, given)[1],
        )

    def reset(self, dtype: str) -> None:
        self.module.clear_caches()
        # It also widens indices, which would slow the other programs.
        self.module.config.update("jax_enable_x64", dtype == "float64")


class Torch(Engine):
    def __init__(self, device: str) -> None:
        import torch

        home = "cuda" if is_gpu(device) else "cpu"
        if home == "cuda" and not torch.cuda.is_available():
            raise RuntimeError("it finds no GPU")

        def place(host: Array) -> Array:
            # Neither library takes the other's bfloat16.
            if host.dtype.name == "bfloat16":
                return place(host.astype("float32")).bfloat16()
            return torch.from_numpy(host).to(home, copy=True)

        def scan(step: Callable[..., Any], start: Any, given: Array, _: object) -> Array:
            return torch.stack(scan_in_python(functools.partial(self.take_step, step), start, given.unbind()))

        def repeat(trips: int, step: Callable[[Any], Any], start: Any) -> Any:
            return repeat_in_python(trips, functools.partial(self.take_step, step), start)

        self.name, self.module = "torch", torch
        # A program makes its step anew on each call, and wrapping that each time would be timed.
        self.take_step = torch.compile(lambda step, *arguments: step(*arguments), dynamic=False)
        self.place, self.wait = place, lambda _: home == "cuda" and torch.cuda.synchronize()
        self.library = Library(
            xp=torch,
            arange=lambda n: torch.arange(n, device=home),
            zeros=lambda shape, dtype: torch.zeros(shape, dtype=dtype, device=home),
            astype=lambda x, dtype: x.to(dtype),
            permute=lambda x, axes: x.permute(axes).contiguous(),
            roll=torch.roll,
            pad=lambda x: torch.nn.functional.pad(x, (1, 1, 1, 1)),
            erf=torch.erf,
            max=torch.amax,
            logsumexp=lambda x: torch.logsumexp(x, -1),
            softmax=lambda x: torch.softmax(x, -1),
            log_softmax=lambda x: torch.log_softmax(x, -1),
            smallest=lambda x, count: torch.topk(x, count, largest=False),
            nonzero=lambda x: torch.nonzero(x)[:, 0],
            unique=torch.unique,
            set_at=set_in_place,
            add_at=add_in_place,
            add_rows=lambda table, indices, rows: table.index_add(0, indices, rows),
            repeat=repeat,
            scan=scan,
        )

    def fetch(self, x: Array) -> Array:
        if x.dtype == self.module.bfloat16:
            return self.fetch(x.float()).astype("bfloat16")
        return x.cpu().numpy()

    def reset(self, dtype: str) -> None:
        self.module.compiler.reset()
        self.module.cuda.empty_cache()

    def compile(self, program: Program, form: Form = Form.WHOLE) -> Any:
        return self.module.compile(program, dynamic=False) if form is Form.WHOLE else program


class NumPy(Engine):
    """It checks results where there is no other peer."""

    def __init__(self, device: str = "cpu") -> None:
        def logsumexp(x: Array) -> Array:
            peak = x.max(-1)
            return peak + numpy.log(numpy.exp(x - peak[..., None]).sum(-1))

        def smallest(x: Array, count: int) -> Arrays:
            indices = numpy.argsort(x)[..., :count]
            return numpy.take_along_axis(x, indices, -1), indices

        self.name, self.module = "numpy", numpy
        self.place, self.wait = numpy.copy, lambda _: None
        self.library = Library(
            xp=numpy,
            arange=numpy.arange,
            zeros=numpy.zeros,
            astype=numpy.astype,
            permute=lambda x, axes: x.transpose(axes).copy(),
            roll=numpy.roll,
            pad=lambda x: numpy.pad(x, 1),
            erf=lambda x: numpy.vectorize(math.erf, [x.dtype])(x),
            max=numpy.max,
            logsumexp=logsumexp,
            softmax=lambda x: numpy.exp(x - logsumexp(x)[..., None]),
            log_softmax=lambda x: x - logsumexp(x)[..., None],
            smallest=smallest,
            nonzero=numpy.flatnonzero,
            unique=numpy.unique,
            set_at=set_in_place,
            add_at=add_in_place,
            add_rows=lambda table, indices, rows: add_to_copy(numpy.add, table, indices, rows),
            repeat=repeat_in_python,
            scan=lambda step, start, given, _: numpy.stack(scan_in_python(step, start, given)),
        )

    def compile(self, program: Program, form: Form = Form.WHOLE) -> Any:
        return program


ENGINES: dict[str, Callable[[str], Engine]] = {
    "fusewire": Fusewire,
    "jax": Jax,
    "torch": Torch,
    "numpy": NumPy,
}


def installed(names: Iterable[str], device: str) -> list[Engine]:
    engines = []
    for name in names:
        try:
            engines.append(ENGINES[name](device))
        except (ImportError, RuntimeError) as why:
            print(f"`{name}` is left out: {why}", file=sys.stderr)
    return engines
