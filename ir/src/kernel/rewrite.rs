//! Copies a kernel through a [`Builder`], letting the caller replace parts of it.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Address, AtomicOp, Binding, Block, Builder, Hints, Inst, Kernel, Memory, Shared, Source, Value};
use crate::{DType, Op};

/// What to build in place of each part of a kernel. The defaults copy. Values are those of the new kernel.
pub trait Rewriter {
    /// Declares the buffer that takes the place of `binding`.
    fn buffer(&mut self, builder: &mut Builder, binding: Binding) {
        builder.buffer(binding.dtype, binding.writable);
    }

    /// Declares the shared array that takes the place of `array`.
    fn shared(&mut self, builder: &mut Builder, array: Shared) {
        builder.shared(array.dtype, array.len);
    }

    /// The type of the argument that takes the place of one of `dtype`.
    fn argument_type(&mut self, dtype: DType) -> DType {
        dtype
    }

    /// Replaces a definition, whose type was `dtype`.
    fn define(&mut self, builder: &mut Builder, source: Source, _dtype: DType) -> Value {
        builder.define(source)
    }

    /// Replaces an operation, whose last operand had type `dtype`.
    fn apply(&mut self, builder: &mut Builder, op: Op, _dtype: DType, args: &[Value]) -> Value {
        builder.apply(op, args)
    }

    /// Replaces a load of `count` elements, whose type was `dtype`.
    fn load(
        &mut self,
        builder: &mut Builder,
        at: Address,
        _dtype: DType,
        count: usize,
    ) -> SmallVec<[Value; 4]> {
        builder.load_several(at, count)
    }

    /// Replaces a store of elements, whose type was `dtype`.
    fn store(&mut self, builder: &mut Builder, at: Address, _dtype: DType, values: &[Value]) {
        builder.store(at, values);
    }

    /// Replaces a value that a loop's variable, a branch's result or a subroutine's parameter takes.
    fn pass_on(&mut self, _builder: &mut Builder, value: Value) -> Value {
        value
    }

    /// Replaces a poll.
    fn poll(&mut self, builder: &mut Builder) -> Value {
        builder.poll()
    }

    /// Whether an operation, whose last operand has type `dtype`, has a short form that is only nearly always right.
    /// A stretch of loads and operations is first built of those, and again as usual for where one was wrong.
    #[doc(hidden)]
    fn can_guess(&self, _op: Op, _dtype: DType) -> bool {
        false
    }

    /// From here on `apply` gives such short forms.
    #[doc(hidden)]
    fn start_guessing(&mut self, _builder: &mut Builder) {}

    /// Ends that, and gives whether all were right.
    #[doc(hidden)]
    fn stop_guessing(&mut self, builder: &mut Builder) -> Value {
        builder.constant(true)
    }
}

impl Kernel {
    /// The kernel that `rewriter` makes of this one.
    pub fn rewrite(&self, rewriter: &mut impl Rewriter) -> Kernel {
        let mut builder = Builder::new(self.index_type, self.group_size);
        if self.barriers_order_buffers {
            builder.let_barriers_order_buffers();
        }
        self.buffers.iter().for_each(|&binding| rewriter.buffer(&mut builder, binding));
        self.shared.iter().for_each(|&array| rewriter.shared(&mut builder, array));
        for &dtype in &self.scalars {
            builder.argument(rewriter.argument_type(dtype));
        }
        let renamed = vec![Value(u32::MAX); self.types.len()];
        Copier { kernel: self, rewriter, renamed, memories: None }.block(&mut builder, &self.body);
        builder.finish()
    }

    /// Copies the work of one work-item into another kernel. `memories` stand for its buffers and its shared arrays,
    /// and `ids` for its group's number and its own.
    pub(crate) fn inline(
        &self,
        builder: &mut Builder,
        memories: [&[Memory]; 2],
        scalars: &[Value],
        ids: [Value; 2],
    ) {
        let (rewriter, renamed) = (&mut Inlined { scalars, ids }, vec![Value(u32::MAX); self.types.len()]);
        Copier { kernel: self, rewriter, renamed, memories: Some(memories) }.block(builder, &self.body);
    }
}

struct Inlined<'a> {
    scalars: &'a [Value],
    ids: [Value; 2],
}

impl Rewriter for Inlined<'_> {
    fn define(&mut self, builder: &mut Builder, source: Source, _: DType) -> Value {
        match source {
            Source::Argument(slot) => self.scalars[slot as usize],
            Source::GroupId => self.ids[0],
            Source::LocalId => self.ids[1],
            Source::Constant(constant) => builder.constant(constant),
        }
    }
}

struct Copier<'a, R> {
    kernel: &'a Kernel,
    rewriter: &'a mut R,
    renamed: Vec<Value>,
    /// What stands for the buffers and for the shared arrays, if the kernel is being inlined.
    memories: Option<[&'a [Memory]; 2]>,
}

impl<R: Rewriter> Copier<'_, R> {
    fn get(&self, value: Value) -> Value {
        self.renamed[value.index()]
    }

    fn all(&self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    fn passed_on(&mut self, builder: &mut Builder, values: impl Iterator<Item = Value>) -> Vec<Value> {
        values.map(|value| self.rewriter.pass_on(builder, self.renamed[value.index()])).collect()
    }

    fn address(&self, at: &Address) -> Address {
        let memory = match (at.memory, self.memories) {
            (Memory::Buffer(slot), Some([list, _])) | (Memory::Shared(slot), Some([_, list])) => {
                list[slot as usize]
            }
            (memory, None) => memory,
        };
        Address { memory, index: self.get(at.index), ..*at }
    }

    /// Whether inlining has shown that a loop makes one trip, which then needs no loop.
    fn is_single(&self, builder: &Builder, start: Value, end: Value, body: &Block) -> bool {
        let [start, end] = [start, end].map(|limit| builder.as_constant(self.get(limit)));
        self.memories.is_some()
            && start.zip(end).is_some_and(|(start, end)| end.to_int() - start.to_int() == 1)
            && !body.iter().any(|inst| matches!(inst, Inst::ExitUnless(_)))
    }

    fn block(&mut self, builder: &mut Builder, block: &Block) {
        let only_computes = |inst: &Inst| matches!(inst, Inst::Apply { .. } | Inst::Load { .. });
        for stretch in block.chunk_by(|earlier, later| only_computes(earlier) && only_computes(later)) {
            if stretch.iter().any(|inst| self.is_guess(inst)) {
                self.guess(builder, stretch);
            } else {
                self.copy(builder, stretch);
            }
        }
    }

    fn is_guess(&self, inst: &Inst) -> bool {
        matches!(inst, Inst::Apply { op, args, .. } if self.rewriter.can_guess(*op, self.kernel.type_of(args[args.len() - 1])))
    }

    /// The second form loads again, so that the first need not keep what it loaded.
    fn guess(&mut self, builder: &mut Builder, stretch: &[Inst]) {
        self.rewriter.start_guessing(builder);
        self.copy(builder, stretch);
        let is_right = self.rewriter.stop_guessing(builder);
        let mut in_doubt = FxHashSet::default();
        for inst in stretch {
            if self.is_guess(inst) || inst.operands().iter().any(|operand| in_doubt.contains(operand)) {
                in_doubt.extend(inst.results());
            }
        }
        let (doubtful, sure): (Vec<Value>, Vec<Value>) =
            stretch.iter().flat_map(Inst::results).partition(|value| in_doubt.contains(value));
        let (guessed, known) = (self.all(&doubtful), self.all(&sure));
        let settled = builder.branch(is_right, |builder, is_right| {
            if is_right {
                return guessed.clone();
            }
            self.copy(builder, stretch);
            self.all(&doubtful)
        });
        for (old, new) in doubtful.into_iter().zip(settled).chain(sure.into_iter().zip(known)) {
            self.renamed[old.index()] = new;
        }
    }

    fn copy(&mut self, builder: &mut Builder, stretch: &[Inst]) {
        for inst in stretch {
            let results = self.inst(builder, inst);
            for (old, new) in inst.results().into_iter().zip(results) {
                self.renamed[old.index()] = new;
            }
        }
    }

    fn inst(&mut self, builder: &mut Builder, inst: &Inst) -> SmallVec<[Value; 4]> {
        let mut results = SmallVec::new();
        match inst {
            Inst::Define { result, source } => {
                results.push(self.rewriter.define(builder, *source, self.kernel.type_of(*result)));
            }
            Inst::Apply { op, args, .. } => {
                let (dtype, args) = (self.kernel.type_of(args[args.len() - 1]), self.all(args));
                results.push(self.rewriter.apply(builder, *op, dtype, &args));
            }
            Inst::Call { function, args, .. } => {
                let args: Vec<_> =
                    self.all(args).into_iter().map(|arg| self.rewriter.pass_on(builder, arg)).collect();
                results.extend(builder.call(function, &args));
            }
            Inst::Load { results: loaded, at } => {
                let (dtype, at) = (self.kernel.element_type(at.memory), self.address(at));
                results = self.rewriter.load(builder, at, dtype, loaded.len());
            }
            Inst::Store { at, values } => {
                let (dtype, at, values) =
                    (self.kernel.element_type(at.memory), self.address(at), self.all(values));
                self.rewriter.store(builder, at, dtype, &values);
            }
            Inst::Atomic { op, at, value, .. } => {
                let op = match *op {
                    AtomicOp::CompareExchange { expected } => {
                        AtomicOp::CompareExchange { expected: self.get(expected) }
                    }
                    other => other,
                };
                results.push(builder.atomic(op, self.address(at), self.get(*value)));
            }
            Inst::Shuffle { value, from, .. } => {
                results.push(builder.shuffle(self.get(*value), self.get(*from)))
            }
            Inst::MultiplyTiles(product) => results.extend(builder.multiply_tiles(
                product.factors,
                product.left.map(|value| self.get(value)),
                product.right.map(|value| self.get(value)),
                product.totals.map(|value| self.get(value)),
            )),
            Inst::Poll { .. } => results.push(self.rewriter.poll(builder)),
            Inst::Prefetch(at) => builder.prefetch(self.address(at)),
            Inst::Barrier => builder.barrier(),
            Inst::ExitUnless(condition) => builder.exit_unless(self.get(*condition)),
            Inst::If { condition, then, otherwise, .. } => {
                results.extend(builder.branch(self.get(*condition), |builder, taken| {
                    let side = if taken { then } else { otherwise };
                    self.block(builder, &side.body);
                    self.passed_on(builder, side.yields.iter().copied())
                }));
            }
            Inst::Loop(repeat) if self.is_single(builder, repeat.start, repeat.end, &repeat.body) => {
                self.renamed[repeat.index.index()] = self.get(repeat.start);
                for variable in &repeat.carried {
                    self.renamed[variable.current.index()] = self.get(variable.initial);
                }
                self.block(builder, &repeat.body);
                results.extend(repeat.carried.iter().map(|variable| self.get(variable.next)));
            }
            Inst::Lanes(lanes)
                if lanes.folds.is_empty() && self.is_single(builder, lanes.start, lanes.end, &lanes.body) =>
            {
                self.renamed[lanes.index.index()] = self.get(lanes.start);
                self.block(builder, &lanes.body);
            }
            Inst::Loop(repeat) => {
                let initial = self.passed_on(builder, repeat.carried.iter().map(|variable| variable.initial));
                let range = (self.get(repeat.start), self.get(repeat.end), repeat.step);
                results.extend(builder.repeat(range, &initial, |builder, index, current| {
                    self.renamed[repeat.index.index()] = index;
                    for (variable, &value) in repeat.carried.iter().zip(current) {
                        self.renamed[variable.current.index()] = value;
                    }
                    self.block(builder, &repeat.body);
                    self.passed_on(builder, repeat.carried.iter().map(|variable| variable.next))
                }));
            }
            Inst::Lanes(lanes) => {
                let range = (self.get(lanes.start), self.get(lanes.end));
                builder.hints = lanes.hints;
                results.extend(builder.lanes(range, lanes.rare, |builder, index| {
                    self.renamed[lanes.index.index()] = index;
                    self.block(builder, &lanes.body);
                    lanes.folds.iter().map(|fold| (fold.op, self.get(fold.value))).collect()
                }));
                builder.hints = Hints::default();
            }
        }
        results
    }
}
