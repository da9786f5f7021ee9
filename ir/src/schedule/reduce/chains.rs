//! Each lane or work-item takes a run of one result's terms, one after another, with its totals in registers.

use crate::index::Expr;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::{Scheduler, nth_run};

/// `usual` is the length of a run, unless the nest needs another.
pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest, usual: i64) -> Option<Nest> {
    let (row_shape, kept_shape) = (nest.folded(&nest.domain), nest.kept(&nest.domain));
    let (rows, chain): (Expr, _) = (row_shape.iter().product(), scheduler.max_chain(nest, usual));
    let split = scheduler.split(nest, rows.div_ceil(chain), true);
    let shape = split.arrange(split.parts.clone(), kept_shape);
    scheduler.parallel(&shape, rows.at_most(chain) * nest.work(), |emitter, b, at| {
        let (part, kept) = at.split_first().expect("the first index is the part");
        let rows = emitter.index.size(b, &rows);
        let [first, stop] = nth_run(part, chain, &rows).map(|limit| emitter.index.value(b, &limit));
        let identities = emitter.identities(b, nest);
        let totals = b.repeat((first, stop, 1), &identities, |b, row, totals| {
            let folded = emitter.index.unflatten(b, &unknown(row), &row_shape);
            let values = emitter.point(b, nest, &nest.position(kept, &folded));
            emitter.accumulate(b, nest, totals, &values)
        });
        emitter.finish(b, nest, &split, (kept, part), &totals);
    });
    nest.second_pass(&split)
}
