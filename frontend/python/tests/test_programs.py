"""Loaded functions in traced code, branches, structured state, and the means to see what runs."""

import dataclasses
import inspect
import logging
import re
import typing

import fusewire as fw
import numpy
import pytest


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    path, x = tmp_path_factory.mktemp("programs") / "m.fwm", fw.asarray([1.0, 2.0, 3.0])
    entries = {
        "scale": (lambda x, factor: x * factor + fw.ones_like(x), x, 2.0),
        "head": (lambda x, count: (x[:count], fw.sum(x[x > 1])), x, 2),
        "pick": (lambda x, place: x[place], x, 1),
        "larger": (fw.maximum, x, x + 1),
    }
    fw.save(path, entries)
    return fw.load(path)


@pytest.fixture
def compiled_whole(caplog):
    with caplog.at_level(logging.INFO, "fusewire"):
        yield
    assert not caplog.get_records("call")


def launches(work):
    before = fw.stats()["launches"]
    fw.eval(work())
    return fw.stats()["launches"] - before


def next_line():
    return f"test_programs.py:{inspect.currentframe().f_back.f_lineno + 1}"


def test_a_loaded_entry_fuses_under_jit(module, compiled_whole):
    scale = module.scale
    twice = fw.jit(lambda x, factor: scale(module.scale(x, factor), fw.asarray(2)) - 1)
    x = fw.asarray(numpy.arange(5.0))
    for factor in (3.0, 4.0):
        assert twice(x, factor).tolist() == [2 * (k * factor + 1) for k in range(5)]
    assert launches(lambda: twice(x, 5.0)) == 1


def test_a_loaded_entry_is_saved_in_another(module, tmp_path):
    def outer(x):
        head, total = module.head(x * 2, x.shape[0] // 2)
        return head + total

    fw.save(tmp_path / "outer.fwm", {"outer": (outer, fw.arange(6.0))})
    assert fw.load(tmp_path / "outer.fwm").outer(numpy.arange(4.0)).tolist() == [12, 14]


def test_a_loaded_entry_in_loops(module, any_device):
    if fw.zeros(1, device=any_device).dtype != fw.float64:
        pytest.skip("the module is of float64")
    x = fw.asarray([1.0, 3.0, 2.0], device=any_device)
    for loop in (fw.iterate, fw.for_each):
        assert loop(3, x, lambda i, x: module.scale(x, i + 1)).tolist() == [16, 28, 22]
        assert loop(3, x, lambda i, total: total + module.pick(x, i)).tolist() == [7, 9, 8]
    assert fw.scan(x, 0.0, module.larger).tolist() == [1, 3, 3]
    with pytest.raises(IndexError):
        fw.eval(fw.iterate(4, x, lambda i, total: total + module.pick(x, i)))
    with pytest.raises(ValueError, match="not element-wise"):
        fw.for_each(1, x, lambda _, x: module.head(x, 1)[1])
    with pytest.raises(TypeError, match="a number of int64"):
        fw.iterate(1, x, lambda i, x: x + module.pick(x, i / 2))


@pytest.mark.parametrize("wrap", [fw.jit, lambda function: function])
def test_a_branch_runs_only_the_side_taken(wrap, any_device, compiled_whole):
    table = fw.asarray([10, 20], dtype=fw.float32, device=any_device)

    @wrap
    def look_up(place):
        missing = {"all": -table, "found": 0}
        return fw.branch(place < 2, lambda: {"found": table[place], "all": table}, lambda: missing)

    results = [look_up(fw.asarray(place, device=any_device)) for place in (1, 7)]
    assert [(each["found"].item(), each["all"].tolist()) for each in results] == [
        (20, [10, 20]),
        (0, [-10, -20]),
    ]
    with pytest.raises(IndexError):
        fw.eval(look_up(fw.asarray(-5, device=any_device)))


def test_branches_promote_nest_and_refuse():
    x, yes = fw.asarray([1, 2], dtype=fw.float32), fw.asarray(True)
    chosen = fw.branch(yes, lambda: 3, lambda: fw.sum(x))
    assert (chosen.dtype, chosen.item()) == (fw.float32, 3)
    assert fw.branch(False, lambda: 1 / 0, lambda: x) is x
    result = fw.iterate(4, x, lambda i, x: fw.branch(i % 2 == 0, lambda: x * 2, lambda: x + i))
    assert result.tolist() == [9, 13]
    with pytest.raises(ValueError, match="one side gives"):
        fw.branch(yes, lambda: x, lambda: x[:1])
    with pytest.raises(ValueError, match="rank 0"):
        fw.branch(x > 1, lambda: x, lambda: x)
    with pytest.raises(ZeroDivisionError):
        fw.branch(yes, lambda: x, lambda: 1 / 0)


class Pair(typing.NamedTuple):
    low: object
    high: object


@dataclasses.dataclass(frozen=True)
class Body:
    place: object
    history: dict
    name: str = "moon"
    parent: object = None


@pytest.mark.parametrize("wrap", [fw.jit, lambda function: function])
@pytest.mark.parametrize("loop", [fw.iterate, fw.for_each])
def test_state_in_nested_containers(loop, wrap, compiled_whole):
    def step(i, body):
        low, high = body.history["ends"]
        return Body(body.place + i, {"trips": [body.history["trips"][0] + 1], "ends": (high, low)})

    x = fw.asarray([1.0, 2.0])
    body = wrap(lambda body: loop(3, body, step))(Body(x, {"ends": Pair(x, -x), "trips": [0]}))
    assert (type(body), body.name, body.parent, body.place.tolist()) == (Body, "moon", None, [4, 5])
    assert body.history["ends"].low.tolist() == [-1, -2] and fw.all(body.history["trips"][0] == 3)


def test_state_must_keep_its_layout():
    x = fw.asarray([1.0, 2.0])
    with pytest.raises(TypeError, match=r"the next state\['a'\] must be 2 arrays, not 3"):
        fw.iterate(1, {"a": (x, x)}, lambda _, state: {"a": (x, x, x)})
    with pytest.raises(TypeError, match="must stay 'moon'"):
        fw.iterate(1, Body(x, {}), lambda _, body: Body(x, {}, "sun"))
    with pytest.raises(ValueError, match=r"^iterate: the closure takes"):
        fw.iterate(1, x, lambda _, x: x[:1])


def test_a_per_element_loop_holds_vectors(any_device):
    host = numpy.array([[[0, 0, 1], [0, 0.6, 0.8], [1, 0, 0]]] * 2, dtype="float32")
    directions, centre = fw.asarray(host, device=any_device), numpy.array([0, 0, 4], dtype="float32")

    def distance(p):
        return fw.sqrt(fw.sum((p - centre) ** 2, axis=-1, keepdims=True)) - 3

    def march(state):
        return state[0] + directions * distance(state[0]), state[1] + 1

    def goes_on(state):
        return (distance(state[0])[..., 0] > 1e-3) & (state[0][..., 0] < 9)

    start = (fw.zeros_like(directions), 0)
    places, trips = fw.while_each(50, start, goes_on, march, shape=(2, 3))
    assert trips[:, 0].tolist() == [1, 1] and places[1, 0].tolist() == [0, 0, 1]
    assert abs(distance(places)[0, 1, 0]) < 1e-3 and places[0, 2, 0] >= 9

    def turn(_, p):
        turned = fw.stack([p[..., 1], p[..., 2], p[..., 0]], axis=-1)
        turned[..., 0] += 1
        return turned

    assert numpy.allclose(fw.for_each(3, directions, turn, shape=(2, 3)), host + 1)
    with pytest.raises(ValueError, match=r"^for_each: an element cannot read the state of another"):
        fw.for_each(1, directions, lambda _, p: p[::-1], shape=(2, 3))


def test_explain_and_profile_a_call():
    class Rod:
        def __init__(self):
            self.u = fw.asarray(numpy.arange(1e6))

        @fw.jit
        def step(self, rate, *, trips):
            self.u = fw.iterate(trips, self.u, lambda _, u: u * rate)

    rod = Rod()
    summary = fw.explain(rod.step, 0.5, trips=3).split("\n\n")[0]
    assert (
        summary.startswith("== summary ==")
        and "kernel 0 of loop 0: reads f64[1000000]; writes f64[1000000]" in summary
    )
    assert re.search(r"; from \S*test_programs\.py:\d+$", summary)
    timings = {timing.kernel: timing for timing in fw.profile(rod.step, 0.5, trips=3)}
    assert timings["kernel 0 of loop 0"].launches == 3 and rod.u[1] == 1
    assert [timing.launches for timing in fw.profile(fw.arange(100_000.0) * 2)] == [1]
    with pytest.raises(ValueError, match="not compiled as a whole, since it uses print"):
        fw.explain(lambda x: print(1), rod.u)


def test_a_trap_names_the_line_that_first_made_a_nan(any_device):
    line = next_line()
    root = fw.jit(lambda x: fw.sqrt(x - 2))
    x = fw.asarray([numpy.nan, 1.0, 4.0], device=any_device)
    assert fw.isnan(root(x)[1])
    with fw.trap_nans():
        assert fw.isnan(fw.sum(fw.sqrt(x)))
        with pytest.raises(fw.CheckError, match=rf"sqrt: it made a NaN \(at {line}\)"):
            float(fw.sum(fw.exp(root(x)) / 2))
        with pytest.raises(fw.CheckError, match=line):
            fw.eval(fw.iterate(3, x[2], lambda _, x: root(x)))
    assert fw.isnan(root(x)[1])
