//! Functions of floats that are made of their bits, or of other functions.

use fusewire_ir::{DType, Scalar};

use super::cond;
use crate::lazy::{build, without_trap};
use crate::{Array, DynArray, Float, Inexact, Operand, stop_gradient};

impl<T: Inexact> Array<T> {
    /// Where the element, or either of its parts, is an infinity.
    #[track_caller]
    pub fn is_infinite(&self) -> Array<bool> {
        self.any_part("is_infinite", |part| part.abs().eq(part.constant_like(f64::INFINITY)))
    }

    /// Where no part of the element is an infinity or NaN.
    #[track_caller]
    pub fn is_finite(&self) -> Array<bool> {
        !self.any_part("is_finite", |part| !part.abs().lt(part.constant_like(f64::INFINITY)))
    }

    #[track_caller]
    fn any_part(&self, name: &'static str, test: impl Fn(DynArray) -> Array<bool>) -> Array<bool> {
        let z: DynArray = build(name, |b| b.inexact_operand(self));
        if z.dtype().is_ok_and(DType::is_complex) { test(z.re()) | test(z.im()) } else { test(z) }
    }
}

impl<T: Float> Array<T> {
    /// This array, or an error that names the operation if it is not of floats.
    #[track_caller]
    fn floats(&self, name: &'static str) -> Array<T> {
        build(name, |b| b.float_operand(self))
    }

    /// An array that carries an error passes it on, whatever type it is then read as.
    fn width(&self) -> DType {
        self.dtype().unwrap_or(DType::F32)
    }

    /// A function of two halves, computed in `f32`. `None` for other types.
    #[track_caller]
    fn in_f32(
        &self,
        other: &Array<T>,
        function: fn(&Array<f32>, Array<f32>) -> Array<f32>,
    ) -> Option<Array<T>> {
        let are_halves = self.width().is_half() && self.width() == other.width();
        are_halves.then(|| function(&self.cast(), other.cast()).cast_to(self.width()).typed())
    }

    #[track_caller]
    fn bits(&self) -> DynArray {
        self.bitcast_to(self.width().signed())
    }

    fn bit_pattern(&self, bits: u64) -> DynArray {
        Array::constant(Scalar::from_bits(self.width().signed(), bits))
    }

    /// Where the sign bit is set, which includes -0.
    #[track_caller]
    pub fn is_sign_negative(&self) -> Array<bool> {
        self.floats("is_sign_negative").bits().lt(self.bit_pattern(0))
    }

    /// Each element's magnitude with the sign bit of `sign`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![2.0f32, -3.0]).copysign(-0.0).to_vec()?, [-2.0, -3.0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn copysign(&self, sign: impl Operand<T>) -> Array<T> {
        let (x, sign) = (self.floats("copysign"), sign.into_array().floats("copysign"));
        let (mask, zero) = (self.bit_pattern(1 << (self.width().bits() - 1)), self.bit_pattern(0));
        let (own, given) = (x.bits(), sign.bits());
        let copied: Array<T> = ((&own & !&mask) | (&given & mask)).bitcast_to(self.width()).typed();
        copied.with_derivative_of(cond((own ^ given).lt(zero), -&x, x))
    }

    /// The float that comes next on the way to `towards`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let next = Array::from(vec![1.0f32, 0.0, 9.0]).next_after(2.0);
    /// assert_eq!(next.to_vec()?, [1f32.next_up(), 0f32.next_up(), 9f32.next_down()]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn next_after(&self, towards: impl Operand<T>) -> Array<T> {
        let (x, towards) = (self.floats("next_after"), towards.into_array().floats("next_after"));
        let [zero, one, sign] = [0, 1, 1 << (self.width().bits() - 1)].map(|bits| self.bit_pattern(bits));
        // Integers are compared, since a device may take subnormal floats for zero.
        let [from, to] = [x.bits(), towards.bits()];
        let [rank_from, rank_to] = [&from, &to].map(|bits| cond(bits.lt(&zero), &sign - bits, bits));
        let outwards = rank_from.lt(&rank_to) ^ from.lt(&zero);
        let stepped =
            cond(rank_from.eq(zero), (&to & sign) | &one, cond(outwards, &from + &one, &from - &one));
        let next = cond(rank_from.eq(rank_to), to, stepped).bitcast_to(self.width()).typed();
        cond(x.is_nan() | towards.is_nan(), self.constant_like(f64::NAN), next).with_derivative_of(x)
    }

    /// The step to the next float away from 0, as NumPy's `spacing`. That from either zero is positive.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let steps = Array::from(vec![1.0f32, -2.0, 0.0]).spacing();
    /// assert_eq!(steps.to_vec()?, [f32::EPSILON, -2.0 * f32::EPSILON, 0f32.next_up()]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn spacing(&self) -> Array<T> {
        let x = self.floats("spacing");
        // It is made of integers, since a device may take a subnormal difference for zero.
        let [zero, one] = [0, 1].map(|bits| self.bit_pattern(bits));
        let infinite = Scalar::from_float(self.width(), f64::INFINITY).bits();
        let fraction_bits = self.bit_pattern(infinite.trailing_zeros().into());
        let magnitude = x.bits() & !self.bit_pattern(1 << (self.width().bits() - 1));
        let field = (&magnitude >> &fraction_bits).maximum(&one);
        let normal = (&field - &fraction_bits) << &fraction_bits;
        let step = cond(field.gt(&fraction_bits), normal, &one << (&field - &one));
        let step = cond(magnitude.eq(self.bit_pattern(infinite - 1)), self.bit_pattern(infinite), step);
        let signed = cond(magnitude.eq(zero), &step, &step | (x.bits() ^ &magnitude));
        cond(x.is_finite(), signed.bitcast_to(self.width()).typed(), self.constant_like(f64::NAN))
    }

    /// `sqrt(x * x + y * y)`, with no overflow or underflow on the way. An infinity wins over NaN.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![5.0f32, 1e30]).hypot(12.0).to_vec()?, [13.0, 1e30]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn hypot(&self, other: impl Operand<T>) -> Array<T> {
        let (x, y) = (self.floats("hypot"), other.into_array());
        if let Some(result) = x.in_f32(&y, |x, y| x.hypot(y)) {
            return result;
        }
        let (safe, shift) = if self.width() == DType::F32 { (50, 90) } else { (400, 700) };
        let power = |exponent: i32| self.constant_like(2f64.powi(exponent));
        let larger = x.abs().maximum(y.abs());
        let (huge, tiny) = (larger.gt(power(safe)), larger.lt(power(-safe)));
        let [scale, back] =
            [shift, -shift].map(|shift| cond(&huge, power(-shift), cond(&tiny, power(shift), power(0))));
        let (a, b) = (&x * &scale, &y * scale);
        let length = (&a * &a + &b * &b).sqrt() * back;
        let length = length.with_derivative_of(cond(larger.eq(self.constant_like(0.0)), &larger, &length));
        cond(x.is_infinite() | y.is_infinite(), self.constant_like(f64::INFINITY), length)
    }

    /// `log(exp(x) + exp(y))`, with no overflow on the way.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![1000.0f32, f32::NEG_INFINITY]).log_add_exp(2.0).to_vec()?, [1000.0, 2.0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn log_add_exp(&self, other: impl Operand<T>) -> Array<T> {
        let (x, y) = (self.floats("log_add_exp"), other.into_array());
        if let Some(result) = x.in_f32(&y, |x, y| x.log_add_exp(y)) {
            return result;
        }
        // The difference of equal infinities is NaN.
        let (equal, zero) = (x.eq(&y), self.constant_like(0.0));
        let gap = (cond(&equal, &zero, &x) - cond(&equal, &zero, &y)).abs();
        let sum = x.maximum(&y) + (-gap).exp().log1p();
        // That form has a kink where they are equal, though the function has none.
        let peak = stop_gradient(&sum);
        let share = |own: &Array<T>| cond(own.eq(&peak) & peak.is_infinite(), &zero, own - &peak).exp();
        sum.with_derivative_of(without_trap(|| (share(&x) + share(&y)).log()))
    }
}
