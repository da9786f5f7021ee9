//! Schedules for GPUs. Neighbouring work-items touch neighbouring memory, and no group waits for another.

use itertools::{Itertools, izip};

use super::emit::Emitter;
use super::indexing::unknown;
use super::item::{Copies, Item, RUN, all};
use super::nest::Nest;
use super::team::Team;
use super::transpose::{is_across, is_in_order};
use super::words::Words;
use super::{Scheduler, max_reductions, nth_run};
use crate::Capabilities;
use crate::index::Expr;
use crate::kernel::{Builder, Source};
use crate::stage::{MAX_SHORT_AXIS, long_axes};

/// The work-items that a GPU runs in step.
pub(super) const WARP: i64 = 32;

/// The teams for rows that would leave most of a warp idle.
pub(super) const SMALL_TEAMS: [i64; 2] = [4, 8];

/// The most trips of one work-item's reduction loop, which bounds the growth of rounding errors.
const MAX_TRIPS: i64 = 256;

/// A reduction is split to fill the device only while each work-item keeps this many trips.
const MIN_TRIPS: i64 = 8;

/// The longest code, in additions, that a work-item is given for the sake of taking several runs.
const MAX_ITEM_COST: i64 = 1600;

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

/// The group's number, and the work-item's number in it.
pub(super) fn ids(b: &mut Builder) -> [Expr; 2] {
    [Source::GroupId, Source::LocalId].map(|id| unknown(b.define(id)))
}

/// How many runs a work-item takes: enough to keep memory busy, or more if they can share their reads.
fn runs_per_item(scheduler: &Scheduler, item: &Item, shares_reads: bool) -> i64 {
    let nest = &item.nest;
    let arrays = nest.reads().map(|(array, _)| array).chain(nest.results());
    let points = item.run * item.pixels;
    let bytes =
        points * arrays.map(|array| scheduler.arrays[array].ty.dtype.bytes() as i64).fold(1, i64::max);
    let wanted = if shares_reads { (32 / bytes).clamp(4, 8) } else { (16 / bytes).clamp(1, 4) };
    let runs = 1 << wanted.min(MAX_ITEM_COST / (points * nest.cost())).max(1).ilog2();
    let to_fill = scheduler.grain(i64::from(scheduler.capabilities.compute_units) * ITEMS_PER_UNIT);
    let plenty = || scheduler.assumptions.at_most(to_fill * runs / 2, item.domain.iter().product::<Expr>());
    if runs > 1 && nest.is_light() && plenty() { runs } else { 1 }
}

fn map(scheduler: &mut Scheduler, nest: &Nest) {
    if let Some(words) = Words::new(scheduler, nest).filter(|words| !words.has_aligned_rows) {
        let pixels = long_axes(&nest.domain);
        let columns = [0.into(), pixels[pixels.len() - 1].clone()];
        return cover(
            scheduler,
            &words.runs(pixels),
            |_, _| 1,
            |emitter, b, at, _| {
                let (run, row) = at.split_last().expect("there is an axis");
                words.emit(emitter, b, (row, run), &columns);
            },
        );
    }
    let item = Item::storing(scheduler, nest);
    let shape = &item.domain[..item.domain.len() - usize::from(nest.short_axis().is_some())];
    let emit = |emitter: &mut Emitter, b: &mut Builder, mut at: Vec<Expr>, copies: Copies| {
        at.resize(item.domain.len(), 0.into());
        item.emit_copies(emitter, b, &at, copies, (None, &shape[copies.axis]));
    };
    if let Some((axis, count)) = interleaved_planes(&item, shape.len()) {
        let one_plane = [&shape[..axis], &[1.into()], &shape[axis + 1..]].concat();
        return parallel(scheduler, &one_plane, |emitter, b, at| {
            emit(emitter, b, at, Copies { axis, step: 1, count })
        });
    }
    let count = |scheduler: &Scheduler, axis| {
        runs_per_item(scheduler, &item, axis + 1 < shape.len() && item.typical().shares_reads(axis))
    };
    cover(scheduler, shape, count, emit);
}

/// A short axis, among the first `rank`, whose elements lie side by side in what is read, as a pixel's channels do
/// when they become planes. One work-item should take all of it, or else each plane would read all of the memory.
fn interleaved_planes(item: &Item, rank: usize) -> Option<(usize, i64)> {
    (0..rank - 1).find_map(|axis| {
        let count = item.domain[axis].as_constant().filter(|&count| count <= MAX_SHORT_AXIS)?;
        let is_cheap =
            item.nest.is_light() && count * item.run * item.pixels * item.nest.cost() <= MAX_ITEM_COST;
        (is_cheap && item.nest.reads().any(|(_, index)| is_in_order(index, axis))).then_some((axis, count))
    })
}

/// Launches a work-item for each index of a shape, or for as many as `count` wants along some axis.
fn cover(
    scheduler: &mut Scheduler,
    shape: &[Expr],
    count: impl FnOnce(&Scheduler, usize) -> i64,
    body: impl FnOnce(&mut Emitter, &mut Builder, Vec<Expr>, Copies),
) {
    let (size, last) = (group_size(scheduler.capabilities), shape.len() - 1);
    let (width, height) = (size.min(WARP), (size / WARP).max(1));
    // A group is a rectangle, since stencils and warps of an image read around each point.
    let is_image = last > 0
        && scheduler.assumptions.at_most(2 * height, &shape[last - 1])
        && scheduler.assumptions.at_most(2 * width, &shape[last]);
    let (copies, sides) = if is_image {
        let count = count(scheduler, last - 1);
        (Copies { axis: last - 1, step: 1, count }, vec![height * count, width])
    } else if last == 0 {
        let count = count(scheduler, 0);
        (Copies { axis: 0, step: size, count }, vec![size * count])
    } else {
        return parallel(scheduler, shape, |emitter, b, at| {
            body(emitter, b, at, Copies { axis: 0, step: 1, count: 1 })
        });
    };
    let first = shape.len() - sides.len();
    let tiles = shape[first..].iter().zip(&sides).map(|(extent, side)| extent.div_ceil(*side));
    let tiles = shape[..first].iter().cloned().chain(tiles).collect_vec();
    scheduler.launch(tiles.iter().product(), size, |emitter, b| {
        let [group, local] = ids(b);
        let mut at = emitter.index.unflatten(b, &group, &tiles);
        let places = if is_image {
            vec![local.div_floor(width) * copies.count, local.modulo(width)]
        } else {
            vec![local]
        };
        let in_range = izip!(first.., sides, places).map(|(axis, side, place)| {
            at[axis] = emitter.index.bind(b, &(&at[axis] * side + place));
            emitter.index.less(b, &at[axis], &shape[axis])
        });
        let in_range = in_range.collect();
        let in_range = all(b, in_range);
        b.when(in_range, |b| body(emitter, b, at, copies));
    });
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

/// The work-items for each of so many results, which each combine so many runs.
fn team_size(scheduler: &Scheduler, nest: &Nest, results: &Expr, count: &Expr) -> i64 {
    let (assumptions, size) = (scheduler.assumptions, group_size(scheduler.capabilities));
    let along = nest.domain.len() - 1 - usize::from(nest.short_axis().is_some());
    let walks_a_row = |index| {
        is_in_order(index, along) && (0..along).any(|axis| !nest.reduced[axis] && is_across(index, axis))
    };
    let reads_rows = nest.reduced.last() == Some(&true)
        || (nest.reduced[along] && nest.reads().any(|(_, index)| walks_a_row(index)));
    // Where there is too little to fill the device, the length of a work-item's loop matters more than its order.
    let to_fill = scheduler.grain(i64::from(scheduler.capabilities.compute_units) * ITEMS_PER_UNIT);
    let is_little = || assumptions.at_most(results, 2) || assumptions.at_most(results * count, 2 * to_fill);
    if assumptions.at_most(count, MIN_TRIPS) || !(reads_rows || is_little()) {
        return 1;
    }
    let small = SMALL_TEAMS.into_iter().find(|&team| assumptions.at_most(count, team * MIN_TRIPS));
    size.min(
        small.unwrap_or_else(|| if assumptions.at_most(count, size * MIN_TRIPS / 2) { WARP } else { size }),
    )
}

/// A team of work-items reduces one part of one result: each strides through the part, then they combine
/// their totals as a tree. The team is one work-item where that reads memory in order, and at most a group.
fn reduce(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    let size = group_size(scheduler.capabilities);
    let along_rows = nest.reduced.last() == Some(&true);
    let has_room = nest.accumulated().count() * RUN as usize <= max_reductions(scheduler.capabilities);
    let item = Item::new(scheduler, nest, along_rows || has_room);
    let (kept_shape, folded_shape) = (nest.kept(&item.domain), nest.folded(&item.domain));
    let (results, count): (Expr, Expr) = (kept_shape.iter().product(), folded_shape.iter().product());
    let team = team_size(scheduler, nest, &results, &count);
    // Some drivers cap the trips of all of a work-item's loops together.
    let max_trips = if nest.has_loop() { MIN_TRIPS } else { scheduler.max_chain(nest, MAX_TRIPS) };
    let min_trips = if team == 1 { 4 * MIN_TRIPS } else { MIN_TRIPS };
    let to_fill = Expr::from(i64::from(scheduler.capabilities.compute_units) * ITEMS_PER_UNIT / team)
        .div_floor(results);
    let parts = to_fill.at_most(count.div_floor(team * min_trips)).at_least(count.div_ceil(team * max_trips));
    // An even span repeats the count, which over many passes would grow exponentially.
    let even = count.complexity() < 100;
    let span = if even { count.div_ceil(parts).div_ceil(team) * team } else { (team * max_trips).into() };
    let split = scheduler.split(nest, count.div_ceil(&span), !along_rows || team == 1);
    let slot_shape = split.arrange(split.parts.clone(), kept_shape);

    Team::launch(scheduler, &slot_shape, (team, size), |emitter, b, team| {
        let mut kept = team.at.clone();
        let part = kept.remove(if split.parts_first { 0 } else { kept.len() - 1 });
        let [share, count, parts] =
            [&span.div_floor(team.members), &count, &split.parts].map(|size| emitter.index.size(b, size));
        let member = unknown(team.member);
        // Members take turns, or a stretch each if order matters. Lone work-items take turns with the other parts.
        let takes_turns = team.members == 1 && nest.commutes();
        let ([first, stop], step) = if takes_turns {
            ([0.into(), (count - &part).div_ceil(&parts)], 1)
        } else if nest.commutes() {
            let [first, stop] = nth_run(&part, share * team.members, &count);
            ([first + member, stop], team.members)
        } else {
            (nth_run(&(&part * team.members + member), share, &count), 1)
        };
        let [first, stop] = [first, stop].map(|limit| emitter.index.value(b, &limit));
        let (stop, identities) = (b.select(team.busy, stop, first), emitter.identities(b, nest));
        let side_by_side = if along_rows { 1 } else { item.run as usize };
        let totals =
            b.repeat((first, stop, step as u32), &identities.repeat(side_by_side), |b, trip, totals| {
                let element = if takes_turns { unknown(trip) * &parts + &part } else { unknown(trip) };
                let folded = emitter.index.unflatten(b, &element, &folded_shape);
                let values = item.emit(emitter, b, &nest.position(&kept, &folded));
                emitter.accumulate(b, nest, totals, &values)
            });
        let totals =
            team.reduce(b, totals, nest.commutes(), |b, left, right| emitter.combine(b, nest, left, right));
        let reports = team.leads(b);
        b.when(reports, |b| {
            let positions = item.positions(&nest.position(&kept, &[]));
            for (position, totals) in positions.iter().zip(totals.chunks(identities.len())) {
                emitter.finish(b, &item.nest, &split, (&nest.kept(position), &part), totals);
            }
        });
    });
    nest.second_pass(&split)
}
