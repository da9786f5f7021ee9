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

pub(super) struct TeamScan {
    item: Item,
    members: i64,
    runs: i64,
}

/// One run of one member.
struct Run {
    at: Vec<Expr>,
    is_there: Value,
    prefixes: Vec<Vec<Value>>,
}

impl TeamScan {
    /// For a scan along the last axis.
    pub fn new(scheduler: &Scheduler, nest: &Nest) -> TeamScan {
        let item = Item::new(scheduler, nest, nest.short_axis().is_none());
        let room = (max_reductions(scheduler.capabilities) / nest.accumulated().count()) as i64;
        let runs = if nest.is_light() { room.clamp(1, scheduler.grain(RUNS_PER_MEMBER)) } else { 1 };
        let size = gpu::group_size(scheduler.capabilities);
        let (extent, rows) = nest.domain.split_last().expect("a nest has an axis");
        let rows = rows.iter().product();
        let small = gpu::SMALL_TEAMS.into_iter().filter(|_| gpu::fits_teams(scheduler, &rows));
        let mut teams = small.chain([gpu::WARP]).filter(|&team| team < size);
        let covers = |team: &i64| scheduler.assumptions.at_most(extent, team * runs * item.run);
        let members = teams.find(covers).unwrap_or(size);
        TeamScan { item, members, runs }
    }

    pub fn span_length(&self) -> i64 {
        self.members * self.runs * self.item.run
    }

    pub fn launch(&self, scheduler: &mut Scheduler, spans: &Spans, pass: Pass) {
        let (shape, size) = (spans.shape(pass), gpu::group_size(scheduler.capabilities));
        Team::launch(scheduler, &shape, (self.members, size), |emitter, b, team| {
            let number = match pass {
                Pass::Totals(_) => team.at[spans.axis].clone(),
                // The spans that were totalled last may still be in the cache, so they go first.
                Pass::Prefixes(_) => emitter.index.bind(b, &(&shape[spans.axis] - 1 - &team.at[spans.axis])),
            };
            self.scan_span((emitter, b), spans, pass, team, &spans.along(&team.at, number));
        });
    }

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

        // All the turns go through the team side by side.
        let identities = emitter.identities(b, spans.nest);
        let totals = runs.iter().flat_map(|run| run.prefixes[run.prefixes.len() - 1].clone()).collect();
        let (levels, totals) = team.carries(b, totals, &identities.repeat(runs.len()), |b, left, right| {
            emitter.combine(b, spans.nest, left, right)
        });
        let turns = spans.prefixes(emitter, b, &totals);
        if let Pass::Totals(carries) = pass {
            let reports = team.leads(b);
            return b
                .when(reports, |b| carries.store_total(emitter, b, span, turns[turns.len() - 1].clone()));
        }
        for (turn, run) in runs.iter().enumerate() {
            let own = turn * identities.len()..(turn + 1) * identities.len();
            let earlier_members = levels.iter().map(|level| level[own.clone()].to_vec());
            let earlier_turns = turns[..turn].last().cloned();
            let carries = earlier_members.chain(earlier_turns).chain(earlier_spans.clone()).collect();
            let carries = spans.merged(emitter, b, carries);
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
