//! The cast from `u32` to `f32`, which SwiftShader rounds twice: it converts the low 31 bits, and then adds the highest.

use fusewire_ir::kernel::{Builder, Kernel, Rewriter, Value};
use fusewire_ir::{DType, Op};

/// Gives a kernel that converts such an integer as two halves. Those are exact, so only their sum is rounded.
pub(super) fn split_unsigned_casts(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Halves)
}

struct Halves;

impl Rewriter for Halves {
    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        if (op, dtype) != (Op::Cast(DType::F32), DType::U32) {
            return b.apply(op, args);
        }
        let halves = [b.apply_int(Op::Shr, args[0], 16), b.apply_int(Op::And, args[0], 0xffff)];
        let [high, low] = halves.map(|half| b.cast(half, DType::F32));
        let high = b.apply_int(Op::Mul, high, 1 << 16);
        b.apply(Op::Add, &[high, low])
    }
}
