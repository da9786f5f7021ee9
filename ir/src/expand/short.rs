//! Writes out a short sum with many results, if it has very few terms or only goes into another reduction.
//!
//! The nearest of some points is `argmin(sum((a - b)², axis))`. Reductions do not nest in a kernel, so all the pairs'
//! distances would be stored. Written out, the inner one is element-wise work, and fuses into the outer.

use itertools::Itertools;

use crate::Capabilities;
use crate::graph::{Combiner, Graph, Node, Operation};
use crate::index::{Assumptions, Expr, axes};
use crate::tree::pairwise;

pub(super) const MAX_TERMS: i64 = 32;

/// Fewer results than this are cheap to store, and each number of terms is another compile.
const MANY_RESULTS: i64 = 1 << 22;

/// So few terms are no product to a schedule, and a loop over them is mostly overhead.
pub(super) const FEW_TERMS: i64 = 7;
const MIN_RESULTS: i64 = 1 << 16;

/// For each node, whether all its uses are reductions, perhaps through element-wise work.
pub(super) fn inner_nodes(graph: &Graph) -> Vec<bool> {
    let mut is_inner = graph.nodes().map(|(value, _)| graph.use_count(value) > 0).collect_vec();
    graph.roots().for_each(|root| is_inner[root.index()] = false);
    for (value, node) in graph.nodes().rev() {
        let passes_on = match node.operation {
            Operation::Reduce { .. } => true,
            Operation::Map(_) => is_inner[value.index()],
            _ => false,
        };
        graph.operands(value).iter().for_each(|operand| is_inner[operand.index()] &= passes_on);
    }
    is_inner
}

/// The most terms with which a reduction is worth writing out. `None` if it has few results.
pub(super) fn most_terms(
    node: &Node,
    is_inner: bool,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<i64> {
    let reaches = |least: i64| assumptions.at_most(capabilities.grain(least), node.types[0].elements());
    if is_inner && reaches(MANY_RESULTS) {
        Some(MAX_TERMS)
    } else {
        reaches(MIN_RESULTS).then_some(FEW_TERMS)
    }
}

/// `None` if the graph has no such reduction.
pub(crate) fn unroll_short_reductions(
    graph: &Graph,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Graph> {
    let terms = graph.nodes().zip(inner_nodes(graph)).map(|((value, node), is_inner)| {
        let Operation::Reduce { combiner: Combiner::Op(op), axes } = &node.operation else { return None };
        let &[axis] = &axes[..] else { return None };
        let most = most_terms(node, is_inner, capabilities, assumptions)?;
        Some((*op, axis, assumptions.pin(&graph.type_of(graph.operands(value)[0]).shape[axis], 1..=most)?))
    });
    let terms = terms.collect_vec();
    terms.iter().find(|terms| terms.is_some())?;
    let mut terms = terms.into_iter();
    Some(graph.rebuild(|new, node, operands| {
        let ((op, axis, count), result) = (terms.next()??, &node.types[0]);
        let views = (0..count).map(|term| {
            let mut indices = axes(result.shape.len());
            indices.insert(axis, Expr::from(term));
            new.add(Operation::View(indices), operands, result.clone())
        });
        pairwise(views.collect_vec(), |total, term| {
            new.add(Operation::Map(op), &[total, term], result.clone())
        })
    }))
}
