//! Eigenvalues and singular values. Each gives first whether a matrix is finite and whether its method converged.

use fusewire_ir::DType;
use fusewire_runtime::Result;

use super::host::{self, Work};
use super::jacobi::{self, Diagonalised};
use super::layout::{Layout, Needs, block_side};
use super::{column_numbers, constant, described, picked, qr, reordered, row_numbers};
use crate::linalg::elements::{adjoint, as_real, peak, power_of_two};
use crate::linalg::{diagonal, vector_norm};
use crate::routine::Site;
use crate::{Array, DynArray, concatenate, cond};

/// Jacobi's method takes several times the arithmetic of a CPU's libraries, which lanes make up for only so far.
const EIGH_LANE_SIDE: usize = 20;
const SVD_LANE_SIDE: usize = 12;

/// The values of a batch, and its vectors if they are wanted.
struct Spectrum {
    has_converged: Array<bool>,
    values: DynArray,
    vectors: Vec<DynArray>,
}

impl Spectrum {
    fn on_host(
        site: &Site,
        work: Work,
        a: &DynArray,
        values: host::Wanted,
        vectors: &[host::Wanted],
    ) -> Result<Spectrum> {
        let wanted = [&[(DType::Bool, &[][..]), values], vectors].concat();
        let mut results = host::each(site, work, std::slice::from_ref(a), &wanted)?;
        let vectors = results.split_off(2);
        Ok(Spectrum { has_converged: results[0].typed(), values: results[1].clone(), vectors })
    }
}

/// Runs a method on matrices whose largest elements are about 1. One that is not finite is replaced with zeros.
fn scaled(a: &DynArray, method: impl FnOnce(&DynArray) -> Result<Spectrum>) -> Result<Vec<DynArray>> {
    let largest = peak(a, [1, 2]);
    let (is_finite, scale) = (largest.is_finite(), power_of_two(&largest).insert_axis(1));
    let a = cond(
        is_finite.insert_axis(1).insert_axis(1),
        a.scale(scale.recip().insert_axis(1)),
        a.constant_like(0.0),
    );
    let Spectrum { has_converged, values, vectors } = method(&a)?;
    Ok([is_finite.to_dyn(), has_converged.to_dyn(), values.scale(&scale)]
        .into_iter()
        .chain(vectors)
        .collect())
}

/// The positions of each row's elements in ascending order, by counting, which costs little beside finding them.
fn ascending(values: &DynArray) -> Result<Array<i32>> {
    let side = values.shape()?[1];
    let (own, other) = (values.insert_axis(1), values.insert_axis(2));
    let is_earlier = other.lt(&own) | (other.eq(&own) & row_numbers(side).lt(column_numbers(side)));
    let ranks = is_earlier.cast::<i32>().sum(1);
    Ok(cond(ranks.insert_axis(2).eq(column_numbers(side)), row_numbers(side), 0).sum(1))
}

pub fn eig(site: &Site, a: &DynArray, wants_vectors: bool) -> Result<Vec<DynArray>> {
    let ([_, side, _], dtype) = described(a)?;
    let vectors = [(dtype.complex(), &[side, side][..])];
    scaled(a, |a| {
        Spectrum::on_host(site, Work::Eig, a, (dtype.complex(), &[side]), &vectors[..wants_vectors.into()])
    })
}

/// Reads the lower triangle.
pub fn eigh(site: &Site, a: &DynArray, wants_vectors: bool) -> Result<Vec<DynArray>> {
    let ([count, side, _], dtype) = described(a)?;
    let (row, column) = (row_numbers(side), column_numbers(side));
    let lower = cond(row.gt(&column), a, cond(row.eq(&column), as_real(a), constant(dtype, 0.0)));
    scaled(&lower, |lower| {
        let needs = Needs { count, dtype, shapes: &jacobi::shapes(side) };
        let Diagonalised { values, rows, has_converged } = match Layout::small(site, needs, EIGH_LANE_SIDE) {
            Some(layout) => jacobi::of_small(layout, lower, wants_vectors)?,
            None if site.has_libraries() => {
                let vectors = [(dtype, &[side, side][..])];
                return Spectrum::on_host(
                    site,
                    Work::Eigh,
                    lower,
                    (dtype.real(), &[side]),
                    &vectors[..wants_vectors.into()],
                );
            }
            None => jacobi::of_large(site, &cond(row.ge(&column), lower, adjoint(lower)))?,
        };
        let order = ascending(&values)?;
        let vectors = rows
            .iter()
            .filter(|_| wants_vectors)
            .map(|rows| Ok(adjoint(&reordered(rows, &order)?)))
            .collect::<Result<_>>()?;
        Ok(Spectrum { has_converged, values: picked(&values, &order), vectors })
    })
}

/// Which singular vectors are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Vectors {
    None,
    Reduced,
    Complete,
}

/// The vectors are `U` and the adjoint of `V`.
pub fn svd(site: &Site, a: &DynArray, wanted: Vectors) -> Result<Vec<DynArray>> {
    let ([_, rows, columns], _) = described(a)?;
    scaled(a, |a| {
        let mut spectrum = of_tall(site, &if rows < columns { adjoint(a) } else { a.clone() }, wanted)?;
        if let [left, right] = &mut spectrum.vectors[..] {
            if rows < columns {
                std::mem::swap(left, right);
            }
            *right = adjoint(right);
        }
        Ok(spectrum)
    })
}

/// Here and below, the vectors are `U` and `V`.
fn of_tall(site: &Site, a: &DynArray, wanted: Vectors) -> Result<Spectrum> {
    let ([count, rows, columns], dtype) = described(a)?;
    let needs = Needs { count, dtype, shapes: &jacobi::shapes(columns) };
    let uses_host = site.has_libraries() && Layout::small(site, needs, SVD_LANE_SIDE).is_none();
    let inner = if wanted == Vectors::Complete { rows } else { columns };
    let method = |a: &DynArray, inner: usize| {
        if uses_host {
            let vectors = [(dtype, &[described(a)?.0[1], inner][..]), (dtype, &[columns, columns])];
            let vectors = if wanted == Vectors::None { &[][..] } else { &vectors };
            return Spectrum::on_host(site, Work::Svd, a, (dtype.real(), &[columns]), vectors);
        }
        by_rotations(site, a, (wanted != Vectors::None).then_some(inner))
    };
    // The rows of R are nearer to orthogonal than the matrix's columns, which saves sweeps where there are many.
    let is_worth_reducing = rows >= 2 * columns || (!uses_host && columns > block_side(site, dtype));
    if !is_worth_reducing {
        return method(a, inner);
    }
    let (q, r) =
        qr::factor(site, a, if wanted == Vectors::None { columns } else { inner }, wanted != Vectors::None)?;
    let mut spectrum = method(&adjoint(&r.section(1, 0, columns, 1)), columns)?;
    if let Some(q) = q {
        let split = columns as isize;
        let left = concatenate([q.slice(2, ..split).matmul(&spectrum.vectors[1]), q.slice(2, split..)], 2);
        spectrum.vectors = vec![left, spectrum.vectors.swap_remove(0)];
    }
    Ok(spectrum)
}

/// `inner` is the number of left vectors, if any are wanted.
fn by_rotations(site: &Site, a: &DynArray, inner: Option<usize>) -> Result<Spectrum> {
    let dtype = a.dtype()?;
    let Diagonalised { values: turned, rows, has_converged } =
        jacobi::orthogonalise(site, &adjoint(a), inner.is_some())?;
    let lengths = vector_norm(&turned, 2, 2.0);
    let order = ascending(&-&lengths)?;
    let mut vectors = Vec::new();
    if let Some((inner, rows)) = inner.zip(rows) {
        // Dividing by the lengths would give no vector for a singular value of zero, and QR completes the basis.
        let (q, r) = qr::factor(site, &adjoint(&reordered(&turned, &order)?), inner, true)?;
        let is_negative = diagonal(&r, 0).re().lt(constant(dtype.real(), 0.0));
        let right = adjoint(&reordered(&rows, &order)?);
        vectors.extend(q.into_iter().chain([cond(is_negative.insert_axis(1), -&right, &right)]));
    }
    Ok(Spectrum { has_converged, values: picked(&lengths, &order), vectors })
}
