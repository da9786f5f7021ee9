//! A task computes a block of results, a chunk of terms at a time. It packs the chunk's right operands into a panel,
//! which each strip of rows then runs through with its totals in registers (Goto and van de Geijn, 2008).

use itertools::Itertools;

use super::{COLUMNS, Contraction, MAX_CHAIN, ROWS};
use crate::Op;
use crate::index::{Expr, Var, axes, flatten};
use crate::schedule::common::cpu;
use crate::schedule::common::emit::Scratch;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::map::transpose::is_across;
use crate::schedule::{Scheduler, Split, nth_run};
use crate::stage::{Code, ScalarStep, Stage};

const STRIP: i64 = 6;
const MAX_STRIPS: i64 = 43;
const MAX_CHUNK: i64 = 256;

pub(super) struct Blocks {
    /// A strip's totals are `strip` rows of `vectors` vectors, each of `lanes` columns.
    strip: i64,
    vectors: i64,
    lanes: i64,
    /// The rows of a block, and the terms of a chunk.
    rows: i64,
    chunk: i64,
}

impl Blocks {
    pub fn new(scheduler: &Scheduler, contraction: &Contraction) -> Option<Blocks> {
        let (capabilities, assumptions) = (scheduler.capabilities, scheduler.assumptions);
        let totals = contraction.total_bytes(scheduler);
        let right = contraction.product.types[COLUMNS].iter().map(|dtype| dtype.bytes()).collect_vec();
        let lanes = (capabilities.vector_bytes as usize / totals.iter().chain(&right).max()?).max(1) as i64;
        let strip = STRIP / totals.len() as i64;
        let registers = |vectors| vectors * (STRIP + right.len() as i64) + 2;
        let mut vectors = if registers(4) <= capabilities.vector_registers.into() { 4 } else { 2 };
        while vectors > 1 && assumptions.at_most(contraction.extent(COLUMNS), vectors / 2 * lanes) {
            vectors /= 2;
        }
        let room = |bytes: &[usize]| {
            (capabilities.max_shared_bytes / 2 / bytes.iter().sum::<usize>()) as i64 / (vectors * lanes)
        };
        let rows = scheduler.grain(MAX_STRIPS).min(room(&totals) / strip) * strip;
        let chunk = scheduler.grain(MAX_CHUNK).min(room(&right));
        let fits = rows > 0 && chunk > 0 && assumptions.at_most(contraction.depth(), chunk * MAX_CHAIN);
        fits.then_some(Blocks { strip, vectors, lanes, rows, chunk })
    }

    pub fn schedule(&self, scheduler: &mut Scheduler, mut contraction: Contraction) -> Option<Nest> {
        let reads_across = |code: &Code, axis| {
            code.steps.iter().flat_map(ScalarStep::indices).any(|index| is_across(index, axis))
        };
        // The left operands are scalars in the innermost loop, and the right are read in lanes.
        let [left, right] = &contraction.product.sides;
        let computed =
            left.steps.iter().any(|step| matches!(step, ScalarStep::Apply(..) | ScalarStep::Position(..)));
        let stored = [
            computed || reads_across(left, contraction.terms),
            reads_across(right, contraction.product.axes[COLUMNS]),
        ];
        stored
            .into_iter()
            .positions(|stored| stored)
            .for_each(|side| contraction.store_side(scheduler, side));

        let (nest, width) = (&contraction.nest, self.vectors * self.lanes);
        let [height, breadth, depth] =
            [contraction.extent(ROWS), contraction.extent(COLUMNS), contraction.depth()];
        let shape = [contraction.batch(), vec![height.div_ceil(self.rows), breadth.div_ceil(width)]].concat();
        cpu::for_each(
            scheduler,
            &shape,
            height.at_most(self.rows) * depth * (width / 2).max(1),
            |emitter, b, at| {
                let [batch @ .., block, panel] = &at[..] else { unreachable!("the shape has both axes") };
                let [top, bottom] =
                    nth_run(block, self.rows, height).map(|limit| emitter.index.bind(b, &limit));
                let [left, right] = nth_run(panel, width, breadth).map(|limit| emitter.index.bind(b, &limit));
                let padded = (&bottom - &top).div_ceil(self.strip) * self.strip * width;
                let [zero, lanes, full, padded, rows, columns, terms] = [
                    0.into(),
                    self.lanes.into(),
                    width.into(),
                    padded,
                    &bottom - &top,
                    right - &left,
                    depth.clone(),
                ]
                .map(|limit| emitter.index.value(b, &limit));
                let (identities, types) = (emitter.identities(b, nest), &contraction.product.types[COLUMNS]);
                let (results, panel) = (
                    Scratch::new(b, &identities, self.rows * width),
                    Scratch::of(b, types, self.chunk * width),
                );
                b.for_each_lane((zero, padded), |b, slot| results.store(b, slot, &identities));

                b.for_each((zero, terms, self.chunk as u32), |b, first| {
                    let count = emitter.index.value(b, &(depth - unknown(first)).at_most(self.chunk));
                    b.for_each((zero, count, 1), |b, step| {
                        let (term, row) = (unknown(first) + unknown(step), b.apply_int(Op::Mul, step, width));
                        b.for_each_lane((zero, columns), |b, column| {
                            let values = contraction.operands(
                                (emitter, b),
                                batch,
                                COLUMNS,
                                (&(&left + unknown(column)), &term),
                            );
                            let slot = b.apply(Op::Add, &[row, column]);
                            panel.store(b, slot, &values);
                        });
                        b.for_each_lane((columns, full), |b, column| {
                            let (slot, zeros) = (
                                b.apply(Op::Add, &[row, column]),
                                types.iter().map(|&dtype| b.int(dtype, 0)).collect_vec(),
                            );
                            panel.store(b, slot, &zeros);
                        });
                    });
                    b.for_each((zero, rows, self.strip as u32), |b, strip| {
                        // A strip that overhangs repeats the last row.
                        let own = (0..self.strip).map(|row| {
                            emitter.index.bind(b, &(&top + unknown(strip) + row).at_most(&bottom - 1))
                        });
                        let own = own.collect_vec();
                        b.for_each_lane((zero, lanes), |b, lane| {
                            let initial = identities.repeat((self.strip * self.vectors) as usize);
                            let totals = b.repeat((zero, count, 1), &initial, |b, step, totals| {
                                let (term, slot) =
                                    (unknown(first) + unknown(step), unknown(step) * width + unknown(lane));
                                let slot = emitter.index.value(b, &slot);
                                let columns = (0..self.vectors)
                                    .map(|vector| panel.load_past(b, slot, vector * self.lanes))
                                    .collect_vec();
                                let rows = own.iter().zip(totals.chunks(totals.len() / own.len())).flat_map(
                                    |(row, totals)| {
                                        let operands =
                                            contraction.operands((emitter, b), batch, ROWS, (row, &term));
                                        contraction.add_term((emitter, b), totals, [&[operands], &columns])
                                    },
                                );
                                rows.collect()
                            });
                            let slot = emitter.index.value(b, &(unknown(strip) * width + unknown(lane)));
                            for (vector, totals) in (0..).zip(totals.chunks(identities.len())) {
                                let earlier = results.load_past(b, slot, vector * self.lanes);
                                let totals = emitter.combine(b, nest, &earlier, totals);
                                results.store_past(b, slot, vector * self.lanes, &totals);
                            }
                        });
                    });
                });
                b.for_each((zero, rows, 1), |b, row| {
                    b.for_each_lane((zero, columns), |b, column| {
                        let slot = emitter.index.value(b, &(unknown(row) * width + unknown(column)));
                        let (totals, kept) = (
                            results.load(b, slot),
                            [batch, &[&top + unknown(row), &left + unknown(column)]].concat(),
                        );
                        emitter.finish(b, nest, &Split::whole(), (&kept, &0.into()), &totals);
                    });
                });
            },
        );
        None
    }
}

impl Contraction {
    /// Computes one side's operands into matrices of their own, as a plain product would have them.
    fn store_side(&mut self, scheduler: &mut Scheduler, side: usize) {
        let (code, own) = (&self.product.sides[side], self.product.axes[side]);
        let is_used = |&axis: &usize| {
            code.steps
                .iter()
                .flat_map(ScalarStep::indices)
                .any(|index| index.mentions(|var| var == Var::Axis(axis as u32)))
        };
        let batch = (0..self.product.axes[ROWS]).filter(|&axis| axis != self.terms).filter(is_used);
        let order =
            batch.chain(if side == ROWS { [own, self.terms] } else { [self.terms, own] }).collect_vec();
        let domain = order.iter().map(|&axis| self.nest.domain[axis].clone()).collect_vec();
        let like = self.nest.accumulated().next().expect("a reduction has a result");
        let arrays = self.product.types[side]
            .iter()
            .map(|&dtype| scheduler.temporary(like, Some(dtype), domain.clone()))
            .collect_vec();

        let offset = flatten(&order.iter().map(|&axis| Expr::axis(axis)).collect_vec(), &domain);
        let steps = arrays.iter().map(|&array| ScalarStep::Read(array, vec![offset.clone()])).collect();
        let reading = Code { steps, results: (0..arrays.len()).collect() };
        let mut renamed = vec![Expr::default(); self.nest.domain.len()];
        order.iter().zip(axes(order.len())).for_each(|(&old, new)| renamed[old] = new);
        let mut nest =
            Nest::storing(std::mem::replace(&mut self.product.sides[side], reading), &arrays, domain);
        nest.stages.iter_mut().flat_map(Stage::indices_mut).for_each(|index| *index = index.at(&renamed));
        scheduler.nest(nest);
    }
}
