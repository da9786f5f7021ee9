"""The table `loops`: whole programs as people write them for NumPy, with Python's loops and no `jit`.

Each takes the namespace, a function that gives seeded normal numbers in its arrays, and the share of its steps to run.
"""

import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy

Array = Any
Normal = Callable[..., Array]
Program = Callable[[Any, Normal, float], Array]


def steps(count: int, share: float) -> range:
    return range(math.ceil(count * share))


def cavity(xp: Any, normal: Normal, share: float) -> Array:
    """Lid-driven flow on 81², by pressure correction."""
    n, dt, nu = 81, 0.0005, 0.1
    h = 2 / (n - 1)
    u, v, p, b = (xp.zeros((n, n)) for _ in range(4))
    for _ in steps(20, share):
        un, vn = u.copy(), v.copy()
        ux, uy = (u[1:-1, 2:] - u[1:-1, :-2]) / (2 * h), (u[2:, 1:-1] - u[:-2, 1:-1]) / (2 * h)
        vx, vy = (v[1:-1, 2:] - v[1:-1, :-2]) / (2 * h), (v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * h)
        b[1:-1, 1:-1] = (ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2
        for _ in range(50):
            pn = p.copy()
            p[1:-1, 1:-1] = (pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1]) / 4 - h**2 / 4 * b[
                1:-1, 1:-1
            ]
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]
            p[-1, :] = 0
        for new, old, slope in ((u, un, p[1:-1, 2:] - p[1:-1, :-2]), (v, vn, p[2:, 1:-1] - p[:-2, 1:-1])):
            middle = old[1:-1, 1:-1]
            new[1:-1, 1:-1] = (
                middle
                - un[1:-1, 1:-1] * dt / h * (middle - old[1:-1, :-2])
                - vn[1:-1, 1:-1] * dt / h * (middle - old[:-2, 1:-1])
                - dt / (2 * h) * slope
                + nu
                * dt
                / h**2
                * (old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - 4 * middle)
            )
            new[0, :] = new[:, 0] = new[:, -1] = 0
        u[-1, :] = 1
        v[-1, :] = 0
    return u + v


def jacobi(xp: Any, normal: Normal, share: float) -> Array:
    """Laplace's equation on 81², with a test for convergence on each sweep."""
    u, edge = xp.zeros((81, 81)), normal(81)
    for _ in steps(1000, share):
        old = u.copy()
        u[1:-1, 1:-1] = 0.25 * (old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1])
        u[:, 0] = 0
        u[:, -1] = edge
        u[0, :] = u[1, :]
        u[-1, :] = u[-2, :]
        if xp.max(xp.abs(u - old)) < 1e-12:
            break
    return u


def wave(xp: Any, normal: Normal, share: float) -> Array:
    """A source on 200², heard at one point."""
    trips = steps(300, share)
    before, u, trace = xp.zeros((200, 200)), xp.zeros((200, 200)), xp.zeros(len(trips))
    for step in trips:
        after = xp.zeros_like(u)
        curvature = u[1:-1, 2:] + u[1:-1, :-2] + u[2:, 1:-1] + u[:-2, 1:-1] - 4 * u[1:-1, 1:-1]
        after[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - before[1:-1, 1:-1] + 0.25 * curvature
        after[100, 100] += math.sin(0.2 * step)
        before, u = u, after
        trace[step] = u[100, 104]
    return trace


def kalman(xp: Any, normal: Normal, share: float) -> Array:
    """Tracks a point in a plane from noisy positions."""
    trips = steps(2000, share)
    motion = xp.asarray([[1, 0, 0.1, 0], [0, 1, 0, 0.1], [0, 0, 1, 0], [0, 0, 0, 1]])
    sensor, drift, noise, identity = xp.eye(2, 4), 0.01 * xp.eye(4), 0.5 * xp.eye(2), xp.eye(4)
    x, spread, track = xp.zeros(4), xp.eye(4), xp.zeros((len(trips), 4))
    for step, seen in enumerate(normal(len(trips), 2)):
        x = motion @ x
        spread = motion @ spread @ motion.T + drift
        s = sensor @ spread @ sensor.T + noise
        inverse = xp.zeros((2, 2))
        inverse[0, 0], inverse[0, 1], inverse[1, 0], inverse[1, 1] = s[1, 1], -s[0, 1], -s[1, 0], s[0, 0]
        inverse /= s[0, 0] * s[1, 1] - s[0, 1] * s[1, 0]
        gain = spread @ sensor.T @ inverse
        x = x + gain @ (seen - sensor @ x)
        spread = (identity - gain @ sensor) @ spread
        track[step] = x
    return track


def thomas(xp: Any, normal: Normal, share: float) -> Array:
    """A tridiagonal system, by elimination."""
    n = len(steps(20_000, share))
    a, b, c, d = normal(n), normal(n) + 10, normal(n), normal(n)
    for i in range(1, n):
        w = a[i] / b[i - 1]
        b[i] -= w * c[i - 1]
        d[i] -= w * d[i - 1]
    x = xp.zeros(n)
    x[-1] = d[-1] / b[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (d[i] - c[i] * x[i + 1]) / b[i]
    return x


def lu(xp: Any, normal: Normal, share: float) -> Array:
    """Factors 200², with partial pivoting."""
    a = normal(200, 200)
    for k in steps(199, share):
        pivot = k + int(xp.argmax(xp.abs(a[k:, k])))
        a[[k, pivot]] = a[[pivot, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]
    return a


def gram_schmidt(xp: Any, normal: Normal, share: float) -> Array:
    """The modified process, on 100 columns of 200."""
    q, r = normal(200, 100), xp.zeros((100, 100))
    for j in steps(100, share):
        v = q[:, j]
        for i in range(j):
            r[i, j] = q[:, i] @ v
            v -= r[i, j] * q[:, i]
        r[j, j] = xp.sqrt(xp.sum(v * v))
        v /= r[j, j]
    return q


def gauss_seidel(xp: Any, normal: Normal, share: float) -> Array:
    """Poisson's equation on 32², an element at a time."""
    u, f = xp.zeros((32, 32)), normal(32, 32)
    for _ in steps(30, share):
        for i in range(1, 31):
            for j in range(1, 31):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - f[i, j])
    return u


def metropolis(xp: Any, normal: Normal, share: float) -> Array:
    """64 chains in a double well."""
    trips = steps(2000, share)
    moves, dice = (
        normal(len(trips), 64),
        xp.exp(-(normal(len(trips), 64) ** 2 + normal(len(trips), 64) ** 2) / 2),
    )
    x, energy, samples = xp.zeros(64), xp.ones(64), xp.zeros((len(trips), 64))
    for step in trips:
        proposal = x + 0.5 * moves[step]
        proposed = (proposal**2 - 1) ** 2
        accepted = dice[step] < xp.exp(energy - proposed)
        x, energy = xp.where(accepted, proposal, x), xp.where(accepted, proposed, energy)
        samples[step] = x
    return samples


def conjugate_gradients(xp: Any, normal: Normal, share: float) -> Array:
    """Ten right-hand sides for a dense system of 128."""
    root, solutions = normal(128, 128), xp.zeros((10, 128))
    a = root.T @ root + xp.eye(128)
    for row in steps(10, share):
        x, r = solutions[row], normal(128)
        p, size = r.copy(), r @ r
        while xp.sqrt(size) > 1e-11:
            image = a @ p
            alpha = size / (p @ image)
            x += alpha * p
            r -= alpha * image
            size, previous = r @ r, size
            p = r + size / previous * p
    return solutions


def orbits(xp: Any, normal: Normal, share: float) -> Array:
    """Sixteen bodies, by steps whose length follows the largest acceleration."""
    state, t, times = normal(2, 16, 3), 0.0, []
    position, velocity = state
    for _ in steps(1000, share):
        offsets = position[None] - position[:, None]
        squares = xp.sum(offsets**2, axis=2, keepdims=True) + 1
        acceleration = xp.sum(offsets / (squares * xp.sqrt(squares)), axis=1)
        dt = 0.002 / xp.sqrt(xp.abs(acceleration).max())
        velocity += dt * acceleration
        position += dt * velocity
        t += dt
        times.append(t)
    return xp.asarray(times)


PROGRAMS: list[Program] = [
    *(cavity, jacobi, wave, kalman, thomas, lu, gram_schmidt, gauss_seidel, metropolis),
    *(conjugate_gradients, orbits),
]


def run(program: Program, xp: Any, share: float) -> tuple[float, Array]:
    """The seconds until the result is in NumPy's hands, and that result."""
    random, start = numpy.random.default_rng(0), time.perf_counter()
    result = numpy.asarray(program(xp, lambda *shape: xp.asarray(random.normal(size=shape)), share))
    return time.perf_counter() - start, result


def print_table(device: str, samples: int, share: float) -> None:
    """Times the two libraries by turns, and checks each of Fusewire's results."""
    import fusewire

    print(f"{'loops':<20}{'numpy ms':>10}{f'{device} ms':>12}{'first ms':>10}{'speed-up':>10}")
    ratios = []
    for program in PROGRAMS:
        with fusewire.default_device(device):
            pairs = [(run(program, numpy, share), run(program, fusewire, share)) for _ in range(samples + 1)]
        for (_, wanted), (_, got) in pairs:
            numpy.testing.assert_allclose(got, wanted, rtol=1e-7, atol=1e-9, err_msg=program.__name__)
        theirs, ours = (1e3 * statistics.median(pair[side][0] for pair in pairs[1:]) for side in (0, 1))
        ratios.append(theirs / ours)
        print(
            f"{program.__name__:<20}{theirs:>10.1f}{ours:>12.1f}{1e3 * pairs[0][1][0]:>10.1f}{ratios[-1]:>10.2f}"
        )
    mean = statistics.geometric_mean(ratios)
    print(
        f"python/{device} over numpy: {mean:.2f} by the geometric mean of {len(ratios)}, and at least {min(ratios):.2f}"
    )
