"""Sampled functions, padding, windows, sets, polynomials and bits, against NumPy's."""

import fusewire as fw
import fusewire.numpy as fnp
import numpy
import pytest
from like_numpy import assert_like, generators, sample

NAN, INF = numpy.nan, numpy.inf
CLOSE = {"rtol": 1e-11, "atol": 1e-12}
WINDOWS = "lib.stride_tricks.sliding_window_view"


def test_interp(agree, request):
    for random in generators(request):
        points, values = numpy.sort(sample(random, 12)), random.normal(size=12)
        x = numpy.concatenate([points, random.normal(size=30) * 2, [NAN, INF, -INF]])
        agree("interp", x, points, values, **CLOSE)
        agree("interp", x, numpy.linspace(-3, 3, 12), values, -7, 7, **CLOSE)
        agree("interp", x[:-3], random.normal(size=12), values * 1j + 1, period=2.5, **CLOSE)
        agree("interp", numpy.append(random.normal(size=9000), x), numpy.sort(x[:-3]), x[:-3] ** 2, **CLOSE)
        agree("interp", 0.3, [0, 1], [2, 4], **CLOSE)
        agree("interp", x, [0, 1, 2], [1, INF, INF])
        agree("interp", x[:-3], [1], [2])
        agree("interp", x, [], [])
        agree("interp", x, points, values[1:])


@pytest.mark.parametrize("edge_order", [1, 2])
def test_gradient(agree, request, edge_order):
    for random in generators(request):
        x, uneven = sample(random, (5, 6)), numpy.cumsum(random.random(6) + 0.1)
        agree("gradient", x, edge_order=edge_order, **CLOSE)
        agree("gradient", x, 0.3, uneven, edge_order=edge_order, **CLOSE)
        agree(
            "gradient",
            sample(random, 6, "i1"),
            numpy.array([0, 1, 3, 4, 8, 9]),
            edge_order=edge_order,
            **CLOSE,
        )
        agree("gradient", sample(random, (5, 6), "c8"), 2, axis=-2, edge_order=edge_order)
        agree("gradient", x[:edge_order], edge_order=edge_order)
        agree("gradient", x, uneven, axis=0)
        agree("gradient", x, 1, 2, 3)


def test_integrals_differences_and_phases(agree, request):
    for random in generators(request):
        y, x = sample(random, (5, 6)), sample(random, 5)
        agree("trapezoid", y)
        agree("trapezoid", y, x, axis=0)
        agree("trapezoid", y.astype("f4"), dx=0.5)
        agree("trapezoid", y, y[::-1])
        agree("ediff1d", y, [7, 8], 9)
        agree("ediff1d", y.astype(int), 0.5)
        agree("unwrap", y * 3, **CLOSE)
        agree("unwrap", y, 1.5, 0, period=2)
        agree("unwrap", sample(random, 20, "i8"), period=4)


@pytest.mark.parametrize("length", [0, 1, 9])
def test_tapers(agree, length):
    for name in ("bartlett", "blackman", "hamming", "hanning"):
        agree(name, length, **CLOSE)
    agree("kaiser", length, 14, **CLOSE)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {}) for mode in ("constant", "edge", "wrap", "reflect", "symmetric", "minimum", "median")),
        ("constant", {"constant_values": ((1, -2.5), (3, 4))}),
        ("linear_ramp", {"end_values": (5, -4)}),
        ("mean", {"stat_length": 2}),
        ("maximum", {"stat_length": ((1, 9), (2, 3))}),
        ("reflect", {"reflect_type": "odd"}),
        ("symmetric", {"reflect_type": "odd"}),
    ],
)
def test_pad(agree, request, mode, options):
    for random in generators(request):
        agree("pad", sample(random, (5, 6)), 2, mode, **options, **CLOSE)
        agree("pad", sample(random, (1, 3), "i4"), ((2, 0), (8, 4)), mode, **options)


def test_pad_arguments_and_errors(agree):
    def ends(vector, widths, axis, options):
        vector[: widths[0]] = options["value"] + axis

    x = numpy.arange(6.0).reshape(2, 3)
    for widths in ((1, 2), [[1], [2]], numpy.array([1, 2]), {-1: (1, 2)}, -1, 1.5, (1, 2, 3)):
        agree("pad", x, widths)
    agree("pad", x, 1, constant_values=NAN)
    agree("pad", x, 1, ends, value=7)
    agree("pad", x, 1, "mirror")
    agree("pad", x, 1, "edge", constant_values=1)
    agree("pad", x[:0], 1, "edge")
    agree("pad", x[:0], 1)


def test_sliding_windows(agree, request):
    for random in generators(request):
        x = sample(random, (6, 7), "f4")
        agree(WINDOWS, x, (3, 2))
        agree(WINDOWS, x, (2, 3), (1, 1))
        agree(
            lambda np, x: np.lib.stride_tricks.sliding_window_view(x.T[::-1], 3, 0)[::2, 1:, ::-1],
            x,
        )
    for shape in (3, (7, 7), (-1, 1)):
        agree(WINDOWS, x, shape)


def test_as_strided(request):
    for random in generators(request):
        x = sample(random, (6, 7))
        for shape, strides in (((4, 5, 3, 3), (56, 8, 56, 8)), ((3, 2, 4), (16, 0, 80)), ((0, 2), (8, 8))):
            wanted = numpy.lib.stride_tricks.as_strided(x, shape, strides)
            with fw.deferred():
                lazily = fnp.lib.stride_tricks.as_strided(fw.asarray(x) + 0, shape, strides) + 0
            assert_like([fnp.lib.stride_tricks.as_strided(x, shape, strides), lazily], [wanted, wanted])
    with pytest.raises(ValueError, match="pass the end"):
        fnp.lib.stride_tricks.as_strided(x, (7, 7), (56, 8))


@pytest.mark.parametrize("length", [9, 100_000])
def test_sliding_windows_are_read_only_views(length):
    x = fw.zeros(length)
    windows = fnp.lib.stride_tricks.sliding_window_view(x, 3)
    x[2] = 5
    assert windows[:4].tolist() == [[0, 0, 5], [0, 5, 0], [5, 0, 0], [0, 0, 0]]
    assert fw.jit(lambda view: view.sum())(windows) == 15
    with pytest.raises(ValueError, match="read-only"):
        windows[0] = 1


@pytest.mark.parametrize("side", [3, 5])
def test_a_median_filter_stores_no_windows(side):
    def smooth(np, image):
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, side // 2, "reflect"), (side, side))
        return np.median(windows, axis=(2, 3))

    image = numpy.random.default_rng(side).normal(size=(40, 50)).astype("f4")
    image[7, 9] = NAN
    with fw.deferred():
        ours = smooth(fnp, fw.asarray(image))
    before = fw.stats()["launches"]
    assert_like(ours, smooth(numpy, image))
    assert fw.stats()["launches"] - before <= 2


@pytest.mark.parametrize("dtype", ["f8", "i2", "c8"])
def test_unique(agree, request, dtype):
    for random in generators(request):
        x = sample(random, (9, 5), dtype)
        if dtype == "f8":
            x[random.random(x.shape) < 0.2] = NAN
        agree(lambda np, x: np.unique(x), x)
        agree("unique", x, True, True, True)
        agree("unique", x, return_counts=True, equal_nan=False)
        agree("unique", x[:0], True, True, True)


def test_unique_slices(agree, request):
    for random in generators(request):
        x = random.integers(-1, 1, (12, 2, 2))
        agree("unique", x, True, True, True, 0)
        agree("unique", x.T / 2, axis=-1)
        agree("unique", x, axis=3)


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("i1", -128, 128), ("u8", 2**64 - 900, 2**64), ("i8", 0, 2**40)]
)
def test_unique_of_many_integers(dtype, low, high):
    x = numpy.random.default_rng(1).integers(low, high, 70_000, dtype)
    assert_like(fnp.unique(x, True, True, True), numpy.unique(x, True, True, True))


def test_sets_and_keys(agree, request):
    for random in generators(request):
        a, b = sample(random, (4, 5), "i4"), sample(random, 15)
        for name in ("isin", "intersect1d", "union1d", "setdiff1d", "setxor1d"):
            agree(name, a, b * 4)
        agree("intersect1d", a, b * 4, return_indices=True)
        agree("isin", a, [], invert=True)
        agree("lexsort", (b, b > 0, numpy.round(b) % 2))
        agree("lexsort", random.integers(0, 2, (3, 5, 6)), 0)
        agree("lexsort", (b, b[1:]))
        agree("sort_complex", a.astype("i2"))


def test_bits(agree, request):
    for random in generators(request):
        x = random.integers(0, 256, (3, 11), "u1")
        agree("packbits", x > 99)
        agree("packbits", x % 3, 1, "little")
        agree("unpackbits", x, 0)
        for count in (-3, 5, 300):
            agree("unpackbits", x, count=count, bitorder="little")
        agree("packbits", x / 2)


def test_polynomials(agree, request):
    for random in generators(request):
        p, q, x = sample(random, 5) + 3.5, numpy.array([2, 0, -1]), sample(random, 7)
        agree("polyval", p, x)
        agree("polyval", q, 3)
        agree("polyval", random.random(50), x / 4, **CLOSE)
        agree("vander", x, 4)
        agree("vander", q, increasing=True)
        for name in ("polyadd", "polysub", "polymul", "polydiv"):
            agree(name, p, q, **CLOSE)
        agree("polyder", p, 2)
        agree("polyint", q, 2, [1, 2], **CLOSE)
        agree("poly", x, **CLOSE)
        agree("poly", [1j, -1j, 2])
        agree(lambda np, p: np.sort_complex(np.roots(p).round(9)), p, **CLOSE)
        agree(lambda np: np.sort_complex(np.roots([0, 1, -3, 2, 0])), **CLOSE)

        def algebra(np, p, q, x):
            first, second = np.poly1d(p), np.poly1d(q)
            made = (2 - first * second**2 / 4).deriv().integ(k=1) + first(second)
            return made(x), made.c, made.order, made[1], str(second), repr(second)

        agree(algebra, p, q, x, **CLOSE)


def test_polyfit(agree, request):
    for random in generators(request):
        x, y, weights = random.normal(size=20), random.normal(size=(20, 2)), random.random(20) + 0.5
        agree("polyfit", x, y[:, 0], 3, **CLOSE)
        agree("polyfit", x, y, 2, w=weights, cov=True, **CLOSE)
        agree("polyfit", x, y[:, 0], 2, full=True, **CLOSE)
        agree("polyfit", x, y[1:], 2)
        agree("polyfit", x, y, -1)
    with pytest.warns(numpy.exceptions.RankWarning):
        fnp.polyfit([1, 1, 1], [1, 2, 3], 2)


def test_polyfit_of_many_points():
    random = numpy.random.default_rng(4)
    x, y, weights = random.uniform(2, 5, 70_000), random.normal(size=(70_000, 2)), random.random(70_000)
    for given, options in ((y[:, 0] + x, {"full": True}), (y, {"w": weights, "cov": True})):
        assert_like(fnp.polyfit(x, given, 2, **options), numpy.polyfit(x, given, 2, **options), 1e-9, 1e-12)


def test_small_work_that_repeats_takes_each_call_s_numbers():
    def study(np, x, number):
        bits = np.packbits(x > number)
        return (
            *(np.trapezoid(x, dx=number), np.unwrap(x, number, period=number), np.polyval(x[:3], number)),
            *(np.kaiser(5, number), np.hanning(4), np.cov(x, x * x, ddof=number), np.corrcoef(x, x * x)),
            *(np.polyfit(x, x**3, 1), np.unpackbits(bits, count=-2), np.digitize(x, x[:2] * number)),
        )

    random = numpy.random.default_rng(8)
    for number in range(1, 7):
        x = random.normal(size=11) * 4
        assert_like(study(fnp, fw.asarray(x), number), study(numpy, x, number), **CLOSE)


def test_under_jit():
    def study(np, x, step, level):
        slope = np.gradient(np.pad(x, 2, constant_values=level), step)
        fit = np.polyval(np.polyfit(x, x * x, 2), x)
        return (
            np.trapezoid(slope, dx=step),
            np.interp(x, [0, 1], [level, 2]),
            fit,
            np.unique(x),
            np.unwrap(x * 3),
        )

    jitted = fw.jit(lambda *given: study(fnp, *given))
    for seed, numbers in enumerate([(0.5, 1.0), (0.25, 3.0)]):
        x = sample(numpy.random.default_rng(seed), 30)
        assert_like(jitted(fw.asarray(x), *numbers), study(numpy, x, *numbers), **CLOSE)
