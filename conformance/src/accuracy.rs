//! Measures the worst error of each function that may be inexact.

use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;

use fastrand::Rng;
use fusewire::ir::graph::{Graph, Operation, Type};
use fusewire::ir::index::Expr;
use fusewire::ir::{Maths, Op};
use fusewire::runtime::Arguments;
use fusewire::{DType, Result, Scalar, Target};
use fusewire_reference::{apply, unpack};
use itertools::Itertools;
use rayon::prelude::*;

use crate::generate::Flavour;
use crate::oracle::{Format, allowed, pack};

/// The arguments in one launch.
const BATCH: usize = 1 << 16;

/// How near a target comes to one function, at one type.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Accuracy {
    /// The function.
    pub op: Op,
    /// `f32` or `f64`.
    pub dtype: DType,
    /// The largest distance from the reference's `f64` result, in units in the last place of `dtype`.
    pub worst_ulps: f64,
    /// The arguments at which it was found.
    pub worst_at: Vec<Scalar>,
    /// The first arguments, if any, whose result the semantics forbid: too far out, or the wrong special value.
    pub wrong_at: Option<Vec<Scalar>>,
}

impl Accuracy {
    /// Tries division, the square root and each maths function on `samples` arguments, of each float type that
    /// the device has. They cover the whole range, and are the same for every target.
    pub fn sweep(target: &Target, samples: usize) -> Result<Vec<Accuracy>> {
        let ops =
            [Op::Div, Op::Sqrt].into_iter().chain(Maths::ALL.iter().map(|&function| Op::Maths(function)));
        let floats = target.device().capabilities.types.iter().filter(|dtype| dtype.is_float());
        let measure = |(op, &dtype)| {
            let mut accuracy = Accuracy { op, dtype, worst_ulps: 0.0, worst_at: Vec::new(), wrong_at: None };
            let mut rng = Rng::with_seed(0);
            for first in (0..samples).step_by(BATCH) {
                let batch = (first..samples).take(BATCH).map(|_| arguments(&mut rng, op, dtype));
                accuracy.measure(target, &batch.collect_vec())?;
            }
            Ok(accuracy)
        };
        ops.cartesian_product(floats).collect_vec().into_par_iter().map(measure).collect()
    }

    fn measure(&mut self, target: &Target, batch: &[[Scalar; 2]]) -> Result<()> {
        let (op, dtype, evaluator) = (self.op, self.dtype, target.evaluator());
        let (mut graph, ty) = (Graph::default(), Type { dtype, shape: vec![Expr::size(0)] });
        let inputs = (0..op.arity())
            .map(|slot| graph.add(Operation::Input(slot as u32), &[], ty.clone()))
            .collect_vec();
        graph.outputs = vec![graph.add(Operation::Map(op), &inputs, ty)];
        let column = |slot: usize| {
            evaluator.import(&(Arc::new(pack(dtype, batch.iter().map(|pair| pair[slot]))) as _))
        };
        let (arrays, sizes) = ((0..op.arity()).map(column).try_collect()?, vec![batch.len() as u64]);
        let results =
            evaluator.evaluate(&graph, &Arguments { arrays, sizes, scalars: Vec::new() }, target.passes())?;
        let (results, rounding, format) =
            (results[0].to_host()?, target.device().capabilities.rounding, Format::of(dtype));
        for (at, pair) in batch.iter().enumerate() {
            let (operands, result) = (&pair[..op.arity()], unpack(dtype, results.bytes(), at));
            if !allowed(rounding, op, operands).contains(result) {
                self.wrong_at.get_or_insert_with(|| operands.to_vec());
            }
            let truth = apply(op, &pair.map(|x| x.cast(DType::F64))[..op.arity()]).to_float();
            let mut values = operands.iter().map(|x| x.to_float()).chain([truth]);
            let flushed =
                rounding.flushes_subnormals && values.any(|x| x != 0.0 && x.abs() < format.least_normal);
            let ulps = (result.to_float() - truth).abs() / format.ulp(truth);
            if ulps.is_finite() && ulps > self.worst_ulps && !flushed {
                (self.worst_ulps, self.worst_at) = (ulps, operands.to_vec());
            }
        }
        Ok(())
    }
}

fn arguments(rng: &mut Rng, op: Op, dtype: DType) -> [Scalar; 2] {
    // A little past where the exponential overflows or vanishes.
    let reach = 1.2 * Format::of(dtype).greatest.ln();
    let mut one = || {
        let (signed, fraction) = (2.0 * rng.f64() - 1.0, rng.f64());
        let value = match rng.u8(..10) {
            0..3 => return Flavour::Bits.element(rng, dtype),
            3 => return Flavour::Edges(1).element(rng, dtype),
            4 => signed,
            5 => 8.0 * signed,
            6 => reach * signed,
            7 => (40.0 * fraction - 20.0).exp().copysign(signed),
            8 => (1.0 + signed * (-36.0 * fraction).exp()) * if rng.bool() { 1.0 } else { -1.0 },
            _ => (24.0 * fraction).exp().round() * FRAC_PI_2.copysign(signed),
        };
        Scalar::from_float(dtype, value)
    };
    let [x, y] = [one(), one()];
    // Most random powers overflow or are NaN.
    let pair = match (op, rng.u8(..4)) {
        (Op::Maths(Maths::Pow), 0) => [x.to_float(), y.to_float().round()],
        (Op::Maths(Maths::Pow), 1 | 2) => {
            [x.to_float().abs(), reach * (2.0 * rng.f64() - 1.0) / x.to_float().abs().ln()]
        }
        _ => return [x, y],
    };
    pair.map(|value| Scalar::from_float(dtype, value))
}
