//! Decides which nodes are stored in shares, and in which step each is computed. All ranks decide alike.
//!
//! Whatever is not stored, a rank computes itself over the windows that it needs. So a chain of stencils takes
//! one exchange of a wider halo, and a broadcast is never sent.

use std::collections::HashSet;

use fusewire_ir::graph::{Operation, Value};
use itertools::Itertools;

use super::axes::{Axes, Role};
use super::window::Part;
use super::{bytes_of, shape_of};

/// A chain of this many operations is stored for later steps, if it is no larger than the data that it comes from.
const DEAR: u32 = 8;

/// A chain of this many is stored whatever its size. A loop or a reduction counts as that long.
const VERY_DEAR: u32 = 256;

#[derive(Clone, Copy, Default)]
pub(super) struct Timing {
    /// The first step in which it can be computed.
    pub ready: usize,
    /// Whether that step stores it for later ones.
    pub stored: bool,
    /// Whether even its first users must wait for the next step.
    pub is_barrier: bool,
    /// Whether any rank needs any of it.
    is_wanted: bool,
}

pub(super) struct Steps {
    pub timings: Vec<Timing>,
    /// What cannot be split, in words.
    pub notes: Vec<String>,
    /// The bytes of the largest array that each rank computes all of.
    pub whole_bytes: u128,
}

impl Steps {
    /// The first step in which a value can be used.
    pub fn usable(&self, value: Value) -> usize {
        let Timing { ready, is_barrier, .. } = self.timings[value.index()];
        ready + usize::from(is_barrier)
    }
}

impl Axes<'_> {
    pub fn is_empty(&self, value: Value) -> bool {
        self.graph.node(value).types.iter().all(|ty| bytes_of(ty) == 0)
    }

    /// The axis that ranks divide when they store a node, and the shape that it is an axis of.
    pub fn divided(&self, value: Value) -> (Option<usize>, Vec<i64>) {
        match self.role(value) {
            Role::Partials(axis) => (Some(axis), shape_of(&self.graph, self.graph.operands(value)[0])),
            Role::OnFirstRank => (None, Vec::new()),
            _ => (self.natural(value).map(|natural| natural.axis), shape_of(&self.graph, value)),
        }
    }

    pub fn steps(&self) -> Steps {
        let mut steps =
            Steps { timings: vec![Timing::default(); self.graph.len()], notes: Vec::new(), whole_bytes: 0 };
        self.find_barriers(&mut steps);
        let mut chains: Vec<u32> = Vec::with_capacity(self.graph.len());
        let bases: HashSet<Value> =
            self.graph.nodes().filter_map(|(value, _)| self.overwritten(value)).collect();
        // The first step in which the next update may be made.
        let mut next_update = 0;
        for (value, node) in self.graph.nodes() {
            let operands = self.graph.operands(value);
            let ready = operands.iter().map(|&it| steps.usable(it)).max().unwrap_or(0);
            let timing = &mut steps.timings[value.index()];
            timing.ready = ready;
            if timing.is_barrier && self.overwritten(value).is_some() {
                // An evaluation can write over only one of its arguments.
                timing.ready = ready.max(next_update);
                next_update = timing.ready + 1;
            } else if timing.is_wanted && self.reads_little_of(value, &bases) {
                // If a later step computed it, the base would have to be copied.
                timing.stored = true;
                next_update = next_update.max(ready);
            }
            let own = match node.operation {
                _ if node.operation.body().is_some() || node.operation.combiner().is_some() => VERY_DEAR,
                Operation::Sort => VERY_DEAR,
                Operation::Map(_) | Operation::Gather(_) => 1,
                _ => 0,
            };
            let recomputed = operands.iter().filter(|operand| !steps.timings[operand.index()].is_barrier);
            chains.push(
                recomputed.map(|operand| chains[operand.index()]).max().unwrap_or(0).saturating_add(own),
            );
        }
        self.store_for_later(&mut steps, &chains);
        steps
    }

    fn reads_little_of(&self, reader: Value, bases: &HashSet<Value>) -> bool {
        let bytes = |value| bytes_of(self.graph.type_of(value));
        let is_little =
            |base: &Value| bases.contains(base) && (1..=bytes(*base) / 2).contains(&bytes(reader));
        self.graph.operands(reader).iter().any(is_little)
    }

    /// Goes from the results back, with the axes along which each node is wanted.
    fn find_barriers(&self, steps: &mut Steps) {
        let mut wanted: Vec<Vec<Option<usize>>> = vec![Vec::new(); self.graph.len()];
        let at_home = |value: Value| self.splitter.home(self.graph.type_of(value)).axis;
        self.graph.roots().for_each(|root| wanted[root.index()].push(at_home(root)));
        let live = self.graph.needed_by(self.graph.roots());
        for (value, node) in self.graph.nodes().rev() {
            let (role, operands) = (self.role(value), self.graph.operands(value));
            let mut axes = std::mem::take(&mut wanted[value.index()]).into_iter().unique().collect_vec();
            // A loop's checks count even where none of its elements do.
            let must_run = live[value.index()]
                && node.operation.body().is_some_and(|body| body.first_failure().is_some());
            if role == Role::Input || (!must_run && (axes.is_empty() || self.is_empty(value))) {
                continue;
            }
            let is_barrier =
                role != Role::Plain || must_run || axes.iter().any(|&axis| self.is_better_sent(value, axis));
            steps.timings[value.index()] =
                Timing { ready: 0, stored: is_barrier, is_barrier, is_wanted: true };
            if role == Role::Loop {
                operands.iter().for_each(|&operand| wanted[operand.index()].push(at_home(operand)));
                continue;
            }
            let (divided, shape) = self.divided(value);
            if is_barrier || divided.is_none() {
                axes = vec![divided];
            }
            let is_written = node.operation.combiner().is_some() || node.operation == Operation::Sort;
            let whole = match role {
                Role::Partials(_) => Some((super::unstacked(&node.types[0]), "makes a whole partial result")),
                Role::Plain if is_written && axes.contains(&None) => {
                    Some((node.types[0].clone(), "is computed whole"))
                }
                _ => None,
            };
            if let Some((ty, how)) = whole.filter(|(ty, _)| self.splitter.is_large(ty)) {
                steps.notes.push(format!("{} = {} {how} on each rank", self.origin(value), node.operation));
                steps.whole_bytes = steps.whole_bytes.max(bytes_of(&ty));
            }
            for axis in axes {
                for (&operand, read) in operands.iter().zip(self.reads(value, Part::probe(axis, &shape))) {
                    let Some(part) = read.part() else { continue };
                    wanted[operand.index()].push(part.axis());
                    // A node that is itself wanted whole only passes that on.
                    if part == Part::Whole && (axis.is_some() || divided.is_none()) {
                        steps.notes.extend(self.note_gather(value, operand));
                    }
                }
            }
        }
        steps.notes = std::mem::take(&mut steps.notes).into_iter().rev().unique().collect();
    }

    /// Whether a node that is wanted along this axis should be computed along its natural one, and then exchanged.
    fn is_better_sent(&self, value: Value, axis: Option<usize>) -> bool {
        let Some(natural) =
            self.natural(value).filter(|natural| axis != Some(natural.axis) || self.is_sent(value))
        else {
            return false;
        };
        let bytes = |value| bytes_of(self.graph.type_of(value));
        match self.graph.node(value).operation {
            _ if self.is_sent(value) || axis.is_some_and(|axis| !self.can_cut(value, axis)) => true,
            Operation::View(_) if 2 * bytes(value) > bytes(self.graph.operands(value)[0]) => false,
            _ => !self.is_large(value) || bytes(value) <= natural.source_bytes,
        }
    }

    fn note_gather(&self, value: Value, operand: Value) -> Option<String> {
        let on_first = self.role(value) == Role::OnFirstRank;
        let is_data = self.natural(operand).is_some_and(|natural| natural.source_bytes > 0);
        let (origin, source) = (self.origin(value), self.origin(operand));
        let axis = self.divided(value).0;
        let is_for_owner = axis.is_some_and(|axis| self.written(value, axis).is_some());
        (self.is_large(operand) && (is_data || on_first) && origin != source && !is_for_owner).then(|| {
            let (operation, ty) = (&self.graph.node(value).operation, self.graph.type_of(operand));
            let ranks = if on_first { "rank 0" } else { "every rank" };
            format!("{origin} = {operation} gathers all of {source}: {ty} on {ranks}")
        })
    }

    /// Stores what several steps would otherwise compute again at some cost.
    fn store_for_later(&self, steps: &mut Steps, chains: &[u32]) {
        let mut users: Vec<Vec<usize>> = vec![Vec::new(); self.graph.len()];
        self.graph.roots().for_each(|root| users[root.index()].push(steps.usable(root)));
        for (value, node) in self.graph.nodes().rev() {
            let mut computed = std::mem::take(&mut users[value.index()]).into_iter().unique().collect_vec();
            let timing = &mut steps.timings[value.index()];
            if self.is_empty(value) && !timing.stored {
                continue;
            }
            let source_bytes = self.natural(value).map_or(0, |natural| natural.source_bytes);
            let is_modest = !self.is_large(value) || bytes_of(&node.types[0]) <= 2 * source_bytes;
            let is_dear = chains[value.index()] >= if is_modest { DEAR } else { VERY_DEAR };
            timing.stored |= computed.len() > 1 && is_dear && !matches!(node.operation, Operation::View(_));
            if timing.stored {
                computed = vec![timing.ready];
            }
            self.graph.operands(value).iter().for_each(|operand| users[operand.index()].extend(&computed));
        }
    }
}
