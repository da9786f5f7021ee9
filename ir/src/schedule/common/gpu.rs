//! How work is launched on a GPU. Neighbouring work-items touch neighbouring memory, and no group waits for another.

use crate::Capabilities;
use crate::index::Expr;
use crate::kernel::{Builder, Source};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;

/// The work-items that a GPU runs in step.
pub const WARP: i64 = 32;

/// The teams for rows that would leave most of a warp idle.
pub const SMALL_TEAMS: [i64; 3] = [4, 8, 16];

/// The work-items that keep one compute unit busy.
pub const ITEMS_PER_UNIT: i64 = 2048;

pub fn group_size(capabilities: &Capabilities) -> i64 {
    1 << capabilities.max_group_size.min(256).ilog2()
}

/// Whether it pays to fit a team closely to the length of so many rows. Each size of team is another compile.
pub fn fits_teams(scheduler: &Scheduler, rows: &Expr) -> bool {
    !scheduler.assumptions.at_most(rows, 2)
}

/// The group's number, and the work-item's number in it.
pub fn ids(b: &mut Builder) -> [Expr; 2] {
    [Source::GroupId, Source::LocalId].map(|id| unknown(b.define(id)))
}

/// Launches a work-item for each index of a shape.
pub fn parallel(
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
pub fn items_to_fill(scheduler: &Scheduler) -> i64 {
    scheduler.grain(i64::from(scheduler.capabilities.compute_units) * ITEMS_PER_UNIT)
}
