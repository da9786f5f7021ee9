//! The instructions that are used, by their encodings in Intel's manual.
//!
//! One entry stands for every vector length, and for both VEX and EVEX where the two agree.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Legacy,
    /// VEX on every processor: mask registers, and shifts of general ones.
    Vex,
    /// VEX for AVX2, and EVEX for AVX-512.
    Vector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Opcode {
    pub encoding: Encoding,
    /// None, `66`, `F3` or `F2`, as 0 to 3.
    pub prefix: u8,
    /// None, `0F`, `0F 38` or `0F 3A`, as 0 to 3.
    pub map: u8,
    pub byte: u8,
    /// The part of the opcode that takes the place of a register.
    pub digit: Option<u8>,
    flags: u16,
    span: Span,
    pub immediate_bytes: u8,
    pub immediate: i32,
}

/// The size of the last operand when that is in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Span {
    Unstated,
    Bytes(u8),
    /// The instruction's size, divided by this.
    Share(u8),
}

/// The W bit is set.
pub const WIDE: u16 = 1;
pub const COMMUTES: u16 = 1 << 1;
/// The last operand cannot be in memory.
pub const NO_MEMORY: u16 = 1 << 2;
/// It names the low byte of a register.
pub const LOW_BYTE: u16 = 1 << 3;
pub const WRITES_MEMORY: u16 = 1 << 4;
pub const LOCKED: u16 = 1 << 5;
/// It exists for the flags that it sets.
pub const TESTS: u16 = 1 << 6;
pub const READS_FLAGS: u16 = 1 << 7;
/// The tied operand is `rax`, and `rdx` is overwritten.
pub const ACCUMULATES: u16 = 1 << 8;
/// It has no result, but is kept for its effect on the cache.
pub const HINTS: u16 = 1 << 10;
/// A multiply-add in its 213 form, which may become either of the others.
pub const FUSED: u16 = 1 << 9;

impl Opcode {
    const fn new(encoding: Encoding, prefix: u8, map: u8, byte: u8) -> Opcode {
        Opcode {
            encoding,
            prefix,
            map,
            byte,
            digit: None,
            flags: 0,
            span: Span::Unstated,
            immediate_bytes: 0,
            immediate: 0,
        }
    }

    pub const fn is(self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    pub const fn with(self, flags: u16) -> Opcode {
        Opcode { flags: self.flags | flags, ..self }
    }

    pub const fn wide_if(self, wide: bool) -> Opcode {
        self.with(if wide { WIDE } else { 0 })
    }

    const fn whole(self) -> Opcode {
        self.spanning(Span::Share(1))
    }

    const fn spanning(self, span: Span) -> Opcode {
        Opcode { span, ..self }
    }

    const fn scalar_if(self, scalar: bool, bytes: usize) -> Opcode {
        self.spanning(if scalar { Span::Bytes(bytes as u8) } else { Span::Share(1) })
    }

    /// How many bytes an instruction of this size takes from memory, where that is of any use to know.
    pub fn memory_bytes(self, size: u8) -> Option<u8> {
        match self.span {
            Span::Unstated => None,
            Span::Bytes(bytes) => Some(bytes),
            Span::Share(divisor) => Some(size / divisor),
        }
    }

    const fn digit(self, digit: u8) -> Opcode {
        Opcode { digit: Some(digit), ..self }
    }

    pub const fn imm8(self, immediate: u8) -> Opcode {
        Opcode { immediate_bytes: 1, immediate: immediate as i32, ..self }
    }

    pub const fn imm32(self, immediate: i32) -> Opcode {
        Opcode { immediate_bytes: 4, immediate, ..self }
    }
}

/// A condition on the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u8);

impl Condition {
    /// Also: the carry is set.
    pub const BELOW: Condition = Condition(2);
    pub const EQUAL: Condition = Condition(4);
    pub const ABOVE: Condition = Condition(7);
    pub const LESS: Condition = Condition(12);
    pub const GREATER: Condition = Condition(15);
}

impl std::ops::Not for Condition {
    type Output = Condition;
    fn not(self) -> Condition {
        Condition(self.0 ^ 1)
    }
}

const fn log(bytes: usize) -> usize {
    bytes.ilog2() as usize
}

/// Instructions on general registers.
pub mod general {
    use super::*;

    const fn plain(byte: u8) -> Opcode {
        Opcode::new(Encoding::Legacy, 0, 0, byte)
    }

    const fn escaped(byte: u8) -> Opcode {
        Opcode::new(Encoding::Legacy, 0, 1, byte)
    }

    pub const ADD: Opcode = plain(0x03).whole().with(COMMUTES);
    pub const OR: Opcode = plain(0x0b).whole().with(COMMUTES);
    pub const AND: Opcode = plain(0x23).whole().with(COMMUTES);
    pub const SUB: Opcode = plain(0x2b).whole();
    pub const XOR: Opcode = plain(0x33).whole().with(COMMUTES);
    pub const CMP: Opcode = plain(0x3b).whole().with(TESTS);
    pub const TEST: Opcode = plain(0x85).with(TESTS);
    pub const TEST_IMMEDIATE: Opcode = plain(0xf7).digit(0).with(TESTS);
    pub const BIT_TEST: Opcode = escaped(0xba).digit(4).with(TESTS);
    pub const IMUL: Opcode = escaped(0xaf).whole().with(COMMUTES);
    pub const IMUL_IMMEDIATE: Opcode = plain(0x69);
    pub const NOT: Opcode = plain(0xf7).digit(2);
    pub const NEG: Opcode = plain(0xf7).digit(3);
    pub const MUL_HIGH: Opcode = plain(0xf7).digit(4).with(ACCUMULATES);
    pub const DIV: Opcode = plain(0xf7).digit(6).with(ACCUMULATES);
    pub const IDIV: Opcode = plain(0xf7).digit(7).with(ACCUMULATES);
    /// `cdq` or `cqo`, which have no operands.
    pub const SIGN_TO_RDX: u8 = 0x99;
    pub const LEA: Opcode = plain(0x8d);
    pub const MOV: Opcode = plain(0x8b).whole();
    pub const MOV_IMMEDIATE: Opcode = plain(0xc7).digit(0);
    pub const PREFETCH: Opcode = escaped(0x18).digit(1).with(HINTS);
    pub const XADD: Opcode = escaped(0xc1).with(LOCKED | WRITES_MEMORY);
    pub const XCHG: Opcode = plain(0x87).with(WRITES_MEMORY);
    pub const CMPXCHG: Opcode = escaped(0xb1).with(LOCKED | WRITES_MEMORY | ACCUMULATES);

    /// One of `ADD` to `CMP`, with a constant for its second operand.
    pub const fn with_constant(code: Opcode, constant: i32) -> Opcode {
        let tests = if code.is(TESTS) { TESTS } else { 0 };
        if constant as i8 as i32 == constant {
            plain(0x83).digit(code.byte >> 3).imm8(constant as u8).with(tests)
        } else {
            plain(0x81).digit(code.byte >> 3).imm32(constant).with(tests)
        }
    }

    /// Extends 1, 2 or 4 bytes.
    pub const fn extend(bytes: usize, signed: bool) -> Opcode {
        match (bytes, signed) {
            (1, _) => escaped(if signed { 0xbe } else { 0xb6 }).with(LOW_BYTE),
            (2, _) => escaped(if signed { 0xbf } else { 0xb7 }),
            (_, true) => plain(0x63).spanning(Span::Bytes(4)),
            (_, false) => MOV,
        }
    }

    pub const fn store(bytes: usize) -> Opcode {
        if bytes == 1 { plain(0x88).with(LOW_BYTE) } else { plain(0x89) }.with(WRITES_MEMORY)
    }

    pub const fn shift_by(shift: Shift, count: u8) -> Opcode {
        plain(0xc1).digit([4, 5, 7][shift as usize]).imm8(count)
    }

    /// `shlx`, `shrx` or `sarx`.
    pub const fn shift(shift: Shift) -> Opcode {
        Opcode::new(Encoding::Vex, [1, 3, 2][shift as usize], 2, 0xf7)
    }

    pub const fn move_if(condition: Condition) -> Opcode {
        escaped(0x40 + condition.0).with(READS_FLAGS)
    }

    pub const fn set_if(condition: Condition) -> Opcode {
        escaped(0x90 + condition.0).digit(0).with(READS_FLAGS | LOW_BYTE)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Left,
    Right,
    SignedRight,
}

/// Instructions on AVX-512's mask registers. Those with two sources are encoded with a length of 32 bytes.
pub mod mask {
    use super::*;

    const fn whole(prefix: u8, byte: u8) -> Opcode {
        Opcode::new(Encoding::Vex, prefix, 1, byte).with(WIDE | NO_MEMORY)
    }

    pub const AND: Opcode = whole(0, 0x41);
    pub const AND_NOT: Opcode = whole(0, 0x42);
    pub const NOT: Opcode = whole(0, 0x44);
    pub const OR: Opcode = whole(0, 0x45);
    pub const XOR: Opcode = whole(0, 0x47);
    pub const MOV: Opcode = Opcode::new(Encoding::Vex, 0, 1, 0x90).with(WIDE);
    pub const STORE: Opcode = whole(0, 0x91);
    pub const FROM_GENERAL: Opcode = whole(3, 0x92);
    pub const TO_GENERAL: Opcode = whole(3, 0x93);
    pub const SHIFT_RIGHT: Opcode = Opcode::new(Encoding::Vex, 1, 3, 0x31).with(WIDE | NO_MEMORY);

    /// `kortest` of 8 to 64 lanes.
    pub const fn or_test(lanes: usize) -> Opcode {
        let prefix = (lanes == 8 || lanes == 32) as u8;
        Opcode::new(Encoding::Vex, prefix, 1, 0x98).with(TESTS | NO_MEMORY).wide_if(lanes >= 32)
    }

    /// `kunpck` of two masks of 8 to 32 lanes, the upper one first.
    pub const fn join(lanes: usize) -> Opcode {
        Opcode::new(Encoding::Vex, (lanes == 8) as u8, 1, 0x4b).with(NO_MEMORY).wide_if(lanes == 32)
    }
}

/// Instructions on vector registers. `bytes` is the size of a lane.
pub mod vector {
    use super::*;

    const fn code(prefix: u8, map: u8, byte: u8) -> Opcode {
        Opcode::new(Encoding::Vector, prefix, map, byte)
    }

    const fn packed(map: u8, byte: u8) -> Opcode {
        code(1, map, byte).whole()
    }

    /// Chooses among the maps and opcodes for lanes of 1, 2, 4 and 8 bytes.
    const fn by_size(bytes: usize, codes: [(u8, u8); 4]) -> Opcode {
        packed(codes[log(bytes)].0, codes[log(bytes)].1).wide_if(bytes == 8)
    }

    pub const MOV: Opcode = code(0, 1, 0x10).whole();
    pub const STORE: Opcode = code(0, 1, 0x11).whole().with(WRITES_MEMORY);
    pub const STREAM: Opcode = code(0, 1, 0x2b).whole().with(WRITES_MEMORY);
    pub const AND: Opcode = packed(1, 0xdb).with(COMMUTES);
    pub const AND_NOT: Opcode = packed(1, 0xdf);
    pub const OR: Opcode = packed(1, 0xeb).with(COMMUTES);
    pub const XOR: Opcode = packed(1, 0xef).with(COMMUTES);
    pub const MUL_EVEN_WORDS: Opcode = packed(1, 0xf4).with(COMMUTES | WIDE);
    pub const MUL_HIGH_U16: Opcode = packed(1, 0xe4).with(COMMUTES);
    pub const SHIFT_BYTES_DOWN: Opcode = packed(1, 0x73).digit(3).with(NO_MEMORY);
    pub const LOOK_UP_BYTES: Opcode = packed(2, 0x00);
    pub const SHUFFLE_WORDS: Opcode = code(0, 1, 0xc6).whole();
    pub const BLEND_WORDS: Opcode = packed(3, 0x02);
    pub const PERMUTE_WORDS: Opcode = packed(2, 0x36);
    pub const PERMUTE_TWO_BY_WORDS: Opcode = packed(2, 0x7e);
    pub const PERMUTE_TWO_BY_BYTES: Opcode = packed(2, 0x7d);
    pub const PERMUTE_QUADS: Opcode = packed(3, 0x00).with(WIDE);
    pub const PERMUTE_HALVES: Opcode = packed(3, 0x46);
    pub const SIGNS_OF_BYTES: Opcode = code(1, 1, 0xd7).with(NO_MEMORY);

    pub const I32_TO_F32: Opcode = code(0, 1, 0x5b).whole();
    pub const I64_TO_F32: Opcode = I32_TO_F32.with(WIDE);
    pub const U32_TO_F32: Opcode = code(3, 1, 0x7a).whole();
    pub const U64_TO_F32: Opcode = U32_TO_F32.with(WIDE);
    pub const I32_TO_F64: Opcode = code(2, 1, 0xe6);
    pub const I64_TO_F64: Opcode = I32_TO_F64.with(WIDE);
    pub const U32_TO_F64: Opcode = code(2, 1, 0x7a);
    pub const U64_TO_F64: Opcode = U32_TO_F64.with(WIDE);
    pub const F32_TO_F64: Opcode = code(0, 1, 0x5a).spanning(Span::Share(2));
    pub const F64_TO_F32: Opcode = packed(1, 0x5a).with(WIDE);
    pub const F32_TO_I32: Opcode = code(2, 1, 0x5b).whole();
    pub const F32_TO_U32: Opcode = code(0, 1, 0x78).whole();
    pub const F64_TO_I32: Opcode = packed(1, 0xe6).with(WIDE);
    pub const F64_TO_I64: Opcode = packed(1, 0x7a).with(WIDE);
    pub const F64_TO_U64: Opcode = packed(1, 0x78).with(WIDE);
    pub const SCALAR_F64_TO_I64: Opcode = code(3, 1, 0x2c).with(WIDE);

    pub const fn scalar_i64_to_float(bytes: usize) -> Opcode {
        code(if bytes == 4 { 2 } else { 3 }, 1, 0x2a).with(WIDE)
    }

    pub const FLOAT_SQRT: u8 = 0x51;
    pub const FLOAT_ADD: u8 = 0x58;
    pub const FLOAT_MUL: u8 = 0x59;
    pub const FLOAT_SUB: u8 = 0x5c;
    pub const FLOAT_MIN: u8 = 0x5d;
    pub const FLOAT_DIV: u8 = 0x5e;
    pub const FLOAT_MAX: u8 = 0x5f;
    pub const FLOAT_COMPARE: u8 = 0xc2;

    /// One of the `FLOAT_` operations, on every lane or on the first.
    pub const fn float(byte: u8, bytes: usize, scalar: bool) -> Opcode {
        let commutes = if byte == FLOAT_ADD || byte == FLOAT_MUL { COMMUTES } else { 0 };
        code(2 * scalar as u8 + (bytes == 8) as u8, 1, byte)
            .wide_if(bytes == 8)
            .with(commutes)
            .scalar_if(scalar, bytes)
    }

    pub const fn mul_add(bytes: usize, scalar: bool) -> Opcode {
        code(1, 2, 0xa8 + scalar as u8).wide_if(bytes == 8).with(FUSED).scalar_if(scalar, bytes)
    }

    pub const fn round(bytes: usize) -> Opcode {
        packed(3, 0x08 + (bytes == 8) as u8).wide_if(bytes == 8)
    }

    /// `vrange`, set to give the greater operand with its own sign.
    pub const fn greater_number(bytes: usize) -> Opcode {
        packed(3, 0x50).wide_if(bytes == 8).imm8(0b0101).with(COMMUTES)
    }

    /// `vucomiss` or `vucomisd`.
    pub const fn compare_scalars(bytes: usize) -> Opcode {
        code((bytes == 8) as u8, 1, 0x2e).wide_if(bytes == 8).with(TESTS)
    }

    pub const fn add(bytes: usize) -> Opcode {
        by_size(bytes, [(1, 0xfc), (1, 0xfd), (1, 0xfe), (1, 0xd4)]).with(COMMUTES)
    }

    pub const fn sub(bytes: usize) -> Opcode {
        by_size(bytes, [(1, 0xf8), (1, 0xf9), (1, 0xfa), (1, 0xfb)])
    }

    /// There is none for bytes.
    pub const fn mul(bytes: usize) -> Opcode {
        if bytes == 2 { packed(1, 0xd5) } else { packed(2, 0x40).wide_if(bytes == 8) }.with(COMMUTES)
    }

    pub const fn abs(bytes: usize) -> Opcode {
        by_size(bytes, [(2, 0x1c), (2, 0x1d), (2, 0x1e), (2, 0x1f)])
    }

    pub const fn extreme(bytes: usize, least: bool, signed: bool) -> Opcode {
        let codes = match (least, signed) {
            (true, true) => [(2, 0x38), (1, 0xea), (2, 0x39), (2, 0x39)],
            (true, false) => [(1, 0xda), (2, 0x3a), (2, 0x3b), (2, 0x3b)],
            (false, true) => [(2, 0x3c), (1, 0xee), (2, 0x3d), (2, 0x3d)],
            (false, false) => [(1, 0xde), (2, 0x3e), (2, 0x3f), (2, 0x3f)],
        };
        by_size(bytes, codes).with(COMMUTES)
    }

    /// Shifts lanes of at least 2 bytes by a constant.
    pub const fn shift_by(shift: Shift, bytes: usize, count: u8) -> Opcode {
        let byte =
            if matches!(shift, Shift::SignedRight) && bytes == 8 { 0x72 } else { 0x70 + log(bytes) as u8 };
        packed(1, byte).wide_if(bytes == 8).digit([6, 2, 4][shift as usize]).imm8(count).with(NO_MEMORY)
    }

    /// Shifts each lane of at least 2 bytes by its own count.
    pub const fn shift_each(shift: Shift, bytes: usize) -> Opcode {
        let codes = if bytes == 2 { [0x12, 0x10, 0x11] } else { [0x47, 0x45, 0x46] };
        packed(2, codes[shift as usize]).wide_if(bytes != 4)
    }

    /// AVX2's comparison, which gives a vector.
    pub const fn equal(bytes: usize) -> Opcode {
        by_size(bytes, [(1, 0x74), (1, 0x75), (1, 0x76), (2, 0x29)]).with(COMMUTES)
    }

    pub const fn greater(bytes: usize) -> Opcode {
        by_size(bytes, [(1, 0x64), (1, 0x65), (1, 0x66), (2, 0x37)])
    }

    /// AVX-512's comparison of integers, which gives a mask.
    pub const fn compare(bytes: usize, signed: bool) -> Opcode {
        packed(3, if bytes < 4 { 0x3e } else { 0x1e } + signed as u8).wide_if(bytes == 2 || bytes == 8)
    }

    /// Takes the second source where the mask is set.
    pub const fn blend(bytes: usize, avx512: bool) -> Opcode {
        match (avx512, bytes) {
            (true, _) => packed(2, if bytes < 4 { 0x66 } else { 0x64 }).wide_if(bytes == 2 || bytes == 8),
            (false, 4) => packed(3, 0x4a),
            (false, 8) => packed(3, 0x4b),
            (false, _) => packed(3, 0x4c),
        }
    }

    pub const fn masked_load(bytes: usize, avx512: bool) -> Opcode {
        if avx512 { code(if bytes < 4 { 3 } else { 2 }, 1, 0x6f).whole() } else { packed(2, 0x8c) }
            .wide_if(bytes == 2 || bytes == 8)
    }

    pub const fn masked_store(bytes: usize, avx512: bool) -> Opcode {
        Opcode { byte: if avx512 { 0x7f } else { 0x8e }, ..masked_load(bytes, avx512) }.with(WRITES_MEMORY)
    }

    pub const fn gather(bytes: usize, index_bytes: usize) -> Opcode {
        code(1, 2, 0x90 + (index_bytes == 8) as u8).wide_if(bytes == 8)
    }

    pub const fn scatter(bytes: usize, index_bytes: usize) -> Opcode {
        code(1, 2, 0xa0 + (index_bytes == 8) as u8).wide_if(bytes == 8).with(WRITES_MEMORY)
    }

    pub const fn broadcast(bytes: usize, avx512: bool) -> Opcode {
        code(1, 2, [0x78, 0x79, 0x58, 0x59][log(bytes)])
            .wide_if(bytes == 8 && avx512)
            .spanning(Span::Bytes(bytes as u8))
    }

    const fn resizing(narrow: usize, wide: usize) -> u8 {
        [0, 2, 3][log(narrow)] + log(wide) as u8 - 1
    }

    pub const fn extend(from: usize, to: usize, signed: bool) -> Opcode {
        code(1, 2, if signed { 0x20 } else { 0x30 } + resizing(from, to))
            .spanning(Span::Share((to / from) as u8))
    }

    /// AVX-512's `vpmov`.
    pub const fn truncate(from: usize, to: usize) -> Opcode {
        code(2, 2, 0x30 + resizing(to, from))
    }

    /// Halves lanes of 2 or 4 bytes, with saturation, in each 16 bytes.
    pub const fn pack(from: usize, signed: bool) -> Opcode {
        match (from, signed) {
            (2, true) => packed(1, 0x63),
            (2, false) => packed(1, 0x67),
            (_, true) => packed(1, 0x6b),
            (_, false) => packed(2, 0x2b),
        }
    }

    /// Puts the first `bytes` of one register after those of another.
    pub const fn append(bytes: usize) -> Opcode {
        match bytes {
            16 => code(1, 3, 0x38).imm8(1).spanning(Span::Bytes(16)),
            32 => code(1, 3, 0x3a).with(WIDE).imm8(1).spanning(Span::Bytes(32)),
            _ => by_size(bytes, [(1, 0x60), (1, 0x61), (1, 0x62), (1, 0x6c)]),
        }
    }

    /// Replaces one piece, of 1 to 16 bytes.
    pub const fn insert(bytes: usize, number: usize) -> Opcode {
        let (map, byte) = [(3, 0x20), (1, 0xc4), (3, 0x22), (3, 0x22), (3, 0x38)][log(bytes)];
        code(1, map, byte).wide_if(bytes == 8).imm8(number as u8)
    }

    /// Takes out one piece, of 1 to 32 bytes.
    pub const fn extract(bytes: usize, number: usize) -> Opcode {
        let byte = [0x14, 0x15, 0x16, 0x16, 0x39, 0x3b][log(bytes)];
        code(1, 3, byte).wide_if(bytes == 8 || bytes == 32).imm8(number as u8)
    }

    /// `vmovd` or `vmovq`, from a general register or memory.
    pub const fn from_general(bytes: usize) -> Opcode {
        code(1, 1, 0x6e).wide_if(bytes == 8).spanning(Span::Bytes(if bytes == 8 { 8 } else { 4 }))
    }

    pub const fn to_general(bytes: usize) -> Opcode {
        code(1, 1, 0x7e).wide_if(bytes == 8)
    }
}
