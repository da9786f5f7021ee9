//! A task takes a tile's digits in lanes, and then counts or moves its keys one by one.

use super::{DIGIT_BITS, Radix};
use crate::Op;
use crate::index::Expr;
use crate::kernel::Builder;
use crate::schedule::common::cpu;
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::indexing::unknown;
use crate::schedule::{Scheduler, nth_run};

/// A wider digit saves a pass in four, but its counters pay only in a long row.
const WIDE_DIGIT_BITS: u32 = 11;
const LONG_ROW: i64 = 1 << 19;

pub(super) fn digit_bits(scheduler: &Scheduler, key_bits: u32, length: &Expr) -> u32 {
    let wide = key_bits >= 32 && scheduler.assumptions.at_most(scheduler.grain(LONG_ROW), length);
    if wide { WIDE_DIGIT_BITS } else { DIGIT_BITS }
}

/// The elements in a tile: enough that its share of each digit fills several cache lines.
pub(super) fn tile(scheduler: &Scheduler, digits: i64) -> i64 {
    scheduler.grain((digits * 64).max(1 << 16))
}

impl Radix<'_> {
    /// Each digit is a stream of stores, and there are more of those than a processor follows.
    fn fetch_next_lines(&self, emitter: &mut Emitter, b: &mut Builder, written: Expr) {
        for &array in &self.pass.to {
            let line = cpu::CACHE_LINE / emitter.dtype(array).bytes();
            emitter.prefetch(b, array, &(&written + line as i64), true);
        }
    }

    pub(super) fn on_cpu(&self, scheduler: &mut Scheduler, moves: bool) {
        let (work, run) =
            ((self.pass.length.at_most(self.tile) + self.digits) * 32, scheduler.grain(cpu::COLUMNS));
        cpu::for_each(scheduler, &self.shape(), work, |emitter, b, at| {
            let [row, tile] = &at[..] else { unreachable!("the shape has two axes") };
            let all_digits = (b.int(b.index_type(), 0), b.int(b.index_type(), self.digits), 1);
            let counters = Scratch::new(b, &[all_digits.0], self.digits);
            b.for_each(all_digits, |b, digit| {
                let first = if moves {
                    self.start(emitter, b, &self.counter(row, tile, &unknown(digit)))
                } else {
                    all_digits.0
                };
                counters.store(b, digit, &[first]);
            });
            let range =
                nth_run(tile, self.tile, &self.pass.length).map(|limit| emitter.index.value(b, &limit));
            cpu::prepared(
                (emitter, b),
                (range, run, cpu::Order::Rising),
                |emitter, b, index| vec![self.digit(emitter, b, row, &unknown(index), b.index_type())],
                |emitter, b, index, digit| {
                    let count = counters.load(b, digit[0])[0];
                    let next = b.apply_int(Op::Add, count, 1);
                    counters.store(b, digit[0], &[next]);
                    if moves {
                        self.pass.relocate(emitter, b, row, &index, count);
                        self.fetch_next_lines(emitter, b, row * &self.pass.length + unknown(count));
                    }
                },
            );
            if !moves {
                b.for_each(all_digits, |b, digit| {
                    let count = counters.load(b, digit)[0];
                    emitter.store(b, self.counts, &self.counter(row, tile, &unknown(digit)), count);
                });
            }
        });
    }
}
