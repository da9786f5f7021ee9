//! Sums of products on a device's matrix units. Each subgroup keeps the totals of a few [tiles](Inst::MultiplyTiles).
//!
//! The units take halves or `f64`, so a product of `f32` that goes through them gains bits and loses none.

mod doubles;
mod halves;

use itertools::{Itertools, iproduct};

use self::doubles::Doubles;
use self::halves::Halves;
use super::{Block, Shape};
use crate::index::Expr;
#[cfg(doc)]
use crate::kernel::Inst;
use crate::kernel::{Builder, TILE_SIDES, TILE_SUBGROUP, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::product::{COLUMNS, Contraction, Fetch, ROWS};
use crate::stage::ScalarStep;
use crate::{DType, Op};

/// The rows of a tile that one work-item has a part of are this far apart. Halves are fed so that they are neighbours.
const HALF_TILE: i64 = 8;

#[derive(Clone, Copy, Debug)]
pub(in crate::schedule::product) struct Tiles {
    factors: DType,
    /// Along the rows and along the columns: the subgroups in a group, and the tiles of each.
    subgroups: [i64; 2],
    tiles: [i64; 2],
    chunk: i64,
}

impl Tiles {
    pub fn new(scheduler: &Scheduler, contraction: &Contraction) -> Option<Tiles> {
        let (capabilities, product) = (scheduler.capabilities, &contraction.product);
        let ScalarStep::Apply(Op::Mul, factors) = &product.inner.steps[product.inner.results[0]] else {
            return None;
        };
        let is_plain = product.types.iter().all(|types| types.len() == 1 && types[0].is_float())
            && contraction.nest.stages[0].sums_products()
            && factors.iter().all(|&factor| matches!(product.inner.steps[factor], ScalarStep::Operand(..)));
        is_plain.then_some(())?;
        let (tiles, bytes) =
            halves::choose(scheduler, contraction).or_else(|| doubles::choose(scheduler, contraction))?;
        let fits = bytes as usize <= capabilities.max_shared_bytes
            && tiles.shape().group_size <= capabilities.max_group_size.into();
        fits.then_some(tiles)
    }

    fn shape(self) -> Shape {
        Shape {
            sides: [ROWS, COLUMNS].map(|side| self.subgroups[side] * self.tiles[side] * TILE_SIDES[side]),
            chunk: self.chunk,
            group_size: self.subgroups[ROWS] * self.subgroups[COLUMNS] * TILE_SUBGROUP,
        }
    }

    pub fn schedule(self, scheduler: &mut Scheduler, contraction: &Contraction) -> Option<Nest> {
        let has_whole_pairs = scheduler.assumptions.divides(2, contraction.extent(COLUMNS));
        let aligned = contraction.with_multiples(2, scheduler);
        let halves = self.factors.is_half().then(|| halves::Sides::new(scheduler, contraction));
        self.shape().launch(scheduler, contraction, |emitter, b, block| {
            let mut item = Item::new((emitter, b), self, contraction, block);
            let totals = match &halves {
                Some(sides) => Halves::new(b, self, sides).totals(&mut item, b),
                None => Doubles::new(b, self, contraction).totals(&mut item, b),
            };
            item.finish(b, (&aligned, has_whole_pairs), &totals);
        })
    }
}

/// How operands get to the units. Shared memory holds two chunks, and `turn` is the number of one.
trait Feed {
    const TOTAL: DType;

    /// A work-item's share of the chunk from term `first` on.
    fn fetch(&self, item: &mut Item, b: &mut Builder, first: &Expr, how: Fetch) -> Vec<Value>;

    /// That, as the next trip takes it.
    fn settle(&self, _: &mut Builder, fetched: Vec<Value>) -> Vec<Value> {
        fetched
    }

    /// Stores that in shared memory. Terms past the end become zero on both sides, so they add nothing.
    fn share(&self, item: &mut Item, b: &mut Builder, turn: &Expr, first: &Expr, settled: &[Value]);

    /// Adds a chunk's products to the totals.
    fn multiply(&self, item: &mut Item, b: &mut Builder, turn: &Expr, totals: Vec<Value>) -> Vec<Value>;

    fn totals(&self, item: &mut Item, b: &mut Builder) -> Vec<Value> {
        let (Tiles { tiles, chunk, .. }, [start, end]) = (item.tiles, item.block.terms.clone());
        let count = (4 * tiles[ROWS] * tiles[COLUMNS]) as usize;
        let fetched = self.fetch(item, b, &start, Contraction::operands);
        let initial = [vec![b.int(Self::TOTAL, 0); count], self.settle(b, fetched)].concat();
        let range =
            (b.int(b.index_type(), 0), item.emitter.index.value(b, &(end - &start).div_ceil(chunk)), 1);
        let mut state = b.repeat(range, &initial, |b, number, state| {
            let turn = item.bind(b, unknown(number).modulo(2));
            let first = &start + unknown(number) * chunk;
            self.share(item, b, &turn, &first, &state[count..]);
            // The barrier keeps a compiler from sinking these loads to their use, where nothing hides their latency.
            let next = first + chunk;
            self.fetch(item, b, &next, Contraction::start_reads);
            b.barrier();
            let totals = self.multiply(item, b, &turn, state[..count].to_vec());
            let fetched = self.fetch(item, b, &next, Contraction::operands);
            [totals, self.settle(b, fetched)].concat()
        });
        state.truncate(count);
        state
    }
}

/// A work-item's view of its group's block.
struct Item<'a, 'b> {
    emitter: &'a mut Emitter<'b>,
    tiles: Tiles,
    contraction: &'a Contraction,
    block: Block<'a>,
    /// The first row and column of its subgroup, in the block.
    start: [Expr; 2],
    /// Its row or column of a tile's operands, and its pair of their terms.
    line: Expr,
    pair: Expr,
}

impl<'a, 'b> Item<'a, 'b> {
    fn new(
        (emitter, b): (&'a mut Emitter<'b>, &mut Builder),
        tiles: Tiles,
        contraction: &'a Contraction,
        block: Block<'a>,
    ) -> Item<'a, 'b> {
        let [subgroup, member] = [block.local.div_floor(TILE_SUBGROUP), block.local.modulo(TILE_SUBGROUP)];
        let subgroup =
            [subgroup.div_floor(tiles.subgroups[COLUMNS]), subgroup.modulo(tiles.subgroups[COLUMNS])];
        let start = [ROWS, COLUMNS]
            .map(|side| emitter.index.bind(b, &subgroup[side]) * (tiles.tiles[side] * TILE_SIDES[side]));
        let [line, pair] = [member.div_floor(4), member.modulo(4)].map(|it| emitter.index.bind(b, &it));
        Item { emitter, tiles, contraction, block, start, line, pair }
    }

    fn bind(&mut self, b: &mut Builder, index: Expr) -> Expr {
        self.emitter.index.bind(b, &index)
    }

    /// The block's first row or column.
    fn corner(&self, side: usize) -> Expr {
        self.block.place[side] * self.tiles.shape().sides[side]
    }

    /// How far its rows or columns of the operands are from its first.
    fn line_steps(&self, side: usize) -> impl Iterator<Item = i64> + use<> {
        (0..self.tiles.tiles[side] * TILE_SIDES[side]).step_by(HALF_TILE as usize)
    }

    /// Adds a product to each tile, given a pair of terms for each of the work-item's rows and columns.
    fn multiply(
        &self,
        b: &mut Builder,
        [rows, columns]: [Vec<[Value; 2]>; 2],
        totals: &[Value],
    ) -> Vec<Value> {
        let tiles = iproduct!(rows.chunks(2), columns).zip(totals.chunks(4));
        let tiles = tiles.flat_map(|((rows, column), totals)| {
            let left = [rows[0][0], rows[0][1], rows[1][0], rows[1][1]];
            b.multiply_tiles(self.tiles.factors, left, column, totals.try_into().expect("there are four"))
        });
        tiles.collect_vec()
    }

    /// A work-item's totals are pairs of neighbours, which are stored together if no pair overhangs.
    fn finish(
        &mut self,
        b: &mut Builder,
        (aligned, has_whole_pairs): (&Contraction, bool),
        totals: &[Value],
    ) {
        let (tiles, dtype) = (self.tiles.tiles, self.contraction.product.types[ROWS][0]);
        let [top, left] = [ROWS, COLUMNS].map(|side| self.corner(side) + &self.start[side]);
        for ((down, across, half), pair) in
            iproduct!(0..tiles[ROWS], 0..tiles[COLUMNS], 0..2).zip(totals.chunks(2))
        {
            let within = if self.tiles.factors.is_half() {
                &self.line * 2 + half
            } else {
                &self.line + half * HALF_TILE
            };
            let row = &top + within + down * TILE_SIDES[ROWS];
            let column = &left + &self.pair * 2 + across * TILE_SIDES[COLUMNS];
            let pair = [0, 1].map(|step| [b.cast(pair[step], dtype)]);
            let results = [0, 1].map(|step| ([row.clone(), &column + step as i64], &pair[step][..]));
            for together in results.chunks(if has_whole_pairs { 2 } else { 1 }) {
                self.block.finish((self.emitter, b), aligned, together);
            }
        }
    }
}
