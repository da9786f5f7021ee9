//! Rewrites the scatters that a GPU's atomics cannot do: those of 64-bit elements, and float sums whose cells would
//! not fit in a buffer.
//!
//! The updates are sorted by destination and scanned within each destination. The last of each then holds its total.

use std::sync::Arc;

use itertools::Itertools;

use super::Elementwise;
use crate::graph::{Combiner, Graph, Node, Operation, Type, Value, broadcast_position};
use crate::index::{Assumptions, Expr, Function, axes, flatten, unflatten};
use crate::schedule::FloatSum;
use crate::{Capabilities, DType, Op, Scalar};

/// `None` if the graph has no such scatter.
pub(crate) fn expand_sorted_scatters(
    graph: &Graph,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Graph> {
    let must_sort = |graph: &Graph, node: &Node, operands: &[Value]| {
        let Operation::Scatter(combiner) = &node.operation else { return false };
        let (op, dtype, updates) = (combiner.lone_op(), node.dtype(), graph.type_of(operands[0]).elements());
        let lacks_atomics = match FloatSum::of((op, dtype), &updates, capabilities, assumptions) {
            Some(sum) => {
                let most_bins =
                    capabilities.max_buffer_bytes / sum.cell().bytes() as u64 / sum.width() as u64;
                !assumptions.at_most(node.types[0].elements(), most_bins as i64)
            }
            None => dtype.bytes() > 4 && !capabilities.sums_atomically(op, dtype),
        };
        lacks_atomics && assumptions.at_most(1, &updates) && assumptions.at_most(updates, i64::from(i32::MAX))
    };
    let index_type = capabilities.widest_index();
    let scatters = || graph.nodes().filter(|(_, node)| matches!(node.operation, Operation::Scatter(_)));
    scatters().any(|(value, node)| must_sort(graph, node, &graph.operands(value))).then(|| {
        graph.rebuild(|new, node, operands| {
            must_sort(new, node, operands).then(|| expand(new, node, operands, index_type, assumptions))
        })
    })
}

fn expand(
    graph: &mut Graph,
    node: &Node,
    operands: &[Value],
    index_type: DType,
    assumptions: &Assumptions,
) -> Value {
    let (dtype, bins) = (node.dtype(), node.shape());
    let (combined, indices) = operands.split_at(operands.len() - bins.len());
    let (shape, count) = (graph.type_of(operands[0]).shape.clone(), graph.type_of(operands[0]).elements());

    let mut each = Elementwise(graph, shape.clone());
    let (zero, dropped) = (each.int(index_type, 0), each.int(index_type, -1));
    let (mut key, mut inside) = (zero, each.constant(true));
    for (&index, extent) in indices.iter().zip(bins) {
        let index = each.map(Op::Cast(index_type), &[index]);
        let extent = each.add(Operation::Position(extent.clone()), &[], index_type);
        let tests = [each.map(Op::Le, &[zero, index]), each.map(Op::Lt, &[index, extent])];
        inside = tests.into_iter().fold(inside, |inside, test| each.map(Op::And, &[inside, test]));
        let scaled = each.map(Op::Mul, &[key, extent]);
        key = each.map(Op::Add, &[scaled, index]);
    }
    let key = each.map(Op::Select, &[inside, key, dropped]);
    // A sort takes a pass for each byte of its keys.
    let is_short = assumptions.at_most(node.types[0].elements(), i64::from(i32::MAX));
    let key_type = if is_short { DType::I32 } else { DType::I64 };
    let key = each.map(Op::Cast(key_type), &[key]);

    let mut each = Elementwise(graph, vec![count.clone()]);
    let as_row = Operation::View(unflatten(&Expr::axis(0), &shape));
    let pairs = [each.add(as_row.clone(), &[key], key_type), each.add(as_row, &[operands[0]], dtype)];
    let (positions, least) = (
        each.add(Operation::Position(Expr::axis(0)), &[], DType::I32),
        each.constant(Scalar::lowest(key_type)),
    );
    let combiner = node.operation.combiner().expect("a scatter has one");
    let identity = match combiner {
        Combiner::Op(op) => each.constant(op.identity(dtype).expect("verified")),
        Combiner::Custom { .. } => combined[1],
    };
    let types =
        || [key_type, dtype].map(|dtype| Type { dtype, shape: vec![count.clone()] }).into_iter().collect();
    let sorted = graph.add_node(Node { operation: Operation::Sort, types: types() }, &pairs);
    let scan = Operation::Scan { combiner: segmented(combiner, key_type, dtype), axis: 0 };
    let scan_operands =
        [sorted, sorted.sibling(1), least, identity].into_iter().chain(combined.iter().copied().skip(2));
    let totals =
        graph.add_node(Node { operation: scan, types: types() }, &scan_operands.collect_vec()).sibling(1);

    let flat = Type { dtype: DType::I32, shape: vec![node.types[0].elements()] };
    let last = graph.add(Operation::Scatter(Combiner::Op(Op::Max)), &[positions, sorted], flat);
    let mut each = Elementwise(graph, bins.to_vec());
    let offset = flatten(&broadcast_position(&axes(bins.len()), bins), bins);
    let last = each.add(Operation::View(vec![offset]), &[last], DType::I32);
    let (first, total) =
        (each.constant(0i32), each.add(Operation::Gather(Function::Clamp), &[totals, last], dtype));
    let was_sent = each.map(Op::Le, &[first, last]);
    each.map(Op::Select, &[was_sent, total, identity])
}

/// Combines (key, value) pairs: the greater key wins, and equal keys combine their values.
fn segmented(combiner: &Combiner, key_type: DType, dtype: DType) -> Combiner {
    let mut body = match combiner {
        Combiner::Op(op) => {
            let mut body = Graph::default();
            let sides = [1, 3].map(|slot| body.add(Operation::Input(slot), &[], Type::scalar(dtype)));
            body.outputs = vec![body.add(Operation::Map(*op), &sides, Type::scalar(dtype))];
            body
        }
        Combiner::Custom { body, .. } => body.rebuild(|new, node, _| {
            let Operation::Input(slot) = node.operation else { return None };
            Some(new.add(Operation::Input(if slot == 0 { 1 } else { slot + 2 }), &[], node.types[0].clone()))
        }),
    };
    let joined = body.outputs[0];
    let mut scalar = Elementwise(&mut body, Vec::new());
    let [left_key, left, right_key, right] = [(0, key_type), (1, dtype), (2, key_type), (3, dtype)]
        .map(|(slot, dtype)| scalar.add(Operation::Input(slot), &[], dtype));
    let (rises, same) =
        (scalar.map(Op::Lt, &[left_key, right_key]), scalar.map(Op::Eq, &[left_key, right_key]));
    let winner = scalar.map(Op::Select, &[rises, right, left]);
    body.outputs =
        vec![scalar.map(Op::Max, &[left_key, right_key]), scalar.map(Op::Select, &[same, joined, winner])];
    Combiner::Custom { body: Arc::new(body), commutes: true }
}
