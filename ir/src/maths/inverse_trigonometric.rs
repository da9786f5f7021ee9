//! Inverse trigonometric functions, as a whole number of right angles plus or minus a small angle.

use super::coefficients::{ASIN, ATAN};
use super::float::HALF_PI;
use super::term::Term;

/// `right_angles * π/2 + factor * (head + tail)`, where `factor` is a power of two or its negation.
fn turned<'a>(right_angles: Term<'a>, factor: Term<'a>, [head, tail]: [Term<'a>; 2]) -> Term<'a> {
    let [right_head, right_tail] = HALF_PI.rounded(head);
    let large = factor.mul_add(head, right_angles * right_head).pinned();
    large + factor.mul_add(tail, right_angles * right_tail)
}

/// Whether |x| is over ½, and a small angle in two parts: `acos |x| / 2` if so, and otherwise `asin |x|`.
fn small_arcsine(x: Term) -> (Term, [Term; 2]) {
    let a = x.abs();
    let steep = a.gt(0.5);
    let square = (a * a).unless(steep, a.mul_add(-0.5, 0.5));
    let sine = a.unless(steep, square.sqrt());
    (steep, [sine, sine * square * square.polynomial(&ASIN)])
}

pub(super) fn asin(x: Term) -> Term {
    let (steep, angle) = small_arcsine(x);
    turned(x.constant(0.0).unless(steep, 1.0), x.constant(1.0).unless(steep, -2.0), angle).with_sign_of(x)
}

pub(super) fn acos(x: Term) -> Term {
    let (steep, angle) = small_arcsine(x);
    let right_angles = x.constant(1.0).unless(steep, x.constant(0.0).unless(x.has_sign(), 2.0));
    turned(right_angles, x.constant(-1.0).unless(steep, 2.0).times_sign_of(x), angle)
}

pub(super) fn atan(x: Term) -> Term {
    let a = x.abs();
    let steep = a.gt(1.0);
    let angle = a.unless(steep, 1.0 / a).odd_series(&ATAN);
    let [right_head, right_tail] = HALF_PI.rounded(x);
    angle.unless(steep, (right_tail - angle).pinned() + right_head).times_sign_of(x)
}

pub(super) fn atan2<'a>(y: Term<'a>, x: Term<'a>) -> Term<'a> {
    let (rise, run) = (y.magnitude_bits(), x.magnitude_bits());
    let (lesser, greater) = (rise.min(run).float(), rise.max(run).float());
    // A device that multiplies by the reciprocal would flush that of a huge divisor.
    let scale = x.constant(1.0).unless(greater.gt(1e30), 0.25);
    let slope = (lesser * scale).pinned() / (greater * scale).pinned();
    // Two infinities make a diagonal, and two zeros lie on the axis.
    let slope = slope.unless(lesser.eq(greater), 1.0).unless(greater.eq(0.0), 0.0);
    let steep = rise.gt(run);
    let right_angles = x.constant(0.0).unless(x.has_sign(), 2.0).unless(steep, 1.0);
    let direction = x.constant(1.0).unless(steep, -1.0).times_sign_of(x);
    let [right_head, right_tail] = HALF_PI.rounded(x);
    let small = direction.mul_add(slope.odd_series(&ATAN), right_angles * right_tail).pinned();
    right_angles.mul_add(right_head, small).with_sign_of(y)
}
