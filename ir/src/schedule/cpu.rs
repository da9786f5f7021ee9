//! Schedules for CPUs. A group is a task for one thread, and its innermost loop is over lanes.
//!
//! Nothing here depends on the number of threads, so a reduction's order, and its bits, do not either.

use itertools::Itertools;

use super::emit::{Emitter, Scratch};
use super::indexing::unknown;
use super::nest::{Interior, Nest};
use super::{Scheduler, nth_run};
use crate::Op;
use crate::index::{Expr, Var};
use crate::kernel::{Builder, Source, Value};

/// The additions in a task: enough to be worth waking a thread for.
const TASK_WORK: i64 = 1 << 19;

/// Runs of lanes start at multiples of this, which is a whole number of vectors on every machine.
const RUN_ALIGNMENT: i64 = 64;

/// A border up to this wide is not worth vector code.
const THIN_BORDER: i64 = 16;

/// A last axis of at most this extent fills vectors so poorly that a reduction runs along the one before.
const NARROW: i64 = 8;

/// Rounding errors grow with the length of a chain of additions. A row is reduced in runs of `ROW_RUN`
/// elements, and at most `CHAIN` runs, or elements of a column, are added one after another.
const ROW_RUN: i64 = 2048;
const CHAIN: i64 = 128;

/// The lanes that share a reduction by a user's combiner.
const STRANDS: i64 = 16;

/// The columns that are reduced side by side; their accumulators stay in the first-level cache.
pub(super) const COLUMNS: i64 = 1024;

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    let last = nest.domain.len() - 1;
    if !nest.reduced.contains(&true) {
        map(scheduler, nest);
        return None;
    }
    let narrow = last > 0 && scheduler.assumptions.at_most(&nest.domain[last], NARROW);
    let sweep = Sweep::new(scheduler, nest, last - usize::from(narrow), None);
    if !nest.reduced[sweep.axis] {
        reduce_columns(scheduler, &sweep)
    } else if nest.combiners().all(|combiner| combiner.op.is_some()) {
        reduce_rows(scheduler, &sweep)
    } else {
        reduce_in_strands(scheduler, &sweep.nest)
    }
}

/// A nest's loop over lanes along one axis, with the interior split from the borders.
struct Sweep {
    nest: Nest,
    interior: Option<Interior>,
    axis: usize,
    /// The extent of the last axis, if that is unrolled.
    unrolled: Option<i64>,
    /// Whether only a few lanes at each end of a row are outside the interior.
    thin_border: bool,
}

impl Sweep {
    fn new(scheduler: &Scheduler, nest: &Nest, axis: usize, unrolled: Option<i64>) -> Sweep {
        let along =
            |index: &Expr| index.as_affine(Var::Axis(axis as u32)).is_some_and(|(slope, _)| slope != 0);
        let cheapen = |nest: Nest| nest.with_cheap_edges(scheduler.assumptions);
        let interior = nest
            .interior(along)
            .map(|Interior { nest, conditions }| Interior { nest: cheapen(nest), conditions });
        let near = |(index, extent): &(Expr, Expr)| {
            scheduler.assumptions.within(index, &nest.domain, -THIN_BORDER, extent + THIN_BORDER)
        };
        let thin_border = interior.iter().flat_map(|interior| &interior.conditions).all(near);
        Sweep { nest: cheapen(nest.clone()), interior, axis, unrolled, thin_border }
    }

    fn extent(&self) -> &Expr {
        &self.nest.domain[self.axis]
    }

    /// The extents of the other axes that are reduced, or of those that are not.
    fn others(&self, reduced: bool) -> Vec<Expr> {
        let axes = self.nest.reduced.iter().positions(|&is| is == reduced).filter(|&axis| axis != self.axis);
        axes.map(|axis| self.nest.domain[axis].clone()).collect()
    }

    /// The full position, from the lane's and those along [`Sweep::others`].
    fn position(&self, kept: &[Expr], folded: &[Expr], lane: Expr) -> Vec<Expr> {
        let reduced = self.nest.reduced[self.axis];
        let place = self.nest.reduced[..self.axis].iter().filter(|&&is| is == reduced).count();
        let mut parts = [kept.to_vec(), folded.to_vec()];
        parts[usize::from(reduced)].insert(place, lane);
        self.nest.position(&parts[0], &parts[1])
    }

    fn copies(&self, row: &[Expr], lane: &Expr) -> Vec<Vec<Expr>> {
        let mut position = row.to_vec();
        position[self.axis] = lane.clone();
        let Some(extent) = self.unrolled else { return vec![position] };
        (0..extent).map(|last| [&position[..row.len() - 1], &[last.into()]].concat()).collect()
    }

    /// The part of `start..end` in which the interior's conditions hold.
    fn interior_range(&self, interior: &Interior, row: &[Expr], [start, end]: &[Expr; 2]) -> [Expr; 2] {
        let (mut firsts, mut stops) = (Vec::new(), Vec::new());
        for (position, (index, extent)) in
            self.copies(row, &0.into()).iter().cartesian_product(&interior.conditions)
        {
            let (slope, rest) = index.as_affine(Var::Axis(self.axis as u32)).expect("eligible");
            let rest = rest.at(position);
            let rest = if slope > 0 { rest } else { extent - 1 - rest };
            stops.push((extent - &rest).div_ceil(slope.abs()));
            firsts.push((-rest).div_ceil(slope.abs()));
        }
        // Sorting puts limits that differ by a constant side by side, where they simplify.
        let tightest = |limits: Vec<Expr>, tighter: fn(&Expr, Expr) -> Expr| {
            let sorted = limits.into_iter().sorted_by(|a, b| a.terms().cmp(b.terms()));
            let distinct =
                sorted.coalesce(|a, b| if a.terms() == b.terms() { Ok(tighter(&a, b)) } else { Err((a, b)) });
            distinct.reduce(|a, b| tighter(&a, b)).expect("there is a condition")
        };
        let first = start.at_least(tightest(firsts, Expr::at_least)).at_most(end);
        [first, end.at_most(tightest(stops, Expr::at_most))]
    }

    /// Runs the lanes in `range` of the row through `row`. `sink` takes each lane's values for the reductions,
    /// and gives those that the loop is to fold.
    fn run(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        row: &[Expr],
        range: [Expr; 2],
        sink: impl Fn(&mut Emitter, &mut Builder, Value, Vec<Value>) -> Vec<Value>,
    ) -> Vec<Value> {
        let [start, end] = range.each_ref().map(|limit| emitter.index.value(b, limit));
        let inner = self.interior.as_ref().map(|interior| {
            let limits = self.interior_range(interior, row, &[unknown(start), unknown(end)]);
            (&interior.nest, limits.map(|limit| emitter.index.value(b, &limit)))
        });
        let lanes = |emitter: &mut Emitter, b: &mut Builder, nest: &Nest, range, rare| {
            b.lanes(range, rare, |b, lane| {
                let values = emitter.points(b, nest, &self.copies(row, &unknown(lane)));
                nest.combiners()
                    .filter_map(|combiner| combiner.op)
                    .zip(sink(emitter, b, lane, values))
                    .collect()
            })
        };
        let Some((interior, [first, stop])) = inner else {
            return lanes(emitter, b, &self.nest, (start, end), false);
        };
        let stop = b.apply(Op::Max, &[first, stop]);
        let totals = lanes(emitter, b, interior, (first, stop), false);
        // Both borders share one copy of the code.
        let sides = (b.constant(0i32), b.constant(2i32), 1);
        b.repeat(sides, &totals, |b, side, totals| {
            let left = b.apply_int(Op::Eq, side, 0);
            let border = (b.select(left, start, stop), b.select(left, first, end));
            let values = lanes(emitter, b, &self.nest, border, self.thin_border);
            emitter.combine(b, &self.nest, totals, &values)
        })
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

fn map(scheduler: &mut Scheduler, nest: &Nest) {
    let unrolled = nest.short_axis();
    let sweep =
        Sweep::new(scheduler, nest, nest.domain.len() - 1 - usize::from(unrolled.is_some()), unrolled);
    let work = nest.work() * unrolled.unwrap_or(1);
    let length = run_length(scheduler, work);
    let shape = [&nest.domain[..sweep.axis], &[sweep.extent().div_ceil(&length)]].concat();
    for_each(scheduler, &shape, sweep.extent().at_most(&length) * work, |emitter, b, mut row| {
        let range = nth_run(&row[sweep.axis], length, sweep.extent());
        row.resize(nest.domain.len(), 0.into());
        sweep.run((emitter, b), &row, range, |_, _, _, _| Vec::new());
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
    let work = runs.at_most(per_part) * sweep.extent().at_most(length) * nest.work();
    for_each(scheduler, &shape, work, |emitter, b, mut kept| {
        let part = kept.pop().expect("the last index is the part");
        let runs = emitter.index.size(b, &runs);
        let [first, stop] = nth_run(&part, per_part, &runs).map(|limit| emitter.index.value(b, &limit));
        let identities = emitter.identities(b, nest);
        let totals = b.repeat((first, stop, 1), &identities, |b, run, totals| {
            let mut folded = emitter.index.unflatten(b, &unknown(run), &run_shape);
            let range = nth_run(&folded.pop().expect("the last index is the run"), length, sweep.extent());
            let values = sweep.run(
                (emitter, b),
                &sweep.position(&kept, &folded, 0.into()),
                range,
                |_, _, _, values| values,
            );
            emitter.combine(b, nest, totals, &values)
        });
        emitter.finish(b, nest, &split, (&kept, &part), &totals);
    });
    nest.second_pass(&split)
}

/// Lanes cannot fold by a user's combiner, so each reduces a strand of the elements, and the strands are then
/// combined in order. A strand is every so-manyth element if order is of no account, and otherwise a stretch.
fn reduce_in_strands(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    let folded_shape = nest.folded(&nest.domain);
    let (count, span): (Expr, i64) = (folded_shape.iter().product(), STRANDS * scheduler.grain(CHAIN));
    let split = scheduler.split(nest, count.div_ceil(span), false);
    let shape = split.arrange(split.parts.clone(), nest.kept(&nest.domain));
    for_each(scheduler, &shape, count.at_most(span) * nest.work(), |emitter, b, mut kept| {
        let (part, count) = (kept.pop().expect("the last index is the part"), emitter.index.size(b, &count));
        let [start, end] = nth_run(&part, span, &count).map(|limit| emitter.index.bind(b, &limit));
        let length = emitter.index.bind(b, &(&end - &start).div_floor(STRANDS));
        let [zero, strands, trips, rest, end] =
            [0.into(), STRANDS.into(), length.clone(), &start + &length * STRANDS, end]
                .map(|limit| emitter.index.value(b, &limit));
        let add = |emitter: &mut Emitter, b: &mut Builder, totals: &[Value], element: Expr| {
            let folded = emitter.index.unflatten(b, &element, &folded_shape);
            let values = emitter.point(b, nest, &nest.position(&kept, &folded));
            emitter.combine(b, nest, totals, &values)
        };
        let identities = emitter.identities(b, nest);
        let subtotals = Scratch::new(b, &identities, STRANDS);
        b.for_each_lane((zero, strands), |b, strand| {
            let totals = b.repeat((zero, trips, 1), &identities, |b, trip, totals| {
                let (strand, trip) = (unknown(strand), unknown(trip));
                add(
                    emitter,
                    b,
                    totals,
                    &start + if nest.commutes() { trip * STRANDS + strand } else { strand * &length + trip },
                )
            });
            subtotals.store(b, strand, &totals);
        });
        let totals = b.repeat((zero, strands, 1), &identities, |b, strand, totals| {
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
    let (chain, columns) = (scheduler.chain(nest, CHAIN), scheduler.grain(COLUMNS));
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
                    let totals = emitter.combine(b, nest, &totals, &values);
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
