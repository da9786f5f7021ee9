//! Shares products and substitutions among threads, in pieces that each go to faer alone.
//!
//! faer's own sharing gathers every thread for each call. That does not pay for the hundreds of small calls that a
//! factorisation makes.

use faer::linalg::matmul::matmul;
use faer::traits::Conjugate;
use faer::traits::math_utils::from_f64;
use faer::{Accum, MatMut, MatRef, Par};

use super::Entry;

/// Less work than this, in multiplications, or a result with no longer side, stays whole.
const MAX_WHOLE_WORK: usize = 1 << 21;
const MAX_WHOLE_SIDE: usize = 192;

/// `result -= left * right`.
pub(super) fn subtract_product<T: Entry>(
    result: MatMut<'_, T>,
    left: MatRef<'_, T>,
    right: MatRef<'_, impl Conjugate<Canonical = T>>,
    par: Par,
) {
    let (rows, columns) = result.shape();
    // More pieces than keep the threads busy only pack the operands again.
    let side = MAX_WHOLE_SIDE.max(left.ncols() * 2 / par.degree());
    if par == Par::Seq || rows * columns * left.ncols() <= MAX_WHOLE_WORK || rows.max(columns) <= side {
        matmul(result, Accum::Add, left, right, from_f64(-1.0), Par::Seq);
    } else if rows >= columns {
        let ((upper, lower), (first, second)) =
            (result.split_at_row_mut(rows / 2), left.split_at_row(rows / 2));
        rayon::join(
            || subtract_product(upper, first, right, par),
            || subtract_product(lower, second, right, par),
        );
    } else {
        let ((one, other), (first, second)) =
            (result.split_at_col_mut(columns / 2), right.split_at_col(columns / 2));
        rayon::join(
            || subtract_product(one, left, first, par),
            || subtract_product(other, left, second, par),
        );
    }
}

/// Calls `solve` on ranges of the right-hand sides, which are the columns.
pub(super) fn solve_columns<T: Entry>(x: MatMut<'_, T>, par: Par, solve: &(dyn Fn(MatMut<'_, T>) + Sync)) {
    let (side, columns) = x.shape();
    if par == Par::Seq || side * side * columns <= MAX_WHOLE_WORK || columns <= MAX_WHOLE_SIDE / 2 {
        return solve(x);
    }
    let (first, second) = x.split_at_col_mut(columns / 2);
    rayon::join(|| solve_columns(first, par, solve), || solve_columns(second, par, solve));
}
