//! The uses of 64-bit integers that a shader compiler gets wrong.
//!
//! NVIDIA's Vulkan compiler turns `(x & 1) * y` into a choice. If `x` has 64 bits, or was narrowed from them, it tests
//! the bit with constants whose upper halves are garbage. So the result of each operation that can discard bits of such
//! an integer is hidden from it.

use super::negation::Hider;
use fusewire_ir::kernel::{Builder, Kernel, Rewriter, Value};
use fusewire_ir::{DType, Op};

/// Gives a kernel with no visible part of a 64-bit integer.
///
/// It may take one more argument, a `u32` that must be 0. The kernel must have been through
/// [`expand_arithmetic`](fusewire_ir::legalise::expand_arithmetic).
pub(super) fn guard_wide_types(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Guard::default())
}

#[derive(Default)]
struct Guard {
    hider: Hider,
}

impl Rewriter for Guard {
    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        let result = b.apply(op, args);
        let discards_bits = match op {
            Op::Cast(to) => to.is_integer() && to.bytes() < 8,
            _ => matches!(op, Op::And | Op::Or | Op::Shl | Op::Shr | Op::Div | Op::Min | Op::Max),
        };
        let is_wide = dtype.is_integer() && dtype.bytes() == 8;
        if is_wide && discards_bits { self.hider.hide_apart(b, result) } else { result }
    }
}
