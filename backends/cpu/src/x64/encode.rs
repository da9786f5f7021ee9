//! Turns instructions on real registers into bytes, and lays those out as a function.

use super::form::Constant;
use super::opcodes::{self, Condition, Encoding, Opcode, general};

pub const RAX: u8 = 0;
pub const RDX: u8 = 2;
pub const RSP: u8 = 4;
pub const RSI: u8 = 6;
pub const RDI: u8 = 7;

/// The registers that System V's convention has a function preserve.
const PRESERVED: [u8; 6] = [3, 5, 12, 13, 14, 15];

/// The size and alignment of a constant in memory, and the alignment of the stack frame.
pub const POOL_ENTRY: usize = 64;

/// The stack must be touched this often as it grows, or it could jump its guard page.
const PAGE: usize = 4096;

/// An instruction's last operand.
#[derive(Clone, Copy)]
pub enum Place {
    Register(u8),
    Memory {
        base: u8,
        index: Option<u8>,
        scale: u8,
        displacement: i32,
    },
    /// A constant's number in the pool.
    Pool(u32),
}

impl Place {
    pub fn frame(displacement: i32) -> Place {
        Place::Memory { base: RSP, index: None, scale: 1, displacement }
    }
}

/// The registers of an instruction, but for its last operand.
#[derive(Clone, Copy, Default)]
pub struct Fields {
    pub reg: u8,
    pub vvvv: u8,
    pub mask: Option<u8>,
    pub zeroing: bool,
}

#[derive(Clone, Copy)]
pub struct Label(usize);

#[derive(Clone, Copy)]
enum Target {
    Label(Label),
    Pool(u32),
}

/// Four bytes that are to hold the distance from the end of their instruction to a target.
struct Reference {
    rare: bool,
    at: usize,
    instruction_end: usize,
    target: Target,
}

/// A function's constants, and then its code.
pub struct Image {
    pub bytes: Vec<u8>,
    pub entry: usize,
}

#[derive(Default)]
pub struct Assembler {
    avx512: bool,
    code: Vec<u8>,
    /// The section that is not being written. Code that seldom runs comes after all the rest.
    other: Vec<u8>,
    rare: bool,
    labels: Vec<(bool, usize)>,
    references: Vec<Reference>,
    pool: Vec<u8>,
}

impl Assembler {
    pub fn new(avx512: bool) -> Assembler {
        Assembler { avx512, ..Assembler::default() }
    }

    /// Chooses the section to write to, and tells which it was.
    pub fn switch(&mut self, rare: bool) -> bool {
        if rare != self.rare {
            std::mem::swap(&mut self.code, &mut self.other);
        }
        std::mem::replace(&mut self.rare, rare)
    }

    pub fn is_rare(&self) -> bool {
        self.rare
    }

    pub fn label(&mut self) -> Label {
        self.labels.push((false, usize::MAX));
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = (self.rare, self.code.len());
    }

    /// The bytes since a label of this section, if they are few and mean the same anywhere.
    pub fn movable_since(&self, label: Label) -> Option<Vec<u8>> {
        let start = self.labels[label.0].1;
        let recent = self.references.iter().rev().find(|reference| reference.rare == self.rare);
        let anchored = recent.is_some_and(|reference| reference.at >= start);
        (self.code.len() - start <= 16 && !anchored).then(|| self.code[start..].to_vec())
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    fn refer(&mut self, target: Target, bytes_after: usize) {
        let at = self.code.len();
        self.references.push(Reference {
            rare: self.rare,
            at,
            instruction_end: at + 4 + bytes_after,
            target,
        });
        self.bytes(&[0; 4]);
    }

    pub fn jump(&mut self, condition: Option<Condition>, to: Label) {
        match condition {
            Some(condition) => self.bytes(&[0x0f, 0x80 + condition.0]),
            None => self.bytes(&[0xe9]),
        }
        self.refer(Target::Label(to), 0);
    }

    pub fn add_to_pool(&mut self, constant: &Constant) -> u32 {
        let start = self.pool.len();
        match constant {
            Constant::Repeated(bits) => {
                (0..POOL_ENTRY / 8).for_each(|_| self.pool.extend(bits.to_le_bytes()))
            }
            Constant::Table(bytes) => self.pool.extend(bytes),
        }
        self.pool.resize(start + POOL_ENTRY, 0);
        (start / POOL_ENTRY) as u32
    }

    /// An instruction with one register and a last operand.
    pub fn simple(&mut self, code: Opcode, size: u8, reg: u8, place: Place) {
        self.instruction(code, size, Fields { reg, ..Fields::default() }, place);
    }

    pub fn instruction(&mut self, code: Opcode, size: u8, fields: Fields, place: Place) {
        let (reg, vvvv) = (code.digit.unwrap_or(fields.reg), fields.vvvv);
        let (base, index) = match place {
            Place::Register(register) => (register, register >> 1 & 8),
            Place::Memory { base, index, .. } => (base, index.unwrap_or(0)),
            Place::Pool(_) => (0, 0),
        };
        let extensions = (reg >> 3 & 1) << 2 | (index >> 3 & 1) << 1 | base >> 3 & 1;
        let wide = u8::from(code.is(opcodes::WIDE) || size == 8);
        let evex = code.encoding == Encoding::Vector && self.avx512;
        if code.encoding == Encoding::Legacy {
            if code.is(opcodes::LOCKED) {
                self.code.push(0xf0);
            }
            if size == 2 {
                self.code.push(0x66);
            }
            if wide != 0 || extensions != 0 || code.is(opcodes::LOW_BYTE) {
                self.code.push(0x40 | wide << 3 | extensions);
            }
            if code.map == 1 {
                self.code.push(0x0f);
            }
        } else if evex {
            // A gather's index borrows the top bit of `vvvv`.
            let upper = (vvvv | index) >> 4;
            self.bytes(&[
                0x62,
                (extensions << 5 | reg & 16) ^ 0xf0 | code.map,
                wide << 7 | (!vvvv & 15) << 3 | 4 | code.prefix,
                u8::from(fields.zeroing) << 7
                    | (size / 32) << 5
                    | (upper ^ 1) << 3
                    | fields.mask.unwrap_or(0),
            ]);
        } else {
            let last = (!vvvv & 15) << 3 | (size / 32) << 2 | code.prefix;
            if wide == 0 && code.map == 1 && extensions & 3 == 0 {
                self.bytes(&[0xc5, (extensions << 5) ^ 0x80 | last]);
            } else {
                self.bytes(&[0xc4, (extensions << 5) ^ 0xe0 | code.map, wide << 7 | last]);
            }
        }
        self.code.push(code.byte);
        // AVX2 names a blend's mask in a last byte.
        let selector = fields.mask.filter(|_| !evex).map(|mask| mask << 4);
        // EVEX counts a short displacement in units of the operand's size.
        let unit = if evex { code.memory_bytes(size).map(i32::from) } else { Some(1) };
        self.operand(reg, place, unit, usize::from(code.immediate_bytes) + usize::from(selector.is_some()));
        self.bytes(&code.immediate.to_le_bytes()[..code.immediate_bytes.into()]);
        self.code.extend(selector);
    }

    fn operand(&mut self, reg: u8, place: Place, unit: Option<i32>, bytes_after: usize) {
        let reg = (reg & 7) << 3;
        match place {
            Place::Register(register) => self.code.push(0xc0 | reg | register & 7),
            Place::Pool(number) => {
                self.code.push(reg | 5);
                self.refer(Target::Pool(number), bytes_after);
            }
            Place::Memory { base, index, scale, displacement } => {
                let short = match unit {
                    _ if displacement == 0 => Some(0),
                    Some(unit) if displacement % unit == 0 => i8::try_from(displacement / unit).ok(),
                    _ => None,
                };
                let mode = match short {
                    Some(0) if base & 7 != 5 => 0,
                    Some(_) => 0x40,
                    None => 0x80,
                };
                if index.is_some() || base & 7 == RSP {
                    let scaled = (scale.ilog2() as u8) << 6 | (index.unwrap_or(RSP) & 7) << 3;
                    self.bytes(&[mode | reg | 4, scaled | base & 7]);
                } else {
                    self.code.push(mode | reg | base & 7);
                }
                match short {
                    _ if mode == 0 => {}
                    Some(short) => self.code.push(short as u8),
                    None => self.bytes(&displacement.to_le_bytes()),
                }
            }
        }
    }

    /// Pushes or pops.
    fn stack(&mut self, byte: u8, register: u8) {
        if register >= 8 {
            self.code.push(0x41);
        }
        self.code.push(byte + (register & 7));
    }

    /// Makes a function of the code. The first 8 bytes of its frame hold the caller's stack pointer.
    pub fn finish(mut self, frame: usize, used_registers: u64, streams: bool) -> Image {
        let preserved = || PRESERVED.into_iter().filter(|register| used_registers >> register & 1 != 0);
        if streams {
            // `sfence` orders streaming stores before whatever tells another thread that the group has run.
            self.bytes(&[0x0f, 0xae, 0xf8]);
        }
        self.simple(general::MOV, 8, RSP, Place::frame(0));
        preserved().rev().for_each(|register| self.stack(0x58, register));
        // `vzeroupper` and `ret`.
        self.bytes(&[0xc5, 0xf8, 0x77, 0xc3]);

        let (entry, body) = (self.pool.len(), std::mem::take(&mut self.code));
        self.code = std::mem::take(&mut self.pool);
        preserved().for_each(|register| self.stack(0x50, register));
        self.simple(general::MOV, 8, RAX, Place::Register(RSP));
        self.simple(general::with_constant(general::AND, -(POOL_ENTRY as i32)), 8, 0, Place::Register(RSP));
        let mut left = frame.next_multiple_of(POOL_ENTRY);
        while left > 0 {
            let step = left.min(PAGE - POOL_ENTRY);
            self.simple(general::with_constant(general::SUB, step as i32), 8, 0, Place::Register(RSP));
            self.simple(general::store(8), 8, RAX, Place::frame(0));
            left -= step;
        }
        let starts = [self.code.len(), self.code.len() + body.len()];
        let mut bytes = self.code;
        bytes.extend(body);
        bytes.extend(self.other);
        for Reference { rare, at, instruction_end, target } in self.references {
            let target = match target {
                Target::Label(Label(k)) => starts[usize::from(self.labels[k].0)] + self.labels[k].1,
                Target::Pool(number) => number as usize * POOL_ENTRY,
            };
            let start = starts[usize::from(rare)];
            let distance = target as i32 - (start + instruction_end) as i32;
            bytes[start + at..][..4].copy_from_slice(&distance.to_le_bytes());
        }
        Image { bytes, entry }
    }
}
