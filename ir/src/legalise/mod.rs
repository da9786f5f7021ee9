//! Rewrites a kernel into the smaller language that a machine has. A back end calls these as it compiles.

mod arithmetic;

pub use arithmetic::expand_arithmetic;
