//! Work-items of one GPU group that work together on one job.

use super::Scheduler;
use super::emit::{Emitter, Scratch};
use super::gpu::ids;
use crate::Op;
use crate::index::Expr;
use crate::kernel::{Builder, Value};

/// A work-item's view of its team, whose size is a power of two.
pub(super) struct Team {
    /// The index of the team's job. A spare team has the last job's, since it must reach the barriers too.
    pub at: Vec<Expr>,
    /// False for a spare team.
    pub busy: Value,
    pub members: i64,
    pub member: Value,
    local: Value,
    group_size: i64,
}

impl Team {
    /// Launches a team for each index of a shape.
    pub fn launch(
        scheduler: &mut Scheduler,
        shape: &[Expr],
        (members, group_size): (i64, i64),
        body: impl FnOnce(&mut Emitter, &mut Builder, &Team),
    ) {
        let (jobs, per_group): (Expr, _) = (shape.iter().product(), group_size / members);
        scheduler.launch(jobs.div_ceil(per_group), group_size, |emitter, b| {
            let [group, local] = ids(b);
            let (busy, job, member) = if per_group == 1 {
                (b.constant(true), group, local.clone())
            } else {
                let (job, jobs) =
                    (group * per_group + local.div_floor(members), emitter.index.size(b, &jobs));
                (emitter.index.less(b, &job, &jobs), job.at_most(jobs - 1), local.modulo(members))
            };
            let at = emitter.index.unflatten(b, &job, shape);
            let [member, local] = [member, local].map(|id| emitter.index.value(b, &id));
            body(emitter, b, &Team { at, busy, members, member, local, group_size });
        });
    }

    /// Gives the first member the combination of all members' values.
    pub fn reduce(
        &self,
        b: &mut Builder,
        values: Vec<Value>,
        commutes: bool,
        mut combine: impl FnMut(&mut Builder, &[Value], &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        if self.members == 1 {
            return values;
        }
        let (scratch, levels) = (Scratch::new(b, &values, self.group_size), self.members.ilog2());
        scratch.store(b, self.local, &values);
        (0..levels).fold(values, |totals, level| {
            b.barrier();
            // Halves keep whole warps busy or idle; neighbours keep the order.
            let distance = 1 << if commutes { levels - 1 - level } else { level };
            let place =
                if commutes { self.member } else { b.apply_int(Op::And, self.member, 2 * distance - 1) };
            let active = b.apply_int(Op::Lt, place, if commutes { distance } else { 1 });
            b.branch(active, |b, active| {
                if !active {
                    return totals.clone();
                }
                let partner = b.apply_int(Op::Add, self.local, distance);
                let theirs = scratch.load(b, partner);
                let totals = combine(b, &totals, &theirs);
                scratch.store(b, self.local, &totals);
                totals
            })
        })
    }

    /// Gives each member the combination of the values of those before it (Hillis and Steele, 1986).
    pub fn scan(
        &self,
        b: &mut Builder,
        mut values: Vec<Value>,
        identities: &[Value],
        mut combine: impl FnMut(&mut Builder, &[Value], &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let scratch = Scratch::new(b, &values, self.group_size);
        let pass_up = |b: &mut Builder, values: &[Value], distance: i64| {
            scratch.store(b, self.local, values);
            b.barrier();
            let is_first = b.apply_int(Op::Lt, self.member, distance);
            b.branch(is_first, |b, is_first| {
                let partner = b.apply_int(Op::Sub, self.local, distance);
                if is_first { identities.to_vec() } else { scratch.load(b, partner) }
            })
        };
        for level in 0..self.members.ilog2() {
            let earlier = pass_up(b, &values, 1 << level);
            values = combine(b, &earlier, &values);
            b.barrier();
        }
        pass_up(b, &values, 1)
    }
}
