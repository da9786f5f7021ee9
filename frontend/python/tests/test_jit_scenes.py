"""A jitted function does what the plain one does, whatever it reads and writes.

Each scene makes some state and a function, and yields what it sees between calls. It is played with `jit` and without.
"""

import abc
import argparse
import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import heapq
import itertools
import queue
import random
import sys
import types
import typing

import fusewire as fw
import numpy as np
import pytest
from states import Box, described, module_of, vector
from traces import counting

SCENES = []


def scene(traces, *, is_refused=False):
    """It may be traced at most this many times."""
    return lambda play: SCENES.append(pytest.param(play, traces, is_refused, id=play.__name__)) or play


class Slotted:
    __slots__ = ("gain", "spare")


@dataclasses.dataclass(frozen=True)
class Frozen:
    gain: typing.Any


@dataclasses.dataclass(slots=True)
class State:
    u: typing.Any
    t: float = 0.0
    notes: list = dataclasses.field(default_factory=list)


class Pair(typing.NamedTuple):
    low: typing.Any
    high: typing.Any = 9

    def width(self):
        return self.high - self.low


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


@scene(12)
def attributes(jit):
    f = jit(lambda holder, x: x * holder.gain)
    for holder in (Box(), Slotted(), types.SimpleNamespace(), argparse.Namespace()):
        for holder.gain in (2.0, 5.0, -0.0, vector(), vector() + 1, np.ones(2), np.zeros(2)):
            yield f(holder, vector())


@scene(7)
def classes_and_properties(jit):
    class Base(abc.ABC):
        gain = 2.0

        @abc.abstractmethod
        def apply(self, x):
            return x * self.twice + self.offset()

        @property
        def twice(self):
            return 2 * self.gain

        @classmethod
        def offset(cls):
            return cls.gain + Base.unit()

        @staticmethod
        def unit():
            return 1

    class Model(Base):
        def apply(self, x):
            return super().apply(x) + getattr(self, "bias", 0), type(self) is Model, isinstance(self, Base)

    model = Model()
    f = jit(model.apply)
    yield f(vector())
    for owner, name, value in [
        (Base, "gain", 3.0),
        (Base, "gain", 4.0),
        (Model, "gain", 5.0),
        (model, "gain", 6.0),
        (Base, "bias", 7),
        (Base, "unit", staticmethod(lambda: 8)),
        (Model, "twice", 9),
    ]:
        setattr(owner, name, value)
        yield f(vector())


@scene(7)
def globals_and_modules(jit):
    settings = sys.modules["settings_of_a_test"] = module_of("bias = 1")
    program = module_of(
        "gain = 2\n"
        "def helper(x): return x * gain + config.scale\n"
        "def f(x):\n"
        "    import settings_of_a_test\n"
        "    from settings_of_a_test import bias\n"
        "    return abs(helper(x)) + settings_of_a_test.bias * bias",
        config=module_of("scale = 1.0"),
    )
    f = jit(program.f)
    try:
        yield f(vector())
        for owner, name, value in [
            *((program, "gain", gain) for gain in range(3, 9)),
            (program.config, "scale", 3.0),
            (settings, "bias", 4),
            (program, "helper", lambda x: -x),
            (program, "abs", lambda x: x),
            (program, "abs", fw.square),
        ]:
            setattr(owner, name, value)
            yield f(vector())
    finally:
        del sys.modules["settings_of_a_test"]


@scene(8)
def cells_defaults_and_wrappers(jit):
    gain, weights = 2.0, vector()

    def scaled(x, table=weights, *, bias=1):
        return x * gain * table + bias

    class Callable:
        def __call__(self, x):
            return inner(x) + self.bias

    inner, holder = fw.jit(functools.partial(scaled, bias=3)), Callable()
    steps, holder.bias = {"first": [holder, scaled]}, 1.0
    f = jit(lambda x: functools.reduce(lambda x, step: step(x), steps["first"], x))
    yield f(vector())
    gain = 3.0
    yield f(vector())
    weights[0] = 5
    holder.bias = 2.0
    yield f(vector())
    scaled.__kwdefaults__["bias"] = 7
    yield f(vector())
    scaled.__defaults__ = (2,)
    yield f(vector())
    steps["first"].reverse()
    yield f(vector())
    inner = fw.negative
    yield f(vector())


@scene(1)
def fresh_functions_with_the_same_code(jit):
    f = jit(lambda apply, x: apply(x))
    for table in (vector(), -vector()):
        yield f(lambda x, table=table: x + table, vector())


@scene(1)
def captured_arrays(jit):
    ours, theirs, lazy = vector(), np.array([3.0, 4.0]), vector() * 2
    f = jit(
        lambda x: theirs * x + ours * fw.asarray(theirs) + fw.sum(theirs[1:]) + theirs[0] * lazy / len(theirs)
    )
    for n in range(4):
        yield f(vector())
        ours[0], theirs[n % 2], lazy = n, n + 5, lazy + 1


@scene(4)
def numpy_on_captured_arrays(jit):
    w = np.array([3.0, 4.0])
    f = jit(lambda x: (x * np.sum(w) + np.exp(w) + w @ w + max(w), w * 2, isinstance(w, np.ndarray), w))
    for n in (0, 0, 1, 2, 3):
        w[0] = n
        result = f(vector())
        yield result, result[3] is w
        result[1][0] = -1


@scene(2)
def a_simulation(jit):
    class Simulation:
        def __init__(self):
            self.u, self.t, self.steps, self.log, self.unread = fw.ones(2), 0.0, 0, [], list(range(10**5))
            self.recent, self.seen = collections.deque(maxlen=2), set()

        def step(self, dt):
            self.u = self.u * 2 + self.t
            self.t += dt
            self.steps += 1
            self.log.append((self.steps, fw.sum(self.u)))
            self.recent.append(self.t)
            self.seen.add("step")
            return self.log[-1][1]

    simulation, step = Simulation(), jit(Simulation.step)
    for _ in range(12):
        yield step(simulation, 0.25), {**vars(simulation), "unread": simulation.unread.append(0)}


@scene(3)
def assignments_to_names(jit):
    program = module_of("count = 0\ndef f(x):\n    global count, last\n    count += 1\n    last = x * count")
    total, table = fw.zeros(2), vector()

    class Counter:
        calls = 0

    def function(x):
        nonlocal total
        program.f(x)
        total = total + program.last
        table[0] += 1
        Counter.calls += 1
        function.calls += 1
        program.other = Counter.calls

    f, function.calls = jit(function), 0
    for _ in range(6):
        yield f(vector()), total, table, program.count, program.last, program.other, function.calls


@scene(8)
def other_containers(jit):
    counts, groups, tags = collections.Counter(), collections.defaultdict(list), {"a"}
    window, owner = collections.deque([1.0], maxlen=2), Box(gain=1.0)
    by_owner = {owner: 2.0}

    def function(x, name):
        counts[name] += 1
        groups[name].append(x * counts[name])
        window.appendleft(window[0] * 2)
        return (
            x * sum(window) * by_owner[owner],
            name in tags,
            sorted(tags),
            f"{window} {counts.total()}",
        )

    f = jit(function)
    for name in "aabb":
        yield f(vector(), name), counts, groups, window
        tags.add("b")
        by_owner[owner] += 1


@scene(6)
def deleting_and_copying(jit):
    def function(holder):
        twin = copy.copy(holder)
        twin.gain = twin.gain * 2
        if hasattr(holder, "spare"):
            del holder.spare
        else:
            holder.spare = copy.deepcopy(twin).gain
        return twin.gain, type(twin) is type(holder)

    f = jit(function)
    for holder in (Box(), Slotted(), types.SimpleNamespace()):
        holder.gain = vector()
        for _ in range(3):
            yield f(holder), getattr(holder, "spare", None)


@scene(2)
def objects_as_results(jit):
    def function(state, pair):
        after = dataclasses.replace(state, u=state.u * pair.width(), t=state.t + 0.5)
        match pair:
            case Pair(low, high):
                ring = Box(items=[Frozen(low), pair._replace(low=high), Mode.UP, types.SimpleNamespace(t=1)])
        ring.me, shared = ring, [state.u + 1]
        return after, ring, shared, shared, state, state.u, State

    f, state = jit(function), State(vector())
    for n in range(3):
        after, ring, a, b, same, u, cls = f(state, Pair(n))
        yield after, ring.items, a, type(ring) is Box, ring.me is ring, a is b, same is state, u is state.u
        yield cls is State is type(after), after.notes is state.notes
        state = after


@scene(6)
def shared_objects(jit):
    def function(a, b):
        a.u += 1
        a.me.n = 5
        return b.u * b.n, a is b

    f, x = jit(function), vector()
    one, other, third = Box(u=x, n=1), Box(u=vector(), n=1), Box(u=x, n=1)
    for a, b in [(one, other), (one, one), (one, third), (other, one), (one, other)]:
        a.me, b.n = a, 1
        yield f(a, b), a.u, b.u


@scene(7)
def identities(jit):
    f, x = jit(lambda a, b: a * 2 if a is b else a + b + 1), vector()
    yield f(x, vector()), f(x, x), f(x, vector())
    g, host = jit(lambda a, b: (a is b, fw.asarray(a).__array_namespace__() is fw)), np.ones(2)
    yield g(host, host), g(host, host + 1)
    h = jit(lambda fill: fill is np.nan)  # noqa: PLW0177
    yield h(1.0), h(np.nan), h(float("nan"))


@scene(60)
def equal_but_different(jit):
    x = fw.asarray([200], dtype=fw.uint8)
    for wrap, unwrap in [
        (Frozen, lambda held: held.gain),
        (lambda n: {n: 1}, lambda held: next(iter(held))),
        (lambda n: frozenset([(n, "a")]), lambda held: next(iter(held))[0]),
        (lambda n: [(Pair(n),)], lambda held: held[0][0].low),
        (lambda n: slice(n), lambda held: held.stop),
        (lambda n: n, lambda held: held),
    ]:
        f = jit(lambda held, unwrap=unwrap: (x * (n := unwrap(held)), type(n) is int, type(n), n == 2 + 0j))
        for number in (2, 2.0, 1, True, 0.0, -0.0, np.float32(2), np.float64(2)):
            yield f(wrap(number))


@scene(2)
def lazy_attributes_and_descriptors(jit):
    class Doubled:
        def __get__(self, instance, owner):
            return instance.stored

        def __set__(self, instance, value):
            instance.stored = value * 2

    class Model:
        value = Doubled()

        @functools.cached_property
        def table(self):
            return fw.arange(2) * 3

        def __getattr__(self, name):
            return len(name)

    @contextlib.contextmanager
    def busy(model):
        model.is_busy = True
        yield model.table
        model.is_busy = False

    def function(model, x):
        with busy(model) as table:
            model.value = x + table + model.missing
        return model.value

    f, model = jit(function), Model()
    model.stored, model.is_busy = vector(), False
    for _ in range(3):
        yield f(model, vector()), model


@scene(1)
def loops_read_state_too(jit):
    model = Box(rate=0.5, parts=[[vector(), vector()]])
    f = jit(lambda x: fw.iterate(3, x, lambda _, x: x * model.rate + fw.asarray(model.parts)[0, 1]))
    for model.rate in (0.5, 2.0):
        model.parts[0][1] += 1
        yield f(vector())


@scene(18, is_refused=True)
def what_has_state_of_its_own(jit):
    generator, python, counter, items = (
        np.random.default_rng(0),
        random.Random(0),
        itertools.count(),
        iter(range(9)),
    )
    heap, host, sent = [], np.zeros(2), queue.SimpleQueue()
    np.random.seed(0)
    for draw in (
        lambda: generator.normal(size=2),
        lambda: np.random.rand(),
        lambda: python.random(),
        lambda: next(counter) + next(items),
        functools.cache(lambda: host[0]),
        lambda: heapq.heappush(heap, 1) or len(heap),
        lambda: np.add(host, 1, out=host),
        lambda: host.__setitem__(0, host[0] + 1) or host[0],
        lambda: host.fill(host[1] + 1) or host[0],
        lambda: np.add.at(np.asarray(host), [0], 1) or host[0],
        lambda: sent.put(1) or sent.qsize(),
    ):
        f = jit(lambda x, draw=draw: x + draw())
        for _ in range(3):
            yield f(vector())


@scene(12, is_refused=True)
def what_needs_the_values(jit):
    def guarded(x):
        try:
            return x * float(x[0])
        except TypeError:
            return x

    def divided(x, t):
        try:
            return x * (1 / t) * t**400
        except ArithmeticError:
            return -x

    flags = fw.ones(1)
    for function in (guarded, lambda x: f"{x}", lambda x: x if flags[0] > 0 else -x, lambda x: lambda: x):
        f = jit(function)
        for x in (vector(), -vector()):
            flags[0] *= -1
            yield result() if callable(result := f(x)) else result
    f = jit(divided)
    yield [f(vector(), t) for t in (1.0, 0.0, 1e9, 2.0)]


@pytest.mark.parametrize(("play", "most", "is_refused"), SCENES)
def test_it_does_what_the_plain_function_does(play, most, is_refused):
    counts, refusals = [], [] if is_refused else None

    def jit(function):
        f, traces = counting(function, refusals=refusals)
        counts.append(traces)
        return f

    assert list(map(described, play(jit))) == list(map(described, play(lambda function: function)))
    assert sum(map(len, counts)) <= most
