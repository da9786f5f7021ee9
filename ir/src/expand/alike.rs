//! Makes one computation of a long join whose pieces differ only in their numbers, and in where they read, by even steps.
//!
//! `stack([x[k:k + n] - x[:n] for k in range(64)])` becomes `x[i0 + i1] - x[i1]`. No element then chooses among the
//! pieces, and the code is as short as one of them.

use itertools::Itertools;

use super::MAX_COMPONENTS;
use super::pieces::{Piece, long_joins, pieces};
use crate::graph::{Graph, Operation, Type, Value, broadcast_position};
use crate::index::{Assumptions, Expr, axes};
use crate::{Capabilities, DType};

/// A smaller join does not repay a plan that holds only for such steps.
const MIN_ELEMENTS: i64 = 1 << 14;

/// The most nodes that are followed in a piece. It also bounds the recursion.
const MAX_NODES: usize = 64;

/// Steps up to this long become numbers in the code.
const MAX_PINNED_STEP: i64 = 4;

/// `None` if the graph has no such join.
pub(crate) fn merge_alike_pieces(
    graph: &Graph,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Graph> {
    let counts = long_joins(graph, capabilities);
    counts.iter().flatten().next()?;
    let (mut counts, mut found) = (counts.into_iter(), false);
    let rewritten = graph.rebuild(|new, node, operands| {
        counts.next()??;
        let join = new.add_node(node.clone(), operands);
        let merged = merge(new, join, capabilities, assumptions);
        found |= merged.is_some();
        merged.or(Some(join))
    });
    found.then(|| rewritten.pruned())
}

fn merge(
    graph: &mut Graph,
    join: Value,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Value> {
    let (axis, shape) = (graph.joined_axis(join)?, graph.node(join).shape().to_vec());
    // A narrow last axis is faster as a stack, which is unrolled.
    let is_wide =
        || !assumptions.at_most(shape[axis..].iter().product::<Expr>(), capabilities.grain(MAX_COMPONENTS));
    (assumptions.at_most(capabilities.grain(MIN_ELEMENTS), shape.iter().product::<Expr>()) && is_wide())
        .then_some(())?;
    let pieces = pieces(graph, join, axis, assumptions)?;
    let mut piece_shape = shape.clone();
    piece_shape[axis] = &pieces[0].end - &pieces[0].start;
    pieces
        .iter()
        .all(|piece| assumptions.equal(&(&piece.end - &piece.start), &piece_shape[axis]))
        .then_some(())?;

    let reads = pieces.iter().map(|Piece { side, start, .. }| {
        let mut position = axes(shape.len());
        position[axis] = &position[axis] + start;
        Read { value: *side, position: broadcast_position(&position, &graph.type_of(*side).shape) }
    });
    let reads = reads.collect_vec();
    Merger { graph, assumptions, axis, shape, piece_shape, budget: MAX_NODES }.merge(reads)
}

/// A value that one piece needs, and where it needs it for each of its own elements.
struct Read {
    value: Value,
    position: Vec<Expr>,
}

struct Merger<'a> {
    graph: &'a mut Graph,
    assumptions: &'a Assumptions,
    axis: usize,
    shape: Vec<Expr>,
    piece_shape: Vec<Expr>,
    budget: usize,
}

impl Merger<'_> {
    /// What all the pieces read, end to end.
    fn merge(&mut self, reads: Vec<Read>) -> Option<Value> {
        self.budget = self.budget.checked_sub(1)?;
        let reads = reads.into_iter().map(|read| self.through_views(read)).collect_vec();
        let first = reads[0].value;
        let ty = Type { dtype: self.graph.type_of(first).dtype, shape: self.shape.clone() };
        if reads.iter().all(|read| read.value == first) {
            let indices = (0..reads[0].position.len()).map(|axis| self.stepping_index(&reads, axis));
            let indices = indices.collect::<Option<_>>()?;
            return Some(self.graph.add(Operation::View(indices), &[first], ty));
        }
        if reads.iter().all(|read| read.position.is_empty()) {
            return Some(self.numbers(&reads));
        }
        let operation = self.graph.node(first).operation.clone();
        let Operation::Map(op) = operation else { return None };
        reads.iter().all(|read| self.graph.node(read.value).operation == operation).then_some(())?;
        let operands = (0..op.arity()).map(|slot| {
            let reads = reads.iter().map(|read| {
                let value = self.graph.operands(read.value)[slot];
                Read { value, position: broadcast_position(&read.position, &self.graph.type_of(value).shape) }
            });
            let reads = reads.collect();
            self.merge(reads)
        });
        let operands: Vec<Value> = operands.collect::<Option<_>>()?;
        Some(self.graph.add(operation, &operands, ty))
    }

    /// Each piece's own number, from a table of them all.
    fn numbers(&mut self, reads: &[Read]) -> Value {
        let own = Expr::axis(self.axis).div_floor(&self.piece_shape[self.axis]);
        self.graph.build(|b| {
            let place = b.position(Expr::axis(0), DType::I32, &[(reads.len() as i64).into()]);
            let numbers = reads.iter().map(|read| b.typed(read.value));
            let table = numbers
                .zip(0..)
                .fold(b.typed(reads[0].value), |table, (number, k)| table.unless(place.eq(k), number));
            table.view(vec![own], &self.shape).value
        })
    }

    fn through_views(&self, mut read: Read) -> Read {
        while let Operation::View(indices) = &self.graph.node(read.value).operation
            && read.position.iter().all(Expr::is_cheap_to_repeat)
        {
            let inner = |index: &Expr| {
                self.assumptions.without_idle_limits(&index.at(&read.position), &self.piece_shape)
            };
            read = Read {
                position: indices.iter().map(inner).collect(),
                value: self.graph.operands(read.value)[0],
            };
        }
        read
    }

    /// The index along one axis of what is read, if it moves by the same step from each piece to the next.
    fn stepping_index(&self, reads: &[Read], read_axis: usize) -> Option<Expr> {
        let indices = reads.iter().map(|read| &read.position[read_axis]);
        let steps = indices.tuple_windows().map(|(earlier, later)| later - earlier).collect_vec();
        steps.iter().all(|step| step.is_size() && self.assumptions.equal(step, &steps[0])).then_some(())?;
        let step = steps.first()?;
        let step =
            self.assumptions.pin(step, -MAX_PINNED_STEP..=MAX_PINNED_STEP).map_or(step.clone(), Expr::from);
        let (along, length) = (Expr::axis(self.axis), &self.piece_shape[self.axis]);
        let mut within = axes(self.shape.len());
        within[self.axis] = along.modulo(length);
        Some(reads[0].position[read_axis].at(&within) + along.div_floor(length) * step)
    }
}
