//! Shares products and substitutions among threads, in pieces that each go to faer alone.
//!
//! faer's own sharing gathers every thread for each call. That does not pay for the hundreds of small calls that a
//! factorisation makes.

use faer::linalg::matmul::matmul;
use faer::traits::Conjugate;
use faer::traits::math_utils::{add, from_f64, one};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::Entry;

/// Less work than this, in multiplications, or a result with no longer side, stays whole.
const MAX_WHOLE_WORK: usize = 1 << 21;
const MAX_WHOLE_SIDE: usize = 192;

/// A longer sum than this, for a result with short sides, is split.
const MAX_WHOLE_DEPTH: usize = 1 << 13;

/// `left* right`. faer's threads would wait for each other after every few hundred terms of a long sum.
pub(super) fn adjoint_product<T: Entry>(left: MatRef<'_, T>, right: MatRef<'_, T>, par: Par) -> Mat<T> {
    let (rows, columns, depth) = (left.ncols(), right.ncols(), left.nrows());
    let is_small = rows * columns <= MAX_WHOLE_SIDE * MAX_WHOLE_SIDE;
    if par != Par::Seq && is_small && depth > MAX_WHOLE_DEPTH {
        let (left, right) = (left.split_at_row(depth / 2), right.split_at_row(depth / 2));
        let par = if depth.div_ceil(2) > MAX_WHOLE_DEPTH { par } else { Par::Seq };
        let (first, second) =
            rayon::join(|| adjoint_product(left.0, right.0, par), || adjoint_product(left.1, right.1, par));
        return Mat::from_fn(rows, columns, |i, j| add(&first[(i, j)], &second[(i, j)]));
    }
    let mut product = Mat::zeros(rows, columns);
    let par = if rows * columns * depth <= MAX_WHOLE_WORK { Par::Seq } else { par };
    matmul(product.as_mut(), Accum::Replace, left.adjoint(), right, one(), par);
    product
}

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
