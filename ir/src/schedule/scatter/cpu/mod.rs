//! Scatters on a CPU, which needs no atomics. Each task has a copy of a small result to itself, or some bins of a large
//! one. Either way the order of a bin's updates is fixed.

mod listed;

use itertools::Itertools;

use self::listed::{Listed, Owners};
use super::updates::{empty_cell, updated};
use super::{UPDATES_PER_ELEMENT, sends_rows, sorted, total_cells};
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

/// A task of more additions than this runs so long that it must notice an interruption itself.
const LONG_TASK: i64 = 1 << 30;

/// A task with at most this many elements has several copies of them, which neighbouring updates take turns at,
/// so that a run of updates to one element is not one chain through memory.
const FEW_BINS: i64 = 1024;
const TURNS: i64 = 4;

/// Rows have copies only of a result that stays in the cache. Those of a larger one cost more than the rows do.
const MAX_COPIED_ROW_ELEMENTS: i64 = 1 << 15;

/// A row of this many elements repays the sorting of its index.
const MIN_SORTED_ROW: i64 = 32;

/// Every owner may go through all the indices, so elements have owners only if that is light work, and their bins do
/// not stay in the cache.
const MAX_OWNED_COST: i64 = 32;
const MIN_OWNED_ELEMENTS: i64 = 1 << 17;

/// How the updates are shared out. Only the owners depend on the threads, and they change no bin's order.
#[derive(Clone, Debug)]
struct Sharing {
    /// Each takes a share of the updates into a copy of the result.
    copies: Expr,
    method: Method,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    /// A task takes its updates one by one.
    Direct,
    /// Likewise, into [several cells](TURNS) for each bin.
    Turns,
    /// Several tasks may share a copy's elements or rows.
    Listed {
        by_rows: bool,
        owners: i64,
    },
    SortedRows,
}

impl Sharing {
    fn choose(scheduler: &Scheduler, nest: &Nest, shape: &[Expr], sum: Option<FloatSum>) -> Sharing {
        let (bins, updates): (Expr, Expr) = (shape.iter().product(), nest.domain.iter().product());
        let reaches = |least, size: &Expr| scheduler.assumptions.at_most(scheduler.grain(least), size);
        let is_within = |size: &Expr, most| scheduler.assumptions.at_most(size, scheduler.grain(most));
        let by_rows = sends_rows(nest, shape);
        let per_copy = (&bins * UPDATES_PER_ELEMENT).at_least(scheduler.grain(MIN_UPDATES_PER_TASK));
        let threads = i64::from(scheduler.capabilities.compute_units);
        let mut wanted = updates.div_floor(per_copy).at_most(MAX_TASKS);
        // Dear updates are not shared among owners, so each thread needs a copy. Integers do not show how many there were.
        let is_exact = nest.accumulated().all(|array| !scheduler.arrays[array].ty.dtype.is_float());
        if is_exact && !by_rows && nest.work() > MAX_OWNED_COST {
            let affordable = updates.div_floor(bins.at_least(scheduler.grain(MIN_UPDATES_PER_TASK)));
            wanted = wanted.at_least(affordable.at_most(threads));
        }
        let is_copied = !scheduler.assumptions.at_most(&wanted, 1)
            && (!by_rows || is_within(&bins, MAX_COPIED_ROW_ELEMENTS));
        let copies = if is_copied { wanted.div_ceil(2) * 2 } else { 1.into() };
        let has_many = || reaches(MIN_UPDATES_PER_TASK, &updates);
        let turns_fit = || {
            let cells = turn_cells(scheduler, sum) + 2 * scheduler.grain(cpu::COLUMNS);
            cells as usize * size_of::<u64>() <= scheduler.capabilities.max_shared_bytes
        };
        // One task may get all the sorted rows, and it cannot be interrupted.
        let sorts = || {
            reaches(MIN_SORTED_ROW, &shape[shape.len() - 1])
                && scheduler.assumptions.at_most(&updates * nest.work(), LONG_TASK)
        };
        let method = if by_rows && !is_copied && has_many() && sorts() {
            Method::SortedRows
        } else if by_rows
            || (has_many() && nest.work() <= MAX_OWNED_COST && reaches(MIN_OWNED_ELEMENTS, &bins))
        {
            let has_threads =
                |owners: &i64| has_many() && scheduler.assumptions.at_most(&copies * *owners, threads);
            Method::Listed { by_rows, owners: [32, 16, 8, 4, 2].into_iter().find(has_threads).unwrap_or(1) }
        } else if is_copied && is_within(&bins, FEW_BINS) && turns_fit() {
            Method::Turns
        } else {
            Method::Direct
        };
        Sharing { copies, method }
    }
}

fn turn_cells(scheduler: &Scheduler, sum: Option<FloatSum>) -> i64 {
    (scheduler.grain(FEW_BINS) * TURNS + 1) * sum.map_or(1, FloatSum::width)
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId, sum: Option<FloatSum>) {
    let shape = scheduler.arrays[result].ty.shape.clone();
    // A short row leaves most lanes idle, so dear values are better computed with lanes along the rows.
    let stored = (sends_rows(nest, &shape) && nest.short_axis().is_some() && nest.cost() > MAX_OWNED_COST)
        .then(|| with_values_stored(scheduler, nest, result));
    let nest = stored.as_ref().unwrap_or(nest);
    let sharing = scheduler.adopt("a scatter", Sharing::choose(scheduler, nest, &shape, sum));
    if sharing.method == Method::SortedRows {
        return sorted::on_cpu(scheduler, nest, result, sum);
    }
    if sharing.copies == 1 {
        return fill_copies(scheduler, nest, (&shape, result), &sharing, sum);
    }
    let all = vec![sharing.copies.clone(), shape.iter().product()];
    let copies = scheduler.temporary(result, None, all.clone());
    fill_copies(scheduler, nest, (&shape, copies), &sharing, sum);
    scheduler.nest(nest.over_arrays(&[copies], &[result], all, vec![true, false]));
}

fn fill_copies(
    scheduler: &mut Scheduler,
    nest: &Nest,
    (shape, copies): (&[Expr], ArrayId),
    Sharing { copies: tasks, method }: &Sharing,
    sum: Option<FloatSum>,
) {
    let (bins, width) = (shape.iter().product::<Expr>(), sum.map_or(1, FloatSum::width));
    let cell = sum.map_or(scheduler.arrays[copies].ty.dtype, FloatSum::cell);
    let sum_in_buffer = sum.filter(|_| *method != Method::Turns);
    let all_cells = vec![tasks * &bins * width];
    let cells = sum_in_buffer.map_or(copies, |_| scheduler.temporary(copies, Some(cell), all_cells.clone()));
    let owners = match *method {
        Method::Listed { by_rows, owners } => {
            Some(Owners::new(scheduler, nest, shape, (by_rows, owners), tasks))
        }
        _ => None,
    };
    let per_copy = owners.as_ref().map_or(1, |owners| owners.count);
    if per_copy > 1 {
        scheduler.parallel(&all_cells, 2.into(), |emitter, b, at| {
            let empty = empty_cell(emitter, b, nest, sum);
            emitter.store(b, cells, &at[0], empty);
        });
    }
    let is_long = !scheduler
        .assumptions
        .at_most(nest.domain.iter().product::<Expr>() * nest.work().max(8), tasks * LONG_TASK);
    let (turn_cells, length) = (turn_cells(scheduler, sum), scheduler.grain(cpu::COLUMNS));
    scheduler.launch(tasks * per_copy, 1, |emitter, b| {
        let [group, _] = gpu::ids(b);
        let number = emitter.index.bind(b, &group.div_floor(per_copy));
        let turns = (*method == Method::Turns).then(|| b.shared(cell, turn_cells as u32));
        let task =
            Task { nest, number, bins: emitter.index.size(b, &bins), sum, width, cells, turns, is_long };
        if per_copy == 1 {
            task.clear(emitter, b);
        }
        match &owners {
            Some(owners) => Listed { task: &task, owners, owner: group.modulo(per_copy) }.update(emitter, b),
            None => task.update(emitter, b, shape, (tasks, length)),
        }
        if turns.is_some() {
            task.combine_turns(emitter, b, copies);
        }
    });
    if let Some(sum) = sum_in_buffer {
        total_cells(scheduler, nest, sum, (cells, copies), tasks * bins);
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
            let order = if takes_turns { cpu::Order::Rising } else { cpu::Order::Spread };
            cpu::prepared((emitter, b), (range, length, order), prepare, |emitter, b, _, update| {
                let kept =
                    if takes_turns { b.constant(true) } else { b.apply(Op::Ne, &[update[0], dropped]) };
                b.when(kept, |b| self.apply(emitter, b, update[0], update[1]));
            });
        });
    }

    fn apply(&self, emitter: &mut Emitter, b: &mut Builder, cell: Value, update: Value) {
        let at = self.address(emitter, b, unknown(cell));
        let places = (0..self.width as i32).map(|number| super::sum::cell(at, number)).collect_vec();
        let old = places.iter().map(|&at| b.load(at)).collect_vec();
        let new = updated((emitter, b), self.nest, self.sum, &old, update);
        places.into_iter().zip(new).for_each(|(at, value)| b.store(at, &[value]));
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
