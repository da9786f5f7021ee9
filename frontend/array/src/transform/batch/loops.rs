//! Loops over a batch.

use std::sync::Arc;

use fusewire_ir::graph::{Graph, Node, Operation, Type, Value};
use fusewire_ir::index::Expr;
use fusewire_ir::{DType, Op};
use fusewire_runtime::Result;
use itertools::{Itertools, izip};
use rustc_hash::FxHashSet;

use super::{Batch, Lanes, batched_results, run};
use crate::transform::code::{Code, Level};
use crate::transform::flow::spread_over_trips;
use crate::transform::loops::{counted, looped};
use crate::transform::shapes::{emit, position, prefixed, size, zeros};
use crate::{DynArray, cond};

/// Does the operation for one lane after another.
pub(super) fn in_turn(batch: &Batch) -> Result<Vec<DynArray>> {
    let Node { operation, types } = batch.node;
    let blank = types.iter().map(|ty| zeros(ty.dtype, &prefixed(batch.size, &ty.shape))).collect_vec();
    if size(batch.size).known() == Some(0) {
        return Ok(blank);
    }
    counted(&position(batch.size.clone(), DType::I32, &[]), &blank, |lane, results| {
        let own = |Lanes { array, is_batched }: &Lanes| {
            if *is_batched { array.row(lane) } else { Ok(array.clone()) }
        };
        let operands: Vec<_> = batch.operands.iter().map(own).try_collect()?;
        let rows = emit(operation.clone(), &operands, types.to_vec())?;
        izip!(results, rows).map(|(result, row)| result.with_row(lane, &row)).collect()
    })
}

/// The writes that lead from a variable of a loop to its next value, if nothing else does. A lane that has finished
/// then keeps the variable by leaving those out, which costs far less than a choice between two whole arrays. The rule
/// for each operation that is accepted here must honour [`Batch::spared`].
fn writes_to(body: &Graph, variable: usize) -> Option<Vec<Value>> {
    let (mut value, mut writes) = (body.outputs[1 + variable], Vec::new());
    loop {
        let base = match &body.node(value).operation {
            &Operation::Input(slot) => return (slot as usize == variable).then_some(writes),
            Operation::Update { .. } | Operation::Put => 0,
            Operation::Repeat(inner) => {
                writes_to(inner, value.output as usize)?;
                2 + value.output as usize
            }
            _ => return None,
        };
        writes.push(value);
        value = body.operands(value)[base];
    }
}

/// If the lanes make different numbers of trips, it runs until the last has finished, and the others keep their state.
pub(super) fn over_arrays(batch: &Batch, body: &Graph) -> Result<Vec<DynArray>> {
    let (body, states, lanes) = (Code::new(body, Level::Trip), batch.node.types.len(), size(batch.size));
    let (bound, go, captured) = (&batch.operands[0], &batch.operands[1], &batch.operands[states + 2..]);
    let given = batch.operands[1..].iter().map(|operand| operand.is_batched).collect_vec();
    let marks = spread_over_trips(&body, &given, batched_results);
    let trips_differ = bound.is_batched || go.is_batched || marks[0];
    let marks = marks[1..=states].iter().map(|&is_batched| is_batched || trips_differ).collect_vec();
    let must_keep = |variable: usize| trips_differ || batch.spared[variable];
    let writes = (0..states).map(|it| writes_to(&body.graph, it).filter(|_| must_keep(it))).collect_vec();
    let sparing = writes.iter().flatten().flatten().copied().collect();
    let as_marked = |state: &[Lanes]| {
        izip!(state, &marks)
            .map(|(own, &is_batched)| if is_batched { own.spread(&lanes) } else { own.array.clone() })
            .collect_vec()
    };
    let advance =
        |trip: &DynArray, state: &[DynArray], live: Option<&DynArray>| -> Result<(DynArray, Vec<DynArray>)> {
            let state =
                izip!(state.iter().cloned(), &marks).map(|(array, &is_batched)| Lanes { array, is_batched });
            let trip = Lanes { array: trip.clone(), is_batched: false };
            let inputs = [trip].into_iter().chain(state).chain(captured.iter().cloned()).collect_vec();
            let outputs = run(&body, &inputs, (batch.size, live), &sparing)?;
            Ok((outputs[0].array.clone(), as_marked(&outputs[1..])))
        };
    let mut state = as_marked(&batch.operands[2..states + 2]);
    if !trips_differ {
        return looped((&bound.array, &go.array), &state, |trip, state| {
            advance(trip, state, batch.live).map(|(go_on, next)| [vec![go_on], next].concat())
        });
    }
    let has_trip = |trip: DynArray| trip.lt(&bound.array).to_dyn();
    let running =
        batch.live.into_iter().fold(go.spread(&lanes) & has_trip(bound.array.zero()), |all, live| all & live);
    let most = if bound.is_batched { bound.array.combined(Op::Max, &[0]) } else { bound.array.clone() };
    state.push(running.clone());
    let mut results = looped((&most, &running.combined(Op::Or, &[0])), &state, |trip, state| {
        let (running, (go_on, next)) =
            (&state[states], advance(trip, &state[..states], Some(&state[states]))?);
        let kept = izip!(next, state, &batch.node.types, &writes).map(|(next, current, ty, writes)| {
            let is_running = Lanes::batched(running.clone()).aligned(ty.shape.len()).typed::<bool>();
            if writes.is_some() { next } else { cond(is_running, next, current) }
        });
        let running = running & go_on & has_trip(trip + trip.constant_like(1.0));
        Ok([running.combined(Op::Or, &[0])].into_iter().chain(kept).chain([running.clone()]).collect())
    })?;
    results.pop();
    Ok(results)
}

/// The batch is one more axis of elements. An array that they gather from needs one more index.
pub(super) fn per_element(batch: &Batch, body: &Graph) -> Result<Vec<DynArray>> {
    let (rank, whole) = (batch.node.shape().len(), body.whole_inputs(batch.operands.len()));
    let own = |(operand, &is_whole): (&Lanes, &bool)| {
        if is_whole { operand.array.clone() } else { operand.aligned(rank) }
    };
    let mut operands = izip!(&batch.operands, &whole).map(own).collect_vec();
    if let Some(live) = batch.live {
        operands[0] = operands[0].only_where(&Lanes::batched(live.clone()).aligned(rank).typed());
    }
    let grown =
        izip!(&batch.operands, whole).map(|(operand, is_whole)| is_whole && operand.is_batched).collect_vec();
    if grown.contains(&true) {
        operands.push(position(Expr::axis(0), DType::I32, &prefixed(batch.size, batch.node.shape())));
    }
    batch.emit(Operation::While(Arc::new(reading_by_lane(body, &grown, batch.size))), &operands)
}

/// Scalar code some of whose whole inputs have `grown` a first axis. It takes the lane as one more input.
fn reading_by_lane(body: &Graph, grown: &[bool], size: &Expr) -> Graph {
    let mut batched = FxHashSet::default();
    body.rebuild(|new, node, operands| {
        if let Operation::Input(slot) = node.operation {
            let ty = Type { dtype: node.dtype(), shape: prefixed(size, node.shape()) };
            return grown[slot as usize]
                .then(|| new.add(node.operation.clone(), &[], ty))
                .inspect(|&it| _ = batched.insert(it));
        }
        let reads = operands.iter().map(|operand| batched.contains(operand)).collect_vec();
        let lane = reads
            .contains(&true)
            .then(|| new.add(Operation::Input(grown.len() as u32), &[], Type::scalar(DType::I32)))?;
        let (mut node, mut operands) = (node.clone(), operands.to_vec());
        if let Operation::While(inner) = &mut node.operation {
            *inner = Arc::new(reading_by_lane(inner, &reads, size));
            operands.push(lane);
        } else {
            operands.insert(1, lane);
        }
        Some(new.add_node(node, &operands))
    })
}
