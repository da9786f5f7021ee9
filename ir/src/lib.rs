//! Fusewire's intermediate representations, and the compiler between them. No I/O and no devices.
//!
//! ```text
//! Graph -> Stages -> Kernels + Program
//! what     grouping  how
//! ```

mod capabilities;
mod error;
mod expand;
pub mod graph;
pub mod index;
pub mod kernel;
pub mod legalise;
mod lower;
mod maths;
pub mod passes;
pub mod program;
mod scalar;
mod schedule;
mod stage;
mod wire;

pub use capabilities::{Capabilities, Family, Rounding};
pub use error::{Error, Result};
pub use expand::{expand_float_products, expand_updates};
pub use lower::lower;
pub use scalar::{DType, Maths, Op, Scalar};
