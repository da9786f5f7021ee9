//! Writes out a short sum with many results, if it has very few terms or only goes into another reduction.
//!
//! The nearest of some points is `argmin(sum((a - b)², axis))`. Reductions do not nest in a kernel, so all the pairs'
//! distances would be stored. Written out, the inner one is element-wise work, and fuses into the outer.

use itertools::Itertools;

use crate::graph::{Combiner, Graph, Operation};
use crate::index::{Assumptions, Expr, axes};
use crate::tree::pairwise;
use crate::{Capabilities, Op};

pub(super) const MAX_TERMS: i64 = 32;

/// Fewer results than this are cheap to store, and each number of terms is another compile.
const MANY_RESULTS: i64 = 1 << 22;

/// So few terms are no product to a schedule, and a loop over them is mostly overhead.
pub(super) const FEW_TERMS: i64 = 7;
pub(super) const MIN_RESULTS: i64 = 1 << 16;

/// `None` if the graph has no such reduction.
pub(crate) fn unroll_short_reductions(
    graph: &Graph,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Graph> {
    // Whether all of a node's uses are reductions, perhaps through element-wise work.
    let mut is_reduced = vec![true; graph.len()];
    graph.roots().for_each(|root| is_reduced[root.index()] = false);
    let mut terms: Vec<Option<(Op, usize, i64)>> = vec![None; graph.len()];
    for (value, node) in graph.nodes().rev() {
        let operands = graph.operands(value);
        if let Operation::Reduce { combiner: Combiner::Op(op), axes } = &node.operation
            && let &[axis] = &axes[..]
        {
            let reaches =
                |least: i64| assumptions.at_most(capabilities.grain(least), node.types[0].elements());
            let is_inner = is_reduced[value.index()] && graph.use_count(value) > 0;
            let most = match is_inner && reaches(MANY_RESULTS) {
                true => Some(MAX_TERMS),
                false => reaches(MIN_RESULTS).then_some(FEW_TERMS),
            };
            let count =
                most.and_then(|most| assumptions.pin(&graph.type_of(operands[0]).shape[axis], 1..=most));
            terms[value.index()] = count.map(|count| (*op, axis, count));
        }
        let passes_on = match node.operation {
            Operation::Reduce { .. } => true,
            Operation::Map(_) => is_reduced[value.index()],
            _ => false,
        };
        operands.iter().for_each(|operand| is_reduced[operand.index()] &= passes_on);
    }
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
