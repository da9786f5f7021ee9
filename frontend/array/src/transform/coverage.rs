//! Tells the conformance suite which rules its programs have reached.

use std::cell::RefCell;
use std::collections::BTreeSet;

use fusewire_ir::Op;
use fusewire_ir::graph::Operation;

type Used = BTreeSet<(&'static str, String)>;

thread_local! {
    static USED: RefCell<Option<Used>> = const { RefCell::new(None) };
}

/// Also gives the sweep and the operation of each rule that this thread applied during `work`.
#[doc(hidden)]
pub fn rules_used<R>(work: impl FnOnce() -> R) -> (R, Used) {
    let outer = USED.replace(Some(Used::new()));
    (work(), USED.replace(outer).unwrap_or_default())
}

pub(super) fn note(sweep: &'static str, operation: &Operation) {
    let name = || match operation {
        Operation::Call(callee) => format!("call {}", callee.name),
        Operation::Map(Op::Cast(_)) => "cast".into(),
        Operation::Map(Op::Bitcast(_)) => "bitcast".into(),
        _ => operation.to_string().split([' ', '[']).take(1).collect(),
    };
    USED.with_borrow_mut(|used| used.as_mut().map(|used| used.insert((sweep, name()))));
}
