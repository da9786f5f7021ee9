//! Finds the reads that would keep an update from writing over its base.
//!
//! In `x[i] = x[i - 1] * 2`, the kernel that writes `x` must not read it too, and neither may a later one, or all of `x`
//! would have to be copied. So the smaller value that reads `x` is stored first.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{Graph, Value};
use crate::index::{Assumptions, Expr};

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
        Hazards { graph, assumptions, of, ends }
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
