//! Tasks that first list the updates that they will make, a run at a time. The list has no branch that is hard to
//! predict, so many of its bins can be on their way from memory at once.
//!
//! An update is an element, or a whole row whose elements then go in lanes.

use super::Task;
use crate::Op;
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::indexing::unknown;
use crate::schedule::nth_run;

/// Owners take turns at this many neighbouring elements, as a power of two, so that few share a cache line.
const OWNED_BITS: i64 = 6;

pub(super) struct Listed<'a> {
    pub task: &'a Task<'a>,
    /// The result's.
    pub shape: &'a [Expr],
    pub by_rows: bool,
    /// This task's number among those that share the bins.
    pub owner: Expr,
    pub owners: i64,
}

impl Listed<'_> {
    /// The extents of the axes along which there are updates.
    fn updates(&self) -> &[Expr] {
        let domain = &self.task.nest.domain;
        &domain[..domain.len() - usize::from(self.by_rows)]
    }

    /// Goes through this task's share of the updates, in runs of `length`.
    pub fn update(&self, emitter: &mut Emitter, b: &mut Builder, (tasks, length): (&Expr, i64)) {
        let count: Expr = self.updates().iter().product();
        let [share, count] = [&count.div_ceil(tasks), &count].map(|size| emitter.index.size(b, size));
        let [start, end] =
            nth_run(&self.task.number, share, &count).map(|limit| emitter.index.value(b, &limit));
        let zero = b.int(b.index_type(), 0);
        let list = Scratch::new(b, &[zero], length);
        b.for_each((start, end, length as u32), |b, first| {
            if self.task.is_long {
                emitter.go_on(b);
            }
            let (count, mut found) =
                (emitter.index.value(b, &(unknown(end) - unknown(first)).at_most(length)), None);
            b.for_each_lane((zero, count), |b, slot| {
                let values = self.destination(emitter, b, &(unknown(first) + unknown(slot)));
                found.insert(Scratch::new(b, &values, length)).store(b, slot, &values);
            });
            let found = found.expect("the loop has been built");
            let listed = b.repeat((zero, count, 1), &[zero], |b, slot, listed| {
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
                    ref row => self.apply_row(emitter, b, unknown(row[0]), &(unknown(first) + unknown(slot))),
                }
            });
        });
    }

    /// The number of an update's bin or row, or -1 unless it is this task's. An element's value follows.
    fn destination(&self, emitter: &mut Emitter, b: &mut Builder, update: &Expr) -> Vec<Value> {
        let mut position = emitter.index.unflatten(b, update, self.updates());
        position.resize(self.task.nest.domain.len(), 0.into());
        let values = emitter.point(b, self.task.nest, &position);
        let axes = self.shape.len() - usize::from(self.by_rows);
        let (inside, bin) = emitter.index.locate(b, &values[1..=axes], &self.shape[..axes]);
        let [bin, owner, none] = [&bin, &self.owner, &(-1).into()].map(|index| emitter.index.value(b, index));
        let turn = b.apply_int(Op::Shr, bin, if self.by_rows { 0 } else { OWNED_BITS });
        let turn = b.apply_int(Op::And, turn, self.owners - 1);
        let is_own = b.apply(Op::Eq, &[turn, owner]);
        let is_own = b.apply(Op::And, &[inside, is_own]);
        [b.select(is_own, bin, none)].into_iter().chain((!self.by_rows).then_some(values[0])).collect()
    }

    fn apply_row(&self, emitter: &mut Emitter, b: &mut Builder, row: Expr, update: &Expr) {
        let (mut position, length) =
            (emitter.index.unflatten(b, update, self.updates()), &self.shape[self.shape.len() - 1]);
        let columns = (b.int(b.index_type(), 0), emitter.index.value(b, length));
        b.for_each_lane(columns, |b, column| {
            position.push(unknown(column));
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
        let mut own = b.load_several(at, *width as usize).to_vec();
        match sum {
            None => own = emitter.combine(b, nest, &own, &[value]),
            Some(sum) => sum.add(b, at, value, &mut |b, cell, term| {
                let place = (cell.offset - at.offset) as usize;
                let new = b.apply(Op::Add, &[own[place], term]);
                std::mem::replace(&mut own[place], new)
            }),
        }
        b.store(at, &own);
    }
}
