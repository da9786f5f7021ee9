//! Backwards through a loop that each element runs for itself, where there is no memory for a tape.
//!
//! An element with few inputs finds its derivative by each of them going forwards, in registers. Any other loop is
//! rewritten as one over whole arrays, in which an element that has finished keeps its state.

use fusewire_ir::Op;
use fusewire_ir::graph::Operation;
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use super::{always, counted};
use crate::arrays::from_nodes;
use crate::lazy::Build;
use crate::transform::code::{Code, Level, Step, Traced};
use crate::transform::flow::Need;
use crate::transform::rules::elementwise::without_dropped_nans;
use crate::transform::shapes::{NAME, total};
use crate::transform::{Change, forward};
use crate::{Array, DynArray, cond};

/// Each input takes a loop of its own, and this many are still faster than a tape.
const FEW_INPUTS: usize = 8;

/// As [`super::looped`], for scalar code. `step` gives whether to make this trip.
pub(super) fn looped(
    bound: &DynArray,
    state: &[DynArray],
    step: impl FnOnce(&DynArray, &[DynArray]) -> Result<Vec<DynArray>>,
) -> Result<Vec<DynArray>> {
    let results =
        Build::new(NAME).each(bound.typed(), &state, |trip, state| match step(&trip.to_dyn(), state) {
            Ok(outputs) => (outputs[0].typed(), outputs[1..].to_vec()),
            Err(error) => (Array::from_node(Err(error)), state.clone()),
        })?;
    Ok(from_nodes(&state, Ok(results)))
}

fn body(step: &Step) -> Code {
    let Operation::While(body) = &step.operation else { unreachable!("it is a per-element loop") };
    Code::new(body, Level::Scalars)
}

/// `None` unless the wanted operands are a few real numbers for each element.
pub(in crate::transform) fn pull_by_elements(
    step: &Step,
    cotangents: &[Change],
    (wanted, need): (&[bool], Need),
) -> Option<Result<Vec<Change>>> {
    let (whole, chosen) =
        (body(step).graph.whole_inputs(wanted.len()), wanted.iter().positions(|&is| is).collect_vec());
    let is_real = |array: &DynArray| array.dtype().is_ok_and(|dtype| !dtype.is_complex());
    let suits = chosen.len() <= FEW_INPUTS
        && chosen.iter().all(|&place| !whole[place] && is_real(&step.operands[place]))
        && step.results.iter().all(is_real);
    suits.then(|| {
        let traced = Traced::like(&step.operands, |operands| step.again(operands))?;
        let (mut found, is_used) =
            (vec![None; wanted.len()], cotangents.iter().map(Option::is_some).collect_vec());
        for place in chosen {
            let (operand, mut unit) = (&step.operands[place], vec![None; wanted.len()]);
            unit[place] = Some(operand.constant_like(1.0));
            let (_, slopes) = forward::push(&traced.code, &step.operands, &unit, &is_used)?;
            let terms = izip!(slopes, cotangents).map(|(slope, cotangent)| {
                let (term, cotangent) = (cotangent.as_ref()? * slope?, cotangent.as_ref()?);
                Some(
                    if need.may_be_dropped() { without_dropped_nans(term, cotangent) } else { term }
                        .cast_like(operand),
                )
            });
            if let Some(sum) = total(terms) {
                found[place] = Some(sum.summed(step.results[0].extents()?, operand.extents()?)?);
            }
        }
        Ok(found)
    })
}

pub(in crate::transform) fn over_arrays(step: &Step) -> Result<Vec<DynArray>> {
    let (body, shape, states) = (body(step), step.results[0].extents()?, step.results.len());
    let (bound, captured) = (&step.operands[0], &step.operands[states + 1..]);
    let mut state = step.operands[1..=states].iter().map(|array| array.spread(shape)).collect_vec();
    let outputs = |trip: &DynArray, state: &[DynArray]| -> Result<Vec<DynArray>> {
        let outputs = body.run(&[std::slice::from_ref(trip), &state[..states], captured].concat())?;
        Ok(outputs.iter().map(|output| output.spread(shape)).collect())
    };
    if bound.rank()? == 0 && body.graph.as_constant(body.graph.outputs[0]) == Some(true.into()) {
        return counted(bound, &state, |trip, state| Ok(outputs(trip, state)?.split_off(1)));
    }
    state.push(always().spread(shape));
    let most = bound.combined(Op::Max, &(0..bound.rank()?).collect_vec());
    let mut results = super::looped((&most, &always()), &state, |trip, state| {
        let outputs = outputs(trip, state)?;
        let goes = state[states].typed::<bool>() & trip.lt(bound) & outputs[0].typed::<bool>();
        let next = izip!(&outputs[1..], state).map(|(next, current)| cond(&goes, next, current));
        Ok([goes.any(..).to_dyn()].into_iter().chain(next).chain([goes.to_dyn()]).collect())
    })?;
    results.pop();
    Ok(results)
}
