//! A work-item takes a few neighbouring elements, and for a stencil several rows of them.

use itertools::{Itertools, izip};

use crate::index::{Expr, Var};
use crate::kernel::Builder;
use crate::schedule::Scheduler;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::gpu::{WARP, group_size, ids, items_to_fill, parallel};
use crate::schedule::common::item::{Copies, Item, RUN, all};
use crate::schedule::common::nest::Nest;
use crate::schedule::common::words::Words;
use crate::schedule::map::transpose::is_in_order;
use crate::stage::{MAX_SHORT_AXIS, long_axes};

/// The longest code, in additions, that a work-item is given for the sake of taking several runs.
const MAX_ITEM_COST: i64 = 1600;

/// In a shorter row, too much of the last wide group would be idle.
const MIN_WIDE_ROW: i64 = 1024;

/// How many runs a work-item takes: enough to keep memory busy, or more if they can share their reads.
fn runs_per_item(scheduler: &Scheduler, item: &Item, shares_reads: bool) -> i64 {
    let nest = &item.nest;
    let arrays = nest.reads().map(|(array, _)| array).chain(nest.results());
    let points = item.run * item.pixels;
    let bytes =
        points * arrays.map(|array| scheduler.arrays[array].ty.dtype.bytes() as i64).fold(1, i64::max);
    let wanted = if shares_reads { (32 / bytes).clamp(4, 8) } else { (16 / bytes).clamp(1, 4) };
    let runs = 1 << wanted.min(MAX_ITEM_COST / (points * nest.cost())).max(1).ilog2();
    let to_fill = items_to_fill(scheduler);
    let plenty = || scheduler.assumptions.at_most(to_fill * runs / 2, item.domain.iter().product::<Expr>());
    if runs > 1 && nest.is_light() && plenty() { runs } else { 1 }
}

pub(super) fn schedule(scheduler: &mut Scheduler, nest: &Nest) {
    if let Some(words) = Words::new(scheduler, nest).filter(|words| !words.has_aligned_rows) {
        let pixels = long_axes(&nest.domain);
        let columns = [0.into(), pixels[pixels.len() - 1].clone()];
        let runs = words.runs(pixels);
        return Cover::choose(scheduler, (&runs, WARP), |_| 1).launch(
            scheduler,
            &runs,
            |emitter, b, at, _| {
                let (run, row) = at.split_last().expect("there is an axis");
                words.emit(emitter, b, (row, run), &columns);
            },
        );
    }
    if let Some(stacks) = super::stacks::Stacks::choose(scheduler, nest) {
        return stacks.schedule(scheduler, nest);
    }
    let item = Item::storing(scheduler, nest);
    let shape = &item.domain[..item.domain.len() - usize::from(nest.short_axis().is_some())];
    let emit = |emitter: &mut Emitter, b: &mut Builder, mut at: Vec<Expr>, copies: Copies| {
        at.resize(item.domain.len(), 0.into());
        item.emit_copies(emitter, b, &at, copies, (None, &shape[copies.axis]));
    };
    if let Some((axis, count)) = interleaved_planes(&item, shape.len()) {
        let one_plane = [&shape[..axis], &[1.into()], &shape[axis + 1..]].concat();
        let cover = Cover { copies: Copies { axis, step: 1, count }, sides: Vec::new() };
        return cover.launch(scheduler, &one_plane, emit);
    }
    let count =
        |axis| runs_per_item(scheduler, &item, axis + 1 < shape.len() && item.typical().shares_reads(axis));
    // Rows of single elements start anywhere in a cache line, and a wider group wastes less at its sides.
    let gathers = nest.reads().any(|(_, index)| index.mentions(|var| matches!(var, Var::Value(_))));
    let is_wide = item.run == 1
        && shape.len() > 1
        && nest.is_light()
        && !gathers
        && scheduler.assumptions.at_most(scheduler.grain(MIN_WIDE_ROW), &shape[shape.len() - 1]);
    Cover::choose(scheduler, (shape, if is_wide { WARP * RUN } else { WARP }), count)
        .launch(scheduler, shape, emit);
}

/// A short axis, among the first `rank`, whose elements lie side by side in what is read, as a pixel's channels do
/// when they become planes. One work-item should take all of it, or else each plane would read all of the memory.
fn interleaved_planes(item: &Item, rank: usize) -> Option<(usize, i64)> {
    (0..rank - 1).find_map(|axis| {
        let count = item.domain[axis].as_constant().filter(|&count| count <= MAX_SHORT_AXIS)?;
        let is_cheap =
            item.nest.is_light() && count * item.run * item.pixels * item.nest.cost() <= MAX_ITEM_COST;
        (is_cheap && item.nest.reads().any(|(_, index)| is_in_order(index, axis))).then_some((axis, count))
    })
}

/// How groups cover a shape.
#[derive(Clone, Debug)]
struct Cover {
    /// The indices that one work-item takes.
    copies: Copies,
    /// A group's extent along the last axis, or the last two. With none, the shape is taken as one long row.
    sides: Vec<i64>,
}

impl Cover {
    /// `count` tells how many indices a work-item wants along some axis. A group of an image's has the given width.
    fn choose(
        scheduler: &Scheduler,
        (shape, width): (&[Expr], i64),
        count: impl FnOnce(usize) -> i64,
    ) -> Cover {
        let (size, last) = (group_size(scheduler.capabilities), shape.len() - 1);
        let (width, height) = (size.min(width), (size / width).max(1));
        // A group is a rectangle, since stencils and rotations of an image read around each point.
        let is_image = last > 0
            && scheduler.assumptions.at_most(2 * height, &shape[last - 1])
            && scheduler.assumptions.at_most(2 * width, &shape[last]);
        if is_image {
            let count = count(last - 1);
            Cover { copies: Copies { axis: last - 1, step: 1, count }, sides: vec![height * count, width] }
        } else if last == 0 {
            let count = count(0);
            Cover { copies: Copies { axis: 0, step: size, count }, sides: vec![size * count] }
        } else {
            Cover { copies: Copies { axis: 0, step: 1, count: 1 }, sides: Vec::new() }
        }
    }

    fn launch(
        self,
        scheduler: &mut Scheduler,
        shape: &[Expr],
        body: impl FnOnce(&mut Emitter, &mut Builder, Vec<Expr>, Copies),
    ) {
        let Cover { copies, sides } = scheduler.adopt("a map", self);
        if sides.is_empty() {
            return parallel(scheduler, shape, |emitter, b, at| body(emitter, b, at, copies));
        }
        let first = shape.len() - sides.len();
        let tiles = shape[first..].iter().zip(&sides).map(|(extent, side)| extent.div_ceil(*side));
        let tiles = shape[..first].iter().cloned().chain(tiles).collect_vec();
        scheduler.launch(tiles.iter().product(), group_size(scheduler.capabilities), |emitter, b| {
            let [group, local] = ids(b);
            let mut at = emitter.index.unflatten(b, &group, &tiles);
            let places = match sides[..] {
                [_, width] => vec![local.div_floor(width) * copies.count, local.modulo(width)],
                _ => vec![local],
            };
            let in_range = izip!(first.., sides, places).map(|(axis, side, place)| {
                at[axis] = emitter.index.bind(b, &(&at[axis] * side + place));
                emitter.index.less(b, &at[axis], &shape[axis])
            });
            let in_range = in_range.collect();
            let in_range = all(b, in_range);
            b.when(in_range, |b| body(emitter, b, at, copies));
        });
    }
}
