//! How work is launched on a CPU. A group is a task for one thread, and its innermost loop is over lanes.
//!
//! The number of threads never decides the order of a total, so it changes no bits.

use crate::Op;
use crate::index::Expr;
use crate::kernel::{Builder, Hints, Source, Value};
use crate::schedule::common::emit::{Emitter, Scratch};
use crate::schedule::common::indexing::unknown;
use crate::schedule::{Scheduler, nth_run};

/// The additions in a task: enough to be worth waking a thread for.
pub const TASK_WORK: i64 = 1 << 19;

/// Runs of lanes start at multiples of this, which is a whole number of vectors on every machine.
const RUN_ALIGNMENT: i64 = 64;

/// Rounding errors grow with the length of a chain of additions, so a row is reduced in runs of this length.
pub const ROW_RUN: i64 = 4096;

/// The trips of a serial loop that share one test of its counter.
const UNROLLED: i64 = 4;

/// The columns that are reduced side by side; their accumulators stay in the first-level cache.
pub const COLUMNS: i64 = 1024;

pub const CACHE_LINE: usize = 64;

/// A run is copied to a scratch array, and memory would rest while it is worked on there.
pub const STAGED: Hints = Hints { ahead: 4 << 10, strewn: false, slanting: false };

/// The same for the rows of a tile.
pub const TILED: Hints = Hints { strewn: true, ..STAGED };

/// Rows of a tile that go straight to the result.
pub const STREWN: Hints = Hints { ahead: 0, ..TILED };

/// A row is read again from the cache, while the rows to come can be fetched. They fit in the second-level one.
pub const REREAD: Hints = Hints { ahead: 32 << 10, ..STAGED };

/// Plain streams need no hint, but gathers may.
pub const MAPPED: Hints = Hints { ahead: 0, strewn: false, slanting: true };

/// Many threads need smaller tasks to share a launch of middling size. These are still some microseconds long.
fn task_work(scheduler: &Scheduler) -> i64 {
    TASK_WORK / i64::from(scheduler.capabilities.compute_units / 2).clamp(1, 8)
}

/// Launches tasks that between them run `body` at every index of `shape`, which each take about `work` additions.
pub fn for_each(
    scheduler: &mut Scheduler,
    shape: &[Expr],
    work: Expr,
    body: impl FnOnce(&mut Emitter, &mut Builder, Vec<Expr>),
) {
    let units: Expr = shape.iter().product();
    let per_task = Expr::from(scheduler.grain(task_work(scheduler))).div_floor(work).at_least(1);
    scheduler.launch(units.div_ceil(&per_task), 1, |emitter, b| {
        let [per_task, units] = [per_task, units].map(|size| emitter.index.size(b, &size));
        let first = unknown(b.define(Source::GroupId)) * &per_task;
        let range =
            (emitter.index.value(b, &first), emitter.index.value(b, &units.at_most(first + per_task)), 1);
        b.for_each(range, |b, unit| {
            let indices = emitter.index.unflatten(b, &unknown(unit), shape);
            body(emitter, b, indices);
        });
    });
}

/// The length of a run of lanes that is about one task's work.
pub fn run_length(scheduler: &Scheduler, work: impl Into<Expr>) -> Expr {
    let vectors = Expr::from(scheduler.grain(task_work(scheduler)) / RUN_ALIGNMENT).div_floor(work);
    vectors.at_least(1) * scheduler.grain(RUN_ALIGNMENT)
}

/// As [`for_each`], with lanes along the last axis.
pub fn parallel(
    scheduler: &mut Scheduler,
    shape: &[Expr],
    work: Expr,
    body: impl FnOnce(&mut Emitter, &mut Builder, Vec<Expr>),
) {
    let ((extent, outer), length) =
        (shape.split_last().expect("the shape has an axis"), run_length(scheduler, &work));
    for_each(
        scheduler,
        &[outer, &[extent.div_ceil(&length)]].concat(),
        extent.at_most(&length) * work,
        |emitter, b, mut at| {
            let [start, end] =
                nth_run(&at[outer.len()], length, extent).map(|limit| emitter.index.value(b, &limit));
            b.for_each_lane((start, end), |b, lane| {
                at[outer.len()] = unknown(lane);
                body(emitter, b, at);
            });
        },
    );
}

/// The order in which serial work takes a run's elements.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Rising,
    /// From each quarter in turn. Neighbours often update one element, and would wait for one another.
    Spread,
}

/// Goes through `0..count` one by one, and carries some values. `body` gets each number as a value and an offset.
pub fn serially(
    b: &mut Builder,
    (count, order): (Value, Order),
    initial: &[Value],
    mut body: impl FnMut(&mut Builder, (Value, i64), Vec<Value>) -> Vec<Value>,
) -> Vec<Value> {
    let (zero, whole) = (b.int(b.index_type(), 0), b.apply_int(Op::And, count, -UNROLLED));
    let quarter = b.apply_int(Op::FloorDiv, count, UNROLLED);
    let trips = if order == Order::Rising { (zero, whole, UNROLLED as u32) } else { (zero, quarter, 1) };
    let carried = b.repeat(trips, initial, |b, first, carried| {
        (0..UNROLLED).fold(carried.to_vec(), |carried, copy| {
            if order == Order::Rising {
                return body(b, (first, copy), carried);
            }
            let skipped = b.apply_int(Op::Mul, quarter, copy);
            let number = b.apply(Op::Add, &[first, skipped]);
            body(b, (number, 0), carried)
        })
    });
    b.repeat((whole, count, 1), &carried, |b, number, carried| body(b, (number, 0), carried.to_vec()))
}

/// Serial work on `range`, a run at a time. `prepare` computes in lanes what `consume` then takes one by one.
pub fn prepared(
    (emitter, b): (&mut Emitter, &mut Builder),
    ([start, end], length, order): ([Value; 2], i64, Order),
    prepare: impl FnOnce(&mut Emitter, &mut Builder, Value) -> Vec<Value>,
    consume: impl Fn(&mut Emitter, &mut Builder, Expr, &[Value]),
) {
    b.hints = STAGED;
    b.for_each((start, end, length as u32), |b, first| {
        let count = emitter.index.value(b, &(unknown(end) - unknown(first)).at_most(length));
        let (zero, mut kept) = (b.int(b.index_type(), 0), Vec::new());
        b.for_each_lane((zero, count), |b, slot| {
            let index = b.apply(Op::Add, &[first, slot]);
            for value in prepare(emitter, b, index) {
                let scratch = b.as_constant(value).is_none().then(|| Scratch::new(b, &[value], length));
                scratch.iter().for_each(|scratch| scratch.store(b, slot, &[value]));
                kept.push((value, scratch));
            }
        });
        serially(b, (count, order), &[], |b, (slot, offset), nothing| {
            let load = |(constant, scratch): &(Value, Option<Scratch>)| {
                scratch.as_ref().map_or(*constant, |scratch| scratch.load_past(b, slot, offset)[0])
            };
            let values: Vec<Value> = kept.iter().map(load).collect();
            consume(emitter, b, unknown(first) + unknown(slot) + offset, &values);
            nothing
        });
    });
}
