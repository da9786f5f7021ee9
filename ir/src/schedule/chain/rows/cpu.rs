//! A task sweeps each of its rows once for each nest.

use itertools::Itertools;

use super::Rows;
use crate::Capabilities;
use crate::index::Expr;
use crate::schedule::common::cpu;
use crate::schedule::common::emit::Window;
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::sweep::Sweep;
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
    MAX_ROW.min((capabilities.max_shared_bytes / kept_bytes.max(1)) as i64)
}

pub(super) fn schedule(scheduler: &mut Scheduler, chain: &Rows) {
    let last = chain.nests[0].domain.len() - 1;
    let sweeps = chain.nests.iter().map(|nest| Sweep::new(scheduler, nest, last, None)).collect_vec();
    let bytes = chain.kept.iter().map(|&array| scheduler.arrays[array].ty.dtype.bytes()).sum();
    let sweeping =
        Sweeps { window: max_row(scheduler.capabilities, bytes), run: scheduler.grain(cpu::ROW_RUN) };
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
            let runs = (b.int(b.index_type(), 0), emitter.index.value(b, &chain.length.div_ceil(run)), 1);
            let identities = emitter.identities(b, nest);
            let totals = b.repeat(runs, &identities, |b, number, totals| {
                let values = sweep.fold((emitter, b), &row, nth_run(&unknown(number), run, &chain.length));
                emitter.combine(b, nest, totals, &values)
            });
            emitter.finish(b, nest, &Split::whole(), (&row[..last], &0.into()), &totals);
            b.hints = cpu::REREAD;
        }
    });
}
