//! Takes the minima and maxima of integers out of a kernel.
//!
//! SwiftShader's optimiser first supposes that a loop's variables keep their initial values. If all the operands of a
//! built-in function are then constants, it never looks at the result again, and the supposition stands. The built-ins of
//! floats are safe, since a float constant is written as a bitcast, which it does not take for one.

use fusewire_ir::kernel::{Builder, Kernel, Rewriter, Value};
use fusewire_ir::{DType, Op};

/// Gives a kernel that compares and selects instead.
pub(super) fn select_extremes(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Selections)
}

struct Selections;

impl Rewriter for Selections {
    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        if !dtype.is_integer() || !matches!(op, Op::Min | Op::Max) {
            return b.apply(op, args);
        }
        let (is_less, first) = (b.apply(Op::Lt, args), usize::from(op == Op::Max));
        b.select(is_less, args[first], args[1 - first])
    }
}
