//! Finds the fewest bytes that can stand in for some inputs of a graph.
//!
//! `x - mean(data)` needs only the mean of `data`, while `x * outer(row, row)` is best served by `row`. So this is a
//! minimum cut between those inputs and whatever also depends on the others, where cutting a node costs its size.

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::algo::ford_fulkerson;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use super::{Graph, Node, Operation, Value};
use crate::index::{Expr, Var};

const UNCUTTABLE: u128 = u128::MAX / 2;

impl Graph {
    /// For each node, whether to store its results so that `roots` need no input numbered from `first_known` on.
    ///
    /// Those nodes depend on no size, parameter or earlier input. Where storing the input itself is as small, it is chosen.
    pub fn smallest_cut(&self, first_known: u32, roots: &[Value]) -> Vec<bool> {
        let entry = |value: Value| NodeIndex::new(2 * value.index());
        let exit = |value: Value| NodeIndex::new(2 * value.index() + 1);
        let mut network = DiGraph::<(), u128>::new();
        (0..2 * self.len()).for_each(|_| _ = network.add_node(()));
        let (source, sink) = (network.add_node(()), network.add_node(()));

        let mut is_known: Vec<bool> = Vec::with_capacity(self.len());
        for (value, node) in self.nodes() {
            let operands = self.operands(value);
            let known = match node.operation {
                Operation::Input(slot) if slot < first_known => false,
                Operation::Parameter(_) => false,
                _ => operands.iter().all(|operand| is_known[operand.index()]) && !uses_sizes(node),
            };
            for &operand in operands.iter().filter(|operand| is_known[operand.index()]) {
                network.add_edge(exit(operand), if known { entry(value) } else { sink }, UNCUTTABLE);
            }
            if known {
                network.add_edge(entry(value), exit(value), bytes(node));
                if let Operation::Input(_) = node.operation {
                    network.add_edge(source, entry(value), UNCUTTABLE);
                }
            }
            is_known.push(known);
        }
        roots.iter().for_each(|&root| _ = network.add_edge(exit(root), sink, UNCUTTABLE));

        let reached = unsaturated_reach(&network, source, &ford_fulkerson(&network, source, sink).1);
        self.nodes()
            .map(|(value, _)| reached[entry(value).index()] && !reached[exit(value).index()])
            .collect()
    }
}

fn bytes(node: &Node) -> u128 {
    let each = node.types.iter().map(|ty| ty.elements().constant_term() as u128 * ty.dtype.bytes() as u128);
    each.sum()
}

fn uses_sizes(node: &Node) -> bool {
    let own = |node: &Node| {
        let others: &[Expr] = match &node.operation {
            Operation::View(indices) | Operation::Kernel { extent: indices, .. } => indices,
            Operation::Position(index) => std::slice::from_ref(index),
            _ => &[],
        };
        let mut all = node.types.iter().flat_map(|ty| &ty.shape).chain(others);
        all.any(|expr| expr.mentions(|var| matches!(var, Var::Size(_))))
    };
    let mut uses = own(node);
    node.operation.body().inspect(|body| body.for_each_node(&mut |inner| uses |= own(inner)));
    uses
}

/// The nodes to which more could flow from the source.
fn unsaturated_reach(network: &DiGraph<(), u128>, source: NodeIndex, flows: &[u128]) -> Vec<bool> {
    let (mut reached, mut pending) = (vec![false; network.node_count()], vec![source]);
    while let Some(node) = pending.pop() {
        if std::mem::replace(&mut reached[node.index()], true) {
            continue;
        }
        let onward =
            network.edges_directed(node, Outgoing).filter(|edge| flows[edge.id().index()] < *edge.weight());
        let back = network.edges_directed(node, Incoming).filter(|edge| flows[edge.id().index()] > 0);
        pending.extend(onward.map(|edge| edge.target()).chain(back.map(|edge| edge.source())));
    }
    reached
}
