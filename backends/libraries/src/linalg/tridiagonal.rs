//! Reduces a Hermitian matrix to a real tridiagonal one, by Dongarra, Hammarling and Sorensen's blocked method.
//!
//! Each reflector needs one pass over the rest of the matrix, so memory sets the speed. faer's own method writes the
//! matrix on each pass. This one only reads it, and writes it once for each block of reflectors.

use faer::diag::Diag;
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::traits::math_utils::{add, as_real, conj, from_f64, mul, neg, one, real, zero};
use faer::traits::pulp::{Arch, Simd, WithSimd};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::qr::{factor_column, reflect};
use super::{Entry, copy};

const BLOCK: usize = 64;

/// A product reads this many columns at once, which keeps the memory busy, in runs that the compiler makes vectors of.
const STRIP: usize = 8;
const LANES: usize = 4;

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
        let (mut product, mut along) = (
            hermitian_product(a.as_ref().get(k + 1.., k + 1..), &v.col_as_slice(k)[k + 1..], par),
            Mat::zeros(k, 1),
        );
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
fn hermitian_product<T: Entry>(a: MatRef<'_, T>, x: &[T], par: Par) -> Mat<T> {
    let side = a.nrows();
    let shares = par.degree().min(side / ROWS_PER_THREAD).max(1);
    let share = |number: usize| {
        let mut y = vec![zero::<T>(); side];
        let mut starts: Vec<usize> = (number * STRIP..side).step_by(shares * STRIP).collect();
        // Each product begins where the last one ended, with what is still in the cache.
        if side % 2 == 1 {
            starts.reverse();
        }
        for start in starts {
            let end = side.min(start + STRIP);
            for j in start..end {
                y[j] = add(&y[j], &mul(&as_real(&a[(j, j)]), &x[j]));
                for i in j + 1..end {
                    y[i] = add(&y[i], &mul(&a[(i, j)], &x[j]));
                    y[j] = add(&y[j], &mul(&conj(&a[(i, j)]), &x[i]));
                }
            }
            if end < side {
                let column = |k: usize| {
                    a.get(end.., start + k).try_as_col_major().expect("it is contiguous").as_slice()
                };
                Arch::new().dispatch(Strip {
                    columns: std::array::from_fn(column),
                    x: &x[start..],
                    y: &mut y[start..],
                });
            }
        }
        y
    };
    let parts: Vec<Vec<T>> = (0..shares).into_par_iter().map(share).collect();
    Mat::from_fn(side, 1, |row, _| parts.iter().fold(zero(), |sum: T, part| add(&sum, &part[row])))
}

/// Columns from under the diagonal, with the vectors from the first column on.
struct Strip<'a, T> {
    columns: [&'a [T]; STRIP],
    x: &'a [T],
    y: &'a mut [T],
}

/// This has the work compiled for each of the processors' instruction sets.
impl<T: Entry> WithSimd for Strip<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        add_strip(self.columns, self.x, self.y);
    }
}

/// Adds the products of a strip under the diagonal, and of its mirror image.
#[inline(always)]
fn add_strip<T: Entry>(columns: [&[T]; STRIP], x: &[T], y: &mut [T]) {
    let ((factors, x), (own, y)) = (x.split_at(STRIP), y.split_at_mut(STRIP));
    let factors: [T; STRIP] = std::array::from_fn(|k| factors[k]);
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<LANES>(), y.as_chunks_mut::<LANES>());
    let chunks = columns.map(|column| &column.as_chunks::<LANES>().0[..x.len()]);
    let mut sums = [[zero::<T>(); LANES]; STRIP];
    for (chunk, (x, y)) in x.iter().zip(y).enumerate() {
        let (x, mut total) = (*x, *y);
        for k in 0..STRIP {
            let elements = chunks[k][chunk];
            total = std::array::from_fn(|lane| add(&total[lane], &mul(&elements[lane], &factors[k])));
            sums[k] = std::array::from_fn(|lane| add(&sums[k][lane], &mul(&conj(&elements[lane]), &x[lane])));
        }
        *y = total;
    }
    for k in 0..STRIP {
        own[k] = sums[k].iter().fold(own[k], |total, sum| add(&total, sum));
        for ((element, x), y) in columns[k][x.len() * LANES..].iter().zip(x_rest).zip(&mut *y_rest) {
            *y = add(y, &mul(element, &factors[k]));
            own[k] = add(&own[k], &mul(&conj(element), x));
        }
    }
}
