//! An element that is selected has the derivative of the one that a stable sort would put at its rank.

use fusewire_ir::DType;
use fusewire_ir::graph::{Callee, Operation, Type};
use fusewire_ir::index::{self, Expr};
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use crate::routine::Rules;
use crate::transform::shapes::{emit, position, positions, prefixed};
use crate::transform::{Batch, Change, Step, or_zeros};
use crate::{DynArray, Edge};

pub(super) const SELECTION: Rules = Rules { tangents: selected, adjoint: None, batch: batch_of_selections };
pub(super) const PARTITION: Rules =
    Rules { tangents: partitioned, adjoint: None, batch: batch_of_partitions };
pub(super) const FIRST: Rules = Rules {
    tangents: |_, _, _| Ok(vec![None]),
    adjoint: None,
    batch: |batch, callee| Some(batch.emit(Operation::Call(callee.clone()), &[batch.spread(0)])),
};

fn selected(step: &Step, tangents: &[Change], _: &[bool]) -> Result<Vec<Change>> {
    let (values, kept) = (&step.operands[0], step.results[0].rank()? - 1);
    let (batch, row) = values.extents()?.split_at(kept);
    let len: Expr = row.iter().product();
    let shape = [batch, std::slice::from_ref(&len)].concat();
    let (order, changes) =
        (values.reshaped(&shape).argsort(-1), or_zeros(&tangents[0], values).reshaped(&shape));
    let middles = [&len - 1, len].map(|twice| position(twice.div_floor(2), DType::I32, &[]));
    let ranks = if step.operands.len() == 1 { &middles[..] } else { &step.operands[1..] };
    let at = |(ranks, result): (&DynArray, &DynArray)| {
        let shape = result.extents()?;
        let rows = (1..=kept).map(|axis| positions(axis, shape)).collect_vec();
        let places = order.gather((&rows, ranks.spread(shape)), Edge::Clamp);
        Ok(Some(changes.gather((&rows, places), Edge::Clamp)))
    };
    izip!(ranks, &step.results).map(at).collect()
}

/// The lanes become the first of the axes that are not ranked. Those follow the axis of the ranks.
fn batch_of_selections(batch: &Batch, callee: &Callee) -> Option<Result<Vec<DynArray>>> {
    let swapped = |array: &DynArray| {
        let (mut shape, mut indices) = (array.extents()?.to_vec(), index::axes(array.rank()?));
        shape.swap(0, 1);
        indices.swap(0, 1);
        Ok(array.view(indices, &shape))
    };
    let mut callee = callee.clone();
    *callee.options.first_mut()? += 1;
    let lanes = |ty: &Type| Type {
        dtype: ty.dtype,
        shape: prefixed(&ty.shape[0], &prefixed(batch.size, &ty.shape[1..])),
    };
    let ranks = (1..batch.operands.len()).map(|place| swapped(&batch.spread(place)));
    let results =
        [Ok(batch.spread(0))].into_iter().chain(ranks).collect::<Result<Vec<_>>>().and_then(|operands| {
            emit(Operation::Call(callee), &operands, batch.node.types.iter().map(lanes).collect())
        });
    Some(results.and_then(|results| results.iter().map(swapped).collect()))
}

fn partitioned(step: &Step, tangents: &[Change], _: &[bool]) -> Result<Vec<Change>> {
    let (values, name) = (&step.operands[0], super::partition::PARTITION.name.into());
    let order = Type { dtype: DType::I32, ..values.ty()?.clone() };
    let order =
        emit(Operation::Call(Callee { name, options: vec![1] }), &step.operands, vec![order])?.remove(0);
    Ok(vec![Some(or_zeros(&tangents[0], values).take_along(-1, &order, Edge::Clamp))])
}

fn batch_of_partitions(batch: &Batch, callee: &Callee) -> Option<Result<Vec<DynArray>>> {
    let ranks = batch.operands.get(1).filter(|ranks| !ranks.is_batched)?;
    Some(batch.emit(Operation::Call(callee.clone()), &[batch.spread(0), ranks.array.clone()]))
}
