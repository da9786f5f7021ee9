//! Means and variances, of all the elements or of those that a mask keeps. Halves are added in `f32`.

use fusewire_ir::Op;

use super::cond;
use crate::lazy::build;
use crate::{Array, Axes, DynArray, Inexact, Kind, Operand};

/// The elements that count, and the axes along which they are added.
struct Sample {
    name: &'static str,
    values: DynArray,
    mask: Option<Array<bool>>,
    axes: Axes,
}

impl Sample {
    #[track_caller]
    fn new<T: Kind>(name: &'static str, array: &Array<T>, mask: Option<&Array<bool>>, axes: Axes) -> Sample {
        let values: DynArray = build(name, |b| {
            let source = b.inexact_operand(array)?;
            b.axes(axes.clone(), &source.ty.shape)?;
            b.widened(source)
        });
        let mask = mask.map(|mask| mask.broadcast_to(values.sizes().unwrap_or_default()));
        Sample { name, values, mask, axes }
    }

    #[track_caller]
    fn kept(&self, terms: &DynArray) -> DynArray {
        self.mask.as_ref().map_or_else(|| terms.clone(), |mask| cond(mask, terms, terms.constant_like(0.0)))
    }

    /// As a real number.
    #[track_caller]
    fn count(&self) -> DynArray {
        build(self.name, |b| {
            let source = b.operand(&self.values)?;
            let (dtype, shape) = (source.ty.dtype.real(), &source.ty.shape);
            match &self.mask {
                Some(mask) => b.operand(&mask.cast_to(dtype).sum(self.axes.clone())),
                None => {
                    let axes = b.axes(self.axes.clone(), shape)?;
                    b.count_as(&axes.iter().map(|&axis| &shape[axis]).product(), dtype)
                }
            }
        })
    }

    #[track_caller]
    fn mean(&self) -> DynArray {
        build(self.name, |b| {
            let (terms, count) = (b.operand(&self.kept(&self.values))?, b.operand(&self.count())?);
            let sum = b.reduce(Op::Add, &terms, self.axes.clone())?;
            b.map_parts(&sum, |b, part| b.map(Op::Div, &[part, count.clone()]))
        })
    }

    #[track_caller]
    fn variance(&self, correction: Option<DynArray>) -> DynArray {
        self.variance_about(
            &self.values.with_kept_axes(self.name, self.axes.clone(), &self.mean()),
            correction,
        )
    }

    #[track_caller]
    fn variance_about(&self, mean: &DynArray, correction: Option<DynArray>) -> DynArray {
        let count = self.count();
        let squares = self.kept(&(self.kept(&self.values) - mean).norm_sqr()).sum(self.axes.clone());
        let Some(correction) = correction else { return squares / count };
        let divisor = &count - correction.cast_like(&count);
        // The NaN is 0 / 0 and not a constant, so that a trap sees it made.
        let is_defined = divisor.gt(divisor.constant_like(0.0)).cast_like(&count);
        squares * &is_defined / (divisor * is_defined)
    }
}

impl<T: Inexact> Array<T> {
    /// The mean along some axes; NaN for no elements.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![1.0f32, 3.0, 5.0, 7.0]);
    /// assert_eq!((a.mean(..).to_scalar()?, a.variance(..).to_scalar()?), (4.0, 5.0));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn mean(&self, axes: impl Into<Axes>) -> Array<T> {
        Sample::new("mean", self, None, axes.into()).mean().cast_like(self)
    }

    /// The mean of the elements where `mask`, which broadcasts to this array's shape, is true.
    #[track_caller]
    pub fn mean_where(&self, mask: &Array<bool>, axes: impl Into<Axes>) -> Array<T> {
        Sample::new("mean_where", self, Some(mask), axes.into()).mean().cast_like(self)
    }

    /// The mean squared distance from the mean along some axes. It takes two passes, so it does not cancel.
    #[track_caller]
    pub fn variance(&self, axes: impl Into<Axes>) -> Array<T::Real> {
        Sample::new("variance", self, None, axes.into()).variance(None).cast_like(&self.re())
    }

    /// [`Array::variance`] of the elements that a mask keeps, if there is one. The squares are divided by their count less
    /// `correction`, and the result is NaN unless that is above 0.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![1.0f32, f32::NAN, 5.0]);
    /// assert_eq!(a.variance_with(Some(&!a.is_nan()), 1.0, ..).to_scalar()?, 8.0);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn variance_with(
        &self,
        mask: Option<&Array<bool>>,
        correction: impl Operand<T::Real>,
        axes: impl Into<Axes>,
    ) -> Array<T::Real> {
        let sample = Sample::new("variance", self, mask, axes.into());
        sample.variance(Some(correction.into_array().to_dyn())).cast_like(&self.re())
    }

    /// [`Array::variance_with`] in one pass, from a mean that is known. That broadcasts to this array's shape.
    #[track_caller]
    pub fn variance_about(
        &self,
        mean: impl Operand<T>,
        mask: Option<&Array<bool>>,
        correction: impl Operand<T::Real>,
        axes: impl Into<Axes>,
    ) -> Array<T::Real> {
        let sample = Sample::new("variance", self, mask, axes.into());
        let mean = mean.into_array().cast_like(&sample.values).broadcast_to(self.sizes().unwrap_or_default());
        sample.variance_about(&mean, Some(correction.into_array().to_dyn())).cast_like(&self.re())
    }
}
