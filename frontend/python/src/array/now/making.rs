//! New arrays: copies, constants, imports and joins.

use fusewire::DType;
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use super::{Outcome, array, or_leave, with_arrays};
use crate::array::Array;
use crate::array::content::{Home, is_deferring};
use crate::array::operand::{Form, Operand, fitted, plain_integer, plain_integers, promote, roams};
use crate::convert::{NumpyType, drops_imaginary, exception, scalar};
use crate::host::{Memory, Packed, SMALL, pick};
use crate::layout::{Layout, MAX_RANK, Shape, axis_among, count};
use crate::value::packed_bytes;

/// A copy, which is a scalar if `x` is. With no type, it has that of `x`.
#[pyfunction]
pub fn cast_now(x: &Bound<Array>, dtype: Option<NumpyType>) -> Outcome {
    let (own, operand) = (x.get(), or_leave!(Operand::of(x).filter(|_| !is_deferring())));
    let dtype = dtype.map_or(own.dtype, |dtype| dtype.0);
    or_leave!((!drops_imaginary(own.dtype, dtype) && operand.prepare()?).then_some(()));
    // SAFETY: they are copied at once.
    let copy = or_leave!(unsafe { own.elements() }).to_packed(dtype);
    Ok(array(copy, operand.roams == Some(true))?.inspect(|copy| copy.is_scalar.set(own.is_scalar.get())))
}

fn is_small(shape: &[usize]) -> bool {
    shape.len() <= MAX_RANK && count(shape.iter().map(|&extent| extent.max(1))) <= SMALL
}

/// Whether a new array of this shape is made at once, and if so whether it roams.
fn roams_if_small(shape: &[usize], device: &Bound<PyAny>) -> Option<bool> {
    let Home::Cpu { roams } = Home::of(device) else { return None };
    (is_small(shape) && !is_deferring()).then_some(roams)
}

#[pyfunction]
pub fn full_now(
    shape: &Bound<PyAny>,
    number: &Bound<PyAny>,
    dtype: NumpyType,
    device: &Bound<PyAny>,
) -> Outcome {
    let extents = or_leave!(plain_integers(shape)).into_iter().map(|extent| extent.try_into().ok());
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

/// 0, 1, 2 and so on.
#[pyfunction]
pub fn positions_now(len: &Bound<PyAny>, device: &Bound<PyAny>) -> Outcome {
    let len = or_leave!(plain_integer(len).and_then(|len| usize::try_from(len).ok()));
    let (roams, layout) = (or_leave!(roams_if_small(&[len], device)), Layout::packed(&[len]));
    let numbers: Vec<_> = (0..len as i64).map(i64::to_ne_bytes).collect();
    let memory = Memory::copy_of(numbers.as_flattened());
    array(memory.map(|memory| Packed { memory, dtype: DType::I64, layout }), roams)
}

/// The members of a list or a tuple, unless they are many.
fn members<'py>(given: &Bound<'py, PyAny>) -> Option<Vec<Bound<'py, PyAny>>> {
    match given.cast_exact::<PyList>() {
        Ok(list) => (list.len() <= SMALL).then(|| list.iter().collect()),
        Err(_) => Some(given.cast_exact::<PyTuple>().ok().filter(|all| all.len() <= SMALL)?.iter().collect()),
    }
}

/// The lengths of evenly nested lists and tuples, and what the innermost ones hold.
fn unnested<'py>(nested: &Bound<'py, PyAny>) -> Option<(Shape, Vec<Bound<'py, PyAny>>)> {
    let mut level = members(nested)?;
    let mut shape = Shape::from_slice(&[level.len()]);
    while let Some(first) = members(level.first()?) {
        shape.push(first.len());
        is_small(&shape).then_some(())?;
        let rows = level.iter().map(|row| members(row).filter(|row| row.len() == first.len()));
        level = rows.collect::<Option<Vec<_>>>()?.concat();
    }
    Some((shape, level))
}

/// An array from nested lists and tuples of numbers, or of arrays of one shape. With no type, theirs are promoted.
#[pyfunction]
pub fn from_lists_now(nested: &Bound<PyAny>, dtype: Option<NumpyType>, device: &Bound<PyAny>) -> Outcome {
    let (mut shape, leaves) = or_leave!(unnested(nested));
    let leaves = or_leave!(leaves.iter().map(Operand::of).collect::<Option<Vec<_>>>());
    let extents = |leaf: &Operand| leaf.axes().iter().map(|axis| axis.extent).collect::<Shape>();
    let (own, inner) = (or_leave!(leaves.iter().map(Operand::dtype).reduce(promote)), extents(&leaves[0]));
    shape.extend_from_slice(&inner);
    let roams = or_leave!(roams_if_small(&shape, device)) && roams(&leaves) != Some(false);
    let dtype = dtype.map_or(own, |dtype| dtype.0);
    or_leave!((!drops_imaginary(own, dtype)).then_some(()));
    let mut bytes = Vec::with_capacity(count(shape.iter().copied()) * dtype.bytes());
    for leaf in &leaves {
        let fits = !matches!(leaf.form, Form::Typed(number) if dtype.is_integer() && fitted(number, dtype).is_none());
        or_leave!((fits && extents(leaf) == inner && leaf.prepare()?).then_some(()));
        let (mut cast, mut packed) = (None, None);
        // SAFETY: they are copied at once.
        let elements = or_leave!(unsafe { leaf.elements(dtype, &mut cast) }.map_err(exception)?);
        bytes.extend_from_slice(or_leave!(elements.pack(dtype, &mut packed).map_err(exception)?.bytes()));
    }
    array(
        Memory::copy_of(&bytes).map(|memory| Packed { memory, dtype, layout: Layout::packed(&shape) }),
        roams,
    )
}

/// Joins a list or a tuple of arrays along an axis, which is a new one if they are stacked. With no type, all must
/// have the same.
#[pyfunction]
pub fn concat_now(
    parts: &Bound<PyAny>,
    axis: &Bound<PyAny>,
    dtype: Option<NumpyType>,
    is_stacked: bool,
) -> Outcome {
    let parts = or_leave!(members(parts));
    let first = or_leave!(parts.first().and_then(|part| part.cast_exact::<Array>().ok())).get();
    let rank = first.layout.axes.len() + usize::from(is_stacked);
    let axis = or_leave!(plain_integer(axis).and_then(|axis| axis_among(axis, rank)));
    let (mut shape, mut total) = (first.layout.shape(), 0usize);
    for part in &parts {
        let part = or_leave!(part.cast_exact::<Array>().ok()).get();
        let axes = &part.layout.axes;
        let agrees = |own: usize| axes[own].extent == shape[own] || (own == axis && !is_stacked);
        let has_type = dtype.is_some() || part.dtype == first.dtype;
        or_leave!((has_type && axes.len() == shape.len() && (0..axes.len()).all(agrees)).then_some(()));
        total = total.saturating_add(if is_stacked { 1 } else { axes[axis].extent });
    }
    if is_stacked {
        shape.insert(axis, total)
    } else {
        shape[axis] = total
    }
    or_leave!(is_small(&shape).then_some(()));
    let dtype = dtype.map_or(first.dtype, |dtype| dtype.0);
    with_arrays(&parts, SMALL, |parts, roams| array(pick::join(parts, axis, dtype, &shape), roams))
}
