//! Products of many complex numbers, with an exponent kept apart as it is for floats.

use std::sync::Arc;

use itertools::Itertools;

use super::Complex;
use crate::DType;
use crate::expand::product::{Scaled, add_exponents};
use crate::graph::{Combiner, Graph, Operation, Type, Typed};
use crate::index::Expr;

/// `significand * 2^exponent`, where the significand's larger part is from 1 to 2.
pub(in super::super) struct ScaledComplex<'a> {
    significand: Complex<'a>,
    exponent: Typed<'a>,
}

impl<'a> ScaledComplex<'a> {
    fn new(number: Complex<'a>) -> ScaledComplex<'a> {
        let exponent = Scaled::split(number.larger_part()).exponent;
        ScaledComplex { significand: times_two_to(number, -exponent), exponent }
    }

    /// The result, of this shape, of a reduction or a scan by multiplication.
    pub fn product(operation: &Operation, factors: Complex<'a>, shape: &[Expr]) -> Complex<'a> {
        let ScaledComplex { significand: Complex { re, im }, exponent } = ScaledComplex::new(factors);
        let mut operation = operation.clone();
        if let Operation::Reduce { combiner, .. } | Operation::Scan { combiner, .. } = &mut operation {
            *combiner = Combiner::Custom { body: Arc::new(multiplication(re.dtype())), commutes: true };
        }
        let types = [re, im, exponent].map(|part| Type { dtype: part.dtype(), shape: shape.to_vec() });
        let operands = [re, im, exponent, re.like(1.0), re.like(0.0), exponent.like(0)];
        let results = re.builder.node(operation, &operands, &types);
        times_two_to(Complex::of(&results), results[2])
    }
}

fn times_two_to<'a>(number: Complex<'a>, exponent: Typed<'a>) -> Complex<'a> {
    number.map(|significand| Scaled { significand, exponent }.join())
}

fn multiplication(dtype: DType) -> Graph {
    let mut body = Graph::default();
    body.outputs = body.build(|b| {
        let types = [dtype, dtype, DType::I32].repeat(2).into_iter().zip(0..);
        let inputs =
            types.map(|(dtype, slot)| b.leaf(Operation::Input(slot), Type::scalar(dtype))).collect_vec();
        let ScaledComplex { significand, exponent } =
            ScaledComplex::new(Complex::of(&inputs).times(Complex::of(&inputs[3..])));
        let exponent = add_exponents(add_exponents(inputs[2], inputs[5]), exponent);
        vec![significand.re.value, significand.im.value, exponent.value]
    });
    body
}
