//! A team shares each row, whose runs its members take in turn.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Rows;
use crate::index::{Expr, flatten};
use crate::kernel::{Builder, Value};
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::gpu;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::item::{Item, RUN};
use crate::schedule::common::team::{Team, choose};
use crate::schedule::common::tree;
use crate::schedule::scan::scan_held_runs;
use crate::schedule::{Scheduler, Split};
use crate::stage::{ArrayId, Sink};
use crate::{Capabilities, Op};

/// The most elements in a work-item's registers, and the longest code for all of them, in additions.
const MAX_PER_ITEM: i64 = 16;
const MAX_ITEM_COST: i64 = 4000;

/// A short row's team stays small until each member has this many runs.
const FEW_RUNS: i64 = 4;

/// A work-item that reads its row again takes this many elements at a time. Eight took a fifth longer, on an H200.
const REREAD_PER_ITEM: i64 = 4;

const MAX_MEMBERS: u32 = 1024;

#[derive(Clone, Copy, Debug)]
struct Teams {
    members: i64,
    /// The runs that a member has at a time, and the elements in each.
    runs: i64,
    run: i64,
    /// Whether those cover the row. If not, each nest reads it again.
    hold_rows: bool,
}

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

pub(super) fn max_held_row(capabilities: &Capabilities, cost: i64) -> i64 {
    max_members(capabilities) * per_item(capabilities, cost)
}

impl Teams {
    fn choose(scheduler: &Scheduler, chain: &Rows) -> Teams {
        let (capabilities, assumptions) = (scheduler.capabilities, scheduler.assumptions);
        let most = per_item(capabilities, chain.cost);
        let in_runs =
            most >= RUN && chain.length.as_constant().is_none() && assumptions.divides(RUN, &chain.length);
        let run = if in_runs { RUN } else { 1 };
        if !assumptions.at_most(&chain.length, max_held_row(capabilities, chain.cost)) {
            let runs = (most.min(REREAD_PER_ITEM) / run).max(1);
            return Teams { members: max_members(capabilities), runs, run, hold_rows: false };
        }
        // More members read memory in order, up to a warp, and more runs each save on combining.
        let (mut members, mut runs) = (1, 1);
        while !assumptions.at_most(chain.length.div_floor(run), members * runs) {
            let wanted = if runs < FEW_RUNS { gpu::SMALL_TEAMS[0] } else { gpu::WARP };
            let more_members = members < wanted.min(max_members(capabilities)) || runs * run == most;
            *(if more_members { &mut members } else { &mut runs }) *= 2;
        }
        Teams { members, runs, run, hold_rows: true }
    }
}

pub(super) fn schedule(scheduler: &mut Scheduler, chain: &Rows) {
    let teams = scheduler.adopt("a chain of rows", Teams::choose(scheduler, chain));
    let items = chain.nests.iter().map(|nest| Item::with_run(scheduler, nest, teams.run)).collect_vec();
    let size = teams.members.max(gpu::group_size(scheduler.capabilities));
    Team::launch(scheduler, &chain.rows, (teams.members, size), |emitter, b, team| {
        let count = chain.length.div_floor(teams.run);
        let mut member = Member { emitter, chain, teams, team, count, held: FxHashMap::default() };
        for (number, item) in items.iter().enumerate() {
            if matches!(item.nest.stages[0].sink, Sink::Scan(..)) {
                member.scan_held(b, item);
                continue;
            }
            let identities = member.emitter.identities(b, &item.nest);
            let totals = match teams.hold_rows {
                true if item.nest.is_ordered() => member.sweep_held_apart(b, item, &identities),
                true => member.sweep_held(b, item, identities),
                // Each sweep starts where the last one ended, which is the likeliest to be in the cache.
                false => member.sweep_again(b, item, identities, number % 2 == 1),
            };
            member.finish(b, item, totals);
        }
    });
}

struct Member<'a, 'b> {
    emitter: &'a mut Emitter<'b>,
    chain: &'a Rows,
    teams: Teams,
    team: &'a Team,
    /// The runs in a row.
    count: Expr,
    /// The kept elements, by the number of their run and their place in it.
    held: FxHashMap<(i64, usize), Vec<(ArrayId, Value)>>,
}

impl Member<'_, '_> {
    fn positions(&self, item: &Item, run: Expr) -> Vec<Vec<Expr>> {
        item.positions(&self.chain.position(&self.team.at, run))
    }

    /// Whether a member's run is in the row, and its points. One that is not repeats the last.
    fn own_run(&mut self, b: &mut Builder, item: &Item, number: i64) -> (Value, Vec<Vec<Expr>>) {
        let wanted = unknown(self.team.member) + number * self.teams.members;
        let run = self.emitter.index.bind(b, &wanted.at_most(&self.count - 1));
        (self.emitter.index.less(b, &wanted, &self.count), self.positions(item, run))
    }

    /// Runs `work` at each point of a run, with the elements that are kept for it. The code has no branch around a
    /// point, so that later nests share the loads and the work of earlier ones.
    fn at_held_run(
        &mut self,
        b: &mut Builder,
        (item, number): (&Item, i64),
        mut work: impl FnMut(&mut Emitter, &mut Builder, usize, &[Expr]),
    ) -> Value {
        let (is_present, positions) = self.own_run(b, item, number);
        let stores = b.apply(Op::And, &[self.team.busy, is_present]);
        self.emitter.storing_if(b, stores, |emitter, b| {
            for (step, position) in positions.iter().enumerate() {
                let own = self.held.entry((number, step)).or_default();
                emitter.registers.extend(own.iter().copied());
                work(emitter, b, step, position);
                let kept = self.chain.kept.iter();
                *own = kept.filter_map(|array| Some((*array, *emitter.registers.get(array)?))).collect();
            }
        });
        is_present
    }

    /// Whether a run is in the row, and its values for the combiners.
    fn held_values(&mut self, b: &mut Builder, item: &Item, number: i64) -> (Value, Vec<Value>) {
        let mut values = Vec::new();
        let is_present = self.at_held_run(b, (item, number), |emitter, b, _, position| {
            values.extend(emitter.point(b, &item.nest, position))
        });
        (is_present, values)
    }

    fn sweep_held(&mut self, b: &mut Builder, item: &Item, totals: Vec<Value>) -> Vec<Value> {
        (0..self.teams.runs).fold(totals, |totals, number| {
            let (is_present, values) = self.held_values(b, item, number);
            let with_run = self.emitter.accumulate(b, &item.nest, &totals, &values);
            choose(b, is_present, &with_run, &totals)
        })
    }

    /// The total of each of a member's runs. In the reproducible order, its neighbours' runs come before its next.
    fn sweep_held_apart(&mut self, b: &mut Builder, item: &Item, identities: &[Value]) -> Vec<Value> {
        let totals = (0..self.teams.runs).flat_map(|number| {
            let (is_present, values) = self.held_values(b, item, number);
            let terms = values.chunks(identities.len()).map(<[Value]>::to_vec).collect();
            let total = tree::total(self.emitter, b, &item.nest, terms);
            choose(b, is_present, &total, identities)
        });
        totals.collect()
    }

    /// What is past the end of the row reaches no element, so it may be anything.
    fn scan_held(&mut self, b: &mut Builder, item: &Item) {
        let runs = (0..self.teams.runs).map(|number| self.held_values(b, item, number).1).collect_vec();
        let result = item.nest.accumulated().next().expect("a scan has a result");
        for (number, prefixes) in (0..).zip(scan_held_runs((self.emitter, b), &item.nest, self.team, &runs)) {
            self.at_held_run(b, (item, number), |emitter, b, step, position| {
                emitter.produce(b, result, &flatten(position, &item.nest.domain), prefixes[step])
            });
        }
    }

    /// Goes through the row's whole blocks, and then through the runs that are left.
    fn sweep_again(
        &mut self,
        b: &mut Builder,
        item: &Item,
        totals: Vec<Value>,
        backwards: bool,
    ) -> Vec<Value> {
        let (Teams { members, runs, .. }, own) = (self.teams, unknown(self.team.member));
        let blocks = self.count.div_floor(members * runs);
        let [zero, whole, rest, end] =
            [&0.into(), &blocks, &(&blocks * (members * runs) + &own), &self.count]
                .map(|limit| self.emitter.index.value(b, limit));
        let totals = b.repeat((zero, whole, 1), &totals, |b, trip, totals| {
            let block = if backwards { &blocks - 1 - unknown(trip) } else { unknown(trip) };
            let first = self.emitter.index.bind(b, &block) * (members * runs) + &own;
            self.add_runs(b, item, totals, (0..runs).map(|number| &first + number * members).collect())
        });
        b.repeat((rest, end, members as u32), &totals, |b, run, totals| {
            self.add_runs(b, item, totals, vec![unknown(run)])
        })
    }

    /// With all the stores last, every load can be under way at once.
    fn add_runs(&mut self, b: &mut Builder, item: &Item, totals: &[Value], runs: Vec<Expr>) -> Vec<Value> {
        let positions = runs.into_iter().flat_map(|run| self.positions(item, run)).collect_vec();
        let values = self
            .emitter
            .storing_if(b, self.team.busy, |emitter, b| emitter.points(b, &item.nest, &positions));
        self.emitter.accumulate(b, &item.nest, totals, &values)
    }

    /// Gives every member the row's totals, and has the first store them. It may have a set of totals for each run.
    fn finish(&mut self, b: &mut Builder, Item { nest, .. }: &Item, totals: Vec<Value>) {
        if totals.is_empty() {
            return;
        }
        let totals = self.team.total((self.emitter, b), nest, totals);
        let turns = totals.chunks(nest.accumulated().count()).map(<[Value]>::to_vec).collect();
        let totals = tree::total(self.emitter, b, nest, turns);
        let (leads, row) = (self.team.leads(b), nest.kept(&self.chain.position(&self.team.at, 0.into())));
        self.emitter.storing_if(b, leads, |emitter, b| {
            emitter.finish(b, nest, &Split::whole(), (&row, &0.into()), &totals)
        });
    }
}
