//! The least or greatest of many elements. Those that tie for it share its derivative equally.

use fusewire_ir::Op;
use fusewire_ir::graph::{Combiner, Operation};
use fusewire_runtime::Result;

use super::indexed::{fetched, indices_of};
use crate::DynArray;
use crate::transform::Change;
use crate::transform::code::Step;
use crate::transform::shapes::shaped;

/// For a reduction or a scatter.
pub fn tangents(step: &Step, tangents: &[Change]) -> Result<Vec<Change>> {
    let (values, result) = (&step.operands[0], &step.results[0]);
    let Some(tangent) = &tangents[0] else { return Ok(vec![None]) };
    let (shape, indices) = (result.extents()?, indices_of(step)?);
    let sum = |terms: DynArray| match &step.operation {
        Operation::Reduce { axes, .. } => terms.combined(Op::Add, axes),
        _ => shaped(Operation::Scatter(Combiner::Op(Op::Add)), &[&[terms], indices].concat(), shape),
    };
    let wins = values.eq(match &step.operation {
        Operation::Reduce { axes, .. } => result.with_new_axes(axes.iter().copied()),
        _ => fetched(step, result)?,
    });
    let winners = sum(wins.cast_like(values));
    Ok(vec![Some(sum(tangent.only_where(&wins)) / winners.maximum(winners.constant_like(1.0)))])
}
