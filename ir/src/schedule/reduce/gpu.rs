//! A team of work-items shares each result.

use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::gpu::{
    ITEMS_PER_UNIT, SMALL_TEAMS, WARP, fits_teams, group_size, items_to_fill,
};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::item::{Item, RUN};
use crate::schedule::common::nest::Nest;
use crate::schedule::common::team::Team;
use crate::schedule::map::transpose::{is_across, is_in_order};
use crate::schedule::{Scheduler, Split, max_reductions, nth_run};

/// The most trips of one work-item's reduction loop, which bounds the growth of rounding errors.
pub(super) const MAX_TRIPS: i64 = 256;

/// A reduction is split to fill the device only while each work-item keeps this many trips.
const MIN_TRIPS: i64 = 8;

/// With too little to fill the device, a work-item takes only one or two points that cost more than this.
const HEAVY_POINT: i64 = 32;

/// The results that fill several groups with lone work-items.
pub(super) const MANY_RESULTS: i64 = 1024;

/// The work-items for each of so many results, which each combine so many runs.
pub(super) fn team_size(scheduler: &Scheduler, nest: &Nest, results: &Expr, count: &Expr) -> i64 {
    let (assumptions, size) = (scheduler.assumptions, group_size(scheduler.capabilities));
    let along = nest.domain.len() - 1 - usize::from(nest.short_axis().is_some());
    let walks_a_row = |index| {
        is_in_order(index, along) && (0..along).any(|axis| !nest.reduced[axis] && is_across(index, axis))
    };
    let reads_rows = nest.reduced.last() == Some(&true)
        || (nest.reduced[along] && nest.reads().any(|(_, index)| walks_a_row(index)));
    // Where there is too little to fill the device, the length of a work-item's loop matters more than its order.
    let to_fill = items_to_fill(scheduler);
    let is_little = || assumptions.at_most(results, 2) || assumptions.at_most(results * count, 2 * to_fill);
    // In work on all pairs, lone work-items all read the same term at once.
    let is_of_pairs = || nest.is_of_pairs() && assumptions.at_most(scheduler.grain(MANY_RESULTS), results);
    if assumptions.at_most(count, MIN_TRIPS) || !((reads_rows && !is_of_pairs()) || is_little()) {
        return 1;
    }
    if !reads_rows && nest.cost() > HEAVY_POINT && assumptions.at_most(size / 2, count) {
        return size;
    }
    let small = SMALL_TEAMS
        .into_iter()
        .find(|&team| fits_teams(scheduler, results) && assumptions.at_most(count, team * MIN_TRIPS));
    size.min(
        small.unwrap_or_else(|| if assumptions.at_most(count, size * MIN_TRIPS / 2) { WARP } else { size }),
    )
}

/// A team of work-items reduces one part of one result: each strides through the part, then they combine
/// their totals as a tree. The team is one work-item where that reads memory in order, and at most a group.
#[derive(Clone, Copy, Debug)]
struct Teams {
    members: i64,
    /// The trips that a member makes, if there are so many runs.
    min_trips: i64,
    max_trips: i64,
}

impl Teams {
    /// For so many results, which each combine so many runs.
    fn choose(scheduler: &Scheduler, nest: &Nest, results: &Expr, count: &Expr) -> Teams {
        let members = team_size(scheduler, nest, results, count);
        // Some drivers cap the trips of all of a work-item's loops together.
        let max_trips = if nest.has_loop() { MIN_TRIPS } else { scheduler.max_chain(nest, MAX_TRIPS) };
        // A few more trips take less time than another launch.
        let is_brief =
            || nest.cost() <= HEAVY_POINT && scheduler.assumptions.at_most(count, members * 4 * MIN_TRIPS);
        Teams {
            members,
            min_trips: if members == 1 || is_brief() { 4 * MIN_TRIPS } else { MIN_TRIPS },
            max_trips,
        }
    }

    /// The runs in a part.
    fn span(self, scheduler: &Scheduler, results: &Expr, count: &Expr) -> Expr {
        let Teams { members, min_trips, max_trips } = self;
        let to_fill = Expr::from(i64::from(scheduler.capabilities.compute_units) * ITEMS_PER_UNIT / members)
            .div_floor(results);
        let parts = to_fill
            .at_most(count.div_floor(members * min_trips))
            .at_least(count.div_ceil(members * max_trips));
        // An even span repeats the count, which over many passes would grow exponentially.
        let even = count.complexity() < 100;
        if even { count.div_ceil(parts).div_ceil(members) * members } else { (members * max_trips).into() }
    }
}

/// Whether a team can combine the totals of a run of neighbouring results.
pub(super) fn has_room_for_runs(scheduler: &Scheduler, nest: &Nest) -> bool {
    nest.accumulated().count() * RUN as usize <= max_reductions(scheduler.capabilities)
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    let along_rows = nest.reduced.last() == Some(&true);
    let item = Item::new(scheduler, nest, along_rows || has_room_for_runs(scheduler, nest));
    let [results, count] =
        [nest.kept(&item.domain), nest.folded(&item.domain)].map(|shape| shape.iter().product());
    let teams = scheduler.adopt("a reduction", Teams::choose(scheduler, nest, &results, &count));
    let (members, span) = (teams.members, teams.span(scheduler, &results, &count));
    let split = scheduler.split(nest, count.div_ceil(&span), !along_rows || members == 1);
    launch_teams(scheduler, (&item, &split, members), |emitter, b, part| {
        let totals = part.own_totals(emitter, b, [&span.div_floor(members), &count]);
        part.team.total((emitter, b), &item.nest, totals)
    });
    nest.second_pass(&split)
}

/// Launches a team for each part of each run of results. `totals` gives the team's.
pub(super) fn launch_teams(
    scheduler: &mut Scheduler,
    (item, split, members): (&Item, &Split, i64),
    totals: impl FnOnce(&mut Emitter, &mut Builder, &Part) -> Vec<Value>,
) {
    let shape = split.arrange(split.parts.clone(), item.nest.kept(&item.domain));
    Team::launch(scheduler, &shape, (members, group_size(scheduler.capabilities)), |emitter, b, team| {
        let mut kept = team.at.clone();
        let number = kept.remove(if split.parts_first { 0 } else { kept.len() - 1 });
        let part = Part { item, team, split, kept, number };
        let totals = totals(emitter, b, &part);
        part.finish(emitter, b, totals);
    });
}

/// One team's part of the results at a position.
pub(super) struct Part<'a> {
    item: &'a Item,
    pub team: &'a Team,
    split: &'a Split,
    pub kept: Vec<Expr>,
    pub number: Expr,
}

impl Part<'_> {
    /// A member combines at most `share` of the `count` runs.
    fn own_totals(&self, emitter: &mut Emitter, b: &mut Builder, [share, count]: [&Expr; 2]) -> Vec<Value> {
        let (Part { item, team, number, .. }, nest) = (self, &self.item.nest);
        let [share, count, parts] = [share, count, &self.split.parts].map(|size| emitter.index.size(b, size));
        let member = unknown(team.member);
        // Members take turns, or a stretch each if order matters. Lone work-items take turns with the other parts.
        let takes_turns = team.members == 1 && nest.commutes();
        let ([first, stop], step) = if takes_turns {
            ([0.into(), (count - number).div_ceil(&parts)], 1)
        } else if nest.commutes() {
            let [first, stop] = nth_run(number, share * team.members, &count);
            ([first + member, stop], team.members)
        } else {
            (nth_run(&(number * team.members + member), share, &count), 1)
        };
        let [first, stop] = [first, stop].map(|limit| emitter.index.value(b, &limit));
        let (stop, identities) = (b.select(team.busy, stop, first), emitter.identities(b, nest));
        let side_by_side = if nest.reduced.last() == Some(&true) { 1 } else { item.run as usize };
        b.repeat((first, stop, step as u32), &identities.repeat(side_by_side), |b, trip, totals| {
            let element = if takes_turns { unknown(trip) * &parts + number } else { unknown(trip) };
            let folded = emitter.index.unflatten(b, &element, &nest.folded(&item.domain));
            let values = item.emit(emitter, b, &nest.position(&self.kept, &folded));
            emitter.accumulate(b, nest, totals, &values)
        })
    }

    /// The first member hands in the totals.
    fn finish(&self, emitter: &mut Emitter, b: &mut Builder, totals: Vec<Value>) {
        let nest = &self.item.nest;
        let reports = self.team.leads(b);
        b.when(reports, |b| {
            let positions = self.item.positions(&nest.position(&self.kept, &[]));
            for (position, totals) in positions.iter().zip(totals.chunks(nest.accumulated().count())) {
                emitter.finish(b, nest, self.split, (&nest.kept(position), &self.number), totals);
            }
        });
    }
}
