//! Views in which an element appears more than once: sliding windows, and reflections about an end.

use fusewire_ir::index::{self, Expr, IndexOp};

use crate::lazy::build;
use crate::{Array, Kind, Size, Sizes};

impl<T: Kind> Array<T> {
    /// Every run of `len` elements along an axis, as a new last axis. Nothing is copied, and it fuses with what reads it.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let signal = Array::from(vec![1.0f32, 9.0, 2.0, 3.0, 4.0]);
    /// assert_eq!(signal.sliding_windows(0, 3).median(-1).to_vec()?, [2.0, 3.0, 3.0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn sliding_windows(&self, axis: isize, len: impl Into<Size>) -> Array<T> {
        build("sliding_windows", |b| {
            let (source, len) = (b.operand(self)?, b.size(len)?);
            let own = &source.ty.shape;
            let axis = b.axis(axis, own)?;
            let rule =
                || format!("a window of {len} elements is not within axis {axis} of the shape {own:?}");
            b.require(0, &len, rule)?;
            b.require(&len, &own[axis], rule)?;
            let (mut indices, mut shape) = (index::axes(own.len()), own.clone());
            indices[axis] = Expr::axis(axis) + Expr::axis(own.len());
            shape[axis] = &own[axis] - &len + 1;
            shape.push(len.clone());
            b.view(&source, indices, shape)
        })
    }

    /// As [`Array::pad`] with [`Edge::Mirror`](crate::Edge::Mirror), but an end is not repeated. It is NumPy's `reflect`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![1, 2, 3]).pad_reflected([2], [1]).to_vec()?, [3, 2, 1, 2, 3, 2]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn pad_reflected(&self, before: impl Into<Sizes>, after: impl Into<Sizes>) -> Array<T> {
        build("pad_reflected", |b| {
            let source = b.operand(self)?;
            let own = &source.ty.shape;
            let (before, after) = (b.counts(before.into(), own)?, b.counts(after.into(), own)?);
            let (mut indices, mut shape) = (Vec::new(), Vec::new());
            for (axis, (before, extent, after)) in itertools::izip!(&before, own, &after).enumerate() {
                let rule = || format!("axis {axis} of the shape {own:?} has no element to read");
                b.require((before + after).at_most(1), extent, rule)?;
                shape.push(before + extent + after);
                indices.push(reflected(Expr::axis(axis) - before, extent, &before.at_least(after)));
            }
            b.view(&source, indices, shape)
        })
    }
}

/// The index is at most `width` outside the extent.
fn reflected(index: Expr, extent: &Expr, width: &Expr) -> Expr {
    if *width == 0 {
        return index;
    }
    let last = extent - 1;
    let inside = if (&last - width).as_constant().is_some_and(|room| room >= 0) {
        // A schedule knows that an edge rule does nothing in the interior.
        index.call(IndexOp::Clamp, extent) * 2 - index
    } else {
        let period = (&last * 2).at_least(1);
        let phase = index.modulo(&period);
        phase.at_most(period - &phase)
    };
    inside.call(IndexOp::Clamp, extent)
}
