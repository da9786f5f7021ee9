//! Takes out what only matters to a derivative, so that no evaluator has to know it.

use itertools::Itertools;

use crate::Op;
use crate::graph::{Check, Graph, Operation, Value, broadcast_position};
use crate::index::axes;

fn is_rule(operation: &Operation) -> bool {
    matches!(operation, Operation::Rule(_) | Operation::Map(Op::Surrogate))
}

fn has_rules(graph: &Graph) -> bool {
    graph.nodes().any(|(_, node)| is_rule(&node.operation) || node.operation.body().is_some_and(has_rules))
}

/// The same graph with each `Rule` and `Surrogate` replaced by its value. `None` if it has none.
pub fn erase_rules(graph: &Graph) -> Option<Graph> {
    if !has_rules(graph) {
        return None;
    }
    let (mut new, mut renamed) = (Graph::default(), Vec::<Vec<Value>>::with_capacity(graph.len()));
    let find = |renamed: &[Vec<Value>], old: Value| renamed[old.index()][old.output as usize];
    for (value, node) in graph.nodes() {
        new.set_origin(graph.origin(value));
        let operands = graph.operands(value).iter().map(|&old| find(&renamed, old)).collect_vec();
        renamed.push(if is_rule(&node.operation) {
            let spread = operands.iter().zip(&node.types).map(|(&own, ty)| match new.type_of(own) {
                same if same == ty => own,
                other => {
                    let indices = broadcast_position(&axes(ty.shape.len()), &other.shape);
                    new.add(Operation::View(indices), &[own], ty.clone())
                }
            });
            spread.collect()
        } else {
            let mut node = node.clone();
            if let Some(body) = node.operation.body_mut()
                && let Some(erased) = erase_rules(body)
            {
                *body = erased.into();
            }
            let (results, first) = (node.types.len(), new.add_node(node, &operands));
            (0..results).map(|output| first.sibling(output)).collect()
        });
    }
    new.outputs = graph.outputs.iter().map(|&old| find(&renamed, old)).collect();
    let checks =
        graph.checks.iter().map(|check| Check { holds: find(&renamed, check.holds), ..check.clone() });
    new.checks = checks.collect();
    Some(new.pruned())
}
