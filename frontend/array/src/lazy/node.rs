use std::sync::Arc;

use fusewire_ir::Scalar;
use fusewire_ir::graph::{self, Operation, Type};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Requirement, Source, Symbols};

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
    /// The first operand; evaluation fails with this message unless all of the second is true.
    Checked(Arc<str>),
}

#[derive(Clone)]
pub(crate) struct History {
    pub recipe: Recipe,
    pub operands: SmallVec<[Arc<Node>; 3]>,
    pub requirements: Vec<Requirement>,
}

pub(crate) struct Node {
    pub ty: Type,
    pub symbols: Symbols,
    /// The innermost closure whose arguments it depends on, or 0. Inner closures have higher numbers.
    pub scope: u64,
    /// `force` replaces it.
    history: Mutex<History>,
}

impl Node {
    pub fn new(ty: Type, symbols: Symbols, scope: u64, history: History) -> Arc<Node> {
        Arc::new(Node { ty, symbols, scope, history: Mutex::new(history) })
    }

    pub fn leaf(recipe: Recipe, ty: Type) -> Arc<Node> {
        Node::new(ty, Symbols::default(), 0, History::leaf(recipe))
    }

    pub fn history(&self) -> History {
        self.history.lock().clone()
    }

    pub fn source(&self) -> Option<Arc<Source>> {
        if let Recipe::Source(source) = &self.history.lock().recipe { Some(source.clone()) } else { None }
    }

    pub fn replace_history(&self, source: Arc<Source>) {
        let old = std::mem::replace(&mut *self.history.lock(), History::leaf(Recipe::Source(source)));
        drop(old);
    }
}

impl History {
    pub fn leaf(recipe: Recipe) -> History {
        History { recipe, operands: SmallVec::new(), requirements: Vec::new() }
    }
}

/// A long chain would overflow the stack if each node dropped the next.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.history.get_mut().operands);
        self.symbols.release(&mut orphans);
        while let Some(operand) = orphans.pop() {
            if let Some(mut last_holder) = Arc::into_inner(operand) {
                orphans.append(&mut last_holder.history.get_mut().operands);
                last_holder.symbols.release(&mut orphans);
            }
        }
    }
}
