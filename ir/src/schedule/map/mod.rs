//! Element-wise work and stencils.

mod band;
mod cpu;
mod gpu;
pub mod reshapes;
mod stacks;
pub mod transpose;

use super::Scheduler;
use super::common::nest::Nest;

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) {
    if scheduler.on_cpu() { cpu::schedule(scheduler, nest) } else { gpu::schedule(scheduler, nest) }
}
