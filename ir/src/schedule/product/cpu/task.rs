//! The code for one block of a product.

use itertools::Itertools;

use super::Blocks;
use super::sides::Left;
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::Split;
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::indexing::unknown;
use crate::schedule::product::{COLUMNS, Contraction, ROWS};

pub(super) struct Task<'a, 'b> {
    emitter: &'a mut Emitter<'b>,
    blocks: Blocks,
    contraction: &'a Contraction,
    batch: &'a [Expr],
    /// The block's first row and column, and how many it has of each.
    corner: [Expr; 2],
    extents: [Expr; 2],
    identities: Vec<Value>,
    results: Scratch,
    /// The packed operands of each side. The left has no arrays if it is read in place.
    packed: [Scratch; 2],
}

/// Some consecutive terms or rows.
struct Run {
    first: Expr,
    count: Expr,
}

impl<'a, 'b> Task<'a, 'b> {
    pub fn new(
        (emitter, b): (&'a mut Emitter<'b>, &mut Builder),
        blocks: Blocks,
        contraction: &'a Contraction,
        batch: &'a [Expr],
        ranges: [[Expr; 2]; 2],
    ) -> Task<'a, 'b> {
        let corner = ranges.each_ref().map(|[start, _]| emitter.index.bind(b, start));
        let extents = ranges.map(|[start, end]| emitter.index.bind(b, &(end - start)));
        let identities = emitter.identities(b, &contraction.nest);
        let [left, right] = &contraction.product.types;
        let left = if blocks.left == Left::InPlace { &[][..] } else { left };
        let results = Scratch::new(b, &identities, blocks.max_rows * blocks.width());
        let packed = [
            Scratch::of(b, left, blocks.chunk * blocks.band),
            Scratch::of(b, right, blocks.chunk * blocks.width()),
        ];
        Task { emitter, blocks, contraction, batch, corner, extents, identities, results, packed }
    }

    fn value(&mut self, b: &mut Builder, expr: impl Into<Expr>) -> Value {
        self.emitter.index.value(b, &expr.into())
    }

    fn each(&mut self, b: &mut Builder, end: &Expr, body: impl FnOnce(&mut Self, &mut Builder, Expr)) {
        if *end == 1 {
            return body(self, b, 0.into());
        }
        let range = (self.value(b, 0), self.value(b, end), 1);
        b.for_each(range, |b, index| body(self, b, unknown(index)));
    }

    fn lanes(
        &mut self,
        b: &mut Builder,
        [start, end]: [&Expr; 2],
        body: impl FnOnce(&mut Self, &mut Builder, Expr),
    ) {
        let range = (self.value(b, start), self.value(b, end));
        b.for_each_lane(range, |b, lane| body(self, b, unknown(lane)));
    }

    /// Goes through a range in runs of at most `length`.
    fn runs(
        &mut self,
        b: &mut Builder,
        ([start, end], length): ([Expr; 2], i64),
        body: impl FnOnce(&mut Self, &mut Builder, Run),
    ) {
        let range = (self.value(b, start), self.value(b, end), length as u32);
        b.for_each(range, |b, first| {
            let count = self.emitter.index.bind(b, &(unknown(range.1) - unknown(first)).at_most(length));
            body(self, b, Run { first: unknown(first), count });
        });
    }

    /// `along` counts from the block's corner.
    fn operands(&mut self, b: &mut Builder, side: usize, along: &Expr, term: &Expr) -> Vec<Value> {
        let along = &self.corner[side] + along;
        self.contraction.operands((self.emitter, b), self.batch, side, (&along, term))
    }

    fn pack(&mut self, b: &mut Builder, side: usize, slot: Expr, values: &[Value]) {
        let slot = self.value(b, slot);
        self.packed[side].store(b, slot, values);
    }

    pub fn add_terms(&mut self, b: &mut Builder, terms: [Expr; 2]) {
        let Blocks { strip, chunk, band, .. } = self.blocks;
        let start = self.emitter.index.bind(b, &terms[0]);
        self.runs(b, (terms, chunk), |task, b, terms| {
            task.pack_panels(b, &terms);
            let is_later = task.emitter.index.less(b, &start, &terms.first);
            task.runs(b, ([0.into(), task.extents[ROWS].clone()], band), |task, b, rows| {
                task.pack_band(b, &rows, &terms);
                let strips = if band == strip { 1.into() } else { rows.count.div_ceil(strip) };
                task.each(b, &strips, |task, b, number| {
                    task.each(b, &task.panels(), |task, b, panel| {
                        task.multiply_strip(b, (&rows, &(number * strip)), &panel, (&terms, is_later));
                    });
                });
            });
        });
    }

    fn panels(&self) -> Expr {
        if self.blocks.panels == 1 {
            1.into()
        } else {
            self.extents[COLUMNS].div_ceil(self.blocks.panel_width())
        }
    }

    /// Where a panel's operands for a term start.
    fn panel_slot(&self, panel: &Expr, step: &Expr) -> Expr {
        (panel * self.blocks.chunk + step) * self.blocks.panel_width()
    }

    /// Fills `room` slots with what `operands` gives for each place, or with zeros from place `count` on. A loop of a
    /// fixed length has no ends to see to.
    fn pack_run(
        &mut self,
        b: &mut Builder,
        (side, slot): (usize, &Expr),
        (count, room): (Option<&Expr>, i64),
        operands: impl Fn(&mut Self, &mut Builder, &Expr) -> Vec<Value>,
    ) {
        self.lanes(b, [&0.into(), &room.into()], |task, b, place| {
            let is_present = match count {
                Some(count) => task.emitter.index.less(b, &place, count),
                None => b.constant(true),
            };
            let values = b.branch(is_present, |b, is_present| match is_present {
                true => operands(task, b, &place),
                false => task.contraction.product.types[side].iter().map(|&dtype| b.int(dtype, 0)).collect(),
            });
            task.pack(b, side, slot + place, &values);
        });
    }

    fn pack_panels(&mut self, b: &mut Builder, terms: &Run) {
        let width = self.blocks.panel_width();
        let whole = self.emitter.index.bind(b, &self.extents[COLUMNS].div_floor(width));
        let rest = self.emitter.index.bind(b, &(&self.extents[COLUMNS] - &whole * width));
        let has_rest = self.emitter.index.less(b, &0.into(), &rest);
        self.each(b, &terms.count, |task, b, step| {
            let pack = |task: &mut Self, b: &mut Builder, panel: &Expr, count| {
                task.pack_run(
                    b,
                    (COLUMNS, &task.panel_slot(panel, &step)),
                    (count, width),
                    |task, b, column| {
                        task.operands(b, COLUMNS, &(panel * width + column), &(&terms.first + &step))
                    },
                );
            };
            task.each(b, &whole, |task, b, panel| pack(task, b, &panel, None));
            b.when(has_rest, |b| pack(task, b, &whole, Some(&rest)));
        });
    }

    fn band_slot(&self, row: &Expr, step: &Expr) -> Expr {
        if self.blocks.left == Left::ByRows {
            row * self.blocks.chunk + step
        } else {
            step * self.blocks.band + row
        }
    }

    /// A strip that overhangs repeats the last row, or has zeros.
    fn pack_band(&mut self, b: &mut Builder, rows: &Run, terms: &Run) {
        let operands = |task: &mut Self, b: &mut Builder, row: &Expr, step: &Expr| {
            task.operands(b, ROWS, &(&rows.first + row), &(&terms.first + step))
        };
        let Blocks { strip, band, left, .. } = self.blocks;
        match left {
            Left::InPlace => {}
            Left::ByRows => self.each(b, &(rows.count.div_ceil(strip) * strip), |task, b, place| {
                let row = task.emitter.index.bind(b, &place.at_most(&rows.count - 1));
                task.lanes(b, [&0.into(), &terms.count], |task, b, step| {
                    let values = operands(task, b, &row, &step);
                    task.pack(b, ROWS, task.band_slot(&place, &step), &values);
                });
            }),
            Left::ByTerms => {
                let is_short = self.emitter.index.less(b, &rows.count, &band.into());
                b.branch(is_short, |b, is_short| {
                    self.each(b, &terms.count, |task, b, step| {
                        let (slot, count) =
                            (task.band_slot(&0.into(), &step), is_short.then_some(&rows.count));
                        task.pack_run(b, (ROWS, &slot), (count, band), |task, b, row| {
                            operands(task, b, row, &step)
                        });
                    });
                    Vec::new()
                });
            }
        }
    }

    /// The left operands for a row of the strip that starts so far into a band.
    fn row_operands(
        &mut self,
        b: &mut Builder,
        (rows, top): (&Run, &Expr),
        row: i64,
        (terms, step): (&Run, &Expr),
    ) -> Vec<Value> {
        if self.blocks.left == Left::InPlace {
            let row = self.emitter.index.bind(b, &(&rows.first + (&rows.count - 1).at_most(row)));
            return self.operands(b, ROWS, &row, &(&terms.first + step));
        }
        let slot = self.value(b, self.band_slot(top, step));
        self.packed[ROWS].load_past(b, slot, self.band_slot(&row.into(), &0.into()).constant_term())
    }

    fn multiply_strip(
        &mut self,
        b: &mut Builder,
        strip: (&Run, &Expr),
        panel: &Expr,
        (terms, is_later): (&Run, Value),
    ) {
        let Blocks { vectors, lanes, .. } = self.blocks;
        self.lanes(b, [&0.into(), &lanes.into()], |task, b, lane| {
            let (width, top) = (task.blocks.width(), &strip.0.first + strip.1);
            let corner = task.value(b, top * width + panel * task.blocks.panel_width() + &lane);
            let places = (0..task.blocks.strip).cartesian_product(0..vectors);
            let offsets = places.map(|(row, vector)| row * width + vector * lanes).collect_vec();
            // A reproducible chain goes on through the chunks. Otherwise each chunk's is added to the earlier ones.
            let never = b.constant(false);
            let [goes_on, adds] =
                if task.contraction.nest.is_chained() { [is_later, never] } else { [never, is_later] };
            let initial = b.branch(goes_on, |b, goes_on| match goes_on {
                true => {
                    offsets.iter().flat_map(|&offset| task.results.load_past(b, corner, offset)).collect()
                }
                false => task.identities.repeat(offsets.len()),
            });
            let steps = (task.value(b, 0), task.value(b, &terms.count), 1);
            let totals = b.repeat(steps, &initial, |b, step, totals| {
                let slot = task.value(b, task.panel_slot(panel, &unknown(step)) + &lane);
                let columns =
                    (0..vectors).map(|vector| task.packed[COLUMNS].load_past(b, slot, vector * lanes));
                let columns = columns.collect_vec();
                let rows = (0..task.blocks.strip).zip(totals.chunks(columns.len() * task.identities.len()));
                let rows = rows.flat_map(|(row, totals)| {
                    let operands = task.row_operands(b, strip, row, (terms, &unknown(step)));
                    task.contraction.add_term((task.emitter, b), totals, [&[operands], &columns])
                });
                rows.collect()
            });
            b.branch(adds, |b, adds| {
                for (&offset, totals) in offsets.iter().zip(totals.chunks(task.identities.len())) {
                    let mut totals = totals.to_vec();
                    if adds {
                        let earlier = task.results.load_past(b, corner, offset);
                        totals = task.emitter.combine(b, &task.contraction.nest, &earlier, &totals);
                    }
                    task.results.store_past(b, corner, offset, &totals);
                }
                Vec::new()
            });
        });
    }

    pub fn write_block(&mut self, b: &mut Builder, split: &Split, part: &Expr) {
        let [height, breadth] = self.extents.clone();
        self.each(b, &height, |task, b, row| {
            task.lanes(b, [&0.into(), &breadth], |task, b, column| {
                let slot = task.value(b, &row * task.blocks.width() + &column);
                let totals = task.results.load(b, slot);
                let kept = [task.batch, &[&task.corner[ROWS] + row, &task.corner[COLUMNS] + column]].concat();
                task.emitter.finish(b, &task.contraction.nest, split, (&kept, part), &totals);
            });
        });
    }
}
