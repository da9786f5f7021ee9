//! Reductions along any axes.

mod cpu;
mod gpu;

use super::Scheduler;
use super::common::nest::Nest;

/// Gives the nest that reduces the partial results, if any are left.
pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    if scheduler.on_cpu() { cpu::schedule(scheduler, nest) } else { gpu::schedule(scheduler, nest) }
}
