//! Lets a program hold one order of products for reproducible targets, and another for the rest.
//!
//! Each order has an entrance for each operand, and an exit. On one kind of target the exit is shut: it gives -0, which
//! changes no sum, and the work before it is dropped. An entrance is always open, so the arrays between have their true
//! values wherever they are stored. Each is the other's adjoint, so an order's derivatives are dropped with it.

use std::sync::Arc;

use fusewire_ir::graph::{Callee, Operation};
use fusewire_runtime::{Error, ErrorKind, Result};

use crate::DynArray;
use crate::lazy::{Build, Node, build};
use crate::routine::{Routine, Rules, Site};
use crate::transform::{Batch, Change, Step};

/// Its options are the fields of a [`Gate`], as 0 or 1.
pub(crate) static GATE: Routine =
    Routine { name: "gate", define, rules: Rules { tangents, adjoint: Some(adjoint), batch } };

#[derive(Clone, Copy)]
pub(crate) struct Gate {
    /// Whether it belongs to the order of reproducible targets.
    pub is_reproducible: bool,
    pub is_exit: bool,
}

impl Gate {
    /// The gate that an operation is, if any.
    pub fn of(operation: &Operation) -> Option<Gate> {
        match operation {
            Operation::Call(callee) if *callee.name == *GATE.name => Gate::with(&callee.options),
            _ => None,
        }
    }

    fn with(options: &[i64]) -> Option<Gate> {
        let &[order @ 0..=1, end @ 0..=1] = options else { return None };
        Some(Gate { is_reproducible: order == 1, is_exit: end == 1 })
    }

    pub fn is_open(self, reproducible: bool) -> bool {
        !self.is_exit || self.is_reproducible == reproducible
    }
}

impl Build {
    pub(super) fn gate(&mut self, array: &Arc<Node>, gate: Gate) -> Result<Arc<Node>> {
        let options = [gate.is_reproducible.into(), gate.is_exit.into()];
        Ok(self.call(&GATE, &options, std::slice::from_ref(array), vec![array.ty.clone()])?.remove(0))
    }
}

fn invalid(options: &[i64], operands: &[DynArray]) -> Error {
    Error::new(ErrorKind::Invalid, format!("no gate has the options {options:?} and takes {operands:?}"))
}

fn define(site: &Site, operands: &[DynArray]) -> Result<Vec<DynArray>> {
    match (operands, Gate::with(site.options)) {
        ([array], Some(gate)) if array.dtype()?.is_inexact() => {
            Ok(vec![if gate.is_open(site.capabilities.reproducible) {
                array.clone()
            } else {
                -array.zeros_like()
            }])
        }
        _ => Err(invalid(site.options, operands)),
    }
}

fn tangents(step: &Step, tangents: &[Change], _: &[bool]) -> Result<Vec<Change>> {
    let gated = |tangent: &DynArray| step.again(&[tangent.spread_like(&step.operands[0])]);
    Ok(vec![tangents[0].as_ref().map(gated).transpose()?.map(|mut results| results.remove(0))])
}

fn adjoint(step: &Step, _: usize, cotangent: &DynArray) -> Result<DynArray> {
    let gate = Gate::of(&step.operation).ok_or_else(|| invalid(step.options(), &step.operands))?;
    let whole = cotangent.spread_like(&step.operands[0]);
    Ok(build("einsum", |b| {
        let whole = b.operand(&whole)?;
        b.gate(&whole, Gate { is_exit: !gate.is_exit, ..gate })
    }))
}

fn batch(batch: &Batch, callee: &Callee) -> Option<Result<Vec<DynArray>>> {
    Some(batch.emit(Operation::Call(callee.clone()), &[batch.spread(0)]))
}
