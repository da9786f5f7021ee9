//! The rules that hold whatever the sizes are. Those that depend on the sizes are in `sizes`.

use itertools::Itertools;

use super::{Graph, MAX_NESTING, MAX_RANK, Node, Operation, Type};
use crate::DType;
use crate::error::{Result, ensure};
use crate::index::{Expr, Function, Var};

impl Graph {
    /// Checks the types and shapes of every node.
    pub fn verify(&self) -> Result<()> {
        self.verify_at(0)
    }

    fn verify_at(&self, nesting: usize) -> Result<()> {
        ensure!(nesting <= MAX_NESTING, "loops are nested more than {MAX_NESTING} deep");
        for (value, node) in self.nodes() {
            let operands = self.operands(value).iter().map(|&operand| self.type_of(operand)).collect_vec();
            let place = || format!("{value} = {}({})", node.operation, operands.iter().format(", "));
            verify_node(node, &operands, nesting).map_err(|error| error.within(place()))?;
        }
        ensure!(self.roots().all(|root| self.contains(root)), "an output is not in the graph");
        let condition = Type::scalar(DType::Bool);
        ensure!(
            self.checks.iter().all(|check| *self.type_of(check.holds) == condition),
            "a check is not one bool"
        );
        Ok(())
    }
}

fn broadcasts(operand: &Type, shape: &[Expr]) -> Result<()> {
    let fits = operand.shape.len() <= shape.len()
        && operand.shape.iter().rev().zip(shape.iter().rev()).all(|(own, wanted)| own == wanted || *own == 1);
    ensure!(fits, "{operand} does not broadcast to {shape:?}");
    Ok(())
}

fn verify_index(index: &Expr, rank: usize) -> Result<()> {
    let foreign = |var| match var {
        Var::Size(_) => false,
        Var::Axis(axis) => axis as usize >= rank,
        Var::Value(_) => true,
    };
    ensure!(!index.mentions(foreign), "{index} is not an expression over {rank} axes and the sizes");
    Ok(())
}

fn verify_node(node: &Node, operands: &[&Type], nesting: usize) -> Result<()> {
    ensure!(!node.types.is_empty(), "it has no result");
    for result in &node.types {
        ensure!(result.shape.len() <= MAX_RANK, "an array has at most {MAX_RANK} axes");
        result.shape.iter().try_for_each(|extent| verify_index(extent, 0))?;
    }
    let (shape, dtype) = (node.shape(), node.dtype());
    let computed = match (&node.operation, operands) {
        (Operation::While(body), [bound, rest @ ..]) => {
            return verify_while(node, body, bound, rest, nesting);
        }
        (Operation::Input(_), []) => dtype,
        (Operation::Parameter(_), []) if shape.is_empty() => dtype,
        (Operation::Const(constant), []) => constant.dtype(),
        (Operation::Position(expr), []) if dtype.is_integer() => {
            verify_index(expr, shape.len()).map(|()| dtype)?
        }
        (Operation::Map(op), _) => {
            operands.iter().try_for_each(|operand| broadcasts(operand, shape))?;
            op.result_type(&operands.iter().map(|operand| operand.dtype).collect_vec())?
        }
        (Operation::View(indices), [source]) if indices.len() == source.shape.len() => {
            indices.iter().try_for_each(|index| verify_index(index, shape.len()))?;
            source.dtype
        }
        (Operation::Gather(Function::Clamp | Function::Wrap | Function::Mirror), [source, indices @ ..])
            if indices.len() == source.shape.len() =>
        {
            ensure!(indices.iter().all(|index| index.dtype.is_integer()), "an index is not an integer");
            indices.iter().try_for_each(|index| broadcasts(index, shape))?;
            source.dtype
        }
        (Operation::Reduce { op, axes }, [source]) => {
            let rising = axes.iter().chain([&source.shape.len()]).is_sorted_by(|a, b| a < b);
            ensure!(rising, "the axes must rise, and be under the rank");
            ensure!(op.identity(source.dtype).is_some(), "{op} cannot reduce {}", source.dtype);
            let kept = source.shape.iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
            ensure!(kept.map(|(_, extent)| extent).eq(shape), "the result cannot have shape {shape:?}");
            source.dtype
        }
        _ => {
            return Err(crate::Error::Invalid(format!(
                "it cannot give {} from these operands",
                node.types[0]
            )));
        }
    };
    ensure!(node.types.len() == 1 && computed == dtype, "it has one result, of {computed}");
    Ok(())
}

fn verify_while(node: &Node, body: &Graph, bound: &Type, rest: &[&Type], nesting: usize) -> Result<()> {
    body.verify_at(nesting + 1)?;
    let shape = node.shape();
    ensure!(bound.dtype == DType::I32, "the bound is not an i32");
    ensure!(rest.len() >= node.types.len(), "some state has no initial value");
    broadcasts(bound, shape)?;
    for (state, initial) in node.types.iter().zip(rest) {
        ensure!(state.shape == shape && state.dtype == initial.dtype, "{initial} cannot become {state}");
        broadcasts(initial, shape)?;
    }
    let wanted =
        [DType::Bool].into_iter().chain(node.types.iter().map(|state| state.dtype)).map(Type::scalar);
    let given = body.outputs.iter().map(|&output| body.type_of(output).clone());
    ensure!(
        given.eq(wanted) && body.checks.is_empty(),
        "the body must give a bool and the next state, and no more"
    );
    for (value, inner) in body.nodes() {
        let whole = !inner.shape().is_empty();
        match inner.operation {
            Operation::Input(slot) => {
                let slot = slot as usize;
                ensure!(slot <= rest.len(), "the body's input {slot} has no operand");
                let operand = if slot == 0 { bound } else { rest[slot - 1] };
                ensure!(inner.dtype() == operand.dtype, "the body's input {slot} is not {}", operand.dtype);
                if whole {
                    ensure!(
                        slot > node.types.len() && inner.types[0] == *operand,
                        "input {slot} is not {operand}"
                    );
                } else {
                    broadcasts(operand, shape)?;
                }
            }
            Operation::Const(_) | Operation::Position(_) | Operation::Map(_) | Operation::While(_)
                if !whole => {}
            Operation::Gather(_) if !whole && body.operands(value).len() > 1 => {}
            _ => ensure!(false, "{value} in the body is not scalar code"),
        }
    }
    Ok(())
}
