"""Writes `fits.rs`: `python fit.py > fits.rs`. It needs mpmath.

Each polynomial interpolates at Chebyshev's points, and has the least degree at which its error is a small part of the last place.
"""

import textwrap
from collections.abc import Callable
from typing import Any

import mpmath as mp  # type: ignore[import-not-found]
import numpy

mp.mp.dps = 60
Function = Callable[[Any], Any]


def erfc_ratio(t: Any) -> Any:
    u = (t + 1) / 2
    a = 3 * u / (1 - u)
    return (mp.erfc(a) * mp.exp(a * a) * (1 + 2 * a) - 1) / u


def erfinv_ratio(w: Any) -> Any:
    x = mp.sqrt(1 - mp.exp(-w))
    return mp.erfinv(x) / x


def stirling(r2: Any) -> Any:
    a = 1 / mp.sqrt(r2)
    return (mp.loggamma(a) - (a - 0.5) * mp.log(a) + a - mp.log(2 * mp.pi) / 2) * a


ROOT = mp.findroot(mp.digamma, 1.46)

# The name, the meaning, the function, its range, the centre of the polynomial, and the size of what its error is added to.
FITS: list[tuple[str, str, Function, tuple[float, float], float, float | None]] = [
    ("ERFC", "`(erfc(a) exp(a²) (1 + 2a) - 1) / u` of `2u - 1`, where `u = a / (a + 3)`", erfc_ratio, (-1, 0.81), 0, 1),
    ("ERFINV_CENTRE", "`erfinv(x) / x` of `w = -log(1 - x²)`, up to 4", erfinv_ratio, (0, 4), 2, None),
    ("ERFINV_TAIL", "The same of `sqrt(w)`, up to 4", lambda s: erfinv_ratio(s * s), (2, 4), 3, None),
    ("ERFINV_FAR_TAIL", "The same beyond that", lambda s: erfinv_ratio(s * s), (4, 6.01), 5, None),
    ("LGAMMA_AT_1", "`lgamma(1 + z) / z`", lambda z: mp.loggamma(1 + z) / z, (-0.5, 0.5001), 0, None),
    ("LGAMMA_AT_2", "`lgamma(2 + z) / z`", lambda z: mp.loggamma(2 + z) / z, (-0.5, 0.5001), 0, None),
    ("STIRLING", "`a` times the error of Stirling's formula, of `1 / a²`, from 7.5", stirling, (0, 1 / 56), 0, 30),
    ("DIGAMMA_AT_ROOT", "`digamma(1.5 + z)` over the distance from its root",
     lambda z: mp.digamma(1.5 + z) / (1.5 + z - ROOT), (-0.5, 0.5), 0, None),
    ("DIGAMMA_LARGE", "`(log(a) - digamma(a)) a` of `1 / a`, from 2",
     lambda r: (-mp.log(r) - mp.digamma(1 / r)) / r, (0, 0.5), 0.25, None),
    ("BESSEL_LARGE", "`i0(a) exp(-a) sqrt(a)` of `1 / a`, from 8",
     lambda r: mp.besseli(0, 1 / r) * mp.exp(-1 / r) / mp.sqrt(r), (0, 0.125), 0.0625, None),
]  # fmt: skip


def fitted(
    function: Function, ends: tuple[float, float], centre: float, size: float | None, bits: int
) -> Any:
    low, high = (mp.mpf(end) - centre for end in ends)
    points = [low + (high - low) * (step + mp.mpf(0.37)) / 100 for step in range(100)]
    wanted = [function(z + centre) for z in points]
    for count in range(2, 50):
        terms = mp.chebyfit(lambda z: function(z + centre), [low, high], count)
        errors = (abs((mp.polyval(terms, z) - y) / (size or y)) for z, y in zip(points, wanted, strict=True))
        if max(errors) < 2 ** -(bits + 2):
            return terms
    raise ValueError("no polynomial is close enough")


print("//! Polynomials, from their highest power. `fit.py` writes this file.\n\nuse super::Fit;")
for name, meaning, function, ends, centre, size in FITS:
    single = ", ".join(str(numpy.float32(term)) for term in fitted(function, ends, centre, size, 24))
    double = ", ".join(repr(float(term)) for term in fitted(function, ends, centre, size, 53))
    print(
        f"\n/// {meaning}.\n#[rustfmt::skip]\npub(super) const {name}: Fit = Fit {{\n    centre: {float(centre)},"
    )
    for field, terms in (("single", single), ("double", double)):
        print(
            f"    {field}: &[\n{textwrap.fill(terms, 110, initial_indent=' ' * 8, subsequent_indent=' ' * 8, break_on_hyphens=False)},\n    ],"
        )
    print("};")
