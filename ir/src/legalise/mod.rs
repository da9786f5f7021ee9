//! Rewrites a kernel into the smaller language that a machine has. A back end calls these as it compiles.

mod arithmetic;
mod constant_divisors;
mod lanes;
mod mul_high;
mod narrow;

pub use arithmetic::{expand_arithmetic, expand_faithful_arithmetic};
pub use constant_divisors::multiply_by_reciprocals;
pub use lanes::serialise_lanes;
pub use mul_high::split_mul_high;
pub use narrow::widen_narrow_types;

pub use crate::kernel::rare::share_rare_branches;
