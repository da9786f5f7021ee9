//! The derivatives of the graph's own operations.

pub(super) mod dropped;
pub(super) mod elementwise;
pub(super) mod extremes;
pub(super) mod indexed;
mod rewrites;
pub(super) mod scans;

use fusewire_ir::Op;
use fusewire_ir::graph::{Combiner, Operation};
use fusewire_runtime::Result;

use super::code::{Step, Traced};
use crate::DynArray;

/// Computes an operation's results in another way, from operations that have rules.
pub(crate) type Equivalent = fn(&Step) -> Result<Vec<DynArray>>;

/// `None` if the operation has a rule of its own, or no derivative.
pub(super) fn equivalent(step: &Step) -> Option<Equivalent> {
    match (&step.operation, step.operation.combiner().and_then(Combiner::lone_op)) {
        (_, Some(Op::Add | Op::Min | Op::Max)) => None,
        (Operation::Reduce { .. }, _) => Some(rewrites::reduce_by_scan),
        (Operation::Scatter(_), _) => Some(rewrites::scatter_by_scan),
        (Operation::Sort, _) => Some(rewrites::sort_by_gathers),
        _ => None,
    }
}

/// An equivalent, as code over the operands.
pub(super) fn traced(step: &Step, equivalent: Equivalent) -> Result<Traced> {
    // Integers stay themselves, so that a number of trips is still known.
    Traced::like(&step.operands, |stand_ins| {
        let choose = |(own, stand_in): (&DynArray, &DynArray)| {
            if own.dtype().is_ok_and(|dtype| dtype.is_inexact()) { stand_in } else { own }.clone()
        };
        equivalent(&Step {
            operands: step.operands.iter().zip(stand_ins).map(choose).collect(),
            ..step.clone()
        })
    })
}
