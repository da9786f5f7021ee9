"""Derivatives of loops and combiners, against the same in NumPy with a tiny imaginary step."""

import functools

import fusewire as fw
import numpy
import pytest
from checks import assert_close, run_script
from traces import counting

pytestmark = pytest.mark.usefixtures("on_device")

TINY = 1e-30


def slope(function, x, direction):
    return function(x + 1j * TINY * direction).imag / TINY


def gradient(function, x):
    return numpy.reshape([slope(function, x, unit.reshape(x.shape)) for unit in numpy.eye(x.size)], x.shape)


def in_python(trips, state, step):
    return functools.reduce(lambda state, i: step(i, state), range(trips), state)


def drift(xp, loop, u, rate, trips):
    """Each trip needs its own state and number on the way back, and none is forgotten by the end."""
    return xp.sum(loop(trips, u, lambda i, u: u + rate * (xp.roll(u, 1) - u * u) / (i + 9)) ** 2)


def check_drift(found, u, trips):
    (value, (by_start, by_rate)), direction = found, numpy.cos(numpy.arange(u.size))
    plain = functools.partial(drift, numpy, in_python, trips=trips)
    wanted = [
        plain(u, 0.5),
        slope(lambda u: plain(u, 0.5), u, direction),
        slope(lambda r: plain(u, r), 0.5, 1),
    ]
    assert_close([value, numpy.asarray(by_start) @ direction, by_rate], wanted, 1e-9)


DRIFT = fw.value_and_grad(functools.partial(drift, fw, fw.iterate), (0, 1))


def start(size):
    return 0.5 + 0.4 * numpy.sin(numpy.arange(size))


# The last two are too long to keep whole. One fills its last segment, and the other has one trip in it.
@pytest.mark.parametrize(("size", "trips"), [(5, 0), (5, 1), (5, 300), (2**15, 144), (2**15, 157)])
def test_a_loop_of_known_length(size, trips):
    check_drift(DRIFT(start(size), 0.5, trips), start(size), trips)


# With no bound, a large state's segments share their slots.
@pytest.mark.parametrize(("size", "lengths"), [(3, [0, 1, 2, 500]), (2**15, [0, 1, 7, 8, 9, 16, 31, 57, 65])])
def test_a_loop_whose_length_is_data(size, lengths):
    jitted, traces = counting(DRIFT)
    for trips in lengths:
        check_drift(jitted(start(size), 0.5, fw.asarray(trips)), start(size), trips)
    assert len(traces) == 1


def test_a_batch_of_checkpointed_loops_on_a_gpu(gpu):
    u, lengths = start(2**15).astype("f4"), [20, 3]
    batch = fw.vmap(DRIFT, (None, None, 0))
    with fw.default_device(gpu):
        _, (found, _) = batch(u, numpy.float32(0.5), fw.asarray(lengths, dtype=fw.int32))
    assert found.device == gpu
    assert_close(found, [numpy.asarray(DRIFT(start(2**15), 0.5, trips)[1][0]) for trips in lengths], 1e-5)


def test_a_saved_loop_at_other_lengths_and_sizes(tmp_path):
    fw.save(tmp_path / "m.fwm", {"f": (DRIFT, start(4), 0.5, 20)})
    loaded = fw.load(tmp_path / "m.fwm").f
    for trips in [*range(19), 63, 64, 65, 1000]:
        u = start(2 + trips % 5)
        value, *gradients = loaded(u, 0.5, trips)
        check_drift((value, gradients), u, trips)


def test_memory_grows_as_the_root_of_the_trips(device):
    """The peak is that of a whole process."""
    source = """
        import sys
        import fusewire as fw

        u = fw.full(2**15, 0.5, device=sys.argv[1])
        for trips in (256, 4096):
            fw.eval(fw.grad(lambda u: fw.sum(fw.iterate(trips, u, lambda _, u: u - fw.roll(u, 1) * u / 99)))(u))
            print(fw.stats(u.device)["bytes_peak"] / u.nbytes)
    """
    short, long = map(float, run_script(source, device).split())
    assert 16 <= short <= 3 * 16 and long <= 3 * 64


def swing(xp, loop, x):
    """A pendulum, with state in containers, an integer, a record of each trip, and a captured array."""

    def step(i, state):
        (angle, speed), record = state["motion"], state["record"]
        record[i] = angle * state["count"]
        motion = angle + speed / 4, speed - x[2] * xp.sin(angle) / 4 + x[i % 3] / 8
        return {"motion": motion, "record": record, "count": state["count"] + 1}

    state = {"motion": (x[0], x[1]), "record": xp.zeros(6, dtype=x.dtype), "count": 1}
    return xp.sum(loop(6, state, step)["record"] ** 2)


def nested(xp, loop, x):
    """The inner loop's length is the outer one's counter."""
    return xp.sum(loop(4, x, lambda i, u: loop(i, u, lambda j, v: xp.sin(v + j * x) * u[0])))


def per_element(xp, loop, x):
    each = fw.for_each if xp is fw else loop
    return xp.sum(loop(2, x, lambda _, u: each(3, u, lambda i, v: xp.sin(v) * x + i)))


@pytest.mark.parametrize("program", [swing, nested, per_element])
def test_both_ways_and_twice(program):
    x, function = start(3), functools.partial(program, fw, fw.iterate)
    wanted = functools.partial(gradient, functools.partial(program, numpy, in_python))
    assert_close([fw.grad(function)(x), fw.jacfwd(function)(x)], [wanted(x)] * 2, 1e-10)
    curvature = (wanted(x + 1e-5 * x) - wanted(x - 1e-5 * x)) / 2e-5
    assert_close(fw.hessian(function)(x) @ x, curvature, 1e-7)
    assert_close(fw.grad(lambda y: fw.grad(function)(y) @ x)(x), curvature, 1e-7)


def test_a_checkpointed_loop_twice():
    u, trips = start(2**15), 150
    function = lambda rate: drift(fw, fw.iterate, fw.asarray(u), rate, trips)
    first = lambda rate: slope(lambda rate: drift(numpy, in_python, u, rate, trips), rate, 1)
    assert_close(fw.grad(fw.grad(function))(0.5), (first(0.5 + 1e-5) - first(0.5 - 1e-5)) / 2e-5, 1e-7)


def test_a_gradient_in_a_loops_body_is_differentiated():
    def descended(rate):
        return fw.iterate(5, fw.asarray(3.0), lambda _, x: x - rate * fw.grad(lambda y: y * y)(x))

    assert_close(fw.value_and_grad(descended)(0.1), (3 * 0.8**5, -30 * 0.8**4))


@pytest.mark.parametrize("bound", [2, 50, 10**6, 2**40])
def test_a_while_loop_makes_the_trips_that_its_data_asks_for(bound):
    def grown(x):
        return fw.sum(fw.iterate_while(bound, fw.ones(2), lambda u: u[0] < 100, lambda u: u * x))

    both = fw.jit(lambda x: (fw.grad(grown)(x), fw.jacfwd(grown)(x)))
    for x, trips in [(numpy.array([3.0, 0.5]), min(bound, 5)), (numpy.array([200.0, 2.0]), 1)]:
        assert_close(both(x), (trips * x ** (trips - 1),) * 2)


def test_each_element_has_its_own_trips():
    def roots(x):
        return fw.sum(fw.while_each(60, x, lambda r: abs(r * r - x) > 1e-15 * x, lambda r: (r + x / r) / 2))

    x = numpy.array([0.01, 2.0, 1e6])
    assert_close([fw.grad(roots)(x), fw.jacfwd(roots)(x)], [0.5 * x**-0.5] * 2, 1e-9)
    assert_close(fw.hessian(roots)(x), numpy.diag(-0.25 * x**-1.5), 1e-7)


def test_an_element_that_has_finished_gives_no_nan():
    table = numpy.array([1.0, 1.0])

    def function(x, table):
        return fw.sum(
            fw.while_each(9, x, lambda h: h > 0, lambda h: fw.log(h) * table[fw.astype(h > 1, fw.int32)])
        )

    x = numpy.array([-1.0, 0.0, 0.5, 2.0])
    wanted = [1, 1, 2, 0.5 / numpy.log(2)], [numpy.log(0.5) + numpy.log(numpy.log(2)), 1]
    assert_close(fw.grad(function, (0, 1))(x, table), wanted)


def test_a_per_element_loop_over_vectors():
    def shrunk(points):
        inside = fw.while_each(20, points, lambda p: fw.vecdot(p, p) > 1, lambda p: p / 2, shape=3)
        return fw.sum(inside**2)

    points, scales = numpy.array([[3.0, 4.0], [0.0, 1.5], [0.1, 0.2]]), numpy.array([[8], [2], [1]])
    assert_close([fw.grad(shrunk)(points), fw.jacfwd(shrunk)(points)], [2 * points / scales**2] * 2)


def test_the_branch_that_is_not_taken_gives_no_nan():
    function = fw.jit(fw.value_and_grad(lambda x: fw.branch(x > 0, lambda: fw.sqrt(x), lambda: x * x)))
    assert_close([function(fw.asarray(4.0)), function(fw.asarray(-3.0))], [(2, 0.25), (9, -6)])


def affine(f, g):
    return f[0] * g[0], f[1] * g[0] + g[1]


# The longest has several blocks.
@pytest.mark.parametrize("length", [1, 7, 5000])
def test_a_combiner_that_does_not_commute(length):
    def ours(x):
        pair = fw.cos(x / 30), x
        return fw.sum(fw.scan(pair, (1, 0), affine)[1] ** 2) + fw.reduce(pair, (1, 0), affine)[1]

    def plain(x):
        state = total = 0
        for scale, offset in zip(numpy.cos(x / 30), x, strict=True):
            state = state * scale + offset
            total += state**2
        return total + state

    x, direction = start(length), numpy.cos(numpy.arange(length))
    found = [numpy.asarray(fw.grad(ours)(x)) @ direction, fw.jvp(ours, (x,), (direction,))[1]]
    assert_close(found, [slope(plain, x, direction)] * 2, 1e-9)


def test_a_combiner_that_captures_what_is_differentiated():
    def ours(x):
        return fw.reduce(x[1:], 0, lambda a, b: a + b + x[0] * a * b)

    x = start(6)
    wanted = gradient(lambda x: (numpy.prod(1 + x[0] * x[1:]) - 1) / x[0], x)
    assert_close([fw.grad(ours)(x), fw.jacfwd(ours)(x)], [wanted] * 2)


def test_a_side_that_is_not_taken_makes_no_check_in_any_derivative():
    x, place = fw.asarray([-1.0, 1, 4]), fw.asarray(7)
    picked = lambda a: fw.branch(place < 3, lambda: a[place] ** 2, lambda: a[0] ** 3)
    assert_close([fw.grad(picked)(x), fw.jacfwd(picked)(x)], [[3, 0, 0]] * 2)
    assert_close([fw.hessian(picked)(x)[0, 0], fw.jacrev(fw.grad(picked))(x)[0, 0]], [-6, -6])
    shared = lambda y: fw.branch(place < 3, lambda: x[place] * y, lambda: y)
    assert_close(fw.vmap(shared)(x), x)
    factored = lambda a: fw.branch(a > 0, lambda: fw.sum(fw.linalg.cholesky(a * fw.eye(2))), lambda: a)
    assert_close([fw.grad(factored)(-1.0), fw.jit(fw.grad(factored))(4.0)], [1, 0.5])


def test_an_argument_that_is_not_differentiated_can_be_assigned_to():
    def total(x, scratch):
        scratch[0] = x
        return fw.sum(scratch**2)

    scratch = fw.ones(2)
    assert_close([fw.grad(total)(3.0, scratch), fw.vmap(total, (0, None))(fw.ones(1), scratch)], [6, [2]])
    assert_close(scratch, [1, 1])
