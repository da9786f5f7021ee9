//! Updates and slices, whose cost must follow their windows and not the arrays that those are in.
//!
//! Each rank updates its own share, in place. A window whose place only the run decides cannot be sent by a plan that
//! is made before it. So every rank offers what it has there, and the owner's offer is picked.

use std::ops::Range;

use fusewire_ir::graph::{Graph, GraphBuilder, MAX_RANK, Node, Operation, Typed, Value};
use fusewire_ir::index::{Expr, IndexOp};
use fusewire_ir::{DType, Op, Scalar};
use itertools::{Itertools, izip};

use super::axes::{Axes, Role};
use super::build::{Builder, rebased};
use super::reads::Read;
use super::window::{Part, Window};
use super::{bytes_of, extents, shape_of, type_with};

/// An update is the owners' work if the base has more than this many elements for each that changes. With fewer, a
/// pass over the base costs as little, and fuses with the work around it.
const ELEMENTS_PER_WINDOWED: u128 = 2;
const ELEMENTS_PER_PUT: u128 = 8;

/// As a position and not a constant, it becomes a size, and so ranks share their kernels.
pub(super) fn number(like: Typed, number: i64) -> Typed {
    like.builder.position(number.into(), like.dtype(), &[])
}

/// Multiples of `step` along one axis, in an array that broadcasts to the shape.
fn positions<'a>(b: &'a GraphBuilder, shape: &[i64], (axis, step): (usize, i64), dtype: DType) -> Typed<'a> {
    let mut column = vec![1.into(); shape.len() - axis];
    column[0] = shape[axis].into();
    b.position(Expr::axis(0) * step, dtype, &column)
}

fn index_type(shape: &[i64]) -> DType {
    if shape.iter().all(|&extent| extent <= i32::MAX.into()) { DType::I32 } else { DType::I64 }
}

/// A start of any integer type, moved into `0..=last`.
fn moved_within(start: Typed, last: i64, dtype: DType) -> Typed {
    let highest = Scalar::highest(start.dtype()).to_int();
    start.min(number(start, highest.min(last.into()) as i64)).max(0).cast(dtype)
}

/// Where a window starts, within `0..=last`, if that is known before the run.
fn known_start(graph: &Graph, start: Value, last: i64) -> Option<i64> {
    let node = graph.node(start);
    let start = match &node.operation {
        _ if last == 0 => return Some(0),
        Operation::Const(constant) => *constant,
        Operation::Position(size) => Scalar::from_int(node.dtype(), size.as_constant()?.into()),
        _ => return None,
    };
    Some(start.to_int().clamp(0, last.into()) as i64)
}

/// The indices along one axis that an update writes.
#[derive(Clone, Copy)]
pub(super) struct Written {
    first: i64,
    step: i64,
    count: i64,
}

impl Written {
    /// Which of the values fall in a window of the base. It may be none.
    fn within(self, window: Window) -> Range<i64> {
        let before = |end: i64| (end - self.first + self.step - 1).div_euclid(self.step).clamp(0, self.count);
        before(window.start)..before(window.start + window.len)
    }
}

impl Axes<'_> {
    pub(super) fn add_update(&mut self, node: &Node, operands: &[Value]) -> Value {
        let [base, values] = [0, 1].map(|at| self.graph.type_of(operands[at]));
        let each = if node.operation == Operation::Put { ELEMENTS_PER_PUT } else { ELEMENTS_PER_WINDOWED };
        let count = bytes_of(values) / values.dtype.bytes() as u128;
        if bytes_of(values) * each >= bytes_of(base) || !(1..=i32::MAX as u128).contains(&count) {
            return self.inline(&self.expanded(node, operands), operands)[0];
        }
        let role = if self.splitter.is_large(base) { Role::Filtered } else { Role::Plain };
        self.add(node.clone(), operands, role)[0]
    }

    pub(super) fn add_slice(&mut self, node: &Node, operands: &[Value]) -> Value {
        let mut graph = self.expanded(node, operands);
        let Some(axis) = self.axis_of_offers(node, operands) else { return self.inline(&graph, operands)[0] };
        let (shape, extent) = (extents(&node.types[0]), shape_of(&self.graph, operands[0])[axis]);
        let gathered = graph.operands(graph.outputs[0]);
        let (index, owners) = (gathered[1 + axis], extent.min(self.splitter.ranks as i64));
        // The first `spare` ranks have a row more than the others.
        let (each, spare) = (extent / owners, extent % owners);
        graph.outputs = graph.build(|b| {
            let index = b.typed(index);
            let among_first = index.with(Op::FloorDiv, number(index, each + 1));
            let among_others = (index - number(index, spare)).with(Op::FloorDiv, number(index, each));
            let within = (0..shape.len()).map(|own| positions(b, &shape, (own, 1), index_type(&shape)));
            let picks = [among_first.max(among_others)].into_iter().chain(within);
            gathered.iter().copied().chain(picks.map(|pick| pick.value)).collect()
        });

        let inlined = self.inline(&graph.pruned(), operands);
        let (gathered, picks) = inlined.split_at(gathered.len());
        let gather = Node { operation: Operation::Gather(IndexOp::Clamp), ..node.clone() };
        let offers = self.add_partials(&gather, gathered, axis);
        self.add(gather, &[&offers, picks].concat(), Role::Plain)[0]
    }

    /// The axis along which a slice's source is split, if the start on it is unknown, and if a window from each rank
    /// is less than the source.
    fn axis_of_offers(&self, slice: &Node, operands: &[Value]) -> Option<usize> {
        let natural = self.natural(operands[0]).filter(|natural| natural.source_bytes > 0)?;
        let (source, window, axis) = (self.graph.type_of(operands[0]), &slice.types[0], natural.axis);
        let (extent, bytes) = (extents(source)[axis], bytes_of(window));
        let is_less =
            bytes > 0 && bytes * (extent.min(self.splitter.ranks as i64) as u128) < bytes_of(source);
        let last = extent - extents(window)[axis];
        let is_unknown = || known_start(&self.graph, operands[1 + axis], last).is_none();
        (is_less && window.shape.len() < MAX_RANK && is_unknown()).then_some(axis)
    }

    /// A node as gathers, scatters and selects, in a graph whose inputs are its operands.
    fn expanded(&self, node: &Node, operands: &[Value]) -> Graph {
        let mut graph = Graph::default();
        let inputs = (0..).zip(operands).map(|(number, &operand)| {
            let (own, ty) = (&self.graph.node(operand).operation, self.graph.type_of(operand).clone());
            let is_number =
                matches!(own, Operation::Const(_) | Operation::Position(_)) && ty.shape.is_empty();
            graph.add(if is_number { own.clone() } else { Operation::Input(number) }, &[], ty)
        });
        let inputs = inputs.collect_vec();
        graph.outputs = vec![graph.add_node(node.clone(), &inputs)];
        fusewire_ir::expand_updates(&graph, self.capabilities).expect("it is an update or a slice")
    }

    /// Adds a graph whose nodes have one result each, and gives its outputs.
    fn inline(&mut self, graph: &Graph, inputs: &[Value]) -> Vec<Value> {
        let mut renamed: Vec<Value> = Vec::with_capacity(graph.len());
        for (value, node) in graph.nodes() {
            let operands = graph.operands(value).iter().map(|old| renamed[old.index()]).collect_vec();
            renamed.push(match node.operation {
                Operation::Input(number) => inputs[number as usize],
                _ => self.rewrite(node, &operands)[0],
            });
        }
        graph.outputs.iter().map(|output| renamed[output.index()]).collect()
    }

    /// For an update that each rank makes in its share, the array whose share it may write over.
    pub(super) fn overwritten(&self, update: Value) -> Option<Value> {
        let is_owned = self.role(update) == Role::Filtered && self.graph.node(update).operation.is_update();
        let mut base = is_owned.then(|| self.graph.operands(update)[0])?;
        let bytes = |value| bytes_of(self.graph.type_of(value));
        while matches!(self.graph.node(base).operation, Operation::View(_))
            && bytes(self.graph.operands(base)[0]) == bytes(base)
        {
            base = self.graph.operands(base)[0];
        }
        Some(base)
    }

    /// `None` unless it is the update of a window whose start on this axis is known.
    pub(super) fn written(&self, update: Value, axis: usize) -> Option<Written> {
        let Operation::Update { steps } = &self.graph.node(update).operation else { return None };
        let operands = self.graph.operands(update);
        let [extent, count] = [0, 1].map(|at| shape_of(&self.graph, operands[at])[axis]);
        let step = if count == 1 { 1 } else { steps[axis] as i64 };
        let first = known_start(&self.graph, operands[2 + axis], extent - 1 - (count - 1) * step)?;
        Some(Written { first, step, count })
    }

    /// What a share of an update reads of the values.
    pub(super) fn values_read(&self, update: Value, part: Part) -> Read {
        let Part::Along(axis, window) = part else { return Read::Part(Part::Whole) };
        match self.written(update, axis).map(|written| (written.within(window), written.count)) {
            Some((rows, _)) if rows.is_empty() => Read::Unused,
            Some((rows, count)) => Read::Part(Part::along(axis, Window::new(rows, count))),
            None => Read::Part(Part::Whole),
        }
    }
}

impl Builder {
    /// A rank's share of an update, from its share of the base and what it reads of the values.
    pub(super) fn update(
        &mut self,
        axes: &Axes,
        update: Value,
        (axis, share): (usize, Window),
        mut operands: Vec<Value>,
    ) -> Value {
        let (graph, operation) = (&mut self.graph, axes.graph.node(update).operation.clone());
        let (ty, place) = (graph.type_of(operands[0]).clone(), 2 + axis);
        let Operation::Update { steps } = &operation else {
            operands[place] = rebased(graph, operands[place], share.start, share.len);
            return graph.add(operation, &operands, ty);
        };
        let (whole, counts) = (shape_of(&axes.graph, update), shape_of(graph, operands[1]));
        let dtype = index_type(&whole);
        if let Some(written) = axes.written(update, axis) {
            let rows = written.within(share);
            if rows.is_empty() {
                return operands[0];
            }
            let start = written.first + rows.start * written.step - share.start;
            operands[place] = graph.build(|b| b.position(start.into(), dtype, &[]).value);
            return graph.add(operation, &operands, ty);
        }

        let steps = izip!(steps, &counts).map(|(&step, &count)| if count == 1 { 1 } else { step as i64 });
        let steps = steps.collect_vec();
        graph.build(|b| {
            let mut operands = operands.into_iter().map(|operand| b.typed(operand)).collect_vec();
            for (start, extent, count, step) in izip!(&mut operands[2..], &whole, &counts, &steps) {
                *start = moved_within(*start, extent - 1 - (count - 1) * step, dtype);
            }
            operands[place] = operands[place] - number(operands[place], share.start);
            if steps.iter().all(|&step| step == 1) {
                return write_overlap(operands, axis).value;
            }
            // A slice takes no steps, but what is put outside the share is dropped.
            for (own, (index, &step)) in operands[2..].iter_mut().zip(&steps).enumerate() {
                *index = positions(b, &counts, (own, step), dtype) + *index;
            }
            b.shaped(Operation::Put, &operands, ty.shape).value
        })
    }
}

/// An update whose window may lie partly or wholly off the base along one axis. The nearest window within the base is
/// written, with its own elements where the values do not reach.
fn write_overlap(mut operands: Vec<Typed>, axis: usize) -> Typed {
    let (base, values, start) = (operands[0], operands[1], operands[2 + axis]);
    let (b, dtype) = (base.builder, start.dtype());
    let mut shape = values.shape().iter().map(Expr::constant_term).collect_vec();
    let (count, extent) = (shape[axis], base.shape()[axis].constant_term());
    shape[axis] = count.min(extent);
    let window = type_with(base.dtype(), &shape).shape;
    operands[2 + axis] = moved_within(start, extent - shape[axis], dtype);
    let old = b.shaped(Operation::Slice, &[&[base], &operands[2..]].concat(), window.clone());

    let mut indices = (0..shape.len()).map(|own| positions(b, &shape, (own, 1), dtype)).collect_vec();
    indices[axis] = indices[axis] + (operands[2 + axis] - start);
    let is_reached = moved_within(indices[axis], count - 1, dtype).eq(indices[axis]);
    let new = b.shaped(Operation::Gather(IndexOp::Clamp), &[&[values], &indices[..]].concat(), window);
    operands[1] = old.unless(is_reached, new);
    b.shaped(Operation::Update { steps: vec![1; shape.len()] }, &operands, base.shape())
}
