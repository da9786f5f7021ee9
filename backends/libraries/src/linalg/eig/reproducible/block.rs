//! Blocks of 2 by 2 on the diagonal, which are solved by formula.

use num_complex::Complex64;

use super::similarity::Similarity;
use crate::linalg::eig::scalar::{Scalar, TINY, quotient, square_root, unit_scale};
use crate::linalg::eig::square::Square;

pub(super) struct Block {
    /// The second is the nearer to the block's last element. Of a real block's pair, the first is above the axis.
    pub values: [Complex64; 2],
    /// The first value's.
    vector: [Complex64; 2],
}

impl Block {
    /// Solves the block whose first row and column are `top`.
    pub fn at<T: Scalar>(matrix: &Square<T>, top: usize) -> Self {
        let [a, b, c, d]: [Complex64; 4] =
            [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(i, j)| matrix[(top + i, top + j)].into());
        // An eigenvalue is `d + z`, where `z² - (a - d) z - b c = 0`. The larger `z` is found without cancellation.
        let half_gap = (a - d) / 2.0;
        // `TINY` keeps `c * scale` finite where the other two are zero.
        let scale = unit_scale([half_gap.size(), b.size().sqrt() * c.size().sqrt(), TINY]);
        let (half_gap, product) = (half_gap * scale, (b * scale) * (c * scale));
        let root = square_root(half_gap * half_gap + product);
        let z = if (half_gap.conj() * root).re < 0.0 { half_gap - root } else { half_gap + root };
        let step = if z == Complex64::ZERO { z } else { quotient(product, z) / scale };
        Self { values: [a + step, d - step], vector: [z / scale, c] }
    }
}

/// Makes a triangle of a matrix that has only such blocks below its diagonal.
pub(super) fn split_all(form: &mut Similarity<Complex64>, is_real: bool) {
    for top in 0..form.matrix.side() - 1 {
        if form.matrix[(top + 1, top)] == Complex64::ZERO {
            continue;
        }
        let Block { values: [first, second], mut vector } = Block::at(&form.matrix, top);
        form.reflect(&mut vector, top, &(top..top + 2));
        // The reflection gives these too, but with rounding that would leave a pair not quite conjugate.
        form.matrix[(top, top)] = first;
        form.matrix[(top + 1, top)] = Complex64::ZERO;
        form.matrix[(top + 1, top + 1)] = if is_real && first.im != 0.0 { first.conj() } else { second };
    }
}
