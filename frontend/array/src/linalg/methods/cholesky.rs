//! Cholesky's lower factor, from a lower triangle. If that is not positive definite, neither is the result's diagonal.

use fusewire_runtime::Result;

use super::host::{self, Work};
use super::layout::{Layout, Needs, block_side};
use super::team::{self, Matrix, Team, span};
use super::{column_numbers, constant, described, number, row_numbers, try_repeat, with_strip, zero_edge};
use crate::linalg::elements::{adjoint, as_real, divided};
use crate::routine::Site;
use crate::{DynArray, Edge, concatenate, cond};

const LANE_SIDE: usize = 32;

/// A large matrix is done in this many slabs of columns, each at least so wide. A loop then passes over its slab alone,
/// and the rest of the matrix takes one large product.
const SLABS: usize = 4;
const MIN_SLAB: usize = 256;

/// Factors the square at the top of a matrix, and the rows under it. The diagonal is left as its squares.
fn eliminate(team: &Team, a: &Matrix) {
    team.steps(span(0, a.columns), |k| {
        team.each(span(k + 1, a.rows), |i| a.set(i, k, divided(&a.get(i, k), &a.get(k, k).re().sqrt())));
        team.each_row(span(k + 1, a.rows), a.columns, |i, row| {
            let factor = a.get(i, k);
            let columns = if a.rows == a.columns { span(k + 1, i + 1) } else { span(k + 1, a.columns) };
            row.each(columns, |j| a.set(i, j, a.get(i, j) - &factor * a.get(j, k).conj()));
        });
    });
}

pub fn factor(site: &Site, a: &DynArray) -> Result<DynArray> {
    let ([count, side, _], dtype) = described(a)?;
    let zero = constant(dtype, 0.0);
    if let Some(layout) =
        Layout::small_or_fused(site, Needs { count, dtype, shapes: &[[side, side]] }, LANE_SIDE)
    {
        return Ok(team::run(layout, |team| {
            let lower = team.matrix(dtype, [side, side], |i, j| team.read(a, i, j));
            eliminate(team, &lower);
            team.each(span(0, side), |k| lower.set(k, k, lower.get(k, k).re().sqrt().cast_to(dtype)));
            team.result(dtype, [side, side], |i, j| cond(j.is_after(i), &zero, lower.get(i, j)))
        }));
    }
    if site.has_libraries() {
        return Ok(
            host::each(site, Work::Cholesky, std::slice::from_ref(a), &[(dtype, &[side, side])])?.remove(0)
        );
    }
    let slab = side.div_ceil(SLABS).max(MIN_SLAB).next_multiple_of(block_side(site, dtype));
    let (mut rest, mut slabs) = (a.clone(), Vec::new());
    for done in (0..side).step_by(slab) {
        let width = slab.min(side - done) as isize;
        let factored = in_blocks(site, &rest.slice(2, ..width))?;
        let below = factored.slice(1, width..);
        rest = rest.slice(1, width..).slice(2, width..) - below.matmul(&adjoint(&below));
        slabs.push(factored.pad([0, done, 0], [0; 3], zero_edge(dtype)));
    }
    let (lower, rows, columns) = (concatenate(slabs, 2), row_numbers(side), column_numbers(side));
    Ok(cond(rows.gt(&columns), &lower, cond(rows.eq(columns), as_real(&lower), zero)))
}

/// Factors a slab that is not wide. What it leaves above the diagonal has no meaning.
fn in_blocks(site: &Site, slab: &DynArray) -> Result<DynArray> {
    let ([count, rows, columns], dtype) = described(slab)?;
    let width = block_side(site, dtype);
    let pieces = rows.div_ceil(width);
    let layout =
        Layout::of_blocks(site, Needs { count: count * pieces, dtype, shapes: &[[2 * width, width]] })?;
    Ok(try_repeat(columns.div_ceil(width), slab.clone(), |trip, a| {
        let left = trip * width as i32;
        // Each team factors the diagonal block for itself, with its own square of the panel under it.
        let panel = team::run(layout, |team| {
            let (matrix, piece) = (&team.number / number(pieces), &team.number % number(pieces));
            let stacked = team.matrix(dtype, [2 * width, width], |i, j| {
                let top = cond(i.array().lt(width as i32), &left, (&piece - 1) * width as i32);
                a.gather((&matrix, top + i.array(), &left + j.array()), Edge::Clamp)
            });
            eliminate(team, &stacked);
            team.result(dtype, [width, width], |i, j| stacked.get(i + width, j))
        });
        let panel = panel.reshape([count, pieces * width, width]).section(1, 0, rows, 1);
        let rest = a - panel.matmul(&adjoint(&panel.section(1, 0, columns, 1)));
        Ok(cond(column_numbers(columns).ge(&left + width as i32), rest, with_strip(a, 2, &left, &panel)?))
    }))
}
