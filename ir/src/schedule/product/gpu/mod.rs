//! A group computes a block of results. Chunks of both sides' operands pass through shared memory, and the next chunk
//! is fetched while one is in use.

mod quads;
mod tiles;

use self::quads::Quads;
use self::tiles::Tiles;
use super::{COLUMNS, Contraction, MAX_CHAIN, ROWS};
use crate::graph::CHAIN_TERMS;
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::gpu;
use crate::schedule::common::item::all;
use crate::schedule::common::nest::Nest;
use crate::schedule::map::transpose::is_in_order;
use crate::schedule::{Scheduler, Split, nth_run};
use crate::stage::{Product, ScalarStep};

/// The fewest terms in a part of a product that is split to fill the device.
const MIN_PART: i64 = 256;

/// The longest code, in additions, that follows a work-item's totals. More goes in a kernel of its own.
const MAX_EPILOGUE_COST: i64 = 2000;

#[derive(Clone, Copy, Debug)]
pub(super) enum Blocks {
    Quads(Quads),
    Tiles(Tiles),
}

/// How the work is cut up.
#[derive(Clone, Copy)]
struct Shape {
    /// The rows and the columns of a group's block, and the terms in a chunk.
    sides: [i64; 2],
    chunk: i64,
    group_size: i64,
}

/// What one group is to do.
struct Block<'a> {
    batch: &'a [Expr],
    /// Its number along the rows and along the columns.
    place: [&'a Expr; 2],
    local: Expr,
    terms: [Expr; 2],
    split: &'a Split,
    part: &'a Expr,
}

impl Blocks {
    pub fn new(scheduler: &Scheduler, contraction: &Contraction) -> Option<Blocks> {
        let quads = Quads::new(scheduler, contraction)?;
        Some(Tiles::new(scheduler, contraction).map_or(Blocks::Quads(quads), Blocks::Tiles))
    }

    pub fn schedule(self, scheduler: &mut Scheduler, contraction: Contraction) -> Option<Nest> {
        match self {
            Blocks::Quads(quads) => quads.schedule(scheduler, &contraction),
            Blocks::Tiles(tiles) => tiles.schedule(scheduler, &contraction),
        }
    }
}

impl Shape {
    fn blocks(self, contraction: &Contraction) -> Vec<Expr> {
        let sides = [ROWS, COLUMNS].map(|side| contraction.extent(side).div_ceil(self.sides[side]));
        [&contraction.batch()[..], &sides].concat()
    }

    /// Whether the product is most of a block each way, and has so many of them for each compute unit.
    fn fills(self, scheduler: &Scheduler, contraction: &Contraction, per_unit: i64) -> bool {
        let (assumptions, units) = (scheduler.assumptions, i64::from(scheduler.capabilities.compute_units));
        [ROWS, COLUMNS]
            .iter()
            .all(|&side| assumptions.at_most(self.sides[side] * 3 / 4, contraction.extent(side)))
            && assumptions.at_most(units * per_unit, self.blocks(contraction).iter().product::<Expr>())
    }

    /// How the terms are split, and how many each part has.
    fn split(self, scheduler: &mut Scheduler, contraction: &Contraction) -> (Split, Expr) {
        let (nest, depth) = (&contraction.nest, contraction.depth());
        let groups = 2 * i64::from(scheduler.capabilities.compute_units);
        let to_fill = Expr::from(groups).div_floor(self.blocks(contraction).iter().product::<Expr>());
        let parts = to_fill.at_most(depth.div_floor(scheduler.grain(MIN_PART)));
        let parts = parts.at_least(depth.div_ceil(scheduler.grain(MAX_CHAIN).max(4 * self.chunk)));
        let even = depth.div_ceil(parts).div_ceil(self.chunk) * self.chunk;
        let span = if nest.is_chained() { CHAIN_TERMS.into() } else { even };
        let mut split = scheduler.split(nest, depth.div_ceil(&span), true);
        let epilogue: i64 = nest.epilogue.iter().map(|stage| i64::from(stage.cost)).sum();
        if split.is_whole()
            && epilogue * self.sides[ROWS] * self.sides[COLUMNS] > MAX_EPILOGUE_COST * self.group_size
        {
            split = Split { partials: scheduler.temporaries(nest, &[nest.outputs()]), ..split };
        }
        (split, span)
    }

    /// Launches a group for each block and part. Gives the nest that reduces the parts, if there are several.
    fn launch(
        self,
        scheduler: &mut Scheduler,
        contraction: &Contraction,
        body: impl FnOnce(&mut Emitter, &mut Builder, Block),
    ) -> Option<Nest> {
        let (split, span) = self.split(scheduler, contraction);
        let shape = split.arrange(split.parts.clone(), self.blocks(contraction));
        scheduler.launch(shape.iter().product(), self.group_size, |emitter, b| {
            let [group, local] = gpu::ids(b);
            let at = emitter.index.unflatten(b, &group, &shape);
            let [part, batch @ .., row, column] = &at[..] else { unreachable!("the shape has all three") };
            let span = emitter.index.size(b, &span);
            let terms = nth_run(part, span, contraction.depth()).map(|limit| emitter.index.bind(b, &limit));
            body(emitter, b, Block { batch, place: [row, column], local, terms, split: &split, part });
        });
        contraction.nest.second_pass(&split)
    }
}

impl Block<'_> {
    /// Hands in the totals for some rows and columns, unless the first of those is past the end.
    fn finish(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        contraction: &Contraction,
        results: &[([Expr; 2], &[Value])],
    ) {
        let tests =
            [ROWS, COLUMNS].map(|side| emitter.index.less(b, &results[0].0[side], contraction.extent(side)));
        let in_range = all(b, tests.into());
        b.when(in_range, |b| {
            for (position, totals) in results {
                let kept = [self.batch, position].concat();
                emitter.finish(b, &contraction.nest, self.split, (&kept, self.part), totals);
            }
        });
    }
}

impl Contraction {
    /// The same product, whose sizes show which of them are multiples of a number. Its accesses can then be joined.
    fn with_multiples(&self, factor: i64, scheduler: &Scheduler) -> Contraction {
        let nest = self.nest.clone().with_multiples(factor, scheduler.assumptions);
        let product = Product::find(&nest.stages[0], &nest.domain, &nest.reduced, &scheduler.arrays);
        Contraction { product: product.expect("it was one before"), nest, terms: self.terms }
    }

    /// Whether a side's neighbouring terms are neighbours in memory.
    fn has_terms_in_order(&self, side: usize) -> bool {
        self.product.sides[side]
            .steps
            .iter()
            .flat_map(ScalarStep::indices)
            .any(|it| is_in_order(it, self.terms))
    }
}
