//! Runs a plan on one rank.
//!
//! A rank that fails stops computing but keeps its place in every exchange, until the next agreement tells the
//! others. So a step needs no agreement of its own, and an `Err` here is always one that all ranks have.

use std::sync::Arc;

use fusewire_ir::Scalar;
use fusewire_ir::passes::Passes;
use fusewire_runtime::{Arguments, Data, Error, Evaluator, HostData, Result};
use itertools::Itertools;

use crate::job::{Turn, guarded};
use crate::schedule::{Around, Schedule};
use crate::split::{Local, Loop, RankStep, Source, SplitPlan};

/// A loop with no condition looks for failures after this many trips.
const TRIPS_BETWEEN_AGREEMENTS: i32 = 64;

/// This rank's share of each of some arrays. It has none of what it has not computed.
pub(crate) type Shares = Vec<Option<Data>>;

/// One evaluation.
pub(crate) struct Run<'a> {
    pub turn: Turn<'a>,
    pub local: &'a dyn Evaluator,
    pub passes: &'a Passes,
    pub failure: Option<Error>,
    /// Memory for messages, which each exchange hands on to the next.
    pub spare: Vec<u8>,
    /// A share that may be written over, though the caller's array holds it too.
    pub donated: Option<Data>,
}

/// The value of a `bool` or an `i32`.
fn read(data: &Option<Data>) -> Result<i32> {
    let data = data.as_ref().expect("every rank has a scalar");
    Ok(if data.size() == 1 { data.to_vec::<u8>()?[0].into() } else { data.to_vec()?[0] })
}

impl Run<'_> {
    /// Does some work by itself, unless this rank has failed.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&Self) -> Result<T>) -> Option<T> {
        if self.failure.is_some() {
            return None;
        }
        guarded(|| work(self)).map_err(|error| self.failure = Some(error)).ok()
    }

    /// Fails on all ranks if any has failed, and otherwise gives the greatest of their numbers.
    pub fn agree(&mut self, purpose: &str, number: u64) -> Result<u64> {
        self.turn.greatest(purpose, self.failure.take().map_or(Ok(number), Err))
    }

    /// Whether a step updates a share that nothing will read again.
    fn may_overwrite(&self, step: &RankStep, around: &Around, slots: &[Option<Data>]) -> bool {
        let is_spent = |slot: &usize| {
            around.spent.contains(slot) && !step.loops.iter().any(|inner| inner.operands.contains(slot))
        };
        step.overwritten.filter(is_spent).and_then(|slot| slots[slot].as_ref()).is_some_and(|share| {
            let is_donated = self.donated.as_ref().is_some_and(|donated| Arc::ptr_eq(donated, share));
            // Besides the slot, this run and the caller's array hold a donated share.
            Arc::strong_count(share) == if is_donated { 3 } else { 1 }
        })
    }

    pub fn evaluate(
        &self,
        local: &Local,
        slots: &[Option<Data>],
        fetched: &[Option<Data>],
        scalars: &[Scalar],
        overwrites_first: bool,
    ) -> Result<Vec<Data>> {
        if local.graph.outputs.is_empty() {
            return Ok(Vec::new());
        }
        let arrays = local.inputs.iter().map(|&(source, _)| match source {
            Source::Own(slot) => slots[slot].clone().expect("a share is computed before it is used"),
            Source::Fetched(region) => {
                fetched[region].clone().expect("a region is fetched before it is used")
            }
        });
        let arguments =
            Arguments { arrays: arrays.collect(), scalars: scalars.to_vec(), sizes: local.sizes.clone() };
        if overwrites_first {
            self.local.evaluate_over(&local.graph, &arguments, self.passes)
        } else {
            self.local.evaluate(&local.graph, &arguments, self.passes)
        }
    }

    /// `inputs` are in the order of the plan's. `kept` has the regions that earlier trips of a loop have fetched.
    pub fn plan(
        &mut self,
        (plan, schedule): (&SplitPlan, &Schedule),
        inputs: Shares,
        scalars: &[Scalar],
        kept: &mut Vec<Shares>,
    ) -> Result<Shares> {
        let mut slots: Shares = vec![None; plan.arrays.len()];
        plan.inputs.iter().zip(inputs).for_each(|(&(_, slot), share)| slots[slot] = share);
        for (number, (step, around)) in plan.steps.iter().zip(&schedule.0).enumerate() {
            if number == kept.len() {
                around.once.run(self, &slots, kept.push_mut(vec![None; step.regions.len()]))?;
            }
            let mut fetched = kept[number].clone();
            around.always.run(self, &slots, &mut fetched)?;
            let overwrites = self.may_overwrite(step, around, &slots);
            let results =
                self.attempt(|run| run.evaluate(&step.local, &slots, &fetched, scalars, overwrites));
            drop(fetched);
            step.results
                .iter()
                .zip(results.into_iter().flatten())
                .for_each(|(&slot, share)| slots[slot] = Some(share));
            let operands =
                |inner: &Loop| inner.operands.iter().map(|&slot| slots[slot].clone()).collect_vec();
            let operands = step.loops.iter().map(operands).collect_vec();
            around.spent.iter().for_each(|&slot| slots[slot] = None);
            for (inner, schedule, operands) in itertools::izip!(&step.loops, &around.loops, operands) {
                let state = self.repeat(inner, schedule, operands)?;
                inner.results.iter().zip(state).for_each(|(&slot, share)| slots[slot] = share);
            }
        }
        for (slot, failure) in &plan.checks {
            let failed = || Err(Error::from(failure));
            self.attempt(|_| if read(&slots[*slot])? == 0 { failed() } else { Ok(()) });
        }
        Ok(plan.outputs.iter().map(|&slot| slots[slot].clone()).collect())
    }

    fn repeat(&mut self, repeat: &Loop, schedule: &Schedule, mut operands: Shares) -> Result<Shares> {
        let trips = self.attempt(|_| if read(&operands[1])? == 0 { Ok(0) } else { read(&operands[0]) });
        let trips = self.agree("start a loop", trips.unwrap_or(0).max(0) as u64)? as i32;
        let (mut given, states, mut kept) = (operands.split_off(2), repeat.results.len(), Vec::new());
        for trip in 0..trips {
            let inputs = repeat.body.inputs.iter().map(|&(number, _)| given[number].clone()).collect();
            // The body can then free the old state as soon as it has done with it.
            given[..states].fill(None);
            let mut outputs = self.plan((&repeat.body, schedule), inputs, &[trip.into()], &mut kept)?;
            let go_on = outputs.split_off(states).pop();
            given.splice(..states, outputs);
            if go_on.is_some() || (trip + 1) % TRIPS_BETWEEN_AGREEMENTS == 0 {
                // If devices differ in a last bit, the ranks must still make the same trips.
                let stop = go_on.and_then(|go_on| self.attempt(|_| read(&go_on))) == Some(0);
                if self.agree("go on with a loop", stop.into())? == 1 {
                    break;
                }
            }
        }
        given.truncate(states);
        Ok(given)
    }
}

/// What a rank has of an array with fewer rows than there are ranks, if it comes after them.
pub(crate) fn no_elements() -> Data {
    Arc::new(HostData::new(Vec::<u64>::new()))
}
