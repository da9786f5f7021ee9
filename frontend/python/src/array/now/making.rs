//! New arrays: copies, constants, imports and joins.

use fusewire::DType;
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyInt;

use super::{Outcome, array, or_leave, with_arrays};
use crate::array::Array;
use crate::array::content::{Home, is_deferring};
use crate::array::operand::Operand;
use crate::convert::{NumpyType, scalar};
use crate::host::{Memory, Packed, SMALL, pick};
use crate::layout::{Layout, MAX_RANK, Shape, count};
use crate::value::packed_bytes;

/// A copy, which is a scalar if `x` is. With no type, it has that of `x`.
#[pyfunction]
pub fn cast_now(x: &Bound<Array>, dtype: Option<NumpyType>) -> Outcome {
    let (own, operand) = (x.get(), or_leave!(Operand::of(x).filter(|_| !is_deferring())));
    or_leave!(operand.prepare()?.then_some(()));
    // SAFETY: they are copied at once.
    let copy = or_leave!(unsafe { own.elements() }).to_packed(dtype.map_or(own.dtype, |dtype| dtype.0));
    Ok(array(copy, operand.roams == Some(true))?.inspect(|copy| copy.is_scalar.set(own.is_scalar.get())))
}

/// Whether a new array of this shape is made at once, and if so whether it roams.
fn roams_if_small(shape: &[usize], device: &Bound<PyAny>) -> Option<bool> {
    let Home::Cpu { roams } = Home::of(device) else { return None };
    let is_small = shape.len() <= MAX_RANK && count(shape.iter().map(|&extent| extent.max(1))) <= SMALL;
    (is_small && !is_deferring()).then_some(roams)
}

#[pyfunction]
pub fn full_now(
    shape: Vec<Bound<PyAny>>,
    number: &Bound<PyAny>,
    dtype: NumpyType,
    device: &Bound<PyAny>,
) -> Outcome {
    let extents = shape.iter().map(|extent| extent.cast_exact::<PyInt>().ok()?.extract().ok());
    let shape: Shape = or_leave!(extents.collect::<Option<_>>());
    let roams = or_leave!(roams_if_small(&shape, device));
    array(Packed::scalar(scalar(number, dtype.0)?).elements().spread(dtype.0, &shape), roams)
}

/// The bytes are packed elements.
#[pyfunction]
pub fn from_bytes_now(
    bytes: PyBuffer<u8>,
    dtype: NumpyType,
    shape: Vec<usize>,
    device: &Bound<PyAny>,
) -> Outcome {
    let (roams, layout) = (or_leave!(roams_if_small(&shape, device)), Layout::packed(&shape));
    // SAFETY: the buffer keeps the memory alive, and no Python code runs to change it while the GIL is held.
    let bytes = unsafe { &*packed_bytes(&bytes)? };
    let has_odd_flags = dtype.0 == DType::Bool && bytes.iter().any(|&byte| byte > 1);
    or_leave!((bytes.len() == layout.count() * dtype.0.bytes() && !has_odd_flags).then_some(()));
    array(Memory::copy_of(bytes).map(|memory| Packed { memory, dtype: dtype.0, layout }), roams)
}

#[pyfunction]
pub fn concat_now(parts: Vec<Bound<PyAny>>, axis: usize, dtype: NumpyType) -> Outcome {
    let extents = |part: &Bound<PyAny>| {
        let mut shape = part.cast_exact::<Array>().ok()?.get().layout.shape();
        Some((std::mem::take(shape.get_mut(axis)?), shape))
    };
    let shapes: Vec<_> = or_leave!(parts.iter().map(extents).collect::<Option<_>>());
    let mut shape = or_leave!(shapes.first()).1.clone();
    let do_agree = shapes.iter().all(|(_, others)| *others == shape);
    shape[axis] = shapes.iter().fold(0, |total, (extent, _)| total.saturating_add(*extent));
    or_leave!((do_agree && count(shape.iter().map(|&extent| extent.max(1))) <= SMALL).then_some(()));
    with_arrays(&parts, SMALL, |parts, roams| array(pick::join(parts, axis, dtype.0, &shape), roams))
}
