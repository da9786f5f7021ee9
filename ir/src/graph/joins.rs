//! A join of arrays end to end is a tree of selects, each of which compares the position along one axis with a size.

use super::{Graph, Operation, Value};
use crate::Op;
use crate::index::Expr;

impl Graph {
    /// The axis along which a node joins its two sides, if it does.
    pub(crate) fn joined_axis(&self, select: Value) -> Option<usize> {
        let node = self.node(select);
        let condition =
            *self.operands(select).first().filter(|_| node.operation == Operation::Map(Op::Select))?;
        let (Operation::Map(Op::Lt), &[index, end]) =
            (&self.node(condition).operation, &self.operands(condition)[..])
        else {
            return None;
        };
        let (index, end) = (self.node(index), self.node(end));
        let is_size =
            end.shape().is_empty() && matches!(end.operation, Operation::Const(_) | Operation::Position(_));
        if !is_size || index.shape().len() != node.shape().len() {
            return None;
        }
        (0..node.shape().len()).find(|&axis| {
            index.operation == Operation::Position(Expr::axis(axis))
                && index.shape()[axis] == node.shape()[axis]
        })
    }

    /// Whether a side of a join is a smaller part of the same join.
    pub(crate) fn continues_join(&self, select: Value, side: Value) -> bool {
        self.node(side).shape() == self.node(select).shape()
            && self.joined_axis(side) == self.joined_axis(select)
    }
}
