//! One task sorts the updates. Lanes then lie along a row.

use super::{Sorted, Totals};
use crate::Op;
use crate::float_sum::FloatSum;
use crate::index::{Expr, Var};
use crate::kernel::{Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::gpu;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::common::team::choose;
use crate::stage::ArrayId;

/// The updates lie anywhere, so each fetches the one that is so much later in the order.
const UPDATES_AHEAD: i64 = 8;

pub fn schedule(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId, sum: Option<FloatSum>) {
    let shape = scheduler.arrays[result].ty.shape.clone();
    let sorted = Sorted::new(scheduler, nest, &shape);
    scheduler.parallel(&[sorted.updates.count()], nest.work().into(), |emitter, b, at| {
        sorted.note_destination(emitter, b, &at[0]);
    });
    scheduler.launch(1.into(), 1, |emitter, b| sorted.sort(emitter, b));
    sorted.total_rows(scheduler, result, Totals { nest, sum });
}

impl Sorted<'_> {
    /// Adds to a row's entry in `starts`, and gives the sum.
    fn add_to_start(&self, emitter: &mut Emitter, b: &mut Builder, row: Value, amount: Value) -> Value {
        let at = emitter.exact_address(b, self.starts, &unknown(row));
        let old = b.load(at);
        let new = b.apply(Op::Add, &[old, amount]);
        b.store(at, &[new]);
        new
    }

    /// The counts become the rows' ends. Each row is then filled backwards, which leaves its start.
    fn sort(&self, emitter: &mut Emitter, b: &mut Builder) {
        let [zero, one, back, count, entries] =
            [0.into(), 1.into(), (-1).into(), self.updates.count(), &self.rows + 1]
                .map(|it| emitter.index.value(b, &it));
        b.for_each_lane((zero, entries), |b, row| {
            let at = emitter.exact_address(b, self.starts, &unknown(row));
            b.store(at, &[zero]);
        });
        b.for_each((zero, count, 1), |b, update| {
            let row = emitter.load(b, self.destinations, &unknown(update));
            self.add_to_start(emitter, b, row, one);
        });
        b.repeat((zero, entries, 1), &[zero], |b, row, earlier| {
            vec![self.add_to_start(emitter, b, row, earlier[0])]
        });
        b.for_each((zero, count, 1), |b, later| {
            let update = emitter.index.value(b, &(unknown(count) - 1 - unknown(later)));
            let row = emitter.load(b, self.destinations, &unknown(update));
            let place = self.add_to_start(emitter, b, row, back);
            emitter.store(b, self.order, &unknown(place), update);
        });
    }

    /// The first row of a task. Each has consecutive rows, so that what it fetches ahead is its own, and as many rows and
    /// updates together as any other.
    fn first_row(&self, (emitter, b): (&mut Emitter, &mut Builder), task: &Expr, tasks: &Expr) -> Value {
        let share = emitter.index.size(b, &(&self.rows + self.updates.count()).div_ceil(tasks));
        let [zero, rows, wanted] =
            [&0.into(), &self.rows, &(task * share)].map(|limit| emitter.index.value(b, limit));
        let halvings = b.int(b.index_type(), b.index_type().bits().into());
        b.repeat((zero, halvings, 1), &[zero, rows], |b, _, range| {
            let is_open = b.apply(Op::Lt, range);
            b.exit_unless(is_open);
            let middle = emitter.index.bind(b, &(unknown(range[0]) + unknown(range[1])).div_floor(2));
            let before = unknown(emitter.load(b, self.starts, &middle)) + &middle;
            let is_early = emitter.index.less(b, &before, &unknown(wanted));
            let [middle, next] = [&middle, &(&middle + 1)].map(|row| emitter.index.value(b, row));
            choose(b, is_early, &[next, range[1]], &[range[0], middle])
        })[0]
    }

    fn total_rows(&self, scheduler: &mut Scheduler, result: ArrayId, totals: Totals) {
        let length = totals.nest.domain.last().expect("a nest has an axis");
        let tasks = self.rows.at_most(4 * i64::from(scheduler.capabilities.compute_units));
        scheduler.launch(tasks.clone(), 1, |emitter, b| {
            let [task, _] = gpu::ids(b);
            let [first, stop] = [0, 1].map(|step| self.first_row((emitter, b), &(&task + step), &tasks));
            let [zero, columns] = [&0.into(), length].map(|limit| emitter.index.value(b, limit));
            b.for_each((first, stop, 1), |b, row| {
                let row = unknown(row);
                b.for_each_lane((zero, columns), |b, column| {
                    let (range, empty) = (self.range(emitter, b, &row), totals.empty(emitter, b, 1));
                    let cells = totals.add_each((emitter, b), range, &empty, |emitter, b, place| {
                        self.fetch_ahead(emitter, b, place, &unknown(column));
                        self.values(emitter, b, totals.nest, place, &[unknown(column)])
                    });
                    totals.store((emitter, b), result, &(&row * length + unknown(column)), &cells);
                });
            });
        });
    }

    fn fetch_ahead(&self, emitter: &mut Emitter, b: &mut Builder, place: &Expr, column: &Expr) {
        let later = emitter.load(b, self.order, &(place + UPDATES_AHEAD).at_most(self.updates.count() - 1));
        let position = self.updates.position(emitter, b, &unknown(later), column.clone());
        for (array, index) in self.updates.nest.reads() {
            if !index.mentions(|var| matches!(var, Var::Value(_))) {
                emitter.prefetch(b, array, &index.at(&position), false);
            }
        }
    }
}
