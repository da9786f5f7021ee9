"""Views, copies and scalars, against NumPy."""

import contextlib
import os
import random

import fusewire as fw
import numpy as np
import pytest
from checks import Counted, assert_same
from scipy import integrate, stats
from traces import counting


def random_slice(dice, extent):
    ends = [dice.choice([None, None, dice.randint(-extent - 1, extent + 1)]) for _ in range(2)]
    return slice(*ends, dice.choice([None, None, None, 2, -1, -2]))


def random_key(dice, shape):
    key = [
        dice.randrange(-extent, extent) if extent and dice.random() < 0.35 else random_slice(dice, extent)
        for extent in shape[: dice.randint(0, len(shape))]
    ]
    if dice.random() < 0.2:
        key.insert(dice.randint(0, len(key)), None)
    return (*key, ...) if dice.random() < 0.15 else tuple(key)


def random_shape(dice, size):
    shape = []
    for _ in range(dice.randint(0, 2)):
        shape.append(dice.choice([n for n in range(1, size + 1) if size % n == 0] or [1]))
        size //= shape[-1]
    return (*shape, size)


def random_statement(dice, names):
    """One line, for the arrays that NumPy has so far. `c` makes an array in row-major order, as new ones are here."""
    a, b = (dice.choice(list(names)) for _ in range(2))
    x, new, number = names[a], f"v{len(names)}", dice.randint(1, 9)
    key, operator = random_key(dice, x.shape), dice.choice("+-^")
    axis, rows = dice.randrange(max(x.ndim, 1)), [dice.randint(-2, 1), dice.randint(-2, 1)]
    reads = [
        *[f"{a}[{key}]"] * 6,
        *(
            f"{a}.T",
            f"xp.permute_dims({a}, {dice.sample(range(x.ndim), x.ndim)})",
            f"xp.flip({a}, axis={dice.choice([None, axis])})",
        ),
        *(f"{a}.reshape({random_shape(dice, x.size)})", f"{a}.ravel()", f"{a}.flatten()", f"{a}.copy()"),
        *(f"xp.expand_dims({a}, {axis})", f"{a}.squeeze()", f"{a}.real", f"xp.asarray({a})", a),
        *(f"xp.broadcast_to({a}, {(2, *x.shape)})", f"xp.unstack({a}, axis={axis})[-1]", f"[*{a}][0]"),
        *(
            f"c({a}[{rows}])",
            f"c({a} {operator} {b})",
            f"c({a}.sum(axis={axis if x.ndim else None}))",
            f"{a}.sum()",
        ),
    ]
    writes = [
        *[f"{a}[{key}] = {number}", f"{a}[{key}] = {b}", f"{a}[{key}] {operator}= {b}"] * 2,
        *(
            f"{a} {operator}= {number}",
            f"{a} {operator}= {b}",
            f"{a}[{key}] *= 2",
            f"{a}[...] = xp.flip({a})",
        ),
        *(f"{a}[{rows}] = {number}", f"{a}[..., {rows}] += {b}", f"{a}[{a} % 3 == 0] = {number}"),
        *(f"{a}.sum(axis={axis if x.ndim else None}, out={b})", f"for row in {a}: row += {number}"),
    ]
    return f"{new} = {dice.choice(reads)}" if dice.random() < 0.5 else dice.choice(writes)


def namespace(xp):
    return {"xp": xp, "c": lambda x: x.copy("C") if isinstance(x, np.ndarray) else x}


def start(make):
    return {"v0": make(np.arange(24).reshape(2, 3, 4)), "v1": make(np.arange(12).reshape(4, 3) * 7)}


def random_program(seed, length):
    """Statements that NumPy runs without error, each with the names that then exist, and its arrays at the end."""
    dice, lines = random.Random(seed), []
    while True:
        names = start(np.array)
        exec("\n".join(line for line, _ in lines), namespace(np), names)  # noqa: S102
        names.pop("row", None)
        while len(lines) < length:
            line = random_statement(dice, names)
            try:
                exec(line, namespace(np), names)  # noqa: S102
            except (IndexError, TypeError, ValueError):
                break
            names.pop("row", None)
            lines.append((line, list(names)))
        else:
            return lines, names


def as_function(lines, before):
    body = "".join(f"    {line}\n" for line, _ in lines)
    scope = namespace(fw) | {"__name__": "program"}
    exec(f"def part({', '.join(before)}):\n{body}    return [{', '.join(lines[-1][1])}]", scope)  # noqa: S102
    return scope["part"]


def check_program(seed, device, mode):
    """Under `jit` it is the middle that is traced, so views and aliases go in and come out."""
    lines, wanted = random_program(seed, 24)
    names = start(lambda x: fw.asarray(x, device=device))
    with fw.deferred() if mode == "deferred" else contextlib.nullcontext():
        for number, part in enumerate((lines[: seed % 9 + 1], lines[seed % 9 + 1 : 18], lines[18:])):
            function = as_function(part, names)
            results = (counting(function)[0] if mode == "jit" and number == 1 else function)(*names.values())
            names = dict(zip(part[-1][1], results, strict=True))
    for name, x in names.items():
        try:
            assert_same(x, wanted[name])
        except AssertionError as error:
            raise AssertionError(
                f"{name} of seed {seed}:\n" + "\n".join(line for line, _ in lines)
            ) from error


def seeds(usual):
    """FUSEWIRE_TEST_SEEDS asks for another number of programs."""
    return range(int(os.environ.get("FUSEWIRE_TEST_SEEDS", usual)))


@pytest.mark.parametrize(("mode", "share"), [("plain", 20), ("deferred", 1), ("jit", 2)])
def test_random_programs(device, mode, share, request):
    for seed in seeds(request.config.getoption("examples") * (share if device == "cpu" else 1)):
        check_program(seed, device, mode)


@pytest.mark.parametrize("mode", ["plain", "jit"])
def test_random_programs_on_a_gpu(gpu, mode):
    for seed in seeds(1):
        check_program(seed + 1, gpu, mode)


def test_random_programs_in_a_module(tmp_path, request):
    for seed in range(request.config.getoption("examples")):
        lines, wanted = random_program(seed, 10)
        function, arguments = as_function(lines, ["v0", "v1"]), start(np.array).values()
        fw.save(tmp_path / "m.fwm", {"f": (lambda a, b, f=function: f(a.copy(), b.copy()), *arguments)})
        assert_same(fw.load(tmp_path / "m.fwm", device="reference").f(*arguments), tuple(wanted.values()))


def test_random_programs_on_the_reference():
    for seed in range(40):
        check_program(seed, "reference", "jit" if seed % 2 else "plain")


def through_views(xp, u, y):
    u[0][1] = 5
    for row in u:
        row /= row.sum()
    position, velocity, _ = u
    position += velocity
    u[:, 0][u[:, 0] < 0.2] = 0
    u.sum(axis=0, out=y[0])
    xp.flip(y)[0, :2] = 7
    y.reshape(-1)[1::3] -= 1
    y.T.reshape(-1)[:] = 99
    return u[1]


@pytest.mark.parametrize("wrap", [lambda function: function, fw.jit], ids=["plain", "jit"])
def test_writes_reach_the_base(any_device, wrap):
    wanted = [np.arange(12, dtype="f4").reshape(3, 4), np.zeros((2, 4), "f4")]
    got = [fw.asarray(x, device=any_device) for x in wanted]
    through_views(np, *wanted)[-1] = 3
    wrap(through_views)(fw, *got)[-1] = 3
    assert_same(tuple(got), tuple(wanted), ulps=8)


def test_views_of_large_arrays():
    def program(xp):
        u = xp.zeros((400, 400))
        inner, old = u[1:-1, 1:-1], u + 1
        for k in range(30):
            u[k, ::7] = k
        kept = u * 2
        inner += old[2:, :-2]
        u.T[5][3] = kept[7, 7]
        u.reshape(-1)[::-2] *= 3
        return u, inner, old, kept

    assert_same(program(fw), program(np))


def test_jit_takes_views_whether_or_not_they_overlap():
    def step(position, velocity):
        position += velocity
        velocity *= 2

    jitted, traces = counting(step)
    splits = [lambda s: s, lambda s: s[::-1], lambda s: s.T, lambda s: (s[0], s[0, ::-1]), lambda s: (s, s.T)]
    for split in splits * 2:
        wanted = np.arange(4.0).reshape(2, 2)
        got = fw.asarray(wanted)
        step(*split(wanted))
        jitted(*split(got))
        assert_same(got, wanted)
    assert len(traces) == 4


def test_jit_writes_through_a_view_of_numpys_argument():
    host = np.zeros((2, 2))
    fw.jit(lambda x: x[0].__setitem__(1, 5))(host)
    assert host.tolist() == [[0, 5], [0, 0]]


def test_jit_returns_a_view_at_an_index_that_changes():
    (row, traces), x = counting(lambda x, i: x[i]), fw.zeros((3, 2))
    for i in (0, -1):
        row(x, i)[1] = 4
    assert x.tolist() == [[0, 4], [0, 0], [0, 4]] and len(traces) == 1


def test_a_module_writes_through_views_at_any_size(tmp_path):
    def entry(x):
        u = x * 2
        u[0][1:] = 5
        u.T[-1][::-2] += 1
        u.reshape(-1)[2::3] = 0
        u[:, 1:].reshape(-1)[:] = 99
        u[1:].ravel()[0] = -1
        return u

    fw.save(tmp_path / "m.fwm", {"entry": (entry, fw.ones((3, 4)))})
    for shape in ((3, 4), (6, 5)):
        x = np.arange(float(np.prod(shape))).reshape(shape)
        assert_same(fw.load(tmp_path / "m.fwm").entry(x), entry(x))


def test_a_scalar_never_changes(any_device):
    x, t, times = fw.asarray([1.0, 2.0], dtype=fw.float32, device=any_device), 0, []
    first = x[0]
    for _ in range(3):
        t += x.max()
        times.append(t)
        x += 1
    assert [float(t) for t in (first, *times)] == [1, 2, 5, 9]
    with pytest.raises(TypeError, match="scalar"):
        t[...] = 1
    cell = alias = fw.asarray(t)
    cell += 1
    assert (float(alias), float(t)) == (10, 9)


def test_a_scalar_must_fit_where_it_is_assigned(any_device):
    small, wide = (fw.asarray([1, n], dtype=t, device=any_device) for n, t in ((2, fw.int8), (300, fw.int32)))
    with pytest.raises(OverflowError):
        small[0] = wide[1]
    small[1] = wide[0]
    assert small.tolist() == [1, 1]
    small[0] = wide[1, ...]
    assert small.tolist() == [44, 1]


def test_a_broadcast_is_read_only():
    wide = fw.broadcast_to(x := fw.zeros(2), (3, 2))
    for write in (lambda: wide[0].__setitem__(0, 1), lambda: wide.__iadd__(1)):
        with pytest.raises(ValueError, match="read-only"):
            write()
    x[1] = 4
    assert wide.tolist() == [[0, 4]] * 3
    with pytest.raises(ValueError, match="without a copy"):
        fw.reshape(wide, -1, copy=False)


def test_scipy_writes_through_views_and_mends_scalars():
    result = integrate.tanhsinh(lambda x: fw.exp(-(x**2)), fw.asarray(0.0), fw.asarray(fw.inf))
    assert float(result.integral) == pytest.approx(np.sqrt(np.pi) / 2, rel=1e-11)
    x = np.array([1.0, 2, 4, 9])
    for function in (stats.skew, stats.kurtosis, stats.variation, stats.sem, stats.entropy, stats.hmean):
        assert float(function(fw.asarray(x))) == pytest.approx(function(x), rel=1e-12)


def batches(xp, x, loop):
    def step(i, state):
        out, total = state
        out = out.copy()
        out[i * 4 : (i + 1) * 4] = x[4 * i : 4 * i + 4] * 2
        out[i][1] += 1
        out[-2 - i : -8 - i : -3, [0, 1]] -= x[i % 2 * 2 : (i % 2 + 1) * 2]
        return out, total + x[i + 1 : i + 6 : 2].sum(axis=0)

    return loop(3, (xp.zeros_like(x), xp.zeros_like(x[0])), step)


def test_slices_at_a_loops_counter(any_device):
    def python_loop(trips, state, step):
        for i in range(trips):
            state = step(i, state)
        return state

    x = np.arange(24, dtype="f4").reshape(12, 2)
    assert_same(batches(fw, fw.asarray(x, device=any_device), fw.iterate), batches(np, x, python_loop))


def test_a_slice_at_a_counter_has_one_length_and_stays_in_range():
    x = fw.arange(10.0)
    with pytest.raises(TypeError, match="one length"):
        fw.iterate(3, x[0], lambda i, total: total + x[:i].sum())
    with pytest.raises(IndexError, match="out of range"):
        float(fw.iterate(3, x[0], lambda i, total: total + x[i * 4 : i * 4 + 4].sum()))


def test_elements_of_a_large_array_soon_cost_no_kernel():
    u = fw.zeros((2000, 2000))
    with Counted() as work:
        for k in range(1000):
            u[k, k] = u[k - 1, k - 1] + 1
            u[k + 1000] = u[k]
    assert work.launches < 200 and work.compiles < 30 and float(u[1999, 999]) == 1000


def test_state_of_rank_zero_stays_an_array():
    def count(_, total):
        total[...] = total + 1
        return total

    total = fw.iterate(3, fw.zeros(()), count)
    total[...] = total * 2
    assert float(total) == 6


def test_a_list_of_stand_ins_is_an_index():
    def swap(i, rows):
        rows[[i, i + 1]] = rows[[i + 1, i]]
        return rows

    assert fw.iterate(3, fw.arange(4), swap).tolist() == [1, 2, 3, 0]
    assert fw.jit(lambda x: x[[0, fw.argmax(x)]])(fw.asarray([1, 5, 2])).tolist() == [1, 5]
