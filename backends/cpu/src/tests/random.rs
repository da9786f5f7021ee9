//! Random kernels, which mix types, uniform, linear and varying values, branches and loops.

use fusewire_ir::kernel::Source;

use super::*;

struct Generator {
    state: u64,
    operations: Vec<Op>,
    /// A few types for each kernel, so that kernels differ in their lanes.
    types: Vec<DType>,
    /// The values in scope.
    values: Vec<Value>,
    lane: Value,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.state =
            self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 33) as usize % limit
    }

    fn dtype(&mut self) -> DType {
        let choice = self.below(self.types.len());
        self.types[choice]
    }

    /// A constant, or a value that is most often a recent one.
    fn value(&mut self, b: &mut Builder, dtype: DType) -> Value {
        let reach = [3, 3, 8, usize::MAX][self.below(4)].min(self.values.len());
        let choice = self.values.len() - 1 - self.below(reach);
        if self.below(6) == 0 {
            b.int(dtype, self.below(20) as i64 - 4)
        } else {
            b.cast(self.values[choice], dtype)
        }
    }

    fn condition(&mut self, b: &mut Builder) -> Value {
        let dtype = self.dtype();
        let operands = [(); 2].map(|()| self.value(b, dtype));
        b.apply([Op::Lt, Op::Le, Op::Ne][self.below(3)], &operands)
    }

    /// Builds an inner block, and gives values of these types from it.
    fn inner(&mut self, b: &mut Builder, parameters: &[Value], types: &[DType], depth: usize) -> Vec<Value> {
        let outer = self.values.len();
        self.values.extend(parameters);
        if !parameters.is_empty() && self.below(2) == 0 {
            let goes_on = self.condition(b);
            b.exit_unless(goes_on);
        }
        (0..self.below(6)).for_each(|_| self.step(b, depth + 1));
        let yields = types.iter().map(|&dtype| self.value(b, dtype)).collect();
        self.values.truncate(outer);
        yields
    }

    fn step(&mut self, b: &mut Builder, depth: usize) {
        let (dtype, types) = (self.dtype(), [self.dtype(), DType::Bool, self.dtype()]);
        let results = match self.below(16) {
            0 if depth < 3 => {
                let condition = self.condition(b);
                b.branch(condition, |b, _| self.inner(b, &[], &types, depth))
            }
            1 if depth < 3 => {
                let [start, end] = [1, 7].map(|mask| {
                    let bound = self.value(b, DType::I32);
                    b.apply_int(Op::And, bound, mask)
                });
                let initial = types.map(|dtype| self.value(b, dtype));
                b.repeat((start, end, 1), &initial, |b, k, now| {
                    self.inner(b, &[&[k], now].concat(), &types, depth)
                })
            }
            2 | 3 => {
                let (any, width) = (self.value(b, DType::I32), 1 + self.below(4));
                let number = [self.lane, self.lane, b.apply_int(Op::And, any, 63)][self.below(3)];
                let memory = b.buffer(dtype, false);
                let at = group(b, memory, number, width);
                b.load_several(at, width).to_vec()
            }
            4 => {
                let (memory, width) = (b.buffer(dtype, true), 1 + self.below(4));
                let values: Vec<_> = (0..width).map(|_| self.value(b, dtype)).collect();
                let at = group(b, memory, self.lane, width);
                b.store(at, &values);
                Vec::new()
            }
            5 => vec![self.condition(b)],
            _ => {
                let dtype = if self.below(8) == 0 { DType::Bool } else { dtype };
                let fitting: Vec<Op> =
                    self.operations.iter().copied().filter(|op| op.accepts(dtype)).collect();
                let op = fitting[self.below(fitting.len())];
                let mut operands: Vec<_> = (0..op.arity()).map(|_| self.value(b, dtype)).collect();
                if op == Op::Select {
                    operands[0] = self.condition(b);
                }
                vec![b.apply(op, &operands)]
            }
        };
        self.values.extend(results);
    }
}

#[test]
fn random_kernels_agree_with_the_interpreter() {
    // A bitcast would show the bits of a NaN, which are not specified.
    let plain = Op::all().filter(|op| !matches!(op, Op::Maths(_) | Op::Cast(_) | Op::Bitcast(_)));
    let operations: Vec<Op> = plain.collect();
    for seed in 0..150 {
        let kernel = over_lanes(DType::I32, |b, lane| {
            let values = vec![b.define(Source::Argument(0)), lane];
            let mut generator =
                Generator { state: seed, operations: operations.clone(), types: Vec::new(), values, lane };
            generator.types = (0..=seed % 3).map(|_| DType::PLAIN[1 + generator.below(10)]).collect();
            generator.values.push(input(b, generator.types[0], lane));
            (0..5 + generator.below(40)).for_each(|_| generator.step(b, 0));
            generator.values.iter().rev().take(4).for_each(|&value| output(b, lane, value));
            (0..seed % 2).map(|_| (Op::Add, generator.value(b, DType::U16))).collect()
        });
        check(&kernel, &[1, 3, 6, 19, 64, 141], |slot, _| noise(kernel.buffers[slot].dtype, 600, slot));
    }
}
