//! Updates a stored array in place, outside loops and functions.
//!
//! Whatever can fail is done first, while the program still has the old array. What is left is a write of stored values
//! that do not depend on the base. So even if that stops half way, doing it again gives the right array.

use std::sync::Arc;

use fusewire_ir::graph::{Combiner, Operation, Type};
use fusewire_ir::index::{self, Expr};
use fusewire_ir::{DType, Op};
use fusewire_runtime::{Result, interruptible};

use super::Target;
use crate::lazy::{Build, Fixed, History, Node, Recipe, Source, known_elements};
use crate::{Array, Kind};

/// A smaller array is copied about as quickly as a second evaluation starts.
const MIN_ELEMENTS: u64 = 1 << 15;

/// The base must have this many elements for each that changes. More changes are left lazy, to fuse.
const ELEMENTS_PER_CHANGE: u64 = 8;

const MAX_LAZY_UPDATES: usize = 7;

/// The node behind any reshapes and checks. The checks are appended as arrays that fail unless they hold.
fn unwrapped(node: &Arc<Node>, checks: &mut Vec<Arc<Node>>) -> Result<Arc<Node>> {
    let mut node = node.clone();
    loop {
        let History { recipe, operands, .. } = node.history();
        match recipe {
            Recipe::Checked(failure) => {
                let mut b = Build::new("assign");
                let all = Operation::Reduce {
                    combiner: Combiner::Op(Op::And),
                    axes: (0..operands[1].ty.shape.len()).collect(),
                };
                let holds = b.operation(all, &operands[1..], Type::scalar(DType::Bool))?;
                checks.push(b.node(
                    Recipe::Checked(failure),
                    &[holds.clone(), holds],
                    Type::scalar(DType::Bool),
                )?);
            }
            Recipe::Operation(Operation::View(indices))
                if is_reshape(&indices, &node.ty, &operands[0].ty) => {}
            _ => return Ok(node),
        }
        node = operands[0].clone();
    }
}

fn is_reshape(indices: &[Expr], own: &Type, source: &Type) -> bool {
    own.elements() == source.elements() && index::keeps_offsets(indices, &own.shape, &source.shape)
}

/// Whether it is a number or a size, perhaps broadcast, which costs nothing to leave lazy.
fn is_plain(node: &Node) -> bool {
    node.with_history(|history| match &history.operands[..] {
        [] => true,
        [only] => matches!(history.recipe, Recipe::Operation(Operation::View(_))) && only.literal().is_some(),
        _ => false,
    })
}

/// Whether nothing else refers to a node, nor to those that lead from it to stored elements in so many first operands.
fn is_private(node: &Arc<Node>, links: usize) -> bool {
    Arc::strong_count(node) == 1
        && node.with_history(|history| match (&history.recipe, links) {
            (Recipe::Source(source), _) => links == 0 && Source::is_sole_owner(source),
            (_, 0) => false,
            _ => is_private(&history.operands[0], links - 1),
        })
}

/// Whether a lazy array ends in as many updates as can fuse.
fn is_updated_often(node: &Arc<Node>) -> bool {
    let base = |node: &Arc<Node>| {
        let History { recipe, operands, .. } = unwrapped(node, &mut Vec::new()).ok()?.history();
        matches!(recipe, Recipe::Operation(operation) if operation.is_update()).then(|| operands[0].clone())
    };
    std::iter::successors(base(node), base).nth(MAX_LAZY_UPDATES - 1).is_some()
}

impl Target {
    /// Replaces an array by `updated`, which [`Array::update`], [`Array::scatter`] or the like made of it. A small
    /// change to a large array is made now, and in place if the program has no other handle to the old array.
    /// If that fails, `array` is as it was.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (target, mut rows) = (Target::named("cpu")?, Array::full([1000, 100], 0));
    /// for row in 0..1000 {
    ///     let updated = rows.update_at([row, 0], &[1, 1], &Array::full([1, 100], row));
    ///     target.assign(&mut rows, updated)?;
    /// }
    /// assert_eq!(rows.sum(..).to_scalar()?, 100 * 499_500);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    pub fn assign<T: Kind>(&self, array: &mut Array<T>, updated: Array<T>) -> Result<()> {
        let is_ready = self.prepare_update(&updated)?;
        if !is_ready && updated.may_fail() {
            self.compute(&updated)?;
        }
        *array = updated;
        if is_ready { self.force(&*array) } else { self.track(array) }
    }

    /// The first half of [`Target::assign`], for a caller that keeps its array behind a lock.
    ///
    /// If `updated` is a small change to a large array, this computes and checks all but the write, and gives true. The
    /// caller should then drop every handle to the old array, and [force](Target::force) `updated` by itself.
    #[doc(hidden)]
    pub fn prepare_update<T: Kind>(&self, updated: &Array<T>) -> Result<bool> {
        let (root, mut wanted) = (updated.node()?, Vec::new());
        let is_large = known_elements(&root.ty).is_some_and(|elements| elements >= MIN_ELEMENTS);
        if !is_large || root.scope != 0 || root.is_watched() {
            return Ok(false);
        }
        let update = unwrapped(root, &mut wanted)?;
        let History { recipe: Recipe::Operation(operation), mut operands, requirements, .. } =
            update.history()
        else {
            return Ok(false);
        };
        let changes = operands.get(1).and_then(|values| known_elements(&values.ty));
        let is_few =
            changes.is_some_and(|count| Some(count * ELEMENTS_PER_CHANGE) <= known_elements(&root.ty));
        if !(operation.is_update() && is_few && requirements.is_empty()) {
            return Ok(false);
        }
        let base = unwrapped(&operands[0], &mut wanted)?;
        // A base that is still lazy has all its elements to compute, and the update can fuse with that.
        if base.source().is_none() && !is_updated_often(&base) {
            return Ok(false);
        }
        wanted.extend(operands[1..].iter().filter(|operand| !is_plain(operand)).cloned());
        wanted.push(base.clone());
        let readers = self.small_readers(&base);
        self.compute_with(wanted, readers)?;

        let mut b = Build::new("assign");
        let reshaped = |b: &mut Build, source: &Arc<Node>, shape: &[Expr]| {
            let offset = index::flatten(&index::axes(shape.len()), shape);
            b.view(source, index::unflatten(&offset, &source.ty.shape), shape.to_vec())
        };
        operands[0] = reshaped(&mut b, &base, &update.ty.shape)?;
        let update = b.operation(operation, &operands, update.ty.clone())?;
        let history = reshaped(&mut b, &update, &root.ty.shape)?.history();
        root.set_history(History { is_prepared: true, ..history });
        Ok(true)
    }

    /// Does a prepared update over its base's elements, and tells whether nothing else could have seen them.
    pub(super) fn write_in_place(&self, root: &Arc<Node>) -> Result<bool> {
        // While this is held, no other thread can come to the base through the history.
        let history = root.lock_history();
        if !history.is_prepared {
            return Ok(false);
        }
        if !is_private(&history.operands[0], 2) {
            return Ok(false);
        }
        let (fixed, bindings) = Fixed::of_histories(&history.operands[..1], self)?;
        let (graph, arguments) = fixed.plain(&bindings, &self.evaluator)?;
        // The base is the first array that the history reaches. The question must not be asked under a lock.
        let write = || self.evaluator.evaluate_over(&graph, &arguments, &self.passes);
        let written = interruptible(|| false, write)?.remove(0);
        history.replace(History::leaf(Recipe::Source(Source::computed_by(&self.evaluator, written))));
        Ok(true)
    }
}
