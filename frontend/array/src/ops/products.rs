//! Products of arrays: each is a reduction of a broadcast multiplication, which is never stored.

use std::sync::Arc;

use fusewire_ir::Op;
use fusewire_ir::index::{self, Expr};
use fusewire_runtime::Result;
use itertools::Itertools;

use crate::lazy::{Build, Node, build};
use crate::{Arithmetic, Array, Edge, Inexact};

/// What a sum of products is, which decides its order on a reproducible target. It must not go by the extents, lest one
/// row be summed otherwise than many.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Terms {
    /// Neighbouring results share their factors, so each result is a chain of its own.
    OfMatrices,
    /// The lanes share each result, as for any sum.
    OfVectors,
}

impl Build {
    /// The array with `count` axes of extent 1 inserted at `axis`.
    fn spread(&mut self, source: &Arc<Node>, axis: usize, count: usize) -> Result<Arc<Node>> {
        (0..count).try_fold(source.clone(), |array, _| self.insert_axis(&array, axis as isize))
    }

    /// Checks that an axis of each array can be summed over together. The axes count from the end.
    fn contracted(&mut self, (a, a_axis): (&Node, usize), (b, b_axis): (&Node, usize)) -> Result<()> {
        let rule = || {
            format!(
                "the shapes {:?} and {:?} do not agree along the axes that are summed",
                a.ty.shape, b.ty.shape
            )
        };
        match [(a, a_axis), (b, b_axis)].map(|(array, axis)| array.ty.shape.iter().nth_back(axis)) {
            [Some(left), Some(right)] => self.require_equal(left, right, rule),
            _ => Err(self.error(rule())),
        }
    }

    /// Halves are multiplied and added in `f32`.
    pub(crate) fn sum_of_products(
        &mut self,
        operands: &[Arc<Node>],
        axes: Vec<isize>,
        terms: Terms,
    ) -> Result<Arc<Node>> {
        let types = operands.iter().map(|operand| operand.ty.dtype).collect_vec();
        let dtype = Op::Mul.result_type(&types).map_err(|error| self.error(error))?;
        let factors: Vec<_> = operands.iter().map(|operand| self.widened(operand.clone())).try_collect()?;
        let is_chained = terms == Terms::OfMatrices && dtype.is_inexact();
        let products = self.map(if is_chained { Op::Term } else { Op::Mul }, &factors)?;
        let sum = self.reduce(Op::Add, &products, axes)?;
        self.converted(sum, dtype)
    }

    fn correlate(
        &mut self,
        source: &Arc<Node>,
        weights: &Arc<Node>,
        flip: bool,
        edge: Edge<crate::Scalar>,
    ) -> Result<Arc<Node>> {
        let (own, window, rank) = (&source.ty.shape, &weights.ty.shape, source.ty.shape.len());
        self.ensure(window.len() == rank, || {
            format!("the weights' shape {window:?} and the shape {own:?} have different ranks")
        })?;
        if let Some(long) = self.correlate_if_long([source, weights], flip, edge)? {
            return Ok(long);
        }
        // The window's axes come first, so that neighbouring lanes compute neighbouring results.
        let around = (0..rank)
            .map(|axis| Expr::axis(rank + axis) + Expr::axis(axis) - window[axis].div_floor(2))
            .collect_vec();
        let windows = self.view_with_edge(source, &around, [&window[..], own].concat(), edge)?;
        let taps = index::axes(rank)
            .into_iter()
            .zip(window)
            .map(|(tap, extent)| if flip { extent - 1 - tap } else { tap });
        let weights = self.view(weights, taps.collect(), [window.clone(), vec![1.into(); rank]].concat())?;
        self.sum_of_products(&[windows, weights], (0..rank as isize).collect(), Terms::OfMatrices)
    }
}

impl<T: Arithmetic> Array<T> {
    /// The matrix product over the last two axes, as NumPy's `matmul`: the axes before them broadcast, and an
    /// operand of rank 1 is a vector.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from_vec(vec![1, 2, 3, 4], [2, 2])?;
    /// assert_eq!(a.matmul(&a).to_vec()?, [7, 10, 15, 22]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn matmul(&self, other: &Array<T>) -> Array<T> {
        build("matmul", |b| {
            let (left, right) = (b.operand(self)?, b.operand(other)?);
            let (left_rank, right_rank) = (left.ty.shape.len(), right.ty.shape.len());
            b.contracted((&left, 0), (&right, usize::from(right_rank > 1)))?;
            if right_rank == 1 {
                return b.sum_of_products(&[left, right], vec![-1], Terms::OfVectors);
            }
            let operands = [
                b.spread(&left, left_rank, 1)?,
                b.spread(&right, right_rank - 2, usize::from(left_rank > 1))?,
            ];
            b.sum_of_products(&operands, vec![-2], Terms::OfMatrices)
        })
    }

    /// The sum of products over both arrays' last axes, for every pair of their other positions, as NumPy's `inner`.
    #[track_caller]
    pub fn inner(&self, other: &Array<T>) -> Array<T> {
        build("inner", |b| {
            let (left, right) = (b.operand(self)?, b.operand(other)?);
            b.contracted((&left, 0), (&right, 0))?;
            let left = b.spread(&left, left.ty.shape.len() - 1, right.ty.shape.len() - 1)?;
            let terms = if right.ty.shape.len() > 1 { Terms::OfMatrices } else { Terms::OfVectors };
            b.sum_of_products(&[left, right], vec![-1], terms)
        })
    }

    /// The product of every pair of elements. Its axes are this array's, then the other's.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![1, 2]);
    /// assert_eq!((a.outer(&a).to_vec()?, a.inner(&a).to_scalar()?), (vec![1, 2, 2, 4], 5));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn outer(&self, other: &Array<T>) -> Array<T> {
        build("outer", |b| {
            let (left, right) = (b.operand(self)?, b.operand(other)?);
            let left = b.spread(&left, left.ty.shape.len(), right.ty.shape.len())?;
            b.map(Op::Mul, &[left, right])
        })
    }

    /// The convolution with weights of the same rank. The result has this array's shape, and is centred as in
    /// NumPy's mode `same`. Many weights of floats are applied by Fourier transforms, as in [`convolve`](super::convolve).
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (a, weights) = (Array::from(vec![0, 1, 0, 0]), Array::from(vec![1, 2, 3]));
    /// assert_eq!(a.convolve(&weights, Edge::Constant(0)).to_vec()?, [1, 2, 3, 0]);
    /// assert_eq!(a.correlate(&weights, Edge::Constant(0)).to_vec()?, [3, 2, 1, 0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn convolve(&self, weights: &Array<T>, edge: Edge<T::Value>) -> Array<T> {
        build("convolve", |b| {
            let (source, weights) = (b.operand(self)?, b.operand(weights)?);
            b.correlate(&source, &weights, true, edge.untyped())
        })
    }

    /// [`Array::convolve`] without flipping the weights.
    #[track_caller]
    pub fn correlate(&self, weights: &Array<T>, edge: Edge<T::Value>) -> Array<T> {
        build("correlate", |b| {
            let (source, weights) = (b.operand(self)?, b.operand(weights)?);
            b.correlate(&source, &weights, false, edge.untyped())
        })
    }

    /// The dot product of the vectors along the last axis, such as pixels. The other axes broadcast, and nothing is
    /// conjugated.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (x, y) = (Array::from(vec![2.0f32, 0.0, 0.0, 0.0]), Array::from(vec![0.0f32, 3.0, 0.0, 0.0]));
    /// assert_eq!(x.dot(&y).to_scalar()?, 0.0);
    /// assert_eq!(x.cross(&y).normalize().to_vec()?, [0.0, 0.0, 1.0, 0.0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn dot(&self, other: &Array<T>) -> Array<T> {
        build("dot", |b| {
            let (left, right) = (b.operand(self)?, b.operand(other)?);
            b.contracted((&left, 0), (&right, 0))?;
            b.sum_of_products(&[left, right], vec![-1], Terms::OfVectors)
        })
    }

    /// The cross product of the vectors along a last axis of 3 or 4. A fourth component is ignored, and gives 0.
    #[track_caller]
    pub fn cross(&self, other: &Array<T>) -> Array<T> {
        build("cross", |b| {
            let operands = [b.operand(self)?, b.operand(other)?];
            b.contracted((&operands[0], 0), (&operands[1], 0))?;
            let shape = b.broadcast(&operands)?;
            let (last, rule) =
                (shape.len() - 1, || format!("the last axis of the shape {shape:?} must have extent 3 or 4"));
            b.require(3, &shape[last], rule)?;
            b.require(&shape[last], 4, rule)?;
            let mut term = |steps: [i64; 2]| {
                let turned = operands.iter().zip(steps).map(|(operand, step)| {
                    let (mut indices, last) =
                        (index::axes(operand.ty.shape.len()), operand.ty.shape.len() - 1);
                    indices[last] = (Expr::axis(last) + step).modulo(3);
                    b.view(operand, indices, operand.ty.shape.clone())
                });
                let turned: Vec<_> = turned.try_collect()?;
                b.map(Op::Mul, &turned)
            };
            let terms = [term([1, 2])?, term([2, 1])?];
            let (difference, component) = (b.map(Op::Sub, &terms)?, b.positions_along(&shape, last)?);
            let test = [component.clone(), b.like(&component, 3)?];
            let operands = [b.map(Op::Lt, &test)?, difference.clone(), b.like(&difference, 0)?];
            b.map(Op::Select, &operands)
        })
    }
}

impl<T: Inexact> Array<T> {
    /// Each vector along the last axis divided by its length.
    #[track_caller]
    pub fn normalize(&self) -> Array<T> {
        build("normalize", |b| {
            let vectors = b.inexact_operand(self).and_then(|vectors| b.widened(vectors))?;
            let squares = b.norm_sqr(&vectors)?;
            let squared = b.reduce(Op::Add, &squares, -1)?;
            let length = b.map(Op::Sqrt, &[squared])?;
            let length = b.insert_axis(&length, -1)?;
            let unit = b.map_parts(&vectors, |b, part| b.map(Op::Div, &[part, length.clone()]))?;
            b.converted(unit, self.dtype()?)
        })
    }
}
