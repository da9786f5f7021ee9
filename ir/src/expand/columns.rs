//! Finds one column of scanned rows by a reduction along them.
//!
//! `sums / sums[:, -1:]` reads an element that another work-item computes, so all the sums would be stored. The maximum
//! of a row in which only that column counts is the same number, and a team finds it in its registers.

use crate::graph::{Combiner, Graph, Operation};
use crate::index::{Assumptions, Expr, axes};
use crate::{Capabilities, Op};

/// Fewer elements are cheap to store.
const MIN_ELEMENTS: i64 = 1 << 18;

/// `None` if the graph has no such column.
pub(crate) fn reduce_to_columns(
    graph: &Graph,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Graph> {
    let mut is_scanned = vec![false; graph.len()];
    let mut columns: Vec<Option<Expr>> = vec![None; graph.len()];
    for (value, node) in graph.nodes() {
        let scanned = graph.operands(value).into_iter().filter(|operand| is_scanned[operand.index()]);
        let shapes: Vec<_> = scanned.map(|operand| &graph.type_of(operand).shape[..]).collect();
        match &node.operation {
            Operation::Scan { combiner: Combiner::Op(_), axis } => {
                is_scanned[value.index()] = axis + 1 == node.shape().len()
            }
            Operation::Map(_) => is_scanned[value.index()] = shapes.contains(&node.shape()),
            Operation::View(indices) if !shapes.is_empty() && Op::Max.accepts(node.dtype()) => {
                columns[value.index()] = column(indices, node.shape(), shapes[0])
                    .filter(|_| pays(shapes[0], capabilities, assumptions));
            }
            _ => {}
        }
    }
    columns.iter().flatten().next()?;
    let mut columns = columns.into_iter();
    Some(graph.rebuild(|new, node, operands| {
        let column = columns.next()??;
        Some(new.build(|b| {
            let rows = b.typed(operands[0]);
            let (shape, last) = (rows.shape(), rows.shape().len() - 1);
            let is_other = b.position(Expr::axis(last) - column, crate::DType::I32, &shape).ne(0);
            let lowest = b.constant(Op::Max.identity(rows.dtype()).expect("it has a maximum"));
            let maximum = Operation::Reduce { combiner: Combiner::Op(Op::Max), axes: vec![last] };
            let found = b.shaped(maximum, &[rows.unless(is_other, lowest)], shape[..last].to_vec());
            if node.shape().len() == last { found.value } else { found.view(axes(last), node.shape()).value }
        }))
    }))
}

/// The column that a view takes of each row, with or without an axis of 1 in its place.
fn column(indices: &[Expr], shape: &[Expr], source: &[Expr]) -> Option<Expr> {
    let ((index, rows), (_, row_shape)) = (indices.split_last()?, source.split_last()?);
    let is_column =
        *rows == axes(rows.len()) && (shape == row_shape || shape == [row_shape, &[1.into()]].concat());
    is_column.then(|| index.at(&[rows, &[0.into()]].concat())).filter(Expr::is_size)
}

fn pays(shape: &[Expr], capabilities: &Capabilities, assumptions: &Assumptions) -> bool {
    assumptions.at_most(&shape[shape.len() - 1], capabilities.max_team_scan())
        && assumptions.at_most(capabilities.grain(MIN_ELEMENTS), shape.iter().product::<Expr>())
}
