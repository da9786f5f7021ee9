//! Order statistics, moments and sampled functions. Each gives lazy values.

use fusewire::{Ends, Nans, Quantile, argsort_by_keys};
use pyo3::prelude::*;

use crate::convert::{NumpyType, guarded, unknown};
use crate::size::Extent;
use crate::value::{Value, arrays, made, values};

fn nans(are_skipped: bool) -> Nans {
    if are_skipped { Nans::Skip } else { Nans::Spread }
}

#[pyfunction]
pub fn median(x: &Value, dtype: NumpyType, axes: Vec<isize>, skips_nans: bool) -> PyResult<Value> {
    made(|| x.0.median_as(dtype.0, axes, nans(skips_nans)))
}

#[pyfunction]
pub fn quantile(
    x: &Value,
    dtype: NumpyType,
    q: &Value,
    axes: Vec<isize>,
    method: &str,
    skips_nans: bool,
) -> PyResult<Value> {
    let method = match method {
        "inverted_cdf" => Quantile::InvertedCdf,
        "averaged_inverted_cdf" => Quantile::AveragedInvertedCdf,
        "closest_observation" => Quantile::ClosestObservation,
        "interpolated_inverted_cdf" => Quantile::InterpolatedInvertedCdf,
        "hazen" => Quantile::Hazen,
        "weibull" => Quantile::Weibull,
        "linear" => Quantile::Linear,
        "median_unbiased" => Quantile::MedianUnbiased,
        "normal_unbiased" => Quantile::NormalUnbiased,
        "lower" => Quantile::Lower,
        "higher" => Quantile::Higher,
        "midpoint" => Quantile::Midpoint,
        "nearest" => Quantile::Nearest,
        _ => return Err(unknown("method for quantiles", method)),
    };
    made(|| x.0.quantile_as::<fusewire::Dyn>(dtype.0, &q.0, axes, method, nans(skips_nans)))
}

#[pyfunction]
pub fn partition(x: &Value, ranks: &Value, axis: isize, gives_order: bool) -> PyResult<Value> {
    let (x, ranks) = (&x.0, &ranks.0.typed());
    made(|| if gives_order { x.argpartition(ranks, axis).to_dyn() } else { x.partition(ranks, axis) })
}

/// The values and the indices of the smallest or the largest elements.
#[pyfunction]
pub fn extremes(x: &Value, count: Extent, axis: isize, are_largest: bool) -> PyResult<Vec<Value>> {
    guarded(|| {
        let ranked = if are_largest { x.0.largest(count, axis) } else { x.0.smallest(count, axis) };
        values(vec![ranked.values, ranked.indices.to_dyn()])
    })
}

#[pyfunction]
pub fn order_by_keys(keys: Vec<Value>, axis: isize) -> PyResult<Value> {
    made(|| argsort_by_keys(arrays(keys), axis))
}

#[pyfunction]
pub fn mean_where(x: &Value, mask: &Value, axes: Vec<isize>) -> PyResult<Value> {
    made(|| x.0.mean_where(&mask.0.typed(), axes))
}

#[pyfunction]
pub fn variance(
    x: &Value,
    mean: Option<&Value>,
    mask: Option<&Value>,
    correction: &Value,
    axes: Vec<isize>,
) -> PyResult<Value> {
    let mask = mask.map(|mask| mask.0.typed());
    made(|| match mean {
        Some(mean) => x.0.variance_about(&mean.0, mask.as_ref(), &correction.0, axes),
        None => x.0.variance_with(mask.as_ref(), &correction.0, axes),
    })
}

#[pyfunction]
pub fn covariance(
    rows: &Value,
    repeats: Option<&Value>,
    trust: Option<&Value>,
    correction: &Value,
) -> PyResult<Value> {
    made(|| rows.0.covariance_with(repeats.map(|x| &x.0), trust.map(|x| &x.0), &correction.0))
}

#[pyfunction]
pub fn correlation_matrix(rows: &Value) -> PyResult<Value> {
    made(|| rows.0.correlation_matrix())
}

#[pyfunction]
pub fn interpolate(x: &Value, points: &Value, samples: &Value) -> PyResult<Value> {
    made(|| x.0.interpolate(&points.0, &samples.0))
}

#[pyfunction]
pub fn gradient(x: &Value, axis: isize, spacing: &Value, is_quadratic: bool) -> PyResult<Value> {
    made(|| x.0.gradient(axis, &spacing.0, if is_quadratic { Ends::Quadratic } else { Ends::Linear }))
}
