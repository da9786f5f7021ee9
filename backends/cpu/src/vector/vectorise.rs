//! Translates a kernel, one instruction at a time.

use fusewire_ir::kernel::{Block, Inst, Kernel, Source, Value};
use fusewire_ir::{DType, Op, Scalar};
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::kinds::{Kind, Kinds};
use super::prefetch::Prefetcher;
use super::{Id, Ids, Machine, Node, Shape, VectorKernel};

/// Translates a kernel that has one work-item in a group, and whose arithmetic has been expanded.
pub fn vectorise(kernel: &Kernel, machine: Machine) -> VectorKernel {
    let kinds = Kinds::new(kernel);
    let mut vectoriser = Vectoriser {
        kernel,
        machine,
        prefetcher: Prefetcher::default(),
        kinds,
        b: Builder::new(machine.masking),
        forms: vec![Form::Whole(Id(usize::MAX)); kernel.types.len()],
        lanes: 1,
        mask: None,
        spare_registers: 0,
        origins: FxHashMap::default(),
        range_start: None,
    };
    vectoriser.block(&kernel.body);
    vectoriser.b.finish()
}

/// What stands for a value of the kernel.
#[derive(Clone, Copy)]
pub(super) enum Form {
    /// A scalar if it is uniform, and otherwise a vector.
    Whole(Id),
    /// Two scalars: the value in lane 0, and the step to the next lane.
    Linear { first: Id, stride: Id },
}

pub(super) struct Vectoriser<'a> {
    pub kernel: &'a Kernel,
    pub machine: Machine,
    pub kinds: Kinds<'a>,
    pub prefetcher: Prefetcher,
    pub b: Builder,
    pub forms: Vec<Form>,
    /// The lanes of the code being built. With one, every value is uniform.
    pub lanes: usize,
    /// The active lanes, unless all are. At least one always is.
    pub mask: Option<Id>,
    pub spare_registers: usize,
    /// The lane index of the present loop over lanes, and its first value.
    pub range_start: Option<(Value, Id)>,
    /// For the indices of the accesses that each of its iterations makes: their first values.
    pub origins: FxHashMap<Value, Id>,
}

impl Vectoriser<'_> {
    pub fn set(&mut self, values: impl IntoIterator<Item = Value>, ids: &[Id]) {
        values.into_iter().zip(ids).for_each(|(value, &id)| self.forms[value.index()] = Form::Whole(id));
    }

    pub fn differs(&self, value: Value) -> bool {
        self.lanes > 1 && self.kinds.differs(value)
    }

    /// The value as a scalar if it is uniform, and otherwise as a vector.
    pub fn get(&mut self, value: Value) -> Id {
        let (first, stride) = match self.forms[value.index()] {
            Form::Whole(id) => return id,
            Form::Linear { first, stride } => (first, stride),
        };
        let shape = Shape { lanes: self.lanes, ..self.b.shape(first) };
        let steps = if let Some(stride) = self.b.function.constant(stride) {
            self.b.node(Node::Ramp(stride), shape)
        } else {
            let numbers = self.b.node(Node::Ramp(Scalar::from_int(shape.dtype, 1)), shape);
            self.b.apply(Op::Mul, &[numbers, stride])
        };
        self.b.apply(Op::Add, &[first, steps])
    }

    pub fn vector(&mut self, value: Value) -> Id {
        let id = self.get(value);
        self.b.splat(id, self.lanes)
    }

    /// The value with as many lanes as `target` has.
    pub fn get_like(&mut self, value: Value, target: Value) -> Id {
        if self.differs(target) { self.vector(value) } else { self.get(value) }
    }

    /// The first lane and the stride of a value that is not varying.
    pub fn line(&mut self, value: Value) -> (Id, Id) {
        match self.forms[value.index()] {
            Form::Whole(id) => (id, self.b.int(self.b.shape(id), 0)),
            Form::Linear { first, stride } => (first, stride),
        }
    }

    pub fn block(&mut self, block: &Block) {
        for inst in block {
            match inst {
                Inst::Define { result, source } => self.define(*result, *source),
                Inst::Apply { result, op, args } => {
                    self.forms[result.index()] = self.apply(*result, *op, args)
                }
                Inst::Load { results, at } => self.load(results, at),
                Inst::Store { at, values } => self.store(at, values),
                Inst::Atomic { result, op, at, value } => self.atomic(*result, *op, at, *value),
                Inst::Prefetch(at) => self.fetch(at),
                Inst::Barrier => {}
                Inst::If { condition, then, otherwise, results } => {
                    self.branch(*condition, [then, otherwise], results);
                }
                Inst::Loop(repeat) => self.repeat(repeat),
                Inst::ExitUnless(condition) => {
                    let condition = self.get(*condition);
                    self.exit_unless(condition);
                }
                Inst::Lanes(lanes) => self.lanes(lanes),
                other => unreachable!("the capabilities rule out {other:?}"),
            }
        }
    }

    fn define(&mut self, result: Value, source: Source) {
        let dtype = self.kernel.type_of(result);
        let node = match source {
            Source::Constant(constant) => Node::Constant(constant),
            Source::Argument(slot) => Node::Argument(slot),
            Source::GroupId => Node::GroupId,
            Source::LocalId => Node::Constant(Scalar::zero(dtype)),
            other => unreachable!("the capabilities rule out {other:?}"),
        };
        self.forms[result.index()] = Form::Whole(self.b.node(node, Shape { dtype, lanes: 1 }));
    }

    pub fn apply(&mut self, result: Value, op: Op, args: &[Value]) -> Form {
        if self.lanes == 1 || self.kinds.of(result) != Kind::Linear {
            let args: Ids = args.iter().map(|&arg| self.get(arg)).collect();
            let Shape { dtype, .. } = self.b.shape(args[0]);
            let is_wide_division = matches!(op, Op::Div | Op::Rem)
                && matches!(dtype, DType::I64 | DType::U64)
                && args.iter().any(|&arg| self.b.shape(arg).lanes > 1)
                && self.b.function.constant(args[1]).is_none();
            return Form::Whole(if is_wide_division {
                self.divide_wide(op, &args)
            } else {
                self.b.apply(op, &args)
            });
        }
        let (firsts, mut strides): (Ids, Ids) = args.iter().map(|&arg| self.line(arg)).unzip();
        if matches!(op, Op::Mul | Op::Shl) {
            let factor = usize::from(self.differs(args[0]));
            strides[factor] = firsts[factor];
        }
        let stride = self.b.apply(if op == Op::Not { Op::Neg } else { op }, &strides);
        Form::Linear { first: self.b.apply(op, &firsts), stride }
    }
}
