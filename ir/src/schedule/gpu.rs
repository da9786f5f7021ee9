//! Schedules for GPUs. Neighbouring work-items touch neighbouring memory, and no group waits for another.

use itertools::Itertools;

use super::Scheduler;
use super::emit::{Emitter, Scratch, combine};
use super::indexing::unknown;
use super::nest::{Interior, Nest};
use crate::index::Expr;
use crate::kernel::{Builder, Source, Value};
use crate::{Capabilities, Op};

/// The work-items that a GPU runs in step.
const WARP: i64 = 32;

/// The consecutive elements that one work-item takes, for 16-byte accesses.
const RUN: i64 = 4;

/// Above this cost a point hides its own memory latency, and copies of it only lengthen the code.
const MAX_RUN_COST: i64 = 400;

/// The most trips of one work-item's reduction loop, which bounds the growth of rounding errors.
const MAX_TRIPS: i64 = 256;

/// A reduction is split to fill the device only while each work-item keeps this many trips.
const MIN_TRIPS: i64 = 8;

/// The work-items that keep one compute unit busy.
const ITEMS_PER_UNIT: i64 = 2048;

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
struct Item {
    nest: Nest,
    interior: Option<Interior>,
    run: i64,
    /// The nest's domain, counted in runs.
    domain: Vec<Expr>,
}

impl Item {
    fn new(scheduler: &Scheduler, nest: &Nest, may_run: bool) -> Item {
        let assumptions = scheduler.assumptions;
        let mut domain = nest.domain.clone();
        let last = domain.last_mut().expect("a nest has an axis");
        let light = !nest.has_loop() && nest.cost() <= MAX_RUN_COST;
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

    /// Runs the points of the run at `at`, and gives one value for each reduction.
    fn emit(&self, emitter: &mut Emitter, b: &mut Builder, at: &[Expr]) -> Vec<Value> {
        let (last, outer) = at.split_last().expect("a nest has an axis");
        let positions = (0..self.run).map(|step| [outer, &[last * self.run + step]].concat()).collect_vec();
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

fn ids(b: &mut Builder) -> [Expr; 2] {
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
        _ => {
            let items: Expr = shape.iter().product();
            scheduler.launch(items.div_ceil(size), size, |emitter, b| {
                let [group, local] = ids(b);
                let (id, items) = (group * size + local, emitter.index.size(b, &items));
                let in_range = emitter.index.less(b, &id, &items);
                b.when(in_range, |b| {
                    let at = emitter.index.unflatten(b, &id, shape);
                    finish(emitter, b, at);
                });
            });
        }
    }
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
    let max_trips = if nest.has_loop() { MIN_TRIPS } else { MAX_TRIPS };
    let to_fill = Expr::from(i64::from(scheduler.capabilities.compute_units) * ITEMS_PER_UNIT / team)
        .div_floor(nest.outputs());
    let parts = to_fill.at_most(count.div_floor(team * MIN_TRIPS)).at_least(count.div_ceil(team * max_trips));
    let span = count.div_ceil(parts).div_ceil(team) * team;
    let split = scheduler.split(nest, count.div_ceil(&span), team == 1);
    let slot_shape = split.arrange(split.parts.clone(), kept_shape);
    let slots: Expr = slot_shape.iter().product();

    scheduler.launch(slots.div_ceil(size / team), size, |emitter, b| {
        let [group, local] = ids(b);
        let [slots, span, count] = [slots, span, count].map(|size| emitter.index.size(b, &size));
        let (slot, member) = (group * (size / team) + local.div_floor(team), local.modulo(team));
        // Spare teams reach the barriers too, with nothing to reduce and a valid position.
        let busy = emitter.index.less(b, &slot, &slots);
        let mut kept = emitter.index.unflatten(b, &slot.at_most(slots - 1), &slot_shape);
        let part = kept.remove(if split.parts_first { 0 } else { kept.len() - 1 });
        let first = emitter.index.value(b, &(&part * &span + &member));
        let stop = emitter.index.value(b, &count.at_most(&part * &span + span));
        let stop = b.select(busy, stop, first);
        let identities = emitter.identities(b, nest);
        let mut totals = b.repeat((first, stop, team as u32), &identities, |b, element, totals| {
            let folded = emitter.index.unflatten(b, &unknown(element), &folded_shape);
            let values = item.emit(emitter, b, &nest.position(&kept, &folded));
            combine(b, nest, totals, &values)
        });
        let [local, member] = [local, member].map(|id| emitter.index.value(b, &id));
        if team > 1 {
            totals = combine_team(b, nest, totals, (local, member), (team, size));
        }
        let leader = b.apply_int(Op::Eq, member, 0);
        let reports = b.apply(Op::And, &[busy, leader]);
        b.when(reports, |b| emitter.finish(b, nest, &split, (&kept, &part), &totals));
    });
    nest.second_pass(&split)
}

/// Gives each team's first member the totals of the whole team.
fn combine_team(
    b: &mut Builder,
    nest: &Nest,
    totals: Vec<Value>,
    (local, member): (Value, Value),
    (team, size): (i64, i64),
) -> Vec<Value> {
    let scratch = Scratch::new(b, &totals, size);
    scratch.store(b, local, &totals);
    (0..team.ilog2()).rev().map(|level| 1 << level).fold(totals, |totals, distance| {
        b.barrier();
        let active = b.apply_int(Op::Lt, member, distance);
        b.branch(active, |b, active| {
            if !active {
                return totals.clone();
            }
            let partner = b.apply_int(Op::Add, local, distance);
            let theirs = scratch.load(b, partner);
            let totals = combine(b, nest, &totals, &theirs);
            scratch.store(b, local, &totals);
            totals
        })
    })
}
