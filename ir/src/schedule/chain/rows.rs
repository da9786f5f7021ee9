//! Chains that go a row at a time. A CPU keeps the row in its cache, and a GPU in the registers of a team.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::index::Expr;
use crate::schedule::common::emit::Window;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::item::{Item, RUN};
use crate::schedule::common::nest::{Layouts, Nest};
use crate::schedule::common::sweep::Sweep;
use crate::schedule::common::team::{Team, choose};
use crate::schedule::common::{cpu, gpu};
use crate::schedule::{Scheduler, Split, nth_run};
use crate::stage::{ArrayId, Group};
use crate::{Capabilities, Family, Op};

/// A longer row would leave a CPU's second-level cache, and be too much work for one thread.
const MAX_CPU_ROW: i64 = 1 << 15;

/// The most elements in a work-item's registers, and the longest code for all of them, in additions.
const MAX_PER_ITEM: i64 = 16;
const MAX_ITEM_COST: i64 = 4000;

/// A short row's team stays small until each member has this many runs.
const FEW_RUNS: i64 = 4;

const MAX_MEMBERS: u32 = 1024;

fn per_item(capabilities: &Capabilities, cost: i64) -> i64 {
    1 << capabilities.grain(MAX_PER_ITEM).max(RUN).min(MAX_ITEM_COST / cost).max(1).ilog2()
}

/// A team that has no subgroups needs a slot of shared memory for each member and reduction.
fn max_members(capabilities: &Capabilities) -> i64 {
    if capabilities.subgroup_size.pow(2) < MAX_MEMBERS {
        return gpu::group_size(capabilities);
    }
    1 << capabilities.max_group_size.min(MAX_MEMBERS).ilog2()
}

/// The longest row of a chain that costs so much, and keeps so many bytes, for each element.
pub fn max_row(capabilities: &Capabilities, cost: i64, kept_bytes: usize) -> i64 {
    match capabilities.family {
        Family::Cpu => MAX_CPU_ROW.min((capabilities.max_shared_bytes / kept_bytes.max(1)) as i64),
        Family::Gpu => max_members(capabilities) * per_item(capabilities, cost),
    }
}

pub fn schedule(scheduler: &mut Scheduler, groups: Vec<Group>) {
    let is_read_later =
        |number: usize, array| groups[number + 1..].iter().flat_map(Group::reads).any(|read| read.0 == array);
    let kept = (0..groups.len())
        .flat_map(|number| groups[number].elements().filter(move |&array| is_read_later(number, array)));
    let (kept, domain) = (kept.collect_vec(), groups[0].domain().to_vec());
    let along = Expr::axis(domain.len() - 1);
    let layouts: Layouts = kept.iter().map(|&array| (array, along.clone())).collect();
    let cost = groups.iter().flat_map(Group::all_stages).map(|stage| i64::from(stage.cost)).sum();
    let nests =
        groups.into_iter().map(|group| Nest::with_layouts(group, &scheduler.arrays, &layouts)).collect_vec();
    // One row stands in for none.
    let rows = if domain.len() == 1 { vec![1.into()] } else { domain[..domain.len() - 1].to_vec() };
    let chain = Rows { nests, kept, cost, rows, length: domain[domain.len() - 1].clone() };
    if scheduler.on_cpu() { chain.on_cpu(scheduler) } else { chain.on_gpu(scheduler) }
}

struct Rows {
    nests: Vec<Nest>,
    /// The arrays whose elements a later nest reads.
    kept: Vec<ArrayId>,
    cost: i64,
    rows: Vec<Expr>,
    length: Expr,
}

impl Rows {
    fn position(&self, row: &[Expr], index: Expr) -> Vec<Expr> {
        row[..self.nests[0].domain.len() - 1].iter().cloned().chain([index]).collect()
    }

    fn on_cpu(&self, scheduler: &mut Scheduler) {
        let last = self.nests[0].domain.len() - 1;
        let sweeps = self.nests.iter().map(|nest| Sweep::new(scheduler, nest, last, None)).collect_vec();
        let bytes = self.kept.iter().map(|&array| scheduler.arrays[array].ty.dtype.bytes()).sum();
        let (longest, run) =
            (max_row(scheduler.capabilities, self.cost, bytes), scheduler.grain(cpu::ROW_RUN));
        cpu::for_each(scheduler, &self.rows, &self.length * self.cost, |emitter, b, row| {
            for &array in &self.kept {
                let memory = b.shared(emitter.dtype(array), longest as u32);
                emitter.windows.insert(array, Window { memory, layout: Expr::axis(last), origin: 0.into() });
            }
            let row = self.position(&row, 0.into());
            for (nest, sweep) in self.nests.iter().zip(&sweeps) {
                self.kept.iter().for_each(|array| _ = emitter.registers.remove(array));
                if !nest.reduced[last] {
                    sweep.fold((emitter, b), &row, [0.into(), self.length.clone()]);
                    continue;
                }
                let runs = (b.int(b.index_type(), 0), emitter.index.value(b, &self.length.div_ceil(run)), 1);
                let identities = emitter.identities(b, nest);
                let totals = b.repeat(runs, &identities, |b, number, totals| {
                    let values = sweep.fold((emitter, b), &row, nth_run(&unknown(number), run, &self.length));
                    emitter.combine(b, nest, totals, &values)
                });
                emitter.finish(b, nest, &Split::whole(), (&row[..last], &0.into()), &totals);
            }
        });
    }

    /// The code has no branch around a point, so that later nests share the loads and the work of earlier ones.
    fn on_gpu(&self, scheduler: &mut Scheduler) {
        let (capabilities, assumptions) = (scheduler.capabilities, scheduler.assumptions);
        let most = per_item(capabilities, self.cost);
        let in_runs =
            most >= RUN && self.length.as_constant().is_none() && assumptions.divides(RUN, &self.length);
        let run = if in_runs { RUN } else { 1 };
        let items = self.nests.iter().map(|nest| Item::with_run(scheduler, nest, run)).collect_vec();
        let count = self.length.div_floor(run);
        // More members read memory in order, up to a warp, and more runs each save on combining.
        let (mut members, mut runs) = (1, 1);
        while !assumptions.at_most(&count, members * runs) {
            let wanted = if runs < FEW_RUNS { gpu::SMALL_TEAMS[0] } else { gpu::WARP };
            let more_members = members < wanted.min(max_members(capabilities)) || runs * run == most;
            *(if more_members { &mut members } else { &mut runs }) *= 2;
        }
        let size = members.max(gpu::group_size(capabilities));
        Team::launch(scheduler, &self.rows, (members, size), |emitter, b, team| {
            let places = (0..runs).map(|number| {
                let wanted = unknown(team.member) + number * members;
                (emitter.index.less(b, &wanted, &count), emitter.index.bind(b, &wanted.at_most(&count - 1)))
            });
            let (places, mut held) = (places.collect_vec(), FxHashMap::default());
            for item in &items {
                let (nest, identities) = (&item.nest, emitter.identities(b, &item.nest));
                let mut totals = identities.clone();
                for (number, (present, index)) in places.iter().enumerate() {
                    let stores = b.apply(Op::And, &[team.busy, *present]);
                    let values = emitter.storing_if(b, stores, |emitter, b| {
                        let mut values = Vec::new();
                        for (step, position) in
                            item.positions(&self.position(&team.at, index.clone())).iter().enumerate()
                        {
                            let own: &mut Vec<_> = held.entry((number, step)).or_default();
                            emitter.registers.extend(own.iter().copied());
                            values.extend(emitter.point(b, nest, position));
                            *own = self
                                .kept
                                .iter()
                                .filter_map(|array| Some((*array, *emitter.registers.get(array)?)))
                                .collect();
                        }
                        values
                    });
                    let with_run = emitter.accumulate(b, nest, &totals, &values);
                    totals = choose(b, *present, &with_run, &totals);
                }
                if !identities.is_empty() {
                    let totals =
                        team.reduce(b, totals, true, |b, left, right| emitter.combine(b, nest, left, right));
                    let (leads, row) = (team.leads(b), nest.kept(&self.position(&team.at, 0.into())));
                    emitter.storing_if(b, leads, |emitter, b| {
                        emitter.finish(b, nest, &Split::whole(), (&row, &0.into()), &totals)
                    });
                }
            }
        });
    }
}
