"""Special functions against SciPy's, and functions of digits against NumPy's."""

import fusewire as fw
import numpy
import pytest
import scipy.special
from fusewire import _special
from like_numpy import assert_like

SPECIAL = [0.0, -0.0, 1, -1, 2, -2, -1e30, 1e30, numpy.inf, -numpy.inf, numpy.nan]

# SciPy's function, the range of the arguments' powers of ten, and the units in the last place that are allowed.
FUNCTIONS = {
    "erfc": (scipy.special.erfc, (-9, 0.95), 5),
    "erfinv": (scipy.special.erfinv, (-9, 0.1), 4),
    "lgamma": (scipy.special.gammaln, (-30, 30), 5),
    "digamma": (scipy.special.digamma, (-30, 30), 4),
    "cbrt": (numpy.cbrt, (-37, 38), 1),
    "i0": (scipy.special.i0, (-3, 1.95), 6),
}


def arguments(ends, dtype):
    random = numpy.random.default_rng(7)
    return numpy.concatenate([10 ** random.uniform(*ends, 2000), random.uniform(0, 9, 2000)]).astype(dtype)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_singles_are_within_a_few_ulps(device, name):
    exact, ends, allowed = FUNCTIONS[name]
    x = arguments(ends, "f4")
    x = x if "gamma" in name else numpy.concatenate([x, -x])
    got, wanted = numpy.asarray(getattr(_special, name)(fw.asarray(x, device=device))), exact(x.astype("f8"))
    assert got.dtype == "f4"
    assert (numpy.isnan(got) == numpy.isnan(wanted)).all()
    errors = abs(got - wanted) / numpy.spacing(abs(wanted).astype("f4"))
    assert numpy.nanmax(errors) <= allowed + 2 * (device == "wgpu")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_doubles_and_special_values(name):
    exact, ends, _ = FUNCTIONS[name]
    x = numpy.concatenate([arguments(ends, "f8"), -numpy.arange(72) / 8 - 1 / 16, SPECIAL])
    wanted = exact(x)
    if name in ("lgamma", "i0"):
        # C has these, where SciPy has others.
        wanted[numpy.isinf(x)] = numpy.inf
    # SciPy's own error is the greater: it rounds `x * x` in `erfc`, and cancels near the roots.
    assert_like(getattr(_special, name)(fw.asarray(x)), wanted, rtol=2e-14, atol=4e-15 * ("gamma" in name))


def test_logsumexp(device):
    x = numpy.array(
        [[1000, 999, -5], [0, -40, -numpy.inf], [-numpy.inf] * 3, [numpy.inf, numpy.inf, 1]], "f4"
    )
    x = numpy.vstack([x, numpy.array([1, numpy.nan, numpy.inf], "f4")])
    got = fw.logsumexp(fw.asarray(x, device=device), axis=1, keepdims=True)
    assert_like(got, scipy.special.logsumexp(x, axis=1, keepdims=True), rtol=1e-6)
    assert fw.logsumexp(fw.zeros(0)) == -numpy.inf


def test_a_trap_sees_only_the_result():
    with fw.trap_nans():
        assert fw.lgamma(fw.asarray([1.0, numpy.inf, -2.0])).tolist() == [0, numpy.inf, numpy.inf]
        with pytest.raises(fw.CheckError, match="erfinv"):
            float(fw.erfinv(fw.asarray(2.0)))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_digits_of_floats(dtype):
    random, width = numpy.random.default_rng(3), numpy.dtype(dtype).itemsize
    bits = numpy.frombuffer(random.bytes(500 * width), f"u{width}")
    with numpy.errstate(all="ignore"):
        x = numpy.concatenate(
            [bits.view(dtype), (bits >> 5 * width).view(dtype), numpy.array(SPECIAL, dtype)]
        )
        shifts = (random.normal(size=x.size) * numpy.finfo(dtype).maxexp).astype(int)
        shifts[:2] = 2**40, -(2**40)
        ours = fw.asarray(x)
        assert_like(_special.frexp(ours)[0], numpy.frexp(x)[0])
        assert_like(_special.frexp(ours)[1], numpy.where(numpy.isfinite(x), numpy.frexp(x)[1], 0))
        assert_like(_special.ldexp(ours, fw.asarray(shifts)), numpy.ldexp(x, shifts))
        if dtype != "f2":
            assert_like(_special.spacing(ours), numpy.spacing(x))


def test_cube_roots_of_cubes_and_sinc():
    whole = numpy.arange(-200.0, 200)
    for dtype in ("f4", "f8"):
        assert_like(_special.cbrt(fw.asarray(whole**3, dtype=dtype)), whole.astype(dtype))
    assert_like(_special.sinc(fw.asarray(whole / 8)), numpy.sinc(whole / 8), atol=1e-15)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8"])
def test_digits_of_integers(dtype):
    random, limits = numpy.random.default_rng(5), numpy.iinfo(dtype)
    a, b = random.integers(limits.min, limits.max, (2, 200), dtype, endpoint=True)
    a[:3], b[:3] = (0, 0, limits.min), (0, 6, 6)
    for name in ("gcd", "lcm"):
        assert_like(getattr(_special, name)(fw.asarray(a), fw.asarray(b)), getattr(numpy, name)(a, b))
    assert_like(_special.bitwise_count(fw.asarray(a)), numpy.bitwise_count(a))
