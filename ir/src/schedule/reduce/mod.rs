//! Reductions along any axes.

mod chains;
mod cpu;
mod gpu;
mod ordered;

use super::Scheduler;
use super::common::nest::Nest;

/// Gives the nest that reduces the partial results, if any are left.
pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    match (nest.is_ordered(), nest.is_chained(), scheduler.on_cpu()) {
        (true, false, _) => ordered::schedule(scheduler, nest),
        (_, _, true) => cpu::schedule(scheduler, nest),
        (_, true, false) => chains::schedule(scheduler, nest, gpu::MAX_TRIPS),
        (_, false, false) => gpu::schedule(scheduler, nest),
    }
}
