//! Casts between element types.

use fusewire_ir::{DType, Op, Scalar};
use smallvec::smallvec;

use super::masks::ORDERED;
use super::{Held, Parts, Selector, XMM};
use crate::vector::{Id, Shape};
use crate::x64::form::{Class, Instruction, Operand, Value};
use crate::x64::opcodes::{Opcode, Shift, general, vector};

const TWO_TO_31: f64 = (1u64 << 31) as f64;
const TWO_TO_63: f64 = (1u64 << 63) as f64;

/// `vpermq`'s order that undoes packing each half of two registers by itself.
const MIDDLE_QUADS_SWAPPED: u8 = 0b11_01_10_00;

impl Selector<'_> {
    pub(super) fn cast(&mut self, id: Id, to: DType) -> Held {
        let Shape { dtype: from, lanes } = self.function.shape(id);
        if lanes == 1 {
            let value = self.scalar(id);
            return Parts::from_elem(self.cast_scalar(value, from, to), 1).into();
        }
        let zero = self.repeated(1, 0);
        if from == DType::Bool {
            let (mask, one) =
                (self.mask(id, to.bytes()), self.repeated(to.bytes(), Scalar::from_int(to, 1).bits()));
            return self.each(&mask, |this, mask| this.blend(to.bytes(), mask, one, zero)).into();
        }
        let (mut parts, mut from) = (self.parts(id), from);
        if to == DType::Bool {
            self.fit(lanes * from.bytes());
            let parts = self.each(&parts, |this, part| this.compare(Op::Ne, from, part, zero));
            return Held { parts, mask_bytes: from.bytes(), view: None };
        }
        if let Some(view) =
            self.held[id.0].view.clone().filter(|_| from.is_unsigned() && from.bytes() < 4 && to.bytes() >= 4)
        {
            (parts, from) = (self.collect(&view, from.bytes(), 4), DType::I32);
        }
        let quads = [from, to].iter().any(|dtype| dtype.is_integer() && dtype.bytes() == 8);
        if quads && from.is_float() != to.is_float() && !self.avx512 {
            let shape = Shape { dtype: to, lanes };
            return self
                .lane_by_lane(&[parts], shape, from, |this, it| this.cast_scalar(it[0], from, to))
                .into();
        }
        self.cast_parts(parts, lanes, from, to).into()
    }

    fn cast_parts(&mut self, parts: Parts, lanes: usize, from: DType, to: DType) -> Parts {
        match (from.is_float(), to.is_float()) {
            (false, false) => self.resize(parts, lanes, from.bytes(), to.bytes(), from.is_signed(), false),
            (true, true) if to == DType::F64 => self.convert(vector::F32_TO_F64, &parts, lanes, 4, 8),
            (true, true) => self.convert(vector::F64_TO_F32, &parts, lanes, 8, 4),
            (false, true) => self.integers_to_floats(parts, lanes, from, to),
            (true, false) => self.floats_to_integers(parts, lanes, from, to),
        }
    }

    /// Applies an instruction that changes lanes of `from` bytes into lanes of `to`.
    fn convert(&mut self, code: Opcode, parts: &[Value], lanes: usize, from: usize, to: usize) -> Parts {
        let each = lanes.min(self.register_bytes / from.max(to));
        let piece = |k| {
            let source = self.span(parts, k * each * from, each * from)[0];
            self.fit(each * from.max(to));
            self.unary(code, source)
        };
        let pieces = (0..lanes / each).map(piece).collect();
        self.concatenate(pieces, each * to)
    }

    /// Extends or truncates integer lanes. Lanes that are known to `fit` narrow more cheaply.
    pub(super) fn resize(
        &mut self,
        mut parts: Parts,
        lanes: usize,
        mut from: usize,
        to: usize,
        signed: bool,
        fit: bool,
    ) -> Parts {
        if to > from {
            return self.convert(vector::extend(from, to, signed), &parts, lanes, from, to);
        }
        if self.avx512 && to < from {
            self.fit(lanes * from);
            let truncate = self.instruction(vector::truncate(from, to), None, Operand::None);
            let pieces = self.each(&parts, |this, part| {
                this.pure(Class::Vector, Instruction { reg: Some(part), ..truncate })
            });
            return self.concatenate(pieces, lanes / parts.len() * to);
        }
        while to < from {
            self.fit(lanes * from);
            if !fit && from < 8 {
                parts = self.each(&parts, |this, part| {
                    this.with_bits(vector::AND, part, from, (1 << (4 * from)) - 1)
                });
            }
            let code = if from == 8 {
                vector::SHUFFLE_WORDS.imm8(0b10_00_10_00)
            } else {
                vector::pack(from, fit && (signed || from > 2 * to))
            };
            let halve = |pair: &[Value]| match self.binary(code, pair[0], pair[pair.len() - 1]) {
                packed if self.width == XMM => packed,
                packed => self.unary(vector::PERMUTE_QUADS.imm8(MIDDLE_QUADS_SWAPPED), packed),
            };
            parts = parts.chunks(2).map(halve).collect();
            from /= 2;
        }
        parts
    }

    fn integers_to_floats(&mut self, parts: Parts, lanes: usize, from: DType, to: DType) -> Parts {
        let bytes = from.bytes().max(4);
        let mut parts = self.resize(parts, lanes, from.bytes(), bytes, from.is_signed(), false);
        let halved = from == DType::U32 && !self.avx512;
        let [single, double] = match from {
            DType::U64 => [vector::U64_TO_F32, vector::U64_TO_F64],
            DType::I64 => [vector::I64_TO_F32, vector::I64_TO_F64],
            DType::U32 if !halved => [vector::U32_TO_F32, vector::U32_TO_F64],
            _ => [vector::I32_TO_F32, vector::I32_TO_F64],
        };
        let code = if to == DType::F32 { single } else { double };
        if !halved {
            return self.convert(code, &parts, lanes, bytes, to.bytes());
        }
        // Each half converts exactly, so their sum is rounded once.
        self.fit(lanes * 4);
        let high = self.each(&parts, |this, part| this.shift(Op::Shr, from, part, 16));
        parts = self.each(&parts, |this, part| this.with_bits(vector::AND, part, 4, 0xffff));
        let [high, low] = [high, parts].map(|half| self.convert(code, &half, lanes, 4, to.bytes()));
        let scale = self.float(to, 65536.0);
        self.fit(lanes * to.bytes());
        high.into_iter()
            .zip(low)
            .map(|(high, low)| self.on_floats(Op::MulAdd, to, &[high, scale, low], false))
            .collect()
    }

    fn floats_to_integers(&mut self, parts: Parts, lanes: usize, from: DType, to: DType) -> Parts {
        if to.bytes() > from.bytes() {
            let doubles = self.cast_parts(parts, lanes, from, DType::F64);
            return self.floats_to_integers(doubles, lanes, DType::F64, to);
        }
        self.fit(lanes * from.bytes());
        if to.bytes() == from.bytes() {
            return self.each(&parts, |this, part| this.saturate(part, from, to));
        }
        let mut within = self.each(&parts, |this, part| this.clamp(part, from, to));
        if to == DType::U32 {
            let bias = self.float(from, TWO_TO_31);
            within = self.each(&within, |this, part| {
                let whole = this.on_floats(Op::Trunc, from, &[part], false);
                this.on_floats(Op::Sub, from, &[whole, bias], false)
            });
        }
        let code = if from == DType::F32 { vector::F32_TO_I32 } else { vector::F64_TO_I32 };
        let words = self.convert(code, &within, lanes, from.bytes(), 4);
        if to == DType::U32 {
            self.fit(lanes * 4);
            return self.each(&words, |this, part| this.with_bits(vector::XOR, part, 4, 1 << 31));
        }
        self.resize(words, lanes, 4, to.bytes(), to.is_signed(), true)
    }

    /// Limits floats to the range of an integer type, whose ends they can hold. NaN gives 0.
    fn clamp(&mut self, mut floats: Value, from: DType, to: DType) -> Value {
        let bytes = from.bytes();
        if to.is_signed() {
            let (ordered, zero) = (self.float_test(ORDERED, bytes, floats, floats), self.repeated(1, 0));
            floats = self.blend(bytes, ordered, floats, zero);
        }
        let [lowest, highest] = [Scalar::lowest(to), Scalar::highest(to)]
            .map(|limit| self.repeated(bytes, limit.cast(from).bits()));
        let above = self.strict_extreme(Op::Max, bytes, floats, lowest);
        self.strict_extreme(Op::Min, bytes, above, highest)
    }

    /// Converts floats to integers of their own size.
    fn saturate(&mut self, floats: Value, from: DType, to: DType) -> Value {
        let (bytes, zero) = (from.bytes(), self.repeated(1, 0));
        let (limit, greatest) = (
            self.repeated(bytes, Scalar::highest(to).cast(from).bits()),
            self.repeated(bytes, Scalar::highest(to).bits()),
        );
        let whole = if to.is_signed() {
            // Whatever does not fit converts to the least integer.
            let whole = self.unary(if bytes == 4 { vector::F32_TO_I32 } else { vector::F64_TO_I64 }, floats);
            let ordered = self.float_test(ORDERED, bytes, floats, floats);
            self.blend(bytes, ordered, whole, zero)
        } else {
            let natural = self.strict_extreme(Op::Max, bytes, floats, zero);
            if self.avx512 {
                return self.unary(if bytes == 4 { vector::F32_TO_U32 } else { vector::F64_TO_U64 }, natural);
            }
            let half = self.float(from, TWO_TO_31);
            let reduced = self.on_floats(Op::Sub, from, &[natural, half], false);
            let [low, high] = [natural, reduced].map(|floats| self.unary(vector::F32_TO_I32, floats));
            let overflowed = self.shift(Op::Shr, DType::I32, low, 31);
            let rest = self.binary(vector::AND, overflowed, high);
            self.binary(vector::OR, low, rest)
        };
        let too_large = self.compare(Op::Le, from, limit, floats);
        self.blend(bytes, too_large, greatest, whole)
    }

    fn cast_scalar(&mut self, value: Value, from: DType, to: DType) -> Value {
        self.width = XMM;
        match (from.is_float(), to.is_float()) {
            (true, false) if to == DType::Bool => {
                let zero = self.repeated(1, 0);
                let mask = self.compare(Op::Ne, from, value, zero);
                self.first_of_mask(mask)
            }
            (true, false) if to.bytes() == 8 => self.float_to_quad(value, from, to),
            (true, false) => {
                let whole = self.cast_parts(smallvec![value], 1, from, to)[0];
                self.vector_to_general(to, whole)
            }
            (true, true) => self.cast_parts(smallvec![value], 1, from, to)[0],
            (false, true) => self.integer_to_float(value, from, to),
            _ if to == DType::Bool => {
                let zero = self.integer(0);
                let differs = self.compare_integers(Op::Ne, from, value, zero);
                self.flag(differs)
            }
            _ if to.bytes() == 8 => self.extend_to_64_bits(from, value),
            _ if from == DType::Bool => value,
            _ => self.normalise(to, value),
        }
    }

    fn integer_to_float(&mut self, value: Value, from: DType, to: DType) -> Value {
        let (code, zero) = (vector::scalar_i64_to_float(to.bytes()), self.repeated(1, 0));
        let wide = self.extend_to_64_bits(from, value);
        let plain = self.binary(code, zero, wide);
        if from != DType::U64 {
            return plain;
        }
        // A value with its top bit set is halved, keeping the lost bit for the rounding, and then doubled.
        let (one, half) = (self.integer(1), self.shift_scalar(Shift::Right, 8, value, 1));
        let lost = self.combine(general::AND, 8, value, one);
        let half = self.combine(general::OR, 8, half, lost);
        let half = self.binary(code, zero, half);
        let (doubled, negative) =
            (self.on_floats(Op::Add, to, &[half, half], true), self.compare(Op::Lt, to, plain, zero));
        self.blend(to.bytes(), negative, doubled, plain)
    }

    fn float_to_quad(&mut self, value: Value, from: DType, to: DType) -> Value {
        let double = DType::F64;
        let value = if from == double { value } else { self.cast_scalar(value, from, double) };
        let truncate = |this: &mut Self, value| {
            this.fresh(Class::General, Instruction::new(vector::SCALAR_F64_TO_I64, XMM, value))
        };
        let (mut whole, half) = (truncate(self, value), self.float(double, TWO_TO_63));
        if to == DType::U64 {
            let reduced = self.on_floats(Op::Sub, double, &[value, half], true);
            let rest = truncate(self, reduced);
            let upper = self.combine(general::OR, 8, rest, whole);
            let large = self.compare_floats(Op::Le, double, half, value);
            whole = self.choose(large, upper, whole);
        }
        let [least, limit] =
            if to == DType::U64 { [0.0, 2.0 * TWO_TO_63] } else { [f64::NEG_INFINITY, TWO_TO_63] };
        let [least, limit] = [least, limit].map(|bound| self.float(double, bound));
        let (zero, greatest) = (self.integer(0), self.integer(Scalar::highest(to).bits() as i64));
        let valid = self.compare_floats(Op::Le, double, least, value);
        whole = self.choose(!valid, zero, whole);
        let too_large = self.compare_floats(Op::Le, double, limit, value);
        self.choose(too_large, greatest, whole)
    }
}
