//! Comparisons of `f64`s by their bits, and their rounding to whole numbers.

use super::layout::{BIAS, NAN};
use super::words::{Pair, Words, flag, spread_sign, word};
use crate::Op;
use crate::maths::term::Term;

/// Whether `x < y`, and whether `x == y`, each as 1 or 0.
pub(super) fn compare<'a>(x: Pair<'a>, y: Pair<'a>) -> Pair<'a> {
    let [a, b] = [x, y].map(|float| float.magnitude().negated_by(spread_sign(float.high())));
    let are_numbers = !(x.is_nan() | y.is_nan());
    Words([a.signed_lt(b), a.eq(b)].map(|holds| flag(holds & are_numbers)))
}

/// `Min` or `Max`. Floats order as signed integers do, but in reverse when both are negative.
pub(super) fn extreme<'a>(op: Op, x: Pair<'a>, y: Pair<'a>) -> Pair<'a> {
    let is_below = x.signed_lt(y) ^ (x.high() & y.high()).has_sign();
    let chosen = if op == Op::Min { y.unless(is_below, x) } else { x.unless(is_below, y) };
    chosen.unless(x.is_nan() | y.is_nan(), Pair::special(word(NAN)))
}

/// `Floor`, `Ceil`, `Trunc` or `Round`. What is added to the fraction carries into the whole part, and on into the exponent.
pub(super) fn whole(op: Op, x: Pair) -> Pair {
    let (exponent, is_negative) = (x.exponent_field() - BIAS, x.high().has_sign());
    let fraction = Pair::of((1 << 52) - 1).shifted_right(exponent.min(63), word(0)).0;
    let (addend, reaches_one) = match op {
        Op::Trunc => (Pair::of(0), Term::Known(false.into())),
        Op::Round => {
            let is_odd = !x.zip(fraction + Pair::of(1), |bits, unit| bits & unit).is_zero();
            let half = (fraction >> 1) + Pair::extended(flag(is_odd & !fraction.is_zero()));
            (half, Pair::of(0.5f64.to_bits()).lt(x.magnitude()))
        }
        _ => {
            let grows = if op == Op::Floor { is_negative } else { !is_negative };
            (Pair::of(0).unless(grows, fraction), grows & x.class().ne(0))
        }
    };
    let small = Pair::special(x.sign().unless(reaches_one, x.sign() | (BIAS << 20)));
    (x + addend).zip(fraction, |bits, fraction| bits & !fraction).unless(exponent.has_sign(), small)
}
