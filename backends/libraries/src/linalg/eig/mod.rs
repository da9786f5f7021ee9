//! Eigenvalues of a general matrix, in double precision.
//!
//! Outside [`fast`], every result must have the same bits on every machine. So sums run in a fixed order, and the only
//! operations that round are `+ - * /` and `sqrt`. `hypot`, `log2` and `Complex::norm` come from the platform's library,
//! and differ between machines.

mod balance;
mod fast;
mod reproducible;
mod scalar;
mod square;
#[cfg(test)]
mod tests;

use bytemuck::{cast_slice, cast_slice_mut};
use faer::Par;
use num_complex::Complex64;

use self::balance::{balance, may_spoil_vectors, normalise};
use self::scalar::Scalar;
use self::square::Square;
use super::Field;

#[derive(Clone, Copy)]
pub(super) enum Method {
    Fast(Par),
    Reproducible,
}

/// Takes the matrix in any of the four types, and tells whether the method converged.
pub(super) fn eig(
    method: Method,
    field: Field,
    a: &[u8],
    values: &mut [u8],
    vectors: Option<&mut [u8]>,
) -> bool {
    let is_single = matches!(field, Field::F32 | Field::C64);
    let parts: Vec<f64> = match is_single {
        true => cast_slice::<_, f32>(a).iter().copied().map(f64::from).collect(),
        false => cast_slice(a).to_vec(),
    };
    let side = values.len() / if is_single { 8 } else { 16 };
    let mut found = vec![Complex64::ZERO; side];
    let mut columns = vectors.is_some().then(|| Square::from_fn(side, |_, _| Complex64::ZERO));
    let converged = if matches!(field, Field::F32 | Field::F64) {
        solve(method, fast::of_real, &parts, &mut found, columns.as_mut())
    } else {
        solve(method, fast::of_complex, cast_slice(&parts), &mut found, columns.as_mut())
    };
    write(values, found.into_iter(), is_single);
    if let Some((columns, vectors)) = columns.zip(vectors) {
        write(vectors, (0..side).flat_map(|row| columns.row(row)), is_single);
    }
    converged
}

fn solve<T: Scalar>(
    method: Method,
    fast_solver: fast::Solver<T>,
    row_major: &[T],
    values: &mut [Complex64],
    mut vectors: Option<&mut Square<Complex64>>,
) -> bool {
    let side = values.len();
    let original = || Square::from_fn(side, |i, j| row_major[i * side + j]);
    let mut a = original();
    let scales = balance(&mut a);
    let is_solved = match method {
        Method::Fast(par) => fast::solve(fast_solver, &a, values, vectors.as_deref_mut(), par),
        Method::Reproducible => false,
    };
    let converged = is_solved || reproducible::solve(a, values, vectors.as_deref_mut());
    let Some(vectors) = vectors.filter(|_| converged) else { return converged };
    (0..side).for_each(|column| normalise(vectors.column_mut(column), &scales));
    if may_spoil_vectors(&scales) {
        reproducible::mend_vectors(&original(), values, vectors);
    }
    vectors.elements().iter().all(|element| element.is_finite())
}

fn write(result: &mut [u8], elements: impl Iterator<Item = Complex64>, is_single: bool) {
    let parts = elements.flat_map(|element| [element.re, element.im]);
    if is_single {
        cast_slice_mut::<_, f32>(result).iter_mut().zip(parts).for_each(|(place, part)| *place = part as f32);
    } else {
        cast_slice_mut::<_, f64>(result).iter_mut().zip(parts).for_each(|(place, part)| *place = part);
    }
}
