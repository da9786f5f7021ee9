"""Runs the definitions in docs/orders.md, and compares their bits with those of the reproducible mode."""

import functools
import math
from fractions import Fraction
from types import SimpleNamespace

import fusewire as fw
import numpy as np
import pytest
from test_docs import blocks

REALS = ["float32", "float64"]
COMPLEXES = ["complex64", "complex128"]


def fma_by_fractions(a, b, c):
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    if exact == 0:
        return a * b + c
    form = np.finfo(a.dtype)
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, form.minexp) - form.nmant)
    return a.dtype.type(math.copysign(round(exact / step) * step, -1 if exact < 0 else 1))


def sum_and_error(a, b):
    rounded = a + b
    share = rounded - a
    return rounded, (a - (rounded - share)) + (b - share)


def sum_rounded_to_odd(a, b):
    """A later rounding to fewer bits then gives what the exact sum would."""
    rounded, error = sum_and_error(a, b)
    is_inexact = error != 0
    truncated = rounded.view("i8") - (is_inexact & (np.signbit(error) != np.signbit(rounded)))
    return (truncated | is_inexact).view("f8")


def halves(x):
    spread = x * (2**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def fma(a, b, c):
    """Fractions are too slow for matrices, so they take only what Boldo and Melquiond's method cannot."""
    if c.dtype == "f4":
        return sum_rounded_to_odd(a.astype("f8") * b, c.astype("f8")).astype("f4")
    product, (a_high, a_low), (b_high, b_low) = a * b, halves(a), halves(b)
    product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    rounded, sum_error = sum_and_error(product, c)
    rest = sum_rounded_to_odd(sum_error, product_error)
    result = np.where(rest == 0, rounded, rounded + rest)
    underflows = (abs(product) < 2.0**-900) & (a != 0) & (b != 0) & np.ones(result.shape, bool)
    if underflows.any():
        operands = (operand[underflows] for operand in np.broadcast_arrays(a, b, c))
        result[underflows] = list(map(fma_by_fractions, *operands))
    return result


@pytest.fixture(scope="module")
def page():
    names = {"fma": fma}
    for path in ["docs/semantics.md", "docs/orders.md"]:
        for _, code in blocks(path):
            exec(compile(code, path, "exec"), names)  # noqa: S102
    return SimpleNamespace(**names)


@pytest.fixture(autouse=True)
def reproducible():
    with fw.default_device("cpu+reproducible"):
        yield


def sample(shape, dtype, seed=0):
    re, im = np.random.default_rng(seed).normal(size=(2, *shape))
    return (re + 1j * im if dtype in COMPLEXES else re).astype(dtype)


def assert_same_bits(found, defined):
    found, defined = np.asarray(found), np.asarray(defined)
    np.testing.assert_array_equal(found, defined, strict=True)
    assert found.tobytes() == defined.tobytes(), "the sign of a zero differs"


@pytest.mark.parametrize("dtype", REALS)
def test_the_fused_multiply_add_is_exact(dtype):
    form, (a, b, c) = np.finfo(dtype), sample((3, 300), dtype)
    # These products are next to a tie, where rounding twice goes wrong.
    steps = np.arange(1, 301, dtype=dtype) * form.eps
    near_ties = ((1 + steps) * form.eps / 2, 1 - steps, 1 + steps)
    zeros = np.array(np.meshgrid(*[[0.0, -0.0, 1.0, -1.0]] * 3), dtype).reshape(3, -1)
    tiny = (a * form.smallest_normal, b, c * form.smallest_normal)
    for operands in [(a, b, c), (a, b, -(a * b)), (a, b, c * form.eps), near_ties, zeros, tiny]:
        assert_same_bits(fma(*operands), list(map(fma_by_fractions, *operands)))


def lines(length, dtype):
    """The constant ones give zeros, whose signs tell apart orders that are otherwise alike."""
    return np.stack([sample([length], dtype), np.full(length, -1, dtype), -np.zeros(length, dtype)])


@pytest.mark.parametrize("dtype", COMPLEXES)
@pytest.mark.parametrize("length", [1, 2, 31, 120, 512, 1155, 37, 67, 331])
def test_complex_lines(page, length, dtype):
    x = lines(length, dtype)
    assert_same_bits(fw.fft.fft(fw.asarray(x)), page.fourier(x, [1], "backward"))


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("length", [2, 15, 24, 74, 1040])
def test_real_lines(page, length, dtype):
    x = lines(length, dtype)
    spectrum = page.fourier(x, [1], "backward", real_length=length)
    assert_same_bits(fw.fft.rfft(fw.asarray(x)), spectrum)
    spectrum[0] = sample(spectrum[0].shape, spectrum.dtype)
    signal = page.fourier(spectrum, [1], "backward", True, length)
    assert_same_bits(fw.fft.irfft(fw.asarray(spectrum), n=length), signal)


@pytest.mark.parametrize(
    ("dtype", "norm"), [("complex64", "backward"), ("complex64", "ortho"), ("complex128", "forward")]
)
def test_axes_and_scale(page, dtype, norm):
    z, axes = sample((6, 3, 5), dtype), [1, 2, 0]
    x, options = z.real.copy(), {"axes": axes, "norm": norm}
    assert_same_bits(fw.fft.ifftn(fw.asarray(z), **options), page.fourier(z, axes, norm, True))
    assert_same_bits(fw.fft.rfftn(fw.asarray(x), **options), page.fourier(x, axes, norm, False, 6))
    assert_same_bits(fw.fft.irfftn(fw.asarray(z), **options), page.fourier(z, axes, norm, True, 10))


def test_hermitian_lines(page):
    z = sample([6], "complex64")
    x = z.real.copy()
    assert_same_bits(fw.fft.hfft(fw.asarray(z)), page.fourier(z.conj(), [0], "forward", True, 10))
    assert_same_bits(fw.fft.ihfft(fw.asarray(x)), page.fourier(x, [0], "forward", False, 6).conj())


def sparse(shape, dtype):
    """It has ties among its pivots, and zeros of both signs."""
    return np.round(sample(shape, dtype) * 0.6)


def cases(**sizes):
    return [pytest.param(dtype, size, id=f"{dtype}-{size}") for dtype in sizes for size in sizes[dtype]]


@pytest.mark.parametrize(
    ("dtype", "side"), cases(float32=[3, 59, 60, 260], float64=[41, 42], complex64=[42], complex128=[29, 30])
)
def test_cholesky(page, dtype, side):
    a = sample((side, side), dtype) + 2 * side * np.eye(side, dtype=dtype)
    assert_same_bits(fw.linalg.cholesky(fw.asarray(a)), page.cholesky(a))


@pytest.mark.parametrize(("lower", "unit"), [(True, False), (False, True)])
@pytest.mark.parametrize(
    ("dtype", "shape"), cases(float32=[(40, 1), (40, 65)], float64=[(50, 2)], complex64=[(5, 2)])
)
def test_triangles(page, dtype, shape, lower, unit):
    a, b = sample([shape[0]] * 2, dtype), sample(shape, dtype, 1)
    found = fw.linalg.solve_triangular(fw.asarray(a), fw.asarray(b), lower=lower, unit_diagonal=unit)
    assert_same_bits(found, page.solve_triangular(a, b, lower, unit))


@pytest.mark.parametrize(
    ("dtype", "shape"),
    cases(float32=[(4, 3), (59, 59), (60, 60)], float64=[(9, 12), (20, 70), (70, 20)], complex128=[(30, 30)]),
)
def test_lu(page, dtype, shape):
    for a in [sample(shape, dtype), sparse(shape, dtype)]:
        (packed, rows), steps = page.lu(a), min(shape)
        p, lower, upper = fw.linalg.lu(fw.asarray(a))
        assert_same_bits(np.asarray(p).real.argmax(0), rows)
        assert_same_bits(np.tril(lower, -1), np.tril(packed[:, :steps], -1))
        assert_same_bits(upper, np.triu(packed[:steps]))


@pytest.mark.parametrize(("dtype", "side"), cases(float32=[3, 41, 42], float64=[42], complex64=[6]))
def test_inverses(page, dtype, side):
    a = sample((side, side), dtype)
    assert_same_bits(fw.linalg.inv(fw.asarray(a)), page.solve(a, np.eye(side, dtype=dtype)))


@pytest.mark.parametrize("scale", [2.0**-135, 1, 2.0**126])
def test_complex_quotients(page, scale):
    z, w = sample((2, 20), "complex64") * scale
    assert_same_bits(fw.asarray(z) / fw.asarray(w), list(map(page.over, z, w)))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_tridiagonal_systems(page, dtype):
    below, main, above = sample((3, 9), dtype)
    operands = [below[1:], main, above[1:], sample((9, 2), dtype, 1)]
    found = fw.linalg.solve_tridiagonal(*map(fw.asarray, operands))
    assert_same_bits(found, page.solve_tridiagonal(*operands))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_determinants(page, dtype):
    a = sample((7, 7), dtype)
    packed, rows = page.lu(a)
    pivots, sign = fw.asarray(packed.diagonal().copy()), round(np.linalg.det(np.eye(7)[rows]))
    assert_same_bits(fw.linalg.det(fw.asarray(a)), fw.prod(pivots) * sign)
    logs = fw.real(fw.log(pivots)) if dtype in COMPLEXES else fw.log(abs(pivots))
    found = fw.linalg.slogdet(fw.asarray(a))
    assert_same_bits(found.sign, fw.prod(fw.sign(pivots)) * sign)
    assert_same_bits(found.logabsdet, page.total(np.asarray(logs)))


@pytest.mark.parametrize(
    ("dtype", "shape", "mode"),
    [
        ("float32", (41, 41), "reduced"),
        ("float32", (42, 42), "reduced"),
        ("float32", (4200, 2), "reduced"),
        ("float64", (7, 4), "complete"),
        ("float64", (20, 70), "reduced"),
        ("float64", (66, 5), "complete"),
        ("complex64", (4, 7), "reduced"),
        ("complex128", (21, 21), "reduced"),
    ],
)
def test_qr(page, dtype, shape, mode):
    for a in [sample(shape, dtype), sparse(shape, dtype)]:
        defined = page.qr(a, shape[0] if mode == "complete" else min(shape))
        for parts in zip(fw.linalg.qr(fw.asarray(a), mode=mode), defined, strict=True):
            assert_same_bits(*parts)


@pytest.mark.parametrize(
    ("dtype", "side"), cases(float32=[1, 6, 41, 42], float64=[7, 33], complex64=[4], complex128=[19, 20])
)
def test_eigh(page, dtype, side):
    a = sample((side, side), dtype)
    for parts in zip(fw.linalg.eigh(fw.asarray(a)), page.eigh(a), strict=True):
        assert_same_bits(*parts)


@pytest.mark.parametrize(
    ("dtype", "shape", "is_complete"),
    [
        ("float32", (7, 5), True),
        ("float32", (75, 75), False),
        ("float64", (4, 9), True),
        ("float64", (18, 18), False),
        ("complex64", (3, 4), False),
    ],
)
def test_svd(page, dtype, shape, is_complete):
    a = sample(shape, dtype)
    found = fw.linalg.svd(fw.asarray(a), full_matrices=is_complete)
    for parts in zip(found, page.svd(a, is_complete), strict=True):
        assert_same_bits(*parts)


def test_singular_values_whose_squares_underflow(page):
    a = sample((5, 4), "float32") * np.logspace(0, -30, 4, dtype="float32")
    assert_same_bits(fw.linalg.svdvals(fw.asarray(a)), page.svd(a, wants_vectors=False)[1])


def test_values_alone(page):
    tall, square = sample((64, 15), "float64"), sample((7, 7), "float64")
    assert_same_bits(fw.linalg.svdvals(fw.asarray(tall)), page.svd(tall, wants_vectors=False)[1])
    assert_same_bits(fw.linalg.eigvalsh(fw.asarray(square)), page.eigh(square)[0])


def test_least_squares(page):
    a, b = sample((7, 5), "float32"), sample((7, 2), "float32", 1)
    u, values, vh = page.svd(a)
    assert_same_bits(fw.linalg.pinv(fw.asarray(a)), page.matmul(vh.T, u.T / values[:, None]))
    solution = page.matmul(vh.T, page.matmul(u.T, b) / values[:, None])
    assert_same_bits(fw.linalg.lstsq(fw.asarray(a), fw.asarray(b)).solution, solution)


@pytest.mark.parametrize("streams", [[], [3], [-5], [2**63 + 2**40 + 1, 7, 0]])
@pytest.mark.parametrize(("dtype", "precision"), [("float32", 24), ("float64", 53)])
def test_random_numbers(page, streams, dtype, precision):
    seed = 2**40 + 9
    random = functools.reduce(fw.Random.stream, streams, fw.Random(seed))
    bits, uniform, normal = ([page.words(seed, streams, at, tag) for at in range(6)] for tag in range(3))

    def units(words, first):
        return fw.asarray([page.unit(*own[first : first + 2], precision) for own in words], dtype=dtype)

    assert random.bits(6).tolist() == [words[0] for words in bits]
    assert_same_bits(random.uniform((2, 3), dtype=dtype), units(uniform, 0).reshape(2, 3))
    defined = fw.sqrt(fw.log(1 - units(normal, 0)) * -2) * fw.cos(units(normal, 2) * math.tau)
    assert_same_bits(random.normal(6, dtype=dtype), defined)
