//! The history behind lazy arrays, and how it becomes a graph.

pub(crate) mod ambient;
mod build;
mod caller;
mod capture;
mod closure;
mod excerpt;
mod fixed;
mod formula;
mod nans;
mod node;
mod source;
mod summaries;
mod symbols;
mod watch;
mod weight;

#[cfg(feature = "npy")]
pub(crate) use build::MAX_ELEMENTS;
pub(crate) use build::{Build, build};
pub use caller::set_caller_finder;
pub(crate) use caller::{place, without_caller};
pub(crate) use capture::escaped;
pub(crate) use closure::Scope;
pub(crate) use excerpt::Excerpt;
pub(crate) use fixed::{Bindings, Fixed, capture_function, home, with_counts};
pub(crate) use fusewire_ir::graph::Requirement;
pub(crate) use nans::without_trap;
pub use nans::{NanTrap, trap_nans};
pub(crate) use node::{History, Node, Recipe};
pub(crate) use source::Source;
pub(crate) use summaries::summaries_to_review;
pub(crate) use symbols::{Symbol, Symbols};
pub(crate) use watch::{Watch, Watchers};
pub(crate) use weight::{Weight, known_elements};
