//! Stable sorts along the last axis.
//!
//! In a short row each element counts those that come before it. A long row is sorted by radix, least digit
//! first: each tile counts its digits, a scan of the counts tells where each tile's elements of each digit go,
//! and the tiles move them there in order.

use itertools::Itertools;

use super::emit::{Emitter, Scratch};
use super::gpu;
use super::indexing::unknown;
use super::nest::Nest;
use super::team::Team;
use super::{Scheduler, cpu, nth_run, scan};
use crate::index::{Expr, flatten};
use crate::kernel::{Builder, Value};
use crate::program::Argument;
use crate::stage::{ArrayId, Combiner, Sink, Stage};
use crate::{DType, Op, Scalar};

const MAX_COUNTED_ROW: i64 = 96;

const CPU_DIGIT_BITS: u32 = 8;
const CPU_TILE: i64 = 1 << 16;

/// A GPU's work-items each have a counter for every digit, in shared memory.
const GPU_DIGIT_BITS: u32 = 4;
const GPU_DIGITS: i64 = 1 << GPU_DIGIT_BITS;
const KEYS_PER_ITEM: i64 = 8;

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

/// One reordering of all the arrays, as rows.
struct Pass {
    rows: Expr,
    length: Expr,
    from: Vec<ArrayId>,
    to: Vec<ArrayId>,
}

pub(super) fn schedule(scheduler: &mut Scheduler, stage: &Stage) {
    let from = stage.reads().map(|(array, _)| array).collect_vec();
    let results = stage.results.iter().map(|&(_, array)| array).collect_vec();
    let keys = scheduler.arrays[from[0]].ty.clone();
    let (length, rows) = keys.shape.split_last().expect("verified");
    let mut pass = Pass { rows: rows.iter().product(), length: length.clone(), from, to: results.clone() };
    if scheduler.assumptions.at_most(length, scheduler.grain(MAX_COUNTED_ROW)) {
        return pass.count_predecessors(scheduler);
    }
    let digit_bits = if scheduler.on_cpu() { CPU_DIGIT_BITS } else { GPU_DIGIT_BITS };
    let key_bits = if keys.dtype == DType::Bool { 1 } else { keys.dtype.bits() };
    for shift in (0..key_bits).step_by(digit_bits as usize) {
        let last = shift + digit_bits >= key_bits;
        pass.to = results
            .iter()
            .map(|&result| if last { result } else { scheduler.temporary(result, None, keys.shape.clone()) })
            .collect();
        Radix::run(scheduler, &pass, shift, digit_bits);
        pass.from = pass.to.clone();
    }
}

impl Pass {
    fn key(&self, emitter: &mut Emitter, b: &mut Builder, row: &Expr, index: &Expr) -> Value {
        let key = emitter.load(b, self.from[0], &(row * &self.length + index));
        ordinal(b, key)
    }

    fn relocate(&self, emitter: &mut Emitter, b: &mut Builder, row: &Expr, index: &Expr, destination: Value) {
        for (&from, &to) in self.from.iter().zip(&self.to) {
            let value = emitter.load(b, from, &(row * &self.length + index));
            emitter.store(b, to, &(row * &self.length + unknown(destination)), value);
        }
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
    tiles: Expr,
    /// `[row, digit, tile]`: how many keys there are, and then how many there are up to there.
    counts: ArrayId,
    ends: ArrayId,
}

impl Radix<'_> {
    fn run(scheduler: &mut Scheduler, pass: &Pass, shift: u32, digit_bits: u32) {
        let (capabilities, index_type) = (scheduler.capabilities, scheduler.index_type);
        let room = capabilities.max_shared_bytes / ((GPU_DIGITS as usize + 3) * size_of::<i32>());
        let size = gpu::group_size(capabilities).min(1 << room.max(1).ilog2());
        let (digits, tiles) = (
            1 << digit_bits,
            pass.length.div_ceil(if scheduler.on_cpu() {
                scheduler.grain(CPU_TILE)
            } else {
                size * KEYS_PER_ITEM
            }),
        );
        let shape = vec![pass.rows.clone(), &tiles * digits];
        let [counts, ends] =
            [(); 2].map(|()| scheduler.temporary(pass.to[0], Some(index_type), shape.clone()));
        let radix = Radix { pass, shift, digits, tiles, counts, ends };
        let kernel = |scheduler: &mut Scheduler, moves| {
            if scheduler.on_cpu() {
                radix.on_cpu(scheduler, moves)
            } else {
                radix.on_gpu(scheduler, moves, size)
            }
        };
        kernel(scheduler, false);
        let sum = Sink::Scan(Combiner::built_in(Op::Add, index_type), vec![false, true]);
        scan::schedule(scheduler, &Nest::reading(&[(sum, vec![(counts, ends)])], shape, vec![false, true]));
        kernel(scheduler, true);
    }

    fn digit(&self, emitter: &mut Emitter, b: &mut Builder, row: &Expr, index: &Expr) -> Value {
        let key = self.pass.key(emitter, b, row, index);
        // The shift is an argument, so that all passes share their code.
        let shift = emitter.index.argument(
            b,
            Argument::Size(i64::from(self.shift).into(), b.type_of(key)),
            b.type_of(key),
        );
        let shifted = b.apply(Op::Shr, &[key, shift]);
        let shifted = b.cast(shifted, b.index_type());
        b.apply_int(Op::And, shifted, self.digits - 1)
    }

    fn counter(&self, row: &Expr, tile: &Expr, digit: Value) -> Expr {
        flatten(
            &[row.clone(), unknown(digit), tile.clone()],
            &[self.pass.rows.clone(), self.digits.into(), self.tiles.clone()],
        )
    }

    /// Where in its row a tile's first key with a digit goes.
    fn start(&self, emitter: &mut Emitter, b: &mut Builder, counter: &Expr) -> Value {
        let operands = [self.ends, self.counts].map(|array| emitter.load(b, array, counter));
        b.apply(Op::Sub, &operands)
    }

    fn on_cpu(&self, scheduler: &mut Scheduler, moves: bool) {
        let tile_length = scheduler.grain(CPU_TILE);
        let work = (self.pass.length.at_most(tile_length) + self.digits) * 32;
        cpu::for_each(scheduler, &[self.pass.rows.clone(), self.tiles.clone()], work, |emitter, b, at| {
            let [row, tile] = &at[..] else { unreachable!("the shape has two axes") };
            let all_digits = (b.int(b.index_type(), 0), b.int(b.index_type(), self.digits), 1);
            let counters = Scratch::new(b, &[all_digits.0], self.digits);
            b.for_each(all_digits, |b, digit| {
                let first = if moves {
                    self.start(emitter, b, &self.counter(row, tile, digit))
                } else {
                    all_digits.0
                };
                counters.store(b, digit, &[first]);
            });
            let [start, end] =
                nth_run(tile, tile_length, &self.pass.length).map(|limit| emitter.index.value(b, &limit));
            b.for_each((start, end, 1), |b, index| {
                let digit = self.digit(emitter, b, row, &unknown(index));
                let count = counters.load(b, digit)[0];
                let next = b.apply_int(Op::Add, count, 1);
                counters.store(b, digit, &[next]);
                if moves {
                    self.pass.relocate(emitter, b, row, &unknown(index), count);
                }
            });
            if !moves {
                b.for_each(all_digits, |b, digit| {
                    let count = counters.load(b, digit)[0];
                    emitter.store(b, self.counts, &self.counter(row, tile, digit), count);
                });
            }
        });
    }

    fn on_gpu(&self, scheduler: &mut Scheduler, moves: bool, size: i64) {
        Team::launch(
            scheduler,
            &[self.pass.rows.clone(), self.tiles.clone()],
            (size, size),
            |emitter, b, team| {
                let [row, tile] = &team.at[..] else { unreachable!("the shape has two axes") };
                let (member, zero) = (unknown(team.member), b.constant(0i32));
                // The counters are `[digit, member]` and one more. Padding spreads a member's share of the scan over the banks.
                let counters = Scratch::new(b, &[zero], (GPU_DIGITS + 1) * size + 1);
                let slot = |emitter: &mut Emitter, b: &mut Builder, counter: Expr| {
                    emitter.index.value(b, &(counter.div_floor(GPU_DIGITS) + &counter))
                };
                let read = |emitter: &mut Emitter, b: &mut Builder, counter| {
                    let slot = slot(emitter, b, counter);
                    counters.load(b, slot)[0]
                };
                let write = |emitter: &mut Emitter, b: &mut Builder, counter, value| {
                    let slot = slot(emitter, b, counter);
                    counters.store(b, slot, &[value]);
                };
                (0..GPU_DIGITS).for_each(|digit| write(emitter, b, &member + digit * size, zero));
                let keys = (0..KEYS_PER_ITEM).map(|step| {
                    let wanted = (tile * size + &member) * KEYS_PER_ITEM + step;
                    let (present, index) = (
                        emitter.index.less(b, &wanted, &self.pass.length),
                        wanted.at_most(&self.pass.length - 1),
                    );
                    let digit = self.digit(emitter, b, row, &index);
                    let (rank, one) =
                        (read(emitter, b, unknown(digit) * size + &member), b.cast(present, DType::I32));
                    let next = b.apply(Op::Add, &[rank, one]);
                    write(emitter, b, unknown(digit) * size + &member, next);
                    (present, index, digit, rank)
                });
                let keys = keys.collect_vec();
                b.barrier();

                let mut prefixes = vec![zero];
                for step in 0..GPU_DIGITS {
                    let count = read(emitter, b, &member * GPU_DIGITS + step);
                    prefixes.push(b.apply(Op::Add, &[prefixes[step as usize], count]));
                }
                let total = vec![prefixes[GPU_DIGITS as usize]];
                let before = team
                    .scan(b, total, &[zero], |b, left, right| vec![b.apply(Op::Add, &[left[0], right[0]])])
                    [0];
                let is_last = b.apply_int(Op::Eq, team.member, size - 1);
                for (step, prefix) in (0..).zip(prefixes) {
                    let (value, own) = (
                        b.apply(Op::Add, &[before, prefix]),
                        if step < GPU_DIGITS { b.constant(true) } else { is_last },
                    );
                    b.when(own, |b| write(emitter, b, &member * GPU_DIGITS + step, value));
                }
                b.barrier();

                // The tile's keys with a digit, up to a member.
                let counted = |emitter: &mut Emitter, b: &mut Builder, digit: Value, member: Expr| {
                    let ends =
                        [member, 0.into()].map(|member| read(emitter, b, unknown(digit) * size + member));
                    let count = b.apply(Op::Sub, &ends);
                    b.cast(count, b.index_type())
                };
                if !moves {
                    let own_digits = (team.member, b.int(b.index_type(), GPU_DIGITS), size as u32);
                    b.for_each(own_digits, |b, digit| {
                        let count = counted(emitter, b, digit, size.into());
                        emitter.store(b, self.counts, &self.counter(row, tile, digit), count);
                    });
                    return;
                }
                for (present, index, digit, rank) in keys {
                    b.when(present, |b| {
                        let (start, rank) = (
                            self.start(emitter, b, &self.counter(row, tile, digit)),
                            b.cast(rank, b.index_type()),
                        );
                        let terms = [counted(emitter, b, digit, member.clone()), rank];
                        let destination =
                            terms.into_iter().fold(start, |sum, term| b.apply(Op::Add, &[sum, term]));
                        self.pass.relocate(emitter, b, row, &index, destination);
                    });
                }
            },
        );
    }
}
