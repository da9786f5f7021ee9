//! Divides with a product and two fused multiply-adds, which round as the division does, where one reciprocal serves
//! many quotients.

use std::collections::VecDeque;

use itertools::Itertools;

use crate::kernel::{Builder, Inst, Kernel, Rewriter, Value, walk};
use crate::{DType, Op, maths};

/// The quotients that repay the reciprocal of a divisor that is no constant.
const MIN_QUOTIENTS: usize = 4;

/// Gives a kernel that rarely divides an `f32` by a constant or by a common divisor. The machine must round `Div` and
/// `MulAdd` correctly, and its compiler must do each operation as it is written.
pub fn multiply_by_reciprocals(kernel: &Kernel) -> Kernel {
    let mut divisors = Vec::new();
    walk(&kernel.body, &mut |inst| {
        if let Inst::Apply { result, op: Op::Div, args } = inst
            && kernel.type_of(*result) == DType::F32
        {
            divisors.push(args[1]);
        }
    });
    let uses = divisors.iter().counts();
    kernel
        .rewrite(&mut Divisions { are_common: divisors.iter().map(|it| uses[it] >= MIN_QUOTIENTS).collect() })
}

struct Divisions {
    /// For each division that is still to come.
    are_common: VecDeque<bool>,
}

impl Rewriter for Divisions {
    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        let pays = (op, dtype) == (Op::Div, DType::F32)
            && (self.are_common.pop_front() == Some(true) || b.as_constant(args[1]).is_some());
        if pays { maths::divide_by_reciprocal(b, args[0], args[1]) } else { b.apply(op, args) }
    }
}
