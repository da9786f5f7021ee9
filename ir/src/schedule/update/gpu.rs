//! The values that are sent to an element elect the last of them, in an array of which only such elements are touched.

use super::destination;
use crate::index::flatten;
use crate::kernel::AtomicOp;
use crate::schedule::Scheduler;
use crate::schedule::common::gpu;
use crate::schedule::common::nest::Nest;
use crate::stage::ArrayId;
use crate::{DType, Op};

pub(super) fn put(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId) {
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
