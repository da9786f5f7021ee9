"""JAX and PyTorch, which run the whole-array forms."""

import os
from typing import Any

from arrays import Arrays
from peer import Array, Workload


class Jax(Arrays):
    def __init__(self, device: str) -> None:
        os.environ["JAX_PLATFORMS"] = "cpu" if device == "cpu" else "cuda"
        # The other engines need the GPU's memory too.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax

        super().__init__(device)
        jax.config.update("jax_default_matmul_precision", "highest")
        self.jax, self.xp = jax, jax.numpy

    def prepare(self, workload: str, shapes: list[list[int]]) -> Workload | None:
        if (workload, self.device) == ("distances", "gpu"):
            return None  # JAX 0.11 takes over two minutes to compile it.
        self.jax.clear_caches()
        form = super().prepare(workload, shapes)
        return form and self.jax.jit(form)

    def upload(self, array: Array) -> Array:
        return self.jax.device_put(array)

    def wait(self, results: Any) -> None:
        self.jax.block_until_ready(results)

    def repeat(self, times: int, step: Workload, state: Array) -> Array:
        return self.jax.lax.fori_loop(0, times, lambda _, state: step(state), state)

    def histogram(self, a: Array) -> Array:
        return self.xp.bincount(a, length=256)

    def mandelbrot(self, xs: Array, ys: Array) -> Array:
        xp = self.xp
        re, im = xp.meshgrid(xs, ys)

        def step(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            x, y, trips = state
            inside = x * x + y * y < 4
            return (
                xp.where(inside, x * x - y * y + re, x),
                xp.where(inside, x * 2 * y + im, y),
                trips + inside,
            )

        return self.jax.lax.fori_loop(0, 255, step, (re, im, xp.zeros(re.shape, xp.int32)), unroll=15)[2]


class Torch(Arrays):
    def __init__(self, device: str) -> None:
        import torch

        super().__init__("cpu" if device == "cpu" else "cuda")
        self.xp = torch

    def prepare(self, workload: str, shapes: list[list[int]]) -> Workload | None:
        if self.device == "cuda":
            # The other engines need the GPU's memory too.
            self.xp.cuda.empty_cache()
            if workload == "upload":
                return lambda array: array
        return super().prepare(workload, shapes)

    def upload(self, array: Array) -> Array:
        return self.xp.from_numpy(array).to(self.device)

    def download(self, array: Array) -> Array:
        return array.cpu().numpy()

    def wait(self, results: Any) -> None:
        if self.device == "cuda":
            self.xp.cuda.synchronize()

    def cast(self, array: Array, dtype: Any) -> Array:
        return array.to(dtype)

    def count(self, extent: int) -> Array:
        return self.xp.arange(extent, dtype=self.xp.float32, device=self.device)

    def pad(self, array: Array) -> Array:
        return self.xp.nn.functional.pad(array, (1, 1, 1, 1))

    def copy(self, a: Array) -> Array:
        return a.clone()

    def sort(self, a: Array) -> Array:
        return self.xp.sort(a).values


class TorchCompile(Torch):
    def prepare(self, workload: str, shapes: list[list[int]]) -> Workload | None:
        self.xp.compiler.reset()
        form = super().prepare(workload, shapes)
        if workload == "upload":
            return None
        return form if workload in ("jacobi", "life_steps") else form and self.xp.compile(form, dynamic=False)

    def repeat(self, times: int, step: Workload, state: Array) -> Array:
        """Only the step is compiled, since the loop would be unrolled."""
        return super().repeat(times, self.xp.compile(step, dynamic=False), state)
