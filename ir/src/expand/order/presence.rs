//! Gives a user's combiner an identity that changes no bit, so that schedules may pad with it.
//!
//! The user's own may not be one: `x + 0` loses the sign of -0, and `x * 1 + y * 0` is NaN for an infinite `y`. So each
//! element gets a flag, which only the identity lacks.

use std::sync::Arc;

use crate::DType;
use crate::graph::{Combiner, Graph, Node, Operation, Type, Value};

/// A reduction or a scan with the same results, and one more.
pub(super) fn with_presence(graph: &mut Graph, node: &Node, operands: &[Value]) -> Value {
    let count = node.types.len();
    let flags = Type { dtype: DType::Bool, shape: graph.type_of(operands[0]).shape.clone() };
    let present = graph.add(Operation::Const(true.into()), &[], flags);
    let absent = graph.add(Operation::Const(false.into()), &[], Type::scalar(DType::Bool));
    let operands =
        [&operands[..count], &[present], &operands[count..2 * count], &[absent], &operands[2 * count..]];

    let mut flagged = node.clone();
    flagged.types.push(Type { dtype: DType::Bool, shape: node.shape().to_vec() });
    if let Operation::Reduce { combiner, .. } | Operation::Scan { combiner, .. } = &mut flagged.operation
        && let Combiner::Custom { body, .. } = combiner
    {
        *body = Arc::new(skipping_absent(body, &node.types));
    }
    graph.add_node(flagged, &operands.concat())
}

fn skipping_absent(body: &Graph, types: &[Type]) -> Graph {
    let count = types.len() as u32;
    let mut body = body.with_inputs(|slot| slot + (slot / count).min(2));
    let combined = body.outputs.clone();
    body.outputs = body.build(|b| {
        let input = |slot, dtype| b.leaf(Operation::Input(slot), Type::scalar(dtype));
        let [has_earlier, has_later] = [count, 2 * count + 1].map(|slot| input(slot, DType::Bool));
        let chosen = (0..).zip(types).zip(combined).map(|((slot, ty), both)| {
            let [earlier, later] = [slot, count + 1 + slot].map(|slot| input(slot, ty.dtype));
            earlier.unless(has_later, later.unless(has_earlier, b.typed(both))).value
        });
        chosen.chain([(has_earlier | has_later).value]).collect()
    });
    body
}
