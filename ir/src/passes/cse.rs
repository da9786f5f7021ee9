//! Common-subexpression elimination.

use rustc_hash::FxHashMap;

use crate::graph::{Graph, Operands, Operation};

pub(super) fn share_repeated_nodes(graph: &Graph) -> Graph {
    let mut seen = FxHashMap::default();
    graph.rebuild(|new, node, operands| {
        let mut key = Operands::from_slice(operands);
        if matches!(node.operation, Operation::Map(op) if op.commutes()) {
            key.sort();
        }
        Some(*seen.entry((node.clone(), key)).or_insert_with(|| new.add_node(node.clone(), operands)))
    })
}
