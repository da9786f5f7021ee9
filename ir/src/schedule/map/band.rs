//! Stencils on a CPU. A lane computes a band of several rows at once, which share most of their reads.

use crate::index::{Expr, Var};
use crate::schedule::common::cpu;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::item::all;
use crate::schedule::common::nest::{Interior, Nest};
use crate::schedule::common::sweep::Sweep;
use crate::schedule::{Scheduler, nth_run};

pub const ROWS: i64 = 4;

/// Heavier points are not limited by their reads.
const MAX_COST: i64 = 64;

/// Fewer points would not repay the compiling of more code.
const MIN_POINTS: i64 = 1 << 18;

pub struct Band {
    /// It has no edge rules but along its rows, so it is valid where each index is in `0..extent`.
    sweep: Sweep,
    conditions: Vec<(Expr, Expr)>,
}

impl Band {
    /// The lanes lie along `axis`.
    pub fn new(scheduler: &Scheduler, nest: &Nest, axis: usize) -> Option<Band> {
        let rows = axis
            .checked_sub(1)
            .filter(|_| nest.short_axis().is_none() && !nest.has_loop() && nest.cost() <= MAX_COST)?;
        let outer = nest.interior(|index| !index.mentions(|var| var == Var::Axis(axis as u32)));
        let Interior { nest, conditions } =
            outer.unwrap_or_else(|| Interior { nest: nest.clone(), conditions: Vec::new() });
        let narrowest = nest.results().map(|array| scheduler.arrays[array].ty.dtype.bytes()).min()?;
        let pays = nest.shares_reads(rows)
            && scheduler
                .assumptions
                .at_most(scheduler.grain(MIN_POINTS), nest.domain.iter().product::<Expr>())
            // The rows must start at the same place in a cache line, or only one's stores could be aligned.
            && scheduler.assumptions.divides((cpu::CACHE_LINE / narrowest) as i64, &nest.domain[axis]);
        pays.then(|| {
            let mut sweep = Sweep::storing(scheduler, &nest);
            sweep.rows = ROWS;
            Band { sweep, conditions }
        })
    }

    /// `plain` takes the rows of a band that meets an edge, in runs of `length`.
    pub fn schedule(&self, scheduler: &mut Scheduler, plain: &Sweep, (height, length): (i64, Expr)) {
        let (domain, rows) = (&plain.nest.domain, plain.axis - 1);
        let shape =
            [&domain[..rows], &[domain[rows].div_ceil(height), plain.extent().div_ceil(&length)]].concat();
        let work = plain.extent().at_most(&length) * plain.nest.work() * height;
        cpu::for_each(scheduler, &shape, work, |emitter, b, mut row| {
            let range = nth_run(&row[plain.axis], length, plain.extent());
            let [first, stop] = nth_run(&row[rows], height, &domain[rows]);
            row[rows] = first.clone();
            let mut tests = vec![emitter.index.less(b, &(&first + (height - 1)), &domain[rows])];
            for position in self.sweep.points(&row, &0.into()) {
                tests.extend(
                    self.conditions
                        .iter()
                        .map(|(index, extent)| emitter.index.inside(b, &index.at(&position), extent)),
                );
            }
            let inside = all(b, tests);
            b.branch(inside, |b, inside| {
                if inside {
                    return self.sweep.fold((emitter, b), &row, range.clone());
                }
                let each = (emitter.index.value(b, &first), emitter.index.value(b, &stop), 1);
                b.for_each(each, |b, index| {
                    row[rows] = unknown(index);
                    plain.fold((emitter, b), &row, range.clone());
                });
                Vec::new()
            });
        });
    }
}
