//! A group sorts its tile by the digit in shared memory, half a digit at a time, so that it writes each digit's
//! elements to memory side by side (Satish, Harris and Garland, 2009).

use itertools::Itertools;

use super::{DIGIT_BITS, Radix};
use crate::index::Expr;
use crate::kernel::{Address, AtomicOp, Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::gpu;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::team::Team;
use crate::{DType, Op};

const DIGITS: i64 = 1 << DIGIT_BITS;

/// These two are odd, so that work-items that each take so many consecutive words use different banks.
const KEYS_PER_ITEM: i64 = 15;
/// Each word holds two of a work-item's 16 counters, and the last is padding.
const COUNTER_WORDS: i64 = 9;

/// A word of the tile is a key's digit, above its place in the tile.
const PLACE_BITS: i64 = 16;

/// The elements in a tile.
pub(super) fn tile(scheduler: &Scheduler, rows: &Expr, length: &Expr) -> i64 {
    let spare = scheduler
        .capabilities
        .max_shared_bytes
        .saturating_sub(DIGITS as usize * scheduler.index_type.bytes());
    let room = spare / ((KEYS_PER_ITEM + COUNTER_WORDS + 4) as usize * size_of::<u32>());
    let size = gpu::group_size(scheduler.capabilities).min(1 << room.max(1).ilog2());
    let smaller = (gpu::WARP.ilog2()..size.ilog2()).map(|power| 1 << power);
    let mut smaller = smaller.filter(|&team| team == gpu::WARP || gpu::fits_teams(scheduler, rows));
    KEYS_PER_ITEM
        * smaller.find(|team| scheduler.assumptions.at_most(length, team * KEYS_PER_ITEM)).unwrap_or(size)
}

impl Radix<'_> {
    fn launch(&self, scheduler: &mut Scheduler, body: impl FnOnce(&mut Emitter, &mut Builder, &Team)) {
        let size = self.tile / KEYS_PER_ITEM;
        Team::launch(scheduler, &self.shape(), (size, size), body);
    }

    /// Members take turns at the tile's places. Gives each place, and whether it has an element.
    fn places(&self, emitter: &mut Emitter, b: &mut Builder, team: &Team) -> Vec<(Expr, Value)> {
        let places = (0..KEYS_PER_ITEM).map(|turn| unknown(team.member) + turn * team.members);
        places
            .map(|place| {
                (place.clone(), emitter.index.less(b, &(&team.at[1] * self.tile + place), &self.pass.length))
            })
            .collect()
    }

    fn digit_at(&self, emitter: &mut Emitter, b: &mut Builder, team: &Team, place: &Expr) -> Value {
        let index = (&team.at[1] * self.tile + place).at_most(&self.pass.length - 1);
        self.digit(emitter, b, &team.at[0], &index, DType::U32)
    }

    pub(super) fn count_on_gpu(&self, scheduler: &mut Scheduler) {
        self.launch(scheduler, |emitter, b, team| {
            let (counters, zero, one) =
                (b.shared(DType::I32, DIGITS as u32), b.constant(0i32), b.constant(1i32));
            let own_digits = (team.member, b.int(b.index_type(), DIGITS), team.members as u32);
            b.for_each(own_digits, |b, digit| b.store(Address::new(counters, digit), &[zero]));
            let places = self.places(emitter, b, team);
            let digits = places.iter().map(|(place, _)| self.digit_at(emitter, b, team, place)).collect_vec();
            b.barrier();
            for ((_, present), digit) in places.into_iter().zip(digits) {
                let at = Address::new(counters, b.cast(digit, b.index_type()));
                b.when(present, |b| _ = b.atomic(AtomicOp::Add, at, one));
            }
            b.barrier();
            b.for_each(own_digits, |b, digit| {
                let count = b.load(Address::new(counters, digit));
                let count = b.cast(count, b.index_type());
                emitter.store(
                    b,
                    self.counts,
                    &self.counter(&team.at[0], &team.at[1], &unknown(digit)),
                    count,
                );
            });
        });
    }

    /// With `counted` false, each row is one tile.
    pub(super) fn move_on_gpu(&self, scheduler: &mut Scheduler, counted: bool) {
        self.launch(scheduler, |emitter, b, team| {
            let words = Scratch::of(b, &[DType::U32], self.tile);
            let places = self.places(emitter, b, team);
            for (turn, (place, present)) in (0..).zip(&places) {
                // A place past the end has the last digit, so it stays past the end.
                let (digit, last) = (self.digit_at(emitter, b, team, place), b.int(DType::U32, DIGITS - 1));
                let digit = b.select(*present, digit, last);
                let parts =
                    [b.apply_int(Op::Shl, digit, PLACE_BITS), emitter.index.polynomial(b, place, DType::U32)];
                let word = b.apply(Op::Or, &parts);
                words.store_past(b, team.member, turn * team.members, &[word]);
            }
            let shifts = counted.then(|| self.shifts(emitter, b, team));
            let counters = Scratch::of(b, &[DType::U32], COUNTER_WORDS * team.members);
            for half in [0, 4] {
                b.barrier();
                sort_tile(b, team, [&words, &counters], PLACE_BITS + half);
            }
            b.barrier();
            let moves = (0..).zip(places).map(|(turn, (place, present))| {
                let word = words.load_past(b, team.member, turn * team.members)[0];
                let [digit, from] =
                    [(Op::Shr, PLACE_BITS), (Op::And, (1 << PLACE_BITS) - 1)].map(|(op, constant)| {
                        let field = b.apply_int(op, word, constant);
                        b.cast(field, b.index_type())
                    });
                let place = emitter.index.value(b, &place);
                let shift = shifts.as_ref().map(|shifts| shifts.load(b, digit)[0]);
                let to = shift.map_or(place, |shift| b.apply(Op::Add, &[place, shift]));
                let from = (&team.at[1] * self.tile + unknown(from)).at_most(&self.pass.length - 1);
                (present, self.pass.elements(emitter, b, &team.at[0], &from), to)
            });
            for (present, values, to) in moves.collect_vec() {
                b.when(present, |b| self.pass.put(emitter, b, &team.at[0], to, &values));
            }
        });
    }

    /// For each digit, how far its elements are from their places in the sorted tile to those in the row.
    fn shifts(&self, emitter: &mut Emitter, b: &mut Builder, team: &Team) -> Scratch {
        let (each, zero) = (DIGITS / team.members, b.int(b.index_type(), 0));
        let shifts = Scratch::new(b, &[zero], DIGITS);
        let own = [0, 1].map(|next| emitter.index.value(b, &((unknown(team.member) + next) * each)));
        let counter = |digit| self.counter(&team.at[0], &team.at[1], &unknown(digit));
        let add_count = |emitter: &mut Emitter, b: &mut Builder, digit, total: Value| {
            let count = emitter.load(b, self.counts, &counter(digit));
            vec![b.apply(Op::Add, &[total, count])]
        };
        let total =
            b.repeat((own[0], own[1], 1), &[zero], |b, digit, total| add_count(emitter, b, digit, total[0]));
        let [before, _] = team.scan(b, total, &[zero], add);
        b.repeat((own[0], own[1], 1), &before, |b, digit, place| {
            let start = self.start(emitter, b, &counter(digit));
            let shift = b.apply(Op::Sub, &[start, place[0]]);
            shifts.store(b, digit, &[shift]);
            add_count(emitter, b, digit, place[0])
        });
        shifts
    }
}

fn add(b: &mut Builder, left: &[Value], right: &[Value]) -> Vec<Value> {
    vec![b.apply(Op::Add, &[left[0], right[0]])]
}

/// Sorts the words stably by the four bits from `shift`. Each member counts a stretch of them in counters of its own,
/// which are `[value, member]`, so a scan of all the counters gives every word its place.
fn sort_tile(b: &mut Builder, team: &Team, [words, counters]: [&Scratch; 2], shift: i64) {
    let [zero, one] = [0, 1].map(|value| b.int(DType::U32, value));
    (0..COUNTER_WORDS).for_each(|row| counters.store_past(b, team.member, row * team.members, &[zero]));
    let stretch = b.apply_int(Op::Mul, team.member, KEYS_PER_ITEM);
    let keys = (0..KEYS_PER_ITEM).map(|step| {
        let word = words.load_past(b, stretch, step)[0];
        // The top bit of the value picks the half of the counter's word.
        let [row, half] = [(shift, 7), (shift - 1, 16)].map(|(shift, mask)| {
            let lowered = b.apply_int(Op::Shr, word, shift);
            b.apply_int(Op::And, lowered, mask)
        });
        let row = b.cast(row, b.index_type());
        let row = b.apply_int(Op::Mul, row, team.members);
        let slot = b.apply(Op::Add, &[row, team.member]);
        let (earlier, step) = (counters.load(b, slot), b.apply(Op::Shl, &[one, half]));
        let counted = add(b, &earlier, &[step]);
        counters.store(b, slot, &counted);
        (word, slot, half, earlier)
    });
    let keys = keys.collect_vec();
    b.barrier();

    let (share, mut prefixes) = (b.apply_int(Op::Mul, team.member, COUNTER_WORDS), vec![vec![zero]]);
    for step in 0..COUNTER_WORDS {
        let count = counters.load_past(b, share, step);
        prefixes.push(add(b, &prefixes[step as usize], &count));
    }
    let [before, total] = team.scan(b, prefixes.pop().expect("there are several"), &[zero], add);
    // All that the low halves count comes before the high halves.
    let lows = b.apply_int(Op::Shl, total[0], 16);
    let before = add(b, &before, &[lows]);
    for (step, prefix) in (0..).zip(prefixes) {
        let place = add(b, &before, &prefix);
        counters.store_past(b, share, step, &place);
    }
    b.barrier();

    for (word, slot, half, earlier) in keys {
        let first = counters.load(b, slot);
        let both = add(b, &first, &earlier)[0];
        let lowered = b.apply(Op::Shr, &[both, half]);
        let place = b.apply_int(Op::And, lowered, 0xffff);
        let place = b.cast(place, b.index_type());
        words.store(b, place, &[word]);
    }
}
