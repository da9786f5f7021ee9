//! Float sums in a scatter. A bin's terms come one at a time, so they cannot be added in blocks as a reduction's are,
//! and a plain `f32` total stops growing after about 2^24 of them. Each bin gets cells that are wider than its type.

use crate::index::{Assumptions, Expr};
use crate::{Capabilities, DType, Family, Op};

/// Up to this many updates in all, a plain total is no longer a chain of additions than a reduction has.
const MAX_PLAIN_UPDATES: i64 = 256;

/// The greatest exponent field, and then the three words of the sum, lowest first.
pub(crate) const FIXED_POINT_CELLS: i64 = 4;

/// How a bin holds its sum. Its cells are neighbours, and start at zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FloatSum {
    /// Of `f32`, in an `f64`.
    Widened,
    /// Of `f64`, as the plain total and the sum of its rounding errors.
    Compensated,
    /// Of `f32` where only integers can be added atomically.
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
            FloatSum::FixedPoint => FIXED_POINT_CELLS,
        }
    }
}
