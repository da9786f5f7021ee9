//! Makes several trips of a loop into one, so that a few steps of a stencil take one pass over memory.
//!
//! The body is only repeated. Fusion then recomputes the steps between, or keeps them in tiles.

use std::sync::Arc;

use itertools::Itertools;

use crate::graph::{Graph, Node, Operation, Type, Value};
use crate::index::Assumptions;
use crate::passes::tidy;
use crate::{Capabilities, DType, Family, Op};

/// Three or four trips of a five-point stencil took as long for each as two, on an H200.
const JOINED: i64 = 2;

/// A GPU makes many trips over fewer elements in one launch anyway, and a CPU has fewer bytes in its caches.
const MIN_GPU_ELEMENTS: i64 = 1 << 12;
const MIN_CPU_BYTES: i64 = 1 << 24;

/// With more axes, two steps recompute too much. In a cube they took almost three times as long, on a CPU.
const MAX_RANK: usize = 2;

/// A longer body is not limited by memory, and a shorter loop does not repay another kernel.
const MAX_NODES: usize = 100;
const MIN_TRIPS: i128 = 8;

/// `is_one_pass` tells whether a body would be one light kernel. `None` if no loop gains.
pub(crate) fn join_trips(
    graph: &Graph,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
    is_one_pass: impl Fn(&Graph) -> bool,
) -> Option<Graph> {
    let mut loops = graph.nodes().filter(|(_, node)| matches!(node.operation, Operation::Repeat(_)));
    loops.find(|&(value, node)| plain_body(graph, node, &graph.operands(value)).is_some())?;
    let is_large = |state: &Type| match capabilities.family {
        Family::Cpu => assumptions
            .at_most(capabilities.grain(MIN_CPU_BYTES), state.elements() * state.dtype.bytes() as i64),
        Family::Gpu => assumptions.at_most(capabilities.grain(MIN_GPU_ELEMENTS), state.elements()),
    };
    let mut found = false;
    let joined = graph.rebuild(|new, node, operands| {
        let body = plain_body(new, node, operands).filter(|_| {
            node.types.iter().all(|state| state.shape.len() <= MAX_RANK) && node.types.iter().any(is_large)
        })?;
        let several = Some(repeated(body)).filter(&is_one_pass)?;
        found = true;
        Some(add_loops(new, node, operands, (body, several)))
    });
    found.then(|| joined.pruned())
}

/// The body of a loop that always makes all its trips, and only does element-wise work and updates.
fn plain_body<'a>(graph: &Graph, node: &'a Node, operands: &[Value]) -> Option<&'a Graph> {
    let Operation::Repeat(body) = &node.operation else { return None };
    let is_plain = |node: &Node| {
        matches!(node.operation, Operation::Update { .. })
            || (node.is_elementwise() && node.operation.body().is_none())
    };
    let is_stencil = body.len() <= MAX_NODES
        && body.checks.is_empty()
        && body.as_constant(body.outputs[0]) == Some(true.into())
        && body.nodes().all(|(_, node)| is_plain(node));
    let is_long = graph.as_constant(operands[0]).is_none_or(|bound| bound.to_int() >= MIN_TRIPS);
    (is_stencil && is_long).then_some(body)
}

/// Adds a loop of joined trips, and one for any that are left over.
fn add_loops(graph: &mut Graph, node: &Node, operands: &[Value], (body, several): (&Graph, Graph)) -> Value {
    let [whole, rest, done] = graph.build(|b| {
        let bound = b.typed(operands[0]).max(0);
        let whole = bound.with(Op::Div, JOINED);
        [whole, bound - whole * JOINED, whole * JOINED].map(|count| count.value)
    });
    let with_body = |body| Node { operation: Operation::Repeat(Arc::new(body)), types: node.types.clone() };
    let joined = graph.add_node(with_body(several), &[&[whole], &operands[1..]].concat());
    if graph.as_constant(operands[0]).is_some_and(|bound| bound.to_int() % i128::from(JOINED) == 0) {
        return joined;
    }
    let state = (0..node.types.len()).map(|output| joined.sibling(output));
    let captured = &operands[2 + node.types.len()..];
    let later = [rest, operands[1]].into_iter().chain(state).chain(captured.iter().copied()).chain([done]);
    graph.add_node(with_body(resumed(body, operands.len() as u32 - 2)), &later.collect_vec())
}

/// The same body, whose trips count on from an input.
fn resumed(body: &Graph, slot: u32) -> Graph {
    body.rebuild(|new, node, _| {
        (node.operation == Operation::Parameter(0)).then(|| {
            let [own, earlier] = [Operation::Parameter(0), Operation::Input(slot)]
                .map(|leaf| new.add(leaf, &[], node.types[0].clone()));
            new.add(Operation::Map(Op::Add), &[own, earlier], node.types[0].clone())
        })
    })
}

/// A body that makes several trips of another.
fn repeated(body: &Graph) -> Graph {
    let mut several = Graph::default();
    for trip in 0..JOINED {
        let counter = several
            .build(|b| (b.leaf(Operation::Parameter(0), Type::scalar(DType::I32)) * JOINED + trip).value);
        let mut renamed: Vec<Value> = Vec::with_capacity(body.len());
        for (value, node) in body.nodes() {
            several.set_origin(body.origin(value));
            let operands = body.operands(value).iter().map(|operand| renamed[operand.index()]).collect_vec();
            renamed.push(match node.operation {
                Operation::Parameter(_) => counter,
                Operation::Input(slot) if let Some(&state) = several.outputs.get(slot as usize + 1) => state,
                _ => several.add_node(node.clone(), &operands),
            });
        }
        several.outputs = body.outputs.iter().map(|output| renamed[output.index()]).collect();
    }
    let mut several = tidy(&several);
    // A result is stored. If another trip needs it too, as in a leapfrog, a copy lets fusion recompute it for that.
    for number in 1..several.outputs.len() {
        let (state, ty) = (several.outputs[number], several.type_of(several.outputs[number]).clone());
        if several.use_count(state) > 0 && !matches!(several.node(state).operation, Operation::Input(_)) {
            several.outputs[number] = several.add(Operation::Map(Op::Cast(ty.dtype)), &[state], ty);
        }
    }
    several
}
