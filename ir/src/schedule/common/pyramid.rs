//! Totals in the [reproducible order](crate::tree), in a CPU's lanes. Terms go to a scratch array, and each level of
//! the pyramid above it holds the totals of the fours below.

use itertools::Itertools;

use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::common::tree;

/// The widest stride that the lanes load and store by shuffles.
pub const QUAD: i64 = 4;

/// Each level costs a few cycles however little it holds, so short rows get a pyramid of this width.
const NARROW: i64 = 64;

/// A power of four, for rows of a length. It is at most `usual`, and at most `room` unless that is under 4.
pub fn width(scheduler: &Scheduler, length: &Expr, usual: i64, room: i64) -> i64 {
    let most = 1 << (scheduler.grain(usual).min(room).max(QUAD).ilog2() & !1);
    if most > NARROW && scheduler.assumptions.at_most(length, NARROW) { NARROW } else { most }
}

/// Some entries in scratch arrays, with room to fill the last four.
pub struct Level {
    pub entries: Scratch,
    pub count: Expr,
    pub width: i64,
}

impl Level {
    pub fn new(b: &mut Builder, like: &[Value], count: Expr, width: i64) -> Level {
        Level { entries: Scratch::new(b, like, width + QUAD), count, width }
    }

    /// The level of the totals of this one's fours.
    pub fn above(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        nest: &Nest,
        identities: &[Value],
    ) -> Level {
        let end = emitter.index.value(b, &self.count);
        (0..QUAD - 1).for_each(|past| self.entries.store_past(b, end, past, identities));
        let count = emitter.index.bind(b, &self.count.div_ceil(QUAD));
        let above = Level::new(b, identities, count, self.width / QUAD);
        in_lanes(emitter, b, &above.count, |emitter, b, four| {
            let terms = load_four(emitter, b, &self.entries, four);
            let total = tree::total(emitter, b, nest, terms);
            above.entries.store(b, four, &total);
        });
        above
    }

    /// The total of the entries, of which there is at least one.
    pub fn total(
        self,
        (emitter, b): (&mut Emitter, &mut Builder),
        nest: &Nest,
        identities: &[Value],
    ) -> Vec<Value> {
        let mut level = self;
        while level.width > QUAD {
            level = level.above((emitter, b), nest, identities);
        }
        let (end, first) = (emitter.index.value(b, &level.count), b.int(b.index_type(), 0));
        (0..QUAD - 1).for_each(|past| level.entries.store_past(b, end, past, identities));
        let terms = (0..QUAD).map(|entry| level.entries.load_past(b, first, entry)).collect();
        tree::total(emitter, b, nest, terms)
    }
}

/// Four consecutive entries.
pub fn load_four(emitter: &mut Emitter, b: &mut Builder, from: &Scratch, four: Value) -> Vec<Vec<Value>> {
    let loads = from.0.iter().map(|&memory| {
        let at = emitter.index.address(b, memory, &(unknown(four) * QUAD));
        b.load_several(at, QUAD as usize)
    });
    let loads = loads.collect_vec();
    (0..QUAD as usize).map(|entry| loads.iter().map(|values| values[entry]).collect()).collect()
}

pub fn store_four(emitter: &mut Emitter, b: &mut Builder, to: &Scratch, four: Value, entries: &[Vec<Value>]) {
    for (array, &memory) in to.0.iter().enumerate() {
        let at = emitter.index.address(b, memory, &(unknown(four) * QUAD));
        b.store(at, &entries.iter().map(|entry| entry[array]).collect_vec());
    }
}

pub fn in_lanes(
    emitter: &mut Emitter,
    b: &mut Builder,
    count: &Expr,
    body: impl FnOnce(&mut Emitter, &mut Builder, Value),
) {
    let range = (b.int(b.index_type(), 0), emitter.index.value(b, count));
    b.for_each_lane(range, |b, lane| body(emitter, b, lane));
}
