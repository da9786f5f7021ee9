//! Gives values their registers and encodes the instructions, in one pass.
//!
//! When registers run out, the value whose next use is furthest goes to the stack (Belady's rule). It then
//! comes back as an operand in memory where it can. Constants are values that are in memory from the start.

use std::ops::Range;

use super::Level;
use super::edges::{OpenBranch, OpenLoop};
use super::encode::{Assembler, Fields, Image, Place, RAX, RDI, RDX, RSI, RSP};
use super::form::{Class, Constant, Form, Instruction, Item, Operand, PARAMETERS, Value};
use super::lives::Lives;
use super::opcodes::{ACCUMULATES, COMMUTES, Encoding, FUSED, NO_MEMORY, general, mask, vector};

/// The general registers, then the vectors, then the masks.
pub type Register = usize;

pub const REGISTERS: usize = 56;
const FIRST_VECTOR: Register = 16;
const FIRST_MASK: Register = 48;

/// A value in memory gets a register that is free if it is read again within this many instructions.
const SOON: u32 = 8;

/// What the registers hold. A live value that is in none of them is in memory.
#[derive(Clone, Copy)]
pub struct State {
    pub holds: [Option<Value>; REGISTERS],
    /// The registers whose values are in memory too.
    pub saved: u64,
}

impl State {
    pub fn put(&mut self, register: Register, value: Value, saved: bool) {
        self.holds[register] = Some(value);
        self.saved = self.saved & !(1 << register) | u64::from(saved) << register;
    }

    pub fn is_saved(&self, register: Register) -> bool {
        self.saved >> register & 1 != 0
    }
}

pub struct Allocator<'a> {
    pub form: &'a Form,
    pub lives: Lives,
    level: Level,
    pub assembler: Assembler,
    pub state: State,
    pub now: u32,
    /// Where each value is kept in memory: an offset in the frame, or a constant's number in the pool.
    pub homes: Vec<Option<u32>>,
    /// The offset of each stack slot that can be used again, its size, and when it falls free.
    slots: Vec<(u32, usize, u32)>,
    frame: usize,
    /// The register that would save a move on the way round a loop.
    pub hints: Vec<Option<u8>>,
    pub loops: Vec<OpenLoop>,
    pub branches: Vec<OpenBranch>,
    /// The registers that the present instruction needs.
    locked: u64,
    used: u64,
}

pub fn assemble(form: &Form, level: Level) -> Image {
    let mut allocator = Allocator {
        form,
        lives: Lives::new(form),
        level,
        assembler: Assembler::new(level.is_avx512()),
        state: State { holds: [None; REGISTERS], saved: 0 },
        now: 0,
        homes: vec![None; form.values.len()],
        slots: Vec::new(),
        frame: form.frame,
        hints: vec![None; form.values.len()],
        loops: Vec::new(),
        branches: Vec::new(),
        locked: 0,
        used: 0,
    };
    allocator.state.put(RDI.into(), PARAMETERS[0], false);
    allocator.state.put(RSI.into(), PARAMETERS[1], false);
    for item in &form.items {
        allocator.now += 1;
        match *item {
            Item::Instruction(instruction) => allocator.instruction(instruction),
            Item::If(condition) => allocator.open_branch(condition),
            Item::Else(k) => allocator.change_sides(k),
            Item::EndIf(k) => allocator.close_branch(k),
            Item::Loop(k) => allocator.open_loop(k),
            Item::ExitUnless(k, condition) => allocator.exit_unless(k, condition),
            Item::Repeat(k) => allocator.repeat(k),
            Item::EndLoop(k) => allocator.close_loop(k),
        }
    }
    allocator.assembler.finish(allocator.frame, allocator.used, !form.streamed.is_empty())
}

/// A register's number within its class.
fn number(register: Register) -> u8 {
    (if register >= FIRST_MASK {
        register - FIRST_MASK
    } else {
        register.checked_sub(FIRST_VECTOR).unwrap_or(register)
    }) as u8
}

/// Where a value can be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Location {
    Register(Register),
    Slot(u32),
    Constant(Value),
}

impl Allocator<'_> {
    fn range(&self, class: Class) -> Range<Register> {
        match class {
            Class::General => 0..FIRST_VECTOR,
            Class::Vector => FIRST_VECTOR..FIRST_VECTOR + self.level.vector_registers(),
            // The first cannot be a predicate.
            Class::Mask => FIRST_MASK + 1..REGISTERS,
        }
    }

    pub fn registers(&self, class: Class) -> impl Iterator<Item = Register> + Clone + use<> {
        self.range(class).filter(|&register| register != usize::from(RSP))
    }

    pub fn find(&self, state: &State, value: Value) -> Option<Register> {
        self.range(self.form.class(value)).find(|&register| state.holds[register] == Some(value))
    }

    pub fn end(&self, value: Value) -> u32 {
        self.lives.ends[value.index()]
    }

    /// A slot that no other value will ever have.
    pub fn new_slot(&mut self, class: Class) -> u32 {
        let size = self.slot_size(class);
        self.frame = self.frame.next_multiple_of(size) + size;
        (self.frame - size) as u32
    }

    fn slot_size(&self, class: Class) -> usize {
        if class == Class::Vector { self.level.register_bytes() } else { 8 }
    }

    /// Where a value is when it is in memory.
    pub fn home(&mut self, value: Value) -> Location {
        if self.form.values[value.index()].constant.is_some() {
            return Location::Constant(value);
        }
        if self.homes[value.index()].is_none() {
            let (class, end) = (self.form.class(value), self.end(value));
            let size = self.slot_size(class);
            let free = self.slots.iter().position(|&(_, own, until)| own == size && until < self.now);
            let offset = free.map(|k| self.slots.swap_remove(k).0);
            let offset = offset.unwrap_or_else(|| self.new_slot(class));
            self.slots.push((offset, size, end));
            self.homes[value.index()] = Some(offset);
        }
        Location::Slot(self.homes[value.index()].expect("it was just given one"))
    }

    pub fn locate(&mut self, value: Value) -> Location {
        self.find(&self.state, value).map_or_else(|| self.home(value), Location::Register)
    }

    fn place(&mut self, location: Location) -> Place {
        match location {
            Location::Register(register) => Place::Register(number(register)),
            Location::Slot(offset) => Place::frame(offset as i32),
            Location::Constant(value) => {
                let constant = self.form.values[value.index()].constant.as_ref().expect("it is a constant");
                Place::Pool(
                    *self.homes[value.index()].get_or_insert_with(|| self.assembler.add_to_pool(constant)),
                )
            }
        }
    }

    /// Moves a value of the same kind as `like`, to or from a register. The flags stay as they are.
    pub fn transfer(&mut self, like: Value, from: Location, to: Location) {
        let definition = &self.form.values[like.index()];
        self.transfer_bytes(definition.class, definition.size, from, to);
    }

    /// Moves whatever a register of a class holds.
    pub fn transfer_whole(&mut self, class: Class, from: Location, to: Location) {
        self.transfer_bytes(class, self.level.register_bytes() as u8, from, to);
    }

    fn transfer_bytes(&mut self, class: Class, vector_size: u8, from: Location, to: Location) {
        let (load, store, size) = match class {
            Class::General => (general::MOV, general::store(8), 8),
            Class::Vector => (vector::MOV, vector::STORE, vector_size),
            Class::Mask => (mask::MOV, mask::STORE, 16),
        };
        let Location::Register(target) = to else {
            let (Location::Register(source), place) = (from, self.place(to)) else {
                unreachable!("one end is a register")
            };
            return self.assembler.simple(store, size, number(source), place);
        };
        self.used |= 1 << target;
        let (reg, itself) = (number(target), Place::Register(number(target)));
        let known = match from {
            Location::Constant(value) => self.form.values[value.index()].constant.as_ref(),
            _ => None,
        };
        match (class, known) {
            (Class::General, Some(&Constant::Repeated(bits))) if i32::try_from(bits as i64).is_ok() => {
                self.assembler.simple(general::MOV_IMMEDIATE.imm32(bits as i32), 8, 0, itself);
            }
            (Class::Vector, Some(Constant::Repeated(0))) => {
                self.assembler.instruction(
                    vector::XOR,
                    16,
                    Fields { reg, vvvv: reg, ..Fields::default() },
                    itself,
                );
            }
            _ => {
                let place = self.place(from);
                self.assembler.simple(load, size, reg, place);
            }
        }
    }

    /// A register that holds nothing which lives until `time`. Those of a loop's variables are taken last.
    fn free(&self, class: Class, time: u32, hint: Option<u8>) -> Option<Register> {
        let is_free = |&register: &Register| {
            self.locked >> register & 1 == 0
                && self.state.holds[register].is_none_or(|value| self.end(value) < time)
        };
        let reserved = self.loops.last().map_or(0, |open| open.variable_registers);
        let mut free = self.registers(class).filter(is_free);
        let unreserved = || free.clone().find(|register| reserved >> register & 1 == 0);
        hint.map(usize::from).filter(is_free).or_else(unreserved).or_else(|| free.next())
    }

    fn evict(&mut self, register: Register) {
        if let Some(value) = self.state.holds[register].take()
            && !self.state.is_saved(register)
            && self.end(value) >= self.now
        {
            let home = self.home(value);
            self.transfer(value, Location::Register(register), home);
        }
    }

    /// Finds or makes a free register, and locks it.
    fn take(&mut self, class: Class, time: u32, hint: Option<u8>) -> Register {
        let register = self.free(class, time, hint).unwrap_or_else(|| {
            let idleness = |&register: &Register| {
                let value = self.state.holds[register].expect("no register is free");
                let distance = self.lives.next_use(value, self.now).unwrap_or(u32::MAX / 2);
                distance << u32::from(self.state.is_saved(register))
            };
            let unlocked = self.registers(class).filter(|register| self.locked >> register & 1 == 0);
            let victim = unlocked.max_by_key(idleness).expect("an instruction needs few registers");
            self.evict(victim);
            victim
        });
        self.locked |= 1 << register;
        self.used |= 1 << register;
        register
    }

    fn in_register(&mut self, value: Value) -> u8 {
        number(self.find(&self.state, value).unwrap_or_else(|| {
            let (register, home) = (self.take(self.form.class(value), self.now, None), self.home(value));
            self.transfer(value, home, Location::Register(register));
            self.state.put(register, value, true);
            register
        }))
    }

    fn is_resident(&self, value: Value) -> bool {
        self.find(&self.state, value).is_some()
    }

    /// The register of a value that the present instruction may overwrite.
    fn spent(&self, value: Value) -> Option<Register> {
        self.find(&self.state, value).filter(|_| self.end(value) == self.now)
    }

    /// Orders the operands so that one which is spent is overwritten, and one in memory comes last.
    fn commute(&self, instruction: &mut Instruction) {
        let Instruction { code, tied, vvvv, rm, .. } = instruction;
        let is_spent = |value| self.spent(value).is_some();
        if code.is(FUSED) {
            let (Some(a), Some(b)) = (*tied, *vvvv) else { unreachable!("there are two factors") };
            let [a, b] = if is_spent(b) || (!is_spent(a) && !self.is_resident(b)) { [b, a] } else { [a, b] };
            (*tied, *vvvv) = (Some(a), Some(b));
            let Operand::Value(addend) = *rm else { return };
            if is_spent(addend) {
                let [a, b] = if self.is_resident(a) { [a, b] } else { [b, a] };
                (code.byte, *tied, *vvvv, *rm) = (code.byte + 0x10, Some(addend), Some(a), b.into());
            } else if !self.is_resident(b) && self.is_resident(addend) {
                (code.byte, *vvvv, *rm) = (code.byte - 0x10, Some(addend), b.into());
            }
        } else if let (true, Operand::Value(last)) = (code.is(COMMUTES), rm) {
            match (vvvv, tied) {
                (Some(first), _) if !self.is_resident(*first) => std::mem::swap(first, last),
                (None, Some(first)) if !is_spent(*first) && is_spent(*last) => std::mem::swap(first, last),
                _ => {}
            }
        }
    }

    fn last_operand(&mut self, instruction: &Instruction) -> Option<Place> {
        Some(match instruction.rm {
            Operand::None => return None,
            Operand::Value(value) => {
                let worth_loading = || {
                    self.lives.next_use(value, self.now).is_some_and(|distance| distance <= SOON)
                        && self.free(self.form.class(value), self.now, None).is_some()
                };
                if instruction.code.is(NO_MEMORY) || self.is_resident(value) || worth_loading() {
                    Place::Register(self.in_register(value))
                } else {
                    let home = self.home(value);
                    self.place(home)
                }
            }
            Operand::Memory(address) => Place::Memory {
                base: address.base.map_or(RSP, |base| self.in_register(base)),
                index: address.index.map(|index| self.in_register(index)),
                scale: address.scale,
                displacement: address.displacement,
            },
        })
    }

    fn instruction(&mut self, mut instruction: Instruction) {
        self.locked = 0;
        self.commute(&mut instruction);
        let Instruction { code, size, .. } = instruction;
        if code.is(ACCUMULATES) {
            for register in [RAX, RDX].map(usize::from) {
                self.evict(register);
                self.locked |= 1 << register;
            }
        }
        let mut locked = self.locked;
        instruction
            .sources(|source| locked |= self.find(&self.state, source).map_or(0, |register| 1 << register));
        self.locked = locked;
        let [reg, vvvv, mask] =
            [instruction.reg, instruction.vvvv, instruction.mask].map(|it| it.map(|it| self.in_register(it)));
        let place = self.last_operand(&instruction);
        let target = instruction.result.map(|result| self.target(&instruction, result));
        if code == general::IDIV {
            self.assembler.bytes(&[0x40 | (size & 8), general::SIGN_TO_RDX]);
        } else if code == general::DIV {
            self.assembler.simple(general::XOR, 4, RDX, Place::Register(RDX));
        }
        let own = target.map_or(0, number);
        let shifts = code.digit.is_some() && code.encoding == Encoding::Vector;
        let vvvv = vvvv.unwrap_or(if shifts { own } else { 0 });
        let fields = Fields { reg: reg.unwrap_or(own), vvvv, mask, zeroing: instruction.zeroing };
        self.assembler.instruction(code, size, fields, place.unwrap_or(Place::Register(own)));
        if let Some((register, result)) = target.zip(instruction.result) {
            self.state.put(if code == general::MUL_HIGH { RDX.into() } else { register }, result, false);
        }
    }

    /// The register for a result, with the tied operand in it.
    fn target(&mut self, instruction: &Instruction, result: Value) -> Register {
        let (class, hint) = (self.form.class(result), self.hints[result.index()]);
        let Some(tied) = instruction.tied else {
            // The sources have been read by the time that the result is written.
            self.locked = 0;
            return self.take(class, self.now + 1, hint);
        };
        let target = match self.spent(tied) {
            _ if instruction.code.is(ACCUMULATES) => RAX.into(),
            Some(register) => return register,
            None => self.take(class, self.now, hint),
        };
        let source = self.locate(tied);
        self.transfer(tied, source, Location::Register(target));
        target
    }
}
