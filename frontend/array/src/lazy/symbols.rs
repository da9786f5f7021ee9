//! Sizes that are not known while an array is being described.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fusewire_ir::index::{Expr, Var};
use fusewire_runtime::{Error, ErrorKind, Result};
use itertools::Itertools;
use parking_lot::Mutex;

use super::Node;
use super::formula::Formulas;

pub(crate) struct Symbol {
    /// A count's id is higher than those of the symbols that it depends on.
    pub id: u32,
    meaning: Mutex<Meaning>,
    pub(super) formulas: Mutex<Formulas>,
}

pub(super) fn next_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Relaxed)
}

enum Meaning {
    /// An extent or a size among the arguments of a function that is being traced. Once the traced code has
    /// taken it as a number, the function is valid for no other value.
    Traced {
        example: u64,
        was_read: bool,
    },
    /// The value of an `i32` of rank 0, which has yet to be computed.
    Count(Arc<Node>),
    Known(u64),
}

impl Symbol {
    fn new(meaning: Meaning) -> Arc<Symbol> {
        Arc::new(Symbol { id: next_id(), meaning: Mutex::new(meaning), formulas: Mutex::default() })
    }

    pub fn traced(example: u64) -> Arc<Symbol> {
        Symbol::new(Meaning::Traced { example, was_read: false })
    }

    pub fn count(value: Arc<Node>) -> Arc<Symbol> {
        Symbol::new(Meaning::Count(value))
    }

    pub fn expr(&self) -> Expr {
        Var::Size(self.id).into()
    }

    pub fn pending_count(&self) -> Option<Arc<Node>> {
        if let Meaning::Count(value) = &*self.meaning.lock() { Some(value.clone()) } else { None }
    }

    /// Arrays are immutable, so a count that has been computed stays true.
    pub fn settle(&self, value: u64) {
        *self.meaning.lock() = Meaning::Known(value);
    }

    /// The value, if it can be no other.
    pub fn fixed(&self) -> Option<u64> {
        match *self.meaning.lock() {
            Meaning::Traced { example: value, was_read: true } | Meaning::Known(value) => Some(value),
            _ => None,
        }
    }

    /// The value that it has at a traced function's examples.
    pub fn example(&self) -> Option<u64> {
        if let Meaning::Traced { example, .. } = *self.meaning.lock() { Some(example) } else { None }
    }

    /// The value as a number, which fixes it.
    pub fn read(&self) -> Option<u64> {
        if let Meaning::Traced { was_read, .. } = &mut *self.meaning.lock() {
            *was_read = true;
        }
        self.fixed()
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

    pub(super) fn get(&self, id: u32) -> Option<&Symbol> {
        let symbols = self.0.as_deref()?;
        symbols.binary_search_by_key(&id, |symbol| symbol.id).ok().map(|position| &*symbols[position])
    }

    /// Lets go of the symbols, but hands over the arrays of the counts that go with them.
    pub fn release(&mut self, arrays: &mut impl Extend<Arc<Node>>) {
        let mut symbols = self.0.take();
        for symbol in symbols.as_mut().and_then(Arc::get_mut).into_iter().flatten().filter_map(Arc::get_mut) {
            if let Meaning::Count(value) = std::mem::replace(symbol.meaning.get_mut(), Meaning::Known(0)) {
                arrays.extend([value]);
            }
        }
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

    /// The value of a size, if `value_of` knows each symbol in it.
    pub fn value(&self, size: &Expr, value_of: fn(&Symbol) -> Option<u64>) -> Option<i64> {
        let mut substitute = |id| {
            let value = match self.get(id) {
                Some(symbol) => value_of(symbol).map(|value| value as i64),
                None => self.formula_value(id, value_of),
            };
            value.map_or(Var::Size(id).into(), Expr::from)
        };
        size.substitute_sizes(&mut substitute).as_constant()
    }

    /// The value of a size as a number, which fixes the symbols in it.
    pub fn read(&self, size: &Expr) -> Result<i64> {
        let unknown = || {
            Error::new(
                ErrorKind::Invalid,
                "this size depends on the data, so it is not known until the array is evaluated",
            )
        };
        self.value(size, Symbol::read).ok_or_else(unknown)
    }
}
