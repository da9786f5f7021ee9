//! Keeps a list of the lazy reductions of large arrays, each of which keeps its array alive until it is computed.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use super::Node;

/// The list is looked through when it has grown by this many, and by a part of its length.
const BATCH: usize = 16;
const PARTS: usize = 16;

#[derive(Default)]
struct List {
    nodes: Vec<Weak<Node>>,
    /// Its length after it was last looked through.
    seen: usize,
    /// Its length after it was last rid of what is gone.
    pruned: usize,
}

thread_local! {
    static LIST: RefCell<List> = RefCell::default();
}

impl List {
    fn prune(&mut self) {
        self.nodes.retain(|node| node.upgrade().is_some_and(|node| node.source().is_none()));
        self.pruned = self.nodes.len();
        self.seen = self.seen.min(self.pruned);
    }
}

pub(super) fn note(reduction: &Arc<Node>) {
    LIST.with_borrow_mut(|list| {
        if list.nodes.len() >= 2 * list.pruned + 4 * BATCH {
            list.prune();
        }
        list.nodes.push(Arc::downgrade(reduction));
    });
}

/// This thread's lazy reductions, if there are enough new ones to be worth a look.
pub(crate) fn summaries_to_review() -> Vec<Arc<Node>> {
    LIST.with_borrow_mut(|list| {
        if list.nodes.len() < list.seen + BATCH + list.seen / PARTS {
            return Vec::new();
        }
        list.prune();
        list.seen = list.nodes.len();
        list.nodes.iter().filter_map(Weak::upgrade).collect()
    })
}
