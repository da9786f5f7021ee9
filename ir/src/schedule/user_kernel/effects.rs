//! What a user's kernel is sure to write, and what it is sure not to.

use crate::graph::tiled::{Statement, Statements, Store};
use crate::index::{Assumptions, Expr};
use crate::stage::{Code, ScalarStep};
use crate::{DType, Op};

/// Whether some statement, at any depth, passes a test.
fn any(block: &[Statement], test: &impl Fn(&Statement) -> bool) -> bool {
    block.iter().any(|statement| test(statement) || any(statement.block(), test))
}

pub fn writes(block: &[Statement], store: Store) -> bool {
    any(
        block,
        &|statement| matches!(statement, Statement::Store { place, .. } | Statement::Atomic { place, .. } if place.store == store),
    )
}

/// An `i32` formula as a polynomial in which axis `k` stands for register `k`, if it is one.
fn polynomial(code: &Code) -> Option<Expr> {
    let mut values: Vec<Expr> = Vec::new();
    for step in code.steps.iter().take(16) {
        values.push(match step {
            ScalarStep::Const(constant) if constant.dtype() == DType::I32 => {
                (constant.to_int() as i64).into()
            }
            ScalarStep::Position(size, DType::I32) => size.clone(),
            ScalarStep::Operand(register, DType::I32) => Expr::axis(*register),
            ScalarStep::Apply(Op::Add, args) => &values[args[0]] + &values[args[1]],
            ScalarStep::Apply(Op::Mul, args)
                if args.iter().any(|&arg| values[arg].as_constant().is_some()) =>
            {
                &values[args[0]] * &values[args[1]]
            }
            _ => return None,
        });
    }
    values.get(code.results[0]).cloned()
}

/// Whether every element of an output is stored, by the work-item at its own index, and none is read.
pub fn fills(
    (statements, formulas): (&Statements, &[Code]),
    extent: &[Expr],
    (slot, shape): (usize, &[Expr]),
    assumptions: &Assumptions,
) -> bool {
    let (rank, store) = (extent.len(), Store::Output(slot));
    let own = |axis: usize| Expr::axis(axis) * i64::from(statements.tile[axis]) + Expr::axis(rank + axis);
    let stores_own = |statement: &Statement| match statement {
        Statement::Store { place, .. } if place.store == store => {
            place.indices.iter().map(|&index| polynomial(&formulas[index])).eq((0..rank).map(own).map(Some))
        }
        _ => false,
    };
    let reads = |statement: &Statement| matches!(statement, Statement::Load { place, .. } | Statement::Atomic { place, .. } if place.store == store);
    statements.block.iter().any(stores_own)
        && !any(&statements.block, &reads)
        && shape.iter().zip(extent).all(|(own, extent)| assumptions.at_most(own, extent))
}
