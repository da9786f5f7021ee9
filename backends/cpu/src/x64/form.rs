//! The machine form: x86 instructions over any number of values, each defined once, in structured control flow.

use smallvec::SmallVec;

use super::opcodes::{Condition, Opcode};

/// What one register holds: an index into [`Form::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    General,
    Vector,
    Mask,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    /// Eight bytes, over and over.
    Repeated(u64),
    /// The first bytes of a vector.
    Table(Vec<u8>),
}

pub struct Definition {
    pub class: Class,
    /// The bytes of a vector that matter.
    pub size: u8,
    /// No instruction defines a constant. It is read from memory, or kept in a register that is spare.
    pub constant: Option<Constant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// `None` is the stack frame.
    pub base: Option<Value>,
    /// A general register, or a vector for a gather or scatter.
    pub index: Option<Value>,
    pub scale: u8,
    pub displacement: i32,
}

impl Address {
    pub fn new(base: Option<Value>, displacement: i32) -> Address {
        Address { base, index: None, scale: 1, displacement }
    }

    pub fn plus(self, bytes: usize) -> Address {
        Address { displacement: self.displacement + bytes as i32, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    None,
    Value(Value),
    Memory(Address),
}

impl From<Value> for Operand {
    fn from(value: Value) -> Operand {
        Operand::Value(value)
    }
}

impl From<Address> for Operand {
    fn from(address: Address) -> Operand {
        Operand::Memory(address)
    }
}

/// The sources are named after their fields in the encoding. The result takes the field that they leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub code: Opcode,
    /// The size of the operands, or the length of the vectors.
    pub size: u8,
    pub result: Option<Value>,
    /// What the result's register holds beforehand.
    pub tied: Option<Value>,
    pub reg: Option<Value>,
    pub vvvv: Option<Value>,
    pub rm: Operand,
    /// Without a tied operand, a masked instruction that is `zeroing` clears the lanes that are off.
    pub mask: Option<Value>,
    pub zeroing: bool,
}

impl Instruction {
    pub fn new(code: Opcode, size: usize, rm: impl Into<Operand>) -> Instruction {
        let (size, rm) = (size as u8, rm.into());
        Instruction {
            code,
            size,
            result: None,
            tied: None,
            reg: None,
            vvvv: None,
            rm,
            mask: None,
            zeroing: false,
        }
    }

    pub fn sources(&self, mut visit: impl FnMut(Value)) {
        let (first, second) = match self.rm {
            Operand::None => (None, None),
            Operand::Value(value) => (Some(value), None),
            Operand::Memory(address) => (address.base, address.index),
        };
        for source in &[self.tied, self.reg, self.vvvv, self.mask, first, second] {
            let Some(value) = source else { continue };
            visit(*value);
        }
    }
}

/// Control flow names its entry in [`Form::branches`] or [`Form::loops`].
#[derive(Clone, Copy, Debug)]
pub enum Item {
    Instruction(Instruction),
    /// Runs the first side if the flags meet the condition.
    If(Condition),
    Else(usize),
    EndIf(usize),
    Loop(usize),
    /// Leaves the loop unless the flags meet the condition.
    ExitUnless(usize, Condition),
    Repeat(usize),
    /// Where the exits lead. It directly follows `Repeat`.
    EndLoop(usize),
}

#[derive(Clone, Copy)]
pub struct Merge {
    pub result: Value,
    pub sides: [Value; 2],
}

#[derive(Default)]
pub struct Branch {
    pub merges: SmallVec<[Merge; 4]>,
    /// Whether the second side seldom runs.
    pub rare: bool,
}

#[derive(Clone, Copy)]
pub struct Variable {
    pub initial: Value,
    pub current: Value,
    pub next: Value,
    /// The name of `current` after the loop, if anything reads it there.
    pub result: Option<Value>,
}

#[derive(Default)]
pub struct Form {
    pub values: Vec<Definition>,
    pub items: Vec<Item>,
    pub branches: Vec<Branch>,
    pub loops: Vec<Vec<Variable>>,
    /// The bytes of the stack frame that instructions address for themselves.
    pub frame: usize,
    /// The buffers that may be written around the cache.
    pub streamed: Vec<usize>,
}

/// The frame starts with the caller's stack pointer, then two slots for use between one instruction and the next.
pub const SPARE_SLOTS: [u32; 2] = [64, 128];
pub const FRAME_HEADER: usize = 192;

/// The values that a function starts with: the address of its arguments, and the group's number.
pub const PARAMETERS: [Value; 2] = [Value(0), Value(1)];

impl Form {
    pub fn class(&self, value: Value) -> Class {
        self.values[value.index()].class
    }

    /// Visits the values that an item reads.
    pub fn sources(&self, item: &Item, mut visit: impl FnMut(Value)) {
        match *item {
            Item::Instruction(ref instruction) => instruction.sources(visit),
            Item::EndIf(k) => self.branches[k].merges.iter().flat_map(|merge| merge.sides).for_each(visit),
            Item::Loop(k) => self.loops[k].iter().for_each(|variable| visit(variable.initial)),
            Item::Repeat(k) => self.loops[k].iter().for_each(|variable| visit(variable.next)),
            Item::ExitUnless(k, _) => {
                let kept = self.loops[k].iter().filter(|variable| variable.result.is_some());
                kept.for_each(|variable| visit(variable.current));
            }
            Item::If(_) | Item::Else(_) | Item::EndLoop(_) => {}
        }
    }

    /// Visits the values that an item defines.
    pub fn results(&self, item: &Item, mut visit: impl FnMut(Value)) {
        match *item {
            Item::Instruction(ref instruction) => instruction.result.into_iter().for_each(visit),
            Item::EndIf(k) => self.branches[k].merges.iter().for_each(|merge| visit(merge.result)),
            Item::Loop(k) => self.loops[k].iter().for_each(|variable| visit(variable.current)),
            Item::EndLoop(k) => self.loops[k].iter().filter_map(|variable| variable.result).for_each(visit),
            Item::If(_) | Item::Else(_) | Item::ExitUnless(..) | Item::Repeat(_) => {}
        }
    }
}
