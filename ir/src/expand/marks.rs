//! Marks say what a reduction stands for, where that decides its reproducible order.
//!
//! A matrix product is a sum of a multiplication, and a sum of what a mask keeps is a sum of a select. Their shapes
//! cannot tell them from what a user wrote out, least of all with one row. So the array library multiplies with
//! [`Op::Term`] and passes the mask through [`Op::Kept`].

use crate::graph::{Combiner, Graph, Node, Operation, Typed, Value};
use crate::index::{self, Expr, IndexOp};
use crate::{DType, Op};

fn is_mark(node: &Node) -> bool {
    matches!(node.operation, Operation::Map(Op::Term | Op::Kept))
}

/// Whether [`settle_marks`] has anything to do.
pub fn has_marks(graph: &Graph) -> bool {
    let mut found = false;
    graph.for_each_node(&mut |node| found |= is_mark(node));
    found
}

/// The same graph with no `Term` or `Kept`. Only a reproducible target's reductions are changed by them.
pub fn settle_marks(graph: &Graph, reproducible: bool) -> Graph {
    if !reproducible && !has_marks(graph) {
        return graph.clone();
    }
    let honoured = reproducible.then(|| graph.rebuild(honour).pruned());
    let mut erased = honoured.as_ref().unwrap_or(graph).rebuild(|new, node, operands| match node.operation {
        Operation::Map(Op::Term) => Some(new.add(Operation::Map(Op::Mul), operands, node.types[0].clone())),
        Operation::Map(Op::Kept) => {
            Some(new.build(|b| b.typed(operands[0]).broadcast_to(node.shape()).value))
        }
        _ => None,
    });
    erased.map_bodies(|body| settle_marks(body, reproducible));
    erased
}

fn honour(graph: &mut Graph, node: &Node, operands: &[Value]) -> Option<Value> {
    let Operation::Reduce { combiner: Combiner::Op(op @ (Op::Add | Op::Mul)), axes } = &node.operation else {
        return None;
    };
    let (terms, parts) = (graph.node(operands[0]).clone(), graph.operands(operands[0]));
    match terms.operation {
        Operation::Map(Op::Term) if *op == Op::Add => Some(graph.build(|b| {
            let factors = [0, 1].map(|side| b.typed(parts[side]).broadcast_to(terms.shape()));
            let sum = Operation::Reduce { combiner: Combiner::Products, axes: axes.clone() };
            b.shaped(sum, &factors, node.shape().to_vec()).value
        })),
        // Erasing types would regroup this sum, but only if its terms had not been stored. A view hides them.
        Operation::Map(Op::Mul) if node.dtype().is_complex() => {
            let hidden = graph.add(
                Operation::View(index::axes(terms.shape().len())),
                operands,
                terms.types[0].clone(),
            );
            Some(graph.add_node(node.clone(), &[hidden]))
        }
        Operation::Map(Op::Select)
            if node.dtype().is_inexact()
                && axes.first() == Some(&0)
                && graph.node(parts[0]).operation == Operation::Map(Op::Kept) =>
        {
            Some(graph.build(|b| {
                let [mask, rows] = [0, 1].map(|place| b.typed(parts[place]));
                reduce_kept(node, *op, mask, rows.broadcast_to(terms.shape())).value
            }))
        }
        _ => None,
    }
}

/// Moves the kept rows to the front. Whatever follows them changes no total, so the order is that of the packed array,
/// and its length need not be known.
fn reduce_kept<'a>(reduction: &Node, op: Op, mask: Typed<'a>, rows: Typed<'a>) -> Typed<'a> {
    let (b, shape) = (mask.builder, rows.shape());
    let (length, others) = (&shape[..1], shape.len() - 1);
    let first_only = |index: Expr| [vec![index], vec![0.into(); others]].concat();
    let mask = mask.view(first_only(Expr::axis(0)), length);
    let counts = Operation::Scan { combiner: Combiner::Op(Op::Add), axis: 0 };
    let turns = b.shaped(counts, &[mask.cast(DType::I32)], length.to_vec()) - 1;
    let sent = [b.position(Expr::axis(0), DType::I32, length), turns.like(-1).unless(mask, turns)];
    let origins = b.shaped(Operation::Scatter(Combiner::Op(Op::Max)), &sent, length.to_vec());
    let origins = origins.view(vec![Expr::axis(0)], &[length, &vec![1.into(); others]].concat());

    let mut operands = vec![rows, origins];
    operands.extend((1..shape.len()).map(|axis| b.position(Expr::axis(axis), DType::I64, &shape)));
    let packed = b.shaped(Operation::Gather(IndexOp::Clamp), &operands, shape.clone());
    let identity = b.constant(op.identity(rows.dtype()).expect("verified"));
    // Adding +0 would turn a sum of -0 into +0.
    let padding = if op == Op::Add { -identity } else { identity };
    let total = b.shaped(
        reduction.operation.clone(),
        &[padding.unless(origins.ge(0), packed)],
        reduction.shape().to_vec(),
    );
    let keeps_any =
        b.shaped(Operation::Reduce { combiner: Combiner::Op(Op::Or), axes: vec![0] }, &[mask], Vec::new());
    identity.unless(keeps_any, total)
}
