"""A loop's counter, against the same body in a Python loop on NumPy's arrays."""

import fusewire as fw
import numpy as np
import pytest
from checks import Counted, assert_same

LOOPS = [fw.iterate, fw.for_each]


def plainly(trips, state, step):
    for i in range(trips):
        state = step(i, state)
    return state


@pytest.mark.parametrize("loop", LOOPS)
def test_a_counter_does_not_wrap(loop):
    assert loop(50_000, fw.zeros(()), lambda i, s: s + i * i).item() == sum(i * i for i in range(50_000))


def test_a_counter_on_a_gpu(gpu):
    zeros = fw.zeros(2, dtype=fw.int64, device=gpu)
    for loop in LOOPS:
        total = loop(5, zeros, lambda i, s: s + fw.abs(i * 2**31) + (i + 2**30) ** 2)
        assert total.tolist() == [sum(i * 2**31 + (i + 2**30) ** 2 for i in range(5))] * 2
        with pytest.raises(OverflowError, match="out of bounds for int32"):
            fw.eval(loop(5, zeros.astype(fw.int32), lambda i, s: s + i * 2**30))


BODIES = [
    ("f4", "s + i"),
    ("f4", "s + i * 0.1"),
    ("f4", "s * (i > 3) + (i % 2 == 0) * 0.5 - i / 4 + abs(1.5 - i)"),
    ("f4", "s + ((i > 1) + (i > 2)) + -(i > 5) + ((i > 1) & (i < 4))"),
    ("f8", "s + 1 / 2**i + 2.0**i + 2**-i"),
    ("f8", "s + (i * 10**6) ** 5 + (1 << 20 * i) + (-3) ** (9 * i) * 2"),
    ("i4", "s + i"),
    ("i4", "s * (-1) ** i + (i - 5) // 2 + (3 - i) % 4 + i % -3 + abs(i - 4) + ~i + divmod(20, i + 1)[1]"),
    ("i4", "(s << i % 3) + (s >> i) + s**i + (i ^ 5) + (-i | 2) + (-i & 6) + (-i >> 1)"),
    ("i8", "s + (1 << 8 * i) + (i * 1103515245 + 12345) % 2**31 + (i * 2**40 >> 38)"),
    ("u1", "s + i * 30"),
    ("u1", "s + (s < i * 100) + (s > -i)"),
    ("u1", "xp.clip(s + 40, i - 5, 100 * i + 1)"),
    ("u8", "s + i + (s > i - 9)"),
    ("i2", "xp.where(s > 2, i, s + 1) + xp.full((), i, dtype=s.dtype)"),
]


@pytest.mark.parametrize(("dtype", "body"), BODIES)
def test_a_counter_acts_as_an_int(dtype, body):
    start = np.array([1, 2, 3], dtype)
    wanted = plainly(8, start, eval(f"lambda i, s: {body}", {"xp": np}))
    step = eval(f"lambda i, s: {body}", {"xp": fw})
    for loop in LOOPS:
        assert_same(loop(8, fw.asarray(start), step), wanted, ulps=20)
    assert_same(fw.jit(fw.for_each)(8, start, step), wanted, ulps=20)


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize(
    ("dtype", "body"),
    [
        ("u1", "s + 100 * i"),
        ("u4", "s + (i - 1)"),
        ("i8", "s + 2 ** (20 * i)"),
        ("i8", "s + (i + (2**63 - 3))"),
    ],
)
def test_a_counter_that_does_not_fit_is_an_error(loop, dtype, body):
    step = eval(f"lambda i, s: {body}")
    for run, xp in ((plainly, np), (loop, fw)):
        with pytest.raises(OverflowError):
            np.asarray(run(5, xp.ones(2, dtype=dtype), step))


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("7 // (i - 2)", ZeroDivisionError),
        ("i % 0", ZeroDivisionError),
        ("divmod(i, i)[1]", ZeroDivisionError),
        ("1 << (2 - i)", ValueError),
        ("i >> -1", ValueError),
    ],
)
def test_a_counter_refuses_what_an_int_does(loop, body, error):
    step = eval(f"lambda i, s: s + ({body})")
    for run, xp in ((plainly, np), (loop, fw)):
        with pytest.raises(error):
            np.asarray(run(5, xp.ones(2), step))


def test_a_counter_meets_the_arguments_of_traced_functions(tmp_path):
    def total(x, n, dt):
        return fw.iterate(4, x, lambda i, s: s + dt * i + i * n)

    x = fw.zeros(2, dtype=fw.float32)
    fw.save(tmp_path / "total.fwm", {"total": (total, x, 1, 0.5)})
    for function in (fw.jit(total), fw.load(tmp_path / "total.fwm").total):
        for n in (3, 2**31 - 1, 2**40):
            assert_same(function(x, n, 0.5), np.full(2, 3 + 6 * n, "f4"), ulps=2)


def test_a_counter_indexes_shifts_and_names_a_stream():
    random = fw.Random(1)

    def step(i, s):
        i += 1
        s = fw.roll(s, i) + fw.shift(s, -i, edge=0) + random.stream(i * 2**32).uniform(5) + s[-i]
        s[i] = i
        return s + fw.asarray([i, 0, 0, i + 1, 0.5]) + fw.for_each(i, s, lambda k, t: t + i * k)

    assert_same(fw.iterate(4, fw.arange(5.0), step), plainly(4, fw.arange(5.0), step))


def test_a_counter_is_still_an_array():
    def step(i, state):
        _, total = state
        assert isinstance(i, fw.Array) and i.shape == ()
        return fw.where(total > 1, i, 0), total + fw.sin(i.astype(fw.float32)) * ~(i > 8)

    for loop in LOOPS:
        best, total = loop(4, (fw.zeros(2, dtype=fw.int32), fw.asarray([0, -9], dtype=fw.float32)), step)
        assert_same(best, np.array([3, 0], "i4"))
        assert_same(total, np.sin(np.arange(4, dtype="f4")).sum() + np.array([0, -9], "f4"), ulps=4)


def test_bounds_spare_a_counter_its_checks_and_its_upper_word():
    x = fw.zeros(4, dtype=fw.int32)
    fw.eval(x)
    result = fw.for_each(1000, x, lambda i, s: s + i * i % 7)
    assert "i64" not in fw.explain(result)
    with Counted() as counted:
        fw.eval(result)
    assert counted.launches == 1


def test_trips_are_not_cut_in_silence(monkeypatch):
    x = fw.zeros(2)
    for loop in LOOPS:
        for trips in (2**31, fw.asarray(2**32 + 1), np.uint32(2**31)):
            with pytest.raises(OverflowError, match="trips"):
                fw.eval(loop(trips, x, lambda _, s: s + 1))
        with pytest.raises(OverflowError, match="trips"):
            fw.jit(loop)(2**31, x, lambda _, s: s + 1)
        assert loop(-(2**40), x, lambda _, s: s + 1).tolist() == [0, 0]
    monkeypatch.setattr("fusewire._loops.MAX_TRIPS", 10)
    for loop in (fw.while_each, fw.iterate_while):
        for bound in (2**40, fw.asarray(2**40)):
            assert loop(bound, x[0], lambda s: s < 5, lambda s: s + 1).item() == 5
            with pytest.raises(OverflowError, match="trips"):
                fw.eval(loop(bound, x[0], lambda s: s < 50, lambda s: s + 1))
