//! Rewrites the scatters that a GPU's atomics cannot do: those of 64-bit elements, and float sums whose cells would
//! not fit in a buffer.
//!
//! The updates are sorted by destination and scanned within each destination. The last of each then holds its total.

use std::sync::Arc;

use itertools::Itertools;

use crate::float_sum::FloatSum;
use crate::graph::{Combiner, Graph, Node, Operation, Type, Typed, Value, broadcast_position};
use crate::index::{Assumptions, Expr, IndexOp, axes, flatten, unflatten};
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
            must_sort(new, node, operands).then(|| {
                new.build(|b| {
                    let operands = operands.iter().map(|&operand| b.typed(operand)).collect_vec();
                    let combiner = node.operation.combiner().expect("a scatter has one");
                    SortedUpdates::new(node, &operands, index_type, assumptions).scanned(combiner).value
                })
            })
        })
    })
}

/// The offset of each update's destination, or -1 if it has none.
fn destinations<'a>(indices: &[Typed<'a>], bins: &[Expr], zero: Typed<'a>) -> Typed<'a> {
    let (mut offset, mut is_outside) = (zero, zero.builder.constant(false));
    for (index, extent) in indices.iter().zip(bins) {
        let (index, extent) =
            (index.cast(zero.dtype()), zero.builder.position(extent.clone(), zero.dtype(), &[]));
        is_outside = is_outside | index.lt(0) | index.ge(extent);
        offset = offset * extent + index;
    }
    offset.unless(is_outside, -1)
}

/// A scatter's updates in a row, in the order of their destinations.
pub(super) struct SortedUpdates<'a> {
    keys: Typed<'a>,
    pub values: Typed<'a>,
    pub identity: Typed<'a>,
    /// What the combiner uses besides.
    pub captured: Vec<Typed<'a>>,
    bins: Vec<Expr>,
}

impl<'a> SortedUpdates<'a> {
    pub fn new(node: &Node, operands: &[Typed<'a>], index_type: DType, assumptions: &Assumptions) -> Self {
        let (b, dtype, bins) = (operands[0].builder, node.dtype(), node.shape());
        let (combined, indices) = operands.split_at(operands.len() - bins.len());
        let shape = combined[0].shape();
        let row = vec![shape.iter().product::<Expr>()];

        // A sort takes a pass for each byte of its keys.
        let is_short = assumptions.at_most(node.types[0].elements(), i64::from(i32::MAX));
        let key_type = if is_short { DType::I32 } else { DType::I64 };
        let keys = destinations(indices, bins, b.constant(Scalar::zero(index_type))).cast(key_type);
        let pairs = [keys.broadcast_to(&shape), combined[0]]
            .map(|array| array.view(unflatten(&Expr::axis(0), &shape), &row));
        let types = [key_type, dtype].map(|dtype| Type { dtype, shape: row.clone() });
        let sorted = b.node(Operation::Sort, &pairs, &types);
        let identity = match node.operation.combiner() {
            Some(Combiner::Op(op)) => b.constant(op.identity(dtype).expect("verified")),
            _ => combined[1],
        };
        let captured = combined.get(2..).unwrap_or_default().to_vec();
        SortedUpdates { keys: sorted[0], values: sorted[1], identity, captured, bins: bins.to_vec() }
    }

    /// The position of each bin's first update for `Min`, or of its last for `Max`. With none it is that one's identity.
    pub fn end(&self, op: Op) -> Typed<'a> {
        let (b, bins) = (self.keys.builder, &self.bins);
        let positions = b.position(Expr::axis(0), DType::I32, &self.keys.shape());
        let flat = b.shaped(
            Operation::Scatter(Combiner::Op(op)),
            &[positions, self.keys],
            vec![bins.iter().product()],
        );
        flat.view(vec![flatten(&broadcast_position(&axes(bins.len()), bins), bins)], bins)
    }

    fn scanned(&self, combiner: &Combiner) -> Typed<'a> {
        let SortedUpdates { keys, values, identity, .. } = *self;
        let b = keys.builder;
        let scan = Operation::Scan { combiner: segmented(combiner, keys.dtype(), values.dtype()), axis: 0 };
        let operands = [keys, values, b.constant(Scalar::lowest(keys.dtype())), identity];
        let types = [keys, values].map(|array| Type { dtype: array.dtype(), shape: array.shape() });
        let (totals, last) =
            (b.node(scan, &[&operands, &self.captured[..]].concat(), &types)[1], self.end(Op::Max));
        identity.unless(
            last.ge(0),
            b.shaped(Operation::Gather(IndexOp::Clamp), &[totals, last], self.bins.clone()),
        )
    }
}

/// Combines (key, value) pairs: the greater key wins, and equal keys combine their values.
fn segmented(combiner: &Combiner, key_type: DType, dtype: DType) -> Combiner {
    let mut body = combiner.code(dtype).with_inputs(|slot| if slot == 0 { 1 } else { slot + 2 });
    let joined = body.outputs[0];
    body.outputs = body.build(|b| {
        let [left_key, left, right_key, right] = [(0, key_type), (1, dtype), (2, key_type), (3, dtype)]
            .map(|(slot, dtype)| b.leaf(Operation::Input(slot), Type::scalar(dtype)));
        let value =
            left.unless(left_key.lt(right_key), right).unless(left_key.eq(right_key), b.typed(joined));
        vec![left_key.max(right_key).value, value.value]
    });
    Combiner::Custom { body: Arc::new(body), commutes: true }
}
