//! Completes a rank's plan with what the others want of it. Each rank plans only for itself, and they swap lists.

use std::collections::VecDeque;

use fusewire_runtime::{Error, ErrorKind, Result};
use itertools::Itertools;

use crate::exchange::Transfer;
use crate::job::{Turn, guarded};
use crate::split::{Part, Region, Slot, Source, SplitPlan, Splitter, Window};

/// What a rank does around each step of a plan.
pub(crate) struct Schedule(pub Vec<Around>);

pub(crate) struct Around {
    /// The regions of what a loop never changes, which are fetched on its first trip only.
    pub once: Transfer,
    pub always: Transfer,
    pub loops: Vec<Schedule>,
    /// The slots that are no longer needed once the local graph has run, and the loops have their operands.
    pub spent: Vec<Slot>,
}

/// A region as words: the slot, the rows, and the axis and the window across them.
type Words = [i64; 7];

fn encode(Region { slot, rows, across }: &Region) -> Words {
    let [axis, start, len, extent] = match *across {
        Part::Whole => [0; 4],
        Part::Along(axis, window) => [axis as i64, window.start, window.len, window.extent],
    };
    [*slot as i64, rows.start, rows.end, axis, start, len, extent]
}

fn decode([slot, first, end, axis, start, len, extent]: Words) -> Region {
    let across =
        if len == 0 { Part::Whole } else { Part::Along(axis as usize, Window { start, len, extent }) };
    Region { slot: slot as usize, rows: first..end, across }
}

/// For each step, the number of its regions, those regions, and then the same for its loops.
fn list(plan: &SplitPlan, words: &mut Vec<i64>) {
    for step in &plan.steps {
        words.push(step.regions.len() as i64);
        words.extend(step.regions.iter().flat_map(encode));
        step.loops.iter().for_each(|inner| list(&inner.body, words));
    }
}

struct Scheduler {
    splitter: Splitter,
    /// What is left to read of each rank's list.
    lists: Vec<VecDeque<i64>>,
    /// The ranks on this host, and its memory.
    neighbours: Vec<usize>,
    memory: u64,
}

impl Schedule {
    /// Every rank must have made its plan. The error, if there is one, is this rank's own.
    pub fn new(turn: &mut Turn, plan: &SplitPlan) -> Result<Schedule> {
        let host = turn.job.communicator.host();
        let mut words = vec![host.first_rank as i64];
        list(plan, &mut words);
        let all = turn.all_gather_any(bytemuck::cast_slice(&words));
        let mut lists: Vec<VecDeque<i64>> =
            all.iter().map(|bytes| bytemuck::pod_collect_to_vec(bytes).into()).collect();
        let hosts = lists.iter_mut().map(VecDeque::pop_front).collect_vec();
        let neighbours = hosts.into_iter().positions(|first| first == Some(host.first_rank as i64)).collect();
        let mut scheduler = Scheduler { splitter: turn.job.splitter, lists, neighbours, memory: host.memory };
        guarded(|| scheduler.schedule(plan, usize::MAX))
    }
}

impl Scheduler {
    /// The inputs from `first_fixed` on are the same on each trip.
    fn schedule(&mut self, plan: &SplitPlan, first_fixed: usize) -> Result<Schedule> {
        let fixed =
            plan.inputs.iter().filter(|(number, _)| *number >= first_fixed).map(|it| it.1).collect_vec();
        let mut last_uses = vec![Some(0); plan.arrays.len()];
        let mut all = Vec::new();
        for (number, step) in plan.steps.iter().enumerate() {
            let wanted = self.lists.iter_mut().map(next_regions).collect_vec();
            self.check_memory(plan, &wanted)?;
            let [once, always] = [true, false].map(|is_fixed| {
                Transfer::new(self.splitter, &plan.arrays, &wanted, |slot| fixed.contains(&slot) == is_fixed)
            });
            let read = step.local.inputs.iter().filter_map(|&(source, _)| match source {
                Source::Own(slot) => Some(slot),
                Source::Fetched(_) => None,
            });
            let looped = step.loops.iter().flat_map(|inner| &inner.operands).chain(&step.results).copied();
            let sent = wanted.iter().flatten().map(|region| region.slot);
            read.chain(looped).chain(sent).for_each(|slot| last_uses[slot] = Some(number));
            let loops = step.loops.iter().map(|inner| self.schedule(&inner.body, inner.results.len()));
            all.push(Around { once, always, loops: loops.try_collect()?, spent: Vec::new() });
        }
        plan.outputs
            .iter()
            .chain(plan.checks.iter().map(|(slot, _)| slot))
            .for_each(|&slot| last_uses[slot] = None);
        for (slot, last_use) in last_uses.into_iter().enumerate() {
            last_use
                .and_then(|step| all.get_mut(step))
                .into_iter()
                .for_each(|around| around.spent.push(slot));
        }
        Ok(Schedule(all))
    }

    /// An allocation might succeed, and the system then kill a rank that fills it.
    fn check_memory(&self, plan: &SplitPlan, wanted: &[Vec<Region>]) -> Result<()> {
        let regions = self.neighbours.iter().flat_map(|&rank| &wanted[rank]);
        let bytes =
            regions.map(|region| region.bytes(&plan.arrays[region.slot].1)).fold(0, u128::saturating_add);
        // They arrive in one buffer, and are copied to another.
        let whole = plan.whole_bytes.saturating_mul(self.neighbours.len() as u128);
        let bytes = bytes.saturating_mul(2).max(whole);
        if bytes <= self.memory.into() {
            return Ok(());
        }
        let message = format!(
            "out of memory: the ranks on one host would need {} MiB for what is not split, and it has {}{}",
            bytes.div_ceil(1 << 20),
            self.memory >> 20,
            plan.notes.iter().format_with("", |note, write| write(&format_args!("; {note}"))),
        );
        Err(Error::new(ErrorKind::OutOfMemory, message))
    }
}

fn next_regions(list: &mut VecDeque<i64>) -> Vec<Region> {
    let mut next = || list.pop_front().expect("every rank's plan has the same steps");
    (0..next()).map(|_| decode(std::array::from_fn(|_| next()))).collect()
}
