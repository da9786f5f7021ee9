//! Follows what is made from the arrays that are being differentiated.
//!
//! A closure is differentiated on real arrays and not on stand-ins, so it may branch on their values. Computing a node
//! replaces its history, which the derivative still needs. So each open watch keeps the old one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fusewire_ir::Op;
use fusewire_ir::graph::{Operation, Type};
use fusewire_runtime::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{History, Node, Recipe, Weight};

/// The latest watches that a node depends on, or 0. Inner watches have higher numbers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Watchers {
    pub of_value: u64,
    /// It does not pass through integers, masks or `stop_gradient`.
    of_derivative: u64,
}

/// The histories that were replaced while a watch was open, by their nodes' addresses.
type Replaced = FxHashMap<usize, History>;

static OPEN: Mutex<Vec<(u64, Replaced)>> = Mutex::new(Vec::new());

/// A closure that is being differentiated.
pub(crate) struct Watch {
    pub(super) id: u64,
    pub(super) arguments: Vec<Arc<Node>>,
}

impl Watch {
    /// Opens a watch, and gives the closure's arguments: the same values, in nodes of their own.
    pub fn new(values: &[Arc<Node>]) -> (Watch, Vec<Arc<Node>>) {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id = NEXT.fetch_add(1, Relaxed);
        OPEN.lock().push((id, Replaced::default()));
        let mark = |value: &Arc<Node>| {
            let (recipe, operands) =
                (Recipe::Operation(Operation::Map(Op::Cast(value.ty.dtype))), [value.clone()]);
            let weight = Weight::new(&recipe, &value.ty, &operands);
            let history = History { weight, operands: operands[..].into(), ..History::leaf(recipe) };
            let watchers = Watchers { of_value: id, of_derivative: id };
            Node::watched(value.ty.clone(), value.symbols.clone(), value.scope, history, watchers)
        };
        let arguments: Vec<_> = values.iter().map(mark).collect();
        (Watch { id, arguments: arguments.clone() }, arguments)
    }

    /// A node's history as it was made.
    pub(super) fn history(&self, node: &Node) -> History {
        let history = node.history();
        if !matches!(history.recipe, Recipe::Source(_)) || node.watchers.of_value < self.id {
            return history;
        }
        let open = OPEN.lock();
        let replaced =
            open.iter().find(|(id, _)| *id == self.id).and_then(|(_, all)| all.get(&address(node)));
        replaced.cloned().unwrap_or(history)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // The histories may hold a user's rules, which must not be dropped under the lock.
        let closed: Vec<_> = OPEN.lock().extract_if(.., |(id, _)| *id == self.id).collect();
        drop(closed);
    }
}

fn address(node: &Node) -> usize {
    std::ptr::from_ref(node).addr()
}

impl Watchers {
    pub(super) fn of(recipe: &Recipe, ty: &Type, operands: &[Arc<Node>]) -> Watchers {
        let latest = |operands: &[Arc<Node>], id: fn(Watchers) -> u64| {
            operands.iter().map(|operand| id(operand.watchers)).max().unwrap_or(0)
        };
        let carriers = match recipe {
            Recipe::Several(_) => operands,
            _ if !ty.dtype.is_inexact() => &[],
            Recipe::Operation(Operation::Map(Op::Surrogate)) => &operands[1..],
            _ => operands,
        };
        Watchers {
            of_value: latest(operands, |watchers| watchers.of_value),
            of_derivative: latest(carriers, |watchers| watchers.of_derivative),
        }
    }
}

impl Node {
    /// Whether a derivative that is being taken passes through it.
    pub fn is_differentiated(&self) -> bool {
        let id = self.watchers.of_derivative;
        id != 0 && OPEN.lock().iter().any(|(open, _)| *open == id)
    }

    /// Whether a derivative that is being taken may need its history.
    pub fn is_watched(&self) -> bool {
        let id = self.watchers.of_value;
        id != 0 && OPEN.lock().iter().any(|(open, _)| *open <= id)
    }

    /// For whatever would make an array that has lost its derivative.
    pub fn refuse_if_differentiated(&self) -> Result<()> {
        let rule = "this array is being differentiated, and its elements alone would lose the derivative; \
                    take them from `stop_gradient` of it if that is meant";
        if self.is_differentiated() { Err(Error::new(ErrorKind::StandIn, rule)) } else { Ok(()) }
    }

    /// Lets the open watches keep a history that is about to be replaced.
    pub(super) fn keep_history(&self) {
        if self.watchers.of_value == 0 || self.source().is_some() {
            return;
        }
        let (history, mut open) = (self.history(), OPEN.lock());
        let watching = open.iter_mut().filter(|(id, _)| *id <= self.watchers.of_value);
        let stale: Vec<_> =
            watching.map(|(_, replaced)| replaced.insert(address(self), history.clone())).collect();
        drop(open);
        drop(stale);
    }
}
