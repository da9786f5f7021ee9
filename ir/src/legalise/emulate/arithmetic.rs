//! IEEE's arithmetic on the bits of `f64`s, rounded to nearest. A result that is NaN has no particular payload.

use super::layout::{BIAS, INFINITY, NAN, normalised, rounded};
use super::words::{Pair, SIGN, Words, flag, spread_sign, word};
use crate::DType;
use crate::maths::term::Term;

pub(super) fn add<'a>(x: Pair<'a>, y: Pair<'a>) -> Pair<'a> {
    let swaps = x.magnitude().lt(y.magnitude());
    let (larger, smaller) = (x.unless(swaps, y), y.unless(swaps, x));
    let [a, b] = [larger, smaller].map(Pair::loosely_unpacked);
    let addend = (b.significand << 9).aligned(a.exponent - b.exponent);
    let sum = (a.significand << 9) + addend.negated_by(spread_sign(x.high() ^ y.high()));
    let sign = larger.sign().unless(sum.is_zero(), x.sign() & y.high());
    normalised(sign, sum, a.exponent + 1).or_rarely(larger.is_finite(), || special_sum(larger, smaller))
}

/// Either operand is infinite or NaN.
fn special_sum<'a>(x: Pair<'a>, y: Pair<'a>) -> Pair<'a> {
    let cancels = x.class().eq(y.class()) & x.sign().ne(y.sign());
    Pair::special(x.high().unless(x.is_finite(), y.high()).unless(x.is_nan() | y.is_nan() | cancels, NAN))
}

pub(super) fn multiply<'a>(x: Pair<'a>, y: Pair<'a>) -> Pair<'a> {
    let [a, b] = [x, y].map(Pair::unpacked);
    let product = (a.significand << 10).wide_product(b.significand << 11).upper();
    let is_under_two = product.high().lt(1 << 30);
    let exponent = a.exponent + b.exponent - (BIAS - 1) - flag(is_under_two);
    rounded(x.sign() ^ y.sign(), product.unless(is_under_two, product << 1), exponent)
        .or_rarely(x.is_finite() & y.is_finite(), || special_product(x, y))
}

/// Either operand is infinite or NaN.
fn special_product<'a>(x: Pair<'a>, y: Pair<'a>) -> Pair<'a> {
    let is_nan = x.is_nan() | y.is_nan() | x.class().eq(0) | y.class().eq(0);
    Pair::special(((x.sign() ^ y.sign()) | INFINITY).unless(is_nan, NAN))
}

/// `x * y + z`, rounded once. Bit 124 of each 128-bit term stands for its exponent.
pub(super) fn multiply_and_add<'a>(x: Pair<'a>, y: Pair<'a>, z: Pair<'a>) -> Pair<'a> {
    let [a, b, c] = [x, y, z].map(Pair::unpacked);
    let (product, product_sign) =
        ((a.significand << 10).wide_product(b.significand << 10), x.sign() ^ y.sign());
    let Words([low, high]) = c.significand << 8;
    let addend = Words([word(0), word(0), low, high]);

    let excess = a.exponent + b.exponent - BIAS - c.exponent;
    let swaps = excess.has_sign();
    let lesser = addend.unless(swaps, product).aligned(excess.unless(swaps, 0 - excess));
    let sum = product.unless(swaps, addend) + lesser.negated_by(spread_sign(product_sign ^ z.high()));
    let magnitude = sum.negated_by(spread_sign(sum.high()));
    let sign = product_sign.unless(swaps, z.sign()) ^ (sum.high() & SIGN);

    let (shift, is_zero) = ((magnitude.leading_zeros() - 1) & 127, sum.is_zero());
    let exponent = c.exponent + excess.unless(swaps, 0) + 2 - shift;
    let finite = rounded(
        sign.unless(is_zero, product_sign & z.high()),
        magnitude.shifted_left(shift).upper(),
        exponent.unless(is_zero, 1),
    );
    let has_finite_product = x.is_finite() & y.is_finite();
    finite.or_rarely(has_finite_product & z.is_finite(), || {
        special_sum(special_product(x, y).unless(has_finite_product, Pair::of(0)), z)
    })
}

/// An estimate in `f32` is scaled by this, so that it is too low on any device, and never by as much as 2^-17.
pub(super) const UNDER: f64 = 1.0 - 1.0 / (1 << 18) as f64;

/// For a word under 2^31.
pub(super) fn to_single(word: Term) -> Term {
    word.bits().cast(DType::F32)
}

pub(super) fn to_word(single: Term) -> Term {
    single.cast(DType::I32).unsigned()
}

/// Long division in four digits of 14 bits. Each is estimated a little low, so the remainder stays under twice the divisor.
pub(super) fn divide<'a>(x: Pair<'a>, y: Pair<'a>) -> Pair<'a> {
    const DIGIT_BITS: i64 = 14;
    let [a, b] = [x, y].map(Pair::unpacked);
    let is_under_one = a.significand.lt(b.significand);
    let (mut remainder, mut quotient) = (a.significand.unless(is_under_one, a.significand << 1), Pair::of(0));
    let leading = |number: Pair<'a>| to_single((number >> 24).low());
    let scale = (UNDER * f64::from(1 << DIGIT_BITS)) / leading(b.significand);
    for _ in 0..4 {
        let digit = Pair::extended(to_word(leading(remainder) * scale));
        remainder = (remainder << DIGIT_BITS) - digit * b.significand;
        quotient = (quotient << DIGIT_BITS) + digit;
    }
    let exponent = a.exponent - b.exponent + BIAS - flag(is_under_one);
    let sign = x.sign() ^ y.sign();
    rounded(sign, corrected(quotient, remainder, b.significand, 6), exponent).or_rarely(
        is_ordinary(x) & is_ordinary(y),
        || {
            let is_nan = x.is_nan() | y.is_nan() | x.class().eq(y.class());
            let is_infinite = x.class().eq(INFINITY) | y.class().eq(0);
            Pair::special(sign.unless(is_infinite, sign | INFINITY).unless(is_nan, NAN))
        },
    )
}

/// Whether it is finite and not 0.
fn is_ordinary(x: Pair) -> Term {
    (x.class() - 1).lt(INFINITY - 1)
}

/// Adds 1 to an estimate if its remainder has room for another `step`, and then raises it by `shift` bits.
fn corrected<'a>(estimate: Pair<'a>, remainder: Pair<'a>, step: Pair<'a>, shift: i64) -> Pair<'a> {
    let is_inexact = !(remainder.is_zero() | remainder.eq(step));
    ((estimate + Pair::extended(flag(!remainder.lt(step)))) << shift).sticking(flag(is_inexact))
}

/// The root of a number from 1 to 4 is estimated to 16 bits after the point. Each of three steps adds 13, from the remainder.
pub(super) fn square_root(x: Pair) -> Pair {
    const DIGIT_BITS: i64 = 13;
    let unpacked = x.unpacked();
    let square = unpacked.significand.unless((unpacked.exponent & 1).eq(0), unpacked.significand << 1);
    let rough = to_single((square >> 24).low()).sqrt();
    // With `bits` after the point, a root's remainder is under 2^(bits + 3).
    let remainder = |root, bits: i64| {
        let scaled = if 2 * bits < 52 { square >> (52 - 2 * bits) } else { square << (2 * bits - 52) };
        scaled - root * root
    };
    let (mut root, inverse) = (Pair::extended(to_word(rough * (4.0 * UNDER))), UNDER / rough);
    for bits in [16, 29, 42] {
        let dropped = (bits - 26).max(0);
        let scale = 2f64.powi((dropped + DIGIT_BITS + 14 - 1 - bits) as i32);
        let digit = to_word(to_single((remainder(root, bits) >> dropped).low()) * (inverse * scale));
        root = (root << DIGIT_BITS) + Pair::extended(digit);
    }
    let significand = corrected(root, remainder(root, 55), (root << 1) + Pair::of(1), 7);
    rounded(word(0), significand, (unpacked.exponent + BIAS) >> 1)
        .or_rarely(is_ordinary(x) & !x.high().has_sign(), || {
            x.unless(x.high().has_sign() & x.class().ne(0), Pair::special(word(NAN)))
        })
}
