//! Sums of products on a device's matrix units. Each subgroup keeps the totals of a few [tiles](Inst::MultiplyTiles).
//!
//! The units work in `f64`, so a product of `f32` that goes through them gains bits and loses none.

use itertools::{Itertools, iproduct};

use super::{Block, Shape};
use crate::index::Expr;
#[cfg(doc)]
use crate::kernel::Inst;
use crate::kernel::{Builder, Memory, TILE_SIDES, TILE_SUBGROUP, TILE_TERMS, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::product::{COLUMNS, Contraction, ROWS};
use crate::stage::ScalarStep;
use crate::{DType, Op};

/// The rows of a tile that one work-item has a part of are this far apart.
const HALF_TILE: i64 = 8;

#[derive(Clone, Copy, Debug)]
pub(in crate::schedule::product) struct Tiles {
    /// Along the rows and along the columns: the subgroups in a group, and the tiles of each.
    subgroups: [i64; 2],
    tiles: [i64; 2],
    chunk: i64,
}

/// A product of `f32` with no more terms is bound by memory, and is quicker without the conversions.
const FEW_TERMS: i64 = 32;

/// Each was the fastest of about ten shapes on an H200, for the products that it fills the device with.
const LARGE: Tiles = Tiles { subgroups: [2, 2], tiles: [4, 4], chunk: 8 };
const TALL: Tiles = Tiles { subgroups: [4, 1], tiles: [2, 4], chunk: 16 };
const MEDIUM: Tiles = Tiles { subgroups: [2, 2], tiles: [2, 4], chunk: 16 };
const SMALL: Tiles = Tiles { subgroups: [2, 2], tiles: [1, 2], chunk: 32 };

impl Tiles {
    pub fn new(scheduler: &Scheduler, contraction: &Contraction) -> Option<Tiles> {
        let (capabilities, product) = (scheduler.capabilities, &contraction.product);
        let dtype = *product.types.iter().flatten().all_equal_value().ok()?;
        let ScalarStep::Apply(Op::Mul, factors) = &product.inner.steps[product.inner.results[0]] else {
            return None;
        };
        let is_plain = product.types.iter().all(|types| types.len() == 1)
            && contraction.nest.stages[0].sums_products()
            && factors.iter().all(|&factor| matches!(product.inner.steps[factor], ScalarStep::Operand(..)));
        let is_shallow =
            || dtype == DType::F32 && scheduler.assumptions.at_most(contraction.depth(), FEW_TERMS);
        if !(capabilities.multiplies_tiles && is_plain && dtype.is_float()) || is_shallow() {
            return None;
        }
        let fills = |&(tiles, per_unit): &(Tiles, i64)| tiles.shape().fills(scheduler, contraction, per_unit);
        let tiles =
            [(LARGE, 2), (MEDIUM, 1), (TALL, 1)].into_iter().find(fills).map_or(SMALL, |(tiles, _)| tiles);
        let elements: i64 =
            [ROWS, COLUMNS].iter().map(|&side| 2 * tiles.layout(contraction, side).len()).sum();
        let fits = elements as usize * size_of::<f64>() <= capabilities.max_shared_bytes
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

    fn layout(self, contraction: &Contraction, side: usize) -> Layout {
        Layout {
            side: self.shape().sides[side],
            chunk: self.chunk,
            by_rows: contraction.has_terms_in_order(side),
        }
    }

    pub fn schedule(self, scheduler: &mut Scheduler, contraction: &Contraction) -> Option<Nest> {
        let has_whole_pairs = scheduler.assumptions.divides(2, contraction.extent(COLUMNS));
        let aligned = contraction.with_multiples(2, scheduler);
        self.shape().launch(scheduler, contraction, |emitter, b, block| {
            let layouts = [ROWS, COLUMNS].map(|side| self.layout(contraction, side));
            let shared = layouts.map(|layout| b.shared(DType::F64, 2 * layout.len() as u32));
            let [subgroup, member] =
                [block.local.div_floor(TILE_SUBGROUP), block.local.modulo(TILE_SUBGROUP)];
            let subgroup =
                [subgroup.div_floor(self.subgroups[COLUMNS]), subgroup.modulo(self.subgroups[COLUMNS])];
            let start = [ROWS, COLUMNS]
                .map(|side| emitter.index.bind(b, &subgroup[side]) * (self.tiles[side] * TILE_SIDES[side]));
            let [line, pair] = [member.div_floor(4), member.modulo(4)].map(|it| emitter.index.bind(b, &it));
            let mut item =
                Item { emitter, tiles: self, contraction, block, layouts, shared, start, line, pair };
            let totals = item.totals(b);
            item.finish(b, (&aligned, has_whole_pairs), &totals);
        })
    }
}

/// How a chunk of one side lies in shared memory. It follows the operands' own order, and the padding keeps a
/// subgroup's accesses in different banks.
#[derive(Clone, Copy)]
struct Layout {
    side: i64,
    chunk: i64,
    by_rows: bool,
}

impl Layout {
    fn len(self) -> i64 {
        self.slot(&0.into(), &self.chunk.into()).constant_term()
    }

    fn slot(self, along: &Expr, term: &Expr) -> Expr {
        if !self.by_rows {
            return term * (self.side + 2) + along;
        }
        (term.div_floor(TILE_TERMS) * (self.side + 1) + along) * TILE_TERMS + term.modulo(TILE_TERMS)
    }

    /// The row or column, and the term, of the element with some number in the operands' own order.
    fn element(self, number: &Expr) -> [Expr; 2] {
        match self.by_rows {
            true => [number.div_floor(self.chunk), number.modulo(self.chunk)],
            false => [number.modulo(self.side), number.div_floor(self.side)],
        }
    }
}

/// A work-item's view of its group's block.
struct Item<'a, 'b> {
    emitter: &'a mut Emitter<'b>,
    tiles: Tiles,
    contraction: &'a Contraction,
    block: Block<'a>,
    layouts: [Layout; 2],
    shared: [Memory; 2],
    /// The first row and column of its subgroup, in the block.
    start: [Expr; 2],
    /// Its row or column of a tile's operands, and its pair of their terms.
    line: Expr,
    pair: Expr,
}

impl Item<'_, '_> {
    /// The side, the row or column, and the term of all that it fetches of a chunk.
    fn fetches(&self) -> Vec<(usize, [Expr; 2])> {
        let (size, local) = (self.tiles.shape().group_size, &self.block.local);
        let of_side = |side: usize| {
            let layout = self.layouts[side];
            (0..layout.side * layout.chunk / size)
                .map(move |turn| (side, layout.element(&(local + turn * size))))
        };
        [ROWS, COLUMNS].into_iter().flat_map(of_side).collect()
    }

    /// A row, a column or a term that overhangs repeats the last.
    fn fetch(&mut self, b: &mut Builder, first: &Expr) -> Vec<Value> {
        let contraction = self.contraction;
        let values = self.fetches().into_iter().map(|(side, [along, step])| {
            let along = (self.block.place[side] * self.layouts[side].side + along)
                .at_most(contraction.extent(side) - 1);
            let term = (first + step).at_most(contraction.depth() - 1);
            let [along, term] = [along, term].map(|index| self.emitter.index.bind(b, &index));
            contraction.operands((self.emitter, b), self.block.batch, side, (&along, &term))[0]
        });
        values.collect()
    }

    /// Terms past the end become zero on both sides, so they add nothing.
    fn share(&mut self, b: &mut Builder, half: &Expr, first: &Expr, fetched: &[Value]) {
        for ((side, [along, step]), &value) in self.fetches().into_iter().zip(fetched) {
            let (layout, zero) = (self.layouts[side], b.int(b.type_of(value), 0));
            let is_present = self.emitter.index.less(b, &(first + &step), &self.block.terms[1]);
            let value = b.select(is_present, value, zero);
            let value = b.cast(value, DType::F64);
            let slot = half * layout.len() + layout.slot(&along, &step);
            let at = self.emitter.index.address(b, self.shared[side], &slot);
            b.store(at, &[value]);
        }
    }

    /// Its pair of terms, from `first` on, for each of its rows or columns.
    fn pairs(&mut self, b: &mut Builder, side: usize, half: &Expr, first: i64) -> Vec<Vec<Value>> {
        let (layout, memory) = (self.layouts[side], self.shared[side]);
        let pairs = (0..self.tiles.tiles[side] * TILE_SIDES[side] / HALF_TILE).map(|number| {
            let along = &self.start[side] + &self.line + number * HALF_TILE;
            let start = half * layout.len() + layout.slot(&along, &first.into());
            let stride = layout.slot(&0.into(), &1.into()).constant_term();
            let mut address = |term: i64| {
                self.emitter.index.address(b, memory, &(&start + (&self.pair * 2 + term) * stride))
            };
            let at = [address(0), address(1)];
            if layout.by_rows { b.load_several(at[0], 2).to_vec() } else { at.map(|at| b.load(at)).into() }
        });
        pairs.collect()
    }

    fn multiply(&mut self, b: &mut Builder, half: &Expr, first: i64, totals: &[Value]) -> Vec<Value> {
        let [rows, columns] = [ROWS, COLUMNS].map(|side| self.pairs(b, side, half, first));
        let tiles = iproduct!(rows.chunks(2), &columns).zip(totals.chunks(4));
        let tiles = tiles.flat_map(|((rows, column), totals)| {
            let left = [rows[0][0], rows[0][1], rows[1][0], rows[1][1]];
            b.multiply_tiles(left, [column[0], column[1]], totals.try_into().expect("there are four"))
        });
        tiles.collect()
    }

    fn totals(&mut self, b: &mut Builder) -> Vec<Value> {
        let (Tiles { tiles, chunk, .. }, [start, end]) = (self.tiles, self.block.terms.clone());
        let count = (4 * tiles[ROWS] * tiles[COLUMNS]) as usize;
        let initial = [vec![b.constant(0f64); count], self.fetch(b, &start)].concat();
        let range =
            (b.int(b.index_type(), 0), self.emitter.index.value(b, &(end - &start).div_ceil(chunk)), 1);
        let mut state = b.repeat(range, &initial, |b, number, state| {
            let half = self.emitter.index.bind(b, &unknown(number).modulo(2));
            let first = &start + unknown(number) * chunk;
            self.share(b, &half, &first, &state[count..]);
            // The barrier keeps a compiler from sinking these loads to their use, where nothing hides their latency.
            let next = self.fetch(b, &(first + chunk));
            b.barrier();
            let steps = (0..chunk).step_by(TILE_TERMS as usize);
            [steps.fold(state[..count].to_vec(), |totals, step| self.multiply(b, &half, step, &totals)), next]
                .concat()
        });
        state.truncate(count);
        state
    }

    /// A work-item's totals are pairs of neighbours, which are stored together if no pair overhangs.
    fn finish(
        &mut self,
        b: &mut Builder,
        (aligned, has_whole_pairs): (&Contraction, bool),
        totals: &[Value],
    ) {
        let (tiles, dtype) = (self.tiles.tiles, self.contraction.product.types[ROWS][0]);
        let [top, left] =
            [ROWS, COLUMNS].map(|side| self.block.place[side] * self.layouts[side].side + &self.start[side]);
        for ((down, across, half), pair) in
            iproduct!(0..tiles[ROWS], 0..tiles[COLUMNS], 0..2).zip(totals.chunks(2))
        {
            let row = &top + &self.line + (down * TILE_SIDES[ROWS] + half * HALF_TILE);
            let column = &left + &self.pair * 2 + across * TILE_SIDES[COLUMNS];
            let pair = [0, 1].map(|step| [b.cast(pair[step], dtype)]);
            let results = [0, 1].map(|step| ([row.clone(), &column + step as i64], &pair[step][..]));
            for together in results.chunks(if has_whole_pairs { 2 } else { 1 }) {
                self.block.finish((self.emitter, b), aligned, together);
            }
        }
    }
}
