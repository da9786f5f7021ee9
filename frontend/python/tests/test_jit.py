"""Traced functions and modules."""

import collections
import math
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


def counting(function):
    """The compiled function, and a list with an item for each time that it was traced."""
    traces = []
    return fw.jit(lambda *args, **kwargs: traces.append(1) or function(*args, **kwargs)), traces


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
    assert len(traces) == 6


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
    assert len(traces) == 3
    (f, traces), x = counting(fw.subtract), fw.ones(1)
    assert (f(x, x).item(), f(x, x + 1).item(), len(traces)) == (0, -1, 1)


@pytest.mark.parametrize(
    "statement", ["d['u'] = d['u'] + 1", "d['v'] = 1", "d['rest'][0] += 1", "d['rest'].pop()", "del d['u']"]
)
def test_a_change_to_a_container_is_refused(statement):
    with pytest.raises(TypeError, match="cannot change a list or a dict"):
        fw.jit(lambda d: exec(statement, {"d": d}))({"u": fw.ones(2), "rest": [1.0]})  # noqa: S102


def test_an_assignment_reaches_into_a_container_but_not_into_numpy():
    @fw.jit
    def bump(d):
        d["u"] += 1

    d = {"u": fw.ones(2)}
    bump(d=d)
    assert d["u"].tolist() == [2, 2]
    with pytest.raises(TypeError, match="cannot assign to a NumPy array"):
        bump(d={"u": np.ones(2)})


def test_an_assignment_to_a_captured_array_is_refused():
    def add(target, x):
        target += x
        return target

    x = fw.asarray([1.0, 2.0])
    for captured in (x.copy(), x * 1):
        for traced in (
            lambda c: fw.jit(lambda x: add(c, x))(x),
            lambda c: fw.jit(lambda x: c.__setitem__(0, x[1]))(x),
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
    with pytest.raises(TypeError, match="cannot be a set"):
        fw.jit(lambda x, _: x)(x, set())
    with pytest.raises(ValueError, match="broadcast") as raised:
        fw.jit(lambda x: x + fw.zeros(3))(x)
    assert sum(entry.path == Path(__file__) for entry in raised.traceback) == 2
    escaped = []
    fw.jit(lambda x: escaped.append(x) or x)(x)
    with pytest.raises(ValueError, match="used outside"):
        fw.eval(escaped[0] + 1)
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
        fw.save(tmp_path / "m.fwm", f=(function, *arrays))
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
    fw.save(tmp_path / "m.fwm", smooth=(smooth, np.ones((6, 2)), 1.0), ramp=(fw.jit(ramp), 4, 2))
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
        fw.save(saved, f=(lambda t: fw.ones(2) if t > 0 else fw.zeros(2), 1.0))
    assert saved.read_bytes() == before
    with pytest.raises(FileNotFoundError):
        fw.load(tmp_path / "missing.fwm")
    saved.write_bytes(before[:-1])
    with pytest.raises(OSError, match=r"m\.fwm"):
        fw.load(saved)
