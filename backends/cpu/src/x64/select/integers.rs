//! Operations on one register of integers, with the gaps in each instruction set filled.

use fusewire_ir::{DType, Op};

use super::Selector;
use super::scalar::shift_of;
use crate::x64::form::Value;
use crate::x64::opcodes::{Opcode, vector};

impl Selector<'_> {
    pub(super) fn on_integers(&mut self, op: Op, dtype: DType, a: Value, b: Value) -> Value {
        let (bytes, signed) = (dtype.bytes(), dtype.is_signed());
        let lacking = bytes == 8 && !self.avx512;
        match op {
            Op::Add => self.binary(vector::add(bytes), a, b),
            Op::Sub => self.binary(vector::sub(bytes), a, b),
            Op::And => self.binary(vector::AND, a, b),
            Op::Or => self.binary(vector::OR, a, b),
            Op::Xor => self.binary(vector::XOR, a, b),
            Op::Not => self.with_bits(vector::XOR, a, 1, 0xff),
            Op::Neg => {
                let zero = self.repeated(1, 0);
                self.binary(vector::sub(bytes), zero, a)
            }
            Op::Abs if !signed => a,
            Op::Abs if lacking => {
                let sign = self.signs(bytes, a);
                let flipped = self.binary(vector::XOR, a, sign);
                self.binary(vector::sub(bytes), flipped, sign)
            }
            Op::Abs => self.unary(vector::abs(bytes), a),
            Op::Min | Op::Max if lacking => {
                let less = self.compare(Op::Lt, dtype, a, b);
                if op == Op::Min { self.blend(bytes, less, a, b) } else { self.blend(bytes, less, b, a) }
            }
            Op::Min | Op::Max => self.binary(vector::extreme(bytes, op == Op::Min, signed), a, b),
            Op::Mul if bytes == 1 => self.multiply_bytes(a, b),
            Op::Mul if lacking => self.multiply_quads(a, b),
            Op::Mul => self.binary(vector::mul(bytes), a, b),
            Op::MulHigh if bytes == 2 => self.binary(vector::MUL_HIGH_U16, a, b),
            Op::MulHigh => self.multiply_high(bytes, a, b),
            Op::Shl | Op::Shr => self.shift_each(op, dtype, a, b),
            _ => unreachable!("{op} of integers is expanded"),
        }
    }

    pub(super) fn with_bits(&mut self, code: Opcode, a: Value, bytes: usize, bits: u64) -> Value {
        let constant = self.repeated(bytes, bits);
        self.binary(code, a, constant)
    }

    /// All ones in each negative lane.
    fn signs(&mut self, bytes: usize, a: Value) -> Value {
        let (zero, ones) = (self.repeated(1, 0), self.repeated(1, 0xff));
        let negative = self.compare(Op::Lt, if bytes == 1 { DType::I8 } else { DType::I64 }, a, zero);
        if self.avx512 { self.blend(bytes, negative, ones, zero) } else { negative }
    }

    /// Even and odd bytes are multiplied as 16-bit lanes.
    fn multiply_bytes(&mut self, a: Value, b: Value) -> Value {
        let (even, odd_a) = (self.binary(vector::mul(2), a, b), self.shift(Op::Shr, DType::U16, a, 8));
        let (even, odd_b) =
            (self.with_bits(vector::AND, even, 2, 0xff), self.with_bits(vector::AND, b, 2, 0xff00));
        let odd = self.binary(vector::mul(2), odd_a, odd_b);
        self.binary(vector::OR, even, odd)
    }

    fn multiply_quads(&mut self, a: Value, b: Value) -> Value {
        let [high_a, high_b] = [a, b].map(|factor| self.shift(Op::Shr, DType::U64, factor, 32));
        let [low, left, right] =
            [(a, b), (high_a, b), (a, high_b)].map(|(a, b)| self.binary(vector::MUL_EVEN_WORDS, a, b));
        let cross = self.binary(vector::add(8), left, right);
        let cross = self.shift(Op::Shl, DType::U64, cross, 32);
        self.binary(vector::add(8), low, cross)
    }

    /// Even and odd lanes of 1 or 4 bytes are multiplied at twice their size.
    fn multiply_high(&mut self, bytes: usize, a: Value, b: Value) -> Value {
        let (double, code) =
            if bytes == 1 { (DType::U16, vector::mul(2)) } else { (DType::U64, vector::MUL_EVEN_WORDS) };
        let bits = 8 * bytes as u8;
        let even = [a, b]
            .map(|factor| if bytes == 1 { self.with_bits(vector::AND, factor, 2, 0xff) } else { factor });
        let odd = [a, b].map(|factor| self.shift(Op::Shr, double, factor, bits));
        let [even, odd] = [even, odd].map(|[a, b]| self.binary(code, a, b));
        let (even, odd) = (
            self.shift(Op::Shr, double, even, bits),
            self.with_bits(vector::AND, odd, 2 * bytes, !0 << bits),
        );
        self.binary(vector::OR, even, odd)
    }

    /// Shifts a signed type right by shifting its unsigned one, with negative lanes complemented meanwhile.
    fn keeping_sign(
        &mut self,
        dtype: DType,
        a: Value,
        shift: impl FnOnce(&mut Self, DType, Value) -> Value,
    ) -> Value {
        let sign = self.signs(dtype.bytes(), a);
        let magnitude = self.binary(vector::XOR, a, sign);
        let shifted = shift(self, dtype.unsigned(), magnitude);
        self.binary(vector::XOR, shifted, sign)
    }

    pub(super) fn shift(&mut self, op: Op, dtype: DType, a: Value, count: u8) -> Value {
        let bytes = dtype.bytes();
        if op == Op::Shr && dtype.is_signed() && (bytes == 1 || (bytes == 8 && !self.avx512)) {
            return self.keeping_sign(dtype, a, |this, dtype, a| this.shift(op, dtype, a, count));
        }
        let shifted = self.unary(vector::shift_by(shift_of(op, dtype), bytes.max(2), count), a);
        if bytes > 1 {
            return shifted;
        }
        self.with_bits(vector::AND, shifted, 1, if op == Op::Shl { 0xff << count } else { 0xff >> count })
    }

    fn shift_each(&mut self, op: Op, dtype: DType, a: Value, counts: Value) -> Value {
        let bytes = dtype.bytes();
        if op == Op::Shr && dtype == DType::I64 && !self.avx512 {
            return self.keeping_sign(dtype, a, |this, dtype, a| this.shift_each(op, dtype, a, counts));
        }
        if bytes >= if self.avx512 { 2 } else { 4 } {
            return self.binary(vector::shift_each(shift_of(op, dtype), bytes), a, counts);
        }
        // Otherwise it takes a step for each bit of the counts.
        (0..dtype.bits().ilog2()).fold(a, |value, bit| {
            let distance = self.repeated(bytes, 1 << bit);
            let part = self.binary(vector::AND, counts, distance);
            let (moves, moved) =
                (self.compare(Op::Eq, dtype, part, distance), self.shift(op, dtype, value, 1 << bit));
            self.blend(bytes, moves, moved, value)
        })
    }
}
