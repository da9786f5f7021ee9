//! Tasks of rows, with lanes along the last long axis.

use super::band::{self, Band};
use crate::index::Expr;
use crate::schedule::common::cpu::{MAPPED, for_each, run_length};
use crate::schedule::common::nest::Nest;
use crate::schedule::common::sweep::Sweep;
use crate::schedule::{Scheduler, nth_run};

const SHORT_ROW: i64 = 256;

/// What one loop over lanes covers.
#[derive(Clone, Debug)]
struct Runs {
    rows: i64,
    length: Expr,
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) {
    let sweep = Sweep::storing(scheduler, nest);
    let work = nest.work() * sweep.copies();
    let band = Band::new(scheduler, nest, sweep.axis);
    let runs =
        Runs { length: run_length(scheduler, work), rows: if band.is_some() { band::ROWS } else { 1 } };
    let Runs { length, rows } = scheduler.adopt("a map", runs);
    if let Some(band) = band {
        return band.schedule(scheduler, &sweep, (rows, length));
    }
    // Finding a short row's one run would take a division.
    let is_short = sweep.axis > 0 && scheduler.assumptions.at_most(sweep.extent(), length.at_most(SHORT_ROW));
    let runs = if is_short { 1.into() } else { sweep.extent().div_ceil(&length) };
    let shape = [&nest.domain[..sweep.axis], &[runs]].concat();
    for_each(scheduler, &shape, sweep.extent().at_most(&length) * work, |emitter, b, mut row| {
        let range = nth_run(&row[sweep.axis], length, sweep.extent());
        row.resize(nest.domain.len(), 0.into());
        b.hints = MAPPED;
        sweep.fold((emitter, b), &row, range);
    });
}
