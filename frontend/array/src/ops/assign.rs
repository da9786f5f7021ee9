//! Assignment. Arrays are immutable, so each of these gives a new one.

use std::sync::Arc;

use fusewire_ir::graph::Type;
use fusewire_ir::index::Expr;
use fusewire_ir::{Op, Scalar};
use fusewire_runtime::Result;

use super::filter::Unpacked;
use super::index::{Pick, Selection, Selector};
use crate::lazy::{Build, Node, Recipe, build};
use crate::{Arithmetic, Array, DynArray, Edge, Integer, Kind, Operand, Size};

fn untyped(node: &Arc<Node>) -> DynArray {
    Array::from_node(Ok(node.clone()))
}

impl Build {
    /// An operand whose elements are to go into an array of the type `base`.
    fn values_for<T: Kind>(&mut self, base: &Type, values: impl Operand<T>) -> Result<Arc<Node>> {
        let values = self.operand(&values.into_array())?;
        let own = values.ty.dtype;
        self.ensure(own == base.dtype, || format!("values of {own} cannot go into {base}"))?;
        Ok(values)
    }

    /// Writes `values`, in the shape of a selection that has no index arrays. An update's steps are positive, so
    /// along an axis that is taken backwards it starts at the far end, with the values reversed.
    fn update_strides(
        &mut self,
        base: &Arc<Node>,
        selection: &Selection,
        values: &Arc<Node>,
    ) -> Result<Arc<Node>> {
        let (mut starts, mut steps, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        let mut indices = vec![Expr::from(0); selection.shape.len()];
        for (axis, pick) in selection.picks.iter().enumerate() {
            let &Pick::Stride { ref start, step, place } = pick else {
                unreachable!("it has no index arrays")
            };
            let count = place.map_or(1.into(), |place| selection.shape[place].clone());
            if let Some(place) = place {
                indices[place] = if step < 0 { &count - 1 - Expr::axis(axis) } else { Expr::axis(axis) };
            }
            let lowest = if step < 0 {
                (start + (&count - 1) * step).at_most(&base.ty.shape[axis])
            } else {
                start.clone()
            };
            starts.push(lowest);
            steps.push(step.unsigned_abs() as usize);
            counts.push(count);
        }
        let values = self.view(values, indices, counts)?;
        let starts: Vec<_> =
            starts.into_iter().map(|start| Size::new(Ok((start, values.symbols.clone())))).collect();
        self.operand(&untyped(base).update_at(starts, &steps, &untyped(&values)))
    }

    /// Sends `rows` to some indices of the first axis, with `scatter`, which takes an index for every axis.
    fn send_rows<T: Kind>(
        &mut self,
        base: &Array<T>,
        indices: &DynArray,
        rows: impl Operand<T>,
        scatter: impl FnOnce(DynArray, Vec<DynArray>, DynArray) -> DynArray,
    ) -> Result<Arc<Node>> {
        let (base, indices) = (self.operand(base)?, self.operand(indices)?);
        self.axis(0, &base.ty.shape)?;
        let row = &base.ty.shape[1..];
        let shape = [&indices.ty.shape, row].concat();
        let rows = self.values_for(&base.ty, rows)?;
        let rows = self.broadcast_to(&rows, shape.clone())?;
        let mut all = vec![self.with_axes_after(&indices, row.len())?];
        for axis in indices.ty.shape.len()..shape.len() {
            all.push(self.positions_along(&shape, axis)?);
        }
        self.index_shape(&base.ty, &all)?;
        self.operand(&scatter(untyped(&base), all.iter().map(untyped).collect(), untyped(&rows)))
    }

    /// For each true element of `mask` in turn, the next of `rows`. Elsewhere it is of no account.
    fn rows_in_turn(&mut self, rows: &Arc<Node>, mask: &Arc<Node>) -> Result<Arc<Node>> {
        let (mask, rows) = (untyped(mask), untyped(rows));
        let ones = mask.cast::<i32>().reshape([mask.elements()]);
        let turns = (ones.cumsum(0) - Array::constant(1)).reshape(mask.sizes()?);
        let spread = self.operand(&rows.take(0, &turns, Edge::Constant(Scalar::zero(rows.dtype()?))))?;
        let are_as_many = self.operand(&ones.sum(..).eq(rows.size(0).to_array::<i32>()))?;
        let (message, ty) =
            (self.message("the mask does not have one true element for each value"), spread.ty.clone());
        self.node(Recipe::Checked(message.into()), &[spread, are_as_many], ty)
    }
}

impl<T: Kind> Array<T> {
    /// This array with `values` in place of the elements that [`Array::index`] would take, whose shape they broadcast
    /// to. Where index arrays name one element twice, the last value wins.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::<i32>::full([2, 3], 0).assign(s![.., -1], 7);
    /// assert_eq!(a.assign(s![0, Array::from(vec![1, 0])], Array::from(vec![1, 2])).to_vec()?, [2, 1, 7, 0, 0, 7]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn assign(&self, selectors: impl AsRef<[Selector]>, values: impl Operand<T>) -> Array<T> {
        build("assign", |b| {
            let base = b.operand(self)?;
            let (own, values) = (&base.ty.shape, b.values_for(&base.ty, values)?);
            let selection = b.selection(own, selectors.as_ref())?;
            let values = b.broadcast_to(&values, selection.shape.clone())?;
            if selection.axes_after_arrays.is_none() {
                return b.update_strides(&base, &selection, &values);
            }
            let indices: Vec<_> = b.index_arrays(&selection, own)?.iter().map(untyped).collect();
            let result = b.operand(&untyped(&base).scatter(indices, untyped(&values)))?;
            b.with_indices_checked(result, &selection, own)
        })
    }

    /// This array with `values` in place of the elements, or the rows, that [`Array::filter`] would keep.
    ///
    /// The values broadcast to one element or row, or else have a first axis with one for each that is replaced.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![3, -1, 4, -5]);
    /// assert_eq!(a.assign_where(&a.lt(0), 0).to_vec()?, [3, 0, 4, 0]);
    /// assert_eq!(a.assign_where(&a.lt(0), Array::from(vec![8, 9])).to_vec()?, [3, 8, 4, 9]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn assign_where(&self, mask: &Array<bool>, values: impl Operand<T>) -> Array<T> {
        build("assign_where", |b| {
            let (base, mask) = (b.operand(self)?, b.operand(mask)?);
            let (own, leading) = (&base.ty.shape, &mask.ty.shape);
            let rule = || format!("a mask of shape {leading:?} is not the leading axes of the shape {own:?}");
            let (covered, row) = own.split_at(leading.len().min(own.len()));
            b.require_same_shape(covered, leading, rule)?;
            let values = b.values_for(&base.ty, values)?;
            let count =
                if values.ty.shape.len() > row.len() { values.ty.shape[0].clone() } else { Expr::from(1) };
            let rows = |b: &mut Build| b.broadcast_to(&values, [std::slice::from_ref(&count), row].concat());
            let unpacked =
                (count != 1 && values.ty.shape[1..] == *row).then(|| Unpacked::of(&values)).flatten();
            let new = match unpacked.filter(|unpacked| Arc::ptr_eq(&unpacked.mask, &mask)) {
                Some(Unpacked { rows, .. }) => b.operand(&untyped(&rows).reshape(self.sizes()?))?,
                None if count == 1 => untyped(&rows(b)?).index_axis(0, 0).node()?.clone(),
                None => rows(b).and_then(|rows| b.rows_in_turn(&rows, &mask))?,
            };
            let mask = b.with_axes_after(&mask, row.len())?;
            b.map(Op::Select, &[mask, new, base.clone()])
        })
    }

    /// [`Array::scatter`] of whole rows: `indices` are along the first axis, and `rows` broadcasts to their shape
    /// followed by the other axes.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (a, indices) = (Array::<i32>::full([3, 2], 1), Array::from(vec![2, 9, 2]));
    /// assert_eq!(a.scatter_rows(&indices, Array::from(vec![5, 6])).to_vec()?, [1, 1, 1, 1, 5, 6]);
    /// assert_eq!(a.scatter_add_rows(&indices, Array::from(vec![5, 6])).to_vec()?, [1, 1, 1, 1, 11, 13]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn scatter_rows<I: Integer>(&self, indices: &Array<I>, rows: impl Operand<T>) -> Array<T> {
        build("scatter_rows", |b| {
            b.send_rows(self, &indices.to_dyn(), rows, |base, indices, rows| base.scatter(indices, rows))
        })
    }
}

impl<T: Arithmetic> Array<T> {
    /// [`Array::scatter_add`] of whole rows, as in [`Array::scatter_rows`].
    #[track_caller]
    pub fn scatter_add_rows<I: Integer>(&self, indices: &Array<I>, rows: impl Operand<T>) -> Array<T> {
        build("scatter_add_rows", |b| {
            b.send_rows(self, &indices.to_dyn(), rows, |base, indices, rows| base.scatter_add(indices, rows))
        })
    }
}
