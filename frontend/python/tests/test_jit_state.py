"""What `jit` makes of the state that a function uses: its traces, its refusals, its errors and its modules."""

import collections
import gc
import logging
import math
import random
import sys
import threading
import time
import weakref

import fusewire as fw
import numpy as np
import pytest
from checks import Counted
from states import Box, described, module_of, vector
from traces import counting


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict, type("Settings", (dict,), {})])
@pytest.mark.parametrize(
    "statement",
    [
        "d['u'] = d['u'] + 1",
        "d['v'] = d.get('v', 0) + 1",
        "d['rest'][0] += 1",
        "d['rest'] += [d['rest'].pop() * 2, 1]",
        "d['rest'].sort(reverse=True); d['rest'].insert(0, len(d['rest']))",
        "d['w'] = d.pop('u'); d['u'] = -d['w']",
        "d['u'] = d['u'] * 2; d.update(n=list(d), total=sum(d['rest']))",
        "d.setdefault('log', []).append({'u': d['u'] + len(d)})",
        "d['rest'] = [*d['rest'], d['u']]; del d['rest'][0]",
    ],
)
def test_a_change_to_a_container_reaches_it(statement, kind):
    function = module_of(f"def f(d): {statement}").f
    (f, _), mine, theirs = counting(function), *(kind(u=fw.ones(2), rest=[1.0, 3.0]) for _ in range(2))
    for _ in range(3):
        f(mine), function(theirs)
        assert described(mine) == described(theirs)


def test_new_values_compile_nothing(any_device):
    x, host = fw.ones(2, dtype=fw.float32, device=any_device), np.ones(2, "f4")
    model = Box(weights=x + 1, gain=1.0, t=0.0)

    def step(model):
        model.t += 0.5
        model.weights = model.weights * model.gain + model.t + x * host

    f, traces = counting(step)
    f(model)
    with Counted() as warm:
        for model.gain in (2.0, 0.5):
            host += 1
            f(model)
    assert (len(traces), warm.compiles, model.weights.tolist()) == (1, 0, [9.5, 9.5])


def test_a_random_is_an_argument():
    f, traces = counting(lambda source: (source.stream(1).uniform(3), source.stream(2)))
    f(fw.Random(0).stream(0))
    sources = [fw.Random(seed).stream(n) for n, seed in enumerate([0] * 50 + [5, 2**40, 2**64 - 1])]
    with Counted() as warm:
        results = [f(source) for source in sources]
    assert (len(traces), warm.compiles) == (1, 0)
    for source, (drawn, stream) in zip(sources, results, strict=True):
        assert drawn.tolist() == source.stream(1).uniform(3).tolist()
        assert stream.bits(2).tolist() == source.stream(2).bits(2).tolist()


def test_a_large_table_is_read_only_where_it_is_used():
    table, rows = {n: float(n) for n in range(10**5)}, [1.0] * 10**5
    f, traces = counting(lambda x: x * table[7] + rows[-1])
    for n in range(5):
        table[7] = table[-1 - n] = float(n)
        rows.append(n / 2)
        assert f(vector()).tolist() == [1.5 * n, 2.5 * n]
    assert len(traces) == 2


def test_a_number_that_is_looked_at_and_always_changes_is_seldom_traced():
    (f, traces), x = counting(lambda x, t: x * float(t)), vector()
    assert [f(x, n / 8)[0].item() for n in range(100)] == [n / 8 for n in range(100)]
    assert len(traces) == 11


def test_python_computes_functions_of_numbers_on_each_call():
    def step(model, x):
        model.t += 0.25
        return x * math.sin(model.t) + np.exp(-model.t) * math.sqrt(3 - model.t), math.floor(model.t / 8)

    (f, traces), mine, theirs = counting(step), Box(t=0.0), Box(t=0.0)
    for _ in range(12):
        assert described(f(mine, vector())) == described(step(theirs, vector()))
    assert len(traces) == 1
    with pytest.raises(ValueError, match="domain|nonnegative"):
        counting(step, refusals=[])[0](mine, vector())


def test_printing_and_clocks_run_on_each_call(capsys, caplog):
    def step(model):
        model.steps += 1
        if model.steps % 3 == 0:
            print(model.steps, model.u)
        model.u = model.u * 2

    (f, traces), model = counting(step, refusals=(refusals := [])), Box(steps=0, u=vector())
    for _ in range(10):
        f(model)
    assert capsys.readouterr().out == "3 [4. 8.]\n6 [32. 64.]\n9 [256. 512.]\n"
    assert (len(traces), refusals) == (3, ["it uses print"])
    with caplog.at_level(logging.INFO, "fusewire"):
        clock = fw.jit(lambda: time.perf_counter_ns())
        assert clock() < clock()
    assert "since it uses perf_counter_ns" in caplog.text


def test_arguments_that_no_kernel_takes():
    f, traces = counting(lambda a, b: (a * 2, b * 2), refusals=(refusals := []))
    assert f(np.array(["a"], object), vector())[0].tolist() == ["aa"]
    assert f(np.ma.array([1, 2], mask=[0, 1]), vector())[0].tolist() == [2, None]
    assert [x.device for x in f(vector().to_device("reference"), fw.ones(2, device="cpu"))] == [
        "reference",
        "cpu",
    ]
    assert f(vector(), vector())[0].tolist() == [2, 4] and (len(traces), len(refusals)) == (4, 3)


def test_a_call_that_raises_leaves_no_stand_in():
    def function(model, x, is_branching):
        model.u, model.t = x * 2, model.t + 1
        return (x if x[0] > 0 else -x) if is_branching else x + fw.ones(3)

    f, model = fw.jit(function), Box(u=None, t=0.0)
    with pytest.raises(TypeError, match="stand-in"):
        f(model, vector(), True)
    assert described(model) == described(Box(u=None, t=0.0))
    with pytest.raises(ValueError, match="broadcast"):
        f(model, vector(), False)
    assert described(model) == described(Box(u=vector() * 2, t=1.0))


def test_no_other_code_sees_a_trace():
    """What a profiler sees between any two calls, another thread could."""
    program, seen = module_of("t = 0.5\ndef f(m):\n    global t\n    t += 1\n    m.u = m.u * t * m.k"), set()
    f, model = fw.jit(program.f), Box(u=vector(), k=1.0)

    def watch(*_):
        seen.add((type(program.t), type(model.k), model.u._scope))

    def work():
        sys.setprofile(watch)
        f(model), f(model)

    (worker := threading.Thread(target=work)).start()
    worker.join()
    assert seen == {(float, float, None)} and model.u.tolist() == [3.75, 7.5]


def test_no_dead_object_is_kept_alive():
    f = fw.jit(lambda model, apply: apply(model.u) * model.table[0] + type(model).shared)
    gc.collect()
    before = fw.stats()["bytes_live"]

    class Model(Box):
        shared = fw.asarray(np.ones(4096))

    gc.disable()
    try:
        for n in range(3):
            model = Model(u=fw.asarray(np.ones(4096)), table=[np.ones(4096), n])
            assert f(model, lambda u, model=model: u + model.u)[0].item() == 3
            references = [weakref.ref(each) for each in (model, model.u, model.table[0])]
            del model
            assert [each() for each in references] == [None] * 3
    finally:
        gc.enable()
    reference = weakref.ref(Model)
    del Model
    gc.collect()
    assert reference() is None and fw.stats()["bytes_live"] == before


def test_guards_cost_what_the_function_does():
    def calls(count):
        def function(x, t):
            for _ in range(count):
                t = t * 0.5 + 1 if t < 10 else t
            return x * t

        f, events = fw.jit(function), []
        f(vector(), 1.0), f(x := vector(), 2.0)
        sys.setprofile(lambda *_: events.append(1))
        try:
            f(x, 3.0)
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(1000) <= 10 * calls(100)


def test_a_function_that_reads_state_is_saved_as_it_is_now(tmp_path):
    class Model:
        def __init__(self):
            self.weights, self.host, self.gain, self.log = vector(), np.ones(2), 2.0, []

        @fw.jit
        def apply(self, x):
            self.log.append(x)
            self.last = (
                x * self.weights * self.gain
                + self.host * math.prod(self.host)
                + random.Random(0).randrange(1)
            )
            return self.last

        def step(self, x):
            self.weights = self.weights + x
            return x

    model = Model()
    fw.save(tmp_path / "m.fwm", {"bound": (model.apply, vector()), "unbound": (Model.apply, model, vector())})
    with pytest.raises(TypeError, match="changes state that it reads"):
        fw.save(tmp_path / "m.fwm", {"step": (model.step, vector())})
    assert described(model) == described(Model())
    model.gain, module = 5.0, fw.load(tmp_path / "m.fwm")
    assert module.bound(vector()).tolist() == module.unbound(vector()).tolist() == [3, 9]


def test_state_that_starts_as_a_default_is_not_saved(tmp_path):
    class Model:
        u = 1

        def step(self, x):
            self.u = self.u * 2
            return x * self.u

    with pytest.raises(TypeError, match="changes state that it reads"):
        fw.save(tmp_path / "m.fwm", {"step": (Model().step, vector())})
