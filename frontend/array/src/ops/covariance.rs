//! Covariances and correlations of variables, each of which is a row of observations.

use super::complex;
use crate::lazy::build;
use crate::linalg::diagonal;
use crate::{Array, DType, DynArray, Inexact, Kind, Operand};

/// The matrix, with halves widened.
#[track_caller]
fn variables<T: Kind>(name: &'static str, array: &Array<T>) -> DynArray {
    build(name, |b| {
        let source = b.inexact_operand(array)?;
        let shape = &source.ty.shape;
        b.ensure(shape.len() == 2, || format!("it needs a row for each variable, not the shape {shape:?}"))?;
        b.widened(source)
    })
}

#[track_caller]
fn for_each_observation<T: Kind>(weights: &Array<T>, rows: &DynArray) -> DynArray {
    build("covariance", |b| {
        let (weights, rows) = (b.float_operand(weights)?, b.operand(rows)?);
        let rule = || format!("{} is not a weight for each column of {}", weights.ty, rows.ty);
        b.require_same_shape(&weights.ty.shape, &rows.ty.shape[1..], rule)?;
        b.widened(weights)
    })
}

#[track_caller]
fn covariances(rows: &DynArray, [repeats, trust]: [Option<DynArray>; 2], correction: &DynArray) -> DynArray {
    let (centred, weighted, freedom);
    if let Some(weights) = repeats.into_iter().chain(trust.clone()).reduce(|a, b| a * b) {
        let total = weights.sum(0);
        let lost =
            trust.map_or_else(|| correction.clone(), |trust| correction * (&weights * trust).sum(0) / &total);
        centred = rows - rows.scale(&weights).sum(1).scale(total.recip()).insert_axis(1);
        (weighted, freedom) = (centred.scale(weights), total - lost);
    } else {
        let count: DynArray = build("covariance", |b| {
            let count = b.size(rows.size(1))?;
            b.count_as(&count, correction.dtype()?)
        });
        centred = rows - rows.mean(1).insert_axis(1);
        (weighted, freedom) = (centred.clone(), count - correction);
    }
    centred.matmul(&weighted.conj().transpose()).scale(freedom.maximum(freedom.constant_like(0.0)).recip())
}

impl<T: Inexact> Array<T> {
    /// The covariance of each pair of a matrix's rows, as NumPy's `cov`. The sums of products are divided by the number of
    /// columns less `correction`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let rows = Array::from_vec(vec![0.0f32, 1.0, 2.0, 4.0, 2.0, 0.0], [2, 3])?;
    /// assert_eq!(rows.covariance(1.0).to_vec()?, [1.0, -2.0, -2.0, 4.0]);
    /// assert_eq!(rows.correlation_matrix().to_vec()?, [1.0, -1.0, -1.0, 1.0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn covariance(&self, correction: impl Operand<T::Real>) -> Array<T> {
        self.covariance_with(None, None, correction)
    }

    /// [`Array::covariance`] with weights for the columns, which must not be negative. `repeats` is how often each was
    /// observed, and `trust` is how reliable it is beside the others.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (row, repeats) = (Array::from_vec(vec![0.0f32, 4.0], [1, 2])?, Array::from(vec![3.0, 1.0]));
    /// assert_eq!(row.covariance_with(Some(&repeats), None, 0.0).to_vec()?, [3.0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn covariance_with(
        &self,
        repeats: Option<&Array<T::Real>>,
        trust: Option<&Array<T::Real>>,
        correction: impl Operand<T::Real>,
    ) -> Array<T> {
        let rows = variables("covariance", self);
        let weights =
            [repeats, trust].map(|weights| weights.map(|weights| for_each_observation(weights, &rows)));
        covariances(&rows, weights, &correction.into_array().cast_like(&rows.re())).cast_like(self)
    }

    /// Pearson's correlation of each pair of a matrix's rows, as NumPy's `corrcoef`. Rounding takes none past 1 or -1.
    #[track_caller]
    pub fn correlation_matrix(&self) -> Array<T> {
        let rows = variables("correlation_matrix", self);
        let one = rows.re().constant_like(1.0);
        let covariances = covariances(&rows, [None, None], &one);
        let deviations = diagonal(&covariances, 0).re().sqrt();
        let ratios = |part: DynArray| (part / deviations.insert_axis(1) / &deviations).clamp(-&one, &one);
        if rows.dtype().is_ok_and(DType::is_complex) {
            complex::<crate::Dyn>(ratios(covariances.re()), ratios(covariances.im())).typed()
        } else {
            ratios(covariances).cast_like(self)
        }
    }
}
