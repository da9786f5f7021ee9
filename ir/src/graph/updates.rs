//! What it takes for an update to find its base unused, and so to write over it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Graph, Operands, Operation, Value};
use crate::index::{Assumptions, keeps_offsets};

impl Graph {
    /// The value that this one only reshapes, or else itself. Both have the same elements in memory.
    pub(crate) fn without_reshapes(&self, mut value: Value, assumptions: &Assumptions) -> Value {
        while let Operation::View(indices) = &self.node(value).operation {
            let operand = self.operands(value)[0];
            let (own, source) = (self.type_of(value), self.type_of(operand));
            let in_order = keeps_offsets(indices, &own.shape, &source.shape);
            if !(in_order && assumptions.equal(&own.elements(), &source.elements())) {
                break;
            }
            value = operand;
        }
        value
    }

    /// The same graph, in which an update comes only when no other node can.
    pub(crate) fn with_updates_last(&self) -> Graph {
        let mut users: Vec<Vec<Value>> = vec![Vec::new(); self.len()];
        let mut missing = Vec::with_capacity(self.len());
        for (value, _) in self.nodes() {
            let operands = self.operands(value);
            operands.iter().for_each(|operand| users[operand.index()].push(value));
            missing.push(operands.len());
        }
        let turn = |value: Value| Reverse((self.node(value).operation.is_update(), value));
        let leaves = self.nodes().map(|(value, _)| value).filter(|value| missing[value.index()] == 0);
        let mut ready: BinaryHeap<_> = leaves.map(turn).collect();
        let (mut graph, mut numbers) = (Graph::default(), vec![0; self.len()]);
        let renamed = |numbers: &[u32], old: Value| Value { node: numbers[old.index()], ..old };
        while let Some(Reverse((_, value))) = ready.pop() {
            let operands: Operands = self.operands(value).iter().map(|&old| renamed(&numbers, old)).collect();
            graph.set_origin(self.origin(value));
            numbers[value.index()] = graph.add_node(self.node(value).clone(), &operands).node;
            for &user in &users[value.index()] {
                missing[user.index()] -= 1;
                ready.extend((missing[user.index()] == 0).then(|| turn(user)));
            }
        }
        graph.outputs = self.outputs.iter().map(|&old| renamed(&numbers, old)).collect();
        graph.checks = self.checks.clone();
        graph.checks.iter_mut().for_each(|check| check.holds = renamed(&numbers, check.holds));
        graph
    }
}
