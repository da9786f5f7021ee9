//! Floats, for shader compilers that may assume there is no NaN, infinity or negative zero.
//!
//! Whatever must notice those values is done on a float's bits, in integers, where compilers are exact.
//! An operand that would invite a rewrite such as `x * 0 = 0` or `(x + c) - c = x` is hidden from the
//! compiler, by an exclusive or with an argument that it cannot know to be zero. So is each link in a chain of
//! sums, or of products and roots, which NVIDIA regroups, across the trips of a loop too.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::negation::Hider;
use fusewire_ir::kernel::{Address, Builder, Kernel, Memory, Rewriter, Source, Value};
use fusewire_ir::{DType, Op, Scalar};

/// Gives a kernel with no `Neg`, `Abs`, `Min`, `Max` or `Ne` of floats, and that does not depend on:
/// - what a comparison makes of NaN;
/// - what a cast to an integer makes of NaN, or of a float above the integer's range;
/// - the sign of a zero that comes from rounding, or `Trunc` and `Round` of an `f64`;
/// - the quotient by an `f32` whose reciprocal is subnormal.
///
/// It may take one more argument, a `u32` that must be 0. Its `f64` operations need 64-bit integers. The
/// kernel must have been through [`expand_arithmetic`](fusewire_ir::legalise::expand_arithmetic).
pub(super) fn harden_floats(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Hardener::default())
}

/// As [`harden_floats`], for a compiler that keeps NaN, infinities and signed zeros, and does each operation
/// as it is written. It makes its own ordered comparisons, and only special constants are hidden from it, since
/// lavapipe folds arithmetic on zero whatever it is told.
pub(super) fn complete_floats(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Hardener { strict: true, ..Hardener::default() })
}

#[derive(Default)]
struct Hardener {
    strict: bool,
    hider: Hider,
    /// Values of whose making the compiler knows nothing.
    opaque: FxHashSet<Value>,
}

impl Rewriter for Hardener {
    fn define(&mut self, b: &mut Builder, source: Source, _: DType) -> Value {
        let value = b.define(source);
        self.opaque.insert(value);
        value
    }

    fn load(&mut self, b: &mut Builder, at: Address, _: DType, count: usize) -> SmallVec<[Value; 4]> {
        let values = b.load_several(at, count);
        // What was stored in a shared array may be forwarded.
        self.opaque.extend(values.iter().filter(|_| matches!(at.memory, Memory::Buffer(_))));
        values
    }

    /// A compiler may unroll a loop, flatten a branch or inline a call, and then see the constant.
    fn pass_on(&mut self, b: &mut Builder, value: Value) -> Value {
        let invites_folding = match b.type_of(value).is_float() {
            true => is_special(b, value),
            false => constant_as_float(b, value).is_some_and(|float| float.abs() == 1.0),
        };
        if invites_folding { self.hider.hide_in_sum(b, value) } else { value }
    }

    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        if op == Op::Select {
            return self.select(b, args);
        }
        if !dtype.is_float() {
            return self.integer(b, op, args);
        }
        let x = args[0];
        let bits = match op {
            Op::Eq | Op::Lt | Op::Le => return self.compare(b, op, x, args[1]),
            Op::Ne => return self.differs(b, x, args[1]),
            Op::Cast(DType::Bool) => {
                let zero = b.int(dtype, 0);
                return self.differs(b, x, zero);
            }
            Op::Div if dtype == DType::F32 => return self.divide(b, x, args[1]),
            Op::Cast(to) if to.is_integer() => return saturate(b, x, to),
            Op::Add | Op::Sub | Op::Mul | Op::Div | Op::MulAdd | Op::Sqrt => {
                return self.arithmetic(b, op, args);
            }
            Op::Abs => {
                let operands = [unsigned(b, x), b.int(dtype.unsigned(), !sign_bit(dtype) as i64)];
                self.integer(b, Op::And, &operands)
            }
            Op::Neg => with_bits(b, Op::Xor, x, sign_bit(dtype)),
            Op::Min | Op::Max => extreme(b, op, x, args[1]),
            Op::Floor | Op::Ceil | Op::Trunc | Op::Round => {
                let (rounded, sign) = (self.whole(b, op, x), with_bits(b, Op::And, x, sign_bit(dtype)));
                let rounded = unsigned(b, rounded);
                b.apply(Op::Or, &[rounded, sign])
            }
            _ => return b.apply(op, args),
        };
        b.apply(Op::Bitcast(dtype), &[bits])
    }
}

impl Hardener {
    fn compare(&self, b: &mut Builder, op: Op, x: Value, y: Value) -> Value {
        if self.strict { b.apply(op, &[x, y]) } else { compare(b, op, x, y) }
    }

    fn differs(&self, b: &mut Builder, x: Value, y: Value) -> Value {
        let equal = self.compare(b, Op::Eq, x, y);
        b.apply(Op::Not, &[equal])
    }

    /// Mesa makes a choice between 1 or -1 and a zero into a cast, and the zero then gets the other side's sign. It goes by
    /// the bits, so integers suffer too.
    fn select(&mut self, b: &mut Builder, args: &[Value]) -> Value {
        let mut args = args.to_vec();
        for (side, other) in [(1, 2), (2, 1)] {
            if let [Some(zero), Some(one)] = [side, other].map(|place| constant_as_float(b, args[place]))
                && zero == 0.0
                && one == -1f64.copysign(zero)
            {
                args[side] = self.hider.hide(b, args[side]);
            }
        }
        b.apply(Op::Select, &args)
    }

    /// NVIDIA takes the mask of a magnitude for an `abs`, and its `abs` of an `f64` leaves the sign of NaN.
    fn integer(&mut self, b: &mut Builder, op: Op, args: &[Value]) -> Value {
        match *args {
            [bits, mask]
                if op == Op::And && b.as_constant(mask).is_some_and(|c| c.bits() == u64::MAX >> 1) =>
            {
                let mask = self.hider.hide(b, mask);
                b.apply(op, &[bits, mask])
            }
            _ => b.apply(op, args),
        }
    }

    /// A rounding to a whole number, but for its sign. Without AVX-512, lavapipe truncates and rounds an `f64` with
    /// the constants of an `f32`. Its floor is right, so those two are made of that.
    fn whole(&mut self, b: &mut Builder, op: Op, x: Value) -> Value {
        if b.type_of(x) != DType::F64 || matches!(op, Op::Floor | Op::Ceil) {
            return b.apply(op, &[x]);
        }
        let size = self.apply(b, Op::Abs, DType::F64, &[x]);
        let down = b.apply(Op::Floor, &[size]);
        if op == Op::Trunc {
            return down;
        }
        let [half, one] = [0.5f64, 1.0].map(|constant| b.constant(constant));
        let fraction = self.arithmetic(b, Op::Sub, &[size, down]);
        let halved = self.arithmetic(b, Op::Mul, &[down, half]);
        let halved_down = b.apply(Op::Floor, &[halved]);
        let is_odd = self.compare(b, Op::Lt, halved_down, halved);
        let [is_past, is_at_least_half] = [Op::Lt, Op::Le].map(|op| self.compare(b, op, half, fraction));
        let goes_up = b.select(is_odd, is_at_least_half, is_past);
        let up = self.arithmetic(b, Op::Add, &[down, one]);
        b.select(goes_up, up, down)
    }

    /// A device may multiply by the reciprocal, and flush that of a huge divisor to zero.
    fn divide(&mut self, b: &mut Builder, dividend: Value, divisor: Value) -> Value {
        let size = magnitude(b, divisor);
        let ordinary = b.apply_int(Op::Lt, size, 2f32.powi(126).to_bits().into());
        let [one, quarter] = [1f32, 0.25].map(|scale| b.constant(scale));
        let scale = b.select(ordinary, one, quarter);
        let scaled = [dividend, divisor].map(|operand| self.arithmetic(b, Op::Mul, &[operand, scale]));
        self.arithmetic(b, Op::Div, &scaled)
    }

    fn arithmetic(&mut self, b: &mut Builder, op: Op, args: &[Value]) -> Value {
        if op == Op::Mul && b.as_constant(args[1]).is_some_and(|factor| factor.to_float() == 1.0) {
            return args[0];
        }
        if self.strict {
            let args = args.iter().map(|&x| if is_special(b, x) { self.hider.hide(b, x) } else { x });
            let args: SmallVec<[Value; 3]> = args.collect();
            return b.apply(op, &args);
        }
        let mut args = args.to_vec();
        for position in 0..args.len() {
            let other = args[usize::from(position == 0) % args.len()];
            let x = args[position];
            if is_special(b, x)
                || invites_regrouping(b, op, x, other)
                || invites_factoring(b, op, x, other)
                || self.extends_chain(b, op, x)
            {
                args[position] = self.hider.hide(b, x);
                self.opaque.insert(args[position]);
            }
        }
        // Any two variables may turn out to be one, and `x - x` and `x / x` may be NaN.
        if matches!(op, Op::Sub | Op::Div) && args.iter().all(|&x| b.as_constant(x).is_none()) {
            args[1] = self.hider.hide_in_sum(b, args[1]);
        }
        b.apply(op, &args)
    }

    /// Whether `x` is, or may turn out to be, the result of an operation that `op` could be regrouped with.
    fn extends_chain(&self, b: &Builder, op: Op, x: Value) -> bool {
        match (op, b.as_operation(x).map(|(inner, _)| inner)) {
            (Op::MulAdd, _) => false,
            (_, None | Some(Op::Select | Op::Bitcast(_))) => !self.opaque.contains(&x),
            (Op::Add | Op::Sub, Some(inner)) => matches!(inner, Op::Add | Op::Sub | Op::MulAdd),
            (_, Some(inner)) => matches!(inner, Op::Mul | Op::Div | Op::Sqrt),
        }
    }
}

/// The float that has a constant's bits.
fn constant_as_float(b: &Builder, x: Value) -> Option<f64> {
    let constant = b.as_constant(x)?;
    match constant.dtype().bytes() {
        4 => Some(f32::from_bits(constant.bits() as u32).into()),
        8 => Some(f64::from_bits(constant.bits())),
        _ => None,
    }
}

/// Whether a compiler can see that a float is, or may be, zero, subnormal, infinite or NaN.
fn is_special(b: &Builder, x: Value) -> bool {
    let constant = |x| {
        b.as_constant(x).is_some_and(|c| [0, infinity(c.dtype())].contains(&(c.bits() & infinity(c.dtype()))))
    };
    match b.as_operation(x) {
        Some((Op::Select, &[_, then, otherwise])) => constant(then) || constant(otherwise),
        Some((Op::Cast(_), &[from])) => b.type_of(from) == DType::Bool,
        _ => constant(x),
    }
}

/// Whether, in `op` of the two, `x` could cancel against `other` or a part of it, or merge with a constant there.
fn invites_regrouping(b: &Builder, op: Op, x: Value, other: Value) -> bool {
    if x == other {
        return matches!(op, Op::Sub | Op::Div);
    }
    let Some((inner, parts)) = b.as_operation(other) else { return false };
    let constants = b.as_constant(x).is_some() && parts.iter().any(|&part| b.as_constant(part).is_some());
    match (op, inner) {
        (Op::Mul, Op::Mul) => constants,
        (Op::Add | Op::Sub, Op::Add | Op::Sub) | (Op::Mul | Op::Div, Op::Mul | Op::Div) => {
            constants || parts.contains(&x)
        }
        _ => false,
    }
}

/// Whether `x` is a product in a sum from which a common factor might be taken out.
fn invites_factoring(b: &Builder, op: Op, x: Value, other: Value) -> bool {
    let factors = |product| b.as_operation(product).filter(|(inner, _)| matches!(inner, Op::Mul | Op::Div));
    matches!(op, Op::Add | Op::Sub)
        && factors(x).is_some_and(|(_, own)| own.contains(&other) || factors(other).is_some())
}

fn sign_bit(dtype: DType) -> u64 {
    1 << (dtype.bits() - 1)
}

fn infinity(dtype: DType) -> u64 {
    Scalar::highest(dtype).bits()
}

fn unsigned(b: &mut Builder, x: Value) -> Value {
    b.apply(Op::Bitcast(b.type_of(x).unsigned()), &[x])
}

fn signed(b: &mut Builder, x: Value) -> Value {
    b.apply(Op::Bitcast(b.type_of(x).signed()), &[x])
}

/// Applies an operation to the bits of `x` and some others, as unsigned integers.
fn with_bits(b: &mut Builder, op: Op, x: Value, others: u64) -> Value {
    let bits = unsigned(b, x);
    b.apply_int(op, bits, others as i64)
}

fn magnitude(b: &mut Builder, x: Value) -> Value {
    with_bits(b, Op::And, x, !sign_bit(b.type_of(x)))
}

fn is_number(b: &mut Builder, x: Value) -> Value {
    let magnitude = magnitude(b, x);
    b.apply_int(Op::Le, magnitude, infinity(b.type_of(x)) as i64)
}

fn both_numbers(b: &mut Builder, x: Value, y: Value) -> Value {
    let numbers = [x, y].map(|operand| is_number(b, operand));
    b.apply(Op::And, &numbers)
}

fn compare(b: &mut Builder, op: Op, x: Value, y: Value) -> Value {
    // Near zero the device compares, so that a test sees a subnormal just as the arithmetic after it will.
    let far_from_zero = |limit: &Scalar| limit.bits() & infinity(limit.dtype()) != 0;
    match (b.as_constant(x).filter(far_from_zero), b.as_constant(y).filter(far_from_zero)) {
        (_, Some(limit)) => compare_with_constant(b, op, x, limit, false),
        (Some(limit), _) => compare_with_constant(b, op, y, limit, true),
        _ => {
            let (holds, numbers) = (b.apply(op, &[x, y]), both_numbers(b, x, y));
            b.apply(Op::And, &[holds, numbers])
        }
    }
}

/// `x op limit`, or `limit op x` if `above`, in two integer instructions. The limit is not zero.
///
/// The floats that pass are a range of magnitudes with the sign that the test points towards, and perhaps a
/// second range, from zero, with the other sign.
fn compare_with_constant(b: &mut Builder, op: Op, x: Value, limit: Scalar, above: bool) -> Value {
    let (sign, infinity) = (sign_bit(limit.dtype()), infinity(limit.dtype()));
    let (size, strict) = (limit.bits() & !sign, u64::from(op == Op::Lt));
    if size > infinity {
        return b.constant(false);
    }
    if op == Op::Eq {
        return with_bits(b, Op::Eq, x, limit.bits());
    }
    let towards = if above { 0 } else { sign };
    if limit.bits() & sign == towards {
        let beyond = with_bits(b, Op::Sub, x, towards + size + strict);
        return b.apply_int(Op::Lt, beyond, (infinity + 1 - size - strict) as i64);
    }
    // Signed and unsigned order each put one sign first, so each bounds one range and lets the other pass.
    let (positive, negative) = if above { (infinity, size - strict) } else { (size - strict, infinity) };
    let as_signed = signed(b, x);
    let bounds = [b.apply_int(Op::Le, as_signed, positive as i64), with_bits(b, Op::Le, x, sign + negative)];
    b.apply(Op::And, &bounds)
}

/// The bits of `Min` or `Max`. Floats order as signed integers do, but in reverse when both are negative.
fn extreme(b: &mut Builder, op: Op, x: Value, y: Value) -> Value {
    let bits = [x, y].map(|operand| signed(b, operand));
    let mut chosen = b.apply(op, &bits);
    if !bits.iter().any(|&operand| b.as_constant(operand).is_some_and(|known| known.to_int() >= 0)) {
        let reversed = b.apply(if op == Op::Min { Op::Max } else { Op::Min }, &bits);
        let signs = b.apply(Op::And, &bits);
        let negative = b.apply_int(Op::Lt, signs, 0);
        chosen = b.select(negative, reversed, chosen);
    }
    let nan = b.constant(Scalar::from_float(b.type_of(x), f64::NAN));
    let (numbers, nan) = (both_numbers(b, x, y), signed(b, nan));
    b.select(numbers, chosen, nan)
}

fn saturate(b: &mut Builder, x: Value, to: DType) -> Value {
    let highest = Scalar::highest(to);
    let limit = Scalar::from_int(b.type_of(x), highest.to_int() + 1);
    let (too_high, number) = (compare_with_constant(b, Op::Le, x, limit, true), is_number(b, x));
    let (whole, highest, zero) = (b.cast(x, to), b.constant(highest), b.int(to, 0));
    let clamped = b.select(too_high, highest, whole);
    b.select(number, clamped, zero)
}
