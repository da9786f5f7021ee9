//! What has to be done one lane at a time. Lanes reach general registers by way of the stack.

use fusewire_ir::kernel::AtomicOp;
use fusewire_ir::{DType, Op};
use smallvec::smallvec;

use super::memory::pieces;
use super::shuffle::View;
use super::{Parts, Selector, XMM};
use crate::vector::{Access, Id, Index, Shape};
use crate::x64::form::{Address, Class, Instruction, Value};
use crate::x64::opcodes::{Condition, general, vector};

/// The scratch areas after the two for operands: one for indices, and one where idle lanes load and store.
const INDICES: usize = 2;
const IDLE: usize = 3;

/// The most that one lane accesses: four elements of eight bytes.
const WIDEST_ACCESS: usize = 32;

/// What it takes to find the lanes' addresses. `Stepping` must be asked for them in order.
enum Walk {
    Constant { first: Value, stride: i64 },
    Stepping { index: Value, stride: Value },
    Listed { indices: Address, dtype: DType, active: Parts },
}

impl Selector<'_> {
    fn scratch(&mut self, area: usize, bytes: usize) -> Address {
        if self.scratch[area].1 < bytes {
            self.scratch[area] = (self.reserve(bytes), bytes);
        }
        Address::new(None, self.scratch[area].0)
    }

    fn set_down(&mut self, area: usize, parts: &[Value], bytes: usize) -> Address {
        let address = self.scratch(area, bytes.max(XMM));
        self.write(parts, address, bytes.max(XMM));
        address
    }

    /// Computes a vector from the scalars of one or two others, whose type is `from`.
    pub(super) fn lane_by_lane(
        &mut self,
        operands: &[Parts],
        Shape { dtype, lanes }: Shape,
        from: DType,
        mut compute: impl FnMut(&mut Self, &[Value]) -> Value,
    ) -> Parts {
        let areas: Vec<_> = operands
            .iter()
            .enumerate()
            .map(|(k, parts)| self.set_down(k, parts, lanes * from.bytes()))
            .collect();
        let lane = |lane: usize| {
            let scalars: Parts =
                areas.iter().map(|area| self.load_scalar(from, area.plus(lane * from.bytes()))).collect();
            let result = compute(self, &scalars);
            if dtype.is_float() { result } else { self.general_to_vector(dtype.bytes(), result) }
        };
        let results = (0..lanes).map(lane).collect();
        self.concatenate(results, dtype.bytes())
    }

    fn walk(&mut self, at: &Access) -> Walk {
        match (at.index, self.constant_stride(at)) {
            (Index::Strided { first, .. }, Some(stride)) => {
                Walk::Constant { first: self.scalar(first), stride }
            }
            (Index::Strided { first, stride, .. }, None) => {
                Walk::Stepping { index: self.scalar(first), stride: self.scalar(stride) }
            }
            (Index::Each { indices, mask }, _) => {
                let (dtype, parts) = (self.function.shape(indices).dtype, self.parts(indices));
                let mask = mask.map(|mask| self.mask(mask, 1)).unwrap_or_default();
                let active = self.each(&mask, Self::mask_bits);
                Walk::Listed {
                    indices: self.set_down(INDICES, &parts, at.shape.lanes * dtype.bytes()),
                    dtype,
                    active,
                }
            }
        }
    }

    fn lane_address(&mut self, at: &Access, walk: &mut Walk, lane: usize) -> Address {
        match walk {
            Walk::Constant { first, stride } => self.element(at, *first, stride.wrapping_mul(lane as i64)),
            Walk::Stepping { index, stride } => {
                if lane > 0 {
                    *index = self.combine(general::ADD, 8, *index, *stride);
                }
                self.element(at, *index, 0)
            }
            Walk::Listed { indices, dtype, active } => {
                let code = if dtype.bytes() == 8 { general::MOV } else { general::extend(4, true) };
                let index =
                    self.fresh(Class::General, Instruction::new(code, 8, indices.plus(lane * dtype.bytes())));
                let address = self.element(at, index, 0);
                let Some(&bits) = active.get(lane / self.register_bytes) else { return address };
                // An idle lane is sent to the stack, which is cheaper than a branch that is hard to predict.
                let idle = self.scratch(IDLE, WIDEST_ACCESS);
                let [own, idle] = [address, idle].map(|address| self.address_of(address));
                self.effect(Instruction::new(
                    general::BIT_TEST.imm8((lane % self.register_bytes) as u8),
                    8,
                    bits,
                ));
                Address::new(Some(self.choose(Condition::BELOW, own, idle)), 0)
            }
        }
    }

    /// Reads `group` bytes for each lane. The view has a position for each of them.
    pub(super) fn load_each(&mut self, at: &Access, group: usize) -> View {
        let (lanes, pitch, mut walk) = (at.shape.lanes, group.next_power_of_two(), self.walk(at));
        let mut registers = Parts::new();
        for lane in 0..lanes {
            let from = self.lane_address(at, &mut walk, lane);
            for (offset, size) in pieces(group, XMM) {
                let (position, from) = ((lane * pitch + offset) % self.register_bytes, from.plus(offset));
                let started = if position % XMM == 0 { None } else { registers.pop() };
                registers.push(match started {
                    None => self.read(from, size),
                    Some(started) => {
                        let insert = Instruction::new(vector::insert(size, position % XMM / size), XMM, from);
                        self.fresh(Class::Vector, Instruction { vvvv: Some(started), ..insert })
                    }
                });
            }
            // Each register is put together as soon as it can be, so that few are in use at once.
            if ((lane + 1) * pitch).is_multiple_of(self.register_bytes) || lane + 1 == lanes {
                let quarters = registers.drain(lane * pitch / self.register_bytes..).collect();
                registers.extend(self.concatenate(quarters, XMM));
            }
        }
        View {
            sources: registers,
            positions: (0..lanes).flat_map(|lane| lane * pitch..lane * pitch + group).collect(),
        }
    }

    /// Reads four words for each lane, in the order that leaves only a transposition within each 16 bytes.
    pub(super) fn load_quads(&mut self, at: &Access) -> [Parts; 4] {
        let (mut fields, mut walk, each) = (<[Parts; 4]>::default(), self.walk(at), self.register_bytes / 4);
        for first in (0..at.shape.lanes).step_by(each) {
            let rows = [0, 1, 2, 3].map(|row| {
                let quad = |lane| {
                    let from = self.lane_address(at, &mut walk, lane);
                    self.read(from, XMM)
                };
                let quads = (first + row..first + each).step_by(4).map(quad).collect();
                self.concatenate(quads, XMM)[0]
            });
            fields.iter_mut().zip(self.transpose(rows)).for_each(|(field, part)| field.push(part));
        }
        fields
    }

    pub(super) fn store_each(&mut self, at: &Access, mut fields: Vec<Parts>) {
        let (lanes, bytes) = (at.shape.lanes, at.shape.dtype.bytes());
        let (group, pitch) = (fields.len() * bytes, fields.len().next_power_of_two() * bytes);
        fields.resize(pitch / bytes, fields[0].clone());
        let registers = self.interleave(&fields, lanes, bytes);
        let (values, mut walk) = (self.set_down(0, &registers, lanes * pitch), self.walk(at));
        for lane in 0..lanes {
            let to = self.lane_address(at, &mut walk, lane);
            for (offset, size) in pieces(group, XMM) {
                let (from, to) = (values.plus(lane * pitch + offset), to.plus(offset));
                match [DType::U8, DType::U16, DType::U32, DType::U64].get(size.ilog2() as usize) {
                    Some(&dtype) => {
                        let piece = self.load_scalar(dtype, from);
                        self.store_scalar(dtype, piece, to);
                    }
                    None => {
                        let piece = self.read(from, size);
                        self.write(&[piece], to, size);
                    }
                }
            }
        }
    }

    pub(super) fn atomic(&mut self, at: &Access, op: AtomicOp, value: Id, expected: Option<Id>) -> Parts {
        let operands: Vec<Parts> = [value].into_iter().chain(expected).map(|id| self.parts(id)).collect();
        let (mut walk, mut lanes) = (self.walk(at), 0..);
        let mut update = |this: &mut Self, operands: &[Value]| {
            let address = this.lane_address(at, &mut walk, lanes.next().expect("the count is endless"));
            this.update_atomically(op, at.shape.dtype, address, operands)
        };
        if at.shape.lanes == 1 {
            return smallvec![update(self, &operands.concat())];
        }
        self.lane_by_lane(&operands, at.shape, at.shape.dtype, update)
    }

    fn update_atomically(
        &mut self,
        op: AtomicOp,
        dtype: DType,
        address: Address,
        operands: &[Value],
    ) -> Value {
        let exchange_if = |this: &mut Self, expected, new| {
            let exchange = Instruction::new(general::CMPXCHG, 4, address);
            this.fresh(Class::General, Instruction { tied: Some(expected), reg: Some(new), ..exchange })
        };
        let op = match op {
            AtomicOp::Add => return self.update(general::XADD, 4, operands[0], address),
            AtomicOp::Exchange => return self.update(general::XCHG, 4, operands[0], address),
            AtomicOp::CompareExchange { .. } => return exchange_if(self, operands[1], operands[0]),
            AtomicOp::Min => Op::Min,
            AtomicOp::Max => Op::Max,
            AtomicOp::And => Op::And,
            AtomicOp::Or => Op::Or,
            AtomicOp::Xor => Op::Xor,
            other => unreachable!("the capabilities rule out {other:?}"),
        };
        let (first, old) = (self.load_scalar(dtype, address), self.new_value(Class::General));
        self.cycle(&[first], &[old], |this| {
            let new = this.on_general(op, dtype, old, operands[0]);
            let found = exchange_if(this, old, new);
            this.exit_unless(!Condition::EQUAL);
            vec![found]
        })[0]
    }
}
