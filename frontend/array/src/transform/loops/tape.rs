//! Backwards through a loop over arrays.
//!
//! The adjoint of one trip is traced first. That shows which of the body's values it uses, and only those go on the tape.
//! So a loop that is linear keeps nothing, and a large array that a loop only fills is never copied.

use fusewire_ir::graph::{Graph, Type, Value};
use fusewire_ir::index::Expr;
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use super::plan::{Plan, Segments, lowest_bit, number, worth_keeping};
use super::{always, counted, looped, runs_at_most_once, scope_for};
use crate::transform::Change;
use crate::transform::code::{Code, Level, Traced};
use crate::transform::flow::Need;
use crate::transform::forward::or_zeros;
use crate::transform::idioms::prepared;
use crate::transform::reverse::Reverse;
use crate::transform::shapes::{prefixed, zeros};
use crate::{DynArray, cond};

/// A loop that has been run, with what it kept.
pub(in crate::transform) struct Tape {
    trip: Trip,
    /// How many trips it made.
    count: DynArray,
    plan: Plan,
    /// The tapes, or if it has segments, the state at the start of each.
    stored: Vec<DynArray>,
}

/// One trip of a loop, in each direction.
struct Trip {
    body: Code,
    /// The body's inputs on the first trip. The first only has the type of the trip's number.
    inputs: Vec<DynArray>,
    states: usize,
    /// The inputs that get a cotangent: variables, and then arrays that every trip adds to.
    carried: Vec<usize>,
    /// It takes the trip's number, the state and the carried cotangents, and gives those for the trip before.
    back: Traced,
    /// What it needs of the body: each value there, and in its own graph.
    kept: Vec<(Value, Value)>,
    /// The variables that those depend on, over any number of trips.
    replayed: Vec<usize>,
}

impl Tape {
    /// Gives the loop's results too. `needs` are those of its body's inputs.
    pub fn record(body: &Graph, operands: &[DynArray], needs: &[Need]) -> Result<(Vec<DynArray>, Tape)> {
        let (bound, go) = (&operands[0], &operands[1]);
        let trip = Trip::new(body, [std::slice::from_ref(bound), &operands[2..]].concat(), needs)?;
        let is_counted = go.node()?.literal() == Some(true.into())
            && body.as_constant(body.outputs[0]) == Some(true.into());
        let plan = match trip.kept.is_empty() {
            true => Plan::Whole(0.into()),
            false => Plan::new(bound, is_counted, [&trip.kept_types(), &trip.replayed_types()?]),
        };
        // The way back must depend on something that the loop has made, so that it makes the loop's checks too.
        let counter =
            (!is_counted || (trip.replayed.is_empty() && !body.checks.is_empty())).then(|| number(0));
        let (mut results, stored) = match &plan {
            Plan::Whole(length) => trip.run_taping((bound, go), counter.as_slice(), length)?,
            Plan::Segments(segments) => {
                trip.run_in_segments((bound, go), counter.as_slice(), segments, is_counted)?
            }
        };
        let count = results.split_off(trip.states).pop().unwrap_or_else(|| bound.maximum(bound.zero()));
        Ok((results, Tape { trip, count, plan, stored }))
    }

    /// The cotangents of the loop's operands.
    pub fn pull(&self, cotangents: &[Change]) -> Result<Vec<Change>> {
        let Trip { carried, inputs, .. } = &self.trip;
        let last = |&slot: &usize| or_zeros(cotangents.get(slot - 1).unwrap_or(&None), &inputs[slot]);
        let last = carried.iter().map(last).collect_vec();
        let first = match &self.plan {
            Plan::Whole(_) => self.trip.run_back((&number(0), &self.count), &self.stored, &last)?,
            Plan::Segments(segments) => self.back_through_segments(segments, &last)?,
        };
        let mut found = vec![None; inputs.len() + 1];
        izip!(carried, first).for_each(|(slot, cotangent)| found[slot + 1] = Some(cotangent));
        Ok(found)
    }

    /// The tapes pass from one segment to the next, so that they are made only once.
    fn back_through_segments(&self, segments: &Segments, last: &[DynArray]) -> Result<Vec<DynArray>> {
        let (trip, length) = (&self.trip, number(&segments.length));
        let (count, tapes) = (segments_in(&self.count, &length), blank(&trip.kept_types(), &segments.length));
        let changing = if segments.shares_slots { &self.stored[..] } else { &[] };
        counted(&count, &[last, &tapes, changing].concat(), |done, state| {
            let (cotangents, rest) = state.split_at(last.len());
            let (tapes, changing) = rest.split_at(tapes.len());
            let segment = &count - number(1) - done;
            let changing = trip.refilled(segments, (&segment, done), changing)?;
            let starts = if segments.shares_slots { &changing } else { &self.stored };
            let first = &segment * &length;
            let span = (&first, &(&self.count - &first).minimum(&length));
            let tapes =
                trip.replay(span, &rows(starts, &segments.slot(&segment))?, tapes)?.split_off(starts.len());
            Ok([trip.run_back(span, &tapes, cotangents)?, tapes, changing].concat())
        })
    }
}

impl Trip {
    fn new(body: &Graph, inputs: Vec<DynArray>, needs: &[Need]) -> Result<Trip> {
        let (states, body) = (body.outputs.len() - 1, prepared(&Code::new(body, Level::Trip)));
        let carried = needs.iter().positions(|need| need.is_some()).collect_vec();
        let candidates = worth_keeping(&body.graph, &inputs[1..=states]);
        let arguments =
            inputs[..=states].iter().chain(carried.iter().map(|&slot| &inputs[slot])).cloned().collect_vec();
        let mut reached = Vec::new();
        let back = Traced::within(scope_for(&inputs[0]), &arguments, |given| {
            let own = [&given[..=states], &inputs[states + 1..]].concat();
            let varying = needs.iter().map(|need| need.is_some()).collect_vec();
            let reverse = Reverse::new(&body, &own, &varying, &needs[..=states])?;
            let (mut cotangents, mut sums) = (vec![None; states + 1], vec![None; inputs.len()]);
            for (&slot, given) in izip!(&carried, &given[states + 1..]) {
                *if slot <= states { &mut cotangents[slot] } else { &mut sums[slot] } = Some(given.clone());
            }
            let found = reverse.pull(&cotangents, &sums)?;
            reached = candidates.into_iter().filter(|&value| reverse.values[value].is_some()).collect();
            let earlier = carried.iter().map(|&slot| or_zeros(&found[slot], &inputs[slot]));
            Ok(earlier.chain(reverse.values.of(&reached)).collect())
        })?;
        let mut trip = Trip { body, inputs, states, carried, back, kept: Vec::new(), replayed: Vec::new() };
        trip.kept = trip.used_among(&reached);
        trip.replayed = trip.variables_behind_kept();
        Ok(trip)
    }

    /// What the way back computes: the cotangents, and any checks.
    fn roots_of_back(&self) -> Vec<Value> {
        let (code, conditions) = (&self.back.code, self.back.code.conditions().map(|(_, holds)| holds));
        code.graph.outputs[..self.carried.len()].iter().copied().chain(conditions).collect()
    }

    fn used_among(&self, candidates: &[Value]) -> Vec<(Value, Value)> {
        let (code, own) = (&self.back.code, &self.back.code.graph.outputs[self.carried.len()..]);
        let needed = code.needed(&self.roots_of_back(), own);
        let varies = |value: Value| code.slot(code.graph.node(value)).is_none_or(|slot| slot <= self.states);
        let pairs = izip!(candidates.iter().copied(), own.iter().copied());
        pairs.filter(|&(_, own)| needed[own] && varies(own)).unique_by(|&(_, own)| own).collect()
    }

    fn variables_behind_kept(&self) -> Vec<usize> {
        let (graph, mut variables) = (&self.body.graph, Vec::new());
        loop {
            let needed = self.body.needed(&self.roots_of_replay(&variables, true), &[]);
            let read = graph
                .nodes()
                .filter(|&(value, _)| needed[value])
                .filter_map(|(_, node)| self.body.slot(node));
            let read = read.filter(|slot| (1..=self.states).contains(slot)).sorted().dedup().collect_vec();
            if read == variables {
                return variables;
            }
            variables = read;
        }
    }

    fn roots_of_replay(&self, variables: &[usize], is_taping: bool) -> Vec<Value> {
        let kept = self.kept.iter().filter(|_| is_taping).map(|&(value, _)| value);
        variables.iter().map(|&slot| self.body.graph.outputs[slot]).chain(kept).collect()
    }

    fn kept_types(&self) -> Vec<Type> {
        self.kept.iter().map(|&(value, _)| self.body.graph.type_of(value).clone()).collect()
    }

    fn replayed_types(&self) -> Result<Vec<Type>> {
        self.replayed.iter().map(|&slot| self.inputs[slot].ty().cloned()).collect()
    }

    /// One trip of the whole loop, with its checks: whether to go on, and the next state. A counter may follow the state.
    /// Also gives the values that are to be kept.
    fn advance(&self, trip: &DynArray, state: &[DynArray], is_taping: bool) -> Result<[Vec<DynArray>; 2]> {
        let (state, counter) = state.split_at(self.states);
        let (inputs, kept) = (
            [std::slice::from_ref(trip), state, &self.inputs[self.states + 1..]].concat(),
            self.roots_of_replay(&[], is_taping),
        );
        let values = self.body.copy_from(
            &inputs,
            &[self.body.outputs_and_conditions(), kept.clone()].concat(),
            &[],
        )?;
        let mut next = values.of(&self.body.graph.outputs);
        // The condition must stay a plain constant where it is one.
        let checked = self.body.checked(&values, next.split_off(1));
        next.extend(checked.into_iter().chain(counter.iter().map(|_| trip + number(1))));
        Ok([next, values.of(&kept)])
    }

    /// Gives the last state with the counter, and the tapes.
    fn run_taping(
        &self,
        control: (&DynArray, &DynArray),
        counter: &[DynArray],
        length: &Expr,
    ) -> Result<(Vec<DynArray>, Vec<DynArray>)> {
        let (own, tapes) =
            ([&self.inputs[1..=self.states], counter].concat(), blank(&self.kept_types(), length));
        let mut results = looped(control, &[&own[..], &tapes].concat(), |trip, state| {
            let (state, tapes) = state.split_at(own.len());
            let [next, kept] = self.advance(trip, state, true)?;
            Ok([next, with_rows(tapes, trip, &kept)?].concat())
        })?;
        let tapes = results.split_off(own.len());
        Ok((results, tapes))
    }

    /// Gives the last state with the counter, and the state at the start of each segment.
    fn run_in_segments(
        &self,
        (bound, go): (&DynArray, &DynArray),
        counter: &[DynArray],
        segments: &Segments,
        is_counted: bool,
    ) -> Result<(Vec<DynArray>, Vec<DynArray>)> {
        let (own, length) = ([&self.inputs[1..=self.states], counter].concat(), number(&segments.length));
        let starts = blank(&self.replayed_types()?, &segments.slots);
        let mut results =
            looped((&segments_in(bound, &length), go), &[&own[..], &starts].concat(), |segment, state| {
                let (state, starts) = state.split_at(own.len());
                let replayed = self.replayed.iter().map(|slot| state[slot - 1].clone()).collect_vec();
                let (first, flag) = (segment * &length, (!is_counted).then(always));
                let trips = (bound - &first).minimum(&length);
                let mut last =
                    looped((&trips, &always()), &[state, flag.as_slice()].concat(), |trip, state| {
                        let [mut next, _] = self.advance(&(&first + trip), &state[..own.len()], false)?;
                        next.extend(flag.as_ref().map(|_| next[0].clone()));
                        Ok(next)
                    })?;
                let go_on = last.split_off(own.len()).pop().unwrap_or_else(always);
                Ok([vec![go_on], last, with_rows(starts, &segments.slot(segment), &replayed)?].concat())
            })?;
        let starts = results.split_off(own.len());
        Ok((results, starts))
    }

    /// Makes some trips again from the first one's number, and fills the tapes if there are any. Gives the replayed
    /// variables, and then the tapes.
    fn replay(
        &self,
        (first, trips): (&DynArray, &DynArray),
        start: &[DynArray],
        tapes: &[DynArray],
    ) -> Result<Vec<DynArray>> {
        let roots = self.roots_of_replay(&self.replayed, !tapes.is_empty());
        counted(trips, &[start, tapes].concat(), |trip, state| {
            let (variables, tapes) = state.split_at(start.len());
            let mut inputs = self.inputs.clone();
            inputs[0] = first + trip;
            izip!(&self.replayed, variables).for_each(|(&slot, variable)| inputs[slot] = variable.clone());
            let mut next = self.body.copy_from(&inputs, &roots, &[])?.of(&roots);
            let kept = next.split_off(start.len());
            Ok([next, with_rows(tapes, trip, &kept)?].concat())
        })
    }

    /// Brings shared slots up to a segment, given that they held what the one after it needed.
    fn refilled(
        &self,
        segments: &Segments,
        (segment, done): (&DynArray, &DynArray),
        starts: &[DynArray],
    ) -> Result<Vec<DynArray>> {
        let (length, one) = (number(&segments.length), number(1));
        let missing = cond(done.eq(done.zero()), done.zero(), lowest_bit(&(segment + &one)) - &one);
        counted(&missing, starts, |step, starts| {
            let earlier = segment - &missing + step;
            let state =
                self.replay((&(&earlier * &length), &length), &rows(starts, &segments.slot(&earlier))?, &[])?;
            with_rows(starts, &segments.slot(&(earlier + &one)), &state)
        })
    }

    /// Takes the cotangents from after the last of some trips to before the first.
    fn run_back(
        &self,
        (first, trips): (&DynArray, &DynArray),
        tapes: &[DynArray],
        last: &[DynArray],
    ) -> Result<Vec<DynArray>> {
        let (code, roots) = (&self.back.code, self.roots_of_back());
        let (bound, go) = match runs_at_most_once(&self.inputs[0]) {
            true => (number(1), trips.gt(trips.zero()).to_dyn()),
            false => (trips.clone(), always()),
        };
        looped((&bound, &go), last, |done, cotangents| {
            let trip = trips - number(1) - done;
            let known = izip!(self.kept.iter().map(|&(_, own)| own), rows(tapes, &trip)?).collect_vec();
            let arguments = [&[first + trip], &self.inputs[1..=self.states], cotangents].concat();
            let values = code.copy_from(&self.back.inputs(&arguments), &roots, &known)?;
            let earlier = self.back.guarded(code.checked(&values, values.of(&roots[..cotangents.len()])));
            Ok([vec![always()], earlier].concat())
        })
    }
}

/// It is 0 or less for no trips.
fn segments_in(trips: &DynArray, length: &DynArray) -> DynArray {
    (trips.maximum(trips.zero()) - number(1)).floor_div(length) + number(1)
}

fn blank(rows: &[Type], length: &Expr) -> Vec<DynArray> {
    rows.iter().map(|row| zeros(row.dtype, &prefixed(length, &row.shape))).collect()
}

fn rows(arrays: &[DynArray], place: &DynArray) -> Result<Vec<DynArray>> {
    arrays.iter().map(|array| array.row(place)).collect()
}

fn with_rows(arrays: &[DynArray], place: &DynArray, rows: &[DynArray]) -> Result<Vec<DynArray>> {
    izip!(arrays, rows).map(|(array, row)| array.with_row(place, row)).collect()
}
