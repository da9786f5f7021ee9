//! Recipes for transforms, convolutions and factorisations.
//!
//! Each matrix is well conditioned, and its spectrum is well spaced. A result never depends on the phase of a vector.

use fusewire::fft::{self, Norm, Over};
use fusewire::linalg::{self, Diagonal, Span, Triangle, matrix_transpose};
use fusewire::{Array, DType, DynArray, Overlap, Quantile, cond};

use super::{number, squashed};
use crate::generate::loops::fitted;
use crate::generate::{FLOAT, Generator, INEXACT, Value, extent_of};

pub(super) fn quantile(g: &mut Generator) -> Option<DynArray> {
    let ((a, axis), share) = (g.along(FLOAT), g.pick(&[0.0f32, 0.3, 0.5, 0.85]));
    let method = g.pick(&[Quantile::Linear, Quantile::Hazen, Quantile::Midpoint, Quantile::Lower]);
    Some(a.quantile::<f32>(share, axis, method).cast_to(a.dtype))
}

pub(super) fn transform(g: &mut Generator) -> Option<DynArray> {
    let (a, axis) = g.along(INEXACT);
    let (norm, extent) = (g.pick(&[Norm::Backward, Norm::Ortho, Norm::Forward]), extent_of(&a, axis));
    let along = match g.pick(&[None, None, Some(extent + 3), Some(extent / 2 + 1), Some(2 * extent + 1)]) {
        Some(length) => Over::axes(axis).lengths([length]).norm(norm),
        None => Over::axes(axis).norm(norm),
    };
    let all = Over::axes(..).norm(norm);
    Some(match g.below(10) {
        0 => fft::fft(&a, along),
        1 => fft::ifft(&a, along),
        2 | 3 => fft::rfft(&a.re(), along),
        4 | 5 => fft::irfft(&a, along),
        6 => fft::fftn(&a, all),
        7 => fft::rfftn(&a.re(), all),
        8 => fft::irfftn(&a, all),
        _ => fft::hfft(&a, along),
    })
}

/// An operand with this shape, mostly made of what the program has computed.
fn shaped(g: &mut Generator, dtype: DType, shape: &[usize]) -> DynArray {
    let fresh = g.input(dtype, shape);
    let computed = g.reuse(|value| value.dtype.is_inexact() && value.shape != shape);
    computed.and_then(|value| fitted(&value, &fresh)).map_or(fresh.array.clone(), |own| own + &fresh.array)
}

pub(super) fn convolution(g: &mut Generator) -> Option<DynArray> {
    let (dtype, overlap) = (g.dtype(INEXACT), g.pick(&[Overlap::Full, Overlap::Same, Overlap::Valid]));
    let [a, v] = [(); 2].map(|()| {
        let length = g.pick(&[1, 2, 3, 4, 7, 12, 33]);
        shaped(g, dtype, &[length])
    });
    let operations =
        [fusewire::convolve, fusewire::correlate, fusewire::convolve_directly, fusewire::correlate_directly];
    Some(g.pick(&operations)(&a, &v, overlap))
}

/// The extents often make another order the cheapest than that which a reproducible target keeps.
pub(super) fn chain_of_products(g: &mut Generator) -> Option<DynArray> {
    let (dtype, extents) = (g.dtype(INEXACT), [side(g), side(g), side(g), g.pick(&[1, 1, 3])]);
    let factors = [0, 1, 2].map(|first| shaped(g, dtype, &extents[first..first + 2]));
    Some(fusewire::einsum("ij,jk,kl->il", factors))
}

fn side(g: &mut Generator) -> usize {
    g.pick(&[1, 2, 2, 3, 3, 4, 5, 6])
}

fn batch(g: &mut Generator) -> Vec<usize> {
    g.pick(&[&[][..], &[], &[], &[2], &[1, 3]]).to_vec()
}

/// Each row's diagonal element is 2 more than the last's, and the rest of a row or a column adds up to at most a half.
fn dominant(g: &mut Generator, rows: usize, columns: usize) -> Option<Value> {
    let dtype = (g.depth < 2).then(|| g.dtype(INEXACT))?;
    let shape = [batch(g), vec![rows, columns]].concat();
    let small = squashed(&shaped(g, dtype, &shape));
    let small = &small * number(&small, 1.0 / rows.max(columns) as f64);
    let [row, column] = [0, 1].map(|axis| Array::<i32>::positions([rows, columns], axis));
    let diagonal = cond(row.eq(&column), (&row + 1) * 2, 0).cast_to(dtype);
    Some(Value { array: small + diagonal, dtype, shape })
}

fn oblong(g: &mut Generator) -> Option<Value> {
    let (rows, columns) = (side(g), side(g));
    dominant(g, rows, columns)
}

fn square(g: &mut Generator) -> Option<Value> {
    let side = side(g);
    dominant(g, side, side)
}

fn adjoint(a: &DynArray) -> DynArray {
    matrix_transpose(a).conj()
}

fn hermitian(g: &mut Generator) -> Option<DynArray> {
    square(g).map(|a| &a.array + adjoint(&a))
}

/// Its rows are in another order, so that elimination has to swap them.
fn shuffled(g: &mut Generator, a: &Value) -> DynArray {
    let mut offsets = vec![0; a.shape.len()];
    offsets[a.shape.len() - 2] = g.below(3);
    a.rotate(offsets)
}

/// A vector, or some columns that may have a batch of their own.
fn right_side(g: &mut Generator, a: &Value) -> DynArray {
    let (side, own_batch) = (extent_of(a, -1), &a.shape[..a.shape.len() - 2]);
    let shape =
        g.pick(&[vec![side], vec![side, 2], [own_batch, &[side, 3]].concat(), vec![2, 1, 1, side, 1]]);
    shaped(g, a.dtype, &shape)
}

/// The sum of the outer products of pairs of vectors, each with a weight of its own.
fn weighted_outer_products(columns: &DynArray, rows: &DynArray) -> Option<DynArray> {
    let weights = (Array::<i32>::positions([columns.size(-1)], 0) * 3 % 5 - 2).cast_to(columns.dtype().ok()?);
    Some((columns * weights).matmul(rows))
}

pub(super) fn lu(g: &mut Generator) -> Option<DynArray> {
    let wants_factors = g.one_in(2);
    let a = if wants_factors { oblong(g)? } else { square(g)? };
    let a = shuffled(g, &a);
    let results = match wants_factors {
        true => vec![linalg::lu(&a).lower, linalg::lu(&a).upper],
        false if g.one_in(2) => vec![linalg::det(&(&a * number(&a, 0.25)))],
        false => vec![linalg::slogdet(&a).sign, linalg::slogdet(&a).log],
    };
    g.keep_all(results)
}

pub(super) fn qr(g: &mut Generator) -> Option<DynArray> {
    let a = oblong(g)?;
    let has_no_extra_vectors = extent_of(&a, -2) <= extent_of(&a, -1);
    let factors =
        linalg::qr(&a, if has_no_extra_vectors && g.one_in(2) { Span::Complete } else { Span::Reduced });
    g.keep_all(vec![factors.r, factors.q])
}

pub(super) fn cholesky(g: &mut Generator) -> Option<DynArray> {
    Some(linalg::cholesky(&hermitian(g)?, g.pick(&[Triangle::Lower, Triangle::Upper])))
}

pub(super) fn solve(g: &mut Generator) -> Option<DynArray> {
    let a = square(g)?;
    let matrix = shuffled(g, &a);
    Some(if g.one_in(4) { linalg::inv(&matrix) } else { linalg::solve(&matrix, &right_side(g, &a)) })
}

pub(super) fn solve_triangular(g: &mut Generator) -> Option<DynArray> {
    let (a, triangle) = (square(g)?, g.pick(&[Triangle::Lower, Triangle::Upper]));
    let diagonal = g.pick(&[Diagonal::Unit, Diagonal::Given]);
    Some(linalg::solve_triangular(&a, &right_side(g, &a), triangle, diagonal))
}

pub(super) fn solve_tridiagonal(g: &mut Generator) -> Option<DynArray> {
    let a = square(g)?;
    let [below, main, above] = [-1, 0, 1].map(|offset| linalg::diagonal(&a, offset));
    Some(linalg::solve_tridiagonal(&below, &main, &above, &right_side(g, &a)))
}

pub(super) fn eigh(g: &mut Generator) -> Option<DynArray> {
    let a = hermitian(g)?;
    if g.one_in(3) {
        return Some(linalg::eigvalsh(&a));
    }
    let eigen = linalg::eigh(&a);
    g.keep_all(vec![eigen.values, weighted_outer_products(&eigen.vectors, &adjoint(&eigen.vectors))?])
}

/// They come in no order, so they are sorted.
pub(super) fn eigvals(g: &mut Generator) -> Option<DynArray> {
    Some(linalg::eigvals(&square(g)?.array).sort(-1))
}

pub(super) fn svd(g: &mut Generator) -> Option<DynArray> {
    let a = oblong(g)?;
    match g.below(4) {
        0 => Some(linalg::svdvals(&a)),
        1 => Some(linalg::pinv(&a, None)),
        _ => {
            let svd = linalg::svd(&a, Span::Reduced);
            g.keep_all(vec![svd.values, weighted_outer_products(&svd.u, &svd.vh)?])
        }
    }
}
