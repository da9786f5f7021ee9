//! Scatters on a CPU, which needs no atomics.

use itertools::Itertools;

use super::{UPDATES_PER_ELEMENT, total_cells};
use crate::Op;
use crate::float_sum::FloatSum;
use crate::index::Expr;
use crate::kernel::{Address, Builder, Memory, Value};
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::common::{cpu, gpu};
use crate::schedule::{Scheduler, nth_run};
use crate::stage::ArrayId;

const MIN_UPDATES_PER_TASK: i64 = 1 << 16;
const MAX_TASKS: i64 = 64;

/// A task with more updates than this runs so long that it must notice an interruption itself.
const LONG_TASK: i64 = 1 << 27;

/// A task with at most this many elements has several copies of them, which neighbouring updates take turns at,
/// so that a run of updates to one element is not one chain through memory.
const FEW_BINS: i64 = 1024;
const TURNS: i64 = 4;

/// Each task has a copy to itself, so the order of the updates is fixed.
pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId, sum: Option<FloatSum>) {
    let shape = scheduler.arrays[result].ty.shape.clone();
    let (bins, updates): (Expr, Expr) = (shape.iter().product(), nest.domain.iter().product());
    let (length, least) = (scheduler.grain(cpu::COLUMNS), scheduler.grain(MIN_UPDATES_PER_TASK));
    let wanted = updates.div_floor((&bins * UPDATES_PER_ELEMENT).at_least(least)).at_most(MAX_TASKS);
    let private = !scheduler.assumptions.at_most(&wanted, 1);
    let tasks = if private { wanted } else { 1.into() };
    let copies = if private { scheduler.temporary(result, None, vec![&tasks * &bins]) } else { result };

    let (few, width) = (scheduler.grain(FEW_BINS), sum.map_or(1, FloatSum::width));
    let turn_cells = (few * TURNS + 1) * width;
    let takes_turns = private
        && scheduler.assumptions.at_most(&bins, few)
        && (turn_cells + 2 * length) as usize * size_of::<u64>() <= scheduler.capabilities.max_shared_bytes;
    let cell = sum.map_or(scheduler.arrays[result].ty.dtype, FloatSum::cell);
    let sum_in_buffer = sum.filter(|_| !takes_turns);
    let cells = sum_in_buffer
        .map_or(copies, |_| scheduler.temporary(result, Some(cell), vec![&tasks * &bins * width]));

    let is_long = !scheduler.assumptions.at_most(updates, &tasks * LONG_TASK);

    scheduler.launch(tasks.clone(), 1, |emitter, b| {
        let [number, _] = gpu::ids(b);
        let turns = takes_turns.then(|| b.shared(cell, turn_cells as u32));
        let bins = emitter.index.size(b, &bins);
        let task = Task { nest, number, bins, sum, width, cells, turns, is_long };
        task.clear(emitter, b);
        task.update(emitter, b, &shape, (&tasks, length));
        if takes_turns {
            task.combine_turns(emitter, b, copies);
        }
    });
    if let Some(sum) = sum_in_buffer {
        total_cells(scheduler, nest, sum, (cells, copies), &tasks * &bins);
    }
    if private {
        scheduler.nest(nest.over_arrays(&[copies], &[result], vec![tasks, bins], vec![true, false]));
    }
}

/// One task and its own copy of the result. A slot is a bin, or one turn's share of a bin.
struct Task<'a> {
    nest: &'a Nest,
    number: Expr,
    bins: Expr,
    sum: Option<FloatSum>,
    /// The cells in a slot.
    width: i64,
    /// The slots of all tasks, unless they take turns.
    cells: ArrayId,
    /// The turns' slots, and one more that takes the updates that are dropped.
    turns: Option<Memory>,
    is_long: bool,
}

impl Task<'_> {
    fn address(&self, emitter: &mut Emitter, b: &mut Builder, cell: Expr) -> Address {
        match self.turns {
            Some(turns) => Address { multiple: 1, ..emitter.index.address(b, turns, &cell) },
            None => emitter.exact_address(b, self.cells, &(&self.number * &self.bins * self.width + cell)),
        }
    }

    fn clear(&self, emitter: &mut Emitter, b: &mut Builder) {
        let empty = match self.sum {
            Some(sum) => b.int(sum.cell(), 0),
            None => emitter.identities(b, self.nest)[0],
        };
        let slots = if self.turns.is_some() { &self.bins * TURNS + 1 } else { self.bins.clone() };
        let [zero, cells] = [0.into(), slots * self.width].map(|limit| emitter.index.value(b, &limit));
        b.for_each_lane((zero, cells), |b, cell| {
            let at = self.address(emitter, b, unknown(cell));
            b.store(at, &[empty]);
        });
    }

    /// Goes through this task's share of the updates, in runs of `length`.
    fn update(&self, emitter: &mut Emitter, b: &mut Builder, shape: &[Expr], (tasks, length): (&Expr, i64)) {
        let (row_length, rows) = self.nest.domain.split_last().expect("a nest has an axis");
        let run_shape = [rows, &[row_length.div_ceil(length)]].concat();
        let runs: Expr = run_shape.iter().product();
        let [per_task, runs] = [&runs.div_ceil(tasks), &runs].map(|size| emitter.index.size(b, size));
        let [first, stop] =
            nth_run(&self.number, per_task, &runs).map(|limit| emitter.index.value(b, &limit));
        let takes_turns = self.turns.is_some();
        let dropped = if takes_turns { &self.bins * TURNS * self.width } else { (-1).into() };
        let dropped = emitter.index.value(b, &dropped);
        b.for_each((first, stop, 1), |b, run| {
            if self.is_long {
                emitter.go_on(b);
            }
            let mut position = emitter.index.unflatten(b, &unknown(run), &run_shape);
            let range = nth_run(&position[rows.len()], length, row_length)
                .map(|limit| emitter.index.value(b, &limit));
            let prepare = |emitter: &mut Emitter, b: &mut Builder, lane| {
                position[rows.len()] = unknown(lane);
                let update = emitter.point(b, self.nest, &position);
                let (inside, bin) = emitter.index.locate(b, &update[1..], shape);
                let slot = if takes_turns { bin * TURNS + unknown(lane).modulo(TURNS) } else { bin };
                let cell = emitter.index.value(b, &(slot * self.width));
                let term = self.sum.map_or(update[0], |sum| b.cast(update[0], sum.cell()));
                vec![b.select(inside, cell, dropped), term]
            };
            cpu::prepared((emitter, b), (range, length), prepare, |emitter, b, _, update| {
                let kept =
                    if takes_turns { b.constant(true) } else { b.apply(Op::Ne, &[update[0], dropped]) };
                b.when(kept, |b| self.apply(emitter, b, update[0], update[1]));
            });
        });
    }

    fn apply(&self, emitter: &mut Emitter, b: &mut Builder, cell: Value, update: Value) {
        let at = self.address(emitter, b, unknown(cell));
        let Some(sum) = self.sum else {
            let old = b.load(at);
            let new = emitter.combine(b, self.nest, &[old], &[update]);
            return b.store(at, &new);
        };
        sum.add(b, at, update, &mut |b, at, term| {
            let old = b.load(at);
            let new = b.apply(Op::Add, &[old, term]);
            b.store(at, &[new]);
            old
        });
    }

    fn combine_turns(&self, emitter: &mut Emitter, b: &mut Builder, copies: ArrayId) {
        let turns = self.turns.expect("the task takes turns");
        let [zero, bins] = [&0.into(), &self.bins].map(|limit| emitter.index.value(b, limit));
        b.for_each_lane((zero, bins), |b, bin| {
            let cells = (0..self.width).flat_map(|quad| {
                let at = emitter.index.address(b, turns, &((unknown(bin) * self.width + quad) * TURNS));
                b.load_several(at, TURNS as usize)
            });
            let cells = cells.collect_vec();
            let parts = match self.sum {
                None => cells,
                Some(sum) => {
                    let identities = emitter.identities(b, self.nest);
                    let totals = cells.chunks(self.width as usize).map(|slot| sum.total(b, slot));
                    identities.into_iter().chain(totals).collect()
                }
            };
            let total = emitter.combine(b, self.nest, &parts[..1], &parts[1..]);
            emitter.store(b, copies, &(&self.number * &self.bins + unknown(bin)), total[0]);
        });
    }
}
