//! Algebraic simplification.

use itertools::Itertools;

use crate::Op;
use crate::graph::{Combiner, Graph, Node, Operation, Type, Value, broadcast_position};
use crate::index::axes;
use crate::scalar::{self, Simpler};
use crate::tree::pairwise;

/// A reduction over at most this many elements is written out, so that it fuses as element-wise work.
const MAX_UNROLLED: i64 = 16;

pub(super) fn simplify(graph: &Graph) -> Graph {
    graph.rebuild(|new, node, operands| match &node.operation {
        Operation::Map(op) => simplify_map(new, node, *op, operands),
        Operation::View(indices) => {
            let (shape, here) = (node.shape(), axes(node.shape().len()));
            let unmoved = *indices == here || *indices == broadcast_position(&here, shape);
            (unmoved && new.type_of(operands[0]).shape == shape).then_some(operands[0])
        }
        // It is expanded later, so that no partial product overflows.
        Operation::Reduce { combiner: Combiner::Op(Op::Mul), .. } if node.dtype().is_float() => None,
        Operation::Reduce { combiner: Combiner::Op(op), axes } => {
            unroll_reduction(new, node, *op, axes, operands[0])
        }
        // Schedules have faster ways for built-in operations.
        Operation::Reduce { combiner, axes } => {
            let op = combiner.lone_op().filter(|op| matches!(op, Op::Min | Op::Max))?;
            let built_in = Operation::Reduce { combiner: Combiner::Op(op), axes: axes.clone() };
            (new.as_constant(operands[1]) == op.identity(node.dtype()))
                .then(|| new.add(built_in, &operands[..1], node.types[0].clone()))
        }
        _ => None,
    })
}

fn simplify_map(graph: &mut Graph, node: &Node, op: Op, operands: &[Value]) -> Option<Value> {
    let result = node.types[0].clone();
    let dtype = graph.type_of(*operands.last()?).dtype;
    let known = operands.iter().map(|&operand| graph.as_constant(operand)).collect_vec();
    let undoes = matches!(op, Op::Neg | Op::Not) && graph.node(operands[0]).operation == node.operation;
    let same = match scalar::simplify(op, dtype, &known, matches!(operands, [.., a, b] if a == b)) {
        Some(Simpler::Operand(position)) => operands[position],
        Some(Simpler::Constant(constant)) => return Some(graph.add(Operation::Const(constant), &[], result)),
        Some(Simpler::With(op, constant)) => {
            let constant = graph.add(Operation::Const(constant), &[], Type::scalar(constant.dtype()));
            return Some(graph.add(Operation::Map(op), &[operands[0], constant], result));
        }
        None if undoes => graph.operands(operands[0])[0],
        None => return None,
    };
    if *graph.type_of(same) == result {
        return Some(same);
    }
    let indices = broadcast_position(&axes(result.shape.len()), &graph.type_of(same).shape);
    Some(graph.add(Operation::View(indices), &[same], result))
}

fn unroll_reduction(
    graph: &mut Graph,
    node: &Node,
    op: Op,
    reduced: &[usize],
    source: Value,
) -> Option<Value> {
    let result = &node.types[0];
    let elements = unrolled_elements(graph, result, reduced, source)?;
    pairwise(elements, |earlier, later| graph.add(Operation::Map(op), &[earlier, later], result.clone()))
        .or_else(|| Some(graph.add(Operation::Const(op.identity(result.dtype)?), &[], result.clone())))
}

/// A view of each element that a reduction combines, in order, if there are only a few.
pub(crate) fn unrolled_elements(
    graph: &mut Graph,
    result: &Type,
    reduced: &[usize],
    source: Value,
) -> Option<Vec<Value>> {
    let shape = &graph.type_of(source).shape;
    let extents: Vec<i64> = reduced.iter().map(|&axis| shape[axis].as_constant()).collect::<Option<_>>()?;
    if extents.iter().try_fold(1, |count: i64, &extent| count.checked_mul(extent))? > MAX_UNROLLED {
        return None;
    }
    let elements = extents.iter().map(|&extent| 0..extent).multi_cartesian_product().map(|position| {
        let mut indices = axes(result.shape.len());
        for (&axis, index) in reduced.iter().zip(position) {
            indices.insert(axis, index.into());
        }
        graph.add(Operation::View(indices), &[source], result.clone())
    });
    Some(elements.collect())
}
