//! One task writes the values in order, so the last for an element wins.

use super::destination;
use crate::Op;
use crate::kernel::Builder;
use crate::schedule::common::cpu;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::{Scheduler, nth_run};
use crate::stage::ArrayId;

pub(super) fn put(scheduler: &mut Scheduler, nest: &Nest, result: ArrayId) {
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
            cpu::prepared(
                (emitter, b),
                (range, length, cpu::Order::Rising),
                prepare,
                |emitter, b, _, update| {
                    let kept = b.apply(Op::Ne, &[update[0], dropped]);
                    b.when(kept, |b| {
                        let place = emitter.exact_address(b, result, &unknown(update[0]));
                        b.store(place, &update[1..]);
                    });
                },
            );
        });
    });
}
