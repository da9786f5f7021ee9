//! The history behind lazy arrays, and how it becomes a graph.

mod build;
mod caller;
mod capture;
mod closure;
mod formula;
mod nans;
mod node;
mod program;
mod source;
mod symbols;
mod weight;

#[cfg(feature = "npy")]
pub(crate) use build::MAX_ELEMENTS;
pub(crate) use build::{Build, build};
pub use caller::set_caller_finder;
pub(crate) use capture::escaped;
pub(crate) use closure::Scope;
pub use nans::{NanTrap, trap_nans};
pub(crate) use node::{History, Node, Recipe};
pub(crate) use program::{Bindings, Fixed, Program};
pub(crate) use source::Source;
pub(crate) use symbols::{Requirement, Symbol, Symbols};
pub(crate) use weight::{Weight, known_elements};
