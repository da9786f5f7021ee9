"""The linear algebra extension, against NumPy and SciPy, and under scikit-learn."""

import inspect
import pickle

import array_api_strict as strict
import fusewire as fw
import numpy as np
import pytest
import scipy.linalg
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn import decomposition, linear_model, mixture

INEXACT = ["f4", "f8", "c8", "c16"]


def adjoint(a):
    return a.mT.conj()


class Draws:
    """Arrays of one type and batch, whose matrices are well conditioned."""

    def __init__(self, seed, dtype, batch, rows, columns):
        self.random, self.dtype, self.batch = np.random.default_rng(seed), np.dtype(dtype), batch
        self.rows, self.columns = rows, columns

    def __repr__(self):
        return f"{self.dtype} {self.batch} {self.rows} by {self.columns}"

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def array(self, *shape):
        parts = self.random.uniform(-1, 1, (2, *self.batch, *shape))
        return (parts[0] + 1j * parts[1] if self.dtype.kind == "c" else parts[0]).astype(self.dtype)

    def oblong(self):
        u, s, vh = np.linalg.svd(self.array(self.rows, self.columns), full_matrices=False)
        return u * (1 + s / (1 + s))[..., None, :] @ vh

    def square(self):
        return Draws(self.random, self.dtype, self.batch, self.rows, self.rows).oblong()

    def definite(self):
        a = self.square()
        return a @ adjoint(a)

    def sides(self):
        b = self.array(self.rows, self.columns)
        return self.pick(b, b, np.ones(self.rows, self.dtype), np.ones((2, *(1,) * b.ndim), "f4") * b)


def draws():
    sides = st.integers(0, 9) | st.just(35)
    batches = st.sampled_from([(), (), (1,), (0,), (2, 4)])
    return st.builds(Draws, st.integers(0, 99), st.sampled_from(INEXACT), batches, sides, sides)


def vector_norm_arguments(d):
    orders = [2, 1, 0, 3, 0.5] + [np.inf, -np.inf, -1, -2] * (min(*d.batch, d.rows, d.columns) > 0)
    return d.array(d.rows, d.columns), {
        "ord": d.pick(*orders),
        "axis": d.pick(None, 0, -1, (-1, 0)),
        "keepdims": d.pick(False, True),
    }


def matrix_norm_arguments(d):
    orders = ["fro", "nuc", 1, 2, np.inf] + [-1, -2, -np.inf] * (min(d.rows, d.columns) > 0)
    return d.oblong(), {"ord": d.pick(*orders), "keepdims": d.pick(False, True)}


# Functions whose results are unique, each with how to draw its arguments.
UNIQUE = {
    "cholesky": lambda d: (d.definite(), {"upper": d.pick(False, True)}),
    "cross": lambda d: (d.array(3, d.columns), d.array(3, 1), {"axis": -2}),
    "det": lambda d: (d.square() / 2, {}),
    "diagonal": lambda d: (d.oblong(), {"offset": d.pick(0, 1, -2, 40)}),
    "eigvalsh": lambda d: (d.definite(), {}),
    "inv": lambda d: (d.square(), {}),
    "matrix_norm": matrix_norm_arguments,
    "matrix_power": lambda d: (d.square() / 2, d.pick(0, 1, 2, 5, -1, -3), {}),
    "matrix_rank": lambda d: (d.oblong() * (np.arange(d.columns) % 3 > 0), {"rtol": d.pick(None, 1e-3, 2.0)}),
    "outer": lambda d: (d.array(d.rows).ravel(), d.array(d.columns).real.ravel(), {}),
    "pinv": lambda d: (d.oblong(), {"rtol": d.pick(None, 1e-3, np.full(d.batch, 2.0))}),
    "qr": lambda d: (d.oblong(), {"mode": d.pick("reduced", "complete")}),
    "slogdet": lambda d: (d.square(), {}),
    "solve": lambda d: (d.square(), d.sides(), {}),
    "svdvals": lambda d: (d.oblong(), {}),
    "trace": lambda d: (d.oblong(), {"offset": d.pick(0, 1, -2)}),
    "vector_norm": vector_norm_arguments,
}


def call(name, device, *arguments, **keywords):
    def placed(x):
        return fw.asarray(x, device=device) if isinstance(x, np.ndarray) else x

    result = getattr(fw.linalg, name)(*map(placed, arguments), **{k: placed(x) for k, x in keywords.items()})
    members = result if isinstance(result, tuple) else [result]
    assert all(isinstance(x, fw.Array) and x.device == device for x in members)
    return type(result)(*map(np.asarray, result)) if isinstance(result, tuple) else np.asarray(result)


def assert_near(got, wanted, d):
    if isinstance(wanted, tuple):
        assert got._fields == getattr(wanted, "_fields", got._fields)
        for mine, theirs in zip(got, wanted, strict=True):
            assert_near(mine, theirs, d)
        return
    wanted = np.asarray(wanted)
    error = 10 * max(d.rows, d.columns, 1) * np.finfo(d.dtype).eps * np.abs(wanted).max(initial=1)
    np.testing.assert_allclose(got, wanted, rtol=0, atol=error, strict=True)


def identity(like):
    return np.broadcast_to(np.eye(like.shape[-1], dtype=like.dtype), like.shape)


def check_unique(name, d, device):
    *arguments, keywords = UNIQUE[name](d)
    if name == "matrix_rank" and arguments[0].size == 0:
        wanted = np.zeros(d.batch, int)
    elif name == "matrix_power" and arguments[1] == 0:
        wanted = identity(arguments[0])
    else:
        wanted = getattr(np.linalg, name)(*arguments, **keywords)
    assert_near(call(name, device, *arguments, **keywords), wanted, d)


def check_eigh(d, device):
    values, vectors = call("eigh", device, a := d.definite())
    assert_near(values, np.linalg.eigvalsh(a), d)
    assert_near(vectors * values[..., None, :] @ adjoint(vectors), a, d)
    assert_near(adjoint(vectors) @ vectors, identity(a), d)


def check_eig(d, device):
    values, vectors = call("eig", device, a := d.square())
    assert values.dtype == vectors.dtype == np.promote_types(d.dtype, "c8")
    assert_near(a @ vectors, vectors * values[..., None, :], d)
    assert_near(np.linalg.norm(vectors, axis=-2), np.ones_like(values.real), d)
    assert_near(np.sort(abs(call("eigvals", device, a))), np.sort(abs(np.linalg.eigvals(a))), d)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
@pytest.mark.parametrize("side", [129, 140, 164])
def test_the_spectra_of_large_matrices_of_low_rank_are_in_order(side, dtype):
    arrow = np.zeros((side, side), dtype)
    arrow[0] += 1
    arrow[:, 0] += 1
    tiles = np.equal.outer(*[np.arange(side) % 20] * 2).astype(dtype)
    d = Draws(0, dtype, (), side, side)
    for a in (arrow, tiles):
        u, s, vh = call("svd", "cpu", a)
        assert_near(s, np.linalg.svdvals(a), d)
        assert_near(u * s @ vh, a, d)
        assert_near(call("eigh", "cpu", a)[0], np.linalg.eigvalsh(a), d)


def test_nothing_overflows_on_the_way():
    for x, order in [([1e-10] * 10_000, 0.1), ([1e10] * 10_000, -0.1), ([1e-30, 1e30], 0.05)]:
        got = fw.linalg.vector_norm(fw.asarray(x, dtype=fw.float32), ord=order)
        assert float(got) == pytest.approx(np.linalg.norm(x, order), rel=1e-4, abs=0)
    upper, b = np.eye(40, dtype="f4"), np.zeros(40, "f4")
    upper[0, :2], b[0] = (1e-39, 1e20), 1e-39
    wanted = np.eye(40)[0]
    np.testing.assert_allclose(call("solve", "cpu", upper, b), wanted, rtol=1e-6)
    lower = upper[::-1, ::-1].copy()
    np.testing.assert_allclose(
        call("solve_triangular", "cpu", lower, b[::-1].copy(), lower=True), wanted[::-1], rtol=1e-6
    )


def check_svd(d, device):
    a, is_full, steps = d.oblong(), d.pick(False, True), min(d.rows, d.columns)
    u, s, vh = got = call("svd", device, a, full_matrices=is_full)
    assert [x.shape for x in got] == [x.shape for x in np.linalg.svd(a, is_full)]
    assert_near(u[..., :steps] * s[..., None, :] @ vh[..., :steps, :], a, d)
    for products in (adjoint(u) @ u, vh @ adjoint(vh)):
        assert_near(products, identity(products), d)


def check_lu(d, device):
    p, lower, upper = call("lu", device, a := d.oblong())
    assert_near(p @ lower @ upper, a, d)
    if a.size:
        np.testing.assert_array_equal(p, scipy.linalg.lu(a)[0])


def check_lstsq(d, device):
    a, b = d.oblong(), d.array(d.rows, 2)
    x, residuals, rank, values = call("lstsq", device, a, b)
    assert_near(x, np.linalg.pinv(a) @ b, d)
    assert_near(residuals, np.sum(abs(b - a @ x) ** 2, axis=-2), d)
    assert_near(rank, np.full(d.batch, min(d.rows, d.columns)), d)
    assert_near(values, np.linalg.svdvals(a), d)


def check_solve_triangular(d, device):
    lower, is_unit = d.pick(False, True), d.pick(False, True)
    a, b = d.square() / 8 + 2 * np.eye(d.rows, dtype=d.dtype), d.sides()
    part = np.tril(a) if lower else np.triu(a)
    wanted = np.linalg.solve(np.where(np.eye(d.rows) * is_unit, 1, part), b)
    assert_near(call("solve_triangular", device, a, b, lower=lower, unit_diagonal=is_unit), wanted, d)


def check_solve_tridiagonal(d, device):
    a, b = np.triu(np.tril(d.square() + 4 * np.eye(d.rows, dtype=d.dtype), 1), -1), d.sides()
    bands = (np.linalg.diagonal(a, offset=offset) for offset in (-1, 0, 1))
    assert_near(call("solve_tridiagonal", device, *bands, b), np.linalg.solve(a, b), d)


CHECKS = {name: lambda d, device, name=name: check_unique(name, d, device) for name in UNIQUE}
CHECKS |= {
    check.__name__.removeprefix("check_"): check
    for check in (check_eigh, check_eig, check_svd, check_lu, check_lstsq)
    + (check_solve_triangular, check_solve_tridiagonal)
}


@pytest.mark.parametrize("name", CHECKS)
@given(d=draws())
def test_like_numpy(name, device, d):
    CHECKS[name](d, device)


@pytest.mark.parametrize("name", ["cholesky", "qr", "vector_norm"])
def test_on_a_gpu(name, gpu):
    CHECKS[name](Draws(0, "f4", (2,), 5, 2), gpu)


@pytest.mark.parametrize("seed", range(3))
def test_a_large_matrix_with_repeated_singular_values(seed):
    d = Draws(seed, "f8", (), 400, 400)
    u, v = (np.linalg.qr(d.random.normal(size=(400, 400))).Q for _ in range(2))
    a = u * (wanted := np.arange(400.0)[::-1] // 200) @ v
    u, s, vh = call("svd", "cpu", a)
    assert_near(u * s @ vh, a, d)
    assert_near(call("svdvals", "cpu", a), wanted, d)


def test_the_standards_signatures():
    def parameters(function):
        return [
            (each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()
        ]

    with strict.ArrayAPIStrictFlags(api_version=fw.__array_api_version__):
        for name in strict.linalg.__all__:
            assert parameters(getattr(fw.linalg, name)) == parameters(getattr(strict.linalg, name)), name


def test_integers_halves_and_norm():
    host = np.array([[2, 1], [1, 1]])
    a = fw.asarray(host)
    for name, *more in (
        ["inv"],
        ["det"],
        ["matrix_power", 3],
        ["matrix_power", -1],
        ["trace"],
        ["matrix_rank"],
    ):
        wanted = getattr(np.linalg, name)(host, *more)
        np.testing.assert_allclose(np.asarray(getattr(fw.linalg, name)(a, *more)), wanted, 1e-15, strict=True)
    np.testing.assert_array_equal(
        np.asarray(fw.linalg.inv(fw.astype(a, "f2"))), np.linalg.inv(host).astype("f2"), strict=True
    )
    cube = np.arange(24.0).reshape(2, 3, 4)
    for arguments in ([], [1, 1], [None, (2, 0)], [np.inf, (2, 0), True], ["nuc", (0, 1)]):
        got = fw.linalg.norm(fw.asarray(cube), *arguments)
        np.testing.assert_allclose(np.asarray(got), np.linalg.norm(cube, *arguments), 1e-14, strict=True)
    assert pickle.loads(pickle.dumps(fw.linalg.qr(a)))._fields == ("Q", "R")


def test_failures_are_raised_at_the_call():
    ones = fw.ones((2, 2))
    for function, argument, cause in [
        (fw.linalg.inv, ones, "singular"),
        (fw.linalg.cholesky, ones, "not positive definite"),
        (fw.linalg.svd, ones * fw.nan, "NaN"),
        (lambda a: fw.eval(fw.jit(fw.linalg.inv)(a)), ones, "singular"),
    ]:
        with pytest.raises(fw.linalg.LinAlgError, match=cause) as raised:
            function(argument)
        assert isinstance(raised.value, np.linalg.LinAlgError)
    for wrong, cause in [
        (lambda: fw.linalg.inv(fw.ones((2, 3))), "square"),
        (lambda: fw.linalg.qr(ones, mode="raw"), "mode"),
        (lambda: fw.linalg.matrix_norm(ones, ord=3), "order"),
        (lambda: fw.linalg.outer(ones, ones), "two vectors"),
    ]:
        with pytest.raises(ValueError, match=cause):
            wrong()


def test_in_traced_code(device):
    @fw.jit
    def root(a):
        values, vectors = fw.linalg.eigh(a)
        newton = fw.iterate(8, a, lambda _, x: (x + fw.linalg.solve(x, a)) / 2)
        return newton, vectors * fw.sqrt(values)[..., None, :] @ vectors.mT, fw.linalg.lu(a).P

    for side in (3, 6):
        a = (d := Draws(side, "f8", (), side, side)).definite()
        *roots, p = root(fw.asarray(a, device=device))
        for got in roots:
            assert_near(np.asarray(got @ got), a, d)
        assert_near(np.asarray(p), scipy.linalg.lu(a)[0], d)


def pca(solver):
    def fit(x, _):
        model = decomposition.PCA(3, svd_solver=solver, power_iteration_normalizer="QR", random_state=0).fit(
            x
        )
        return model.components_, model.explained_variance_, model.transform(x), model.score_samples(x)

    return fit


def ridge(x, y):
    model = linear_model.Ridge(solver="svd").fit(x, y)
    return model.coef_, model.predict(x)


def gaussian_mixture(**options):
    def fit(x, _):
        model = mixture.GaussianMixture(2, init_params="random", random_state=0, **options).fit(x)
        return model.means_, model.covariances_, model.precisions_cholesky_, model.predict_proba(x)

    return fit


MODELS = {
    **{f"PCA {solver}": pca(solver) for solver in ("full", "covariance_eigh", "randomized")},
    "Ridge": ridge,
    "GaussianMixture": gaussian_mixture(),
    "GaussianMixture reg_covar=1": gaussian_mixture(reg_covar=1),
    "GaussianMixture tied": gaussian_mixture(covariance_type="tied"),
}


@pytest.mark.parametrize("name", MODELS)
def test_scikit_learn(name, device):
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 5)) * [1, 2, 3, 4, 5] + np.arange(60)[:, None] % 2 * 9
    y = x @ random.normal(size=5) + random.normal(size=60)
    with sklearn.config_context(array_api_dispatch=True):
        got = MODELS[name](fw.asarray(x, device=device), fw.asarray(y, device=device))
        wanted = MODELS[name](x, y)
    for mine, theirs in zip(got, wanted, strict=True):
        assert isinstance(mine, fw.Array) and mine.device == device
        np.testing.assert_allclose(np.asarray(mine), theirs, rtol=1e-10, atol=1e-12, strict=True)


def test_a_complex_determinant_survives_a_magnitude_that_overflows():
    a = fw.asarray([[3e38 + 3e38j]], dtype=fw.complex64)
    sign, log = fw.linalg.slogdet(a)
    assert complex(sign) == pytest.approx((1 + 1j) / 2**0.5) and complex(fw.linalg.det(a)) == complex(a[0, 0])
    assert float(log) == pytest.approx(np.log(3e38 * 2**0.5))


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_a_tall_matrix_that_is_factored_in_bands_has_lapack_s_signs(dtype):
    parts = np.random.default_rng(5).standard_normal((20_011, 10))
    a = parts.view(dtype)[:, :5]
    x = fw.asarray(a, device="cpu")
    for got, wanted in zip(fw.linalg.qr(x), np.linalg.qr(a), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-11)
    np.testing.assert_allclose(fw.linalg.svdvals(x), np.linalg.svdvals(a), rtol=1e-12)
