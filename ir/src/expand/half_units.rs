//! Finds the conversions that erasing halves wrote out, for a device that does each in one instruction.
//!
//! A product's schedule can then also see that its operands are halves.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::types::halves::{narrow, widen};
use crate::graph::{Graph, Node, Operation, Type, Typed, Value};
use crate::index::Assumptions;
use crate::passes::tidy;
use crate::{Capabilities, DType, Op};

/// An operation, and the scalar code that stands for it.
struct Conversion {
    op: Op,
    code: Graph,
}

/// `None` if the graph has no conversion of an array.
pub(crate) fn use_half_units(graph: &Graph, _: &Capabilities, _: &Assumptions) -> Option<Graph> {
    graph.nodes().find(|(_, node)| node.dtype() == DType::U16)?;
    let conversions = [DType::F16, DType::BF16].map(|half| {
        [
            Conversion::new(Op::Widen(half), DType::U16, |bits| widen(bits, half)),
            Conversion::new(Op::Narrow(half), DType::F32, |number| narrow(number, half)),
        ]
    });
    let mut found = false;
    let converted = graph.rebuild(|new, node, operands| {
        let last = new.add_node(node.clone(), operands);
        let conversion =
            conversions.as_flattened().iter().find_map(|it| Some((it.op, it.operand(new, last)?)));
        let Some((op, operand)) = conversion.filter(|_| !node.shape().is_empty()) else { return Some(last) };
        found = true;
        Some(new.add(Operation::Map(op), &[operand], node.types[0].clone()))
    });
    found.then(|| with_factors_widened(&converted).pruned())
}

/// Erasure does not round what is exact, such as a ReLU of halves. This does, where that is a factor of a product.
fn with_factors_widened(graph: &Graph) -> Graph {
    let mut halves: FxHashMap<Value, DType> = FxHashMap::default();
    graph.rebuild(|new, node, operands| {
        let mut operands = operands.to_vec();
        // Each factor of a matrix product is broadcast along an axis of the other.
        let is_stretched = |&operand: &Value| new.type_of(operand).shape != node.shape();
        if node.operation == Operation::Map(Op::Mul)
            && operands.iter().all(is_stretched)
            && let Ok(Some(&half)) = operands.iter().map(|operand| halves.get(operand)).all_equal_value()
        {
            for factor in &mut operands {
                if new.node(*factor).operation != Operation::Map(Op::Widen(half)) {
                    *factor =
                        new.build(|b| b.typed(*factor).apply(Op::Narrow(half)).apply(Op::Widen(half)).value);
                }
            }
        }
        let value = new.add_node(node.clone(), &operands);
        halves.extend(half_held(new, node, &operands, &halves).map(|half| (value, half)));
        Some(value)
    })
}

/// The half that can hold each of a node's elements exactly, given the same for earlier ones.
fn half_held(
    graph: &Graph,
    node: &Node,
    operands: &[Value],
    halves: &FxHashMap<Value, DType>,
) -> Option<DType> {
    let chosen = match node.operation {
        Operation::Map(Op::Widen(half)) => return Some(half),
        Operation::Map(Op::Abs | Op::Neg | Op::Min | Op::Max) => operands,
        Operation::Map(Op::Select) => &operands[1..],
        Operation::View(_) | Operation::Slice | Operation::Gather(_) => &operands[..1],
        _ => return None,
    };
    let half = *chosen.iter().find_map(|operand| halves.get(operand))?;
    let is_held = |operand: &Value| match graph.as_constant(*operand) {
        Some(number) => number.cast(half).cast(DType::F32) == number,
        None => halves.get(operand) == Some(&half),
    };
    chosen.iter().all(is_held).then_some(half)
}

impl Conversion {
    fn new(op: Op, from: DType, write: impl for<'a> FnOnce(Typed<'a>) -> Typed<'a>) -> Conversion {
        let mut code = Graph::default();
        code.outputs = code.build(|b| vec![write(b.leaf(Operation::Input(0), Type::scalar(from))).value]);
        Conversion { op, code: tidy(&code) }
    }

    /// What is converted, if this code ends at a value.
    fn operand(&self, graph: &Graph, last: Value) -> Option<Value> {
        let (mut pending, mut operand) = (vec![(self.code.outputs[0], last)], None);
        while let Some((own, value)) = pending.pop() {
            let node = self.code.node(own);
            (graph.type_of(value).dtype == node.dtype()).then_some(())?;
            if node.operation == Operation::Input(0) {
                (*operand.get_or_insert(value) == value).then_some(())?;
            } else {
                (graph.node(value).operation == node.operation).then_some(())?;
                pending.extend(self.code.operands(own).into_iter().zip(graph.operands(value)));
            }
        }
        operand
    }
}
