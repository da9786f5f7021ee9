//! The maths functions, written once in exact operations so that every target computes them alike.

use crate::kernel::{Builder, Value};
use crate::{Maths, Op, Scalar};

/// Builds a function from operations that need no further expansion.
pub(crate) fn expand(_builder: &mut Builder, function: Maths, _args: &[Value]) -> Value {
    unimplemented!("{function:?}")
}

/// Builds `Rem`, `FloorDiv` or `FloorMod` of floats from operations that need no further expansion.
pub(crate) fn divide(_builder: &mut Builder, op: Op, _dividend: Value, _divisor: Value) -> Value {
    unimplemented!("{op}")
}

/// The bits that the code from [`expand`] gives.
pub(crate) fn evaluate(function: Maths, _operands: &[Scalar]) -> Scalar {
    unimplemented!("{function:?}")
}
