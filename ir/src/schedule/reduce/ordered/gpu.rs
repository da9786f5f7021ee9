//! Each member of a team totals a stretch, and the team combines those, neighbours first.

use super::{MAX_UNROLLED, Stretch};
use crate::index::Expr;
use crate::schedule::Scheduler;
use crate::schedule::common::gpu::{group_size, items_to_fill};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::item::{Item, RUN};
use crate::schedule::common::nest::Nest;
use crate::schedule::map::transpose::is_across;
use crate::schedule::reduce::gpu::{MAX_TRIPS, has_room_for_runs, launch_teams, team_size};

/// A lone work-item takes at least this many runs, even if that leaves the device partly idle.
const MIN_LONE_RUNS: i64 = 32;

/// A member takes up to this many terms if that saves a launch.
const MAX_LAST_TERMS: i64 = 16;

/// Some drivers cap the trips of all of a work-item's loops together.
const MAX_LOOPING_RUNS: i64 = 8;

#[derive(Clone, Copy, Debug)]
struct Teams {
    members: i64,
    stretch: Stretch,
}

impl Teams {
    fn choose(scheduler: &Scheduler, item: &Item, results: &Expr, count: &Expr) -> Teams {
        let (nest, assumptions) = (&item.nest, scheduler.assumptions);
        if team_size(scheduler, nest, results, count) > 1 {
            let along_rows = nest.reduced.last() == Some(&true);
            // Members' stretches lie side by side in memory, so longer ones would be read out of order.
            let [short, long] = [RUN.max(2 * item.run), MAX_LAST_TERMS]
                .map(|terms| Stretch::single(scheduler, item, terms / item.run));
            let one_group_takes = |stretch: Stretch| {
                assumptions.at_most(count, group_size(scheduler.capabilities) * stretch.runs())
            };
            let is_strided =
                along_rows && nest.reads().any(|(_, index)| is_across(index, nest.domain.len() - 1));
            let stretch = if !one_group_takes(short) && one_group_takes(long) {
                long
            } else if is_strided && !one_group_takes(short) {
                Stretch::single(scheduler, item, 1)
            } else {
                short
            };
            let mut sizes = (1..=group_size(scheduler.capabilities).ilog2()).map(|level| 1 << level);
            let covers = |members: &i64| assumptions.at_most(count, members * stretch.runs());
            let members = sizes.clone().find(covers).or(sizes.next_back());
            if let Some(members) = members {
                return Teams { members, stretch };
            }
        }
        let most = if nest.has_loop() { MAX_LOOPING_RUNS } else { scheduler.max_chain(nest, MAX_TRIPS) };
        let fills = |runs: i64| assumptions.at_most(items_to_fill(scheduler), results * count.div_ceil(runs));
        let stretch = Stretch::single(scheduler, item, MAX_UNROLLED / item.run.min(2));
        let stretch = stretch
            .lengthened(scheduler, count, |runs| runs <= most && (runs <= MIN_LONE_RUNS || fills(runs)));
        Teams { members: 1, stretch }
    }
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    let along_rows = nest.reduced.last() == Some(&true);
    let run = Item::run_for(scheduler, nest, along_rows || has_room_for_runs(scheduler, nest));
    // A run of terms must be a subtree.
    let item = Item::with_run(scheduler, nest, if along_rows && run.count_ones() > 1 { 1 } else { run });
    let [results, count] =
        [nest.kept(&item.domain), nest.folded(&item.domain)].map(|shape| shape.iter().product());
    let Teams { members, stretch } =
        scheduler.adopt("an ordered reduction", Teams::choose(scheduler, &item, &results, &count));
    let split = scheduler.split(nest, count.div_ceil(members * stretch.runs()), !along_rows || members == 1);
    launch_teams(scheduler, (&item, &split, members), |emitter, b, part| {
        let (count, none) = (emitter.index.value(b, &count), b.int(b.index_type(), 0));
        let count = unknown(b.select(part.team.busy, count, none));
        let number = &part.number * members + unknown(part.team.member);
        stretch.totals((emitter, b), &item, &part.kept, (&number, &count))
    });
    nest.second_pass(&split)
}
