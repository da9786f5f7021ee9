//! Eigenvalues of a general matrix, in double precision.

use bytemuck::{cast_slice, cast_slice_mut};
use faer::diag::{Diag, DiagMut};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{ComputeEigenvectors, evd_cplx, evd_real, evd_scratch};
use faer::linalg::matmul::matmul;
use faer::traits::math_utils::mul_real;
use faer::{Accum, Mat, MatRef, Par};
use num_complex::Complex64;

use super::spectral::svd;
use super::{Entry, Field, are_finite, copy};

/// Balancing nearly always ends after a few sweeps, and is only an aid.
const MAX_BALANCING_SWEEPS: usize = 100;

/// No row is scaled by more than this or its reciprocal, so that the vectors stay in range.
const MAX_SCALE: f64 = 1e120;

/// Takes the matrix in any of the four types, and tells whether the method converged.
pub(super) fn eig(field: Field, a: &[u8], values: &mut [u8], vectors: Option<&mut [u8]>, par: Par) -> bool {
    let is_single = matches!(field, Field::F32 | Field::C64);
    let parts: Vec<f64> = match is_single {
        true => cast_slice::<_, f32>(a).iter().copied().map(f64::from).collect(),
        false => cast_slice(a).to_vec(),
    };
    let side = values.len() / if is_single { 8 } else { 16 };
    let (mut found, mut columns) =
        (vec![Complex64::ZERO; side], vectors.as_ref().map(|_| Mat::zeros(side, side)));
    let (converged, scales) = if matches!(field, Field::F32 | Field::F64) {
        let (balanced, scales) = balance::<f64>(&parts, side);
        (of_real(balanced.as_ref(), &mut found, columns.as_mut(), par), scales)
    } else {
        let (balanced, scales) = balance::<Complex64>(cast_slice(&parts), side);
        (of_complex(balanced.as_ref(), &mut found, columns.as_mut(), par), scales)
    };
    write(values, found.iter(), is_single);
    let Some((mut columns, vectors)) = columns.zip(vectors) else { return converged };
    (0..side).for_each(|column| normalise(columns.col_as_slice_mut(column), &scales));
    write(vectors, columns.row_iter().flat_map(|row| row.iter()), is_single);
    converged && are_finite(columns.as_ref())
}

fn write<'a>(result: &mut [u8], elements: impl Iterator<Item = &'a Complex64>, is_single: bool) {
    let parts = elements.flat_map(|element| [element.re, element.im]);
    if is_single {
        cast_slice_mut::<_, f32>(result).iter_mut().zip(parts).for_each(|(place, part)| *place = part as f32);
    } else {
        cast_slice_mut::<_, f64>(result).iter_mut().zip(parts).for_each(|(place, part)| *place = part);
    }
}

fn of_complex(
    a: MatRef<'_, Complex64>,
    values: &mut [Complex64],
    mut vectors: Option<&mut Mat<Complex64>>,
    par: Par,
) -> bool {
    let mut memory = scratch::<Complex64>(values.len(), vectors.is_some(), par);
    let (stack, into) = (MemStack::new(&mut memory), vectors.as_deref_mut().map(Mat::as_mut));
    let outcome = evd_cplx(a, DiagMut::from_slice_mut(values), None, into, par, stack, Default::default());
    outcome.is_ok() && finish(a, values, vectors, par)
}

/// faer's substitution overflows along a long Jordan chain. Such a vector is found as a null vector of `A - λI`.
fn finish(
    a: MatRef<'_, Complex64>,
    values: &[Complex64],
    vectors: Option<&mut Mat<Complex64>>,
    par: Par,
) -> bool {
    let (side, mut converged) = (values.len(), values.iter().all(|value| value.is_finite()));
    let Some(vectors) = vectors.filter(|_| converged) else { return converged };
    let (mut shift, mut left, mut right) = (None, Mat::zeros(side, side), Mat::zeros(side, side));
    for (column, &value) in values.iter().enumerate() {
        if are_finite(vectors.col(column).as_mat()) {
            continue;
        }
        if shift.replace(value) != Some(value) {
            let shifted = Mat::from_fn(side, side, |i, j| if i == j { a[(i, j)] - value } else { a[(i, j)] });
            let sides = Some([left.as_mut(), right.as_mut()]);
            converged &= svd(shifted.as_ref(), &mut vec![0.0; side], sides, par);
        }
        vectors.col_mut(column).copy_from(right.col(side - 1));
    }
    converged
}

fn scratch<T: Entry>(side: usize, has_vectors: bool, par: Par) -> MemBuffer {
    let wanted = if has_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    MemBuffer::new(evd_scratch::<T>(side, ComputeEigenvectors::No, wanted, par, Default::default()))
}

fn of_real(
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
    let a = Mat::from_fn(side, side, |i, j| Complex64::from(a[(i, j)]));
    let Some((parts, vectors)) = parts.zip(vectors) else {
        return outcome.is_ok() && finish(a.as_ref(), values, None, par);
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
    // faer's real substitution goes wrong for conjugate pairs far smaller than the matrix, and its complex one does not.
    if has_wrong_vector(a.as_ref(), values, vectors.as_ref(), par) {
        return of_complex(a.as_ref(), values, Some(vectors), par);
    }
    outcome.is_ok() && finish(a.as_ref(), values, Some(vectors), par)
}

/// Whether some finite vector's residual is more than rounding explains.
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

/// Parlett and Reinsch's balancing: gives `D⁻¹ A D` and the powers of two in `D`, which make each row about as long
/// as its column. Errors then follow the eigenvalues' size, and not that of a few large elements.
fn balance<T: Entry<Real = f64>>(a: &[T], side: usize) -> (Mat<T>, Vec<f64>) {
    let (mut balanced, mut scales) = (Mat::zeros(side, side), vec![1.0; side]);
    copy(MatRef::from_row_major_slice(a, side, side), balanced.as_mut());
    for _ in 0..MAX_BALANCING_SWEEPS {
        let mut has_changed = false;
        for (k, scale) in scales.iter_mut().enumerate() {
            let (column, row): (f64, f64) = (balanced.col(k).norm_l2(), balanced.row(k).norm_l2());
            let factor = ((row.log2() - column.log2()) / 2.0).round().exp2();
            let helps = column * factor + row / factor < 0.95 * (column + row);
            if helps && (1.0 / MAX_SCALE..MAX_SCALE).contains(&(*scale * factor)) {
                for other in (0..side).filter(|&other| other != k) {
                    balanced[(other, k)] = mul_real(&balanced[(other, k)], &factor);
                    balanced[(k, other)] = mul_real(&balanced[(k, other)], &factor.recip());
                }
                *scale *= factor;
                has_changed = true;
            }
        }
        if !has_changed {
            break;
        }
    }
    (balanced, scales)
}

/// Undoes the balancing, and gives the vector length 1 and a largest element that is real and positive.
fn normalise(vector: &mut [Complex64], scales: &[f64]) {
    let peak = |vector: &[Complex64]| {
        vector.iter().copied().fold(Complex64::ZERO, |most, z| if z.norm() > most.norm() { z } else { most })
    };
    let most = peak(vector).norm();
    vector.iter_mut().zip(scales).for_each(|(element, scale)| *element = *element / most * scale);
    let most = peak(vector);
    let turn = most.conj() / most.norm();
    vector.iter_mut().for_each(|element| *element = *element / most.norm() * turn);
    let length = vector.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
    vector.iter_mut().for_each(|element| *element /= length);
}
