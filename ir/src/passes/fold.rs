//! Constant folding. Integer arithmetic on positions folds too, which lets fusion see it as indexing.

use super::ranges::Ranges;
use crate::graph::{Combiner, Graph, Node, Operation, Value, broadcast_position};
use crate::index::{Expr, axes};
use crate::{Op, Scalar};

/// Past this, a polynomial would cost more than the operations that it replaces.
const MAX_POSITION_COMPLEXITY: usize = 8;

pub(crate) fn fold_constants(graph: &Graph) -> Graph {
    let mut ranges = Ranges::default();
    graph.rebuild(|new, node, operands| {
        let operation = constant(new, node, operands, &mut ranges).map(Operation::Const);
        let operation = operation.or_else(|| position(new, node, operands).map(Operation::Position))?;
        Some(new.add(operation, &[], node.types[0].clone()))
    })
}

fn constant(graph: &Graph, node: &Node, operands: &[Value], ranges: &mut Ranges) -> Option<Scalar> {
    match &node.operation {
        Operation::Map(op) => {
            let constants: Option<Vec<Scalar>> =
                operands.iter().map(|&operand| graph.as_constant(operand)).collect();
            let known = constants.map(|constants| op.evaluate(&constants));
            known.or_else(|| ranges.compare(graph, *op, operands).map(Scalar::from))
        }
        Operation::Reduce { combiner: Combiner::Op(op @ (Op::And | Op::Or)), .. } => {
            graph.as_constant(operands[0]).filter(|&each| op.identity(node.dtype()) == Some(each))
        }
        Operation::View(_) | Operation::Gather(_) | Operation::Slice => graph.as_constant(operands[0]),
        Operation::Position(expr) => Some(Scalar::from_int(node.dtype(), expr.as_constant()?.into())),
        _ => None,
    }
}

/// Wrapping into the element type commutes with `+`, `-` and `*`, so this is exact.
fn position(graph: &Graph, node: &Node, operands: &[Value]) -> Option<Expr> {
    if !node.dtype().is_integer() {
        return None;
    }
    let operand = |k: usize| {
        let here = axes(node.shape().len());
        match &graph.node(operands[k]).operation {
            Operation::Position(expr) => {
                Some(expr.at(&broadcast_position(&here, graph.node(operands[k]).shape())))
            }
            Operation::Const(constant) => Some(Expr::from(constant.to_int() as i64)),
            _ => None,
        }
    };
    let folded = match &node.operation {
        Operation::Map(Op::Neg) => -operand(0)?,
        Operation::Map(Op::Add) => operand(0)? + operand(1)?,
        Operation::Map(Op::Sub) => operand(0)? - operand(1)?,
        Operation::Map(Op::Mul) => operand(0)? * operand(1)?,
        _ => return None,
    };
    // Larger coefficients could overflow interval analysis.
    let modest = folded.terms().iter().all(|term| term.coefficient().unsigned_abs() < 1 << 16);
    (modest
        && folded.constant_term().unsigned_abs() < 1 << 32
        && folded.complexity() <= MAX_POSITION_COMPLEXITY)
        .then_some(folded)
}
