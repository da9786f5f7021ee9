//! Functions of the digits of integers and floats.

use fusewire_ir::{DType, Scalar};

use super::is_double;
use crate::lazy::build;
use crate::{Array, DynArray, Float, Integer, Operand, cond, stop_gradient, while_each};

/// Euclid's algorithm takes at most this many steps on 64 bits.
const EUCLID_STEPS: i32 = 96;

/// The layout of `f32` or `f64`.
struct Format {
    dtype: DType,
    fraction_bits: i32,
    bias: i32,
}

impl Format {
    fn of(x: &DynArray) -> Format {
        match is_double(x) {
            true => Format { dtype: DType::F64, fraction_bits: 52, bias: 1023 },
            false => Format { dtype: DType::F32, fraction_bits: 23, bias: 127 },
        }
    }

    fn integer(&self, value: i128) -> DynArray {
        Array::constant(Scalar::from_int(self.dtype.signed(), value))
    }

    /// The exponent must be that of a normal number.
    fn power_of_two(&self, exponent: &Array<i32>) -> DynArray {
        let biased = (exponent + Array::constant(self.bias)).cast_to(self.dtype.signed());
        (biased << self.integer(self.fraction_bits.into())).bitcast_to(self.dtype)
    }

    /// Either half of the power leaves a fraction a normal number, so for one only the second product rounds.
    fn scaled(&self, x: &DynArray, exponent: Array<i32>) -> DynArray {
        let total = within(&exponent, 2 * self.bias - 4);
        let half = &total >> Array::constant(1);
        x * self.power_of_two(&half) * self.power_of_two(&(total - half))
    }

    /// It reads the bits, since a device may take subnormal floats for zero.
    fn split(&self, x: &DynArray) -> (DynArray, Array<i32>) {
        let (x, unit) = (&stop_gradient(x), 1i128 << self.fraction_bits);
        let (magnitude, zero) = (
            x.bitcast_to(self.dtype.signed()) & self.integer(unit * (2 * i128::from(self.bias) + 2) - 1),
            self.integer(0),
        );
        // A subnormal number is its bits, as an integer, times the least one.
        let is_subnormal = magnitude.lt(self.integer(unit));
        let normal =
            cond(&is_subnormal, magnitude.cast_to(self.dtype).bitcast_to(self.dtype.signed()), &magnitude);
        let [usual, lowered] =
            [self.bias - 1, 2 * (self.bias - 1) + self.fraction_bits].map(Array::<i32>::constant);
        let exponent = (&normal >> self.integer(self.fraction_bits.into())).cast::<i32>()
            - cond(is_subnormal, lowered, usual);
        let fraction = (normal & self.integer(unit - 1)) | self.integer(unit * i128::from(self.bias - 1));
        let is_split = x.is_finite() & magnitude.ne(zero);
        (
            cond(&is_split, fraction.bitcast_to(self.dtype).copysign(x), x),
            cond(is_split, exponent, Array::constant(0)),
        )
    }
}

fn within(exponent: &Array<i32>, limit: i32) -> Array<i32> {
    exponent.clamp(Array::constant(-limit), Array::constant(limit))
}

impl<T: Float> Array<T> {
    #[track_caller]
    fn wide(&self, name: &'static str) -> DynArray {
        build(name, |b| b.float_operand(self).and_then(|x| b.widened(x)))
    }

    /// A fraction whose magnitude is from 1/2 to below 1, and the power of two that it is multiplied by. Zeros, infinities
    /// and NaN stay as they are, with the exponent 0.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (fraction, exponent) = Array::scalar(-12.0f32).frexp();
    /// assert_eq!((fraction.to_scalar()?, exponent.to_scalar()?), (-0.75, 4));
    /// assert_eq!(fraction.ldexp(exponent).to_scalar()?, -12.0);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn frexp(&self) -> (Array<T>, Array<i32>) {
        let x = self.wide("frexp");
        let format = Format::of(&x);
        let (fraction, exponent) = format.split(&x);
        (fraction.with_derivative_of(format.scaled(&x, -&exponent)).cast_like(self), exponent)
    }

    /// Each element times 2 to the power of `exponent`, rounded once.
    #[track_caller]
    pub fn ldexp(&self, exponent: impl Operand<i32>) -> Array<T> {
        let x = self.wide("ldexp");
        let (format, exponent) = (Format::of(&x), exponent.into_array());
        let (fraction, own) = format.split(&x);
        let result = format.scaled(&fraction, own + within(&exponent, 4 * format.bias));
        result.with_derivative_of(format.scaled(&x, exponent)).cast_like(self)
    }
}

impl<T: Integer> Array<T> {
    #[track_caller]
    fn integers(&self, name: &'static str) -> DynArray {
        build(name, |b| {
            let x = b.operand(self)?;
            b.ensure(x.ty.dtype.is_integer(), || format!("it is not defined on {}", x.ty.dtype))
                .map(|()| x.clone())
        })
    }

    /// In the unsigned type, which holds that of the least integer too.
    #[track_caller]
    fn magnitude(&self, name: &'static str) -> DynArray {
        self.integers(name).abs().cast_to(self.dtype().map_or(DType::U8, DType::unsigned))
    }

    /// The greatest common divisor of the magnitudes. That of two zeros is 0.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![12, -9, 0]);
    /// assert_eq!((a.gcd(6).to_vec()?, a.lcm(6).to_vec()?), (vec![6, 3, 6], vec![12, 18, 0]));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn gcd(&self, other: impl Operand<T>) -> Array<T> {
        euclid(self.magnitude("gcd"), other.into_array().magnitude("gcd")).cast_like(self)
    }

    /// The least common multiple of the magnitudes, wrapped into the type.
    #[track_caller]
    pub fn lcm(&self, other: impl Operand<T>) -> Array<T> {
        let (a, b) = (self.magnitude("lcm"), other.into_array().magnitude("lcm"));
        (&a / euclid(a.clone(), b.clone()) * b).cast_like(self)
    }

    /// How many of each element's bits are set.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![5i16, -1]).count_ones().to_vec()?, [2, 16]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn count_ones(&self) -> Array<u8> {
        let dtype = self.dtype().map_or(DType::U8, DType::unsigned);
        let number = |bits: u64| DynArray::constant(Scalar::from_int(dtype, bits.into()));
        // Each step adds neighbouring fields, which then have twice the width.
        let widen = |counts: DynArray, step: u32| {
            let (width, mask) = (number(1 << step), number(u64::MAX / ((1 << (1 << step)) + 1)));
            (&counts & &mask) + ((counts >> width) & mask)
        };
        (0..dtype.bits().ilog2()).fold(self.integers("count_ones").cast_to(dtype), widen).cast()
    }
}

#[track_caller]
fn euclid(a: DynArray, b: DynArray) -> DynArray {
    let zero = b.constant_like(0.0);
    while_each(Array::constant(EUCLID_STEPS), (a, b), |(_, b)| b.ne(&zero), |(a, b)| (b.clone(), a % b)).0
}
