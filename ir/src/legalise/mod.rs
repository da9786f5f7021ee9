//! Rewrites a kernel into the smaller language that a machine has. A back end calls these as it compiles.

mod arithmetic;
mod floats;
mod lanes;
mod mul_high;
mod narrow;
mod negation;
mod wide;
mod wide_casts;

pub use arithmetic::expand_arithmetic;
pub use floats::{complete_floats, harden_floats};
pub use lanes::serialise_lanes;
pub use mul_high::split_mul_high;
pub use narrow::widen_narrow_types;
pub use negation::hide_negations;
pub use wide::guard_wide_types;
pub use wide_casts::split_wide_casts;
