use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use fusewire_ir::Scalar;
use fusewire_ir::graph::{self, Failure, Operation, Origin, Type};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Requirement, Source, Symbols, Watchers, Weight};

/// How a node gets its value.
#[derive(Clone)]
pub(crate) enum Recipe {
    Source(Arc<Source>),
    /// A scalar that was written as an operand: a constant in traced code, and otherwise a parameter.
    Literal(Scalar),
    /// A scalar that stays out of compiled code wherever it can.
    Parameter(Scalar),
    /// The argument with this number, of the closure that is being traced.
    Placeholder(u32),
    Operation(Operation),
    /// An operation with several results. The node's own type is that of the first.
    Several(Arc<graph::Node>),
    /// One result of a `Several`.
    Result(usize),
    /// The first operand; evaluation fails unless all of the second is true.
    Checked(Failure),
}

#[derive(Clone)]
pub(crate) struct History {
    pub recipe: Recipe,
    pub operands: SmallVec<[Arc<Node>; 3]>,
    pub requirements: Vec<Requirement>,
    pub weight: Weight,
    pub origin: Option<Origin>,
    /// Whether it is the reshape of an update that only has to be written.
    pub is_prepared: bool,
    /// The mask, if it is the gather that packs the rows which a mask keeps.
    pub kept_by: Option<Weak<Node>>,
}

pub(crate) struct Node {
    pub ty: Type,
    pub symbols: Symbols,
    /// The innermost closure whose arguments it depends on, or 0. Inner closures have higher numbers.
    pub scope: u64,
    pub watchers: Watchers,
    /// `force` replaces it.
    history: Mutex<History>,
    /// How many of its references are other nodes' operands.
    uses: AtomicUsize,
    /// The period between two evaluations in which it was tracked, or 0.
    period: AtomicU64,
    /// The address of the evaluator that last computed it on the way to a result, or 0.
    evaluator: AtomicUsize,
    /// Whether computing it unasked has failed.
    has_failed: AtomicBool,
}

/// A node's history, which no other thread can read meanwhile.
pub(crate) struct LockedHistory<'a>(MutexGuard<'a, History>);

impl Deref for LockedHistory<'_> {
    type Target = History;

    fn deref(&self) -> &History {
        &self.0
    }
}

impl LockedHistory<'_> {
    pub fn replace(mut self, history: History) {
        history.count_uses();
        let mut old = std::mem::replace(&mut *self.0, history);
        drop(self);
        drop(old.take_operands());
    }
}

impl Node {
    pub fn new(ty: Type, symbols: Symbols, scope: u64, history: History) -> Arc<Node> {
        let watchers = Watchers::of(&history.recipe, &ty, &history.operands);
        Node::watched(ty, symbols, scope, history, watchers)
    }

    pub(super) fn watched(
        ty: Type,
        symbols: Symbols,
        scope: u64,
        history: History,
        watchers: Watchers,
    ) -> Arc<Node> {
        history.count_uses();
        Arc::new(Node {
            ty,
            symbols,
            scope,
            watchers,
            history: Mutex::new(history),
            uses: 0.into(),
            period: 0.into(),
            evaluator: 0.into(),
            has_failed: false.into(),
        })
    }

    pub fn leaf(recipe: Recipe, ty: Type) -> Arc<Node> {
        Node::new(ty, Symbols::default(), 0, History::leaf(recipe))
    }

    pub fn history(&self) -> History {
        self.history.lock().clone()
    }

    /// `look` may lock the histories of the operands, but no others.
    pub fn with_history<R>(&self, look: impl FnOnce(&History) -> R) -> R {
        look(&self.history.lock())
    }

    pub fn lock_history(&self) -> LockedHistory<'_> {
        LockedHistory(self.history.lock())
    }

    pub fn source(&self) -> Option<Arc<Source>> {
        if let Recipe::Source(source) = &self.history.lock().recipe { Some(source.clone()) } else { None }
    }

    /// The number, if the program wrote one here.
    pub fn literal(&self) -> Option<Scalar> {
        match self.history.lock().recipe {
            Recipe::Literal(value)
            | Recipe::Parameter(value)
            | Recipe::Operation(Operation::Const(value)) => Some(value),
            _ => None,
        }
    }

    pub fn set_history(&self, history: History) {
        self.keep_history();
        self.lock_history().replace(history);
    }

    /// The references to it that are not operands: the program's arrays, and the caller's own.
    pub fn handles(node: &Arc<Node>) -> usize {
        Arc::strong_count(node).saturating_sub(node.uses.load(Relaxed))
    }

    pub fn period(&self) -> u64 {
        self.period.load(Relaxed)
    }

    pub fn set_period(&self, period: u64) {
        self.period.store(period, Relaxed);
    }

    pub fn evaluator(&self) -> usize {
        self.evaluator.load(Relaxed)
    }

    pub fn set_evaluator(&self, address: usize) {
        self.evaluator.store(address, Relaxed);
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    pub fn note_failure(&self) {
        self.has_failed.store(true, Relaxed);
    }

    pub fn depends_on(node: &Arc<Node>, other: &Arc<Node>) -> bool {
        let (mut seen, mut pending) = (FxHashSet::default(), vec![node.clone()]);
        while let Some(node) = pending.pop() {
            if Arc::ptr_eq(&node, other) {
                return true;
            }
            if seen.insert(Arc::as_ptr(&node)) {
                node.with_history(|history| pending.extend(history.operands.iter().cloned()));
            }
        }
        false
    }
}

impl Recipe {
    pub fn operation(&self) -> Option<&Operation> {
        match self {
            Recipe::Operation(operation) => Some(operation),
            Recipe::Several(node) => Some(&node.operation),
            _ => None,
        }
    }
}

impl History {
    pub fn leaf(recipe: Recipe) -> History {
        let (operands, requirements, weight) = Default::default();
        History { recipe, operands, requirements, weight, origin: None, is_prepared: false, kept_by: None }
    }

    fn count_uses(&self) {
        self.operands.iter().for_each(|operand| _ = operand.uses.fetch_add(1, Relaxed));
    }

    fn take_operands(&mut self) -> SmallVec<[Arc<Node>; 3]> {
        self.operands.iter().for_each(|operand| _ = operand.uses.fetch_sub(1, Relaxed));
        std::mem::take(&mut self.operands)
    }
}

/// A long chain would overflow the stack if each node dropped the next.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = self.history.get_mut().take_operands();
        self.symbols.release(&mut orphans);
        while let Some(operand) = orphans.pop() {
            if let Some(mut last_holder) = Arc::into_inner(operand) {
                orphans.append(&mut last_holder.history.get_mut().take_operands());
                last_holder.symbols.release(&mut orphans);
            }
        }
    }
}
