//! Runs a launch, one group after another.
//!
//! Code with no barrier in it runs for one work-item after another. A branch or a loop around a barrier runs once
//! for the whole group, which must agree on each of its decisions. The same goes for a shuffle.

use std::ops::Range;

use fusewire::ir::kernel::{
    Address, AtomicOp, Inst, Kernel, Lanes, Loop, Memory, Source, TILE_SUBGROUP, TILE_TERMS, TileProduct,
    Value, walk,
};
use fusewire::ir::{Capabilities, DType, Family, Op};
use fusewire::{Result, Scalar};
use itertools::Itertools;
use parking_lot::RwLock;
use smallvec::SmallVec;

use super::memory::{Access, Bytes, Kind, Region};
use super::{fault, quote};

/// A fold keeps this many totals, as a vector of accumulators would.
const FOLD_WIDTH: usize = 16;

type Outcome<T = ()> = Result<T, String>;

/// One work-item, or all of a group.
type Items = Range<usize>;

pub(super) struct Launch<'a> {
    kernel: &'a Kernel,
    buffers: Vec<Region<'a>>,
    shared: Vec<Region<'a>>,
    scalars: &'a [Scalar],
    subgroup_size: usize,
    /// Whether a `MulAdd` of `f32` takes subnormals for zero.
    flushes: bool,
    /// The instructions that are a barrier or a shuffle, or have one inside, in order of address.
    waiting: Vec<*const Inst>,
    /// Each work-item's values.
    values: Vec<Vec<Scalar>>,
    group: u32,
    /// The iteration of the lanes loop that is running.
    lane: Option<u32>,
    /// A barrier orders accesses to shared arrays, and to buffers if the kernel says so. Either end of a lanes loop orders all.
    buffer_epoch: u32,
    shared_epoch: u32,
}

fn waits(inst: &Inst) -> bool {
    inst.is_collective() || inst.blocks().into_iter().flatten().any(waits)
}

fn flushed(x: Scalar) -> Scalar {
    let is_subnormal = x.dtype() == DType::F32 && (x.to_float() as f32).is_subnormal();
    if is_subnormal { 0f32.copysign(x.to_float() as f32).into() } else { x }
}

/// Runs a subroutine's code, which leaves its two words in a buffer.
fn call(code: &Kernel, args: &[Scalar]) -> Result<[u32; 2]> {
    let buffer = RwLock::new(Bytes::unset(8)?);
    let regions = vec![Region::writable(DType::U32, buffer.write())];
    Launch::new(code, regions, args, &Capabilities::new(Family::Gpu))?.run(1).map_err(fault)?;
    let bytes = buffer.into_inner();
    let word = |at| u32::from_le_bytes(bytes.read(0, 8).expect("it was written").as_chunks().0[at]);
    Ok([word(0), word(1)])
}

impl<'a> Launch<'a> {
    pub fn new(
        kernel: &'a Kernel,
        buffers: Vec<Region<'a>>,
        scalars: &'a [Scalar],
        device: &Capabilities,
    ) -> Result<Launch<'a>> {
        let shared =
            kernel.shared.iter().map(|array| Region::shared(array.dtype, array.len)).try_collect()?;
        let mut waiting = Vec::new();
        walk(&kernel.body, &mut |inst| waiting.extend(waits(inst).then_some(inst as *const Inst)));
        waiting.sort();
        let values =
            vec![kernel.types.iter().map(|&dtype| Scalar::zero(dtype)).collect(); kernel.group_size as usize];
        let [group, buffer_epoch, shared_epoch] = [0; 3];
        Ok(Launch {
            kernel,
            buffers,
            shared,
            scalars,
            subgroup_size: device.subgroup_size as usize,
            flushes: device.rounding.flushes_subnormals,
            waiting,
            values,
            group,
            lane: None,
            buffer_epoch,
            shared_epoch,
        })
    }

    pub fn run(mut self, groups: u32) -> Outcome {
        for group in 0..groups {
            (self.group, self.buffer_epoch, self.shared_epoch) = (group, 0, 0);
            self.shared.iter_mut().for_each(Region::forget);
            self.block(&self.kernel.body, 0..self.values.len())?;
        }
        Ok(())
    }

    fn get(&self, item: usize, value: Value) -> Scalar {
        self.values[item][value.index()]
    }

    fn set(&mut self, item: usize, value: Value, to: Scalar) {
        self.values[item][value.index()] = to;
    }

    /// Makes all of an item's assignments at once.
    fn assign(&mut self, items: Items, pairs: impl Iterator<Item = (Value, Value)> + Clone) {
        for item in items {
            let fetched: SmallVec<[_; 8]> =
                pairs.clone().map(|(to, from)| (to, self.get(item, from))).collect();
            fetched.into_iter().for_each(|(to, value)| self.set(item, to, value));
        }
    }

    /// Gives false if the block left its loop.
    fn block(&mut self, block: &'a [Inst], items: Items) -> Outcome<bool> {
        if items.len() == 1 {
            for inst in block {
                if !self.inst(inst, items.clone())? {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        let mut rest = block;
        loop {
            // An exit that the whole group meets is in a loop with a barrier.
            let joint = |inst: &Inst| {
                matches!(inst, Inst::ExitUnless(_)) || self.waiting.binary_search(&(inst as _)).is_ok()
            };
            let (apart, after) = rest.split_at(rest.iter().position(joint).unwrap_or(rest.len()));
            for item in items.clone() {
                self.block(apart, item..item + 1)?;
            }
            let [together, after @ ..] = after else { return Ok(true) };
            if !self.inst(together, items.clone())? {
                return Ok(false);
            }
            rest = after;
        }
    }

    /// What the items decide, if they agree.
    fn agreed(&self, inst: &Inst, mut items: Items, decide: impl Fn(usize) -> bool) -> Outcome<bool> {
        let decision = decide(items.start);
        match items.find(|&item| decide(item) != decision) {
            None => Ok(decision),
            Some(item) => Err(format!(
                "a barrier or a shuffle is under divergent control: work-items 0 and {item} of group {} part at {}",
                self.group,
                quote(self.kernel, inst)
            )),
        }
    }

    /// Only control, barriers and shuffles are run for several items at once.
    fn inst(&mut self, inst: &'a Inst, items: Items) -> Outcome<bool> {
        let (item, index_type) = (items.start, self.kernel.index_type);
        match inst {
            Inst::Define { result, source } => {
                let value = match *source {
                    Source::Constant(constant) => constant,
                    Source::Argument(slot) => self.scalars[slot as usize],
                    Source::GroupId => Scalar::from_int(index_type, self.group.into()),
                    Source::LocalId => Scalar::from_int(index_type, item as i128),
                    other => unreachable!("the capabilities rule out {other:?}"),
                };
                self.set(item, *result, value);
            }
            Inst::Apply { result, op, args } => {
                let operands = [0, args.len() / 2, args.len() - 1].map(|at| self.get(item, args[at]));
                let value = match op {
                    Op::MulAdd if self.flushes => flushed(op.evaluate(&operands.map(flushed))),
                    _ => op.evaluate(&operands[..args.len()]),
                };
                self.set(item, *result, value);
            }
            Inst::Call { results, function, args } => {
                let words =
                    call(&function.code(), &args.iter().map(|&arg| self.get(item, arg)).collect_vec());
                for (&result, word) in results.iter().zip(words.map_err(|error| error.to_string())?) {
                    self.set(item, result, word.into());
                }
            }
            Inst::Load { results, at } => {
                let first = self.reach(inst, item, at, results.len(), Kind::Read)?;
                for (element, &result) in (first..).zip(results) {
                    let value = self.load(inst, item, at.memory, element)?;
                    self.set(item, result, value);
                }
            }
            Inst::Store { at, values } => {
                let first = self.reach(inst, item, at, values.len(), Kind::Write)?;
                for (element, &value) in (first..).zip(values) {
                    let value = self.get(item, value);
                    self.region(at.memory).set(element, value);
                }
            }
            Inst::Atomic { result, op, at, value } => {
                let element = self.reach(inst, item, at, 1, Kind::Atomic)?;
                let old = match self.load(inst, item, at.memory, element) {
                    // An exchange whose result is ignored is only a store, so the element may be unset.
                    Err(_) if *op == AtomicOp::Exchange && !self.is_used(*result) => self.get(item, *value),
                    old => old?,
                };
                let new = self.updated(item, *op, old, self.get(item, *value));
                self.region(at.memory).set(element, new);
                self.set(item, *result, old);
            }
            Inst::Barrier => {
                self.shared_epoch += 1;
                self.buffer_epoch += u32::from(self.kernel.barriers_order_buffers);
            }
            Inst::Shuffle { result, value, from } => {
                for item in items {
                    let (size, from) = (self.subgroup_size, self.get(item, *from).to_int());
                    if !(0..size as i128).contains(&from) {
                        return Err(format!("{} asks for member {from} of {size}", self.blame(inst, item)));
                    }
                    self.set(item, *result, self.get(item / size * size + from as usize, *value));
                }
            }
            Inst::MultiplyTiles(product) => items.for_each(|item| self.multiply_tiles(product, item)),
            Inst::If { condition, then, otherwise, results } => {
                let holds =
                    self.agreed(inst, items.clone(), |item| self.get(item, *condition).bits() != 0)?;
                let side = if holds { then } else { otherwise };
                self.block(&side.body, items.clone())?;
                self.assign(items, results.iter().copied().zip(side.yields.iter().copied()));
            }
            Inst::Loop(repeat) => self.repeat(inst, repeat, items)?,
            Inst::ExitUnless(condition) => {
                return self.agreed(inst, items, |item| self.get(item, *condition).bits() != 0);
            }
            Inst::Lanes(lanes) => self.lanes(lanes)?,
            Inst::Prefetch(_) => {}
            other => unreachable!("the capabilities rule out {other:?}"),
        }
        Ok(true)
    }

    fn multiply_tiles(
        &mut self,
        TileProduct { factors, left, right, totals, results }: &TileProduct,
        item: usize,
    ) {
        let numbers = |operand: Scalar| match factors.is_half() {
            true => [0, 16]
                .map(|shift| Scalar::from_bits(*factors, operand.bits() >> shift).cast(DType::F32))
                .into(),
            false => vec![operand],
        };
        let (first, line, pair) = (item - item % TILE_SUBGROUP as usize, item / 4 * 4, item % 4);
        for (number, (&total, &result)) in totals.iter().zip(results).enumerate() {
            let column = first + 4 * (2 * pair + number % 2);
            let sum = (0..TILE_TERMS as usize).fold(self.get(item, total), |sum, term| {
                let left = self.get(line + term / 2, left[number / 2 * 2 + term % 2]);
                let pairs =
                    numbers(left).into_iter().zip(numbers(self.get(column + term / 2, right[term % 2])));
                pairs.fold(sum, |sum, (left, right)| Op::MulAdd.evaluate(&[left, right, sum]))
            });
            self.set(item, result, sum);
        }
    }

    fn is_used(&self, value: Value) -> bool {
        self.kernel.contains(|inst| {
            let is_passed_on = match inst {
                Inst::If { then, otherwise, .. } => {
                    then.yields.contains(&value) || otherwise.yields.contains(&value)
                }
                Inst::Loop(repeat) => repeat.carried.iter().any(|variable| variable.next == value),
                Inst::Lanes(lanes) => lanes.folds.iter().any(|fold| fold.value == value),
                _ => false,
            };
            is_passed_on || inst.operands().contains(&value)
        })
    }

    fn updated(&self, item: usize, op: AtomicOp, old: Scalar, operand: Scalar) -> Scalar {
        let combine = |op: Op| op.evaluate(&[old, operand]);
        match op {
            AtomicOp::Add => combine(Op::Add),
            AtomicOp::Min => combine(Op::Min),
            AtomicOp::Max => combine(Op::Max),
            AtomicOp::And => combine(Op::And),
            AtomicOp::Or => combine(Op::Or),
            AtomicOp::Xor => combine(Op::Xor),
            AtomicOp::CompareExchange { expected } if self.get(item, expected) != old => old,
            AtomicOp::CompareExchange { .. } | AtomicOp::Exchange => operand,
            other => unreachable!("the capabilities rule out {other:?}"),
        }
    }

    fn repeat(&mut self, inst: &Inst, repeat: &'a Loop, items: Items) -> Outcome {
        let Loop { index, start, end, step, carried, body } = repeat;
        let initial = carried.iter().map(|variable| (variable.current, variable.initial));
        self.assign(items.clone(), initial.chain([(*index, *start)]));
        let count = |this: &Self, item, value: &Value| this.get(item, *value).to_int();
        while self.agreed(inst, items.clone(), |item| count(self, item, index) < count(self, item, end))?
            && self.block(body, items.clone())?
        {
            self.assign(items.clone(), carried.iter().map(|variable| (variable.current, variable.next)));
            for item in items.clone() {
                let next = count(self, item, index) + i128::from(*step);
                self.set(item, *index, Scalar::from_int(self.kernel.type_of(*index), next));
                if count(self, item, index) != next {
                    return Err(format!("the counter of {} overflows", self.blame(inst, item)));
                }
            }
        }
        self.assign(items, carried.iter().map(|variable| (variable.result, variable.current)));
        Ok(())
    }

    fn lanes(&mut self, lanes: &'a Lanes) -> Outcome {
        let identities = lanes.folds.iter().map(|fold| fold.op.identity(self.kernel.type_of(fold.value)));
        let mut totals = identities.map(|identity| [identity.expect("verified"); FOLD_WIDTH]).collect_vec();
        self.order_everything();
        for (lane, index) in (self.get(0, lanes.start).to_int()..self.get(0, lanes.end).to_int()).enumerate()
        {
            self.lane = Some(lane as u32);
            self.set(0, lanes.index, Scalar::from_int(self.kernel.index_type, index));
            self.block(&lanes.body, 0..1)?;
            for (fold, totals) in lanes.folds.iter().zip(&mut totals) {
                let total = &mut totals[lane % FOLD_WIDTH];
                *total = fold.op.evaluate(&[*total, self.get(0, fold.value)]);
            }
        }
        self.lane = None;
        self.order_everything();
        for (fold, totals) in lanes.folds.iter().zip(totals) {
            let total = totals.into_iter().tree_reduce(|a, b| fold.op.evaluate(&[a, b]));
            self.set(0, fold.result, total.expect("there are totals"));
        }
        Ok(())
    }

    fn order_everything(&mut self) {
        self.buffer_epoch += 1;
        self.shared_epoch += 1;
    }

    fn region(&mut self, memory: Memory) -> &mut Region<'a> {
        match memory {
            Memory::Buffer(slot) => &mut self.buffers[slot as usize],
            Memory::Shared(slot) => &mut self.shared[slot as usize],
        }
    }

    /// Checks and records an access of `width` elements, and gives the first one's position.
    fn reach(
        &mut self,
        inst: &'a Inst,
        item: usize,
        at: &Address,
        width: usize,
        kind: Kind,
    ) -> Outcome<usize> {
        let (memory, index) = (at.memory, self.get(item, at.index).to_int());
        let (first, len) = (index + i128::from(at.offset), self.region(memory).len());
        if first < 0 || first + width as i128 > len as i128 {
            let (who, last) = (self.blame(inst, item), first + width as i128 - 1);
            let stray = if first < 0 { first } else { last };
            return Err(format!(
                "{who} is out of range: it touches element {stray} of {memory}, which has {len}"
            ));
        }
        // The verifier has checked the offset and the multiple against the width.
        if at.multiple != 1 && !(index.unsigned_abs() as u64).is_multiple_of(at.multiple.into()) {
            let who = self.blame(inst, item);
            return Err(format!("{who} is misaligned: its index {index} is no multiple of {}", at.multiple));
        }
        let epoch = if matches!(memory, Memory::Shared(_)) { self.shared_epoch } else { self.buffer_epoch };
        let access = Access { inst, group: self.group, epoch, item: self.lane.unwrap_or(item as u32) };
        for element in first as usize..first as usize + width {
            if let Err(rival) = self.region(memory).touch(element, kind, access) {
                let (who, rival) = (self.blame(inst, item), self.describe(rival));
                return Err(format!("{who} races with {rival} for element {element} of {memory}"));
            }
        }
        Ok(first as usize)
    }

    fn load(&mut self, inst: &Inst, item: usize, memory: Memory, element: usize) -> Outcome<Scalar> {
        let value = self.region(memory).get(element);
        value.ok_or_else(|| {
            format!("{} reads element {element} of {memory}, which is unset", self.blame(inst, item))
        })
    }

    fn blame(&self, inst: &Inst, item: usize) -> String {
        let item = self.lane.unwrap_or(item as u32);
        self.describe(Access { inst, group: self.group, epoch: 0, item })
    }

    fn describe(&self, Access { inst, group, item, .. }: Access) -> String {
        let member = if self.kernel.group_size == 1 { "lane" } else { "work-item" };
        format!("{} (group {group}, {member} {item})", quote(self.kernel, inst))
    }
}
