//! Operations on scalars and on registers. Both take the same path wherever Cranelift allows.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32X4, I8X16, I16X8, I32, I32X4};
use cranelift_codegen::ir::{InstBuilder, Value};
use fusewire_ir::{DType, Op, Scalar};
use smallvec::SmallVec;

use super::emit::Emitter;
use super::registers::{Held, Parts, lane_type, register_type};
use crate::vector::{Id, Node, Shape};

impl Emitter<'_> {
    pub fn apply(&mut self, op: Op, args: &[Id], shape: Shape) -> Held {
        let last = args[args.len() - 1];
        let Shape { dtype, lanes: last_lanes } = self.function.shape(last);
        if let Op::Cast(to) = op {
            return self.cast(last, to);
        }
        let vector = shape.lanes > 1;
        let bytes = if vector && dtype == DType::Bool { self.mask_bytes(args) } else { dtype.bytes() };
        if let Some(counted) = self.count(op, args).filter(|_| vector) {
            let (totals, mask) = (self.parts(counted.0), self.parts_at(counted.1, bytes));
            return Held::Packed(
                totals.into_iter().zip(mask).map(|(a, b)| self.ins().isub(a, b)).collect(),
                bytes,
            );
        }
        if matches!(op, Op::Min | Op::Max)
            && dtype.is_float()
            && self.features.x86
            && let Some(k) = args.iter().position(|&arg| matches!(self.function.node(arg), Node::Splat(_)))
        {
            return Held::Packed(self.uniform_extreme(op, args[1 - k], args[k]), bytes);
        }
        let operands: SmallVec<[Parts; 3]> =
            args.iter()
                .map(|&arg| {
                    if self.function.shape(arg).lanes > 1 {
                        self.parts_at(arg, bytes)
                    } else {
                        self.parts(arg)
                    }
                })
                .collect();
        let known: SmallVec<[_; 3]> = args.iter().map(|&arg| self.function.constant(arg)).collect();
        let scalar_only = match op {
            Op::Div => dtype.is_integer(),
            Op::MulHigh => bytes == 8,
            Op::Shl => bytes == 8 && last_lanes > 1,
            Op::Shr => bytes >= 4 && last_lanes > 1,
            _ => false,
        };
        let parts = if scalar_only {
            self.lane_by_lane(shape, |this, lane| {
                let operands: Parts = operands.iter().map(|parts| this.lane(parts, lane)).collect();
                this.operate(op, dtype, &operands, &known)
            })
        } else {
            let part =
                |k: usize| operands.iter().map(|parts| parts[k.min(parts.len() - 1)]).collect::<Parts>();
            (0..operands[0].len()).map(|k| self.operate(op, dtype, &part(k), &known)).collect()
        };
        Held::Packed(parts, if vector { bytes } else { shape.dtype.bytes() })
    }

    /// The operands of `total + mask as integer`, which is one subtraction since true is -1.
    fn count(&self, op: Op, args: &[Id]) -> Option<(Id, Id)> {
        let (Op::Add, &[total, step]) = (op, args) else { return None };
        let Node::Apply(Op::Cast(to), inner) = self.function.node(step) else { return None };
        (to.is_integer() && self.function.shape(inner[0]).dtype == DType::Bool).then_some((total, inner[0]))
    }

    fn operate(&mut self, op: Op, dtype: DType, operands: &[Value], known: &[Option<Scalar>]) -> Value {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        match op {
            Op::Select => {
                let is_zero = |k: usize| known[k].is_some_and(|constant| constant.bits() == 0);
                let ty = self.type_of(b);
                if !ty.is_vector() || !(is_zero(1) || is_zero(2)) {
                    return self.select(a, operands[1], b);
                }
                let mask = self.bitcast(a, ty);
                if is_zero(1) { self.ins().band_not(b, mask) } else { self.ins().band(operands[1], mask) }
            }
            Op::Bitcast(to) if self.type_of(a).is_vector() => self.bitcast(a, register_type(to, to.bytes())),
            Op::Bitcast(to) => self.bitcast(a, lane_type(to)),
            Op::Min | Op::Max if dtype.is_float() => self.float_extreme(op, a, b, known[1]),
            // Cranelift would build its own mask again for each register.
            Op::Abs if dtype.is_float() && self.features.x86 && self.type_of(a).is_vector() => {
                let magnitude = self.repeated(self.type_of(a), u64::MAX >> (65 - dtype.bits()));
                self.ins().band(a, magnitude)
            }
            _ if dtype.is_float() => self.float(op, operands),
            _ => self.integer(op, dtype, a, b),
        }
    }

    fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        let ty = self.type_of(then);
        if !ty.is_vector() {
            return self.ins().select(condition, then, otherwise);
        }
        let blended = if ty.lane_bits() == 16 { I8X16 } else { ty.as_int() };
        let [mask, then, otherwise] = [condition, then, otherwise].map(|value| self.bitcast(value, blended));
        let chosen = if self.features.x86 {
            self.ins().blendv(mask, then, otherwise)
        } else {
            self.ins().bitselect(mask, then, otherwise)
        };
        self.bitcast(chosen, ty)
    }

    fn float(&mut self, op: Op, operands: &[Value]) -> Value {
        let (a, b, ins) = (operands[0], operands[operands.len() - 1], self.ins());
        match op {
            Op::Neg => ins.fneg(a),
            Op::Abs => ins.fabs(a),
            Op::Sqrt => ins.sqrt(a),
            Op::Floor => ins.floor(a),
            Op::Ceil => ins.ceil(a),
            Op::Trunc => ins.trunc(a),
            Op::Round => ins.nearest(a),
            Op::Add => ins.fadd(a, b),
            Op::Sub => ins.fsub(a, b),
            Op::Mul => ins.fmul(a, b),
            Op::Div => ins.fdiv(a, b),
            Op::MulAdd => ins.fma(a, operands[1], b),
            Op::Eq => ins.fcmp(FloatCC::Equal, a, b),
            Op::Ne => ins.fcmp(FloatCC::NotEqual, a, b),
            Op::Lt => ins.fcmp(FloatCC::LessThan, a, b),
            Op::Le => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            _ => unreachable!("{op} of floats is expanded"),
        }
    }

    /// `a` if it is strictly the lesser, or greater, and otherwise `b`. On x86 this is one instruction.
    pub fn strict_extreme(&mut self, op: Op, a: Value, b: Value) -> Value {
        let (ty, (less, more)) = (self.type_of(a), if op == Op::Min { (a, b) } else { (b, a) });
        let wins = self.ins().fcmp(FloatCC::LessThan, less, more);
        if !ty.is_vector() {
            return self.ins().select(wins, a, b);
        }
        let wins = self.bitcast(wins, ty);
        self.ins().bitselect(wins, a, b)
    }

    /// The lesser or greater of a vector and a splat, in two instructions. The strict form is wrong only if the
    /// bound is NaN or the zero that should win, and a value that is computed beside the splat mends both.
    fn uniform_extreme(&mut self, op: Op, vector: Id, splat: Id) -> Parts {
        let (bound, here) = (self.parts(splat)[0], self.cursor.position());
        let definition = self.cursor.func.dfg.value_def(bound).unwrap_inst();
        self.cursor.goto_after_inst(definition);
        let (magnitude, unordered) =
            (self.ins().fabs(bound), self.ins().fcmp(FloatCC::Unordered, bound, bound));
        let (sign, nan) = (self.ins().bxor(bound, magnitude), self.bitcast(unordered, self.type_of(bound)));
        let mend = self.ins().bor(sign, nan);
        self.cursor.set_position(here);
        let parts = self.parts(vector);
        self.each(&parts, |this, part| {
            let strict = this.strict_extreme(op, bound, part);
            if op == Op::Min { this.ins().bor(strict, mend) } else { this.ins().fadd(strict, mend) }
        })
    }

    /// `known` is `b`, if that is a constant.
    fn float_extreme(&mut self, op: Op, a: Value, b: Value, known: Option<Scalar>) -> Value {
        let ty = self.type_of(a);
        if let Some(bound) = known.map(Scalar::to_float).filter(|bound| self.features.x86 && !bound.is_nan())
        {
            // A tie gives `a`, which is wrong only when `b` is the zero that should win.
            if bound != 0.0 || bound.is_sign_negative() == (op == Op::Max) {
                return self.strict_extreme(op, b, a);
            }
            if op == Op::Max {
                let greater = self.strict_extreme(op, b, a);
                return self.ins().fadd(greater, b);
            }
        }
        if !self.features.x86 || !ty.is_vector() {
            return if op == Op::Min { self.ins().fmin(a, b) } else { self.ins().fmax(a, b) };
        }
        // The two orders differ only for zeros and NaN. Or-ing keeps both a sign and a NaN.
        let (first, second) = (self.strict_extreme(op, a, b), self.strict_extreme(op, b, a));
        if op == Op::Min {
            return self.ins().bor(first, second);
        }
        let greater = self.ins().band(first, second);
        let unordered = self.ins().fcmp(FloatCC::Unordered, a, b);
        let nan = self.bitcast(unordered, ty);
        self.ins().bor(greater, nan)
    }

    fn integer(&mut self, op: Op, dtype: DType, a: Value, b: Value) -> Value {
        let (ty, signed) = (self.type_of(a), dtype.is_signed());
        let order = |condition: IntCC| if signed { condition } else { condition.unsigned() };
        match op {
            Op::Neg => self.ins().ineg(a),
            Op::Abs if signed => self.ins().iabs(a),
            Op::Abs => a,
            Op::Not if dtype == DType::Bool && !ty.is_vector() => self.ins().bxor_imm_u(a, 1),
            Op::Not => self.ins().bnot(a),
            Op::Add => self.ins().iadd(a, b),
            Op::Sub => self.ins().isub(a, b),
            Op::Mul if ty == I8X16 => self.multiply_bytes(a, b),
            Op::Mul => self.ins().imul(a, b),
            Op::MulHigh if ty.is_vector() => self.multiply_high(a, b),
            Op::MulHigh => self.ins().umulhi(a, b),
            Op::Div if signed => self.ins().sdiv(a, b),
            Op::Div => self.ins().udiv(a, b),
            Op::Min if signed => self.ins().smin(a, b),
            Op::Min => self.ins().umin(a, b),
            Op::Max if signed => self.ins().smax(a, b),
            Op::Max => self.ins().umax(a, b),
            Op::And => self.ins().band(a, b),
            Op::Or => self.ins().bor(a, b),
            Op::Xor => self.ins().bxor(a, b),
            Op::Shl | Op::Shr if self.type_of(b).is_vector() => self.shift_each(op, dtype, a, b),
            Op::Shl => self.ins().ishl(a, b),
            Op::Shr if signed => self.ins().sshr(a, b),
            Op::Shr => self.ins().ushr(a, b),
            Op::Eq => self.ins().icmp(IntCC::Equal, a, b),
            Op::Ne => self.ins().icmp(IntCC::NotEqual, a, b),
            Op::Lt => self.ins().icmp(order(IntCC::SignedLessThan), a, b),
            Op::Le => self.ins().icmp(order(IntCC::SignedLessThanOrEqual), a, b),
            _ => unreachable!("{op} of integers is expanded"),
        }
    }

    /// x86 has no such instruction, so even and odd bytes are multiplied as 16-bit lanes.
    fn multiply_bytes(&mut self, a: Value, b: Value) -> Value {
        if !self.features.x86 {
            return self.ins().imul(a, b);
        }
        let [a, b] = [a, b].map(|value| self.bitcast(value, I16X8));
        let (low_bytes, even) = (self.repeated(I16X8, 0xff), self.ins().imul(a, b));
        let even = self.ins().band(even, low_bytes);
        let (odd_a, odd_b) = (self.shift(Op::Shr, DType::U16, a, 8), self.ins().band_not(b, low_bytes));
        let odd = self.ins().imul(odd_a, odd_b);
        let product = self.ins().bor(even, odd);
        self.bitcast(product, I8X16)
    }

    fn multiply_high(&mut self, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        let bytes = ty.lane_type().bytes() as usize;
        let low = [a, b].map(|value| self.ins().uwiden_low(value));
        let high = [a, b].map(|value| self.ins().uwiden_high(value));
        let products = [low, high].map(|[a, b]| self.ins().imul(a, b));
        let tops = (0..2 * ty.bytes() as usize).filter(|byte| byte / bytes % 2 == 1);
        self.pick(&products, &tops.map(Some).collect::<Vec<_>>(), ty)[0]
    }

    fn shift(&mut self, op: Op, dtype: DType, value: Value, count: u64) -> Value {
        let count = self.repeated(I32, count);
        self.integer(op, dtype, value, count)
    }

    /// Shifts each lane by its own count.
    fn shift_each(&mut self, op: Op, dtype: DType, value: Value, counts: Value) -> Value {
        if op == Op::Shl && dtype.bytes() == 4 && self.features.x86 {
            // As exponents the counts make powers of two. 2^31 overflows, to just those bits.
            let (exponents, one) =
                (self.shift(op, dtype, counts, 23), self.repeated(I32X4, 1f32.to_bits().into()));
            let bits = self.ins().iadd(exponents, one);
            let powers = self.bitcast(bits, F32X4);
            let factors = self.ins().x86_cvtt2dq(I32X4, powers);
            return self.ins().imul(value, factors);
        }
        // Otherwise it takes a step for each bit of the counts.
        (0..dtype.bits().ilog2()).fold(value, |value, bit| {
            let distance = self.repeated(self.type_of(value), 1 << bit);
            let part = self.ins().band(counts, distance);
            let (moves, moved) =
                (self.ins().icmp(IntCC::Equal, part, distance), self.shift(op, dtype, value, 1 << bit));
            self.select(moves, moved, value)
        })
    }
}
