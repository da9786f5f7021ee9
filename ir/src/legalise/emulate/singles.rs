//! IEEE's arithmetic on the bits of `f32`s, for operands that a device's own gets wrong. It has no branch.

use super::arithmetic::{UNDER, to_single, to_word};
use super::casts::{SINGLE_BIAS as BIAS, SINGLE_INFINITY as INFINITY, SINGLE_NAN as NAN, rounded_single};
use super::layout::EXPONENT_OF_ZERO;
use super::words::{Pair, SIGN, Words, flag, spread_sign, word};
use crate::maths::term::Term;

/// The bits of the least normal number, and so the leading bit of a significand.
const UNIT: i64 = 1 << 23;

fn magnitude(x: Term) -> Term {
    x & (SIGN - 1)
}

fn is_finite(x: Term) -> Term {
    magnitude(x).lt(INFINITY)
}

fn is_ordinary(x: Term) -> Term {
    (magnitude(x) - 1).lt(INFINITY - 1)
}

/// A finite number's significand, whose leading bit is [`UNIT`] unless it is 0, and its biased exponent.
fn unpacked(x: Term) -> [Term; 2] {
    let (bits, is_zero) = (magnitude(x), magnitude(x).eq(0));
    // A subnormal is its bits times 2^-149, and they convert exactly as an integer.
    let normal = bits.unless(bits.lt(UNIT), to_single(bits).unsigned());
    let exponent = (normal >> 23) - word(0).unless(bits.lt(UNIT), 149);
    [((normal & (UNIT - 1)) | UNIT).unless(is_zero, 0), exponent.unless(is_zero, EXPONENT_OF_ZERO)]
}

/// As [`rounded_single`], for a significand whose bit 30 leads, with a remainder after it.
fn rounded<'a>(significand: Term<'a>, rest: Term<'a>, exponent: Term<'a>) -> Term<'a> {
    rounded_single(Words([rest, significand]), exponent)
}

pub(super) fn add<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let swaps = magnitude(x).lt(magnitude(y));
    let [(a, a_exponent), (b, b_exponent)] = [x.unless(swaps, y), y.unless(swaps, x)].map(|float| {
        let exponent = (magnitude(float) >> 23).max(1);
        (Words([(magnitude(float) - ((exponent - 1) << 23)) << 6]), exponent)
    });
    let sum = a + b.aligned(a_exponent - b_exponent).negated_by(spread_sign(x ^ y));
    let shift = (sum.leading_zeros() - 1) & 31;
    let finite = rounded(sum.low() << shift, word(0), a_exponent + 1 - shift) | (x.unless(swaps, y) & SIGN);
    finite.unless(sum.is_zero(), x & y & SIGN).unless(!(is_finite(x) & is_finite(y)), special_sum(x, y))
}

/// Either operand is infinite or NaN.
fn special_sum<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    x.unless(magnitude(x).lt(magnitude(y)), y).unless((x ^ y).eq(SIGN), NAN)
}

pub(super) fn multiply<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let ([a, a_exponent], [b, b_exponent]) = (unpacked(x), unpacked(y));
    let product = Pair::product_of(a << 7, b << 8);
    let is_under_two = product.high().lt(1 << 30);
    let exponent = a_exponent + b_exponent - (BIAS - 1) - flag(is_under_two);
    let finite = rounded_single(product.unless(is_under_two, product << 1), exponent) | ((x ^ y) & SIGN);
    finite.unless(!(is_finite(x) & is_finite(y)), special_product(x, y))
}

/// Either operand is infinite or NaN.
fn special_product<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let is_nan = (magnitude(x) - 1).max(magnitude(y) - 1).ge(INFINITY);
    (((x ^ y) & SIGN) | INFINITY).unless(is_nan, NAN)
}

/// `x * y + z`, rounded once. Bit 60 of each 64-bit term stands for its exponent.
pub(super) fn multiply_and_add<'a>(x: Term<'a>, y: Term<'a>, z: Term<'a>) -> Term<'a> {
    let [[a, a_exponent], [b, b_exponent], [c, c_exponent]] = [x, y, z].map(unpacked);
    let (product, addend) = (Pair::product_of(a << 7, b << 7), Words([word(0), c << 5]));
    let excess = a_exponent + b_exponent - BIAS - c_exponent;
    let swaps = excess.has_sign();
    let lesser = addend.unless(swaps, product).aligned(excess.unless(swaps, 0 - excess));
    let sum = product.unless(swaps, addend) + lesser.negated_by(spread_sign(x ^ y ^ z));

    let size = sum.negated_by(spread_sign(sum.high()));
    let shift = (size.leading_zeros() - 1) & 63;
    let exponent = c_exponent + excess.unless(swaps, 0) + 2 - shift;
    let sign = ((x ^ y).unless(swaps, z) ^ sum.high()) & SIGN;
    let finite =
        (rounded_single(size.shifted_left(shift), exponent) | sign).unless(sum.is_zero(), (x ^ y) & z & SIGN);

    let has_finite_product = is_finite(x) & is_finite(y);
    let special = special_sum(special_product(x, y).unless(has_finite_product, 0), z);
    finite.unless(!(has_finite_product & is_finite(z)), special)
}

/// Adds 1 to an estimate if its remainder has room for another `step`. Also gives what then remains.
fn corrected<'a>(estimate: Term<'a>, remainder: Term<'a>, step: Term<'a>) -> [Term<'a>; 2] {
    let is_low = remainder.ge(step);
    [estimate + flag(is_low), remainder.unless(is_low, remainder - step)]
}

/// Long division in two digits, each of which is estimated a little low.
pub(super) fn divide<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    const DIGIT_BITS: i64 = 13;
    let ([a, a_exponent], [b, b_exponent]) = (unpacked(x), unpacked(y));
    let (mut remainder, mut quotient) = (a.unless(a.lt(b), a << 1), word(0));
    let scale = (UNDER * f64::from(1 << DIGIT_BITS)) / to_single(b | UNIT);
    for _ in 0..2 {
        let digit = to_word(to_single(remainder & (4 * UNIT - 1)) * scale);
        remainder = (remainder << DIGIT_BITS) - digit * b;
        quotient = (quotient << DIGIT_BITS) + digit;
    }
    let [quotient, remainder] = corrected(quotient, remainder, b);
    let finite = rounded(quotient << 4, remainder, a_exponent - b_exponent + BIAS - flag(a.lt(b)));

    let [x_size, y_size] = [x, y].map(magnitude);
    let is_nan = x_size.max(y_size).gt(INFINITY) | x_size.eq(y_size);
    let special = word(0).unless(x_size.gt(y_size), INFINITY).unless(is_nan, NAN);
    special.unless(is_ordinary(x) & is_ordinary(y), finite) | ((x ^ y) & SIGN)
}

/// The root of a number from 1 to 4 is estimated to 13 bits after the point, and its remainder gives 12 more.
pub(super) fn square_root(x: Term) -> Term {
    let [significand, exponent] = unpacked(x);
    let square = (significand | UNIT) << flag((exponent & 1).eq(0));
    let rough = to_single(square << 3).sqrt();
    let first = to_word(rough * UNDER);
    let digit = to_word(to_single((square << 3) - first * first) * (UNDER * 2048.0 / rough));
    let root = (first << 12) + digit;
    let [root, remainder] = corrected(root, (square << 27) - root * root, (root << 1) + 1);
    let special = x.unless(x.gt(SIGN), NAN);
    special.unless((x - 1).lt(INFINITY - 1), rounded(root << 5, remainder, (exponent + BIAS) >> 1))
}
