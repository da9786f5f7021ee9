//! Fusewire's intermediate representations, and the compiler between them. No I/O and no devices.
//!
//! ```text
//! Graph -> Stages -> Kernels + Program
//! what     grouping  how
//! ```

mod capabilities;
mod error;
mod expand;
mod float_sum;
pub mod graph;
pub mod index;
pub mod kernel;
pub mod legalise;
mod lower;
mod maths;
pub mod passes;
#[doc(hidden)]
pub mod program;
mod scalar;
mod schedule;
mod stage;
mod tree;
mod wire;

pub use capabilities::{Capabilities, Family, Rounding};
pub use error::{Error, Result};
#[doc(hidden)]
pub use expand::{Definition, erase_parameters, expand_float_products, has_marks, prepare_orders};
pub use expand::{erase_rules, erase_types, expand_calls, expand_updates, settle_marks};
#[doc(hidden)]
pub use lower::lower;
pub use scalar::{DType, Maths, Op, Scalar};
