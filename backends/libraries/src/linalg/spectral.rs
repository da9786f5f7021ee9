//! Hermitian eigenvalues and singular values. Each function tells whether its method converged.

use faer::diag::{Diag, DiagMut};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{
    ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch, tridiagonal_self_adjoint_evd,
};
use faer::linalg::svd::{self, ComputeSvdVectors, SvdParams, svd_scratch};
use faer::traits::math_utils::{from_real, is_finite, real};
use faer::{Auto, Mat, MatMut, MatRef, Par};

use super::tridiagonal::Tridiagonal;
use super::{Entry, are_finite, copy};

const MIN_BLOCKED_SIDE: usize = 128;

pub(super) fn eigh<T: Entry>(
    a: MatRef<'_, T>,
    values: &mut [T::Real],
    vectors: Option<MatMut<'_, T>>,
    par: Par,
) -> bool {
    let side = a.nrows();
    if side >= MIN_BLOCKED_SIDE {
        return large_eigh(a, values, vectors, par);
    }
    let wanted = if vectors.is_some() { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let mut memory = MemBuffer::new(self_adjoint_evd_scratch::<T>(side, wanted, par, Default::default()));
    let (mut diagonal, mut columns) = (Diag::<T>::zeros(side), vectors.as_ref().map(in_columns));
    let (stack, into) = (MemStack::new(&mut memory), columns.as_mut().map(Mat::as_mut));
    let outcome = self_adjoint_evd(a, diagonal.as_mut(), into, par, stack, Default::default());
    columns.iter().zip(vectors).for_each(|(columns, vectors)| copy(columns.as_ref(), vectors));
    real_parts(&diagonal, values) && outcome.is_ok()
}

fn large_eigh<T: Entry>(
    a: MatRef<'_, T>,
    values: &mut [T::Real],
    vectors: Option<MatMut<'_, T>>,
    par: Par,
) -> bool {
    let (side, reduced) = (a.nrows(), Tridiagonal::new(a, par));
    let wanted = if vectors.is_some() { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let mut memory =
        MemBuffer::new(self_adjoint_evd_scratch::<T::Real>(side, wanted, par, Default::default()));
    let mut columns = vectors.as_ref().map(|_| Mat::<T::Real>::zeros(side, side));
    let outcome = tridiagonal_self_adjoint_evd(
        reduced.diagonal.as_ref(),
        reduced.below.as_ref(),
        DiagMut::from_slice_mut(values),
        columns.as_mut().map(Mat::as_mut),
        par,
        MemStack::new(&mut memory),
        Default::default(),
    );
    if let Some((columns, vectors)) = columns.zip(vectors) {
        let mut columns = Mat::<T>::from_fn(side, side, |i, j| from_real(&columns[(i, j)]));
        reduced.restore(columns.as_mut(), par);
        copy(columns.as_ref(), vectors);
    }
    outcome.is_ok() && values.iter().all(is_finite)
}

pub(super) fn svd<T: Entry>(
    a: MatRef<'_, T>,
    values: &mut [T::Real],
    vectors: Option<[MatMut<'_, T>; 2]>,
    par: Par,
) -> bool {
    // faer's QR must not be used: see `qr.rs`.
    let params = SvdParams { qr_ratio_threshold: f64::INFINITY, ..<SvdParams as Auto<T>>::auto() };
    let wanted = match &vectors {
        None => ComputeSvdVectors::No,
        Some([left, _]) if left.ncols() == a.ncols() => ComputeSvdVectors::Thin,
        Some(_) => ComputeSvdVectors::Full,
    };
    let mut memory =
        MemBuffer::new(svd_scratch::<T>(a.nrows(), a.ncols(), wanted, wanted, par, params.into()));
    let mut diagonal = Diag::<T>::zeros(a.ncols());
    let mut columns = vectors.as_ref().map(|sides| sides.each_ref().map(in_columns));
    let (left, right) = columns.as_mut().map(|[left, right]| (left.as_mut(), right.as_mut())).unzip();
    let outcome = svd::svd(a, diagonal.as_mut(), left, right, par, MemStack::new(&mut memory), params.into());
    for (columns, vectors) in columns.iter().flatten().zip(vectors.into_iter().flatten()) {
        copy(columns.as_ref(), vectors);
    }
    real_parts(&diagonal, values) && outcome.is_ok()
}

/// Room for a result with contiguous columns, as faer wants them.
fn in_columns<T: Entry>(result: &MatMut<'_, T>) -> Mat<T> {
    Mat::zeros(result.nrows(), result.ncols())
}

/// Gives whether they are finite.
fn real_parts<T: Entry>(diagonal: &Diag<T>, values: &mut [T::Real]) -> bool {
    let diagonal = diagonal.column_vector();
    values.iter_mut().zip(diagonal.iter()).for_each(|(value, element)| *value = real(element));
    are_finite(diagonal.as_mat())
}
