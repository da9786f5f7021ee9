//! How values lie in registers.
//!
//! A vector fills as many registers as it needs, or the low bytes of one. A scalar `bool` is 0 or 1. A vector
//! of them is a mask, whose lanes are all ones or all zeros and keep the size of whatever was compared until
//! a use needs another.

use std::rc::Rc;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64, I8X16};
use cranelift_codegen::ir::{ConstantData, Endianness, InstBuilder, MemFlagsData, Type, Value};
use fusewire_ir::{DType, Scalar};
use smallvec::{SmallVec, smallvec};

use super::REGISTER_BYTES;
use super::emit::Emitter;
use super::shuffle::View;
use crate::vector::{Id, Node, Shape};

/// The registers of one value.
pub(super) type Parts = SmallVec<[Value; 4]>;

#[derive(Clone)]
pub(super) enum Held {
    /// A constant, or a value that is yet to be computed.
    Nowhere,
    /// Lanes of this many bytes, side by side. A scalar is one part.
    Packed(Parts, usize),
    /// Lanes that are strewn over registers. They are collected when a use says what size it wants.
    Strewn(Rc<View>),
    /// A mask whose lanes all agree, and which so has every lane size.
    Unanimous(Value),
}

pub(super) fn lane_type(dtype: DType) -> Type {
    match dtype {
        DType::F32 => F32,
        DType::F64 => F64,
        _ => integer_type(dtype.bytes()),
    }
}

pub(super) fn integer_type(bytes: usize) -> Type {
    Type::int_with_byte_size(bytes as u16).expect("lanes have the size of an integer")
}

pub(super) fn vector_of(lane: Type) -> Type {
    lane.by(REGISTER_BYTES as u32 / lane.bytes()).expect("lanes fill a register")
}

/// The type of a register whose lanes have `bytes`, which only for a mask may differ from the type's own size.
pub(super) fn register_type(dtype: DType, bytes: usize) -> Type {
    vector_of(if dtype.is_float() { lane_type(dtype) } else { integer_type(bytes) })
}

pub(super) fn part_count(lanes: usize, bytes: usize) -> usize {
    (lanes * bytes).div_ceil(REGISTER_BYTES)
}

/// A register's bits, from those of each lane.
fn fill(bytes: usize, lane: impl Fn(usize) -> u64) -> u128 {
    let mask = u64::MAX >> (64 - 8 * bytes);
    (0..REGISTER_BYTES / bytes).fold(0, |bits, k| bits | u128::from(lane(k) & mask) << (8 * bytes * k))
}

impl Emitter<'_> {
    pub fn type_of(&self, value: Value) -> Type {
        self.cursor.func.dfg.value_type(value)
    }

    pub fn bitcast(&mut self, value: Value, to: Type) -> Value {
        if self.type_of(value) == to {
            return value;
        }
        self.ins().bitcast(to, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    /// A vector constant. It stays in a register throughout the loop if one is spare.
    pub fn register_constant(&mut self, ty: Type, bits: u128) -> Value {
        let scope = self.scopes.last_mut().expect("a scope is open");
        let known = scope.constants.iter().chain(&self.step_constants).find(|(known, _)| *known == bits);
        if let Some(&(_, value)) = known {
            return self.bitcast(value, ty);
        }
        let handle = self.cursor.func.dfg.constants.insert(ConstantData::from(&bits.to_le_bytes()[..]));
        if let Some(entry) = scope.entry.filter(|_| scope.spare_registers > 0 && bits != 0) {
            let value = FuncCursor::new(self.cursor.func).at_inst(entry).ins().vconst(ty, handle);
            scope.spare_registers -= 1;
            scope.constants.push((bits, value));
            return value;
        }
        let value = self.ins().vconst(ty, handle);
        self.step_constants.push((bits, value));
        value
    }

    /// A scalar or a register with these bits in every lane.
    pub fn repeated(&mut self, ty: Type, bits: u64) -> Value {
        match ty {
            F32 => self.ins().f32const(Ieee32::with_bits(bits as u32)),
            F64 => self.ins().f64const(Ieee64::with_bits(bits)),
            _ if ty.is_vector() => {
                self.register_constant(ty, fill(ty.lane_type().bytes() as usize, |_| bits))
            }
            _ => self.ins().iconst(ty, (bits & (u64::MAX >> (64 - ty.bits()))) as i64),
        }
    }

    pub fn scalar(&mut self, id: Id) -> Value {
        self.parts(id)[0]
    }

    pub fn parts(&mut self, id: Id) -> Parts {
        self.parts_at(id, self.function.shape(id).dtype.bytes())
    }

    /// The registers of a value, with lanes of `bytes`.
    pub fn parts_at(&mut self, id: Id, bytes: usize) -> Parts {
        let Shape { dtype, lanes } = self.function.shape(id);
        let (ty, count) = (register_type(dtype, bytes), part_count(lanes, bytes));
        if let Some(parts) = self.scopes.iter().find_map(|scope| scope.converted.get(&(id, bytes))) {
            return parts.clone();
        }
        let parts = match self.held[id.0].clone() {
            Held::Packed(parts, own) if own == bytes => return parts,
            Held::Nowhere => return self.constant(id, bytes),
            Held::Unanimous(mask) => return smallvec![self.bitcast(mask, ty); count],
            Held::Packed(parts, own) => self.resize_mask(parts, lanes, own, bytes),
            Held::Strewn(view) => self.collect(&view, bytes, ty),
        };
        self.scopes.last_mut().expect("a scope is open").converted.insert((id, bytes), parts.clone());
        parts
    }

    fn constant(&mut self, id: Id, bytes: usize) -> Parts {
        let Shape { dtype, lanes } = self.function.shape(id);
        let (ty, count) = (register_type(dtype, bytes), part_count(lanes, bytes));
        let bits =
            |value: Scalar| if dtype == DType::Bool { value.bits().wrapping_neg() } else { value.bits() };
        match *self.function.node(id) {
            Node::Constant(value) if lanes == 1 => smallvec![self.repeated(lane_type(dtype), value.bits())],
            Node::Constant(value) => smallvec![self.repeated(ty, bits(value)); count],
            Node::Ramp(stride) => {
                let lane = |part, k| stride.bits().wrapping_mul((part * REGISTER_BYTES / bytes + k) as u64);
                (0..count).map(|part| self.register_constant(ty, fill(bytes, |k| lane(part, k)))).collect()
            }
            _ => unreachable!("a value is computed before it is used"),
        }
    }

    /// The lane size at which some masks are cheapest to combine.
    pub fn mask_bytes(&self, masks: &[Id]) -> usize {
        let sizes = masks.iter().filter_map(|mask| match self.held[mask.0] {
            Held::Packed(_, bytes) => Some(bytes),
            _ => None,
        });
        sizes.min().unwrap_or(1)
    }

    fn resize_mask(&mut self, parts: Parts, lanes: usize, from: usize, to: usize) -> Parts {
        if to < from && from < 8 {
            return self.pack(parts, to, true);
        }
        let view = View::packed(parts, lanes, from);
        let wanted = (0..lanes * to).map(|byte| Some(view.positions[byte / to] + byte % to % from));
        self.pick(&view.sources, &wanted.collect::<Vec<_>>(), vector_of(integer_type(to)))
    }

    /// Narrows signed lanes of up to 4 bytes, which must fit in `bytes`.
    pub fn pack(&mut self, mut parts: Parts, bytes: usize, signed: bool) -> Parts {
        while let own = self.type_of(parts[0]).lane_type().bytes() as usize
            && own > bytes
        {
            let narrow = |pair: &[Value]| match (pair[0], pair[pair.len() - 1]) {
                (low, high) if signed || own > 2 * bytes => self.ins().snarrow(low, high),
                (low, high) => self.ins().unarrow(low, high),
            };
            parts = parts.chunks(2).map(narrow).collect();
        }
        parts
    }

    pub fn splat(&mut self, scalar: Id, shape: Shape) -> Held {
        let (value, bytes) = (self.scalar(scalar), shape.dtype.bytes());
        if shape.dtype == DType::Bool {
            let ones = self.ins().ineg(value);
            return Held::Unanimous(self.ins().splat(I8X16, ones));
        }
        let register = self.ins().splat(register_type(shape.dtype, bytes), value);
        Held::Packed(smallvec![register; part_count(shape.lanes, bytes)], bytes)
    }

    pub fn slice(&mut self, vector: Id, first: usize, Shape { dtype, lanes }: Shape) -> Held {
        let bytes = if dtype == DType::Bool { self.mask_bytes(&[vector]) } else { dtype.bytes() };
        let parts = self.parts_at(vector, bytes);
        if lanes == 1 {
            let lane = self.lane(&parts, first);
            let value = if dtype == DType::Bool { self.is_nonzero(lane) } else { lane };
            return Held::Packed(smallvec![value], dtype.bytes());
        }
        let wanted: Vec<_> = (first * bytes..(first + lanes) * bytes).map(Some).collect();
        Held::Packed(self.pick(&parts, &wanted, register_type(dtype, bytes)), bytes)
    }

    /// One lane of a vector, or a scalar itself.
    pub fn lane(&mut self, parts: &[Value], lane: usize) -> Value {
        match self.type_of(parts[0]).lane_count() as usize {
            1 => parts[0],
            each => self.ins().extractlane(parts[lane / each], (lane % each) as u8),
        }
    }

    /// Puts a scalar at a byte position, which is a multiple of its size, in a register that may be new.
    pub fn insert(&mut self, register: Option<Value>, position: usize, scalar: Value) -> Value {
        let lane = self.type_of(scalar);
        let register = match register {
            None if position == 0 && lane.bytes() >= 4 => {
                return self.ins().scalar_to_vector(vector_of(lane), scalar);
            }
            None => self.repeated(vector_of(lane), 0),
            Some(register) => self.bitcast(register, vector_of(lane)),
        };
        self.ins().insertlane(register, scalar, (position / lane.bytes() as usize) as u8)
    }

    /// Computes a value one lane at a time.
    pub fn lane_by_lane(
        &mut self,
        shape: Shape,
        mut compute: impl FnMut(&mut Self, usize) -> Value,
    ) -> Parts {
        if shape.lanes == 1 {
            return smallvec![compute(self, 0)];
        }
        let mut parts = Parts::new();
        for lane in 0..shape.lanes {
            let (scalar, position) = (compute(self, lane), lane * shape.dtype.bytes() % REGISTER_BYTES);
            let started = if position == 0 { None } else { parts.pop() };
            parts.push(self.insert(started, position, scalar));
        }
        parts
    }
}
