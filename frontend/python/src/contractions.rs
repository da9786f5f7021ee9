//! Sums of products over labelled axes, and over sliding windows.

use fusewire::Overlap;
use pyo3::prelude::*;

use crate::convert::unknown;
use crate::value::{Value, arrays, made};

#[pyfunction]
pub fn einsum(subscripts: &str, operands: Vec<Value>) -> PyResult<Value> {
    made(|| fusewire::einsum(subscripts, arrays(operands)))
}

#[pyfunction]
pub fn tensordot(a: &Value, b: &Value, axes: Vec<isize>, other_axes: Vec<isize>) -> PyResult<Value> {
    made(|| a.0.tensordot(&b.0, axes, other_axes))
}

#[pyfunction]
pub fn convolve(a: &Value, v: &Value, mode: &str, is_correlation: bool, is_direct: bool) -> PyResult<Value> {
    let overlap = match mode {
        "full" => Overlap::Full,
        "same" => Overlap::Same,
        "valid" => Overlap::Valid,
        _ => return Err(unknown("mode", mode)),
    };
    let operation = match (is_correlation, is_direct) {
        (false, false) => fusewire::convolve,
        (false, true) => fusewire::convolve_directly,
        (true, false) => fusewire::correlate,
        (true, true) => fusewire::correlate_directly,
    };
    made(|| operation(&a.0, &v.0, overlap))
}
