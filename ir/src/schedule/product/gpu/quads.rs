//! Each work-item keeps the totals of a few quads of rows by as many of columns.

use itertools::Itertools;

use super::{Block, Shape};
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::gpu;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::item::RUN;
use crate::schedule::common::nest::Nest;
use crate::schedule::product::{COLUMNS, Contraction, Fetch, ROWS};
use crate::stage::ScalarStep;

const MIN_CHUNK: i64 = 8;

#[derive(Clone, Copy, Debug)]
pub(in crate::schedule::product) struct Quads {
    /// The work-items along each side of a group, and the quads along each side of a work-item.
    items: i64,
    quads: i64,
}

impl Quads {
    pub fn new(scheduler: &Scheduler, contraction: &Contraction) -> Option<Quads> {
        let capabilities = scheduler.capabilities;
        let bytes: usize = contraction.product.types.iter().flatten().map(|dtype| dtype.bytes().max(4)).sum();
        let fits = |blocks: &Quads| blocks.buffered() as usize * bytes <= capabilities.max_shared_bytes;
        let items = 1 << (gpu::group_size(capabilities).ilog2() / 2);
        let [large, small] = [2, 1].map(|quads| Quads { items, quads });
        let joins = contraction
            .product
            .inner
            .steps
            .iter()
            .filter(|step| matches!(step, ScalarStep::Apply(..)))
            .count();
        let (operands, totals) =
            (contraction.product.types.iter().flatten().count(), contraction.total_bytes(scheduler));
        let is_light = joins <= 2 && operands == 2 && totals.iter().sum::<usize>() <= bytes / 2;
        let is_within =
            |side: usize, extent: i64| scheduler.assumptions.at_most(contraction.extent(side), extent);
        // Many tiny products are better off with a work-item for each run of results.
        let tiny = small.side() / 4;
        if is_within(ROWS, tiny)
            && is_within(COLUMNS, tiny)
            && scheduler.assumptions.at_most(contraction.depth(), 2 * tiny)
        {
            return None;
        }
        if is_light && fits(&large) && large.shape().fills(scheduler, contraction, 1) {
            return Some(large);
        }
        let half = Quads { items: (items / 2).max(1), ..small };
        let is_thin = is_within(ROWS, half.side()) || is_within(COLUMNS, half.side());
        [small, half].into_iter().skip(is_thin.into()).find(fits)
    }

    fn size(self) -> i64 {
        self.items * self.items
    }

    fn side(self) -> i64 {
        self.items * self.quads * RUN
    }

    /// The terms in a chunk: enough for each work-item to fetch a quad.
    fn chunk(self) -> i64 {
        (self.items / self.quads).max(MIN_CHUNK)
    }

    /// The padding puts the terms of a quad in different banks.
    fn pitch(self) -> i64 {
        self.side() + RUN
    }

    fn buffered(self) -> i64 {
        2 * self.chunk() * self.pitch()
    }

    fn shape(self) -> Shape {
        Shape { sides: [self.side(); 2], chunk: self.chunk(), group_size: self.size() }
    }

    pub fn schedule(self, scheduler: &mut Scheduler, contraction: &Contraction) -> Option<Nest> {
        let assumptions = scheduler.assumptions;
        let whole_quads = [ROWS, COLUMNS].map(|side| assumptions.divides(RUN, contraction.extent(side)));
        let aligned = contraction.with_multiples(RUN, scheduler);
        self.shape().launch(scheduler, contraction, |emitter, b, block| {
            let own = [block.local.div_floor(self.items), block.local.modulo(self.items)];
            let square = Square {
                blocks: self,
                contraction: &aligned,
                batch: block.batch,
                corner: block.place.map(|square| square * (self.side() / RUN)),
                own: own.map(|quad| emitter.index.bind(b, &quad)),
                local: block.local.clone(),
                whole_quads,
            };
            let totals = square.totals(emitter, b, block.terms.clone());
            square.finish((emitter, b), &block, &totals);
        })
    }
}

/// A work-item's view of its group's square. Rows and columns are counted in quads.
struct Square<'a> {
    blocks: Quads,
    contraction: &'a Contraction,
    batch: &'a [Expr],
    corner: [Expr; 2],
    own: [Expr; 2],
    local: Expr,
    whole_quads: [bool; 2],
}

impl Square<'_> {
    /// The work-item's quads along a side.
    fn quads(&self, side: usize) -> Vec<Expr> {
        (0..self.blocks.quads).map(|quad| &self.own[side] + quad * self.blocks.items).collect()
    }

    /// The operands of each row or column of a quad. One that overhangs repeats the last.
    fn read_quad(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        side: usize,
        (quad, term): (&Expr, &Expr),
        how: Fetch,
    ) -> Vec<Vec<Value>> {
        let (extent, quad) = (self.contraction.extent(side), &self.corner[side] + quad);
        let operands = (0..RUN).map(|step| {
            let along = match self.whole_quads[side] {
                true => emitter.index.bind(b, &quad.at_most(extent.div_floor(RUN) - 1)) * RUN + step,
                false => emitter.index.bind(b, &(&quad * RUN + step).at_most(extent - 1)),
            };
            how(self.contraction, (emitter, b), self.batch, side, (&along, term))
        });
        operands.collect()
    }

    /// The side, quad and term of all that the work-item fetches of a chunk. Neighbours read neighbouring memory.
    fn fetches(&self) -> Vec<(usize, Expr, Expr)> {
        let (quads, chunk) = (self.blocks.side() / RUN, self.blocks.chunk());
        let turns = [ROWS, COLUMNS].into_iter().cartesian_product(0..quads * chunk / self.blocks.size());
        let fetches = turns.map(|(side, turn)| {
            let slot = &self.local + turn * self.blocks.size();
            if self.contraction.has_terms_in_order(side) {
                (side, slot.div_floor(chunk), slot.modulo(chunk))
            } else {
                (side, slot.modulo(quads), slot.div_floor(quads))
            }
        });
        fetches.collect()
    }

    fn fetch(&self, emitter: &mut Emitter, b: &mut Builder, first: &Expr, how: Fetch) -> Vec<Value> {
        let values = self.fetches().into_iter().flat_map(|(side, quad, step)| {
            let term = emitter.index.bind(b, &(first + step).at_most(self.contraction.depth() - 1));
            let operands = self.read_quad((emitter, b), side, (&quad, &term), how);
            (0..operands[0].len())
                .flat_map(|number| operands.iter().map(move |values| values[number]))
                .collect_vec()
        });
        values.collect()
    }

    fn totals(&self, emitter: &mut Emitter, b: &mut Builder, [start, end]: [Expr; 2]) -> Vec<Value> {
        let (chunk, pitch) = (self.blocks.chunk(), self.blocks.pitch());
        let buffers = self
            .contraction
            .product
            .types
            .each_ref()
            .map(|types| Scratch::of(b, types, self.blocks.buffered()));
        let totals =
            emitter.identities(b, &self.contraction.nest).repeat((self.blocks.quads * RUN).pow(2) as usize);
        let (count, chunks) = (totals.len(), emitter.index.bind(b, &(&end - &start).div_floor(chunk)));
        let initial = [totals, self.fetch(emitter, b, &start, Contraction::operands)].concat();
        let range = (b.int(b.index_type(), 0), emitter.index.value(b, &chunks), 1);
        let mut state = b.repeat(range, &initial, |b, number, state| {
            let half = emitter.index.bind(b, &unknown(number).modulo(2)) * (chunk * pitch);
            let mut fetched = state[count..].chunks(RUN as usize);
            for (side, quad, step) in self.fetches() {
                for (&memory, values) in buffers[side].0.iter().zip(&mut fetched) {
                    let at = emitter.index.address(b, memory, &(&half + &step * pitch + &quad * RUN));
                    b.store(at, values);
                }
            }
            // The barrier keeps a compiler from sinking these loads to their use, where nothing hides their latency.
            let next = &start + (unknown(number) + 1) * chunk;
            self.fetch(emitter, b, &next, Contraction::start_reads);
            b.barrier();
            let totals = (0..chunk).fold(state[..count].to_vec(), |totals, step| {
                let [rows, columns] = [ROWS, COLUMNS].map(|side| {
                    let operands = self.quads(side).into_iter().flat_map(|quad| {
                        let loads = buffers[side].0.iter().map(|&memory| {
                            let at = emitter.index.address(b, memory, &(&half + step * pitch + &quad * RUN));
                            b.load_several(at, RUN as usize)
                        });
                        let loads = loads.collect_vec();
                        (0..RUN as usize)
                            .map(move |place| loads.iter().map(|values| values[place]).collect_vec())
                    });
                    operands.collect_vec()
                });
                self.contraction.add_term((emitter, b), &totals, [&rows, &columns])
            });
            [totals, self.fetch(emitter, b, &next, Contraction::operands)].concat()
        });
        state.truncate(count);
        let [rest, end] = [start + chunks * chunk, end].map(|limit| emitter.index.value(b, &limit));
        b.repeat((rest, end, 1), &state, |b, term, totals| {
            let [rows, columns] = [ROWS, COLUMNS].map(|side| {
                self.quads(side)
                    .iter()
                    .flat_map(|quad| {
                        self.read_quad((emitter, b), side, (quad, &unknown(term)), Contraction::operands)
                    })
                    .collect_vec()
            });
            self.contraction.add_term((emitter, b), totals, [&rows, &columns])
        })
    }

    fn finish(&self, (emitter, b): (&mut Emitter, &mut Builder), block: &Block, totals: &[Value]) {
        let [rows, columns] = [ROWS, COLUMNS].map(|side| {
            let quads = self.quads(side).into_iter().cartesian_product(0..RUN);
            quads.map(|(quad, step)| (quad + &self.corner[side]) * RUN + step).collect_vec()
        });
        let positions = rows.into_iter().cartesian_product(columns).map(<[Expr; 2]>::from);
        let results = positions.zip(totals.chunks(self.contraction.nest.accumulated().count())).collect_vec();
        for together in results.chunks(if self.whole_quads[COLUMNS] { RUN as usize } else { 1 }) {
            block.finish((emitter, b), self.contraction, together);
        }
    }
}
