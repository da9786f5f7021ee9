"""Numbers that do not fit, mixed types, empty arrays and failures, against NumPy."""

import bisect
import itertools
import operator

import fusewire as fw
import numpy as np
import pytest
from checks import Counted, assert_same


def test_an_integer_has_no_negative_powers(any_device):
    x, exponents = (fw.asarray(numbers, device=any_device) for numbers in ([2, 3], [1, -2]))
    attempts = [
        lambda: 2**exponents,
        lambda: x ** np.array([1, -2], "i1"),
        lambda: operator.ipow(x, exponents),
        lambda: fw.jit(fw.pow)(x, exponents),
        lambda: fw.jit(operator.ipow)(x, exponents),
        lambda: fw.eval(fw.iterate(3, x, lambda i, s: s ** (1 - i))),
        lambda: fw.eval(fw.for_each(3, x, lambda i, s: s + x[i % 2] + 2 ** (1 - i))),
    ]
    for attempt in attempts:
        with pytest.raises(ValueError, match="no negative powers"):
            attempt()
    assert x.tolist() == [2, 3] and ((-x) ** abs(exponents)).tolist() == [-2, 9]


def test_powers_in_modules_and_combiners(tmp_path):
    x = np.array([2, 3])
    fw.save(tmp_path / "pow.fwm", {"pow": (fw.pow, x, x)})
    with pytest.raises(ValueError, match="no negative powers"):
        fw.load(tmp_path / "pow.fwm").pow(x, -x)
    digits = (fw.asarray([4, 0, 7]), fw.ones(3, dtype=fw.int64))
    assert fw.reduce(digits, (0, 0), lambda a, b: (a[0] * 10 ** b[1] + b[0], a[1] + b[1]))[0].item() == 407


@pytest.mark.parametrize(
    "bound", [np.int64(200), np.int16(-200), np.uint8(200), np.array([200, 5])], ids=repr
)
def test_the_bounds_of_clip_do_not_wrap(bound):
    x = np.array([1, 100], "i1")
    for bounds in ((bound, None), (None, bound), (bound, 2**14)):
        assert_same(fw.clip(fw.asarray(x), *bounds), np.clip(x, *bounds))


@pytest.mark.parametrize(
    "statement",
    [
        "x[0] = n",
        "x[x > 0] = n",
        "x[[0]] = n",
        "x[:] = [x[0], n]",
        "fw.full(2, n, dtype=x.dtype)",
        "fw.full_like(x, n)",
        "x.max(initial=n)",
        "x.sum(dtype=x.dtype, initial=n)",
        "fw.scatter(x, 0, n)",
        "fw.scatter_add(x, 0, n)",
        "fw.pad(x, 1, edge=n)",
    ],
)
def test_a_number_must_fit_what_it_is_put_in(statement):
    x = fw.asarray([1, 100], dtype=fw.int8)

    def run(x, n):
        exec(statement, {"fw": fw, "x": x, "n": n})  # noqa: S102

    for n in (300, np.int64(300), np.uint8(200), np.float64(1e10), np.float32("nan")):
        for function in (run, fw.jit(run)):
            with pytest.raises((OverflowError, ValueError), match="out of bounds|NaN"):
                function(x, n)
    assert x.tolist() == [1, 100]
    run(x, np.int64(-128))


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_compares_integers_exactly(side):
    search = bisect.bisect_left if side == "left" else bisect.bisect_right
    traced = fw.jit(fw.searchsorted)
    for dtype in ("?", "u1", "i8", "u8"):
        low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        table = [low, 1, max(high - 1, 1), high]
        mine = fw.asarray(table, dtype=dtype)
        for number in (300, -1, 2**63 - 2, 2**70, -(2**70)):
            wanted = search(table, number)
            assert fw.searchsorted(mine, number, side=side) == traced(mine, number, side=side) == wanted
        for values in (np.array([-1, 1, 300, 2**63 - 2]), np.array([0, 2**63 - 1, 2**64 - 2], "u8")):
            assert_same(fw.searchsorted(mine, values, side=side), [search(table, n) for n in values.tolist()])


@pytest.mark.parametrize(
    "expression",
    [
        "xp.searchsorted(xp.asarray([1, xp.inf], dtype='f4'), 1e300, side='right')",
        "xp.isin(xp.asarray([1, xp.inf], dtype='f4'), 1e300)",
        "xp.isin(xp.asarray([0.1, 0.5], dtype='f4'), 0.1)",
        "xp.isin(2**24 + 1, xp.asarray([2**24], dtype='f4'))",
        "xp.searchsorted(xp.asarray([0.1, 0.7], dtype='f4'), 0.1, side='right')",
        "xp.searchsorted(xp.asarray([0.1, 0.7], dtype='f4'), 0.7)",
        "xp.arange(0, 2**64, 2**62, dtype='f8')",
        "xp.arange(0, 1, xp.inf)",
        "xp.var(xp.arange(100.0), correction=np.int8(-100))",
        "xp.arange(3.0).round(np.int8(-128))",
        "xp.asarray([2**62] * 3).sum(out=xp.zeros(()))",
        "xp.asarray([2**40] * 3).cumprod(out=xp.zeros(3))",
        "xp.asarray([[2.0**100] * 2] * 3, dtype=xp.float32).prod(1, initial=2.0**-100, keepdims=True)",
        "xp.asarray([3e38] * 2, dtype='f4').mean(out=xp.zeros(()))",
    ],
)
def test_nothing_overflows_on_the_way(expression):
    got, wanted = (eval(expression, {"xp": xp, "np": np}) for xp in (fw, np))
    assert_same(got, wanted)


def test_a_size_in_a_module_must_fit_the_array_that_it_meets(tmp_path):
    fw.save(tmp_path / "size.fwm", {"add": (lambda x: x + x.shape[0], np.zeros(3, "u1"))})
    add = fw.load(tmp_path / "size.fwm").add
    assert add(np.zeros(255, "u1"))[0] == 255
    with pytest.raises(OverflowError, match="out of bounds for uint8"):
        add(np.zeros(256, "u1"))


def test_an_empty_axis_of_a_mask_matches_any_extent():
    x = np.arange(12.0).reshape(3, 4)
    for shape, before in itertools.product([(0,), (0, 4), (3, 0), (0, 0)], [(), (None,), (...,)]):
        mask, mine = np.zeros(shape, bool), fw.asarray(x)
        assert_same(mine[(*before, fw.asarray(mask))], x[(*before, mask)])
        mine[(*before, mask)] = 7
        assert_same(mine, x)
    with pytest.raises(IndexError, match="does not match"):
        mine[np.zeros((0, 5), bool)]


@pytest.mark.parametrize(
    "statement",
    [
        "x[bad] = 0",
        "x[bad] += 1",
        "x[:1] = x[bad]",
        "x += x[bad] * 2",
        "x[x[bad] > x] = 0",
        "x[[0]] = failing",
        "x *= failing.copy()",
        "x[0] = fw.take_along_axis(x, bad)[0]",
        "(x + failing).cumsum(out=x)",
        "x -= fw.iterate(4, x, lambda i, s: s + s[i])",
        "x -= fw.for_each(1, x, lambda _, s: fw.for_each(4, s, lambda k, t: t + x[k]))",
        "x -= fw.for_each(1, x, lambda _, s: s + failing)",
        "x -= fw.for_each(bad * 2**32, x, lambda _, s: s)",
        "x -= fw.iterate(3, x, lambda i, s: s + s.astype('u1') * (i * 200))",
        "x += fw.Random(-bad[0]).bits()",
        "x[x > 1] = x",
    ],
)
def test_a_failed_assignment_changes_nothing(any_device, statement):
    x, bad = (fw.asarray(numbers, device=any_device) for numbers in ([0, 1, 2], [7]))
    failing = x[bad]
    x += 1
    with pytest.raises((IndexError, ValueError)):
        exec(statement, {"fw": fw, "x": x, "bad": bad, "failing": failing})  # noqa: S102
    assert x.tolist() == [1, 2, 3]


def test_an_assignment_computes_only_what_it_must():
    x, picks = fw.arange(10.0**5), fw.asarray([3])
    with Counted() as counted:
        x[[1, 2]] = 0
        x += x[5]
    assert counted.launches == 0
    pairs = x[:, None] - x
    pairs += x[picks]
    with pytest.raises(IndexError):
        pairs += x[picks * 10**5]
    assert pairs[4, 3].item() == 9
