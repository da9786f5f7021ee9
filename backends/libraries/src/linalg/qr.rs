//! Householder's QR with LAPACK's signs, in blocks that are factored by Elmroth and Gustavson's recursion.
//!
//! A block of reflectors is `I - V T V*`. faer's own QR drops what is left of a column below 16 times the height times
//! the precision, which for a tall matrix of `f32` is most of it.

use faer::linalg::matmul::matmul;
use faer::traits::math_utils::{
    abs, from_f64, from_real, hypot, imag, min_positive, mul, neg, one, real, recip, sub, zero,
};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::pieces::{adjoint_product, subtract_product};
use super::{Entry, copy};

/// A block's columns: enough for fast products, and few beside the matrix's, since its triangles are taken as full.
fn block_width(steps: usize) -> usize {
    (steps / 16).next_power_of_two().clamp(16, 128)
}

/// A panel of fewer elements is not worth sharing between threads.
const MIN_SHARED_PANEL: usize = 1 << 15;

/// A band of about this many elements stays in the cache.
const BAND_ELEMENTS: usize = 1 << 14;

/// A matrix with more columns has products that are worth sharing as they are.
const MAX_BANDED_COLUMNS: usize = 128;

const MIN_BANDS: usize = 4;

pub(super) fn factor<T: Entry>(a: MatRef<'_, T>, q: Option<MatMut<'_, T>>, r: MatMut<'_, T>, par: Par) {
    let (rows, columns) = a.shape();
    let bands = rows.saturating_sub(columns) / (BAND_ELEMENTS / columns).max(16 * columns);
    if bands >= MIN_BANDS && columns <= MAX_BANDED_COLUMNS && r.nrows() == columns {
        in_bands(a, q, r, bands, par);
    } else {
        in_blocks(a, q, r, par);
    }
}

/// Factors bands of a tall matrix's rows, each by itself, and then the stack of their triangles.
///
/// The top square goes into the stack as it is. A reflector sees only the lengths and angles of what is below that, so
/// the signs are those of factoring the whole.
fn in_bands<T: Entry>(a: MatRef<'_, T>, q: Option<MatMut<'_, T>>, r: MatMut<'_, T>, bands: usize, par: Par) {
    let side = a.ncols();
    let (top, rest) = a.split_at_row(side);
    let mut stack = Mat::<T>::zeros((bands + 1) * side, side);
    let (mut stack_top, triangles) = stack.as_mut().split_at_row_mut(side);
    stack_top.copy_from(top);
    let parts = rest.par_row_partition(bands).zip(triangles.par_row_partition_mut(bands));
    let Some(q) = q else {
        parts.for_each(|(band, triangle)| in_blocks(band, None, triangle, Par::Seq));
        return factor(stack.as_ref(), None, r, par);
    };
    let (mut q_top, mut q_rest) = q.split_at_row_mut(side);
    parts
        .zip(q_rest.as_mut().par_row_partition_mut(bands))
        .for_each(|((band, triangle), q)| in_blocks(band, Some(q), triangle, Par::Seq));
    let mut turns = Mat::<T>::zeros(stack.nrows(), side);
    factor(stack.as_ref(), Some(turns.as_mut()), r, par);
    let (turns_top, turns) = turns.as_ref().split_at_row(side);
    q_top.copy_from(turns_top);
    q_rest.par_row_partition_mut(bands).zip(turns.par_row_partition(bands)).for_each(|(q, turn)| {
        let (mut own, mut turned) = (Mat::<T>::zeros(q.nrows(), side), Mat::<T>::zeros(q.nrows(), side));
        copy(q.as_ref(), own.as_mut());
        matmul(turned.as_mut(), Accum::Replace, own.as_ref(), turn, one(), Par::Seq);
        copy(turned.as_ref(), q);
    });
}

fn in_blocks<T: Entry>(a: MatRef<'_, T>, q: Option<MatMut<'_, T>>, mut r: MatMut<'_, T>, par: Par) {
    let (rows, steps) = (a.nrows(), a.nrows().min(a.ncols()));
    let mut work = Mat::<T>::zeros(rows, a.ncols());
    copy(a, work.as_mut());
    let mut blocks = Vec::new();
    for start in (0..steps).step_by(block_width(steps)) {
        let width = block_width(steps).min(steps - start);
        let (mut v, mut t) = (Mat::zeros(rows - start, width), Mat::zeros(width, width));
        let (panel, rest) = work.as_mut().get_mut(start.., start..).split_at_col_mut(width);
        factor_panel(panel, v.as_mut(), t.as_mut(), par);
        reflect(v.as_ref(), t.as_ref(), true, rest, par);
        blocks.extend(q.is_some().then_some((start, v, t)));
    }
    copy(work.as_ref().subrows(0, r.nrows()), r.as_mut());
    let Some(q) = q else { return };
    work = Mat::identity(rows, q.ncols());
    for (start, v, t) in blocks.into_iter().rev() {
        reflect(v.as_ref(), t.as_ref(), false, work.as_mut().get_mut(start.., start..), par);
    }
    copy(work.as_ref(), q);
}

/// Multiplies `target` by a block of reflectors, or by its adjoint.
pub(super) fn reflect<T: Entry>(
    v: MatRef<'_, T>,
    t: MatRef<'_, T>,
    is_adjoint: bool,
    target: MatMut<'_, T>,
    par: Par,
) {
    let along = adjoint_product(v, target.as_ref(), par);
    let mut weighted = Mat::<T>::zeros(v.ncols(), target.ncols());
    if is_adjoint {
        matmul(weighted.as_mut(), Accum::Replace, t.adjoint(), along.as_ref(), one(), par);
    } else {
        matmul(weighted.as_mut(), Accum::Replace, t, along.as_ref(), one(), par);
    }
    subtract_product(target, v, weighted.as_ref(), par);
}

/// Leaves the panel upper triangular, and fills `v` and `t`, which start as zeros.
fn factor_panel<T: Entry>(panel: MatMut<'_, T>, v: MatMut<'_, T>, t: MatMut<'_, T>, par: Par) {
    if panel.ncols() == 1 {
        return factor_column(panel, v, t);
    }
    let par = if panel.nrows() * panel.ncols() < MIN_SHARED_PANEL { Par::Seq } else { par };
    let half = panel.ncols() / 2;
    let (left, mut right) = panel.split_at_col_mut(half);
    let (mut v_left, v_right) = v.split_at_col_mut(half);
    let mut v_right = v_right.get_mut(half.., ..);
    let (mut t_left, corner, _, mut t_right) = t.split_at_mut(half, half);
    factor_panel(left, v_left.as_mut(), t_left.as_mut(), par);
    reflect(v_left.as_ref(), t_left.as_ref(), true, right.as_mut(), par);
    factor_panel(right.get_mut(half.., ..), v_right.as_mut(), t_right.as_mut(), par);

    let overlap = adjoint_product(v_left.as_ref().get(half.., ..), v_right.as_ref(), par);
    let mut weighted = Mat::<T>::zeros(half, corner.ncols());
    matmul(weighted.as_mut(), Accum::Replace, t_left.as_ref(), overlap.as_ref(), one(), Par::Seq);
    matmul(corner, Accum::Replace, weighted.as_ref(), t_right.as_ref(), from_f64(-1.0), Par::Seq);
}

/// Leaves only a real first element in the column, and gives the reflector that does so.
pub(super) fn factor_column<T: Entry>(column: MatMut<'_, T>, v: MatMut<'_, T>, mut t: MatMut<'_, T>) {
    let (mut column, mut v) = (column.col_mut(0), v.col_mut(0));
    let (head, tail) = (column[0], column.as_ref().get(1..).norm_l2());
    let length = hypot(&abs(&head), &tail);
    let is_done = (tail == zero() && imag(&head) == zero()) || length < min_positive();
    if !is_done {
        let diagonal: T = from_real(&if real(&head) < zero() { length } else { neg(&length) });
        let inverse = recip(&sub(&head, &diagonal));
        v.as_mut()
            .iter_mut()
            .zip(column.as_ref().iter())
            .for_each(|(v, element)| *v = mul(element, &inverse));
        t[(0, 0)] = mul(&sub(&diagonal, &head), &recip(&diagonal));
        column[0] = diagonal;
    }
    v[0] = one();
    column.get_mut(1..).fill(zero());
}
