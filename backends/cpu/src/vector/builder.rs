//! Builds the vector form. It folds constants, shares repeated nodes and hoists them out of loops, so that
//! an emitter needs no optimiser.

use fusewire_ir::{DType, Op, Scalar};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Id, Ids, Masking, Node, Shape, Variable, VectorKernel, VectorStep};

#[derive(Default)]
struct Scope {
    steps: Vec<VectorStep>,
    /// The depth of the nearest branch, which is as far out as a node may move.
    floor: usize,
}

pub struct Builder {
    pub function: VectorKernel,
    masking: Masking,
    depths: Vec<usize>,
    available: FxHashMap<(Node, Shape), Id>,
    /// The bytes, 0 or 1, that some booleans were read from.
    bytes_of: FxHashMap<Id, Id>,
    /// The counters of loops that start from a constant which is not negative.
    pub counters: FxHashSet<Id>,
    scopes: Vec<Scope>,
}

/// A loop whose body is being built.
pub struct OpenLoop {
    initial: Ids,
    pub current: Ids,
}

impl Builder {
    pub fn new(masking: Masking) -> Builder {
        Builder {
            masking,
            function: VectorKernel::default(),
            depths: Vec::new(),
            available: FxHashMap::default(),
            bytes_of: FxHashMap::default(),
            counters: FxHashSet::default(),
            scopes: vec![Scope::default()],
        }
    }

    pub fn finish(mut self) -> VectorKernel {
        self.function.body = self.leave();
        self.function
    }

    pub fn shape(&self, id: Id) -> Shape {
        self.function.shape(id)
    }

    pub fn push(&mut self, step: VectorStep) {
        self.scopes.last_mut().expect("a scope is open").steps.push(step);
    }

    /// Names the result of a step in the current scope.
    pub fn result(&mut self, shape: Shape) -> Id {
        self.add(Node::Result, shape, self.scopes.len() - 1)
    }

    fn add(&mut self, node: Node, shape: Shape, depth: usize) -> Id {
        self.function.nodes.push((node, shape));
        self.depths.push(depth);
        Id(self.depths.len() - 1)
    }

    pub fn node(&mut self, node: Node, shape: Shape) -> Id {
        let key = (node, shape);
        if let Some(&id) = self.available.get(&key) {
            return id;
        }
        let operands = key.0.operands();
        let floor = if operands.is_empty() { 0 } else { self.floor() };
        let depth = operands.iter().map(|operand| self.depths[operand.0]).fold(floor, usize::max);
        let id = self.add(key.0.clone(), shape, depth);
        if !matches!(key.0, Node::Constant(_) | Node::Ramp(_)) {
            self.scopes[depth].steps.push(VectorStep::Compute(id));
        }
        self.available.insert(key, id);
        id
    }

    pub fn constant(&mut self, constant: Scalar, lanes: usize) -> Id {
        self.node(Node::Constant(constant), Shape { dtype: constant.dtype(), lanes })
    }

    pub fn int(&mut self, shape: Shape, value: i128) -> Id {
        self.constant(Scalar::from_int(shape.dtype, value), shape.lanes)
    }

    /// Widens a scalar to `lanes`. A vector stays as it is.
    pub fn splat(&mut self, id: Id, lanes: usize) -> Id {
        let shape = self.shape(id);
        match self.function.constant(id) {
            _ if shape.lanes == lanes => id,
            Some(constant) => self.constant(constant, lanes),
            None => self.node(Node::Splat(id), Shape { lanes, ..shape }),
        }
    }

    pub fn any(&mut self, mask: Id) -> Id {
        let shape = self.shape(mask);
        if shape.lanes == 1 { mask } else { self.node(Node::Any(mask), Shape { lanes: 1, ..shape }) }
    }

    /// Splits a sum into a term from outside a loop and that loop's counter.
    pub fn counted(&self, sum: Id) -> Option<[Id; 2]> {
        let Node::Apply(Op::Add, terms) = self.function.node(sum) else { return None };
        let splits = |&[rest, counter]: &[Id; 2]| {
            self.counters.contains(&counter) && self.depths[rest.0] < self.depths[counter.0]
        };
        [[terms[0], terms[1]], [terms[1], terms[0]]].into_iter().find(splits)
    }

    /// Whether a value is computed outside the loop that has this counter.
    pub fn is_outside(&self, id: Id, counter: Id) -> bool {
        self.depths[id.0] < self.depths[counter.0]
    }

    /// The boolean that a byte in memory stands for.
    pub fn truth(&mut self, byte: Id) -> Id {
        let truth = self.apply_int(Op::Ne, byte, 0);
        self.bytes_of.insert(truth, byte);
        truth
    }

    pub fn cast(&mut self, id: Id, to: DType) -> Id {
        self.apply(Op::Cast(to), &[id])
    }

    pub fn apply_int(&mut self, op: Op, id: Id, value: i128) -> Id {
        let constant = self.int(Shape { lanes: 1, ..self.shape(id) }, value);
        self.apply(op, &[id, constant])
    }

    /// Applies an operation to any mixture of scalars and vectors.
    pub fn apply(&mut self, op: Op, args: &[Id]) -> Id {
        let lanes = args.iter().map(|&arg| self.shape(arg).lanes).max().expect("there is an operand");
        let shape = Shape { dtype: op.returns(self.shape(args[args.len() - 1]).dtype), lanes };
        if let Some(simpler) = self.simplify(op, args, shape) {
            return self.splat(simpler, lanes);
        }
        let mut args = Ids::from_slice(args);
        let widened = if matches!(op, Op::Shl | Op::Shr) { 1 } else { args.len() };
        for arg in &mut args[..widened] {
            *arg = self.splat(*arg, lanes);
        }
        self.node(Node::Apply(op, args), shape)
    }

    fn simplify(&mut self, op: Op, args: &[Id], shape: Shape) -> Option<Id> {
        let known = |&arg: &Id| self.function.constant(arg);
        if op != Op::MulHigh && args.iter().all(|arg| known(arg).is_some()) {
            let constants: Vec<Scalar> = args.iter().filter_map(known).collect();
            return Some(self.constant(op.evaluate(&constants), 1));
        }
        if op.commutes() && known(&args[0]).is_some() && known(&args[1]).is_none() {
            return Some(self.apply(op, &[args[1], args[0]]));
        }
        if let Some(simpler) = self.move_negation(op, args, shape) {
            return Some(simpler);
        }
        let last =
            self.function.constant(args[args.len() - 1]).filter(|constant| constant.dtype().is_integer());
        match (op, last.map(Scalar::to_int)) {
            (Op::Cast(to) | Op::Bitcast(to), _) if to == self.shape(args[0]).dtype => Some(args[0]),
            (Op::Cast(to), _) => self.bytes_of.get(&args[0]).copied().map(|byte| self.cast(byte, to)),
            (Op::Add | Op::Sub | Op::Shl | Op::Shr, Some(0)) | (Op::Mul, Some(1)) => Some(args[0]),
            (Op::Mul, Some(0)) => Some(args[1]),
            (Op::Mul, Some(factor @ 2..)) if factor.count_ones() == 1 => {
                Some(self.apply_int(Op::Shl, args[0], factor.ilog2().into()))
            }
            (Op::Div, Some(divisor)) => Some(self.divide_by_constant(args[0], divisor)),
            (Op::Div, None) if shape.lanes > 1 && shape.dtype.is_integer() && shape.dtype.bytes() < 8 => {
                Some(self.divide_as_floats(args[0], args[1]))
            }
            (Op::Select, _) if args[1] == args[2] => Some(args[1]),
            (Op::Select, _) if shape.lanes > 1 && shape.dtype.is_integer() => self.count_if(args),
            _ => None,
        }
    }

    /// What a scalar would be if a loop's counter were greater by `steps`, unless that takes a division or more
    /// than `budget` operations. Loads and other results are taken to stay as they are.
    pub fn advanced(&mut self, id: Id, counter: Id, steps: i128, budget: &mut usize) -> Option<Id> {
        match self.function.node(id).clone() {
            _ if id == counter => Some(self.apply_int(Op::Add, counter, steps)),
            Node::Apply(op, args) if !self.is_outside(id, counter) => {
                *budget = budget.checked_sub(1).filter(|_| op != Op::Div)?;
                let args: Option<Ids> =
                    args.into_iter().map(|arg| self.advanced(arg, counter, steps, budget)).collect();
                Some(self.apply(op, &args?))
            }
            _ => Some(id),
        }
    }

    /// Brings the negation in a comparison into the open, where a use can often absorb it.
    fn move_negation(&mut self, op: Op, args: &[Id], shape: Shape) -> Option<Id> {
        let dtype = self.shape(args[0]).dtype;
        let opposite = match (op, self.function.negated(args[0])) {
            (Op::Not, Some(original)) => return Some(original),
            (Op::Select, Some(original)) => return Some(self.apply(op, &[original, args[2], args[1]])),
            _ if shape.lanes == 1 || !dtype.is_integer() || self.masking == Masking::Registers => {
                return None;
            }
            (Op::Ne, _) => Op::Eq,
            (Op::Lt, _) if dtype.is_unsigned() => Op::Le,
            _ => return None,
        };
        let fails = self.apply(opposite, &[args[1], args[0]]);
        Some(self.apply(Op::Not, &[fails]))
    }

    /// Turns `if c { n + 1 } else { n }` into `n + c`, which needs no blend.
    fn count_if(&mut self, args: &[Id]) -> Option<Id> {
        let Node::Apply(Op::Add, terms) = self.function.node(args[1]) else { return None };
        let one = self.function.constant(terms[1]).filter(|one| one.bits() == 1 && terms[0] == args[2])?;
        let step = self.cast(args[0], one.dtype());
        Some(self.apply(Op::Add, &[args[2], step]))
    }

    fn floor(&self) -> usize {
        self.scopes.last().map_or(0, |scope| scope.floor)
    }

    fn leave(&mut self) -> Vec<VectorStep> {
        let steps = self.scopes.pop().expect("a scope is open").steps;
        for step in &steps {
            if let VectorStep::Compute(id) = step {
                self.available.remove(&self.function.nodes[id.0]);
            }
        }
        steps
    }

    /// Starts one side of a branch.
    pub fn open_side(&mut self) {
        self.scopes.push(Scope { steps: Vec::new(), floor: self.scopes.len() });
    }

    pub fn close_side(&mut self, yields: Ids) -> (Vec<VectorStep>, Ids) {
        (self.leave(), yields)
    }

    pub fn branch(&mut self, condition: Id, rare: bool, sides: [(Vec<VectorStep>, Ids); 2]) -> Ids {
        let results: Ids = sides[0].1.iter().map(|&id| self.result(self.shape(id))).collect();
        self.push(VectorStep::If { condition, rare, sides, results: results.clone() });
        results
    }

    pub fn open_loop(&mut self, initial: Ids) -> OpenLoop {
        self.scopes.push(Scope { steps: Vec::new(), floor: self.floor() });
        let current = initial.iter().map(|&id| self.result(self.shape(id))).collect();
        OpenLoop { initial, current }
    }

    /// How many vectors a loop that has just ended takes from outside it, constants aside.
    fn invariants(&self, body: &[VectorStep]) -> usize {
        let operands = body.iter().flat_map(|step| match step {
            VectorStep::Compute(id) => self.function.node(*id).operands(),
            _ => &[],
        });
        let is_invariant = |id: &&Id| {
            self.depths[id.0] < self.scopes.len()
                && self.shape(**id).lanes > 1
                && self.function.constant(**id).is_none()
        };
        operands.filter(is_invariant).collect::<FxHashSet<_>>().len()
    }

    /// Ends the innermost loop, and gives the final values of its variables.
    pub fn close_loop(&mut self, open: OpenLoop, next: &[Id], spare_registers: usize) -> Ids {
        let body = self.leave();
        let spare_registers = spare_registers.saturating_sub(self.invariants(&body));
        let variable = |k| Variable { initial: open.initial[k], current: open.current[k], next: next[k] };
        self.push(VectorStep::Loop {
            variables: (0..next.len()).map(variable).collect(),
            body,
            spare_registers,
        });
        for id in &open.current {
            self.depths[id.0] -= 1;
        }
        open.current
    }
}
