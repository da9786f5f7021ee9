//! Keeps a GPU's compiler from seeing that a comparison's operand is a minimum or a maximum of integers.
//!
//! NVIDIA's assembler for the H100 takes `max(min(x, c), 0) == c` from a flag of the instruction that finds the minimum,
//! and gets it wrong. With 16 bits even `min(x, 2) == 2` is wrong. A compiler also makes such tests of its own, as of
//! `min(x, 2) > 1` or `min(x, 2) + 1 == 3`.

use std::collections::HashSet;

use fusewire_ir::kernel::{Builder, Kernel, Rewriter, Value};
use fusewire_ir::{DType, Op};

use super::negation::{Hider, compares_its_sides};

/// The kernel may take one more argument, a `u32` that must be 0.
pub(super) fn hide_compared_extremes(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Comparisons::default())
}

#[derive(Default)]
struct Comparisons {
    hider: Hider,
    /// The minima and maxima, and the integers that are computed from them.
    suspects: HashSet<Value>,
}

impl Rewriter for Comparisons {
    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        let may_test_equality = match op {
            Op::Eq | Op::Ne | Op::Cast(DType::Bool) => true,
            Op::Lt | Op::Le => args.iter().any(|&arg| b.as_constant(arg).is_some()),
            _ => false,
        };
        if may_test_equality {
            // Hiding both operands would cancel.
            let mut args = args.to_vec();
            if let Some(suspect) = args.iter_mut().find(|arg| self.suspects.contains(arg)) {
                *suspect = self.hider.hide(b, *suspect);
            }
            return b.apply(op, &args);
        }
        let is_extreme = matches!(op, Op::Min | Op::Max) || (op == Op::Select && compares_its_sides(b, args));
        let result = b.apply(op, args);
        let is_computed =
            dtype.is_integer() && b.type_of(result).is_integer() && b.as_constant(result).is_none();
        if is_computed && (is_extreme || args.iter().any(|arg| self.suspects.contains(arg))) {
            self.suspects.insert(result);
        }
        result
    }
}
