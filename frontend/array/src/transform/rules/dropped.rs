//! Keeps the NaNs of work that a `where` drops out of the cotangents, for operations whose rules know nothing of masks.

use fusewire_ir::Op;
use fusewire_ir::graph::Operation;
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use crate::transform::{Change, Step};
use crate::{Array, DynArray, cond};

/// The operands' cotangents, with zeros for the NaNs of each item whose results all have cotangents of zero.
pub fn without_nans(step: &Step, cotangents: &[Change], found: Vec<Change>) -> Result<Vec<Change>> {
    let can_make_nan = match step.operation.combiner() {
        Some(combiner) => combiner.lone_op() != Some(Op::Add),
        None => matches!(step.operation, Operation::Rule(_) | Operation::Call(_)),
    };
    let clean = |(term, operand): (Change, &DynArray)| {
        let Some(term) = term.as_ref().filter(|_| can_make_nan) else { return Ok(term) };
        let mut is_used = Array::constant(false).to_dyn();
        for (cotangent, result) in izip!(cotangents, &step.results) {
            if let Some(cotangent) = cotangent {
                let is_nonzero = cotangent.ne(cotangent.zero()).to_dyn().spread_like(result);
                is_used |= for_each_item(&step.operation, &is_nonzero, operand)?;
            }
        }
        Ok(Some(cond(term.is_nan() & !is_used.typed::<bool>(), term.zero(), term)))
    };
    izip!(found, &step.operands).map(clean).collect()
}

/// Whether a mask of a result is true anywhere that an operand's element may have gone. Nothing is known of a routine or a
/// user's function but that it may work on each position of the leading axes apart.
fn for_each_item(operation: &Operation, mask: &DynArray, operand: &DynArray) -> Result<DynArray> {
    let (own, rank) = (operand.extents()?, mask.rank()?);
    let shared = match operation {
        Operation::Reduce { axes, .. } if !own.is_empty() => {
            return Ok(mask.with_new_axes(axes.iter().copied()));
        }
        Operation::Scan { axis, .. } if !own.is_empty() => {
            return Ok(mask.combined_in_place(Op::Or, &[*axis]));
        }
        Operation::Scatter(_) => 0,
        _ => izip!(own, mask.extents()?).take_while(|(own, other)| own == other).count(),
    };
    Ok(mask.combined(Op::Or, &(shared..rank).collect_vec()).with_new_axes(shared..own.len()))
}
