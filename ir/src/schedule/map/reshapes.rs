//! Takes a map's last axis apart again where a reshape has joined several.
//!
//! `stack([a, b], -1).reshape(..)` reads `a[i / 2]` and tests `i % 2`. Over `[i, 2]` there is no division, and the reads
//! are in order.

use crate::index::{Atom, Expr, IndexOp, axes};
use crate::schedule::Scheduler;
use crate::schedule::common::nest::Nest;
use crate::stage::{MAX_SHORT_AXIS, Stage};

/// A smaller map does not repay a plan of its own.
const MIN_ELEMENTS: i64 = 1 << 14;

/// The axis that lanes will lie along must be at least this long.
const MIN_EXTENT: i64 = 16;

pub fn with_axes_parted(scheduler: &Scheduler, mut nest: Nest) -> Nest {
    let mut is_parted = false;
    while let Some((axis, inner)) = joined_axis(scheduler, &nest) {
        let (mut position, extent) = (axes(nest.domain.len() + 1), nest.domain[axis].clone());
        position[axis] = Expr::axis(axis) * &inner + position.remove(axis + 1);
        nest.domain.splice(axis..=axis, [extent.div_floor(&inner), inner]);
        nest.reduced.push(false);
        let domain = nest.domain.clone();
        nest.map_indices(|index| scheduler.assumptions.simplify(&index.at(&position), &domain));
        is_parted = true;
    }
    if is_parted { nest.collapsed() } else { nest }
}

/// The last long axis, and a factor of its extent by which an index divides it.
fn joined_axis(scheduler: &Scheduler, nest: &Nest) -> Option<(usize, Expr)> {
    let has_channels = nest.short_axis().is_some();
    let axis = nest.domain.len() - 1 - usize::from(has_channels);
    let mut divisors = Vec::new();
    for index in nest.stages.iter().flat_map(Stage::indices) {
        index.for_each_atom(&mut |atom| {
            if let Atom::Call(IndexOp::Div | IndexOp::Mod, dividend, divisor) = atom
                && *dividend == Expr::axis(axis)
                && divisor.is_size()
            {
                divisors.push(divisor.clone());
            }
        });
    }
    let (extent, assumptions) = (&nest.domain[axis], scheduler.assumptions);
    let reaches = |least: i64, size: &Expr| assumptions.at_most(scheduler.grain(least), size);
    let pays = |inner: &Expr| {
        let is_short = inner.as_constant().is_some_and(|inner| inner <= MAX_SHORT_AXIS);
        reaches(MIN_ELEMENTS, &nest.domain.iter().product())
            && assumptions.at_most(inner + 1, extent)
            && if is_short {
                !has_channels && reaches(MIN_EXTENT, &extent.div_floor(inner))
            } else {
                reaches(MIN_EXTENT, inner)
            }
            && assumptions.at_most(extent.modulo(inner), 0)
    };
    divisors.into_iter().find(pays).map(|inner| (axis, inner))
}
