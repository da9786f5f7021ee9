//! The line of the user's program that a node came from. It is for explanations, and no part of a graph's meaning.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// A line of a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// In Rust.
    Rust(&'static Location<'static>),
    /// In another language, such as `main.py:7`.
    Other(Arc<str>),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Origin::Rust(place) => write!(f, "{}:{}", place.file(), place.line()),
            Origin::Other(place) => f.write_str(place),
        }
    }
}
