//! Decides which of the selects that join arrays end to end are branches.
//!
//! A plain select computes both sides, so each element of a join would pay for every piece, or the pieces would be stored
//! and copied. With branches a piece is computed just where it goes. That needs neighbouring elements to agree.

use super::MAX_SHORT_AXIS;
use crate::expand::MAX_COMPONENTS;
use crate::graph::{Graph, Value};
use crate::index::{Assumptions, Expr};
use crate::{Capabilities, Family};

/// A smaller join costs little either way.
const MIN_ELEMENTS: i64 = 1 << 14;

/// The consecutive elements that should come from one piece: of whole rows, and on a GPU of a part of a row.
const MIN_ROWS_RUN: i64 = 32;
const MIN_RUN: i64 = 256;

/// How a node chooses between its sides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Choice {
    /// It computes both, or it is no join.
    Plain,
    Branch,
    /// It branches along a last axis that is unrolled only in a kernel of its own.
    Stack,
}

pub(super) fn choices(graph: &Graph, capabilities: &Capabilities, assumptions: &Assumptions) -> Vec<Choice> {
    let inner_joins = |select: Value| {
        graph.operands(select).into_iter().skip(1).filter(move |&side| graph.continues_join(select, side))
    };
    let joins =
        graph.nodes().filter_map(|(value, node)| Some((value, node.shape(), graph.joined_axis(value)?)));
    let joins: Vec<_> = joins.collect();
    let mut pieces = vec![2i64; graph.len()];
    for &(select, ..) in &joins {
        pieces[select.index()] =
            inner_joins(select).fold(2, |sum, side| pieces[side.index()].min(1 << 20) + sum - 1);
    }
    let mut decided = vec![None; graph.len()];
    for &(select, shape, axis) in joins.iter().rev() {
        let reaches = |least: i64, extents: &[Expr]| {
            assumptions.at_most(capabilities.grain(least), extents.iter().product::<Expr>())
        };
        let choice = *decided[select.index()].get_or_insert_with(|| {
            let is_within = |extent: &Expr, most: i64| {
                axis > 0
                    && axis + 1 == shape.len()
                    && extent.as_constant().is_some_and(|extent| extent <= most)
            };
            let splits_rows = || {
                capabilities.family == Family::Gpu
                    && reaches(MIN_RUN * pieces[select.index()], &shape[axis..])
            };
            if !reaches(MIN_ELEMENTS, shape) {
                Choice::Plain
            } else if is_within(&shape[axis], MAX_SHORT_AXIS) {
                Choice::Branch
            } else if is_within(&assumptions.with_pinned(&shape[axis]), MAX_COMPONENTS) {
                Choice::Stack
            } else if reaches(MIN_ROWS_RUN, &shape[axis + 1..]) || splits_rows() {
                Choice::Branch
            } else {
                Choice::Plain
            }
        });
        inner_joins(select).for_each(|side| decided[side.index()] = Some(choice));
    }
    decided.into_iter().map(|choice| choice.unwrap_or(Choice::Plain)).collect()
}
