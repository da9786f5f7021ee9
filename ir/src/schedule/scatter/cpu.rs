//! Scatters on a CPU, which needs no atomics.

use super::UPDATES_PER_ELEMENT;
use crate::Op;
use crate::index::Expr;
use crate::kernel::{Address, Builder};
use crate::schedule::emit::Emitter;
use crate::schedule::indexing::unknown;
use crate::schedule::nest::Nest;
use crate::schedule::{Scheduler, cpu, gpu, nth_run};
use crate::stage::ArrayId;

const MIN_UPDATES_PER_TASK: i64 = 1 << 16;
const MAX_TASKS: i64 = 64;

/// A task with at most this many elements has several copies of them, which neighbouring updates take turns at,
/// so that a run of updates to one element is not one chain through memory.
const FEW_BINS: i64 = 1024;
const TURNS: i64 = 4;

/// Each task has a copy to itself, so the order of the updates is fixed.
pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId) {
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
