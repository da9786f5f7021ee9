//! The code that adds to the cells of a float sum, and reads them.

use super::fixed_point;
use crate::float_sum::FloatSum;
use crate::kernel::{Address, Builder, Value};
use crate::{DType, Op, Scalar};

/// Adds to a cell, and gives its old value.
pub(super) type AddToCell<'a> = &'a mut dyn FnMut(&mut Builder, Address, Value) -> Value;

impl FloatSum {
    /// `bin` is the first of its cells.
    pub(super) fn add(self, b: &mut Builder, bin: Address, term: Value, add: AddToCell) {
        match self {
            FloatSum::Widened => {
                let term = b.cast(term, DType::F64);
                add(b, bin, term);
            }
            FloatSum::Compensated => {
                let old = add(b, bin, term);
                let error = rounding_error(b, old, term);
                add(b, cell(bin, 1), error);
            }
            FloatSum::FixedPoint => fixed_point::add(b, bin, term),
        }
    }

    pub(super) fn total(self, b: &mut Builder, cells: &[Value]) -> Value {
        match self {
            FloatSum::Widened => b.cast(cells[0], DType::F32),
            FloatSum::Compensated => {
                // The errors are NaN once the total is infinite.
                let (size, infinity) =
                    (b.apply(Op::Abs, &cells[1..]), b.constant(Scalar::highest(DType::F64)));
                let is_finite = b.apply(Op::Lt, &[size, infinity]);
                let corrected = b.apply(Op::Add, cells);
                b.select(is_finite, corrected, cells[0])
            }
            FloatSum::FixedPoint => fixed_point::total(b, cells),
        }
    }
}

/// One of a bin's cells.
pub(super) fn cell(bin: Address, number: i32) -> Address {
    Address { offset: bin.offset + number, ..bin }
}

/// Exactly what `x + y` loses, by Knuth's two-sum.
fn rounding_error(b: &mut Builder, x: Value, y: Value) -> Value {
    let sum = b.apply(Op::Add, &[x, y]);
    let from_y = b.apply(Op::Sub, &[sum, x]);
    let from_x = b.apply(Op::Sub, &[sum, from_y]);
    let lost = [b.apply(Op::Sub, &[x, from_x]), b.apply(Op::Sub, &[y, from_y])];
    b.apply(Op::Add, &lost)
}
