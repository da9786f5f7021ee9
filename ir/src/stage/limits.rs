//! Whether some stages fit in one kernel.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{ArrayId, MAX_KERNEL_COST, Reason, ScalarStep, Stage};
use crate::Capabilities;
use crate::index::{Atom, Var};

/// What the schedules can hold in one kernel on a device.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub max_reductions: fn(&Capabilities) -> usize,
    /// The longest row of a chain that costs so much, and keeps so many bytes, for each element.
    pub max_row: fn(&Capabilities, i64, usize) -> i64,
    /// The least number and the greatest length of longer rows, for a chain that keeps nothing.
    pub reread_rows: fn(&Capabilities) -> [i64; 2],
}

/// The scalars that a kernel's stages may use. The rest are for its schedule's own sizes.
pub(super) fn scalar_budget(capabilities: &Capabilities) -> usize {
    capabilities.max_scalars * 5 / 8
}

/// `escapes` tells which of the stages' results must be written to memory.
pub(super) fn check_limits(
    stages: &[&Stage],
    escapes: impl Fn(ArrayId) -> bool,
    capabilities: &Capabilities,
    room: Room,
) -> Result<(), Reason> {
    let stages = || stages.iter().copied();
    if stages().map(|stage| stage.cost).sum::<u32>() > MAX_KERNEL_COST {
        return Err(Reason::TooLong);
    }
    let reducing = stages().filter(|stage| stage.reduced_axes().is_some());
    let reductions = reducing.map(|stage| stage.results.len()).sum::<usize>();
    if reductions > (room.max_reductions)(capabilities) {
        return Err(Reason::TooManyReductions);
    }
    let own: FxHashSet<ArrayId> =
        stages().flat_map(|stage| &stage.results).map(|&(_, array)| array).collect();
    let read = stages().flat_map(Stage::reads).map(|(array, _)| array).filter(|array| !own.contains(array));
    let written = own.iter().filter(|&&array| escapes(array));
    // A reduction that is split in two writes its partial results to a buffer.
    if read.unique().count() + written.count() + reductions > capabilities.max_buffers {
        return Err(Reason::TooManyBuffers);
    }
    let mut sizes = FxHashSet::default();
    for index in stages().flat_map(|stage| stage.indices().chain(&stage.domain)) {
        index.for_each_atom(&mut |atom| {
            sizes.extend(matches!(atom, Atom::Var(Var::Size(_))).then(|| atom.clone()))
        });
    }
    let scalars = stages().flat_map(Stage::all_steps).filter_map(|step| match step {
        ScalarStep::Host(slot, _) => Some(slot),
        _ => None,
    });
    if scalars.unique().count() + sizes.len() > scalar_budget(capabilities) {
        return Err(Reason::TooManyScalars);
    }
    Ok(())
}
