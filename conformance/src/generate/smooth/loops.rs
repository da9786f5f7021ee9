//! Loops whose states cannot all be kept for the way back: long ones, and those whose bound is far too large.

use fusewire::{Array, DType, DynArray, for_each, repeat, repeat_while, while_each};

use super::{number, squashed};
use crate::generate::loops::fitted;
use crate::generate::{Flavour, Generator, INEXACT, Steered, Value};

/// The oracle runs each trip several times.
const MAX_ELEMENTS: usize = 60;

/// Either side of some squares, since checkpoints are about a root apart.
const LONG_TRIPS: &[i32] = &[63, 64, 65, 100, 143, 145, 256, 257, 311];

fn small_state(g: &mut Generator) -> Option<Value> {
    let is_small = g.depth == 0 && g.case.shape.iter().product::<usize>() <= MAX_ELEMENTS;
    is_small.then(|| g.of(INEXACT)).filter(|state| state.len() <= MAX_ELEMENTS)
}

/// A short step in a random direction. The loop neither forgets its early trips nor turns chaotic.
fn advanced(g: &mut Generator, state: &Value, trip: &Array<i32>, per_element: bool) -> DynArray {
    let trip = Value::element(&(trip % 7).to_dyn(), DType::I32);
    let body = |g: &mut Generator| {
        g.steps(2);
        let computed = g.reuse(|_| true).expect("a body has its state");
        let direction = match per_element {
            true => computed.cast(state.dtype).array,
            false => fitted(&computed, state).unwrap_or(state.array.clone()),
        };
        // The slope differs from trip to trip, so a wrong state on the way back shows.
        let pull = squashed(&(direction + &state.array + trip.cast(state.dtype).array * number(state, 0.25)));
        &state.array + pull * number(state, 1.0 / 64.0)
    };
    match per_element {
        true => g.scalar_code(vec![trip.clone(), Value::element(state, state.dtype)], body),
        false => g.inside(vec![trip.clone(), state.clone()], body),
    }
}

pub(super) fn long(g: &mut Generator) -> Option<DynArray> {
    let (initial, per_element, most) = (small_state(g)?, g.one_in(2), g.pick(LONG_TRIPS));
    let trips = match g.one_in(3) {
        true => g.input_of(Flavour::Whole(i64::from(most) - 20, most.into()), DType::I32, &[]).array,
        false => g.single(most.into()),
    };
    let step = |trip: &Array<i32>, state: &DynArray| {
        advanced(g, &Value { array: state.clone(), ..initial.clone() }, trip, per_element)
    };
    Some(match per_element {
        true => for_each(trips.typed::<i32>(), &initial.array, step),
        false => repeat(trips.typed::<i32>(), &initial.array, step),
    })
}

/// It ends on a test of integers. With a test in doubt, the oracle would go on to the bound.
pub(super) fn unbounded(g: &mut Generator) -> Option<DynArray> {
    let (initial, per_element) = (small_state(g)?, g.one_in(2));
    // The oracle copies a whole tape on each trip, and a huge bound's tape takes it minutes once it is transformed again.
    let is_composed = g.case.plan.as_ref().is_some_and(|plan| !plan.inner.is_empty());
    let bounds = if is_composed { [100, 200, 300] } else { [1_000_000, 1 << 30, i32::MAX] };
    let (bound, most) = (g.pick(&bounds), g.pick(&[3, 12, 70]));
    let shape = if per_element { &initial.shape[..] } else { &[] };
    let what = if per_element { Steered::While } else { Steered::Repeat };
    Some(g.steered((what, most, shape), |g, wanted| {
        let condition = |(left, _): &(Array<i32>, DynArray)| left.gt(0);
        let step = |(left, state): &(Array<i32>, DynArray)| {
            (left - 1, advanced(g, &Value { array: state.clone(), ..initial.clone() }, left, per_element))
        };
        match per_element {
            true => while_each(bound, (wanted, &initial.array), condition, step).1,
            false => repeat_while(bound, (wanted, &initial.array), condition, step).1,
        }
    }))
}
