//! Conversions from and to the bits of `f64`s and of 64-bit integers. An `f32` is passed as its bits too, so no device
//! flushes it.

use super::layout::{BIAS, INFINITY, NAN, normalised};
use super::words::{Pair, SIGN, Words, flag, spread_sign, word};
use crate::maths::term::Term;

pub(super) const SINGLE_BIAS: i64 = 127;
pub(super) const SINGLE_INFINITY: i64 = 0x7f80_0000;
pub(super) const SINGLE_NAN: i64 = 0x7fc0_0000;

pub(super) fn double_from_single(bits: Term) -> Pair {
    let (sign, magnitude) = (bits & SIGN, bits & (SIGN - 1));
    let widened = Pair::extended(magnitude) << 29;
    let usual = widened.with_high((widened.high() + ((BIAS - SINGLE_BIAS) << 20)) | sign);
    usual.or_rarely((magnitude - (1 << 23)).lt(SINGLE_INFINITY - (1 << 23)), || {
        // A subnormal is its bits times 2^-149, and they convert exactly as an integer.
        let scaled = Pair::extended(magnitude.bits().converted().unsigned()) << 29;
        let tiny = scaled.with_high(scaled.high() + ((BIAS - SINGLE_BIAS - 149) << 20));
        let special = word(0).unless(magnitude.ne(0), INFINITY).unless(magnitude.gt(SINGLE_INFINITY), NAN);
        let rare = Pair::special(special).unless((magnitude - 1).lt((1 << 23) - 1), tiny);
        rare.with_high(rare.high() | sign)
    })
}

/// The bits of the `f32` nearest to `significand * 2^(exponent - SINGLE_BIAS - 62)`, where bit 62 leads.
pub(super) fn rounded_single<'a>(significand: Pair<'a>, exponent: Term<'a>) -> Term<'a> {
    let field = exponent - 1;
    let is_tiny = field.has_sign();
    let kept = Words([significand.high()])
        .sticking(significand.low())
        .aligned(word(0).unless(is_tiny, 0 - field))
        .low();
    let bits = ((kept + ((kept >> 7) & 1) + 0x3f) >> 7) + (field.unless(is_tiny, 0) << 23);
    bits.unless(field.bits().ge(0xfe), SINGLE_INFINITY)
}

pub(super) fn single_from_double(x: Pair) -> Term {
    let unpacked = x.loosely_unpacked();
    rounded_single(unpacked.significand << 10, unpacked.exponent - (BIAS - SINGLE_BIAS))
        .unless(x.is_nan(), SINGLE_NAN)
        | x.sign()
}

/// An integer's sign bit and magnitude.
fn signed_apart(x: Pair, is_signed: bool) -> (Term, Pair) {
    if is_signed { (x.sign(), x.negated_by(spread_sign(x.high()))) } else { (word(0), x) }
}

/// A magnitude with its top bit clear, and 1 if it was halved for that.
fn with_room(magnitude: Pair) -> (Pair, Term) {
    let is_full = magnitude.high().has_sign();
    (magnitude.unless(is_full, magnitude.aligned(word(1))), flag(is_full))
}

pub(super) fn double_from_integer(x: Pair, is_signed: bool) -> Pair {
    let (sign, magnitude) = signed_apart(x, is_signed);
    let (significand, halvings) = with_room(magnitude);
    normalised(sign, significand, halvings + (BIAS + 62))
}

/// It does not go through an `f64`, which would round twice.
pub(super) fn single_from_integer(x: Pair, is_signed: bool) -> Term {
    let (sign, magnitude) = signed_apart(x, is_signed);
    let (significand, halvings) = with_room(magnitude);
    let shift = (significand.leading_zeros() - 1) & 63;
    rounded_single(significand.shifted_left(shift), halvings + (SINGLE_BIAS + 62) - shift)
        .unless(x.is_zero(), 0)
        | sign
}

/// Truncates and saturates, and gives 0 for NaN.
pub(super) fn integer_from_double(x: Pair, is_signed: bool) -> Pair {
    let (exponent, mask) = (x.exponent_field() - BIAS, spread_sign(x.high()));
    let leading = x << 11;
    let magnitude = leading.with_high(leading.high() | SIGN).shifted_right((63 - exponent) & 63, word(0)).0;
    let is_nothing = exponent.has_sign() | x.is_nan();
    if !is_signed {
        return magnitude
            .unless(exponent.gt(63), Pair::of(u64::MAX))
            .unless(is_nothing | mask.ne(0), Pair::of(0));
    }
    let limit = Pair::of(i64::MAX as u64).zip(Words([mask; 2]), |highest, mask| highest ^ mask);
    magnitude.negated_by(mask).unless(exponent.gt(62), limit).unless(is_nothing, Pair::of(0))
}
