//! Scales the matrix before either method, and its vectors afterwards.

use num_complex::Complex64;

use super::scalar::{Scalar, exponent, length, power_of_two, unit_scale};
use super::square::Square;

/// Balancing nearly always ends after a few sweeps, and is only an aid.
const MAX_SWEEPS: usize = 100;

/// No row is scaled by more than this or its reciprocal, so that the vectors stay in range.
const MAX_SCALE: f64 = 1e120;

/// Undoing the scales magnifies a vector's error by up to their ratio.
const MAX_HARMLESS_RATIO: f64 = 4.0;

/// Parlett and Reinsch's balancing: makes `D⁻¹ A D` and gives the powers of two in `D`, which make each row about as
/// long as its column. Errors then follow the eigenvalues' size, and not that of a few large elements.
pub(super) fn balance<T: Scalar>(a: &mut Square<T>) -> Vec<f64> {
    let mut scales = vec![1.0; a.side()];
    for _ in 0..MAX_SWEEPS {
        let mut has_changed = false;
        for (k, scale) in scales.iter_mut().enumerate() {
            let (column, row) = (length(a.column(k).iter().copied()), length(a.row(k)));
            let ratio = row / column;
            if !ratio.is_normal() {
                continue;
            }
            // The power of two nearest to the ratio's square root.
            let factor = power_of_two((exponent(ratio) + 1).div_euclid(2));
            let helps = column * factor + row / factor < 0.95 * (column + row);
            if helps && (1.0 / MAX_SCALE..MAX_SCALE).contains(&(*scale * factor)) {
                for other in (0..a.side()).filter(|&other| other != k) {
                    a[(other, k)] = a[(other, k)] * factor;
                    a[(k, other)] = a[(k, other)] * factor.recip();
                }
                *scale *= factor;
                has_changed = true;
            }
        }
        if !has_changed {
            break;
        }
    }
    scales
}

pub(super) fn may_spoil_vectors(scales: &[f64]) -> bool {
    let least = scales.iter().copied().fold(f64::INFINITY, f64::min);
    scales.iter().any(|&scale| scale > MAX_HARMLESS_RATIO * least)
}

/// Undoes the balancing, and gives the vector length 1 and a largest element that is real and positive.
pub(super) fn normalise(vector: &mut [Complex64], scales: &[f64]) {
    let unit = unit_scale(vector.iter().copied());
    vector.iter_mut().zip(scales).for_each(|(element, scale)| *element = *element * unit * scale);
    // The scales' limit keeps the largest element's square in range.
    let peak = vector.iter().fold(Complex64::ZERO, |most, &z| {
        if z.squared_modulus() > most.squared_modulus() { z } else { most }
    });
    let turn = peak.conj() * unit_scale([peak]);
    vector.iter_mut().for_each(|element| *element *= turn);
    let length = length(vector.iter().copied());
    vector.iter_mut().for_each(|element| *element /= length);
}
