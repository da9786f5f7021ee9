//! Divides by a constant with a product and two fused multiply-adds, which round as the division does.

use crate::kernel::{Builder, Kernel, Rewriter, Value};
use crate::{DType, Op, maths};

/// Gives a kernel that rarely divides an `f32` by a constant. The machine must round `MulAdd` once, and its compiler must
/// do each operation as it is written.
pub fn multiply_by_reciprocals(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Divisions)
}

struct Divisions;

impl Rewriter for Divisions {
    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        let divisor = (op == Op::Div && dtype == DType::F32).then(|| b.as_constant(args[1])).flatten();
        let quotient =
            divisor.and_then(|divisor| maths::divide_by_constant(b, args[0], divisor.to_float() as f32));
        quotient.unwrap_or_else(|| b.apply(op, args))
    }
}
