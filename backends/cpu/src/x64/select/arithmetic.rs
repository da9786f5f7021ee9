//! Operations on vectors, and on floats.

use fusewire_ir::{DType, Op, Scalar};
use smallvec::SmallVec;

use super::masks::{ORDERED, UNORDERED};
use super::{Parts, Selector};
use crate::vector::{Id, Node, Shape};
use crate::x64::form::{Class, Instruction, Value};
use crate::x64::opcodes::vector;

/// The bit of a rounding mode that keeps the inexact exception quiet.
const QUIET: u8 = 8;

impl Selector<'_> {
    /// An operation that gives a vector of numbers.
    pub(super) fn apply(&mut self, op: Op, args: &[Id], shape: Shape) -> Parts {
        let (dtype, bytes) = (self.function.shape(args[args.len() - 1]).dtype, shape.dtype.bytes());
        if let Some((total, mask)) = self.counted(op, args) {
            let (totals, mask) = (self.parts(total), self.mask(mask, bytes));
            return totals
                .into_iter()
                .zip(mask)
                .map(|(total, mask)| self.count(bytes, total, mask))
                .collect();
        }
        let operand = |(k, &arg): (usize, &Id)| match (op, k) {
            (Op::Select, 0) => self.mask(arg, bytes),
            (Op::Shl | Op::Shr, 1)
                if self.function.shape(arg).lanes == 1 && self.function.constant(arg).is_none() =>
            {
                self.splat(arg, shape).parts
            }
            _ => self.parts(arg),
        };
        let operands: SmallVec<[Parts; 3]> = args.iter().enumerate().map(operand).collect();
        if (op == Op::Div && dtype.is_integer()) || (op == Op::MulHigh && bytes == 8) {
            return self
                .lane_by_lane(&operands, shape, dtype, |this, it| this.on_general(op, dtype, it[0], it[1]));
        }
        let count = self.function.constant(args[args.len() - 1]).map(|count| count.bits() as u8);
        self.fit(shape.lanes * bytes);
        let part = |k: usize| {
            let it: Parts = operands.iter().map(|parts| parts[k.min(parts.len() - 1)]).collect();
            match (op, count) {
                (Op::Bitcast(_), _) => it[0],
                (Op::Select, _) => self.blend(bytes, it[0], it[1], it[2]),
                (Op::Shl | Op::Shr, Some(count)) => self.shift(op, dtype, it[0], count),
                _ if dtype.is_float() => self.on_floats(op, dtype, &it, false),
                _ => self.on_integers(op, dtype, it[0], it[it.len() - 1]),
            }
        };
        (0..operands[0].len()).map(part).collect()
    }

    /// The operands of `total + mask as integer`.
    fn counted(&self, op: Op, args: &[Id]) -> Option<(Id, Id)> {
        let (Op::Add, &[total, step]) = (op, args) else { return None };
        let Node::Apply(Op::Cast(to), inner) = self.function.node(step) else { return None };
        (to.is_integer() && self.function.shape(inner[0]).dtype == DType::Bool).then_some((total, inner[0]))
    }

    fn count(&mut self, bytes: usize, total: Value, mask: Value) -> Value {
        if !self.avx512 {
            return self.binary(vector::sub(bytes), total, mask);
        }
        let one = self.repeated(bytes, 1);
        let sum = self.instruction(vector::add(bytes), Some(total), one);
        self.pure(Class::Vector, Instruction { tied: Some(total), mask: Some(mask), ..sum })
    }

    pub(super) fn on_floats(&mut self, op: Op, dtype: DType, operands: &[Value], scalar: bool) -> Value {
        let (a, b, bytes) = (operands[0], operands[operands.len() - 1], dtype.bytes());
        let (code, sign) = (|byte| vector::float(byte, bytes, scalar), 1u64 << (dtype.bits() - 1));
        let round = |mode| vector::round(bytes).imm8(QUIET | mode);
        match op {
            Op::Neg | Op::Abs => {
                let (code, bits) = if op == Op::Neg { (vector::XOR, sign) } else { (vector::AND, !sign) };
                let bits = self.repeated(bytes, bits);
                self.binary(code, a, bits)
            }
            Op::Sqrt if scalar => self.binary(code(vector::FLOAT_SQRT), a, a),
            Op::Sqrt => self.unary(code(vector::FLOAT_SQRT), a),
            Op::Round => self.unary(round(0), a),
            Op::Floor => self.unary(round(1), a),
            Op::Ceil => self.unary(round(2), a),
            Op::Trunc => self.unary(round(3), a),
            Op::Add => self.binary(code(vector::FLOAT_ADD), a, b),
            Op::Sub => self.binary(code(vector::FLOAT_SUB), a, b),
            Op::Mul => self.binary(code(vector::FLOAT_MUL), a, b),
            Op::Div => self.binary(code(vector::FLOAT_DIV), a, b),
            Op::MulAdd => {
                let fused = self.instruction(vector::mul_add(bytes, scalar), Some(operands[1]), b);
                self.pure(Class::Vector, Instruction { tied: Some(a), ..fused })
            }
            Op::Min | Op::Max => self.float_extreme(op, dtype, a, b),
            _ => unreachable!("{op} of floats is expanded"),
        }
    }

    /// `a` if it is strictly the lesser, or greater, and otherwise `b`.
    pub(super) fn strict_extreme(&mut self, op: Op, bytes: usize, a: Value, b: Value) -> Value {
        self.binary(
            vector::float(if op == Op::Min { vector::FLOAT_MIN } else { vector::FLOAT_MAX }, bytes, false),
            a,
            b,
        )
    }

    fn float_extreme(&mut self, op: Op, dtype: DType, a: Value, b: Value) -> Value {
        let bytes = dtype.bytes();
        let known = self.known(b).map(|bits| Scalar::from_bits(dtype, bits).to_float());
        if let Some(bound) = known.filter(|bound| !bound.is_nan()) {
            // A tie gives `a`, which is wrong only when `b` is the zero that should win.
            if bound != 0.0 || bound.is_sign_negative() == (op == Op::Max) {
                return self.strict_extreme(op, bytes, b, a);
            }
            if op == Op::Max {
                let greater = self.strict_extreme(op, bytes, b, a);
                return self.binary(vector::float(vector::FLOAT_ADD, bytes, false), greater, b);
            }
        }
        if op == Op::Max && self.avx512 {
            let (numbers, nan) = (self.float_test(ORDERED, bytes, a, b), self.repeated(8, u64::MAX));
            let greater = self.instruction(vector::greater_number(bytes), Some(a), b);
            return self.pure(Class::Vector, Instruction { tied: Some(nan), mask: Some(numbers), ..greater });
        }
        // The two orders differ only for zeros and NaN. Or-ing keeps both a sign and a NaN.
        let (first, second) = (self.strict_extreme(op, bytes, a, b), self.strict_extreme(op, bytes, b, a));
        if op == Op::Min {
            return self.binary(vector::OR, first, second);
        }
        let (greater, nan) =
            (self.binary(vector::AND, first, second), self.float_test(UNORDERED, bytes, a, b));
        self.binary(vector::OR, greater, nan)
    }
}
