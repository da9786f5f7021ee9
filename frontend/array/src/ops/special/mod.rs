//! Special functions, as element-wise arithmetic. Both sides of a choice are computed, so each is kept finite where it can be.

mod bits;
mod error;
mod fits;
mod gamma;

use fusewire_ir::DType;

use super::{cond, reduce_commutative};
use crate::lazy::{build, without_trap};
use crate::{Array, Axes, DynArray, Float, stop_gradient};

/// A polynomial in the distance from a centre, for each of the two precisions.
struct Fit {
    centre: f64,
    single: &'static [f64],
    double: &'static [f64],
}

impl Fit {
    fn at(&self, x: &DynArray) -> DynArray {
        let distance = if self.centre == 0.0 { x.clone() } else { x - x.constant_like(self.centre) };
        polynomial(if is_double(x) { self.double } else { self.single }, &distance)
    }
}

/// The coefficients are from the highest power.
fn polynomial(coefficients: &[f64], x: &DynArray) -> DynArray {
    let terms = coefficients.iter().map(|&coefficient| x.constant_like(coefficient));
    terms.reduce(|sum, term| sum.mul_add(x, term)).expect("there is a coefficient")
}

fn is_double(x: &DynArray) -> bool {
    x.dtype() == Ok(DType::F64)
}

/// The nearest number with so few bits that its square is exact.
fn half_precise(x: &DynArray) -> DynArray {
    let (dtype, integer, dropped) =
        if is_double(x) { (DType::F64, DType::I64, 27) } else { (DType::F32, DType::I32, 12) };
    let (bits, unit) = (x.bitcast_to(integer), f64::from(1 << dropped));
    ((&bits + bits.constant_like(unit / 2.0)) & bits.constant_like(-unit)).bitcast_to(dtype)
}

impl<T: Float> Array<T> {
    /// Applies a function in `f32` or `f64`. A trap for NaNs sees it as one operation.
    #[track_caller]
    fn special(&self, name: &'static str, function: fn(&DynArray) -> DynArray) -> Array<T> {
        build(name, |b| {
            let given = b.float_operand(self)?;
            let x = Array::from_node(b.widened(given.clone()));
            let result = b.operand(&without_trap(|| function(&x)))?;
            let result = b.converted(result, given.ty.dtype)?;
            b.trap_nan_of_function(result, &[given])
        })
    }

    /// The cube root. That of a cube is exact.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![27.0f32, -0.125]).cbrt().to_vec()?, [3.0, -0.5]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn cbrt(&self) -> Array<T> {
        self.special("cbrt", |x| {
            let near = half_precise(&(x.abs().log2() * x.constant_like(1.0 / 3.0)).exp2());
            // One step of Halley's method triples the bits that are right.
            let quotient = x.abs() / (&near * &near);
            let root = &near + &near * ((&quotient - &near) / (&near + &near + &quotient));
            let plain = x.abs().pow(x.constant_like(1.0 / 3.0)).copysign(x);
            cond(x.is_finite() & x.ne(x.constant_like(0.0)), root.copysign(x), x).with_derivative_of(plain)
        })
    }

    /// The modified Bessel function of the first kind and of order 0.
    #[track_caller]
    pub fn bessel_i0(&self) -> Array<T> {
        self.special("bessel_i0", |x| {
            let (a, number) = (x.abs().minimum(x.constant_like(1000.0)), |value| x.constant_like(value));
            let coefficient =
                |k: i32| (1..=k).fold(1.0, |term, factor| term / f64::from(4 * factor * factor));
            let series: Vec<f64> = (0..if is_double(x) { 22 } else { 15 }).rev().map(coefficient).collect();
            // The exponential alone would overflow before the result does.
            let root = (&a * number(0.5)).exp();
            let large = fits::BESSEL_LARGE.at(&a.recip()) / a.sqrt() * &root * root;
            cond(a.lt(number(8.0)), polynomial(&series, &(&a * &a)), large)
        })
    }

    /// `log(sum(exp(x)))` along some axes, with no overflow or underflow on the way. No elements give -∞.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![1000.0f32, 2.0]).log_sum_exp(..).to_scalar()?, 1000.0);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn log_sum_exp(&self, axes: impl Into<Axes>) -> Array<T> {
        let axes = axes.into();
        let x: DynArray = build("log_sum_exp", |b| {
            let source = b.float_operand(self)?;
            b.axes(axes.clone(), &source.ty.shape)?;
            b.widened(source)
        });
        let [least, zero, one] = [f64::NEG_INFINITY, 0.0, 1.0].map(|value| x.constant_like(value));
        let peak = stop_gradient(reduce_commutative(&x, axes.clone(), least, |a, b| a.maximum(b)));
        let peaks = x.with_kept_axes("log_sum_exp", axes.clone(), &peak);
        // The peak's own term of 1 is kept apart, or it would round the others away.
        let is_peak = x.eq(&peaks);
        let below = without_trap(|| &x - &peaks);
        let terms = cond(&is_peak & peaks.is_infinite(), &zero, &below).with_derivative_of(below).exp();
        let others = (terms - is_peak.cast_like(&x)).sum(axes.clone());
        (peak + (others + (is_peak.cast_like(&x).sum(axes) - one)).log1p()).cast_like(self)
    }
}
