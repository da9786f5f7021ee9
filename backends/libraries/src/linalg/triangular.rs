//! Cholesky's factor, and substitution.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place,
    solve_unit_upper_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::traits::math_utils::{as_real, nan, zero};
use faer::{MatMut, MatRef, Par};

use super::{Entry, copy};

pub(super) fn cholesky<T: Entry>(a: MatRef<'_, T>, result: MatMut<'_, T>, par: Par) {
    // faer wants columns to be contiguous, so it works in the result's other triangle, which is then turned over.
    let (side, mut work) = (a.nrows(), result.transpose_mut());
    copy(a, work.as_mut());
    work.as_mut()
        .diagonal_mut()
        .column_vector_mut()
        .iter_mut()
        .for_each(|element| *element = as_real(element));
    let mut memory = MemBuffer::new(cholesky_in_place_scratch::<T>(side, par, Default::default()));
    let stack = MemStack::new(&mut memory);
    if cholesky_in_place(work.as_mut(), Default::default(), par, stack, Default::default()).is_err() {
        return work.fill(nan());
    }
    turn_over(work);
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
    match (is_lower, is_unit) {
        (true, false) => solve_lower_triangular_in_place(a, x, par),
        (true, true) => solve_unit_lower_triangular_in_place(a, x, par),
        (false, false) => solve_upper_triangular_in_place(a, x, par),
        (false, true) => solve_unit_upper_triangular_in_place(a, x, par),
    }
}
