//! vkd3d, which runs DX12 on Vulkan, saturates a cast from a float at the limits of 32 bits even if the result has 64.

use crate::kernel::{Builder, Kernel, Rewriter, Value};
use crate::{DType, Op, Scalar};

/// Gives a kernel that casts no float to a 64-bit integer, but to its two halves.
pub fn split_wide_casts(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Halves)
}

struct Halves;

impl Rewriter for Halves {
    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        match op {
            Op::Cast(to @ (DType::I64 | DType::U64)) if dtype.is_float() => cast(b, args[0], to),
            _ => b.apply(op, args),
        }
    }
}

/// Every step is exact. NaN gives 0 in each half, as does a negative number if `to` is unsigned.
fn cast(b: &mut Builder, x: Value, to: DType) -> Value {
    let float = b.type_of(x);
    let [zero, up, down, limit] = [0.0, 2f64.powi(32), 0.5f64.powi(32), Scalar::highest(to).to_int() as f64]
        .map(|value| b.constant(Op::Cast(float).evaluate(&[value.into()])));
    let size = if to.is_signed() { b.apply(Op::Abs, &[x]) } else { x };
    let scaled = b.apply(Op::Mul, &[size, down]);
    let high = b.apply(Op::Trunc, &[scaled]);
    let taken = b.apply(Op::Mul, &[high, up]);
    let low = b.apply(Op::Sub, &[size, taken]);
    let [high, low] = [high, low].map(|half| {
        let word = b.cast(half, DType::U32);
        b.cast(word, to)
    });
    let high = b.apply_int(Op::Shl, high, 32);
    let (bits, too_large) = (b.apply(Op::Or, &[high, low]), b.apply(Op::Le, &[limit, size]));
    let highest = b.constant(Scalar::highest(to));
    let positive = b.select(too_large, highest, bits);
    if to.is_unsigned() {
        return positive;
    }
    let (lowest, negated) = (b.constant(Scalar::lowest(to)), b.apply(Op::Neg, &[bits]));
    let (negative, is_negative) = (b.select(too_large, lowest, negated), b.apply(Op::Lt, &[x, zero]));
    b.select(is_negative, negative, positive)
}
