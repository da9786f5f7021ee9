"""Fusewire's own Python package. Its device is a target's name."""

from typing import Any

import fusewire as fw
from arrays import Arrays
from peer import Array, Workload

THIRTEEN = "axpy black_scholes pi life blur rotate mandelbrot softmax scan histogram sort matmul nbody"


class Fusewire(Arrays):
    xp: Any = fw

    def prepare(self, workload: str, shapes: list[list[int]]) -> Workload | None:
        fw.clear_caches()
        form = super().prepare(workload, shapes) if workload in [*THIRTEEN.split(), "small"] else None
        return form and fw.jit(form)

    def upload(self, array: Array) -> Array:
        return fw.asarray(array, device=self.device)

    def wait(self, results: Any) -> None:
        fw.eval(results)

    def pi(self, x: Array, y: Array) -> Array:
        return fw.sum(x * x + y * y <= 1, dtype=fw.int32)

    def life(self, grid: Array) -> Array:
        offsets = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if (i, j) != (0, 0)]
        first, *rest = (fw.shift(grid, offset, edge="wrap") for offset in offsets)
        neighbours = sum(rest, first)
        return ((neighbours == 3) | ((neighbours == 2) & (grid == 1))).astype(fw.uint8)

    def rotate(self, image: Array) -> Array:
        side = len(image)
        column = fw.arange(side, dtype=fw.float32, device=self.device)[:, None] - side / 2
        row = column[:, None]
        x = fw.clip(column * 0.8660254 - row * 0.5 + side / 2, 0, side - 1.01)
        y = fw.clip(row * 0.8660254 + column * 0.5 + side / 2, 0, side - 1.01)
        top, left = y.astype(fw.int32), x.astype(fw.int32)
        channel = fw.arange(4, dtype=fw.int32, device=self.device)
        u, v = y - fw.floor(y), x - fw.floor(x)
        upper, lower = (
            fw.gather(image, (i, left, channel)) * (1 - v) + fw.gather(image, (i, left + 1, channel)) * v
            for i in (top, top + 1)
        )
        return upper * (1 - u) + lower * u

    def mandelbrot(self, xs: Array, ys: Array) -> Array:
        re, im = xs, ys[:, None]

        def is_inside(state: tuple[Array, ...]) -> Array:
            x, y, _ = state
            return x * x + y * y < 4

        def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
            x, y, trips = state
            return x * x - y * y + re, x * 2 * y + im, trips + 1

        return fw.while_each(
            255, (re, im, fw.zeros((), dtype=fw.int32, device=self.device)), is_inside, step
        )[2]

    def softmax(self, a: Array) -> Array:
        powers = fw.exp(a - fw.max(a, axis=1, keepdims=True))
        return powers / fw.sum(powers, axis=1, keepdims=True)

    def scan(self, a: Array) -> Array:
        return fw.cumulative_sum(a)

    def histogram(self, a: Array) -> Array:
        return fw.histogram(a, 256)
