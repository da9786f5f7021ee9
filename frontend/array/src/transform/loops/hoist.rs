//! Moves a view out of a loop that reads parts of it.
//!
//! A loop repeats its views, since they cost nothing. But a trip that reads one row of a transposed matrix would then
//! transpose a whole cotangent. Outside, that is done once.

use std::sync::Arc;

use fusewire_ir::graph::{Graph, Node, Operation, Value};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::transform::code::Code;
use crate::transform::shapes::typical_elements;

pub(in crate::transform) fn with_sources_hoisted(code: &Code) -> Code {
    if !code.graph.nodes().any(|(_, node)| matches!(node.operation, Operation::Repeat(_))) {
        return code.clone();
    }
    let graph = code.graph.rebuild(|outer, node, operands| {
        let Operation::Repeat(body) = &node.operation else { return None };
        let (states, mut operands, mut inputs) = (node.types.len(), operands.to_vec(), FxHashMap::default());
        let body = body.rebuild(|inner, reader, sources| {
            let source = *sources
                .first()
                .filter(|_| matches!(reader.operation, Operation::Slice | Operation::Gather(_)))?;
            let (views, slot) = views_of_input(inner, source).filter(|&(_, slot)| slot >= states)?;
            let input = *inputs.entry(source).or_insert_with(|| {
                let copy = |array, &view: &Value| outer.add_node(inner.node(view).clone(), &[array]);
                operands.push(views.iter().rev().fold(operands[slot + 2], copy));
                inner.add(Operation::Input(operands.len() as u32 - 3), &[], inner.type_of(source).clone())
            });
            Some(inner.add_node(reader.clone(), &[&[input], &sources[1..]].concat()))
        });
        let node = Node { operation: Operation::Repeat(Arc::new(body)), ..node.clone() };
        (!inputs.is_empty()).then(|| outer.add_node(node, &operands))
    });
    Code { graph, level: code.level }
}

/// The views that lead from a value to an input, and that input's number. `None` if they make it larger.
fn views_of_input(graph: &Graph, value: Value) -> Option<(Vec<Value>, usize)> {
    let source = |&view: &Value| {
        matches!(graph.node(view).operation, Operation::View(_)).then(|| graph.operands(view)[0])
    };
    let mut chain = std::iter::successors(Some(value), source).collect_vec();
    let input = chain.pop()?;
    let Operation::Input(slot) = graph.node(input).operation else { return None };
    let [own, whole] = [value, input].map(|value| typical_elements(&graph.type_of(value).shape));
    (!chain.is_empty() && own <= whole).then_some((chain, slot as usize))
}
