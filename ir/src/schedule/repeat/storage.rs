//! Where a trip's arrays live when many trips are one kernel, which cannot hand buffers on as the host does.
//!
//! Each variable of the state has one buffer for the whole run. Its next value is computed in that buffer if it is an
//! update of the old one, or if the old one is no longer needed by then. Otherwise it is copied there after the trip.

use itertools::Itertools;

use crate::DType;
use crate::index::Expr;
use crate::program::{Buffer, BufferId, Launch, Program, Step};

pub(super) struct Storage<'a> {
    /// The trip's buffers, and then the run's own.
    pub buffers: Vec<Buffer>,
    /// The buffer that stands for each of the trip's.
    pub home: Vec<BufferId>,
    /// The buffer of each variable.
    pub states: Vec<BufferId>,
    /// For each variable that changes, the input that it starts as, and its buffer.
    pub taken: Vec<(BufferId, BufferId)>,
    /// The trip's launches, with the copies that its updates still need.
    pub launches: Vec<&'a Launch>,
    /// What is copied where after the trip, in order.
    pub moves: Vec<(BufferId, BufferId)>,
}

impl<'a> Storage<'a> {
    /// `None` if an input has two names, which only happens with the passes off.
    pub fn new(trip: &'a Program, states: usize) -> Option<Storage<'a>> {
        trip.buffers.iter().filter_map(|buffer| buffer.input).all_unique().then_some(())?;
        let (taken, launches, moves) = Default::default();
        let home = (0..trip.buffers.len()).collect();
        let mut storage =
            Storage { buffers: trip.buffers.clone(), home, states: Vec::new(), taken, launches, moves };
        trip.outputs[..states].iter().zip(0..).for_each(|(&next, slot)| storage.add_variable(slot, next));
        storage.follow_updates(trip);
        storage.compute_in_place(trip);
        storage.plan_moves(trip);
        Some(storage)
    }

    pub fn add(&mut self, dtype: DType, len: Expr, input: Option<u32>) -> BufferId {
        self.buffers.push(Buffer { dtype, len, input });
        self.buffers.len() - 1
    }

    fn add_variable(&mut self, slot: u32, next: BufferId) {
        let Buffer { dtype, len, input } = self.buffers[next].clone();
        if input == Some(slot) {
            return self.states.push(next);
        }
        let state = self.add(dtype, len.clone(), None);
        let read = self.buffers.iter().position(|buffer| buffer.input == Some(slot));
        read.inspect(|&read| self.home[read] = state);
        let input = read.unwrap_or_else(|| self.add(dtype, len, Some(slot)));
        self.taken.push((input, state));
        self.states.push(state);
    }

    fn follow_updates(&mut self, trip: &'a Program) {
        for step in &trip.steps {
            match step {
                Step::Launch(launch) => self.launches.push(launch),
                // An input that stays one is read again on the next trip.
                Step::Take(take)
                    if take.is_last_use && self.buffers[self.home[take.from]].input.is_none() =>
                {
                    self.home[take.to] = self.home[take.from]
                }
                Step::Take(take) => self.launches.push(&take.copy),
                _ => {}
            }
        }
    }

    fn compute_in_place(&mut self, trip: &Program) {
        let read_at_the_end = trip.steps.iter().filter(|step| matches!(step, Step::Require(..)));
        let read_at_the_end =
            read_at_the_end.flat_map(Step::buffers).chain(trip.outputs.iter().copied()).collect_vec();
        let uses = self.launches.iter().map(|launch| &launch.buffers).chain([&read_at_the_end]).collect_vec();
        for (&state, &output) in self.states.iter().zip(&trip.outputs) {
            let next = self.home[output];
            let uses_of = |buffer| {
                uses.iter().positions(|used| used.iter().any(|&id| self.home[id] == buffer)).collect_vec()
            };
            let is_temporary = self.buffers[next].input.is_none() && !self.states.contains(&next);
            if is_temporary && uses_of(state).last() < uses_of(next).first() {
                self.home.iter_mut().filter(|home| **home == next).for_each(|home| *home = state);
            }
        }
    }

    fn plan_moves(&mut self, trip: &Program) {
        let next = trip.outputs.iter().map(|&output| self.home[output]);
        let mut moves = next.zip(self.states.iter().copied()).filter(|(from, to)| from != to).collect_vec();
        // The variables change all at once, so one that is both read and written is first set aside.
        for number in 0..moves.len() {
            let from = moves[number].0;
            if moves[..number].iter().any(|&(_, earlier)| earlier == from) {
                let Buffer { dtype, len, .. } = self.buffers[from].clone();
                moves[number].0 = self.add(dtype, len, None);
                self.moves.push((from, moves[number].0));
            }
        }
        self.moves.extend(moves);
    }
}
