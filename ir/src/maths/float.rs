//! What the algorithms share: the layout of floats, and small steps on their bits.

use std::f64::consts;

use super::coefficients::Polynomial;
use super::term::{Term, iterate};
use crate::{DType, Scalar};

/// A real number: the nearest `f64`, and what that leaves.
#[derive(Clone, Copy)]
pub(super) struct Real(f64, f64);

pub(super) const LN_2: Real = Real(consts::LN_2, 2.3190468138462996e-17);
pub(super) const LOG2_E: Real = Real(consts::LOG2_E, 2.0355273740931033e-17);
pub(super) const LOG10_E: Real = Real(consts::LOG10_E, 1.098319650216765e-17);
pub(super) const LOG10_2: Real = Real(consts::LOG10_2, -2.8037281277851704e-18);
pub(super) const HALF_PI: Real = Real(consts::FRAC_PI_2, 6.123233995736766e-17);
pub(super) const TWO_THIRDS: Real = Real(2.0 / 3.0, 3.700743415417188e-17);

impl Real {
    /// The nearest float of the type of `like`, and the rest.
    pub fn rounded(self, like: Term) -> [Term; 2] {
        self.with_rest(like.constant(self.0))
    }

    /// A [short](Term::short) float of the type of `like`, and the rest.
    pub fn split(self, like: Term) -> [Term; 2] {
        self.with_rest(like.constant(self.0).short())
    }

    fn with_rest(self, head: Term) -> [Term; 2] {
        let taken = head.known().expect("the head is a constant").to_float();
        [head, head.constant(self.0 - taken + self.1)]
    }
}

impl<'a> Term<'a> {
    /// Chooses by this term's width.
    pub fn by_width<T>(self, single: T, double: T) -> T {
        if self.width() == 32 { single } else { double }
    }

    pub fn width(self) -> i64 {
        self.dtype().bits().into()
    }

    /// How many bits of fraction a float of this width stores.
    pub fn fraction_bits(self) -> i64 {
        self.by_width(23, 52)
    }

    /// The exponent field of 1.0.
    pub fn bias(self) -> i64 {
        self.by_width(127, 1023)
    }

    /// The bits of the least normal float, which also step the exponent by one.
    pub fn exponent_unit(self) -> i64 {
        1 << self.fraction_bits()
    }

    /// The bits, as a signed integer.
    pub fn bits(self) -> Term<'a> {
        self.bitcast(self.dtype().signed())
    }

    /// The bits, as an unsigned integer.
    pub fn unsigned(self) -> Term<'a> {
        self.bitcast(self.dtype().unsigned())
    }

    /// The float that has these bits.
    pub fn float(self) -> Term<'a> {
        self.bitcast(self.by_width(DType::F32, DType::F64))
    }

    /// This integer's value as a float.
    pub fn converted(self) -> Term<'a> {
        self.cast(self.by_width(DType::F32, DType::F64))
    }

    /// [`Term::converted`], for a magnitude under 2^51. Few vector units convert 64-bit integers.
    pub fn small_converted(self) -> Term<'a> {
        if self.width() == 32 {
            return self.converted();
        }
        let rounder = Term::Known(self.rounder().into());
        ((self + rounder.bits()).float() - rounder).pinned()
    }

    /// A sum with this has a last place of 1, so its low bits hold the other addend as an integer.
    fn rounder(self) -> f64 {
        1.5 * self.exponent_unit() as f64
    }

    /// An integer whose bits, up to the float's width of fraction less one, are those of `self + offset`.
    pub fn low_bits(self, offset: i64) -> Term<'a> {
        (self + (self.rounder() + offset as f64)).bits()
    }

    /// The nearest integer, for a magnitude under a quarter of the float's range of whole numbers.
    pub fn nearest_integer(self) -> Term<'a> {
        self.low_bits(0) - self.constant(self.rounder()).bits()
    }

    /// The nearest whole number, and the step that adds it to a float's exponent. Its magnitude is as for
    /// [`Term::nearest_integer`]. A GPU adds several times as fast as it rounds, but a loose compiler would cancel the
    /// addition.
    pub fn rounded_with_exponent_step(self) -> [Term<'a>; 2] {
        if !self.is_faithful() {
            return [self.round(), self.round().low_bits(0) << self.fraction_bits()];
        }
        let sum = self + self.rounder();
        [sum - self.rounder(), sum.bits() << self.fraction_bits()]
    }

    /// 2 to the power `self + offset`, which is whole and within the range of normal exponents.
    pub fn power_of_two(self, offset: i64) -> Term<'a> {
        (self.low_bits(self.bias() + offset) << self.fraction_bits()).float()
    }

    /// `self * 2^exponent`, rounded once, for `self` near 1 and a whole exponent up to twice the normal range.
    pub fn scaled(self, exponent: Term<'a>) -> Term<'a> {
        let half = (exponent * 0.5).floor();
        (self * half.power_of_two(0)).pinned() * (exponent - half).pinned().power_of_two(0)
    }

    /// The same float, beyond the reach of a driver's algebra. Drivers see through a bare round trip to an
    /// integer, but must keep this one, since it turns one NaN into another.
    pub fn pinned(self) -> Term<'a> {
        if self.is_faithful() { self } else { self.bits().min(self.magnitude_mask() - 1).float() }
    }

    /// The leading half of the significand, so that a product of two short floats is exact.
    pub fn short(self) -> Term<'a> {
        (self.bits() & (-1 << self.by_width(12, 27))).float()
    }

    fn magnitude_mask(self) -> i64 {
        self.by_width(i32::MAX.into(), i64::MAX)
    }

    /// The bits of the magnitude. They order as the floats do, with NaN last, and are never flushed.
    pub fn magnitude_bits(self) -> Term<'a> {
        self.bits() & self.magnitude_mask()
    }

    /// Whether the magnitude is under `limit`, which is false for NaN.
    pub fn within(self, limit: f64) -> Term<'a> {
        match self.dtype() {
            // A loose compiler may assume NaN away. Vector units compare 64-bit integers too slowly to do this in `f64`.
            DType::F32 if !self.is_faithful() => self.magnitude_bits().lt(self.constant(limit).bits()),
            _ => self.abs().lt(limit),
        }
    }

    /// Whether the top bit is set.
    pub fn has_sign(self) -> Term<'a> {
        self.bits().lt(0)
    }

    /// This float, negated where the top bit of `other` is set.
    pub fn times_sign_of(self, other: Term<'a>) -> Term<'a> {
        (self.bits() ^ (other.bits() & !self.magnitude_mask())).float()
    }

    /// This float's magnitude with the sign of `other`.
    pub fn with_sign_of(self, other: Term<'a>) -> Term<'a> {
        self.magnitude_bits().float().times_sign_of(other)
    }

    /// For a positive finite float, the bits of a normal one and the power of two that scales it back.
    /// The bits of a subnormal are converted as an integer, which no device flushes.
    pub fn normalised(self) -> [Term<'a>; 2] {
        let bits = self.magnitude_bits();
        let subnormal = bits.lt(self.exponent_unit());
        let exponent = bits.constant(0).unless(subnormal, 1 - self.bias() - self.fraction_bits());
        [bits.unless(subnormal, bits.converted().bits()), exponent]
    }

    /// A polynomial's value here, by Horner's rule.
    pub(super) fn polynomial(self, polynomial: &Polynomial) -> Term<'a> {
        match self.dtype() {
            DType::F32 => self.horner(polynomial.single),
            _ => self.horner(polynomial.double),
        }
    }

    fn horner<T: Copy + Into<Scalar>>(self, coefficients: &[T]) -> Term<'a> {
        let mut terms = coefficients.iter().rev().map(|&coefficient| Term::Known(coefficient.into()));
        let highest = terms.next().expect("a polynomial has a term");
        if !self.is_emulated() {
            return terms.fold(highest, |sum, coefficient| sum.mul_add(self, coefficient));
        }
        let step = |[x, sum, trip]: [Term<'a>; 3]| {
            let choices = terms.clone().zip(0..);
            let coefficient = choices
                .fold(highest, |earlier, (coefficient, own)| earlier.unless(trip.eq(own), coefficient));
            [x, sum.mul_add(x, coefficient), trip + 1]
        };
        iterate(
            terms.len() as i32,
            [self, highest, Term::Known(0.into())],
            |_| Term::Known(true.into()),
            step,
        )[1]
    }

    /// `x + x³ P(x²)`.
    pub(super) fn odd_series(self, polynomial: &Polynomial) -> Term<'a> {
        let square = self * self;
        (self * square).mul_add(square.polynomial(polynomial), self)
    }
}
