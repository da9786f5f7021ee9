//! Finds the elements that a sort would put at some places, without sorting the others.
//!
//! The order is that of [`Array::sort`], except that -0 comes before +0. So every method finds the same bits.

mod derivative;
mod first;
#[cfg(feature = "libraries")]
mod host;
mod network;
mod partition;
mod quantile;
mod radix;
mod routine;

pub use first::Ranked;
use fusewire_ir::graph::Type;
use fusewire_ir::index::{self, Expr};
use fusewire_ir::{DType, Scalar};
use itertools::Itertools;
pub use quantile::{Nans, Quantile};
use routine::SELECTION;

use super::cond;
use crate::arrays::{from_nodes, nodes};
use crate::lazy::{Build, build};
use crate::routine::Routine;
use crate::{Array, Axes, DynArray, Kind, Number, Size};

pub(crate) const SELECTIONS: &[&Routine] = &[&SELECTION, &partition::PARTITION, &first::FIRST];

/// The same numbers in a plain type that has an order.
fn comparable(array: &DynArray) -> DynArray {
    match array.dtype() {
        Ok(DType::Bool) => array.cast_to(DType::U8),
        Ok(dtype) if dtype.is_half() => array.cast_to(DType::F32),
        _ => array.clone(),
    }
}

fn is_comparable(dtype: DType) -> bool {
    dtype.is_plain() && dtype != DType::Bool
}

/// Integers of the same width that are in the elements' order. Every NaN is the greatest.
fn keys(values: &DynArray) -> DynArray {
    let Some(dtype) = values.dtype().ok().filter(|dtype| dtype.is_float()) else { return values.clone() };
    let (bits, greatest) = (values.bitcast_to(dtype.signed()), greatest(dtype.signed()));
    cond(values.is_nan(), &greatest, negatives_reversed(&bits, dtype.signed()))
}

/// Undoes [`keys`].
fn from_keys(keys: &DynArray, dtype: DType) -> DynArray {
    if dtype.is_float() { negatives_reversed(keys, dtype.signed()).bitcast_to(dtype) } else { keys.clone() }
}

fn negatives_reversed(bits: &DynArray, dtype: DType) -> DynArray {
    cond(bits.lt(bits.constant_like(0.0)), bits ^ greatest(dtype), bits)
}

fn greatest(dtype: DType) -> DynArray {
    Array::constant(Scalar::highest(dtype))
}

/// An array whose last axes hold the elements that are ranked together.
struct Rows {
    name: &'static str,
    /// Of a plain type that has an order.
    values: DynArray,
    /// The extents of the other axes.
    batch: Vec<Size>,
    len: Size,
}

impl Rows {
    #[track_caller]
    fn new<T: Kind>(name: &'static str, array: &Array<T>, axes: Axes) -> Rows {
        let mut kept = 0;
        let values: DynArray =
            build(name, |b| {
                let source = b.operand(&comparable(&array.to_dyn()))?;
                let Type { dtype, shape } = &source.ty;
                b.ensure(!dtype.is_complex(), || format!("it is not defined on {dtype}"))?;
                let ranked = b.axes(axes, shape)?.into_iter().sorted().collect_vec();
                b.require(ranked.iter().map(|&axis| &shape[axis]).product::<Expr>(), i64::from(i32::MAX), || {
                format!("the axes {ranked:?} of the shape {shape:?} hold more elements than an i32 can count")
            })?;
                let mut order = (0..shape.len()).filter(|axis| !ranked.contains(axis)).collect_vec();
                kept = order.len();
                order.extend(ranked);
                let mut indices = index::axes(shape.len());
                order.iter().enumerate().for_each(|(new, &old)| indices[old] = Expr::axis(new));
                b.view(&source, indices, order.iter().map(|&old| shape[old].clone()).collect())
            });
        let mut batch = values.sizes().unwrap_or_default();
        let len =
            batch.split_off(kept.min(batch.len())).iter().fold(Size::from(1), |len, extent| len * extent);
        Rows { name, values, batch, len }
    }

    fn ranked_axes(&self) -> Vec<isize> {
        (self.batch.len() as isize..self.values.rank().unwrap_or(0) as isize).collect()
    }

    /// Moves the last axis of a result to where the one axis `axis` of the rows came from.
    #[track_caller]
    fn in_old_place(&self, result: &DynArray, axis: isize) -> DynArray {
        let mut order: Vec<isize> = (0..self.batch.len() as isize).collect();
        order.insert(axis.rem_euclid(order.len() as isize + 1) as usize, -1);
        result.permute(order)
    }

    /// The elements in a row along the first axis, with an axis of extent 1 for each of the batch's.
    #[track_caller]
    fn column<T: Kind>(&self, array: &Array<T>) -> Array<T> {
        array.reshape([vec![array.elements()], vec![1.into(); self.batch.len()]].concat())
    }

    /// Gives the first axis of a result the shape that [`Rows::column`] took away.
    #[track_caller]
    fn shaped_as<T: Kind>(&self, selected: &DynArray, asked: &Array<T>) -> DynArray {
        selected.reshape([asked.sizes().unwrap_or_default(), self.batch.clone()].concat())
    }

    /// The elements at each array of ranks, which has one axis and then broadcasts to the batch. No arrays stand for the
    /// two middle ranks. With `nan_spreads`, a row that has a NaN gives only NaN.
    #[track_caller]
    fn select<const N: usize>(&self, ranks: &[Array<i32>], nan_spreads: bool) -> [DynArray; N] {
        let mut b = Build::new(self.name);
        let shape = |count: Size| [vec![count], self.batch.clone()].concat();
        let ranks = ranks.iter().map(|ranks| ranks.broadcast_to(shape(ranks.size(0)))).collect_vec();
        let selected = nodes(&(&self.values, &ranks)).and_then(|operands| {
            let shapes = match &operands[1..] {
                [] => vec![b.sizes(shape(1.into()))?; 2],
                ranks => ranks.iter().map(|ranks| ranks.ty.shape.clone()).collect(),
            };
            let types = shapes.into_iter().map(|shape| Type { dtype: operands[0].ty.dtype, shape }).collect();
            b.call(&SELECTION, &[self.batch.len() as i64, nan_spreads.into()], &operands, types)
        });
        from_nodes(&[&self.values; N], selected)
    }

    /// The same array, whose evaluation fails unless the ranks are within the rows.
    #[track_caller]
    fn checking(&self, ranks: &Array<i32>, array: &DynArray) -> DynArray {
        let is_within = ranks.ge(Array::constant(0)) & ranks.lt(self.len.to_array::<i32>());
        array.ensure(&is_within, &Build::new(self.name).message("a rank is out of range"))
    }
}

impl<T: Number> Array<T> {
    /// The elements that a sort of some axes would put at `ranks`, which count from 0. NaN is the greatest.
    ///
    /// The result has the axes of `ranks`, and then those that are not ranked. A rank out of range fails the evaluation.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![40, 10, 30, 20]);
    /// assert_eq!(a.order_statistics(&Array::from(vec![1, 3]), ..).to_vec()?, [20, 40]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn order_statistics(&self, ranks: &Array<i32>, axes: impl Into<Axes>) -> Array<T> {
        let rows = Rows::new("order_statistics", self, axes.into());
        let [selected] = rows.select(&[rows.column(ranks)], false);
        rows.shaped_as(&rows.checking(ranks, &selected), ranks).cast_like(self)
    }
}
