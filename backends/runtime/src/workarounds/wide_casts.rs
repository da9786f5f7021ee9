//! The casts to 64-bit integers that vkd3d, which runs DX12 on Vulkan, gets wrong.
//!
//! It saturates a cast from a float at the limits of 32 bits. It widens a boolean into both halves, if that boolean is also
//! widened to 32 bits; DXC can find such a widening in a chain of casts, or in a choice between constants.

use super::negation::Hider;
use fusewire_ir::kernel::{Builder, Kernel, Rewriter, Value};
use fusewire_ir::{DType, Op, Scalar};

/// Gives a kernel that casts no float to a 64-bit integer, but to its two halves, and visibly widens no boolean to one.
///
/// It may take one more argument, a `u32` that must be 0.
pub(super) fn split_wide_casts(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Halves::default())
}

#[derive(Default)]
struct Halves {
    hider: Hider,
}

impl Rewriter for Halves {
    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        let is_wide = |dtype| matches!(dtype, DType::I64 | DType::U64);
        match (op, args) {
            (Op::Cast(to), &[x]) if is_wide(to) && dtype.is_float() => cast(b, x, to),
            (Op::Cast(to), &[x]) if is_wide(to) && !is_wide(dtype) => {
                let word = if dtype == DType::Bool { b.cast(x, DType::U32) } else { x };
                let hidden = self.hider.hide(b, word);
                b.cast(hidden, to)
            }
            (Op::Select, &[condition, then, otherwise])
                if is_wide(b.type_of(then)) && b.as_constant(then).is_some() =>
            {
                let hidden = self.hider.hide(b, then);
                b.select(condition, hidden, otherwise)
            }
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
