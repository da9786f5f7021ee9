//! Norms, which overflow or underflow only if their values do.

use fusewire_ir::{DType, Op};

use super::call::{inexact, narrowed};
use super::elements::{extreme, greatest, is_complex};
use super::spectra::singular_values;
use crate::lazy::{build, without_trap};
use crate::{Array, Axes, DynArray, Inexact, cond, stop_gradient};

/// What [`matrix_norm`] measures. The forms that take a least value are not true norms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixNorm {
    /// The root of the sum of all squared magnitudes.
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
    /// The greatest singular value: order 2.
    Spectral,
    /// The least singular value: order -2.
    LeastSingularValue,
    /// The greatest sum of a column's magnitudes: order 1.
    GreatestColumn,
    /// The least such sum: order -1.
    LeastColumn,
    /// The greatest sum of a row's magnitudes: order infinity.
    GreatestRow,
    /// The least such sum: order minus infinity.
    LeastRow,
}

/// Blue's method, in one pass: beside the plain sum of squares are a shrunk one and a magnified one, for when that is
/// out of range.
#[track_caller]
fn euclidean(x: &DynArray, axes: &Axes) -> DynArray {
    // The factor, the least part that the shrunk sum needs, and the least plain sum that has lost nothing.
    let exponents =
        if x.dtype().map(DType::real) == Ok(DType::F64) { [600, 100, -800] } else { [86, 30, -80] };
    let [factor, large, least] = exponents.map(|exponent| x.re().constant_like(2f64.powi(exponent)));
    let (inverse, zero) = (factor.recip(), factor.constant_like(0.0));
    let length = |scaled: &dyn Fn(DynArray) -> DynArray| {
        let squares = scaled(x.re()).norm_sqr();
        (if is_complex(x) { squares + scaled(x.im()).norm_sqr() } else { squares }).sum(axes.clone())
    };
    let plain = length(&|part| part);
    let shrunk = length(&|part| cond(part.abs().gt(&large), &part, &zero) * &inverse).sqrt() * &factor;
    let magnified = length(&|part| part * &factor).sqrt() * &inverse;
    let norm = cond(plain.is_infinite(), shrunk, cond(plain.lt(least), magnified, plain.sqrt()));
    // The sums that are not chosen overflow, so derivatives take the norm itself as their unit.
    let unit = stop_gradient(cond(norm.is_finite() & norm.gt(&zero), &norm, zero.constant_like(1.0)));
    let units = x.with_kept_axes("vector_norm", axes.clone(), &unit);
    norm.with_derivative_of(without_trap(|| length(&|part| part / &units).sqrt() * unit))
}

/// `(Σ |x|^order)^(1 / order)` over some axes. Order 0 counts the elements that are not zero, and the infinities give
/// the greatest and the least magnitude.
///
/// ```
/// # use fusewire::prelude::*;
/// let x = Array::from(vec![3.0f32, -4.0]) * 2f32.powi(100);
/// assert_eq!(fusewire::linalg::vector_norm(&x, .., 2.0).to_scalar()?, 5.0 * 2f32.powi(100));
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn vector_norm<T: Inexact>(x: &Array<T>, axes: impl Into<Axes>, order: f64) -> Array<T::Real> {
    let (axes, wide): (Axes, _) = (axes.into(), inexact("vector_norm", x, 0));
    let sizes = wide.norm();
    let real = |value: f64| sizes.constant_like(value);
    let norm = match order {
        2.0 => euclidean(&wide, &axes),
        1.0 => sizes.sum(axes),
        0.0 => cond(sizes.eq(real(0.0)), real(0.0), real(1.0)).sum(axes),
        f64::INFINITY => greatest(&sizes, axes),
        f64::NEG_INFINITY => extreme(&sizes, Op::Min, axes),
        // Such powers narrow the range, and so stay within it.
        _ if order.abs() < 1.0 => sizes.pow(real(order)).sum(axes).pow(real(order.recip())),
        _ => {
            // Over the magnitude that matters most, every power is at most 1.
            let unit = extreme(&sizes, if order > 0.0 { Op::Max } else { Op::Min }, axes.clone());
            let unit = cond(unit.is_finite() & unit.gt(real(0.0)), &unit, real(1.0));
            let spread: DynArray = build("vector_norm", |b| {
                let (source, unit) = (b.operand(&sizes)?, b.operand(&unit)?);
                let mut axes = b.axes(axes.clone(), &source.ty.shape)?;
                axes.sort_unstable();
                axes.into_iter().try_fold(unit, |unit, axis| b.insert_axis(&unit, axis as isize))
            });
            (&sizes / spread).pow(real(order)).sum(axes).pow(real(order.recip())) * unit
        }
    };
    narrowed(norm, x)
}

/// A norm of each matrix.
#[track_caller]
pub fn matrix_norm<T: Inexact>(a: &Array<T>, norm: MatrixNorm) -> Array<T::Real> {
    let wide = inexact("matrix_norm", a, 2);
    let measured = match norm {
        MatrixNorm::Frobenius => return narrowed(euclidean(&wide, &[-2, -1].into()), a),
        MatrixNorm::GreatestColumn | MatrixNorm::LeastColumn => wide.norm().sum(-2),
        MatrixNorm::GreatestRow | MatrixNorm::LeastRow => wide.norm().sum(-1),
        _ => singular_values("matrix_norm", &wide),
    };
    let result = match norm {
        MatrixNorm::Nuclear => measured.sum(-1),
        MatrixNorm::Spectral | MatrixNorm::GreatestColumn | MatrixNorm::GreatestRow => {
            greatest(&measured, -1)
        }
        _ => measured.min(-1),
    };
    narrowed(result, a)
}
