//! Householder's reflections, applied to both sides of a matrix so that its eigenvalues stay.

use std::ops::Range;

use num_complex::Complex64;

use crate::linalg::eig::scalar::{Scalar, add_multiple, length, modulus, phase, unit_scale};
use crate::linalg::eig::square::Square;

/// `matrix` is `Qᴴ A Q`, for the original `A` and the unitary `Q` in `basis`. If no vectors are wanted there is no basis,
/// and only the blocks on the diagonal are kept up to date.
pub(super) struct Similarity<T> {
    pub matrix: Square<T>,
    pub basis: Option<Square<T>>,
    scratch: Vec<T>,
}

impl<T: Scalar> Similarity<T> {
    pub fn new(matrix: Square<T>, has_basis: bool) -> Self {
        let basis = has_basis.then(|| Square::from_fn(matrix.side(), |i, j| T::from(f64::from(i == j))));
        Self { matrix, basis, scratch: Vec::new() }
    }

    pub fn into_complex(self) -> Similarity<Complex64> {
        let widen = |a: Square<T>| Square::from_fn(a.side(), |i, j| a[(i, j)].into());
        Similarity { matrix: widen(self.matrix), basis: self.basis.map(widen), scratch: Vec::new() }
    }

    /// Clears everything below the subdiagonal.
    pub fn reduce_to_hessenberg(&mut self) {
        let side = self.matrix.side();
        let mut room = vec![T::from(0.0); side];
        for top in 1..side - 1 {
            self.clear_column(&mut room[top..], top, &(0..side));
        }
    }

    /// Clears column `top - 1` below row `top`, by a reflection as long as `room`.
    #[inline(always)]
    pub fn clear_column(&mut self, room: &mut [T], top: usize, block: &Range<usize>) {
        let rows = top..top + room.len();
        room.copy_from_slice(&self.matrix.column(top - 1)[rows.clone()]);
        let image = self.reflect(room, top, block);
        self.matrix.column_mut(top - 1)[rows].fill(T::from(0.0));
        self.matrix[(top, top - 1)] = image;
    }

    /// Applies the reflection that takes `x` to a multiple of the first axis, overwrites `x`, and gives that multiple.
    ///
    /// It mixes `x.len()` rows and columns from `top`, which lie in the diagonal block `block`. Those rows are left alone
    /// before column `top`, and those columns must be zero more than one row below them.
    // Inlined so that the loops over two or three elements are unrolled.
    #[inline(always)]
    pub fn reflect(&mut self, x: &mut [T], top: usize, block: &Range<usize>) -> T {
        if x[1..].iter().all(|element| element.size() == 0.0) {
            return x[0];
        }
        let (weight, image) = make_normal(x);
        let side = self.matrix.side();
        let kept = if self.basis.is_some() { 0..side } else { block.clone() };
        let mirror = Mirror { normal: x, weight, top };
        mirror.mix_rows(&mut self.matrix, top..kept.end);
        mirror.mix_columns(&mut self.matrix, kept.start..block.end.min(top + x.len() + 1), &mut self.scratch);
        if let Some(basis) = &mut self.basis {
            mirror.mix_columns(basis, 0..side, &mut self.scratch);
        }
        image
    }
}

/// Turns `x` into the normal of its [`Mirror`], and gives the weight and the first element of `x`'s image.
fn make_normal<T: Scalar>(x: &mut [T]) -> (f64, T) {
    let scale = unit_scale(x.iter().copied());
    x.iter_mut().for_each(|element| *element = *element * scale);
    // The image points away from the first element, so that their difference does not cancel.
    let (length, phase) = (length(x.iter().copied()), phase(x[0]));
    let distance = length + modulus(x[0]);
    x.iter_mut().for_each(|element| *element = *element * phase.conjugate() / distance);
    x[0] = T::from(1.0);
    (distance / length, phase * (-length / scale))
}

/// `I - weight · normal · normalᴴ`, on the axes from `top`. The normal's first element is 1.
struct Mirror<'a, T> {
    normal: &'a [T],
    weight: f64,
    top: usize,
}

impl<T: Scalar> Mirror<'_, T> {
    #[inline(always)]
    fn mix_rows(&self, a: &mut Square<T>, columns: Range<usize>) {
        for column in columns {
            let part = &mut a.column_mut(column)[self.top..][..self.normal.len()];
            let terms = part[1..].iter().zip(&self.normal[1..]);
            let along = terms.fold(part[0], |sum, (&x, &v)| sum + v.conjugate() * x) * self.weight;
            part.iter_mut().zip(self.normal).for_each(|(x, &v)| *x = *x - v * along);
        }
    }

    #[inline(always)]
    fn mix_columns(&self, a: &mut Square<T>, rows: Range<usize>, along: &mut Vec<T>) {
        along.clear();
        along.extend_from_slice(&a.column(self.top)[rows.clone()]);
        for (k, &v) in self.normal.iter().enumerate().skip(1) {
            add_multiple(along, v, &a.column(self.top + k)[rows.clone()]);
        }
        for (k, &v) in self.normal.iter().enumerate() {
            add_multiple(&mut a.column_mut(self.top + k)[rows.clone()], v.conjugate() * -self.weight, along);
        }
    }
}
