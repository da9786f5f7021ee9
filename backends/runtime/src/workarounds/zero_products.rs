//! The fused multiply-add of libclc, which gives just the product if the addend is zero. So -0 + 0 comes out as -0.

use fusewire_ir::kernel::{Builder, Kernel, Rewriter, Value};
use fusewire_ir::{DType, Op};

/// Gives a kernel that multiplies and then adds where a factor is zero. Such a product needs no rounding.
pub(super) fn add_zero_products(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut ZeroProducts)
}

struct ZeroProducts;

impl Rewriter for ZeroProducts {
    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        let result = b.apply(op, args);
        if (op, dtype) != (Op::MulAdd, DType::F32) {
            return result;
        }
        let are_zero = [args[0], args[1]].map(|factor| b.apply_int(Op::Eq, factor, 0));
        let (is_exact, product) = (b.apply(Op::Or, &are_zero), b.apply(Op::Mul, &args[..2]));
        let sum = b.apply(Op::Add, &[product, args[2]]);
        b.select(is_exact, sum, result)
    }
}
