//! A task sweeps each of its rows once for each nest.

use itertools::Itertools;

use super::{MAX_REREAD_ROW, Rows};
use crate::Capabilities;
use crate::index::Expr;
use crate::kernel::{Builder, Value};
use crate::schedule::common::cpu;
use crate::schedule::common::emit::{Emitter, Window};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::nest::Nest;
use crate::schedule::common::pyramid::{self, Level};
use crate::schedule::common::sweep::Sweep;
use crate::schedule::common::tree;
use crate::schedule::{Scheduler, Split, nth_run};

/// A longer row may be too much work for one thread.
const MAX_ROW: i64 = 1 << 15;

#[derive(Clone, Copy, Debug)]
struct Sweeps {
    /// The room for a kept row, and the elements that lanes fold at a time.
    window: i64,
    run: i64,
}

pub(super) fn max_row(capabilities: &Capabilities, kept_bytes: usize) -> i64 {
    MAX_ROW
        .min((capabilities.max_shared_bytes - pyramid_bytes(capabilities)) as i64 / kept_bytes.max(1) as i64)
}

/// The room for all of a chain's pyramids.
fn pyramid_bytes(capabilities: &Capabilities) -> usize {
    if capabilities.reproducible { capabilities.max_shared_bytes / 2 } else { 0 }
}

pub(super) fn schedule(scheduler: &mut Scheduler, chain: &Rows) {
    let last = chain.nests[0].domain.len() - 1;
    let sweeps = chain.nests.iter().map(|nest| Sweep::new(scheduler, nest, last, None)).collect_vec();
    let bytes = chain.kept.iter().map(|&array| scheduler.arrays[array].ty.dtype.bytes()).sum();
    let ordered = chain.nests.iter().filter(|nest| nest.is_ordered());
    let run = match ordered.map(|nest| scheduler.accumulated_bytes(nest)).sum::<i64>() {
        0 => scheduler.grain(cpu::ROW_RUN),
        each => {
            let room = pyramid_bytes(scheduler.capabilities) as i64 / 2 / each;
            pyramid::width(scheduler, &chain.length, cpu::ROW_RUN, room)
        }
    };
    let is_one_run =
        chain.nests.iter().any(Nest::is_ordered) && scheduler.assumptions.at_most(&chain.length, run);
    let sweeping = Sweeps { window: max_row(scheduler.capabilities, bytes), run };
    let Sweeps { window, run } = scheduler.adopt("a chain of rows", sweeping);
    cpu::for_each(scheduler, &chain.rows, &chain.length * chain.cost, |emitter, b, row| {
        for &array in &chain.kept {
            let memory = b.shared(emitter.dtype(array), window as u32);
            emitter.windows.insert(array, Window { memory, layout: Expr::axis(last), origin: 0.into() });
        }
        let row = chain.position(&row, 0.into());
        if chain.nests[0].results().any(|array| chain.kept.contains(&array)) {
            b.hints = cpu::STAGED;
        }
        for (nest, sweep) in chain.nests.iter().zip(&sweeps) {
            chain.kept.iter().for_each(|array| _ = emitter.registers.remove(array));
            if !nest.reduced[last] {
                sweep.fold((emitter, b), &row, [0.into(), chain.length.clone()]);
                continue;
            }
            let totals = match nest.is_ordered() {
                true => total_in_order((emitter, b), sweep, &row, (run, is_one_run)),
                false => total((emitter, b), sweep, &row, run),
            };
            emitter.finish(b, nest, &Split::whole(), (&row[..last], &0.into()), &totals);
            b.hints = cpu::REREAD;
        }
    });
}

fn total((emitter, b): (&mut Emitter, &mut Builder), sweep: &Sweep, row: &[Expr], run: i64) -> Vec<Value> {
    let runs = (b.int(b.index_type(), 0), emitter.index.value(b, &sweep.extent().div_ceil(run)), 1);
    let identities = emitter.identities(b, &sweep.nest);
    b.repeat(runs, &identities, |b, number, totals| {
        let values = sweep.fold((emitter, b), row, nth_run(&unknown(number), run, sweep.extent()));
        emitter.combine(b, &sweep.nest, totals, &values)
    })
}

fn total_in_order(
    (emitter, b): (&mut Emitter, &mut Builder),
    sweep: &Sweep,
    row: &[Expr],
    (run, is_one_run): (i64, bool),
) -> Vec<Value> {
    let (nest, identities) = (&sweep.nest, emitter.identities(b, &sweep.nest));
    let run_total = |emitter: &mut Emitter, b: &mut Builder, number: Expr| {
        let [start, end] = nth_run(&number, run, sweep.extent()).map(|limit| emitter.index.bind(b, &limit));
        let count = emitter.index.bind(b, &(&end - &start));
        let base = Level::new(b, &identities, count, run);
        sweep.run((emitter, b), row, [start.clone(), end], |emitter, b, lane, values| {
            let slot = emitter.index.value(b, &(unknown(lane) - &start));
            base.entries.store(b, slot, &values);
            Vec::new()
        });
        base.total((emitter, b), nest, &identities)
    };
    if is_one_run {
        return run_total(emitter, b, 0.into());
    }
    let runs = (&sweep.extent().div_ceil(run), MAX_REREAD_ROW / run);
    tree::total_of_trips((emitter, b), (nest, &identities), runs, &run_total)
}
