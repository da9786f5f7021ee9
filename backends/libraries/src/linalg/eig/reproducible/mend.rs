//! Mends the eigenvectors that balancing has spoilt.
//!
//! A vector's error is small in the balanced matrix's terms, but undoing the scales may magnify it. Its value is still
//! good. So inverse iteration on the original matrix finds the vector again, as the one that `A - λI` shrinks most.

use std::cell::LazyCell;

use num_complex::Complex64;

use super::substitution::{make_real, substitute};
use super::triangular_form;
use crate::linalg::eig::balance::normalise;
use crate::linalg::eig::scalar::{Scalar, add_multiple, length, unit_scale};
use crate::linalg::eig::square::Square;

/// One step nearly always does, since the value is right to its last digits.
const MAX_STEPS: usize = 3;

/// The vectors have length 1, before and after.
pub fn mend_vectors<T: Scalar>(a: &Square<T>, values: &[Complex64], vectors: &mut Square<Complex64>) {
    let (side, scale) = (a.side(), unit_scale(a.elements().iter().copied()));
    let scaled = Square::from_fn(side, |i, j| (a[(i, j)] * scale).into());
    let limit = 4.0 * side as f64 * f64::EPSILON * length::<Complex64>(scaled.elements().iter().copied());
    let form = LazyCell::new(|| Form::of(a, scale));
    for (k, &value) in values.iter().enumerate() {
        if T::IS_REAL && value.im < 0.0 {
            (0..side).for_each(|row| vectors[(row, k)] = vectors[(row, k - 1)].conj());
            continue;
        }
        let (vector, value) = (vectors.column_mut(k), value * scale);
        for _ in 0..MAX_STEPS {
            let mut residual: Vec<_> = vector.iter().map(|element| -value * element).collect();
            add_product(&mut residual, &scaled, vector);
            let is_spoilt = length(residual.iter().copied()) > limit;
            let Some(form) = is_spoilt.then(|| form.as_ref()).flatten() else { break };
            form.iterate(value, vector);
            if T::IS_REAL && value.im == 0.0 {
                make_real(vector);
            }
            normalise(vector, &vec![1.0; side]);
        }
    }
}

fn add_product(sums: &mut [Complex64], matrix: &Square<Complex64>, vector: &[Complex64]) {
    vector.iter().enumerate().for_each(|(column, &weight)| add_multiple(sums, weight, matrix.column(column)));
}

/// `A = basis · triangle · basisᴴ`.
struct Form {
    triangle: Square<Complex64>,
    /// The triangle's adjoint, with its rows and columns backwards, so that it is an upper triangle too.
    reversed_adjoint: Square<Complex64>,
    basis: Square<Complex64>,
}

impl Form {
    fn of<T: Scalar>(a: &Square<T>, scale: f64) -> Option<Form> {
        let (form, last) = (triangular_form(a, scale, true)?, a.side() - 1);
        let reversed_adjoint = Square::from_fn(a.side(), |i, j| form.matrix[(last - j, last - i)].conj());
        Some(Form { triangle: form.matrix, reversed_adjoint, basis: form.basis? })
    }

    /// Applies the inverse of `(A - λI)ᴴ (A - λI)`. Without the adjoint, a step may lose what the last one gained.
    fn iterate(&self, value: Complex64, vector: &mut [Complex64]) {
        let side = vector.len();
        let along = |column| self.basis.column(column).iter().zip(&*vector).map(|(q, x)| q.conj() * x).sum();
        let mut x: Vec<Complex64> = (0..side).rev().map(along).collect();
        substitute(&self.reversed_adjoint, value.conj(), &mut x, side);
        x.reverse();
        substitute(&self.triangle, value, &mut x, side);
        vector.fill(Complex64::ZERO);
        add_product(vector, &self.basis, &x);
    }
}
