//! Scans, by reduce-then-scan, so that no group ever waits for another.
//!
//! A long axis is cut into spans. The totals of all spans but the last are reduced and then scanned, and each
//! span is scanned on its own and combined with the total of those before it.

use itertools::{Itertools, izip};

use super::emit::{Emitter, Scratch};
use super::indexing::unknown;
use super::item::Item;
use super::nest::Nest;
use super::team::Team;
use super::{Scheduler, cpu, gpu, max_reductions, nth_run};
use crate::Op;
use crate::index::{Expr, axes, flatten};
use crate::kernel::{Builder, Value};
use crate::stage::{ArrayId, MAX_SHORT_AXIS, Sink, Stage};

/// The span that one lane or work-item scans alone.
const SERIAL_SPAN: i64 = 128;

/// A last axis up to this long is scanned by one lane.
const SHORT_CPU_ROW: i64 = 16;

/// The runs that each work-item of a team scans.
const RUNS_PER_ITEM: i64 = 4;

/// A CPU scans in this many lanes, which is the square of the elements that one of its passes combines.
const WINDOW: i64 = 16;
const RADIX: i64 = 4;

/// One span of one line of a scan.
struct Span<'a> {
    nest: &'a Nest,
    axis: usize,
    length: i64,
    /// For each span but the first, the total of those before it.
    carries: Vec<ArrayId>,
    /// Whether the kernel that scans has room for those arrays. If not, another adds them afterwards.
    binds_carries: bool,
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) {
    let span = scan_spans(scheduler, nest);
    if !span.carries.is_empty() && !span.binds_carries {
        span.add_carries(scheduler);
    }
}

fn scan_spans<'a>(scheduler: &mut Scheduler, nest: &'a Nest) -> Span<'a> {
    let axis = nest.reduced.iter().position(|&scanned| scanned).expect("one axis is marked");
    let extent = &nest.domain[axis];
    let short_row = scheduler.grain(if scheduler.on_cpu() { SHORT_CPU_ROW } else { MAX_SHORT_AXIS });
    let serial = axis + 1 < nest.domain.len() || scheduler.assumptions.at_most(extent, short_row);
    if serial {
        let span = Span::new(scheduler, nest, axis, scheduler.grain(SERIAL_SPAN));
        span.serially(scheduler);
        return span;
    }
    if scheduler.on_cpu() {
        let span = Span::new(scheduler, nest, axis, scheduler.grain(cpu::COLUMNS));
        let bytes = nest.accumulated().map(|array| scheduler.arrays[array].ty.dtype.bytes()).collect_vec();
        // A window takes four times the operations, so it pays only with wide vectors.
        let in_lanes = bytes.iter().all(|bytes| bytes * 8 <= scheduler.capabilities.vector_bytes as usize)
            && bytes.iter().sum::<usize>() * 2 * (span.length + 2 * WINDOW) as usize
                <= scheduler.capabilities.max_shared_bytes;
        if in_lanes {
            span.by_windows(scheduler)
        } else {
            span.through_scratch(scheduler)
        }
        return span;
    }
    let item = Item::new(scheduler, nest, nest.short_axis().is_none());
    let room = (max_reductions(scheduler.capabilities) / nest.accumulated().count()) as i64;
    let runs = if nest.is_light() { room.clamp(1, scheduler.grain(RUNS_PER_ITEM)) } else { 1 };
    let size = gpu::group_size(scheduler.capabilities);
    let rows = nest.kept(&nest.domain).iter().product();
    let small = gpu::SMALL_TEAMS.into_iter().filter(|_| gpu::fits_teams(scheduler, &rows));
    let mut teams = small.chain([gpu::WARP]).filter(|&team| team < size);
    let team =
        teams.find(|team| scheduler.assumptions.at_most(extent, team * runs * item.run)).unwrap_or(size);
    let span = Span::new(scheduler, nest, axis, (team * runs * item.run).max(2));
    span.by_team(scheduler, &item, (team, size));
    span
}

impl<'a> Span<'a> {
    /// Schedules whatever must come before the spans.
    fn new(scheduler: &mut Scheduler, nest: &'a Nest, axis: usize, length: i64) -> Span<'a> {
        let reads = nest.stages.iter().flat_map(Stage::reads).map(|(array, _)| array).unique().count();
        let binds_carries = reads + 2 * nest.accumulated().count() <= scheduler.capabilities.max_buffers;
        let mut span = Span { nest, axis, length, carries: Vec::new(), binds_carries };
        if scheduler.assumptions.at_most(&nest.domain[axis], length) {
            return span;
        }
        let shape = span.carry_shape();
        let totals = scheduler.temporaries(nest, &shape);
        let mut reduction = nest.clone();
        reduction.domain.splice(axis..=axis, [shape[axis].clone(), length.into()]);
        reduction.reduced.insert(axis, false);
        let mut position = axes(reduction.domain.len());
        position[axis] = Expr::axis(axis) * length + position.remove(axis + 1);
        reduction.map_indices(|index| index.at(&position));
        let (stage, combiner) = (&mut reduction.stages[0], nest.combiners().next().expect("a scan has one"));
        stage.sink = Sink::Reduce(combiner.clone(), reduction.reduced.clone());
        stage.results.iter_mut().zip(&totals).for_each(|(result, &total)| result.1 = total);
        scheduler.nest(reduction);

        span.carries = scheduler.temporaries(nest, &shape);
        schedule(scheduler, &nest.over_arrays(&totals, &span.carries, shape, nest.reduced.clone()));
        span
    }

    fn extent(&self) -> &Expr {
        &self.nest.domain[self.axis]
    }

    fn carry_shape(&self) -> Vec<Expr> {
        self.along(&self.nest.domain, (self.extent() - 1).div_floor(self.length))
    }

    /// The domain, counted in spans.
    fn shape(&self) -> Vec<Expr> {
        self.along(
            &self.nest.domain,
            if self.carries.is_empty() { 1.into() } else { self.extent().div_ceil(self.length) },
        )
    }

    fn along(&self, position: &[Expr], index: Expr) -> Vec<Expr> {
        let mut position = position.to_vec();
        position[self.axis] = index;
        position
    }

    /// The total of the spans before the one at `at`.
    fn carry(&self, emitter: &mut Emitter, b: &mut Builder, at: &[Expr]) -> Option<Vec<Value>> {
        (self.binds_carries && !self.carries.is_empty()).then(|| self.load_carry(emitter, b, at))
    }

    fn add_carries(&self, scheduler: &mut Scheduler) {
        let shape = self.along(&self.nest.domain, self.extent() - self.length);
        scheduler.parallel(&shape, 8.into(), |emitter, b, at| {
            let position = self.along(&at, &at[self.axis] + self.length);
            let carry =
                self.load_carry(emitter, b, &self.along(&at, position[self.axis].div_floor(self.length)));
            let offset = flatten(&position, &self.nest.domain);
            let places =
                self.nest.accumulated().map(|array| emitter.exact_address(b, array, &offset)).collect_vec();
            let prefix = places.iter().map(|&at| b.load(at)).collect_vec();
            let values = emitter.combine(b, self.nest, &carry, &prefix);
            places.into_iter().zip(values).for_each(|(at, value)| b.store(at, &[value]));
        });
    }

    fn load_carry(&self, emitter: &mut Emitter, b: &mut Builder, at: &[Expr]) -> Vec<Value> {
        let offset = flatten(&self.along(at, (&at[self.axis] - 1).at_least(0)), &self.carry_shape());
        let is_later = emitter.index.less(b, &0.into(), &at[self.axis]);
        let pairs = self.carries.iter().zip(emitter.identities(b, self.nest));
        let carry = pairs.map(|(&array, identity)| {
            let total = emitter.load(b, array, &offset);
            b.select(is_later, total, identity)
        });
        carry.collect()
    }

    fn store(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        position: &[Expr],
        before: Option<&[Value]>,
        prefix: &[Value],
    ) {
        let values =
            before.map_or_else(|| prefix.to_vec(), |before| emitter.combine(b, self.nest, before, prefix));
        for (array, value) in self.nest.accumulated().zip(values) {
            emitter.store(b, array, &flatten(position, &self.nest.domain), value);
        }
    }

    /// Walks the span at `at`, taking each element from `element`.
    fn walk(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        at: &[Expr],
        element: impl Fn(&mut Emitter, &mut Builder, Value) -> Vec<Value>,
    ) {
        let [start, end] =
            nth_run(&at[self.axis], self.length, self.extent()).map(|limit| emitter.index.value(b, &limit));
        let (carry, identities) = (self.carry(emitter, b, at), emitter.identities(b, self.nest));
        b.repeat((start, end, 1), &identities, |b, index, prefix| {
            let values = element(emitter, b, index);
            let prefix = emitter.combine(b, self.nest, prefix, &values);
            self.store(emitter, b, &self.along(at, unknown(index)), carry.as_deref(), &prefix);
            prefix
        });
    }

    fn work(&self) -> Expr {
        self.extent().at_most(self.length) * (self.nest.work() + 8)
    }

    fn serially(&self, scheduler: &mut Scheduler) {
        let mut shape = self.shape();
        // The lanes must lie along an axis that is longer than one span.
        let lone_span = self.axis > 0 && self.axis + 1 == shape.len();
        shape.truncate(shape.len() - usize::from(lone_span));
        scheduler.parallel(&shape, self.work(), |emitter, b, mut at| {
            at.resize(self.nest.domain.len(), 0.into());
            self.walk(emitter, b, &at, |emitter, b, index| {
                emitter.point(b, self.nest, &self.along(&at, unknown(index)))
            });
        });
    }

    /// The elements are computed in lanes, and only the scan itself is serial.
    fn through_scratch(&self, scheduler: &mut Scheduler) {
        cpu::for_each(scheduler, &self.shape(), self.work() * 2, |emitter, b, at| {
            let [start, end] = nth_run(&at[self.axis], self.length, self.extent())
                .map(|limit| emitter.index.value(b, &limit));
            let identities = emitter.identities(b, self.nest);
            let elements = Scratch::new(b, &identities, self.length);
            b.for_each_lane((start, end), |b, lane| {
                let (values, slot) = (
                    emitter.point(b, self.nest, &self.along(&at, unknown(lane))),
                    b.apply(Op::Sub, &[lane, start]),
                );
                elements.store(b, slot, &values);
            });
            self.walk(emitter, b, &at, |_, b, index| {
                let slot = b.apply(Op::Sub, &[index, start]);
                elements.load(b, slot)
            });
        });
    }

    /// Each element's prefix is that of the element a window earlier, combined with the window up to itself. So the
    /// windows are combined first, and then each lane walks its own residue.
    fn by_windows(&self, scheduler: &mut Scheduler) {
        cpu::for_each(scheduler, &self.shape(), self.work(), |emitter, b, at| {
            let [start, end] = nth_run(&at[self.axis], self.length, self.extent())
                .map(|limit| emitter.index.bind(b, &limit));
            let count = emitter.index.bind(b, &(end - &start));
            let [zero, window, padded, count] =
                [0.into(), WINDOW.into(), count.div_ceil(WINDOW) * WINDOW, count]
                    .map(|limit| emitter.index.value(b, &limit));
            let (carry, identities) = (self.carry(emitter, b, &at), emitter.identities(b, self.nest));
            // Both have a window of identities on each side.
            let [elements, subtotals] =
                [(); 2].map(|()| Scratch::new(b, &identities, self.length + 2 * WINDOW));
            b.for_each_lane((zero, window), |b, lane| {
                let past = b.apply(Op::Add, &[count, lane]);
                elements.store(b, lane, &identities);
                subtotals.store(b, lane, &identities);
                elements.store_past(b, past, WINDOW, &identities);
            });
            b.for_each_lane((zero, count), |b, slot| {
                let values = emitter.point(b, self.nest, &self.along(&at, &start + unknown(slot)));
                elements.store_past(b, slot, WINDOW, &values);
            });
            let up_to =
                |emitter: &mut Emitter, b: &mut Builder, from: &Scratch, slot: Value, spacing: i64| {
                    let parts = (0..RADIX)
                        .rev()
                        .flat_map(|back| from.load_past(b, slot, WINDOW - back * spacing))
                        .collect_vec();
                    let (first, rest) = parts.split_at(identities.len());
                    emitter.combine(b, self.nest, first, rest)
                };
            b.for_each_lane((zero, padded), |b, slot| {
                let values = up_to(emitter, b, &elements, slot, 1);
                subtotals.store_past(b, slot, WINDOW, &values);
            });
            b.for_each_lane((zero, window), |b, lane| {
                b.repeat((zero, padded, WINDOW as u32), &identities, |b, first, prefix| {
                    let slot = b.apply(Op::Add, &[first, lane]);
                    let values = up_to(emitter, b, &subtotals, slot, RADIX);
                    let prefix = emitter.combine(b, self.nest, prefix, &values);
                    elements.store(b, slot, &prefix);
                    prefix
                });
            });
            b.for_each_lane((zero, count), |b, slot| {
                let prefix = elements.load(b, slot);
                self.store(emitter, b, &self.along(&at, &start + unknown(slot)), carry.as_deref(), &prefix);
            });
        });
    }

    /// Members take turns at runs. Each scans its runs in registers, and the team scans the runs' totals.
    fn by_team(&self, scheduler: &mut Scheduler, item: &Item, (team, size): (i64, i64)) {
        let (shape, runs) = (self.shape(), self.length / team / item.run);
        Team::launch(scheduler, &shape, (team, size), |emitter, b, team| {
            // The spans that were reduced last may still be in the cache, so they go first.
            let own = emitter.index.bind(b, &(&shape[self.axis] - 1 - &team.at[self.axis]));
            let (identities, last) = (emitter.identities(b, self.nest), &item.domain[self.axis] - 1);
            let (mut scanned, mut totals) = (Vec::new(), Vec::new());
            for run in 0..runs {
                // What is past the end reaches no element, so it may be anything.
                let wanted = (&own * runs + run) * team.members + unknown(team.member);
                let in_range = emitter.index.less(b, &wanted, &item.domain[self.axis]);
                let at = self.along(&team.at, emitter.index.bind(b, &wanted.at_most(&last)));
                let mut prefixes =
                    item.emit(emitter, b, &at).chunks(identities.len()).map(<[Value]>::to_vec).collect_vec();
                for step in 1..prefixes.len() {
                    prefixes[step] = emitter.combine(b, self.nest, &prefixes[step - 1], &prefixes[step]);
                }
                totals.extend(&prefixes[prefixes.len() - 1]);
                scanned.push((b.apply(Op::And, &[team.busy, in_range]), at, prefixes));
            }
            let carry = self.carry(emitter, b, &self.along(&team.at, own));
            let [before, totals] =
                team.scan(b, totals, &identities.repeat(runs as usize), |b, left, right| {
                    emitter.combine(b, self.nest, left, right)
                });
            let (aligned, mut earlier_runs) =
                (Span { nest: &item.nest, carries: Vec::new(), ..*self }, identities.clone());
            for ((present, at, prefixes), before, total) in
                izip!(scanned, before.chunks(identities.len()), totals.chunks(identities.len()))
            {
                let within = emitter.combine(b, self.nest, &earlier_runs, before);
                let before = carry
                    .as_ref()
                    .map_or(within.clone(), |carry| emitter.combine(b, self.nest, carry, &within));
                earlier_runs = emitter.combine(b, self.nest, &earlier_runs, total);
                b.when(present, |b| {
                    for (position, prefix) in item.positions(&at).iter().zip(&prefixes) {
                        aligned.store(emitter, b, position, Some(&before), prefix);
                    }
                });
            }
        });
    }
}
