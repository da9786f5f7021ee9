//! Scatters and histograms. Updates go to private copies of the result wherever those are small beside the
//! updates, and the copies are then combined.

use super::emit::Emitter;
use super::indexing::unknown;
use super::item::Item;
use super::nest::Nest;
use super::{Scheduler, cpu, gpu, nth_run};
use crate::error::{Error, Result};
use crate::index::Expr;
use crate::kernel::{Address, AtomicOp, Builder, Value};
use crate::stage::{ArrayId, Combiner};
use crate::{DType, Op};

/// A private copy is worth its own filling and combining if it takes this many updates for each element.
const UPDATES_PER_ELEMENT: i64 = 4;

const MIN_UPDATES_PER_TASK: i64 = 1 << 16;
const MAX_TASKS: i64 = 64;

/// A task with at most this many elements has several copies of them, which neighbouring updates take turns at,
/// so that a run of updates to one element is not one chain through memory.
const FEW_BINS: i64 = 1024;
const TURNS: i64 = 4;

/// The most elements of a group's private copy. The small size leaves room for more groups at once.
const SHARED_SIZES: [i64; 2] = [256, 4096];

/// The trips of a work-item's loop over updates.
const MIN_TRIPS: i64 = 4;
const MAX_TRIPS: i64 = 128;

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Result<()> {
    let result = nest.accumulated().next().expect("a scatter has a result");
    if scheduler.on_cpu() {
        on_cpu(scheduler, nest, result);
    } else if scheduler.arrays[result].ty.dtype.bytes() > 4 {
        return Err(Error::Unsupported(
            "a scatter of 64-bit elements is limited to 2^31 updates on a GPU".into(),
        ));
    } else {
        on_gpu(scheduler, nest, result);
    }
    Ok(())
}

/// Each task has a copy to itself, so the order of the updates is fixed.
fn on_cpu(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId) {
    let shape = scheduler.arrays[result].ty.shape.clone();
    let (bins, updates): (Expr, Expr) = (shape.iter().product(), nest.domain.iter().product());
    let (row_length, rows) = nest.domain.split_last().expect("a nest has an axis");
    let (length, least) = (scheduler.grain(cpu::COLUMNS), scheduler.grain(MIN_UPDATES_PER_TASK));
    let run_shape = [rows, &[row_length.div_ceil(length)]].concat();
    let runs: Expr = run_shape.iter().product();
    let wanted = updates.div_floor((&bins * UPDATES_PER_ELEMENT).at_least(least)).at_most(MAX_TASKS);
    let private = !scheduler.assumptions.at_most(&wanted, 1);
    let tasks = if private { wanted } else { 1.into() };
    let copies = if private { scheduler.temporary(result, None, vec![&tasks * &bins]) } else { result };

    let (few, dtype) = (scheduler.grain(FEW_BINS), scheduler.arrays[result].ty.dtype);
    let takes_turns = private
        && scheduler.assumptions.at_most(&bins, few)
        && (few * TURNS + 1 + 2 * length) as usize * size_of::<u64>()
            <= scheduler.capabilities.max_shared_bytes;

    scheduler.launch(tasks.clone(), 1, |emitter, b| {
        let [task, _] = gpu::ids(b);
        let [bins, per_task, runs] =
            [&bins, &runs.div_ceil(&tasks), &runs].map(|size| emitter.index.size(b, size));
        let identity = emitter.identities(b, nest)[0];
        // The element after the last copy takes the updates that are dropped.
        let turns = takes_turns.then(|| b.shared(dtype, (few * TURNS + 1) as u32));
        let (held, dropped) =
            if takes_turns { (&bins * TURNS + 1, &bins * TURNS) } else { (bins.clone(), (-1).into()) };
        let [zero, held, dropped] = [0.into(), held, dropped].map(|limit| emitter.index.value(b, &limit));
        let own = |emitter: &mut Emitter, b: &mut Builder, bin| match turns {
            Some(turns) => Address::new(turns, bin),
            None => emitter.exact_address(b, copies, &(&task * &bins + unknown(bin))),
        };
        b.for_each_lane((zero, held), |b, bin| {
            let at = own(emitter, b, bin);
            b.store(at, &[identity]);
        });
        let [first, stop] = nth_run(&task, per_task, &runs).map(|limit| emitter.index.value(b, &limit));
        b.for_each((first, stop, 1), |b, run| {
            let mut position = emitter.index.unflatten(b, &unknown(run), &run_shape);
            let range = nth_run(&position[rows.len()], length, row_length)
                .map(|limit| emitter.index.value(b, &limit));
            let prepare = |emitter: &mut Emitter, b: &mut Builder, lane| {
                position[rows.len()] = unknown(lane);
                let update = emitter.point(b, nest, &position);
                let (inside, offset) = emitter.index.locate(b, &update[1..], &shape);
                let offset = if takes_turns { offset * TURNS + unknown(lane).modulo(TURNS) } else { offset };
                let offset = emitter.index.value(b, &offset);
                vec![b.select(inside, offset, dropped), update[0]]
            };
            cpu::prepared((emitter, b), (range, length), prepare, |emitter, b, _, update| {
                let kept =
                    if takes_turns { b.constant(true) } else { b.apply(Op::Ne, &[update[0], dropped]) };
                b.when(kept, |b| {
                    let at = own(emitter, b, update[0]);
                    let old = b.load(at);
                    let new = emitter.combine(b, nest, &[old], &update[1..]);
                    b.store(at, &new);
                });
            });
        });
        if let Some(turns) = turns {
            let bins_range = (zero, emitter.index.value(b, &bins));
            b.for_each_lane(bins_range, |b, bin| {
                let at = emitter.index.address(b, turns, &(unknown(bin) * TURNS));
                let parts = b.load_several(at, TURNS as usize);
                let total = emitter.combine(b, nest, &parts[..1], &parts[1..]);
                emitter.store(b, copies, &(&task * &bins + unknown(bin)), total[0]);
            });
        }
    });
    if private {
        scheduler.nest(nest.over_arrays(&[copies], &[result], vec![tasks, bins], vec![true, false]));
    }
}

/// Elements as the 32-bit integers that atomics work on.
struct Cells<'a> {
    nest: &'a Nest,
    dtype: DType,
    cell: DType,
    native: Option<AtomicOp>,
}

impl<'a> Cells<'a> {
    fn new(nest: &'a Nest, combiner: &Combiner, dtype: DType) -> Cells<'a> {
        // A narrow integer is widened, and wraps again when it is narrowed.
        let native = match combiner.op.filter(|_| !dtype.is_float()) {
            Some(Op::Add) => Some(AtomicOp::Add),
            Some(Op::Min) => Some(AtomicOp::Min),
            Some(Op::Max) => Some(AtomicOp::Max),
            Some(Op::And) => Some(AtomicOp::And),
            Some(Op::Or) => Some(AtomicOp::Or),
            Some(Op::Xor) => Some(AtomicOp::Xor),
            _ => None,
        };
        Cells { nest, dtype, cell: if dtype.is_signed() { DType::I32 } else { DType::U32 }, native }
    }

    fn convert(&self, b: &mut Builder, value: Value, to: DType) -> Value {
        b.apply(if self.dtype.is_float() { Op::Bitcast(to) } else { Op::Cast(to) }, &[value])
    }

    fn identity(&self, emitter: &mut Emitter, b: &mut Builder) -> Value {
        let identity = emitter.identities(b, self.nest)[0];
        self.convert(b, identity, self.cell)
    }

    fn update(&self, emitter: &mut Emitter, b: &mut Builder, at: Address, cell: Value) {
        if let Some(op) = self.native {
            b.atomic(op, at, cell);
            return;
        }
        let (value, zero, yes) = (self.convert(b, cell, self.dtype), b.int(self.cell, 0), b.constant(true));
        let (current, attempts) =
            (b.atomic(AtomicOp::Or, at, zero), (b.constant(0i32), b.constant(i32::MAX - 1), 1));
        b.repeat(attempts, &[current, yes], |b, _, state| {
            let &[expected, pending] = state else { unreachable!("there are two variables") };
            b.exit_unless(pending);
            let old = self.convert(b, expected, self.dtype);
            let new = emitter.combine(b, self.nest, &[old], &[value])[0];
            let new = self.convert(b, new, self.cell);
            let found = b.atomic(AtomicOp::CompareExchange { expected }, at, new);
            vec![found, b.apply(Op::Ne, &[found, expected])]
        });
    }
}

fn on_gpu(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId) {
    let (assumptions, capabilities) = (scheduler.assumptions, scheduler.capabilities);
    let (shape, dtype) = (scheduler.arrays[result].ty.shape.clone(), scheduler.arrays[result].ty.dtype);
    let bins = [shape.iter().product::<Expr>()];
    let cells = Cells::new(nest, nest.combiners().next().expect("a scatter has one"), dtype);
    let totals = if cells.cell == dtype {
        result
    } else {
        scheduler.temporary(result, Some(cells.cell), bins.to_vec())
    };
    scheduler.parallel(&bins, 1.into(), |emitter, b, at| {
        let identity = cells.identity(emitter, b);
        emitter.store(b, totals, &at[0], identity);
    });

    let (item, size) = (Item::new(scheduler, nest, true), gpu::group_size(capabilities));
    let count: Expr = item.domain.iter().product();
    let fits =
        |&len: &i64| len as usize * 4 <= capabilities.max_shared_bytes && assumptions.at_most(&bins[0], len);
    let shared_len = SHARED_SIZES
        .into_iter()
        .filter(|_| cells.native.is_some() || capabilities.shared_compare_exchange)
        .find(fits)
        .filter(|_| assumptions.at_most(&bins[0] * UPDATES_PER_ELEMENT, &count));
    let to_fill = i64::from(capabilities.compute_units) * gpu::ITEMS_PER_UNIT;
    let trips = count.div_ceil(to_fill).at_least(MIN_TRIPS).at_most(if nest.has_loop() {
        MIN_TRIPS
    } else {
        MAX_TRIPS
    });
    let span = trips * size;
    scheduler.launch(count.div_ceil(&span), size, |emitter, b| {
        let [group, local] = gpu::ids(b);
        let identity = cells.identity(emitter, b);
        let private = shared_len.map(|len| b.shared(cells.cell, len as u32));
        let own_bins = (emitter.index.value(b, &local), emitter.index.value(b, &bins[0]), size as u32);
        if let Some(private) = private {
            b.for_each(own_bins, |b, bin| {
                b.store(Address::new(private, bin), &[identity]);
            });
            b.barrier();
        }
        let [span, count] = [span, count].map(|size| emitter.index.size(b, &size));
        let [first, stop] = nth_run(&group, span, &count);
        let range = (emitter.index.value(b, &(first + local)), emitter.index.value(b, &stop), size as u32);
        b.for_each(range, |b, element| {
            let at = emitter.index.unflatten(b, &unknown(element), &item.domain);
            for update in item.emit(emitter, b, &at).chunks(1 + shape.len()) {
                let (inside, offset) = emitter.index.locate(b, &update[1..], &shape);
                b.when(inside, |b| {
                    let at = match private {
                        Some(private) => Address::new(private, emitter.index.value(b, &offset)),
                        None => emitter.exact_address(b, totals, &offset),
                    };
                    let cell = cells.convert(b, update[0], cells.cell);
                    cells.update(emitter, b, at, cell);
                });
            }
        });
        if let Some(private) = private {
            b.barrier();
            b.for_each(own_bins, |b, bin| {
                let cell = b.load(Address::new(private, bin));
                let changed = b.apply(Op::Ne, &[cell, identity]);
                b.when(changed, |b| {
                    let at = emitter.exact_address(b, totals, &unknown(bin));
                    cells.update(emitter, b, at, cell);
                });
            });
        }
    });
    if totals != result {
        scheduler.parallel(&bins, 1.into(), |emitter, b, at| {
            let cell = emitter.load(b, totals, &at[0]);
            let value = cells.convert(b, cell, dtype);
            emitter.store(b, result, &at[0], value);
        });
    }
}
