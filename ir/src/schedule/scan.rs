//! Scans, by reduce-then-scan, so that no group ever waits for another.
//!
//! A long axis is cut into spans. The totals of all spans but the last are reduced and then scanned, and each
//! span is scanned on its own and combined with the total of those before it.

use itertools::Itertools;

use super::emit::{Emitter, Scratch};
use super::gpu::{self, Item};
use super::indexing::unknown;
use super::nest::Nest;
use super::team::Team;
use super::{Scheduler, cpu, nth_run};
use crate::Op;
use crate::index::{Expr, axes, flatten};
use crate::kernel::{Builder, Value};
use crate::stage::{ArrayId, Sink};

/// The span that one lane or work-item scans alone.
const SERIAL_SPAN: i64 = 128;

/// A last axis up to this long is scanned by one lane or work-item.
const SHORT_ROW: i64 = 16;

/// The consecutive elements that each work-item of a team scans.
const PER_ITEM: i64 = 8;

/// One span of one line of a scan.
struct Span<'a> {
    nest: &'a Nest,
    axis: usize,
    length: i64,
    /// For each span but the first, the total of those before it.
    carries: Vec<ArrayId>,
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) {
    let axis = nest.reduced.iter().position(|&scanned| scanned).expect("one axis is marked");
    let extent = &nest.domain[axis];
    let serial =
        axis + 1 < nest.domain.len() || scheduler.assumptions.at_most(extent, scheduler.grain(SHORT_ROW));
    if serial {
        return Span::new(scheduler, nest, axis, scheduler.grain(SERIAL_SPAN)).serially(scheduler);
    }
    if scheduler.on_cpu() {
        return Span::new(scheduler, nest, axis, scheduler.grain(cpu::COLUMNS)).through_scratch(scheduler);
    }
    let item = Item::new(scheduler, nest, nest.short_axis().is_none());
    let runs = if nest.is_light() { PER_ITEM / item.run } else { 1 };
    let size = gpu::group_size(scheduler.capabilities);
    let small_team = size.min(gpu::WARP);
    let team =
        if scheduler.assumptions.at_most(extent, small_team * runs * item.run) { small_team } else { size };
    Span::new(scheduler, nest, axis, (team * runs * item.run).max(2)).by_team(scheduler, &item, (team, size));
}

impl<'a> Span<'a> {
    /// Schedules whatever must come before the spans.
    fn new(scheduler: &mut Scheduler, nest: &'a Nest, axis: usize, length: i64) -> Span<'a> {
        let mut span = Span { nest, axis, length, carries: Vec::new() };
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
        if self.carries.is_empty() {
            return None;
        }
        let offset = flatten(&self.along(at, (&at[self.axis] - 1).at_least(0)), &self.carry_shape());
        let is_later = emitter.index.less(b, &0.into(), &at[self.axis]);
        let pairs = self.carries.iter().zip(emitter.identities(b, self.nest));
        let carry = pairs.map(|(&array, identity)| {
            let total = emitter.load(b, array, &offset);
            b.select(is_later, total, identity)
        });
        Some(carry.collect())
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

    /// Each work-item scans a few consecutive elements in registers, and the team scans the work-items' totals.
    fn by_team(&self, scheduler: &mut Scheduler, item: &Item, (team, size): (i64, i64)) {
        let (shape, runs) = (self.shape(), self.length / team / item.run);
        Team::launch(scheduler, &shape, (team, size), |emitter, b, team| {
            let identities = emitter.identities(b, self.nest);
            let mut total = identities.clone();
            let first = (&team.at[self.axis] * team.members + unknown(team.member)) * runs;
            let scanned = (0..runs).map(|run| {
                let at = self.along(&team.at, &first + run);
                let in_range = emitter.index.less(b, &at[self.axis], &item.domain[self.axis]);
                let present = b.apply(Op::And, &[team.busy, in_range]);
                let values = b.branch(present, |b, present| {
                    if present { item.emit(emitter, b, &at) } else { identities.repeat(item.run as usize) }
                });
                let prefixes = values.chunks(identities.len()).map(|element| {
                    total = emitter.combine(b, self.nest, &total, element);
                    total.clone()
                });
                (present, at, prefixes.collect_vec())
            });
            let scanned = scanned.collect_vec();
            let mut before =
                team.scan(b, total, &identities, |b, left, right| emitter.combine(b, self.nest, left, right));
            if let Some(carry) = self.carry(emitter, b, &team.at) {
                before = emitter.combine(b, self.nest, &carry, &before);
            }
            let aligned = Span { nest: &item.nest, carries: Vec::new(), ..*self };
            for (present, at, prefixes) in scanned {
                b.when(present, |b| {
                    for (position, prefix) in item.positions(&at).iter().zip(&prefixes) {
                        aligned.store(emitter, b, position, Some(&before), prefix);
                    }
                });
            }
        });
    }
}
