//! Polynomials, whose coefficients are from the highest power: their values, and fits to points.

use super::call::{inexact, narrowed};
use super::elements::divided;
use super::lstsq;
use super::solutions::inverse;
use crate::lazy::build;
use crate::{Arithmetic, Array, DynArray, Edge, Inexact, Kind, cond, for_each};

/// More coefficients than this are read in a loop, so that the code does not grow with them.
const MAX_UNROLLED: i64 = 32;

/// From [`polyfit`].
#[derive(Clone, Debug)]
pub struct PolynomialFit<T: Inexact> {
    /// They lie along the first axis.
    pub coefficients: Array<T>,
    /// The sum of the squared residuals, for each column of values.
    pub residuals: Array<T::Real>,
    /// It is less than the number of coefficients if the points do not decide them.
    pub rank: Array<i32>,
    /// Those of the matrix of powers, once its columns have length 1.
    pub singular_values: Array<T::Real>,
    /// That of the coefficients, if each weighted value has variance 1. Evaluating it fails if it is singular.
    pub covariance: Array<T>,
}

/// A polynomial at each element of `x`, by Horner's rule. The coefficients lie along the first axis, and any other axes
/// broadcast with `x`.
///
/// ```
/// # use fusewire::{linalg, prelude::*};
/// assert_eq!(linalg::polyval(&Array::from(vec![2, 0, -1]), &Array::from(vec![0, 3])).to_vec()?, [-1, 17]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn polyval<T: Arithmetic>(coefficients: &Array<T>, x: &Array<T>) -> Array<T> {
    build("polyval", |b| {
        let given = b.operand(coefficients)?;
        b.axis(0, &given.ty.shape)?;
        let (count, zeros) = (coefficients.size(0), x.constant_like(0.0).broadcast_to(x.sizes()?));
        let is_long = given.ty.shape.len() == 1 && count.typical().is_none_or(|count| count > MAX_UNROLLED);
        b.operand(&if is_long {
            for_each(count.to_array::<i32>(), zeros, |term, total| {
                total * x + coefficients.gather(term, Edge::Clamp)
            })
        } else {
            (0..count.get()?).fold(zeros, |total, term| total * x + coefficients.index_axis(0, term))
        })
    })
}

/// A row for each element of a vector, with its powers from `count - 1` down to 0.
///
/// ```
/// # use fusewire::{linalg, prelude::*};
/// assert_eq!(linalg::vandermonde(&Array::from(vec![2, 3]), 3).to_vec()?, [4, 2, 1, 9, 3, 1]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn vandermonde<T: Arithmetic>(x: &Array<T>, count: usize) -> Array<T> {
    let mut square: Array<T> = build("vandermonde", |b| {
        let source = b.operand(x)?;
        b.ensure(source.ty.shape.len() == 1, || format!("it needs a vector, not {}", source.ty))?;
        b.ensure(i32::try_from(count).is_ok(), || format!("{count} powers are past the limit of 2^31 - 1"))?;
        b.insert_axis(&source, 1)
    });
    let exponents = Array::<i32>::positions([count], 0).reverse(0);
    let mut powers = square.constant_like(1.0).broadcast_to([square.size(0), count.into()]);
    for bit in (0..31).take_while(|bit| 1usize << bit < count) {
        let is_set = (&exponents & Array::<i32>::constant(1 << bit)).cast::<bool>();
        powers = cond(is_set, &powers * &square, &powers);
        square = &square * &square;
    }
    powers
}

/// The array, which must have a row for each point and at most `max_rank` axes.
#[track_caller]
fn for_each_point<T: Kind>(what: &str, array: &Array<T>, max_rank: usize, points: &DynArray) -> DynArray {
    let array = inexact("polyfit", array, 1);
    build("polyfit", |b| {
        let (own, points) = (b.operand(&array)?, b.operand(points)?);
        let rule = || format!("the points are {}, and the {what} {}", points.ty, own.ty);
        b.ensure(points.ty.shape.len() == 1 && own.ty.shape.len() <= max_rank, rule)?;
        b.require_equal(&own.ty.shape[0], &points.ty.shape[0], rule)?;
        b.broadcast_to(&own, [&points.ty.shape[..], &own.ty.shape[1..]].concat())
    })
}

/// The polynomial of a degree that is nearest, at the points `x`, to `y` or to each of its columns. Each point's residual
/// is multiplied by its weight, and `tolerance` is as for [`lstsq`].
///
/// ```
/// # use fusewire::{linalg, prelude::*};
/// let (x, y) = (Array::from(vec![0.0f64, 1.0, 2.0]), Array::from(vec![1.0, 3.0, 5.0]));
/// let line = linalg::polyfit(&x, &y, 1, None, None).coefficients.to_vec()?;
/// assert!((line[0] - 2.0).abs() < 1e-12 && (line[1] - 1.0).abs() < 1e-12);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn polyfit<T: Inexact>(
    x: &Array<T>,
    y: &Array<T>,
    degree: usize,
    weights: Option<&Array<T>>,
    tolerance: Option<&Array<T::Real>>,
) -> PolynomialFit<T> {
    let points = inexact("polyfit", x, 1);
    let (mut powers, mut values) =
        (vandermonde(&points, degree.saturating_add(1)), for_each_point("values", y, 2, &points));
    let by_row = |vector: &DynArray| if y.rank() == Ok(2) { vector.insert_axis(1) } else { vector.clone() };
    if let Some(weights) = weights {
        let weights = for_each_point("weights", weights, 1, &points);
        (powers, values) = (powers * weights.insert_axis(1), values * by_row(&weights));
    }
    // Columns of one length make the problem far better conditioned.
    let lengths = powers.norm_sqr().sum(0).sqrt();
    let powers = divided(&powers, &lengths);
    let fit = lstsq(&powers, &values, tolerance.map(|tolerance| tolerance.cast_like(&lengths)).as_ref());
    let covariance = inverse("polyfit", &powers.transpose().matmul(&powers));
    PolynomialFit {
        coefficients: narrowed(divided(&fit.solution, &by_row(&lengths)), x),
        residuals: narrowed(fit.residuals, x),
        rank: fit.rank,
        singular_values: narrowed(fit.singular_values, x),
        covariance: narrowed(divided(&covariance, &lengths.outer(&lengths)), x),
    }
}
