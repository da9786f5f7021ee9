"""The axes, loops and random numbers of `vmap`. `test_derivatives_like_jax` batches each function."""

import fusewire as fw
import fusewire.numpy as np
import numpy
import pytest
from checks import assert_close
from traces import counting

pytestmark = pytest.mark.usefixtures("on_device")

CUBE = numpy.sin(numpy.arange(24.0)).reshape(2, 3, 4)
ROWS = CUBE[0]


def looped(function, *batches):
    return numpy.stack(
        [numpy.asarray(function(*map(fw.asarray, item))) for item in zip(*batches, strict=True)]
    )


@pytest.mark.parametrize(("inward", "outward"), [(0, 0), (1, 2), (-1, 1), (2, -1)])
def test_axes(inward, outward):
    wanted = numpy.moveaxis(numpy.moveaxis(CUBE, inward, 0).cumsum(1), 0, outward)
    assert_close(fw.vmap(lambda x: fw.cumulative_sum(x, axis=0), inward, outward)(CUBE), wanted)


def test_axes_go_into_containers():
    def function(given, power, *, offset):
        assert type(power) is int
        return {"each": given["row"] ** power * given["shared"] + offset, "same": (given["shared"], 2.0)}

    mapped = fw.vmap(function, [{"row": 1, "shared": None}, None], {"each": 1, "same": (None, 0)})
    found = mapped({"row": ROWS, "shared": ROWS[:, 0]}, 2, offset=ROWS[0])
    assert_close(found, {"each": ROWS**2 * ROWS[:, :1] + ROWS[0], "same": (ROWS[:, 0], [2] * 4)})


def test_nested_batches():
    pairs = fw.vmap(fw.vmap(fw.vecdot, (None, 0)), (0, None))
    assert_close(pairs(ROWS, CUBE[1]), ROWS @ CUBE[1].T)
    assert_close(fw.vmap(lambda a: fw.vmap(lambda b: a @ b)(CUBE[1]))(ROWS), ROWS @ CUBE[1].T)


@pytest.mark.parametrize("size", [0, 1])
def test_the_smallest_batches(size):
    assert_close(fw.vmap(fw.grad(lambda x: fw.sum(fw.sort(x) ** 2)))(ROWS[:size]), 2 * ROWS[:size])
    assert_close(fw.vmap(lambda: fw.ones(2), axis_size=size)(), numpy.ones((size, 2)))


def test_an_item_is_a_copy_and_so_is_a_result():
    def function(row, at):
        row[at] += 1
        return row

    rows, places = fw.asarray(ROWS), numpy.array([3, 0, -2])
    assert_close(fw.vmap(function)(rows, places), ROWS + numpy.eye(4)[places])
    same = fw.vmap(lambda row: row)(rows)
    same[0] = 0
    assert_close(rows, ROWS)


def collatz(n):
    step = lambda s: (fw.where(s[0] % 2 == 0, s[0] // 2, 3 * s[0] + 1), s[1] + 1)
    return fw.iterate_while(200, (n, 0), lambda s: s[0] > 1, step)[1]


def test_while_loops_whose_trips_differ():
    assert fw.vmap(collatz)(numpy.array([1, 6, 27, 7])).tolist() == [0, 8, 111, 16]


@pytest.mark.parametrize("loop", [fw.iterate, fw.for_each])
def test_counted_loops_whose_trips_differ(loop):
    power, trips = lambda x, n: fw.sum(loop(n, fw.ones(4), lambda _, u: u * x)), numpy.array([0, 5, 2])
    wanted = trips[:, None] * ROWS ** numpy.maximum(trips - 1, 0)[:, None]
    assert_close(fw.vmap(power)(ROWS, trips), (ROWS ** trips[:, None]).sum(1))
    assert_close(fw.vmap(fw.grad(power))(ROWS, trips), wanted)
    assert_close(fw.grad(lambda x: fw.sum(fw.vmap(power)(x, trips)))(ROWS), wanted)


def write_element(i, log):
    log[i + 1] = log[i] + 1


def write_strided(i, log):
    log[1:9:3] += i


def write_at_own_place(i, log):
    log[fw.astype(log[0], fw.int32) + i] = i + 0.5


def write_by_indices(i, log):
    log[fw.asarray([5, 2, 5]) + i] = fw.asarray([1.0, 2.0, 3.0]) + log[i]


def write_in_inner_loop(i, log):
    return fw.iterate(2, log, lambda j, log: written(write_element, 2 * i + j, log))


def written(write, i, log):
    replaced = write(i, log)
    return log if replaced is None else replaced


@pytest.mark.parametrize(
    "write", [write_element, write_strided, write_at_own_place, write_by_indices, write_in_inner_loop]
)
def test_a_finished_item_keeps_its_array_at_the_cost_of_a_write(write):
    fill = lambda log, trips: fw.iterate(trips, log.copy(), lambda i, log: written(write, i, log))
    logs, trips = numpy.arange(3.0)[:, None] + numpy.ones(100_000), numpy.array([0, 40, 7])
    before = fw.stats()["bytes_made"]
    filled = numpy.asarray(fw.vmap(fill)(logs, trips))
    assert fw.stats()["bytes_made"] - before < 8 * logs.nbytes
    numpy.testing.assert_array_equal(filled, looped(fill, logs, trips))


@pytest.mark.parametrize(
    "place", [lambda i, n: i, lambda i, n: (i + n) % 4, lambda i, n: fw.asarray([0]) + i]
)
def test_a_finished_item_gives_no_slope_from_what_it_would_write(place):
    def roots(x, n):
        def step(i, found):
            found[place(i, n)] = fw.sqrt(x[i])
            return found

        return fw.sum(fw.iterate(n, fw.zeros(4), step))

    padded, counts = numpy.array([[4.0, 0, 0, 0], [1, 4, 16, 64]]), numpy.array([1, 4])
    slopes = fw.grad(lambda x: fw.sum(fw.vmap(roots)(x, counts)))(padded)
    assert_close(slopes, [[0.25, 0, 0, 0], [0.5, 0.25, 0.125, 0.0625]])


def test_an_item_is_checked_only_where_it_runs():
    table = fw.asarray([1.0, 2.0, 4.0])
    summed = lambda first, count: fw.iterate(
        count, fw.asarray(0.0), lambda i, total: total + table[first + i]
    )
    assert_close(fw.vmap(summed)(numpy.array([2, 0]), numpy.array([1, 3])), [4, 7])
    guarded = lambda at: fw.branch(at < 3, lambda: table[at], lambda: -1.0)
    assert_close(fw.vmap(guarded)(numpy.array([1, 7])), [2, -1])
    with pytest.raises(IndexError):
        fw.vmap(summed)(numpy.array([2, 0]), numpy.array([2, 3])).tolist()


DRAWS = {
    "seed": lambda n: fw.Random(n).uniform(5),
    "stream": lambda n: fw.Random(7).stream(n).normal((2, 2)),
    "both": lambda n: fw.Random(n).stream(1).stream(n).bits(3),
    "neither": lambda n: fw.Random(7).uniform(2),
    "in a loop": lambda n: fw.iterate(n, fw.zeros(2), lambda i, u: u + fw.Random(n).stream(i).uniform(2)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_random_numbers_are_those_of_each_item_alone(name):
    numbers = numpy.array([3, 0, 11])
    numpy.testing.assert_array_equal(fw.vmap(DRAWS[name])(numbers), looped(DRAWS[name], numbers), strict=True)


def test_under_jit_it_is_traced_once():
    jitted, traces = counting(fw.vmap(lambda row, scale: fw.sum(row) * scale, (0, None)))
    assert_close([jitted(ROWS, 2.0), jitted(CUBE[1], 3.0)], [2 * ROWS.sum(1), 3 * CUBE[1].sum(1)])
    assert len(traces) == 1


def test_a_saved_batch_takes_other_sizes(tmp_path):
    function = fw.vmap(fw.grad(lambda x, y: fw.mean(x * x * y)))
    fw.save(tmp_path / "m.fwm", {"f": (function, ROWS, ROWS)})
    x = CUBE.reshape(12, 2)
    assert_close(fw.load(tmp_path / "m.fwm").f(x, x + 1), x * (x + 1))


MISTAKES = {
    r"one size, not of the sizes \[3, 2\]": (ValueError, lambda: fw.vmap(fw.add)(ROWS, CUBE)),
    r"the sizes \[3, 5\]": (ValueError, lambda: fw.vmap(fw.sin, axis_size=5)(ROWS)),
    "rank 0": (ValueError, lambda: fw.vmap(fw.add)(ROWS, 1.0)),
    "an argument to map over": (ValueError, lambda: fw.vmap(fw.sin, None)(ROWS)),
    r"in_axes is \(0, 0\)": (ValueError, lambda: fw.vmap(fw.sin, (0, 0))(ROWS)),
    "axis 2 is out of bounds": (ValueError, lambda: fw.vmap(fw.sin, 2)(ROWS)),
    "None in out_axes": (ValueError, lambda: fw.vmap(fw.sin, 0, None)(ROWS)),
    "stand-in": (TypeError, lambda: fw.vmap(lambda x: x if x[0] > 0 else -x)(ROWS)),
    "a shape depends on each item's data": (RuntimeError, lambda: fw.vmap(fw.unique_values)(ROWS)),
    "the same numbers": (TypeError, lambda: fw.vmap(lambda x: x + np.random.default_rng(0).random(4))(ROWS)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    kind, mistake = MISTAKES[message]
    with pytest.raises(kind, match=message):
        mistake()
