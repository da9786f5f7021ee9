//! Rewrites a kernel into the smaller language that a machine has. A back end calls these as it compiles.

mod arithmetic;
mod emulate;
mod lanes;
mod mul_high;
mod narrow;
mod reciprocals;

pub use arithmetic::{expand_arithmetic, expand_emulated_doubles, expand_faithful_arithmetic};
pub(crate) use emulate::make_floats_exact;
pub use emulate::{Emulated, emulate_wide_types};
#[doc(hidden)]
pub use emulate::{Flaws, FloatFlaws};
pub use lanes::serialise_lanes;
pub use mul_high::split_mul_high;
pub use narrow::widen_narrow_types;
pub use reciprocals::multiply_by_reciprocals;

pub use crate::kernel::rare::share_rare_branches;
