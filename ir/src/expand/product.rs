//! Products of floats whose partial results neither overflow nor underflow.
//!
//! Any order can go wrong: in `[10, 0.1, 10, 0.1, ...]` one lane gets all the tens and another all the tenths, and
//! infinity times zero is NaN. So each factor is split into a significand from 1 to 2 and an integer exponent. The
//! significands are multiplied, which rounds just as multiplying the floats would, and the exponents are added.
//! Zero, infinity and NaN are their own significands.

use std::sync::Arc;

use itertools::Itertools;

use super::Elementwise;
use crate::graph::{Combiner, Graph, Node, Operation, Type, Value};
use crate::passes::unrolled_elements;
use crate::{Capabilities, DType, Op, Scalar};

/// Without 64-bit integers an exponent stops here, so that a sum of two cannot wrap.
const MAX_SHORT_EXPONENT: i64 = (1 << 30) - 1;

/// `significand * 2^exponent`.
#[derive(Clone, Copy)]
struct Scaled {
    significand: Value,
    exponent: Value,
}

/// Rewrites the reductions and scans by `Op::Mul` of floats, in loops too. `None` if the graph has none.
///
/// [`lower`](crate::lower) does this itself. An evaluator that cuts a product into parts must do it first.
pub fn expand_float_products(graph: &Graph, capabilities: &Capabilities) -> Option<Graph> {
    let mut found = false;
    graph.for_each_node(&mut |node| found |= is_float_product(node));
    found.then(|| expand_throughout(graph, capabilities.widest_index()))
}

fn is_float_product(node: &Node) -> bool {
    let combines_in_order = matches!(node.operation, Operation::Reduce { .. } | Operation::Scan { .. });
    combines_in_order && node.operation.combiner() == Some(&Combiner::Op(Op::Mul)) && node.dtype().is_float()
}

fn expand_throughout(graph: &Graph, exponent_type: DType) -> Graph {
    let mut expanded = graph.rebuild(|new, node, operands| {
        is_float_product(node).then(|| {
            let product = multiply_few(new, node, operands[0])
                .unwrap_or_else(|| multiply_many(new, node, operands[0], exponent_type));
            Elementwise(new, node.shape().to_vec()).join(product)
        })
    });
    expanded.map_bodies(|body| expand_throughout(body, exponent_type));
    expanded
}

/// A short reduction as element-wise work. So few significands cannot overflow, and are brought under 2 only once.
fn multiply_few(graph: &mut Graph, node: &Node, source: Value) -> Option<Scaled> {
    let Operation::Reduce { axes, .. } = &node.operation else { return None };
    let elements = unrolled_elements(graph, &node.types[0], axes, source)?;
    let mut each = Elementwise(graph, node.shape().to_vec());
    let factors = elements.into_iter().map(|element| each.split(element)).collect_vec();
    let total = factors.into_iter().reduce(|total, factor| Scaled {
        significand: each.map(Op::Mul, &[total.significand, factor.significand]),
        exponent: each.map(Op::Add, &[total.exponent, factor.exponent]),
    })?;
    let Scaled { significand, exponent } = each.split(total.significand);
    Some(Scaled { significand, exponent: each.map(Op::Add, &[exponent, total.exponent]) })
}

fn multiply_many(graph: &mut Graph, node: &Node, source: Value, exponent_type: DType) -> Scaled {
    let (dtype, shape) = (node.dtype(), graph.type_of(source).shape.clone());
    let mut each = Elementwise(graph, shape);
    let Scaled { significand, exponent } = each.split(source);
    let exponent = each.map(Op::Cast(exponent_type), &[exponent]);
    let operands = [significand, exponent, each.int(dtype, 1), each.int(exponent_type, 0)];

    let mut operation = node.operation.clone();
    if let Operation::Reduce { combiner, .. } | Operation::Scan { combiner, .. } = &mut operation {
        *combiner = Combiner::Custom { body: Arc::new(multiplication(dtype, exponent_type)), commutes: true };
    }
    let types = [dtype, exponent_type].map(|dtype| Type { dtype, shape: node.shape().to_vec() });
    let significand = graph.add_node(Node { operation, types: types.into_iter().collect() }, &operands);
    Scaled { significand, exponent: significand.sibling(1) }
}

/// Scalar code for the product of two scaled numbers.
fn multiplication(dtype: DType, exponent_type: DType) -> Graph {
    let mut body = Graph::default();
    let mut scalar = Elementwise(&mut body, Vec::new());
    let [left, right] = [0, 2].map(|slot| Scaled {
        significand: scalar.add(Operation::Input(slot), &[], dtype),
        exponent: scalar.add(Operation::Input(slot + 1), &[], exponent_type),
    });
    let product = scalar.map(Op::Mul, &[left.significand, right.significand]);
    let magnitude = scalar.map(Op::Abs, &[product]);
    let two = scalar.int(dtype, 2);
    let carries = scalar.map(Op::Le, &[two, magnitude]);
    let half = scalar.constant(Scalar::from_float(dtype, 0.5));
    let halved = scalar.map(Op::Mul, &[product, half]);
    let significand = scalar.map(Op::Select, &[carries, halved, product]);

    let sum = scalar.map(Op::Add, &[left.exponent, right.exponent]);
    let carry = scalar.map(Op::Cast(exponent_type), &[carries]);
    let mut exponent = scalar.map(Op::Add, &[sum, carry]);
    if exponent_type == DType::I32 {
        exponent = scalar.clamp(exponent, MAX_SHORT_EXPONENT);
    }
    body.outputs = vec![significand, exponent];
    body
}

/// The bits of a float's fraction, and the exponent field of 1.
fn layout(dtype: DType) -> (i64, i64) {
    if dtype == DType::F32 { (23, 127) } else { (52, 1023) }
}

impl Elementwise<'_> {
    fn clamp(&mut self, number: Value, magnitude: i64) -> Value {
        let number = self.map_int(Op::Min, number, magnitude);
        self.map_int(Op::Max, number, -magnitude)
    }

    fn exponent_field(&mut self, bits: Value, dtype: DType) -> Value {
        let (fraction_bits, bias) = layout(dtype);
        let shifted = self.map_int(Op::Shr, bits, fraction_bits);
        let shifted = self.map(Op::Cast(DType::I32), &[shifted]);
        self.map_int(Op::And, shifted, 2 * bias + 1)
    }

    /// The exponent is an `i32`.
    fn split(&mut self, x: Value) -> Scaled {
        let dtype = self.dtype(x);
        let (fraction_bits, bias) = layout(dtype);
        let bits = self.map(Op::Bitcast(dtype.unsigned()), &[x]);
        let field = self.exponent_field(bits, dtype);
        let is_subnormal = self.map_int(Op::Eq, field, 0);
        let raised = self.map_int(Op::Mul, x, 1 << fraction_bits);
        let normal = self.map(Op::Select, &[is_subnormal, raised, x]);
        let offsets = [bias + fraction_bits, bias].map(|offset| self.int(DType::I32, offset));
        let offset = self.map(Op::Select, &[is_subnormal, offsets[0], offsets[1]]);

        let bits = self.map(Op::Bitcast(dtype.unsigned()), &[normal]);
        let field = self.exponent_field(bits, dtype);
        let ends = [0, 2 * bias + 1].map(|end| self.map_int(Op::Eq, field, end));
        let is_special = self.map(Op::Or, &ends);
        let sign_and_fraction = self.map_int(Op::And, bits, !((2 * bias + 1) << fraction_bits));
        let near_one = self.map_int(Op::Or, sign_and_fraction, bias << fraction_bits);
        let near_one = self.map(Op::Bitcast(dtype), &[near_one]);
        Scaled {
            significand: self.map(Op::Select, &[is_special, normal, near_one]),
            exponent: self.map(Op::Sub, &[field, offset]),
        }
    }

    /// Multiplies by two normal powers of two, of which only the second can round.
    fn join(&mut self, Scaled { significand, exponent }: Scaled) -> Value {
        let dtype = self.dtype(significand);
        let (fraction_bits, bias) = layout(dtype);
        let exponent = self.clamp(exponent, 2 * (bias - 1));
        let exponent = self.map(Op::Cast(DType::I32), &[exponent]);
        let half = self.map_int(Op::Shr, exponent, 1);
        let rest = self.map(Op::Sub, &[exponent, half]);
        [half, rest].into_iter().fold(significand, |product, exponent| {
            let field = self.map_int(Op::Add, exponent, bias);
            let field = self.map(Op::Cast(dtype.unsigned()), &[field]);
            let bits = self.map_int(Op::Shl, field, fraction_bits);
            let power = self.map(Op::Bitcast(dtype), &[bits]);
            self.map(Op::Mul, &[product, power])
        })
    }
}
