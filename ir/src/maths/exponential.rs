//! Exponentials, as `2^n exp(r)` with a whole `n` and |r| ≤ ½ log 2, and the error function.

use std::f64::consts;

use super::coefficients::{ERF, EXP, LOG_ERFC};
use super::float::LN_2;
use super::term::Term;

/// Under this magnitude, an exponential and its half are normal.
pub(super) fn normal_limit(x: Term) -> f64 {
    x.by_width(86.0, 707.0)
}

/// Gives `n`, `r` and the step that adds `n` to an exponent. The head of log 2 is short, so the first product is exact.
fn reduce(x: Term) -> [Term; 3] {
    let [head, tail] = LN_2.split(x);
    let [n, step] = (x * consts::LOG2_E).rounded_with_exponent_step();
    [n, n.mul_add(-tail, n.mul_add(-head, x).pinned()), step]
}

fn exp_near_zero(r: Term) -> Term {
    r.polynomial(&EXP).mul_add(r, 1.0).mul_add(r, 1.0)
}

/// `fraction * 2^n` for any `n`. Where `n` is so large that the result is 0 or infinite, `fraction` is ignored.
pub(super) fn scale_widely<'a>(fraction: Term<'a>, n: Term<'a>) -> Term<'a> {
    let limit = n.by_width(200.0, 1200.0);
    fraction.scaled(n).unless(!n.within(limit), (n.abs() + f64::INFINITY).unless(n.lt(0.0), 0.0))
}

/// `exp(x) * 2^doublings`, for 0 or -1 doublings.
pub(super) fn exp_scaled(x: Term, doublings: i64) -> Term {
    let [n, r, step] = reduce(x);
    let fraction = exp_near_zero(r);
    let usual = (fraction.bits() + step + doublings * x.exponent_unit()).float();
    x.within(normal_limit(x)).or_rarely([usual], || [scale_widely(fraction, n + doublings)])[0]
}

/// `exp(x)`, for a magnitude under [`normal_limit`] or NaN.
pub(super) fn exp_of_moderate(x: Term) -> Term {
    let [n, r, _] = reduce(x);
    exp_near_zero(r) * n.power_of_two(0)
}

pub(super) fn exp(x: Term) -> Term {
    exp_scaled(x, 0)
}

pub(super) fn exp2(x: Term) -> Term {
    let n = x.round();
    let fraction = exp_near_zero((x - n).pinned() * consts::LN_2);
    let usual = fraction * n.power_of_two(0);
    x.within((x.bias() - 2) as f64).or_rarely([usual], || [scale_widely(fraction, n)])[0]
}

pub(super) fn expm1(x: Term) -> Term {
    let [n, r, _] = reduce(x);
    let scale = n.power_of_two(0);
    let curve = r * r * r.polynomial(&EXP);
    // The terms that cancel are added first, while they are exact.
    let usual = scale.mul_add(curve, scale.mul_add(r, (scale - 1.0).pinned()).pinned());
    let rare = || [scale_widely(r + curve + 1.0, n) - 1.0];
    x.within(normal_limit(x)).or_rarely([usual], rare)[0].with_sign_of(x)
}

pub(super) fn erf(x: Term) -> Term {
    let a = x.abs();
    // Unscaled, the product may be subnormal where the sum is not, and a device that splits the step may flush it.
    let raised = (a * 16.0).pinned();
    let near = raised.mul_add((a * a).polynomial(&ERF), raised).pinned() * (1.0 / 16.0);
    // From here on the result rounds to 1.
    let limit = x.by_width(4.0, 6.0);
    let beyond_one = (a.unless(a.gt(limit), limit) - 1.0).pinned();
    let far = 1.0 - exp_of_moderate(beyond_one.polynomial(&LOG_ERFC));
    far.unless(a.within(1.0), near).times_sign_of(x)
}
