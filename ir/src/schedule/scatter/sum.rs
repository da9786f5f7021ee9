//! The code that adds to the cells of a float sum, and reads them.

use super::fixed_point;
use crate::float_sum::FloatSum;
use crate::kernel::{Address, AtomicOp, Builder, Value};
use crate::{DType, Op, Scalar};

/// Errors up to this share of their terms add up to no more than a reduction's chain of 256 additions may lose. Most of
/// a bin's first few hundred terms then take one atomic and not two.
const NEGLIGIBLE_ERROR: f64 = 128.0 * f64::EPSILON;

impl FloatSum {
    /// `bin` is the first of its cells.
    pub(super) fn add_atomically(self, b: &mut Builder, bin: Address, term: Value) {
        match self {
            FloatSum::Widened => {
                let term = b.cast(term, DType::F64);
                b.atomic(AtomicOp::Add, bin, term);
            }
            FloatSum::Compensated => {
                let old = b.atomic(AtomicOp::Add, bin, term);
                let error = rounding_error(b, old, term);
                let negligible = b.constant(NEGLIGIBLE_ERROR);
                let limit = b.apply(Op::Mul, &[term, negligible]);
                let sizes = [limit, error].map(|number| b.apply(Op::Abs, &[number]));
                let matters = b.apply(Op::Lt, &sizes);
                b.when(matters, |b| _ = b.atomic(AtomicOp::Add, cell(bin, 1), error));
            }
            FloatSum::FixedPoint => fixed_point::add(b, bin, term),
        }
    }

    /// A bin's cells after a term is added. Fixed point is never held in registers.
    pub(super) fn add_held(self, b: &mut Builder, cells: &[Value], term: Value) -> Vec<Value> {
        let term = b.cast(term, DType::F64);
        let total = b.apply(Op::Add, &[cells[0], term]);
        let errors = cells.get(1).map(|&errors| {
            let error = rounding_error(b, cells[0], term);
            b.apply(Op::Add, &[errors, error])
        });
        [total].into_iter().chain(errors).collect()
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
