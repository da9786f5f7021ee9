//! Medians and quantiles, with NumPy's methods and its roundings.

use fusewire_ir::DType;

use super::Rows;
use crate::lazy::{Build, build};
use crate::{Array, Axes, DynArray, Float, Number, Operand, cond};

/// What a NaN does to a statistic of the elements that it is among.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nans {
    /// The result is NaN.
    Spread,
    /// It is left out. The result is NaN only if all are.
    Skip,
}

/// How a quantile that falls between two elements is estimated. These are NumPy's methods; the first nine are those that
/// Hyndman and Fan number 1 to 9.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantile {
    /// The least element that has at least the fraction `q` of all at or below it.
    InvertedCdf,
    /// The same, but the mean of the two elements where the fraction is exact.
    AveragedInvertedCdf,
    /// The element nearest to place `n q`, counting from 1, and the even one in a tie.
    ClosestObservation,
    /// Interpolates at place `n q`, counting from 1.
    InterpolatedInvertedCdf,
    /// Interpolates at place `n q + 1/2`.
    Hazen,
    /// Interpolates at place `(n + 1) q`.
    Weibull,
    /// Interpolates at place `(n - 1) q + 1`.
    #[default]
    Linear,
    /// Interpolates at place `(n + 1/3) q + 1/3`.
    MedianUnbiased,
    /// Interpolates at place `(n + 1/4) q + 3/8`.
    NormalUnbiased,
    /// The lower of the two elements that `Linear` is between.
    Lower,
    /// The higher of them.
    Higher,
    /// Their mean.
    Midpoint,
    /// The nearer of them, and the one with an even index in a tie.
    Nearest,
}

impl Quantile {
    /// The index of the element below, as a float that may be out of range, and the weight of the next if it has any.
    fn place(self, q: &DynArray, n: &DynArray) -> (DynArray, Option<DynArray>) {
        let number = |value| q.constant_like(value);
        let (half, one) = (number(0.5), number(1.0));
        let (linear, empirical) = ((n - &one) * q, n * q - &one);
        let between = |index: DynArray| (index.floor(), Some(index.fraction()));
        let plotted =
            |alpha: f64, beta: f64| between(n * q + (number(alpha) + q * number(1.0 - alpha - beta)) - &one);
        let is_whole = |index: &DynArray| index.floor().eq(index);
        match self {
            Quantile::InvertedCdf => (empirical.ceil(), None),
            Quantile::AveragedInvertedCdf => (empirical.floor(), Some(cond(is_whole(&empirical), half, one))),
            Quantile::ClosestObservation => {
                let index = empirical - &half;
                let stays = is_whole(&index) & !is_whole(&(&index * half));
                (cond(stays, &index, index.floor() + one), None)
            }
            Quantile::InterpolatedInvertedCdf => plotted(0.0, 1.0),
            Quantile::Hazen => plotted(0.5, 0.5),
            Quantile::Weibull => plotted(0.0, 0.0),
            Quantile::Linear => between(linear),
            Quantile::MedianUnbiased => plotted(1.0 / 3.0, 1.0 / 3.0),
            Quantile::NormalUnbiased => plotted(0.375, 0.375),
            Quantile::Lower => (linear.floor(), None),
            Quantile::Higher => (linear.ceil(), None),
            Quantile::Midpoint => (linear.floor(), Some(cond(is_whole(&linear), number(0.0), half))),
            Quantile::Nearest => (linear.round(), None),
        }
    }
}

impl Rows {
    /// How many elements of each row count.
    fn counts(&self, nans: Nans) -> Array<i32> {
        match nans {
            Nans::Skip => self.values.eq(&self.values).cast::<i32>().sum(self.ranked_axes()),
            Nans::Spread => self.len.to_array(),
        }
    }
}

impl<T: Number> Array<T> {
    /// [`Array::median`] of any real type. The mean of the middle two is taken in `dtype`, which is a float.
    #[track_caller]
    pub fn median_as(&self, dtype: DType, axes: impl Into<Axes>, nans: Nans) -> DynArray {
        let rows = Rows::new("median", self, axes.into());
        let ranks = match nans {
            Nans::Spread => Vec::new(),
            Nans::Skip => {
                let counts = rows.counts(nans).insert_axis(0);
                vec![(&counts - Array::constant(1)) >> Array::constant(1), counts >> Array::constant(1)]
            }
        };
        let [low, high] = rows.select(&ranks, nans == Nans::Spread).map(|middle| {
            build("median", |b| b.float_operand(&middle.index_axis(0, 0).cast_to(dtype.widened())))
        });
        let mean: DynArray = match rows.len.known() {
            Some(len) if nans == Nans::Spread && len % 2 == 1 => low,
            _ => {
                let mean = (&low + &high) * low.constant_like(0.5);
                cond(DynArray::eq(&low, &high), &low, &mean).with_derivative_of(mean)
            }
        };
        mean.cast_to(dtype)
    }

    /// [`Array::quantile`] of any real type. The result is of `dtype`, which is a float if the method interpolates.
    #[track_caller]
    pub fn quantile_as<F: Float>(
        &self,
        dtype: DType,
        q: impl Operand<F>,
        axes: impl Into<Axes>,
        method: Quantile,
        nans: Nans,
    ) -> DynArray {
        let rows = Rows::new("quantile", self, axes.into());
        let asked: DynArray =
            build("quantile", |b| b.float_operand(&q.into_array()).and_then(|q| b.widened(q)));
        let (q, counts, one) = (rows.column(&asked), rows.counts(nans), Array::constant(1));
        let (index, weight) = method.place(&q, &counts.cast_like(&q));
        let (index, last) = (index.cast::<i32>(), counts - &one);
        let estimate = match weight {
            None => {
                let [element] = rows.select(&[index.minimum(last)], nans == Nans::Spread);
                element
            }
            Some(weight) => {
                let ranks = [index.minimum(&last), index.minimum(last - &one) + one];
                let [low, high] =
                    rows.select(&ranks, nans == Nans::Spread).map(|end| end.cast_to(dtype.widened()));
                interpolated(&low, &high, &weight)
            }
        };
        let is_fraction = asked.ge(asked.constant_like(0.0)) & asked.le(asked.constant_like(1.0));
        let rule = Build::new("quantile").message("a quantile is not from 0 to 1");
        rows.shaped_as(&estimate, &asked).cast_to(dtype).ensure(&is_fraction, &rule)
    }
}

/// It goes from the nearer end, so that both ends are exact.
#[track_caller]
fn interpolated(low: &DynArray, high: &DynArray, weight: &DynArray) -> DynArray {
    let gap: DynArray = build("quantile", |b| b.float_operand(&(high - low)));
    let rest = (weight.constant_like(1.0) - weight).cast_like(low);
    cond(weight.ge(weight.constant_like(0.5)), high - &gap * rest, low + &gap * weight.cast_like(low))
}

impl<T: Float> Array<T> {
    /// The middle element along some axes, or the mean of the middle two. It is NaN if one is, or if there are none.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![9.0f32, 1.0, 4.0, 2.0]).median(..).to_scalar()?, 3.0);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn median(&self, axes: impl Into<Axes>) -> Array<T> {
        self.median_as(self.dtype().unwrap_or(DType::F32), axes, Nans::Spread).typed()
    }

    /// For each of `q`, from 0 to 1, the value that has that fraction of the elements along some axes below it. The result
    /// has the axes of `q`, and then those that are left. NaN is as for [`Array::median`].
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (a, q) = (Array::from(vec![30.0f32, 10.0, 20.0]), Array::from(vec![0.25, 1.0]));
    /// assert_eq!(a.quantile::<f64>(&q, .., Quantile::Linear).to_vec()?, [15.0, 30.0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn quantile<F: Float>(
        &self,
        q: impl Operand<F>,
        axes: impl Into<Axes>,
        method: Quantile,
    ) -> Array<T> {
        self.quantile_as(self.dtype().unwrap_or(DType::F32), q, axes, method, Nans::Spread).typed()
    }
}
