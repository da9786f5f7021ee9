//! Sizes that are not known while an array is being described.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use fusewire_ir::index::{Expr, Var};
use itertools::Itertools;

/// An extent or an integer parameter of a function that is being traced.
pub(crate) struct Symbol {
    pub id: u32,
    /// Its value in the call that is being traced.
    pub example: u64,
    /// Whether the traced code took it as a number, after which the function is valid for no other value.
    pub was_read: AtomicBool,
}

impl Symbol {
    pub fn new(example: u64) -> Arc<Symbol> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Arc::new(Symbol { id: NEXT.fetch_add(1, Relaxed), example, was_read: AtomicBool::new(false) })
    }

    pub fn expr(&self) -> Expr {
        Var::Size(self.id).into()
    }
}

/// The symbols that some expressions may mention, in order of their ids.
#[derive(Clone, Default)]
pub(crate) struct Symbols(Option<Arc<[Arc<Symbol>]>>);

impl Symbols {
    pub fn new(symbols: &[Arc<Symbol>]) -> Symbols {
        Symbols(
            (!symbols.is_empty())
                .then(|| symbols.iter().cloned().sorted_by_key(|symbol| symbol.id).collect()),
        )
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Symbol>> {
        self.0.iter().flat_map(|symbols| symbols.iter())
    }

    pub fn extend(&mut self, other: &Symbols) {
        match (&self.0, &other.0) {
            (_, None) => {}
            (None, _) => *self = other.clone(),
            (Some(own), Some(theirs)) if Arc::ptr_eq(own, theirs) => {}
            _ => {
                let merged = self.iter().merge_by(other.iter(), |a, b| a.id <= b.id);
                *self = Symbols(Some(merged.dedup_by(|a, b| a.id == b.id).cloned().collect()));
            }
        }
    }

    /// The value of a size as a number, which fixes the symbols in it.
    pub fn read(&self, size: &Expr) -> i128 {
        size.evaluate_with(&|var| {
            let symbol =
                self.iter().find(|symbol| var == Var::Size(symbol.id)).expect("a size keeps its symbols");
            symbol.was_read.store(true, Relaxed);
            symbol.example.into()
        })
    }
}

/// A rule about sizes that could not be checked when an operation was applied.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Requirement {
    /// This must not be negative.
    pub slack: Expr,
    pub message: Arc<str>,
}
