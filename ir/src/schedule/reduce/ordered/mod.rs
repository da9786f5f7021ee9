//! Reductions in the [reproducible order](crate::tree). Every part is an aligned power of two of the terms.

mod cpu;
mod gpu;

use itertools::Itertools;

use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::item::Item;
use crate::schedule::common::nest::Nest;
use crate::schedule::common::team::choose;
use crate::schedule::common::tree;
use crate::stage::MAX_LIGHT_COST;

/// The most terms whose code stands side by side.
const MAX_UNROLLED: i64 = 8;

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    if scheduler.on_cpu() { cpu::schedule(scheduler, nest) } else { gpu::schedule(scheduler, nest) }
}

/// The consecutive runs that one lane or work-item totals. Both numbers are powers of two.
#[derive(Clone, Copy, Debug)]
struct Stretch {
    unrolled: i64,
    trips: i64,
}

impl Stretch {
    /// One trip, of at most so many runs.
    fn single(scheduler: &Scheduler, item: &Item, most: i64) -> Stretch {
        let affordable =
            if item.nest.is_light() { i64::from(MAX_LIGHT_COST) / (item.nest.cost() * item.run) } else { 1 };
        Stretch { unrolled: 1 << scheduler.grain(most).min(most).min(affordable).max(1).ilog2(), trips: 1 }
    }

    /// The same with more trips, for as long as `count` runs need them and `may_grow_to` allows so many runs.
    fn lengthened(
        mut self,
        scheduler: &Scheduler,
        count: &Expr,
        may_grow_to: impl Fn(i64) -> bool,
    ) -> Stretch {
        while !scheduler.assumptions.at_most(count, self.runs())
            && (self.runs() == 1 || may_grow_to(2 * self.runs()))
        {
            self.trips *= 2;
        }
        self
    }

    fn runs(self) -> i64 {
        self.unrolled * self.trips
    }

    /// The totals of the stretch with a number, for the results at `kept`. It may be past the end.
    fn totals(
        self,
        (emitter, b): (&mut Emitter, &mut Builder),
        item: &Item,
        kept: &[Expr],
        (number, count): (&Expr, &Expr),
    ) -> Vec<Value> {
        let nest = &item.nest;
        let identities = identities((emitter, b), item);
        let first = emitter.index.bind(b, &(number * self.runs()));
        let trip = |emitter: &mut Emitter, b: &mut Builder, trip: Expr| {
            let runs = (0..self.unrolled).map(|run| &first + &trip * self.unrolled + run);
            let totals = runs.map(|run| run_total((emitter, b), (item, &identities), kept, (&run, count)));
            let totals = totals.collect_vec();
            tree::total(emitter, b, nest, totals)
        };
        if self.trips == 1 {
            return trip(emitter, b, 0.into());
        }
        let trips = (count - &first).at_least(0).div_ceil(self.unrolled).at_most(self.trips);
        tree::total_of_trips((emitter, b), (nest, &identities), (&trips, self.trips), &trip)
    }
}

/// Those for each result that a run has a term of.
fn identities((emitter, b): (&mut Emitter, &mut Builder), item: &Item) -> Vec<Value> {
    let side_by_side = if item.nest.reduced.last() == Some(&true) { 1 } else { item.run as usize };
    emitter.identities(b, &item.nest).repeat(side_by_side)
}

/// The total of the run at a position among the terms.
fn total_at(
    (emitter, b): (&mut Emitter, &mut Builder),
    (item, identities): (&Item, &[Value]),
    kept: &[Expr],
    folded: &[Expr],
) -> Vec<Value> {
    let values = item.emit(emitter, b, &item.nest.position(kept, folded));
    tree::total(emitter, b, &item.nest, values.chunks(identities.len()).map(<[Value]>::to_vec).collect())
}

/// The total of one run, or the identities if it is not among the first `count`.
fn run_total(
    (emitter, b): (&mut Emitter, &mut Builder),
    (item, identities): (&Item, &[Value]),
    kept: &[Expr],
    (run, count): (&Expr, &Expr),
) -> Vec<Value> {
    let (nest, is_present) = (&item.nest, emitter.index.less(b, run, count));
    let shape = nest.folded(&item.domain);
    let total = |emitter: &mut Emitter, b: &mut Builder, run: &Expr| {
        let folded = emitter.index.unflatten(b, run, &shape);
        total_at((emitter, b), (item, identities), kept, &folded)
    };
    // With no branch around them, the loads of all the runs can be under way at once.
    if nest.stores_nothing() {
        let inside = emitter.index.bind(b, &run.at_most(shape.iter().product::<Expr>() - 1));
        let total = total(emitter, b, &inside);
        return choose(b, is_present, &total, identities);
    }
    b.branch(
        is_present,
        |b, is_present| if is_present { total(emitter, b, run) } else { identities.to_vec() },
    )
}
