//! Finds the first few elements of a sort.
//!
//! A long row is cut into blocks. Its `k` least elements lie in the `k` blocks with the least minima, so one pass leaves
//! only those to be searched.

use fusewire_ir::DType;
use fusewire_ir::graph::Type;
use fusewire_runtime::{Error, ErrorKind, Result};

use super::{Rows, comparable, keys};
use crate::lazy::build;
use crate::routine::{Routine, Site};
use crate::{Array, DynArray, Edge, Kind, Number, Size, concatenate, sort_by_key};

/// Its operand is integer keys. It gives the indices that a stable sort of their last axis starts with, as many as its
/// result holds. It has no options.
pub(super) static FIRST: Routine = Routine { name: "first", define, rules: super::derivative::FIRST };

const BLOCK: usize = 32;

/// Blocks pay if they leave no more than one element in this many.
const LEAST_GAIN: usize = 4;

/// What [`Array::smallest`] and [`Array::largest`] give. Only the fields that are used are computed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ranked<T: Kind> {
    /// The elements, from the most extreme.
    pub values: Array<T>,
    /// The index along the axis that each came from. Of equal elements, the earlier comes first.
    pub indices: Array<i32>,
}

fn define(site: &Site, operands: &[DynArray]) -> Result<Vec<DynArray>> {
    let invalid = || {
        let rule = format!(
            "`first` cannot have the options {:?}, take {operands:?} and give {:?}",
            site.options, site.results
        );
        Error::new(ErrorKind::Invalid, rule)
    };
    let ([keys], [], [result]) = (operands, site.options, site.results) else { return Err(invalid()) };
    let mut shape = keys.shape()?;
    let count = result.shape.last().and_then(|count| usize::try_from(count.as_constant()?).ok());
    let (Some(len), Some(count)) = (shape.pop(), count) else { return Err(invalid()) };
    if count > len || len > i32::MAX as usize || !keys.dtype()?.is_integer() {
        return Err(invalid());
    }
    let rows = keys.reshape([shape.iter().product(), len]);
    let block = (BLOCK >> site.capabilities.grain_shift.min(4)).max(2);
    shape.push(count);
    Ok(vec![first(&rows, count, block)?.reshape(shape).to_dyn()])
}

/// The keys are a matrix.
fn first(keys: &DynArray, count: usize, block: usize) -> Result<Array<i32>> {
    let (rows, len) = (keys.shape()?[0], keys.shape()?[1]);
    let blocks = len / block;
    if count == 0 || blocks < LEAST_GAIN * count {
        let last = Array::constant(count as i32 - 1);
        let order = Rows::new("smallest", keys, 1.into()).partitioned(&last, 1, true).typed::<i32>();
        let chosen = order.section(1, 0, count, 1);
        return Ok(sort_by_key(&keys.take_along(1, &chosen, Edge::Clamp), &chosen, 1));
    }
    let minima = keys.section(1, 0, blocks * block, 1).reshape([rows, blocks, block]).min(2);
    // The candidates stay in the row's order, which decides between equal keys.
    let starts = first(&minima, count, block)?.sort(1) * block as i32;
    let in_blocks = starts.insert_axis(2) + Array::<i32>::positions([block], 0);
    let rest = Array::<i32>::positions([rows, len % block], 1) + (blocks * block) as i32;
    let candidates = concatenate(&[in_blocks.reshape([rows, count * block]), rest], 1);
    let places = first(&keys.take_along(1, &candidates, Edge::Clamp), count, block)?;
    Ok(candidates.take_along(1, &places, Edge::Clamp))
}

impl<T: Number> Array<T> {
    /// The first `count` elements of a sort along an axis. Only those are sorted.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![50, 20, 40, 10, 30]);
    /// assert_eq!(a.smallest(2, 0).values.to_vec()?, [10, 20]);
    /// assert_eq!(a.largest(2, 0).indices.to_vec()?, [0, 2]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn smallest(&self, count: impl Into<Size>, axis: isize) -> Ranked<T> {
        self.first_by("smallest", &keys(&comparable(&self.to_dyn())), count.into(), axis)
    }

    /// As [`Array::smallest`], from the greatest, which is NaN.
    #[track_caller]
    pub fn largest(&self, count: impl Into<Size>, axis: isize) -> Ranked<T> {
        self.first_by("largest", &!keys(&comparable(&self.to_dyn())), count.into(), axis)
    }

    #[track_caller]
    fn first_by(&self, name: &'static str, keys: &DynArray, count: Size, axis: isize) -> Ranked<T> {
        let rows = Rows::new(name, keys, axis.into());
        let indices: DynArray = build(name, |b| {
            let (keys, count) = (b.operand(&rows.values)?, b.size(count)?);
            let mut shape = keys.ty.shape.clone();
            let len = shape.pop().expect("the rows have an axis");
            b.require(&count, &len, || format!("{count} elements cannot be taken from an axis of {len}"))?;
            shape.push(count);
            Ok(b.call(&FIRST, &[], &[keys], vec![Type { dtype: DType::I32, shape }])?.remove(0))
        });
        let indices = rows.in_old_place(&indices, axis).typed::<i32>();
        Ranked { values: self.take_along(axis, &indices, Edge::Clamp), indices }
    }
}
