//! A team totals a part of the terms, neighbours first.
//!
//! The lanes of a subgroup take turns at the runs, so that they read memory in order. With no subgroups, or nothing to
//! read, each member totals a stretch.

use itertools::Itertools;

use super::{MAX_UNROLLED, Stretch, identities, run_total, total_at};
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::gpu::{group_size, items_to_fill};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::item::{Item, RUN, all};
use crate::schedule::common::nest::Nest;
use crate::schedule::reduce::gpu::{MAX_TRIPS, Part, has_room_for_runs, launch_teams, team_size};

/// A lone work-item takes at least this many runs, even if that leaves the device partly idle.
const MIN_LONE_RUNS: i64 = 32;

/// A member takes up to this many terms if that saves a launch.
const MAX_LAST_TERMS: i64 = 16;

/// Some drivers cap the trips of all of a work-item's loops together.
const MAX_LOOPING_RUNS: i64 = 8;

/// The longest code for all of a member's turns, in additions.
const MAX_TURNS_COST: i64 = 1000;

/// A smaller team would not read whole sectors of memory.
const MIN_MEMBERS: i64 = 8;

/// Along a last axis of so many runs, few subgroups' turns cross from one row to the next.
const LONG_ROW: i64 = 2048;

#[derive(Clone, Copy, Debug)]
struct Teams {
    members: i64,
    stretch: Stretch,
    /// Whether the runs of a member's stretch are a turn apart, and not consecutive.
    takes_turns: bool,
    /// Whether the terms have several axes, and turns that stay in one row of them have code of their own. That code
    /// divides once for all of them, and they share what does not vary along the row.
    has_long_rows: bool,
}

impl Teams {
    fn choose(scheduler: &Scheduler, item: &Item, results: &Expr, count: &Expr) -> Teams {
        let nest = &item.nest;
        if team_size(scheduler, nest, results, count) > 1 {
            return Teams::of_several(scheduler, item, results, count);
        }
        let most = if nest.has_loop() { MAX_LOOPING_RUNS } else { scheduler.max_chain(nest, MAX_TRIPS) };
        let fills = |runs: i64| {
            scheduler.assumptions.at_most(items_to_fill(scheduler), results * count.div_ceil(runs))
        };
        let stretch = Stretch::single(scheduler, item, MAX_UNROLLED / item.run.min(2));
        let stretch = stretch
            .lengthened(scheduler, count, |runs| runs <= most && (runs <= MIN_LONE_RUNS || fills(runs)));
        Teams { members: 1, stretch, takes_turns: false, has_long_rows: false }
    }

    fn of_several(scheduler: &Scheduler, item: &Item, results: &Expr, count: &Expr) -> Teams {
        let (nest, assumptions, size) =
            (&item.nest, scheduler.assumptions, group_size(scheduler.capabilities));
        let has_shuffles = i64::from(scheduler.capabilities.subgroup_size).pow(2) >= size;
        let touches_memory = nest.reads().next().is_some() || !nest.stores_nothing();
        let takes_turns = has_shuffles && touches_memory;
        // Stretches that lie side by side in memory are read out of order, so they are kept short.
        let [short, long] = [RUN.max(2 * item.run), MAX_LAST_TERMS]
            .map(|terms| Stretch::single(scheduler, item, terms / item.run));
        let one_group_takes = |stretch: Stretch| assumptions.at_most(count, size * stretch.runs());
        let mut stretch = if !one_group_takes(short) && one_group_takes(long) { long } else { short };
        // Each work-item pays once for its place and for the team's total, so more runs are better until groups are few.
        let may_grow_to = |runs: i64| {
            (takes_turns || !touches_memory)
                && !nest.has_loop()
                && runs <= MAX_UNROLLED
                && runs * item.run * nest.cost() <= MAX_TURNS_COST
                && assumptions.at_most(runs * MIN_MEMBERS, count)
                && assumptions.at_most(items_to_fill(scheduler) / 2 * runs, results * count)
        };
        while may_grow_to(2 * stretch.unrolled) {
            stretch.unrolled *= 2;
        }
        let covers = |members: &i64| assumptions.at_most(count, members * stretch.runs());
        let members = (1..size.ilog2()).map(|level| 1 << level).find(covers).unwrap_or(size);
        let has_long_rows = takes_turns
            && matches!(&nest.folded(&item.domain)[..], [_, .., row] if assumptions.at_most(scheduler.grain(LONG_ROW), row));
        Teams { members, stretch, takes_turns, has_long_rows }
    }

    /// The team's totals for its part, of `count` runs in all.
    fn totals(
        self,
        (emitter, b): (&mut Emitter, &mut Builder),
        item: &Item,
        part: &Part,
        count: &Expr,
    ) -> Vec<Value> {
        let (team, member) = (part.team, unknown(part.team.member));
        if !self.takes_turns {
            let number = &part.number * self.members + member;
            let totals = self.stretch.totals((emitter, b), item, &part.kept, (&number, count));
            return team.total((emitter, b), &item.nest, totals);
        }
        let (identities, lane) = (identities((emitter, b), item), member.modulo(team.lanes()));
        let first = (&part.number * self.members + member - &lane) * self.stretch.runs() + lane;
        let first = emitter.index.bind(b, &first);
        let steps = (0..self.stretch.runs()).map(|turn| turn * team.lanes());
        let anywhere = |emitter: &mut Emitter, b: &mut Builder| {
            let turn =
                |step| run_total((emitter, b), (item, &identities), &part.kept, (&(&first + step), count));
            steps.clone().flat_map(turn).collect_vec()
        };
        let turns = if self.has_long_rows {
            let shape = item.nest.folded(&item.domain);
            let (at, last) = (emitter.index.unflatten(b, &first, &shape), shape.len() - 1);
            let reach = (self.stretch.runs() - 1) * team.lanes();
            let tests = [(&first, count), (&(&at[last] + reach), &shape[last])];
            let tests = tests.map(|(index, end)| emitter.index.less(b, index, end));
            let is_in_one_row = all(b, tests.into());
            b.branch(is_in_one_row, |b, is_in_one_row| {
                if !is_in_one_row {
                    return anywhere(emitter, b);
                }
                let places = steps.clone().map(|step| [&at[..last], &[&at[last] + step]].concat());
                places.flat_map(|at| total_at((emitter, b), (item, &identities), &part.kept, &at)).collect()
            })
        } else {
            anywhere(emitter, b)
        };
        let turns = turns.chunks(identities.len()).map(<[Value]>::to_vec).collect();
        team.total_of_turns((emitter, b), &item.nest, turns)
    }
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    let along_rows = nest.reduced.last() == Some(&true);
    let run = Item::run_for(scheduler, nest, along_rows || has_room_for_runs(scheduler, nest));
    // A run of terms must be a subtree.
    let item = Item::with_run(scheduler, nest, if along_rows && run.count_ones() > 1 { 1 } else { run });
    let [results, count] =
        [nest.kept(&item.domain), nest.folded(&item.domain)].map(|shape| shape.iter().product());
    let teams = scheduler.adopt("an ordered reduction", Teams::choose(scheduler, &item, &results, &count));
    let parts = count.div_ceil(teams.members * teams.stretch.runs());
    let split = scheduler.split(nest, parts, !along_rows || teams.members == 1);
    launch_teams(scheduler, (&item, &split, teams.members), |emitter, b, part| {
        let (count, none) = (emitter.index.value(b, &count), b.int(b.index_type(), 0));
        let count = unknown(b.select(part.team.busy, count, none));
        teams.totals((emitter, b), &item, part, &count)
    });
    nest.second_pass(&split)
}
