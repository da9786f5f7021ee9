//! Stable sorts along the last axis.
//!
//! In a short row each element counts those that come before it. A long row is sorted by radix, least digit
//! first: each tile counts its digits, a scan of the counts tells where each tile's elements of each digit go,
//! and the tiles move them there in order.

mod cpu;
mod gpu;

use itertools::Itertools;

use crate::index::{Expr, flatten};
use crate::kernel::{Builder, Value};
use crate::program::Argument;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;
use crate::schedule::{Scheduler, scan};
use crate::stage::{ArrayId, Stage};
use crate::{DType, Op, Scalar};

const MAX_COUNTED_ROW: i64 = 96;

const DIGIT_BITS: u32 = 8;

/// An unsigned integer that is ordered as the sort orders the key.
fn ordinal(b: &mut Builder, key: Value) -> Value {
    let dtype = b.type_of(key);
    if dtype == DType::Bool {
        return b.cast(key, DType::U8);
    }
    let bits = b.apply(Op::Bitcast(dtype.unsigned()), &[key]);
    let mut constant = |bits| b.constant(Scalar::from_bits(dtype.unsigned(), bits));
    let [sign, infinity, last] =
        [1 << (dtype.bits() - 1), Scalar::highest(dtype).bits(), u64::MAX].map(&mut constant);
    if !dtype.is_float() {
        return if dtype.is_signed() { b.apply(Op::Xor, &[bits, sign]) } else { bits };
    }
    let unsigned = b.apply(Op::Not, &[sign]);
    let magnitude = b.apply(Op::And, &[bits, unsigned]);
    let (negative, is_nan) = (b.apply(Op::Le, &[sign, bits]), b.apply(Op::Lt, &[infinity, magnitude]));
    let (below, above) = (b.apply(Op::Sub, &[sign, magnitude]), b.apply(Op::Add, &[sign, magnitude]));
    let number = b.select(negative, below, above);
    b.select(is_nan, last, number)
}

/// One reordering of some arrays, as rows.
#[derive(Clone)]
struct Pass {
    rows: Expr,
    length: Expr,
    keys: ArrayId,
    from: Vec<ArrayId>,
    to: Vec<ArrayId>,
}

#[derive(Clone, Copy, Debug)]
enum Method {
    Counting,
    Radix { digit_bits: u32, tile: i64 },
}

impl Method {
    fn choose(scheduler: &Scheduler, pass: &Pass, key_bits: u32) -> Method {
        if scheduler.assumptions.at_most(&pass.length, scheduler.grain(MAX_COUNTED_ROW)) {
            Method::Counting
        } else if scheduler.on_cpu() {
            let digit_bits = cpu::digit_bits(scheduler, key_bits, &pass.length);
            Method::Radix { digit_bits, tile: cpu::tile(scheduler, 1 << digit_bits) }
        } else {
            Method::Radix { digit_bits: DIGIT_BITS, tile: gpu::tile(scheduler, &pass.rows, &pass.length) }
        }
    }
}

pub(super) fn schedule(scheduler: &mut Scheduler, stage: &Stage) {
    let from = stage.reads().map(|(array, _)| array).collect_vec();
    let results = stage.results.iter().map(|&(_, array)| array).collect_vec();
    let keys = scheduler.arrays[from[0]].ty.clone();
    let (length, rows) = keys.shape.split_last().expect("verified");
    let mut pass = Pass {
        rows: rows.iter().product(),
        length: length.clone(),
        keys: from[0],
        from,
        to: results.clone(),
    };
    let key_bits = if keys.dtype == DType::Bool { 1 } else { keys.dtype.bits() };
    let Method::Radix { digit_bits, tile } =
        scheduler.adopt("a sort", Method::choose(scheduler, &pass, key_bits))
    else {
        return pass.batches(scheduler).iter().for_each(|batch| batch.count_predecessors(scheduler));
    };
    for shift in (0..key_bits).step_by(digit_bits as usize) {
        let last = shift + digit_bits >= key_bits;
        pass.to = results
            .iter()
            .map(|&result| if last { result } else { scheduler.temporary(result, None, keys.shape.clone()) })
            .collect();
        Radix::run(scheduler, &pass, shift, [1 << digit_bits, tile]);
        (pass.keys, pass.from) = (pass.to[0], pass.to.clone());
    }
}

impl Pass {
    /// Shares the arrays out among kernels, each of which also binds the keys and two arrays of counters.
    fn batches(&self, scheduler: &Scheduler) -> Vec<Pass> {
        let most = (scheduler.capabilities.max_buffers.saturating_sub(3) / 2).max(1);
        let batches = self.from.chunks(most).zip(self.to.chunks(most));
        batches.map(|(from, to)| Pass { from: from.into(), to: to.into(), ..self.clone() }).collect()
    }

    fn key(&self, emitter: &mut Emitter, b: &mut Builder, row: &Expr, index: &Expr) -> Value {
        let key = emitter.load(b, self.keys, &(row * &self.length + index));
        ordinal(b, key)
    }

    fn elements(&self, emitter: &mut Emitter, b: &mut Builder, row: &Expr, index: &Expr) -> Vec<Value> {
        self.from.iter().map(|&from| emitter.load(b, from, &(row * &self.length + index))).collect()
    }

    fn put(&self, emitter: &mut Emitter, b: &mut Builder, row: &Expr, destination: Value, values: &[Value]) {
        for (&to, &value) in self.to.iter().zip(values) {
            emitter.store(b, to, &(row * &self.length + unknown(destination)), value);
        }
    }

    fn relocate(&self, emitter: &mut Emitter, b: &mut Builder, row: &Expr, index: &Expr, destination: Value) {
        let values = self.elements(emitter, b, row, index);
        self.put(emitter, b, row, destination, &values);
    }

    fn count_predecessors(&self, scheduler: &mut Scheduler) {
        scheduler.parallel(&[self.rows.clone(), self.length.clone()], &self.length * 12, |emitter, b, at| {
            let (key, own) = (self.key(emitter, b, &at[0], &at[1]), emitter.index.value(b, &at[1]));
            let (zero, length) = (b.int(b.index_type(), 0), emitter.index.value(b, &self.length));
            let rank = b.repeat((zero, length, 1), &[zero], |b, index, count| {
                let (other, earlier) =
                    (self.key(emitter, b, &at[0], &unknown(index)), b.apply(Op::Lt, &[index, own]));
                let [less, not_greater] = [Op::Lt, Op::Le].map(|op| b.apply(op, &[other, key]));
                let before = b.select(earlier, not_greater, less);
                let before = b.cast(before, b.index_type());
                vec![b.apply(Op::Add, &[count[0], before])]
            });
            self.relocate(emitter, b, &at[0], &at[1], rank[0]);
        });
    }
}

/// A pass that sorts by one digit.
struct Radix<'a> {
    pass: &'a Pass,
    shift: u32,
    digits: i64,
    /// The elements in a tile, and the tiles in a row.
    tile: i64,
    tiles: Expr,
    /// `[row, digit, tile]`: how many keys there are, and then how many there are up to there.
    counts: ArrayId,
    ends: ArrayId,
}

impl Radix<'_> {
    fn run(scheduler: &mut Scheduler, pass: &Pass, shift: u32, [digits, tile]: [i64; 2]) {
        let (on_cpu, index_type) = (scheduler.on_cpu(), scheduler.index_type);
        let tiles = pass.length.div_ceil(tile);
        let shape = vec![pass.rows.clone(), &tiles * digits];
        let [counts, ends] =
            [(); 2].map(|()| scheduler.temporary(pass.to[0], Some(index_type), shape.clone()));
        let radix = Radix { pass, shift, digits, tile, tiles, counts, ends };
        let counted = on_cpu || !scheduler.assumptions.at_most(&pass.length, tile);
        if counted {
            if on_cpu {
                radix.on_cpu(scheduler, false)
            } else {
                radix.count_on_gpu(scheduler)
            }
            scan::running_sums(scheduler, counts, ends);
        }
        for pass in &pass.batches(scheduler) {
            let radix = Radix { pass, tiles: radix.tiles.clone(), ..radix };
            if on_cpu { radix.on_cpu(scheduler, true) } else { radix.move_on_gpu(scheduler, counted) }
        }
    }

    fn shape(&self) -> [Expr; 2] {
        [self.pass.rows.clone(), self.tiles.clone()]
    }

    fn digit(&self, emitter: &mut Emitter, b: &mut Builder, row: &Expr, index: &Expr, dtype: DType) -> Value {
        let key = self.pass.key(emitter, b, row, index);
        // The shift is an argument, so that all passes share their code.
        let shift = emitter.index.argument(
            b,
            Argument::Size(i64::from(self.shift).into(), b.type_of(key)),
            b.type_of(key),
        );
        let shifted = b.apply(Op::Shr, &[key, shift]);
        let shifted = b.cast(shifted, dtype);
        b.apply_int(Op::And, shifted, self.digits - 1)
    }

    fn counter(&self, row: &Expr, tile: &Expr, digit: &Expr) -> Expr {
        flatten(
            &[row.clone(), digit.clone(), tile.clone()],
            &[self.pass.rows.clone(), self.digits.into(), self.tiles.clone()],
        )
    }

    /// Where in its row a tile's first key with a digit goes.
    fn start(&self, emitter: &mut Emitter, b: &mut Builder, counter: &Expr) -> Value {
        let operands = [self.ends, self.counts].map(|array| emitter.load(b, array, counter));
        b.apply(Op::Sub, &operands)
    }
}
