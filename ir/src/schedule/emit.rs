//! Emits the stages of a nest at one point. A schedule decides the points.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Split;
use super::indexing::{Indexer, unknown};
use super::nest::Nest;
use crate::index::{Atom, Expr, Var, flatten};
use crate::kernel::{Address, Builder, Memory, Value};
use crate::program::Argument;
use crate::stage::{Array, ArrayId, Placement, Sink, Stage, Step};
use crate::{DType, Op};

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

    /// Runs the stages at a position, and gives the value for each reduction.
    pub fn point(&mut self, b: &mut Builder, nest: &Nest, position: &[Expr]) -> Vec<Value> {
        self.stages(b, &nest.stages, position, &flatten(position, &nest.domain), Registers::default())
    }

    /// Runs the stages at several positions, and gives one value for each reduction.
    pub fn points(&mut self, b: &mut Builder, nest: &Nest, positions: &[Vec<Expr>]) -> Vec<Value> {
        let first = self.point(b, nest, &positions[0]);
        positions[1..].iter().fold(first, |totals, position| {
            let values = self.point(b, nest, position);
            combine(b, nest, &totals, &values)
        })
    }

    /// The starting value of each reduction.
    pub fn identities(&self, b: &mut Builder, nest: &Nest) -> Vec<Value> {
        nest.reductions()
            .map(|(op, array)| b.constant(op.identity(self.arrays[array].ty.dtype).expect("verified")))
            .collect()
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
            for ((_, array), &total) in nest.reductions().zip(totals) {
                self.produce(b, array, &offset, total, &mut registers);
            }
            self.stages(b, &nest.epilogue, &nest.position(kept, &[]), &offset, registers);
        } else {
            let parts = self.index.size(b, &split.parts);
            let offset = flatten(&split.arrange(part.clone(), kept.to_vec()), &split.arrange(parts, shape));
            for (&partial, &total) in split.partials.iter().zip(totals) {
                self.produce(b, partial, &offset, total, &mut Registers::default());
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
            let at = self.address(b, array, offset, true);
            b.store(at, &[value]);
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
        let mut to_reduce = Vec::new();
        for stage in stages {
            let values = self.steps(b, &stage.steps, position, &registers);
            for &(step, array) in &stage.results {
                match stage.sink {
                    Sink::Store => self.produce(b, array, offset, values[step], &mut registers),
                    Sink::Reduce(..) => to_reduce.push(values[step]),
                }
            }
        }
        to_reduce
    }

    fn steps(
        &mut self,
        b: &mut Builder,
        steps: &[Step],
        position: &[Expr],
        registers: &Registers,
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
                Step::Read(array, offset) => registers.get(array).copied().unwrap_or_else(|| {
                    let at = self.address(b, *array, &here(&offset[0]), false);
                    b.load_invariant(at)
                }),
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

/// Applies each reduction's operation to its two values.
pub(super) fn combine(b: &mut Builder, nest: &Nest, left: &[Value], right: &[Value]) -> Vec<Value> {
    itertools::izip!(operations(nest), left, right)
        .map(|(op, &left, &right)| b.apply(op, &[left, right]))
        .collect()
}

pub(super) fn operations(nest: &Nest) -> impl Iterator<Item = Op> {
    nest.reductions().map(|(op, _)| op)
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
