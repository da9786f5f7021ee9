//! Eigenvectors from the triangle, by back-substitution.

use num_complex::Complex64;

use crate::linalg::eig::scalar::{Scalar, TINY, add_multiple, length, quotient, unit_scale};
use crate::linalg::eig::square::Square;

/// Gives the eigenvectors of `basis · triangle · basisᴴ`. If that is real, they are real or conjugate as their values are.
pub(super) fn find_vectors(
    triangle: &Square<Complex64>,
    basis: &Square<Complex64>,
    is_real: bool,
    vectors: &mut Square<Complex64>,
) {
    for k in 0..triangle.side() {
        let value = triangle[(k, k)];
        if is_real && value.im < 0.0 {
            (0..triangle.side()).for_each(|row| vectors[(row, k)] = vectors[(row, k - 1)].conj());
            continue;
        }
        let vector = vectors.column_mut(k);
        vector.fill(Complex64::ZERO);
        for (column, weight) in vector_of_triangle(triangle, k).into_iter().enumerate() {
            add_multiple(vector, weight, basis.column(column));
        }
        if is_real && value.im == 0.0 {
            make_real(vector);
        }
    }
}

/// Eigenvector `k` as far as element `k`. The rest are zero.
fn vector_of_triangle(triangle: &Square<Complex64>, k: usize) -> Vec<Complex64> {
    let mut x: Vec<_> = triangle.column(k)[..k].iter().map(|element| -element).collect();
    x.push(Complex64::ONE);
    substitute(triangle, triangle[(k, k)], &mut x, k);
    x
}

/// Solves the first `rows` rows of `triangle - value` for the right side in `x`. All of `x` may be scaled down.
pub(super) fn substitute(triangle: &Square<Complex64>, value: Complex64, x: &mut [Complex64], rows: usize) {
    // A repeated eigenvalue would divide by zero, so it is moved by a rounding error.
    let least_pivot = (f64::EPSILON * value.size()).max(TINY);
    for row in (0..rows).rev() {
        let gap = triangle[(row, row)] - value;
        let pivot = if gap.size() < least_pivot { least_pivot.into() } else { gap };
        // Along a Jordan chain every pivot is tiny. Shrinking the vector keeps each quotient near 1 at most.
        if x[row].size() > pivot.size() {
            let shrink = unit_scale([x[row]]) / unit_scale([pivot]);
            x.iter_mut().for_each(|element| *element *= shrink);
        }
        let solved = quotient(x[row], pivot);
        x[row] = solved;
        add_multiple(&mut x[..row], -solved, triangle.column(row));
    }
}

/// For a real matrix and value, each part of an eigenvector is one too. The shorter may be only rounding.
pub(super) fn make_real(vector: &mut [Complex64]) {
    let keeps_real = length(vector.iter().map(|z| z.re)) >= length(vector.iter().map(|z| z.im));
    vector.iter_mut().for_each(|z| *z = if keeps_real { z.re } else { z.im }.into());
}
