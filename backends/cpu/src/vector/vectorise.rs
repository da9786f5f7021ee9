//! Translates a kernel, and turns each loop over lanes into a vector loop and its tail.

use fusewire_ir::kernel::{Block, Inst, Kernel, Lanes, Source, Value};
use fusewire_ir::{Op, Scalar};

use super::builder::Builder;
use super::kinds::{Kind, Kinds};
use super::width::plan;
use super::{Function, Id, Ids, Machine, Node, Shape, Step};

/// Translates a kernel that has one work-item in a group, and whose arithmetic has been expanded.
pub fn vectorise(kernel: &Kernel, machine: Machine) -> Function {
    let mut vectoriser = Vectoriser {
        kernel,
        machine,
        kinds: Kinds::new(kernel),
        b: Builder::new(),
        forms: vec![Form::Whole(Id(usize::MAX)); kernel.types.len()],
        lanes: 1,
        mask: None,
        spare_registers: 0,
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
    machine: Machine,
    pub kinds: Kinds<'a>,
    pub b: Builder,
    pub forms: Vec<Form>,
    /// The lanes of the code being built. With one, every value is uniform.
    pub lanes: usize,
    /// The active lanes, unless all are. At least one always is.
    pub mask: Option<Id>,
    pub spare_registers: usize,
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
                Inst::Barrier => {}
                Inst::Shuffle { .. } => unreachable!("a lone work-item does not shuffle"),
                Inst::If { condition, then, otherwise, results } => {
                    self.branch(*condition, [then, otherwise], results);
                }
                Inst::Loop(repeat) => self.repeat(repeat),
                Inst::ExitUnless(condition) => {
                    let condition = self.get(*condition);
                    self.exit_unless(condition);
                }
                Inst::Lanes(lanes) => self.lanes(lanes),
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
        };
        self.forms[result.index()] = Form::Whole(self.b.node(node, Shape { dtype, lanes: 1 }));
    }

    fn apply(&mut self, result: Value, op: Op, args: &[Value]) -> Form {
        if self.lanes == 1 || self.kinds.of(result) != Kind::Linear {
            let args: Ids = args.iter().map(|&arg| self.get(arg)).collect();
            return Form::Whole(self.b.apply(op, &args));
        }
        let (firsts, mut strides): (Ids, Ids) = args.iter().map(|&arg| self.line(arg)).unzip();
        if matches!(op, Op::Mul | Op::Shl) {
            let factor = usize::from(self.differs(args[0]));
            strides[factor] = firsts[factor];
        }
        let stride = self.b.apply(if op == Op::Not { Op::Neg } else { op }, &strides);
        Form::Linear { first: self.b.apply(op, &firsts), stride }
    }

    fn lanes(&mut self, lanes: &Lanes) {
        let plan = plan(self.kernel, &self.kinds, lanes, self.machine);
        self.spare_registers = plan.spare_registers;
        let (mut start, end) = (self.get(lanes.start), self.get(lanes.end));
        let totals = if plan.overlaps {
            self.overlapping(lanes, &plan.lanes, start, end)
        } else {
            let mut totals = self.identities(lanes, plan.lanes[0]);
            for width in plan.lanes {
                totals = self.fold_down(lanes, totals, width);
                (start, totals) = self.whole_vectors(lanes, width, (start, end), &totals, None);
            }
            totals
        };
        self.set(lanes.folds.iter().map(|fold| fold.result), &totals);
        self.spare_registers = 0;
    }

    fn identities(&mut self, lanes: &Lanes, width: usize) -> Ids {
        let identities = lanes.folds.iter().map(|fold| fold.op.identity(self.kernel.type_of(fold.value)));
        identities.map(|identity| self.b.constant(identity.expect("verified"), width)).collect()
    }

    /// Combines the halves of each total until it has `width` lanes.
    fn fold_down(&mut self, lanes: &Lanes, mut totals: Ids, width: usize) -> Ids {
        for (total, fold) in totals.iter_mut().zip(&lanes.folds) {
            while self.b.shape(*total).lanes > width {
                let mut half = self.b.shape(*total);
                half.lanes /= 2;
                let halves = [0, half.lanes].map(|first| self.b.node(Node::Slice(*total, first), half));
                *total = self.b.apply(fold.op, &halves);
            }
        }
        totals
    }

    /// Runs the widest loop that the range fills once. Its last vector is moved back to end with the range.
    fn overlapping(&mut self, lanes: &Lanes, widths: &[usize], start: Id, end: Id) -> Ids {
        let (width, identities) = (widths[0], self.identities(lanes, widths[0]));
        if width == 1 {
            return self.whole_vectors(lanes, 1, (start, end), &identities, None).1;
        }
        let last = self.b.apply_int(Op::Sub, end, width as i128);
        let fills = self.b.apply(Op::Le, &[start, last]);
        self.either(fills, |this, fills| {
            if !fills {
                return this.overlapping(lanes, &widths[1..], start, end);
            }
            // This outer loop has at most two trips, which share one copy of the body.
            let open = this.b.open_loop([start].iter().chain(&identities).copied().collect());
            let fresh = open.current[0];
            let unfinished = this.b.apply(Op::Lt, &[fresh, end]);
            this.b.push(Step::ExitUnless(unfinished));
            let from = this.b.apply(Op::Min, &[fresh, last]);
            let (reached, totals) =
                this.whole_vectors(lanes, width, (from, end), &open.current[1..], Some(fresh));
            let finals = this.b.close_loop(open, &[&[reached], &totals[..]].concat(), 0);
            this.fold_down(lanes, finals[1..].into(), 1)
        })
    }

    /// Runs `width` iterations at a time while that many are left, and gives the next index and the totals.
    /// Iterations before `fresh` are not folded.
    fn whole_vectors(
        &mut self,
        lanes: &Lanes,
        width: usize,
        (start, end): (Id, Id),
        totals: &[Id],
        fresh: Option<Id>,
    ) -> (Id, Ids) {
        let limit = self.b.apply_int(Op::Sub, end, width as i128 - 1);
        let open = self.b.open_loop([start].iter().chain(totals).copied().collect());
        let first = open.current[0];
        let enough = self.b.apply(Op::Lt, &[first, limit]);
        self.b.push(Step::ExitUnless(enough));
        let stride = self.b.int(self.b.shape(first), 1);
        self.forms[lanes.index.index()] =
            if width == 1 { Form::Whole(first) } else { Form::Linear { first, stride } };
        self.lanes = width;
        self.block(&lanes.body);
        let mut next = Ids::new();
        for ((fold, &total), identity) in
            lanes.folds.iter().zip(&open.current[1..]).zip(self.identities(lanes, width))
        {
            let mut value = self.get(fold.value);
            if let Some(fresh) = fresh {
                let index = self.get(lanes.index);
                let repeated = self.b.apply(Op::Lt, &[index, fresh]);
                value = self.b.apply(Op::Select, &[repeated, identity, value]);
            }
            next.push(self.b.apply(fold.op, &[total, value]));
        }
        next.insert(0, self.b.apply_int(Op::Add, first, width as i128));
        self.lanes = 1;
        let mut finals = self.b.close_loop(open, &next, self.spare_registers);
        (finals.remove(0), finals)
    }
}
