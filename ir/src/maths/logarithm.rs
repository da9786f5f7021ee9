//! Logarithms, from `x = 2^k m` with √½ ≤ m < √2.

use std::f64::consts;

use super::coefficients::{ATANH, LOG};
use super::float::{LN_2, LOG2_E, LOG10_2, LOG10_E, Real};
use super::term::Term;

/// Gives `k` and `m`. Where the logarithm is not finite, `k` is that logarithm and `m` is still in range.
pub(super) fn decompose<'a>(x: Term<'a>) -> [Term<'a>; 2] {
    let unit = x.exponent_unit();
    let least = x.constant(consts::FRAC_1_SQRT_2).bits();
    let parts = |bits: Term<'a>| {
        let above = bits - least;
        (above >> x.fraction_bits(), ((above & (unit - 1)) + least).float())
    };
    let (k, m) = parts(x.bits());
    // After one step up the exponent, which wraps, only the positive normal floats have two units or more.
    let normal = (x.bits() + unit).gt(2 * unit - 1);
    normal.or_rarely([k.small_converted(), m], || {
        let [bits, exponent] = x.normalised();
        let (k, m) = parts(bits);
        let k = (k + exponent).small_converted().unless(!x.within(f64::INFINITY), x);
        [k.unless(x.has_sign(), f64::NAN).unless(x.magnitude_bits().eq(0), f64::NEG_INFINITY), m]
    })
}

/// Two factors whose product is `log(1 + f) - f`.
fn curve(f: Term) -> [Term; 2] {
    if f.width() == 32 {
        return [f * f, f.polynomial(&LOG)];
    }
    // A polynomial in f would be too long. With s = f / (2 + f), log(1 + f) = 2 atanh(s) and 2s = f - sf.
    let s = f / (f + 2.0);
    let square = s * s;
    [s, (square + square).mul_add(square.polynomial(&ATANH), -f)]
}

/// Gives `k` and `m - 1`, which is exact.
fn reduce(x: Term) -> [Term; 2] {
    let [k, m] = decompose(x);
    [k, (m - 1.0).pinned()]
}

pub(super) fn log(x: Term) -> Term {
    let [k, f] = reduce(x);
    let [left, right] = curve(f);
    k.mul_add(consts::LN_2, left.mul_add(right, f))
}

/// `log(1 + f) * factor + small`.
fn log_times<'a>(f: Term<'a>, factor: Real, small: Term<'a>) -> Term<'a> {
    let [left, right] = curve(f);
    let [head, tail] = factor.rounded(f);
    f.mul_add(head, (left * right).mul_add(head, f.mul_add(tail, small)).pinned())
}

pub(super) fn log2(x: Term) -> Term {
    let [k, f] = reduce(x);
    k + log_times(f, LOG2_E, x.constant(0.0))
}

pub(super) fn log10(x: Term) -> Term {
    let [k, f] = reduce(x);
    // Both parts are positive, so an infinite k stays so.
    let [head, tail] = LOG10_2.split(x);
    k.mul_add(head, log_times(f, LOG10_E, k * tail).pinned())
}

pub(super) fn log1p(x: Term) -> Term {
    log1p_doubled(x, None).with_sign_of(x)
}

/// `log(1 + x)`, plus log 2 where `doubled` holds.
pub(super) fn log1p_doubled<'a>(x: Term<'a>, doubled: Option<Term<'a>>) -> Term<'a> {
    let sum = (x + 1.0).pinned();
    let [k, f] = reduce(sum);
    let unscaled = k.eq(0.0);
    let f = f.unless(unscaled, x);
    // What the sum lost to rounding, times the logarithm's slope.
    let lost = ((x - (sum - 1.0).pinned()) / sum).unless(unscaled | !k.within(60.0), 0.0);
    let k = doubled.map_or(k, |doubled| k.unless(doubled, k + 1.0));
    let [left, right] = curve(f);
    let [head, tail] = LN_2.split(x);
    k.mul_add(head, f).pinned() + left.mul_add(right, k.mul_add(tail, lost))
}
