//! Operands that go to the matrix units as `f64`.

use super::{Feed, Item, Tiles};
use crate::DType;
use crate::index::Expr;
use crate::kernel::{Builder, Memory, TILE_TERMS, Value};
use crate::schedule::Scheduler;
use crate::schedule::product::{COLUMNS, Contraction, Fetch, ROWS};

/// A product of `f32` with no more terms is bound by memory, and is quicker without the conversions.
const FEW_TERMS: i64 = 32;

/// Each was the fastest of about ten shapes on an H200, for the products that it fills the device with.
const LARGE: Tiles = Tiles { factors: DType::F64, subgroups: [2, 2], tiles: [4, 4], chunk: 8 };
const TALL: Tiles = Tiles { subgroups: [4, 1], tiles: [2, 4], chunk: 16, ..LARGE };
const MEDIUM: Tiles = Tiles { tiles: [2, 4], chunk: 16, ..LARGE };
const SMALL: Tiles = Tiles { tiles: [1, 2], chunk: 32, ..LARGE };

/// The tiles for a sum of products, and the bytes of shared memory that they take.
pub(super) fn choose(scheduler: &Scheduler, contraction: &Contraction) -> Option<(Tiles, i64)> {
    let is_shallow = || {
        contraction.product.types[ROWS] == [DType::F32]
            && scheduler.assumptions.at_most(contraction.depth(), FEW_TERMS)
    };
    (scheduler.capabilities.multiplies_tiles && !is_shallow()).then_some(())?;
    let fills = |&(tiles, per_unit): &(Tiles, i64)| tiles.shape().fills(scheduler, contraction, per_unit);
    let tiles =
        [(LARGE, 2), (MEDIUM, 1), (TALL, 1)].into_iter().find(fills).map_or(SMALL, |(tiles, _)| tiles);
    let elements: i64 = layouts(tiles, contraction).iter().map(|layout| 2 * layout.len()).sum();
    Some((tiles, elements * size_of::<f64>() as i64))
}

/// How a chunk of one side lies in shared memory. It follows the operands' own order, and the padding keeps a
/// subgroup's accesses in different banks.
#[derive(Clone, Copy)]
struct Layout {
    side: i64,
    chunk: i64,
    by_rows: bool,
}

fn layouts(tiles: Tiles, contraction: &Contraction) -> [Layout; 2] {
    [ROWS, COLUMNS].map(|side| Layout {
        side: tiles.shape().sides[side],
        chunk: tiles.chunk,
        by_rows: contraction.has_terms_in_order(side),
    })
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

pub(super) struct Doubles {
    layouts: [Layout; 2],
    shared: [Memory; 2],
}

impl Doubles {
    pub fn new(b: &mut Builder, tiles: Tiles, contraction: &Contraction) -> Doubles {
        let layouts = layouts(tiles, contraction);
        Doubles { layouts, shared: layouts.map(|layout| b.shared(DType::F64, 2 * layout.len() as u32)) }
    }

    /// The side, the row or column, and the term of all that a work-item fetches of a chunk.
    fn fetches(&self, item: &Item) -> Vec<(usize, [Expr; 2])> {
        let (size, local) = (item.tiles.shape().group_size, &item.block.local);
        let of_side = |side: usize| {
            let layout = self.layouts[side];
            (0..layout.side * layout.chunk / size)
                .map(move |turn| (side, layout.element(&(local + turn * size))))
        };
        [ROWS, COLUMNS].into_iter().flat_map(of_side).collect()
    }

    /// A work-item's pair of terms, from `first` on, for each of its rows or columns.
    fn pairs(
        &self,
        item: &mut Item,
        b: &mut Builder,
        side: usize,
        turn: &Expr,
        first: i64,
    ) -> Vec<[Value; 2]> {
        let (layout, memory) = (self.layouts[side], self.shared[side]);
        let stride = layout.slot(&0.into(), &1.into()).constant_term();
        let pairs = item.line_steps(side).map(|step| {
            let start =
                turn * layout.len() + layout.slot(&(&item.start[side] + &item.line + step), &first.into());
            let at = [0, 1].map(|term| {
                item.emitter.index.address(b, memory, &(&start + (&item.pair * 2 + term) * stride))
            });
            if !layout.by_rows {
                return at.map(|at| b.load(at));
            }
            let both = b.load_several(at[0], 2);
            [both[0], both[1]]
        });
        pairs.collect()
    }
}

impl Feed for Doubles {
    const TOTAL: DType = DType::F64;

    /// A row, a column or a term that overhangs repeats the last.
    fn fetch(&self, item: &mut Item, b: &mut Builder, first: &Expr, how: Fetch) -> Vec<Value> {
        let contraction = item.contraction;
        let values = self.fetches(item).into_iter().flat_map(|(side, [along, step])| {
            let along = item.bind(b, (item.corner(side) + along).at_most(contraction.extent(side) - 1));
            let term = item.bind(b, (first + step).at_most(contraction.depth() - 1));
            how(contraction, (item.emitter, b), item.block.batch, side, (&along, &term))
        });
        values.collect()
    }

    fn share(&self, item: &mut Item, b: &mut Builder, turn: &Expr, first: &Expr, settled: &[Value]) {
        for ((side, [along, step]), &value) in self.fetches(item).into_iter().zip(settled) {
            let (layout, zero) = (self.layouts[side], b.int(b.type_of(value), 0));
            let is_present = item.emitter.index.less(b, &(first + &step), &item.block.terms[1]);
            let value = b.select(is_present, value, zero);
            let value = b.cast(value, DType::F64);
            let slot = turn * layout.len() + layout.slot(&along, &step);
            let at = item.emitter.index.address(b, self.shared[side], &slot);
            b.store(at, &[value]);
        }
    }

    fn multiply(&self, item: &mut Item, b: &mut Builder, turn: &Expr, totals: Vec<Value>) -> Vec<Value> {
        (0..item.tiles.chunk).step_by(TILE_TERMS as usize).fold(totals, |totals, first| {
            let pairs = [ROWS, COLUMNS].map(|side| self.pairs(item, b, side, turn, first));
            item.multiply(b, pairs, &totals)
        })
    }
}
