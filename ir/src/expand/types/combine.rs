//! Erases the types in sorts, reductions, scans and scatters. Halves are combined in `f32`, and rounded once.

use std::sync::Arc;

use itertools::Itertools;
use smallvec::smallvec;

use super::complex::{Complex, ScaledComplex};
use super::forms::{Forms, Parts};
use super::{Eraser, Results, results_from};
use crate::error::{Error, Result};
use crate::graph::{Combiner, Graph, Node, Operation, Type, Typed, Value};
use crate::{DType, Op};

impl<'a> Eraser<'a> {
    /// Complex keys take a stable sort for each of NumPy's criteria, from the least: the imaginary part, the real part,
    /// and which parts are NaN.
    pub(super) fn sort(&mut self, node: &Node, operands: &[Value]) -> Results<'a> {
        let (b, mut parts) = (self.b, self.all_parts(operands));
        if !node.dtype().is_complex() {
            return self.on_parts(Operation::Sort, &parts, node);
        }
        for criterion in 0..3 {
            let is_nan = |part: usize| parts[part].ne(parts[part]).cast(DType::U8);
            let arrays = [&[[parts[1], parts[0], is_nan(0) * 2 + is_nan(1)][criterion]], &parts[..]].concat();
            let types = arrays.iter().map(|array| Type { dtype: array.dtype(), shape: array.shape() });
            parts = b.node(Operation::Sort, &arrays, &types.collect_vec())[1..].to_vec();
        }
        results_from(parts, node)
    }

    pub(super) fn combine(&mut self, node: &Node, operands: &[Value]) -> Result<Results<'a>> {
        let (dtype, combiner) = (node.dtype(), node.operation.combiner().expect("it combines"));
        let is_scatter = matches!(node.operation, Operation::Scatter(_));
        let unsupported = || Err(Error::Unsupported(format!("a scatter of {dtype} can only add")));
        let parts = match combiner {
            Combiner::Op(Op::Mul) if dtype.is_complex() && is_scatter => return unsupported(),
            Combiner::Op(Op::Mul) if dtype.is_complex() => {
                ScaledComplex::product(&node.operation, Complex::of(&self.parts(operands[0])), node.shape())
                    .parts()
            }
            Combiner::Products => {
                let factors = [0, 1].map(|side| self.parts(operands[side]));
                let sum = |x, y| self.b.shaped(node.operation.clone(), &[x, y], node.shape().to_vec());
                match factors.each_ref().map(|parts| &parts[..]) {
                    [&[x], &[y]] => smallvec![sum(x, y)],
                    parts => four_sums(parts.map(Complex::of), sum),
                }
            }
            Combiner::Op(_) => self
                .sum_of_products(node, operands[0])
                .unwrap_or_else(|| self.part_by_part(node, operands, 1)),
            Combiner::Custom { .. } if dtype.is_complex() && is_scatter => {
                if combiner.lone_op() != Some(Op::Add) {
                    return unsupported();
                }
                let indices = &operands[operands.len() - node.shape().len()..];
                let adding = Node { operation: Operation::Scatter(addition(dtype.real())), ..node.clone() };
                self.part_by_part(&adding, &[&operands[..2], indices].concat(), 2)
            }
            Combiner::Custom { body, .. } => {
                let (combined, indices) =
                    operands.split_at(operands.len() - if is_scatter { node.shape().len() } else { 0 });
                let ((body, mut operands), mut operation) =
                    (self.scalar_code(body, combined)?, node.operation.clone());
                operands.extend(self.all_stored(indices));
                *operation.body_mut().expect("it has one") = body;
                return Ok(self.on_parts(operation, &operands, node));
            }
        };
        Ok(smallvec![Forms::rounded(dtype, parts)])
    }

    /// A sum of complex products is four sums of real ones, each of which a matrix product's schedule recognises.
    fn sum_of_products(&mut self, node: &Node, terms: Value) -> Option<Parts<'a>> {
        let is_sum = matches!(node.operation, Operation::Reduce { .. }) && node.dtype().is_complex();
        (is_sum
            && self.old.node(terms).operation == Operation::Map(Op::Mul)
            && self.old.use_count(terms) == 1)
            .then(|| {
                let (factors, shape) = (self.old.operands(terms), self.old.node(terms).shape());
                four_sums([0, 1].map(|side| Complex::of(&self.parts(factors[side]))), |x, y| {
                    self.b.shaped(
                        node.operation.clone(),
                        &[(x * y).broadcast_to(shape)],
                        node.shape().to_vec(),
                    )
                })
            })
    }
}

/// `sum` adds up the products of two real arrays.
fn four_sums<'a>([z, w]: [Complex<'a>; 2], sum: impl Fn(Typed<'a>, Typed<'a>) -> Typed<'a>) -> Parts<'a> {
    smallvec![sum(z.re, w.re) - sum(z.im, w.im), sum(z.re, w.im) + sum(z.im, w.re)]
}

/// A sum that starts from the caller's identity.
fn addition(dtype: DType) -> Combiner {
    let mut body = Graph::default();
    body.outputs = body.build(|b| {
        let [earlier, later] = [0, 1].map(|slot| b.leaf(Operation::Input(slot), Type::scalar(dtype)));
        vec![(earlier + later).value]
    });
    Combiner::Custom { body: Arc::new(body), commutes: true }
}
