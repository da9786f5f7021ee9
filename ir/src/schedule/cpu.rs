//! Schedules for CPUs. A group is a task for one thread, and its innermost loop is over lanes.
//!
//! Nothing here depends on the number of threads, so a reduction's order, and its bits, do not either.

use super::band::Band;
use super::emit::{Emitter, Scratch};
use super::indexing::unknown;
use super::nest::Nest;
use super::sweep::Sweep;
use super::{Scheduler, nth_run};
use crate::Op;
use crate::index::Expr;
use crate::kernel::{Builder, Source, Value};

/// The additions in a task: enough to be worth waking a thread for.
const TASK_WORK: i64 = 1 << 19;

/// Runs of lanes start at multiples of this, which is a whole number of vectors on every machine.
const RUN_ALIGNMENT: i64 = 64;

/// A last axis of at most this extent fills vectors so poorly that a reduction runs along the one before.
const NARROW: i64 = 8;

/// Rounding errors grow with the length of a chain of additions. A row is reduced in runs of `ROW_RUN`
/// elements, and at most `CHAIN` runs, or elements of a column, are added one after another.
pub(super) const ROW_RUN: i64 = 4096;
const CHAIN: i64 = 128;

/// The trips of a serial loop that share one test of its counter.
const UNROLLED: i64 = 4;

/// The lanes that share a reduction by a user's combiner.
const STRANDS: i64 = 64;

/// The columns that are reduced side by side; their accumulators stay in the first-level cache.
pub(super) const COLUMNS: i64 = 1024;

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    let last = nest.domain.len() - 1;
    if !nest.reduced.contains(&true) {
        map(scheduler, nest);
        return None;
    }
    let narrow = last > 0 && scheduler.assumptions.at_most(&nest.domain[last], NARROW);
    let (axis, built_in) =
        (last - usize::from(narrow), nest.combiners().all(|combiner| combiner.op.is_some()));
    // A pixel's channels are reduced side by side.
    let channels =
        nest.short_axis().filter(|_| narrow && built_in && nest.reduced[axis] && !nest.reduced[last]);
    let sweep = Sweep::new(scheduler, nest, axis, channels);
    if !nest.reduced[axis] {
        reduce_columns(scheduler, &sweep)
    } else if built_in {
        reduce_rows(scheduler, &sweep)
    } else {
        reduce_in_strands(scheduler, &sweep.nest)
    }
}

/// Launches tasks that between them run `body` at every index of `shape`, which each take about `work` additions.
pub(super) fn for_each(
    scheduler: &mut Scheduler,
    shape: &[Expr],
    work: Expr,
    body: impl FnOnce(&mut Emitter, &mut Builder, Vec<Expr>),
) {
    let units: Expr = shape.iter().product();
    let per_task = Expr::from(scheduler.grain(TASK_WORK)).div_floor(work).at_least(1);
    scheduler.launch(units.div_ceil(&per_task), 1, |emitter, b| {
        let [per_task, units] = [per_task, units].map(|size| emitter.index.size(b, &size));
        let first = unknown(b.define(Source::GroupId)) * &per_task;
        let range =
            (emitter.index.value(b, &first), emitter.index.value(b, &units.at_most(first + per_task)), 1);
        b.for_each(range, |b, unit| {
            let indices = emitter.index.unflatten(b, &unknown(unit), shape);
            body(emitter, b, indices);
        });
    });
}

/// The length of a run of lanes that is about one task's work.
fn run_length(scheduler: &Scheduler, work: impl Into<Expr>) -> Expr {
    let vectors = Expr::from(scheduler.grain(TASK_WORK) / RUN_ALIGNMENT).div_floor(work);
    vectors.at_least(1) * scheduler.grain(RUN_ALIGNMENT)
}

/// As [`for_each`], with lanes along the last axis.
pub(super) fn parallel(
    scheduler: &mut Scheduler,
    shape: &[Expr],
    work: Expr,
    body: impl FnOnce(&mut Emitter, &mut Builder, Vec<Expr>),
) {
    let ((extent, outer), length) =
        (shape.split_last().expect("the shape has an axis"), run_length(scheduler, &work));
    for_each(
        scheduler,
        &[outer, &[extent.div_ceil(&length)]].concat(),
        extent.at_most(&length) * work,
        |emitter, b, mut at| {
            let [start, end] =
                nth_run(&at[outer.len()], length, extent).map(|limit| emitter.index.value(b, &limit));
            b.for_each_lane((start, end), |b, lane| {
                at[outer.len()] = unknown(lane);
                body(emitter, b, at);
            });
        },
    );
}

/// Serial work on `range`, a run at a time. `prepare` computes in lanes what `consume` then takes one by one.
pub(super) fn prepared(
    (emitter, b): (&mut Emitter, &mut Builder),
    ([start, end], length): ([Value; 2], i64),
    prepare: impl FnOnce(&mut Emitter, &mut Builder, Value) -> Vec<Value>,
    consume: impl Fn(&mut Emitter, &mut Builder, Expr, &[Value]),
) {
    b.for_each((start, end, length as u32), |b, first| {
        let count = emitter.index.value(b, &(unknown(end) - unknown(first)).at_most(length));
        let (zero, mut kept) = (b.int(b.index_type(), 0), Vec::new());
        b.for_each_lane((zero, count), |b, slot| {
            let index = b.apply(Op::Add, &[first, slot]);
            for value in prepare(emitter, b, index) {
                let scratch = b.as_constant(value).is_none().then(|| Scratch::new(b, &[value], length));
                scratch.iter().for_each(|scratch| scratch.store(b, slot, &[value]));
                kept.push((value, scratch));
            }
        });
        let whole = b.apply_int(Op::And, count, -UNROLLED);
        for (start, end, copies) in [(zero, whole, UNROLLED), (whole, count, 1)] {
            b.for_each((start, end, copies as u32), |b, slot| {
                for copy in 0..copies {
                    let load = |(constant, scratch): &(Value, Option<Scratch>)| {
                        scratch.as_ref().map_or(*constant, |scratch| scratch.load_past(b, slot, copy)[0])
                    };
                    let values: Vec<Value> = kept.iter().map(load).collect();
                    consume(emitter, b, unknown(first) + unknown(slot) + copy, &values);
                }
            });
        }
    });
}

fn map(scheduler: &mut Scheduler, nest: &Nest) {
    let sweep = Sweep::storing(scheduler, nest);
    let work = nest.work() * sweep.copies();
    let length = run_length(scheduler, work);
    if let Some(band) = Band::new(scheduler, nest, sweep.axis) {
        return band.schedule(scheduler, &sweep, length);
    }
    let shape = [&nest.domain[..sweep.axis], &[sweep.extent().div_ceil(&length)]].concat();
    for_each(scheduler, &shape, sweep.extent().at_most(&length) * work, |emitter, b, mut row| {
        let range = nth_run(&row[sweep.axis], length, sweep.extent());
        row.resize(nest.domain.len(), 0.into());
        sweep.fold((emitter, b), &row, range);
    });
}

/// The lanes lie along a reduced axis, and are folded.
fn reduce_rows(scheduler: &mut Scheduler, sweep: &Sweep) -> Option<Nest> {
    let nest = &sweep.nest;
    let length = scheduler.grain(ROW_RUN);
    let run_shape = [sweep.others(true), vec![sweep.extent().div_ceil(length)]].concat();
    let runs: Expr = run_shape.iter().product();
    let per_part = scheduler.grain((TASK_WORK / ROW_RUN / nest.work()).clamp(8, CHAIN));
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
    let nest = &sweep.nest;
    let row_shape = sweep.others(true);
    let rows: Expr = row_shape.iter().product();
    let bytes: usize = nest.accumulated().map(|array| scheduler.arrays[array].ty.dtype.bytes()).sum();
    // Longer runs of a row suit the hardware's prefetcher, as long as the accumulators leave room in the cache.
    let is_light = bytes <= 4 && nest.is_light() && !scheduler.assumptions.at_most(&rows, 2 * CHAIN);
    let (chain, columns) =
        (scheduler.max_chain(nest, CHAIN), scheduler.grain(if is_light { 4 * COLUMNS } else { COLUMNS }));
    let split = scheduler.split(nest, rows.div_ceil(chain), true);
    let shape =
        [vec![split.parts.clone()], sweep.others(false), vec![sweep.extent().div_ceil(columns)]].concat();
    let work = rows.at_most(chain) * sweep.extent().at_most(columns) * nest.work();
    for_each(scheduler, &shape, work, |emitter, b, indices| {
        let [part, kept @ .., run] = &indices[..] else { unreachable!("the shape has both ends") };
        let range = nth_run(run, columns, sweep.extent());
        let [start, end] = range.each_ref().map(|limit| emitter.index.value(b, limit));
        let identities = emitter.identities(b, nest);
        let accumulators = Scratch::new(b, &identities, columns);
        let slot = |b: &mut Builder, lane| b.apply(Op::Sub, &[lane, start]);
        b.for_each_lane((start, end), |b, lane| {
            let slot = slot(b, lane);
            accumulators.store(b, slot, &identities);
        });
        let rows = emitter.index.size(b, &rows);
        let [first, stop] = nth_run(part, chain, &rows).map(|limit| emitter.index.value(b, &limit));
        b.for_each((first, stop, 1), |b, row| {
            let folded = emitter.index.unflatten(b, &unknown(row), &row_shape);
            sweep.run(
                (emitter, b),
                &sweep.position(kept, &folded, 0.into()),
                range,
                |emitter, b, lane, values| {
                    let slot = slot(b, lane);
                    let totals = accumulators.load(b, slot);
                    let totals = emitter.accumulate(b, nest, &totals, &values);
                    accumulators.store(b, slot, &totals);
                    Vec::new()
                },
            );
        });
        b.for_each_lane((start, end), |b, lane| {
            let slot = slot(b, lane);
            let totals = accumulators.load(b, slot);
            emitter.finish(
                b,
                nest,
                &split,
                (&nest.kept(&sweep.position(kept, &[], unknown(lane))), part),
                &totals,
            );
        });
    });
    nest.second_pass(&split)
}
