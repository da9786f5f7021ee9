//! Applies the [policy](super::policy) to a program that tracks nothing, at the only moments that it can: evaluations.
//!
//! - Dear work that this target has done before, and that is now built upon, is stored with the evaluation. So a loop that
//!   reads something on each trip does not start from its first trip each time.
//! - Reductions are computed once they are all that keeps their large arrays alive.
//!
//! The program did not ask for these arrays to be here, so they go to any other target that needs them.

use std::sync::Arc;

use fusewire_runtime::{ErrorKind, Result};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Target;
use super::policy::{DEAR_WORK, holds_dropped_input, is_worth_storing};
use crate::lazy::{Fixed, History, Node, Recipe, Source, summaries_to_review};

/// Views cost no work, but a long chain of them costs time to compile.
const DEAR_DEPTH: u32 = 16;

fn is_dear(node: &Node) -> bool {
    node.with_history(|history| history.weight.work >= DEAR_WORK || history.weight.depth >= DEAR_DEPTH)
}

impl Target {
    pub(super) fn eval_and_store(&self, wanted: &[Arc<Node>]) -> Result<Vec<Arc<Node>>> {
        if !self.evaluator.takes_extra_work() {
            return self.eval_nodes(wanted);
        }
        let mut summaries = summaries_to_review();
        summaries
            .retain(|node| holds_dropped_input(node) && !wanted.iter().any(|own| Arc::ptr_eq(own, node)));
        // One at a time, since a loop's are all one graph.
        for summary in summaries.into_iter().filter(|summary| !summary.has_failed()) {
            if self.try_storing(&[], std::slice::from_ref(&summary))?.is_none() {
                summary.note_failure();
            }
        }
        let reused = self.held_after_reuse(wanted);
        let results = if reused.is_empty() { None } else { self.try_storing(wanted, &reused)? };
        results.map_or_else(|| self.eval_nodes(wanted), Ok)
    }

    /// Notes that this target computes some histories, and gives the arrays in them that should be stored.
    fn held_after_reuse(&self, wanted: &[Arc<Node>]) -> Vec<Arc<Node>> {
        let own_address = Arc::as_ptr(&self.evaluator).addr();
        if !wanted.iter().any(|node| is_dear(node) && node.evaluator() != own_address) {
            return Vec::new();
        }
        let (mut reused, mut new, mut seen, mut pending) =
            (Vec::new(), Vec::new(), FxHashSet::default(), wanted.to_vec());
        while let Some(node) = pending.pop() {
            if seen.insert(Arc::as_ptr(&node)) && node.with_history(|history| !history.operands.is_empty()) {
                let is_old = node.evaluator() == own_address;
                node.set_evaluator(own_address);
                if is_old && is_dear(&node) {
                    reused.push(node);
                } else {
                    node.with_history(|history| pending.extend(history.operands.iter().cloned()));
                    new.push(node);
                }
            }
        }
        // These lists have one handle to each.
        let is_held = |node: &Arc<Node>| Node::handles(node) > 1;
        // A loop has let go of its old state, and holds the new.
        if !reused.iter().all(is_held) {
            reused.extend(new);
        }
        reused.retain(|node| node.scope == 0 && is_held(node) && is_worth_storing(node));
        reused
    }

    /// Computes some arrays, and stores others with them. `None` if that fails, which may be the others' fault.
    fn try_storing(&self, wanted: &[Arc<Node>], others: &[Arc<Node>]) -> Result<Option<Vec<Arc<Node>>>> {
        let all = wanted.iter().chain(others).unique_by(|node| Arc::as_ptr(node)).cloned().collect_vec();
        let outcome = Fixed::of_histories(&all, self).and_then(|(fixed, bindings)| {
            Ok((self.run(&fixed, &bindings)?, bindings.arrays.iter().any(|source| source.device.is_some())))
        });
        let (results, has_home) = match outcome {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Ok(None),
            outcome => outcome?,
        };
        let result =
            |node| &results[all.iter().position(|other| Arc::ptr_eq(other, node)).expect("it is among all")];
        for node in others {
            let stored = result(node).source().expect("a result has no history");
            let stored = if has_home { stored } else { Source::on_host(stored.data.clone()) };
            node.set_history(History::leaf(Recipe::Source(stored)));
        }
        Ok(Some(wanted.iter().map(|node| result(node).clone()).collect()))
    }
}
