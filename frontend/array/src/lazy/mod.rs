//! The history behind lazy arrays, and how it becomes a graph.

mod build;
mod capture;
mod closure;
mod formula;
mod node;
mod program;
mod source;
mod symbols;
mod weight;

#[cfg(feature = "npy")]
pub(crate) use build::MAX_ELEMENTS;
pub(crate) use build::{Build, build};
pub(crate) use capture::escaped;
pub(crate) use closure::Scope;
pub(crate) use node::{History, Node, Recipe};
pub(crate) use program::{Bindings, Fixed, Program};
pub(crate) use source::Source;
pub(crate) use symbols::{Requirement, Symbol, Symbols};
pub(crate) use weight::{Weight, known_elements};
