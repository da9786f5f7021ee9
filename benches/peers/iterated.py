"""The programs of the table `loops` again, each as one compiled loop: Fusewire's `iterate`, and JAX's `fori_loop`.

A traced slice has one length, so the factorisations use masks and whole rows. NumPy runs the same source, as the check.
"""

import functools
import importlib.util
import math
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

Array = Any
INNER = numpy.s_[1:-1, 1:-1]


class Library(NamedTuple):
    xp: Any
    loop: Callable[[int, Any, Callable[[Any, Any], Any]], Any]
    # Gives the array with some elements replaced. It may change the array itself.
    put: Callable[[Array, Any, Any], Array]
    jit: Callable[[Any], Any]
    place: Callable[[Any], Array]
    wait: Callable[[Array], object]


def neighbours(u: Array) -> Array:
    return u[1:-1, 2:] + u[1:-1, :-2] + u[2:, 1:-1] + u[:-2, 1:-1]


def cavity(on: Library, trips: int, start: Array) -> Array:
    h, dt, nu, s = 2 / 80, 0.0005, 0.1, numpy.s_

    def slopes(u: Array) -> tuple[Array, Array]:
        return (u[1:-1, 2:] - u[1:-1, :-2]) / (2 * h), (u[2:, 1:-1] - u[:-2, 1:-1]) / (2 * h)

    def step(_: int, state: Any) -> Any:
        u, v, p = state
        (ux, uy), (vx, vy) = slopes(u), slopes(v)
        source = (ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2

        def relax(_: int, p: Array) -> Array:
            p = on.put(p, INNER, (neighbours(p) - h**2 * source) / 4)
            for edge, inside in ((s[:, -1], s[:, -2]), (s[0], s[1]), (s[:, 0], s[:, 1])):
                p = on.put(p, edge, p[inside])
            return on.put(p, -1, 0)

        def moved(old: Array, slope: Array) -> Array:
            middle = old[INNER]
            drift = u[INNER] * (middle - old[1:-1, :-2]) + v[INNER] * (middle - old[:-2, 1:-1])
            return middle + dt * (nu / h**2 * (neighbours(old) - 4 * middle) - drift / h - slope)

        p = on.loop(50, p, relax)
        new_u, new_v = map(moved, (u, v), slopes(p))
        return on.put(on.put(u, INNER, new_u), -1, 1), on.put(v, INNER, new_v), p

    u, v, _ = on.loop(trips, (start * 0, start * 0, start * 0), step)
    return u + v


def jacobi(on: Library, trips: int, start: Array) -> Array:
    def sweep(_: int, u: Array) -> Array:
        u = on.put(on.put(u, INNER, neighbours(u) / 4), numpy.s_[:, -1], start[0])
        u = on.put(u, 0, u[1])
        return on.put(u, -1, u[-2])

    return on.loop(trips, start * 0, sweep)


def wave(on: Library, trips: int, start: Array, source: Array) -> Array:
    def step(i: int, state: Any) -> Any:
        before, u, trace = state
        after = on.put(before, INNER, u[INNER] - before[INNER] + neighbours(u) / 4)
        after = on.put(after, (100, 100), after[100, 100] + source[i])
        return u, after, on.put(trace, i, after[100, 104])

    return on.loop(trips, (start * 0, start * 0, source * 0), step)[2]


def kalman(on: Library, trips: int, seen: Array) -> Array:
    xp = on.xp
    motion, sensor = xp.eye(4) + 0.1 * xp.eye(4, k=2), xp.eye(2, 4)

    def step(i: int, state: Any) -> Any:
        x, spread, track = state
        x, spread = motion @ x, motion @ spread @ motion.T + 0.01 * xp.eye(4)
        s = sensor @ spread @ sensor.T + 0.5 * xp.eye(2)
        adjugate = xp.stack([xp.stack([s[1, 1], -s[0, 1]]), xp.stack([-s[1, 0], s[0, 0]])])
        gain = spread @ sensor.T @ adjugate / (s[0, 0] * s[1, 1] - s[0, 1] * s[1, 0])
        x = x + gain @ (seen[i, :2] - sensor @ x)
        return x, (xp.eye(4) - gain @ sensor) @ spread, on.put(track, i, x)

    return on.loop(trips, (xp.zeros(4), xp.eye(4), seen * 0), step)[2]


def thomas(on: Library, trips: int, a: Array, b: Array, c: Array, d: Array) -> Array:
    def eliminate(i: int, state: Any) -> Any:
        b, d = state
        w = a[i + 1] / b[i]
        return on.put(b, i + 1, b[i + 1] - w * c[i]), on.put(d, i + 1, d[i + 1] - w * d[i])

    b, d = on.loop(trips - 1, (b + 10, d + 0), eliminate)

    def substitute(k: int, x: Array) -> Array:
        i = trips - 2 - k
        return on.put(x, i, (d[i] - c[i] * x[i + 1]) / b[i])

    return on.loop(trips - 1, d / b, substitute)


def lu(on: Library, trips: int, start: Array) -> Array:
    xp = on.xp
    index = xp.arange(len(start))

    def step(k: int, a: Array) -> Array:
        pivot = xp.argmax(xp.where(index >= k, xp.abs(a[:, k]), -1))
        top, other = a[pivot] + 0, a[k] + 0
        a = on.put(on.put(a, pivot, other), k, top)
        factors = xp.where(index > k, a[:, k] / top[k], 0)
        column = xp.where(index > k, factors, a[:, k])
        return on.put(a - factors[:, None] * xp.where(index > k, top, 0), numpy.s_[:, k], column)

    return on.loop(trips, start + 0, step)


def gram_schmidt(on: Library, trips: int, start: Array) -> Array:
    xp = on.xp
    index = xp.arange(start.shape[1])

    def step(j: int, q: Array) -> Array:
        v = q[:, j] / xp.sqrt(q[:, j] @ q[:, j])
        return on.put(q - v[:, None] * xp.where(index > j, v @ q, 0), numpy.s_[:, j], v)

    return on.loop(trips, start + 0, step)


def gauss_seidel(on: Library, trips: int, f: Array) -> Array:
    def relax(k: int, u: Array) -> Array:
        i, j = k // 30 % 30 + 1, k % 30 + 1
        return on.put(u, (i, j), (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - f[i, j]) / 4)

    return on.loop(trips, f * 0, relax)


def metropolis(on: Library, trips: int, moves: Array, noise: Array) -> Array:
    xp = on.xp

    def step(i: int, state: Any) -> Any:
        x, energy, samples = state
        proposal = x + 0.5 * moves[i]
        proposed = (proposal**2 - 1) ** 2
        accepted = xp.abs(noise[i]) < xp.exp(energy - proposed)
        x = xp.where(accepted, proposal, x)
        return x, xp.where(accepted, proposed, energy), on.put(samples, i, x)

    return on.loop(trips, (xp.zeros(64), xp.ones(64), moves * 0), step)[2]


def orbits(on: Library, trips: int, start: Array, times: Array) -> Array:
    xp = on.xp

    def step(i: int, state: Any) -> Any:
        position, velocity, times = state
        offsets = position[None] - position[:, None]
        squares = xp.sum(offsets**2, axis=2, keepdims=True) + 1
        acceleration = xp.sum(offsets / (squares * xp.sqrt(squares)), axis=1)
        dt = 0.002 / xp.sqrt(xp.max(xp.abs(acceleration)))
        velocity = velocity + dt * acceleration
        return position + dt * velocity, velocity, on.put(times, i, dt)

    return on.loop(trips, (start[0], start[1], times * 0), step)[2]


# Each with its trips, and the shapes of its inputs, in which 0 stands for the trips.
PROGRAMS: list[tuple[Callable[..., Array], int, list[tuple[int, ...]]]] = [
    (cavity, 20, [(81, 81)]),
    (jacobi, 1000, [(81, 81)]),
    (wave, 300, [(200, 200), (0,)]),
    (kalman, 2000, [(0, 4)]),
    (thomas, 20_000, [(0,)] * 4),
    (lu, 199, [(200, 200)]),
    (gram_schmidt, 100, [(200, 100)]),
    (gauss_seidel, 27_000, [(32, 32)]),
    (metropolis, 2000, [(0, 64)] * 2),
    (orbits, 1000, [(2, 16, 3), (0,)]),
]


def assign(x: Array, key: Any, value: Any) -> Array:
    x[key] = value
    return x


def plain_loop(trips: int, state: Any, step: Callable[[Any, Any], Any]) -> Any:
    return functools.reduce(lambda state, i: step(i, state), range(trips), state)


def jax_library(on_cpu: bool) -> Library:
    import jax

    jax.config.update("jax_enable_x64", True)
    return Library(
        xp=jax.numpy,
        loop=lambda trips, state, step: jax.lax.fori_loop(0, trips, step, state),
        put=lambda x, key, value: x.at[key].set(value),
        jit=jax.jit,
        place=lambda host: jax.device_put(host, jax.devices("cpu" if on_cpu else None)[0]),
        wait=jax.block_until_ready,
    )


def seconds(library: Library, function: Callable[..., Array], inputs: list[Array], wanted: Array) -> float:
    start = time.perf_counter()
    library.wait(result := function(*inputs))
    taken = time.perf_counter() - start
    numpy.testing.assert_allclose(numpy.asarray(result), wanted, rtol=1e-7, atol=1e-9)
    return taken


def print_table(device: str, samples: int, share: float) -> None:
    """Times the libraries by turns, and checks each result. JAX is left out if it is not installed."""
    import fusewire as fw

    plain = Library(numpy, plain_loop, assign, lambda function: function, numpy.copy, id)
    libraries = {device: Library(fw, fw.iterate, assign, fw.jit, fw.asarray, fw.eval)}
    if importlib.util.find_spec("jax"):
        libraries["jax"] = jax_library(on_cpu=device.startswith(("cpu", "multicore", "x64")))
    print(f"{'iterated':<20}" + "".join(f"{name + ' ms':>12}{'first ms':>10}" for name in libraries))
    ratios = []
    for program, most, shapes in PROGRAMS:
        trips, random = max(2, math.ceil(most * share)), numpy.random.default_rng(0)
        hosts = [random.normal(size=[extent or trips for extent in shape]) for shape in shapes]
        wanted = program(plain, trips, *map(numpy.copy, hosts))
        with fw.default_device(device):
            calls = [
                (on, on.jit(functools.partial(program, on, trips)), list(map(on.place, hosts)), wanted)
                for on in libraries.values()
            ]
            firsts, *rest = ([1e3 * seconds(*call) for call in calls] for _ in range(samples + 1))
        medians = list(map(statistics.median, zip(*rest, strict=True)))
        cells = (f"{median:>12.2f}{first:>10.1f}" for median, first in zip(medians, firsts, strict=True))
        print(f"{program.__name__:<20}" + "".join(cells))
        ratios.append(medians[-1] / medians[0])
    if "jax" in libraries:
        mean = statistics.geometric_mean(ratios)
        print(f"iterate/{device} over jax: {mean:.2f} by the geometric mean, and at least {min(ratios):.2f}")
