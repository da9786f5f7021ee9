"""`fusewire.numpy.random`. The statistical tests are seeded, and a right distribution fails each once in 10,000 seeds."""

import copy
import inspect
import pickle
import threading

import fusewire as fw
import fusewire.numpy as np
import numpy
import pytest
from checks import Counted
from scipy import stats
from traces import counting

N = 20_000
RARELY = 1e-4

CONTINUOUS = [
    ("random", (), stats.uniform()),
    ("uniform", (-2, 5), stats.uniform(-2, 7)),
    ("normal", (3, 2), stats.norm(3, 2)),
    ("exponential", (3,), stats.expon(0, 3)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("rayleigh", (2,), stats.rayleigh(0, 2)),
    ("standard_cauchy", (), stats.cauchy()),
    ("lognormal", (1, 0.5), stats.lognorm(0.5, 0, numpy.e)),
    ("weibull", (0.6,), stats.weibull_min(0.6)),
    ("pareto", (2.5,), stats.lomax(2.5)),
    ("power", (3,), stats.powerlaw(3)),
    ("triangular", (1, 2, 5), stats.triang(0.25, 1, 4)),
    ("triangular", (1, 1, 5), stats.triang(0, 1, 4)),
    *(("wald", (mean, 2), stats.invgauss(mean / 2, 0, 2)) for mean in (0.01, 3, 1e9)),
    *(("vonmises", (0, kappa), stats.vonmises(kappa)) for kappa in (1e-9, 2, 1e12)),
    *(("gamma", (k, 2), stats.gamma(k, 0, 2)) for k in (0.02, 0.999, 1, 7.5)),
    ("standard_gamma", (1e18,), stats.norm(1e18, 1e9)),
    *(("beta", pair, stats.beta(*pair)) for pair in ((0.02, 3), (0.5, 0.5), (2, 5), (1e5, 3e5))),
    ("chisquare", (3,), stats.chi2(3)),
    *(("noncentral_chisquare", pair, stats.ncx2(*pair)) for pair in ((0.5, 2), (4, 90))),
    ("f", (3, 8), stats.f(3, 8)),
    ("noncentral_f", (3, 8, 2), stats.ncf(3, 8, 2)),
    *(("standard_t", (df,), stats.t(df)) for df in (0.5, 30)),
    ("poisson", (1e18,), stats.norm(1e18, 1e9)),
    ("binomial", (10**18, 0.9), stats.norm(9e17, 3e8)),
    ("geometric", (1e-15,), stats.expon(0, 1e15)),
]
DISCRETE = [
    ("integers", (-3, 40), stats.randint(-3, 40)),
    *(("poisson", (mean,), stats.poisson(mean)) for mean in (0.05, 9.9, 10, 1e4)),
    *(("binomial", pair, stats.binom(*pair)) for pair in ((5, 0.8), (21, 0.5), (1000, 0.011), (10**6, 0.6))),
    ("binomial", (10**18, 2e-17), stats.poisson(20)),
    *(("negative_binomial", pair, stats.nbinom(*pair)) for pair in ((0.5, 0.3), (40, 0.5))),
    ("geometric", (0.2,), stats.geom(0.2)),
    ("logseries", (0.9,), stats.logser(0.9)),
    ("zipf", (2.5,), stats.zipf(2.5)),
    *(
        ("hypergeometric", (good, bad, taken), stats.hypergeom(good + bad, good, taken))
        for good, bad, taken in ((1, 1, 1), (2, 90, 3), (30, 20, 41), (500, 700, 400))
    ),
]


def label(case):
    return f"{case[0]}{case[1]}"


def assert_even(counts, expected=None):
    assert stats.chisquare(counts, expected).pvalue > RARELY


@pytest.mark.parametrize("case", CONTINUOUS, ids=label)
def test_continuous(case, device):
    name, parameters, law = case
    with fw.default_device(device):
        drawn = numpy.asarray(getattr(np.random.default_rng(1), name)(*parameters, size=N))
    assert drawn.dtype == getattr(numpy.random.default_rng(), name)(*parameters, size=1).dtype
    assert stats.kstest(drawn, law.cdf).pvalue > RARELY


@pytest.mark.parametrize("case", DISCRETE, ids=label)
def test_discrete(case, device):
    name, parameters, law = case
    with fw.default_device(device):
        drawn = numpy.asarray(getattr(np.random.default_rng(2), name)(*parameters, size=N))
    assert drawn.dtype == numpy.int64 and law.support()[0] <= drawn.min() and drawn.max() <= law.support()[1]
    ends = numpy.unique(law.ppf([0.001, 0.01, *numpy.linspace(0.05, 0.95, 19), 0.99, 0.999]))
    ends = ends[law.sf(ends) * N > 5]
    counts = numpy.bincount(numpy.searchsorted(ends, drawn), minlength=len(ends) + 1)
    assert_even(counts, N * numpy.diff([0, *law.cdf(ends), 1]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tails_and_independence(dtype):
    rng, n = np.random.default_rng(3), 10**6
    draws = [
        (rng.standard_normal(n, dtype), stats.norm()),
        (rng.standard_exponential(n, dtype), stats.expon()),
        (rng.standard_gamma(1.5, n, dtype), stats.gamma(1.5)),
    ]
    shares = numpy.array([0, 2e-5, 2e-4, 2e-3, 0.5, 1 - 2e-3, 1 - 2e-4, 1 - 2e-5, 1])
    for drawn, law in draws:
        x = numpy.asarray(drawn)
        assert x.dtype == dtype and abs(numpy.corrcoef(x[1:], x[:-1])[0, 1]) < 4e-3
        assert_even(numpy.histogram(x, law.ppf(shares))[0], n * numpy.diff(shares))


def test_parameters_at_the_ends_of_their_ranges():
    rng = np.random.default_rng(4)
    assert rng.gamma(0) == rng.weibull(0) == rng.poisson(0) == rng.binomial(9, 0) == rng.binomial(0, 0.5) == 0
    assert rng.geometric(1) == rng.logseries(0) == rng.zipf(1e6) == rng.normal(1, 0) == 1
    assert rng.binomial(2**62 + 1, 1) == 2**62 + 1 and rng.negative_binomial(3, 1) == 0
    assert rng.hypergeometric([0, 4, 4, 0], [5, 0, 3, 0], [2, 3, 7, 0]).tolist() == [0, 3, 4, 0]
    assert numpy.isnan([rng.gamma(np.nan), rng.normal(0, np.nan), rng.vonmises(0, np.nan)]).all()
    assert abs(rng.beta(1e-200, 3e-200, N).mean() - 0.25) < 0.02
    assert rng.dirichlet([0, 0]).tolist() == [0, 0]
    assert rng.dirichlet([1e-9, 0, 1e-9], 50).sum(1).tolist() == [1] * 50
    assert rng.integers(2**64 - 2, 2**64, 50, np.uint64).min() == 2**64 - 2
    assert set(rng.integers(0, 2, 50, bool).tolist()) == {False, True}


def test_distributions_of_vectors():
    rng = np.random.default_rng(5)
    cov = [[4, 1, 5], [1, 1, 2], [5, 2, 7]]
    points = numpy.asarray(rng.multivariate_normal([1, 2, 3], cov, N))
    assert numpy.allclose(points.mean(0), [1, 2, 3], atol=0.1)
    assert numpy.allclose(numpy.cov(points.T), cov, rtol=0.06)
    points = numpy.asarray(rng.multivariate_normal([0, 0], [[4, 1], [1, 1]], N, method="cholesky"))
    assert numpy.allclose(numpy.cov(points.T), [[4, 1], [1, 1]], rtol=0.06)
    with pytest.warns(RuntimeWarning, match="semidefinite"):
        rng.multivariate_normal([0, 0], [[1, 2], [2, 1]])
    shares = numpy.asarray(rng.dirichlet([0.3, 2, 5], N))
    assert stats.kstest(shares[:, 0], stats.beta(0.3, 7).cdf).pvalue > RARELY
    p = numpy.array([0.1, 0, 0.3, 0.2, 0.4])
    counts = numpy.asarray(rng.multinomial(100, p, 2000))
    assert (counts.sum(1) == 100).all() and not counts[:, 1].any()
    assert_even(counts.sum(0)[p > 0], 200_000 * p[p > 0])
    assert numpy.allclose(numpy.cov(counts.T), 100 * (numpy.diag(p) - numpy.outer(p, p)), atol=3)


def test_choices_and_orders():
    rng, p = np.random.default_rng(6), numpy.array([0.5, 0, 0.2, 0.3])
    counts = numpy.bincount(rng.choice(4, N, p=p))
    assert counts[1] == 0
    assert_even(counts[p > 0], N * p[p > 0])
    pairs = numpy.array([rng.choice(4, 2, replace=False, p=p).tolist() for _ in range(2000)])
    wanted = {4 * a + b: p[a] * p[b] / (1 - p[a]) for a in (0, 2, 3) for b in (0, 2, 3) if a != b}
    assert_even(numpy.bincount(pairs @ [4, 1])[list(wanted)], 2000 * numpy.array(list(wanted.values())))
    rows = numpy.asarray(rng.permuted(np.tile(np.arange(4), (N, 1)), axis=1))
    _, orders = numpy.unique(rows, axis=0, return_counts=True)
    assert len(orders) == 24
    assert_even(orders)
    assert len(set(rng.choice(10**15, 500, replace=False).tolist())) == 500
    assert rng.choice(["a", "b"], p=[0, 1]) == "b" and sorted(rng.permutation(["b", "a"])) == ["a", "b"]
    for items in (list(range(30)), numpy.arange(30), np.arange(30), np.arange(60).reshape(30, 2)[:, 0]):
        before = numpy.array(items).tolist()
        rng.shuffle(items)
        assert sorted(after := numpy.array(items).tolist()) == before != after


CALLS = [
    *("random()", "random(())", "random((2, 0))", "random(3, 'f4')", "random(out=zeros((2, 3)))"),
    *("random(2, int)", "random(-1)", "random(2.0)", "random(2, out=zeros(3))", "random(out=zeros(3, 'f4'))"),
    *("normal()", "normal([0, 1], [[1], [2]])", "normal(zeros(3, 'f4'), 1, (2, 3))", "normal(size=())"),
    *("normal(zeros(3), 1, 2)", "normal(zeros((2, 1)), 1, 1)", "normal(0, -1)", "normal(0, [1, -1])"),
    *("uniform(1, 0)", "uniform(0, inf)", "uniform([0, 1], 5)", "gamma(2, [1, 2])", "gamma([1, 2], 1, 3)"),
    *("gamma(-1)", "gamma(-1, 1, 10**6)", "gamma(1, -1)", "beta(0, 1)", "chisquare(0)", "standard_t([1, 0])"),
    *("poisson()", "poisson([[1, 20]])", "poisson(-1)", "poisson(1e19)", "poisson(inf - inf)", "zipf(1)"),
    *("binomial([3, 4], 0.5, (3, 2))", "binomial(-1, 0.5)", "binomial(3, 1.1)", "geometric(0)", "f(1, 0)"),
    *("hypergeometric(2, 2, 5)", "triangular(0, 2, 1)", "triangular(1, 1, 1)", "noncentral_f(1, [2, 3], 1)"),
    *("integers(5)", "integers(1e3)", "integers(5, dtype='u1')", "integers(5, dtype=int)", "integers(0)"),
    *("integers([1, 2], [[5], [9]])", "integers(0, [1, 0])", "integers(256, size=2, dtype='u1')"),
    *("integers(257, dtype='u1')", "integers(-1, 3, dtype='u1')", "integers(3, dtype=float)"),
    *("integers(3, 3, endpoint=True)", "integers(0, 0, 0)", "integers(0, [9, 300], dtype='u1')"),
    *("choice(5)", "choice([1.5, 2])", "choice(5, (2, 2), False)", "choice(zeros((3, 4)), 2, axis=1)"),
    *("choice(zeros((3, 4)))", "choice(0)", "choice([], 0)", "choice(2.5)", "choice(3, 4, False)"),
    *(
        "choice(2, p=[0.5, 0.6])",
        "choice(2, p=[-1, 2])",
        "choice(3, p=[0.5, 0.5])",
        "choice(2, 3, p=[0.5, 0.5])",
    ),
    *("choice(3, 2, False, [1, 0, 0])", "permutation(4)", "permutation(0)", "permutation(zeros((2, 3)), 1)"),
    *("permutation(1.5)", "permuted(zeros((2, 3)))", "shuffle((1, 2))", "dirichlet([1, 2], (3, 4))"),
    *("dirichlet([1, -2])", "multinomial([[3], [4]], [[1, 0], [0.5, 0.5]])", "multinomial(3, [1])"),
    *("multinomial(3, [0.7, 0.7, 0])", "multinomial(-1, [1])", "multivariate_normal([0], [[1]], (2, 3))"),
    *(
        "multivariate_normal([0, 0], [[1]])",
        "multivariate_normal([0], [[-1]], check_valid='raise')",
        "bytes(3)",
    ),
]
OLDER_CALLS = [
    *("rand()", "rand(2, 3)", "randn(2)", "randint(5)", "randint(5, dtype='i2')", "randint(1, 5, (2, 1))"),
    *("uniform(1, 0)", "choice(zeros((2, 2)))", "sample(2)", "seed(-1)", "seed(2**32)", "seed([1, 2])"),
]


def outcome(library, source, call):
    try:
        result = eval(f"source.{call}", {"source": source, "zeros": library.zeros, "inf": numpy.inf})
    except (IndexError, OverflowError, TypeError, ValueError) as error:
        return next(kind for kind in (ValueError, TypeError, OverflowError) if isinstance(error, kind))
    return (result.dtype, result.shape) if hasattr(result, "dtype") else type(result)


@pytest.mark.parametrize("call", CALLS)
def test_types_shapes_and_errors_are_numpys(call):
    assert outcome(np, np.random.default_rng(0), call) == outcome(numpy, numpy.random.default_rng(0), call)


@pytest.mark.parametrize("call", OLDER_CALLS)
def test_the_older_functions_are_numpys(call):
    assert outcome(np, np.random, call) == outcome(numpy, numpy.random, call)


def test_names_and_signatures_are_numpys():
    assert [name for name in numpy.random.__all__ if not hasattr(np.random, name)] == []
    theirs, ours = numpy.random.default_rng(), np.random.default_rng()
    names = [name for name in dir(theirs) if not name.startswith("_") and callable(getattr(theirs, name))]
    for name in set(names) - {"multivariate_hypergeometric"}:
        own, wanted = (list(inspect.signature(getattr(rng, name)).parameters) for rng in (ours, theirs))
        assert own == wanted, name


def mixture(rng, scale=2.0):
    return [
        rng.normal(1, scale, 5) + rng.random(),
        rng.integers(-9, 9, (2, 3)) + rng.integers(100),
        rng.gamma(scale, size=700),
        rng.poisson(np.asarray([1, 50]) * scale) + rng.binomial(40, 1 / scale),
        rng.permutation(6),
        rng.choice(3, 4, p=[0.2, 0.3, 0.5]),
    ]


def listed(arrays):
    return [x.tolist() for x in arrays]


def test_a_stream_does_not_depend_on_how_it_is_computed():
    wanted = listed(mixture(np.random.default_rng(7)))
    with fw.deferred():
        assert listed(mixture(np.random.default_rng(7))) == wanted
    whole, rng = np.random.default_rng(7).normal(size=70_000).tolist(), np.random.default_rng(7)
    pieces = [
        [rng.normal()] if size is None else rng.normal(size=size).tolist() for size in [None, 3, 600] * 20
    ]
    assert (joined := [x for piece in pieces for x in piece]) == whole[: len(joined)]
    assert whole[:9] == fw.Random(7).normal(9).tolist()


@pytest.mark.parametrize("ends", [(-5, 7), (-(2**63), 2**62), (-(2**63), 2**63 - 1)])
def test_single_integers_are_those_of_an_array(ends):
    one, many = np.random.RandomState(7), np.random.RandomState(7)
    assert [one.random_integers(*ends) for _ in range(50)] == many.random_integers(*ends, 50).tolist()


def assert_same_on(device, function):
    with fw.default_device(device):
        drawn = function(np.random.default_rng(7))
    for own, wanted in zip(drawn, function(np.random.default_rng(7)), strict=True):
        assert own.device == device
        numpy.testing.assert_allclose(own, wanted, rtol=1e-12)


def test_a_stream_is_the_same_on_any_device(device):
    assert_same_on(device, mixture)


def test_a_stream_is_the_same_on_a_gpu(gpu):
    assert_same_on(gpu, lambda rng: [rng.random() + rng.uniform(size=5) + rng.integers(9, size=5)])


def test_a_generator_advances_under_jit():
    captured, passed, plain = (np.random.default_rng(8) for _ in range(3))
    closure, closure_traces = counting(lambda scale: mixture(captured, scale))
    function, traces = counting(mixture)
    for call in range(4):
        with Counted() as counted:
            drawn = listed(closure(2.0 + call)), listed(function(passed, 2.0 + call))
        assert call == 0 or counted.compiles == 0
        assert drawn[0] == drawn[1] == listed(mixture(plain, 2.0 + call))
    assert len(closure_traces) == len(traces) == 1 and captured.random() == passed.random() == plain.random()


def test_the_older_functions_under_jit():
    def step(x):
        np.random.shuffle(x)
        return x * np.random.rand() + np.random.randn(4).astype("f4"), np.random.randint(1000)

    jitted, traces = counting(step)
    runs = []
    for function in (step, jitted):
        np.random.seed(9)
        x = np.arange(4, dtype="f4")
        runs.append([(y.dtype, y.tolist(), type(k), k) for y, k in (function(x) for _ in range(4))])
    assert runs[0] == runs[1] and len(traces) == 1


@pytest.mark.parametrize("number", [int, numpy.int32])
def test_integer_parameters_under_jit(number):
    def draw(rng, n):
        return [rng.integers(n), rng.binomial(n, 0.5, 2), rng.choice(n, 2)]

    (jitted, traces), ours, plain = counting(draw), np.random.default_rng(1), np.random.default_rng(1)
    assert all(listed(jitted(ours, number(n))) == listed(draw(plain, number(n))) for n in (3, 50, 7))
    assert len(traces) == 1


def test_seeds_and_looks_under_jit():
    seeded, traces = counting(lambda seed: np.random.default_rng(seed).random(3))
    assert all(seeded(seed).tolist() == np.random.default_rng(seed).random(3).tolist() for seed in range(3))
    unseeded = fw.jit(lambda: np.random.default_rng().random(3))
    assert len(traces) == 1 and unseeded().tolist() != unseeded().tolist()
    toss, rng, plain = (
        fw.jit(lambda rng: "heads" if rng.random() < 0.5 else "tails"),
        *map(np.random.default_rng, (1, 1)),
    )
    assert [toss(rng) for _ in range(20)] == [toss.__wrapped__(plain) for _ in range(20)]


def test_what_is_traced_once_cannot_advance_a_generator(tmp_path):
    rng, x = np.random.default_rng(10), np.zeros(3)
    with pytest.raises(TypeError, match="the same numbers each time"):
        fw.iterate(3, x, lambda _, x: x + rng.normal(size=3))
    with pytest.raises(TypeError, match="changes state"):
        fw.save(tmp_path / "a.fwm", {"f": (lambda x: x + rng.normal(size=3), x)})

    def noisy(x, seed):
        rng = np.random.default_rng(seed)
        return x + rng.gamma(2, size=x.shape) + rng.random()

    fw.save(tmp_path / "b.fwm", {"f": (noisy, x, 1)})
    assert fw.load(tmp_path / "b.fwm").f(np.ones(5), 7).tolist() == noisy(np.ones(5), 7).tolist()


def test_state():
    rng = np.random.default_rng([1, 2])
    rng.random(5)
    saved, twins = rng.bit_generator.state, [copy.deepcopy(rng), pickle.loads(pickle.dumps(rng))]
    wanted = rng.random()
    rng.bit_generator.state = saved
    assert [each.random() for each in (rng, *twins)] == [wanted] * 3
    others = [
        *rng.spawn(2),
        *rng.spawn(1),
        np.random.Generator(np.random.PCG64(1)),
        np.random.default_rng(2**70),
    ]
    assert len({each.random() for each in others}) == 5 and np.random.default_rng(rng) is rng
    saved, wanted = np.random.get_state(), np.random.rand()
    np.random.set_state(saved)
    assert np.random.rand() == wanted
    with pytest.raises(ValueError, match="not NumPy's"):
        np.random.set_state(numpy.random.get_state())


def test_a_draw_that_fails_takes_nothing():
    rng = np.random.default_rng(13)
    for draw in (lambda: rng.gamma(-1), lambda: rng.poisson([1, -1]), lambda: rng.random((2**40, 2**40))):
        with pytest.raises(ValueError):
            draw()
    assert rng.random() == np.random.default_rng(13).random()


def test_small_draws_share_launches():
    rng = np.random.default_rng(11)
    with Counted() as counted:
        for step in range(2000):
            rng.random(), rng.normal(step, 1, 3), rng.integers(step + 1), rng.poisson(4)
    assert counted.launches < 100


def test_threads_get_different_numbers():
    rng, drawn = np.random.default_rng(12), []
    threads = [
        threading.Thread(target=lambda: drawn.extend([rng.random() for _ in range(9000)])) for _ in range(3)
    ]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert sorted(drawn) == sorted(np.random.default_rng(12).random(27_000).tolist())
