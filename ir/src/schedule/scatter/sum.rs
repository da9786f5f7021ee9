//! Float sums in a scatter. A bin's terms come one at a time, so they cannot be added in blocks as a reduction's are,
//! and a plain `f32` total stops growing after about 2^24 of them. Each bin gets cells that are wider than its type.

use super::fixed_point;
use crate::index::{Assumptions, Expr};
use crate::kernel::{Address, Builder, Value};
use crate::{Capabilities, DType, Family, Op, Scalar};

/// Up to this many updates in all, a plain total is no longer a chain of additions than a reduction has.
const MAX_PLAIN_UPDATES: i64 = 256;

/// Adds to a cell, and gives its old value.
pub(super) type AddToCell<'a> = &'a mut dyn FnMut(&mut Builder, Address, Value) -> Value;

/// How a bin holds its sum. Its cells are neighbours, and start at zero.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FloatSum {
    /// Of `f32`, in an `f64`.
    Widened,
    /// Of `f64`, as the plain total and the sum of its rounding errors.
    Compensated,
    /// Of `f32` where only integers can be added atomically: see [`fixed_point`].
    FixedPoint,
}

impl FloatSum {
    /// `None` for a scatter that is no float sum, that is short, or that has no cells that this device can update.
    pub fn of(
        (op, dtype): (Option<Op>, DType),
        updates: &Expr,
        capabilities: &Capabilities,
        assumptions: &Assumptions,
    ) -> Option<FloatSum> {
        let is_short = || assumptions.at_most(updates, capabilities.grain(MAX_PLAIN_UPDATES));
        if op != Some(Op::Add) || !dtype.is_float() || is_short() {
            return None;
        }
        let adds_doubles = match capabilities.family {
            Family::Cpu => capabilities.types.contains(&DType::F64),
            Family::Gpu => capabilities.sums_atomically(op, DType::F64),
        };
        match dtype {
            DType::F32 if adds_doubles => Some(FloatSum::Widened),
            DType::F32 => (capabilities.family == Family::Gpu).then_some(FloatSum::FixedPoint),
            _ => adds_doubles.then_some(FloatSum::Compensated),
        }
    }

    pub fn cell(self) -> DType {
        if self == FloatSum::FixedPoint { DType::U32 } else { DType::F64 }
    }

    /// The cells of one bin.
    pub fn width(self) -> i64 {
        match self {
            FloatSum::Widened => 1,
            FloatSum::Compensated => 2,
            FloatSum::FixedPoint => fixed_point::CELLS,
        }
    }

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
