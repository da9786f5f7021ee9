//! Rewrites operations that a device cannot do well as they stand, in terms of other graph operations.

mod nested;
mod product;
mod scatter;
mod update;

pub(crate) use nested::unroll_inner_reductions;
pub use product::expand_float_products;
pub(crate) use scatter::expand_sorted_scatters;
pub use update::expand_updates;
pub(crate) use update::plan_updates;

use crate::graph::{Graph, Operation, Type, Value};
use crate::index::Expr;
use crate::{DType, Op, Scalar};

/// Adds element-wise nodes of one shape.
struct Elementwise<'a>(&'a mut Graph, Vec<Expr>);

impl Elementwise<'_> {
    fn add(&mut self, operation: Operation, operands: &[Value], dtype: DType) -> Value {
        self.0.add(operation, operands, Type { dtype, shape: self.1.clone() })
    }

    fn dtype(&self, value: Value) -> DType {
        self.0.type_of(value).dtype
    }

    fn map(&mut self, op: Op, operands: &[Value]) -> Value {
        self.add(Operation::Map(op), operands, op.returns(self.dtype(operands[operands.len() - 1])))
    }

    /// Applies an operation to a value and a whole number of the same type.
    fn map_int(&mut self, op: Op, value: Value, number: i64) -> Value {
        let number = self.int(self.dtype(value), number);
        self.map(op, &[value, number])
    }

    fn constant(&mut self, value: impl Into<Scalar>) -> Value {
        let value: Scalar = value.into();
        self.0.add(Operation::Const(value), &[], Type::scalar(value.dtype()))
    }

    fn int(&mut self, dtype: DType, number: i64) -> Value {
        self.constant(Scalar::from_int(dtype, number.into()))
    }
}
