//! Scans a span in a CPU's lanes, through scratch arrays.
//!
//! A lane scans a quad of four elements, and then a block of four quads' totals. Only the blocks' totals are scanned one
//! by one.

use itertools::Itertools;

use super::{Pass, Spans, store};
use crate::index::{Expr, flatten};
use crate::kernel::{Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::cpu;
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::common::pyramid::{QUAD, in_lanes, load_four, store_four};

const BLOCK: i64 = QUAD * QUAD;

/// The longest span whose scratch arrays fit. Together they hold fewer than two of each element and a block.
pub(super) fn span_length(scheduler: &Scheduler, nest: &Nest) -> i64 {
    let room = scheduler.capabilities.max_shared_bytes as i64 / scheduler.accumulated_bytes(nest) / 2 - BLOCK;
    (scheduler.grain(cpu::COLUMNS).min(room) / BLOCK).max(1) * BLOCK
}

pub(super) fn launch(scheduler: &mut Scheduler, spans: &Spans, pass: Pass) {
    cpu::for_each(scheduler, &spans.shape(pass), spans.work(), |emitter, b, at| {
        b.hints = cpu::STAGED;
        let span = Span::new(emitter, b, spans, &at);
        span.compute_elements(emitter, b);
        span.sum_quads(emitter, b);
        span.scan_quad_totals(emitter, b, pass);
        let total = span.scan_block_totals(emitter, b, pass);
        match pass {
            Pass::Totals(carries) => carries.store_total(emitter, b, &at, total),
            Pass::Prefixes(_) => {
                span.scan_quads(emitter, b);
                span.store_prefixes(emitter, b, pass);
            }
        }
    });
}

struct Span<'a> {
    spans: &'a Spans<'a>,
    at: &'a [Expr],
    start: Expr,
    count: Expr,
    identities: Vec<Value>,
    /// The elements, and identities up to a whole block. In the end, their prefixes within the span.
    elements: Scratch,
    /// Each quad's total, and then the total of the earlier quads of its block.
    quads: Scratch,
    /// Each block's total.
    blocks: Scratch,
    /// For each quad, the total of the blocks before its own.
    earlier_blocks: Scratch,
}

impl<'a> Span<'a> {
    fn new(emitter: &mut Emitter, b: &mut Builder, spans: &'a Spans, at: &'a [Expr]) -> Span<'a> {
        let [start, end] = spans.range(at).map(|limit| emitter.index.bind(b, &limit));
        let identities = emitter.identities(b, spans.nest);
        Span {
            spans,
            at,
            count: emitter.index.bind(b, &(end - &start)),
            start,
            elements: Scratch::new(b, &identities, spans.length + BLOCK),
            quads: Scratch::new(b, &identities, spans.length / QUAD),
            blocks: Scratch::new(b, &identities, spans.length / BLOCK),
            earlier_blocks: Scratch::new(b, &identities, spans.length / QUAD),
            identities,
        }
    }

    fn position(&self, slot: Value) -> Vec<Expr> {
        self.spans.along(self.at, &self.start + unknown(slot))
    }

    fn block_count(&self) -> Expr {
        self.count.div_ceil(BLOCK)
    }

    fn compute_elements(&self, emitter: &mut Emitter, b: &mut Builder) {
        in_lanes(emitter, b, &BLOCK.into(), |emitter, b, lane| {
            let past = emitter.index.value(b, &(&self.count + unknown(lane)));
            self.elements.store(b, past, &self.identities);
        });
        in_lanes(emitter, b, &self.count, |emitter, b, slot| {
            let values = emitter.point(b, self.spans.nest, &self.position(slot));
            self.elements.store(b, slot, &values);
        });
    }

    fn sum_quads(&self, emitter: &mut Emitter, b: &mut Builder) {
        in_lanes(emitter, b, &(self.block_count() * QUAD), |emitter, b, quad| {
            let prefixes = self.scan_four(emitter, b, &self.elements, quad);
            self.quads.store(b, quad, &prefixes[3]);
        });
    }

    fn scan_quad_totals(&self, emitter: &mut Emitter, b: &mut Builder, pass: Pass) {
        in_lanes(emitter, b, &self.block_count(), |emitter, b, block| {
            let mut prefixes = self.scan_four(emitter, b, &self.quads, block);
            self.blocks.store(b, block, &prefixes[3]);
            if let Pass::Prefixes(_) = pass {
                prefixes.rotate_right(1);
                prefixes[0].clone_from(&self.identities);
                store_four(emitter, b, &self.quads, block, &prefixes);
            }
        });
    }

    /// Gives the span's total.
    fn scan_block_totals(&self, emitter: &mut Emitter, b: &mut Builder, pass: Pass) -> Vec<Value> {
        let [zero, blocks] = [0.into(), self.block_count()].map(|limit| emitter.index.value(b, &limit));
        b.repeat((zero, blocks, 1), &self.identities, |b, block, earlier| {
            if let Pass::Prefixes(_) = pass {
                store_four(emitter, b, &self.earlier_blocks, block, &vec![earlier.to_vec(); QUAD as usize]);
            }
            let total = self.blocks.load(b, block);
            emitter.combine(b, self.spans.nest, earlier, &total)
        })
    }

    fn scan_quads(&self, emitter: &mut Emitter, b: &mut Builder) {
        in_lanes(emitter, b, &(self.block_count() * QUAD), |emitter, b, quad| {
            let carries = vec![self.quads.load(b, quad), self.earlier_blocks.load(b, quad)];
            let carries = self.spans.merged(emitter, b, carries);
            let within = self.scan_four(emitter, b, &self.elements, quad);
            let prefixes =
                within.iter().map(|prefix| self.spans.after(emitter, b, &carries, prefix)).collect_vec();
            store_four(emitter, b, &self.elements, quad, &prefixes);
        });
    }

    fn store_prefixes(&self, emitter: &mut Emitter, b: &mut Builder, pass: Pass) {
        let (nest, carries) = (self.spans.nest, self.spans.carries(emitter, b, pass, self.at));
        in_lanes(emitter, b, &self.count, |emitter, b, slot| {
            let prefix = self.elements.load(b, slot);
            let values = self.spans.after(emitter, b, &carries, &prefix);
            store(emitter, b, nest.accumulated(), &flatten(&self.position(slot), &nest.domain), values);
        });
    }

    /// The prefixes of four consecutive entries.
    fn scan_four(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        from: &Scratch,
        four: Value,
    ) -> Vec<Vec<Value>> {
        let entries = load_four(emitter, b, from, four);
        self.spans.prefixes(emitter, b, &entries.concat())
    }
}
