//! Finds the reads that would keep an update from writing over its base.
//!
//! In `x[i] = x[i - 1] * 2`, the kernel that writes `x` must not read it too, and neither may a later one, or all of `x`
//! would have to be copied. So the smaller value that reads `x` is stored first. In `x[i] += 1` it need not be, since each
//! element is read just where it is written.

use itertools::izip;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::expand::known_start;
use crate::graph::{Graph, Operation, Value, broadcast_position};
use crate::index::{Assumptions, Expr, axes};

/// The first update of a base.
#[derive(Clone)]
struct Hazard {
    update: u32,
    elements: Expr,
}

pub(super) struct Hazards<'a> {
    graph: &'a Graph,
    assumptions: &'a Assumptions,
    /// For each element-wise node that comes before an update and reads its base, directly or through others.
    of: FxHashMap<Value, Hazard>,
    /// The stored nodes at which a hazard ends. They must stay stored.
    ends: FxHashSet<Value>,
}

impl<'a> Hazards<'a> {
    /// A node that is `stored` anyway reads its base in its own stage, so the hazard ends there.
    pub fn new(graph: &'a Graph, assumptions: &'a Assumptions, stored: &[bool]) -> Hazards<'a> {
        let (mut bases, mut of) = (FxHashMap::default(), FxHashMap::<Value, Hazard>::default());
        for (update, node) in graph.nodes().rev().filter(|(_, node)| node.operation.is_update()) {
            let base = graph.without_reshapes(graph.operands(update)[0], assumptions);
            bases.insert(base, Hazard { update: update.node, elements: node.types[0].elements() });
        }
        let mut ends = FxHashSet::default();
        for (value, node) in graph.nodes().filter(|(_, node)| node.is_elementwise()) {
            let operands = graph.operands(value);
            let read = operands.iter().filter_map(|operand| bases.get(operand).or(of.get(operand)));
            if let Some(hazard) = read.filter(|it| it.update > value.node).min_by_key(|it| it.update).cloned()
            {
                if stored[value.index()] {
                    ends.insert(value);
                    continue;
                }
                of.extend((0..node.types.len()).map(|output| (value.sibling(output), hazard.clone())));
            }
        }
        let mut hazards = Hazards { graph, assumptions, of, ends };
        for (update, _) in graph.nodes() {
            for harmless in hazards.reading_own_window(update).into_iter().flatten() {
                hazards.of.remove(&harmless);
            }
        }
        hazards
    }

    /// The nodes by which an update's values read its base, if nothing else uses them and they read only what it writes.
    fn reading_own_window(&self, update: Value) -> Option<Vec<Value>> {
        let graph = self.graph;
        let (Operation::Update { steps }, operands) = (&graph.node(update).operation, graph.operands(update))
        else {
            return None;
        };
        let (base, counts, starts) = (operands[0], &graph.type_of(operands[1]).shape, &operands[2..]);
        let here = broadcast_position(&axes(counts.len()), counts);
        let is_written = |at: &[Expr]| {
            izip!(at, starts, &here, steps).all(|(at, &start, index, &step)| {
                known_start(graph, start, self.assumptions)
                    .is_some_and(|start| *at == start + index * step as i64)
            })
        };
        let (mut pending, mut readers) = (vec![(operands[1], here.clone())], Vec::new());
        while let Some((value, at)) = pending.pop() {
            if value == base {
                is_written(&at).then_some(())?;
            }
            let Some(hazard) = self.of.get(&value).filter(|it| value != base && it.update <= update.node)
            else {
                continue;
            };
            (hazard.update == update.node && graph.use_count(value) == 1).then(|| readers.push(value))?;
            let (node, own) = (graph.node(value), graph.operands(value));
            match &node.operation {
                Operation::Map(_) => pending
                    .extend(own.iter().map(|&it| (it, broadcast_position(&at, &graph.type_of(it).shape)))),
                Operation::View(indices) => {
                    pending.push((own[0], indices.iter().map(|it| it.at(&at)).collect()))
                }
                Operation::Slice if own[0] == base && own[1..] == *starts && node.shape() == counts => {
                    (at == here && steps.iter().all(|&step| step == 1)).then_some(())?
                }
                _ => return None,
            }
        }
        Some(readers)
    }

    pub fn is_empty(&self) -> bool {
        self.of.is_empty()
    }

    /// Whether a node that these stages need must be stored, so that none of them reads a base too late.
    pub fn must_store(&self, value: Value, mut stages: impl Iterator<Item = u32>) -> bool {
        self.ends.contains(&value)
            || self.of.get(&value).is_some_and(|hazard| {
                let elements = self.graph.type_of(value).elements();
                stages.any(|stage| stage >= hazard.update)
                    && self.assumptions.at_most(elements + 1, &hazard.elements)
            })
    }
}
