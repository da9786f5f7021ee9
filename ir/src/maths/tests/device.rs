//! Runs an expansion as devices of several kinds would.

use crate::kernel::{Address, Block, Builder, Inst, Kernel, Source, walk};
use crate::maths::{divide, expand};
use crate::{DType, Op, Scalar};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Device {
    Fused,
    /// Rounds twice in a multiply-add.
    Unfused,
    /// Unfused, and its quotients and roots are up to 2.5 ULP out.
    Inexact,
    /// Fused, and takes subnormals for zero.
    Flushing,
    /// Both, as SwiftShader is.
    UnfusedAndFlushing,
}

impl Device {
    pub const ALL: [Device; 5] =
        [Device::Fused, Device::Unfused, Device::Inexact, Device::Flushing, Device::UnfusedAndFlushing];

    pub fn flushes(self) -> bool {
        matches!(self, Device::Flushing | Device::UnfusedAndFlushing)
    }

    fn apply(self, op: Op, args: &mut [Scalar]) -> Scalar {
        if matches!(op, Op::Shl | Op::Shr) {
            assert!((0..args[1].dtype().bits().into()).contains(&args[1].to_int()));
        }
        match (self, op) {
            (Device::Unfused | Device::Inexact, Op::MulAdd) => {
                Op::Add.evaluate(&[Op::Mul.evaluate(&args[..2]), args[2]])
            }
            (Device::Inexact, Op::Div | Op::Sqrt) => {
                let exact = op.evaluate(args);
                let error = super::scramble(args[0].bits() ^ exact.bits().rotate_left(17)) % 5;
                let moved =
                    Scalar::from_bits(exact.dtype(), exact.bits().wrapping_add(error).wrapping_sub(2));
                if is_normal(exact) && is_normal(moved) { moved } else { exact }
            }
            (Device::UnfusedAndFlushing, Op::MulAdd) => {
                let product = self.apply(Op::Mul, &mut args[..2]);
                self.apply(Op::Add, &mut [product, args[2]])
            }
            _ if self.flushes() && !matches!(op, Op::Bitcast(_) | Op::Select) => {
                args.iter_mut().for_each(|arg| *arg = flushed(*arg));
                flushed(op.evaluate(args))
            }
            _ => op.evaluate(args),
        }
    }
}

fn is_normal(x: Scalar) -> bool {
    if x.dtype() == DType::F32 { (x.to_float() as f32).is_normal() } else { x.to_float().is_normal() }
}

pub fn is_subnormal(x: Scalar) -> bool {
    x.dtype().is_float() && x.to_float().is_finite() && x.to_float() != 0.0 && !is_normal(x)
}

fn flushed(x: Scalar) -> Scalar {
    if is_subnormal(x) { Scalar::from_float(x.dtype(), x.to_float() * 0.0) } else { x }
}

/// A kernel that stores one operation of its arguments.
pub struct Expansion {
    pub kernel: Kernel,
    values: Vec<Scalar>,
    stored: Option<Scalar>,
}

impl Expansion {
    pub fn new(op: Op, dtype: DType) -> Expansion {
        Expansion::with_constants(op, dtype, [None; 2])
    }

    /// Expands the operation, and checks that nothing illegal is left.
    pub fn with_constants(op: Op, dtype: DType, constants: [Option<Scalar>; 2]) -> Expansion {
        let mut builder = Builder::new(DType::I32, 1);
        let out = Address::new(builder.buffer(dtype, true), builder.constant(0));
        let args = constants.map(|constant| {
            let argument = builder.argument(dtype);
            constant.map_or(argument, |constant| builder.constant(constant))
        });
        let result = match op {
            Op::Maths(function) => {
                expand(&mut builder, crate::maths::Compiler::Loose, function, &args[..op.arity()])
            }
            _ => divide(&mut builder, crate::maths::Compiler::Loose, op, args[0], args[1]),
        };
        builder.store(out, &[result]);
        let kernel = builder.finish();
        kernel.verify().unwrap();
        walk(&kernel.body, &mut |inst| {
            if let Inst::Apply { result, op, .. } = *inst {
                assert!(!matches!(op, Op::Maths(_) | Op::Rem | Op::FloorDiv | Op::FloorMod));
                assert!(op != Op::Div || kernel.type_of(result).is_float());
                assert!(kernel.type_of(result).bytes() <= dtype.bytes());
            }
        });
        Expansion { values: vec![false.into(); kernel.types.len()], kernel, stored: None }
    }

    pub fn run(&mut self, device: Device, operands: &[Scalar]) -> Scalar {
        let body = std::mem::take(&mut self.kernel.body);
        self.block(&body, device, operands);
        self.kernel.body = body;
        self.stored.take().unwrap()
    }

    /// Whether the block ran to its end.
    fn block(&mut self, block: &Block, device: Device, operands: &[Scalar]) -> bool {
        for inst in block {
            match inst {
                Inst::Define { result, source: Source::Constant(value) } => {
                    self.values[result.index()] = *value
                }
                Inst::Define { result, source: Source::Argument(slot) } => {
                    self.values[result.index()] = operands[*slot as usize];
                }
                Inst::Apply { result, op, args } => {
                    let mut known = [0, 1, 2].map(|k| self.values[args[k.min(args.len() - 1)].index()]);
                    self.values[result.index()] = device.apply(*op, &mut known[..args.len()]);
                }
                Inst::Store { values, .. } => self.stored = Some(self.values[values[0].index()]),
                Inst::If { condition, then, otherwise, results } => {
                    let side = if self.values[condition.index()].is_true() { then } else { otherwise };
                    self.block(&side.body, device, operands);
                    for (result, value) in results.iter().zip(&side.yields) {
                        self.values[result.index()] = self.values[value.index()];
                    }
                }
                Inst::ExitUnless(condition) if self.values[condition.index()].is_true() => {}
                Inst::ExitUnless(_) => return false,
                Inst::Loop(repeat) => {
                    let mut state: Vec<_> =
                        repeat.carried.iter().map(|v| self.values[v.initial.index()]).collect();
                    for _ in 0..self.values[repeat.end.index()].to_int() {
                        for (variable, &value) in repeat.carried.iter().zip(&state) {
                            self.values[variable.current.index()] = value;
                        }
                        if !self.block(&repeat.body, device, operands) {
                            break;
                        }
                        state = repeat.carried.iter().map(|v| self.values[v.next.index()]).collect();
                    }
                    for (variable, value) in repeat.carried.iter().zip(state) {
                        self.values[variable.result.index()] = value;
                    }
                }
                _ => panic!("an expansion holds {inst:?}"),
            }
        }
        true
    }
}
