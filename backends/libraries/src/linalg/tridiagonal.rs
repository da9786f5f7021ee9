//! Reduces a Hermitian matrix to a real tridiagonal one, by Dongarra, Hammarling and Sorensen's blocked method.
//!
//! Each reflector needs one pass over the rest of the matrix, so memory sets the speed. faer's own method writes the
//! matrix on each pass. This one only reads it, and writes it once for each block of reflectors.

use faer::diag::Diag;
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::traits::math_utils::{add, as_real, conj, from_f64, mul, neg, one, real, zero};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::qr::{factor_column, reflect};
use super::{Entry, copy};

const BLOCK: usize = 64;

/// This many columns stay in the cache between their two products.
const STRIP: usize = 16;

/// A thread takes a share of a product for each this many rows.
const ROWS_PER_THREAD: usize = 256;

pub(super) struct Tridiagonal<T: Entry> {
    pub diagonal: Diag<T::Real>,
    /// Its last element is not used.
    pub below: Diag<T::Real>,
    /// Each block of reflectors as its `V`, which is as tall as the rows that it changes, and its row of `τ`.
    blocks: Vec<(Mat<T>, Mat<T>)>,
}

impl<T: Entry> Tridiagonal<T> {
    /// Reads the lower triangle.
    pub fn new(a: MatRef<'_, T>, par: Par) -> Tridiagonal<T> {
        let (side, mut blocks) = (a.nrows(), Vec::new());
        let mut work = Mat::<T>::zeros(side, side);
        copy(a, work.as_mut());
        for start in (0..side - 1).step_by(BLOCK) {
            blocks.push(reduce_block(work.as_mut().get_mut(start.., start..), par));
        }
        let (mut diagonal, mut below) = (Diag::zeros(side), Diag::zeros(side));
        for k in 0..side {
            (diagonal[k], below[k]) = (real(&work[(k, k)]), real(&work[((k + 1).min(side - 1), k)]));
        }
        Tridiagonal { diagonal, below, blocks }
    }

    /// Turns its eigenvectors into those of the original matrix.
    pub fn restore(&self, mut vectors: MatMut<'_, T>, par: Par) {
        for (v, taus) in self.blocks.iter().rev() {
            let mut t = Mat::<T>::zeros(v.ncols(), v.ncols());
            let mut overlaps = t.clone();
            matmul(overlaps.as_mut(), Accum::Replace, v.adjoint(), v.as_ref(), one(), par);
            for k in 0..v.ncols() {
                t[(k, k)] = taus[(0, k)];
                let (earlier, own) = t.as_mut().get_mut(..k, ..k + 1).split_at_col_mut(k);
                matmul(
                    own,
                    Accum::Replace,
                    earlier.as_ref(),
                    overlaps.get(..k, k..k + 1),
                    neg(&taus[(0, k)]),
                    Par::Seq,
                );
            }
            let top = vectors.nrows() - v.nrows();
            reflect(v.as_ref(), t.as_ref(), false, vectors.as_mut().get_mut(top.., ..), par);
        }
    }
}

/// Reduces the first columns. Until they are all done, the true matrix is `a - V W* - W V*`.
fn reduce_block<T: Entry>(mut a: MatMut<'_, T>, par: Par) -> (Mat<T>, Mat<T>) {
    let (side, minus) = (a.nrows(), from_f64::<T>(-1.0));
    let width = BLOCK.min(side - 1);
    let (mut v, mut w, mut taus) =
        (Mat::<T>::zeros(side, width), Mat::<T>::zeros(side, width), Mat::zeros(1, width));
    for k in 0..width {
        let mut column = a.as_mut().get_mut(k.., k..k + 1);
        for (left, right) in [(&v, &w), (&w, &v)] {
            matmul(
                column.as_mut(),
                Accum::Add,
                left.get(k.., ..k),
                right.get(k..k + 1, ..k).adjoint(),
                minus,
                Par::Seq,
            );
        }
        factor_column(column.get_mut(1.., ..), v.get_mut(k + 1.., k..k + 1), taus.get_mut(.., k..k + 1));

        let (own, tau) = (v.get(k + 1.., k..k + 1), taus[(0, k)]);
        let (mut product, mut along) =
            (hermitian_product(a.as_ref().get(k + 1.., k + 1..), own, par), Mat::zeros(k, 1));
        for (left, right) in [(&v, &w), (&w, &v)] {
            matmul(along.as_mut(), Accum::Replace, right.get(k + 1.., ..k).adjoint(), own, one(), Par::Seq);
            matmul(product.as_mut(), Accum::Add, left.get(k + 1.., ..k), along.as_ref(), minus, Par::Seq);
        }
        let mut shift = Mat::<T>::zeros(1, 1);
        let weight = mul(&mul(&tau, &conj(&tau)), &from_f64::<T>(-0.5));
        matmul(shift.as_mut(), Accum::Replace, product.adjoint(), own, weight, Par::Seq);
        for (row, (product, own)) in (k + 1..).zip(product.col(0).iter().zip(own.col(0).iter())) {
            w[(row, k)] = add(&mul(&tau, product), &mul(&shift[(0, 0)], own));
        }
    }
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    for (left, right) in [(&v, &w), (&w, &v)] {
        let (rest, left, right) =
            (a.as_mut().get_mut(width.., width..), left.get(width.., ..), right.get(width.., ..));
        triangular::matmul(rest, lower, Accum::Add, left, full, right.adjoint(), full, minus, par);
    }
    (v, taus)
}

/// The product of a lower triangle's Hermitian matrix and a column.
fn hermitian_product<T: Entry>(a: MatRef<'_, T>, x: MatRef<'_, T>, par: Par) -> Mat<T> {
    let side = a.nrows();
    let shares = par.degree().min(side / ROWS_PER_THREAD).max(1);
    let share = |number: usize| {
        let mut y = Mat::<T>::zeros(side, 1);
        for start in (number * STRIP..side).step_by(shares * STRIP) {
            let end = side.min(start + STRIP);
            let (strip, (mut own, later)) =
                (a.get(end.., start..end), y.get_mut(start.., ..).split_at_row_mut(end - start));
            matmul(own.as_mut(), Accum::Add, strip.adjoint(), x.get(end.., ..), one(), Par::Seq);
            matmul(later, Accum::Add, strip, x.get(start..end, ..), one(), Par::Seq);
            for i in start..end {
                let element = |j: usize| {
                    if j < i {
                        a[(i, j)]
                    } else if j > i {
                        conj(&a[(j, i)])
                    } else {
                        as_real(&a[(i, i)])
                    }
                };
                let sum = (start..end).fold(zero(), |sum: T, j| add(&sum, &mul(&element(j), &x[(j, 0)])));
                own[(i - start, 0)] = add(&own[(i - start, 0)], &sum);
            }
        }
        y
    };
    let parts: Vec<Mat<T>> = (0..shares).into_par_iter().map(share).collect();
    Mat::from_fn(side, 1, |row, _| parts.iter().fold(zero(), |sum: T, part| add(&sum, &part[(row, 0)])))
}
