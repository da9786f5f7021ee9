//! Householder's QR, with LAPACK's signs. A reflector is `I - τ v v*`, where `v` starts with 1 and the rest of it is kept
//! under the diagonal.

use fusewire_ir::DType;
use fusewire_runtime::Result;

use super::host::{self, Work};
use super::layout::{Layout, Needs, block_side};
use super::team::{self, Index, Matrix, Team, span};
use super::triangular::{self, Part};
use super::{column_numbers, constant, described, number, row_numbers, strip, try_repeat, with_strip};
use crate::linalg::elements::{Limits, adjoint, divided, identity, peak, power_of_two};
use crate::routine::Site;
use crate::{Array, DynArray, cond};

const LANE_SIDE: usize = 32;

/// `Q` if it is wanted, and `R`, which has `inner` rows.
pub fn factor(
    site: &Site,
    a: &DynArray,
    inner: usize,
    wants_q: bool,
) -> Result<(Option<DynArray>, DynArray)> {
    let ([count, rows, columns], dtype) = described(a)?;
    // Scaling a column leaves Q as it is, and keeps the sums of squares in range.
    let scales = power_of_two(&peak(a, 1)).insert_axis(1);
    let a = &a.scale(scales.recip());
    let shapes = [[rows, columns], [rows, 1], [rows, inner]];
    let needs = Needs { count, dtype, shapes: &shapes[..2 + usize::from(wants_q)] };
    let mut results = if let Some(layout) = Layout::small(site, needs, LANE_SIDE) {
        team::run(layout, |team| {
            let packed = team.matrix(dtype, [rows, columns], |i, j| team.read(a, i, j));
            let taus = team.matrix(dtype, [rows, 1], |_, _| constant(dtype, 0.0));
            triangulate(team, dtype, &packed, &taus);
            let q = wants_q.then(|| {
                let q = team.matrix(dtype, [rows, inner], |i, j| i.is(j).cast_to(dtype));
                let steps = rows.min(columns);
                team.steps(span(0, steps), |step| {
                    let k = &(&Index::from(steps - 1) - step);
                    reflect_columns(team, (&packed, k, &taus.get(k, 0)), &q, k);
                });
                team.result(dtype, [rows, inner], |i, j| q.get(i, j))
            });
            let upper = |i: &Index, j: &Index| cond(i.is_after(j), constant(dtype, 0.0), packed.get(i, j));
            q.into_iter().chain([team.result(dtype, [inner, columns], upper)]).collect()
        })
    } else if site.has_libraries() {
        let results = [(dtype, &[rows, inner][..]), (dtype, &[inner, columns])];
        host::each(site, Work::Qr, std::slice::from_ref(a), &results[usize::from(!wants_q)..])?
    } else {
        in_blocks(site, a, inner, wants_q)?
    };
    let r = results.remove(results.len() - 1);
    Ok((results.pop(), r.scale(&scales)))
}

/// What turns a column into a multiple of its first axis.
struct Reflector {
    /// The column's new first element.
    diagonal: DynArray,
    tau: DynArray,
    /// Turns the rest of the column into the rest of `v`.
    factor: DynArray,
}

impl Reflector {
    /// From a column's first element, and the squared length of the others.
    fn new(dtype: DType, head: &DynArray, tail: &DynArray) -> Reflector {
        let (squared, zero, limits) = (head.norm_sqr() + tail, tail.constant_like(0.0), Limits::of(dtype));
        // Beside a column that started with length 1, one this short is nothing, and its square is inexact.
        let is_negligible = squared.lt(tail.constant_like(limits.least / limits.epsilon));
        let is_done = (tail.eq(&zero) & head.im().eq(&zero)) | is_negligible;
        let length = cond(&is_done, tail.constant_like(1.0), squared.sqrt());
        let diagonal = cond(head.re().lt(zero), &length, -&length);
        let gap = head - diagonal.cast_to(dtype);
        let unless_done = |value| cond(&is_done, constant(dtype, 0.0), value);
        Reflector {
            tau: unless_done(-divided(&gap, &diagonal)),
            factor: unless_done(constant(dtype, 1.0) / gap),
            diagonal: cond(&is_done, head, diagonal.cast_to(dtype)),
        }
    }
}

fn triangulate(team: &Team, dtype: DType, a: &Matrix, taus: &Matrix) {
    team.steps(span(0, a.rows.min(a.columns)), |k| {
        let head = a.get(k, k);
        let tail = team
            .fold(span(k + 1, a.rows), head.re().constant_like(0.0), |i, sum| sum + a.get(i, k).norm_sqr());
        let Reflector { diagonal, tau, factor } = Reflector::new(dtype, &head, &tail);
        team.wait();
        team.each(span(k, a.rows), |i| {
            a.set(i, k, cond(i.is(k), &diagonal, a.get(i, k) * &factor));
            taus.set(i, 0, tau.clone());
        });
        reflect_columns(team, (a, k, &tau.conj()), a, &(k + 1));
    });
}

/// Applies reflector `k` of `packed` to the columns of `target` from `first`.
fn reflect_columns(
    team: &Team,
    (packed, k, tau): (&Matrix, &Index, &DynArray),
    target: &Matrix,
    first: &Index,
) {
    team.each(span(first, target.columns), |j| {
        let (head, below) = (target.get(k, j), span(k + 1, target.rows));
        let along =
            team.fold(below.clone(), head.clone(), |i, sum| sum + packed.get(i, k).conj() * target.get(i, j));
        let along = along * tau;
        target.set(k, j, head - &along);
        team.steps(below, |i| target.set(i, j, target.get(i, j) - packed.get(i, k) * &along));
    });
}

fn in_blocks(site: &Site, a: &DynArray, inner: usize, wants_q: bool) -> Result<Vec<DynArray>> {
    let ([count, rows, columns], dtype) = described(a)?;
    let steps = rows.min(columns);
    let width = block_side(site, dtype).min(steps);
    let (blocks, zero) = (steps.div_ceil(width), constant(dtype, 0.0));
    let (packed, taus) =
        try_repeat(blocks, (a.clone(), zero.broadcast_to([count, 1, steps])), |trip, (a, taus)| {
            let left = trip * width as i32;
            let (panel, own) = triangulate_panel(strip(a, 2, &left, width)?, &left)?;
            let mut next = with_strip(a, 2, &left, &panel)?;
            if columns > width {
                let (v, t) = block_reflector(site, &panel, &own, &left)?;
                let reflected = a - v.matmul(&adjoint(&t).matmul(&adjoint(&v).matmul(a)));
                next = cond(column_numbers(columns).ge(&left + width as i32), reflected, next);
            }
            Ok((next, with_strip(taus, 2, &left, &own)?))
        });
    let r = cond(row_numbers(inner).gt(column_numbers(columns)), zero, packed.section(1, 0, inner, 1));
    let q = wants_q.then(|| {
        try_repeat(blocks, identity(dtype, rows, inner).broadcast_to([count, rows, inner]), |trip, q| {
            let left = (number(blocks - 1) - trip) * width as i32;
            let (v, t) = block_reflector(
                site,
                &strip(&packed, 2, &left, width)?,
                &strip(&taus, 2, &left, width)?,
                &left,
            )?;
            Ok(q - v.matmul(&t.matmul(&adjoint(&v).matmul(q))))
        })
    });
    Ok(q.into_iter().chain([r]).collect())
}

/// Factors a panel whose diagonal starts in row `top`, and gives its row of `τ` too. Each column takes one reduction,
/// which all of a device shares, however tall the panel is.
fn triangulate_panel(panel: DynArray, top: &Array<i32>) -> Result<(DynArray, DynArray)> {
    let ([count, rows, width], dtype) = described(&panel)?;
    let zero = constant(dtype, 0.0);
    Ok(try_repeat(width, (panel, zero.broadcast_to([count, 1, width])), |step, (panel, taus)| {
        let (row, column, own_row) = (row_numbers(rows), column_numbers(width), top + step);
        let (is_below, is_head) = (row.gt(&own_row), row.eq(&own_row));
        let (x, heads) = (strip(panel, 2, step, 1)?, strip(panel, 1, &own_row, 1)?);
        let products = cond(&is_below, x.conj() * panel, &zero).sum_keepdims(1);
        let Reflector { diagonal, tau, factor } =
            Reflector::new(dtype, &strip(&heads, 2, step, 1)?, &strip(&products, 2, step, 1)?.re());
        let v = cond(&is_head, constant(dtype, 1.0), x * &factor);
        let reflected = panel - &v * (tau.conj() * (heads + factor.conj() * products));
        let next = cond(column.eq(step), cond(&is_head, diagonal, v), reflected);
        Ok((cond((is_below | is_head) & column.ge(step), next, panel), cond(column.eq(step), tau, taus)))
    }))
}

/// `V` and `T`, such that the product of a panel's reflectors is `I - V T V*`.
fn block_reflector(
    site: &Site,
    panel: &DynArray,
    taus: &DynArray,
    top: &Array<i32>,
) -> Result<(DynArray, DynArray)> {
    let ([_, rows, width], dtype) = described(panel)?;
    let (row, diagonal) = (row_numbers(rows), column_numbers(width) + top);
    let v =
        cond(row.gt(&diagonal), panel, cond(row.eq(diagonal), constant(dtype, 1.0), constant(dtype, 0.0)));
    // T is the inverse of the upper triangle of V* V with 1 / τ on its diagonal. This form allows τ = 0.
    let taus = taus.permute([0, 2, 1]);
    let triangle = &taus * adjoint(&v).matmul(&v);
    let part = Part { is_lower: false, is_unit: true };
    Ok((v, triangular::solve(site, &triangle, part, &(taus * identity(dtype, width, width)))?))
}
