//! Builds kernels. On the way it folds constants, shares repeated operations, and puts each operation
//! outside every loop that it does not depend on. Nothing moves out of a branch.

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use super::speculate::{Guess, Speculation};
use super::{
    Address, AtomicOp, Binding, Block, Branch, Carried, Fold, Hints, Inst, Kernel, Lanes, Loop, Memory,
    Shared, Source, Value,
};
use crate::scalar::{Simpler, simplify};
use crate::{DType, Op, Scalar};

/// Room for this many from the start saves most kernels from growing their tables.
const USUAL_VALUES: usize = 200;

/// A computation that gives the same value wherever it stands.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Pure {
    Define(Source),
    Apply(Op, SmallVec<[Value; 3]>),
    Load(Address),
}

struct Origin {
    depth: usize,
    computation: Option<Pure>,
}

#[derive(Default)]
struct Scope {
    block: Block,
    computations: Vec<Pure>,
    /// The depth of the nearest branch, which is as far out as an operation may move.
    floor: usize,
}

/// A kernel under construction. Its methods panic on ill-typed operands, which are faults of the compiler.
pub struct Builder {
    kernel: Kernel,
    origins: Vec<Origin>,
    available: FxHashMap<Pure, Value>,
    scopes: Vec<Scope>,
    speculation: Option<Speculation>,
    /// What the loops over lanes that are built from now on get.
    pub(crate) hints: Hints,
}

/// A loop whose body is being built.
#[must_use]
pub struct OpenLoop {
    /// The counter.
    pub index: Value,
    /// The carried variables, as the body sees them.
    pub current: Vec<Value>,
    initial: Vec<Value>,
    range: (Value, Value, u32),
}

impl Builder {
    /// Starts a kernel with no arguments.
    pub fn new(index_type: DType, group_size: u32) -> Builder {
        let kernel = Kernel {
            buffers: Vec::new(),
            scalars: Vec::new(),
            shared: Vec::new(),
            group_size,
            barriers_order_buffers: false,
            keeps_subnormals: false,
            index_type,
            types: Vec::new(),
            body: Vec::new(),
        };
        Builder {
            kernel,
            origins: Vec::with_capacity(USUAL_VALUES),
            available: FxHashMap::with_capacity_and_hasher(USUAL_VALUES, FxBuildHasher),
            scopes: vec![Scope::default()],
            speculation: None,
            hints: Hints::default(),
        }
    }

    /// See [`Kernel::barriers_order_buffers`].
    pub fn let_barriers_order_buffers(&mut self) {
        self.kernel.barriers_order_buffers = true;
    }

    /// Ends the kernel, and drops what has no effect.
    pub fn finish(mut self) -> Kernel {
        assert_eq!(self.scopes.len(), 1, "a loop was left open");
        self.kernel.body = self.leave();
        super::prune::prune(&mut self.kernel);
        self.kernel
    }

    /// The type of addresses and ids.
    pub fn index_type(&self) -> DType {
        self.kernel.index_type
    }

    /// The type of a value.
    pub fn type_of(&self, value: Value) -> DType {
        self.kernel.type_of(value)
    }

    /// The value, if it is a constant.
    pub fn as_constant(&self, value: Value) -> Option<Scalar> {
        match self.origins[value.index()].computation {
            Some(Pure::Define(Source::Constant(constant))) => Some(constant),
            _ => None,
        }
    }

    /// The operation that computed a value, if one did.
    pub fn as_operation(&self, value: Value) -> Option<(Op, &[Value])> {
        match &self.origins[value.index()].computation {
            Some(Pure::Apply(op, args)) => Some((*op, args)),
            _ => None,
        }
    }

    /// How many blocks enclose a value's definition.
    pub(crate) fn depth_of(&self, value: Value) -> usize {
        self.origins[value.index()].depth
    }

    /// Adds a buffer to the kernel's arguments.
    pub fn buffer(&mut self, dtype: DType, writable: bool) -> Memory {
        self.kernel.buffers.push(Binding { dtype, writable });
        Memory::Buffer(self.kernel.buffers.len() as u32 - 1)
    }

    /// Adds an array that each group has to itself.
    pub fn shared(&mut self, dtype: DType, len: u32) -> Memory {
        self.kernel.shared.push(Shared { dtype, len });
        Memory::Shared(self.kernel.shared.len() as u32 - 1)
    }

    /// Adds a scalar to the kernel's arguments.
    pub fn argument(&mut self, dtype: DType) -> Value {
        self.kernel.scalars.push(dtype);
        self.define(Source::Argument(self.kernel.scalars.len() as u32 - 1))
    }

    /// Names a constant, an id or an argument that has been added.
    pub fn define(&mut self, source: Source) -> Value {
        let dtype = match source {
            Source::Constant(constant) => constant.dtype(),
            Source::Argument(slot) => self.kernel.scalars[slot as usize],
            Source::GroupId | Source::LocalId => self.index_type(),
        };
        self.pure(Pure::Define(source), dtype, 0)
    }

    /// A constant.
    pub fn constant(&mut self, constant: impl Into<Scalar>) -> Value {
        self.define(Source::Constant(constant.into()))
    }

    /// A whole number as a constant of any type.
    pub fn int(&mut self, dtype: DType, value: i64) -> Value {
        self.constant(Scalar::from_int(dtype, value.into()))
    }

    /// Applies an operation.
    pub fn apply(&mut self, op: Op, args: &[Value]) -> Value {
        let (mut types, mut known) = ([DType::Bool; 3], [None; 3]);
        for (position, &arg) in args.iter().enumerate() {
            (types[position], known[position]) = (self.type_of(arg), self.as_constant(arg));
        }
        let (types, known) = (&types[..args.len()], &known[..args.len()]);
        let dtype = op.result_type(types).unwrap_or_else(|error| panic!("{error}"));
        if known.iter().all(Option::is_some) {
            let constants: SmallVec<[_; 3]> = known.iter().flatten().copied().collect();
            return self.constant(op.evaluate(&constants));
        }
        match simplify(op, types[types.len() - 1], known, matches!(args, [.., a, b] if a == b)) {
            Some(Simpler::Operand(position)) => return args[position],
            Some(Simpler::Constant(constant)) => return self.constant(constant),
            Some(Simpler::With(op, constant)) => {
                let constant = self.constant(constant);
                return self.apply(op, &[args[0], constant]);
            }
            None => {}
        }
        if let Some(original) = self.undone(op, args[0]) {
            return original;
        }
        if let Some(mut speculation) = self.speculation.take() {
            let guess = speculation.guess(self, op, args);
            self.speculation = Some(speculation);
            match guess {
                Some(Guess::True) => return self.constant(true),
                Some(Guess::Operand(operand)) => return operand,
                None => {}
            }
        }
        let mut args = SmallVec::from_slice(args);
        if op.commutes() {
            args.sort_by_key(|&arg| (self.as_constant(arg).is_some(), arg));
        }
        let depth = self.outermost_depth(&args);
        self.pure(Pure::Apply(op, args), dtype, depth)
    }

    /// A product that stays one, whatever its factors, so that a sum can take it unrounded.
    pub(crate) fn term(&mut self, factors: &[Value]) -> Value {
        let (dtype, depth) = (self.type_of(factors[0]), self.outermost_depth(factors));
        self.pure(Pure::Apply(Op::Mul, factors.into()), dtype, depth)
    }

    /// The value that `op` recovers, if it undoes the operation that made `arg`.
    fn undone(&self, op: Op, arg: Value) -> Option<Value> {
        let (inner, &[original]) = self.as_operation(arg)? else { return None };
        let from = self.type_of(original);
        let undoes = match (inner, op) {
            (Op::Not, Op::Not) | (Op::Neg, Op::Neg) => true,
            (Op::Bitcast(_), Op::Bitcast(to)) => to == from,
            (Op::Cast(via), Op::Cast(to)) => {
                to == from && !from.is_float() && via.is_integer() && via.bytes() >= from.bytes()
            }
            _ => false,
        };
        undoes.then_some(original)
    }

    /// Applies an operation to a value and a whole number of the same type.
    pub fn apply_int(&mut self, op: Op, value: Value, constant: i64) -> Value {
        let constant = self.int(self.type_of(value), constant);
        self.apply(op, &[value, constant])
    }

    /// Converts a value.
    pub fn cast(&mut self, value: Value, to: DType) -> Value {
        self.apply(Op::Cast(to), &[value])
    }

    /// `if condition { then } else { otherwise }`, where both sides are computed.
    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.apply(Op::Select, &[condition, then, otherwise])
    }

    /// See [`Inst::Call`].
    pub(crate) fn call(&mut self, function: &'static super::Subroutine, args: &[Value]) -> [Value; 2] {
        let results = [(); 2].map(|()| self.local(DType::U32));
        self.push(Inst::Call { results, function, args: args.into() });
        results
    }

    /// Reads an element here.
    pub fn load(&mut self, at: Address) -> Value {
        self.load_several(at, 1)[0]
    }

    /// Reads `count` consecutive elements here.
    pub fn load_several(&mut self, at: Address, count: usize) -> SmallVec<[Value; 4]> {
        let dtype = self.kernel.element_type(at.memory);
        let results: SmallVec<_> = (0..count).map(|_| self.local(dtype)).collect();
        self.push(Inst::Load { results: results.clone(), at });
        results
    }

    /// Reads an element of a read-only buffer. The read may be shared, and may move out of loops, so the
    /// address must be in range even where those loops run no trip.
    pub fn load_invariant(&mut self, at: Address) -> Value {
        assert!(self.kernel.is_read_only(at.memory));
        self.load_settled(at)
    }

    /// As [`Builder::load_invariant`], for any memory that nothing writes from here to the end of the nearest branch.
    pub(crate) fn load_settled(&mut self, at: Address) -> Value {
        let depth = self.outermost_depth(&[at.index]);
        self.pure(Pure::Load(at), self.kernel.element_type(at.memory), depth)
    }

    /// Writes consecutive elements.
    pub fn store(&mut self, at: Address, values: &[Value]) {
        self.push(Inst::Store { at, values: values.into() });
    }

    /// See [`Inst::Prefetch`].
    pub fn prefetch(&mut self, at: Address) {
        self.push(Inst::Prefetch(at));
    }

    /// Updates an element indivisibly, and gives its old value.
    pub fn atomic(&mut self, op: AtomicOp, at: Address, value: Value) -> Value {
        let result = self.local(self.type_of(value));
        self.push(Inst::Atomic { result, op, at, value });
        result
    }

    /// Waits for the whole group.
    pub fn barrier(&mut self) {
        self.push(Inst::Barrier);
    }

    /// Takes a value from another work-item of the subgroup.
    pub fn shuffle(&mut self, value: Value, from: Value) -> Value {
        let result = self.local(self.type_of(value));
        self.push(Inst::Shuffle { result, value, from });
        result
    }

    /// See [`Inst::MultiplyTiles`].
    pub fn multiply_tiles(
        &mut self,
        factors: DType,
        left: [Value; 4],
        right: [Value; 2],
        totals: [Value; 4],
    ) -> [Value; 4] {
        let results = totals.map(|total| self.local(self.type_of(total)));
        self.push(Inst::MultiplyTiles(Box::new(super::TileProduct {
            factors,
            left,
            right,
            totals,
            results,
        })));
        results
    }

    /// Runs one of two blocks: `side` builds the one for true, then the one for false.
    pub fn branch(
        &mut self,
        condition: Value,
        mut side: impl FnMut(&mut Builder, bool) -> Vec<Value>,
    ) -> Vec<Value> {
        if let Some(known) = self.as_constant(condition) {
            return side(self, known.is_true());
        }
        let [then, otherwise] = [true, false].map(|taken| {
            self.enter(self.scopes.len());
            let yields = side(self, taken);
            Branch { body: self.leave(), yields }
        });
        let results = self.locals_like(&then.yields);
        self.push(Inst::If { condition, then, otherwise, results: results.clone() });
        results
    }

    /// Runs a block if the condition holds.
    pub fn when(&mut self, condition: Value, body: impl FnOnce(&mut Builder)) {
        let mut body = Some(body);
        self.branch(condition, |builder, taken| {
            if let Some(body) = body.take_if(|_| taken) {
                body(builder);
            }
            Vec::new()
        });
    }

    /// Builds a block without the bounds checks that tests ahead of it can stand for, and then again for where those
    /// fail. Nothing moves out of it, and later code neither uses nor shares its values.
    pub(crate) fn speculating(&mut self, mut body: impl FnMut(&mut Builder)) {
        let mut version = |b: &mut Builder, may_assume| {
            b.speculation = Some(Speculation::new(b.scopes.len(), may_assume));
            b.enter(b.scopes.len());
            body(b);
            let side = Branch { body: b.leave(), yields: Vec::new() };
            (side, b.speculation.take().expect("such blocks do not nest").guard(b))
        };
        match version(self, true) {
            (only, None) => only.body.into_iter().for_each(|inst| self.push(inst)),
            (then, Some(condition)) => {
                let (otherwise, _) = version(self, false);
                self.push(Inst::If { condition, then, otherwise, results: Vec::new() });
            }
        }
    }

    fn counter(&mut self, start: Value, end: Value) -> Value {
        let (counter, ends) =
            (self.local(self.type_of(start)), self.as_constant(start).zip(self.as_constant(end)));
        if let Some((speculation, (start, end))) = self.speculation.as_mut().zip(ends) {
            speculation.note_counter(counter, start.to_int() as i64, end.to_int() as i64);
        }
        counter
    }

    /// A loop over `start..end`. `body` gets the counter and the carried variables, and gives their next values.
    pub fn repeat(
        &mut self,
        (start, end, step): (Value, Value, u32),
        initial: &[Value],
        body: impl FnOnce(&mut Builder, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let open = self.open_loop((start, end, step), initial);
        let next = body(self, open.index, &open.current);
        self.close_loop(open, &next)
    }

    /// A loop over `(start, end, step)` that carries nothing.
    pub fn for_each(&mut self, range: (Value, Value, u32), body: impl FnOnce(&mut Builder, Value)) {
        let open = self.open_loop(range, &[]);
        body(self, open.index);
        self.close_loop(open, &[]);
    }

    /// A [`Lanes`] loop that folds nothing.
    pub fn for_each_lane(&mut self, range: (Value, Value), body: impl FnOnce(&mut Builder, Value)) {
        self.lanes(range, false, |builder, lane| {
            body(builder, lane);
            Vec::new()
        });
    }

    /// Starts a loop over `(start, end, step)`, for callers that cannot use [`Builder::repeat`].
    pub fn open_loop(&mut self, range: (Value, Value, u32), initial: &[Value]) -> OpenLoop {
        self.enter(self.floor());
        let index = self.counter(range.0, range.1);
        OpenLoop { index, current: self.locals_like(initial), initial: initial.to_vec(), range }
    }

    /// Leaves the innermost loop if the condition is false.
    pub fn exit_unless(&mut self, condition: Value) {
        if self.as_constant(condition) != Some(true.into()) {
            self.push(Inst::ExitUnless(condition));
        }
    }

    /// Whether the launch goes on.
    pub fn poll(&mut self) -> Value {
        let result = self.local(DType::Bool);
        self.push(Inst::Poll { result });
        result
    }

    /// Ends the innermost loop, and gives the final values of its variables.
    pub fn close_loop(&mut self, open: OpenLoop, next: &[Value]) -> Vec<Value> {
        let body = self.leave();
        let results = self.locals_like(&open.initial);
        let carried = itertools::izip!(open.initial, open.current, next, &results)
            .map(|(initial, current, &next, &result)| Carried { initial, current, next, result })
            .collect();
        let (start, end, step) = open.range;
        self.push(Inst::Loop(Loop { index: open.index, start, end, step, carried, body }));
        results
    }

    /// A [`Lanes`] loop. `body` gives the values to fold, and the totals are returned.
    pub fn lanes(
        &mut self,
        (start, end): (Value, Value),
        rare: bool,
        body: impl FnOnce(&mut Builder, Value) -> Vec<(Op, Value)>,
    ) -> Vec<Value> {
        self.enter(self.floor());
        let index = self.counter(start, end);
        let folded = body(self, index);
        let body = self.leave();
        let folds: Vec<Fold> = folded
            .into_iter()
            .map(|(op, value)| Fold { op, value, result: self.local(self.type_of(value)) })
            .collect();
        let results = folds.iter().map(|fold| fold.result).collect();
        self.push(Inst::Lanes(Lanes { index, start, end, folds, rare, hints: self.hints, body }));
        results
    }

    fn floor(&self) -> usize {
        self.scopes.last().map_or(0, |scope| scope.floor)
    }

    fn outermost_depth(&self, operands: &[Value]) -> usize {
        operands.iter().map(|&operand| self.depth_of(operand)).fold(self.floor(), usize::max)
    }

    fn enter(&mut self, floor: usize) {
        self.scopes.push(Scope { floor, ..Scope::default() });
    }

    fn leave(&mut self) -> Block {
        let scope = self.scopes.pop().expect("a scope is open");
        for computation in &scope.computations {
            self.available.remove(computation);
        }
        scope.block
    }

    fn push(&mut self, inst: Inst) {
        self.scopes.last_mut().expect("a scope is open").block.push(inst);
    }

    fn value(&mut self, dtype: DType, origin: Origin) -> Value {
        self.kernel.types.push(dtype);
        self.origins.push(origin);
        Value(self.origins.len() as u32 - 1)
    }

    fn local(&mut self, dtype: DType) -> Value {
        self.value(dtype, Origin { depth: self.scopes.len() - 1, computation: None })
    }

    fn locals_like(&mut self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.local(self.type_of(value))).collect()
    }

    fn pure(&mut self, computation: Pure, dtype: DType, depth: usize) -> Value {
        if let Some(&value) = self.available.get(&computation) {
            return value;
        }
        let result = self.value(dtype, Origin { depth, computation: Some(computation.clone()) });
        self.scopes[depth].block.push(match computation.clone() {
            Pure::Define(source) => Inst::Define { result, source },
            Pure::Apply(op, args) => Inst::Apply { result, op, args },
            Pure::Load(at) => Inst::Load { results: smallvec![result], at },
        });
        self.scopes[depth].computations.push(computation.clone());
        self.available.insert(computation, result);
        result
    }
}
