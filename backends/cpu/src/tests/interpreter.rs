//! Runs one group of a kernel, one lane at a time.

use fusewire_ir::kernel::{Address, AtomicOp, Block, Inst, Kernel, Lanes, Loop, Memory, Source, Value};
use fusewire_ir::{Op, Scalar};

use super::Array;

/// Gives the buffers as the kernel leaves them.
pub fn run(kernel: &Kernel, buffers: Vec<Array>, argument: Scalar) -> Vec<Array> {
    let shared =
        kernel.shared.iter().map(|array| vec![Scalar::zero(array.dtype); array.len as usize]).collect();
    let values = kernel.types.iter().map(|&dtype| Scalar::zero(dtype)).collect();
    let mut interpreter = Interpreter { buffers, shared, values, argument };
    interpreter.block(&kernel.body);
    interpreter.buffers
}

struct Interpreter {
    buffers: Vec<Array>,
    shared: Vec<Array>,
    values: Array,
    argument: Scalar,
}

impl Interpreter {
    fn get(&self, value: Value) -> Scalar {
        self.values[value.index()]
    }

    /// Makes all the assignments at once.
    fn assign(&mut self, pairs: impl Iterator<Item = (Value, Value)>) {
        let fetched: Vec<_> = pairs.map(|(target, source)| (target, self.get(source))).collect();
        fetched.into_iter().for_each(|(target, value)| self.values[target.index()] = value);
    }

    fn element(&mut self, at: &Address, field: usize) -> &mut Scalar {
        let index = (self.get(at.index).to_int() + i128::from(at.offset)) as usize + field;
        match at.memory {
            Memory::Buffer(slot) => &mut self.buffers[slot as usize][index],
            Memory::Shared(slot) => &mut self.shared[slot as usize][index],
        }
    }

    /// Gives false if the block left its loop.
    fn block(&mut self, block: &Block) -> bool {
        for inst in block {
            match inst {
                Inst::Define { result, source: Source::Constant(constant) } => {
                    self.values[result.index()] = *constant
                }
                Inst::Define { result, source: Source::Argument(_) } => {
                    self.values[result.index()] = self.argument
                }
                Inst::Apply { result, op, args } => {
                    self.values[result.index()] =
                        op.evaluate(&args.iter().map(|&arg| self.get(arg)).collect::<Array>());
                }
                Inst::Load { results, at } => {
                    results
                        .iter()
                        .enumerate()
                        .for_each(|(k, result)| self.values[result.index()] = *self.element(at, k));
                }
                Inst::Store { at, values } => {
                    values.iter().enumerate().for_each(|(k, &value)| *self.element(at, k) = self.get(value));
                }
                Inst::Atomic { result, op, at, value } => {
                    self.values[result.index()] = *self.element(at, 0);
                    *self.element(at, 0) = self.updated(*op, self.get(*result), self.get(*value));
                }
                Inst::If { condition, then, otherwise, results } => {
                    let side = if self.get(*condition).is_true() { then } else { otherwise };
                    self.block(&side.body);
                    self.assign(results.iter().copied().zip(side.yields.iter().copied()));
                }
                Inst::Loop(repeat) => self.repeat(repeat),
                Inst::ExitUnless(condition) if !self.get(*condition).is_true() => return false,
                Inst::Lanes(lanes) => self.lanes(lanes),
                Inst::Define { .. } | Inst::Barrier | Inst::ExitUnless(_) => {}
                other => unreachable!("the capabilities rule out {other:?}"),
            }
        }
        true
    }

    fn updated(&self, op: AtomicOp, old: Scalar, operand: Scalar) -> Scalar {
        let op = match op {
            AtomicOp::CompareExchange { expected } if self.get(expected) != old => return old,
            AtomicOp::CompareExchange { .. } | AtomicOp::Exchange => return operand,
            AtomicOp::Add => Op::Add,
            AtomicOp::Min => Op::Min,
            AtomicOp::Max => Op::Max,
            AtomicOp::And => Op::And,
            AtomicOp::Or => Op::Or,
            AtomicOp::Xor => Op::Xor,
            other => unreachable!("the capabilities rule out {other:?}"),
        };
        op.evaluate(&[old, operand])
    }

    fn counts(&self, start: Value, end: Value) -> impl Iterator<Item = Scalar> + use<> {
        let (start, end) = (self.get(start), self.get(end));
        (start.to_int()..end.to_int()).map(move |count| Scalar::from_int(start.dtype(), count))
    }

    fn repeat(&mut self, repeat: &Loop) {
        self.assign(repeat.carried.iter().map(|variable| (variable.current, variable.initial)));
        for count in self.counts(repeat.start, repeat.end).step_by(repeat.step as usize) {
            self.values[repeat.index.index()] = count;
            if !self.block(&repeat.body) {
                break;
            }
            self.assign(repeat.carried.iter().map(|variable| (variable.current, variable.next)));
        }
        self.assign(repeat.carried.iter().map(|variable| (variable.result, variable.current)));
    }

    fn lanes(&mut self, lanes: &Lanes) {
        for fold in &lanes.folds {
            self.values[fold.result.index()] = fold.op.identity(self.get(fold.value).dtype()).unwrap();
        }
        for count in self.counts(lanes.start, lanes.end) {
            self.values[lanes.index.index()] = count;
            self.block(&lanes.body);
            for fold in &lanes.folds {
                self.values[fold.result.index()] =
                    fold.op.evaluate(&[self.get(fold.result), self.get(fold.value)]);
            }
        }
    }
}
