//! A scatter that rounds and is no sum. Its updates are sorted, and each bin takes its own one after another.

use std::sync::Arc;

use crate::expand::scatter::SortedUpdates;
use crate::graph::{Combiner, Graph, Node, Operation, Type, Typed};
use crate::index::{Assumptions, IndexOp};
use crate::{DType, Op};

/// The loop's inputs. What the combiner captures follows them.
const TRIP: u32 = 0;
const TOTAL: u32 = 1;
const FIRST: u32 = 2;
const VALUES: u32 = 3;

pub(super) fn combine<'a>(node: &Node, operands: &[Typed<'a>], assumptions: &Assumptions) -> Typed<'a> {
    let sorted = SortedUpdates::new(node, operands, DType::I64, assumptions);
    let [first, last] = [Op::Min, Op::Max].map(|op| sorted.end(op));
    let count = (last - first + 1).unless(last.lt(0), 0);
    let values = Type { dtype: node.dtype(), shape: sorted.values.shape() };
    let body = trip(node.operation.combiner().expect("a scatter has one"), values);
    let inputs = [&[count, sorted.identity, first, sorted.values], &sorted.captured[..]].concat();
    first.builder.node(Operation::While(Arc::new(body)), &inputs, &node.types)[0]
}

fn trip(combiner: &Combiner, values: Type) -> Graph {
    let mut body = combiner.code(values.dtype).rebuild(|new, node, _| {
        let Operation::Input(slot) = node.operation else { return None };
        Some(new.build(|b| {
            let own = |slot| b.leaf(Operation::Input(slot), node.types[0].clone());
            let number = |slot| b.leaf(Operation::Input(slot), Type::scalar(DType::I32));
            let stands_for = match slot {
                0 => own(TOTAL),
                1 => {
                    let read =
                        [b.leaf(Operation::Input(VALUES), values.clone()), number(FIRST) + number(TRIP)];
                    b.shaped(Operation::Gather(IndexOp::Clamp), &read, Vec::new())
                }
                captured => own(VALUES + captured - 1),
            };
            stands_for.value
        }))
    });
    let go_on = body.add(Operation::Const(true.into()), &[], Type::scalar(DType::Bool));
    body.outputs.insert(0, go_on);
    body
}
