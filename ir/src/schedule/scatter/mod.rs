//! Scatters and histograms. Updates go to private copies of the result wherever those are small beside the
//! updates, and the copies are then combined.

mod cpu;
mod fixed_point;
mod gpu;
mod sorted;
mod sum;
mod updates;

use itertools::Itertools;

use crate::error::Result;
use crate::float_sum::FloatSum;
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::index_width;
use crate::schedule::common::nest::Nest;
use crate::stage::{ArrayId, ScalarStep, Sink};

/// A private copy is worth its own filling and combining if it takes this many updates for each element.
const UPDATES_PER_ELEMENT: i64 = 4;

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Result<()> {
    let result = nest.accumulated().next().expect("a scatter has a result");
    let (ty, op) =
        (&scheduler.arrays[result].ty, nest.combiners().next().expect("a scatter has one").lone_op);
    let updates = nest.domain.iter().product();
    let sum = FloatSum::of((op, ty.dtype), &updates, scheduler.capabilities, scheduler.assumptions);
    if let Some(chunks) = sorted::Chunks::choose(scheduler, nest, result, sum) {
        chunks.schedule(scheduler, nest, result);
        return Ok(());
    }
    if let Some(sum) = sum {
        // Private copies are made only of a result with fewer cells than there are updates.
        index_width::widen_for(scheduler, ty.elements() * sum.width())?;
    }
    if !scheduler.on_cpu() {
        return gpu::schedule(scheduler, nest, result, sum);
    }
    cpu::schedule(scheduler, nest, result, sum);
    Ok(())
}

/// Whether each row of the values goes to a whole row of a result of this shape.
fn sends_rows(nest: &Nest, shape: &[Expr]) -> bool {
    let (stage, last) = (&nest.stages[0], nest.domain.len() - 1);
    let Sink::Scatter(_, indices) = &stage.sink else { return false };
    let Some((&column, row)) = indices.split_last().filter(|_| last > 0 && !stage.has_loop()) else {
        return false;
    };
    let varies = stage.varies_along(last);
    matches!(&stage.steps[column], ScalarStep::Position(index, dtype) if *index == Expr::axis(last) && dtype.bytes() >= 4)
        && shape.last() == nest.domain.last()
        && !row.iter().any(|&index| varies[index])
}

/// Stores the total of each of `count` bins' cells.
fn total_cells(
    scheduler: &mut Scheduler,
    nest: &Nest,
    sum: FloatSum,
    (cells, totals): (ArrayId, ArrayId),
    count: Expr,
) {
    scheduler.parallel(&[count], 8.into(), |emitter, b, at| {
        let own = (0..sum.width()).map(|cell| emitter.load(b, cells, &(&at[0] * sum.width() + cell)));
        let own = own.collect_vec();
        let total = total_of(emitter, b, nest, sum, &own);
        emitter.store(b, totals, &at[0], total);
    });
}

/// A bin's result, from its cells.
fn total_of(emitter: &mut Emitter, b: &mut Builder, nest: &Nest, sum: FloatSum, cells: &[Value]) -> Value {
    let (total, identities) = (sum.total(b, cells), emitter.identities(b, nest));
    emitter.combine(b, nest, &identities, &[total])[0]
}
