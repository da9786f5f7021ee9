//! Further ways to move, repeat and join elements. Like the views that they are made of, they fuse.

use std::sync::Arc;

use fusewire_ir::graph::{Operation, Type};
use fusewire_ir::index::{self, Expr};
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::Result;
use itertools::Itertools;

use crate::lazy::{Build, Node, build};
use crate::{Array, Axes, Edge, Integer, Kind, Operand, Size, Sizes};

impl Build {
    /// A count for each axis of a shape.
    pub(super) fn counts(&mut self, counts: Sizes, shape: &[Expr]) -> Result<Vec<Expr>> {
        let counts = self.sizes(counts)?;
        let rule = || {
            format!("the shape {shape:?} needs {} counts that are not negative, not {counts:?}", shape.len())
        };
        self.ensure(counts.len() == shape.len(), rule)?;
        counts.iter().try_for_each(|count| self.require(0, count, rule))?;
        Ok(counts)
    }

    fn pad(&mut self, source: &Arc<Node>, widths: [Sizes; 2], edge: Edge<Scalar>) -> Result<Arc<Node>> {
        let own = &source.ty.shape;
        let [before, after] = widths.map(|widths| self.counts(widths, own));
        let (before, after) = (before?, after?);
        let shape = itertools::izip!(&before, own, &after)
            .map(|(before, extent, after)| before + extent + after)
            .collect();
        let indices = before.iter().enumerate().map(|(axis, before)| Expr::axis(axis) - before).collect_vec();
        self.view_with_edge(source, &indices, shape, edge)
    }

    /// Makes each axis some times as long. `index` gets a position, the old extent and the count.
    fn lengthen(
        &mut self,
        source: &Arc<Node>,
        counts: Sizes,
        index: fn(Expr, &Expr, &Expr) -> Expr,
    ) -> Result<Arc<Node>> {
        let own = &source.ty.shape;
        let counts = self.counts(counts, own)?;
        let indices = (0..own.len()).map(|axis| {
            if counts[axis] == 1 {
                Expr::axis(axis)
            } else {
                index(Expr::axis(axis), &own[axis], &counts[axis])
            }
        });
        let times = |(extent, count): (&Expr, &Expr)| match (extent.as_constant(), count.as_constant()) {
            (Some(extent), Some(count)) => extent.saturating_mul(count).into(),
            _ => extent * count,
        };
        let shape = own.iter().zip(&counts).map(times);
        self.view(source, indices.collect(), shape.collect())
    }

    /// Positions along an axis, in a type that holds them, broadcast along the others.
    pub(crate) fn positions_along(&mut self, shape: &[Expr], axis: usize) -> Result<Arc<Node>> {
        let wide = shape[axis].as_constant().is_some_and(|extent| extent > i32::MAX.into());
        if !wide {
            self.require(&shape[axis], i64::from(i32::MAX), || {
                format!("axis {axis} is past the limit of 2^31 for a traced function")
            })?;
        }
        let shape = (0..shape.len())
            .map(|other| if other == axis { shape[axis].clone() } else { 1.into() })
            .collect();
        self.operation(
            Operation::Position(Expr::axis(axis)),
            &[],
            Type { dtype: if wide { DType::I64 } else { DType::I32 }, shape },
        )
    }

    pub(crate) fn concatenate(&mut self, parts: &[Arc<Node>], axis: isize) -> Result<Arc<Node>> {
        let first = &parts.first().ok_or_else(|| self.error("it needs at least one array"))?.ty;
        let (axis, mut shape) = (self.axis(axis, &first.shape)?, first.shape.clone());
        for part in parts {
            let rule = || format!("{first} and {} may differ only along axis {axis}", part.ty);
            self.ensure(part.ty.dtype == first.dtype && part.ty.shape.len() == shape.len(), rule)?;
            (0..shape.len())
                .filter(|&other| other != axis)
                .try_for_each(|other| self.require_equal(&shape[other], &part.ty.shape[other], rule))?;
        }
        shape[axis] = parts.iter().fold(Expr::default(), |total, part| total + &part.ty.shape[axis]);
        let (positions, mut start, mut pieces) =
            (self.positions_along(&shape, axis)?, Expr::default(), Vec::new());
        for part in parts {
            // Most positions are outside any one part, so this is no edge rule: those are slow outside.
            let mut indices = index::axes(shape.len());
            indices[axis] = (Expr::axis(axis) - &start).at_least(0).at_most(&part.ty.shape[axis] - 1);
            pieces.push((self.view(part, indices, shape.clone())?, start.clone()));
            start = start + &part.ty.shape[axis];
        }
        self.choose_by_position(&positions, &pieces)
    }

    /// Each piece from its start to the next one's. They are halved at each select, so an element takes few tests.
    fn choose_by_position(
        &mut self,
        positions: &Arc<Node>,
        pieces: &[(Arc<Node>, Expr)],
    ) -> Result<Arc<Node>> {
        if let [(only, _)] = pieces {
            return Ok(only.clone());
        }
        let (earlier, later) = pieces.split_at(pieces.len().div_ceil(2));
        let boundary = Operation::Position(later[0].1.clone());
        let boundary = self.operation(boundary, &[], Type::scalar(positions.ty.dtype))?;
        let before = self.map(Op::Lt, &[positions.clone(), boundary])?;
        let operands = [
            before,
            self.choose_by_position(positions, earlier)?,
            self.choose_by_position(positions, later)?,
        ];
        self.map(Op::Select, &operands)
    }
}

/// Joins arrays end to end along an axis.
///
/// ```
/// # use fusewire::prelude::*;
/// let (a, b) = (Array::from(vec![1, 2]), Array::from(vec![3, 4]));
/// assert_eq!(concatenate([&a, &b], 0).to_vec()?, [1, 2, 3, 4]);
/// assert_eq!(stack([&a, &b], 1).to_vec()?, [1, 3, 2, 4]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn concatenate<T: Kind>(parts: impl IntoIterator<Item = impl Operand<T>>, axis: isize) -> Array<T> {
    build("concatenate", |b| {
        let parts: Vec<_> = parts.into_iter().map(|part| b.operand(&part.into_array())).try_collect()?;
        b.concatenate(&parts, axis)
    })
}

/// Joins arrays of one shape along a new axis, which becomes axis `axis` of the result.
#[track_caller]
pub fn stack<T: Kind>(parts: impl IntoIterator<Item = impl Operand<T>>, axis: isize) -> Array<T> {
    build("stack", |b| {
        let parts: Vec<_> = parts
            .into_iter()
            .map(|part| b.operand(&part.into_array()).and_then(|part| b.insert_axis(&part, axis)))
            .try_collect()?;
        b.concatenate(&parts, axis)
    })
}

impl<T: Kind> Array<T> {
    /// [`Array::shift`] with [`Edge::Wrap`]: `result[i] = self[(i + offsets) mod shape]`.
    #[track_caller]
    pub fn rotate(&self, offsets: impl Into<Sizes>) -> Array<T> {
        self.shift(offsets, Edge::Wrap)
    }

    /// The array with more elements before and after it along each axis, which the edge rule supplies.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![1, 2]);
    /// assert_eq!(a.pad([1], [2], Edge::Constant(0)).to_vec()?, [0, 1, 2, 0, 0]);
    /// assert_eq!(a.expand([1], [2]).to_vec()?, [2, 1, 2, 1, 2]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn pad(&self, before: impl Into<Sizes>, after: impl Into<Sizes>, edge: Edge<T::Value>) -> Array<T> {
        build("pad", |b| {
            b.operand(self).and_then(|source| b.pad(&source, [before.into(), after.into()], edge.untyped()))
        })
    }

    /// [`Array::pad`] with [`Edge::Wrap`].
    #[track_caller]
    pub fn expand(&self, before: impl Into<Sizes>, after: impl Into<Sizes>) -> Array<T> {
        build("expand", |b| {
            b.operand(self).and_then(|source| b.pad(&source, [before.into(), after.into()], Edge::Wrap))
        })
    }

    /// The whole array repeated some times along each axis, as NumPy's `tile`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![1, 2]);
    /// assert_eq!(a.replicate([2]).to_vec()?, [1, 2, 1, 2]);
    /// assert_eq!(a.stretch([2]).to_vec()?, [1, 1, 2, 2]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn replicate(&self, counts: impl Into<Sizes>) -> Array<T> {
        build("replicate", |b| {
            b.operand(self)
                .and_then(|source| b.lengthen(&source, counts.into(), |at, extent, _| at.modulo(extent)))
        })
    }

    /// Each element repeated some times along each axis, as NumPy's `repeat`.
    #[track_caller]
    pub fn stretch(&self, counts: impl Into<Sizes>) -> Array<T> {
        build("stretch", |b| {
            b.operand(self)
                .and_then(|source| b.lengthen(&source, counts.into(), |at, _, count| at.div_floor(count)))
        })
    }

    /// The elements at one index of an axis, without that axis. With index 0 it undoes [`Array::insert_axis`].
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from_vec(vec![1, 2, 3, 4], [2, 2])?.index_axis(1, 0).to_vec()?, [1, 3]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn index_axis(&self, axis: isize, index: impl Into<Size>) -> Array<T> {
        build("index_axis", |b| {
            let (source, index) = (b.operand(self)?, b.size(index)?);
            let own = &source.ty.shape;
            let (axis, mut shape) = (b.axis(axis, own)?, own.clone());
            let rule = || format!("the index {index} is not within axis {axis} of the shape {own:?}");
            b.require(0, &index, rule)?;
            b.require(&index + 1, shape.remove(axis), rule)?;
            let mut indices = index::axes(shape.len());
            indices.insert(axis, index.clone());
            b.view(&source, indices, shape)
        })
    }

    /// The array with its axes in the opposite order.
    #[track_caller]
    pub fn transpose(&self) -> Array<T> {
        self.permute((0..self.rank().unwrap_or(0) as isize).rev().collect_vec())
    }

    /// The elements in the opposite order along some axes.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from_vec(vec![1, 2, 3, 4], [2, 2])?;
    /// assert_eq!(a.reverse(1).to_vec()?, [2, 1, 4, 3]);
    /// assert_eq!(a.transpose().to_vec()?, [1, 3, 2, 4]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn reverse(&self, axes: impl Into<Axes>) -> Array<T> {
        build("reverse", |b| {
            let source = b.operand(self)?;
            let (shape, mut indices) = (&source.ty.shape, index::axes(source.ty.shape.len()));
            b.axes(axes, shape)?
                .into_iter()
                .for_each(|axis| indices[axis] = &shape[axis] - 1 - Expr::axis(axis));
            b.view(&source, indices, shape.clone())
        })
    }

    /// [`Array::gather`] along one axis, which the axes of `indices` replace, as NumPy's `take`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let rows = Array::from_vec(vec![1, 2, 3, 4], [2, 2])?.take(0, &Array::from(vec![1, 1, 0]), Edge::Error);
    /// assert_eq!(rows.to_vec()?, [3, 4, 3, 4, 1, 2]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn take<I: Integer>(&self, axis: isize, indices: &Array<I>, edge: Edge<T::Value>) -> Array<T> {
        build("take", |b| {
            let (source, picks) = (b.operand(self)?, b.operand(indices)?);
            let (own, added) = (&source.ty.shape, picks.ty.shape.len());
            let axis = b.axis(axis, own)?;
            let shape = [&own[..axis], &picks.ty.shape, &own[axis + 1..]].concat();
            let indices = (0..own.len()).map(|other| match other.cmp(&axis) {
                std::cmp::Ordering::Less => b.positions_along(&shape, other),
                std::cmp::Ordering::Equal => b.view(
                    &picks,
                    index::axes(added),
                    [picks.ty.shape.clone(), vec![1.into(); own.len() - axis - 1]].concat(),
                ),
                std::cmp::Ordering::Greater => b.positions_along(&shape, other + added - 1),
            });
            let indices: Vec<_> = indices.try_collect()?;
            b.gather(&source, &indices, edge.untyped())
        })
    }
}
