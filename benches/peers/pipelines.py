"""The workloads as Halide pipelines, scheduled by hand. Halide's first axis is NumPy's last."""

from typing import Any

import halide as hl
from arrays import total
from peer import NORMAL_TAIL, TAPS, Array, Peer, Workload, allocate

Func = Any
x, y, c, outer, inner = (hl.Var(name) for name in ("x", "y", "c", "outer", "inner"))
f32 = hl.f32


def define(*definition: Any) -> Func:
    """A function of some variables, which are followed by its value."""
    function = hl.Func()
    function[list(definition[:-1])] = definition[-1]
    return function


def in_chunks(value: Any, like: Array) -> Func:
    chunk = min(1 << 16, like.width())
    return define(x, value).split(x, outer, inner, chunk).parallel(outer).vectorize(inner, 16)


def in_strips(function: Func, lanes: int) -> Func:
    tail = hl.TailStrategy.GuardWithIf
    return function.split(y, outer, inner, 64, tail).parallel(outer).vectorize(x, lanes)


def copy(a: Array) -> Func:
    return in_chunks(a[x], a)


def axpy(a: Array, b: Array) -> Func:
    return in_chunks(a[x] * f32(2.5) + b[x], a)


def black_scholes(spot: Array, strike: Array, years: Array) -> Func:
    def cdf(d: Any) -> Any:
        k = 1 / (hl.abs(d) * f32(0.2316419) + 1)
        series = k * f32(NORMAL_TAIL[0])
        for coefficient in NORMAL_TAIL[1:]:
            series = (series + f32(coefficient)) * k
        tail = hl.exp(d * f32(-0.5) * d) * f32(0.3989423) * series
        return hl.select(d > 0, 1 - tail, tail)

    spread = hl.sqrt(years[x]) * f32(0.3)
    d = (hl.log(spot[x] / strike[x]) + years[x] * f32(0.065)) / spread
    return in_chunks(spot[x] * cdf(d) - strike[x] * hl.exp(years[x] * f32(-0.02)) * cdf(d - spread), spot)


def pi(a: Array, b: Array) -> Func:
    points, count = hl.RDom([(0, a.width())]), define(0)
    count[()] += hl.i32(a[points] * a[points] + b[points] * b[points] <= 1)
    chunk, rest, lane = hl.RVar(), hl.RVar(), hl.RVar()
    steps = count.update().split(points.x, chunk, rest, 1 << 16).split(rest, rest, lane, 16)
    steps.rfactor([(lane, x), (chunk, y)]).compute_root().update().vectorize(x).parallel(y)
    return count


def life(cells: Array) -> Func:
    grid = hl.BoundaryConditions.repeat_image(cells)
    near = total([grid[x + i, y + j] for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j])
    return in_strips(define(x, y, hl.u8((near == 3) | ((near == 2) & (grid[x, y] == 1)))), 64)


def blur(image: Array) -> Func:
    across = define(x, y, total([image[x + k, y] * f32(tap) for k, tap in enumerate(TAPS)]))
    blurred = in_strips(define(x, y, total([across[x, y + k] * f32(tap) for k, tap in enumerate(TAPS)])), 16)
    across.store_at(blurred, outer).compute_at(blurred, inner).vectorize(x, 16)
    return blurred


def rotate(image: Array) -> Func:
    side = image.height()
    row, column, last = f32(y) - f32(side / 2), f32(x) - f32(side / 2), f32(side - 1.01)
    across = hl.clamp(column * f32(0.8660254) - row * f32(0.5) + f32(side / 2), 0, last)
    down = hl.clamp(row * f32(0.8660254) + column * f32(0.5) + f32(side / 2), 0, last)
    left, top = (hl.unsafe_promise_clamped(hl.i32(at), 0, side - 2) for at in (across, down))
    upper, lower = (hl.lerp(image[c, left, i], image[c, left + 1, i], across - left) for i in (top, top + 1))
    return define(c, x, y, hl.lerp(upper, lower, down - top)).bound(c, 0, 4).vectorize(c).parallel(y, 8)


def mandelbrot(xs: Array, ys: Array) -> Func:
    trips, orbit = hl.RDom([(0, 255)]), define(x, y, hl.Tuple((xs[x], ys[y], hl.i32(0))))
    re, im, count = (orbit[x, y][k] for k in range(3))
    inside = re * re + im * im < 4
    going = (re * re - im * im + xs[x], re * 2 * im + ys[y], trips + 1)
    orbit[x, y] = hl.Tuple(
        tuple(hl.select(inside, *pair) for pair in zip(going, (re, im, count), strict=True))
    )
    times = define(x, y, orbit[x, y][2]).split(x, outer, inner, 64).vectorize(inner).parallel(y)
    orbit.compute_at(times, outer).vectorize(x).update().reorder(x, trips.x).vectorize(x)
    return times


def along_rows(function: Func, columns: Any, consumer: Func) -> None:
    """Schedules a reduction of each row, in 16 lanes."""
    rest, lane = hl.RVar(), hl.RVar()
    partial = function.compute_at(consumer, y).update().split(columns.x, rest, lane, 16).rfactor(lane, x)
    partial.compute_at(consumer, y).vectorize(x).update().vectorize(x)


def softmax(a: Array) -> Func:
    columns, peak, powers = hl.RDom([(0, a.width())]), define(y, hl.Float(32).min()), define(y, f32(0))
    peak[y] = hl.max(peak[y], a[columns, y])
    power = define(x, y, hl.exp(a[x, y] - peak[y]))
    powers[y] += power[columns, y]
    shares = define(x, y, power[x, y] / powers[y]).vectorize(x, 16).parallel(y, 8)
    power.compute_at(shares, y).vectorize(x, 16)
    for reduction in (peak, powers):
        along_rows(reduction, columns, shares)
    return shares


def scan(a: Array) -> Func:
    later, sums = hl.RDom([(1, a.width() - 1)]), define(x, a[x]).vectorize(x, 16)
    sums[later.x] += sums[later.x - 1]
    sums.update().unscheduled()
    return sums


def histogram(a: Array) -> Func:
    keys, counts = hl.RDom([(0, a.width())]), define(x, 0)
    counts[hl.clamp(a[keys], 0, 255)] += 1
    chunk, rest = hl.RVar(), hl.RVar()
    counts.update().split(keys.x, chunk, rest, 1 << 18).rfactor(chunk, y).compute_root().update().parallel(y)
    return counts


def matmul(a: Array, b: Array) -> Func:
    terms, sums = hl.RDom([(0, a.width())]), define(x, y, f32(0))
    sums[x, y] += a[terms, y] * b[x, terms]
    product = define(x, y, sums[x, y]).tile(x, y, outer, c, x, y, 64, 4).vectorize(x).unroll(y).parallel(c)
    sums.compute_at(product, outer).vectorize(x).unroll(y)
    sums.update().reorder(x, y, terms.x).vectorize(x).unroll(y)
    return product


def nbody(*coordinates: Array) -> Func:
    others, sums = hl.RDom([(0, coordinates[0].width())]), define(x, hl.Tuple((f32(0),) * 3))
    offsets = [axis[others] - axis[x] for axis in coordinates]
    nearness = 1 / hl.sqrt(total([offset * offset for offset in offsets]) + f32(1e-3))
    pull = nearness * nearness * nearness
    sums[x] = hl.Tuple(tuple(sums[x][k] + offset * pull for k, offset in enumerate(offsets)))
    pulls = define(x, hl.Tuple(tuple(sums[x][k] for k in range(3)))).split(x, outer, inner, 32)
    sums.compute_at(pulls, outer).vectorize(x).update().reorder(x, others.x).vectorize(x)
    return pulls.vectorize(inner).parallel(outer)


FORMS: list[Workload] = [copy, axpy, black_scholes, pi, life, blur, rotate, mandelbrot]
FORMS += [softmax, scan, histogram, matmul, nbody]


class Halide(Peer):
    def upload(self, array: Array) -> Array:
        return hl.Buffer(array)

    def prepare(self, workload: str, shapes: list[list[int]]) -> Workload | None:
        form = next((form for form in FORMS if form.__name__ == workload), None)
        if form is None:
            return None
        results = allocate(workload, shapes)
        buffers = [hl.Buffer(result) for result in results]
        pipeline: list[Array] = []

        def run(*inputs: Array) -> tuple[Array, ...]:
            if not pipeline:
                pipeline.append(form(*inputs))
            pipeline[0].realize(buffers)
            return results

        return run
