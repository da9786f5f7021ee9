"""Quantiles, histograms, covariances and the reductions that skip NaN, against NumPy's."""

import fusewire as fw
import fusewire.numpy as fnp
import numpy
import pytest
from like_numpy import assert_like, generators, sample

METHODS = [
    *("inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf", "hazen"),
    *("weibull", "linear", "median_unbiased", "normal_unbiased", "lower", "higher", "midpoint", "nearest"),
]
NAN, INF = numpy.nan, numpy.inf
CLOSE = {"rtol": 1e-12, "atol": 1e-13}


def with_nans(random, shape, dtype="f8"):
    """Its first row is all NaN, and its last has none."""
    x = sample(random, shape, dtype)
    x[:-1][random.random(x[:-1].shape) < 0.3] = x[0] = NAN
    return x


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "u1", "i8", "?", "c16"])
def test_median(agree, request, dtype):
    for random in generators(request):
        x = sample(random, (5, 6, 7), dtype)
        agree("median", x)
        agree("median", x, 2)
        agree("median", x, (1, 0), keepdims=True)


def test_median_of_special_values_and_of_nothing(agree, request):
    for random in generators(request):
        for name in ("median", "nanmedian"):
            agree(name, with_nans(random, (6, 10), "f4"), 1)
    agree("median", numpy.array([[INF, 1, INF, INF], [-INF, -INF, INF, INF]], "f4"), 1)
    agree("median", numpy.zeros((2, 0), "f4"), 1)
    agree("median", numpy.zeros(0, int))
    agree("median", 3)
    agree("median", numpy.ones(3), 1)
    agree("median", numpy.ones((2, 3)), 0, numpy.zeros(3))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_long_rows(agree, request, dtype):
    for random in generators(request):
        x = (random.standard_cauchy((3, 70_001)).clip(-300, 300) * [[100], [1], [0]]).astype(dtype)
        agree("median", x)
        agree("quantile", x, [0, 0.001, 0.5, 1, 0.3], 1, method="lower")
        if dtype != "i2":
            x[0, 77], x[1, 5] = NAN, -NAN
            agree("median", x, 1)
            agree("nanmedian", x, 1)


@pytest.mark.parametrize("method", METHODS)
def test_quantile_methods(agree, request, method):
    for random in generators(request):
        q = numpy.concatenate([numpy.arange(17) / 16, random.random(3)])
        agree("quantile", random.normal(size=(5, 8)), q, 1, method=method, **CLOSE)
        agree("nanpercentile", with_nans(random, (5, 8)), q * 100, 1, method=method, **CLOSE)


def test_quantile_types_and_errors(agree, request):
    for random in generators(request):
        x, integers = sample(random, (5, 6), "f4"), sample(random, 9, "i4")
        agree("percentile", x, 30, rtol=1e-6, atol=1e-6)
        agree("quantile", x, [[0.25], [0.5]], 0, keepdims=True)
        agree("quantile", integers, 0.3, **CLOSE)
        agree("quantile", integers, [0, 1])
        agree("percentile", integers, 40, method="nearest")
        agree("quantile", with_nans(random, (5, 6)), 0.25, 1)
        for q in (1.5, [0.5, -0.1], NAN):
            agree("quantile", x, q)
        agree("quantile", x, 0.5, method="best")
        agree("quantile", x + 1j, 0.5)
        agree("quantile", x > 0, 0.5)
        agree("quantile", x[:0], 0.5)


def test_weighted_quantiles(agree, request):
    for random in generators(request):
        x, weights, q = with_nans(random, (5, 6)), numpy.array([0, 1, 3, 2, 0, 2]), [0, 0.25, 0.6, 1]
        for name in ("quantile", "nanquantile"):
            agree(name, x[-2:], q, 1, method="inverted_cdf", weights=random.integers(1, 4, (2, 6)))
        agree("quantile", x[-1], q, method="inverted_cdf", weights=weights)
        agree("quantile", x[-1], q, method="inverted_cdf", weights=weights * 0)
        agree("quantile", x[-1], q, weights=weights)


@pytest.mark.parametrize(
    ("shape", "kth", "axis"), [((1300,), 17, 0), ((9, 150), [-1, 3], 0), ((4, 6), 2, None)]
)
def test_partition(request, device, shape, kth, axis):
    for random in generators(request):
        x = with_nans(random, shape, "f4")
        ours, along = fw.asarray(x, device=device), axis or 0
        x = x.ravel() if axis is None else x
        moved, order = (numpy.asarray(move(ours, kth, axis)) for move in (fnp.partition, fnp.argpartition))
        assert_like(fw.asarray(moved), numpy.take_along_axis(x, order, along))
        assert (numpy.arange(len(x)) == numpy.sort(order, along).T).all()
        for k in numpy.atleast_1d(kth) % len(x):
            for part in (slice(k), slice(k, k + 1), slice(k + 1, None)):
                numpy.testing.assert_array_equal(numpy.sort(moved[part], 0), numpy.sort(x, 0)[part])


def test_partition_of_long_rows():
    x = with_nans(numpy.random.default_rng(2), (3, 70_000)) * [[1], [-1], [1]]
    moved, in_order = numpy.asarray(fnp.partition(x, 30_000)), numpy.sort(x)
    for part in (slice(30_000), slice(30_000, 30_001), slice(30_001, None)):
        numpy.testing.assert_array_equal(numpy.sort(moved[:, part]), in_order[:, part])


def test_bad_partitions(agree):
    for kth in (3, -4, 1.0, [[1]]):
        agree("partition", numpy.ones(3), kth)


def test_smallest_and_largest(request):
    for random in generators(request):
        x = sample(random, (3, 200), "i4")
        for find, keys in ((fw.smallest, x), (fw.largest, -x)):
            wanted = numpy.argsort(keys, stable=True)[:, :12]
            assert_like(tuple(find(fw.asarray(x), 12)), (numpy.take_along_axis(x, wanted, 1), wanted))
    assert fw.smallest(fw.ones(3), 0).values.shape == (0,)
    with pytest.raises(ValueError, match="4 elements"):
        fw.smallest(fw.ones(3), 4)


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "mean", "var", "std", "cumsum", "cumprod"])
def test_nan_reductions(agree, request, name):
    for random in generators(request):
        agree(f"nan{name}", with_nans(random, (5, 6)), 1, **CLOSE)
        agree(f"nan{name}", with_nans(random, (5, 6)), **CLOSE)
        agree(f"nan{name}", sample(random, 6, "i4"), **CLOSE)


def test_nan_reductions_options(agree, request):
    for random in generators(request):
        x, mask = with_nans(random, (5, 6)), random.random(6) < 0.7
        agree("nanvar", x, 1, ddof=2, keepdims=True, where=mask, **CLOSE)
        agree("nanstd", x + 1j * x[::-1], 0, correction=1, **CLOSE)
        agree("nanvar", x, 1, ddof=1, mean=sample(random, (5, 1)), **CLOSE)
        agree("nanstd", x, mean=0.5, **CLOSE)
        agree("nanmax", x, 1, initial=0.5, where=mask)
        agree("nanmean", x, dtype=int)
        for name in ("nanargmin", "nanargmax"):
            agree(name, x, 0)
            agree(name, x, 1)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "?"])
def test_small_variances_and_running_sums(agree, request, dtype):
    for random in generators(request):
        x = sample(random, (2, 1030, 3), dtype)
        tolerance = 1e-4 if dtype == "f4" else 1e-12
        for axis in (None, 1):
            agree(lambda np, x, axis=axis: x.cumsum(axis), x)
            agree(lambda np, x, axis=axis: x.std(axis, ddof=1, keepdims=True), x, rtol=tolerance)
    before = fw.stats()["launches"]
    fw.eval([work(fw.asarray(x)) for work in (fw.var, fnp.median, fw.Array.cumsum)])
    assert fw.stats()["launches"] == before


@pytest.mark.parametrize("dtype", ["f8", "f4", "i4", "u1"])
def test_histogram(agree, request, dtype):
    for random in generators(request):
        x = (random.integers(0, 101, (20, 30)) / (10 if dtype[0] == "f" else 1)).astype(dtype)
        # Many elements lie on an edge, or a rounding from one.
        agree("histogram", x, 50)
        agree("histogram", x, 30, (1, 7))
        agree("histogram", x, [0, 0.3, 0.3, 4, 9], weights=sample(random, x.shape))


def test_histogram_options_and_errors(agree, request):
    for random in generators(request):
        x = random.normal(size=200)
        agree("histogram", x, 7, density=True, **CLOSE)
        agree("histogram", x, 7, weights=sample(random, 200, "i8"))
        agree("histogram", numpy.append(x, [NAN, INF, -INF]), [-INF, 0, 1, INF])
        agree("histogram", x, 7, weights=x > 0)
        agree("histogram", x * 0 + 2, 7)
        agree("histogram", x[:0], 7)
        for rule in ("auto", "doane", "fd", "rice", "scott", "sqrt", "sturges", "none"):
            agree("histogram_bin_edges", x, rule, **CLOSE)
        agree("histogram", x, "auto", (-1, 1), **CLOSE)
        for bins, ends in (
            (0, None),
            (2.5, None),
            ([1, 0], None),
            (3, (1, 0)),
            (3, (0, INF)),
            (9, (1, 1 + 4e-16)),
        ):
            agree("histogram", x, bins, ends)
        agree("histogram", numpy.append(x, NAN))
        agree("histogram", x, weights=x[1:])
    assert_like(fnp.histogram_bin_edges(x, "stone"), numpy.histogram_bin_edges(x, "stone"), **CLOSE)


def test_histograms_of_points(agree, request):
    for random in generators(request):
        points, weights = random.integers(0, 21, (300, 3)) / 10, sample(random, 300) + 4
        x, y, _ = points.T
        agree("histogram2d", x, y, 5)
        agree("histogram2d", x, y, [5, [0, 0.5, 2]], [(0, 1), None], True, weights, **CLOSE)
        agree("histogram2d", x, y, [0, 1, 1.5])
        agree("histogramdd", points, (5, 6, 7))
        agree("histogramdd", points, (5, 6))
        agree("histogram2d", x, y[1:])


def test_bincount_and_digitize(agree, request):
    for random in generators(request):
        x, edges = sample(random, 40, "u2"), numpy.array([-1, 0.5, 0.5, 2])
        agree("bincount", x)
        agree("bincount", x.astype(int), sample(random, 40, "f4"), 20)
        agree("bincount", x[:0], minlength=3)
        for bad in (x - 1.0, -x.astype(int), x.reshape(2, 20)):
            agree("bincount", bad)
        for bins in (edges, edges[::-1], edges[[0, 3, 1]]):
            for right in (False, True):
                agree("digitize", with_nans(random, (5, 6)), bins, right)


def test_averages_and_covariances(agree, request):
    for random in generators(request):
        x, y, weights = sample(random, (5, 9)), sample(random, 9, "i4"), random.integers(1, 4, 9)
        agree("ptp", x, 1)
        agree("average", x, 0, returned=True, **CLOSE)
        agree("average", x, 1, weights, True, **CLOSE)
        agree("average", y, weights=weights, **CLOSE)
        for bad in (weights, x * 0):
            agree("average", x, weights=bad)
        agree("cov", x, **CLOSE)
        agree("cov", y, **CLOSE)
        agree("cov", x.T, y, False, True, **CLOSE)
        agree("cov", x, None, True, False, 2, weights, weights / 3, **CLOSE)
        agree("cov", x, fweights=-weights)
        agree("corrcoef", x[0], y, **CLOSE)
        agree("corrcoef", sample(random, (5, 9), "c16"), **CLOSE)


def test_a_saved_function_runs_at_other_sizes(tmp_path):
    def summary(np, x):
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1, "reflect"), 3, axis=1)
        ranks = np.median(windows, -1), np.percentile(x, 30, 0), np.partition(x, 1)[:, 1]
        return *ranks, np.gradient(x, axis=0), np.histogram(x, 5)[0], np.nanstd(x), np.cov(x)

    random = numpy.random.default_rng(6)
    fw.save(tmp_path / "summary.fwm", {"summary": (lambda x: summary(fnp, x), fw.ones((6, 7)))})
    x = random.normal(size=(9, 11))
    assert_like(fw.load(tmp_path / "summary.fwm").summary(x), summary(numpy, x), **CLOSE)


def test_under_jit_nothing_is_traced_again():

    def summary(np, x, q, top):
        counts, edges = np.histogram(x, 6, (0, top))
        ranks = np.median(x), np.percentile(x, [q, 50]), np.nanquantile(x, q / 100), np.partition(x, 3)[3]
        return *ranks, counts, edges, np.histogram(x)[0], np.nanstd(x), np.bincount(x > 1), np.cov(x)

    jitted = fw.jit(lambda *given: summary(fnp, *given))
    for seed, (q, top) in enumerate([(10.0, 3.0), (35.0, 2.5)]):
        x, traces = abs(sample(numpy.random.default_rng(seed), 50)), fw.stats()["plans"]
        assert_like(jitted(fw.asarray(x), q, top), summary(numpy, x, q, top), **CLOSE)
    assert fw.stats()["plans"] == traces
