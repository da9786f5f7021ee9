//! Emits the stages of a nest at one point. A schedule decides the points.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Split;
use super::indexing::{Indexer, unknown};
use super::nest::Nest;
use crate::DType;
use crate::index::{Atom, Expr, Var, flatten};
use crate::kernel::{Address, Builder, Memory, Value};
use crate::program::Argument;
use crate::stage::{Array, ArrayId, Code, Placement, Sink, Stage, Step};

/// The elements that a group has computed at the current point.
type Registers = FxHashMap<ArrayId, Value>;

pub(super) struct Emitter<'a> {
    arrays: &'a [Array],
    buffers: IndexMap<ArrayId, Memory>,
    pub index: Indexer,
}

impl<'a> Emitter<'a> {
    pub fn new(arrays: &'a [Array]) -> Emitter<'a> {
        Emitter { arrays, buffers: IndexMap::new(), index: Indexer::default() }
    }

    pub fn into_arguments(self) -> (Vec<ArrayId>, Vec<Argument>) {
        (self.buffers.into_keys().collect(), self.index.into_arguments())
    }

    /// Runs the stages at a position. Gives the values for their combiners, and then a scatter's indices.
    pub fn point(&mut self, b: &mut Builder, nest: &Nest, position: &[Expr]) -> Vec<Value> {
        self.stages(b, &nest.stages, position, &flatten(position, &nest.domain), Registers::default())
    }

    /// Runs the stages at several positions, and gives all their values in order.
    pub fn points(&mut self, b: &mut Builder, nest: &Nest, positions: &[Vec<Expr>]) -> Vec<Value> {
        positions.iter().flat_map(|position| self.point(b, nest, position)).collect()
    }

    /// The starting value of each accumulator.
    pub fn identities(&mut self, b: &mut Builder, nest: &Nest) -> Vec<Value> {
        let no_operands = |_| unreachable!("an identity has no operands");
        nest.combiners().flat_map(|combiner| self.code(b, &combiner.identities, &no_operands)).collect()
    }

    /// Combines `earlier` with the values of each point in `later`, in turn.
    pub fn combine(
        &mut self,
        b: &mut Builder,
        nest: &Nest,
        earlier: &[Value],
        later: &[Value],
    ) -> Vec<Value> {
        later.chunks(earlier.len().max(1)).fold(earlier.to_vec(), |left, right| {
            let mut totals = Vec::new();
            for combiner in nest.combiners() {
                let own = totals.len()..totals.len() + combiner.combine.results.len();
                let operands = [&left[own.clone()], &right[own]].concat();
                totals.extend(self.code(b, &combiner.combine, &|number| operands[number]));
            }
            totals
        })
    }

    pub fn code(&mut self, b: &mut Builder, code: &Code, operand: &dyn Fn(usize) -> Value) -> Vec<Value> {
        let values = self.steps(b, &code.steps, &[], &Registers::default(), operand);
        code.results.iter().map(|&step| values[step]).collect()
    }

    /// Reads an array that the kernel does not write.
    pub fn load(&mut self, b: &mut Builder, array: ArrayId, offset: &Expr) -> Value {
        let at = self.address(b, array, offset, false);
        b.load_invariant(at)
    }

    /// Writes an element that nothing else in the kernel touches.
    pub fn store(&mut self, b: &mut Builder, array: ArrayId, offset: &Expr, value: Value) {
        let at = self.address(b, array, offset, true);
        b.store(at, &[value]);
    }

    /// An element that may be written more than once, so that accesses to it must not be joined or moved.
    pub fn exact_address(&mut self, b: &mut Builder, array: ArrayId, offset: &Expr) -> Address {
        Address { multiple: 1, ..self.address(b, array, offset, true) }
    }

    /// Hands in one part's totals for the result at the position `kept`.
    pub fn finish(
        &mut self,
        b: &mut Builder,
        nest: &Nest,
        split: &Split,
        (kept, part): (&[Expr], &Expr),
        totals: &[Value],
    ) {
        let shape = nest.kept(&nest.domain);
        if split.is_whole() {
            let (offset, mut registers) = (flatten(kept, &shape), Registers::default());
            for (array, &total) in nest.accumulated().zip(totals) {
                self.produce(b, array, &offset, total, &mut registers);
            }
            self.stages(b, &nest.epilogue, &nest.position(kept, &[]), &offset, registers);
        } else {
            let parts = self.index.size(b, &split.parts);
            let offset = flatten(&split.arrange(part.clone(), kept.to_vec()), &split.arrange(parts, shape));
            for (&partial, &total) in split.partials.iter().zip(totals) {
                self.store(b, partial, &offset, total);
            }
        }
    }

    fn address(&mut self, b: &mut Builder, array: ArrayId, offset: &Expr, writable: bool) -> Address {
        let memory =
            *self.buffers.entry(array).or_insert_with(|| b.buffer(self.arrays[array].ty.dtype, writable));
        self.index.address(b, memory, offset)
    }

    fn produce(
        &mut self,
        b: &mut Builder,
        array: ArrayId,
        offset: &Expr,
        value: Value,
        registers: &mut Registers,
    ) {
        registers.insert(array, value);
        if self.arrays[array].placement == Placement::Memory {
            self.store(b, array, offset, value);
        }
    }

    fn stages(
        &mut self,
        b: &mut Builder,
        stages: &[Stage],
        position: &[Expr],
        offset: &Expr,
        mut registers: Registers,
    ) -> Vec<Value> {
        let mut to_combine = Vec::new();
        for stage in stages {
            let values = self
                .steps(b, &stage.steps, position, &registers, &|_| unreachable!("a stage has no operands"));
            for &(step, array) in &stage.results {
                match stage.sink {
                    Sink::Store => self.produce(b, array, offset, values[step], &mut registers),
                    _ => to_combine.push(values[step]),
                }
            }
            if let Sink::Scatter(_, indices) = &stage.sink {
                to_combine.extend(indices.iter().map(|&step| values[step]));
            }
        }
        to_combine
    }

    fn steps(
        &mut self,
        b: &mut Builder,
        steps: &[Step],
        position: &[Expr],
        registers: &Registers,
        operand: &dyn Fn(usize) -> Value,
    ) -> Vec<Value> {
        let mut values: Vec<Value> = Vec::with_capacity(steps.len());
        let (mut open_loops, mut finals) = (Vec::new(), Vec::new());
        for step in steps {
            let of = |used: &[usize]| used.iter().map(|&step| values[step]).collect_vec();
            let here = |index: &Expr| {
                index.rewrite(&mut |atom| match *atom {
                    Atom::Var(Var::Axis(axis)) => Some(position[axis as usize].clone()),
                    Atom::Var(Var::Value(step)) => Some(unknown(values[step as usize])),
                    _ => None,
                })
            };
            let value = match step {
                Step::Const(constant) => b.constant(*constant),
                Step::Host(slot, dtype) => self.index.argument(b, Argument::Host(*slot), *dtype),
                Step::Position(expr, dtype) => {
                    let ring = if dtype.bytes() == 8 { DType::I64 } else { DType::I32 };
                    let wrapped = self.index.polynomial(b, &here(expr), ring);
                    b.cast(wrapped, *dtype)
                }
                Step::Apply(op, args) => b.apply(*op, &of(args)),
                Step::Operand(number, _) => operand(*number),
                Step::Read(array, _) if registers.contains_key(array) => registers[array],
                // A nest's reads are flat already.
                Step::Read(array, indices) if indices.len() == 1 => self.load(b, *array, &here(&indices[0])),
                Step::Read(array, indices) => {
                    self.load(b, *array, &here(&flatten(indices, &self.arrays[*array].ty.shape)))
                }
                Step::Index(index, edge, extent) => self.index.gathered(b, values[*index], *edge, extent),
                Step::Enter { bound, initial } => {
                    let start = b.constant(0i32);
                    open_loops.push_mut(b.open_loop((start, values[*bound], 1), &of(initial))).index
                }
                Step::State(variable) => open_loops.last().expect("verified").current[*variable],
                Step::ExitUnless(condition) => {
                    b.exit_unless(values[*condition]);
                    values[*condition]
                }
                Step::Leave(next) => {
                    finals = b.close_loop(open_loops.pop().expect("verified"), &of(next));
                    finals[0]
                }
                Step::Final(variable) => finals[*variable],
            };
            values.push(value);
        }
        values
    }
}

/// One shared array of `len` elements for each value.
pub(super) struct Scratch(Vec<Memory>);

impl Scratch {
    pub fn new(b: &mut Builder, like: &[Value], len: i64) -> Scratch {
        Scratch(like.iter().map(|&value| b.shared(b.type_of(value), len as u32)).collect())
    }

    pub fn load(&self, b: &mut Builder, index: Value) -> Vec<Value> {
        self.0.iter().map(|&memory| b.load(Address::new(memory, index))).collect()
    }

    pub fn store(&self, b: &mut Builder, index: Value, values: &[Value]) {
        self.0
            .iter()
            .zip(values)
            .for_each(|(&memory, &value)| b.store(Address::new(memory, index), &[value]));
    }
}
