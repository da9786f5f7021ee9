//! Tasks that first list the updates that they will make, a run at a time. The list has no branch that is hard to
//! predict, so many of its bins can be on their way from memory at once.
//!
//! An update is an element, or a whole row whose elements then go in lanes.

use super::Task;
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::common::cpu;
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::scatter::updates::{Updates, updated};
use crate::schedule::{Scheduler, nth_run};
use crate::stage::ArrayId;
use crate::{DType, Op};

/// Owners take turns at stretches of neighbouring bins. Each has at least this many, since some may be far busier.
const MIN_STRETCHES: i64 = 8;

const RUN_OF_ROWS: i64 = 128;

/// The tasks that share the bins of each copy.
pub(super) struct Owners<'a> {
    updates: Updates<'a>,
    /// A power of two, up to 32.
    pub count: i64,
    /// The bins in a stretch, as a power of two.
    stretch_bits: i64,
    /// The updates in a run, and the runs for each copy.
    length: i64,
    share: Expr,
    /// For each run, a bit for each owner that has an update in it. Where neighbouring updates go to neighbouring bins,
    /// as a sparse matrix's do, an owner can skip most runs.
    present: Option<ArrayId>,
}

impl<'a> Owners<'a> {
    pub fn new(
        scheduler: &mut Scheduler,
        nest: &'a Nest,
        result: &'a [Expr],
        (by_rows, count): (bool, i64),
        copies: &Expr,
    ) -> Owners<'a> {
        let (updates, length) = (
            Updates::new(nest, result, by_rows),
            scheduler.grain(if by_rows { RUN_OF_ROWS } else { cpu::COLUMNS }),
        );
        let bins: Expr = updates.bins.iter().product();
        let is_balanced =
            |bits: &i64| count == 1 || scheduler.assumptions.at_most((count * MIN_STRETCHES) << bits, &bins);
        let stretch_bits = [12, 9, 6].into_iter().find(is_balanced).unwrap_or(0);
        let share = updates.count().div_ceil(length).div_ceil(copies);
        let mut owners = Owners { updates, count, stretch_bits, length, share, present: None };
        owners.present = (count > 1).then(|| owners.find_present(scheduler));
        owners
    }

    fn runs(&self) -> Expr {
        self.updates.count().div_ceil(self.length)
    }

    fn owner_of(&self, b: &mut Builder, bin: Value) -> Value {
        let stretch = b.apply_int(Op::Shr, bin, self.stretch_bits);
        b.apply_int(Op::And, stretch, self.count - 1)
    }

    fn find_present(&self, scheduler: &mut Scheduler) -> ArrayId {
        let like = self.updates.nest.accumulated().next().expect("a scatter has a result");
        let present = scheduler.temporary(like, Some(DType::U32), vec![self.runs()]);
        cpu::for_each(
            scheduler,
            &[self.runs()],
            (self.length * self.updates.nest.work()).into(),
            |emitter, b, at| {
                let range = nth_run(&at[0], self.length, &self.updates.count())
                    .map(|end| emitter.index.value(b, &end));
                let bits = b.lanes(range.into(), false, |b, update| {
                    let [_, bin, _] = self.updates.destination(emitter, b, &unknown(update));
                    let owner = self.owner_of(b, bin);
                    vec![(Op::Or, bit_for(b, owner))]
                });
                emitter.store(b, present, &at[0], bits[0]);
            },
        );
        present
    }
}

fn bit_for(b: &mut Builder, owner: Value) -> Value {
    let operands = [b.constant(1u32), b.cast(owner, DType::U32)];
    b.apply(Op::Shl, &operands)
}

pub(super) struct Listed<'a> {
    pub task: &'a Task<'a>,
    pub owners: &'a Owners<'a>,
    /// This task's number among them.
    pub owner: Expr,
}

impl Listed<'_> {
    /// Goes through the runs of this task's copy.
    pub fn update(&self, emitter: &mut Emitter, b: &mut Builder) {
        let Owners { share, present, .. } = self.owners;
        let [share, runs] = [share, &self.owners.runs()].map(|size| emitter.index.size(b, size));
        let [start, end] =
            nth_run(&self.task.number, share, &runs).map(|limit| emitter.index.value(b, &limit));
        let owner = emitter.index.value(b, &self.owner);
        b.hints = cpu::STAGED;
        b.for_each((start, end, 1), |b, run| {
            if self.task.is_long {
                emitter.go_on(b);
            }
            let has_some = match *present {
                Some(present) => {
                    let bits = [emitter.load(b, present, &unknown(run)), bit_for(b, owner)];
                    let own = b.apply(Op::And, &bits);
                    b.cast(own, DType::Bool)
                }
                None => b.constant(true),
            };
            b.when(has_some, |b| self.update_run(emitter, b, owner, &unknown(run)));
        });
    }

    fn update_run(&self, emitter: &mut Emitter, b: &mut Builder, owner: Value, run: &Expr) {
        let Owners { updates, length, .. } = self.owners;
        let [first, end] = nth_run(run, *length, &updates.count()).map(|limit| emitter.index.bind(b, &limit));
        let (zero, count, mut found) =
            (b.int(b.index_type(), 0), emitter.index.value(b, &(end - &first)), None);
        b.for_each_lane((zero, count), |b, slot| {
            let values = self.own_destination(emitter, b, owner, &(&first + unknown(slot)));
            found.insert(Scratch::new(b, &values, *length)).store(b, slot, &values);
        });
        let (found, list) = (found.expect("the loop has been built"), Scratch::new(b, &[zero], *length));
        let order = if updates.are_rows() { cpu::Order::Rising } else { cpu::Order::Spread };
        let listed = cpu::serially(b, (count, order), &[zero], |b, (slot, offset), listed| {
            let slot = b.apply_int(Op::Add, slot, offset);
            list.store(b, listed[0], &[slot]);
            let bin = found.load(b, slot)[0];
            let is_own = b.apply(Op::Le, &[zero, bin]);
            let more = b.cast(is_own, b.index_type());
            vec![b.apply(Op::Add, &[listed[0], more])]
        });
        b.for_each((zero, listed[0], 1), |b, place| {
            let slot = list.load(b, place)[0];
            match found.load(b, slot)[..] {
                [bin, value] => self.apply(emitter, b, unknown(bin), value),
                ref row => self.apply_row(emitter, b, unknown(row[0]), &(&first + unknown(slot))),
            }
        });
    }

    /// The number of an update's bin or row, or -1 unless it is this task's. An element's value follows.
    fn own_destination(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        owner: Value,
        update: &Expr,
    ) -> Vec<Value> {
        let [inside, bin, value] = self.owners.updates.destination(emitter, b, update);
        let (its_owner, none) = (self.owners.owner_of(b, bin), b.int(b.index_type(), -1));
        let is_own = b.apply(Op::Eq, &[its_owner, owner]);
        let is_own = b.apply(Op::And, &[inside, is_own]);
        [b.select(is_own, bin, none)]
            .into_iter()
            .chain((!self.owners.updates.are_rows()).then_some(value))
            .collect()
    }

    fn apply_row(&self, emitter: &mut Emitter, b: &mut Builder, row: Expr, update: &Expr) {
        let length = self.task.nest.domain.last().expect("a nest has an axis");
        let columns = (b.int(b.index_type(), 0), emitter.index.value(b, length));
        b.for_each_lane(columns, |b, column| {
            let position = self.owners.updates.position(emitter, b, update, unknown(column));
            let value = emitter.point(b, self.task.nest, &position)[0];
            self.apply(emitter, b, row * length + unknown(column), value);
        });
    }

    /// A bin's cells are read and written together, so that lanes can take them in order.
    fn apply(&self, emitter: &mut Emitter, b: &mut Builder, bin: Expr, value: Value) {
        let Task { nest, number, bins, sum, width, cells, .. } = self.task;
        let offset = (number * bins + bin) * *width;
        let at = match width {
            1 => emitter.exact_address(b, *cells, &offset),
            _ => emitter.address(b, *cells, &offset, true),
        };
        let old = b.load_several(at, *width as usize);
        let new = updated((emitter, b), nest, *sum, &old, value);
        b.store(at, &new);
    }
}
