//! Lets a program hold one order of products for reproducible targets, and another for the rest.
//!
//! A gate passes its operand on one kind of target. On the other it gives -0, which changes no sum, and the work before
//! it is dropped. Each order has gates at both ends, so its derivatives are dropped with it.

use std::sync::Arc;

use fusewire_ir::graph::{Callee, Operation};
use fusewire_runtime::{Error, ErrorKind, Result};

use crate::DynArray;
use crate::lazy::{Build, Node};
use crate::routine::{Routine, Rules, Site};
use crate::transform::{Batch, Change, Step};

/// Its option is 1 if it is open on reproducible targets, and 0 if on the others.
pub(crate) static GATE: Routine =
    Routine { name: "gate", define, rules: Rules { tangents, adjoint: Some(adjoint), batch } };

impl Build {
    pub(super) fn gate(&mut self, array: &Arc<Node>, is_reproducible: bool) -> Result<Arc<Node>> {
        let operands = std::slice::from_ref(array);
        Ok(self.call(&GATE, &[is_reproducible.into()], operands, vec![array.ty.clone()])?.remove(0))
    }
}

fn define(site: &Site, operands: &[DynArray]) -> Result<Vec<DynArray>> {
    match (operands, site.options) {
        ([array], &[open_for @ 0..=1]) if array.dtype()?.is_inexact() => {
            let is_open = site.capabilities.reproducible == (open_for == 1);
            Ok(vec![if is_open { array.clone() } else { -array.zeros_like() }])
        }
        (_, options) => Err(Error::new(
            ErrorKind::Invalid,
            format!("no gate has the options {options:?} and takes {operands:?}"),
        )),
    }
}

fn tangents(step: &Step, tangents: &[Change], _: &[bool]) -> Result<Vec<Change>> {
    Ok(vec![tangents[0].as_ref().map(|tangent| adjoint(step, 0, tangent)).transpose()?])
}

fn adjoint(step: &Step, _: usize, cotangent: &DynArray) -> Result<DynArray> {
    Ok(step.again(&[cotangent.spread_like(&step.operands[0])])?.remove(0))
}

fn batch(batch: &Batch, callee: &Callee) -> Option<Result<Vec<DynArray>>> {
    Some(batch.emit(Operation::Call(callee.clone()), &[batch.spread(0)]))
}
