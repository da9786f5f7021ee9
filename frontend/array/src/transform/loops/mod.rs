//! The derivatives of loops.

mod each;
mod hoist;
mod plan;
mod tape;

use fusewire_ir::graph::Operation;
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

pub(super) use self::each::{over_arrays, pull_by_elements};
pub(super) use self::hoist::with_sources_hoisted;
pub(super) use self::tape::Tape;
use super::Change;
use super::code::Step;
use super::flow::{Need, loop_body};
use super::forward::{self, or_zeros};
use super::shapes::NAME;
use crate::arrays::{from_nodes, nodes};
use crate::lazy::{Build, Scope};
use crate::{Array, DynArray};

/// A side of a branch is such a loop, and so is each loop that is made from one.
fn runs_at_most_once(bound: &DynArray) -> bool {
    plan::known_trips(bound).and_then(|trips| trips.known()) == Some(1)
}

/// Nothing may move out of a side, since it would then be computed and checked even if the side is not taken.
fn scope_for(bound: &DynArray) -> Scope {
    if runs_at_most_once(bound) { Scope::side() } else { Scope::new() }
}

/// A loop over arrays. `step` gets the trip's number and the state, and gives whether to go on and then the next state.
pub(super) fn looped(
    (bound, go): (&DynArray, &DynArray),
    state: &[DynArray],
    step: impl FnOnce(&DynArray, &[DynArray]) -> Result<Vec<DynArray>>,
) -> Result<Vec<DynArray>> {
    let operands = nodes(&(bound, go, state))?;
    let results = Build::new(NAME).repeat_from(scope_for(bound), operands, |trip, current| {
        nodes(&step(&trip.to_dyn(), &from_nodes(&state, Ok(current)))?)
    })?;
    Ok(from_nodes(&state, Ok(results)))
}

/// The same, for a loop that makes all of its trips.
pub(super) fn counted(
    trips: &DynArray,
    state: &[DynArray],
    step: impl FnOnce(&DynArray, &[DynArray]) -> Result<Vec<DynArray>>,
) -> Result<Vec<DynArray>> {
    looped((trips, &always()), state, |trip, state| Ok([vec![always()], step(trip, state)?].concat()))
}

fn always() -> DynArray {
    Array::constant(true).to_dyn()
}

/// One loop makes the state and its tangents, so the step gets new results. `needs` are those of the body's inputs.
pub(super) fn push(step: &mut Step, tangents: &[Change], needs: &[Need]) -> Result<Vec<Change>> {
    let ((body, offset), states) = (loop_body(&step.operation).expect("it is a loop"), step.results.len());
    let (operands, tangents) = (&step.operands[offset..], &tangents[offset..]);
    let carried = (1..=states).filter(|&slot| needs[slot].is_some()).collect_vec();
    let wanted = (0..=states).map(|slot| needs[slot].is_some()).collect_vec();
    let is_scalar = matches!(step.operation, Operation::While(_));
    let filled = |tangent: &Change, value: &DynArray| match is_scalar {
        true => tangent.clone().unwrap_or_else(|| value.zero()),
        false => or_zeros(tangent, value),
    };
    let mut state = operands[1..=states].to_vec();
    state.extend(carried.iter().map(|&slot| filled(&tangents[slot], &operands[slot])));
    let trip = |trip: &DynArray, state: &[DynArray]| {
        let inputs = [std::slice::from_ref(trip), &state[..states], &operands[states + 1..]].concat();
        let mut given = [&vec![None; states + 1], &tangents[states + 1..]].concat();
        izip!(&carried, &state[states..]).for_each(|(&slot, tangent)| given[slot] = Some(tangent.clone()));
        let (mut next, changes) = forward::push(&body, &inputs, &given, &wanted)?;
        next.extend(carried.iter().map(|&slot| filled(&changes[slot], &inputs[slot])));
        Ok(next)
    };
    let mut results = match is_scalar {
        true => each::looped(&step.operands[0], &state, trip)?,
        false => looped((&step.operands[0], &step.operands[1]), &state, trip)?,
    };
    let mut changes = vec![None; states];
    izip!(&carried, results.split_off(states)).for_each(|(slot, tangent)| changes[slot - 1] = Some(tangent));
    step.results = izip!(results, &step.results).map(|(new, old)| new.spread_like(old)).collect();
    Ok(changes)
}
