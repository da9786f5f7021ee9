//! What a transformation gives to every node that it makes: the sizes of the graph that it works on, and the line of
//! the operation that it has come to. Its rules can then be written as plain array code.

use std::cell::RefCell;

use fusewire_ir::graph::Origin;

use super::Symbols;

#[derive(Clone, Default)]
struct Ambient {
    symbols: Symbols,
    origin: Option<Origin>,
}

thread_local! {
    static AMBIENT: RefCell<Option<Ambient>> = const { RefCell::new(None) };
}

struct Restore(Option<Ambient>);

impl Drop for Restore {
    fn drop(&mut self) {
        AMBIENT.set(self.0.take());
    }
}

/// Gives these sizes, and any that are ambient already, to the nodes that `work` makes.
pub(crate) fn with_symbols<R>(symbols: &Symbols, work: impl FnOnce() -> R) -> R {
    let mut inner = AMBIENT.with_borrow(Clone::clone).unwrap_or_default();
    inner.symbols.extend(symbols);
    let _restore = Restore(AMBIENT.replace(Some(inner)));
    super::without_trap(work)
}

/// The same for a line, if there is one.
pub(crate) fn with_origin<R>(origin: Option<Origin>, work: impl FnOnce() -> R) -> R {
    let outer = AMBIENT.with_borrow(Clone::clone).unwrap_or_default();
    let _restore = Restore(AMBIENT.replace(Some(Ambient { origin: origin.or(outer.origin), ..outer })));
    work()
}

pub(crate) fn symbols() -> Symbols {
    AMBIENT.with_borrow(|ambient| ambient.as_ref().map(|ambient| ambient.symbols.clone()).unwrap_or_default())
}

/// `None` outside a transformation.
pub(crate) fn origin() -> Option<Option<Origin>> {
    AMBIENT.with_borrow(|ambient| ambient.as_ref().map(|ambient| ambient.origin.clone()))
}
