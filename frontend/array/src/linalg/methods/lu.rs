//! Gaussian elimination with partial pivoting. A pivot of zero is passed over, so a singular matrix has factors too.

use fusewire_ir::DType;
use fusewire_runtime::Result;

use super::host::{self, Work};
use super::layout::{Layout, Needs, block_side};
use super::pivots::{Panels, multiplier, weight};
use super::team::{self, Matrix, Team, span};
use super::triangular::{self, UNIT_LOWER, UPPER, solve_block, substitute};
use super::{
    column_numbers, constant, described, flags, picked, reordered, row_numbers, strip, try_repeat, zero_edge,
};
use crate::linalg::diagonal;
use crate::routine::Site;
use crate::{Array, DynArray, Edge, cond};

const LANE_SIDE: usize = 32;

/// Both factors in one matrix, and the original number of each of its rows.
pub type Factors = (DynArray, Array<i32>);

/// Factors `a`, and exchanges the rows of `beside` with its own.
fn eliminate(team: &Team, a: &Matrix, beside: &Matrix) {
    team.steps(span(0, a.rows.min(a.columns)), |k| {
        let (_, pivot) =
            team.fold(span(k + 1, a.rows), (weight(&a.get(k, k)), k.array()), |i, (most, row)| {
                let own = weight(&a.get(i, k));
                let is_larger = own.gt(most);
                (cond(&is_larger, own, most), cond(is_larger, i.array(), row))
            });
        team.wait();
        team.each_row(span(0, 1), a.columns.max(beside.columns), |_, row| {
            for matrix in [a, beside] {
                row.each(span(0, matrix.columns), |j| matrix.swap(k, &pivot, j));
            }
        });
        team.each(span(k + 1, a.rows), |i| a.set(i, k, multiplier(&a.get(i, k), &a.get(k, k))));
        team.each_row(span(k + 1, a.rows), a.columns, |i, row| {
            let factor = a.get(i, k);
            row.each(span(k + 1, a.columns), |j| a.set(i, j, a.get(i, j) - &factor * a.get(k, j)));
        });
    });
}

pub fn factor(site: &Site, a: &DynArray) -> Result<Factors> {
    let ([count, rows, columns], dtype) = described(a)?;
    let needs = Needs { count, dtype, shapes: &[[rows, columns], [rows, 1]] };
    let (packed, order) = if let Some(layout) = Layout::small_or_fused(site, needs, LANE_SIDE) {
        team::run(layout, |team| {
            let packed = team.matrix(dtype, [rows, columns], |i, j| team.read(a, i, j));
            let order = team.matrix(DType::I32, [rows, 1], |i, _| i.array().to_dyn());
            eliminate(team, &packed, &order);
            let order = team.result(DType::I32, [1, rows], |_, i| order.get(i, 0));
            (team.result(dtype, [rows, columns], |i, j| packed.get(i, j)), order)
        })
    } else if site.has_libraries() {
        let results = [(dtype, &[rows, columns][..]), (DType::I32, &[rows])];
        let results = host::each(site, Work::Lu, std::slice::from_ref(a), &results)?;
        (results[0].clone(), results[1].clone())
    } else {
        return in_blocks(site, a);
    };
    Ok((packed, order.reshape([count, rows]).typed()))
}

/// The solutions, and whether each matrix is regular.
pub fn solve(site: &Site, a: &DynArray, b: &DynArray) -> Result<(DynArray, Array<bool>)> {
    let ([count, side, columns], dtype) = described(b)?;
    let zero = constant(dtype, 0.0);
    let needs = Needs { count, dtype, shapes: &[[side, side], [side, columns]] };
    if let Some(layout) = Layout::of_system(site, needs, LANE_SIDE) {
        let (x, is_regular) = team::run(layout, |team| {
            let packed = team.matrix(dtype, [side, side], |i, j| team.read(a, i, j));
            let x = team.matrix(dtype, [side, columns], |i, j| team.read(b, i, j));
            eliminate(team, &packed, &x);
            substitute(team, &packed, UNIT_LOWER, &x);
            substitute(team, &packed, UPPER, &x);
            let is_regular =
                team.fold(span(0, side), Array::constant(true), |k, all| all & packed.get(k, k).ne(&zero));
            (team.result(dtype, [side, columns], |i, j| x.get(i, j)), team.flag(&is_regular))
        });
        return Ok((x, flags(&is_regular)));
    }
    let (packed, order) = factor(site, a)?;
    let forward = triangular::solve(site, &packed, UNIT_LOWER, &reordered(b, &order)?)?;
    Ok((triangular::solve(site, &packed, UPPER, &forward)?, diagonal(&packed, 0).ne(zero).all(1)))
}

/// Blocks of columns, each of which is factored in the narrower panels that one kernel can hold.
fn in_blocks(site: &Site, a: &DynArray) -> Result<Factors> {
    let ([count, rows, columns], dtype) = described(a)?;
    let (width, panels) = (block_side(site, dtype), Panels::new(site, rows, dtype));
    let unmoved = Array::<i32>::positions([count, rows], 1);
    let factor_block = |block: DynArray, top: &Array<i32>| {
        try_repeat(width / panels.width, (block, unmoved.clone()), |trip, (block, order)| {
            let left = trip * panels.width as i32;
            let corner = [top + &left, left];
            let (panel, moved, order) = panels.factor(block, &corner, order)?;
            Ok((updated(site, block, &corner, &(panel, moved))?, order))
        })
    };
    Ok(try_repeat(rows.min(columns).div_ceil(width), (a.clone(), unmoved.clone()), |trip, (a, order)| {
        let top = trip * width as i32;
        let block = factor_block(strip(a, 2, &top, width)?, &top);
        Ok((updated(site, a, &[top.clone(), top], &block)?, picked(order, &block.1)))
    }))
}

/// Takes in the factors of a panel whose first pivot is at `[top, left]`: moves the rows, and eliminates to its right.
fn updated(
    site: &Site,
    a: &DynArray,
    [top, left]: &[Array<i32>; 2],
    (panel, moved): &Factors,
) -> Result<DynArray> {
    let (([_, rows, columns], dtype), ([.., width], _)) = (described(a)?, described(panel)?);
    // Rows past the end are zeros, since even their products with zero would matter if they overflowed.
    let (zero, edge) = (constant(dtype, 0.0), zero_edge(dtype));
    let triangle = |matrix: &Array<i32>, i, j| panel.gather((matrix, top + i, j), edge);
    let sides = |matrix: &Array<i32>, i, j| {
        a.gather((matrix, moved.gather((matrix, top + i), Edge::Constant(-1)), j), edge)
    };
    let upper = solve_block(site, a, (width, UNIT_LOWER), &triangle, &sides)?;
    // The product gives the pivots' rows too, so that little is left to choose, and that can follow it in one kernel.
    let lower = cond(row_numbers(rows).gt(column_numbers(width) + top), panel, zero);
    let (a, offsets) = (reordered(a, moved)?, column_numbers(columns) - left);
    let finished = cond(offsets.lt(0), &a, panel.take(2, &offsets, Edge::Clamp));
    Ok(cond(offsets.lt(width as i32), finished, &a - lower.matmul(&upper)))
}
