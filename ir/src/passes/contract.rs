//! Joins a float product with the sum or difference that takes it, so that it is not rounded on the way.

use crate::Op;
use crate::graph::{Graph, Operation, Value};

pub(super) fn contract(graph: &Graph) -> Graph {
    graph.rebuild(|new, node, operands| {
        let (Operation::Map(op @ (Op::Add | Op::Sub)), true) = (&node.operation, node.dtype().is_float())
        else {
            return None;
        };
        let side =
            operands.iter().position(|&operand| new.node(operand).operation == Operation::Map(Op::Mul))?;
        let factors = new.operands(operands[side]);
        let mut terms: [Value; 3] = [factors[0], factors[1], operands[1 - side]];
        if *op == Op::Sub {
            let subtracted = &mut terms[if side == 0 { 2 } else { 1 }];
            *subtracted = new.add(Operation::Map(Op::Neg), &[*subtracted], new.type_of(*subtracted).clone());
        }
        Some(new.add(Operation::Map(Op::MulAdd), &terms, node.types[0].clone()))
    })
}
