//! Scans a span with a team of a GPU's work-items.
//!
//! The members take turns at runs. Each scans its runs in registers, and the team scans the runs' totals.

use itertools::Itertools;

use super::{Pass, Spans, store};
use crate::Op;
use crate::index::{Expr, flatten};
use crate::kernel::{Builder, Value};
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::gpu;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::item::Item;
use crate::schedule::common::nest::Nest;
use crate::schedule::common::team::Team;
use crate::schedule::{Scheduler, max_reductions};

/// The runs that each member scans.
const RUNS_PER_MEMBER: i64 = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Teams {
    members: i64,
    /// The runs of each member, and the elements in one.
    runs: i64,
    run: i64,
}

struct TeamScan {
    item: Item,
    runs: i64,
}

/// One run of one member.
struct Run {
    at: Vec<Expr>,
    is_there: Value,
    prefixes: Vec<Vec<Value>>,
}

impl Teams {
    /// For a scan along the last axis.
    pub fn choose(scheduler: &Scheduler, nest: &Nest) -> Teams {
        let run = Item::run_for(scheduler, nest, nest.short_axis().is_none());
        let room = (max_reductions(scheduler.capabilities) / nest.accumulated().count()) as i64;
        let runs =
            if nest.is_light() { 1 << room.clamp(1, scheduler.grain(RUNS_PER_MEMBER)).ilog2() } else { 1 };
        let size = gpu::group_size(scheduler.capabilities);
        let (extent, rows) = nest.domain.split_last().expect("a nest has an axis");
        let rows = rows.iter().product();
        let small = gpu::SMALL_TEAMS.into_iter().filter(|_| gpu::fits_teams(scheduler, &rows));
        let mut teams = small.chain([gpu::WARP]).filter(|&team| team < size);
        let covers = |team: &i64| scheduler.assumptions.at_most(extent, team * runs * run);
        let members = teams.find(covers).unwrap_or(size);
        Teams { members, runs, run }
    }

    pub fn span_length(self) -> i64 {
        self.members * self.runs * self.run
    }
}

pub(super) fn launch(scheduler: &mut Scheduler, teams: Teams, spans: &Spans, pass: Pass) {
    let scan = TeamScan { item: Item::with_run(scheduler, spans.nest, teams.run), runs: teams.runs };
    let (shape, size) = (spans.shape(pass), gpu::group_size(scheduler.capabilities));
    Team::launch(scheduler, &shape, (teams.members, size), |emitter, b, team| {
        let number = match pass {
            Pass::Totals(_) => team.at[spans.axis].clone(),
            // The spans that were totalled last may still be in the cache, so they go first.
            Pass::Prefixes(_) => emitter.index.bind(b, &(&shape[spans.axis] - 1 - &team.at[spans.axis])),
        };
        scan.scan_span((emitter, b), spans, pass, team, &spans.along(&team.at, number));
    });
}

/// Given the totals of a member's runs, gives the carries that each goes on from, innermost first, and the team's total.
fn carries_of_runs(
    (emitter, b): (&mut Emitter, &mut Builder),
    spans: &Spans,
    team: &Team,
    own_totals: Vec<Value>,
) -> (Vec<Vec<Vec<Value>>>, Vec<Value>) {
    // All the turns go through the team side by side.
    let identities = emitter.identities(b, spans.nest);
    let (width, runs) = (identities.len(), own_totals.len() / identities.len());
    let (levels, totals) = team.carries(b, own_totals, &identities.repeat(runs), |b, left, right| {
        emitter.combine(b, spans.nest, left, right)
    });
    let total = spans.prefixes(emitter, b, &totals).remove(runs - 1);
    let carries = (0..runs).map(|turn| {
        let earlier_members = levels.iter().map(|level| level[turn * width..][..width].to_vec());
        earlier_members.chain(spans.carries_within(emitter, b, &totals, turn)).collect()
    });
    (carries.collect(), total)
}

/// The prefixes of one array's whole row, which a team holds in runs.
pub fn scan_held_runs(
    (emitter, b): (&mut Emitter, &mut Builder),
    nest: &Nest,
    team: &Team,
    runs: &[Vec<Value>],
) -> Vec<Vec<Value>> {
    let length = team.members * runs.concat().len() as i64;
    let spans = Spans { nest, axis: nest.domain.len() - 1, length, rounds: true };
    let runs = runs.iter().map(|elements| spans.prefixes(emitter, b, elements)).collect_vec();
    let own_totals = runs.iter().map(|prefixes| prefixes[prefixes.len() - 1][0]).collect();
    let (carries, _) = carries_of_runs((emitter, b), &spans, team, own_totals);
    let runs = runs.iter().zip(carries).map(|(prefixes, carries)| {
        prefixes.iter().map(|prefix| spans.after(emitter, b, &carries, prefix)[0]).collect()
    });
    runs.collect()
}

impl TeamScan {
    fn scan_span(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        spans: &Spans,
        pass: Pass,
        team: &Team,
        span: &[Expr],
    ) {
        let first_turn = &span[spans.axis] * self.runs;
        let runs =
            (0..self.runs).map(|run| self.scan_run(emitter, b, spans, team, &first_turn + run)).collect_vec();
        let earlier_spans = spans.carries(emitter, b, pass, span);

        let own_totals = runs.iter().flat_map(|run| run.prefixes[run.prefixes.len() - 1].clone()).collect();
        let (carries, total) = carries_of_runs((emitter, b), spans, team, own_totals);
        if let Pass::Totals(carries) = pass {
            let reports = team.leads(b);
            return b.when(reports, |b| carries.store_total(emitter, b, span, total));
        }
        for (run, carries) in runs.iter().zip(carries) {
            let carries = spans.merged(emitter, b, [carries, earlier_spans.clone()].concat());
            b.when(run.is_there, |b| {
                for (position, prefix) in self.item.positions(&run.at).iter().zip(&run.prefixes) {
                    let values = spans.after(emitter, b, &carries, prefix);
                    let offset = flatten(position, &self.item.nest.domain);
                    store(emitter, b, spans.nest.accumulated(), &offset, values);
                }
            });
        }
    }

    fn scan_run(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        spans: &Spans,
        team: &Team,
        turn: Expr,
    ) -> Run {
        let count = &self.item.domain[spans.axis];
        let wanted = turn * team.members + unknown(team.member);
        let in_range = emitter.index.less(b, &wanted, count);
        // What is past the end reaches no element, so it may be anything.
        let at = spans.along(&team.at, emitter.index.bind(b, &wanted.at_most(count - 1)));
        let elements = self.item.emit(emitter, b, &at);
        let prefixes = spans.prefixes(emitter, b, &elements);
        Run { at, is_there: b.apply(Op::And, &[team.busy, in_range]), prefixes }
    }
}
