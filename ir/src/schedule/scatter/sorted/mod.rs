//! Long rows that are added into a table. The updates' numbers are sorted by destination, by counting. Each row of the
//! result then totals its own in registers, and is written once.

mod cpu;
mod gpu;

use itertools::Itertools;

pub(super) use self::cpu::schedule as on_cpu;
pub(super) use self::gpu::Chunks;
use super::updates::{Updates, empty_cell, updated};
use crate::float_sum::FloatSum;
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::stage::ArrayId;

struct Sorted<'a> {
    updates: Updates<'a>,
    rows: Expr,
    /// Each update's row. One that is out of range has the row after the last.
    destinations: ArrayId,
    /// The updates' numbers by row.
    order: ArrayId,
    /// Where each row starts in that, and then where the last one ends.
    starts: ArrayId,
}

impl<'a> Sorted<'a> {
    fn new(scheduler: &mut Scheduler, nest: &'a Nest, result: &'a [Expr]) -> Sorted<'a> {
        let (updates, like) =
            (Updates::new(nest, result, true), nest.accumulated().next().expect("a scatter has a result"));
        let (count, rows): (Expr, Expr) = (updates.count(), updates.bins.iter().product());
        let [destinations, order, starts] = [count.clone(), count, &rows + 1]
            .map(|len| scheduler.temporary(like, Some(scheduler.index_type), vec![len]));
        Sorted { updates, rows, destinations, order, starts }
    }

    fn note_destination(&self, emitter: &mut Emitter, b: &mut Builder, update: &Expr) -> Expr {
        let [inside, row, _] = self.updates.destination(emitter, b, update);
        let past_the_last = emitter.index.value(b, &self.rows);
        let row = b.select(inside, row, past_the_last);
        emitter.store(b, self.destinations, update, row);
        unknown(row)
    }

    /// A row's places in the order.
    fn range(&self, emitter: &mut Emitter, b: &mut Builder, row: &Expr) -> [Expr; 2] {
        [0, 1].map(|step| unknown(emitter.load(b, self.starts, &(row + step))))
    }

    /// Some columns of the update at a place in the order.
    fn values(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        nest: &Nest,
        place: &Expr,
        columns: &[Expr],
    ) -> Vec<Value> {
        let update = unknown(emitter.load(b, self.order, place));
        let values = columns.iter().map(|column| {
            let position = self.updates.position(emitter, b, &update, column.clone());
            emitter.point(b, nest, &position)[0]
        });
        values.collect()
    }
}

/// The totals of some neighbouring columns, whose cells stand one after another in registers.
#[derive(Clone, Copy)]
struct Totals<'a> {
    nest: &'a Nest,
    sum: Option<FloatSum>,
}

impl Totals<'_> {
    fn width(self) -> usize {
        self.sum.map_or(1, FloatSum::width) as usize
    }

    fn empty(self, emitter: &mut Emitter, b: &mut Builder, columns: usize) -> Vec<Value> {
        vec![empty_cell(emitter, b, self.nest, self.sum); columns * self.width()]
    }

    /// Adds the values for each number in a range.
    fn add_each(
        self,
        (emitter, b): (&mut Emitter, &mut Builder),
        range: [Expr; 2],
        cells: &[Value],
        values: impl FnOnce(&mut Emitter, &mut Builder, &Expr) -> Vec<Value>,
    ) -> Vec<Value> {
        let [start, end] = range.map(|limit| emitter.index.value(b, &limit));
        b.repeat((start, end, 1), cells, |b, number, cells| {
            let values = values(emitter, b, &unknown(number));
            let columns = cells.chunks(self.width()).zip(values);
            columns
                .flat_map(|(cells, value)| updated((emitter, b), self.nest, self.sum, cells, value))
                .collect_vec()
        })
    }

    fn store(
        self,
        (emitter, b): (&mut Emitter, &mut Builder),
        array: ArrayId,
        first: &Expr,
        cells: &[Value],
    ) {
        for (step, cells) in (0..).zip(cells.chunks(self.width())) {
            let total = self.sum.map_or(cells[0], |sum| super::total_of(emitter, b, self.nest, sum, cells));
            emitter.store(b, array, &(first + step), total);
        }
    }
}
