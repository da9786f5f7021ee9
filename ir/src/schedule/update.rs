//! Updates in place: a step that takes the base's buffer over, and then kernels over the changed elements alone.

use super::emit::Emitter;
use super::indexing::unknown;
use super::nest::Nest;
use super::{Scheduler, cpu, gpu, nth_run};
use crate::index::{Expr, flatten};
use crate::kernel::{AtomicOp, Builder, Value};
use crate::program::{Step, Take};
use crate::stage::{ArrayId, Overwrite, Place};
use crate::{DType, Op};

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest, overwrite: &Overwrite) {
    let result = nest.results().next().expect("an update has a result");
    take(scheduler, overwrite.base, result);
    match overwrite.place {
        Place::Indices(_) if scheduler.on_cpu() => put_in_order(scheduler, nest, result),
        Place::Indices(_) => put_by_election(scheduler, nest, result),
        Place::Window(_) if scheduler.on_cpu() => _ = cpu::schedule(scheduler, nest),
        // The schedules for narrow elements fill whole words, in a result that is laid out as the domain.
        Place::Window(_) if scheduler.arrays[result].ty.dtype.bytes() < 4 => {
            gpu::parallel(scheduler, &nest.domain, |emitter, b, at| _ = emitter.point(b, nest, &at));
        }
        Place::Window(_) => _ = gpu::schedule(scheduler, nest),
    }
}

fn take(scheduler: &mut Scheduler, from: ArrayId, to: ArrayId) {
    let elements = scheduler.arrays[to].ty.elements();
    scheduler.parallel(&[elements], 2.into(), |emitter, b, at| {
        let element = emitter.load(b, from, &at[0]);
        emitter.store(b, to, &at[0], element);
    });
    let Some(Step::Launch(copy)) = scheduler.steps.pop() else { unreachable!("a launch was just added") };
    scheduler.steps.push(Step::Take(Take { from, to, copy, is_last_use: false }));
}

/// The value at a position, whether its indices are in range, and the offset that they give.
fn destination(
    emitter: &mut Emitter,
    b: &mut Builder,
    (nest, shape): (&Nest, &[Expr]),
    at: &[Expr],
) -> (Value, Value, Expr) {
    let values = emitter.point(b, nest, at);
    let (inside, offset) = emitter.index.locate(b, &values[1..], shape);
    (values[0], inside, offset)
}

/// One task writes the values in order, so the last for an element wins.
fn put_in_order(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId) {
    let (shape, length) = (scheduler.arrays[result].ty.shape.clone(), scheduler.grain(cpu::COLUMNS));
    let (row_length, rows) = nest.domain.split_last().expect("a nest has an axis");
    let run_shape = [rows, &[row_length.div_ceil(length)]].concat();
    scheduler.launch(1.into(), 1, |emitter, b| {
        let [zero, runs, dropped] =
            [0.into(), run_shape.iter().product(), (-1).into()].map(|number| emitter.index.value(b, &number));
        b.for_each((zero, runs, 1), |b, run| {
            let mut at = emitter.index.unflatten(b, &unknown(run), &run_shape);
            let range = nth_run(&at[rows.len()], length, row_length).map(|end| emitter.index.value(b, &end));
            let prepare = |emitter: &mut Emitter, b: &mut Builder, lane| {
                at[rows.len()] = unknown(lane);
                let (value, inside, offset) = destination(emitter, b, (nest, &shape), &at);
                let offset = emitter.index.value(b, &offset);
                vec![b.select(inside, offset, dropped), value]
            };
            cpu::prepared((emitter, b), (range, length), prepare, |emitter, b, _, update| {
                let kept = b.apply(Op::Ne, &[update[0], dropped]);
                b.when(kept, |b| {
                    let place = emitter.exact_address(b, result, &unknown(update[0]));
                    b.store(place, &update[1..]);
                });
            });
        });
    });
}

/// The values that are sent to an element elect the last of them, in an array of which only such elements are touched.
fn put_by_election(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId) {
    let shape = scheduler.arrays[result].ty.shape.clone();
    let winners = scheduler.temporary(result, Some(DType::I32), shape.clone());
    for ballot in [Some(AtomicOp::Exchange), Some(AtomicOp::Max), None] {
        gpu::parallel(scheduler, &nest.domain, |emitter, b, at| {
            let (value, inside, offset) = destination(emitter, b, (nest, &shape), &at);
            let own = emitter.index.polynomial(b, &flatten(&at, &nest.domain), DType::I32);
            b.when(inside, |b| match ballot {
                Some(op) => {
                    let place = emitter.exact_address(b, winners, &offset);
                    b.atomic(op, place, own);
                }
                None => {
                    let winner = emitter.load(b, winners, &offset);
                    let has_won = b.apply(Op::Eq, &[winner, own]);
                    b.when(has_won, |b| emitter.store(b, result, &offset, value));
                }
            });
        });
    }
}
