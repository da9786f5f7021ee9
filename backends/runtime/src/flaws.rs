//! Finds what a reproducible program must make up for on a device.
//!
//! An API says only what a driver may do. Most fuse a multiply-add and many keep subnormals, which is far cheaper than
//! to do either in integers, so those two are tried. Quotients and roots are never trusted without a promise.

use std::sync::Arc;

use fusewire_ir::graph::{Graph, Operation, Type};
use fusewire_ir::index::Expr;
use fusewire_ir::legalise::{Flaws, FloatFlaws};
use fusewire_ir::passes::Passes;
use fusewire_ir::{DType, Op, Rounding, Scalar};
use itertools::{Itertools, izip};

use crate::{Arguments, Data, Evaluator, HostData, Result};

/// Enough for a CPU's driver to use its vectors.
const COPIES: usize = 64;

const OPS: [Op; 6] = [Op::MulAdd, Op::Mul, Op::Add, Op::Lt, Op::Max, Op::Ceil];

pub(crate) fn find(evaluator: &dyn Evaluator) -> Result<FloatFlaws> {
    let capabilities = &evaluator.device().capabilities;
    let Rounding { contracts, divide_half_ulps, sqrt_half_ulps, .. } = capabilities.rounding;
    let flaws_of = |dtype| -> Result<Flaws> {
        if capabilities.rounding == Rounding::default() || !capabilities.has_natively(dtype) {
            return Ok(Flaws::default());
        }
        let (least, epsilon) = match dtype {
            DType::F32 => (f32::MIN_POSITIVE.into(), f32::EPSILON.into()),
            _ => (f64::MIN_POSITIVE, f64::EPSILON),
        };
        let cancelling = [1.0 + epsilon, 1.0 + epsilon, -1.0 - 2.0 * epsilon];
        let subnormal =
            [[least / 2.0, 4.0, least], [least, 0.5, -least / 4.0], [least / 4.0, least / 2.0, least / 8.0]];
        let [fused, others @ ..] = are_right(evaluator, dtype, &subnormal)?;
        let [arithmetic @ .., casts] = others;
        let is_single = dtype == DType::F32;
        let flushes_subnormals = contracts || arithmetic.contains(&false) || !(fused || is_single);
        Ok(Flaws {
            flushes_subnormals,
            flushes_in_mul_add: !fused,
            flushes_in_casts: flushes_subnormals || !casts,
            splits_mul_add: !are_right(evaluator, dtype, &[cancelling])?[0],
            estimates: divide_half_ulps.max(sqrt_half_ulps) > 0,
        })
    };
    Ok(FloatFlaws { singles: flaws_of(DType::F32)?, doubles: flaws_of(DType::F64)? })
}

/// Whether each of [`OPS`] gives IEEE's bits for each three operands, and last whether a multiply-add in `f64` does.
fn are_right(
    evaluator: &dyn Evaluator,
    dtype: DType,
    operands: &[[f64; 3]],
) -> Result<[bool; OPS.len() + 1]> {
    let rows = operands
        .repeat(COPIES)
        .into_iter()
        .map(|row| row.map(|x| Scalar::from_float(dtype, x)))
        .collect_vec();
    let wide = if evaluator.device().capabilities.has_natively(DType::F64) { DType::F64 } else { dtype };
    let mut graph = Graph::default();
    graph.outputs = graph.build(|b| {
        let inputs =
            [0, 1, 2].map(|slot| b.leaf(Operation::Input(slot), Type { dtype, shape: vec![Expr::size(0)] }));
        let [x, y, z] = inputs.map(|input| input.cast(wide));
        let results = OPS.iter().map(|&op| b.map(op, &inputs[..op.arity()])).chain([x * y + z]);
        results.map(|result| result.cast(dtype).value).collect()
    });
    let column =
        |slot: usize| Ok(Arc::new(HostData::copy_of(&packed(rows.iter().map(|row| row[slot])))?) as Data);
    let arrays = (0..3).map(column).collect::<Result<_>>()?;
    let arguments = Arguments { arrays, scalars: Vec::new(), sizes: vec![rows.len() as u64] };
    let results = evaluator.evaluate(&graph, &arguments, &Passes::default().keeping_subnormals())?;
    let mut are_right = [false; _];
    for (is_right, op, result) in izip!(&mut are_right, OPS.into_iter().chain([Op::MulAdd]), results) {
        let wanted = rows.iter().map(|row| op.evaluate(&row[..op.arity()]).cast(dtype));
        *is_right = result.to_host()?.bytes() == packed(wanted);
    }
    Ok(are_right)
}

fn packed(elements: impl Iterator<Item = Scalar>) -> Vec<u8> {
    elements
        .flat_map(|element| element.bits().to_le_bytes().into_iter().take(element.dtype().bytes()))
        .collect()
}
