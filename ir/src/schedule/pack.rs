//! Lists the positions of a mask's true elements. Each span counts its own, the counts are scanned, and then each span
//! lists its positions in a scratch array, and copies them to their place.

use itertools::Itertools;

use super::common::emit::{Emitter, Scratch};
use super::common::indexing::unknown;
use super::common::team::Team;
use super::common::{cpu, gpu};
use super::{Scheduler, nth_run, scan};
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::stage::{ArrayId, Stage};
use crate::{DType, Op};

/// A CPU's list stays in the first-level cache.
const CPU_SPAN: i64 = 4096;

/// The neighbouring elements that one work-item of a GPU takes.
const PER_ITEM: i64 = 16;

struct Pack {
    mask: ArrayId,
    result: ArrayId,
    /// How many elements the mask, the result and a span have.
    len: Expr,
    room: Expr,
    span: i64,
}

/// A CPU's task, or a GPU's team, at work on one span.
struct Worker<'a, 'b> {
    pack: &'a Pack,
    emitter: &'a mut Emitter<'b>,
    number: Expr,
    team: Option<&'a Team>,
}

pub(super) fn schedule(scheduler: &mut Scheduler, stage: &Stage) {
    let (mask, result) = (stage.reads().next().expect("there is a mask").0, stage.results[0].1);
    let [len, room] = [mask, result].map(|array| scheduler.arrays[array].ty.elements());
    let span = scheduler.adopt("the span of a mask", span(scheduler));
    let pack = Pack { mask, result, len, room, span };
    let ends = (!scheduler.assumptions.at_most(&pack.len, pack.span)).then(|| pack.ends(scheduler));
    pack.launch(scheduler, |worker, b| worker.write(b, ends));
}

/// Its list takes at most half of the shared memory.
fn span(scheduler: &Scheduler) -> i64 {
    let most = (scheduler.capabilities.max_shared_bytes / 2 / size_of::<i32>()) as i64;
    if scheduler.on_cpu() {
        return scheduler.grain(CPU_SPAN).min(most);
    }
    let members = gpu::group_size(scheduler.capabilities);
    members * scheduler.grain(PER_ITEM).min(most / members).max(1)
}

impl Pack {
    fn spans(&self) -> Expr {
        self.len.div_ceil(self.span)
    }

    fn launch(&self, scheduler: &mut Scheduler, body: impl FnOnce(&mut Worker, &mut Builder)) {
        if scheduler.on_cpu() {
            return cpu::for_each(scheduler, &[self.spans()], (16 * self.span).into(), |emitter, b, at| {
                body(&mut Worker { pack: self, emitter, number: at[0].clone(), team: None }, b)
            });
        }
        let size = gpu::group_size(scheduler.capabilities);
        Team::launch(scheduler, &[self.spans()], (size, size), |emitter, b, team| {
            body(&mut Worker { pack: self, emitter, number: team.at[0].clone(), team: Some(team) }, b)
        });
    }

    /// For each span, the true elements up to its end.
    fn ends(&self, scheduler: &mut Scheduler) -> ArrayId {
        let [counts, ends] = [(); 2].map(|()| scheduler.temporary(self.result, None, vec![self.spans()]));
        self.launch(scheduler, |worker, b| worker.count(b, counts));
        scan::running_sums(scheduler, counts, ends);
        ends
    }
}

fn add(b: &mut Builder, left: &[Value], right: &[Value]) -> Vec<Value> {
    vec![b.apply(Op::Add, &[left[0], right[0]])]
}

impl Worker<'_, '_> {
    fn value(&mut self, b: &mut Builder, expr: &Expr) -> Value {
        self.emitter.index.value(b, expr)
    }

    fn range(&mut self, b: &mut Builder) -> (Value, Value) {
        nth_run(&self.number, self.pack.span, &self.pack.len).map(|limit| self.value(b, &limit)).into()
    }

    /// 1 if an element is true, and otherwise 0.
    fn flag(&mut self, b: &mut Builder, position: &Expr) -> Value {
        let element = self.emitter.load(b, self.pack.mask, position);
        b.cast(element, DType::I32)
    }

    /// A member's first position, the flags of its elements, and their sum.
    fn own_flags(&mut self, b: &mut Builder, team: &Team) -> (Expr, Vec<Value>, Value) {
        let (count, len) = (self.pack.span / team.members, &self.pack.len);
        let first = &self.number * self.pack.span + unknown(team.member) * count;
        let is_whole = self.emitter.index.less(b, &(&first + (count - 1)), len);
        let flags = b.branch(is_whole, |b, is_whole| {
            let flags = (0..count).map(|step| &first + step).map(|position| {
                if is_whole {
                    return self.flag(b, &position);
                }
                let (flag, zero) = (self.flag(b, &position.at_most(len - 1)), b.constant(0));
                let is_there = self.emitter.index.less(b, &position, len);
                b.select(is_there, flag, zero)
            });
            flags.collect_vec()
        });
        let sum = flags[1..].iter().fold(flags[0], |sum, &flag| b.apply(Op::Add, &[sum, flag]));
        (first, flags, sum)
    }

    fn count(&mut self, b: &mut Builder, counts: ArrayId) {
        let (count, reports) = match self.team {
            Some(team) => {
                let (.., sum) = self.own_flags(b, team);
                (team.reduce(b, vec![sum], true, add)[0], team.leads(b))
            }
            None => {
                let range = self.range(b);
                (
                    b.lanes(range, false, |b, lane| vec![(Op::Add, self.flag(b, &unknown(lane)))])[0],
                    b.constant(true),
                )
            }
        };
        b.when(reports, |b| self.emitter.store(b, counts, &self.number, count));
    }

    /// Fills the start of the list, and gives its length.
    fn list(&mut self, b: &mut Builder, list: &Scratch) -> Value {
        let zero = b.constant(0);
        let note = |b: &mut Builder, slot: Value, position: Value| {
            let (slot, position) = (b.cast(slot, b.index_type()), b.cast(position, DType::I32));
            list.store(b, slot, &[position]);
        };
        let Some(team) = self.team else {
            let (start, end) = self.range(b);
            // Every position is noted, and written over if it does not count, so there is no branch to mispredict.
            return b.repeat((start, end, 1), &[zero], |b, position, listed| {
                note(b, listed[0], position);
                let flag = self.flag(b, &unknown(position));
                add(b, listed, &[flag])
            })[0];
        };
        let (first, flags, sum) = self.own_flags(b, team);
        let [mut listed, total] = team.scan(b, vec![sum], &[zero], add);
        for (step, flag) in (0..).zip(flags) {
            let (is_true, position) = (b.cast(flag, DType::Bool), self.value(b, &(&first + step)));
            b.when(is_true, |b| note(b, listed[0], position));
            listed = add(b, &listed, &[flag]);
        }
        b.barrier();
        total[0]
    }

    fn write(&mut self, b: &mut Builder, ends: Option<ArrayId>) {
        let list = Scratch::of(b, &[DType::I32], self.pack.span);
        let count = unknown(self.list(b, &list));
        let [end, total] = [self.number.clone(), self.pack.spans() - 1]
            .map(|span| ends.map_or(count.clone(), |ends| unknown(self.emitter.load(b, ends, &span))));
        self.fill(b, &(end - &count), &count, |b, slot| list.load(b, slot)[0]);
        // The spans also share whatever room is left over.
        let spare = total + &self.number * self.pack.span;
        self.fill(b, &spare, &self.pack.span.into(), |b, _| b.constant(i32::MIN));
    }

    /// Stores as many of `count` elements, from `first` on, as there is room for.
    fn fill(
        &mut self,
        b: &mut Builder,
        first: &Expr,
        count: &Expr,
        element: impl Fn(&mut Builder, Value) -> Value,
    ) {
        let first = self.emitter.index.bind(b, first);
        let (end, team) = (self.value(b, &count.at_most(&self.pack.room - &first).at_least(0)), self.team);
        let store = |b: &mut Builder, slot| {
            let value = element(b, slot);
            self.emitter.store(b, self.pack.result, &(first + unknown(slot)), value);
        };
        let zero = b.int(b.index_type(), 0);
        match team {
            Some(team) => b.for_each((team.member, end, team.members as u32), store),
            None => b.for_each_lane((zero, end), store),
        }
    }
}
