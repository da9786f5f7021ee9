//! Lanes fold along rows, or rows are added into a row of accumulators.

use crate::Op;
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::common::cpu::{COLUMNS, ROW_RUN, TILED, for_each};
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::common::sweep::Sweep;
use crate::schedule::{Scheduler, nth_run};

/// A last axis of at most this extent fills vectors so poorly that a reduction runs along the one before.
pub(super) const NARROW: i64 = 8;

/// A chain of rows this short stays in the first-level cache.
const FEW_COLUMNS: i64 = 64;

/// At most this many runs, or elements of a column, are added one after another.
const CHAIN: i64 = 128;

/// The additions in a part of a long reduction. It decides the order, so it cannot depend on the threads.
const PART_WORK: i64 = 1 << 17;

/// With this many runs in all, the longest parts are still enough for the threads, and leave the fewest results.
const MANY_RUNS: i64 = 1 << 15;

/// The lanes that share a reduction by a user's combiner.
const STRANDS: i64 = 64;

#[derive(Clone, Copy, Debug)]
struct Lanes {
    method: Method,
    axis: usize,
    /// The extent of a last axis whose elements each lane reduces side by side, as a pixel's channels.
    channels: Option<i64>,
}

#[derive(Clone, Copy, Debug)]
enum Method {
    FewColumns,
    Columns,
    Rows,
    Strands,
}

impl Lanes {
    fn choose(scheduler: &Scheduler, nest: &Nest) -> Lanes {
        let last = nest.domain.len() - 1;
        let is_within = |extent: i64| scheduler.assumptions.at_most(&nest.domain[last], extent);
        let (narrow, built_in) =
            (last > 0 && is_within(NARROW), nest.combiners().all(|combiner| combiner.op.is_some()));
        let axis = last - usize::from(narrow);
        let has_few_columns = !nest.reduced[last] && !narrow && is_within(scheduler.grain(FEW_COLUMNS));
        // Lanes cannot share a chain.
        let method = if has_few_columns || (nest.is_chained() && nest.reduced[axis]) {
            Method::FewColumns
        } else if !nest.reduced[axis] {
            Method::Columns
        } else if built_in {
            Method::Rows
        } else {
            Method::Strands
        };
        Lanes {
            method,
            axis,
            channels: nest.short_axis().filter(|_| narrow && built_in && !nest.reduced[last]),
        }
    }
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    let Lanes { method, axis, channels } = scheduler.adopt("a reduction", Lanes::choose(scheduler, nest));
    let sweep = Sweep::new(scheduler, nest, axis, channels);
    match method {
        Method::FewColumns => super::chains::schedule(scheduler, &sweep.nest, CHAIN),
        Method::Columns => reduce_columns(scheduler, &sweep),
        Method::Rows => reduce_rows(scheduler, &sweep),
        Method::Strands => reduce_in_strands(scheduler, &sweep.nest),
    }
}

/// The lanes lie along a reduced axis, and are folded.
fn reduce_rows(scheduler: &mut Scheduler, sweep: &Sweep) -> Option<Nest> {
    let nest = &sweep.nest;
    let length = scheduler.grain(ROW_RUN);
    let run_shape = [sweep.others(true), vec![sweep.extent().div_ceil(length)]].concat();
    let runs: Expr = run_shape.iter().product();
    let has_many = scheduler.assumptions.at_most(MANY_RUNS, nest.outputs() * &runs);
    let per_part =
        scheduler.grain(if has_many { CHAIN } else { (PART_WORK / ROW_RUN / nest.work()).clamp(2, CHAIN) });
    let split = scheduler.split(nest, runs.div_ceil(per_part), false);
    let shape = split.arrange(split.parts.clone(), sweep.others(false));
    let work = runs.at_most(per_part) * sweep.extent().at_most(length) * nest.work() * sweep.copies();
    for_each(scheduler, &shape, work, |emitter, b, mut kept| {
        let part = kept.pop().expect("the last index is the part");
        let runs = emitter.index.size(b, &runs);
        let [first, stop] = nth_run(&part, per_part, &runs).map(|limit| emitter.index.value(b, &limit));
        let identities = emitter.identities(b, nest);
        let totals =
            b.repeat((first, stop, 1), &identities.repeat(sweep.copies() as usize), |b, run, totals| {
                let mut folded = emitter.index.unflatten(b, &unknown(run), &run_shape);
                let range =
                    nth_run(&folded.pop().expect("the last index is the run"), length, sweep.extent());
                let values = sweep.fold((emitter, b), &sweep.position(&kept, &folded, 0.into()), range);
                emitter.combine(b, nest, totals, &values)
            });
        let positions = sweep.points(&nest.position(&kept, &[]), &0.into());
        for (position, totals) in positions.iter().zip(totals.chunks(identities.len())) {
            emitter.finish(b, nest, &split, (&nest.kept(position), &part), totals);
        }
    });
    nest.second_pass(&split)
}

/// Lanes cannot fold by a user's combiner, so each reduces a strand of the elements, and the strands are then
/// combined in order. A strand is every so-manyth element if order is of no account, and otherwise a stretch.
fn reduce_in_strands(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    let long = scheduler
        .assumptions
        .at_most(STRANDS * STRANDS / 2, nest.folded(&nest.domain).iter().product::<Expr>());
    let strands = scheduler.grain(if long { STRANDS } else { STRANDS / 4 });
    let folded_shape = nest.folded(&nest.domain);
    let (count, span): (Expr, i64) = (folded_shape.iter().product(), strands * scheduler.grain(CHAIN));
    let split = scheduler.split(nest, count.div_ceil(span), false);
    let shape = split.arrange(split.parts.clone(), nest.kept(&nest.domain));
    for_each(scheduler, &shape, count.at_most(span) * nest.work(), |emitter, b, mut kept| {
        let (part, count) = (kept.pop().expect("the last index is the part"), emitter.index.size(b, &count));
        let [start, end] = nth_run(&part, span, &count).map(|limit| emitter.index.bind(b, &limit));
        let length = emitter.index.bind(b, &(&end - &start).div_floor(strands));
        let [zero, all, trips, rest, end] =
            [0.into(), strands.into(), length.clone(), &start + &length * strands, end]
                .map(|limit| emitter.index.value(b, &limit));
        let add = |emitter: &mut Emitter, b: &mut Builder, totals: &[Value], element: Expr| {
            let folded = emitter.index.unflatten(b, &element, &folded_shape);
            let values = emitter.point(b, nest, &nest.position(&kept, &folded));
            emitter.combine(b, nest, totals, &values)
        };
        let identities = emitter.identities(b, nest);
        let subtotals = Scratch::new(b, &identities, strands);
        b.for_each_lane((zero, all), |b, strand| {
            let totals = b.repeat((zero, trips, 1), &identities, |b, trip, totals| {
                let (strand, trip) = (unknown(strand), unknown(trip));
                add(
                    emitter,
                    b,
                    totals,
                    &start + if nest.commutes() { trip * strands + strand } else { strand * &length + trip },
                )
            });
            subtotals.store(b, strand, &totals);
        });
        let totals = b.repeat((zero, all, 1), &identities, |b, strand, totals| {
            let values = subtotals.load(b, strand);
            emitter.combine(b, nest, totals, &values)
        });
        let totals =
            b.repeat((rest, end, 1), &totals, |b, element, totals| add(emitter, b, totals, unknown(element)));
        emitter.finish(b, nest, &split, (&kept, &part), &totals);
    });
    nest.second_pass(&split)
}

/// The lanes lie along a kept axis. Rows are added into a row of accumulators, so memory is read in order.
fn reduce_columns(scheduler: &mut Scheduler, sweep: &Sweep) -> Option<Nest> {
    let (nest, row_shape, copies) = (&sweep.nest, sweep.others(true), sweep.copies());
    let rows: Expr = row_shape.iter().product();
    let bytes = scheduler.accumulated_bytes(nest);
    // Longer runs of a row suit the hardware's prefetcher, as long as the accumulators leave room in the cache.
    let is_light = bytes <= 4 && nest.is_light() && !scheduler.assumptions.at_most(&rows, 2 * CHAIN);
    let columns = (scheduler.grain(if is_light { 4 * COLUMNS } else { COLUMNS })
        / (copies as u64).next_power_of_two() as i64)
        .max(1);
    let chain = scheduler.max_chain(nest, CHAIN);
    let split = scheduler.split(nest, rows.div_ceil(chain), true);
    let shape =
        [vec![split.parts.clone()], sweep.others(false), vec![sweep.extent().div_ceil(columns)]].concat();
    let work = rows.at_most(chain) * sweep.extent().at_most(columns) * nest.work() * copies;
    for_each(scheduler, &shape, work, |emitter, b, indices| {
        let [part, kept @ .., run] = &indices[..] else { unreachable!("the shape has both ends") };
        let range = nth_run(run, columns, sweep.extent());
        let [start, end] = range.each_ref().map(|limit| emitter.index.value(b, limit));
        let identities = emitter.identities(b, nest).repeat(copies as usize);
        b.hints = TILED;
        let accumulators = Scratch::new(b, &identities, columns);
        let slot = |b: &mut Builder, lane| b.apply(Op::Sub, &[lane, start]);
        b.for_each_lane((start, end), |b, lane| {
            let slot = slot(b, lane);
            accumulators.store(b, slot, &identities);
        });
        let add = |emitter: &mut Emitter, b: &mut Builder, lane, values: Vec<Value>| {
            let slot = slot(b, lane);
            let totals = accumulators.load(b, slot);
            let totals = emitter.accumulate(b, nest, &totals, &values);
            accumulators.store(b, slot, &totals);
            Vec::new()
        };
        let rows = emitter.index.size(b, &rows);
        let [first, stop] = nth_run(part, chain, &rows).map(|limit| emitter.index.value(b, &limit));
        b.for_each((first, stop, 1), |b, row| {
            let folded = emitter.index.unflatten(b, &unknown(row), &row_shape);
            sweep.run((emitter, b), &sweep.position(kept, &folded, 0.into()), range, add);
        });
        b.for_each_lane((start, end), |b, lane| {
            let slot = slot(b, lane);
            let totals = accumulators.load(b, slot);
            let positions = sweep.points(&sweep.position(kept, &[], 0.into()), &unknown(lane));
            for (position, totals) in positions.iter().zip(totals.chunks(totals.len() / positions.len())) {
                emitter.finish(b, nest, &split, (&nest.kept(position), part), totals);
            }
        });
    });
    nest.second_pass(&split)
}
