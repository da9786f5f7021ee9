//! The high half of a product, for machines with no 64-bit integers.

use crate::kernel::{Builder, Kernel, Rewriter, Value};
use crate::{DType, Op};

/// Gives a kernel with no `MulHigh`, by long multiplication in 16-bit digits.
pub fn split_mul_high(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Splitter)
}

struct Splitter;

fn digits(b: &mut Builder, value: Value) -> (Value, Value) {
    (b.apply_int(Op::Shr, value, 16), b.apply_int(Op::And, value, 0xffff))
}

fn mul_add(b: &mut Builder, x: Value, y: Value, carry: Value) -> Value {
    let product = b.apply(Op::Mul, &[x, y]);
    b.apply(Op::Add, &[product, carry])
}

impl Rewriter for Splitter {
    fn apply(&mut self, b: &mut Builder, op: Op, _dtype: DType, args: &[Value]) -> Value {
        if op != Op::MulHigh {
            return b.apply(op, args);
        }
        let ((x_high, x_low), (y_high, y_low)) = (digits(b, args[0]), digits(b, args[1]));
        let lowest = b.apply(Op::Mul, &[x_low, y_low]);
        let (carry, _) = digits(b, lowest);
        let first = mul_add(b, x_high, y_low, carry);
        let (first_carry, middle) = digits(b, first);
        let second = mul_add(b, x_low, y_high, middle);
        let (second_carry, _) = digits(b, second);
        let carries = b.apply(Op::Add, &[first_carry, second_carry]);
        mul_add(b, x_high, y_high, carries)
    }
}
