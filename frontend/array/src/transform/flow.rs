//! Finds the values that a derivative passes through: those that vary with the chosen inputs, and that the chosen
//! outputs vary with. The others get no rule, so they cost nothing and cannot bring in a NaN or an error.

use fusewire_ir::Op;
use fusewire_ir::graph::{Graph, Operation, Value};
use itertools::{Itertools, izip};

use super::code::{Code, Level, Table};
use super::cotangent::Limits;
use super::custom;
use super::idioms::{accumulation, known_start};

/// Whether a derivative passes through a value.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    #[default]
    Nothing,
    Plain,
    /// As `Masked`, but only by writes at computed places, as a loop's are. Those are taken not to hit one another.
    Overwritten,
    /// A `where` or an assignment drops some of its elements later. They may be NaN, and their cotangents are zero.
    Masked,
}

impl Need {
    pub fn when(is_wanted: bool) -> Need {
        if is_wanted { Need::Plain } else { Need::Nothing }
    }

    pub fn may_be_dropped(self) -> bool {
        self >= Need::Overwritten
    }

    pub fn is_some(self) -> bool {
        self != Need::Nothing
    }
}

/// A loop's body, and the place among its node's operands that its first input would have. For the state, an input and
/// the output of the same number are one variable.
pub(super) fn loop_body(operation: &Operation) -> Option<(Code, usize)> {
    match operation {
        Operation::Repeat(body) => Some((Code::new(body, Level::Trip), 1)),
        Operation::While(body) => Some((Code::new(body, Level::Scalars), 0)),
        _ => None,
    }
}

/// Marks the results of a node, given the marks of its operands, of which some are set.
type Marker = fn(&Graph, Value, &[bool]) -> Vec<bool>;

/// Marks the values that depend on marked inputs.
pub(super) fn spread(code: &Code, inputs: &[bool], results: Marker) -> Table<bool> {
    let mut marks = Table::new(&code.graph);
    for (first, node) in code.graph.nodes() {
        let operands = code.graph.operands(first).iter().map(|&operand| marks[operand]).collect_vec();
        match code.slot(node) {
            Some(slot) => marks[first] = inputs[slot],
            None if operands.contains(&true) => marks.set(first, results(&code.graph, first, &operands)),
            None => {}
        }
    }
    marks
}

/// Marks a loop's variables once any trip does. The first mark is then that of its condition.
pub(super) fn spread_over_trips(body: &Code, operands: &[bool], results: Marker) -> Vec<bool> {
    let mut inputs = operands.to_vec();
    inputs[0] = false;
    loop {
        let (marks, mut grew) = (spread(body, &inputs, results), false);
        for (input, &output) in izip!(&mut inputs, &body.graph.outputs).skip(1) {
            grew |= marks[output] && !std::mem::replace(input, true);
        }
        if !grew {
            inputs[0] = marks[body.graph.outputs[0]];
            return inputs;
        }
    }
}

/// An integer counts as varying if it holds the bits of a float that does, so that turning it back is not missed.
pub(super) fn varying_results(graph: &Graph, first: Value, operands: &[bool]) -> Vec<bool> {
    let node = graph.node(first);
    let count = node.types.len();
    let varies = match &node.operation {
        operation if let Some((body, first)) = loop_body(operation) => {
            return spread_over_trips(&body, &operands[first..], varying_results)[1..=count].to_vec();
        }
        Operation::Sort => return operands.to_vec(),
        Operation::Map(Op::Floor | Op::Ceil | Op::Trunc | Op::Round | Op::FloorDiv) => false,
        Operation::Map(Op::Eq | Op::Ne | Op::Lt | Op::Le) => false,
        Operation::Map(Op::Surrogate) => operands[1],
        Operation::Map(Op::Cast(to)) => {
            let from = graph.type_of(graph.operands(first)[0]).dtype;
            (from.is_inexact() && to.is_inexact()) || (from.is_integer() && to.is_integer())
        }
        Operation::Map(_) => true,
        Operation::View(_) | Operation::Slice | Operation::Gather(_) => operands[0],
        Operation::Update { .. } | Operation::Put => operands[0] || operands[1],
        _ => return node.types.iter().map(|ty| ty.dtype.is_inexact()).collect(),
    };
    vec![varies]
}

pub(super) struct Flow {
    pub values: Table<Need>,
    pub inputs: Vec<Need>,
    varying: Table<bool>,
}

impl Flow {
    pub fn new(code: &Code, varying: &[bool], outputs: &[Need]) -> Flow {
        let graph = &code.graph;
        let inputs = vec![Need::Nothing; varying.len()];
        let mut flow =
            Flow { values: Table::new(graph), inputs, varying: spread(code, varying, varying_results) };
        izip!(&graph.outputs, outputs).for_each(|(&output, &need)| flow.ask(graph, output, need));
        for (first, node) in graph.nodes().rev() {
            let need = flow.of_node(first);
            if let Some(slot) = code.slot(node) {
                flow.inputs[slot] = flow.inputs[slot].max(need);
            } else if need.is_some() {
                let operands = graph.operands(first);
                let needs = flow.of_operands(graph, first, &operands);
                izip!(operands, needs).for_each(|(operand, need)| flow.ask(graph, operand, need));
            }
        }
        flow
    }

    fn ask(&mut self, graph: &Graph, value: Value, need: Need) {
        if self.varying[value] && graph.type_of(value).dtype.is_inexact() {
            self.values[value] = self.values[value].max(need);
        }
    }

    pub fn of_node(&self, first: Value) -> Need {
        self.values.results(first).iter().copied().max().unwrap_or_default()
    }

    /// For each of a node's operands, whether the derivative of this node passes through it.
    pub fn passes_through(&self, graph: &Graph, first: Value) -> Vec<bool> {
        let operands = graph.operands(first);
        let needs = self.of_operands(graph, first, &operands);
        izip!(operands, needs)
            .map(|(operand, need)| need.is_some() && self.values[operand].is_some())
            .collect()
    }

    fn of_operands(&self, graph: &Graph, first: Value, operands: &[Value]) -> Vec<Need> {
        let (need, count) = (self.of_node(first), operands.len());
        match &graph.node(first).operation {
            Operation::Repeat(_) => [vec![Need::Nothing], self.of_loop(graph, first)].concat(),
            Operation::While(_) => self.of_loop(graph, first),
            Operation::Rule(rule) => {
                let residuals = custom::residuals(rule);
                [vec![need; count - residuals], vec![Need::Nothing; residuals]].concat()
            }
            Operation::Sort => self.values.results(first).to_vec(),
            Operation::Map(Op::Surrogate) => vec![Need::Nothing, need],
            Operation::Map(Op::Select) => {
                // Padding and joining choose between views, and drop none of their elements.
                let joins = |side: Value| {
                    matches!(graph.node(side).operation, Operation::View(_) | Operation::Map(Op::Select))
                        && Limits::of_select(graph, first).is_some()
                };
                operands.iter().map(|&side| if joins(side) { need } else { Need::Masked }).collect()
            }
            operation if operation.is_update() => {
                let is_fixed = operands[2..].iter().all(|&start| known_start(graph, start).is_some());
                let (base, values) = match accumulation(graph, first) {
                    Some(_) => (need, need),
                    None if is_fixed => (Need::Masked, need),
                    None => {
                        (need.max(Need::Overwritten), if need == Need::Masked { need } else { Need::Plain })
                    }
                };
                [vec![base], vec![values; count - 1]].concat()
            }
            _ => vec![need; count],
        }
    }

    /// The need of each input of a loop's body.
    pub fn of_loop(&self, graph: &Graph, first: Value) -> Vec<Need> {
        let (body, offset) = loop_body(&graph.node(first).operation).expect("it is a loop");
        let operands =
            graph.operands(first)[offset..].iter().map(|&operand| self.varying[operand]).collect_vec();
        let mut varying = spread_over_trips(&body, &operands, varying_results);
        varying[0] = false;
        let mut outputs = [&[Need::Nothing], self.values.results(first)].concat();
        loop {
            let mut inputs = Flow::new(&body, &varying, &outputs).inputs;
            izip!(&mut inputs, &outputs).for_each(|(input, &output)| *input = output.max(*input));
            if inputs[..outputs.len()] == outputs {
                return inputs;
            }
            outputs = inputs[..outputs.len()].to_vec();
        }
    }
}
