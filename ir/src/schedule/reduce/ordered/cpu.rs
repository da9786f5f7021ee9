//! Lanes share a row's terms through a pyramid, or each totals a stretch of its own result's.

use super::{MAX_UNROLLED, Stretch};
use crate::index::Expr;
use crate::schedule::common::cpu::{ROW_RUN, STAGED, for_each};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::item::Item;
use crate::schedule::common::nest::Nest;
use crate::schedule::common::pyramid::{self, Level};
use crate::schedule::common::sweep::Sweep;
use crate::schedule::map::transpose::is_across;
use crate::schedule::reduce::cpu::NARROW;
use crate::schedule::reduce::gpu::MANY_RESULTS;
use crate::schedule::{Scheduler, nth_run};

/// The rows of a wide matrix that are read side by side. A processor's prefetcher follows about twice as many.
const STREAMS: i64 = 16;
const WIDE: i64 = 64;

const USUAL_STRETCH: i64 = 1024;

#[derive(Clone, Copy, Debug)]
enum Method {
    /// The lanes' axis, the extent of a last axis that each takes whole, and the terms in a part.
    Rows {
        axis: usize,
        channels: Option<i64>,
        width: i64,
    },
    Lanes(Stretch),
}

impl Method {
    fn choose(scheduler: &Scheduler, item: &Item) -> Method {
        let (nest, assumptions) = (&item.nest, scheduler.assumptions);
        let (last, terms) = (nest.domain.len() - 1, nest.terms());
        let narrow = last > 0 && assumptions.at_most(&nest.domain[last], NARROW);
        let axis = if narrow && !nest.reduced[last] { last - 1 } else { last };
        let has_lanes_of_results = || {
            let is_of_pairs = nest.is_of_pairs() && nest.stores_nothing();
            let results = nest.kept(&nest.domain).pop().unwrap_or(1.into());
            (narrow && !nest.reduced[last - 1])
                || (is_of_pairs && assumptions.at_most(scheduler.grain(MANY_RESULTS), results))
        };
        if nest.reduced[axis] && !has_lanes_of_results() {
            let channels = nest.short_axis().filter(|_| axis < last);
            let bytes = scheduler.accumulated_bytes(nest) * channels.unwrap_or(1);
            let room = scheduler.capabilities.max_shared_bytes as i64 / 4 / bytes;
            return Method::Rows { axis, channels, width: pyramid::width(scheduler, &terms, ROW_RUN, room) };
        }
        let goes_down = |index: &Expr| (0..last).any(|axis| nest.reduced[axis] && is_across(index, axis));
        let streams = !nest.is_of_pairs()
            && nest.reads().any(|(_, index)| goes_down(index))
            && !assumptions.at_most(&nest.domain[last], WIDE);
        let most = if streams { scheduler.grain(STREAMS) } else { scheduler.max_chain(nest, USUAL_STRETCH) };
        let stretch = Stretch::single(scheduler, item, MAX_UNROLLED);
        Method::Lanes(stretch.lengthened(scheduler, &terms, |runs| runs <= most))
    }
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) -> Option<Nest> {
    let item = Item::with_run(scheduler, nest, 1);
    match scheduler.adopt("an ordered reduction", Method::choose(scheduler, &item)) {
        Method::Rows { axis, channels, width } => {
            let sweep = Sweep::new(scheduler, nest, axis, channels);
            reduce_rows(scheduler, &sweep, width)
        }
        Method::Lanes(stretch) => reduce_in_lanes(scheduler, &item, stretch),
    }
}

/// The lanes lie along the last axis that is reduced. A part may span several of its rows.
fn reduce_rows(scheduler: &mut Scheduler, sweep: &Sweep, width: i64) -> Option<Nest> {
    let (nest, terms, row_shape) = (&sweep.nest, sweep.nest.terms(), sweep.others(true));
    let split = scheduler.split(nest, terms.div_ceil(width), false);
    let shape = split.arrange(split.parts.clone(), sweep.others(false));
    let work = terms.at_most(width) * (nest.work() + 1) * sweep.copies();
    for_each(scheduler, &shape, work, |emitter, b, mut kept| {
        let part = kept.pop().expect("the last index is the part");
        let (terms, length) = (emitter.index.size(b, &terms), emitter.index.size(b, sweep.extent()));
        let [start, end] = nth_run(&part, width, &terms).map(|limit| emitter.index.bind(b, &limit));
        let identities = emitter.identities(b, nest).repeat(sweep.copies() as usize);
        let count = emitter.index.bind(b, &(&end - &start));
        let base = Level::new(b, &identities, count, width);

        b.hints = STAGED;
        let rows = if row_shape.is_empty() {
            [0.into(), 1.into()]
        } else {
            [start.div_floor(&length), end.div_ceil(&length)]
        };
        let [first, stop] = rows.map(|limit| emitter.index.value(b, &limit));
        b.for_each((first, stop, 1), |b, row| {
            let folded = emitter.index.unflatten(b, &unknown(row), &row_shape);
            let before = emitter.index.bind(b, &(unknown(row) * &length));
            let range = [(&start - &before).at_least(0), (&end - &before).at_most(&length)];
            sweep.run(
                (emitter, b),
                &sweep.position(&kept, &folded, 0.into()),
                range,
                |emitter, b, lane, values| {
                    let slot = emitter.index.value(b, &(unknown(lane) + &before - &start));
                    base.entries.store(b, slot, &values);
                    Vec::new()
                },
            );
        });
        let totals = base.total((emitter, b), nest, &identities);
        let positions = sweep.points(&nest.position(&kept, &[]), &0.into());
        for (position, totals) in positions.iter().zip(totals.chunks(nest.accumulated().count())) {
            emitter.finish(b, nest, &split, (&nest.kept(position), &part), totals);
        }
    });
    nest.second_pass(&split)
}

/// The lanes lie along the last axis that is kept.
fn reduce_in_lanes(scheduler: &mut Scheduler, item: &Item, stretch: Stretch) -> Option<Nest> {
    let (nest, terms) = (&item.nest, item.nest.terms());
    let split = scheduler.split(nest, terms.div_ceil(stretch.runs()), true);
    let shape = split.arrange(split.parts.clone(), nest.kept(&nest.domain));
    scheduler.parallel(&shape, terms.at_most(stretch.runs()) * nest.work(), |emitter, b, at| {
        let (part, kept) = at.split_first().expect("the first index is the part");
        let terms = emitter.index.size(b, &terms);
        let totals = stretch.totals((emitter, b), item, kept, (part, &terms));
        emitter.finish(b, nest, &split, (kept, part), &totals);
    });
    nest.second_pass(&split)
}
