//! A convolution is linear in each operand, and its adjoint is a correlation with the other.

use fusewire_ir::graph::{Callee, Operation};
use fusewire_ir::index;
use fusewire_runtime::{Error, ErrorKind, Result};
use itertools::{Itertools, izip};

use super::{OVERLAPS, Overlap};
use crate::DynArray;
use crate::routine::Rules;
use crate::transform::shapes::{are_equal, emit, total};
use crate::transform::{Batch, Change, Step, read_inside};

pub(super) const RULES: Rules = Rules { tangents, adjoint: Some(adjoint), batch };

fn tangents(step: &Step, tangents: &[Change], _: &[bool]) -> Result<Vec<Change>> {
    let term = |(place, tangent): (usize, &Change)| {
        let Some(tangent) = tangent else { return Ok(None) };
        let mut operands = step.operands.clone();
        operands[place] = tangent.spread_like(&operands[place]);
        Ok(step.again(&operands)?.pop())
    };
    Ok(vec![total(tangents.iter().enumerate().map(term).collect::<Result<Vec<_>>>()?)])
}

/// The cotangent is padded to the full convolution, of which each element of this operand reaches a valid window.
fn adjoint(step: &Step, place: usize, cotangent: &DynArray) -> Result<DynArray> {
    let (Operation::Call(callee), &[overlap @ 0..=2, is_correlation]) = (&step.operation, step.options())
    else {
        return Err(Error::new(ErrorKind::Invalid, "a convolution has no such options"));
    };
    let (own, window) = (step.operands[0].extents()?, step.operands[1].extents()?);
    if own.iter().chain(window).any(|extent| are_equal(extent, &0.into())) {
        return Ok(step.operands[place].zeros_like());
    }
    let full = izip!(own, window).map(|(n, m)| (n + m - 1).at_least(0)).collect_vec();
    let indices = izip!(index::axes(own.len()), own, window)
        .map(|(position, n, m)| position - OVERLAPS[overlap as usize].start(n, m, is_correlation == 1));
    let padded = read_inside(cotangent, &indices.collect_vec(), &full, 1.into())?;
    let valid = Callee { name: callee.name.clone(), options: Overlap::Valid.options(false) };
    let operands = [padded, step.operands[1 - place].reverse(..)];
    Ok(emit(Operation::Call(valid), &operands, vec![step.operands[place].ty()?.clone()])?.remove(0))
}

/// Where the lanes share one operand, the batch is an axis along which that has one element.
fn batch(batch: &Batch, callee: &Callee) -> Option<Result<Vec<DynArray>>> {
    let [signal, weights] = &batch.operands[..] else { return None };
    let widened =
        |lanes: &crate::transform::Lanes| lanes.array.with_new_axes((!lanes.is_batched).then_some(0));
    (signal.is_batched != weights.is_batched)
        .then(|| batch.emit(Operation::Call(callee.clone()), &[widened(signal), widened(weights)]))
}
