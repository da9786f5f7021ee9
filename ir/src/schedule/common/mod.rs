//! The pieces that the schedules of every kind of work are made of.

pub mod cpu;
pub mod emit;
pub mod gpu;
pub mod index_width;
pub mod indexing;
pub mod item;
pub mod nest;
pub mod pyramid;
mod scopes;
pub mod sweep;
pub mod team;
pub mod tree;
pub mod words;
