//! Roots of unity, from which every table of a transform is made.

use std::f64::consts::FRAC_PI_2;

use num_complex::Complex64;

/// What `FRAC_PI_2` lacks of π/2.
const FRAC_PI_2_REST: f64 = 6.123233995736766e-17;

/// `exp(-2πi k / n)`, within a unit in the last place, and exact on the axes.
///
/// An angle near 2π has an error of several such units just from being rounded. So whole quarters of a turn are taken
/// off as integers, and the rounding errors of the small angle that is left correct its sine and cosine.
pub(super) fn root(k: usize, n: usize) -> Complex64 {
    let (k, n) = ((k % n) as i64, n as i64);
    let quarters = (8 * k + n) / (2 * n);
    let (numerator, denominator) = ((4 * k - quarters * n) as f64, n as f64);
    let fraction = numerator / denominator;
    let fraction_rest = (-fraction).mul_add(denominator, numerator) / denominator;
    let angle = FRAC_PI_2 * fraction;
    let rest = FRAC_PI_2.mul_add(fraction, -angle) + FRAC_PI_2 * fraction_rest + FRAC_PI_2_REST * fraction;
    // The system's own would differ between machines.
    let (sin, cos) = libm::sincos(angle);
    let (sin, cos) = (sin + cos * rest, cos - sin * rest);
    match quarters % 4 {
        0 => Complex64::new(cos, -sin),
        1 => Complex64::new(-sin, -cos),
        2 => Complex64::new(-cos, sin),
        _ => Complex64::new(sin, cos),
    }
}
