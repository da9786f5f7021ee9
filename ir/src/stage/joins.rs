//! Finds the selects that join arrays end to end, and decides which of them are branches.
//!
//! A plain select computes both sides, so each element of a join would pay for every piece, or the pieces would be stored
//! and copied. With branches a piece is computed just where it goes. That needs neighbouring elements to agree.

use super::MAX_SHORT_AXIS;
use crate::graph::{Graph, Operation, Value};
use crate::index::{Assumptions, Expr};
use crate::{Capabilities, Family, Op};

/// A smaller join costs little either way.
const MIN_ELEMENTS: i64 = 1 << 14;

/// The consecutive elements that should come from one piece: of whole rows, and of a part of a row.
const MIN_ROWS_RUN: i64 = 32;
const MIN_RUN: i64 = 256;

/// Within a row a CPU's branch masks its lanes, which costs more than this many selects.
const FEW_PIECES: i64 = 4;

/// The axis along which a select chooses by position, if it does.
fn joined_axis(graph: &Graph, select: Value) -> Option<usize> {
    let node = graph.node(select);
    let condition =
        *graph.operands(select).first().filter(|_| node.operation == Operation::Map(Op::Select))?;
    let (Operation::Map(Op::Lt), &[index, end]) =
        (&graph.node(condition).operation, &graph.operands(condition)[..])
    else {
        return None;
    };
    let (index, end) = (graph.node(index), graph.node(end));
    let is_size =
        end.shape().is_empty() && matches!(end.operation, Operation::Const(_) | Operation::Position(_));
    let is_own = |&axis: &usize| index.operation == Operation::Position(Expr::axis(axis));
    (0..node.shape().len()).find(is_own).filter(|_| is_size && index.shape().len() == node.shape().len())
}

/// For each node, whether it is a select that computes only the side that it takes.
pub(super) fn branches(graph: &Graph, capabilities: &Capabilities, assumptions: &Assumptions) -> Vec<bool> {
    let axes: Vec<Option<usize>> = graph.nodes().map(|(value, _)| joined_axis(graph, value)).collect();
    let inner_joins = |select: Value| {
        let axes = &axes;
        graph
            .operands(select)
            .into_iter()
            .skip(1)
            .filter(move |side| axes[side.index()] == axes[select.index()])
    };
    let joins =
        || graph.nodes().filter_map(|(value, node)| Some((value, node.shape(), axes[value.index()]?)));
    let mut pieces = vec![2i64; graph.len()];
    for (select, ..) in joins() {
        pieces[select.index()] =
            inner_joins(select).fold(2, |sum, side| pieces[side.index()].min(1 << 20) + sum - 1);
    }
    let mut decided = vec![None; graph.len()];
    for (select, shape, axis) in joins().rev() {
        let reaches = |least: i64, extents: &[Expr]| {
            assumptions.at_most(capabilities.grain(least), extents.iter().product::<Expr>())
        };
        let pays = *decided[select.index()].get_or_insert_with(|| {
            let (pieces, is_last) = (pieces[select.index()], axis + 1 == shape.len());
            let is_unrolled =
                is_last && shape[axis].as_constant().is_some_and(|extent| extent <= MAX_SHORT_AXIS);
            let may_split_rows = capabilities.family == Family::Gpu || pieces > FEW_PIECES;
            reaches(MIN_ELEMENTS, shape)
                && (is_unrolled
                    || reaches(MIN_ROWS_RUN, &shape[axis + 1..])
                    || (may_split_rows && reaches(MIN_RUN * pieces, &shape[axis..])))
        });
        inner_joins(select).for_each(|side| decided[side.index()] = Some(pays));
    }
    decided.into_iter().map(|pays| pays == Some(true)).collect()
}
