//! faer's method, which says when it has failed. Its last bits depend on the processor and on the threads.

use faer::diag::{Diag, DiagMut};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{ComputeEigenvectors, evd_cplx, evd_real, evd_scratch};
use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use num_complex::Complex64;

use super::square::Square;
use crate::linalg::{Entry, are_finite};

/// [`of_real`] or [`of_complex`].
pub(super) type Solver<T> = fn(MatRef<'_, T>, &mut [Complex64], Option<&mut Mat<Complex64>>, Par) -> bool;

/// Gives the values and vectors of any length, and tells whether they can be trusted.
pub(super) fn solve<T>(
    solver: Solver<T>,
    a: &Square<T>,
    values: &mut [Complex64],
    vectors: Option<&mut Square<Complex64>>,
    par: Par,
) -> bool {
    let side = a.side();
    // faer works in this matrix, and its own type aligns each column for its kernels.
    let mut aligned = vectors.is_some().then(|| Mat::zeros(side, side));
    let converged =
        solver(MatRef::from_column_major_slice(a.elements(), side, side), values, aligned.as_mut(), par);
    if let Some((vectors, aligned)) = vectors.zip(aligned) {
        (0..side).for_each(|k| vectors.column_mut(k).copy_from_slice(aligned.col_as_slice(k)));
    }
    converged
}

pub(super) fn of_complex(
    a: MatRef<'_, Complex64>,
    values: &mut [Complex64],
    mut vectors: Option<&mut Mat<Complex64>>,
    par: Par,
) -> bool {
    let mut memory = scratch::<Complex64>(values.len(), vectors.is_some(), par);
    let (stack, into) = (MemStack::new(&mut memory), vectors.as_deref_mut().map(Mat::as_mut));
    let outcome = evd_cplx(a, DiagMut::from_slice_mut(values), None, into, par, stack, Default::default());
    outcome.is_ok() && has_not_overflowed(values, vectors.as_deref())
}

/// faer's substitution overflows along a long Jordan chain.
fn has_not_overflowed(values: &[Complex64], vectors: Option<&Mat<Complex64>>) -> bool {
    values.iter().all(|value| value.is_finite()) && vectors.is_none_or(|vectors| are_finite(vectors.as_ref()))
}

fn scratch<T: Entry>(side: usize, has_vectors: bool, par: Par) -> MemBuffer {
    let wanted = if has_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    MemBuffer::new(evd_scratch::<T>(side, ComputeEigenvectors::No, wanted, par, Default::default()))
}

pub(super) fn of_real(
    a: MatRef<'_, f64>,
    values: &mut [Complex64],
    vectors: Option<&mut Mat<Complex64>>,
    par: Par,
) -> bool {
    let side = values.len();
    let (mut re, mut im) = (Diag::zeros(side), Diag::zeros(side));
    let mut parts = vectors.as_ref().map(|_| Mat::zeros(side, side));
    let mut memory = scratch::<f64>(side, parts.is_some(), par);
    let (stack, into) = (MemStack::new(&mut memory), parts.as_mut().map(Mat::as_mut));
    let outcome = evd_real(a, re.as_mut(), im.as_mut(), None, into, par, stack, Default::default());
    values.iter_mut().enumerate().for_each(|(k, value)| *value = Complex64::new(re[k], im[k]));
    let Some((parts, vectors)) = parts.zip(vectors) else {
        return outcome.is_ok() && has_not_overflowed(values, None);
    };
    // A conjugate pair's two columns hold the real and the imaginary part of its first vector.
    let mut column = 0;
    while column < side {
        let is_pair = im[column] != 0.0 && column + 1 < side;
        for row in 0..side {
            let element =
                Complex64::new(parts[(row, column)], if is_pair { parts[(row, column + 1)] } else { 0.0 });
            vectors[(row, column + usize::from(is_pair))] = element.conj();
            vectors[(row, column)] = element;
        }
        column += 1 + usize::from(is_pair);
    }
    // faer's real substitution goes wrong for conjugate pairs far smaller than the matrix.
    let a = Mat::from_fn(side, side, |i, j| Complex64::from(a[(i, j)]));
    outcome.is_ok()
        && has_not_overflowed(values, Some(vectors))
        && !has_wrong_vector(a.as_ref(), values, vectors.as_ref(), par)
}

/// Whether some vector's residual is more than rounding explains.
fn has_wrong_vector(
    a: MatRef<'_, Complex64>,
    values: &[Complex64],
    vectors: MatRef<'_, Complex64>,
    par: Par,
) -> bool {
    let side = values.len();
    let mut residuals = Mat::from_fn(side, side, |i, j| -vectors[(i, j)] * values[j]);
    matmul(residuals.as_mut(), Accum::Add, a, vectors, Complex64::ONE, par);
    let limit = (side + 16) as f64 * f64::EPSILON * a.norm_l2();
    (0..side).any(|column| residuals.col(column).norm_l2() > limit * vectors.col(column).norm_l2())
}
