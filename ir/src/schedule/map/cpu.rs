//! Tasks of rows, with lanes along the last long axis.

use super::band::Band;
use crate::schedule::common::cpu::{for_each, run_length};
use crate::schedule::common::nest::Nest;
use crate::schedule::common::sweep::Sweep;
use crate::schedule::{Scheduler, nth_run};

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) {
    let sweep = Sweep::storing(scheduler, nest);
    let work = nest.work() * sweep.copies();
    let length = run_length(scheduler, work);
    if let Some(band) = Band::new(scheduler, nest, sweep.axis) {
        return band.schedule(scheduler, &sweep, length);
    }
    let shape = [&nest.domain[..sweep.axis], &[sweep.extent().div_ceil(&length)]].concat();
    for_each(scheduler, &shape, sweep.extent().at_most(&length) * work, |emitter, b, mut row| {
        let range = nth_run(&row[sweep.axis], length, sweep.extent());
        row.resize(nest.domain.len(), 0.into());
        sweep.fold((emitter, b), &row, range);
    });
}
