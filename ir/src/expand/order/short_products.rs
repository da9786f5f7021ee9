//! Writes out a matrix product of few terms as its chain of fused multiply-adds, which then fuses as element-wise work.

use itertools::Itertools;

use crate::expand::short::{FEW_TERMS, MAX_TERMS, inner_nodes, most_terms};
use crate::graph::{Combiner, Graph, Node, Operation, Type, Value};
use crate::index::{Assumptions, Expr, Var, axes};
use crate::stage::MAX_SHORT_AXIS;
use crate::{Capabilities, Op};

/// `None` if the graph has no such product.
pub(crate) fn unroll_short_products(
    graph: &Graph,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Graph> {
    let is_product = |node: &Node| node.operation.combiner() == Some(&Combiner::Products);
    graph.nodes().find(|(_, node)| is_product(node))?;
    let terms = graph.nodes().zip(inner_nodes(graph)).map(|((value, node), is_inner)| {
        let Operation::Reduce { combiner: Combiner::Products, axes } = &node.operation else { return None };
        let &[axis] = &axes[..] else { return None };
        // With no results, a factor may have no element to read.
        assumptions.at_most(1, node.types[0].elements()).then_some(())?;
        let terms = &graph.type_of(graph.operands(value)[0]).shape[axis];
        let is_narrow =
            node.shape().last().and_then(Expr::as_constant).is_some_and(|last| last <= MAX_SHORT_AXIS);
        let most = most_terms(node, is_inner, capabilities, assumptions)
            .or(terms.as_constant().map(|_| FEW_TERMS))?;
        Some((axis, assumptions.pin(terms, 1..=if is_narrow { MAX_TERMS } else { most })?))
    });
    let terms = terms.collect_vec();
    terms.iter().find(|terms| terms.is_some())?;
    let mut terms = terms.into_iter();
    let unrolled = graph.rebuild(|new, node, operands| {
        let (axis, count) = terms.next()??;
        (0..count).fold(None, |total, term| {
            let mut indices = axes(node.shape().len());
            indices.insert(axis, term.into());
            let mut taken =
                [0, 1].map(|side| factor(new, operands[side], indices.clone(), node.shape())).to_vec();
            taken.extend(total);
            let op = if total.is_some() { Op::MulAdd } else { Op::Mul };
            Some(new.add(Operation::Map(op), &taken, node.types[0].clone()))
        })
    });
    Some(unrolled.pruned())
}

/// Reads through any views, since other rewrites look for the columns that are taken of an array. It is not stretched.
fn factor(graph: &mut Graph, mut source: Value, mut indices: Vec<Expr>, shape: &[Expr]) -> Value {
    while let Operation::View(inner) = &graph.node(source).operation {
        indices = inner.iter().map(|index| index.at(&indices)).collect();
        source = graph.operands(source)[0];
    }
    let is_read =
        |axis: usize| indices.iter().any(|index| index.mentions(|var| var == Var::Axis(axis as u32)));
    let shape = (0..shape.len()).map(|axis| if is_read(axis) { shape[axis].clone() } else { 1.into() });
    let ty = Type { dtype: graph.type_of(source).dtype, shape: shape.collect() };
    graph.add(Operation::View(indices), &[source], ty)
}
