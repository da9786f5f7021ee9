//! A task computes a block of results, a chunk of terms at a time. It packs the chunk's right operands into panels,
//! which each strip of rows then runs through with its totals in registers (Goto and van de Geijn, 2008).

mod sides;
mod task;

use itertools::Itertools;

use self::sides::Left;
use self::task::Task;
use super::{COLUMNS, Contraction, MAX_CHAIN, ROWS};
use crate::graph::CHAIN_TERMS;
use crate::index::Expr;
use crate::schedule::common::cpu;
use crate::schedule::common::nest::Nest;
use crate::schedule::{Scheduler, nth_run};

/// The rows whose totals are in registers, and the same beside three vectors where there are only 16 of those.
const STRIP: i64 = 6;
const SHORT_STRIP: i64 = 4;
const MAX_STRIPS: i64 = 43;
const MAX_CHUNK: i64 = 256;

/// A block is this many bytes wide whatever the vectors are, so that a strip's left operands are used often enough.
const BLOCK_BYTES: i64 = 256;

/// The bytes along the rows of a transposed left side that are packed at once: whole vectors, and whole strips.
const TURNED_BYTES: i64 = 192;

/// Each block in a row of them packs the left operands again. Past this many, they are stored once.
const MAX_PACKINGS: i64 = 6;

/// A task is worth sharing out at this many multiplications, which take about 5 µs with AVX-512.
const TASK_TERMS: i64 = 1 << 18;

/// A product of fewer blocks has its terms split to make this many, whatever the threads, if parts stay so long.
const ENOUGH_BLOCKS: i64 = 64;
const MIN_PART: i64 = 2048;

#[derive(Clone, Copy, Debug)]
pub(super) struct Blocks {
    /// A strip's totals are `strip` rows of `vectors` vectors, each of `lanes` columns.
    strip: i64,
    vectors: i64,
    lanes: i64,
    /// The panels side by side in a block, and the most rows in one.
    panels: i64,
    max_rows: i64,
    /// The terms in a chunk.
    chunk: i64,
    left: Left,
    /// The rows whose left operands are packed at once.
    band: i64,
    stores_left: bool,
}

impl Blocks {
    pub fn new(scheduler: &Scheduler, contraction: &Contraction) -> Option<Blocks> {
        let (capabilities, assumptions) = (scheduler.capabilities, scheduler.assumptions);
        let sizes =
            |side: usize| contraction.product.types[side].iter().map(|it| it.bytes() as i64).collect_vec();
        let totals = contraction.total_bytes(scheduler).into_iter().map(|bytes| bytes as i64).collect_vec();
        let (right, breadth) = (sizes(COLUMNS), contraction.extent(COLUMNS));
        let widest = *totals.iter().chain(&right).max()?;
        let lanes = (i64::from(capabilities.vector_bytes) / widest).max(1);
        let fits =
            |vectors| vectors * (STRIP + right.len() as i64) + 2 <= capabilities.vector_registers.into();
        let covering = (1..4).find(|vectors| assumptions.at_most(breadth, vectors * lanes));
        let vectors = covering.unwrap_or(if fits(4) { 4 } else { 2 });
        let strip = if vectors <= 2 || fits(vectors) { STRIP } else { SHORT_STRIP } / totals.len() as i64;
        let panels = if covering.is_some() {
            1
        } else {
            (scheduler.grain(BLOCK_BYTES / widest) / (vectors * lanes)).max(1)
        };
        let width = panels * vectors * lanes;

        let left = contraction.left(|| assumptions.at_most(breadth, BLOCK_BYTES / widest / 2));
        let stores_left = left != Left::InPlace && !assumptions.at_most(breadth, MAX_PACKINGS * width);
        let left = if stores_left { Left::InPlace } else { left };
        let left_bytes: i64 = if left == Left::InPlace { 0 } else { sizes(ROWS).iter().sum() };
        let strips = if left == Left::ByTerms { TURNED_BYTES / STRIP / left_bytes.max(4) } else { 1 };
        let band = scheduler.grain(strips).min(strips).max(1) * strip;

        let room = capabilities.max_shared_bytes as i64 / 2;
        let max_rows =
            scheduler.grain(MAX_STRIPS).min(room / (totals.iter().sum::<i64>() * width) / strip) * strip;
        let longest = room / (right.iter().sum::<i64>() * width + left_bytes * band).max(1);
        // A strip of a transposed band takes a cache line for each term.
        let chunk = scheduler
            .grain(if left == Left::ByTerms { MAX_CHUNK / 2 } else { MAX_CHUNK })
            .min(longest - longest % lanes.min(16));
        let blocks = Blocks { strip, vectors, lanes, panels, max_rows, chunk, left, band, stores_left };
        (max_rows > 0 && chunk > 0).then_some(blocks)
    }

    fn panel_width(self) -> i64 {
        self.vectors * self.lanes
    }

    fn width(self) -> i64 {
        self.panels * self.panel_width()
    }

    /// The terms in each part, given the blocks that cover a row of the results of all the products.
    fn span(self, scheduler: &Scheduler, contraction: &Contraction, across: &Expr) -> Expr {
        if contraction.nest.is_chained() {
            return CHAIN_TERMS.into();
        }
        let (depth, blocks) =
            (contraction.depth(), contraction.extent(ROWS).div_ceil(self.max_rows) * across);
        let parts =
            Expr::from(ENOUGH_BLOCKS).div_floor(blocks).at_most(depth.div_floor(scheduler.grain(MIN_PART)));
        depth.div_ceil(parts.at_least(depth.div_ceil(self.chunk * MAX_CHAIN))).div_ceil(self.chunk)
            * self.chunk
    }

    /// The rows in each block, given the tasks for one row of results. They change no total, so they suit the threads.
    fn rows(self, scheduler: &Scheduler, contraction: &Contraction, across: &Expr, span: &Expr) -> Expr {
        let (height, threads) = (contraction.extent(ROWS), i64::from(scheduler.capabilities.compute_units));
        let terms_per_row =
            span.at_most(contraction.depth()) * contraction.extent(COLUMNS).at_most(self.width());
        let least = Expr::from(scheduler.grain(TASK_TERMS)).div_ceil(terms_per_row).at_least(2 * self.strip);
        let shared_out = Expr::from(2 * threads - 1).div_ceil(across).at_most(height.div_floor(least));
        let blocks = shared_out.at_least(height.div_ceil(self.max_rows));
        height.div_ceil(blocks).div_ceil(self.strip) * self.strip
    }

    pub fn schedule(self, scheduler: &mut Scheduler, mut contraction: Contraction) -> Option<Nest> {
        if self.stores_left {
            contraction.store_side(scheduler, ROWS);
        }
        if contraction.reads_right_across() {
            contraction.store_side(scheduler, COLUMNS);
        }
        let (height, breadth, depth) =
            (contraction.extent(ROWS), contraction.extent(COLUMNS), contraction.depth());
        let across = contraction.batch().iter().product::<Expr>() * breadth.div_ceil(self.width());
        let span = self.span(scheduler, &contraction, &across);
        let split = scheduler.split(&contraction.nest, depth.div_ceil(&span), true);
        let span = if split.is_whole() { depth.clone() } else { span };
        let rows = self.rows(scheduler, &contraction, &(across * &split.parts), &span);

        let blocks = vec![height.div_ceil(&rows), breadth.div_ceil(self.width())];
        let shape = split.arrange(split.parts.clone(), [contraction.batch(), blocks].concat());
        let work = &rows * &span * breadth.at_most(self.width()) * (cpu::TASK_WORK / TASK_TERMS);
        cpu::for_each(scheduler, &shape, work, |emitter, b, at| {
            let [part, batch @ .., row, column] = &at[..] else { unreachable!("the shape has all three") };
            let [rows, span] = [&rows, &span].map(|size| emitter.index.size(b, size));
            let ranges = [nth_run(row, rows, height), nth_run(column, self.width(), breadth)];
            let mut task = Task::new((emitter, b), self, &contraction, batch, ranges);
            b.hints = cpu::TILED;
            task.add_terms(b, nth_run(part, span, depth));
            b.hints = cpu::STREWN;
            task.write_block(b, &split, part);
        });
        contraction.nest.second_pass(&split)
    }
}
