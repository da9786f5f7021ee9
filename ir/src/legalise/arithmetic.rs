//! Expands the operations that no machine does as the semantics ask.

use crate::kernel::{Builder, Kernel, Rewriter, Value};
use crate::maths::{self, Compiler};
use crate::{DType, Op, Scalar};

/// Gives a kernel in which:
/// - there is no `Maths`, `FloorDiv` or `FloorMod`, and no `Rem` of floats;
/// - an integer `Div` or `Rem` never has a divisor of 0, nor one of -1;
/// - a shift's count is never negative, and is under the width.
pub fn expand_arithmetic(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Expander(Compiler::Loose, None))
}

/// As [`expand_arithmetic`], for a compiler that does each float operation as it is written. The code is shorter,
/// since nothing has to be hidden from that, and it gives the same bits.
pub fn expand_faithful_arithmetic(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Expander(Compiler::Faithful, None))
}

/// Expands only the operations on `f64`, into the short code that suits [emulation](super::emulate_wide_types).
pub fn expand_emulated_doubles(kernel: &Kernel) -> Kernel {
    expand_floats(kernel, Compiler::Emulating, DType::F64)
}

/// Expands only the operations on one type of float.
pub(super) fn expand_floats(kernel: &Kernel, compiler: Compiler, dtype: DType) -> Kernel {
    kernel.rewrite(&mut Expander(compiler, Some(dtype)))
}

/// It may keep to one type.
struct Expander(Compiler, Option<DType>);

impl Rewriter for Expander {
    fn apply(&mut self, builder: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        match op {
            _ if self.1.is_some_and(|only| only != dtype) => builder.apply(op, args),
            Op::Maths(function) => maths::expand(builder, self.0, function, args),
            Op::Rem | Op::FloorDiv | Op::FloorMod if dtype.is_float() => {
                maths::divide(builder, self.0, op, args[0], args[1])
            }
            Op::Div | Op::Rem | Op::FloorDiv | Op::FloorMod if dtype.is_integer() => {
                divide(builder, op, args[0], args[1])
            }
            Op::Shl | Op::Shr => shift(builder, op, args[0], args[1]),
            _ => builder.apply(op, args),
        }
    }
}

fn divide(builder: &mut Builder, op: Op, dividend: Value, divisor: Value) -> Value {
    let dtype = builder.type_of(dividend);
    let [zero, one] = [0, 1].map(|value| builder.int(dtype, value));
    let by_zero = builder.apply(Op::Eq, &[divisor, zero]);
    let by_minus_one =
        if dtype.is_signed() { builder.apply_int(Op::Eq, divisor, -1) } else { builder.constant(false) };
    let traps = builder.apply(Op::Or, &[by_zero, by_minus_one]);
    let safe = builder.select(traps, one, divisor);
    let quotient = builder.apply(Op::Div, &[dividend, safe]);
    let whole = builder.apply(Op::Mul, &[quotient, safe]);
    let remainder = builder.apply(Op::Sub, &[dividend, whole]);
    let rounded_up = if dtype.is_signed() && matches!(op, Op::FloorDiv | Op::FloorMod) {
        let signs = builder.apply(Op::Xor, &[remainder, divisor]);
        let signs_differ = builder.apply(Op::Lt, &[signs, zero]);
        let inexact = builder.apply(Op::Ne, &[remainder, zero]);
        builder.apply(Op::And, &[signs_differ, inexact])
    } else {
        builder.constant(false)
    };
    if matches!(op, Op::Rem | Op::FloorMod) {
        let correction = builder.select(rounded_up, divisor, zero);
        return builder.apply(Op::Add, &[remainder, correction]);
    }
    let correction = builder.cast(rounded_up, dtype);
    let quotient = builder.apply(Op::Sub, &[quotient, correction]);
    let negated = builder.apply(Op::Sub, &[zero, dividend]);
    let quotient = builder.select(by_minus_one, negated, quotient);
    builder.select(by_zero, zero, quotient)
}

fn shift(builder: &mut Builder, op: Op, value: Value, count: Value) -> Value {
    let dtype = builder.type_of(value);
    let last = i64::from(dtype.bits()) - 1;
    let unsigned = builder.apply(Op::Bitcast(dtype.unsigned()), &[count]);
    let in_range = builder.apply_int(Op::Le, unsigned, last);
    let last = builder.int(dtype, last);
    let count = builder.select(in_range, count, last);
    let shifted = builder.apply(op, &[value, count]);
    if op == Op::Shr && dtype.is_signed() {
        return shifted;
    }
    let zero = builder.constant(Scalar::zero(dtype));
    builder.select(in_range, shifted, zero)
}
