//! Groups that depend on one another, in one kernel that goes a block at a time.

pub mod rows;
pub mod tiles;
