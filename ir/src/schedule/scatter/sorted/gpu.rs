//! Each update takes a ticket from its row's atomic counter, and a scan of the counts gives it a place.
//!
//! One row may get most of the updates. So the order is cut into chunks, and those that lie within one row are totalled
//! first, side by side.

use itertools::Itertools;

use super::{Sorted, Totals};
use crate::float_sum::FloatSum;
use crate::index::Expr;
use crate::kernel::{AtomicOp, Builder, Value};
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::gpu::parallel;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::item::{Item, RUN};
use crate::schedule::common::nest::Nest;
use crate::schedule::scatter::sends_rows;
use crate::schedule::{Scheduler, nth_run, scan};
use crate::stage::ArrayId;
use crate::{DType, Op};

/// Atomics are the quicker for shorter rows, and for fewer elements than repay the further launches.
const MIN_ROW: i64 = 16;
const MIN_ELEMENTS: i64 = 1 << 23;

/// The most updates for each length of chunk. A work-item may have to go through all the chunks.
const CHUNKS: [(i64, i64); 2] = [(1 << 20, 64), (1 << 24, 512)];

/// A table of fewer rows leaves too few work-items to total them. Its copies keep atomics apart well enough.
const MIN_ROWS: i64 = 1 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Chunks {
    /// The updates in a chunk, and the columns that a work-item takes.
    chunk: i64,
    run: i64,
    sum: Option<FloatSum>,
}

impl Chunks {
    /// `None` unless a GPU should sort the updates.
    pub fn choose(
        scheduler: &Scheduler,
        nest: &Nest,
        result: ArrayId,
        sum: Option<FloatSum>,
    ) -> Option<Chunks> {
        let reaches = |least, size: &Expr| scheduler.assumptions.at_most(scheduler.grain(least), size);
        let ((length, rows), table) = (nest.domain.split_last()?, &scheduler.arrays[result].ty);
        // The kernels bind up to four buffers of their own, and the counters are atomic only at 32 bits.
        let buffers = nest.stages[0].reads().map(|(array, _)| array).unique().count() + 4;
        let suits = !scheduler.on_cpu()
            && scheduler.index_type == DType::I32
            && buffers <= scheduler.capabilities.max_buffers
            && sends_rows(nest, &table.shape)
            && reaches(MIN_ROWS, &table.shape[..table.shape.len() - 1].iter().product())
            && reaches(MIN_ROW, length)
            && reaches(MIN_ELEMENTS, &nest.domain.iter().product());
        suits.then_some(())?;
        let sum = match sum {
            Some(FloatSum::FixedPoint) => {
                Some(scheduler.capabilities.has_natively(DType::F64).then_some(FloatSum::Widened)?)
            }
            other => other,
        };
        let count: Expr = rows.iter().product();
        let (_, chunk) = CHUNKS.into_iter().find(|&(most, _)| scheduler.assumptions.at_most(&count, most))?;
        Some(Chunks { chunk, run: Item::run_for(scheduler, nest, true), sum })
    }

    pub fn schedule(self, scheduler: &mut Scheduler, nest: &Nest, result: ArrayId) {
        let Chunks { chunk, run, sum } = scheduler.adopt("a scatter of sorted rows", self);
        let shape = scheduler.arrays[result].ty.shape.clone();
        let sorted = Sorted::new(scheduler, nest, &shape);
        sorted.sort_by_atomics(scheduler);
        let nest =
            &if run == RUN { nest.clone().with_multiples(RUN, scheduler.assumptions) } else { nest.clone() };
        let runs = shape[shape.len() - 1].div_floor(run);
        let chunks = sorted.updates.count().div_ceil(chunk);
        // A widened sum stays wide, so that no chunk overflows.
        let wide = (sum == Some(FloatSum::Widened)).then_some(DType::F64);
        let subtotals = scheduler.temporary(result, wide, vec![chunks.clone(), &runs * run]);
        let rows =
            Rows { sorted: &sorted, totals: Totals { nest, sum }, chunk, run, runs: runs.clone(), subtotals };
        parallel(scheduler, &[chunks, runs.clone()], |emitter, b, at| rows.total_chunk(emitter, b, &at));
        parallel(scheduler, &[sorted.rows.clone(), runs], |emitter, b, at| {
            rows.total_row(emitter, b, &at, result)
        });
    }
}

impl Sorted<'_> {
    /// Each count stands one place later than its row, so that their scan gives the starts.
    fn sort_by_atomics(&self, scheduler: &mut Scheduler) {
        let [updates, all] = [self.order, self.starts].map(|array| scheduler.arrays[array].ty.shape.clone());
        let tickets = scheduler.temporary(self.order, None, updates.clone());
        let counts = scheduler.temporary(self.order, None, vec![&all[0] + 1]);
        parallel(scheduler, &[&all[0] + 1], |emitter, b, at| {
            let zero = b.constant(0);
            emitter.store(b, counts, &at[0], zero);
        });
        parallel(scheduler, &updates, |emitter, b, at| {
            let row = self.note_destination(emitter, b, &at[0]);
            let (count, one) = (emitter.exact_address(b, counts, &(row + 1)), b.constant(1));
            let ticket = b.atomic(AtomicOp::Add, count, one);
            emitter.store(b, tickets, &at[0], ticket);
        });
        scan::running_sums(scheduler, counts, self.starts);
        parallel(scheduler, &updates, |emitter, b, at| {
            let [row, ticket] =
                [self.destinations, tickets].map(|array| unknown(emitter.load(b, array, &at[0])));
            let (start, update) = (emitter.load(b, self.starts, &row), emitter.index.value(b, &at[0]));
            emitter.store(b, self.order, &(unknown(start) + ticket), update);
        });
    }
}

/// A work-item is at a chunk or a row, and at a run of columns.
struct Rows<'a> {
    sorted: &'a Sorted<'a>,
    totals: Totals<'a>,
    chunk: i64,
    run: i64,
    /// The runs in a row.
    runs: Expr,
    subtotals: ArrayId,
}

impl Rows<'_> {
    fn offset(&self, line: &Expr, run: &Expr) -> Expr {
        (line * &self.runs + run) * self.run
    }

    fn add_updates(
        &self,
        code: (&mut Emitter, &mut Builder),
        range: [Expr; 2],
        run: &Expr,
        cells: &[Value],
    ) -> Vec<Value> {
        let columns = (0..self.run).map(|step| run * self.run + step).collect_vec();
        self.totals.add_each(code, range, cells, |emitter, b, place| {
            self.sorted.values(emitter, b, self.totals.nest, place, &columns)
        })
    }

    fn total_chunk(&self, emitter: &mut Emitter, b: &mut Builder, at: &[Expr]) {
        let [start, end] = nth_run(&at[0], self.chunk, &self.sorted.updates.count());
        let rows = [&start, &(&end - 1)].map(|place| {
            let update = emitter.load(b, self.sorted.order, place);
            emitter.load(b, self.sorted.destinations, &unknown(update))
        });
        let is_in_one_row = b.apply(Op::Eq, &rows);
        b.when(is_in_one_row, |b| {
            let empty = self.totals.empty(emitter, b, self.run as usize);
            let cells = self.add_updates((emitter, b), [start, end], &at[1], &empty);
            let sum = self.totals.sum.filter(|&sum| sum != FloatSum::Widened);
            Totals { sum, ..self.totals }.store(
                (emitter, b),
                self.subtotals,
                &self.offset(&at[0], &at[1]),
                &cells,
            );
        });
    }

    /// Adds the updates before the row's first whole chunk, its whole chunks, and the updates after those.
    fn total_row(&self, emitter: &mut Emitter, b: &mut Builder, at: &[Expr], result: ArrayId) {
        let [start, end] = self.sorted.range(emitter, b, &at[0]);
        let first = emitter.index.bind(b, &start.div_ceil(self.chunk));
        let stop = emitter.index.bind(b, &end.div_floor(self.chunk).at_least(&first));
        let empty = self.totals.empty(emitter, b, self.run as usize);
        let cells = self.add_updates((emitter, b), [start, end.at_most(&first * self.chunk)], &at[1], &empty);
        let cells = self.totals.add_each((emitter, b), [first, stop.clone()], &cells, |emitter, b, chunk| {
            (0..self.run)
                .map(|step| emitter.load(b, self.subtotals, &(self.offset(chunk, &at[1]) + step)))
                .collect()
        });
        let cells = self.add_updates((emitter, b), [stop * self.chunk, end], &at[1], &cells);
        self.totals.store((emitter, b), result, &self.offset(&at[0], &at[1]), &cells);
    }
}
