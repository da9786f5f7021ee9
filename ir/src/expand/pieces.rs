//! Writes each large piece of a long join straight into its place.
//!
//! One kernel for all of them would be long to compile, and would choose a piece at each element. Pieces that are computed
//! alike share one short kernel instead.

use itertools::Itertools;

use super::update::known_start;
use crate::graph::{Graph, Operation, Type, Value, broadcast_position};
use crate::index::{Assumptions, Expr, axes};
use crate::{Capabilities, Family, Scalar};

/// A join of no more pieces is better fused into its users.
const FEW_PIECES: i64 = 4;

/// The elements of an average piece that repay a launch, on a CPU and on a GPU.
const MIN_CPU_PIECE: i64 = 1 << 11;
const MIN_GPU_PIECE: i64 = 1 << 23;

/// Shorter runs of one piece would fill only parts of vectors and cache lines.
const MIN_RUN: i64 = 16;

/// A side of the join, and the positions that take it.
pub(super) struct Piece {
    pub side: Value,
    pub start: Expr,
    pub end: Expr,
}

/// For each node that ends a join of more than a few pieces, their number.
pub(super) fn long_joins(graph: &Graph, capabilities: &Capabilities) -> Vec<Option<i64>> {
    let mut counts = vec![None; graph.len()];
    for (select, _) in graph.nodes().filter(|&(value, _)| graph.joined_axis(value).is_some()) {
        let sides = graph.operands(select).into_iter().skip(1);
        let sides =
            sides.map(|side| counts[side.index()].take_if(|_| is_part(graph, select, side)).unwrap_or(1));
        counts[select.index()] = Some(sides.sum());
    }
    counts.into_iter().map(|count| count.filter(|&count| count > capabilities.grain(FEW_PIECES))).collect()
}

/// `None` if the graph has no such join.
pub(crate) fn write_pieces_in_place(
    graph: &Graph,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Graph> {
    let counts = long_joins(graph, capabilities);
    let least = if capabilities.family == Family::Cpu { MIN_CPU_PIECE } else { MIN_GPU_PIECE };
    let pays = graph.nodes().map(|(select, node)| {
        let Some(count) = counts[select.index()] else { return false };
        let reaches = |each: i64, extents: &[Expr]| {
            assumptions.at_most(capabilities.grain(each * count), extents.iter().product::<Expr>())
        };
        reaches(least, node.shape())
            && graph.joined_axis(select).is_some_and(|axis| reaches(MIN_RUN, &node.shape()[axis..]))
    });
    let pays = pays.collect_vec();
    let mut pays = pays.contains(&true).then_some(pays)?.into_iter();
    let rewritten = graph.rebuild(|new, node, operands| {
        let join = pays.next()?.then(|| new.add_node(node.clone(), operands))?;
        let axis = new.joined_axis(join)?;
        let pieces = pieces(new, join, axis, assumptions)?;
        let blank = new.add(Operation::Blank, &[], node.types[0].clone());
        pieces.iter().fold(None, |base: Option<Value>, piece| {
            Some(write(new, base.unwrap_or(blank), (piece, axis), capabilities, assumptions))
        })
    });
    Some(rewritten.pruned())
}

fn is_part(graph: &Graph, select: Value, side: Value) -> bool {
    graph.continues_join(select, side) && graph.use_count(side) == 1
}

/// The pieces that are not empty, in order.
pub(super) fn pieces(
    graph: &Graph,
    join: Value,
    axis: usize,
    assumptions: &Assumptions,
) -> Option<Vec<Piece>> {
    let extent = &graph.node(join).shape()[axis];
    let (mut pending, mut pieces) =
        (vec![Piece { side: join, start: 0.into(), end: extent.clone() }], Vec::new());
    while let Some(Piece { side, start, end }) = pending.pop() {
        if !graph.continues_join(join, side) {
            pieces.push(Piece { side, start, end });
            continue;
        }
        let operands = graph.operands(side);
        let limit = graph.operands(operands[0])[1];
        let highest = Scalar::highest(graph.type_of(limit).dtype).to_int().min(1 << 60) as i64;
        let middle =
            known_start(graph, limit, assumptions).filter(|_| assumptions.at_most(extent, highest))?;
        if assumptions.at_most(&middle, &start) {
            pending.push(Piece { side: operands[2], start, end });
        } else if assumptions.at_most(&end, &middle) {
            pending.push(Piece { side: operands[1], start, end });
        } else {
            pending.push(Piece { side: operands[2], start: middle.clone(), end });
            pending.push(Piece { side: operands[1], start, end: middle });
        }
    }
    Some(pieces)
}

fn write(
    graph: &mut Graph,
    base: Value,
    (piece, axis): (&Piece, usize),
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Value {
    let whole = graph.type_of(base).clone();
    let (mut shape, mut position) = (whole.shape.clone(), axes(whole.shape.len()));
    shape[axis] = &piece.end - &piece.start;
    position[axis] = &position[axis] + &piece.start;
    let position = broadcast_position(&position, &graph.type_of(piece.side).shape);
    let (source, indices) = match &graph.node(piece.side).operation {
        Operation::View(indices) => {
            let indices =
                indices.iter().map(|index| assumptions.without_idle_limits(&index.at(&position), &shape));
            (graph.operands(piece.side)[0], indices.collect())
        }
        _ => (piece.side, position),
    };
    let mut operands =
        vec![base, graph.add(Operation::View(indices), &[source], Type { dtype: whole.dtype, shape })];
    for own in 0..whole.shape.len() {
        let start = if own == axis { piece.start.clone() } else { 0.into() };
        operands.push(graph.add(Operation::Position(start), &[], Type::scalar(capabilities.widest_index())));
    }
    graph.add(Operation::Update { steps: vec![1; whole.shape.len()] }, &operands, whole)
}
