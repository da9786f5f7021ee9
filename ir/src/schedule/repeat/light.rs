//! A loop whose trips are light makes many of them in one kernel.
//!
//! A step of a recurrence takes nanoseconds, and a launch a microsecond or more. If each launch of a trip is one task on a
//! CPU, or a few groups on a GPU, little is lost by running them all in one: their kernels are copied into a loop, along with
//! the host's arithmetic on the counter. The host still starts a run of trips at a time, so that it can be interrupted.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::crew::Crew;
use super::storage::Storage;
use crate::graph::Type;
use crate::index::Expr;
use crate::kernel::{Address, Builder, Inst, Kernel, Memory, Shared, Value};
use crate::lower::Lowering;
use crate::program::{Argument, Buffer, BufferId, HostStep, Launch, Program, Reading, Step};
use crate::schedule::common::indexing::Indexer;
use crate::schedule::{Scheduler, check_limits, update};
use crate::stage::{Array, Placement};
use crate::{DType, Op};

/// A longer trip would make a kernel that is slow to compile.
const MAX_LAUNCHES: usize = 64;

/// The program for a run of trips, given that for one. It has one more parameter: the trip before which it stops.
pub(super) fn run_of_trips(
    trip: &Program,
    states: usize,
    parameters: usize,
    lowering: &Lowering,
) -> Option<Program> {
    let Lowering { capabilities, assumptions, .. } = *lowering;
    let is_plain = |kernel: &Kernel| {
        kernel.index_type == DType::I32 && !kernel.contains(|inst| matches!(inst, Inst::Poll { .. }))
    };
    let suits = lowering.fuse && lowering.index_type == DType::I32;
    let needs_host = trip.steps.iter().any(|step| matches!(step, Step::Repeat(_) | Step::Library(_)));
    if !suits || needs_host || !trip.kernels.iter().all(is_plain) {
        return None;
    }
    let (crew, mut storage) = (Crew::new(&trip.kernels, capabilities)?, Storage::new(trip, states)?);
    let is_short = |&(_, to): &(BufferId, BufferId)| {
        let Buffer { dtype, len, .. } = &storage.buffers[to];
        assumptions.at_most(len * dtype.bytes() as i64, capabilities.grain(crew.max_copied_bytes()))
    };
    let is_light = storage.launches.len() <= MAX_LAUNCHES
        && storage.launches.iter().all(|launch| assumptions.at_most(&launch.groups, crew.max_groups()))
        && storage.taken.iter().all(|&(_, state)| assumptions.at_most(1, &storage.buffers[state].len))
        && storage.moves.iter().all(is_short);
    if !is_light {
        return None;
    }

    let mut conditions = trip.checks().map(|(holds, _)| holds).collect_vec();
    conditions.extend(trip.outputs.get(states).map(|&go_on| Reading::Buffer(go_on)));
    let verdicts = conditions.iter().map(|_| storage.add(DType::Bool, 1.into(), None)).collect_vec();
    let mut host = trip.host.clone();
    host.extend([0, parameters as u32].map(|slot| HostStep::Parameter(slot, DType::I32)));
    let (kernel, buffers, scalars) = Run::new(trip, &storage, crew).kernel(&conditions, &verdicts);
    check_limits(&kernel, capabilities).ok()?;

    let (mut kernels, mut steps) = take_state(&storage, lowering);
    steps.push(Step::Launch(Launch {
        kernel: kernels.insert_full(kernel).0,
        groups: 1.into(),
        buffers,
        scalars,
        origins: storage.launches.iter().flat_map(|launch| &launch.origins).unique().cloned().collect(),
    }));
    let checks = trip.checks().zip(&verdicts);
    steps.extend(
        checks.map(|((_, failure), &verdict)| Step::Require(Reading::Buffer(verdict), failure.clone())),
    );
    let mut outputs = storage.states;
    outputs.extend(verdicts.get(trip.checks().count()));
    let kernels = kernels.into_iter().collect();
    let mut program = Program { guards: Vec::new(), kernels, buffers: storage.buffers, host, steps, outputs };
    program.manage_buffers();
    Some(program)
}

/// The steps by which the run comes to own the state that it changes.
fn take_state(
    storage: &Storage,
    lowering: &Lowering,
) -> (IndexSet<Kernel, rustc_hash::FxBuildHasher>, Vec<Step>) {
    let array = |Buffer { dtype, len, .. }: &Buffer| Array {
        ty: Type { dtype: *dtype, shape: vec![len.clone()] },
        placement: Placement::Memory,
        node: 0,
    };
    let mut scheduler = Scheduler::new(storage.buffers.iter().map(array).collect(), lowering);
    storage.taken.iter().for_each(|&(input, state)| update::take(&mut scheduler, input, state));
    (scheduler.kernels, scheduler.steps)
}

/// The kernel for a run, under construction.
struct Run<'a> {
    trip: &'a Program,
    storage: &'a Storage<'a>,
    crew: Crew,
    index: Indexer,
    bound: IndexMap<BufferId, Memory>,
    /// One launch's shared arrays are free again for the next.
    shared: Vec<(Shared, Memory)>,
    /// The host's scalars that depend on the counter, as the kernel computes them.
    computed: Vec<Option<Value>>,
    host_types: Vec<DType>,
}

impl<'a> Run<'a> {
    fn new(trip: &'a Program, storage: &'a Storage, crew: Crew) -> Run<'a> {
        let (index, bound, shared, computed) = Default::default();
        let host_types = trip.host_types().expect("the host's steps come from a verified graph");
        Run { trip, storage, crew, index, bound, shared, computed, host_types }
    }

    /// It stops after a trip on which one of the conditions is false, and leaves the last value of each in a verdict.
    fn kernel(
        mut self,
        conditions: &[Reading],
        verdicts: &[BufferId],
    ) -> (Kernel, Vec<BufferId>, Vec<Argument>) {
        let mut builder = self.crew.builder();
        let b = &mut builder;
        let [first, stop] = [0, 1]
            .map(|added| self.index.argument(b, Argument::Host(self.trip.host.len() + added), DType::I32));
        let yes = b.constant(true);
        let held = b.repeat((first, stop, 1), &vec![yes; conditions.len()], |b, counter, held| {
            let all_held = held.iter().fold(yes, |all, &one| b.apply(Op::And, &[all, one]));
            b.exit_unless(all_held);
            self.compute_scalars(b, counter);
            self.storage.launches.iter().for_each(|launch| self.inline(b, launch));
            let hold = conditions.iter().map(|&condition| self.read(b, condition)).collect();
            if !conditions.is_empty() {
                self.crew.meet(b);
            }
            self.storage.moves.iter().for_each(|&(from, to)| self.copy(b, from, to));
            if !self.storage.moves.is_empty() {
                self.crew.meet(b);
            }
            hold
        });
        let one = b.int(DType::I32, 1);
        for (&verdict, held) in verdicts.iter().zip(held) {
            let memory = self.memory(b, verdict);
            self.crew.share_out(b, one, |b, first| b.store(Address::new(memory, first), &[held]));
        }
        (builder.finish(), self.bound.into_keys().collect(), self.index.into_arguments())
    }

    fn compute_scalars(&mut self, b: &mut Builder, counter: Value) {
        for step in &self.trip.host {
            let value = match step {
                HostStep::Parameter(0, _) => Some(counter),
                HostStep::Apply(op, args) if args.iter().any(|&arg| self.computed[arg].is_some()) => {
                    let args = args.iter().map(|&arg| self.scalar(b, arg)).collect_vec();
                    Some(b.apply(*op, &args))
                }
                _ => None,
            };
            self.computed.push(value);
        }
    }

    fn scalar(&mut self, b: &mut Builder, slot: usize) -> Value {
        match (self.computed[slot], &self.trip.host[slot]) {
            (Some(value), _) => value,
            (None, HostStep::Const(constant)) => b.constant(*constant),
            (None, _) => self.index.argument(b, Argument::Host(slot), self.host_types[slot]),
        }
    }

    fn memory(&mut self, b: &mut Builder, buffer: BufferId) -> Memory {
        let Buffer { dtype, input, .. } = self.storage.buffers[buffer];
        *self.bound.entry(buffer).or_insert_with(|| b.buffer(dtype, input.is_none()))
    }

    fn inline(&mut self, b: &mut Builder, launch: &Launch) {
        let kernel = &self.trip.kernels[launch.kernel];
        let buffers = launch.buffers.iter().map(|&id| self.memory(b, self.storage.home[id])).collect_vec();
        let scalars = launch.scalars.iter().map(|argument| match *argument {
            Argument::Host(slot) => self.scalar(b, slot),
            Argument::Size(_, dtype) => self.index.argument(b, argument.clone(), dtype),
        });
        let scalars = scalars.collect_vec();
        let mut shared = Vec::new();
        for array in &kernel.shared {
            let free = self.shared.iter().find(|(other, memory)| other == array && !shared.contains(memory));
            shared.push(free.map(|&(_, memory)| memory).unwrap_or_else(|| {
                let memory = b.shared(array.dtype, array.len);
                self.shared.push((*array, memory));
                memory
            }));
        }
        let groups = |b: &mut Builder| self.index.value(b, &launch.groups);
        self.crew.launch(b, kernel, groups, |b, ids| kernel.inline(b, [&buffers, &shared], &scalars, ids));
    }

    fn read(&mut self, b: &mut Builder, reading: Reading) -> Value {
        match reading {
            Reading::Host(slot) => self.scalar(b, slot),
            Reading::Buffer(id) => {
                let first = Address::new(self.memory(b, self.storage.home[id]), b.int(DType::I32, 0));
                b.load(first)
            }
        }
    }

    fn copy(&mut self, b: &mut Builder, from: BufferId, to: BufferId) {
        let len: &Expr = &self.storage.buffers[to].len;
        let [from, to] = [from, to].map(|buffer| self.memory(b, buffer));
        let len = self.index.value(b, len);
        self.crew.share_out(b, len, |b, index| {
            let element = b.load(Address::new(from, index));
            b.store(Address::new(to, index), &[element]);
        });
    }
}
