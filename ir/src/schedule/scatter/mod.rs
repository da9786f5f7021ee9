//! Scatters and histograms. Updates go to private copies of the result wherever those are small beside the
//! updates, and the copies are then combined.

mod cpu;
mod gpu;

use super::Scheduler;
use super::nest::Nest;
use crate::error::Result;

/// A private copy is worth its own filling and combining if it takes this many updates for each element.
const UPDATES_PER_ELEMENT: i64 = 4;

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Result<()> {
    let result = nest.accumulated().next().expect("a scatter has a result");
    if !scheduler.on_cpu() {
        return gpu::schedule(scheduler, nest, result);
    }
    cpu::schedule(scheduler, nest, result);
    Ok(())
}
