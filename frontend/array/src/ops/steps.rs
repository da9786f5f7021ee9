//! What is summed from the steps between neighbouring samples: integrals, and phases without their jumps.

use super::{Edge, cond};
use crate::lazy::build;
use crate::{Arithmetic, Array, DType, DynArray, Inexact, Kind, Number, Operand, Scalar};

/// The samples before and after each step along an axis.
#[track_caller]
fn neighbours<T: Kind>(name: &'static str, samples: &Array<T>, axis: isize) -> [DynArray; 2] {
    let samples: DynArray = build(name, |b| {
        let source = b.operand(samples)?;
        b.axis(axis, &source.ty.shape).map(|_| source)
    });
    let steps = (samples.size(axis) - 1).max(0);
    [0, 1].map(|start| samples.section(axis, start, &steps, 1))
}

impl<T: Inexact> Array<T> {
    /// The integral along an axis by the trapezoidal rule. `widths` are those of the steps, with which they broadcast.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let heights = Array::from(vec![1.0f32, 3.0, 5.0]);
    /// assert_eq!(heights.trapezoid(0, 0.5).to_scalar()?, 3.0);
    /// assert_eq!(heights.trapezoid_at(0, &Array::from(vec![0, 1, 3])).to_scalar()?, 10.0);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn trapezoid(&self, axis: isize, widths: impl Operand<T>) -> Array<T> {
        let samples: DynArray = build("trapezoid", |b| b.inexact_operand(self));
        let [earlier, later] = neighbours("trapezoid", &samples, axis);
        let half = samples.re().constant_like(0.5);
        (widths.into_array().to_dyn() * (later + earlier)).scale(half).sum(axis).typed()
    }

    /// [`Array::trapezoid`] of samples at some coordinates, which have one axis or broadcast with them. They are subtracted
    /// in their own type, so large whole numbers such as times lose nothing.
    #[track_caller]
    pub fn trapezoid_at<U: Arithmetic>(&self, axis: isize, coordinates: &Array<U>) -> Array<T> {
        let is_line = coordinates.rank() == Ok(1);
        let [earlier, later] = neighbours("trapezoid", coordinates, if is_line { 0 } else { axis });
        let rank = self.rank().unwrap_or(1).max(1) as isize;
        let later_axes = if is_line { rank - 1 - axis.rem_euclid(rank) } else { 0 };
        let widths = (0..later_axes).fold(later - earlier, |widths, _| widths.insert_axis(1));
        self.trapezoid(axis, widths.cast_like(self))
    }
}

impl<T: Number> Array<T> {
    /// Adds whole periods, so that no step along an axis is longer than half a period. It is NumPy's `unwrap`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let degrees = Array::from(vec![340, 10, 200]);
    /// assert_eq!(degrees.unwrap_phases(0, 360).to_vec()?, [340, 370, 200]);
    /// assert_eq!(degrees.unwrap_phases_from(0, 360, &Array::scalar(300)).to_vec()?, [340, 370, 560]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn unwrap_phases(&self, axis: isize, period: impl Operand<T>) -> Array<T> {
        let period = period.into_array();
        self.unwrap_phases_from(axis, &period, &half_of(&period.to_dyn()))
    }

    /// [`Array::unwrap_phases`], which leaves the steps that are shorter than `least_jump`.
    #[track_caller]
    pub fn unwrap_phases_from<U: Number>(
        &self,
        axis: isize,
        period: impl Operand<T>,
        least_jump: &Array<U>,
    ) -> Array<T> {
        let ([earlier, later], period) =
            (neighbours("unwrap_phases", self, axis), period.into_array().to_dyn());
        let (steps, half, zero) = (later - earlier, half_of(&period), period.constant_like(0.0));
        let wrapped = (&steps + &half).floor_mod(&period) - &half;
        // A step of exactly half a period keeps its sign.
        let is_tie = (&wrapped + &half).eq(&zero) & steps.gt(&zero) & (&half + &half).eq(&period);
        let is_short = steps.abs().cast_like(least_jump).lt(least_jump);
        let added = cond(is_short, zero, cond(is_tie, half, wrapped) - steps).cumsum(axis);
        let (Ok(rank), Ok(dtype)) = (added.rank(), added.dtype()) else { return added.typed() };
        let before: Vec<i32> =
            (0..rank as isize).map(|own| (own == axis.rem_euclid(rank as isize)).into()).collect();
        let added = added.pad(before, vec![0; rank], Edge::Constant(Scalar::zero(dtype)));
        self + added.section(axis, 0, self.size(axis), 1).typed::<T>()
    }
}

/// An integer's is rounded down.
#[track_caller]
fn half_of(period: &DynArray) -> DynArray {
    let two = period.constant_like(2.0);
    if period.dtype().is_ok_and(DType::is_float) { period / two } else { period.floor_div(two) }
}
