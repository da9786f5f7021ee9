"""The functions of complex numbers: their special values, their cuts, and their accuracy.

The truth is NumPy's in `clongdouble`, which is the C library's, and so follows C99's annex G as the standard does.
"""

import itertools

import fusewire as fw
import numpy as np
import pytest

FUNCTIONS = [
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "sin", "sinh", "tan", "tanh"),
    *("exp", "expm1", "log", "log10", "log1p", "log2", "sqrt"),
]

# The most error in a result, in units of `eps` times its magnitude, as docs/semantics.md states.
MAX_ERROR = 6

pytestmark = [
    pytest.mark.skipif(
        np.finfo(np.longdouble).nmant < 63, reason="NumPy has nothing wider than float64 here"
    ),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def joined(re, im, dtype=np.clongdouble):
    """Unlike `re + 1j * im`, it keeps infinities and the signs of zeros."""
    z = np.empty(np.broadcast(re, im).shape, dtype)
    z.real, z.imag = re, im
    return z


def truth(name, z):
    """NumPy's `expm1`, `log1p`, `log2` and `log10` are not the C library's, and lose digits or special values."""
    z = z.astype(np.clongdouble)
    x, y = z.real, z.imag
    if name == "expm1":
        power, near = np.exp(z), np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2
        return joined(np.where(z == 0, 0, np.where(abs(x) < 1, near, power.real - 1)), power.imag)
    if name == "log1p":
        far = np.log(joined(x + 1, y))
        return joined(np.where(abs(z) < 0.25, np.log1p(x * (x + 2) + y * y) / 2, far.real), far.imag)
    if name in ("log2", "log10"):
        natural, scale = np.log(z), np.log(np.longdouble(name[3:]))
        return joined(natural.real / scale, natural.imag / scale)
    return getattr(np, name)(z)


def grid(magnitudes, dtype):
    values = [sign * magnitude for magnitude in magnitudes for sign in (1, -1)]
    return joined(*np.meshgrid(values, values), dtype).ravel()


def special_values(dtype, has_subnormals):
    limits = np.finfo(dtype)
    tiny = [limits.smallest_normal * 8, *[limits.smallest_subnormal] * has_subnormals]
    by_one = [1 - limits.epsneg, 1, 1 + limits.eps]
    huge = [
        np.log(limits.max) + 0.25,
        np.sqrt(limits.max) * 2,
        limits.max if has_subnormals else limits.max / 16,
    ]
    return grid([0, *tiny, limits.eps, 0.5, *by_one, 2, 4, *huge, np.inf, np.nan], dtype)


def ordinary_values(dtype):
    """All over the plane, by the axes, which hold the cuts, and by the branch points and the unit circle."""
    random, limits, count = np.random.default_rng(0), np.finfo(dtype), 4000

    def spread(lowest, highest):
        return random.choice([-1, 1], count) * 10 ** random.uniform(lowest, highest, count)

    small, far = np.log10(limits.eps), np.log10(limits.max) * 0.45
    parts = [joined(spread(-far, far), spread(-far, far)), joined(spread(-2, 2.5), spread(-2, 2.5))]
    for turn in (1, 1j):
        parts.append(joined(spread(-2, 2), spread(2 * small, 0)) * turn)
        parts.append(joined(np.sign(spread(0, 0)) + spread(small, 0), spread(2 * small, 0)) * turn)
    parts.append(np.exp(joined(spread(small, -1), random.uniform(-4, 4, count))))
    return np.concat(parts).astype(dtype)


def has_unspecified_sign(name, z):
    """For the real and for the imaginary part of a result."""
    if name in ("sin", "tan", "asin", "atan"):
        return has_unspecified_sign(name + "h", joined(z.imag, z.real))[::-1]
    if name == "cos":
        return has_unspecified_sign("cosh", joined(z.imag, z.real))
    x, y, never = z.real, z.imag, np.zeros(z.shape, bool)
    has_no_angle, is_nan = ~np.isfinite(y), np.isnan(y)
    return {
        "exp": (has_no_angle, has_no_angle),
        "expm1": (has_no_angle | (x == 0), has_no_angle),
        "log1p": (z == 0, never),
        "sinh": (has_no_angle, never),
        "cosh": (never, has_no_angle | np.isnan(x)),
        # Far out, C gives a zero the sign of `sin(2 * y)`, and the standard gives it that of `y`.
        "tanh": (never, np.isinf(x)),
        "sqrt": (never, is_nan),
        "acos": (never, is_nan),
        "acosh": (never, is_nan),
        "asinh": (np.isnan(x), never),
        "atanh": (np.isnan(x), never),
    }.get(name, (never, never))


def faults(got, wanted, dtype, any_sign=(False, False), max_error=MAX_ERROR, least=0):
    """Where a result is too far from the truth, or differs in a part's sign, infinity or NaN."""
    limits, rounded = np.finfo(dtype), wanted.astype(dtype)
    size = np.hypot(*(np.where(np.isfinite(part), part, 0) for part in (wanted.real, wanted.imag)))
    allowed = max_error * (limits.eps * size + limits.smallest_subnormal) + least
    is_wrong = np.zeros(got.shape, bool)
    for part, is_free in zip((np.real, np.imag), any_sign, strict=True):
        mine, theirs, exact = (np.where(is_free, abs(part(z)), part(z)) for z in (got, rounded, wanted))
        is_near = (mine == theirs) | (np.isfinite(theirs) & (abs(mine - exact) <= allowed))
        has_sign = np.signbit(mine) == np.signbit(theirs)
        is_wrong |= ~np.where(np.isnan(theirs), np.isnan(mine), is_near & has_sign)
    return is_wrong


def check_functions(dtype, device, names=FUNCTIONS):
    is_ieee = device == "cpu"
    z = np.concat([special_values(dtype, is_ieee), ordinary_values(dtype)])
    given, report = fw.asarray(z, device=device), []
    for name in names:
        got, wanted = np.asarray(getattr(fw, name)(given)), truth(name, z)
        least = 0 if is_ieee else np.finfo(dtype).smallest_normal * 4
        wrong = np.flatnonzero(faults(got, wanted, dtype, has_unspecified_sign(name, z), least=least))
        report += [
            f"{name}{z[at]} is {got[at]}, not {wanted[at].astype(dtype)} (of {len(wrong)})"
            for at in wrong[:5]
        ]
    assert not report, "\n".join(report)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_functions(dtype, device):
    check_functions(dtype, device)


def test_functions_on_a_gpu(gpu):
    check_functions("complex64", gpu, ["sqrt", "exp", "log", "tanh", "asin", "atanh"])


def test_the_standards_special_cases_that_c_leaves_open():
    inf, nan = np.inf, np.nan
    for name, z, wanted in [
        ("tanh", complex(inf, 2), complex(1, 0)),
        ("tanh", complex(-inf, -2), complex(-1, -0.0)),
        ("tanh", complex(0, inf), complex(0, nan)),
        ("expm1", complex(-0.0, 0), 0j),
        ("expm1", complex(-inf, 2), complex(-1, 0)),
        ("log1p", complex(-1, 0), complex(-inf, 0)),
        ("sign", complex(-0.0, -0.0), 0j),
        ("sign", complex(nan, 1), complex(nan, nan)),
        ("sign", complex(0, nan), complex(nan, nan)),
        ("round", complex(-0.5, 2.5), complex(-0.0, 2)),
        ("conj", complex(inf, 0), complex(inf, -0.0)),
    ]:
        assert repr(complex(getattr(fw, name)(fw.asarray(z)))) == repr(wanted), name


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_magnitudes_and_quotients_do_not_overflow_early(dtype, device):
    z = special_values(dtype, device == "cpu")
    wide, got = z.astype(np.clongdouble), np.asarray(abs(fw.asarray(z, device=device)))
    assert not z[faults(joined(got, 0), joined(abs(wide), 0), dtype, max_error=2)].tolist()

    finite = z[np.isfinite(z) & (z != 0)]
    unit = finite / abs(finite.astype(np.clongdouble))
    got = np.asarray(fw.sign(fw.asarray(finite, device=device)))
    assert not finite[faults(got, unit, dtype, (unit.real == 0, unit.imag == 0), 3)].tolist()

    a, b = (each.ravel() for each in np.meshgrid(finite[::3], finite[1::7]))
    got, wanted = (
        np.asarray(fw.asarray(a, device=device) / fw.asarray(b, device=device)),
        a.astype(np.clongdouble) / b,
    )
    fits, least = abs(wanted) < np.finfo(dtype).max / 2, np.finfo(dtype).smallest_normal * (device != "cpu")
    wrong = faults(
        got, wanted, dtype, (abs(wanted.real) < abs(wanted) / 4, abs(wanted.imag) < abs(wanted) / 4), 3, least
    )
    assert not [*zip(a[wrong & fits], b[wrong & fits], got[wrong & fits], strict=True)][:9]
    assert np.isinf(got[abs(wanted) / 2 > np.finfo(dtype).max]).all()


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_powers(dtype):
    z = ordinary_values(dtype)[4000:8000]
    w = (z[::-1] / abs(z[::-1]) * 3).astype(dtype)
    got, wanted = np.asarray(fw.asarray(z) ** fw.asarray(w)), z.astype(np.clongdouble) ** w
    # The error of the logarithm is multiplied by the exponent.
    assert (
        abs(got - wanted) <= MAX_ERROR * np.finfo(dtype).eps * abs(wanted) * (1 + abs(w * np.log(z)))
    ).all()

    bases, exponents = np.array([0, 1, 1j, -1, 2], dtype), [0, 1, 2, 3, 10, -2, 0j]
    for base, exponent in itertools.product([bases[1:], bases[1:2]], exponents):
        np.testing.assert_array_equal(fw.asarray(base) ** exponent, base**exponent)
    for exponent in (0.5, 2 + 1j, 0j, -1 + 1j, 1j):
        np.testing.assert_array_equal(fw.zeros(1, dtype=dtype) ** exponent, bases[:1] ** exponent)
