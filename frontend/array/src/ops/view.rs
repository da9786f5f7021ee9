//! Operations that only rearrange elements. They fuse into the indices of whatever reads them.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use fusewire_ir::graph::{Operation, Type, broadcast_position};
use fusewire_ir::index::{self, Expr, IndexOp};
use fusewire_runtime::Result;

use crate::lazy::{Build, Node, build};
use crate::{Array, Axes, Kind, Size, Sizes};

impl Build {
    /// `source` read at `indices`, over `shape`.
    pub(crate) fn view(
        &mut self,
        source: &Arc<Node>,
        indices: Vec<Expr>,
        shape: Vec<Expr>,
    ) -> Result<Arc<Node>> {
        self.operation(
            Operation::View(indices),
            std::slice::from_ref(source),
            Type { dtype: source.ty.dtype, shape },
        )
    }

    pub(crate) fn broadcast_to(&mut self, source: &Arc<Node>, shape: Vec<Expr>) -> Result<Arc<Node>> {
        let own = &source.ty.shape;
        let rule = || format!("the shape {own:?} does not broadcast to {shape:?}");
        self.ensure(own.len() <= shape.len(), rule)?;
        self.inherit(&source.symbols, []);
        let mut indices = broadcast_position(&index::axes(shape.len()), own);
        for ((own, index), wanted) in own.iter().zip(&mut indices).rev().zip(shape.iter().rev()) {
            if *own == 1 || own == wanted {
                continue;
            }
            if self.may_be_one(own) {
                self.require_stretch(own, wanted, rule)?;
                *index = index.call(IndexOp::Clamp, own);
            } else {
                self.require_equal(own, wanted, rule)?;
            }
        }
        self.view(source, indices, shape)
    }

    pub(crate) fn insert_axis(&mut self, source: &Arc<Node>, axis: isize) -> Result<Arc<Node>> {
        let mut shape = source.ty.shape.clone();
        let rule = |_| self.error(format!("the shape {shape:?} has no place {axis} for a new axis"));
        let axis = self.axis(axis, &index::axes(shape.len() + 1)).map_err(rule)?;
        shape.insert(axis, 1.into());
        let mut indices = index::axes(shape.len());
        indices.remove(axis);
        self.view(source, indices, shape)
    }

    fn section(
        &mut self,
        source: &Arc<Node>,
        axis: usize,
        start: Expr,
        count: Expr,
        stride: i64,
    ) -> Result<Arc<Node>> {
        let (mut shape, mut indices) = (source.ty.shape.clone(), index::axes(source.ty.shape.len()));
        indices[axis] = Expr::axis(axis) * stride + start;
        shape[axis] = count;
        self.view(source, indices, shape)
    }
}

impl<T: Kind> Array<T> {
    /// The elements whose index along `axis` is in `range`. Negative ends count from the axis's end.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![1, 2, 3, 4]).slice(0, -3..-1).to_vec()?, [2, 3]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn slice(&self, axis: isize, range: impl RangeBounds<isize> + std::fmt::Debug) -> Array<T> {
        build("slice", |b| {
            let source = b.operand(self)?;
            let axis = b.axis(axis, &source.ty.shape)?;
            let extent = &source.ty.shape[axis];
            let mut place =
                |&index: &isize| b.size(index).map(|offset| if index < 0 { extent + offset } else { offset });
            let start = match range.start_bound() {
                Bound::Included(index) => place(index)?,
                Bound::Excluded(index) => place(index)? + 1,
                Bound::Unbounded => 0.into(),
            };
            let end = match range.end_bound() {
                Bound::Included(index) => place(index)? + 1,
                Bound::Excluded(index) => place(index)?,
                Bound::Unbounded => extent.clone(),
            };
            for (low, high) in [(&0.into(), &start), (&start, &end), (&end, extent)] {
                b.require(low, high, || {
                    format!("{range:?} is not within axis {axis} of the shape {:?}", source.ty.shape)
                })?;
            }
            b.section(&source, axis, start.clone(), end - start, 1)
        })
    }

    /// `count` elements along `axis`, from index `start` in steps of `stride`, which may be negative.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![1, 2, 3, 4, 5]).section(0, 4, 3, -2).to_vec()?, [5, 3, 1]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn section(
        &self,
        axis: isize,
        start: impl Into<Size>,
        count: impl Into<Size>,
        stride: isize,
    ) -> Array<T> {
        build("section", |b| {
            let source = b.operand(self)?;
            let axis = b.axis(axis, &source.ty.shape)?;
            let (start, count): (Size, Size) = (start.into(), count.into());
            let last = &start + (&count - 1) * stride;
            let [start, count, last] = [b.size(start)?, b.size(count)?, b.size(last)?];
            let shape = &source.ty.shape;
            let rule = || {
                format!(
                    "{count} elements from {start} in steps of {stride} are not within axis {axis} of the shape {shape:?}"
                )
            };
            b.require(0, &count, rule)?;
            // An empty section has no ends to check.
            let used = count.at_most(1);
            for end in [&start, &last] {
                b.require(0, end * &used, rule)?;
                b.require((end + 1) * &used, &shape[axis], rule)?;
            }
            b.section(&source, axis, start.clone(), count.clone(), stride as i64)
        })
    }

    /// The same elements in row-major order, in another shape.
    #[track_caller]
    pub fn reshape(&self, shape: impl Into<Sizes>) -> Array<T> {
        build("reshape", |b| {
            let (source, shape) = (b.operand(self)?, b.shape(shape)?);
            let own = &source.ty.shape;
            let rule = || format!("the shapes {own:?} and {shape:?} hold different numbers of elements");
            b.require_equal(&source.ty.elements(), &shape.iter().product(), rule)?;
            let offset = index::flatten(&broadcast_position(&index::axes(shape.len()), &shape), &shape);
            b.view(&source, index::unflatten(&offset, own), shape)
        })
    }

    /// The array repeated along new leading axes and along its axes of extent 1.
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl Into<Sizes>) -> Array<T> {
        build("broadcast_to", |b| {
            let (source, shape) = (b.operand(self)?, b.shape(shape)?);
            b.broadcast_to(&source, shape)
        })
    }

    /// The array with a new axis of extent 1, which becomes axis `axis` of the result.
    #[track_caller]
    pub fn insert_axis(&self, axis: isize) -> Array<T> {
        build("insert_axis", |b| b.operand(self).and_then(|source| b.insert_axis(&source, axis)))
    }

    /// The array with its axes in another order: axis `k` of the result is axis `order[k]` of this.
    #[track_caller]
    pub fn permute(&self, order: impl Into<Axes>) -> Array<T> {
        build("permute", |b| {
            let source = b.operand(self)?;
            let own = &source.ty.shape;
            let order = b.axes(order, own)?;
            b.ensure(order.len() == own.len(), || {
                format!("{order:?} does not name every axis of the shape {own:?}")
            })?;
            let mut indices = index::axes(own.len());
            order.iter().enumerate().for_each(|(new, &old)| indices[old] = Expr::axis(new));
            b.view(&source, indices, order.iter().map(|&old| own[old].clone()).collect())
        })
    }
}
