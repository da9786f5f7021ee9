//! Writes the scalar body of each stored node. Views dissolve into the indices of reads.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::host::HostScalars;
use super::place::{Domain, Plan, Reader, own_cost, read_whole};
use super::{Array, ArrayId, Group, Placement, Sink, Stage, Stages, Step, StepId};
use crate::graph::{Graph, Operation, Value};
use crate::index::{Assumptions, Expr, Var};

/// A value of the graph at a position.
type Element = (Value, Vec<Expr>);

pub(super) fn build(graph: &Graph, host: HostScalars, plan: Plan, assumptions: &Assumptions) -> Stages {
    let reader = Reader { graph, assumptions };
    let mut stages = Stages::default();
    let mut arrays: FxHashMap<Value, ArrayId> = FxHashMap::default();
    for (value, node) in graph.nodes() {
        let placement = match node.operation {
            Operation::Input(slot) => Placement::Input(slot),
            _ if plan.stored[value.index()] => Placement::Memory,
            _ => continue,
        };
        let first = stages.arrays.len();
        stages.arrays.extend(node.types.iter().map(|ty| Array {
            ty: ty.clone(),
            placement,
            node: value.node,
        }));
        if placement == Placement::Memory && !reader.is_empty(node.shape()) {
            let stage = Writer::new(&reader, &host, &arrays).stage(value, first);
            stages.groups.push(Group { stages: vec![stage], epilogue: Vec::new() });
        }
        arrays.extend((0..node.types.len()).map(|output| (value.sibling(output), first + output)));
    }
    let mut roots = plan.roots.iter().map(|root| arrays[root]);
    stages.outputs = roots.by_ref().take(graph.outputs.len()).collect();
    stages.checks = roots.zip(graph.checks.iter().map(|check| check.message.clone())).collect();
    Stages { host: host.steps, refusals: plan.refusals, ..stages }
}

/// What a loop's body sees of an operand.
#[derive(Clone, Copy)]
enum Captured {
    Element(StepId),
    Whole(ArrayId),
}

impl Captured {
    fn element(self) -> StepId {
        match self {
            Captured::Element(step) => step,
            Captured::Whole(_) => unreachable!("a verified body only gathers from a whole array"),
        }
    }
}

struct Writer<'a> {
    reader: &'a Reader<'a>,
    host: &'a HostScalars,
    arrays: &'a FxHashMap<Value, ArrayId>,
    domain: Vec<Expr>,
    steps: Vec<Step>,
    cost: u32,
    written: FxHashMap<Element, StepId>,
    indices: FxHashMap<Element, Vec<Expr>>,
}

impl<'a> Writer<'a> {
    fn new(reader: &'a Reader, host: &'a HostScalars, arrays: &'a FxHashMap<Value, ArrayId>) -> Writer<'a> {
        let (written, indices) = Default::default();
        Writer { reader, host, arrays, domain: Vec::new(), steps: Vec::new(), cost: 0, written, indices }
    }

    fn push(&mut self, step: Step) -> StepId {
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn enter(&mut self, shape: &[Expr]) -> Vec<Expr> {
        let Domain { extents, position } = Domain::of(shape);
        self.domain = extents;
        position
    }

    fn stage(mut self, root: Value, first_array: ArrayId) -> Stage {
        let graph = self.reader.graph;
        let node = graph.node(root);
        let mut sink = Sink::Store;
        let results = if let Operation::Reduce { op, axes } = &node.operation {
            let source = graph.operands(root)[0];
            let shape = &graph.type_of(source).shape;
            let identity = self.push(Step::Const(op.identity(node.dtype()).expect("verified")));
            let reduced = (0..shape.len())
                .filter(|&axis| shape[axis] != 1)
                .map(|axis| axes.contains(&axis))
                .collect_vec();
            if self.reader.is_empty(shape) {
                self.enter(node.shape());
                vec![identity]
            } else {
                let at = self.enter(shape);
                let element = self.write((source, at));
                if reduced.contains(&true) {
                    sink = Sink::Reduce(*op, reduced);
                    vec![element]
                } else {
                    vec![self.push(Step::Apply(*op, [identity, element][..].into()))]
                }
            }
        } else {
            let at = self.enter(node.shape());
            (0..node.types.len()).map(|output| self.write((root.sibling(output), at.clone()))).collect()
        };
        let results = results.into_iter().zip(first_array..).collect();
        Stage { domain: self.domain, steps: self.steps, sink, results, cost: self.cost + 1 }
    }

    /// Writes an element after all that it needs. The stack is explicit, since a stage may be deep.
    fn write(&mut self, wanted: Element) -> StepId {
        let mut pending = vec![wanted.clone()];
        while let Some(element) = pending.last().cloned() {
            if !self.written.contains_key(&element) {
                match self.try_write(&element) {
                    Ok(step) => self.written.insert(element, step),
                    Err(missing) => {
                        pending.extend(missing.into_iter().rev());
                        continue;
                    }
                };
            }
            pending.pop();
        }
        self.written[&wanted]
    }

    fn require(&self, elements: impl IntoIterator<Item = Element>) -> Result<Vec<StepId>, Vec<Element>> {
        let (found, missing): (Vec<_>, Vec<_>) = elements
            .into_iter()
            .map(|element| self.written.get(&element).copied().ok_or(element))
            .partition_result();
        if missing.is_empty() { Ok(found) } else { Err(missing) }
    }

    /// Writes an element, or lists what must be written first.
    fn try_write(&mut self, element: &Element) -> Result<StepId, Vec<Element>> {
        let (reader, graph, (value, at)) = (self.reader, self.reader.graph, element);
        let (node, operands) = (graph.node(*value), graph.operands(*value));
        let step = match (&node.operation, self.host.slot(*value), self.arrays.get(value)) {
            (Operation::Const(constant), ..) => return Ok(self.push(Step::Const(*constant))),
            (_, Some(slot), _) => return Ok(self.push(Step::Host(slot, node.dtype()))),
            (Operation::Position(expr), ..) => self
                .push(Step::Position(reader.assumptions.simplify(&expr.at(at), &self.domain), node.dtype())),
            (_, _, Some(&array)) => {
                self.cost += 1;
                return Ok(self.push(Step::Read(array, at.clone())));
            }
            (Operation::Map(op), ..) => {
                let args = self.require(operands.iter().map(|&operand| reader.element(operand, at)))?;
                self.push(Step::Apply(*op, args.into()))
            }
            (Operation::View(indices), ..) => {
                return Ok(self.require([(operands[0], reader.view(indices, at, &self.domain))])?[0]);
            }
            (Operation::Gather(_), ..) => {
                let indices = self.gather_indices(element)?;
                self.require([(operands[0], indices)])?[0]
            }
            (Operation::While(body), ..) => {
                let whole = read_whole(body, operands.len());
                let elements = operands.iter().zip(&whole).filter(|(_, whole)| !**whole);
                let mut elements =
                    self.require(elements.map(|(&operand, _)| reader.element(operand, at)))?.into_iter();
                let captured = operands.iter().zip(whole).map(|(operand, whole)| match whole {
                    true => Captured::Whole(self.arrays[operand]),
                    false => Captured::Element(elements.next().expect("one for each")),
                });
                let finals = self.write_loop(body, captured.collect());
                for (output, state) in finals.iter().enumerate() {
                    self.written.insert((value.sibling(output), at.clone()), state.element());
                }
                finals[value.output as usize].element()
            }
            (other, ..) => unreachable!("{other} is always stored"),
        };
        self.cost += own_cost(node);
        Ok(step)
    }

    fn gather_indices(&mut self, element: &Element) -> Result<Vec<Expr>, Vec<Element>> {
        if let Some(indices) = self.indices.get(element) {
            return Ok(indices.clone());
        }
        let (reader, graph, (value, at)) = (self.reader, self.reader.graph, element);
        let Operation::Gather(edge) = graph.node(*value).operation else { unreachable!("not a gather") };
        let operands = graph.operands(*value);
        let known = reader.gather(*value, at, &self.domain);
        let unknown = operands[1..].iter().zip(&known).filter(|(_, known)| known.is_none());
        let mut computed =
            self.require(unknown.map(|(&operand, _)| reader.element(operand, at)))?.into_iter();
        let indices = known.into_iter().zip(&graph.type_of(operands[0]).shape).map(|(known, extent)| {
            known.unwrap_or_else(|| {
                self.index(Step::Index(computed.next().expect("one for each"), edge, extent.clone()))
            })
        });
        let indices = indices.collect_vec();
        self.indices.insert(element.clone(), indices.clone());
        Ok(indices)
    }

    fn index(&mut self, step: Step) -> Expr {
        Var::Value(self.push(step) as u32).into()
    }

    /// Writes a per-element loop, and gives its final state.
    fn write_loop(&mut self, body: &Graph, mut inputs: Vec<Captured>) -> Vec<Captured> {
        let states = body.outputs.len() - 1;
        let initial = inputs[1..=states].iter().map(|input| input.element()).collect();
        inputs[0] = Captured::Element(self.push(Step::Enter { bound: inputs[0].element(), initial }));
        for state in 0..states {
            inputs[state + 1] = Captured::Element(self.push(Step::State(state)));
        }
        let mut values: Vec<Vec<Captured>> = vec![Vec::new(); body.len()];
        let mut write_outputs = |writer: &mut Self, outputs: &[Value]| {
            let needed = body.needed_by(outputs.iter().copied());
            for (value, _) in body.nodes().filter(|(value, _)| needed[value.index()]) {
                if values[value.index()].is_empty() {
                    let operands = body
                        .operands(value)
                        .into_iter()
                        .map(|used| values[used.index()][used.output as usize]);
                    values[value.index()] = writer.write_scalar(body, value, operands.collect(), &inputs);
                }
            }
            outputs
                .iter()
                .map(|output| values[output.index()][output.output as usize].element())
                .collect_vec()
        };
        let condition = write_outputs(self, &body.outputs[..1])[0];
        self.push(Step::ExitUnless(condition));
        let next = write_outputs(self, &body.outputs[1..]);
        self.push(Step::Leave(next));
        (0..states).map(|state| Captured::Element(self.push(Step::Final(state)))).collect()
    }

    fn write_scalar(
        &mut self,
        body: &Graph,
        value: Value,
        operands: Vec<Captured>,
        inputs: &[Captured],
    ) -> Vec<Captured> {
        let node = body.node(value);
        let step = match (&node.operation, &operands[..]) {
            (Operation::Input(slot), _) => return vec![inputs[*slot as usize]],
            (Operation::While(inner), _) => return self.write_loop(inner, operands),
            (Operation::Const(constant), _) => Step::Const(*constant),
            (Operation::Position(size), _) => Step::Position(size.clone(), node.dtype()),
            (Operation::Map(op), _) => {
                Step::Apply(*op, operands.iter().map(|operand| operand.element()).collect())
            }
            (Operation::Gather(edge), [Captured::Whole(array), indices @ ..]) => {
                let indices = indices.iter().zip(&body.type_of(body.operands(value)[0]).shape);
                let indices = indices
                    .map(|(index, extent)| self.index(Step::Index(index.element(), *edge, extent.clone())));
                Step::Read(*array, indices.collect())
            }
            (other, _) => unreachable!("a verified body has no {other}"),
        };
        vec![Captured::Element(self.push(step))]
    }
}
