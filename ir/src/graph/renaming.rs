//! Follows values from one graph to another that is built from it.

use super::{Graph, Operands, Value};

/// What stands for each value of an old graph, whose nodes are visited in order.
#[derive(Default)]
pub struct Renaming {
    /// Where each node's results start in `results`.
    starts: Vec<u32>,
    results: Vec<Value>,
}

impl Renaming {
    /// Notes what stands for the results of the next node.
    pub fn push(&mut self, results: impl IntoIterator<Item = Value>) {
        self.starts.push(self.results.len() as u32);
        self.results.extend(results);
    }

    /// The new name of a value that has been visited.
    pub fn get(&self, old: Value) -> Value {
        self.results[(self.starts[old.index()] + old.output) as usize]
    }

    /// The new names of a node's operands.
    pub fn operands(&self, old: &Graph, node: Value) -> Operands {
        old.operands(node).iter().map(|&operand| self.get(operand)).collect()
    }

    /// Gives the new graph the old one's outputs and checks.
    pub fn copy_roots(&self, old: &Graph, new: &mut Graph) {
        new.outputs = old.outputs.iter().map(|&output| self.get(output)).collect();
        new.checks = old.checks.clone();
        new.checks.iter_mut().for_each(|check| check.holds = self.get(check.holds));
    }
}
