//! Indexing on several axes at once.

use std::ops::{Bound, Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};
use std::sync::Arc;

use fusewire_ir::graph::{Operation, Type};
use fusewire_ir::index::{self, Expr};
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::Result;
use itertools::Itertools;

use crate::lazy::{Build, Node, build};
use crate::{Array, DynArray, Edge, Integer, Kind, Size};

/// A list of [`Selector`]s, for [`Array::index`] and [`Array::assign`]. Axes that it does not reach are taken whole.
///
/// | Selector | Takes |
/// |---|---|
/// | `2..5`, `..-1`, `..=3`, `..` | A range, which must be within the axis |
/// | `1..;2` | Every second element of a range |
/// | `1..4;-1` | The range backwards, from its last element |
/// | `3` | One index, without its axis |
/// | [`NewAxis`] | No axis, and gives one of extent 1 |
/// | `&indices` | The elements at an array of integers. An index that is out of range fails the evaluation |
///
/// A number may be a [`Size`], and negative ones count from the end. Index arrays broadcast together, and the axes that
/// they share stand where the first of them is.
///
/// ```
/// # use fusewire::prelude::*;
/// let a = Array::from_vec((0..12).collect(), [3, 4])?;
/// assert_eq!(a.index(s![1.., ..;2]).to_vec()?, [4, 6, 8, 10]);
/// assert_eq!(a.index(s![-1, 1..;-1]).to_vec()?, [11, 10, 9]);
/// assert_eq!(a.index(s![Array::from(vec![2, 0]), NewAxis, 1]).shape()?, [2, 1]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[macro_export]
macro_rules! s {
    ($($selector:expr $(; $step:expr)?),* $(,)?) => {{
        // A range such as `1..-1` is not empty here.
        #[allow(clippy::reversed_empty_ranges)]
        let selectors: ::std::vec::Vec<$crate::Selector> =
            ::std::vec![$($crate::Selector::from($selector)$(.step($step))?),*];
        selectors
    }};
}

/// In [`s!`], a new axis of extent 1.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

/// What to take along one axis. [`s!`] makes a list of them.
#[derive(Clone, Debug)]
pub struct Selector {
    choice: Choice,
    step: isize,
}

#[derive(Clone, Debug)]
enum Choice {
    Range(Size, Bound<Size>),
    One(Size),
    Many(DynArray),
    NewAxis,
}

impl Selector {
    /// The same range in steps. With a negative step it starts at the range's last element.
    #[must_use]
    pub fn step(self, step: isize) -> Selector {
        Selector { step, ..self }
    }
}

macro_rules! selectors {
    ($([$($generics:tt)*] $from:ty, $given:pat => $choice:expr;)+) => {$(
        impl<$($generics)*> From<$from> for Selector {
            fn from($given: $from) -> Selector {
                Selector { choice: $choice, step: 1 }
            }
        }
    )+};
    (one: $($from:ty),+) => { selectors! { $([] $from, index => Choice::One(index.into());)+ } };
}

selectors! {
    [S: Into<Size>] Range<S>, range => Choice::Range(range.start.into(), Bound::Excluded(range.end.into()));
    [S: Into<Size>] RangeFrom<S>, range => Choice::Range(range.start.into(), Bound::Unbounded);
    [S: Into<Size>] RangeTo<S>, range => Choice::Range(0.into(), Bound::Excluded(range.end.into()));
    [S: Into<Size>] RangeToInclusive<S>, range => Choice::Range(0.into(), Bound::Included(range.end.into()));
    [S: Into<Size>] RangeInclusive<S>, range => {
        let (start, last) = range.into_inner();
        Choice::Range(start.into(), Bound::Included(last.into()))
    };
    [] RangeFull, _ => Choice::Range(0.into(), Bound::Unbounded);
    [] NewAxis, _ => Choice::NewAxis;
    [] Size, index => Choice::One(index);
    [I: Integer] Array<I>, indices => Choice::Many(indices.to_dyn());
    [I: Integer] &Array<I>, indices => Choice::Many(indices.to_dyn());
}
selectors!(one: i32, i64, isize, u32, u64, usize, &Size);

/// What some selectors take from one axis of an array.
pub(super) enum Pick {
    /// Evenly spaced elements, which lie along axis `place` of the selection. A single index has no place.
    Stride { start: Expr, step: i64, place: Option<usize> },
    /// Indices, of which the negative ones have been counted from the end.
    Many(Arc<Node>),
}

/// Selectors that have been checked against a shape.
pub(super) struct Selection {
    pub picks: Vec<Pick>,
    pub shape: Vec<Expr>,
    /// How many axes of `shape` come after those of the index arrays, if there are any of those.
    pub axes_after_arrays: Option<usize>,
}

fn strided(start: &Expr, step: i64, place: Option<usize>) -> Expr {
    start + place.map_or(0.into(), Expr::axis) * step
}

impl Build {
    pub(super) fn selection(&mut self, own: &[Expr], selectors: &[Selector]) -> Result<Selection> {
        let taken = selectors.iter().filter(|selector| !matches!(selector.choice, Choice::NewAxis)).count();
        self.ensure(taken <= own.len(), || format!("the shape {own:?} does not have {taken} axes to index"))?;
        let mut arrays = Vec::new();
        for Selector { choice, step } in selectors {
            self.ensure(*step != 0, || "a step cannot be 0".into())?;
            self.ensure(*step == 1 || matches!(choice, Choice::Range(..)), || {
                "only a range takes a step".into()
            })?;
            if let Choice::Many(indices) = choice {
                arrays.push(self.operand(indices)?);
            }
        }
        let shared = self.broadcast(&arrays)?;
        let (mut picks, mut shape, mut arrays_end) = (Vec::new(), Vec::new(), None);
        let whole = vec![Selector::from(..); own.len() - taken];
        for Selector { choice, step } in selectors.iter().chain(&whole) {
            let axis = picks.len();
            match choice {
                Choice::NewAxis => shape.push(1.into()),
                Choice::One(index) => picks.push(self.pick_one(index, own, axis)?),
                Choice::Range(start, end) => {
                    let (start, end) = self.range(start, end, own, axis)?;
                    let step = self.size(*step)?.constant_term();
                    let count = (&end - &start).div_ceil(step.abs());
                    let start = if step < 0 { end - 1 } else { start };
                    picks.push(Pick::Stride { start, step, place: Some(shape.len()) });
                    shape.push(count);
                }
                Choice::Many(indices) => {
                    picks.push(Pick::Many(self.counted_from_start(indices, &own[axis])?));
                    arrays_end.get_or_insert_with(|| {
                        shape.extend_from_slice(&shared);
                        shape.len()
                    });
                }
            }
        }
        Ok(Selection { axes_after_arrays: arrays_end.map(|end| shape.len() - end), picks, shape })
    }

    /// An index along an axis, where a negative one counts from the end.
    fn offset(&mut self, index: &Size, extent: &Expr) -> Result<Expr> {
        let index = self.size(index)?;
        let is_negative = (&index * -1).at_least(0).at_most(1);
        Ok(self.shortened(index + is_negative * extent))
    }

    fn pick_one(&mut self, index: &Size, own: &[Expr], axis: usize) -> Result<Pick> {
        let start = self.offset(index, &own[axis])?;
        let rule = || format!("the index {index:?} is not within axis {axis} of the shape {own:?}");
        self.require(0, &start, rule)?;
        self.require(&start + 1, &own[axis], rule)?;
        Ok(Pick::Stride { start, step: 1, place: None })
    }

    fn range(&mut self, start: &Size, end: &Bound<Size>, own: &[Expr], axis: usize) -> Result<(Expr, Expr)> {
        let extent = &own[axis];
        let low = self.offset(start, extent)?;
        let high = match end {
            Bound::Included(last) => self.offset(last, extent)? + 1,
            Bound::Excluded(end) => self.offset(end, extent)?,
            Bound::Unbounded => extent.clone(),
        };
        let rule = || {
            let end = match end {
                Bound::Included(last) => format!("={last:?}"),
                Bound::Excluded(end) => format!("{end:?}"),
                Bound::Unbounded => String::new(),
            };
            format!("{start:?}..{end} is not within axis {axis} of the shape {own:?}")
        };
        for (lesser, greater) in [(&0.into(), &low), (&low, &high), (&high, extent)] {
            self.require(lesser, greater, rule)?;
        }
        Ok((low, high))
    }

    /// The narrowest usual type that holds each index along an axis.
    fn index_type(&mut self, extent: &Expr) -> Result<DType> {
        if extent.as_constant().is_some_and(|extent| extent > i32::MAX.into()) {
            return Ok(DType::I64);
        }
        let rule = || format!("the extent {extent} is past the limit of 2^31 for a traced function");
        self.require(extent, i64::from(i32::MAX), rule).map(|()| DType::I32)
    }

    fn counted_from_start(&mut self, indices: &DynArray, extent: &Expr) -> Result<Arc<Node>> {
        let indices = self.operand(indices)?;
        let own = indices.ty.dtype;
        self.ensure(own.is_integer(), || format!("an index must be an integer, not {own}"))?;
        if own.is_unsigned() {
            return Ok(indices);
        }
        let dtype = if own == DType::I64 { own } else { self.index_type(extent)? };
        let indices = self.map(Op::Cast(dtype), &[indices])?;
        let length = self.operation(Operation::Position(extent.clone()), &[], Type::scalar(dtype))?;
        let zero = self.constant(Scalar::zero(dtype))?;
        let is_negative = self.map(Op::Lt, &[indices.clone(), zero])?;
        let wrapped = self.map(Op::Add, &[indices.clone(), length])?;
        self.map(Op::Select, &[is_negative, wrapped, indices])
    }

    /// The array with more axes of extent 1 at its end.
    pub(super) fn with_axes_after(&mut self, source: &Arc<Node>, count: usize) -> Result<Arc<Node>> {
        let own = &source.ty.shape;
        self.view(source, index::axes(own.len()), [own.clone(), vec![1.into(); count]].concat())
    }

    /// For each axis of `own`, the index of each element of a selection, in an array that broadcasts to its shape.
    pub(super) fn index_arrays(&mut self, selection: &Selection, own: &[Expr]) -> Result<Vec<Arc<Node>>> {
        let arrays = selection.picks.iter().zip(own).map(|(pick, extent)| match pick {
            Pick::Many(indices) => self.with_axes_after(indices, selection.axes_after_arrays.unwrap_or(0)),
            Pick::Stride { start, step, place } => {
                let mut shape = vec![Expr::from(1); selection.shape.len()];
                if let Some(place) = *place {
                    shape[place] = selection.shape[place].clone();
                }
                let ty = Type { dtype: self.index_type(extent)?, shape };
                self.operation(Operation::Position(strided(start, *step, *place)), &[], ty)
            }
        });
        arrays.collect()
    }

    /// `result`, which fails unless all of a selection's index arrays are within the shape `own`.
    pub(super) fn with_indices_checked(
        &mut self,
        result: Arc<Node>,
        selection: &Selection,
        own: &[Expr],
    ) -> Result<Arc<Node>> {
        let given = selection.picks.iter().zip(own).filter_map(|(pick, extent)| match pick {
            Pick::Many(indices) => Some((indices.clone(), extent.clone())),
            Pick::Stride { .. } => None,
        });
        let (indices, extents): (Vec<_>, Vec<_>) = given.unzip();
        let inside = self.all_inside(&indices, &extents)?;
        self.checked(result, inside, self.message("an index is out of range").into())
    }
}

impl<T: Kind> Array<T> {
    /// The elements that some selectors take: see [`s!`].
    #[track_caller]
    pub fn index(&self, selectors: impl AsRef<[Selector]>) -> Array<T> {
        build("index", |b| {
            let source = b.operand(self)?;
            let own = &source.ty.shape;
            let selection = b.selection(own, selectors.as_ref())?;
            let strides = selection.picks.iter().filter_map(|pick| match pick {
                Pick::Stride { start, step, place } => Some(strided(start, *step, *place)),
                Pick::Many(_) => None,
            });
            if selection.axes_after_arrays.is_none() {
                return b.view(&source, strides.collect_vec(), selection.shape.clone());
            }
            let indices = b.index_arrays(&selection, own)?;
            let read = b.gather(&source, &indices, Edge::Clamp)?;
            // No index has the new axes that come before the first array.
            let read = b.all_to(&[read], &selection.shape)?.remove(0);
            b.with_indices_checked(read, &selection, own)
        })
    }
}
