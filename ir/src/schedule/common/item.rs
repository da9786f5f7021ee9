//! The points that one work-item of a GPU computes at a time.

use itertools::Itertools;

use crate::Op;
use crate::index::{Expr, Var};
use crate::kernel::{Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::{Interior, Nest};
use crate::stage::Placement;

/// The consecutive elements that one work-item takes, for 16-byte accesses.
pub const RUN: i64 = 4;

/// Several runs, evenly spaced along an axis.
#[derive(Clone, Copy, Debug)]
pub struct Copies {
    pub axis: usize,
    pub step: i64,
    pub count: i64,
}

/// What a work-item does at a time: a run of points along the last axis.
pub struct Item {
    pub nest: Nest,
    interior: Option<Interior>,
    pub run: i64,
    /// The consecutive positions of the axis before, if the run is a whole short axis.
    pub pixels: i64,
    /// The nest's domain, counted in runs.
    pub domain: Vec<Expr>,
}

impl Item {
    pub fn new(scheduler: &Scheduler, nest: &Nest, may_run: bool) -> Item {
        Item::with_run(scheduler, nest, Item::run_for(scheduler, nest, may_run))
    }

    /// The points in a run.
    pub fn run_for(scheduler: &Scheduler, nest: &Nest, may_run: bool) -> i64 {
        let last = nest.domain.last().expect("a nest has an axis");
        match nest.short_axis() {
            Some(extent) if may_run => extent,
            _ if may_run && nest.is_light() && scheduler.assumptions.divides(RUN, last) => RUN,
            _ => 1,
        }
    }

    /// The item of a nest that only stores. If a pixel is not a whole number of words, it takes several,
    /// since wide accesses are faster even on a device that can store single bytes.
    pub fn storing(scheduler: &Scheduler, nest: &Nest) -> Item {
        match nest.short_axis() {
            Some(run)
                if stores_part_of_a_word(scheduler, nest, run)
                    && nest.is_light()
                    && scheduler.assumptions.divides(RUN, &nest.domain[nest.domain.len() - 2]) =>
            {
                Item::with_pixels(scheduler, nest, run, RUN)
            }
            _ => Item::new(scheduler, nest, true),
        }
    }

    /// `run` divides the last extent.
    pub fn with_run(scheduler: &Scheduler, nest: &Nest, run: i64) -> Item {
        Item::with_pixels(scheduler, nest, run, 1)
    }

    fn with_pixels(scheduler: &Scheduler, nest: &Nest, run: i64, pixels: i64) -> Item {
        let (assumptions, light, mut domain) = (scheduler.assumptions, nest.is_light(), nest.domain.clone());
        domain
            .iter_mut()
            .rev()
            .zip([run, pixels])
            .for_each(|(extent, each)| *extent = extent.div_floor(each));
        let prepare = |nest: Nest| {
            let nest = nest.with_cheap_edges(assumptions);
            if run == RUN || pixels == RUN { nest.with_multiples(RUN, assumptions) } else { nest }
        };
        let interior = nest
            .interior(|_| light)
            .map(|Interior { nest, conditions }| Interior { nest: prepare(nest), conditions });
        Item { nest: prepare(nest.clone()), interior, run, pixels, domain }
    }

    /// The points of the run at `at`.
    pub fn positions(&self, at: &[Expr]) -> Vec<Vec<Expr>> {
        let points = (0..self.pixels).cartesian_product(0..self.run).map(|(pixel, step)| {
            let mut position = at.to_vec();
            for (index, (each, offset)) in
                position.iter_mut().rev().zip([(self.run, step), (self.pixels, pixel)])
            {
                *index = &*index * each + offset;
            }
            position
        });
        points.collect()
    }

    /// The nest as most work-items run it.
    pub fn typical(&self) -> &Nest {
        self.interior.as_ref().map_or(&self.nest, |interior| &interior.nest)
    }

    /// Whether all the points of some evenly spaced runs are in the interior.
    fn are_inside(&self, emitter: &mut Emitter, b: &mut Builder, runs: &[Vec<Vec<Expr>>]) -> Value {
        let mut tests = Vec::new();
        for (index, extent) in self.interior.iter().flat_map(|interior| &interior.conditions) {
            // A straight line is in range if its ends are.
            let straight = self.pixels == 1
                && (0..self.domain.len()).all(|axis| index.as_affine(Var::Axis(axis as u32)).is_some());
            let stride = |count: usize| if straight { (count - 1).max(1) } else { 1 };
            let points =
                runs.iter().step_by(stride(runs.len())).flat_map(|run| run.iter().step_by(stride(run.len())));
            tests.extend(points.map(|position| emitter.index.inside(b, &index.at(position), extent)));
        }
        all(b, tests)
    }

    /// Runs the points of the run at `at`, and gives all their values in order.
    pub fn emit(&self, emitter: &mut Emitter, b: &mut Builder, at: &[Expr]) -> Vec<Value> {
        let runs = [self.positions(at)];
        let inside = self.are_inside(emitter, b, &runs);
        b.branch(inside, |b, inside| {
            emitter.points(b, if inside { self.typical() } else { &self.nest }, &runs[0])
        })
    }

    /// Runs those copies of the run at `at` that are in a range, which they never precede if it has no start. Where all
    /// of them are, and in the interior too, their code stands side by side and shares what it can.
    pub fn emit_copies(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        at: &[Expr],
        copies: Copies,
        (start, end): (Option<&Expr>, &Expr),
    ) {
        let Copies { axis, step, count } = copies;
        if count == 1 {
            self.emit(emitter, b, at);
            return;
        }
        let run_at = |index: Expr| self.positions(&[&at[..axis], &[index], &at[axis + 1..]].concat());
        let runs = (0..count).map(|copy| run_at(&at[axis] + copy * step)).collect_vec();
        let mut tests = vec![
            emitter.index.less(b, &(&at[axis] + (count - 1) * step), end),
            self.are_inside(emitter, b, &runs),
        ];
        tests.extend(start.map(|start| emitter.index.less(b, &(start - 1), &at[axis])));
        let usual = all(b, tests);
        b.branch(usual, |b, usual| {
            if usual {
                // With all the stores last, every load can be under way at once.
                let always = b.constant(true);
                emitter.storing_if(b, always, |emitter, b| emitter.points(b, self.typical(), &runs.concat()));
            } else {
                let first = start.map_or(at[axis].clone(), |start| start.at_least(&at[axis]));
                let [first, stop] = [first, end.at_most(&at[axis] + count * step)]
                    .map(|limit| emitter.index.value(b, &limit));
                b.for_each((first, stop, step as u32), |b, index| {
                    _ = emitter.points(b, &self.nest, &run_at(unknown(index)))
                });
            }
            Vec::new()
        });
    }
}

/// Whether so many elements of one of a nest's results in memory are no whole number of 32-bit words.
pub fn stores_part_of_a_word(scheduler: &Scheduler, nest: &Nest, elements: i64) -> bool {
    let mut results = nest.results().map(|array| &scheduler.arrays[array]);
    results.any(|array| {
        array.placement == Placement::Memory && elements * array.ty.dtype.bytes() as i64 % 4 != 0
    })
}

pub fn all(b: &mut Builder, conditions: Vec<Value>) -> Value {
    let always = b.constant(true);
    conditions.into_iter().unique().fold(always, |all, condition| b.apply(Op::And, &[all, condition]))
}
