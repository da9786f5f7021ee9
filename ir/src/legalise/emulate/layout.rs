//! Takes the bits of an `f64` apart, and rounds a result back into them.
//!
//! Exponents are biased as in the format, but may leave its range. They are words in two's complement.

use super::words::{Pair, SIGN, Words, flag, word};
use crate::maths::term::Term;

pub(super) const BIAS: i64 = 1023;

/// The high words of infinity, of a NaN, and of the least normal number.
pub(super) const INFINITY: i64 = 0x7ff0_0000;
pub(super) const NAN: i64 = 0x7ff8_0000;
pub(super) const EXPONENT_UNIT: i64 = 1 << 20;

/// What [`Pair::unpacked`] gives 0, so that it is far below every other number, and even below their products.
pub(super) const EXPONENT_OF_ZERO: i64 = -4096;

/// A finite magnitude: `significand * 2^(exponent - BIAS - 52)`, where bit 52 leads unless it is 0.
#[derive(Clone, Copy)]
pub(super) struct Unpacked<'a> {
    pub significand: Pair<'a>,
    pub exponent: Term<'a>,
}

impl<'a> Pair<'a> {
    /// The sign bit, in its place in the high word.
    pub fn sign(self) -> Term<'a> {
        self.high() & SIGN
    }

    pub fn magnitude(self) -> Self {
        self.with_high(self.high() & (SIGN - 1))
    }

    pub fn negated(self) -> Self {
        self.with_high(self.high() ^ SIGN)
    }

    pub fn exponent_field(self) -> Term<'a> {
        (self.high() >> 20) & 0x7ff
    }

    /// A word that is 0 for the zeros, [`INFINITY`] for the infinities, more for NaN and less for the rest.
    pub fn class(self) -> Term<'a> {
        self.magnitude().high() | flag(self.low().ne(0))
    }

    pub fn is_nan(self) -> Term<'a> {
        self.class().gt(INFINITY)
    }

    pub fn is_finite(self) -> Term<'a> {
        self.magnitude().high().lt(INFINITY)
    }

    /// The float with this high word and a low word of 0.
    pub fn special(high: Term<'a>) -> Self {
        Words([word(0), high])
    }

    /// As [`Pair::unpacked`], but a subnormal or 0 keeps its leading zeros, with an exponent of 1.
    pub fn loosely_unpacked(self) -> Unpacked<'a> {
        let exponent = self.exponent_field().max(1);
        Unpacked { significand: self.with_high(self.magnitude().high() - ((exponent - 1) << 20)), exponent }
    }

    pub fn unpacked(self) -> Unpacked<'a> {
        let (field, fraction) = (self.exponent_field(), self.with_high(self.high() & (EXPONENT_UNIT - 1)));
        let [low, high, exponent] =
            field.ne(0).or_rarely([self.low(), fraction.high() | EXPONENT_UNIT, field], || {
                let shift = (fraction.leading_zeros() - 11) & 63;
                let Words([low, high]) = fraction.shifted_left(shift);
                [low, high, (1 - shift).unless(fraction.is_zero(), EXPONENT_OF_ZERO)]
            });
        Unpacked { significand: Words([low, high]), exponent }
    }
}

/// The float nearest to `significand * 2^(exponent - BIAS - 62)`. Bit 62 leads, unless the exponent is 1 or less.
pub(super) fn rounded<'a>(sign: Term<'a>, significand: Pair<'a>, exponent: Term<'a>) -> Pair<'a> {
    // The leading bit is added to the field, as is any carry from rounding.
    let field = exponent - 1;
    let [low, high, field] =
        field.lt(0x7fe).or_rarely([significand.low(), significand.high(), field], || {
            let is_tiny = field.has_sign();
            let Words([low, high]) = Pair::of(0).unless(is_tiny, significand.aligned(0 - field));
            [low, high, word(0x7ff).unless(is_tiny, 0)]
        });
    let bits = (Words([low, high]) + Pair::extended(((low >> 10) & 1) + 0x1ff)) >> 10;
    bits.with_high(bits.high() + ((field << 20) | sign))
}

/// As [`rounded`], wherever the leading bit of the significand is below bit 63.
pub(super) fn normalised<'a>(sign: Term<'a>, significand: Pair<'a>, exponent: Term<'a>) -> Pair<'a> {
    let shift = (significand.leading_zeros() - 1) & 63;
    rounded(sign, significand.shifted_left(shift), (exponent - shift).unless(significand.is_zero(), 1))
}
