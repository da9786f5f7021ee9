//! A work-item's loads, stores and atomics. Each checks the indices that are not proved to be in range, and the
//! elements of a cell, such as the parts of a complex number, move together.

use itertools::Itertools;

use super::Tile;
use crate::graph::tiled::{Place, Statement, Store, Update};
use crate::index::{Expr, flatten};
use crate::kernel::{Address, AtomicOp, Builder, Value};
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;
use crate::stage::Consumer;
use crate::{DType, Op};

/// The most bytes in one access.
const MAX_ACCESS_BYTES: usize = 16;

/// The first element of an access, and whether it is in range.
struct Located {
    store: Store,
    indices: Vec<Expr>,
    offset: Expr,
    inside: Value,
}

impl Tile<'_> {
    fn shape(&self, store: Store) -> Vec<Expr> {
        match store {
            Store::Output(slot) => self.outputs[slot].shape.clone(),
            Store::Shared(slot) => {
                self.statements.shared[slot].1.iter().map(|&extent| i64::from(extent).into()).collect()
            }
        }
    }

    /// Emits the load or the atomic at the start of a block, and gives the number of statements that it stands for.
    pub(super) fn read(
        &mut self,
        emitter: &mut Emitter,
        b: &mut Builder,
        place: &Place,
        block: &[Statement],
    ) -> usize {
        let (run, values) = self.cell(emitter, b, place, block);
        let at = self.locate(emitter, b, place);
        let registers = run.iter().flat_map(Statement::defines).collect_vec();
        let dtype = self.statements.registers[registers[0]];
        let results = b.branch(at.inside, |b, inside| match run[0] {
            _ if !inside => vec![b.int(dtype, 0); run.len()],
            Statement::Atomic { update, .. } => {
                let address = alone(self.address(emitter, b, at.store, &at.offset), 0);
                vec![b.atomic(atomic_op(update, &values), address, values[0])]
            }
            _ => self.load(emitter, b, &at, (dtype, run.len())),
        });
        registers.iter().zip(results).for_each(|(&register, value)| self.registers[register] = Some(value));
        run.len()
    }

    /// Emits some stores from the start of a block, and gives their number. Those with the same check share a branch,
    /// so that their consumers' reads can all be under way at once.
    pub(super) fn stores(&self, emitter: &mut Emitter, b: &mut Builder, block: &[Statement]) -> usize {
        let (mut cells, mut done) = (Vec::<(Located, Vec<Value>)>::new(), 0);
        while let Some(Statement::Store { place, .. }) = block.get(done) {
            let at = self.locate(emitter, b, place);
            if cells
                .first()
                .is_some_and(|(first, _)| first.inside != at.inside || b.as_constant(at.inside).is_some())
            {
                break;
            }
            let (run, values) = self.cell(emitter, b, place, &block[done..]);
            cells.push((at, values));
            done += run.len();
        }
        b.when(cells[0].0.inside, |b| {
            cells.iter().for_each(|(at, values)| self.store(emitter, b, at, values))
        });
        done
    }

    /// The statements at the start of a block that move together, and their operands besides the indices.
    fn cell<'s>(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        place: &Place,
        block: &'s [Statement],
    ) -> (&'s [Statement], Vec<Value>) {
        let run = &block[..self.facts.cell_at(block, &self.shape(place.store))];
        let operands = run.iter().flat_map(|statement| statement.formulas().split_off(place.indices.len()));
        (run, self.values(emitter, b, operands))
    }

    fn locate(&self, emitter: &mut Emitter, b: &mut Builder, place: &Place) -> Located {
        let shape = self.shape(place.store);
        let is_empty = matches!(place.store, Store::Output(slot) if self.outputs[slot].is_empty);
        let (mut inside, mut indices) = (b.constant(!is_empty), Vec::new());
        for (&formula, extent) in place.indices.iter().zip(&shape) {
            let value = self.formula(emitter, b, formula);
            indices.push(if self.facts.is_within(formula, extent) {
                self.facts
                    .constant(formula)
                    .map_or_else(|| unknown(b.cast(value, b.index_type())), Expr::from)
            } else {
                let (within, index) = emitter.index.locate(b, &[value], std::slice::from_ref(extent));
                inside = b.apply(Op::And, &[inside, within]);
                index
            });
        }
        Located { store: place.store, offset: flatten(&indices, &shape), indices, inside }
    }

    fn address(&self, emitter: &mut Emitter, b: &mut Builder, store: Store, offset: &Expr) -> Address {
        match store {
            Store::Output(slot) => emitter.address(b, self.outputs[slot].array, offset, true),
            Store::Shared(slot) => emitter.index.address(b, self.shared[slot], offset),
        }
    }

    /// Whether the elements of a cell are moved by one access. A CPU's lanes gain nothing by that in a shared array.
    fn joins(&self, store: Store, dtype: DType, count: usize) -> bool {
        let fits = dtype.bytes() >= 4 && count * dtype.bytes() <= MAX_ACCESS_BYTES;
        matches!(count, 2 | 4) && fits && !(self.on_cpu && matches!(store, Store::Shared(_)))
    }

    fn load(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        at: &Located,
        (dtype, count): (DType, usize),
    ) -> Vec<Value> {
        let first = self.address(emitter, b, at.store, &at.offset);
        if self.joins(at.store, dtype, count) {
            return b.load_several(first, count).into_vec();
        }
        let load = if self.settled.contains(&at.store) { Builder::load_settled } else { Builder::load };
        (0..count).map(|element| load(b, alone(first, element))).collect()
    }

    fn store(&self, emitter: &mut Emitter, b: &mut Builder, at: &Located, values: &[Value]) {
        if !matches!(at.store, Store::Output(slot) if !self.outputs[slot].is_kept) {
            let first = self.address(emitter, b, at.store, &at.offset);
            self.write(b, at.store, first, values);
        }
        for consumer in self.kernel.consumers.iter().filter(|it| Store::Output(it.output) == at.store) {
            let results = consume(emitter, b, consumer, &at.indices, values);
            let offset = at.offset.div_floor(consumer.width as i64) * consumer.elements.len() as i64;
            let first = emitter.address(b, consumer.array, &offset, true);
            self.write(b, at.store, first, &results);
        }
    }

    fn write(&self, b: &mut Builder, store: Store, first: Address, values: &[Value]) {
        if self.joins(store, b.type_of(values[0]), values.len()) {
            return b.store(first, values);
        }
        values.iter().enumerate().for_each(|(element, &value)| b.store(alone(first, element), &[value]));
    }
}

/// An element after an address. It may be written more than once, so no later pass may join or move its access.
fn alone(first: Address, element: usize) -> Address {
    Address { offset: first.offset + element as i32, multiple: 1, ..first }
}

/// A consumer's elements for some neighbouring cells of an output, which start at `indices`.
fn consume(
    emitter: &mut Emitter,
    b: &mut Builder,
    consumer: &Consumer,
    indices: &[Expr],
    values: &[Value],
) -> Vec<Value> {
    let (mut position, mut results) = (indices.to_vec(), Vec::new());
    for cell in values.chunks(consumer.width) {
        for code in &consumer.elements {
            results.extend(emitter.code_with(b, code, &position, &|element| cell[element]));
        }
        if let Some(last) = position.last_mut() {
            *last = &*last + 1;
        }
    }
    results
}

/// `operands` are those of the statement after its indices.
fn atomic_op(update: Update, operands: &[Value]) -> AtomicOp {
    match update {
        Update::Add => AtomicOp::Add,
        Update::Min => AtomicOp::Min,
        Update::Max => AtomicOp::Max,
        Update::And => AtomicOp::And,
        Update::Or => AtomicOp::Or,
        Update::Xor => AtomicOp::Xor,
        Update::Exchange => AtomicOp::Exchange,
        Update::CompareExchange(_) => AtomicOp::CompareExchange { expected: operands[1] },
    }
}
