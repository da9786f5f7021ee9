//! Substitution in a triangle.

use fusewire_runtime::Result;

use super::host::{self, Work};
use super::layout::{Layout, Needs, block_side};
use super::team::{self, Index, Matrix, Team, span};
use super::{column_numbers, described, number, row_numbers, try_repeat, with_strip};
use crate::routine::Site;
use crate::{Array, DynArray, Edge, cond};

const LANE_SIDE: usize = 32;

/// Which part of a matrix is read.
#[derive(Clone, Copy)]
pub struct Part {
    pub is_lower: bool,
    /// Whether the diagonal is taken as ones.
    pub is_unit: bool,
}

pub const UNIT_LOWER: Part = Part { is_lower: true, is_unit: true };
pub const UPPER: Part = Part { is_lower: false, is_unit: false };

/// Replaces the right-hand sides in `x` with the solutions.
pub(super) fn substitute(team: &Team, a: &Matrix, part: Part, x: &Matrix) {
    team.steps(span(0, x.rows), |step| {
        let k = &if part.is_lower { step.clone() } else { &Index::from(x.rows - 1) - step };
        if !part.is_unit {
            team.each(span(0, x.columns), |j| x.set(k, j, x.get(k, j) / a.get(k, k)));
        }
        let later = if part.is_lower { span(k + 1, x.rows) } else { span(0, k) };
        team.each_row(later, x.columns, |i, row| {
            let factor = a.get(i, k);
            row.each(span(0, x.columns), |j| x.set(i, j, x.get(i, j) - &factor * x.get(k, j)));
        });
    });
}

pub fn solve(site: &Site, a: &DynArray, part: Part, b: &DynArray) -> Result<DynArray> {
    let ([count, side, columns], dtype) = described(b)?;
    let needs = Needs { count, dtype, shapes: &[[side, side], [side, columns]] };
    if let Some(layout) = Layout::of_system(site, needs, LANE_SIDE) {
        return Ok(team::run(layout, |team| {
            let triangle = team.matrix(dtype, [side, side], |i, j| team.read(a, i, j));
            let x = team.matrix(dtype, [side, columns], |i, j| team.read(b, i, j));
            substitute(team, &triangle, part, &x);
            team.result(dtype, [side, columns], |i, j| x.get(i, j))
        }));
    }
    if site.has_libraries() {
        let work = Work::SolveTriangular { is_lower: part.is_lower, is_unit: part.is_unit };
        return Ok(host::each(site, work, &[a.clone(), b.clone()], &[(dtype, &[side, columns])])?.remove(0));
    }
    in_blocks(site, a, part, b)
}

fn in_blocks(site: &Site, a: &DynArray, part: Part, b: &DynArray) -> Result<DynArray> {
    let ([_, side, _], dtype) = described(b)?;
    let width = block_side(site, dtype).min(side);
    // The last block may stick out of the matrix. What it reads there comes after all that matters.
    let solved = |top: &Array<i32>, b: &DynArray| {
        let triangle = |matrix: &Array<i32>, i, j| a.gather((matrix, top + i, top + j), Edge::Clamp);
        let sides = |matrix: &Array<i32>, i, j| b.gather((matrix, top + i, j), Edge::Clamp);
        solve_block(site, b, (width, part), &triangle, &sides)
    };
    if width == side {
        return solved(&Array::constant(0), b);
    }
    Ok(try_repeat(side.div_ceil(width), b.clone(), |trip, b| {
        let (done, row) = (trip * width as i32, row_numbers(side));
        let top = if part.is_lower { done } else { number(side - width) - done };
        let is_later = if part.is_lower { row.ge(&top + width as i32) } else { row.lt(&top) };
        let x = solved(&top, b)?;
        let columns = a.take(2, &(column_numbers(width) + &top), Edge::Clamp);
        Ok(cond(is_later, b - columns.matmul(&x), with_strip(b, 1, &top, &x)?))
    }))
}

/// Reads an element, given the number of its matrix, its row and its column.
pub(super) type Reader<'a> = &'a dyn Fn(&Array<i32>, Array<i32>, Array<i32>) -> DynArray;

/// Solves with one block of a triangle, for as many matrices and columns as `like` has. A team takes a square of
/// the right-hand sides.
pub(super) fn solve_block(
    site: &Site,
    like: &DynArray,
    (side, part): (usize, Part),
    triangle: Reader,
    sides: Reader,
) -> Result<DynArray> {
    let ([count, _, columns], dtype) = described(like)?;
    let width = block_side(site, dtype).min(columns);
    let pieces = columns.div_ceil(width);
    let needs = Needs { count: count * pieces, dtype, shapes: &[[side, width], [side, side]] };
    let solved = team::run(Layout::of_blocks(site, needs)?, |team| {
        let (matrix, left) = (&team.number / number(pieces), &team.number % number(pieces) * width as i32);
        let a = team.matrix(dtype, [side, side], |i, j| triangle(&matrix, i.array(), j.array()));
        let x = team.matrix(dtype, [side, width], |i, j| sides(&matrix, i.array(), &left + j.array()));
        substitute(team, &a, part, &x);
        team.result(dtype, [width, side], |j, i| x.get(i, j))
    });
    Ok(solved.reshape([count, pieces * width, side]).section(1, 0, columns, 1).permute([0, 2, 1]))
}
