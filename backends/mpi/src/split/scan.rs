//! Writes a rank's part of a scan along the split axis.
//!
//! A running sum of floats must not step where one share meets the next. So a rank's total is the last element of its own
//! scan, and the totals are combined one after another: each carry is then the very value that the rank before ends on.

use fusewire_ir::graph::{Combiner, Graph, Node, Operation, Type, Value};
use fusewire_ir::index::{self, Expr};
use itertools::Itertools;

use super::build::Builder;
use super::{extents, shape_of, type_with};

/// Applies an [element-wise](Combiner::is_elementwise) combiner. `inputs` are the earlier arrays, the later, and what it captures.
pub(super) fn combine(graph: &mut Graph, combiner: &Combiner, inputs: &[Value]) -> Vec<Value> {
    graph.build(|b| {
        let inputs = inputs.iter().map(|&input| b.typed(input)).collect_vec();
        b.combine(combiner, &inputs).iter().map(|result| result.value).collect()
    })
}

impl Builder {
    /// What a reduction along one axis gives, rounded as the scan with the same operands ends.
    pub fn scan_totals(&mut self, reduction: Node, operands: &[Value]) -> Vec<Value> {
        let Operation::Reduce { combiner, axes } = reduction.operation.clone() else {
            unreachable!("a scan's totals are a reduction")
        };
        let (axis, shape) = (axes[0], shape_of(&self.graph, operands[0]));
        if shape[axis] == 0 || !reduction.types.iter().any(|ty| ty.dtype.is_float()) {
            return self.add(reduction, operands);
        }
        let types = reduction.types.iter().map(|ty: &Type| type_with(ty.dtype, &shape)).collect();
        let scanned = self.add(Node { operation: Operation::Scan { combiner, axis }, types }, operands);
        let mut last = index::axes(shape.len() - 1);
        last.insert(axis, (shape[axis] - 1).into());
        scanned.into_iter().map(|all| self.view(all, last.clone(), &extents(&reduction.types[0]))).collect()
    }

    /// A scan of this rank's share that goes on from the totals of the `earlier` ranks.
    pub fn carried_scan(&mut self, mut scan: Node, mut operands: Vec<Value>, earlier: i64) -> Vec<Value> {
        let totals = operands.split_off(operands.len() - scan.types.len());
        let Operation::Scan { combiner, axis } = scan.operation.clone() else {
            unreachable!("only a scan is carried")
        };
        if earlier == 0 {
            return self.add(scan, &operands);
        }
        let shape = extents(&scan.types[0]);
        let with_len = |len| [&shape[..axis], &[len], &shape[axis + 1..]].concat();
        let mut indices = index::axes(shape.len());
        indices[..=axis].rotate_right(1);
        if combiner.is_elementwise() {
            let captured = operands.get(2 * totals.len()..).unwrap_or_default();
            let mut carry = Vec::new();
            for rank in 0..earlier {
                indices[0] = rank.into();
                let total =
                    totals.iter().map(|&all| self.view(all, indices.clone(), &with_len(1))).collect_vec();
                carry = match rank {
                    0 => total,
                    _ => combine(&mut self.graph, &combiner, &[&carry, &total, captured].concat()),
                };
            }
            let own = self.add(scan, &operands);
            let results = combine(&mut self.graph, &combiner, &[&carry, &own, captured].concat());
            return results.into_iter().map(|result| self.broadcast(result, &shape)).collect();
        }
        // The totals are scanned ahead of the share, and then cut off.
        let len = earlier + shape[axis];
        for ((array, totals), ty) in operands.iter_mut().zip(totals).zip(&mut scan.types) {
            let totals = self.view(totals, indices.clone(), &with_len(earlier));
            *array = self.join(vec![(0..earlier, totals, 0), (earlier..len, *array, 0)], axis);
            ty.shape[axis] = len.into();
        }
        let mut indices = index::axes(shape.len());
        indices[axis] = Expr::axis(axis) + earlier;
        self.add(scan, &operands).into_iter().map(|all| self.view(all, indices.clone(), &shape)).collect()
    }
}
