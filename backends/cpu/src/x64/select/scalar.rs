//! Operations on scalars, and conditions on the flags.

use fusewire_ir::{DType, Op};

use super::{Parts, Selector, XMM};
use crate::vector::{Id, Node};
use crate::x64::form::{Address, Class, Instruction, Operand, Value};
use crate::x64::opcodes::{Condition, Opcode, Shift, general, vector};

/// The size of the instructions that compute on an integer type.
fn size(dtype: DType) -> usize {
    dtype.bytes().max(4)
}

pub(super) fn shift_of(op: Op, dtype: DType) -> Shift {
    match op {
        Op::Shl => Shift::Left,
        _ if dtype.is_signed() => Shift::SignedRight,
        _ => Shift::Right,
    }
}

impl Selector<'_> {
    fn immediate(&self, value: Value) -> Option<i32> {
        self.known(value).and_then(|bits| i32::try_from(bits as i64).ok())
    }

    /// An instruction that overwrites its first operand.
    pub(super) fn update(
        &mut self,
        code: Opcode,
        size: usize,
        first: Value,
        last: impl Into<Operand>,
    ) -> Value {
        self.fresh(Class::General, Instruction { tied: Some(first), ..Instruction::new(code, size, last) })
    }

    /// One of `ADD` to `XOR`.
    pub(super) fn combine(&mut self, code: Opcode, size: usize, a: Value, b: Value) -> Value {
        match self.immediate(b) {
            Some(displacement) if code == general::ADD => self.fresh(
                Class::General,
                Instruction::new(general::LEA, size, Address::new(Some(a), displacement)),
            ),
            Some(constant) => self.update(general::with_constant(code, constant), size, a, Operand::None),
            None => self.update(code, size, a, b),
        }
    }

    pub(super) fn shift_scalar(&mut self, shift: Shift, size: usize, value: Value, count: u8) -> Value {
        self.update(general::shift_by(shift, count), size, value, Operand::None)
    }

    /// Extends the bits of a narrow type.
    pub(super) fn normalise(&mut self, dtype: DType, value: Value) -> Value {
        if dtype.bytes() >= 4 || dtype == DType::Bool {
            return value;
        }
        self.fresh(
            Class::General,
            Instruction::new(general::extend(dtype.bytes(), dtype.is_signed()), 4, value),
        )
    }

    pub(super) fn extend_to_64_bits(&mut self, dtype: DType, value: Value) -> Value {
        if dtype.bytes() == 8 {
            return value;
        }
        let signed = dtype.is_signed();
        self.fresh(
            Class::General,
            Instruction::new(general::extend(4, signed), if signed { 8 } else { 4 }, value),
        )
    }

    pub(super) fn compare_integers(&mut self, op: Op, dtype: DType, a: Value, b: Value) -> Condition {
        self.effect(match self.immediate(b) {
            Some(constant) => {
                Instruction::new(general::with_constant(general::CMP, constant), size(dtype), a)
            }
            None => Instruction { reg: Some(a), ..Instruction::new(general::CMP, size(dtype), b) },
        });
        match (op, dtype.is_signed()) {
            (Op::Eq, _) => Condition::EQUAL,
            (Op::Ne, _) => !Condition::EQUAL,
            (Op::Lt, true) => Condition::LESS,
            (Op::Lt, false) => Condition::BELOW,
            (_, true) => !Condition::GREATER,
            (_, false) => !Condition::ABOVE,
        }
    }

    /// `Lt` or `Le`. The operands change places so that NaN fails the condition.
    pub(super) fn compare_floats(&mut self, op: Op, dtype: DType, a: Value, b: Value) -> Condition {
        self.effect(Instruction {
            reg: Some(b),
            ..Instruction::new(vector::compare_scalars(dtype.bytes()), XMM, a)
        });
        if op == Op::Lt { Condition::ABOVE } else { !Condition::BELOW }
    }

    /// Sets the flags from a scalar `bool`. They last until the next arithmetic on general registers.
    pub(super) fn condition(&mut self, id: Id) -> Condition {
        match *self.function.node(id) {
            Node::Any(mask) => return self.any(mask),
            Node::Apply(Op::Not, ref args) => return !self.condition(args[0]),
            Node::Apply(op @ (Op::Eq | Op::Ne | Op::Lt | Op::Le), ref args) => {
                let (dtype, a, b) =
                    (self.function.shape(args[0]).dtype, self.scalar(args[0]), self.scalar(args[1]));
                if !dtype.is_float() {
                    return self.compare_integers(op, dtype, a, b);
                } else if matches!(op, Op::Lt | Op::Le) {
                    return self.compare_floats(op, dtype, a, b);
                }
            }
            _ => {}
        }
        let value = self.scalar(id);
        self.effect(Instruction { reg: Some(value), ..Instruction::new(general::TEST, 4, value) });
        !Condition::EQUAL
    }

    pub(super) fn flag(&mut self, condition: Condition) -> Value {
        let zero = self.integer(0);
        self.update(general::set_if(condition), 1, zero, Operand::None)
    }

    /// The value of a `bool` that [`Selector::condition`] works out from its operands.
    pub(super) fn truth(&mut self, id: Id) -> Value {
        let condition = self.condition(id);
        self.flag(condition)
    }

    pub(super) fn choose(&mut self, condition: Condition, then: Value, otherwise: Value) -> Value {
        self.update(general::move_if(condition), 8, otherwise, then)
    }

    pub(super) fn apply_to_scalars(&mut self, id: Id, op: Op, args: &[Id]) -> Value {
        let dtype = self.function.shape(args[args.len() - 1]).dtype;
        let operands: Parts = args.iter().map(|&arg| self.scalar(arg)).collect();
        self.width = XMM;
        match op {
            Op::Eq | Op::Ne if dtype.is_float() => {
                let mask = self.compare(op, dtype, operands[0], operands[1]);
                self.first_of_mask(mask)
            }
            Op::Eq | Op::Ne | Op::Lt | Op::Le => self.truth(id),
            Op::Select if dtype.is_float() => {
                let mask = match *self.function.node(args[0]) {
                    Node::Apply(test @ (Op::Eq | Op::Ne | Op::Lt | Op::Le), ref compared)
                        if self.function.shape(compared[0]).dtype == dtype =>
                    {
                        let (a, b) = (self.scalar(compared[0]), self.scalar(compared[1]));
                        self.compare(test, dtype, a, b)
                    }
                    _ => self.unanimous(operands[0]),
                };
                self.width = XMM;
                self.blend(dtype.bytes(), mask, operands[1], operands[2])
            }
            Op::Select => {
                let condition = self.condition(args[0]);
                self.choose(condition, operands[1], operands[2])
            }
            Op::Bitcast(to) => match (dtype.is_float(), to.is_float()) {
                (true, true) => operands[0],
                (true, false) => self.vector_to_general(to, operands[0]),
                (false, true) => self.general_to_vector(to.bytes(), operands[0]),
                (false, false) => self.normalise(to, operands[0]),
            },
            _ if dtype.is_float() => self.on_floats(op, dtype, &operands, true),
            _ => self.on_general(op, dtype, operands[0], operands[operands.len() - 1]),
        }
    }

    pub(super) fn on_general(&mut self, op: Op, dtype: DType, a: Value, b: Value) -> Value {
        let size = size(dtype);
        let wide = match op {
            Op::And => return self.combine(general::AND, size, a, b),
            Op::Or => return self.combine(general::OR, size, a, b),
            Op::Xor => return self.combine(general::XOR, size, a, b),
            Op::Not if dtype == DType::Bool => {
                return self.update(general::with_constant(general::XOR, 1), 4, a, Operand::None);
            }
            Op::Min | Op::Max => {
                let less = self.compare_integers(Op::Lt, dtype, a, b);
                return self.choose(if op == Op::Min { !less } else { less }, b, a);
            }
            Op::Abs if dtype.is_unsigned() => return a,
            Op::Abs => {
                let (negated, zero) = (self.update(general::NEG, size, a, Operand::None), self.integer(0));
                let negative = self.compare_integers(Op::Lt, dtype, a, zero);
                self.choose(!negative, a, negated)
            }
            Op::Not => self.update(general::NOT, size, a, Operand::None),
            Op::Neg => self.update(general::NEG, size, a, Operand::None),
            Op::Add => self.combine(general::ADD, size, a, b),
            Op::Sub => self.combine(general::SUB, size, a, b),
            Op::Mul => match self.immediate(b) {
                Some(factor) => self
                    .fresh(Class::General, Instruction::new(general::IMUL_IMMEDIATE.imm32(factor), size, a)),
                None => self.update(general::IMUL, size, a, b),
            },
            Op::MulHigh if size == 8 => self.update(general::MUL_HIGH, 8, a, b),
            Op::MulHigh => {
                let [a, b] = [a, b].map(|factor| self.extend_to_64_bits(dtype, factor));
                let product = self.update(general::IMUL, 8, a, b);
                return self.shift_scalar(Shift::Right, 8, product, dtype.bits() as u8);
            }
            Op::Div => self.update(if dtype.is_signed() { general::IDIV } else { general::DIV }, size, a, b),
            Op::Shl | Op::Shr => match self.immediate(b) {
                Some(count) => self.shift_scalar(shift_of(op, dtype), size, a, count as u8),
                None => {
                    let shift = Instruction::new(general::shift(shift_of(op, dtype)), size, a);
                    self.fresh(Class::General, Instruction { vvvv: Some(b), ..shift })
                }
            },
            _ => unreachable!("{op} of integers is expanded"),
        };
        self.normalise(dtype, wide)
    }
}
