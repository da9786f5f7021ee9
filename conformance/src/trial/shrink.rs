//! Makes a failing trial smaller, one change at a time, for as long as it still fails.

use fusewire::ir::graph::{Graph, Operation, Value};
use fusewire::{Device, Target};

use super::Trial;
use crate::oracle::expect_graph;

/// One way to make a trial smaller. It gives its attempt with some number, or `None` once they are used up.
type Reduction = fn(&Trial, &Device, usize) -> Option<Trial>;

const REDUCTIONS: [Reduction; 6] =
    [fewer_settings, fewer_outputs, earlier_output, smaller_size, cut, shorter_input];

impl Trial {
    /// Runs at most `attempts` others, and gives the mismatch of the last that failed.
    pub(crate) fn shrink(&mut self, target: &Target, mut attempts: usize) -> Option<String> {
        let mut mismatch = self.mismatch(target).ok()??;
        loop {
            let before = self.clone();
            for reduction in REDUCTIONS {
                let mut number = 0;
                while attempts > 0
                    && let Some(smaller) = reduction(self, target.device(), number)
                {
                    let is_new = smaller != *self;
                    attempts -= usize::from(is_new);
                    match is_new.then(|| smaller.mismatch(target)) {
                        Some(Ok(Some(found))) => (*self, mismatch) = (smaller, found),
                        _ => number += 1,
                    }
                }
            }
            if *self == before {
                return Some(mismatch);
            }
        }
    }

    /// The same with another graph, less all that its outputs do not need.
    fn with_graph(mut self, graph: &Graph) -> Trial {
        self.graph = graph.pruned();
        let has = |operation| self.graph.nodes().any(|(_, node)| node.operation == operation);
        self.inputs.retain(|&slot, _| has(Operation::Input(slot)));
        self.parameters.retain(|&slot, _| has(Operation::Parameter(slot)));
        self
    }

    fn computed(&self) -> impl DoubleEndedIterator<Item = Value> {
        self.graph.nodes().map(|(value, _)| value).filter(|&value| !self.graph.operands(value).is_empty())
    }

    fn with_outputs(&self, outputs: Vec<Value>) -> Trial {
        let mut graph = self.graph.clone();
        (graph.outputs, graph.checks) = (outputs, Vec::new());
        self.clone().with_graph(&graph)
    }
}

fn fewer_settings(trial: &Trial, _: &Device, number: usize) -> Option<Trial> {
    Some(match number {
        0 => Trial { twinned: false, ..trial.clone() },
        1 => Trial { passes_off: Vec::new(), ..trial.clone() },
        2 => trial.with_outputs(trial.graph.outputs.clone()),
        _ => return None,
    })
}

fn fewer_outputs(trial: &Trial, _: &Device, number: usize) -> Option<Trial> {
    let mut graph = trial.graph.clone();
    (number < graph.outputs.len()).then(|| {
        graph.outputs.remove(number);
        trial.clone().with_graph(&graph)
    })
}

fn earlier_output(trial: &Trial, _: &Device, number: usize) -> Option<Trial> {
    trial.computed().nth(number).map(|value| trial.with_outputs(vec![value]))
}

fn smaller_size(trial: &Trial, _: &Device, number: usize) -> Option<Trial> {
    let mut smaller = trial.clone();
    let size = smaller.sizes.get_mut(number / 3)?;
    *size = [1, size.div_ceil(2), *size - *size / 8][number % 3].min(*size);
    Some(smaller)
}

/// Puts an input, with the oracle's values, in the place of a node.
fn cut(trial: &Trial, device: &Device, number: usize) -> Option<Trial> {
    let value = trial.computed().nth_back(number)?;
    let alone = trial.with_outputs(vec![value]);
    let expected = alone.arguments().and_then(|arguments| expect_graph(device, &alone.graph, &arguments));
    let mut smaller = trial.clone();
    if let (Some(mut outputs), [ty]) =
        (expected.ok().and_then(|e| e.outputs), &trial.graph.node(value).types[..])
    {
        let (slot, mut visited) = ((0..).find(|slot| !trial.inputs.contains_key(slot))?, 0..);
        smaller.inputs.insert(slot, outputs.remove(0).1.iter().map(|element| element.any_value()).collect());
        smaller = smaller.with_graph(&trial.graph.rebuild(|graph, _, _| {
            (visited.next() == Some(value.node)).then(|| graph.add(Operation::Input(slot), &[], ty.clone()))
        }));
    }
    Some(smaller)
}

fn shorter_input(trial: &Trial, _: &Device, number: usize) -> Option<Trial> {
    let mut smaller = trial.clone();
    let elements = smaller.inputs.values_mut().nth(number / 4)?;
    let (len, half) = (elements.len(), elements.len() / 2);
    let kept = [0..1, 0..7, 0..len - half, half..len].map(|range| range.start..range.end.min(len));
    *elements = elements[kept[number % 4].clone()].to_vec();
    Some(smaller)
}
