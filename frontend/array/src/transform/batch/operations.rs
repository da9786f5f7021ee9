//! The batched form of each of the graph's operations that has no loop.

use fusewire_ir::graph::{Operation, Type};
use fusewire_ir::index::{self, Expr, IndexOp};
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use super::{Batch, Lanes};
use crate::transform::cotangent::window;
use crate::transform::rules::indexed::in_range;
use crate::transform::shapes::{index_type, position, positions, prefixed, zeros};
use crate::{Array, DynArray, cond};

/// `None` if it must be done one lane at a time.
pub(super) fn rule(batch: &Batch) -> Option<Result<Vec<DynArray>>> {
    let Batch { node, operands, .. } = batch;
    let (same, rank, results) = (node.operation.clone(), node.shape().len(), node.types.len());
    let spread = |count: usize| (0..count).map(|place| batch.spread(place)).collect_vec();
    let from = |first: usize, rank: usize| operands[first..].iter().map(|it| it.aligned(rank)).collect_vec();
    let are_shared = |places: std::ops::Range<usize>| operands[places].iter().all(|it| !it.is_batched);
    let rank_of = |place: usize| batch.spread(place).rank().map_or(0, |rank| rank - 1);
    let lane = |rank: usize| vec![positions(0, &prefixed(batch.size, &vec![1.into(); rank]))];
    let all = operands.len();
    let (operation, operands) = match &node.operation {
        Operation::Map(_) => (same, from(0, rank)),
        Operation::View(indices) => {
            let moved = indices.iter().map(|index| index.at(&index::axes(rank + 1)[1..])).collect_vec();
            (Operation::View(prefixed(Expr::axis(0), &moved)), spread(1))
        }
        Operation::Gather(_) if operands[0].is_batched => {
            (same, [spread(1), lane(rank), from(1, rank)].concat())
        }
        Operation::Gather(_) => (same, [vec![operands[0].array.clone()], from(1, rank)].concat()),
        Operation::Slice if are_shared(1..all) => (same, [spread(1), vec![first()], from(1, 0)].concat()),
        Operation::Update { steps } if are_shared(2..all) => return Some(at_shared_starts(batch, steps)),
        Operation::Slice | Operation::Update { .. } => return Some(at_own_starts(batch)),
        Operation::Put => (
            same,
            [vec![batch.spread(0), values_to_put(batch), lanes_to_write(batch)], from(2, rank_of(1))]
                .concat(),
        ),
        Operation::Sort => (same, spread(all)),
        Operation::Reduce { combiner, axes } if are_shared(results..all) => {
            let axes = axes.iter().map(|axis| axis + 1).collect();
            (
                Operation::Reduce { combiner: combiner.clone(), axes },
                [spread(results), from(results, 0)].concat(),
            )
        }
        Operation::Scan { combiner, axis } if are_shared(results..all) => (
            Operation::Scan { combiner: combiner.clone(), axis: axis + 1 },
            [spread(results), from(results, 0)].concat(),
        ),
        Operation::Scatter(_) if are_shared(1..all - rank) => {
            let mut rest = from(1, rank_of(0));
            let indices = rest.split_off(all - rank - 1);
            (same, [spread(1), rest, lane(rank_of(0)), indices].concat())
        }
        _ => return None,
    };
    Some(batch.emit(operation, &operands))
}

fn first() -> DynArray {
    zeros(fusewire_ir::DType::I32, &[])
}

/// The lanes that make a write, aligned with its values. `None` if all do.
fn writers(batch: &Batch) -> Option<Array<bool>> {
    let rank = batch.spread(1).rank().map_or(0, |rank| rank - 1);
    batch.live.filter(|_| batch.spared[0]).map(|live| Lanes::batched(live.clone()).aligned(rank).typed())
}

/// The first index of a put. For a lane that is spared it is out of range, so the values are dropped.
fn lanes_to_write(batch: &Batch) -> DynArray {
    let rank = batch.spread(1).rank().map_or(0, |rank| rank - 1);
    let lanes = positions(0, &prefixed(batch.size, &vec![1.into(); rank]));
    writers(batch).map_or(lanes.clone(), |writers| cond(writers, &lanes, lanes.constant_like(-1.0)))
}

/// The choice tells a derivative that a spared lane's values are dropped, with any NaN in their slopes.
fn values_to_put(batch: &Batch) -> DynArray {
    writers(batch).map_or_else(|| batch.spread(1), |writers| batch.spread(1).only_where(&writers))
}

/// A lane that is spared writes back what its window holds.
fn at_shared_starts(batch: &Batch, steps: &[u64]) -> Result<Vec<DynArray>> {
    let (base, mut values, steps) = (batch.spread(0), batch.spread(1), [&[1], steps].concat());
    let starts =
        [first()].into_iter().chain(batch.operands[2..].iter().map(|it| it.array.clone())).collect_vec();
    if let Some(writers) = writers(batch) {
        values = cond(writers, &values, window(&base, &starts, &steps, values.extents()?));
    }
    batch.emit(Operation::Update { steps }, &[vec![base, values], starts].concat())
}

/// A window at another place in each lane is read by a gather, and written by a put.
fn at_own_starts(batch: &Batch) -> Result<Vec<DynArray>> {
    let (base, is_slice) = (batch.spread(0), batch.node.operation == Operation::Slice);
    let (window, steps) = match &batch.node.operation {
        Operation::Update { steps } => (batch.spread(1).ty()?.clone(), steps.clone()),
        _ => (
            Type { dtype: base.dtype()?, shape: prefixed(batch.size, batch.node.shape()) },
            vec![1; batch.node.shape().len()],
        ),
    };
    let (rank, starts) = (steps.len(), &batch.operands[batch.operands.len() - steps.len()..]);
    let mut indices = vec![if is_slice { positions(0, &window.shape) } else { lanes_to_write(batch) }];
    for (axis, start, step, extent) in izip!(1.., starts, steps, &base.extents()?[1..]) {
        let (step, dtype) = (step as i64, index_type(extent));
        let start =
            in_range(IndexOp::Clamp, &start.aligned(rank), &(extent - (&window.shape[axis] - 1) * step));
        indices.push(start.cast_to(dtype) + position(Expr::axis(axis) * step, dtype, &window.shape));
    }
    match (is_slice, batch.operands[0].is_batched) {
        (false, _) => batch.emit(Operation::Put, &[vec![base, values_to_put(batch)], indices].concat()),
        (_, true) => batch.emit(Operation::Gather(IndexOp::Clamp), &[vec![base], indices].concat()),
        _ => batch.emit(
            Operation::Gather(IndexOp::Clamp),
            &[&[batch.operands[0].array.clone()], &indices[1..]].concat(),
        ),
    }
}
