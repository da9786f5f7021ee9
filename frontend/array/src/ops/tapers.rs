//! The windows that taper a signal to its ends.

use std::f64::consts::{PI, TAU};

use super::cond;
use crate::{Array, DType, DynArray, Element, Float, Operand, Size};

/// The shape of a symmetric window, which is 1 in its middle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taper {
    /// A triangle whose ends are 0.
    Bartlett,
    /// A sum of three cosines.
    Blackman,
    /// A raised cosine whose ends are 0.08.
    Hamming,
    /// A raised cosine whose ends are 0. NumPy calls it `hanning`.
    Hann,
}

/// `shape` gets evenly spaced places from -1 to 1, with halves widened.
#[track_caller]
fn window(len: Size, dtype: DType, shape: impl FnOnce(&DynArray) -> DynArray) -> DynArray {
    let (index, last) = (Array::<i32>::positions([&len], 0), (&len - 1).to_array::<i32>());
    let span = last.maximum(Array::constant(1)).cast_to(dtype.widened());
    let heights = shape(&((&index - (&last - &index)).cast_like(&span) / span));
    cond(last.eq(Array::constant(0)), heights.constant_like(1.0), heights).cast_to(dtype)
}

/// A window of `len` samples.
///
/// ```
/// # use fusewire::prelude::*;
/// assert_eq!(taper::<f32>(5, Taper::Bartlett).to_vec()?, [0.0, 0.5, 1.0, 0.5, 0.0]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn taper<T: Element + Float>(len: impl Into<Size>, shape: Taper) -> Array<T> {
    let heights = |place: &DynArray| {
        let number = |value| place.constant_like(value);
        let wave = |height, angle| number(height) * (number(angle) * place).cos();
        match shape {
            Taper::Bartlett => number(1.0) - place.abs(),
            Taper::Blackman => number(0.42) + wave(0.5, PI) + wave(0.08, TAU),
            Taper::Hamming => number(0.54) + wave(0.46, PI),
            Taper::Hann => number(0.5) + wave(0.5, PI),
        }
    };
    window(len.into(), T::DTYPE, heights).typed()
}

/// Kaiser's window of `len` samples, which is narrower for a greater `beta`.
///
/// ```
/// # use fusewire::prelude::*;
/// assert_eq!(kaiser(3, 0.0f32).to_vec()?, [1.0, 1.0, 1.0]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn kaiser<T: Float>(len: impl Into<Size>, beta: impl Operand<T>) -> Array<T> {
    let beta = beta.into_array();
    let heights = |place: &DynArray| {
        let (beta, [zero, one]) = (beta.cast_like(place), [0.0, 1.0].map(|value| place.constant_like(value)));
        (&beta * (one - place * place).maximum(zero).sqrt()).bessel_i0() / beta.bessel_i0()
    };
    window(len.into(), beta.dtype().unwrap_or(DType::F32), heights).typed()
}
