//! Real and complex arithmetic that rounds alike on every machine, and whose squares stay in range.

use std::ops::{Add, Div, Mul, Sub};

use num_complex::Complex64;

const EXPONENT_BIAS: i32 = f64::MAX_EXP - 1;
const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;

/// Above this, what underflow takes from a sum is less than what rounding does.
pub(super) const TINY: f64 = f64::MIN_POSITIVE / f64::EPSILON;

/// `f64` or `Complex64`.
pub(super) trait Scalar:
    Copy
    + From<f64>
    + Into<Complex64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
{
    const IS_REAL: bool;

    /// A real type drops the imaginary part.
    fn from_complex(z: Complex64) -> Self;

    fn conjugate(self) -> Self;

    fn squared_modulus(self) -> f64;

    /// The larger part's absolute value: a cheap stand-in for the modulus.
    fn size(self) -> f64;
}

impl Scalar for f64 {
    const IS_REAL: bool = true;

    fn from_complex(z: Complex64) -> Self {
        z.re
    }

    fn conjugate(self) -> Self {
        self
    }

    fn squared_modulus(self) -> f64 {
        self * self
    }

    fn size(self) -> f64 {
        self.abs()
    }
}

impl Scalar for Complex64 {
    const IS_REAL: bool = false;

    fn from_complex(z: Complex64) -> Self {
        z
    }

    fn conjugate(self) -> Self {
        self.conj()
    }

    fn squared_modulus(self) -> f64 {
        self.re * self.re + self.im * self.im
    }

    fn size(self) -> f64 {
        self.re.abs().max(self.im.abs())
    }
}

/// `⌊log₂ x⌋` of a positive number, kept to where that power of two and its reciprocal are both normal.
pub(super) fn exponent(x: f64) -> i32 {
    ((x.to_bits() >> FRACTION_BITS) as i32 - EXPONENT_BIAS).clamp(1 - EXPONENT_BIAS, EXPONENT_BIAS - 1)
}

pub(super) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + EXPONENT_BIAS) as u64) << FRACTION_BITS)
}

/// The power of two that brings the largest element near 1. Multiplying by it rounds nothing that matters.
pub(super) fn unit_scale<T: Scalar>(elements: impl IntoIterator<Item = T>) -> f64 {
    power_of_two(-exponent(elements.into_iter().map(T::size).fold(0.0, f64::max)))
}

/// The Euclidean norm.
pub(super) fn length<T: Scalar>(elements: impl Iterator<Item = T> + Clone) -> f64 {
    let squares = |scale: f64| elements.clone().map(|x| (x * scale).squared_modulus()).sum::<f64>();
    let unscaled = squares(1.0);
    if (TINY..f64::INFINITY).contains(&unscaled) {
        return unscaled.sqrt();
    }
    let scale = unit_scale(elements.clone());
    squares(scale).sqrt() / scale
}

pub(super) fn modulus<T: Scalar>(x: T) -> f64 {
    length([x].into_iter())
}

/// `x / |x|`, or 1 for zero.
pub(super) fn phase<T: Scalar>(x: T) -> T {
    let x = x * unit_scale([x]);
    if x.size() == 0.0 { T::from(1.0) } else { x / modulus(x) }
}

pub(super) fn quotient(dividend: Complex64, divisor: Complex64) -> Complex64 {
    let scale = unit_scale([divisor]);
    let divisor = divisor * scale;
    dividend * scale * divisor.conj() / divisor.squared_modulus()
}

/// One of the square roots. That of a real number is exactly real, or exactly imaginary and above the axis.
pub(super) fn square_root(z: Complex64) -> Complex64 {
    let larger = ((modulus(z) + z.re.abs()) / 2.0).sqrt();
    let smaller = if larger == 0.0 { 0.0 } else { z.im / (2.0 * larger) };
    if z.re >= 0.0 { Complex64::new(larger, smaller) } else { Complex64::new(smaller, larger) }
}

pub(super) fn add_multiple<T: Scalar>(sums: &mut [T], factor: T, terms: &[T]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = *sum + factor * term);
}
