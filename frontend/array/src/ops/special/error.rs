//! The error function's complement and its inverse.

use super::{fits, half_precise, is_double, polynomial};
use crate::{Array, DynArray, Float, cond};

/// `1 - erfc` is 1 from here on, and `erfc` is 0.
const END: f64 = 28.0;

/// Taylor's series of `(1 - exp(-d)) / d`.
const DECAY: [f64; 5] = [1.0 / 120.0, -1.0 / 24.0, 1.0 / 6.0, -0.5, 1.0];

fn erfc(x: &DynArray) -> DynArray {
    let number = |value| x.constant_like(value);
    let a = x.abs().minimum(number(END));
    let u = &a / (&a + number(3.0));
    let excess = &u * fits::ERFC.at(&(&u + &u - number(1.0)));
    // The exponential would magnify the rounding of a², so that is split into an exact square and a small rest.
    let near = half_precise(&a);
    let rest = (&a - &near) * (&a + &near);
    let loss = &rest * polynomial(&DECAY[if is_double(x) { 2 } else { 0 }..], &rest);
    let excess = &excess - loss.mul_add(&excess, &loss);
    let gaussian = (-&near * &near).exp();
    let tail = gaussian.mul_add(excess, &gaussian) / (&a + &a + number(1.0));
    cond(x.is_nan(), x, cond(x.lt(number(0.0)), number(2.0) - &tail, &tail)).with_derivative_of(-x.erf())
}

/// The variable is that of Giles, in which the function is nearly a line in the centre, and nearly a root in the tails.
fn erfinv(x: &DynArray) -> DynArray {
    let (number, one) = (|value| x.constant_like(value), x.constant_like(1.0));
    let w = -((&one - x) * (&one + x)).log();
    let root = w.abs().sqrt();
    let mut tail = fits::ERFINV_TAIL.at(&root);
    if is_double(x) {
        tail = cond(w.lt(number(16.0)), tail, fits::ERFINV_FAR_TAIL.at(&root));
    }
    let ratio = cond(w.lt(number(4.0)), fits::ERFINV_CENTRE.at(&w), tail);
    cond(x.abs().eq(one), number(f64::INFINITY), ratio) * x
}

impl<T: Float> Array<T> {
    /// `1 - erf(x)`, accurate where that is tiny.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert!((Array::scalar(10.0f64).erfc().to_scalar()? / 2.088487583762545e-45 - 1.0).abs() < 1e-15);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn erfc(&self) -> Array<T> {
        self.special("erfc", erfc)
    }

    /// The inverse of [`Array::erf`]: infinite at -1 and 1, and NaN beyond them.
    #[track_caller]
    pub fn erfinv(&self) -> Array<T> {
        self.special("erfinv", erfinv)
    }
}
