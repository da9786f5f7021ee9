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

    /// Tasks take turns at the rows, since the busy ones are often neighbours.
    fn total_rows(&self, scheduler: &mut Scheduler, result: ArrayId, totals: Totals) {
        let length = totals.nest.domain.last().expect("a nest has an axis");
        let tasks = self.rows.at_most(4 * i64::from(scheduler.capabilities.compute_units));
        scheduler.launch(tasks.clone(), 1, |emitter, b| {
            let ([task, _], tasks) = (gpu::ids(b), emitter.index.size(b, &tasks));
            let [zero, turns, columns] = [&0.into(), &(&self.rows - &task).div_ceil(&tasks), length]
                .map(|limit| emitter.index.value(b, limit));
            b.for_each((zero, turns, 1), |b, turn| {
                let row = emitter.index.bind(b, &(unknown(turn) * tasks + task));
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
