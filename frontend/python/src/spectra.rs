//! Fourier transforms.

use fusewire::fft::{self, Norm, Over};
use pyo3::prelude::*;

use crate::convert::unknown;
use crate::size::Extent;
use crate::value::{Value, made};

#[pyfunction]
pub fn fourier(
    name: &str,
    x: &Value,
    axes: Vec<isize>,
    lengths: Option<Vec<Extent>>,
    norm: &str,
) -> PyResult<Value> {
    let over = Over::axes(axes).norm(match norm {
        "backward" => Norm::Backward,
        "ortho" => Norm::Ortho,
        "forward" => Norm::Forward,
        _ => return Err(unknown("norm", norm)),
    });
    let over = match lengths {
        Some(lengths) => over.lengths(lengths),
        None => over,
    };
    let transform = match name {
        "fft" => fft::fft,
        "ifft" => fft::ifft,
        "fftn" => fft::fftn,
        "ifftn" => fft::ifftn,
        "rfft" => fft::rfft,
        "irfft" => fft::irfft,
        "rfftn" => fft::rfftn,
        "irfftn" => fft::irfftn,
        "hfft" => fft::hfft,
        "ihfft" => fft::ihfft,
        _ => return Err(unknown("transform", name)),
    };
    made(|| transform(&x.0, over))
}

#[pyfunction]
pub fn frequencies(len: Extent, spacing: &Value, is_real: bool) -> PyResult<Value> {
    made(|| if is_real { fft::rfftfreq(len, &spacing.0) } else { fft::fftfreq(len, &spacing.0) })
}

#[pyfunction]
pub fn shift_spectrum(x: &Value, axes: Vec<isize>, is_inverse: bool) -> PyResult<Value> {
    made(|| if is_inverse { fft::ifftshift(&x.0, axes) } else { fft::fftshift(&x.0, axes) })
}
