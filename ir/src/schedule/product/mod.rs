//! Matrix products, and all reductions of their shape. A block of results stays in registers, so that each operand
//! that is read serves a whole row or column of it.

mod cpu;
mod gpu;

use itertools::Itertools;

use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::nest::Nest;
use crate::stage::{MAX_SHORT_AXIS, Product};

/// With fewer rows, columns or terms, most of a block would be idle. A GPU gains even so, from reading in order.
const MIN_EXTENT: i64 = 8;

/// So does a CPU, if so many rows share the packed columns.
const MANY_ROWS: i64 = 64;

/// The most additions in a chain.
const MAX_CHAIN: i64 = 4096;

const ROWS: usize = 0;
const COLUMNS: usize = 1;

/// [`Contraction::operands`] or [`Contraction::start_reads`].
type Fetch = fn(&Contraction, (&mut Emitter, &mut Builder), &[Expr], usize, (&Expr, &Expr)) -> Vec<Value>;

pub(super) struct ProductSchedule {
    contraction: Contraction,
    blocks: Blocks,
}

#[derive(Clone, Copy, Debug)]
enum Blocks {
    Cpu(cpu::Blocks),
    Gpu(gpu::Blocks),
}

struct Contraction {
    nest: Nest,
    product: Product,
    /// The axis that is reduced.
    terms: usize,
}

impl ProductSchedule {
    pub fn new(scheduler: &Scheduler, nest: &Nest) -> Option<ProductSchedule> {
        let [stage] = &nest.stages[..] else { return None };
        let terms = nest.reduced.iter().positions(|&reduced| reduced).exactly_one().ok()?;
        if nest.is_ordered() && !nest.is_chained() {
            return None;
        }
        let product = Product::find(stage, &nest.domain, &nest.reduced, &scheduler.arrays)?;
        // Emulated arithmetic is too long to write out for a whole block, and so slow that the reads cost little.
        let is_emulated = |dtype| scheduler.capabilities.has_long_arithmetic(dtype);
        let totals = nest.accumulated().map(|array| scheduler.arrays[array].ty.dtype);
        if product.types.iter().flatten().copied().chain(totals).any(is_emulated) {
            return None;
        }
        let reaches =
            |axis: usize, least| scheduler.assumptions.at_most(scheduler.grain(least), &nest.domain[axis]);
        let is_tall = || reaches(product.axes[ROWS], MANY_ROWS);
        let least_side = if scheduler.on_cpu() && !is_tall() { MIN_EXTENT } else { MAX_SHORT_AXIS + 1 };
        if !(product.axes.iter().all(|&axis| reaches(axis, least_side)) && reaches(terms, MIN_EXTENT)) {
            return None;
        }
        let contraction = Contraction { nest: nest.clone(), product, terms };
        let blocks = if scheduler.on_cpu() {
            Blocks::Cpu(cpu::Blocks::new(scheduler, &contraction)?)
        } else {
            Blocks::Gpu(gpu::Blocks::new(scheduler, &contraction)?)
        };
        Some(ProductSchedule { contraction, blocks })
    }

    /// Gives the nest that reduces the partial results, if there are any.
    pub fn schedule(self, scheduler: &mut Scheduler) -> Option<Nest> {
        match scheduler.adopt("a product", self.blocks) {
            Blocks::Cpu(blocks) => blocks.schedule(scheduler, self.contraction),
            Blocks::Gpu(blocks) => blocks.schedule(scheduler, self.contraction),
        }
    }
}

impl Contraction {
    fn extent(&self, side: usize) -> &Expr {
        &self.nest.domain[self.product.axes[side]]
    }

    fn depth(&self) -> &Expr {
        &self.nest.domain[self.terms]
    }

    /// The extents of the axes that count whole products.
    fn batch(&self) -> Vec<Expr> {
        let mut kept = self.nest.kept(&self.nest.domain);
        kept.truncate(kept.len() - 2);
        kept
    }

    /// The bytes in one set of accumulators.
    fn total_bytes(&self, scheduler: &Scheduler) -> Vec<usize> {
        self.nest.accumulated().map(|array| scheduler.arrays[array].ty.dtype.bytes()).collect()
    }

    fn position(&self, batch: &[Expr], side: usize, (along, term): (&Expr, &Expr)) -> Vec<Expr> {
        let mut kept = [batch, &[0.into(), 0.into()]].concat();
        kept[batch.len() + side] = along.clone();
        self.nest.position(&kept, std::slice::from_ref(term))
    }

    /// One side's operands, for a row or column and a term.
    fn operands(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        batch: &[Expr],
        side: usize,
        at: (&Expr, &Expr),
    ) -> Vec<Value> {
        emitter.code_at(b, &self.product.sides[side], &self.position(batch, side, at))
    }

    /// Starts the reads for [`Contraction::operands`], which then shares them. Work that stands between the two hides
    /// their latency, however much arithmetic is fused into the operands.
    fn start_reads(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        batch: &[Expr],
        side: usize,
        at: (&Expr, &Expr),
    ) -> Vec<Value> {
        emitter.code_at(b, &self.product.sides[side].reads_alone(), &self.position(batch, side, at))
    }

    /// Adds a term to a block of totals, which is in row-major order.
    fn add_term(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        totals: &[Value],
        [rows, columns]: [&[Vec<Value>]; 2],
    ) -> Vec<Value> {
        let blocks =
            rows.iter().cartesian_product(columns).zip(totals.chunks(self.nest.accumulated().count()));
        let totals = blocks.flat_map(|((row, column), totals)| {
            let operands = [&row[..], column].concat();
            let values = emitter.code(b, &self.product.inner, &|number| operands[number]);
            emitter.accumulate(b, &self.nest, totals, &values)
        });
        totals.collect()
    }
}
