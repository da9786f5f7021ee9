//! Emits the stages of a nest at one point. A schedule decides the points.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::index::{Atom, Expr, Var, flatten};
use crate::kernel::{Address, Builder, Memory, OpenLoop, Value};
use crate::program::Argument;
use crate::schedule::Split;
use crate::schedule::common::indexing::{Indexer, unknown};
use crate::schedule::common::nest::Nest;
use crate::schedule::common::scopes::{OUTERMOST, Scopes};
use crate::stage::{Array, ArrayId, Code, Overwrite, Place, Placement, ScalarStep, Sink, Stage, StepId};
use crate::{Capabilities, DType, Op};

/// The part of an array that a kernel keeps in shared memory.
pub struct Window {
    pub memory: Memory,
    /// An element's offset, from its position in the domain of the stage that computes it.
    pub layout: Expr,
    /// The offset that is at the start of the memory.
    pub origin: Expr,
}

pub struct Emitter<'a> {
    arrays: &'a [Array],
    buffers: IndexMap<ArrayId, Memory, rustc_hash::FxBuildHasher>,
    pub index: Indexer,
    /// The element of each array that was computed last. Stages read it in place of memory.
    pub registers: FxHashMap<ArrayId, Value>,
    pub windows: FxHashMap<ArrayId, Window>,
    /// The arrays that are computed wherever they are read.
    pub producers: FxHashMap<ArrayId, Arc<Code>>,
    /// The arrays whose elements go elsewhere, with the place for the first of those along the last axis.
    pub diverted: FxHashMap<ArrayId, Address>,
    postponed_stores: Option<Vec<(ArrayId, Expr, Value)>>,
    /// An update's base, and the result that has taken its buffer over.
    taken_over: Option<(ArrayId, ArrayId)>,
    capabilities: &'a Capabilities,
}

impl<'a> Emitter<'a> {
    pub fn new(arrays: &'a [Array], capabilities: &'a Capabilities) -> Emitter<'a> {
        let (buffers, index, registers, windows, producers) = Default::default();
        Emitter {
            arrays,
            buffers,
            index,
            registers,
            windows,
            producers,
            diverted: FxHashMap::default(),
            postponed_stores: None,
            taken_over: None,
            capabilities,
        }
    }

    /// Leaves a loop that may be long if the launch is being abandoned.
    pub fn go_on(&self, b: &mut Builder) {
        let always = b.constant(true);
        self.go_on_if(b, always);
    }

    /// The same, or if the loop's own condition is false.
    fn go_on_if(&self, b: &mut Builder, condition: Value) {
        let is_running = if self.capabilities.polls_loops { b.poll() } else { b.constant(true) };
        let both = b.apply(Op::And, &[condition, is_running]);
        b.exit_unless(both);
    }

    pub fn dtype(&self, array: ArrayId) -> DType {
        self.arrays[array].ty.dtype
    }

    pub fn into_arguments(self) -> (Vec<ArrayId>, Vec<Argument>) {
        (self.buffers.into_keys().collect(), self.index.into_arguments())
    }

    /// Runs the stages at a position. Gives the values for their combiners, and then a scatter's indices.
    pub fn point(&mut self, b: &mut Builder, nest: &Nest, position: &[Expr]) -> Vec<Value> {
        self.stages(b, &nest.stages, position, &flatten(position, &nest.domain))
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

    /// Combines `earlier` with each equally long part of `later`, in turn. `earlier` may hold several sets of totals.
    pub fn combine(
        &mut self,
        b: &mut Builder,
        nest: &Nest,
        earlier: &[Value],
        later: &[Value],
    ) -> Vec<Value> {
        self.combine_or_fuse(b, nest, (earlier, later), false)
    }

    /// As [`Emitter::combine`], for the values of points. A product goes into a sum without being rounded.
    pub fn accumulate(
        &mut self,
        b: &mut Builder,
        nest: &Nest,
        totals: &[Value],
        values: &[Value],
    ) -> Vec<Value> {
        self.combine_or_fuse(b, nest, (totals, values), true)
    }

    fn combine_or_fuse(
        &mut self,
        b: &mut Builder,
        nest: &Nest,
        (earlier, later): (&[Value], &[Value]),
        fuses: bool,
    ) -> Vec<Value> {
        later.chunks(earlier.len().max(1)).fold(earlier.to_vec(), |left, right| {
            let mut totals = Vec::new();
            for stage in nest.stages.iter().cycle() {
                if totals.len() == left.len() {
                    break;
                }
                let Some(combiner) = stage.sink.combiner() else { continue };
                let own = totals.len()..totals.len() + stage.results.len();
                let operands = [&left[own.clone()], &right[own]].concat();
                match b.as_operation(operands[1]) {
                    Some((Op::Mul, &[x, y])) if fuses && stage.sums_products() && b.type_of(x).is_float() => {
                        totals.push(b.apply(Op::MulAdd, &[x, y, operands[0]]));
                    }
                    _ => totals.extend(self.code(b, &combiner.combine, &|number| operands[number])),
                }
            }
            totals
        })
    }

    pub fn code(&mut self, b: &mut Builder, code: &Code, operand: &dyn Fn(usize) -> Value) -> Vec<Value> {
        self.code_with(b, code, &[], operand)
    }

    /// Runs a part of a stage's body, which has no operands.
    pub fn code_at(&mut self, b: &mut Builder, code: &Code, position: &[Expr]) -> Vec<Value> {
        self.code_with(b, code, position, &|_| unreachable!("a stage has no operands"))
    }

    pub fn code_with(
        &mut self,
        b: &mut Builder,
        code: &Code,
        position: &[Expr],
        operand: &dyn Fn(usize) -> Value,
    ) -> Vec<Value> {
        let values = self.steps(b, (&code.steps, &code.results), position, operand);
        code.results.iter().map(|&step| values[step]).collect()
    }

    /// Runs `body` whatever the condition, so that later code can share its values, and its stores only if it holds.
    pub fn storing_if<T>(
        &mut self,
        b: &mut Builder,
        condition: Value,
        body: impl FnOnce(&mut Self, &mut Builder) -> T,
    ) -> T {
        self.postponed_stores = Some(Vec::new());
        let result = body(self, b);
        let stores = self.postponed_stores.take().unwrap_or_default();
        b.when(condition, |b| {
            stores.into_iter().for_each(|(array, offset, value)| self.store(b, array, &offset, value))
        });
        result
    }

    /// Reads an array that the kernel does not write, a window that is complete, or an element that is about to be updated.
    pub fn load(&mut self, b: &mut Builder, array: ArrayId, offset: &Expr) -> Value {
        if let Some(window) = self.windows.get(&array) {
            let at = self.index.address(b, window.memory, &(offset - &window.origin));
            return b.load_settled(at);
        }
        if let Some((_, result)) = self.taken_over.filter(|&(base, _)| base == array) {
            let at = self.exact_address(b, result, offset);
            return b.load(at);
        }
        let at = self.address(b, array, offset, false);
        b.load_invariant(at)
    }

    /// Says that an element will soon be read, or written. It need not be in range.
    pub fn prefetch(&mut self, b: &mut Builder, array: ArrayId, offset: &Expr, writable: bool) {
        if self.capabilities.prefetches {
            let at = self.address(b, array, offset, writable);
            b.prefetch(at);
        }
    }

    /// Writes an element that nothing else in the kernel touches.
    pub fn store(&mut self, b: &mut Builder, array: ArrayId, offset: &Expr, value: Value) {
        if let Some(stores) = &mut self.postponed_stores {
            return stores.push((array, offset.clone(), value));
        }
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
            let offset = flatten(kept, &shape);
            for (array, &total) in nest.accumulated().zip(totals) {
                self.produce(b, array, &offset, total);
            }
            self.stages(b, &nest.epilogue, &nest.position(kept, &[]), &offset);
        } else {
            let parts = self.index.size(b, &split.parts);
            let offset = flatten(&split.arrange(part.clone(), kept.to_vec()), &split.arrange(parts, shape));
            for (&partial, &total) in split.partials.iter().zip(totals) {
                self.store(b, partial, &offset, total);
            }
        }
    }

    pub fn address(&mut self, b: &mut Builder, array: ArrayId, offset: &Expr, writable: bool) -> Address {
        let memory =
            *self.buffers.entry(array).or_insert_with(|| b.buffer(self.arrays[array].ty.dtype, writable));
        self.index.address(b, memory, offset)
    }

    /// Gives an element to the later stages, and stores it if its array is in memory.
    pub fn produce(&mut self, b: &mut Builder, array: ArrayId, offset: &Expr, value: Value) {
        self.registers.insert(array, value);
        if self.arrays[array].placement == Placement::Memory {
            self.store(b, array, offset, value);
        }
    }

    fn stages(&mut self, b: &mut Builder, stages: &[Stage], position: &[Expr], offset: &Expr) -> Vec<Value> {
        let mut to_combine = Vec::new();
        for stage in stages {
            if let Sink::Update(Overwrite { base, reads_in_place: true, .. }) = stage.sink {
                self.taken_over = Some((base, stage.results[0].1));
            }
            let indices = match &stage.sink {
                Sink::Scatter(_, indices)
                | Sink::Update(Overwrite { place: Place::Indices(indices), .. }) => &indices[..],
                _ => &[],
            };
            let wanted =
                stage.results.iter().map(|&(step, _)| step).chain(indices.iter().copied()).collect_vec();
            let values = self
                .steps(b, (&stage.steps, &wanted), position, &|_| unreachable!("a stage has no operands"));
            for &(step, array) in &stage.results {
                match stage.sink {
                    Sink::Store if let Some(&first) = self.diverted.get(&array) => {
                        let step_along =
                            position.last().and_then(Expr::as_constant).expect("the last axis is unrolled");
                        self.registers.insert(array, values[step]);
                        b.store(Address { offset: step_along as i32, ..first }, &[values[step]]);
                    }
                    Sink::Store => {
                        self.produce(b, array, offset, values[step]);
                        if let Some(window) = self.windows.get(&array) {
                            let at = self.index.address(
                                b,
                                window.memory,
                                &(window.layout.at(position) - &window.origin),
                            );
                            b.store(at, &[values[step]]);
                        }
                    }
                    Sink::Update(Overwrite { place: Place::Window(offset), .. }) => {
                        let offset = resolved(&stage.steps[offset].indices()[0], position, &values);
                        self.store(b, array, &offset, values[step]);
                    }
                    _ => to_combine.push(values[step]),
                }
            }
            to_combine.extend(indices.iter().map(|&step| values[step]));
        }
        to_combine
    }

    /// Gives a value for each step. Only those that are `wanted`, or that no other uses, are sure to be visible.
    fn steps(
        &mut self,
        b: &mut Builder,
        (steps, wanted): (&[ScalarStep], &[StepId]),
        position: &[Expr],
        operand: &dyn Fn(usize) -> Value,
    ) -> Vec<Value> {
        let values = vec![Value(u32::MAX); steps.len()];
        let mut run = Run { steps, position, operand, values, open_loops: Vec::new(), finals: Vec::new() };
        match Scopes::new(steps, wanted) {
            Some(scopes) => self.scope(b, &mut run, &scopes, OUTERMOST),
            None => (0..steps.len()).for_each(|id| run.values[id] = self.step(b, &mut run, id)),
        }
        run.values
    }

    fn scope(&mut self, b: &mut Builder, run: &mut Run, scopes: &Scopes, scope: usize) {
        for id in scopes.steps(scope) {
            run.values[id] = match (scopes.sides(id), &run.steps[id]) {
                (Some((sides, true)), ScalarStep::Apply(_, args)) => {
                    b.branch(run.values[args[0]], |b, taken| {
                        self.scope(b, run, scopes, sides[usize::from(!taken)]);
                        vec![run.values[args[1 + usize::from(!taken)]]]
                    })[0]
                }
                (sides, _) => {
                    sides
                        .into_iter()
                        .flat_map(|(sides, _)| sides)
                        .for_each(|side| self.scope(b, run, scopes, side));
                    self.step(b, run, id)
                }
            };
        }
    }

    fn step(&mut self, b: &mut Builder, run: &mut Run, id: StepId) -> Value {
        let values = &run.values;
        let of = |used: &[usize]| used.iter().map(|&step| values[step]).collect_vec();
        let here = |index: &Expr| resolved(index, run.position, values);
        match &run.steps[id] {
            ScalarStep::Const(constant) => b.constant(*constant),
            ScalarStep::Host(slot, dtype) => self.index.argument(b, Argument::Host(*slot), *dtype),
            ScalarStep::Position(expr, dtype) => {
                let ring = if dtype.bytes() == 8 { DType::I64 } else { DType::I32 };
                let wrapped = self.index.polynomial(b, &here(expr), ring);
                b.cast(wrapped, *dtype)
            }
            ScalarStep::Apply(Op::Term, factors) => b.term(&of(factors)),
            ScalarStep::Apply(op, args) => b.apply(*op, &of(args)),
            ScalarStep::Branch(condition) => values[*condition],
            ScalarStep::Operand(number, _) => (run.operand)(*number),
            ScalarStep::Read(array, _) if self.registers.contains_key(array) => self.registers[array],
            ScalarStep::Read(array, indices) if let Some(code) = self.producers.get(array).cloned() => {
                let axes =
                    indices.iter().zip(&self.arrays[*array].ty.shape).filter(|(_, extent)| **extent != 1);
                self.code_at(b, &code, &axes.map(|(index, _)| here(index)).collect_vec())[0]
            }
            // A nest's reads are flat already.
            ScalarStep::Read(array, indices) if indices.len() == 1 => {
                self.load(b, *array, &here(&indices[0]))
            }
            ScalarStep::Read(array, indices) => {
                self.load(b, *array, &here(&flatten(indices, &self.arrays[*array].ty.shape)))
            }
            ScalarStep::Index(index, edge, extent) => self.index.gathered(b, values[*index], *edge, extent),
            ScalarStep::Enter { bound, initial } => {
                let start = b.constant(0i32);
                run.open_loops.push_mut(b.open_loop((start, values[*bound], 1), &of(initial))).index
            }
            ScalarStep::State(variable) => run.open_loops.last().expect("verified").current[*variable],
            ScalarStep::ExitUnless(condition) => {
                self.go_on_if(b, values[*condition]);
                values[*condition]
            }
            ScalarStep::Leave(next) => {
                run.finals = b.close_loop(run.open_loops.pop().expect("verified"), &of(next));
                run.finals[0]
            }
            ScalarStep::Final(variable) => run.finals[*variable],
        }
    }
}

/// Scalar code that is being emitted at one position.
struct Run<'a> {
    steps: &'a [ScalarStep],
    position: &'a [Expr],
    operand: &'a dyn Fn(usize) -> Value,
    values: Vec<Value>,
    open_loops: Vec<OpenLoop>,
    finals: Vec<Value>,
}

/// A stage's index at a position, in terms of the kernel's values for its steps.
fn resolved(index: &Expr, position: &[Expr], values: &[Value]) -> Expr {
    index.rewrite(&mut |atom| match *atom {
        Atom::Var(Var::Axis(axis)) => Some(position[axis as usize].clone()),
        Atom::Var(Var::Value(step)) => Some(unknown(values[step as usize])),
        _ => None,
    })
}

/// One shared array of `len` elements for each value.
pub struct Scratch(pub Vec<Memory>);

impl Scratch {
    pub fn new(b: &mut Builder, like: &[Value], len: i64) -> Scratch {
        let types = like.iter().map(|&value| b.type_of(value)).collect_vec();
        Scratch::of(b, &types, len)
    }

    pub fn of(b: &mut Builder, types: &[DType], len: i64) -> Scratch {
        Scratch(types.iter().map(|&dtype| b.shared(dtype, len as u32)).collect())
    }

    pub fn load(&self, b: &mut Builder, index: Value) -> Vec<Value> {
        self.load_past(b, index, 0)
    }

    pub fn load_past(&self, b: &mut Builder, index: Value, offset: i64) -> Vec<Value> {
        self.0
            .iter()
            .map(|&memory| b.load(Address { offset: offset as i32, ..Address::new(memory, index) }))
            .collect()
    }

    pub fn store(&self, b: &mut Builder, index: Value, values: &[Value]) {
        self.store_past(b, index, 0, values);
    }

    pub fn store_past(&self, b: &mut Builder, index: Value, offset: i64, values: &[Value]) {
        for (&memory, &value) in self.0.iter().zip(values) {
            b.store(Address { offset: offset as i32, ..Address::new(memory, index) }, &[value]);
        }
    }
}
