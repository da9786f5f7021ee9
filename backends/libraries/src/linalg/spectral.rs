//! Hermitian eigenvalues and singular values. Each function tells whether its method converged.

use faer::diag::{Diag, DiagMut};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{
    ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch, tridiagonal_self_adjoint_evd,
};
use faer::linalg::matmul::matmul_with_conj;
use faer::linalg::svd::{self, ComputeSvdVectors, SvdParams, svd_scratch};
use faer::perm::swap_cols_idx;
use faer::traits::math_utils::{eps, from_f64, from_real, is_finite, mul, mul_real, one, real, sub};
use faer::{Accum, Auto, Conj, Mat, MatMut, MatRef, Par};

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
    sort(values, PartialOrd::lt, columns.as_mut_slice());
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
    let wanted = match &vectors {
        None => ComputeSvdVectors::No,
        Some([left, _]) if left.ncols() == a.ncols() => ComputeSvdVectors::Thin,
        Some(_) => ComputeSvdVectors::Full,
    };
    let mut diagonal = Diag::<T>::zeros(a.ncols());
    let mut columns = vectors.as_ref().map(|sides| sides.each_ref().map(in_columns));
    // faer's divide and conquer can go wrong where values repeat. So it is used only where the vectors can show that,
    // and QR iteration, which is slow with vectors, stands behind it.
    let usual = <SvdParams as Auto<T>>::auto();
    let divides = columns.is_some() && a.ncols() >= usual.recursion_threshold;
    let mut attempt = |recursion_threshold: usize| {
        // faer's QR factorisation must not be used: see `qr.rs`.
        let params = SvdParams { qr_ratio_threshold: f64::INFINITY, recursion_threshold, ..usual };
        let mut memory =
            MemBuffer::new(svd_scratch::<T>(a.nrows(), a.ncols(), wanted, wanted, par, params.into()));
        let (left, right) = columns.as_mut().map(|[left, right]| (left.as_mut(), right.as_mut())).unzip();
        let outcome =
            svd::svd(a, diagonal.as_mut(), left, right, par, MemStack::new(&mut memory), params.into());
        let is_finished = real_parts(&diagonal, values) && outcome.is_ok();
        sort(values, PartialOrd::gt, columns.as_mut().map_or(&mut [], |sides| sides));
        let is_checked =
            |[left, right]: &[Mat<T>; 2]| is_sound(a, left.subcols(0, a.ncols()), values, right.as_ref());
        is_finished && (recursion_threshold == usize::MAX || columns.iter().all(is_checked))
    };
    let converged = (divides && attempt(usual.recursion_threshold)) || attempt(usize::MAX);
    for (columns, vectors) in columns.iter().flatten().zip(vectors.into_iter().flatten()) {
        copy(columns.as_ref(), vectors);
    }
    converged
}

/// Sorts values, and their columns with them. Divide and conquer leaves out of order some values that it sets aside.
fn sort<V, E>(values: &mut [V], is_before: impl Fn(&V, &V) -> bool, sides: &mut [Mat<E>]) {
    for place in 0..values.len() {
        let earlier =
            |best: usize, own: usize| if is_before(&values[own], &values[best]) { own } else { best };
        let first = (place + 1..values.len()).fold(place, earlier);
        values.swap(place, first);
        sides.iter_mut().for_each(|side| swap_cols_idx(side.as_mut(), place, first));
    }
}

/// Whether `A V = U Σ`, and `U` and `V` are orthonormal, as far as a few irregular columns show.
fn is_sound<T: Entry>(a: MatRef<'_, T>, u: MatRef<'_, T>, values: &[T::Real], v: MatRef<'_, T>) -> bool {
    const PROBES: usize = 4;
    let side = a.ncols();
    let x = Mat::<T>::from_fn(side, PROBES, |i, j| from_f64(((i * PROBES + j) as f64).powi(2).cos()));
    let times = |left: MatRef<'_, T>, conj: Conj, right: &Mat<T>| {
        let mut product = Mat::<T>::zeros(left.nrows(), PROBES);
        matmul_with_conj(
            product.as_mut(),
            Accum::Replace,
            left,
            conj,
            right.as_ref(),
            Conj::No,
            one(),
            Par::Seq,
        );
        product
    };
    let limit = mul(&mul(&eps::<T::Real>(), &from_f64::<T::Real>(8.0 * (side as f64).sqrt())), &x.norm_l2());
    let distance = |left: &Mat<T>, right: &Mat<T>| {
        Mat::<T>::from_fn(left.nrows(), PROBES, |i, j| sub(&left[(i, j)], &right[(i, j)])).norm_l2()
    };
    let weighted = Mat::<T>::from_fn(side, PROBES, |i, j| mul_real(&x[(i, j)], &values[i]));
    let residual = distance(&times(a, Conj::No, &times(v, Conj::No, &x)), &times(u, Conj::No, &weighted));
    let skew = |basis: MatRef<'_, T>| {
        distance(&times(basis.transpose(), Conj::Yes, &times(basis, Conj::No, &x)), &x)
    };
    residual <= mul(&limit, &values[0]) && skew(u) <= limit && skew(v) <= limit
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
