//! Scalar operations on the host, for constant folding. They give the bits that compiled code gives.

use super::{DType, Op, Scalar};

impl Op {
    /// Applies the operation.
    ///
    /// # Panics
    /// If [`Op::result_type`] refuses the operands' types.
    pub fn evaluate(self, operands: &[Scalar]) -> Scalar {
        let first = operands[0];
        match self {
            Op::Select => operands[if first.is_true() { 1 } else { 2 }],
            Op::Surrogate | Op::Kept => first,
            Op::Term => Op::Mul.evaluate(operands),
            Op::Cast(to) => first.cast(to),
            Op::Bitcast(to) => Scalar::from_bits(to, first.bits()),
            Op::Widen(half) => Scalar::from_bits(half, first.bits()).cast(DType::F32),
            Op::Narrow(half) => Scalar::from_bits(DType::U16, first.cast(half).bits()),
            _ if self == Op::Complex || !first.dtype().is_plain() => {
                crate::expand::evaluate_erased(self, operands)
            }
            Op::Maths(function) => crate::maths::evaluate(function, operands),
            _ if first.dtype() == DType::F32 => single(self, operands),
            _ if first.dtype() == DType::F64 => double(self, operands),
            _ => integer(self, first, operands[operands.len() - 1]),
        }
    }
}

fn integer(op: Op, left: Scalar, right: Scalar) -> Scalar {
    let dtype = left.dtype();
    let (a, b) = (left.to_int(), right.to_int());
    let count = if (0..dtype.bits().into()).contains(&b) { b as u32 } else { 64 };
    let floor_div = || a / b - i128::from(a % b != 0 && (a < 0) != (b < 0));
    let value = match op {
        Op::Eq => return (a == b).into(),
        Op::Ne => return (a != b).into(),
        Op::Lt => return (a < b).into(),
        Op::Le => return (a <= b).into(),
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::Not => !a,
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.wrapping_mul(b),
        Op::MulHigh => (a * b) >> 32,
        Op::Div | Op::Rem | Op::FloorDiv | Op::FloorMod if b == 0 => 0,
        Op::Div => a / b,
        Op::Rem => a % b,
        Op::FloorDiv => floor_div(),
        Op::FloorMod => a - floor_div() * b,
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Shl => a << count,
        Op::Shr => a >> count,
        _ => panic!("{op} is not defined on {dtype}"),
    };
    Scalar::from_bits(dtype, value as u64)
}

macro_rules! float_operations {
    ($name:ident, $float:ident) => {
        fn $name(op: Op, operands: &[Scalar]) -> Scalar {
            let [a, b, c] =
                [0, 1, 2].map(|k| operands.get(k).map_or(0.0, |x| $float::from_bits(x.bits() as _)));
            let wrong_side = |remainder: $float| remainder != 0.0 && (remainder < 0.0) != (b < 0.0);
            let value = match op {
                Op::Eq => return (a == b).into(),
                Op::Ne => return (a != b).into(),
                Op::Lt => return (a < b).into(),
                Op::Le => return (a <= b).into(),
                Op::Neg => -a,
                Op::Abs => a.abs(),
                Op::Sqrt => a.sqrt(),
                Op::Floor => a.floor(),
                Op::Ceil => a.ceil(),
                Op::Trunc => a.trunc(),
                Op::Round => a.round_ties_even(),
                Op::Add => a + b,
                Op::Sub => a - b,
                Op::Mul => a * b,
                Op::Div => a / b,
                Op::Rem => a % b,
                // MinGW's `fma` rounds more than once.
                Op::MulAdd => libm::Libm::<$float>::fma(a, b, c),
                Op::Min | Op::Max if a.is_nan() || b.is_nan() => $float::NAN,
                Op::Min => std::cmp::min_by(a, b, $float::total_cmp),
                Op::Max => std::cmp::max_by(a, b, $float::total_cmp),
                Op::FloorMod => match a % b {
                    0.0 => $float::copysign(0.0, b),
                    remainder if wrong_side(remainder) => remainder + b,
                    remainder => remainder,
                },
                Op::FloorDiv if b == 0.0 => a / b,
                Op::FloorDiv => {
                    let remainder = a % b;
                    match (a - remainder) / b - if wrong_side(remainder) { 1.0 } else { 0.0 } {
                        0.0 => $float::copysign(0.0, a / b),
                        near if near - near.floor() > 0.5 => near.floor() + 1.0,
                        near => near.floor(),
                    }
                }
                _ => panic!("{op} is not defined on floats"),
            };
            value.into()
        }
    };
}
float_operations!(single, f32);
float_operations!(double, f64);
