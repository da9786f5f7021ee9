//! Scans a span in a CPU's lanes, in the reproducible order.
//!
//! The totals go up a pyramid. Each level then gives two carries to the entries below it, and hands its own down.

use itertools::Itertools;

use super::{Pass, Spans, store};
use crate::index::flatten;
use crate::kernel::{Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::cpu;
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::common::pyramid::{self, Level, QUAD, in_lanes, load_four, store_four};
use crate::schedule::common::tree;

/// The pyramid and its carries take fewer than this many entries for each element.
const ENTRIES_PER_ELEMENT: i64 = 8;

pub(super) fn span_length(scheduler: &Scheduler, nest: &Nest) -> i64 {
    let room = scheduler.capabilities.max_shared_bytes as i64
        / scheduler.accumulated_bytes(nest)
        / ENTRIES_PER_ELEMENT;
    pyramid::width(scheduler, &nest.domain[nest.domain.len() - 1], cpu::COLUMNS, room)
}

pub(super) fn launch(scheduler: &mut Scheduler, spans: &Spans, pass: Pass) {
    let nest = spans.nest;
    cpu::for_each(scheduler, &spans.shape(pass), spans.work(), |emitter, b, at| {
        b.hints = cpu::STAGED;
        let [start, end] = spans.range(&at).map(|limit| emitter.index.bind(b, &limit));
        let position = |slot| spans.along(&at, &start + unknown(slot));
        let (identities, count) = (emitter.identities(b, nest), emitter.index.bind(b, &(&end - &start)));
        let elements = Level::new(b, &identities, count, spans.length);
        in_lanes(emitter, b, &elements.count, |emitter, b, slot| {
            let values = emitter.point(b, nest, &position(slot));
            elements.entries.store(b, slot, &values);
        });
        if let Pass::Totals(carries) = pass {
            let total = elements.total((emitter, b), nest, &identities);
            return carries.store_total(emitter, b, &at, total);
        }

        let quads = elements.above((emitter, b), nest, &identities);
        let carries = carries_of((emitter, b), nest, &quads, &identities);
        in_lanes(emitter, b, &quads.count, |emitter, b, quad| {
            let carries = carries.iter().map(|carry| carry.load(b, quad)).collect_vec();
            let four = load_four(emitter, b, &elements.entries, quad).concat();
            let within = spans.prefixes(emitter, b, &four);
            let prefixes =
                within.iter().map(|prefix| spans.after(emitter, b, &carries, prefix)).collect_vec();
            store_four(emitter, b, &elements.entries, quad, &prefixes);
        });
        let earlier_spans = spans.carries(emitter, b, pass, &at);
        in_lanes(emitter, b, &elements.count, |emitter, b, slot| {
            let prefix = elements.entries.load(b, slot);
            let values = spans.after(emitter, b, &earlier_spans, &prefix);
            store(emitter, b, nest.accumulated(), &flatten(&position(slot), &nest.domain), values);
        });
    });
}

/// What goes before each entry of a level, innermost first.
fn carries_of(
    (emitter, b): (&mut Emitter, &mut Builder),
    nest: &Nest,
    level: &Level,
    identities: &[Value],
) -> Vec<Scratch> {
    if level.width == 1 {
        return Vec::new();
    }
    let above = level.above((emitter, b), nest, identities);
    let inherited = carries_of((emitter, b), nest, &above, identities);
    let own = (0..2 + inherited.len()).map(|_| Scratch::new(b, identities, level.width)).collect_vec();
    in_lanes(emitter, b, &above.count, |emitter, b, four| {
        let (entries, none) = (load_four(emitter, b, &level.entries, four), identities.to_vec());
        let pair = tree::total(emitter, b, nest, entries[..2].to_vec());
        let neighbours = [&none, &entries[0], &none, &entries[2]].map(Vec::clone);
        store_four(emitter, b, &own[0], four, &neighbours);
        store_four(emitter, b, &own[1], four, &[&none, &none, &pair, &pair].map(Vec::clone));
        for (from, to) in inherited.iter().zip(&own[2..]) {
            let carry = from.load(b, four);
            store_four(emitter, b, to, four, &vec![carry; QUAD as usize]);
        }
    });
    own
}
