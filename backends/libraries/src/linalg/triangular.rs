//! Cholesky's factor, and substitution.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place,
    solve_unit_upper_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::traits::math_utils::{as_real, from_f64, is_finite, mul, mul_real, nan, recip, sub, zero};
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::pieces::{solve_columns, subtract_product};
use super::{Entry, copy};

/// Cholesky's factor is made in blocks of this side.
const BLOCK: usize = 128;

/// Both matrices are row-major squares.
pub(super) fn cholesky<T: Entry>(a: &[T], result: &mut [T], side: usize, par: Par) {
    let rows = result.par_chunks_mut(side).zip(a.par_chunks(side)).enumerate();
    rows.with_min_len(BLOCK).for_each(|(row, (to, from))| to[..=row].copy_from_slice(&from[..=row]));
    let mut work = MatMut::from_row_major_slice_mut(result, side, side);
    for top in (0..side).step_by(BLOCK) {
        let width = BLOCK.min(side - top);
        let (mut corner, mut beside, mut panel, rest) =
            work.as_mut().get_mut(top.., top..).split_at_mut(width, width);
        if !factor_block(corner.as_mut()) {
            return work.fill(nan());
        }
        beside.as_mut().row_iter_mut().for_each(|mut row| row.fill(zero()));
        let solve =
            |x: MatMut<'_, T>| solve_lower_triangular_in_place(corner.as_ref().conjugate(), x, Par::Seq);
        solve_columns(panel.as_mut().transpose_mut(), par, &solve);
        subtract_square(rest, panel.as_ref(), par);
    }
}

/// `result -= panel * panelᴴ`, in the lower triangle.
fn subtract_square<T: Entry>(result: MatMut<'_, T>, panel: MatRef<'_, T>, par: Par) {
    let half = (result.nrows() / 2).next_multiple_of(BLOCK);
    if result.nrows() <= BLOCK {
        let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
        return triangular::matmul(
            result,
            lower,
            Accum::Add,
            panel,
            full,
            panel.adjoint(),
            full,
            from_f64(-1.0),
            Par::Seq,
        );
    }
    let ((first, _, between, second), (upper, lower)) =
        (result.split_at_mut(half, half), panel.split_at_row(half));
    rayon::join(
        || subtract_product(between, lower, upper.adjoint(), par),
        || rayon::join(|| subtract_square(first, upper, par), || subtract_square(second, lower, par)),
    );
}

/// Factors a lower triangle where it is, and clears the other. False if it is not positive definite.
fn factor_block<T: Entry>(block: MatMut<'_, T>) -> bool {
    // faer wants columns to be contiguous, so it works in the other triangle, which is then turned over.
    let (side, mut work) = (block.nrows(), block.transpose_mut());
    for column in 0..side {
        work[(column, column)] = as_real(&work[(column, column)]);
        (column + 1..side).for_each(|row| work[(row, column)] = work[(column, row)]);
    }
    let mut memory = MemBuffer::new(cholesky_in_place_scratch::<T>(side, Par::Seq, Default::default()));
    let stack = MemStack::new(&mut memory);
    let outcome = cholesky_in_place(work.as_mut(), Default::default(), Par::Seq, stack, Default::default());
    turn_over(work);
    outcome.is_ok()
}

/// Moves the lower triangle to the upper one, and leaves zeros.
fn turn_over<T: Entry>(square: MatMut<'_, T>) {
    let half = square.nrows() / 2;
    if half > 0 {
        let (first, upper, mut lower, second) = square.split_at_mut(half, half);
        copy(lower.as_ref().transpose(), upper);
        lower.fill(zero());
        turn_over(first);
        turn_over(second);
    }
}

pub(super) fn solve<T: Entry>(
    a: MatRef<'_, T>,
    (is_lower, is_unit): (bool, bool),
    x: MatMut<'_, T>,
    par: Par,
) {
    if !is_unit && (0..a.nrows()).any(|row| is_tiny(&a[(row, row)])) {
        return solve_columns(x, par, &|x| substitute(a, is_lower, x));
    }
    solve_columns(x, par, &|x| match (is_lower, is_unit) {
        (true, false) => solve_lower_triangular_in_place(a, x, Par::Seq),
        (true, true) => solve_unit_lower_triangular_in_place(a, x, Par::Seq),
        (false, false) => solve_upper_triangular_in_place(a, x, Par::Seq),
        (false, true) => solve_unit_upper_triangular_in_place(a, x, Par::Seq),
    });
}

/// The slow way, for a diagonal by whose reciprocals faer cannot multiply.
fn substitute<T: Entry>(a: MatRef<'_, T>, is_lower: bool, x: MatMut<'_, T>) {
    let (a, mut x) = if is_lower { (a, x) } else { (a.reverse_rows_and_cols(), x.reverse_rows_mut()) };
    for column in 0..x.ncols() {
        for row in 0..a.nrows() {
            let known = (0..row).map(|k| mul(&a[(row, k)], &x[(k, column)]));
            let mut rest = [known.fold(x[(row, column)], |rest, term| sub(&rest, &term))];
            let pivot = enlarged(&mut rest, a[(row, row)]);
            x[(row, column)] = mul(&rest[0], &recip(&pivot));
        }
    }
}

/// Whether a number that is not zero has no finite reciprocal, as a subnormal may not.
fn is_tiny<T: Entry>(pivot: &T) -> bool {
    *pivot != zero() && is_finite(pivot) && !is_finite(&recip(pivot))
}

/// A pivot that has a reciprocal. If it had to grow for that, so do the numbers that it will divide.
pub(super) fn enlarged<T: Entry>(dividends: &mut [T], mut pivot: T) -> T {
    if is_tiny(&pivot) {
        let scale = from_f64(2f64.powi(64));
        dividends.iter_mut().chain([&mut pivot]).for_each(|element| *element = mul_real(element, &scale));
    }
    pivot
}
