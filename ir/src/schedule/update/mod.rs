//! Updates in place: a step that takes the base's buffer over, and then kernels over the changed elements alone.

mod cpu;
mod gpu;

use super::common::emit::Emitter;
use super::common::nest::Nest;
use super::{Scheduler, common, map};
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::program::{Step, Take};
use crate::stage::{ArrayId, Overwrite, Place, Placement};

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest, overwrite: &Overwrite) {
    let result = nest.results().next().expect("an update has a result");
    if scheduler.arrays[overwrite.base].placement != Placement::Blank {
        take(scheduler, overwrite.base, result);
    }
    match overwrite.place {
        Place::Indices(_) if scheduler.on_cpu() => cpu::put(scheduler, nest, result),
        Place::Indices(_) => gpu::put(scheduler, nest, result),
        // The schedules for narrow elements fill whole words, in a result that is laid out as the domain.
        Place::Window(_) if !scheduler.on_cpu() && scheduler.arrays[result].ty.dtype.bytes() < 4 => {
            common::gpu::parallel(scheduler, &nest.domain, |emitter, b, at| _ = emitter.point(b, nest, &at));
        }
        Place::Window(_) => map::schedule(scheduler, nest),
    }
}

pub(super) fn take(scheduler: &mut Scheduler, from: ArrayId, to: ArrayId) {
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
