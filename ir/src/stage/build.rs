//! Writes the scalar body of each stored node. Views dissolve into the indices of reads.

use std::mem::take;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::code::{Captured, Steps};
use super::host::HostScalars;
use super::joins::Choice;
use super::place::Placing;
use super::reader::{Domain, Reader, needs_memory, split_operands};
use super::work::own_cost;
use super::{
    Array, ArrayId, Code, Combiner, Overwrite, Place, Placement, ScalarStep, Sink, Stage, Stages, Standalone,
    StepId, UserKernel, Verdict,
};
use crate::graph::{self, Graph, Node, Operation, Origin, Value};
use crate::index::{Atom, Expr, Var, flatten};
use crate::{DType, Op};

/// A value of the graph at a position.
type Element = (Value, Vec<Expr>);

/// Gives all but the chains, and the stages that are to go in those.
pub(super) fn build(reader: Reader, host: HostScalars, placing: Placing) -> (Stages, Vec<Stage>) {
    let graph = reader.graph;
    let (mut stages, mut each) = (Stages::default(), Vec::new());
    let mut arrays: FxHashMap<Value, ArrayId> = FxHashMap::default();
    // For each array, a result of each stage that has read it so far.
    let mut readers: FxHashMap<ArrayId, Vec<ArrayId>> = FxHashMap::default();
    for (value, node) in graph.nodes() {
        let placement = match node.operation {
            Operation::Input(slot) => Placement::Input(slot),
            Operation::Blank => Placement::Blank,
            _ if placing.stored[value.index()] => Placement::Memory,
            _ => continue,
        };
        let first = stages.arrays.len();
        stages.arrays.extend(node.types.iter().map(|ty| Array {
            ty: ty.clone(),
            placement,
            node: value.node,
        }));
        if placement == Placement::Memory && !node.types.iter().all(|ty| reader.is_empty(&ty.shape)) {
            let mut writer = Writer::new(&reader, &host, &arrays, &placing.choices);
            let mut stage = writer.stage(value, first);
            stages.origins.insert(first, writer.origins(value));
            let mut read = stage.reads().map(|(array, _)| array).unique().collect_vec();
            if let Sink::Update(overwrite) = &mut stage.sink {
                overwrite.after = readers.remove(&overwrite.base).unwrap_or_default();
                read.retain(|&array| array != overwrite.base);
            }
            read.into_iter().for_each(|array| readers.entry(array).or_default().push(first));
            each.push(stage);
        }
        arrays.extend((0..node.types.len()).map(|output| (value.sibling(output), first + output)));
    }
    let (outputs, checked) = placing.roots.split_at(graph.outputs.len());
    stages.outputs = outputs.iter().map(|output| arrays[output]).collect();
    let verdict =
        |holds: &Value| host.slot(*holds).map_or_else(|| Verdict::Array(arrays[holds]), Verdict::Host);
    stages.checks =
        checked.iter().map(verdict).zip(graph.checks.iter().map(|check| check.failure.clone())).collect();
    (Stages { host: host.steps, refusals: placing.refusals, ..stages }, each)
}

struct Writer<'a> {
    reader: &'a Reader<'a>,
    host: &'a HostScalars,
    arrays: &'a FxHashMap<Value, ArrayId>,
    choices: &'a [Choice],
    domain: Vec<Expr>,
    steps: Steps,
    cost: u32,
    written: FxHashMap<Element, StepId>,
    indices: FxHashMap<Element, Vec<Expr>>,
}

impl<'a> Writer<'a> {
    fn new(
        reader: &'a Reader,
        host: &'a HostScalars,
        arrays: &'a FxHashMap<Value, ArrayId>,
        choices: &'a [Choice],
    ) -> Writer<'a> {
        let (written, indices) = Default::default();
        Writer {
            reader,
            host,
            arrays,
            choices,
            domain: Vec::new(),
            steps: Steps::default(),
            cost: 0,
            written,
            indices,
        }
    }

    fn enter(&mut self, shape: &[Expr]) -> Vec<Expr> {
        let Domain { extents, position } = Domain::of(shape);
        self.domain = extents;
        position
    }

    /// The lines that a stage's root comes from, and whatever was written into it.
    fn origins(&self, root: Value) -> Vec<Origin> {
        let computed =
            self.written.keys().map(|&(value, _)| value).filter(|it| !self.arrays.contains_key(it));
        computed
            .chain([root])
            .sorted()
            .dedup()
            .filter_map(|value| self.reader.graph.origin(value))
            .dedup()
            .collect()
    }

    fn stage(&mut self, root: Value, first_array: ArrayId) -> Stage {
        let graph = self.reader.graph;
        let (node, operands) = (graph.node(root), graph.operands(root));
        let (sink, results) = if node.stands_alone() {
            (Sink::Standalone(self.standalone(node, &operands)), vec![0; node.types.len()])
        } else if let Some(combiner) = node.operation.combiner() {
            self.combine(node, combiner, &operands)
        } else if node.operation.is_update() {
            self.update(root, &operands)
        } else {
            let at = self.enter(node.shape());
            (
                Sink::Store,
                (0..node.types.len()).map(|output| self.write((root.sibling(output), at.clone()))).collect(),
            )
        };
        let results = results.into_iter().zip(first_array..).collect();
        Stage {
            domain: take(&mut self.domain),
            steps: take(&mut self.steps.0),
            sink,
            results,
            cost: self.cost + 1,
            stacks: self.choices[root.index()] == Choice::Stack,
        }
    }

    /// Reads an operand that is in memory, or that the host has.
    fn capture(&self, steps: &mut Steps, operand: Value, whole: bool) -> Captured {
        let graph = self.reader.graph;
        let step = match (graph.as_constant(operand), self.host.slot(operand)) {
            _ if whole => return Captured::Whole(self.arrays[&operand]),
            (Some(constant), _) => ScalarStep::Const(constant),
            (_, Some(slot)) => ScalarStep::Host(slot, graph.type_of(operand).dtype),
            _ => ScalarStep::Read(self.arrays[&operand], Vec::new()),
        };
        Captured::Element(steps.push(step))
    }

    /// Writes some outputs of scalar code, whose inputs are `own` operands from the schedule and then `captured`.
    fn code(&self, body: &Graph, outputs: &[Value], own: usize, captured: &[Value]) -> Code {
        let mut steps = Steps::default();
        let needed = body.needed_by(outputs.iter().copied());
        let mut inputs = vec![Captured::Unused; own + captured.len()];
        for (_, node) in body.nodes().filter(|(value, _)| needed[value.index()]) {
            if let Operation::Input(slot) = node.operation {
                inputs[slot as usize] = match (slot as usize).checked_sub(own) {
                    Some(position) => self.capture(&mut steps, captured[position], !node.shape().is_empty()),
                    None => Captured::Element(steps.push(ScalarStep::Operand(slot as usize, node.dtype()))),
                };
            }
        }
        let results = steps.write_outputs(body, outputs, &inputs, &mut vec![Vec::new(); body.len()]);
        Code { steps: steps.0, results }
    }

    fn standalone(&mut self, node: &Node, operands: &[Value]) -> Standalone {
        for (position, operand) in operands.iter().enumerate() {
            self.steps.push(match self.host.slot(*operand) {
                Some(slot) if !needs_memory(node, position) => {
                    ScalarStep::Host(slot, self.reader.graph.type_of(*operand).dtype)
                }
                _ => ScalarStep::Read(self.arrays[&self.reader.in_memory(node, *operand)], Vec::new()),
            });
        }
        match &node.operation {
            Operation::Repeat(body) => Standalone::Repeat(body.clone()),
            Operation::Kernel { extent, statements, body } => {
                let formula = |output| {
                    self.code(body, std::slice::from_ref(output), statements.registers.len(), operands)
                };
                let formulas = body.outputs.iter().map(formula).collect();
                Standalone::Kernel(UserKernel::new(extent.clone(), Arc::clone(statements), formulas))
            }
            Operation::Library(library) => Standalone::Library(library.clone()),
            Operation::Pack => Standalone::Pack,
            _ => Standalone::Sort,
        }
    }

    fn combiner(&self, node: &Node, combiner: &graph::Combiner, extra: &[Value]) -> Combiner {
        match combiner {
            graph::Combiner::Op(op) => Combiner::built_in(*op, node.dtype()),
            graph::Combiner::Products => Combiner::built_in(Op::Add, node.dtype()),
            graph::Combiner::Custom { body, commutes } => {
                let (identities, captured) = extra.split_at(node.types.len());
                let mut steps = Steps::default();
                let results = identities
                    .iter()
                    .map(|&identity| self.capture(&mut steps, identity, false).element())
                    .collect();
                let combine = self.code(body, &body.outputs, 2 * identities.len(), captured);
                Combiner {
                    op: None,
                    lone_op: combiner.lone_op(),
                    commutes: *commutes,
                    is_ordered: false,
                    identities: Code { steps: steps.0, results },
                    combine,
                }
            }
        }
    }

    /// Writes the elements that a reduction, a scan or a scatter combines.
    fn combine(
        &mut self,
        node: &Node,
        combiner: &graph::Combiner,
        operands: &[Value],
    ) -> (Sink, Vec<StepId>) {
        let [combined, extra, indices] = split_operands(node, operands);
        let multiplies = *combiner == graph::Combiner::Products;
        let is_ordered =
            multiplies || (self.reader.capabilities.reproducible && combiner.rounds(node.dtype()));
        let (combiner, reader) = (self.combiner(node, combiner, extra), self.reader);
        let shape = &reader.graph.type_of(combined[0]).shape;
        if reader.is_empty(shape) {
            self.enter(node.shape());
            self.steps = Steps(combiner.identities.steps);
            return (Sink::Store, combiner.identities.results);
        }
        let (at, combiner) = (self.enter(shape), if is_ordered { combiner.ordered() } else { combiner });
        let [mut elements, indices] = [combined, indices].map(|operands| {
            operands.iter().map(|&operand| self.write(reader.element(operand, &at))).collect_vec()
        });
        if multiplies {
            elements = vec![self.steps.push(ScalarStep::Apply(Op::Term, elements.into()))];
        }
        self.cost += own_cost(node, self.reader.capabilities);
        // Along axes of extent 1 there is nothing to combine.
        let marks = |axes: &[usize]| {
            let marks = (0..shape.len())
                .filter(|&axis| shape[axis] != 1)
                .map(|axis| axes.contains(&axis))
                .collect_vec();
            marks.contains(&true).then_some(marks)
        };
        let sink = match &node.operation {
            Operation::Reduce { axes, .. } => marks(axes).map(|marks| Sink::Reduce(combiner, marks)),
            Operation::Scan { axis, .. } => marks(&[*axis]).map(|marks| Sink::Scan(combiner, marks)),
            _ => Some(Sink::Scatter(combiner, indices)),
        };
        (sink.unwrap_or(Sink::Store), elements)
    }

    /// Writes the values of an update, which has some, and where they go.
    fn update(&mut self, update: Value, operands: &[Value]) -> (Sink, Vec<StepId>) {
        let (reader, graph) = (self.reader, self.reader.graph);
        let at = self.enter(&graph.type_of(operands[1]).shape);
        let written =
            operands[1..].iter().map(|&operand| self.write(reader.element(operand, &at))).collect_vec();
        let place = if graph.node(update).operation == Operation::Put {
            Place::Indices(written[1..].to_vec())
        } else {
            let element = self.indices_of(&(update, at)).expect("the starts have been written");
            let offset = flatten(&element, graph.node(update).shape());
            Place::Window(self.steps.push(ScalarStep::Position(offset, DType::I32)))
        };
        let base = self.arrays[&graph.without_reshapes(operands[0], reader.assumptions)];
        let reads_in_place =
            matches!(place, Place::Window(offset) if self.reads_only_at(operands[0], offset));
        (Sink::Update(Overwrite { base, place, reads_in_place, after: Vec::new() }), vec![written[0]])
    }

    /// Whether every read of an array so far is at the offset that a `Position` step has.
    fn reads_only_at(&self, array: Value, offset: StepId) -> bool {
        let (Reader { graph, assumptions, .. }, steps) = (*self.reader, &self.steps.0);
        let array = graph.without_reshapes(array, assumptions);
        // A slice and an update each bring the same start into range by a step of their own.
        let by_first_steps = |index: &Expr| {
            index.rewrite(&mut |atom| {
                let Atom::Var(Var::Value(step)) = atom else { return None };
                Some(
                    Var::Value(steps.iter().position(|other| *other == steps[*step as usize])? as u32).into(),
                )
            })
        };
        steps.iter().all(|step| match step {
            ScalarStep::Read(read, indices) if *read == self.arrays[&array] => {
                let apart = by_first_steps(
                    &(flatten(indices, &graph.type_of(array).shape) - &steps[offset].indices()[0]),
                );
                apart.is_size() && assumptions.equal(&apart, &0.into())
            }
            _ => true,
        })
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
            (Operation::Const(constant), ..) => return Ok(self.steps.push(ScalarStep::Const(*constant))),
            (_, Some(slot), _) => return Ok(self.steps.push(ScalarStep::Host(slot, node.dtype()))),
            (Operation::Position(expr), ..) => self.steps.push(ScalarStep::Position(
                reader.assumptions.simplify(&expr.at(at), &self.domain),
                node.dtype(),
            )),
            (_, _, Some(&array)) => {
                self.cost += 1;
                return Ok(self.steps.push(ScalarStep::Read(array, at.clone())));
            }
            (Operation::Map(op), ..) => {
                let mut args = self.require(operands.iter().map(|&operand| reader.element(operand, at)))?;
                if self.choices[value.index()] != Choice::Plain {
                    args[0] = self.steps.push(ScalarStep::Branch(args[0]));
                }
                self.steps.push(ScalarStep::Apply(*op, args.into()))
            }
            (Operation::View(indices), ..) => {
                return Ok(self.require([(operands[0], reader.view(indices, at, &self.domain))])?[0]);
            }
            (Operation::Gather(_) | Operation::Slice, ..) => {
                let indices = self.indices_of(element)?;
                self.require([(operands[0], indices)])?[0]
            }
            (Operation::While(body), ..) => {
                let operands = body.loop_operands(&operands);
                let elements = operands.iter().filter(|(_, whole)| !whole);
                let mut elements =
                    self.require(elements.map(|&(operand, _)| reader.element(operand, at)))?.into_iter();
                let captured = operands.iter().map(|(operand, whole)| match whole {
                    true => Captured::Whole(self.arrays[operand]),
                    false => Captured::Element(elements.next().expect("one for each")),
                });
                let finals = self.steps.write_loop(body, captured.collect());
                for (output, state) in finals.iter().enumerate() {
                    self.written.insert((value.sibling(output), at.clone()), state.element());
                }
                finals[value.output as usize].element()
            }
            (other, ..) => unreachable!("{other} is always stored"),
        };
        self.cost += own_cost(node, self.reader.capabilities);
        Ok(step)
    }

    /// Where a gather or a slice reads its first operand, or an update writes it.
    fn indices_of(&mut self, element: &Element) -> Result<Vec<Expr>, Vec<Element>> {
        if let Some(indices) = self.indices.get(element) {
            return Ok(indices.clone());
        }
        let (reader, (value, at)) = (self.reader, element);
        let (ranges, known) = (reader.ranges(*value), reader.known_indices(*value, at, &self.domain));
        let unknown = ranges.iter().zip(&known).filter(|(_, known)| known.is_none());
        let mut computed =
            self.require(unknown.map(|(&(.., operand), _)| reader.element(operand, at)))?.into_iter();
        let indices = known.into_iter().zip(ranges).map(|(known, (edge, extent, _))| {
            known.unwrap_or_else(|| {
                self.steps.index(ScalarStep::Index(computed.next().expect("one for each"), edge, extent))
            })
        });
        let indices = reader.element_at(*value, at, indices.collect());
        self.indices.insert(element.clone(), indices.clone());
        Ok(indices)
    }
}
