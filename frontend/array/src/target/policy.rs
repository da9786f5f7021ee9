//! Decides when lazy arrays are computed and stored, besides those that the program reads.
//!
//! It sees the arrays that a thread has [tracked](Target::track) and still holds. Three rules keep their cost in step
//! with the program's:
//!
//! - A history that grows deep, or keeps many large arrays alive, is cut: it is stored, with whatever else is held.
//! - Work that is built upon again after an evaluation is stored with the next one, and not computed each time.
//! - Small results that keep many larger arrays alive, which the program has let go of, are computed.
//!
//! None stores an array that is far larger than what it was made from and cheap to make again, nor a huge one such as
//! all the pairs of many points.
//!
//! A loop should be cut at the same point of its body each time, so that it gives one graph. A point is known by a hash of
//! the last few operations, and the cut goes where that is least, as in content-defined chunking.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use fusewire_ir::Op;
use fusewire_ir::graph::Operation;
use fusewire_runtime::{ErrorKind, Evaluator, Result};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::Target;
use crate::arrays::nodes;
use crate::lazy::{History, Node, Recipe, Weight, known_elements};
use crate::{Array, Arrays, DynArray, Kind};

/// A cut is made at a good point from this depth or this many large inputs, and anywhere from twice that.
const DEPTH: usize = 64;
const LARGE_INPUTS: usize = 8;

const ALWAYS_STORED_ELEMENTS: u64 = 1 << 22;

/// An array whose elements take this many additions is stored whatever it was made from, up to this size.
pub(super) const DEAR_WORK: u32 = 16;
const MAX_DEAR_BYTES: u64 = 1 << 30;

/// Each operation shifts the hash of a point by this much, so it forgets all but the last 16.
const BITS_PER_OPERATION: u32 = 4;

const LOOKS_PER_INPUT: usize = 256;
const MIN_LISTED: usize = 1024;

struct Tracked {
    node: Weak<Node>,
    evaluator: Weak<dyn Evaluator>,
}

/// What a thread has tracked.
#[derive(Default)]
struct Ledger {
    /// Some may have been dropped or stored since.
    tracked: Vec<Tracked>,
    room: usize,
    /// The inputs of what was tracked since small results were last computed, by their addresses.
    inputs: FxHashMap<usize, Weak<Node>>,
    /// How many arrays were left lazy then. Looking through them again must wait for a number of inputs in proportion.
    left_lazy: usize,
    period: Period,
}

/// The work between two evaluations.
struct Period {
    number: u64,
    point: u64,
    least_point: u64,
}

impl Default for Period {
    fn default() -> Period {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Period { number: NEXT.fetch_add(1, Relaxed), point: 0, least_point: u64::MAX }
    }
}

thread_local! {
    static LEDGER: RefCell<Ledger> = RefCell::default();
}

enum Due {
    Nothing,
    Cut,
    SmallResults,
}

fn elements(node: &Node) -> u64 {
    known_elements(&node.ty).unwrap_or(u64::MAX)
}

fn is_within(node: &Node, scale: u64) -> bool {
    elements(node) <= scale.saturating_mul(2).clamp(ALWAYS_STORED_ELEMENTS, u64::MAX - 1)
}

fn is_in_proportion(node: &Node) -> bool {
    let largest_input = node.with_history(|history| history.weight.largest_input);
    // What is made from no array at all has the size that the program asked for.
    is_within(node, if largest_input > 1 { largest_input } else { elements(node) })
}

pub(super) fn is_worth_storing(node: &Node) -> bool {
    // A reproducible sum must still see its marks.
    if node.with_history(|history| {
        matches!(history.recipe.operation(), Some(Operation::Map(Op::Term | Op::Kept)))
    }) {
        return false;
    }
    let is_modest = elements(node) <= MAX_DEAR_BYTES / node.ty.dtype.bytes() as u64;
    is_in_proportion(node) || (is_modest && node.with_history(|history| history.weight.work) >= DEAR_WORK)
}

/// Whether it keeps a much larger array alive, which the program has let go of.
pub(super) fn holds_dropped_input(node: &Node) -> bool {
    let inputs = node.with_history(|history| history.weight.inputs.clone());
    let mut inputs = inputs.iter().filter_map(|input| input.node.upgrade());
    inputs.any(|input| Node::handles(&input) == 1 && elements(node) <= elements(&input) / 2)
}

impl Ledger {
    fn note(&mut self, node: &Arc<Node>, target: &Target) -> Due {
        if self.tracked.len() >= self.room {
            self.tracked.retain(|tracked| tracked.node.upgrade().is_some_and(|node| is_lazy_and_held(&node)));
            self.room = MIN_LISTED + 2 * self.tracked.len();
        }
        self.tracked
            .push(Tracked { node: Arc::downgrade(node), evaluator: Arc::downgrade(&target.evaluator) });
        node.set_period(self.period.number);
        let (depth, inputs) = node.with_history(|history| {
            let Weight { depth, inputs, .. } = &history.weight;
            self.inputs.extend(inputs.iter().map(|input| (input.node.as_ptr().addr(), input.node.clone())));
            self.period.advance(&history.recipe, node);
            (*depth as usize, inputs.iter().filter(|input| input.is_large).count())
        });
        // In halves of the limits.
        let fullness = (2 * depth / DEPTH).max(2 * inputs / (LARGE_INPUTS + 1));
        if fullness > 0 && (fullness >= 8 || is_worth_storing(node)) {
            let Period { point, least_point, .. } = &mut self.period;
            if fullness >= 4 || (fullness >= 2 && point <= least_point) {
                return Due::Cut;
            }
            *least_point = (*least_point).min(*point);
        }
        let most_inputs = 2 * LARGE_INPUTS + self.left_lazy / LOOKS_PER_INPUT;
        if self.inputs.len() > most_inputs {
            // If those that are gone counted, a loop's cuts would depend on what ran before it.
            self.inputs.retain(|_, input| input.strong_count() > 0);
        }
        if self.inputs.len() > most_inputs { Due::SmallResults } else { Due::Nothing }
    }

    /// The lazy arrays for a target that the program still holds, oldest first.
    fn held(&mut self, target: &Target) -> Vec<Arc<Node>> {
        let (mut held, mut seen) = (Vec::new(), FxHashSet::default());
        self.tracked.retain(|tracked| {
            let node = tracked.node.upgrade().filter(|_| seen.insert(tracked.node.as_ptr()));
            let Some(node) = node.filter(is_lazy_and_held) else { return false };
            if std::ptr::addr_eq(tracked.evaluator.as_ptr(), Arc::as_ptr(&target.evaluator)) {
                held.push(node);
            }
            true
        });
        held
    }
}

/// The caller's own reference does not count.
fn is_lazy_and_held(node: &Arc<Node>) -> bool {
    Node::handles(node) > 1 && node.source().is_none()
}

impl Period {
    fn advance(&mut self, recipe: &Recipe, node: &Node) {
        let mut hasher = FxHasher::default();
        (node.ty.dtype, node.ty.shape.len()).hash(&mut hasher);
        match recipe {
            Recipe::Operation(Operation::Map(op)) => op.hash(&mut hasher),
            Recipe::Operation(operation) => operation.kind().hash(&mut hasher),
            _ => {}
        }
        self.point = (self.point << BITS_PER_OPERATION).wrapping_add(hasher.finish());
    }
}

/// The lazy arrays in some histories that were tracked before the last evaluation, and may have been computed in it.
fn reused(wanted: &[Arc<Node>], period: u64) -> Vec<Arc<Node>> {
    let (mut found, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), wanted.to_vec());
    while let Some(node) = pending.pop() {
        if !seen.insert(Arc::as_ptr(&node)) {
            continue;
        }
        let operands = node.with_history(|history| history.operands.clone());
        if ![0, period].contains(&node.period()) && !operands.is_empty() {
            found.push(node);
        }
        pending.extend(operands);
    }
    found
}

impl Target {
    /// Lets this target decide when a new lazy array is computed, which may be now. A loop that tracks its arrays can
    /// run for ever without evaluating: its histories stay short, and it compiles only its first few pieces.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (target, mut x) = (Target::named("cpu")?, Array::from(vec![0.0f32; 1000]));
    /// for _ in 0..10_000 {
    ///     x = x * 0.5 + 1.0;
    ///     target.track(&x)?;
    /// }
    /// assert_eq!(x.to_vec()?[0], 2.0);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    pub fn track<T: Kind>(&self, array: &Array<T>) -> Result<()> {
        self.needs_work(array).map_or(Ok(()), |work| work())
    }

    /// As [`Target::track`], but it gives any work that is due, for a caller that must release a lock before it.
    #[doc(hidden)]
    pub fn needs_work<T: Kind>(&self, array: &Array<T>) -> Option<impl FnOnce() -> Result<()> + use<'_, T>> {
        let node = array.node().ok().filter(|node| node.scope == 0 && node.source().is_none())?;
        let due = LEDGER.with_borrow_mut(|ledger| ledger.note(node, self));
        let node = (!matches!(due, Due::Nothing)).then(|| node.clone())?;
        Some(move || if let Due::Cut = due { self.cut(node) } else { self.compute_small_results() })
    }

    /// As [`Target::force`], and it also stores the tracked arrays that would otherwise be computed again and again.
    pub fn compute(&self, arrays: impl Arrays) -> Result<()> {
        self.compute_with(nodes(&arrays)?, Vec::new())
    }

    /// As [`Target::compute`], with `extra` arrays unless one of those fails.
    pub(super) fn compute_with(&self, mut wanted: Vec<Arc<Node>>, extra: Vec<Arc<Node>>) -> Result<()> {
        wanted.retain(|node| node.source().is_none());
        if wanted.is_empty() {
            return if extra.is_empty() { Ok(()) } else { self.force_with(&[], extra) };
        }
        let period = LEDGER.with_borrow_mut(|ledger| std::mem::take(&mut ledger.period).number);
        let mut others = reused(&wanted, period);
        // A loop's state is built on its earlier state, which the program no longer holds. It is of its inputs' size.
        let follows_reused = |node: &Arc<Node>| {
            is_in_proportion(node) && !reused(std::slice::from_ref(node), period).is_empty()
        };
        let has_reused = !others.is_empty();
        others.retain(is_lazy_and_held);
        if has_reused {
            let held = LEDGER.with_borrow_mut(|ledger| ledger.held(self));
            others.extend(held.into_iter().filter(|node| node.period() == period && follows_reused(node)));
        }
        others.retain(|node| is_worth_storing(node));
        self.force_with(&wanted, [others, extra].concat())
    }

    fn cut(&self, deep: Arc<Node>) -> Result<()> {
        let scale = deep.with_history(|history| history.weight.largest_input).max(elements(&deep));
        let (period, mut others) =
            LEDGER.with_borrow_mut(|ledger| (std::mem::take(&mut ledger.period).number, ledger.held(self)));
        others.retain(|node| node.period() == period && is_within(node, scale));
        others.extend(reused(std::slice::from_ref(&deep), period).into_iter().filter(is_lazy_and_held));
        others.retain(|node| is_worth_storing(node));
        self.force_with(&[deep], others)
    }

    fn compute_small_results(&self) -> Result<()> {
        let held = LEDGER.with_borrow_mut(|ledger| ledger.held(self));
        let (due, rest): (Vec<_>, Vec<_>) = held.into_iter().partition(|node| holds_dropped_input(node));
        LEDGER.with_borrow_mut(|ledger| {
            ledger.inputs.clear();
            ledger.left_lazy = rest.len();
        });
        self.force_with(&[], due)
    }

    /// Computes the small tracked arrays that read a stored one, so that they let go of it.
    #[doc(hidden)]
    pub fn compute_readers<T: Kind>(&self, stored: &Array<T>) -> Result<()> {
        self.force_with(&[], self.small_readers(stored.node()?))
    }

    /// The tracked arrays that read a stored one and are much smaller than it.
    pub(super) fn small_readers(&self, stored: &Arc<Node>) -> Vec<Arc<Node>> {
        let mut held = LEDGER.with_borrow_mut(|ledger| ledger.held(self));
        held.retain(|node| elements(node) <= elements(stored) / 2 && Node::depends_on(node, stored));
        held
    }

    /// Computes some arrays, and those of the others that do not fail. One that does is never tried again.
    fn force_with(&self, wanted: &[Arc<Node>], mut others: Vec<Arc<Node>>) -> Result<()> {
        let force = |nodes: &[Arc<Node>]| {
            let distinct = nodes.iter().unique_by(|node| Arc::as_ptr(node));
            self.force(distinct.map(|node| DynArray::from_node(Ok(node.clone()))).collect_vec())
        };
        let is_failure = |outcome: &Result<()>| {
            outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::Interrupted)
        };
        others.retain(|node| !node.has_failed());
        let together = force(&[wanted, &others].concat());
        if others.is_empty() || !is_failure(&together) {
            return together;
        }
        force(wanted)?;
        for other in others {
            match force(std::slice::from_ref(&other)) {
                alone if is_failure(&alone) => other.note_failure(),
                alone => alone?,
            }
        }
        Ok(())
    }
}

impl<T: Kind> Array<T> {
    /// Whether it has a history that is yet to be computed.
    pub fn is_lazy(&self) -> bool {
        self.node().is_ok_and(|node| node.source().is_none())
    }

    /// Whether its history holds a check on the data, such as that of [`Edge::Error`](crate::Edge::Error).
    #[doc(hidden)]
    pub fn may_fail(&self) -> bool {
        self.node().is_ok_and(|node| node.with_history(|history| history.weight.may_fail))
    }

    /// The reductions in its history, which any evaluation of it stores on the way.
    #[doc(hidden)]
    pub fn lazy_totals(&self) -> Vec<DynArray> {
        let (mut totals, mut seen) = (Vec::new(), FxHashSet::default());
        let mut pending = Vec::from_iter(self.node().ok().cloned());
        while let Some(node) = pending.pop() {
            let History { recipe, operands, .. } = node.history();
            match recipe {
                Recipe::Operation(Operation::Reduce { .. }) => totals.push(Array::from_node(Ok(node))),
                _ => pending.extend(operands.into_iter().filter(|operand| seen.insert(Arc::as_ptr(operand)))),
            }
        }
        totals
    }

    /// Whether storing it is better than computing it each time that it is used.
    #[doc(hidden)]
    pub fn is_worth_storing(&self) -> bool {
        self.node().is_ok_and(|node| is_worth_storing(node))
    }
}
