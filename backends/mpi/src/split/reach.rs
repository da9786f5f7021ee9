//! How far a view or a gather reaches into its source, for a part of its result. This is what sizes a halo.

use fusewire_ir::Scalar;
use fusewire_ir::graph::{Graph, Operation, Value};
use fusewire_ir::index::{Atom, Expr, IndexOp};
use itertools::Itertools;

use super::interval::Interval;
use super::shape_of;
use super::window::{Part, Window};

/// The nodes that are looked at to bound one integer. It also bounds the recursion.
const MAX_VISITS: u32 = 256;

/// The indices that some gathers read at along one axis, before their edge rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub first: i64,
    pub len: i64,
    pub rule: IndexOp,
}

impl Span {
    /// The source's index for each place in the span, which lies along `axis`.
    pub fn index(self, axis: usize, extent: i64) -> Expr {
        (Expr::axis(axis) + self.first).call(self.rule, extent)
    }
}

/// The values of each axis, for each plain run of a part.
fn boxes(part: Part, shape: &[i64]) -> Vec<Vec<Interval>> {
    let whole = shape.iter().map(|&extent| Interval::of_range(0..extent)).collect_vec();
    let Part::Along(axis, window) = part else { return vec![whole] };
    let narrowed = |run| {
        let mut axes = whole.clone();
        axes[axis] = Interval::of_range(run);
        axes
    };
    window.runs().map(narrowed).collect()
}

/// The window that holds an index, which is known to stay in `0..extent`.
fn window_of(index: &Expr, axes: &[Interval], extent: i64) -> Window {
    let wrapped = index.terms().first().and_then(|term| match term.factors() {
        [call @ Atom::Call(IndexOp::Wrap | IndexOp::Mod, inner, period)]
            if *period == extent && *index == Expr::from(call.clone()) =>
        {
            Some(Interval::of_index(inner, axes))
        }
        _ => None,
    });
    let Interval { low, high } = match wrapped {
        Some(values) if values.is_within(Interval::new(-1i64 << 61, 1i64 << 61)) => values,
        _ => {
            let Interval { low, high } = Interval::of_index(index, axes);
            Interval::new(low.max(0), high.min((extent - 1).into()))
        }
    };
    Window::new(low as i64..high as i64 + 1, extent)
}

/// Answers for the nodes of one graph, whose sizes are numbers.
pub(super) struct Reach<'a> {
    pub graph: &'a Graph,
    pub given: Given<'a>,
}

/// What a plan may rely on, of its graph's arguments.
#[derive(Clone, Copy)]
pub(super) enum Given<'a> {
    Parameters(&'a [Option<Scalar>]),
    /// For each input of a loop's body that the loop does not change, its value in the graph around.
    Invariants(&'a Reach<'a>, &'a [Option<Value>]),
}

impl Reach<'_> {
    /// The window on an axis of a source that a part of a view, a gather or a per-element loop reads.
    /// `position` is the source's place among the operands.
    pub fn window(&self, reader: Value, position: usize, part: Part, axis: usize) -> (Window, Option<Span>) {
        let extent = shape_of(self.graph, self.graph.operands(reader)[position])[axis];
        if let Operation::View(indices) = &self.graph.node(reader).operation {
            let boxes = boxes(part, &shape_of(self.graph, reader));
            let windows = boxes.iter().map(|axes| window_of(&indices[axis], axes, extent));
            return (windows.reduce(Window::hull).expect("a part has a run"), None);
        }
        let near = Interval::new(-extent, 2 * extent - 1);
        match self.gathered(reader, position, part, axis).filter(|(indices, _)| indices.is_within(near)) {
            Some((Interval { low, high }, rule)) => {
                let span = Span { first: low as i64, len: (high - low + 1) as i64, rule };
                (window_of(&span.index(0, extent), &[Interval::of_range(0..span.len)], extent), Some(span))
            }
            None => (Window::new(0..extent, extent), None),
        }
    }

    /// For a select, the place of the operand that it takes throughout a part, if positions alone show that.
    pub fn choice(&self, select: Value, part: Part) -> Option<usize> {
        let test = self.graph.operands(select)[0];
        let boxes = boxes(part, &shape_of(self.graph, select));
        let values = boxes.iter().map(|axes| self.element(test, axes, &mut { MAX_VISITS }));
        values.reduce(Interval::or)?.single().map(|holds| if holds == 1 { 1 } else { 2 })
    }

    /// The indices of all gathers from the source, if they share an edge rule.
    fn gathered(
        &self,
        reader: Value,
        position: usize,
        part: Part,
        axis: usize,
    ) -> Option<(Interval, IndexOp)> {
        let (operands, mut found) = (self.graph.operands(reader), Vec::new());
        for axes in boxes(part, &shape_of(self.graph, reader)) {
            let element = |operand| self.element(operand, &axes, &mut { MAX_VISITS });
            match &self.graph.node(reader).operation {
                Operation::Gather(rule) => found.push((element(operands[1 + axis]), *rule)),
                Operation::While(body) => {
                    let roles = operands.iter().zip(reads_in_loop(body, operands.len()));
                    let inputs = roles.map(|(&operand, role)| match role {
                        InLoop::Element => element(operand),
                        _ => Interval::of_type(self.graph.type_of(operand).dtype),
                    });
                    gathers_in_loop(body, inputs.collect(), (position, axis), &mut found);
                }
                _ => return None,
            }
        }
        let rule = found.iter().map(|&(_, rule)| rule).all_equal_value().ok()?;
        Some((found.into_iter().map(|(indices, _)| indices).reduce(Interval::or)?, rule))
    }

    /// The values of an operand that is broadcast over some positions.
    fn element(&self, value: Value, axes: &[Interval], visits: &mut u32) -> Interval {
        let dtype = self.graph.type_of(value).dtype;
        if *visits == 0 || dtype.is_float() {
            return Interval::of_type(dtype);
        }
        *visits -= 1;
        let shape = shape_of(self.graph, value);
        let aligned = axes[axes.len() - shape.len()..].iter().zip(shape);
        let axes =
            aligned.map(|(&at, extent)| if extent == 1 { Interval::new(0, 0) } else { at }).collect_vec();
        let operands = self.graph.operands(value);
        match &self.graph.node(value).operation {
            Operation::Const(constant) => Interval::of_scalar(*constant),
            Operation::Parameter(slot)
                if let Given::Parameters(parameters) = self.given
                    && let Some(&Some(known)) = parameters.get(*slot as usize) =>
            {
                Interval::of_scalar(known)
            }
            Operation::Input(slot)
                if let Given::Invariants(around, values) = self.given
                    && let Some(value) = values[*slot as usize] =>
            {
                around.element(value, &axes, visits)
            }
            Operation::Position(index) => Interval::of_index(index, &axes).wrapped_into(dtype),
            Operation::Map(op) => Interval::of_op(*op, dtype, |at| self.element(operands[at], &axes, visits)),
            Operation::View(indices) => {
                let source = indices.iter().map(|index| Interval::of_index(index, &axes)).collect_vec();
                self.element(operands[0], &source, visits)
            }
            _ => Interval::of_type(dtype),
        }
    }
}

/// How a per-element loop uses an operand.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum InLoop {
    Unused,
    Element,
    Gathered,
}

pub(super) fn reads_in_loop(body: &Graph, operands: usize) -> Vec<InLoop> {
    let mut roles = vec![InLoop::Unused; operands];
    // The bound and the state.
    roles[..body.outputs.len()].fill(InLoop::Element);
    for (_, node) in body.nodes() {
        if let Operation::Input(slot) = node.operation {
            roles[slot as usize] = if node.shape().is_empty() { InLoop::Element } else { InLoop::Gathered };
        }
    }
    roles
}

/// Finds the indices along `axis` of each gather from the operand `source`, given the values of the loop's operands.
fn gathers_in_loop(
    body: &Graph,
    operands: Vec<Interval>,
    (source, axis): (usize, usize),
    found: &mut Vec<(Interval, IndexOp)>,
) {
    let is_source = |value: Value| body.node(value).operation == Operation::Input(source as u32);
    let mut known: Vec<Option<Interval>> = Vec::with_capacity(body.len());
    for (value, node) in body.nodes() {
        let used = body.operands(value);
        let values = |at: usize| {
            known[used[at].index()].unwrap_or_else(|| Interval::of_type(body.type_of(used[at]).dtype))
        };
        match &node.operation {
            Operation::Gather(rule) if is_source(used[0]) => found.push((values(1 + axis), *rule)),
            Operation::While(inner) => {
                for position in used.iter().positions(|&operand| is_source(operand)) {
                    gathers_in_loop(inner, (0..used.len()).map(values).collect(), (position, axis), found);
                }
            }
            _ => {}
        }
        known.push(match &node.operation {
            Operation::Input(0) => Some(Interval::new(0, (operands[0].high - 1).max(0))),
            // The inputs before these are the state, which may become anything.
            Operation::Input(slot) if *slot as usize >= body.outputs.len() => Some(operands[*slot as usize]),
            Operation::Const(constant) => Some(Interval::of_scalar(*constant)),
            Operation::Position(size) => Some(Interval::of_index(size, &[]).wrapped_into(node.dtype())),
            Operation::Map(op) => Some(Interval::of_op(*op, node.dtype(), values)),
            _ => None,
        });
    }
}
