//! Makes a total of a large array go by rows, if other work on arrays of that shape does.
//!
//! The energy of all pairs and the force on each particle then come from one pass over the pairs.

use rustc_hash::FxHashSet;

use crate::graph::{Combiner, Graph, Operation, Type};
use crate::index::{Assumptions, Expr};
use crate::{Capabilities, Op};

/// A pass over fewer elements costs little, and shorter rows leave too many totals.
const MIN_ELEMENTS: i64 = 1 << 18;
const MIN_ROW: i64 = 64;

/// `None` if the graph has no such total.
pub(crate) fn reduce_by_rows(
    graph: &Graph,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Graph> {
    let reductions = || {
        graph.nodes().filter_map(|(value, node)| match &node.operation {
            Operation::Reduce { axes, .. } => {
                Some((&axes[..], &graph.type_of(graph.operands(value)[0]).shape[..]))
            }
            _ => None,
        })
    };
    let by_rows: FxHashSet<&[Expr]> = reductions()
        .filter(|(axes, shape)| shape.len() > 1 && *axes == [shape.len() - 1])
        .map(|(_, shape)| shape)
        .collect();
    let pays = |axes: &[usize], shape: &[Expr]| {
        by_rows.contains(shape)
            && matches!(axes, [_, .., last] if last + 1 == shape.len())
            && assumptions.at_most(capabilities.grain(MIN_ROW), &shape[shape.len() - 1])
            && assumptions.at_most(capabilities.grain(MIN_ELEMENTS), shape.iter().product::<Expr>())
    };
    reductions().find(|(axes, shape)| pays(axes, shape))?;
    Some(graph.rebuild(|new, node, operands| {
        let Operation::Reduce { combiner: combiner @ Combiner::Op(op), axes } = &node.operation else {
            return None;
        };
        let Type { dtype, mut shape } = new.type_of(operands[0]).clone();
        let keeps_order = capabilities.reproducible && combiner.rounds(dtype);
        (*op != Op::Mul && !keeps_order && pays(axes, &shape)).then(|| shape.pop())?;
        let (others, last) = axes.split_at(axes.len() - 1);
        let along = |axes: &[usize]| Operation::Reduce { combiner: combiner.clone(), axes: axes.to_vec() };
        let rows = new.add(along(last), operands, Type { dtype, shape });
        Some(new.add(along(others), &[rows], node.types[0].clone()))
    }))
}
