//! Eigenvalues and singular values.

use fusewire_ir::DType;
use fusewire_ir::graph::Type;

use super::call::{Matrices, call, checked, inexact, narrowed};
use super::elements::{Limits, constant, greatest};
use super::{Span, routines};
use crate::{Array, DynArray, Inexact, Kind};

/// From [`eigh`] and [`eig`]: column `k` of `vectors` has length 1, and belongs to element `k` of `values`.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Eigen<V: Kind, T: Kind> {
    pub values: Array<V>,
    pub vectors: Array<T>,
}

/// From [`svd`]: the matrix is `u · diag(values) · vh`.
#[derive(Clone, Debug)]
pub struct Svd<T: Inexact> {
    /// Its columns are orthonormal.
    pub u: Array<T>,
    /// In descending order.
    pub values: Array<T::Real>,
    /// Its rows are orthonormal.
    pub vh: Array<T>,
}

fn flag(a: &Matrices) -> Type {
    a.with(DType::Bool, &[])
}

/// A result that fails unless both of a routine's flags are set.
#[track_caller]
fn sound(name: &'static str, result: &DynArray, is_finite: &DynArray, has_converged: &DynArray) -> DynArray {
    let result = checked(name, result, is_finite, "the matrix holds a NaN or an infinity");
    checked(name, &result, has_converged, "the iteration did not converge")
}

/// The eigenvalues, in ascending order, and orthonormal eigenvectors of a Hermitian matrix. Only its lower triangle is
/// read, and evaluation fails unless that is finite.
#[track_caller]
pub fn eigh<T: Inexact>(a: &Array<T>) -> Eigen<T::Real, T> {
    let [is_finite, ok, values, vectors] =
        call(("eigh", &routines::EIGH, &[1]), [&inexact("eigh", a, 2)], |b, [a]| {
            let side = a.side(b)?;
            Ok([flag(&a), flag(&a), a.with(a.dtype.real(), &[side]), a.with(a.dtype, &[side; 2])])
        });
    Eigen {
        values: narrowed(sound("eigh", &values, &is_finite, &ok), a),
        vectors: narrowed(sound("eigh", &vectors, &is_finite, &ok), a),
    }
}

/// The eigenvalues alone, as from [`eigh`].
#[track_caller]
pub fn eigvalsh<T: Inexact>(a: &Array<T>) -> Array<T::Real> {
    let [is_finite, ok, values] =
        call(("eigvalsh", &routines::EIGH, &[0]), [&inexact("eigvalsh", a, 2)], |b, [a]| {
            Ok([flag(&a), flag(&a), a.with(a.dtype.real(), &[a.side(b)?])])
        });
    narrowed(sound("eigvalsh", &values, &is_finite, &ok), a)
}

/// The eigenvalues, in no order, and right eigenvectors of a finite matrix. They are computed on the host, whatever the
/// target, and need the cargo feature `libraries`.
#[track_caller]
pub fn eig<T: Inexact>(a: &Array<T>) -> Eigen<T::Complex, T::Complex> {
    let [is_finite, ok, values, vectors] =
        call(("eig", &routines::EIG, &[1]), [&inexact("eig", a, 2)], |b, [a]| {
            let (side, dtype) = (a.side(b)?, a.dtype.complex());
            Ok([flag(&a), flag(&a), a.with(dtype, &[side]), a.with(dtype, &[side; 2])])
        });
    Eigen {
        values: sound("eig", &values, &is_finite, &ok).typed(),
        vectors: sound("eig", &vectors, &is_finite, &ok).typed(),
    }
}

/// The eigenvalues alone, as from [`eig`].
#[track_caller]
pub fn eigvals<T: Inexact>(a: &Array<T>) -> Array<T::Complex> {
    let [is_finite, ok, values] =
        call(("eigvals", &routines::EIG, &[0]), [&inexact("eigvals", a, 2)], |b, [a]| {
            Ok([flag(&a), flag(&a), a.with(a.dtype.complex(), &[a.side(b)?])])
        });
    sound("eigvals", &values, &is_finite, &ok).typed()
}

/// `U`, the singular values and the adjoint of `V`.
#[track_caller]
pub(super) fn decomposed(name: &'static str, a: &DynArray, span: Span) -> [DynArray; 3] {
    let options = [1, i64::from(span == Span::Complete)];
    let [is_finite, ok, values, u, vh] = call((name, &routines::SVD, &options), [a], |_, [a]| {
        let steps = &a.steps();
        let [left, right] = if span == Span::Complete { [&a.rows, &a.columns] } else { [steps; 2] };
        let (u, vh) = (a.with(a.dtype, &[&a.rows, left]), a.with(a.dtype, &[right, &a.columns]));
        Ok([flag(&a), flag(&a), a.with(a.dtype.real(), &[steps]), u, vh])
    });
    [
        sound(name, &u, &is_finite, &ok),
        sound(name, &values, &is_finite, &ok),
        sound(name, &vh, &is_finite, &ok),
    ]
}

#[track_caller]
pub(super) fn singular_values(name: &'static str, a: &DynArray) -> DynArray {
    let [is_finite, ok, values] = call((name, &routines::SVD, &[0, 0]), [a], |_, [a]| {
        Ok([flag(&a), flag(&a), a.with(a.dtype.real(), &[&a.steps()])])
    });
    sound(name, &values, &is_finite, &ok)
}

/// The singular value decomposition. Evaluation fails unless the matrix is finite.
#[track_caller]
pub fn svd<T: Inexact>(a: &Array<T>, span: Span) -> Svd<T> {
    let [u, values, vh] = decomposed("svd", &inexact("svd", a, 2), span);
    Svd { u: narrowed(u, a), values: narrowed(values, a), vh: narrowed(vh, a) }
}

/// The singular values alone, as from [`svd`].
#[track_caller]
pub fn svdvals<T: Inexact>(a: &Array<T>) -> Array<T::Real> {
    narrowed(singular_values("svdvals", &inexact("svdvals", a, 2)), a)
}

/// Which of a matrix's singular values are above a relative tolerance.
#[track_caller]
pub(super) fn is_significant<T: Inexact>(
    a: &Array<T>,
    values: &DynArray,
    tolerance: Option<&Array<T::Real>>,
) -> Array<bool> {
    let dtype = values.dtype().unwrap_or(DType::F32);
    let usual = || {
        a.size(-2).max(a.size(-1)).to_array::<i32>().cast_to(dtype)
            * constant(dtype, Limits::of(dtype).epsilon)
    };
    let tolerance = tolerance.map_or_else(usual, |given| given.cast_to(dtype).maximum(constant(dtype, 0.0)));
    values.gt((greatest(values, -1) * tolerance).insert_axis(-1))
}

/// How many singular values are above `tolerance` times the largest, as in [`pinv`](super::pinv).
#[track_caller]
pub fn matrix_rank<T: Inexact>(a: &Array<T>, tolerance: Option<&Array<T::Real>>) -> Array<i32> {
    let values = singular_values("matrix_rank", &inexact("matrix_rank", a, 2));
    is_significant(a, &values, tolerance).cast::<i32>().sum(-1)
}
