//! Keeps integer negations from a GPU's compiler.
//!
//! NVIDIA's assembler for the H100 merges `min(min(-x, y), z)` into one instruction, and loses the sign. So a
//! constant from which a negation could arise is made to depend on an argument. A subtraction from a
//! register costs no more than a negation. A compiler also makes negations of its own, as for `x * -2` or `x - 2 * x`,
//! so whatever could become one is hidden where it goes into a minimum or a maximum.

use std::collections::HashSet;

use itertools::Itertools;

use fusewire_ir::kernel::{Builder, Kernel, Rewriter, Value};
use fusewire_ir::{DType, Op};

/// Gives a kernel with no `Neg`, `Abs` or `Not` of integers, and without the usual ways to spell a negation.
///
/// It may take one more argument, a `u32` that must be 0. The kernel must have been through
/// [`expand_arithmetic`](fusewire_ir::legalise::expand_arithmetic).
pub(super) fn hide_negations(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Negations::default())
}

/// Hides values behind an exclusive or with an argument that a compiler cannot know to be zero.
#[derive(Default)]
pub(super) struct Hider {
    zero: Option<Value>,
    hidden_apart: i64,
}

impl Hider {
    pub fn hide(&mut self, b: &mut Builder, x: Value) -> Value {
        self.with_zero(b, Op::Xor, x, 0)
    }

    /// For a value that may be hidden already, where a second exclusive or would cancel the first.
    pub fn hide_in_sum(&mut self, b: &mut Builder, x: Value) -> Value {
        self.with_zero(b, Op::Add, x, 0)
    }

    /// Uses another rotation of the zero each time, so that a compiler cannot cancel even the lowest bits of two.
    pub fn hide_apart(&mut self, b: &mut Builder, x: Value) -> Value {
        self.hidden_apart += 1;
        self.with_zero(b, Op::Xor, x, self.hidden_apart % 32)
    }

    fn with_zero(&mut self, b: &mut Builder, op: Op, x: Value, rotation: i64) -> Value {
        let dtype = b.type_of(x);
        let mut zero = *self.zero.get_or_insert_with(|| b.argument(DType::U32));
        if rotation > 0 {
            let parts = [b.apply_int(Op::Shr, zero, rotation), b.apply_int(Op::Shl, zero, 32 - rotation)];
            zero = b.apply(Op::Or, &parts);
        }
        let (bits, zero) = (b.apply(Op::Bitcast(dtype.unsigned()), &[x]), b.cast(zero, dtype.unsigned()));
        let hidden = b.apply(op, &[bits, zero]);
        b.apply(Op::Bitcast(dtype), &[hidden])
    }
}

#[derive(Default)]
struct Negations {
    hider: Hider,
    /// Values that a compiler might rewrite as negations. The results of loops and branches are never among them.
    suspects: HashSet<Value>,
}

impl Negations {
    fn subtract(&mut self, b: &mut Builder, x: Value, y: Value) -> Value {
        let hidden = self.hider.hide(b, x);
        b.apply(Op::Sub, &[hidden, y])
    }

    fn choose(&mut self, b: &mut Builder, op: Op, args: &[Value]) -> Value {
        let cleared = |&arg: &Value| if self.suspects.contains(&arg) { self.hider.hide(b, arg) } else { arg };
        let args = args.iter().map(cleared).collect_vec();
        b.apply(op, &args)
    }

    fn copy(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        let is_negative = |&arg: &Value| {
            b.as_constant(arg).is_some_and(|constant| constant.bits() >> (constant.dtype().bits() - 1) == 1)
        };
        let may_negate = match op {
            Op::Add => false,
            Op::Sub => b.as_constant(args[1]).is_none(),
            Op::Shr => dtype.is_signed(),
            _ => args.iter().any(is_negative),
        };
        let result = b.apply(op, args);
        if b.type_of(result).is_integer()
            && (may_negate || args.iter().any(|arg| self.suspects.contains(arg)))
        {
            self.suspects.insert(result);
        }
        result
    }
}

/// Whether a choice is a minimum or a maximum in other words.
pub(super) fn compares_its_sides(b: &Builder, args: &[Value]) -> bool {
    b.as_operation(args[0]).is_some_and(|(_, compared)| args[1..].iter().any(|side| compared.contains(side)))
}

/// Whether `sum` is an addition or a subtraction with `term` as an operand.
fn has_term(b: &Builder, sum: Value, term: Value) -> bool {
    matches!(b.as_operation(sum), Some((Op::Add | Op::Sub, terms)) if terms.contains(&term))
}

impl Rewriter for Negations {
    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        if !dtype.is_integer() {
            return b.apply(op, args);
        }
        let (x, y) = (args[0], args[args.len() - 1]);
        let [zero, ones] = [0, -1].map(|value| b.int(dtype, value));
        match op {
            Op::Neg => self.subtract(b, zero, x),
            Op::Mul if y == ones => self.subtract(b, zero, x),
            Op::Sub if b.as_constant(x).is_some() || has_term(b, x, y) || has_term(b, y, x) => {
                self.subtract(b, x, y)
            }
            Op::Abs if dtype.is_signed() => {
                let negated = self.subtract(b, zero, x);
                self.choose(b, Op::Max, &[x, negated])
            }
            // `!x + 1` is a negation. These ones come from a sum, as exclusive ors would regroup to a complement.
            Op::Not | Op::Xor if op == Op::Not || y == ones => {
                let zero = self.hider.hide(b, zero);
                let ones = b.apply(Op::Add, &[zero, ones]);
                b.apply(Op::Xor, &[x, ones])
            }
            Op::Min | Op::Max => self.choose(b, op, args),
            Op::Select if compares_its_sides(b, args) => self.choose(b, op, args),
            _ => self.copy(b, op, dtype, args),
        }
    }
}
