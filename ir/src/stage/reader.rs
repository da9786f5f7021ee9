//! Where a stage runs, and where it reads each operand.

use itertools::Itertools;

use crate::graph::{Graph, Node, Operation, Value, broadcast_position};
use crate::index::{Assumptions, Expr, IndexOp, axes};
use crate::{Capabilities, Scalar};

/// The points at which a stored node's stage runs.
pub(super) struct Domain {
    pub extents: Vec<Expr>,
    /// Where the node, or the operand of a reduction, is evaluated.
    pub position: Vec<Expr>,
}

impl Domain {
    pub fn of(shape: &[Expr]) -> Domain {
        let extents = shape.iter().filter(|&extent| *extent != 1).cloned().collect_vec();
        let mut axes = axes(extents.len()).into_iter();
        let position = shape.iter().map(|extent| if *extent == 1 { None } else { axes.next() });
        Domain { position: position.map(Option::unwrap_or_default).collect(), extents }
    }
}

/// Finds where a node's operands are read.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub graph: &'a Graph,
    pub assumptions: &'a Assumptions,
    pub capabilities: &'a Capabilities,
}

impl Reader<'_> {
    pub fn is_empty(&self, shape: &[Expr]) -> bool {
        self.assumptions.at_most(shape.iter().product::<Expr>(), 0)
    }

    /// The array from which a node takes a whole operand. A reshape is nothing to one that sees only bytes.
    pub fn in_memory(&self, node: &Node, operand: Value) -> Value {
        let takes_bytes = matches!(node.operation, Operation::Library(_) | Operation::Pack);
        if takes_bytes { self.graph.without_reshapes(operand, self.assumptions) } else { operand }
    }

    /// An element-wise operand and its position.
    pub fn element(&self, operand: Value, at: &[Expr]) -> (Value, Vec<Expr>) {
        (operand, broadcast_position(at, &self.graph.type_of(operand).shape))
    }

    pub fn view(&self, indices: &[Expr], at: &[Expr], domain: &[Expr]) -> Vec<Expr> {
        indices.iter().map(|index| self.assumptions.simplify(&index.at(at), domain)).collect()
    }

    /// For each index of a gather, or start of a slice or an update: the edge rule that brings it into range, the
    /// extent of that range, and its operand.
    pub fn ranges(&self, reader: Value) -> Vec<(IndexOp, Expr, Value)> {
        let (node, operands) = (self.graph.node(reader), self.graph.operands(reader));
        let extents = &self.graph.type_of(operands[0]).shape;
        let indices = operands[operands.len() - extents.len()..].iter().zip(extents).enumerate();
        let ranges = indices.map(|(axis, (&index, extent))| match &node.operation {
            Operation::Gather(edge) => (*edge, extent.clone(), index),
            Operation::Update { steps } => {
                let count = &self.graph.type_of(operands[1]).shape[axis];
                (IndexOp::Clamp, extent - (count - 1) * steps[axis] as i64, index)
            }
            _ => (IndexOp::Clamp, extent - &node.shape()[axis] + 1, index),
        });
        ranges.collect()
    }

    /// Each of those indices or starts, where the position alone decides it.
    pub fn known_indices(&self, reader: Value, at: &[Expr], domain: &[Expr]) -> Vec<Option<Expr>> {
        let known = self.ranges(reader).into_iter().map(|(edge, extent, operand)| {
            let node = self.graph.node(operand);
            let index: Expr = match &node.operation {
                _ if extent == 1 => 0.into(),
                Operation::Const(constant) => i64::try_from(constant.to_int()).ok()?.into(),
                Operation::Position(expr) => expr.at(&broadcast_position(at, node.shape())),
                _ => return None,
            };
            // The operand wraps into its type, and the index must fit the narrowest index type.
            let [low, high] = [Scalar::lowest, Scalar::highest]
                .map(|limit| limit(node.dtype()).to_int().clamp(-1 << 30, 1 << 30) as i64);
            let exact = self.assumptions.within(&index, domain, low, high);
            exact.then(|| self.assumptions.simplify(&index.call(edge, extent), domain))
        });
        known.collect()
    }

    /// The element of its first operand that such a node reads or writes at a position, given its indices or starts.
    pub fn element_at(&self, reader: Value, at: &[Expr], indices: Vec<Expr>) -> Vec<Expr> {
        let starts = indices.iter().zip(at);
        match &self.graph.node(reader).operation {
            Operation::Slice => starts.map(|(start, index)| start + index).collect(),
            Operation::Update { steps } => {
                starts.zip(steps).map(|((start, index), &step)| start + index * step as i64).collect()
            }
            _ => indices,
        }
    }
}

/// Whether an operand must be in memory even if it is a scalar: a library's, or a loop's state, which changes.
pub(super) fn needs_memory(node: &Node, position: usize) -> bool {
    match node.operation {
        Operation::Repeat(_) => (2..2 + node.types.len()).contains(&position),
        ref other => matches!(other, Operation::Library(_)),
    }
}

/// Splits the operands of a reduction, scan or scatter: the arrays that it combines, what its combiner needs,
/// and a scatter's indices.
pub(super) fn split_operands<'a>(node: &Node, operands: &'a [Value]) -> [&'a [Value]; 3] {
    let indices = if matches!(node.operation, Operation::Scatter(_)) { node.shape().len() } else { 0 };
    let (rest, indices) = operands.split_at(operands.len() - indices);
    let arrays = node.operation.combiner().expect("it combines").arrays(node.types.len());
    let (combined, extra) = rest.split_at(arrays);
    [combined, extra, indices]
}
