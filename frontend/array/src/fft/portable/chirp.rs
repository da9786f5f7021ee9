//! The tables for Bluestein's method, which takes the lengths that have a large prime factor.
//!
//! As `jk = (j² + k² - (k - j)²) / 2`, a transform is a convolution with a chirp, between two multiplications by it. The
//! convolution is done by transforms of a smooth length.

use fusewire_runtime::{Result, zeroed};
use num_complex::Complex64;

use super::pair::{Part, table};
use crate::Array;
use crate::fft::roots::root;

/// The length of the transforms that stand in for one of this length.
pub fn padded_len(len: usize) -> usize {
    [1, 3, 5]
        .into_iter()
        .map(|odd| odd * (2 * len).div_ceil(odd).next_power_of_two())
        .fold(usize::MAX, usize::min)
}

pub struct Chirp<T: Part> {
    pub chirp: Array<T>,
    /// The transform of the conjugate chirp, wrapped around the padded length and divided by it.
    pub spectrum: Array<T>,
}

impl<T: Part> Chirp<T> {
    pub fn new(len: usize) -> Result<Chirp<T>> {
        let padded = padded_len(len);
        let (mut wrapped, mut roots, mut spectrum) = (zeroed(padded)?, zeroed(padded)?, zeroed(padded)?);
        for k in 0..len {
            let conjugate: Complex64 =
                root((k as u128 * k as u128 % (2 * len) as u128) as usize, 2 * len).conj();
            (wrapped[k], wrapped[(padded - k) % padded]) = (conjugate, conjugate);
        }
        roots.iter_mut().enumerate().for_each(|(k, entry)| *entry = root(k, padded));
        transform_on_host(&wrapped, &roots, &mut spectrum);
        // The spectrum is symmetric, so the mean of its two halves has less error than either.
        let mean = |k: usize| (spectrum[k] + spectrum[(padded - k) % padded]) / (2 * padded) as f64;
        Ok(Chirp { chirp: table(len, |k| wrapped[k].conj())?, spectrum: table(padded, mean)? })
    }
}

/// The transform of as many evenly spaced values as there are results. `roots` are all those of the outermost call.
fn transform_on_host(values: &[Complex64], roots: &[Complex64], results: &mut [Complex64]) {
    let (len, stride) = (results.len(), roots.len() / results.len());
    if !len.is_multiple_of(2) {
        for (k, result) in results.iter_mut().enumerate() {
            *result = (0..len).map(|j| values[j * stride] * roots[j * k % len * stride]).sum();
        }
        return;
    }
    let (even, odd) = results.split_at_mut(len / 2);
    transform_on_host(values, roots, even);
    transform_on_host(&values[stride..], roots, odd);
    for ((even, odd), factor) in even.iter_mut().zip(odd).zip(roots.iter().step_by(stride)) {
        let term = *odd * factor;
        (*even, *odd) = (*even + term, *even - term);
    }
}
