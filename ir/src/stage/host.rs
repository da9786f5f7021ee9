//! Finds the scalars that depend on no array. The host computes them once, and passes them to kernels.

use crate::graph::{Graph, Operation, Value};
use crate::program::HostStep;

pub(super) struct HostScalars {
    pub steps: Vec<HostStep>,
    slots: Vec<Option<usize>>,
}

impl HostScalars {
    pub fn new(graph: &Graph) -> HostScalars {
        let mut host = HostScalars { steps: Vec::new(), slots: Vec::with_capacity(graph.len()) };
        for (value, node) in graph.nodes() {
            let step = match &node.operation {
                _ if !node.shape().is_empty() => None,
                Operation::Const(constant) => Some(HostStep::Const(*constant)),
                Operation::Parameter(slot) => Some(HostStep::Parameter(*slot, node.dtype())),
                Operation::Position(size) => Some(HostStep::Size(size.clone(), node.dtype())),
                Operation::Map(op) => {
                    let args: Option<_> =
                        graph.operands(value).iter().map(|&operand| host.slot(operand)).collect();
                    args.map(|args| HostStep::Apply(*op, args))
                }
                _ => None,
            };
            host.slots.push(step.is_some().then_some(host.steps.len()));
            host.steps.extend(step);
        }
        host
    }

    pub fn slot(&self, value: Value) -> Option<usize> {
        self.slots[value.index()]
    }
}
