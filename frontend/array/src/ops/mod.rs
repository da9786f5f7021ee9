//! The array operations. They are library code over the graph's few operations, and no back end knows them.

mod elementwise;
mod gather;
mod loops;
mod operators;
mod reduce;
mod view;

pub use elementwise::cond;
pub use gather::Edge;
pub use loops::{for_each, while_each};
