//! Products of floats whose partial results neither overflow nor underflow.
//!
//! Any order can go wrong: in `[10, 0.1, 10, 0.1, ...]` one lane gets all the tens and another all the tenths, and
//! infinity times zero is NaN. So each factor is split into a significand from 1 to 2 and an integer exponent. The
//! significands are multiplied, which rounds just as multiplying the floats would, and the exponents are added.
//! Zero, infinity and NaN are their own significands.

use std::sync::Arc;

use itertools::Itertools;

use crate::graph::{Combiner, Graph, Node, Operation, Type, Typed, Value};
use crate::passes::unrolled_elements;
use crate::tree::pairwise;
use crate::{Capabilities, DType, Op};

/// Without 64-bit integers an exponent stops here, so that a sum of two cannot wrap.
const MAX_SHORT_EXPONENT: i64 = (1 << 30) - 1;

/// `significand * 2^exponent`.
#[derive(Clone, Copy)]
pub(super) struct Scaled<'a> {
    pub significand: Typed<'a>,
    pub exponent: Typed<'a>,
}

/// Rewrites the reductions and scans by `Op::Mul` of floats, in loops too. `None` if the graph has none.
///
/// The compiler does this itself. An evaluator that cuts a product into parts must do it first.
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
            multiply_few(new, node, operands[0]).unwrap_or_else(|| {
                new.build(|b| multiply_many(node, b.typed(operands[0]), exponent_type).value)
            })
        })
    });
    expanded.map_bodies(|body| expand_throughout(body, exponent_type));
    expanded
}

/// A short reduction as element-wise work. So few significands cannot overflow, and are brought under 2 only once.
fn multiply_few(graph: &mut Graph, node: &Node, source: Value) -> Option<Value> {
    let Operation::Reduce { axes, .. } = &node.operation else { return None };
    let elements = unrolled_elements(graph, &node.types[0], axes, source)?;
    graph.build(|b| {
        let factors = elements.into_iter().map(|element| Scaled::split(b.typed(element))).collect_vec();
        let total = pairwise(factors, |total, factor| Scaled {
            significand: total.significand * factor.significand,
            exponent: total.exponent + factor.exponent,
        })?;
        let Scaled { significand, exponent } = Scaled::split(total.significand);
        Some(Scaled { significand, exponent: exponent + total.exponent }.join().value)
    })
}

fn multiply_many<'a>(node: &Node, factors: Typed<'a>, exponent_type: DType) -> Typed<'a> {
    let Scaled { significand, exponent } = Scaled::split(factors);
    let exponent = exponent.cast(exponent_type);
    let mut operation = node.operation.clone();
    if let Operation::Reduce { combiner, .. } | Operation::Scan { combiner, .. } = &mut operation {
        *combiner =
            Combiner::Custom { body: Arc::new(multiplication(node.dtype(), exponent_type)), commutes: true };
    }
    let types = [node.dtype(), exponent_type].map(|dtype| Type { dtype, shape: node.shape().to_vec() });
    let results = factors.builder.node(
        operation,
        &[significand, exponent, significand.like(1), exponent.like(0)],
        &types,
    );
    Scaled { significand: results[0], exponent: results[1] }.join()
}

/// Scalar code for the product of two scaled numbers.
fn multiplication(dtype: DType, exponent_type: DType) -> Graph {
    let mut body = Graph::default();
    body.outputs = body.build(|b| {
        let [left, right] = [0, 2].map(|slot| Scaled {
            significand: b.leaf(Operation::Input(slot), Type::scalar(dtype)),
            exponent: b.leaf(Operation::Input(slot + 1), Type::scalar(exponent_type)),
        });
        let product = left.significand * right.significand;
        let carries = product.abs().ge(2);
        let exponent = add_exponents(left.exponent + right.exponent, carries.cast(exponent_type));
        vec![product.unless(carries, product * 0.5).value, exponent.value]
    });
    body
}

pub(super) fn add_exponents<'a>(a: Typed<'a>, b: Typed<'a>) -> Typed<'a> {
    if a.dtype() == DType::I32 { within(a + b, MAX_SHORT_EXPONENT) } else { a + b }
}

fn within(number: Typed, magnitude: i64) -> Typed {
    number.min(magnitude).max(-magnitude)
}

/// The bits of a float's fraction, and the exponent field of 1.
pub(super) fn layout(dtype: DType) -> (i64, i64) {
    if dtype == DType::F32 { (23, 127) } else { (52, 1023) }
}

pub(super) fn exponent_field(x: Typed) -> Typed {
    let (fraction_bits, bias) = layout(x.dtype());
    (x.bitcast(x.dtype().unsigned()) >> fraction_bits).cast(DType::I32) & (2 * bias + 1)
}

impl<'a> Scaled<'a> {
    /// The exponent is an `i32`.
    pub fn split(x: Typed<'a>) -> Scaled<'a> {
        let (dtype, (fraction_bits, bias)) = (x.dtype(), layout(x.dtype()));
        let is_subnormal = exponent_field(x).eq(0);
        let normal = x.unless(is_subnormal, x * (1 << fraction_bits));
        let field = exponent_field(normal);
        let sign_and_fraction = normal.bitcast(dtype.unsigned()) & !((2 * bias + 1) << fraction_bits);
        let near_one = (sign_and_fraction | (bias << fraction_bits)).bitcast(dtype);
        Scaled {
            significand: near_one.unless(field.eq(0) | field.eq(2 * bias + 1), normal),
            exponent: field - field.like(bias).unless(is_subnormal, bias + fraction_bits),
        }
    }

    /// Multiplies by two normal powers of two, of which only the second can round.
    pub fn join(self) -> Typed<'a> {
        let dtype = self.significand.dtype();
        let (fraction_bits, bias) = layout(dtype);
        let exponent = within(self.exponent, 2 * (bias - 1)).cast(DType::I32);
        let power =
            |exponent: Typed<'a>| ((exponent + bias).cast(dtype.unsigned()) << fraction_bits).bitcast(dtype);
        let half = exponent >> 1;
        self.significand * power(half) * power(exponent - half)
    }
}
