"""Traced functions and modules."""

import collections
import math
import numbers
import pickle
import subprocess
import sys
from pathlib import Path

import fusewire as fw
import numpy as np
import pytest
from cases import CASES
from checks import Counted, assert_same
from hypothesis import given, settings
from test_namespace import CREATORS, call, compare, converted, expected
from traces import counting


def test_one_trace_for_each_signature(any_device):
    f, traces = counting(lambda x, factor, count: fw.sum(x * (factor / 2) + (count + 1), axis=-1))
    x = np.arange(6, dtype="f4").reshape(2, 3)
    f(fw.asarray(x, device=any_device), 0.0, 0)
    with Counted() as warm:
        for count in range(-2, 300, 50):
            assert_same(
                f(fw.asarray(x, device=any_device), count / 4, count), (x * (count / 8) + (count + 1)).sum(-1)
            )
    assert (len(traces), warm.compiles, warm.launches) == (1, 0, 7)


def test_what_makes_a_signature():
    f, traces = counting(lambda x, mode=None: -x if mode == "negate" else x)
    x = fw.asarray([1, 2])
    for _ in range(2):
        assert f(x).tolist() == f(x + 0).tolist() == f(np.array([1, 2])).tolist() == [1, 2]
        assert f(x, "negate").tolist() == f(x, mode="negate").tolist() == [-1, -2]
        assert f(x[:1]).shape == (1,) and f(x.astype("i1")).dtype == fw.int8
        assert f(x.to_device("reference")).device == "reference"
    assert len(traces) == 7


def test_numbers_behave_as_they_do_without_it():
    def function(x, n, t):
        for _ in range(n % 3):
            x = x * 2
        return fw.concat([x[: n // 2], fw.zeros(n, dtype=x.dtype)]) + (math.sqrt(t) if t > 1 else -t), t + n

    f, x = fw.jit(function), np.arange(5, dtype="f4")
    for n, t in [(2, 0.5), (2, 0.25), (2, 4.0), (4, 4.0), (2, 9.0), (2, 0.5), (0, math.nan)]:
        (got, number), (wanted, total) = f(fw.asarray(x), n, t), function(fw.asarray(x), n, t)
        assert_same(got, wanted)
        assert repr(number) == repr(total)


NUMBERS = [3, 1.5, np.float64(1.5), np.float32(1.5), np.int64(3), np.uint8(3), np.True_]


@pytest.mark.parametrize("number", NUMBERS, ids=repr)
def test_a_traced_number_passes_for_its_class(number):
    def classes(n):
        kinds = (int, float, bool, numbers.Real, numbers.Integral, np.generic, np.floating, fw.Array)
        return [str(n), np.isscalar(n), *(isinstance(n, kind) for kind in kinds)]

    def function(n):
        return [classes(each) for each in (n, n * 2, n / 2, n + 0.5, n * np.float32(2), n**2, abs(n))]

    assert fw.jit(function)(number) == function(number)


@pytest.mark.parametrize("kind", [int, float, np.float64, np.float32, np.int64, np.int8])
def test_arithmetic_on_a_number_is_traced_once(kind):
    def function(x, t):
        terms = (
            t,
            t**2,
            abs(t),
            +t,
            -t,
            t // 2,
            t % 4,
            t * np.float64(0.5),
            t + np.int16(1),
            t / 4,
            np.float32(3) - t,
        )
        return (*(x * term for term in terms), fw.asarray(t), fw.full(2, t), x.astype("i1") + t), terms

    (f, traces), x = counting(function), fw.asarray([1, 2], dtype=fw.float32)
    for t in map(kind, (3, -5.5, 0, 11)):
        (got, terms), (wanted, own) = f(x, t), function(x, t)
        assert_same(got, wanted)
        assert repr(terms) == repr(own)
    assert len(traces) == 1


def test_numpy_takes_a_traced_number_as_the_number():
    host = np.ones(2, "f4")
    assert_same(
        fw.jit(lambda t: fw.asarray(host * t + np.exp(t).item()))(0.5), host * 0.5 + np.exp(0.5).item()
    )


def test_powers_of_numbers():
    f, traces = counting(lambda t: (fw.asarray(t**0.5), fw.asarray(2**t), fw.asarray(t**-3)))
    for t in (4.0, 0.25, 9.0):
        assert_same(f(t), (t**0.5, 2**t, t**-3), ulps=17)
    assert len(traces) == 1
    for a, b in [(2, -1), (2, 70), (-8.0, 0.5)]:
        assert fw.jit(pow)(a, b) == a**b
    with pytest.raises(ZeroDivisionError):
        fw.jit(lambda n: fw.asarray(4 // n))(0)
    assert fw.jit(lambda n: fw.asarray(n * n // 2**40))(2**40).item() == 2**40


def test_numpys_numbers_may_be_looked_at():
    f = fw.jit(lambda x, axis, n, flag: fw.sum(x, axis=axis) + (fw.ones(n) if flag else 0))
    x = np.arange(6.0).reshape(2, 3)
    assert_same(f(x, np.int64(1), np.int32(2), np.True_), x.sum(1) + 1)
    assert_same(f(x, np.int64(0), np.int32(3), np.False_), x.sum(0))


def test_functions_check_a_traced_number_as_they_do_any():
    small, huge = np.array([0, 7, 255], "u1"), np.array([0, 2**64 - 1], "u8")
    (clip, traces), less = counting(lambda x, n: fw.clip(x, -n, n)), fw.jit(fw.less)
    for n in (5, 300):
        assert_same(clip(small, n), np.clip(small, -n, n))
        assert_same((less(huge, -n), less(-n, huge), less(huge, n)), (huge < -n, -n < huge, huge < n))
    assert len(traces) == 1
    power = fw.jit(lambda x, n: x**n)
    assert power(fw.arange(4), 2).tolist() == [0, 1, 4, 9]
    for n in (-1, np.int64(-1)):
        with pytest.raises(ValueError, match="negative powers"):
            power(fw.arange(4), n)


def test_a_long_calculation_on_numbers():
    def logistic(x, t):
        for _ in range(2000):
            t = 2.5 * t * (1 - t)
        return x * t, t

    f, x = fw.jit(logistic), fw.asarray([1.0, 2.0])
    for start in (0.25, 0.0):
        (got, number), (wanted, t) = f(x, start), logistic(x, start)
        assert (got.tolist(), number) == (wanted.tolist(), t)


def test_a_comparison_traces_once_for_each_outcome():
    f, traces = counting(lambda x, t: x * t if t > 0 else x)
    assert [f(fw.asarray(2.0), t).item() for t in (1.0, -1.0, 3.0, -5.0)] == [2, 2, 6, 2]
    assert len(traces) == 2


def test_an_integer_that_does_not_fit_is_refused_on_any_call():
    f, x = fw.jit(lambda x, n: x + n * 2), fw.ones(2, dtype=fw.uint8)
    assert f(x, 100).tolist() == [201, 201]
    with pytest.raises(OverflowError, match="256"):
        f(x, 128)
    at, table = fw.jit(lambda x, i: x[i]), fw.asarray([5, 6, 7])
    assert [at(table, i).item() for i in (0, 2, -2)] == [5, 7, 6]
    with pytest.raises(IndexError):
        at(table, 3)


def test_structures_methods_and_nesting():
    Pair = collections.namedtuple("Pair", "low high")

    class Scaler:
        def __init__(self, factor):
            self.factor = fw.asarray(factor)

        @fw.jit
        def bounds(self, parts, *, shift):
            """The ends."""
            joined = fw.jit(fw.concat)(parts["arrays"]) * self.factor + shift
            return {"pair": Pair(fw.min(joined), fw.max(joined)), "rest": [None, "text", joined.shape]}

    for factor in (2, 3):
        result = Scaler(factor).bounds({"arrays": [fw.asarray([1, 5]), np.array([-1])]}, shift=np.int64(1))
        assert (int(result["pair"].low), int(result["pair"].high)) == (1 - factor, 1 + 5 * factor)
        assert result["rest"] == [None, "text", (3,)]
    assert Scaler.bounds.__doc__ == "The ends."


def test_assignments_to_arguments_reach_the_caller():
    @fw.jit
    def bump(x, y):
        x[0] += y

    x = fw.asarray([1, 2])
    assert bump(x, 10) is bump(x, fw.asarray(100)) is bump(x, 1000) is None
    assert x.tolist() == [1111, 2]


def test_an_array_that_is_passed_twice_is_one_array():
    def both(a, b):
        a += 1
        seen = b * 1
        b += 10
        return seen

    f, traces = counting(both)
    for places in [(0, 1), (0, 0), (1, 0), (1, 1)]:
        mine, theirs = [fw.zeros(2), fw.ones(2)], [np.zeros(2), np.ones(2)]
        assert_same(f(*(mine[n] for n in places)), both(*(theirs[n] for n in places)))
        assert_same(tuple(mine), tuple(theirs))
    assert len(traces) == 2
    (f, traces), x = counting(fw.subtract), fw.ones(1)
    assert (f(x, x).item(), f(x, x + 1).item(), len(traces)) == (0, -1, 1)


def test_an_assignment_reaches_into_a_container_and_into_numpy():
    @fw.jit
    def bump(d):
        d["u"] += 1

    for u in (fw.ones(2), np.ones(2)):
        bump(d={"u": u})
        bump(d={"u": u})
        assert u.tolist() == [3, 3]


def test_a_loop_cannot_assign_to_an_array_that_it_captures():
    def add(target, x):
        target += x
        return target

    x = fw.asarray([1.0, 2.0])
    for captured in (x.copy(), x * 1):
        for traced in (
            lambda c: fw.iterate(2, x, lambda _, x: add(c, x)),
            fw.jit(lambda c: fw.iterate(2, x, lambda _, x: add(c, x))),
        ):
            with pytest.raises(TypeError, match="that it captures"):
                traced(captured)
        assert captured.tolist() == [1, 2]
    assert fw.jit(lambda y: add(x.copy(), y) + add(fw.asarray([5.0, 6.0]), y))(x).tolist() == [8, 12]


def test_captured_arrays_are_computed_once():
    table = fw.sort(fw.asarray([3.0, 1.0, 2.0]))
    f, x = fw.jit(lambda x: x + table), fw.asarray([1.0, 1.0, 1.0])
    f(x)
    with Counted() as warm:
        assert f(x).tolist() == [2, 3, 4]
    assert warm.launches == 1


def test_shapes_that_depend_on_data():
    f, traces = counting(lambda x: (x[x > 0] / x[x > 0].shape[0], fw.unique_counts(x)))
    for x in (np.array([2, -1, 4, 2]), np.array([-3, -3, -3, -3])):
        assert_same(f(fw.asarray(x)), (x[x > 0] / max((x > 0).sum(), 1), np.unique_counts(x)))
    assert len(traces) == 1


def test_numbers_that_depend_on_data():
    def function(x, t):
        count = x[x > 0].shape[0]
        return x * (t / (count * t)) ** 2, count, count * t

    f, traces = counting(function)
    for x in (fw.asarray([2, -1, 4]), fw.asarray([2, -1, -4])):
        assert repr(f(x, 0.5)) == repr(function(x, 0.5))
    assert len(traces) == 1


def test_errors_in_traced_code():
    x = fw.asarray([1.0, 2.0])
    for function, advice in [
        (lambda x: x if x[0] > 0 else -x, "`where`"),
        (np.exp, "`fusewire.exp`"),
        (lambda x: math.exp(x[0]), "`math`"),
        (lambda x: fw.zeros(fw.argmax(x)), "Python int"),
    ]:
        with pytest.raises(TypeError, match=f"stand-in.*{advice}"):
            fw.jit(function)(x)
    with pytest.raises(TypeError, match="depends on the data"):
        fw.jit(lambda x: len(x[x > 0]))(x)
    with pytest.raises(ValueError, match="broadcast") as raised:
        fw.jit(lambda x: x + fw.zeros(3))(x)
    assert sum(entry.path == Path(__file__) for entry in raised.traceback) == 2
    assert (x + 1).tolist() == [2, 3]


@pytest.mark.parametrize("name", sorted(set(CASES) - CREATORS - {"from_dlpack"}))
def test_saved_functions_have_the_same_meaning(name, tmp_path):
    """Every extent is a formula there, so this takes other paths through the functions."""

    @settings(max_examples=max(settings().max_examples // 5, 4))
    @given(CASES[name])
    def check(arguments):
        arrays = []
        converted(arguments, arrays.append)

        def function(*given):
            return call(getattr(fw, name), converted(arguments, lambda _, rest=iter(given): next(rest)))  # noqa: B008

        wanted = expected(name, arguments)
        fw.save(tmp_path / "m.fwm", {"f": (function, *arrays)})
        got = fw.load(tmp_path / "m.fwm").f(*arrays)
        if isinstance(wanted, tuple):
            got, wanted = got if isinstance(got, tuple) else (got,), tuple(wanted)
        compare(name, got, wanted, "cpu")

    check()


def smooth(x, weight, xp=fw):
    inner = (x[:-2] + x[2:]) * weight + xp.roll(x, 1, axis=0)[1:-1]
    inner[::2, -1] = xp.mean(x) * x.shape[0]
    return xp.reshape(inner, (-1,))[: x.size // 2], xp.sort(x[x > 3])


def ramp(length, top, xp=fw):
    return xp.arange(length) * top + xp.linspace(0.0, 1.0, length)


@pytest.fixture
def saved(tmp_path):
    fw.save(tmp_path / "m.fwm", {"smooth": (smooth, np.ones((6, 2)), 1.0), "ramp": (fw.jit(ramp), 4, 2)})
    return tmp_path / "m.fwm"


def test_a_module_runs_at_other_sizes(saved):
    module = fw.load(saved)
    assert repr(module) == "Module(smooth(f64[_, _], f64), ramp(size, i64))" and dir(module) == [
        "ramp",
        "smooth",
    ]
    for shape in [(4, 1), (16, 8), (2, 4)]:
        x = np.arange(math.prod(shape), dtype="f8").reshape(shape)
        assert_same(module.smooth(x, 0.5), smooth(x, 0.5, np))
    assert_same(module["ramp"](9, -3), ramp(9, -3, np))
    assert module.smooth([[1], [2], [3]], 1)[0].dtype == fw.float64


def test_a_module_runs_on_any_device(saved, gpu):
    result = fw.load(saved, device=gpu).ramp(5, 1)
    assert result.device == gpu
    assert_same(result, ramp(5, 1, np), ulps=3)


def test_rust_reads_what_python_saves_and_the_other_way(saved):
    command = [sys.executable, "-m", "fusewire", "run", saved, "--entry", "ramp", "3", "-2"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[ 0.  -1.5 -3. ]\n"
    module = fw.load(Path(__file__).parents[2] / "array/tests/api/format-1.fwm")
    combined = module.combine(np.array([1, 2, 4], "i4"), 7, 2)
    assert (combined[0].item(), combined[2].tolist()) == (7, [1, 3, 7])


def test_errors_of_modules(saved, tmp_path):
    module, before = fw.load(saved), saved.read_bytes()
    for arguments, error, message in [
        ((np.ones((6, 2), "f4"), 1.0), TypeError, "float64, not of float32"),
        ((np.ones(6), 1.0), ValueError, r"argument 1 must be f64\[_, _\]"),
        ((np.ones((6, 2)), "1"), TypeError, "number of float64"),
        ((), TypeError, "2 arguments"),
    ]:
        with pytest.raises(error, match=message):
            module.smooth(*arguments)
    with pytest.raises(TypeError, match="number of int64"):
        module.ramp(3, 1.5)
    with pytest.raises(AttributeError, match="no entry 'other'"):
        _ = module.other
    with pytest.raises(TypeError, match="cannot look at a float"):
        fw.save(saved, {"f": (lambda t: fw.ones(2) if t > 0 else fw.zeros(2), 1.0)})
    assert saved.read_bytes() == before
    with pytest.raises(FileNotFoundError):
        fw.load(tmp_path / "missing.fwm")
    saved.write_bytes(before[:-1])
    with pytest.raises(OSError, match=r"m\.fwm"):
        fw.load(saved)


def test_a_module_lists_its_entries_and_pickles(saved):
    module = fw.load(saved, device="reference")
    saved.unlink()
    assert "ramp" in module and "other" not in module and sorted(module) == dir(module) and len(module) == 2
    twin, entry = pickle.loads(pickle.dumps((module, module.ramp)))
    assert repr(twin) == repr(module) and entry(5, 1).device == "reference"
    assert_same((twin.ramp(5, 1), entry(5, 1)), (ramp(5, 1, np),) * 2)


@pytest.fixture
def reloaded(tmp_path):
    def reload(*entry):
        fw.save(tmp_path / "f.fwm", {"f": entry})
        return fw.load(tmp_path / "f.fwm").f

    return reload


@pytest.mark.parametrize("key", [3, -4, (3, 1), (3, [0, 1]), (-4, [1]), (3, slice(1))], ids=str)
def test_a_saved_index_is_checked_at_other_sizes(key, reloaded):
    def write(x):
        x = x.copy()
        x[key] = 9
        return x

    for function in (write, lambda x: x[key]):
        f, larger = reloaded(function, np.ones((4, 2))), np.arange(10.0).reshape(5, 2)
        assert_same(f(larger), function(larger))
        with pytest.raises(ValueError, match="not within"):
            f(np.ones((3, 2)))


def test_a_saved_integer_may_be_negative(reloaded):
    def function(x, n):
        shifts = (fw.shift(x, (1, n), edge=edge) for edge in ("clamp", "wrap", "mirror", 7))
        return fw.roll(x, n), fw.roll(x, (n, 1), axis=(0, 1)), *shifts, x * (n // 2) + n % 3 + abs(n) + n**2

    f, x = reloaded(function, np.ones((2, 2)), 1), fw.asarray(np.arange(15.0).reshape(3, 5))
    for n in (-2, 0, 3, -17, 2**20 + 1):
        assert_same(f(x, n), function(x, n))


def test_a_saved_function_does_arithmetic_on_numbers_and_checks_them(reloaded):
    x, small = np.arange(3.0), np.array([0, 7, 255], "u1")
    f = reloaded(lambda x, t: x * t**2 + abs(t) + x.shape[0] ** 2, np.ones(2), 1.0)
    assert_same(f(x, -1.5), x * 2.25 + 10.5)
    assert_same(reloaded(fw.multiply, x.astype("f4"), np.float64(1))(x.astype("f4"), 1e300), x * 1e300)
    assert_same(reloaded(lambda x, n: fw.clip(x, -n, n), small, 1)(small, 300), small)
    for function, n, message in [(fw.add, 300, "out of bounds for uint8"), (fw.pow, -1, "negative|bounds")]:
        with pytest.raises(IndexError, match=message):
            reloaded(function, small, 1)(small, n)
    with pytest.raises(IndexError, match="negative powers"):
        reloaded(fw.pow, np.arange(3), 1)(np.arange(3), -1)
