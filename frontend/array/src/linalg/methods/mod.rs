//! The algorithms. Each takes a batch of shape `[count, rows, columns]` that has elements and known extents.
//!
//! Each chooses among three ways: a [`team`] for each small matrix, the [`host`]'s libraries on a CPU, and
//! otherwise a loop over blocks. A loop's arrays keep their shapes, so a step works on all of a matrix and keeps what
//! it should not change.

pub mod cholesky;
mod host;
mod jacobi;
mod layout;
pub mod lu;
mod pivots;
pub mod qr;
pub mod spectra;
mod team;
pub mod triangular;
pub mod tridiagonal;

use fusewire_ir::{DType, Scalar};
use fusewire_runtime::{Error, ErrorKind, Result};

use super::elements::constant;
use crate::arrays::from_nodes;
use crate::{Array, Arrays, DynArray, Edge, Kind, Size, cond, repeat};

/// A batch's extents and element type.
pub fn described(batch: &DynArray) -> Result<([usize; 3], DType)> {
    let extents = batch.shape()?.try_into();
    Ok((extents.map_err(|_| Error::new(ErrorKind::Internal, "a batch has three axes"))?, batch.dtype()?))
}

/// A number that is passed to kernels, so that they serve other sizes too.
fn number(value: usize) -> Array<i32> {
    Size::from(value).to_array()
}

/// Each row's number, as a column.
fn row_numbers(rows: usize) -> Array<i32> {
    Array::positions([rows, 1], 0)
}

fn column_numbers(columns: usize) -> Array<i32> {
    Array::positions([columns], 0)
}

fn zero_edge(dtype: DType) -> Edge<Scalar> {
    Edge::Constant(Scalar::zero(dtype))
}

/// `count` rows or columns from a computed start, with zeros past the end.
fn strip(batch: &DynArray, axis: isize, start: &Array<i32>, count: usize) -> Result<DynArray> {
    Ok(batch.take(axis, &(column_numbers(count) + start), zero_edge(batch.dtype()?)))
}

/// `whole` with a strip of rows or columns replaced, from a computed start.
fn with_strip(whole: &DynArray, axis: isize, start: &Array<i32>, part: &DynArray) -> Result<DynArray> {
    let [extent, count] = [whole.shape()?, part.shape()?].map(|shape| shape[axis as usize]);
    let offsets = column_numbers(extent) - start;
    let is_inside = offsets.ge(0) & offsets.lt(count as i32);
    let is_inside = if axis as usize + 1 == whole.rank()? { is_inside } else { is_inside.insert_axis(1) };
    Ok(cond(is_inside, part.take(axis, &offsets, Edge::Clamp), whole))
}

/// Row `i` of each result is row `order[i]` of its matrix.
pub fn reordered(batch: &DynArray, order: &Array<i32>) -> Result<DynArray> {
    let ([count, _, columns], _) = described(batch)?;
    let indices = (Array::<i32>::positions([count, 1, 1], 0), order.insert_axis(2), column_numbers(columns));
    Ok(batch.gather(indices, Edge::Clamp))
}

/// Element `i` of each result is element `order[i]` of its vector.
fn picked<T: Kind>(vectors: &Array<T>, order: &Array<i32>) -> Array<T> {
    vectors.gather((Array::<i32>::positions([vectors.size(0), 1.into()], 0), order), Edge::Clamp)
}

/// Each matrix's flag, from [`team::Team::flag`].
fn flags(written: &DynArray) -> Array<bool> {
    written.reshape([written.size(0)]).cast()
}

/// [`repeat`], with a step that may fail.
fn try_repeat<S: Arrays<Owned = S>>(
    trips: usize,
    initial: S,
    step: impl FnOnce(&Array<i32>, &S) -> Result<S>,
) -> S {
    repeat(number(trips), initial, |trip, state| {
        step(trip, state).unwrap_or_else(|error| from_nodes(state, Err(error)))
    })
}
