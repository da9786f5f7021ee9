//! Schedules for GPUs. Neighbouring work-items touch neighbouring memory, and no group waits for another.

use itertools::Itertools;

use super::emit::Emitter;
use super::indexing::unknown;
use super::nest::{Interior, Nest};
use super::team::Team;
use super::{Scheduler, nth_run};
use crate::index::Expr;
use crate::kernel::{Builder, Source, Value};
use crate::{Capabilities, Op};

/// The work-items that a GPU runs in step.
pub(super) const WARP: i64 = 32;

/// The consecutive elements that one work-item takes, for 16-byte accesses.
const RUN: i64 = 4;

/// The most trips of one work-item's reduction loop, which bounds the growth of rounding errors.
const MAX_TRIPS: i64 = 256;

/// A reduction is split to fill the device only while each work-item keeps this many trips.
const MIN_TRIPS: i64 = 8;

/// The work-items that keep one compute unit busy.
pub(super) const ITEMS_PER_UNIT: i64 = 2048;

pub(super) fn group_size(capabilities: &Capabilities) -> i64 {
    1 << capabilities.max_group_size.min(256).ilog2()
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    if nest.reduced.contains(&true) {
        reduce(scheduler, nest)
    } else {
        map(scheduler, nest);
        None
    }
}

/// What a work-item does at a time: a run of points along the last axis.
pub(super) struct Item {
    pub nest: Nest,
    interior: Option<Interior>,
    pub run: i64,
    /// The nest's domain, counted in runs.
    pub domain: Vec<Expr>,
}

impl Item {
    pub fn new(scheduler: &Scheduler, nest: &Nest, may_run: bool) -> Item {
        let assumptions = scheduler.assumptions;
        let mut domain = nest.domain.clone();
        let last = domain.last_mut().expect("a nest has an axis");
        let light = nest.is_light();
        let run = match nest.short_axis() {
            Some(extent) if may_run => extent,
            _ if may_run && light && assumptions.divides(RUN, last) => RUN,
            _ => 1,
        };
        *last = last.div_floor(run);
        let prepare = |nest: Nest| {
            let nest = nest.with_cheap_edges(assumptions);
            if run == RUN { nest.with_multiples(RUN, assumptions) } else { nest }
        };
        let interior = nest
            .interior(|_| light)
            .map(|Interior { nest, conditions }| Interior { nest: prepare(nest), conditions });
        Item { nest: prepare(nest.clone()), interior, run, domain }
    }

    /// The points of the run at `at`.
    pub fn positions(&self, at: &[Expr]) -> Vec<Vec<Expr>> {
        let (last, outer) = at.split_last().expect("a nest has an axis");
        (0..self.run).map(|step| [outer, &[last * self.run + step]].concat()).collect()
    }

    /// Runs the points of the run at `at`, and gives all their values in order.
    pub fn emit(&self, emitter: &mut Emitter, b: &mut Builder, at: &[Expr]) -> Vec<Value> {
        let positions = self.positions(at);
        let Some(interior) = &self.interior else { return emitter.points(b, &self.nest, &positions) };
        let tests = positions.iter().cartesian_product(&interior.conditions);
        let tests = tests
            .map(|(position, (index, extent))| emitter.index.inside(b, &index.at(position), extent))
            .collect_vec();
        let inside = all(b, tests);
        b.branch(inside, |b, inside| {
            emitter.points(b, if inside { &interior.nest } else { &self.nest }, &positions)
        })
    }
}

fn all(b: &mut Builder, conditions: Vec<Value>) -> Value {
    let always = b.constant(true);
    conditions.into_iter().unique().fold(always, |all, condition| b.apply(Op::And, &[all, condition]))
}

/// The group's number, and the work-item's number in it.
pub(super) fn ids(b: &mut Builder) -> [Expr; 2] {
    [Source::GroupId, Source::LocalId].map(|id| unknown(b.define(id)))
}

fn map(scheduler: &mut Scheduler, nest: &Nest) {
    let item = Item::new(scheduler, nest, true);
    let size = group_size(scheduler.capabilities);
    let (width, height) = (size.min(WARP), (size / WARP).max(1));
    let shape = &item.domain[..item.domain.len() - usize::from(nest.short_axis().is_some())];
    let finish = |emitter: &mut Emitter, b: &mut Builder, mut at: Vec<Expr>| {
        at.resize(item.domain.len(), 0.into());
        item.emit(emitter, b, &at);
    };
    match shape {
        // A group is a rectangle, since stencils and warps of an image read around each point.
        [outer @ .., rows, columns]
            if scheduler.assumptions.at_most(2 * height, rows)
                && scheduler.assumptions.at_most(2 * width, columns) =>
        {
            let tiles = [outer, &[rows.div_ceil(height), columns.div_ceil(width)]].concat();
            scheduler.launch(tiles.iter().product(), size, |emitter, b| {
                let [group, local] = ids(b);
                let mut at = emitter.index.unflatten(b, &group, &tiles);
                let within = [(height, local.div_floor(width), rows), (width, local.modulo(width), columns)];
                let in_range =
                    at[outer.len()..].iter_mut().zip(within).map(|(index, (side, offset, extent))| {
                        *index = emitter.index.bind(b, &(&*index * side + offset));
                        emitter.index.less(b, index, extent)
                    });
                let in_range = in_range.collect();
                let in_range = all(b, in_range);
                b.when(in_range, |b| finish(emitter, b, at));
            });
        }
        _ => parallel(scheduler, shape, finish),
    }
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

/// A team of work-items reduces one part of one result: each strides through the part, then they combine
/// their totals as a tree. The team is one work-item where that reads memory in order, and at most a group.
fn reduce(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    let (assumptions, size) = (scheduler.assumptions, group_size(scheduler.capabilities));
    let along_rows = nest.reduced.last() == Some(&true);
    let item = Item::new(scheduler, nest, along_rows);
    let (kept_shape, folded_shape) = (nest.kept(&item.domain), nest.folded(&item.domain));
    let count: Expr = folded_shape.iter().product();
    let team = if !along_rows || assumptions.at_most(&count, MIN_TRIPS) {
        1
    } else if assumptions.at_most(&count, size * MIN_TRIPS / 2) {
        size.min(WARP)
    } else {
        size
    };
    // Some drivers cap the trips of all of a work-item's loops together.
    let max_trips = if nest.has_loop() { MIN_TRIPS } else { scheduler.chain(nest, MAX_TRIPS) };
    let to_fill = Expr::from(i64::from(scheduler.capabilities.compute_units) * ITEMS_PER_UNIT / team)
        .div_floor(nest.outputs());
    let parts = to_fill.at_most(count.div_floor(team * MIN_TRIPS)).at_least(count.div_ceil(team * max_trips));
    // An even span repeats the count, which over many passes would grow exponentially.
    let even = count.complexity() < 100;
    let span = if even { count.div_ceil(parts).div_ceil(team) * team } else { (team * max_trips).into() };
    let split = scheduler.split(nest, count.div_ceil(&span), team == 1);
    let slot_shape = split.arrange(split.parts.clone(), kept_shape);

    Team::launch(scheduler, &slot_shape, (team, size), |emitter, b, team| {
        let mut kept = team.at.clone();
        let part = kept.remove(if split.parts_first { 0 } else { kept.len() - 1 });
        let [share, count] = [span.div_floor(team.members), count].map(|size| emitter.index.size(b, &size));
        let member = unknown(team.member);
        // Members take turns, or a stretch each if order matters.
        let ([first, stop], step) = if nest.commutes() {
            let [first, stop] = nth_run(&part, share * team.members, &count);
            ([first + member, stop], team.members)
        } else {
            (nth_run(&(&part * team.members + member), share, &count), 1)
        };
        let [first, stop] = [first, stop].map(|limit| emitter.index.value(b, &limit));
        let (stop, identities) = (b.select(team.busy, stop, first), emitter.identities(b, nest));
        let totals = b.repeat((first, stop, step as u32), &identities, |b, element, totals| {
            let folded = emitter.index.unflatten(b, &unknown(element), &folded_shape);
            let values = item.emit(emitter, b, &nest.position(&kept, &folded));
            emitter.combine(b, nest, totals, &values)
        });
        let totals =
            team.reduce(b, totals, nest.commutes(), |b, left, right| emitter.combine(b, nest, left, right));
        let leader = b.apply_int(Op::Eq, team.member, 0);
        let reports = b.apply(Op::And, &[team.busy, leader]);
        b.when(reports, |b| emitter.finish(b, nest, &split, (&kept, &part), &totals));
    });
    nest.second_pass(&split)
}
