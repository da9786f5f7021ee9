"""Whole programs, whose work and memory grow as the job does, and whose second run compiles nothing.

Growth is asserted by counts, never by clocks.
"""

import fusewire as fw
import numpy as np
import pytest
from checks import Counted, assert_same

# More than is done at once.
WIDE = 70_000


def ramp(xp, *shape):
    return xp.asarray(np.arange(np.prod(shape), dtype=float).reshape(shape) % 17 + 1)


def writes_through_views(xp, rows):
    u = ramp(xp, rows, WIDE)
    for row in u:
        row /= row.sum()
        row[1] = 5
    first, second, *_ = u
    first += second
    u[:, 0][u[:, 0] > 0] = 0
    return [u]


def times_from_a_reduction(xp, steps):
    u, t, times = ramp(xp, WIDE), 0, []
    for _ in range(steps):
        u = u + 1
        t += 1 / u.max()
        times.append(t)
    return times


def wide_rows(xp, trips):
    u, out = ramp(xp, WIDE), xp.zeros((trips, WIDE))
    for i in range(trips):
        u = u * 0.5 + 1
        out[i] = u
    return [out]


def a_write_after_each_total(xp, steps):
    a, totals = ramp(xp, 600, 500), []
    for i in range(steps):
        totals.append(a.sum())
        a[0, 0] = i
        totals.append(a.max())
        a[[3, 5], [i % 7, 1]] = i
    return totals


def a_log_of_maxima(xp, steps):
    u, log = ramp(xp, 2 * WIDE), []
    for _ in range(steps):
        u = xp.roll(u, 1) * 0.5 + 1
        log.append(u.max())
    return log


def a_product_that_is_used_again(xp, uses):
    a = ramp(xp, 2049, 24)
    gram = a @ a.T
    return [xp.asarray(float((gram[0] * k + gram[k]).max())) for k in range(uses)]


def a_loop_from_a_grid(xp, steps):
    x, y = xp.meshgrid(xp.arange(2100, dtype="u2"), xp.arange(2100, dtype="u2"))
    u, lows = x + y, []
    for _ in range(steps):
        u = xp.roll(u, 1, axis=0) + 1
        lows.append(xp.asarray(int(u.min())))
    return lows


def slices_of_changing_length(xp, steps):
    a = ramp(xp, 400, 400) + 4000 * xp.asarray(np.eye(400))
    for k in range(steps):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]
    return [a]


def nearest_points(xp, count):
    points, others = ramp(xp, count, 5), ramp(xp, 1000, 5) / 2
    return [((points[:, None] - others) ** 2).sum(axis=-1).min(axis=1)]


def measured(program, size):
    """The counts of a run, whose results must be NumPy's."""
    with Counted() as work:
        results = program(fw, size)
        fw.eval(results)
    assert_same(tuple(results), tuple(program(np, size)), ulps=1000)
    return work


@pytest.mark.parametrize(
    ("program", "size"),
    [
        (writes_through_views, 10),
        (times_from_a_reduction, 100),
        (wide_rows, 20),
        (a_write_after_each_total, 20),
        (a_log_of_maxima, 40),
        (a_product_that_is_used_again, 10),
        (a_loop_from_a_grid, 5),
        (slices_of_changing_length, 10),
        (nearest_points, 430),
    ],
)
def test_ten_times_the_job_costs_ten_times_as_much(program, size):
    fw.clear_caches()
    small, large, again = (measured(program, n) for n in (size, 10 * size, 10 * size))
    assert large.launches <= 20 * small.launches and large.bytes_made <= 20 * small.bytes_made
    assert large.compiles <= small.compiles + 4 and again.compiles == 0


@pytest.mark.parametrize(
    ("program", "size", "most"),
    [(a_log_of_maxima, 400, 30 * 2 * WIDE * 8), (times_from_a_reduction, 400, 30 * WIDE * 8)],
)
def test_a_log_holds_few_arrays_before_it_is_read(program, size, most):
    with Counted() as work:
        log = program(fw, size)
    assert len(log) == size and work.bytes_live < most


@pytest.mark.parametrize(
    ("program", "size", "most"),
    [
        (a_write_after_each_total, 200, 4 * 600 * 500 * 8),
        (a_product_that_is_used_again, 100, 3 * 2049**2 * 8),
        (nearest_points, 4300, 1 << 20),
    ],
)
def test_a_program_makes_few_large_arrays(program, size, most):
    assert measured(program, size).bytes_made < most


@pytest.mark.parametrize("side", [20, 200])
def test_small_steps_run_no_kernel(side):
    def steps(xp):
        a, b = ramp(xp, side, side), xp.ones((side - 2, side - 2))
        a[1, 2] = 3.0
        a[1:-1, 1:-1] = b
        joined = xp.concat([xp.stack([a[0], a[1]], axis=1).reshape(-1), xp.zeros(3)])
        return a + a, a[1, 2], xp.asarray(bool(a[0, 0] > 1)), xp.sort(joined), xp.argsort(joined, stable=True)

    with Counted() as work:
        assert_same(steps(fw), steps(np))
    assert work.launches == work.compiles == 0


def bytes_made(work):
    before = fw.stats()["bytes_made"]
    work()
    return fw.stats()["bytes_made"] - before


@pytest.mark.parametrize("loop", [fw.iterate, None], ids=["iterate", "plain"])
def test_recording_rows_costs_what_they_hold(loop):
    def step(i, state):
        u, out = state
        out[i] = u
        return u + 1, out

    def record(trips):
        state = fw.zeros(200), fw.zeros((trips, 200))
        if loop:
            state = loop(trips, state, step)
        for i in range(0 if loop else trips):
            state = step(i, state)
        assert float(fw.sum(state[1])) == 100 * trips * (trips - 1)

    for trips in (1000, 10_000):
        assert bytes_made(lambda trips=trips: record(trips)) < 4 * trips * 200 * 8
    with Counted() as again:
        record(10_000)
    assert again.compiles == 0
