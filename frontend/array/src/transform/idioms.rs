//! Patterns of several nodes whose adjoint is cheaper than that of each in turn.

use fusewire_ir::graph::{Graph, Operation, Value, broadcast_position};
use fusewire_ir::index::{self, Expr, Var};
use fusewire_ir::{Op, Scalar};
use itertools::{Itertools, izip};
use rustc_hash::FxHashMap;

use super::code::Code;
use super::invert::is_linear;
use super::loops::with_sources_hoisted;

/// The code as the reverse sweep wants it. Doing this again changes no value's number.
pub(super) fn prepared(code: &Code) -> Code {
    let Code { graph, level } = with_sources_hoisted(code);
    Code { graph: with_views_joined(&graph), level }
}

/// `x[:, 5][2]` names one element, and its cotangent need not pass through a whole column.
fn with_views_joined(graph: &Graph) -> Graph {
    let is_linear_view = |value: Value| matches!(&graph.node(value).operation, Operation::View(indices) if indices.iter().all(is_linear));
    let mut is_joined = vec![false; graph.len()];
    for (view, _) in graph.nodes().filter(|&(value, _)| is_linear_view(value)) {
        let inner = graph.operands(view)[0];
        is_joined[inner.index()] = is_linear_view(inner) && graph.use_count(inner) == 1;
    }
    graph.roots().for_each(|root| is_joined[root.index()] = false);
    let (mut is_joined, mut joined) =
        (is_joined.into_iter(), FxHashMap::<Value, (Value, Vec<Expr>)>::default());
    graph.rebuild(|new, node, operands| {
        let (is_joined, Operation::View(own)) = (is_joined.next()?, &node.operation) else { return None };
        let (source, indices) = match joined.remove(&operands[0]) {
            Some((source, inner)) => (source, inner.iter().map(|index| index.at(own)).collect()),
            None => (operands[0], own.clone()),
        };
        if !is_joined {
            return Some(new.add(Operation::View(indices), &[source], node.types[0].clone()));
        }
        // This keeps the view's number, and does not count as a user of its source.
        let unused = new.add(Operation::Const(Scalar::zero(node.dtype())), &[], node.types[0].clone());
        joined.insert(unused, (source, indices));
        Some(unused)
    })
}

/// A start that the sizes decide.
pub(super) fn known_start(graph: &Graph, start: Value) -> Option<Expr> {
    match &graph.node(start).operation {
        Operation::Const(number) => i64::try_from(number.to_int()).ok().map(Expr::from),
        Operation::Position(size) => Some(size.clone()),
        _ => None,
    }
}

/// For `x[window] += y`: the addition, and the place among its operands of what it reads from `x`. The cotangent of
/// such an update passes to `x` unchanged, and not by way of that operand.
pub(super) fn accumulation(graph: &Graph, update: Value) -> Option<(Value, usize)> {
    let (Operation::Update { steps }, operands) = (&graph.node(update).operation, graph.operands(update))
    else {
        return None;
    };
    let counts = &graph.type_of(operands[1]).shape;
    let here = broadcast_position(&index::axes(counts.len()), counts);
    let is_private = |value: Value| graph.use_count(value) == 1 && !graph.roots().contains(&value);
    let (sum, at) = behind_views(graph, (operands[1], here.clone()), is_private);
    let places = match graph.node(sum).operation {
        Operation::Map(Op::Add) if is_private(sum) => 0..2,
        Operation::Map(Op::Sub) if is_private(sum) => 0..1,
        _ => return None,
    };
    let start = |&start: &Value| known_start(graph, start).unwrap_or_else(|| Var::Value(start.node).into());
    let written =
        izip!(&operands[2..], &here, steps).map(|(first, index, &step)| start(first) + index * step as i64);
    let written = written.collect_vec();
    let reads_window = |&place: &usize| {
        let term = graph.operands(sum)[place];
        let (source, read) = behind_views(graph, (term, at.clone()), |view| view != operands[0]);
        let (node, sliced) = (graph.node(source), graph.operands(source));
        let is_same = match node.operation {
            Operation::Slice if source != operands[0] => {
                let read = izip!(&sliced[1..], read).map(|(first, index)| start(first) + index);
                sliced[0] == operands[0] && node.shape() == counts && read.eq(written.iter().cloned())
            }
            _ => source == operands[0] && read == written,
        };
        is_same && graph.type_of(term).shape == graph.type_of(sum).shape
    };
    places.into_iter().find(reads_window).map(|place| (sum, place))
}

/// Follows a position back through the views that pass a test.
fn behind_views(
    graph: &Graph,
    (mut value, mut at): (Value, Vec<Expr>),
    passes: impl Fn(Value) -> bool,
) -> (Value, Vec<Expr>) {
    while let Operation::View(indices) = &graph.node(value).operation
        && passes(value)
        && indices.iter().all(is_linear)
    {
        (value, at) = (graph.operands(value)[0], indices.iter().map(|index| index.at(&at)).collect());
    }
    (value, at)
}
