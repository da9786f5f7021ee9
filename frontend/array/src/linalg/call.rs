//! What the public operations share: checking their operands, and calling a routine.

use fusewire_ir::graph::Type;
use fusewire_ir::index::Expr;
use fusewire_ir::{DType, Op};
use fusewire_runtime::Result;

use crate::lazy::{Build, build};
use crate::routine::Routine;
use crate::{Array, DynArray, Kind};

/// An operand of at least `rank` axes, with halves widened.
#[track_caller]
pub fn inexact<T: Kind>(name: &'static str, array: &Array<T>, rank: usize) -> DynArray {
    build(name, |b| {
        let node = b.operand(array)?;
        let Type { dtype, shape } = &node.ty;
        b.ensure(dtype.is_inexact(), || format!("it needs floats or complex numbers, not {dtype}"))?;
        b.ensure(shape.len() >= rank, || format!("it needs at least {rank} axes, not the shape {shape:?}"))?;
        if dtype.is_half() { b.map(Op::Cast(DType::F32), std::slice::from_ref(&node)) } else { Ok(node) }
    })
}

/// A result in the precision of the operand that it came from.
pub fn narrowed<T: Kind, U: Kind>(result: DynArray, operand: &Array<T>) -> Array<U> {
    match (operand.dtype(), result.dtype()) {
        (Ok(half), Ok(DType::F32)) if half.is_half() => result.cast_to(half).typed(),
        _ => result.typed(),
    }
}

/// The result, whose evaluation fails unless every matrix passes a test.
#[track_caller]
pub fn checked(name: &'static str, result: &DynArray, holds: &DynArray, fault: &str) -> DynArray {
    result.ensure_matrix(&mut Build::new(name), &holds.typed(), fault)
}

/// A batch of matrices, as a routine's operand.
pub struct Matrices {
    pub dtype: DType,
    pub batch: Vec<Expr>,
    pub rows: Expr,
    pub columns: Expr,
}

impl Matrices {
    /// The type of a result that has this batch.
    pub fn with(&self, dtype: DType, extents: &[&Expr]) -> Type {
        Type { dtype, shape: self.batch.iter().chain(extents.iter().copied()).cloned().collect() }
    }

    /// The length of the diagonal.
    pub fn steps(&self) -> Expr {
        self.rows.at_most(&self.columns)
    }

    /// The side, which it demands of both axes.
    pub fn side(&self, b: &mut Build) -> Result<&Expr> {
        let Matrices { rows, columns, .. } = self;
        b.require_equal(rows, columns, || format!("the matrix must be square, not {rows} by {columns}"))?;
        Ok(rows)
    }
}

/// Calls a routine on operands of one type. `types` gets them as matrices, and gives the results' types.
#[track_caller]
pub fn call<const OPERANDS: usize, const RESULTS: usize>(
    (name, routine, options): (&'static str, &'static Routine, &[i64]),
    operands: [&DynArray; OPERANDS],
    types: impl FnOnce(&mut Build, [Matrices; OPERANDS]) -> Result<[Type; RESULTS]>,
) -> [DynArray; RESULTS] {
    let mut b = Build::new(name);
    let results =
        operands.iter().map(|operand| b.operand(operand)).collect::<Result<Vec<_>>>().and_then(|nodes| {
            for Type { dtype, shape } in nodes.iter().map(|node| &node.ty) {
                let first = nodes[0].ty.dtype;
                b.ensure(*dtype == first, || format!("the operands' types {first} and {dtype} differ"))?;
                b.ensure(shape.len() >= 2, || format!("it needs at least 2 axes, not the shape {shape:?}"))?;
            }
            let matrices = std::array::from_fn(|position| {
                let Type { dtype, shape } = &nodes[position].ty;
                let (batch, last) = shape.split_at(shape.len() - 2);
                Matrices {
                    dtype: *dtype,
                    batch: batch.to_vec(),
                    rows: last[0].clone(),
                    columns: last[1].clone(),
                }
            });
            let types = types(&mut b, matrices)?;
            b.call(routine, options, &nodes, types.into())
        });
    std::array::from_fn(|position| Array::from_node(results.clone().map(|results| results[position].clone())))
}

/// The shape that some batches broadcast to.
pub fn common_batch(b: &mut Build, operands: &[&Matrices]) -> Result<Vec<Expr>> {
    let zero = b.constant(false.into())?;
    let batches = operands.iter().map(|operand| b.broadcast_to(&zero, operand.batch.clone()));
    let batches = batches.collect::<Result<Vec<_>>>()?;
    b.broadcast(&batches)
}
