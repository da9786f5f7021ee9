//! A transform is linear, and its matrix is symmetric. So a complex one is its own adjoint.
//!
//! A real one's adjoint is its inverse, conjugated, with a weight for the frequencies that stand for two.

use fusewire_ir::graph::{Callee, Operation};
use fusewire_runtime::{Error, ErrorKind, Result};

use super::transform::{TRANSFORM, Transform};
use crate::routine::Rules;
use crate::transform::shapes::{emit, position, positions};
use crate::transform::{Batch, Change, Step, or_zeros};
use crate::{DynArray, cond};

pub(super) const RULES: Rules = Rules { tangents, adjoint: Some(adjoint), batch };

fn tangents(step: &Step, tangents: &[Change], _: &[bool]) -> Result<Vec<Change>> {
    Ok(vec![step.again(&[or_zeros(&tangents[0], &step.operands[0])])?.pop()])
}

fn operation(transform: &Transform) -> Operation {
    Operation::Call(Callee { name: TRANSFORM.name.into(), options: transform.options() })
}

fn adjoint(step: &Step, _: usize, cotangent: &DynArray) -> Result<DynArray> {
    let (operand, damaged) =
        (&step.operands[0], || Error::new(ErrorKind::Invalid, "a transform has no such options"));
    let own = Transform::from_options(step.options(), operand.rank()?).ok_or_else(damaged)?;
    let (Some(axis), _) = own.split_axes() else {
        return Ok(step.again(std::slice::from_ref(cotangent))?.remove(0));
    };
    let (spectrum, signal) = if own.is_inverse { (operand, cotangent) } else { (cotangent, operand) };
    let frequency = positions(axis, spectrum.extents()?);
    let length = position(signal.extents()?[axis].clone(), frequency.dtype()?, &[]);
    let is_single = frequency.eq(frequency.zero()) | frequency.eq(length - &frequency);
    let weights = cond(
        is_single,
        signal.constant_like(1.0),
        signal.constant_like(if own.is_inverse { 2.0 } else { 0.5 }),
    );
    let other = operation(&Transform {
        is_inverse: !own.is_inverse,
        norm: own.norm.reversed(),
        axes: own.axes.clone(),
        ..own
    });
    let apply = |array: DynArray| Ok(emit(other, &[array], vec![operand.ty()?.clone()])?.remove(0));
    match own.is_inverse {
        true => apply(cotangent.clone()).map(|spectrum: DynArray| spectrum.conj().scale(weights)),
        false => apply(cotangent.conj().scale(weights)),
    }
}

fn batch(batch: &Batch, callee: &Callee) -> Option<Result<Vec<DynArray>>> {
    let mut transform = Transform::from_options(&callee.options, batch.node.shape().len())?;
    transform.axes.iter_mut().for_each(|axis| *axis += 1);
    Some(batch.emit(operation(&transform), &[batch.spread(0)]))
}
