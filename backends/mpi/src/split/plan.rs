//! One rank's plan: steps that each fetch some regions, evaluate a local graph, and run loops.

use std::collections::HashMap;
use std::ops::Range;

use fusewire_ir::graph::{Failure, Graph, Operation, Value};
use fusewire_ir::{Capabilities, Scalar};
use indexmap::IndexMap;
use itertools::Itertools;

use super::axes::{Axes, Role};
use super::local::{Local, StepBuilder};
use super::reach::Given;
use super::window::Part;
use super::{Layout, Splitter, shape_of};

/// The number of an array in a plan. It is the same on every rank.
pub(crate) type Slot = usize;

/// Elements of a split array that a rank wants in one buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Region {
    pub slot: Slot,
    /// Indices along the axis that is split.
    pub rows: Range<i64>,
    /// What is wanted of each row.
    pub across: Part,
}

/// Where an input of a local graph comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Own(Slot),
    /// The step's region with this number.
    Fetched(usize),
}

pub(crate) struct RankStep {
    pub regions: Vec<Region>,
    pub local: Local,
    /// Where the local graph's outputs go. A slot of which this rank has no share is not among them.
    pub results: Vec<Slot>,
    /// The local graph's first input, if it updates that.
    pub overwritten: Option<Slot>,
    pub loops: Vec<Loop>,
}

pub(crate) struct Loop {
    pub origin: Value,
    /// The bound, whether to start, the state, and what else the body uses.
    pub operands: Vec<Slot>,
    pub results: Vec<Slot>,
    /// Its outputs are the next state, and then whether to go on, unless that is always so.
    pub body: SplitPlan,
}

pub(crate) struct SplitPlan {
    /// For each slot, the value in the graph that it holds, and how.
    pub arrays: Vec<(Value, Layout)>,
    /// The number of each argument that is used, and its slot.
    pub inputs: Vec<(usize, Slot)>,
    pub steps: Vec<RankStep>,
    pub outputs: Vec<Slot>,
    pub checks: Vec<(Slot, Failure)>,
    pub notes: Vec<String>,
    /// The bytes of the largest array that each rank computes all of.
    pub whole_bytes: u128,
}

impl Region {
    pub fn shape(&self, layout: &Layout) -> Vec<i64> {
        let mut shape = self.across.shape(&layout.shape);
        shape[layout.axis.expect("only a split array is fetched")] = self.rows.end - self.rows.start;
        shape
    }

    pub fn bytes(&self, layout: &Layout) -> u128 {
        Layout { shape: self.shape(layout), ..*layout }.bytes()
    }
}

impl Splitter {
    /// Splits a verified graph whose sizes are numbers. The plan is valid only for the parameters that are given.
    pub fn split(
        self,
        capabilities: &Capabilities,
        graph: &Graph,
        parameters: &[Option<Scalar>],
    ) -> SplitPlan {
        self.plan(capabilities, graph, Given::Parameters(parameters))
    }

    fn plan(self, capabilities: &Capabilities, graph: &Graph, given: Given) -> SplitPlan {
        let axes = Axes::new(self, capabilities, graph, given);
        let (graph, steps) = (&axes.graph, axes.steps());
        // Each slot's value and layout, and the step that fills it.
        let mut slots: IndexMap<(Value, Layout), Option<usize>> = IndexMap::new();
        let (mut stored, mut inputs) = (HashMap::new(), IndexMap::new());
        let mut loops = Vec::new();
        let needed = graph.nodes().filter(|&(value, _)| {
            steps.timings[value.index()].stored || (axes.role(value) == Role::Input && !axes.is_empty(value))
        });
        for (first, node) in needed {
            let (role, ready) = (axes.role(first), steps.timings[first.index()].ready);
            for (output, ty) in node.types.iter().enumerate() {
                let value = first.sibling(output);
                let axis = axes.natural(value).map(|natural| natural.axis);
                let layout = Layout { dtype: ty.dtype, shape: shape_of(graph, value), axis };
                let step = (!matches!(role, Role::Input | Role::Loop)).then_some(ready);
                let mut new_slot = || slots.insert_full((value, layout.clone()), step).0;
                let slot = match node.operation {
                    Operation::Input(number) => *inputs.entry((number as usize, ty)).or_insert_with(new_slot),
                    _ => new_slot(),
                };
                stored.insert(value, slot);
            }
            loops.extend((role == Role::Loop).then_some((first, ready)));
        }

        let mut at_home = |value: Value| {
            let home = self.home(graph.type_of(value));
            match stored.get(&value) {
                Some(&slot) if slots.get_index(slot).is_some_and(|((_, layout), _)| *layout == home) => slot,
                _ => slots.insert_full((value, home), Some(steps.usable(value))).0,
            }
        };
        let outputs = graph.outputs.iter().map(|&output| at_home(output)).collect();
        let checks = graph.checks.iter().map(|check| (at_home(check.holds), check.failure.clone())).collect();
        let loops = loops.into_iter().map(|(value, step)| {
            let node = graph.node(value);
            let operands = graph.operands(value).iter().map(|&operand| at_home(operand)).collect();
            let results = (0..node.types.len()).map(|output| stored[&value.sibling(output)]).collect();
            let body = self.split_body(&axes, value);
            (step, Loop { origin: axes.origin(value), operands, results, body })
        });
        let mut loops = loops.into_group_map();

        let filled =
            slots.values().enumerate().filter_map(|(slot, step)| Some(((*step)?, slot))).into_group_map();
        let arrays = slots.into_keys().collect_vec();
        let numbers = filled.keys().chain(loops.keys()).copied().sorted().dedup().collect_vec();
        let built = numbers.into_iter().map(|number| {
            let builder = StepBuilder::new(&axes, &steps, (&arrays, &stored), number);
            let step = builder.build(filled.get(&number).map_or(&[], Vec::as_slice));
            RankStep { loops: loops.remove(&number).unwrap_or_default(), ..step }
        });
        let mut plan = SplitPlan {
            steps: built.collect(),
            arrays: arrays.into_iter().map(|(value, layout)| (axes.origin(value), layout)).collect(),
            inputs: inputs.into_iter().map(|((number, _), slot)| (number, slot)).collect(),
            outputs,
            checks,
            notes: steps.notes,
            whole_bytes: steps.whole_bytes,
        };
        // An index may reach every row though it is bounded, as a reshape's does after a transpose.
        if plan.notes.is_empty() {
            plan.notes = plan.whole_fetches(self);
        }
        plan
    }

    fn split_body(self, around: &Axes, repeat: Value) -> SplitPlan {
        let (node, operands) = (around.graph.node(repeat), around.graph.operands(repeat));
        let inputs = operands[2..].iter().enumerate();
        let invariants =
            inputs.map(|(slot, &value)| (slot >= node.types.len()).then_some(value)).collect_vec();
        let mut body = Graph::clone(node.operation.body().expect("a loop has a body"));
        let go_on = body.outputs.remove(0);
        if body.as_constant(go_on) != Some(true.into()) {
            body.outputs.push(go_on);
        }
        self.plan(around.capabilities, &body, Given::Invariants(&around.reach(), &invariants))
    }
}
