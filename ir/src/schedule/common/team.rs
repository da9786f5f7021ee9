//! Work-items of one GPU group that work together on one job.

use std::ops::Range;

use itertools::Itertools;

use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::Scheduler;
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::gpu::ids;
use crate::schedule::common::nest::Nest;
use crate::tree::pairwise;
use crate::{DType, Op};

/// Makes one set of values of an earlier and a later.
type Combine<'a> = &'a mut dyn FnMut(&mut Builder, &[Value], &[Value]) -> Vec<Value>;

/// A work-item's view of its team, whose size is a power of two.
pub struct Team {
    /// The index of the team's job. A spare team has the last job's, since it must reach the barriers too.
    pub at: Vec<Expr>,
    /// False for a spare team.
    pub busy: Value,
    pub members: i64,
    pub member: Value,
    local: Value,
    group_size: i64,
    /// The size of the subgroups, or 1 if the team does not use them.
    subgroup: i64,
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
        // One subgroup must be able to combine the totals of all of a team's.
        let subgroup = i64::from(scheduler.capabilities.subgroup_size);
        let subgroup = if subgroup <= group_size && members <= subgroup * subgroup { subgroup } else { 1 };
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
            body(emitter, b, &Team { at, busy, members, member, local, group_size, subgroup });
        });
    }

    /// Whether this is the first member of a team that is not spare.
    pub fn leads(&self, b: &mut Builder) -> Value {
        let first = b.apply_int(Op::Eq, self.member, 0);
        b.apply(Op::And, &[self.busy, first])
    }

    /// As [`Team::reduce`], by a nest's combiners.
    pub fn total(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        nest: &Nest,
        values: Vec<Value>,
    ) -> Vec<Value> {
        // Shuffles take neighbours first in any case.
        let commutes = nest.commutes() && (self.subgroup > 1 || !nest.is_ordered());
        self.reduce(b, values, commutes, |b, left, right| emitter.combine(b, nest, left, right))
    }

    /// The members that can shuffle together.
    pub fn lanes(&self) -> i64 {
        self.members.min(self.subgroup)
    }

    /// As [`Team::total`], where each member has values for a power of two of turns. The order is that of the
    /// [lanes](Team::lanes), then of the turns, and then of the subgroups.
    pub fn total_of_turns(
        &self,
        (emitter, b): (&mut Emitter, &mut Builder),
        nest: &Nest,
        mut turns: Vec<Vec<Value>>,
    ) -> Vec<Value> {
        let (commutes, levels) = (nest.commutes(), self.lanes().ilog2());
        let mut combine =
            |b: &mut Builder, left: &[Value], right: &[Value]| emitter.combine(b, nest, left, right);
        // Partners deal two turns out between them, so one shuffle serves both. A lane's low bits then name its turn.
        let dealt = turns.len().ilog2().min(levels);
        for level in 0..dealt {
            let partner = b.apply_int(Op::Xor, self.local, 1 << level);
            let is_earlier = b.apply(Op::Lt, &[self.local, partner]);
            let pairs = turns.iter().tuples().map(|(first, second)| {
                let (kept, sent) =
                    (choose(b, is_earlier, first, second), choose(b, is_earlier, second, first));
                let theirs = self.shuffle(b, &sent, partner);
                if commutes {
                    return combine(b, &kept, &theirs);
                }
                let sides = [choose(b, is_earlier, first, &theirs), choose(b, is_earlier, &theirs, second)];
                combine(b, &sides[0], &sides[1])
            });
            turns = pairs.collect();
        }
        for levels in [dealt..levels, 0..dealt] {
            let across = |values| self.butterfly(b, values, (levels.clone(), commutes), &mut combine);
            turns = turns.into_iter().map(across).collect();
        }
        let totals = pairwise(turns, |earlier, later| combine(b, &earlier, &later)).expect("there is a turn");
        match self.subgroup {
            1 => self.total((emitter, b), nest, totals),
            _ => self.across_subgroups(b, totals, commutes, &mut combine),
        }
    }

    /// Gives every member the combination of all members' values.
    pub fn reduce(
        &self,
        b: &mut Builder,
        values: Vec<Value>,
        commutes: bool,
        mut combine: impl FnMut(&mut Builder, &[Value], &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        if self.members > 1 && self.subgroup == 1 {
            return self.reduce_in_memory(b, values, commutes, &mut combine);
        }
        let totals = self.butterfly(b, values, (0..self.lanes().ilog2(), commutes), &mut combine);
        self.across_subgroups(b, totals, commutes, &mut combine)
    }

    /// Combines totals that all the lanes of each subgroup have.
    fn across_subgroups(
        &self,
        b: &mut Builder,
        totals: Vec<Value>,
        commutes: bool,
        combine: Combine,
    ) -> Vec<Value> {
        if self.lanes() == self.members {
            return totals;
        }
        let totals = self.exchange(b, &totals);
        self.butterfly(b, totals, (0..(self.members / self.lanes()).ilog2(), commutes), combine)
    }

    /// Gives each member the combination of the values of those before it, and that of all.
    pub fn scan(
        &self,
        b: &mut Builder,
        values: Vec<Value>,
        identities: &[Value],
        mut combine: impl FnMut(&mut Builder, &[Value], &[Value]) -> Vec<Value>,
    ) -> [Vec<Value>; 2] {
        let (levels, total) = self.carries(b, values, identities, &mut combine);
        [levels.iter().fold(identities.to_vec(), |later, carry| combine(b, carry, &later)), total]
    }

    /// Scans the members' values by Sklansky's network, in which blocks double at each level. Gives the carry that
    /// this member gets at each, from the earlier half of its block, and the total of all.
    pub fn carries(
        &self,
        b: &mut Builder,
        values: Vec<Value>,
        identities: &[Value],
        mut combine: impl FnMut(&mut Builder, &[Value], &[Value]) -> Vec<Value>,
    ) -> (Vec<Vec<Value>>, Vec<Value>) {
        if self.subgroup == 1 {
            let scratch = Scratch::new(b, &values, self.group_size);
            return self.sklansky(b, values, (self.members, identities), &mut combine, |b, values, from| {
                scratch.store(b, self.local, values);
                b.barrier();
                let theirs = scratch.load(b, from);
                b.barrier();
                theirs
            });
        }
        let shuffle = |b: &mut Builder, values: &[Value], from| self.shuffle(b, values, from);
        let width = self.lanes();
        let (mut levels, totals) = self.sklansky(b, values, (width, identities), &mut combine, shuffle);
        if width == self.members {
            return (levels, totals);
        }
        let totals = self.exchange(b, &totals);
        let (outer, total) =
            self.sklansky(b, totals, (self.members / width, identities), &mut combine, shuffle);
        let own = b.apply_int(Op::FloorDiv, self.member, width);
        levels.extend(outer.iter().map(|carries| self.shuffle(b, carries, own)));
        (levels, total)
    }

    /// Takes values of any type from a lane of the subgroup, whose number wraps.
    fn shuffle(&self, b: &mut Builder, values: &[Value], lane: Value) -> Vec<Value> {
        let lane = b.cast(lane, DType::I32);
        let lane = b.apply_int(Op::And, lane, self.subgroup - 1);
        let word = |b: &mut Builder, value: Value| {
            let (dtype, word) = (b.type_of(value), b.cast(value, DType::U32));
            let theirs = b.shuffle(word, lane);
            b.cast(theirs, dtype)
        };
        let theirs = values.iter().map(|&value| match b.type_of(value) {
            dtype if dtype.bytes() < 4 => word(b, value),
            dtype if dtype.bytes() == 4 => b.shuffle(value, lane),
            dtype => {
                let bits = b.apply(Op::Bitcast(DType::U64), &[value]);
                let [low, high] = [bits, b.apply_int(Op::Shr, bits, 32)].map(|half| word(b, half));
                let high = b.apply_int(Op::Shl, high, 32);
                let bits = b.apply(Op::Or, &[high, low]);
                b.apply(Op::Bitcast(dtype), &[bits])
            }
        });
        theirs.collect()
    }

    /// Combines the lanes whose numbers differ only in these bits. Neighbours go first, which keeps the order.
    fn butterfly(
        &self,
        b: &mut Builder,
        values: Vec<Value>,
        (bits, commutes): (Range<u32>, bool),
        combine: Combine,
    ) -> Vec<Value> {
        bits.fold(values, |own, level| {
            let partner = b.apply_int(Op::Xor, self.local, 1 << level);
            let theirs = self.shuffle(b, &own, partner);
            let is_earlier =
                if commutes { b.constant(true) } else { b.apply(Op::Lt, &[self.local, partner]) };
            let (earlier, later) =
                (choose(b, is_earlier, &own, &theirs), choose(b, is_earlier, &theirs, &own));
            combine(b, &earlier, &later)
        })
    }

    /// As [`Team::carries`], in each aligned run of `width` work-items. `fetch` takes the values of another.
    fn sklansky(
        &self,
        b: &mut Builder,
        mut values: Vec<Value>,
        (width, identities): (i64, &[Value]),
        combine: Combine,
        fetch: impl Fn(&mut Builder, &[Value], Value) -> Vec<Value>,
    ) -> (Vec<Vec<Value>>, Vec<Value>) {
        let mut levels = Vec::new();
        for half in (0..width.ilog2()).map(|level| 1 << level) {
            let block = b.apply_int(Op::And, self.local, -2 * half);
            let last_of_earlier_half = b.apply_int(Op::Or, block, half - 1);
            let theirs = fetch(b, &values, last_of_earlier_half);
            let is_later = b.apply(Op::Lt, &[last_of_earlier_half, self.local]);
            let carry = choose(b, is_later, &theirs, identities);
            values = combine(b, &carry, &values);
            levels.push(carry);
        }
        let last = b.apply_int(Op::Or, self.local, width - 1);
        (levels, fetch(b, &values, last))
    }

    /// Deals the totals of the team's subgroups out, in order, to the lanes of each.
    fn exchange(&self, b: &mut Builder, totals: &[Value]) -> Vec<Value> {
        let scratch = Scratch::new(b, totals, self.group_size / self.subgroup);
        let (own, lane) = (
            b.apply_int(Op::FloorDiv, self.local, self.subgroup),
            b.apply_int(Op::And, self.local, self.subgroup - 1),
        );
        let writes = b.apply_int(Op::Eq, lane, 0);
        b.when(writes, |b| scratch.store(b, own, totals));
        b.barrier();
        let subgroups = self.members / self.subgroup;
        let parts = [b.apply_int(Op::And, own, -subgroups), b.apply_int(Op::And, lane, subgroups - 1)];
        let slot = b.apply(Op::Add, &parts);
        scratch.load(b, slot)
    }

    fn reduce_in_memory(
        &self,
        b: &mut Builder,
        values: Vec<Value>,
        commutes: bool,
        combine: Combine,
    ) -> Vec<Value> {
        let (scratch, levels) = (Scratch::new(b, &values, self.group_size), self.members.ilog2());
        scratch.store(b, self.local, &values);
        for level in 0..levels {
            b.barrier();
            // Halves keep whole warps busy or idle; neighbours keep the order.
            let distance = 1 << if commutes { levels - 1 - level } else { level };
            let place =
                if commutes { self.member } else { b.apply_int(Op::And, self.member, 2 * distance - 1) };
            let active = b.apply_int(Op::Lt, place, if commutes { distance } else { 1 });
            b.when(active, |b| {
                let (own, theirs) = (scratch.load(b, self.local), scratch.load_past(b, self.local, distance));
                let totals = combine(b, &own, &theirs);
                scratch.store(b, self.local, &totals);
            });
        }
        b.barrier();
        let first = b.apply(Op::Sub, &[self.local, self.member]);
        scratch.load(b, first)
    }
}

pub fn choose(b: &mut Builder, condition: Value, then: &[Value], otherwise: &[Value]) -> Vec<Value> {
    then.iter().zip(otherwise).map(|(&then, &otherwise)| b.select(condition, then, otherwise)).collect()
}
