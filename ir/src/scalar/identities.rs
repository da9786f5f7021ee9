//! Algebraic identities that hold for every operand, NaN and signed zeros included.

use super::{DType, Op, Scalar};

/// A cheaper way to get an operation's result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Simpler {
    Operand(usize),
    Constant(Scalar),
    /// Another operation, on the first operand and a constant.
    With(Op, Scalar),
}

/// `known` holds the operands that are constants, and `same` tells whether the last two are one value.
pub(crate) fn simplify(op: Op, dtype: DType, known: &[Option<Scalar>], same: bool) -> Option<Simpler> {
    match (op, known) {
        _ if !dtype.is_plain() => None,
        (Op::Cast(to) | Op::Bitcast(to), _) if to == dtype => Some(Simpler::Operand(0)),
        (Op::Abs, _) if dtype.is_unsigned() => Some(Simpler::Operand(0)),
        (Op::Select, [Some(condition), ..]) => {
            Some(Simpler::Operand(if condition.is_true() { 1 } else { 2 }))
        }
        (Op::Select, _) if same => Some(Simpler::Operand(1)),
        (_, [_, _]) if same => on_itself(op, dtype),
        (_, [_, Some(constant)]) => with_constant(op, *constant),
        (_, [Some(constant), _]) if op.commutes() => match with_constant(op, *constant)? {
            Simpler::Operand(_) => Some(Simpler::Operand(1)),
            Simpler::With(..) => None,
            constant => Some(constant),
        },
        _ => None,
    }
}

fn on_itself(op: Op, dtype: DType) -> Option<Simpler> {
    match op {
        Op::Min | Op::Max | Op::And | Op::Or => Some(Simpler::Operand(0)),
        _ if dtype.is_float() => None,
        Op::Sub | Op::Xor | Op::Rem | Op::FloorMod => Some(Simpler::Constant(Scalar::zero(dtype))),
        Op::Eq | Op::Le => Some(Simpler::Constant(true.into())),
        Op::Ne | Op::Lt => Some(Simpler::Constant(false.into())),
        _ => None,
    }
}

fn with_constant(op: Op, right: Scalar) -> Option<Simpler> {
    let dtype = right.dtype();
    if dtype.is_float() {
        return with_float(op, right);
    }
    let value = right.to_int();
    let power_of_two = value > 0 && value.count_ones() == 1;
    let floors = |floored, truncated| op == floored || (op == truncated && dtype.is_unsigned());
    match op {
        _ if op.identity(dtype) == Some(right) => Some(Simpler::Operand(0)),
        Op::Sub | Op::Shl | Op::Shr if value == 0 => Some(Simpler::Operand(0)),
        Op::Div | Op::FloorDiv if value == 1 => Some(Simpler::Operand(0)),
        Op::Rem | Op::FloorMod if value == 1 => Some(Simpler::Constant(Scalar::zero(dtype))),
        Op::Mul | Op::MulHigh | Op::And | Op::Div | Op::Rem | Op::FloorDiv | Op::FloorMod if value == 0 => {
            Some(Simpler::Constant(right))
        }
        Op::Or if Op::And.identity(dtype) == Some(right) => Some(Simpler::Constant(right)),
        _ if power_of_two && floors(Op::FloorDiv, Op::Div) => {
            Some(Simpler::With(Op::Shr, Scalar::from_int(dtype, value.trailing_zeros().into())))
        }
        _ if power_of_two && floors(Op::FloorMod, Op::Rem) => {
            Some(Simpler::With(Op::And, Scalar::from_int(dtype, value - 1)))
        }
        _ => None,
    }
}

fn with_float(op: Op, right: Scalar) -> Option<Simpler> {
    let value = right.to_float();
    let power_of_two = value.to_bits() << 12 == 0 && (1e-30..1e30).contains(&value.abs());
    match op {
        // Adding +0 would turn -0 into +0.
        Op::Add if value == 0.0 && value.is_sign_negative() => Some(Simpler::Operand(0)),
        Op::Sub if right.bits() == 0 => Some(Simpler::Operand(0)),
        Op::Mul | Op::Div if value == 1.0 => Some(Simpler::Operand(0)),
        Op::Min | Op::Max if op.identity(right.dtype()) == Some(right) => Some(Simpler::Operand(0)),
        Op::Div if power_of_two => {
            Some(Simpler::With(Op::Mul, Scalar::from_float(right.dtype(), 1.0 / value)))
        }
        _ => None,
    }
}
