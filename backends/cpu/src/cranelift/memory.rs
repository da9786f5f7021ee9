//! Loads, stores and atomics. Nothing outside the span of the active lanes' elements is read, nothing but those
//! elements is written, and no alignment is assumed.

use std::rc::Rc;

use cranelift_codegen::ir::types::{F32X4, F64X2, I32, I64};
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, MemFlagsData, Type, Value};
use fusewire_ir::kernel::AtomicOp;
use smallvec::smallvec;

use super::REGISTER_BYTES;
use super::emit::Emitter;
use super::registers::{Held, Parts, integer_type, lane_type, part_count, register_type, vector_of};
use super::shuffle::View;
use crate::vector::{Access, DENSE_STRIDE, Id, Index};

const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

/// The most that one lane accesses: four elements of eight bytes.
const WIDEST_ACCESS: usize = 32;

/// An address, and a displacement from it that has room for any access's span.
#[derive(Clone, Copy)]
struct Pointer(Value, i32);

/// The last lane's address and the distance to the next, for a stride that is known only at run time.
type Walk = Option<(Pointer, Value)>;

/// Splits a span into the positions and sizes of whole registers, then of ever smaller integers.
fn pieces(span: usize) -> impl Iterator<Item = (usize, usize)> {
    let piece = move |at: usize| (at < span).then(|| (at, REGISTER_BYTES.min(1 << (span - at).ilog2())));
    std::iter::successors(piece(0), move |&(at, size)| piece(at + size))
}

impl Emitter<'_> {
    fn constant_stride(&self, at: &Access) -> Option<i64> {
        let Index::Strided { stride, .. } = at.index else { return None };
        self.function.constant(stride).map(|stride| stride.to_int() as i64)
    }

    /// The address of `index + offset`, counted in elements.
    fn element(&mut self, at: &Access, index: Value, offset: i64) -> Pointer {
        let (bytes, mut base) = (at.shape.dtype.bytes() as i64, self.scalar(at.base));
        let mut displacement = offset.wrapping_add(at.offset.into()).wrapping_mul(bytes);
        if displacement.unsigned_abs() > 1 << 30 {
            base = self.ins().iadd_imm_s(base, std::mem::take(&mut displacement));
        }
        let scaled = self.in_bytes(at, index);
        Pointer(self.ins().iadd(base, scaled), displacement as i32)
    }

    fn in_bytes(&mut self, at: &Access, elements: Value) -> Value {
        match at.shape.dtype.bytes().ilog2() {
            0 => elements,
            shift => self.ins().ishl_imm_u(elements, i64::from(shift)),
        }
    }

    /// A lane's address. Unless the stride is constant, lanes must be asked for in order, with the same `walk`.
    fn pointer(&mut self, at: &Access, lane: usize, walk: &mut Walk) -> Pointer {
        let (indices, mask) = match (at.index, self.constant_stride(at)) {
            (Index::Each { indices, mask }, _) => (self.parts(indices), mask),
            (Index::Strided { first, .. }, Some(stride)) => {
                let first = self.scalar(first);
                return self.element(at, first, stride.wrapping_mul(lane as i64));
            }
            (Index::Strided { first, stride, .. }, None) => {
                let next = match *walk {
                    Some((Pointer(last, offset), step)) => {
                        (Pointer(self.ins().iadd(last, step), offset), step)
                    }
                    None => {
                        let (first, stride) = (self.scalar(first), self.scalar(stride));
                        (self.element(at, first, 0), self.in_bytes(at, stride))
                    }
                };
                return walk.insert(next).0;
            }
        };
        let index = self.lane(&indices, lane);
        let index = if self.type_of(index) == I64 { index } else { self.ins().sextend(I64, index) };
        let pointer = self.element(at, index, 0);
        let Some(mask) = mask else { return pointer };
        // An idle lane is sent to a place on the stack, which is cheaper than a branch that is hard to predict.
        let mask = self.parts_at(mask, self.mask_bytes(&[mask]));
        let (active, address) = (self.lane(&mask, lane), self.address(pointer));
        let slot = self.scratch.unwrap_or_else(|| self.stack_slot(WIDEST_ACCESS));
        self.scratch = Some(slot);
        let scratch = self.ins().stack_addr(I64, slot, 0);
        Pointer(self.ins().select(active, address, scratch), 0)
    }

    fn address(&mut self, Pointer(base, displacement): Pointer) -> Value {
        if displacement == 0 { base } else { self.ins().iadd_imm_s(base, i64::from(displacement)) }
    }

    fn read(&mut self, ty: Type, from: Pointer, distance: usize) -> Value {
        // Cranelift folds unaligned loads into SSE's `cmpps`, which then faults. It folds none through a bitcast.
        let disguised = ty.is_vector() && self.features.aligned_operands;
        let loaded = if !disguised {
            ty
        } else if ty == F64X2 {
            F32X4
        } else {
            F64X2
        };
        let value = self.ins().load(loaded, FLAGS, from.0, from.1 + distance as i32);
        self.bitcast(value, ty)
    }

    fn write(&mut self, value: Value, to: Pointer, distance: usize) {
        self.ins().store(FLAGS, value, to.0, to.1 + distance as i32);
    }

    /// Reads `span` bytes into `registers` from the byte `position` on, which is their present end.
    fn read_span(&mut self, registers: &mut Parts, position: usize, from: Pointer, span: usize, ty: Type) {
        for (at, size) in pieces(span) {
            if size == REGISTER_BYTES {
                registers.push(self.read(ty, from, at));
                continue;
            }
            let within = (position + at) % REGISTER_BYTES;
            let piece = self.read(integer_type(size), from, at);
            let started = if within == 0 { None } else { registers.pop() };
            registers.push(self.insert(started, within, piece));
        }
    }

    fn write_span(&mut self, registers: &[Value], position: usize, to: Pointer, span: usize) {
        for (at, size) in pieces(span) {
            let mut piece = registers[(position + at) / REGISTER_BYTES];
            if size < REGISTER_BYTES {
                let lanes = self.bitcast(piece, vector_of(integer_type(size)));
                piece = self.lane(&[lanes], (position + at) % REGISTER_BYTES / size);
            }
            self.write(piece, to, at);
        }
    }

    pub fn load(&mut self, at: &Access, results: &[Id]) {
        let (dtype, lanes, bytes) = (at.shape.dtype, at.shape.lanes, at.shape.dtype.bytes());
        if lanes == 1 {
            let from = self.pointer(at, 0, &mut None);
            for (field, result) in results.iter().enumerate() {
                self.held[result.0] =
                    Held::Packed(smallvec![self.read(lane_type(dtype), from, field * bytes)], bytes);
            }
            return;
        }
        let (ty, group) = (register_type(dtype, bytes), results.len() * bytes);
        // The positions are those of each lane's elements in the sources, lane by lane.
        let (mut sources, mut positions) = (Parts::new(), Vec::new());
        match self.constant_stride(at) {
            Some(stride) if stride.unsigned_abs() <= DENSE_STRIDE => {
                let pitch = stride.unsigned_abs() as usize * bytes;
                let span = (lanes - 1) * pitch + group;
                let from = self.pointer(at, if stride < 0 { lanes - 1 } else { 0 }, &mut None);
                // Four RGB pixels widen with one shuffle if a register holds them all.
                let by_fours = pitch == 3 && results.iter().all(|result| self.widened.contains(result));
                let advance = if by_fours { 4 * pitch } else { REGISTER_BYTES };
                // The last register is loaded from further back, so as to end with the span.
                let start = |register: usize| (register * advance).min(span.saturating_sub(REGISTER_BYTES));
                if span < REGISTER_BYTES {
                    self.read_span(&mut sources, 0, from, span, ty);
                } else {
                    sources.extend(
                        (0..span.div_ceil(advance)).map(|register| self.read(ty, from, start(register))),
                    );
                }
                for lane in 0..lanes {
                    let first = if stride < 0 { lanes - 1 - lane } else { lane } * pitch;
                    let position =
                        |byte: usize| byte / advance * REGISTER_BYTES + byte - start(byte / advance);
                    positions.extend((first..first + group).step_by(bytes).map(position));
                }
            }
            _ => {
                let mut walk = None;
                for lane in 0..lanes {
                    let (from, first) = (self.pointer(at, lane, &mut walk), lane * group.next_power_of_two());
                    self.read_span(&mut sources, first, from, group, ty);
                    positions.extend((first..first + group).step_by(bytes));
                }
            }
        }
        for (field, result) in results.iter().enumerate() {
            let positions: Vec<_> = positions[field..].iter().copied().step_by(results.len()).collect();
            self.held[result.0] = if (0..).step_by(bytes).zip(&positions).all(|(packed, &at)| packed == at) {
                Held::Packed(
                    sources[..part_count(lanes, bytes)]
                        .iter()
                        .map(|&source| self.bitcast(source, ty))
                        .collect(),
                    bytes,
                )
            } else {
                Held::Strewn(Rc::new(View { sources: sources.clone(), positions }))
            };
        }
    }

    pub fn store(&mut self, at: &Access, values: &[Id]) {
        let (lanes, bytes, count) = (at.shape.lanes, at.shape.dtype.bytes(), values.len());
        let mut fields: Vec<Parts> = values.iter().map(|&value| self.parts(value)).collect();
        let mut walk = None;
        match self.constant_stride(at) {
            Some(stride) if lanes > 1 && stride.unsigned_abs() == count as u64 => {
                if stride < 0 {
                    let positions = (0..lanes).rev().map(|lane| lane * bytes);
                    for field in &mut fields {
                        let view = View { sources: field.clone(), positions: positions.clone().collect() };
                        *field = self.collect(&view, bytes, self.type_of(field[0]));
                    }
                }
                let registers = self.interleave(&fields, lanes, bytes);
                let to = self.pointer(at, if stride < 0 { lanes - 1 } else { 0 }, &mut walk);
                self.write_span(&registers, 0, to, lanes * count * bytes);
            }
            _ if lanes > 1 && count > 1 => {
                fields.resize(count.next_power_of_two(), fields[0].clone());
                let registers = self.interleave(&fields, lanes, bytes);
                for lane in 0..lanes {
                    let to = self.pointer(at, lane, &mut walk);
                    self.write_span(&registers, lane * fields.len() * bytes, to, count * bytes);
                }
            }
            _ => {
                for lane in 0..lanes {
                    let to = self.pointer(at, lane, &mut walk);
                    for (field, parts) in fields.iter().enumerate() {
                        let value = self.lane(parts, lane);
                        self.write(value, to, field * bytes);
                    }
                }
            }
        }
    }

    pub fn atomic(&mut self, at: &Access, op: AtomicOp, value: Id, expected: Option<Id>) -> Held {
        let signed = at.shape.dtype.is_signed();
        let update = match op {
            AtomicOp::Add => AtomicRmwOp::Add,
            AtomicOp::Min if signed => AtomicRmwOp::Smin,
            AtomicOp::Min => AtomicRmwOp::Umin,
            AtomicOp::Max if signed => AtomicRmwOp::Smax,
            AtomicOp::Max => AtomicRmwOp::Umax,
            AtomicOp::And => AtomicRmwOp::And,
            AtomicOp::Or => AtomicRmwOp::Or,
            AtomicOp::Xor => AtomicRmwOp::Xor,
            AtomicOp::Exchange | AtomicOp::CompareExchange { .. } => AtomicRmwOp::Xchg,
            other => unreachable!("the capabilities rule out {other:?}"),
        };
        let (values, expected) = (self.parts(value), expected.map(|expected| self.parts(expected)));
        let mut walk = None;
        let old = self.lane_by_lane(at.shape, |this, lane| {
            let pointer = this.pointer(at, lane, &mut walk);
            let (address, value) = (this.address(pointer), this.lane(&values, lane));
            match expected.as_ref().map(|expected| this.lane(expected, lane)) {
                Some(expected) => this.ins().atomic_cas(FLAGS, address, expected, value),
                None => this.ins().atomic_rmw(I32, FLAGS, update, address, value),
            }
        });
        Held::Packed(old, at.shape.dtype.bytes())
    }
}
