//! What a scan's spans pass on to the later ones.
//!
//! The spans' totals are scanned in place, in blocks of `radix`. The last of each block is then its total, and those are
//! scanned in turn. That is a Fenwick tree: with a radix of 10, span 234 goes on from the entries for the spans 230
//! to 233, 200 to 229 and 0 to 199, each of which stands at the last of its spans. In the reproducible order a block
//! is itself such a tree, with a radix of 2.

use itertools::Itertools;

use super::{Spans, is_cheap, store};
use crate::index::{Expr, flatten};
use crate::kernel::{Builder, Value};
use crate::legalise::FloatFlaws;
use crate::program::Argument;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::team::choose;
use crate::schedule::common::tree::Counted;
use crate::schedule::{Scheduler, nth_run};
use crate::stage::ArrayId;

/// A block is one chain of additions. A GPU's is shorter, since the whole device waits for it.
const CPU_RADIX: i64 = 128;
const GPU_RADIX: i64 = 32;

/// The loads that a GPU's work-item has under way at once.
const GPU_BATCH: i64 = 8;

pub(super) struct Carries {
    /// One for each array that is scanned.
    pub arrays: Vec<ArrayId>,
    /// The domain, with an entry for each span but the last.
    pub shape: Vec<Expr>,
    radix: i64,
    /// For each level, innermost first, the spans that one of its entries adds.
    strides: Vec<i64>,
    /// The radix and the strides of the levels that are read.
    read_radix: i64,
    read_strides: Vec<i64>,
}

impl Carries {
    pub fn new(scheduler: &mut Scheduler, spans: &Spans) -> Carries {
        let count = (spans.extent() - 1).div_floor(spans.length);
        let radix = scheduler.grain(if scheduler.on_cpu() { CPU_RADIX } else { GPU_RADIX });
        let read_radix = if spans.nest.is_ordered() { 2 } else { radix };
        let [strides, read_strides] = [radix, read_radix].map(|radix| {
            let powers = std::iter::successors(Some(1), |stride| Some(stride * radix));
            powers.take_while(|&stride| scheduler.assumptions.at_most(stride, &count)).collect()
        });
        let shape = spans.along(&spans.nest.domain, count);
        Carries {
            arrays: scheduler.temporaries(spans.nest, &shape),
            shape,
            radix,
            strides,
            read_radix,
            read_strides,
        }
    }

    pub fn store_total(&self, emitter: &mut Emitter, b: &mut Builder, span: &[Expr], total: Vec<Value>) {
        store(emitter, b, self.arrays.iter().copied(), &flatten(span, &self.shape), total);
    }

    /// Makes the tree of the totals, with a launch for each level.
    pub fn scan(&self, scheduler: &mut Scheduler, spans: &Spans) {
        // Each entry takes an addition for every level of the tree, and a mended addition is long.
        let is_mended = spans.nest.is_ordered() && scheduler.capabilities.flaws != FloatFlaws::default();
        let is_batched = !scheduler.on_cpu() && is_cheap(spans.nest) && !is_mended;
        let batch = if is_batched { GPU_BATCH.min(self.radix) } else { 1 };
        for &stride in &self.strides {
            let entries = self.shape[spans.axis].div_floor(stride);
            let blocks = spans.along(&self.shape, entries.div_ceil(self.radix));
            let work = entries.at_most(self.radix) * 16;
            scheduler.parallel(&blocks, work, |emitter, b, at| {
                // As an argument, it lets the levels share one kernel.
                let argument = Argument::Size(stride.into(), b.index_type());
                let stride = unknown(emitter.index.argument(b, argument, b.index_type()));
                self.scan_block((emitter, b), spans, &at, (&entries, &stride), batch);
            });
        }
    }

    fn scan_block(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        spans: &Spans,
        at: &[Expr],
        (entries, stride): (&Expr, &Expr),
        batch: i64,
    ) {
        let entries = emitter.index.size(b, entries);
        let [start, end] =
            nth_run(&at[spans.axis], self.radix, &entries).map(|limit| emitter.index.value(b, &limit));
        let initial = spans.loop_state(emitter, b, self.radix);
        b.repeat((start, end, batch as u32), &initial, |b, first, state| {
            let mut loaded = Vec::new();
            for entry in (0..batch).map(|step| unknown(first) + step) {
                let is_there = emitter.index.less(b, &entry, &unknown(end));
                let number = emitter.index.bind(b, &(&entry + 1).at_most(unknown(end)));
                let offset = flatten(&spans.along(at, number * stride - 1), &self.shape);
                let places =
                    self.arrays.iter().map(|&array| emitter.exact_address(b, array, &offset)).collect_vec();
                let values = places.iter().map(|&at| b.load(at)).collect_vec();
                let element = (emitter.index.value(b, &entry), values);
                loaded.push((if batch == 1 { b.constant(true) } else { is_there }, places, element));
            }
            loaded.into_iter().fold(state.to_vec(), |state, (is_there, places, element)| {
                let Counted { total, subtree, levels } = spans.advance((emitter, b), &state, element);
                b.when(is_there, |b| {
                    places.iter().zip(&subtree).for_each(|(&at, &value)| b.store(at, &[value]))
                });
                [total, levels].concat()
            })
        });
    }

    /// The carry of each level for a span, innermost first. It is the identity at the start of a block.
    pub fn load(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        spans: &Spans,
        span: &[Expr],
    ) -> Vec<Vec<Value>> {
        let identities = emitter.identities(b, spans.nest);
        let number = emitter.index.bind(b, &span[spans.axis]);
        let levels = self.read_strides.iter().map(|&stride| {
            let earlier = emitter.index.bind(b, &number.div_floor(stride));
            let is_later = emitter.index.less(b, &0.into(), &earlier.modulo(self.read_radix));
            let offset = flatten(&spans.along(span, (earlier * stride - 1).at_least(0)), &self.shape);
            let entry = self.arrays.iter().map(|&array| emitter.load(b, array, &offset)).collect_vec();
            choose(b, is_later, &entry, &identities)
        });
        levels.collect()
    }
}
