//! A method whose bits depend only on the matrix. Reflections bring the matrix to a triangle `T = Qᴴ A Q`, whose
//! diagonal holds the eigenvalues, and whose eigenvectors `Q` takes to those of `A`.

mod block;
mod francis;
mod mend;
mod similarity;
mod substitution;

use num_complex::Complex64;

pub(super) use self::mend::mend_vectors;
use self::similarity::Similarity;
use super::scalar::{Scalar, unit_scale};
use super::square::Square;

/// Gives the values and vectors of any length, and tells whether the method converged.
pub(super) fn solve<T: Scalar>(
    a: Square<T>,
    values: &mut [Complex64],
    vectors: Option<&mut Square<Complex64>>,
) -> bool {
    let scale = unit_scale(a.elements().iter().copied());
    let Some(form) = triangular_form(&a, scale, vectors.is_some()) else { return false };
    values.iter_mut().enumerate().for_each(|(k, value)| *value = form.matrix[(k, k)] / scale);
    if let Some((vectors, basis)) = vectors.zip(form.basis) {
        substitution::find_vectors(&form.matrix, &basis, T::IS_REAL, vectors);
    }
    values.iter().all(|value| value.is_finite())
}

/// That of `a * scale`, whose elements must be about 1 at most. `None` if the iteration does not converge.
fn triangular_form<T: Scalar>(a: &Square<T>, scale: f64, has_basis: bool) -> Option<Similarity<Complex64>> {
    let mut form = Similarity::new(Square::from_fn(a.side(), |i, j| a[(i, j)] * scale), has_basis);
    form.reduce_to_hessenberg();
    francis::reduce_to_blocks(&mut form).then(|| {
        let mut form = form.into_complex();
        block::split_all(&mut form, T::IS_REAL);
        form
    })
}
