"""Complex numbers and halves: promotion, exchange, the parts as views, small work, and whole programs."""

import cmath
import itertools
import pickle

import fusewire as fw
import numpy as np
import pytest
from cases import ALL
from checks import Counted, assert_same, both_ways, run_script
from test_complex_functions import joined, special_values
from test_small import both
from test_type_properties import COMPLEX, HALVES

NEW = COMPLEX + HALVES
each_type = pytest.mark.parametrize("dtype", NEW, ids=str)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sample(dtype, shape=(3, 4)):
    """Small multiples of 1/4, whose sums and products of two are exact."""
    re, im = np.random.default_rng(0).integers(-12, 13, (2, *shape)) / 4
    return (re + 1j * im if dtype.kind == "c" else re).astype(dtype)


def assert_bits(got, wanted):
    """The same type, shape and bits, but for those of a NaN."""
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    got, wanted = (np.asarray(x).astype("c16") for x in (got, wanted))
    for part in (np.real, np.imag):
        assert_same(fw.asarray(part(got)), part(wanted), signed_zeros=True)


def test_what_can_be_asked_of_them():
    for dtype, kind in itertools.product(NEW, ["real floating", "complex floating", "numeric", "integral"]):
        assert fw.isdtype(dtype, kind) == np.isdtype(dtype if dtype.kind == "c" else fw.float32, kind)
    assert fw.finfo(fw.complex64) == fw.finfo(fw.float32) and fw.finfo(fw.asarray(1j)).dtype == fw.float64
    assert [(fw.finfo(half).bits, fw.finfo(half).eps) for half in HALVES] == [(16, 2**-10), (16, 2**-7)]
    info = fw.__array_namespace_info__()
    assert info.dtypes(kind="complex floating") == {"complex64": fw.complex64, "complex128": fw.complex128}
    assert (
        info.default_dtypes()["complex floating"]
        == fw.asarray([1j]).dtype
        == fw.full(1, 1j).dtype
        == fw.complex128
    )


def test_promotion_is_numpys():
    numbers = [True, 1, 1.0, 1j, np.float16(1), np.float64(1), np.complex64(1), np.complex128(1)]
    for way in both_ways("cpu"):
        with way:
            for a, b in itertools.product(NEW, ALL + NEW):
                x, y = fw.ones(1, dtype=a), fw.ones((), dtype=b)
                assert (x + y).dtype == (y / x).dtype == fw.result_type(a, b) == np.result_type(a, b)
                assert (fw.can_cast(a, b), fw.can_cast(b, a)) == (np.can_cast(a, b), np.can_cast(b, a))
            for dtype, number in itertools.product([*ALL, *COMPLEX, fw.float16], numbers):
                assert (fw.ones(1, dtype=dtype) * number).dtype == np.result_type(dtype, number)
            assert [fw.result_type(fw.bfloat16, x) for x in (1, 1.0, 1j)] == [fw.bfloat16] * 2 + [
                fw.complex64
            ]


@each_type
def test_exchange(dtype, any_device):
    host = sample(dtype)
    x = fw.asarray(host.T[::-1], device=any_device)
    for copy in (x, pickle.loads(pickle.dumps(x)), fw.asarray(x.tolist(), dtype=dtype)):
        assert_bits(copy, host.T[::-1])
    assert str(x) == str(host.T[::-1]) and x.tobytes() == host.T[::-1].tobytes()
    assert type(x[3, 1].item()) is type(host[1, 0].item()) and complex(x[3, 1]) == host[1, 0].item()
    if dtype != fw.bfloat16:
        assert_bits(fw.asarray(host.astype(dtype.newbyteorder("S"))), host)
        assert_bits(fw.asarray(memoryview(host)), host)
        assert_bits(np.from_dlpack(x), host.T[::-1])


@each_type
@pytest.mark.parametrize("version", [None, (1, 0)])
def test_dlpack(dtype, version):
    class Foreign:
        def __dlpack__(self, **_):
            return x.__dlpack__(max_version=version)

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    x = fw.asarray(sample(dtype))
    assert_bits(fw.from_dlpack(Foreign()), sample(dtype))


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_a_half_must_fit_the_integers_that_it_is_put_in(half):
    x = fw.zeros(1, dtype=fw.int32)
    for number in (half.type("-inf"), fw.asarray([-np.inf], dtype=half)[0]):
        for way in both_ways("cpu"):
            with way, pytest.raises(OverflowError):
                x[0] = number


def test_bfloat16_names_the_package_that_it_needs():
    script = """
        import sys
        import fusewire as fw
        assert "ml_dtypes" not in sys.modules
        sys.modules["ml_dtypes"] = None
        assert (fw.ones(2, dtype=fw.float16) * 1j).tolist() == [1j, 1j] and not hasattr(fw, "bfloat16")
        for attempt in (lambda: fw.bfloat16, lambda: fw.ones(2, dtype="bfloat16")):
            try:
                attempt()
            except (AttributeError, ImportError) as error:
                print(error)
    """
    assert run_script(script).count("needs the package ml_dtypes") == 2


@pytest.mark.parametrize(
    "statement",
    [
        *(
            "z.astype(float)",
            "fw.asarray(z, dtype=int)",
            "fw.asarray(host, dtype=float)",
            "float(z[0])",
            "int(z[0])",
        ),
        *(
            "fw.asarray([host[0]], dtype=float)",
            "fw.asarray([host], dtype=int)",
            "fw.asarray([1, z[0]], dtype=float)",
        ),
        *(
            "fw.full(2, host[0], dtype=float)",
            "fw.full_like(x, 1j)",
            "fw.sum(z, dtype=float)",
            "fw.pad(x, 1, edge=1j)",
        ),
        *(
            "x[:] = z",
            "x[0] = z[0]",
            "x[0] = 1j",
            "x[0] = host[0]",
            "x[:] = host",
            "x[[1, 0]] = z",
            "x[x > 0] = 1j",
        ),
        *("x += z", "x *= 1j", "x.astype(int)[0] = z[0]", "z.real = z", "x.imag = 1", "z.sum(out=x[0, ...])"),
        *(
            "fw.scatter(x, 0, z[0])",
            "fw.linspace(0, 1j, 3, dtype=int)",
            "fw.iterate(2, x, lambda _, x: x * 1j)",
        ),
    ],
)
def test_an_imaginary_part_is_never_dropped(statement):
    for dtype, way in ((dtype, way) for dtype in COMPLEX for way in both_ways("cpu")):
        host = np.array([1 + 2j, 3j], dtype)
        names = {"fw": fw, "host": host, "z": fw.asarray(host), "x": fw.ones(2)}
        with way, pytest.raises(TypeError, match="complex|imaginary"):
            exec(statement, names)  # noqa: S102
        assert names["x"].tolist() == [1, 1] and names["z"].tolist() == [1 + 2j, 3j]


def write_to_parts(z):
    re, im = z.real, z.T[::-1].imag
    z.imag = z.real[::-1]
    re[1:, ::2] += 3
    im[0] = 7
    z[0] *= 1j
    z.real -= z.imag
    z[1:] = z.imag[:-1]
    z[2, 1:] += z.real[2, :-1]
    z.reshape(-1).imag[[0, 5]] = 2
    re[im.T[:, ::-1] > 1] = -1
    z[0, 1, ...].imag[...] = z[0, 2].real
    return re, im


@pytest.mark.parametrize("shape", [(3, 4), (3, 30_000)])
@pytest.mark.parametrize("way", ["plain", "deferred", "jit"])
def test_the_parts_are_views(shape, way, device):
    host = sample(fw.complex64, shape)
    z = fw.asarray(host, device=device)
    before = z.real + 0
    with both_ways("cpu")[way == "deferred"]:
        parts = (fw.jit(write_to_parts) if way == "jit" else write_to_parts)(z)
    assert_same(before, host.real)
    wanted = write_to_parts(host)
    assert_same(z, host)
    z[...], host[...] = z + 1j, host + 1j
    assert_same(parts, wanted)


def test_parts_that_cannot_be_written_say_so():
    z = fw.asarray([1 + 2j])
    for part in (z.real.imag, fw.broadcast_to(z, (2,)).real):
        with pytest.raises(ValueError, match="read-only"):
            part[0] = 1
    with pytest.raises(TypeError, match="scalar"):
        z[0].real = 5
    assert z.tolist() == [1 + 2j]


def test_jit_sees_that_a_part_overlaps_its_base():
    @fw.jit
    def step(whole, part):
        part += 1
        return whole * 2

    z = fw.asarray([1 + 2j])
    assert [step(z, part).tolist() for part in (z.imag, z.real, z.imag)] == [[2 + 6j], [4 + 6j], [4 + 8j]]


def edge_values(dtype):
    if dtype.kind == "c":
        return special_values(dtype, True)
    return np.arange(0, 2**16, 61, dtype="u2").view(dtype)


@each_type
def test_small_work_has_a_kernels_bits(dtype):
    a = edge_values(dtype)
    b = np.random.default_rng(0).permutation(a)
    unary = [fw.abs, fw.negative, fw.conj, fw.sqrt, fw.exp, fw.round, fw.isnan, fw.square, fw.angle]
    unary += [lambda x, n=n: x**n for n in (-1, 0, 1, 3, 11, 0.5)] + [lambda x: x * 0.1, lambda x: 1j - x]
    unary += [
        lambda x, to=to: x.astype(to) for to in (COMPLEX + [fw.bool] if dtype.kind == "c" else NEW + ALL)
    ]
    calls = [(function, a) for function in unary]
    calls += [(function, a, b) for function in (fw.add, fw.multiply, fw.divide, fw.equal, fw.logical_and)]
    pairs = [both(*call) for call in calls]
    fw.eval([lazy for _, lazy in pairs])
    for (function, *given), (now, lazy) in zip(calls, pairs, strict=True):
        assert_bits(now, lazy)
        assert_bits(function(*(fw.asarray(x)[333] for x in given)), lazy[333])


@each_type
def test_a_loop_of_small_work_stops_compiling(dtype):
    def step(z, place):
        z[place] = z[place - 1] * 0.5 + z[place:].sum() / 64
        z[:place] = fw.exp(-abs(z[:place])) / (z[:place].conj() ** 2 + 20)
        z -= z.imag * 0.25

    z = fw.asarray(sample(dtype, (40,)))
    for place in range(1, 8):
        step(z, place)
    with Counted() as counted:
        for place in range(8, 40):
            step(z, place)
    assert counted.compiles == counted.plans == 0 and fw.all(fw.isfinite(z))


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_halves_are_rounded_once(half):
    ones, eps = fw.ones(70_000, dtype=half), fw.finfo(half).eps
    for way in both_ways("cpu"):
        with way:
            few = ones[:4096]
            assert few.sum() == few @ few == few.cumsum()[-1] == 4096 and few.mean() == 1
            wide = fw.asarray([-1024, 1024] * 3, dtype=half)
            assert wide.std() == wide.std(where=wide != 0) == 1024 and wide.std().dtype == half
            # By way of the nearest `float32` this would be a tie, and would go down.
            assert fw.asarray([1 + eps / 2 + 2**-40]).astype(half).tolist() == [1 + eps]
    assert ones.mean() == ones.mean(where=ones > 0) == 1 and ones.var() == 0


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_what_numpy_does_beyond_the_standard(dtype):
    z = sample(dtype, (5, 8))
    odd = np.concat([z[0], joined([np.nan, 1, np.nan, -0.0, 0], [1, np.nan, np.nan, 0, 0], dtype), z[0, :3]])
    for expression in [
        *(
            "z.var(0)",
            "z.std(ddof=1)",
            "z.var(1, where=z.real < 2)",
            "z.mean(where=z.imag > 0)",
            "z.dot(z.T)",
        ),
        *(
            "xp.angle(z)",
            "xp.angle(z.real, deg=True)",
            "z.round(1)",
            "z.conjugate()",
            "xp.linspace(1j, 2, 5)",
        ),
        *("xp.sort(odd)", "xp.argsort(odd, stable=True)", "xp.searchsorted(xp.sort(odd), z[:2])"),
        *(
            "xp.isin(z, odd)",
            "xp.isin(z.real, odd)",
            "xp.isin(0j, odd)",
            "xp.pad(z, 1)",
            "2**z",
            "abs(z + 9) ** 1j",
        ),
    ]:
        wanted = eval(expression, {"xp": np, "z": z, "odd": odd})
        names = {"xp": fw, "z": fw.asarray(z), "odd": fw.asarray(odd)}
        got = eval(expression, names)
        assert got.dtype == wanted.dtype, expression
        np.testing.assert_allclose(got, wanted, rtol=16 * np.finfo(dtype).eps, err_msg=expression)


def test_complex_numbers_are_parameters_under_jit():
    def turn(z, c, t):
        return (z * z + c) * cmath.exp(1j * t) - c.conjugate() / (t + 2j) + abs(c) * -c + c.imag

    z, jitted = fw.asarray(sample(fw.complex64)), fw.jit(turn)
    for kind in (complex, np.complex64):
        jitted(z, kind(1j), 0.5)
        with Counted() as counted:
            results = [(jitted(z, kind(c), t), kind(c), t) for c, t in [(0.3 - 0.2j, 1.5), (-4, 0.25)]]
        assert counted.plans == 0 and counted.launches == 2
        for result, c, t in results:
            assert_bits(result, turn(z, c, t))


def test_a_traced_complex_number_can_be_an_edge():
    padded = fw.jit(lambda z, c: fw.pad(z, 1, edge=c))
    assert [padded(fw.asarray([1j]), c).tolist() for c in (2j, 3j)] == [[2j, 1j, 2j], [3j, 1j, 3j]]


def test_loops(device):
    host = sample(fw.complex64) / 3
    c = fw.asarray(host, device=device)
    z, trips = fw.while_each(
        9, (0j, 0, c), lambda s: abs(s[0]) < 2, lambda s: (s[0] ** 2 + s[2], s[1] + 1, s[2])
    )[:2]
    wanted, counts = np.zeros_like(host), np.zeros(host.shape, int)
    for _ in range(9):
        wanted, counts = np.where(abs(wanted) < 2, wanted**2 + host, wanted), counts + (abs(wanted) < 2)
    assert z.dtype == fw.complex64 and trips.tolist() == counts.tolist()
    np.testing.assert_allclose(z, wanted, rtol=1e-4)

    def step(i, state):
        state["z"].imag[i] += state["h"]
        return {"z": state["z"] + i * 1j, "h": state["h"] * 2 + i * 0.5}

    state = {"z": sample(fw.complex64), "h": sample(fw.float16, (4,))}
    got = fw.iterate(3, {key: fw.asarray(x, device=device) for key, x in state.items()}, step)
    for i in range(3):
        state = step(i, state)
    assert_same((got["z"], got["h"]), (state["z"], state["h"]))
    assert_same(fw.scan(got["z"], 0, fw.add), state["z"].cumsum(-1))
    assert_same(
        fw.histogram(fw.asarray([1, 1, 0]), 2, got["z"][:, 0]), [state["z"][2, 0], state["z"][:2, 0].sum()]
    )


def test_modules(tmp_path):
    def function(z, h, c):
        return (z * c.conjugate() + weights.sum()).imag, h * 2 + c.real, z * -c

    weights, z, h = fw.asarray(sample(fw.complex64)), sample(fw.complex64, (7,)), sample(fw.bfloat16, (6,))
    fw.save(tmp_path / "m.fwm", {"f": (function, z[:5], h[:5], 1j)})
    got = fw.load(tmp_path / "m.fwm").f(z, h, 0.5 - 2j)
    for mine, theirs in zip(got, function(fw.asarray(z), fw.asarray(h), 0.5 - 2j), strict=True):
        assert_bits(mine, theirs)


@each_type
def test_random(dtype):
    random, count = fw.Random(3), 40_000
    uniform, normal = (draw(count, dtype=dtype) for draw in (random.uniform, random.normal))
    assert (
        uniform.dtype == normal.dtype == dtype and abs(normal.mean()) < 0.02 and abs(normal.var() - 1) < 0.03
    )
    for part in (uniform.real, uniform.imag)[: 1 + (dtype.kind == "c")]:
        assert part.min() >= 0 and part.max() < 1 and abs(part.mean() - 0.5) < 0.01
    if dtype.kind == "c":
        assert abs((normal * normal).mean()) < 0.03
