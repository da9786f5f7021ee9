//! Francis's QR iteration. Two shifts at a time keep a real matrix real, and serve a complex one as well.

use std::ops::Range;

use num_complex::Complex64;

use super::block::Block;
use super::similarity::Similarity;
use crate::linalg::eig::scalar::{Scalar, TINY, unit_scale};
use crate::linalg::eig::square::Square;

/// An eigenvalue usually takes two or three sweeps. After each run of this many, the shifts are taken to be in a cycle.
const PATIENCE: usize = 10;

/// After this many sweeps for one eigenvalue, it need only be accurate beside the whole matrix, and not beside itself.
const MAX_STRICT_SWEEPS: usize = 40;

/// For one eigenvalue.
const MAX_SWEEPS: usize = 1000;

/// Leaves a Hessenberg matrix with blocks of side 1 or 2 on its diagonal, and tells whether it converged.
pub(super) fn reduce_to_blocks<T: Scalar>(form: &mut Similarity<T>) -> bool {
    let (mut end, mut sweeps) = (form.matrix.side(), 0);
    while end > 0 {
        let floor = if sweeps < MAX_STRICT_SWEEPS { TINY } else { f64::EPSILON };
        let start = (1..end).rfind(|&row| is_negligible(&form.matrix, row, floor)).unwrap_or(0);
        if start > 0 {
            form.matrix[(start, start - 1)] = T::from(0.0);
        }
        if end - start <= 2 {
            (end, sweeps) = (start, 0);
        } else if sweeps == MAX_SWEEPS {
            return false;
        } else {
            sweeps += 1;
            sweep(form, shifts(&form.matrix, end - 1, sweeps), &(start..end));
        }
    }
    true
}

/// Whether the element before the diagonal in `row` may be taken as zero.
fn is_negligible<T: Scalar>(h: &Square<T>, row: usize, floor: f64) -> bool {
    let [a, b, c, d] = [h[(row - 1, row - 1)], h[(row - 1, row)], h[(row, row - 1)], h[(row, row)]];
    let is_small = c.size() <= f64::EPSILON * (a.size() + d.size());
    // Dropping `c` moves the eigenvalue near `d` by about `b c / (a - d)`, which matters if `d` is small.
    let is_harmless = b.size() * c.size() <= f64::EPSILON * d.size() * (a - d).size();
    c.size() <= floor || (is_small && is_harmless)
}

/// Guesses at the eigenvalues that will appear in row `last`. A real matrix's are real or conjugate.
fn shifts<T: Scalar>(h: &Square<T>, last: usize, sweeps: usize) -> [Complex64; 2] {
    if sweeps.is_multiple_of(PATIENCE) {
        // The usual shifts can be equally far from all eigenvalues, as in a cyclic permutation. Any others break the tie.
        let offset = Complex64::new(0.6, 0.7) * (h[(last, last - 1)].size() + h[(last - 1, last - 2)].size());
        let corner: Complex64 = h[(last, last)].into();
        return [corner + offset, corner + offset.conj()];
    }
    // Two different real shifts may favour two clusters equally, and so separate neither.
    let [farther, nearer] = Block::at(h, last - 1).values;
    if nearer.im == 0.0 { [nearer; 2] } else { [farther, nearer] }
}

/// Does a step of QR for both shifts. The first reflection makes a bulge below the subdiagonal, and the others chase it
/// off the end of the block.
fn sweep<T: Scalar>(form: &mut Similarity<T>, shifts: [Complex64; 2], block: &Range<usize>) {
    form.reflect(&mut first_column(&form.matrix, block.start, shifts), block.start, block);
    for top in block.start + 1..block.end - 2 {
        form.clear_column(&mut [T::from(0.0); 3], top, block);
    }
    form.clear_column(&mut [T::from(0.0); 2], block.end - 2, block);
}

/// A multiple of the first column of `(H - s I) (H - t I)`, for the block `H` that starts at `top`.
fn first_column<T: Scalar>(h: &Square<T>, top: usize, [s, t]: [Complex64; 2]) -> [T; 3] {
    let at = |i: usize, j: usize| -> Complex64 { h[(top + i, top + j)].into() };
    let column = [at(0, 0) - t, at(1, 0)];
    let scale = unit_scale(column);
    let [x, y] = column.map(|element| element * scale);
    [(at(0, 0) - s) * x + at(0, 1) * y, at(1, 0) * x + (at(1, 1) - s) * y, at(2, 1) * y].map(T::from_complex)
}
