//! Schedules for GPUs. Neighbouring work-items touch neighbouring memory, and no group waits for another.

mod map;
mod reduce;

use super::Scheduler;
use super::emit::Emitter;
use super::indexing::unknown;
use super::nest::Nest;
use crate::Capabilities;
use crate::index::Expr;
use crate::kernel::{Builder, Source};

/// The work-items that a GPU runs in step.
pub(super) const WARP: i64 = 32;

/// The teams for rows that would leave most of a warp idle.
pub(super) const SMALL_TEAMS: [i64; 3] = [4, 8, 16];

/// The work-items that keep one compute unit busy.
pub(super) const ITEMS_PER_UNIT: i64 = 2048;

pub(super) fn group_size(capabilities: &Capabilities) -> i64 {
    1 << capabilities.max_group_size.min(256).ilog2()
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    if nest.reduced.contains(&true) {
        reduce::schedule(scheduler, nest)
    } else {
        map::schedule(scheduler, nest);
        None
    }
}

/// Whether it pays to fit a team closely to the length of so many rows. Each size of team is another compile.
pub(super) fn fits_teams(scheduler: &Scheduler, rows: &Expr) -> bool {
    !scheduler.assumptions.at_most(rows, 2)
}

/// The group's number, and the work-item's number in it.
pub(super) fn ids(b: &mut Builder) -> [Expr; 2] {
    [Source::GroupId, Source::LocalId].map(|id| unknown(b.define(id)))
}

/// Launches a work-item for each index of a shape.
pub(super) fn parallel(
    scheduler: &mut Scheduler,
    shape: &[Expr],
    body: impl FnOnce(&mut Emitter, &mut Builder, Vec<Expr>),
) {
    let (items, size): (Expr, _) = (shape.iter().product(), group_size(scheduler.capabilities));
    scheduler.launch(items.div_ceil(size), size, |emitter, b| {
        let [group, local] = ids(b);
        let (id, items) = (group * size + local, emitter.index.size(b, &items));
        let in_range = emitter.index.less(b, &id, &items);
        b.when(in_range, |b| {
            let at = emitter.index.unflatten(b, &id, shape);
            body(emitter, b, at);
        });
    });
}

/// The work-items that keep the whole device busy.
fn items_to_fill(scheduler: &Scheduler) -> i64 {
    scheduler.grain(i64::from(scheduler.capabilities.compute_units) * ITEMS_PER_UNIT)
}
