//! Integrals, phases, windows and packed bits. Each gives lazy values.

use fusewire::{BitOrder, DType, Dyn, Taper};
use pyo3::prelude::*;

use crate::convert::{NumpyType, unknown};
use crate::size::Extent;
use crate::value::{Value, made};

#[pyfunction]
pub fn trapezoid(y: &Value, axis: isize, spacing: &Value, are_coordinates: bool) -> PyResult<Value> {
    made(
        || if are_coordinates { y.0.trapezoid_at(axis, &spacing.0) } else { y.0.trapezoid(axis, &spacing.0) },
    )
}

#[pyfunction]
#[pyo3(signature = (axis, x, period, least_jump=None))]
pub fn unwrap_phases(axis: isize, x: &Value, period: &Value, least_jump: Option<&Value>) -> PyResult<Value> {
    made(|| match least_jump {
        Some(least_jump) => x.0.unwrap_phases_from(axis, &period.0, &least_jump.0),
        None => x.0.unwrap_phases(axis, &period.0),
    })
}

#[pyfunction]
pub fn taper(name: &str, len: Extent, dtype: NumpyType) -> PyResult<Value> {
    let shape = match name {
        "bartlett" => Taper::Bartlett,
        "blackman" => Taper::Blackman,
        "hamming" => Taper::Hamming,
        "hanning" => Taper::Hann,
        _ => return Err(unknown("window", name)),
    };
    match dtype.0 {
        DType::F64 => made(|| fusewire::taper::<f64>(len, shape)),
        _ => made(|| fusewire::taper::<f32>(len, shape)),
    }
}

#[pyfunction]
pub fn kaiser(len: Extent, beta: &Value) -> PyResult<Value> {
    made(|| fusewire::kaiser::<Dyn>(len, &beta.0))
}

fn bit_order(is_lowest_first: bool) -> BitOrder {
    if is_lowest_first { BitOrder::LowestFirst } else { BitOrder::HighestFirst }
}

#[pyfunction]
pub fn pack_bits(x: &Value, axis: isize, is_lowest_first: bool) -> PyResult<Value> {
    made(|| x.0.typed::<bool>().pack_bits(axis, bit_order(is_lowest_first)))
}

#[pyfunction]
pub fn unpack_bits(x: &Value, axis: isize, is_lowest_first: bool) -> PyResult<Value> {
    made(|| x.0.typed::<u8>().unpack_bits(axis, bit_order(is_lowest_first)))
}
