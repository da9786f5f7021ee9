"""The workloads as loops for Numba, with fastmath. Each takes its inputs, and then its results."""

import numba
import numpy
from numba import prange
from numpy import float32 as f32
from peer import NORMAL_TAIL, TAPS, Array, Peer, Workload, allocate

TAIL = tuple(map(f32, NORMAL_TAIL))
WEIGHTS = tuple(map(f32, TAPS))


def copy(a: Array, out: Array) -> None:
    for i in prange(len(a)):
        out[i] = a[i]


def axpy(a: Array, b: Array, out: Array) -> None:
    for i in prange(len(a)):
        out[i] = a[i] * f32(2.5) + b[i]


def black_scholes(spot: Array, strike: Array, years: Array, out: Array) -> None:
    def cdf(d: Array) -> Array:
        k = f32(1) / (abs(d) * f32(0.2316419) + f32(1))
        series = ((((k * TAIL[0] + TAIL[1]) * k + TAIL[2]) * k + TAIL[3]) * k + TAIL[4]) * k
        tail = numpy.exp(d * f32(-0.5) * d) * f32(0.3989423) * series
        return f32(1) - tail if d > 0 else tail

    for i in prange(len(out)):
        spread = numpy.sqrt(years[i]) * f32(0.3)
        d = (numpy.log(spot[i] / strike[i]) + years[i] * f32(0.065)) / spread
        out[i] = spot[i] * cdf(d) - strike[i] * numpy.exp(years[i] * f32(-0.02)) * cdf(d - spread)


def pi(x: Array, y: Array, out: Array) -> None:
    count = 0
    for i in prange(len(x)):
        count += x[i] * x[i] + y[i] * y[i] <= f32(1)
    out[()] = count


def life(grid: Array, out: Array) -> None:
    height, width = grid.shape
    for i in prange(height):
        above, row, below = grid[(i + height - 1) % height], grid[i], grid[(i + 1) % height]
        columns = numpy.empty(width + 2, numpy.uint8)
        for j in range(width):
            columns[j + 1] = above[j] + row[j] + below[j]
        columns[0], columns[width + 1] = columns[width], columns[1]
        for j in range(width):
            block = numpy.uint8(columns[j] + columns[j + 1] + columns[j + 2])
            out[i, j] = (block == 3) | ((block == 4) & (row[j] == 1))


def blur(image: Array, out: Array) -> None:
    for i in prange(len(out)):
        down = numpy.zeros(image.shape[1], f32)
        for j in range(len(down)):
            for k in range(5):
                down[j] += image[i + k, j] * WEIGHTS[k]
        for j in range(out.shape[1]):
            across = f32(0)
            for k in range(5):
                across += down[j + k] * WEIGHTS[k]
            out[i, j] = across


def rotate(image: Array, out: Array) -> None:
    centre, last = f32(len(image) / 2), f32(len(image) - 1.01)
    for i in prange(len(image)):
        for j in range(len(image)):
            row, column = f32(i) - centre, f32(j) - centre
            x = min(max(column * f32(0.8660254) - row * f32(0.5) + centre, f32(0)), last)
            y = min(max(row * f32(0.8660254) + column * f32(0.5) + centre, f32(0)), last)
            top, left = numpy.uint32(y), numpy.uint32(x)
            u, v = y - f32(top), x - f32(left)
            for c in range(4):
                upper = image[top, left, c] * (f32(1) - v) + image[top, left + 1, c] * v
                lower = image[top + 1, left, c] * (f32(1) - v) + image[top + 1, left + 1, c] * v
                out[i, j, c] = upper * (f32(1) - u) + lower * u


def mandelbrot(xs: Array, ys: Array, out: Array) -> None:
    for i in prange(len(ys)):
        for j in range(len(xs)):
            x, y, trips = xs[j], ys[i], 0
            while trips < 255 and x * x + y * y < 4:
                x, y, trips = x * x - y * y + xs[j], (x + x) * y + ys[i], trips + 1
            out[i, j] = trips


def softmax(a: Array, out: Array) -> None:
    for i in prange(len(a)):
        peak, powers = a[i].max(), f32(0)
        for j in range(a.shape[1]):
            out[i, j] = numpy.exp(a[i, j] - peak)
            powers += out[i, j]
        for j in range(a.shape[1]):
            out[i, j] /= powers


def scan(a: Array, out: Array) -> None:
    so_far = f32(0)
    for i in range(len(a)):
        so_far += a[i]
        out[i] = so_far


def histogram(a: Array, out: Array) -> None:
    out[:] = 0
    for key in a:
        out[key] += 1


def sort(a: Array, out: Array) -> None:
    out[:] = numpy.sort(a)


def matmul(a: Array, b: Array, out: Array) -> None:
    for i in prange(len(a)):
        out[i] = 0
        for k in range(len(b)):
            for j in range(b.shape[1]):
                out[i, j] += a[i, k] * b[k, j]


def nbody(x: Array, y: Array, z: Array, out_x: Array, out_y: Array, out_z: Array) -> None:
    for i in prange(len(x)):
        sum_x = sum_y = sum_z = f32(0)
        for j in range(len(x)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            nearness = f32(1) / numpy.sqrt(dx * dx + dy * dy + dz * dz + f32(1e-3))
            pull = nearness * nearness * nearness
            sum_x, sum_y, sum_z = sum_x + dx * pull, sum_y + dy * pull, sum_z + dz * pull
        out_x[i], out_y[i], out_z[i] = sum_x, sum_y, sum_z


SERIAL = [scan, histogram, sort]
FORMS = [copy, axpy, black_scholes, pi, life, blur, rotate, mandelbrot, softmax, matmul, nbody, *SERIAL]


class Numba(Peer):
    def prepare(self, workload: str, shapes: list[list[int]]) -> Workload | None:
        form = next((form for form in FORMS if form.__name__ == workload), None)
        if form is None:
            return None
        results = allocate(workload, shapes)
        compiled = numba.njit(parallel=form not in SERIAL, fastmath=True, error_model="numpy")(form)

        def run(*inputs: Array) -> tuple[Array, ...]:
            compiled(*inputs, *results)
            return results

        return run
