//! Hyperbolic functions and their inverses, in forms that neither cancel near zero nor overflow early.

use super::coefficients::{SINH, TANH};
use super::exponential::{exp_of_moderate, exp_scaled};
use super::logarithm::log1p_doubled;
use super::term::Term;

/// From here on asinh and acosh are log 2x, and below it x² is finite.
const HUGE: f64 = 1e18;

pub(super) fn sinh(x: Term) -> Term {
    let a = x.abs();
    let half = exp_scaled(a, -1);
    (half - 0.25 / half).unless(a.within(1.0), a.odd_series(&SINH)).times_sign_of(x)
}

pub(super) fn cosh(x: Term) -> Term {
    let half = exp_scaled(x.abs(), -1);
    half + 0.25 / half
}

pub(super) fn tanh(x: Term) -> Term {
    let a = x.abs();
    // From 20 on the result rounds to 1.
    let far = 1.0 - 2.0 / (exp_of_moderate((a + a).unless(a.gt(20.0), 40.0)) + 1.0);
    far.unless(a.within(0.625), a.odd_series(&TANH)).times_sign_of(x)
}

pub(super) fn asinh(x: Term) -> Term {
    let a = x.abs();
    let huge = a.gt(HUGE);
    let excess = a + a * a / (a.mul_add(a, 1.0).sqrt() + 1.0);
    log1p_doubled(excess.unless(huge, a), Some(huge)).with_sign_of(x)
}

pub(super) fn acosh(x: Term) -> Term {
    let huge = x.gt(HUGE);
    let t = (x - 1.0).pinned();
    let square = t.mul_add(t, t + t);
    let root = square.sqrt().pinned();
    // Near 1 the root's error passes straight to the result, so it takes a step of Newton's method.
    let correction = ((-root).mul_add(root, square) / (root + root)).unless(t.eq(0.0), 0.0);
    let excess = root + (t + correction).pinned();
    log1p_doubled(excess.unless(huge, x), Some(huge)).unless(x.lt(1.0), f64::NAN)
}

pub(super) fn atanh(x: Term) -> Term {
    let a = x.abs();
    let twice = a + a;
    let excess = twice.mul_add(a / (1.0 - a).pinned(), twice);
    (log1p_doubled(excess, None) * 0.5).unless(a.gt(1.0), f64::NAN).with_sign_of(x)
}
