//! Vectors of `bool`. AVX-512 has a bit for each lane in a mask register, and AVX2 a lane of all ones or zeros.
//!
//! Either way a mask has a part for each register of the vectors that it suits, and is converted to suit others.

use fusewire_ir::{DType, Op};
use smallvec::smallvec;

use super::{Held, Parts, Selector, XMM};
use crate::vector::{Id, Node};
use crate::x64::form::{Class, Constant, Instruction, Operand, Value};
use crate::x64::opcodes::{Condition, Opcode, general, mask, vector};

/// The predicates of `vcmpps`. The first three and the fifth also serve `vpcmp`.
const EQUAL: u8 = 0;
const LESS: u8 = 1;
const LESS_OR_EQUAL: u8 = 2;
pub(super) const UNORDERED: u8 = 3;
const NOT_EQUAL: u8 = 4;
pub(super) const ORDERED: u8 = 7;

impl Selector<'_> {
    pub(super) fn mask_class(&self) -> Class {
        if self.avx512 { Class::Mask } else { Class::Vector }
    }

    pub(super) fn constant_mask(&mut self, bits: u64) -> Value {
        self.constant(self.mask_class(), Constant::Repeated(bits))
    }

    fn on_masks(&mut self, code: Opcode, first: Option<Value>, last: Value) -> Value {
        let size = if first.is_some() { 2 * XMM } else { XMM };
        self.pure(Class::Mask, Instruction { vvvv: first, ..Instruction::new(code, size, last) })
    }

    fn drop_lanes(&mut self, part: Value, lanes: usize) -> Value {
        if lanes == 0 { part } else { self.on_masks(mask::SHIFT_RIGHT.imm8(lanes as u8), None, part) }
    }

    pub(super) fn logic(&mut self, op: Op, a: Value, b: Value) -> Value {
        let (for_masks, for_vectors) = match op {
            Op::And => (mask::AND, vector::AND),
            Op::Or => (mask::OR, vector::OR),
            _ => (mask::XOR, vector::XOR),
        };
        if self.avx512 { self.on_masks(for_masks, Some(a), b) } else { self.binary(for_vectors, a, b) }
    }

    /// `b` and not `a`.
    fn without(&mut self, a: Value, b: Value) -> Value {
        if self.avx512 {
            self.on_masks(mask::AND_NOT, Some(a), b)
        } else {
            self.binary(vector::AND_NOT, a, b)
        }
    }

    fn complement(&mut self, part: Value) -> Value {
        if self.avx512 {
            return self.on_masks(mask::NOT, None, part);
        }
        let ones = self.constant_mask(u64::MAX);
        self.binary(vector::XOR, part, ones)
    }

    /// The mask whose lanes all equal a scalar.
    pub(super) fn unanimous(&mut self, truth: Value) -> Value {
        let wide = self.extend_to_64_bits(DType::Bool, truth);
        let ones = self.update(general::NEG, 8, wide, Operand::None);
        if self.avx512 {
            return self.on_masks(mask::FROM_GENERAL, None, ones);
        }
        let first = self.general_to_vector(4, ones);
        self.width = self.register_bytes;
        self.unary(vector::broadcast(4, false), first)
    }

    /// A bit for each lane with AVX-512, and for each byte with AVX2.
    pub(super) fn mask_bits(&mut self, part: Value) -> Value {
        let (code, size) =
            if self.avx512 { (mask::TO_GENERAL, XMM) } else { (vector::SIGNS_OF_BYTES, self.width) };
        self.fresh(Class::General, Instruction::new(code, size, part))
    }

    pub(super) fn first_of_mask(&mut self, part: Value) -> Value {
        let (bits, one) = (self.mask_bits(part), self.integer(1));
        self.combine(general::AND, 4, bits, one)
    }

    /// The lane size at which some masks are cheapest to combine.
    pub(super) fn mask_bytes(&self, masks: &[Id]) -> usize {
        masks.iter().map(|mask| self.held[mask.0].mask_bytes).filter(|&bytes| bytes > 0).min().unwrap_or(1)
    }

    /// The parts of a mask for lanes of `bytes`. It leaves the instructions' length to suit those.
    pub(super) fn mask(&mut self, id: Id, bytes: usize) -> Parts {
        let lanes = self.function.shape(id).lanes;
        let (Held { mut parts, mask_bytes: mut own, .. }, count) =
            (self.held[id.0].clone(), self.part_count(lanes, bytes));
        if let Some(constant) = self.function.constant(id) {
            parts = smallvec![self.constant_mask(constant.bits().wrapping_neg()); count];
        } else if own == 0 {
            parts = smallvec![parts[0]; count];
        } else if !self.avx512 {
            parts = self.resize(parts, lanes, own, bytes, true, true);
        } else if bytes > own {
            let (each, ratio) = (self.register_bytes / bytes, bytes / own);
            parts = (0..count).map(|k| self.drop_lanes(parts[k / ratio], k % ratio * each)).collect();
        } else {
            while parts.len() > count {
                let join = mask::join(self.register_bytes / own);
                parts = parts.chunks(2).map(|pair| self.on_masks(join, Some(pair[1]), pair[0])).collect();
                own /= 2;
            }
        }
        self.fit(lanes * bytes);
        parts
    }

    pub(super) fn float_test(&mut self, predicate: u8, bytes: usize, a: Value, b: Value) -> Value {
        let code = vector::float(vector::FLOAT_COMPARE, bytes, false).imm8(predicate);
        self.pure(self.mask_class(), self.instruction(code, Some(a), b))
    }

    pub(super) fn compare(&mut self, op: Op, dtype: DType, a: Value, b: Value) -> Value {
        self.compare_within(None, op, dtype, a, b)
    }

    /// With AVX-512 the result can be limited to the lanes of a mask for nothing.
    fn compare_within(
        &mut self,
        within: Option<Value>,
        op: Op,
        dtype: DType,
        mut a: Value,
        mut b: Value,
    ) -> Value {
        let bytes = dtype.bytes();
        if self.avx512 || dtype.is_float() {
            let predicate = match op {
                Op::Eq => EQUAL,
                Op::Ne => NOT_EQUAL,
                Op::Lt => LESS,
                _ => LESS_OR_EQUAL,
            };
            let code = if dtype.is_float() {
                vector::float(vector::FLOAT_COMPARE, bytes, false)
            } else {
                vector::compare(bytes, dtype.is_signed())
            };
            let comparison = self.instruction(code.imm8(predicate), Some(a), b);
            return self.pure(self.mask_class(), Instruction { mask: within, ..comparison });
        }
        if op == Op::Le && bytes < 8 {
            b = self.binary(vector::extreme(bytes, true, dtype.is_signed()), a, b);
            return self.binary(vector::equal(bytes), a, b);
        }
        if dtype.is_unsigned() && matches!(op, Op::Lt | Op::Le) {
            let sign = self.repeated(bytes, 1 << (dtype.bits() - 1));
            [a, b] = [a, b].map(|operand| self.binary(vector::XOR, operand, sign));
        }
        let result = match op {
            Op::Lt => self.binary(vector::greater(bytes), b, a),
            Op::Le => self.binary(vector::greater(bytes), a, b),
            _ => self.binary(vector::equal(bytes), a, b),
        };
        if matches!(op, Op::Le | Op::Ne) { self.complement(result) } else { result }
    }

    pub(super) fn blend(&mut self, bytes: usize, mask: Value, then: Value, otherwise: Value) -> Value {
        let instruction = match (self.avx512, self.known(then), self.known(otherwise)) {
            (false, _, Some(0)) => return self.binary(vector::AND, mask, then),
            (false, Some(0), _) => return self.binary(vector::AND_NOT, mask, otherwise),
            (true, _, Some(0)) => Instruction {
                zeroing: true,
                ..self.instruction(vector::masked_load(bytes, true), None, then)
            },
            _ => self.instruction(vector::blend(bytes, self.avx512), Some(otherwise), then),
        };
        self.pure(Class::Vector, Instruction { mask: Some(mask), ..instruction })
    }

    /// The operation and operands of a comparison of numbers.
    fn comparison(&self, id: Id) -> Option<(Op, [Id; 2])> {
        let Node::Apply(op @ (Op::Eq | Op::Ne | Op::Lt | Op::Le), args) = self.function.node(id) else {
            return None;
        };
        (self.function.shape(args[0]).dtype != DType::Bool).then_some((*op, [args[0], args[1]]))
    }

    fn compare_parts(&mut self, within: Option<Id>, op: Op, args: [Id; 2]) -> Held {
        let shape = self.function.shape(args[0]);
        let (bytes, [a, b]) = (shape.dtype.bytes(), args.map(|arg| self.parts(arg)));
        let within = within.map(|within| self.mask(within, bytes));
        self.fit(shape.lanes * bytes);
        let part =
            |k| self.compare_within(within.as_ref().map(|within| within[k]), op, shape.dtype, a[k], b[k]);
        Held { parts: (0..a.len()).map(part).collect(), mask_bytes: bytes, view: None }
    }

    /// An operation on vectors that gives a mask.
    pub(super) fn apply_for_mask(&mut self, op: Op, args: &[Id]) -> Held {
        if self.function.shape(args[0]).dtype != DType::Bool {
            return self.compare_parts(None, op, [args[0], args[1]]);
        }
        let mask_bytes = self.mask_bytes(args);
        if op == Op::And {
            for [own, other] in [[args[1], args[0]], [args[0], args[1]]] {
                if let Some((test, compared)) = self.comparison(own)
                    && self.avx512
                    && self.readers[own.0] == 1
                    && own.0 > other.0
                    && self.held[own.0].mask_bytes == self.held[other.0].mask_bytes
                {
                    return self.compare_parts(Some(other), test, compared);
                }
                if let Some(original) = self.function.negated(own) {
                    let [a, b] = [original, other].map(|arg| self.mask(arg, mask_bytes));
                    let parts = a.into_iter().zip(b).map(|(a, b)| self.without(a, b)).collect();
                    return Held { parts, mask_bytes, view: None };
                }
            }
        }
        let operands: Vec<Parts> = args.iter().map(|&arg| self.mask(arg, mask_bytes)).collect();
        let part = |k: usize| {
            let (a, last) = (operands[0][k], operands[args.len() - 1][k]);
            match op {
                Op::Not => self.complement(a),
                Op::Eq => {
                    let differs = self.logic(Op::Xor, a, last);
                    self.complement(differs)
                }
                Op::Select => {
                    let (then, otherwise) = (self.logic(Op::And, a, operands[1][k]), self.without(a, last));
                    self.logic(Op::Or, then, otherwise)
                }
                _ => self.logic(op, a, last),
            }
        };
        Held { parts: (0..operands[0].len()).map(part).collect(), mask_bytes, view: None }
    }

    /// Sets the flags from whether any lane is true.
    pub(super) fn any(&mut self, id: Id) -> Condition {
        // Any lane of a complement is true unless all of the original's are.
        let original = self.function.negated(id);
        let (id, all) = (original.unwrap_or(id), original.is_some());
        let bytes = self.mask_bytes(&[id]);
        let mut parts = self.mask(id, bytes);
        let lanes = self.function.shape(id).lanes / parts.len();
        let in_masks = self.avx512 && lanes >= 8;
        while parts.len() > if in_masks && !all { 2 } else { 1 } {
            parts = parts
                .chunks(2)
                .map(|pair| self.logic(if all { Op::And } else { Op::Or }, pair[0], pair[1]))
                .collect();
        }
        if in_masks {
            let test = Instruction::new(mask::or_test(lanes), XMM, parts[parts.len() - 1]);
            self.effect(Instruction { reg: Some(parts[0]), ..test });
            return if all { !Condition::BELOW } else { !Condition::EQUAL };
        }
        let mut bits = self.mask_bits(parts[0]);
        if all {
            bits = self.update(general::NOT, 4, bits, Operand::None);
        }
        let every = u32::MAX >> (32 - if self.avx512 { lanes } else { lanes * bytes });
        self.effect(Instruction::new(general::TEST_IMMEDIATE.imm32(every as i32), 4, bits));
        !Condition::EQUAL
    }

    pub(super) fn slice_mask(&mut self, id: Id, first: usize, lanes: usize) -> Held {
        let mask_bytes = self.mask_bytes(&[id]);
        let (whole, each) = (self.mask(id, mask_bytes), self.register_bytes / mask_bytes);
        let mut parts = if self.avx512 && lanes < each {
            smallvec![self.drop_lanes(whole[first / each], first % each)]
        } else {
            self.span(&whole, first * mask_bytes, lanes * mask_bytes)
        };
        if lanes == 1 {
            self.width = XMM;
            parts[0] = self.first_of_mask(parts[0]);
        }
        Held { parts, mask_bytes, view: None }
    }
}
