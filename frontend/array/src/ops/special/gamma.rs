//! The logarithm of the gamma function, and its derivative. A negative argument is reflected.

use std::f64::consts::PI;

use super::{fits, is_double};
use crate::{Array, DynArray, Float, cond};

/// Stirling's formula serves the arguments that round to this, and greater ones.
const LARGE: i32 = 8;

/// `log(2π) / 2 - 1 / 2`.
const STIRLING_CONSTANT: f64 = 0.418_938_533_204_672_7;

/// The positive root of the digamma function, less 1, and what rounding that to `f64` leaves.
const ROOT: [f64; 2] = [0.461_632_144_968_362_36, -1.552_234_816_285_867_7e-17];

/// For arguments from -1/2. Near each whole number it is reduced to the root at 1 or 2, so that nothing cancels there.
fn lgamma_of_positive(x: &DynArray) -> DynArray {
    let number = |value: f64| x.constant_like(value);
    let (whole, one) = (x.round(), number(1.0));
    let (z, is_large) = (x - &whole, whole.ge(number(LARGE.into())));
    let factor = |k: i32| cond(whole.gt(number(k.into())), &z + number(k.into()), &one);
    let product = (3..LARGE - 1).fold(factor(2), |product, k| product * factor(k));
    let is_tiny = whole.lt(&one);
    let log = cond(&is_large | &is_tiny, x.abs(), product).log();
    let ratio = cond(whole.le(&one), fits::LGAMMA_AT_1.at(&z), fits::LGAMMA_AT_2.at(&z));
    let small = z.mul_add(ratio, cond(is_tiny, -&log, &log));
    let inverse = x.recip();
    let rest = inverse.mul_add(fits::STIRLING.at(&(&inverse * &inverse)), number(STIRLING_CONSTANT));
    cond(is_large, (x - number(0.5)).mul_add(log - one, rest), small)
}

fn lgamma(x: &DynArray) -> DynArray {
    let number = |value| x.constant_like(value);
    let is_reflected = x.lt(number(-0.5));
    let direct = lgamma_of_positive(&cond(&is_reflected, -x, x));
    let (fraction, pi) = (x - x.round(), number(PI));
    let reflected = (&pi / (x * (&fraction * &pi).sin()).abs()).log() - &direct;
    let is_infinite = x.is_infinite() | (&is_reflected & fraction.eq(number(0.0)));
    cond(is_infinite, number(f64::INFINITY), cond(is_reflected, reflected, direct))
}

fn digamma(x: &DynArray) -> DynArray {
    let number = |value| x.constant_like(value);
    let (zero, one) = (number(0.0), number(1.0));
    let is_reflected = x.lt(&zero);
    let a = cond(&is_reflected, &one - x, x);
    let (inverse, is_small) = (a.recip(), a.lt(&one));
    // Below 1 it is the value at `a + 1`, less `1 / a`. That sum is never formed, since it would round.
    let offset = cond(&is_small, &a, &a - &one);
    let root = if is_double(x) { ROOT[0] } else { f64::from(ROOT[0] as f32) };
    let from_root = &offset - number(root) - number(ROOT[0] - root + ROOT[1]);
    let near_root = from_root
        .mul_add(fits::DIGAMMA_AT_ROOT.at(&(offset - number(0.5))), cond(is_small, -&inverse, &zero));
    let direct = cond(a.lt(number(2.0)), near_root, a.log() - &inverse * fits::DIGAMMA_LARGE.at(&inverse));
    let fraction = x - x.round();
    let reflected = cond(fraction.eq(zero), number(f64::NAN), &direct - number(PI) * cot_pi(&fraction));
    cond(is_reflected, reflected, direct)
}

/// `cot(πx)` from -1/2 to 1/2. Towards the ends it is the tangent of an exact complement.
fn cot_pi(x: &DynArray) -> DynArray {
    let is_steep = x.abs().lt(x.constant_like(0.25));
    let tangent = (cond(&is_steep, x, x.constant_like(0.5).copysign(x) - x) * x.constant_like(PI)).tan();
    cond(is_steep, tangent.recip(), &tangent)
}

impl<T: Float> Array<T> {
    /// The logarithm of the gamma function's magnitude. It is infinite at 0 and the negative whole numbers.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![1.0f32, 2.0, 5.0]).lgamma().exp().round().to_vec()?, [1.0, 1.0, 24.0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn lgamma(&self) -> Array<T> {
        self.special("lgamma", lgamma)
    }

    /// The derivative of [`Array::lgamma`]. It is -∞ at +0, ∞ at -0, and NaN at the negative whole numbers.
    #[track_caller]
    pub fn digamma(&self) -> Array<T> {
        self.special("digamma", digamma)
    }
}
