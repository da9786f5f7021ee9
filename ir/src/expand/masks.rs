//! Finds where a graph lists a mask's true elements, as `filter` and `nonzero` do.
//!
//! They send each position to `select(mask, cumsum(mask) - 1, -1)`. No two of those are the same, so a schedule of its own
//! needs neither the stored sums nor a scatter's atomics.

use crate::graph::{Combiner, Graph, Node, Operands, Operation, Value};
use crate::index::{Assumptions, Expr};
use crate::{Capabilities, DType, Op};

/// `None` if the graph has no such list.
pub(crate) fn pack_masks(graph: &Graph, _: &Capabilities, assumptions: &Assumptions) -> Option<Graph> {
    let listed = |graph: &Graph, node: &Node, operands: &[Value]| {
        let mask = listed_mask(graph, node, operands)?;
        let len = graph.type_of(mask).elements();
        let fits = assumptions.at_most(node.types[0].elements(), &len)
            && assumptions.at_most(len, i64::from(i32::MAX));
        fits.then_some(mask)
    };
    let mut scatters = graph.nodes().filter(|(_, node)| matches!(node.operation, Operation::Scatter(_)));
    scatters.find_map(|(value, node)| listed(graph, node, &graph.operands(value)))?;
    let packed = graph.rebuild(|new, node, operands| {
        let mask = listed(new, node, operands)?;
        Some(new.add(Operation::Pack, &[mask], node.types[0].clone()))
    });
    Some(packed.pruned())
}

fn listed_mask(graph: &Graph, node: &Node, operands: &[Value]) -> Option<Value> {
    let (Operation::Scatter(Combiner::Op(Op::Max)), &[positions, destinations]) = (&node.operation, operands)
    else {
        return None;
    };
    let row = graph.type_of(positions);
    let operands_of = |value: Value, operation: Operation| -> Option<Operands> {
        (graph.node(value).operation == operation && graph.type_of(value) == row)
            .then(|| graph.operands(value))
    };
    let is = |value: Value, number: i32| graph.as_constant(value) == Some(number.into());
    operands_of(positions, Operation::Position(Expr::axis(0)))?;
    let choice = operands_of(destinations, Operation::Map(Op::Select))?;
    let difference = operands_of(choice[1], Operation::Map(Op::Sub))?;
    let ones = operands_of(difference[0], Operation::Scan { combiner: Combiner::Op(Op::Add), axis: 0 })?[0];
    let mask = operands_of(ones, Operation::Map(Op::Cast(DType::I32)))?[0];
    let is_row = row.shape.len() == 1 && graph.type_of(mask).shape == row.shape;
    (is_row && mask == choice[0] && is(difference[1], 1) && is(choice[2], -1)).then_some(mask)
}
