//! Scatters on a CPU, which needs no atomics. Each task has a copy of a small result to itself, or some bins of a large
//! one. Either way the order of a bin's updates is fixed.

mod listed;

use itertools::Itertools;

use self::listed::Listed;
use super::{UPDATES_PER_ELEMENT, sends_rows, total_cells};
use crate::Op;
use crate::float_sum::FloatSum;
use crate::index::{Expr, axes, flatten};
use crate::kernel::{Address, Builder, Memory, Value};
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::common::{cpu, gpu};
use crate::schedule::{Scheduler, nth_run};
use crate::stage::{ArrayId, ScalarStep, Sink};

const MIN_UPDATES_PER_TASK: i64 = 1 << 16;
const MAX_TASKS: i64 = 64;

/// A task with more updates than this runs so long that it must notice an interruption itself.
const LONG_TASK: i64 = 1 << 27;

/// A task with at most this many elements has several copies of them, which neighbouring updates take turns at,
/// so that a run of updates to one element is not one chain through memory.
const FEW_BINS: i64 = 1024;
const TURNS: i64 = 4;

/// Rows have copies only of a result that stays in the cache. Those of a larger one cost more than the rows do.
const MAX_COPIED_ROW_ELEMENTS: i64 = 1 << 15;

/// Every owner goes through all the indices, so elements have owners only if that is light work, and their bins do not
/// stay in the cache.
const MAX_OWNED_COST: i64 = 32;
const MIN_OWNED_ELEMENTS: i64 = 1 << 17;

/// How many tasks share the bins of a result that has no copies: a power of two. They change no bin's order.
fn owners(scheduler: &Scheduler, nest: &Nest, bins: &Expr, by_rows: bool) -> i64 {
    let (threads, updates) = (scheduler.capabilities.compute_units, nest.domain.iter().product::<Expr>());
    let reaches = |least, size: &Expr| scheduler.assumptions.at_most(scheduler.grain(least), size);
    let pays = threads > 1
        && reaches(MIN_UPDATES_PER_TASK, &updates)
        && (by_rows || (nest.work() <= MAX_OWNED_COST && reaches(MIN_OWNED_ELEMENTS, bins)));
    if pays { 1 << threads.ilog2() } else { 1 }
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId, sum: Option<FloatSum>) {
    let shape = scheduler.arrays[result].ty.shape.clone();
    let (bins, updates): (Expr, Expr) = (shape.iter().product(), nest.domain.iter().product());
    let (length, least) = (scheduler.grain(cpu::COLUMNS), scheduler.grain(MIN_UPDATES_PER_TASK));
    let by_rows = sends_rows(nest, &shape);
    // A short row leaves most lanes idle, so dear values are better computed with lanes along the rows.
    let stored = (by_rows && nest.short_axis().is_some() && nest.cost() > MAX_OWNED_COST)
        .then(|| with_values_stored(scheduler, nest, result));
    let nest = stored.as_ref().unwrap_or(nest);
    let wanted = updates.div_floor((&bins * UPDATES_PER_ELEMENT).at_least(least)).at_most(MAX_TASKS);
    let private = !scheduler.assumptions.at_most(&wanted, 1)
        && (!by_rows || scheduler.assumptions.at_most(&bins, scheduler.grain(MAX_COPIED_ROW_ELEMENTS)));
    let (tasks, owners) = if private {
        (wanted.div_ceil(2) * 2, 1)
    } else {
        (1.into(), owners(scheduler, nest, &bins, by_rows))
    };
    let copies = if private { scheduler.temporary(result, None, vec![&tasks * &bins]) } else { result };

    let (few, width) = (scheduler.grain(FEW_BINS), sum.map_or(1, FloatSum::width));
    let turn_cells = (few * TURNS + 1) * width;
    let takes_turns = private
        && !by_rows
        && scheduler.assumptions.at_most(&bins, few)
        && (turn_cells + 2 * length) as usize * size_of::<u64>() <= scheduler.capabilities.max_shared_bytes;
    let cell = sum.map_or(scheduler.arrays[result].ty.dtype, FloatSum::cell);
    let sum_in_buffer = sum.filter(|_| !takes_turns);
    let cells = sum_in_buffer
        .map_or(copies, |_| scheduler.temporary(result, Some(cell), vec![&tasks * &bins * width]));

    let is_long = !scheduler.assumptions.at_most(updates, &tasks * LONG_TASK);

    if owners > 1 {
        scheduler.parallel(&[&bins * width], 2.into(), |emitter, b, at| {
            let empty = empty_cell(emitter, b, nest, sum);
            emitter.store(b, cells, &at[0], empty);
        });
    }
    scheduler.launch(&tasks * owners, 1, |emitter, b| {
        let [group, _] = gpu::ids(b);
        let (number, owner) = if owners > 1 { (0.into(), group) } else { (group, 0.into()) };
        let turns = takes_turns.then(|| b.shared(cell, turn_cells as u32));
        let bins = emitter.index.size(b, &bins);
        let task = Task { nest, number, bins, sum, width, cells, turns, is_long };
        if owners == 1 {
            task.clear(emitter, b);
        }
        if by_rows || owners > 1 {
            Listed { task: &task, shape: &shape, by_rows, owner, owners }.update(
                emitter,
                b,
                (&tasks, length),
            );
        } else {
            task.update(emitter, b, &shape, (&tasks, length));
        }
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

fn with_values_stored(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId) -> Nest {
    let values = scheduler.temporary(result, None, nest.domain.clone());
    let (mut storing, mut reading) = (nest.clone(), nest.clone());
    (storing.stages[0].sink, storing.stages[0].results[0].1) = (Sink::Store, values);
    scheduler.nest(storing);
    let stage = &mut reading.stages[0];
    stage.results[0].0 = stage.steps.len();
    stage.steps.push(ScalarStep::Read(values, vec![flatten(&axes(nest.domain.len()), &nest.domain)]));
    reading
}

fn empty_cell(emitter: &mut Emitter, b: &mut Builder, nest: &Nest, sum: Option<FloatSum>) -> Value {
    match sum {
        Some(sum) => b.int(sum.cell(), 0),
        None => emitter.identities(b, nest)[0],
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
        let empty = empty_cell(emitter, b, self.nest, self.sum);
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
