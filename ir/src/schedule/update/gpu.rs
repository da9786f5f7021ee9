//! Of the values that are sent to one element, only the last may write.

use super::destination;
use crate::index::{Expr, flatten};
use crate::kernel::AtomicOp;
use crate::schedule::Scheduler;
use crate::schedule::common::gpu;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::stage::ArrayId;
use crate::{DType, Op};

/// Up to this many values, comparing each pair takes less time than two more launches.
const FEW_VALUES: i64 = 64;

pub(super) fn put(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId) {
    let count: Expr = nest.domain.iter().product();
    if !nest.has_loop() && scheduler.assumptions.at_most(&count, scheduler.grain(FEW_VALUES).max(1)) {
        compare_pairs(scheduler, nest, &count, result)
    } else {
        elect(scheduler, nest, result)
    }
}

/// Each value looks for a later one with the same destination.
fn compare_pairs(scheduler: &mut Scheduler, nest: &Nest, count: &Expr, result: ArrayId) {
    let shape = scheduler.arrays[result].ty.shape.clone();
    gpu::parallel(scheduler, &nest.domain, |emitter, b, at| {
        let (value, inside, offset) = destination(emitter, b, (nest, &shape), &at);
        let own_offset = emitter.index.value(b, &offset);
        let [next, end] =
            [&(flatten(&at, &nest.domain) + 1), count].map(|limit| emitter.index.value(b, limit));
        b.when(inside, |b| {
            let yes = b.constant(true);
            let is_last = b.repeat((next, end, 1), &[yes], |b, later, is_last| {
                let at = emitter.index.unflatten(b, &unknown(later), &nest.domain);
                let (_, inside, offset) = destination(emitter, b, (nest, &shape), &at);
                let offset = emitter.index.value(b, &offset);
                let same = b.apply(Op::Eq, &[offset, own_offset]);
                let hides = b.apply(Op::And, &[inside, same]);
                let spares = b.apply(Op::Not, &[hides]);
                vec![b.apply(Op::And, &[is_last[0], spares])]
            });
            b.when(is_last[0], |b| emitter.store(b, result, &offset, value));
        });
    });
}

/// The values elect the last of them, in an array of which only their destinations are touched.
fn elect(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId) {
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
