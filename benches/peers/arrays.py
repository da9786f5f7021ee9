"""The workloads as whole-array code, and NumPy's forms of them."""

from typing import Any

import numpy
from peer import NORMAL_TAIL, TAPS, Array, Peer, Workload, allocate


def total(terms: list[Array]) -> Array:
    """Unlike `sum` alone, this spends no pass on adding to zero."""
    return sum(terms[1:], terms[0])


def around(a: Array, down: int, right: int) -> Array:
    """The neighbour of each element that has all eight."""
    return a[1 + down : a.shape[0] - 1 + down, 1 + right : a.shape[1] - 1 + right]


class Arrays(Peer):
    """A library with NumPy's functions in `xp`. Each method that a workload names is its form."""

    xp: Any = numpy

    def prepare(self, workload: str, shapes: list[list[int]]) -> Workload | None:
        form: Workload | None = None if workload == "upload" else getattr(self, workload, None)
        return form

    def cast(self, array: Array, dtype: Any) -> Array:
        return array.astype(dtype)

    def count(self, extent: int) -> Array:
        return self.xp.arange(extent, dtype=self.xp.float32)

    def pad(self, array: Array) -> Array:
        return self.xp.pad(array, 1)

    def repeat(self, times: int, step: Workload, state: Array) -> Array:
        for _ in range(times):
            state = step(state)
        return state

    def copy(self, a: Array) -> Array:
        return self.xp.copy(a)

    def axpy(self, a: Array, b: Array) -> Array:
        return a * 2.5 + b

    def black_scholes(self, spot: Array, strike: Array, years: Array) -> Array:
        xp = self.xp

        def cdf(d: Array) -> Array:
            k = 1 / (abs(d) * 0.2316419 + 1)
            series = k * NORMAL_TAIL[0]
            for coefficient in NORMAL_TAIL[1:]:
                series = (series + coefficient) * k
            tail = xp.exp(d * -0.5 * d) * 0.3989423 * series
            return xp.where(d > 0, 1 - tail, tail)

        spread = xp.sqrt(years) * 0.3
        d = (xp.log(spot / strike) + years * 0.065) / spread
        return spot * cdf(d) - strike * xp.exp(years * -0.02) * cdf(d - spread)

    def pi(self, x: Array, y: Array) -> Array:
        return (x * x + y * y <= 1).sum()

    def life(self, grid: Array) -> Array:
        offsets = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if (i, j) != (0, 0)]
        neighbours = total([self.xp.roll(grid, offset, (0, 1)) for offset in offsets])
        return self.cast((neighbours == 3) | ((neighbours == 2) & (grid == 1)), self.xp.uint8)

    def blur(self, image: Array) -> Array:
        taps = list(enumerate(TAPS))
        inner = len(image) - 4
        across = total([image[:, k : k + inner] * tap for k, tap in taps])
        return total([across[k : k + inner] * tap for k, tap in taps])

    def rotate(self, image: Array) -> Array:
        xp, side = self.xp, len(image)
        column = self.count(side) - side / 2
        row = column[:, None]
        x = xp.clip(column * 0.8660254 - row * 0.5 + side / 2, 0, side - 1.01)
        y = xp.clip(row * 0.8660254 + column * 0.5 + side / 2, 0, side - 1.01)
        top, left = self.cast(y, xp.int32), self.cast(x, xp.int32)
        u, v = (y - xp.floor(y))[:, :, None], (x - xp.floor(x))[:, :, None]
        upper, lower = (image[i, left] * (1 - v) + image[i, left + 1] * v for i in (top, top + 1))
        return upper * (1 - u) + lower * u

    def softmax(self, a: Array) -> Array:
        powers = self.xp.exp(a - self.xp.amax(a, 1)[:, None])
        return powers / powers.sum(1)[:, None]

    def scan(self, a: Array) -> Array:
        return self.xp.cumsum(a, 0)

    def histogram(self, a: Array) -> Array:
        return self.xp.bincount(a, minlength=256)

    def sort(self, a: Array) -> Array:
        return self.xp.sort(a)

    def matmul(self, a: Array, b: Array) -> Array:
        return a @ b

    def nbody(self, *coordinates: Array) -> tuple[Array, ...]:
        dx, dy, dz = (axis - axis[:, None] for axis in coordinates)
        nearness = 1 / self.xp.sqrt(dx * dx + dy * dy + dz * dz + 1e-3)
        pull = nearness * nearness * nearness
        return tuple((offset * pull).sum(1) for offset in (dx, dy, dz))

    def heat3d(self, a: Array) -> Array:
        inner, before, after = slice(1, -1), slice(None, -2), slice(2, None)
        sides = [a[before, inner, inner], a[after, inner, inner], a[inner, before, inner]]
        sides += [a[inner, after, inner], a[inner, inner, before], a[inner, inner, after]]
        return a[inner, inner, inner] * 0.4 + total(sides) * 0.1

    def harris(self, image: Array) -> Array:
        red, green, blue = (self.cast(image[:, :, channel], self.xp.float32) for channel in range(3))
        grey = (red * 0.299 + green * 0.587 + blue * 0.114) * (1 / 255)
        weights = ((-1, 1.0), (0, 2.0), (1, 1.0))
        dx = total([(around(grey, k, 1) - around(grey, k, -1)) * weight for k, weight in weights])
        dy = total([(around(grey, 1, k) - around(grey, -1, k)) * weight for k, weight in weights])
        xx, xy, yy = (
            total([around(product, i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)])
            for product in (dx * dx, dx * dy, dy * dy)
        )
        return xx * yy - xy * xy - (xx + yy) * (xx + yy) * 0.04

    def sepia(self, image: Array) -> Array:
        red, green, blue = (self.cast(image[:, :, channel], self.xp.float32) for channel in range(3))
        mixes = ((0.393, 0.769, 0.189), (0.349, 0.686, 0.168), (0.272, 0.534, 0.131))
        toned = self.xp.stack([red * r + green * g + blue * b for r, g, b in mixes], 2)
        return self.cast(self.xp.clip(toned, 0, 255), self.xp.uint8)

    def jacobi(self, source: Array) -> Array:
        def step(u: Array) -> Array:
            padded = self.pad(u)
            return (total([around(padded, *to) for to in ((-1, 0), (1, 0), (0, -1), (0, 1))]) + source) * 0.25

        return self.repeat(50, step, source)

    def column_stats(self, a: Array) -> tuple[Array, Array]:
        mean = a.mean(0)
        return mean, ((a - mean) * (a - mean)).mean(0)

    def layer_norm(self, a: Array, gain: Array, bias: Array) -> Array:
        centred = a - a.mean(1)[:, None]
        return centred / self.xp.sqrt((centred * centred).mean(1)[:, None] + 1e-5) * gain + bias

    def distances(self, a: Array, b: Array) -> Array:
        offsets = a[:, None] - b
        return self.xp.sqrt((offsets * offsets).sum(2))

    def symmetrise(self, a: Array) -> Array:
        return (a + a.T) * 0.5

    def tiled_kernel(self, a: Array) -> Array:
        tiles = a.reshape(a.shape[0] // 16, 16, a.shape[1] // 16, 16)
        return (tiles - tiles.sum(3)[:, :, :, None].sum(1)[:, None] * (1 / 256)).reshape(a.shape)

    def small(self, a: Array, b: Array) -> Array:
        return self.xp.sqrt(abs(a * b - 0.5) + a * a) * 2.0 / (b + 1.0) - a

    def life_steps(self, grid: Array) -> Array:
        return self.repeat(1000, self.life, grid)


class NumPy(Arrays):
    """Where a workload's last operation can, it writes to a result that was allocated beforehand."""

    def prepare(self, workload: str, shapes: list[list[int]]) -> Workload | None:
        self.out = allocate(workload, shapes)[0]
        return super().prepare(workload, shapes)

    def copy(self, a: Array) -> Array:
        numpy.copyto(self.out, a)
        return self.out

    def axpy(self, a: Array, b: Array) -> Array:
        return numpy.add(numpy.multiply(a, 2.5, out=self.out), b, out=self.out)

    def pi(self, x: Array, y: Array) -> Array:
        return numpy.asarray(numpy.count_nonzero(x * x + y * y <= 1))

    def softmax(self, a: Array) -> Array:
        powers = numpy.exp(numpy.subtract(a, a.max(1, keepdims=True), out=self.out), out=self.out)
        return numpy.divide(powers, powers.sum(1, keepdims=True), out=self.out)

    def scan(self, a: Array) -> Array:
        return numpy.cumsum(a, out=self.out)

    def sort(self, a: Array) -> Array:
        numpy.copyto(self.out, a)
        self.out.sort()
        return self.out

    def matmul(self, a: Array, b: Array) -> Array:
        return numpy.matmul(a, b, out=self.out)

    def mandelbrot(self, xs: Array, ys: Array) -> Array:
        """Drops the points that escape, so that it does no more arithmetic than a loop for each point."""
        xp = self.xp
        re, im = (axis.ravel() for axis in xp.meshgrid(xs, ys))
        x, y, live = re, im, xp.arange(re.size)
        trips = xp.full(re.size, 255, xp.int32)
        for trip in range(255):
            xx, yy = x * x, y * y
            inside = xx + yy < 4
            x, y = xx - yy + re, x * 2 * y + im
            if not inside.all():
                trips[live[~inside]] = trip
                x, y, re, im, live = (array[inside] for array in (x, y, re, im, live))
        return trips.reshape(len(ys), len(xs))
