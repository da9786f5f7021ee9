//! A task takes a tile's digits in lanes, and then counts or moves its keys one by one.

use super::{DIGITS, Radix};
use crate::Op;
use crate::schedule::emit::Scratch;
use crate::schedule::indexing::unknown;
use crate::schedule::{Scheduler, cpu, nth_run};

pub(super) const TILE: i64 = 1 << 16;

impl Radix<'_> {
    pub(super) fn on_cpu(&self, scheduler: &mut Scheduler, moves: bool) {
        let (work, run) =
            ((self.pass.length.at_most(self.tile) + DIGITS) * 32, scheduler.grain(cpu::COLUMNS));
        cpu::for_each(scheduler, &self.shape(), work, |emitter, b, at| {
            let [row, tile] = &at[..] else { unreachable!("the shape has two axes") };
            let all_digits = (b.int(b.index_type(), 0), b.int(b.index_type(), DIGITS), 1);
            let counters = Scratch::new(b, &[all_digits.0], DIGITS);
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
                (range, run),
                |emitter, b, index| vec![self.digit(emitter, b, row, &unknown(index), b.index_type())],
                |emitter, b, index, digit| {
                    let count = counters.load(b, digit[0])[0];
                    let next = b.apply_int(Op::Add, count, 1);
                    counters.store(b, digit[0], &[next]);
                    if moves {
                        self.pass.relocate(emitter, b, row, &index, count);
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
