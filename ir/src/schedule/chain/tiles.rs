//! Kernels that work through several nests a tile at a time, and pass arrays on in windows of shared memory.

use itertools::{Itertools, izip};

use crate::Op;
use crate::index::{Expr, axes, flatten};
use crate::kernel::{Builder, Source};
use crate::schedule::common::emit::{Emitter, Window};
use crate::schedule::common::indexing::unknown;
use crate::schedule::common::item::{Copies, Item, all};
use crate::schedule::common::nest::{Layouts, Nest};
use crate::schedule::common::sweep::Sweep;
use crate::schedule::common::words::Words;
use crate::schedule::common::{cpu, gpu};
use crate::schedule::{Scheduler, nth_run};
use crate::stage::{Group, Placement, Tiling, long_axes};

/// The rows that a GPU's work-item takes at once, and the longest code for them, in additions.
const ROWS_PER_ITEM: i64 = 4;
const MAX_ITEM_COST: i64 = 400;

/// Where a block starts and ends along each axis, but for a short last one.
pub type Ranges = Vec<[Expr; 2]>;

/// A nest that only stores, ready to be run over blocks of its domain.
pub enum Phase {
    Cpu(Sweep),
    Gpu(Item, i64),
    Words(Words, i64),
}

impl Phase {
    pub fn new(scheduler: &Scheduler, nest: &Nest) -> Phase {
        if scheduler.on_cpu() {
            return Phase::Cpu(Sweep::storing(scheduler, nest));
        }
        let size = gpu::group_size(scheduler.capabilities);
        match Words::new(scheduler, nest) {
            Some(words) => Phase::Words(words, size),
            None => Phase::Gpu(Item::new(scheduler, nest, nest.short_axis().is_some()), size),
        }
    }

    /// Has the whole group run a block, which is no larger than `sides`. Its writes are then visible to all of it.
    pub fn run(&self, (emitter, b): (&mut Emitter, &mut Builder), ranges: &[[Expr; 2]], sides: &[i64]) {
        emitter.registers.clear();
        match self {
            Phase::Cpu(sweep) => {
                let (along, outer) = ranges.split_last().expect("there is an axis");
                let (mut row, mut open) = (Vec::new(), Vec::new());
                for range in outer {
                    if &range[1] - &range[0] == 1 {
                        row.push(range[0].clone());
                        continue;
                    }
                    let [start, end] = range.each_ref().map(|limit| emitter.index.value(b, limit));
                    row.push(unknown(open.push_mut(b.open_loop((start, end, 1), &[])).index));
                }
                row.resize(sweep.nest.domain.len(), 0.into());
                sweep.fold((emitter, b), &row, along.clone());
                open.into_iter().rev().for_each(|open| _ = b.close_loop(open, &[]));
            }
            Phase::Gpu(item, size) => {
                let axis = sides[..sides.len() - 1].iter().rposition(|&side| side > 1);
                let count = axis
                    .map_or(1, |_| (MAX_ITEM_COST / (item.run * item.nest.cost())).clamp(1, ROWS_PER_ITEM));
                let copies = Copies { axis: axis.unwrap_or(0), step: 1, count };
                let steps =
                    (0..sides.len()).map(|own| if own == copies.axis { count } else { 1 }).collect_vec();
                let slots = sides
                    .iter()
                    .zip(&steps)
                    .map(|(&side, step)| Expr::from(side).div_ceil(*step))
                    .collect_vec();
                share_out((emitter, b), &slots, *size, |emitter, b, within| {
                    let within =
                        within.into_iter().zip(steps).map(|(index, step)| index * step).collect_vec();
                    when_inside((emitter, b), ranges, &within, |emitter, b, mut at| {
                        at.resize(item.domain.len(), 0.into());
                        item.emit_copies(emitter, b, &at, copies, (None, &ranges[copies.axis][1]));
                    });
                });
            }
            Phase::Words(words, size) => {
                let (columns, rows) = ranges.split_last().expect("there is an axis");
                let slots = words.runs(&sides.iter().copied().map_into().collect_vec());
                share_out((emitter, b), &slots, *size, |emitter, b, within| {
                    when_inside((emitter, b), rows, &within, |emitter, b, row| {
                        words.emit(emitter, b, (&row, &within[row.len()]), columns);
                    });
                });
            }
        }
    }
}

/// Has the work-items of a group take turns at the indices of a shape, and then meet.
fn share_out(
    (emitter, b): (&mut Emitter, &mut Builder),
    shape: &[Expr],
    group_size: i64,
    body: impl FnOnce(&mut Emitter, &mut Builder, Vec<Expr>),
) {
    let own = (b.define(Source::LocalId), emitter.index.value(b, &shape.iter().product()), group_size as u32);
    b.for_each(own, |b, slot| {
        let at = emitter.index.unflatten(b, &unknown(slot), shape);
        body(emitter, b, at);
    });
    b.barrier();
}

/// Runs `body` at some offsets from the start of a block, unless that is past its end.
fn when_inside(
    (emitter, b): (&mut Emitter, &mut Builder),
    ranges: &[[Expr; 2]],
    offsets: &[Expr],
    body: impl FnOnce(&mut Emitter, &mut Builder, Vec<Expr>),
) {
    let (at, tests): (Vec<_>, _) = izip!(ranges, offsets)
        .map(|([start, end], offset)| {
            let index = emitter.index.bind(b, &(start + offset));
            (index.clone(), emitter.index.less(b, &index, end))
        })
        .unzip();
    let is_inside = all(b, tests);
    b.when(is_inside, |b| body(emitter, b, at));
}

/// Launches a task or a group for each tile of a domain, whose points take about `work` additions each.
pub fn for_each_tile(
    scheduler: &mut Scheduler,
    (domain, sides): (&[Expr], &[i64]),
    work: i64,
    body: impl FnOnce(&mut Emitter, &mut Builder, Ranges),
) {
    let tiles = domain.iter().zip(sides).map(|(extent, &side)| extent.div_ceil(side)).collect_vec();
    let run = |emitter: &mut Emitter, b: &mut Builder, at: Vec<Expr>| {
        let ranges = izip!(at, sides, domain).map(|(tile, &side, extent)| match side {
            1 => [tile.clone(), tile + 1],
            _ => nth_run(&tile, side, extent).map(|limit| emitter.index.bind(b, &limit)),
        });
        let ranges = ranges.collect();
        b.hints = cpu::TILED;
        body(emitter, b, ranges);
    };
    if scheduler.on_cpu() {
        let points: Expr = domain.iter().zip(sides).map(|(extent, &side)| extent.at_most(side)).product();
        return cpu::for_each(scheduler, &tiles, points * work, run);
    }
    scheduler.launch(tiles.iter().product(), gpu::group_size(scheduler.capabilities), |emitter, b| {
        let [group, _] = gpu::ids(b);
        let at = emitter.index.unflatten(b, &group, &tiles);
        run(emitter, b, at);
    });
}

/// Schedules a chain of stencils.
pub fn schedule(scheduler: &mut Scheduler, groups: Vec<Group>, tiling: &Tiling) {
    let tiling = &scheduler.adopt("a chain of stencils", tiling.clone());
    let domains = groups.iter().map(|group| group.domain().to_vec()).collect_vec();
    let (mut layouts, mut windows) = (Layouts::default(), Vec::new());
    for (number, (group, domain)) in groups.iter().zip(&domains).enumerate() {
        // Each channel has a plane of its own, so that lanes read in order.
        let (mut position, mut shape) =
            (axes(domain.len()), tiling.kept(number).into_iter().map(Expr::from).collect_vec());
        tiling.rolls_along.into_iter().for_each(|axis| position[axis] = position[axis].modulo(&shape[axis]));
        position.rotate_left(shape.len());
        shape.splice(..0, domain[shape.len()..].iter().cloned());
        let len = shape.iter().product::<Expr>().as_constant().expect("a tile's extents are constant");
        for array in group.results().filter(|&array| scheduler.arrays[array].placement == Placement::Block) {
            layouts.insert(array, flatten(&position, &shape));
            windows.push((number, array, len));
        }
    }
    let nests =
        groups.into_iter().map(|group| Nest::with_layouts(group, &scheduler.arrays, &layouts)).collect_vec();
    let phases = nests.iter().map(|nest| Phase::new(scheduler, nest)).collect_vec();
    let work = nests.iter().map(|nest| nest.work() * nest.short_axis().unwrap_or(1)).sum();

    for_each_tile(
        scheduler,
        (long_axes(&domains[domains.len() - 1]), &tiling.sides),
        work,
        |emitter, b, tile| {
            let regions = tiling.halos.iter().zip(&domains).map(|(halos, domain)| {
                let ranges = izip!(&tile, halos, domain).map(|([start, end], halo, extent)| {
                    let start =
                        if halo.before == 0 { start.clone() } else { (start - halo.before).at_least(0) };
                    [start, (end + halo.after).at_most(extent)].map(|limit| emitter.index.bind(b, &limit))
                });
                ranges.collect::<Ranges>()
            });
            let regions = regions.collect_vec();
            for (number, array, len) in windows {
                let mut corner =
                    regions[number].iter().map(|[start, _]| start.clone()).chain([0.into()]).collect_vec();
                tiling.rolls_along.into_iter().for_each(|axis| corner[axis] = 0.into());
                let (memory, layout) = (b.shared(emitter.dtype(array), len as u32), layouts[&array].clone());
                emitter.windows.insert(array, Window { memory, origin: layout.at(&corner), layout });
            }
            let Some(axis) = tiling.rolls_along else {
                for (number, (phase, region)) in phases.iter().zip(&regions).enumerate() {
                    phase.run((emitter, b), region, &tiling.kept(number));
                }
                return;
            };
            // Each group works as far ahead of the last as its halo reaches, so the first steps only fill the windows.
            let lead = tiling.halos.iter().map(|halos| halos[axis].width()).fold(0, i64::max);
            let [first, stop] =
                [tile[axis][0].clone(), &tile[axis][1] + lead].map(|limit| emitter.index.value(b, &limit));
            b.for_each((first, stop, 1), |b, step| {
                for (phase, mut region, halos) in izip!(&phases, regions, &tiling.halos) {
                    let row = b.apply_int(Op::Add, step, halos[axis].after - lead);
                    let [start, end] = region[axis].each_ref().map(|limit| emitter.index.value(b, limit));
                    let tests = vec![b.apply(Op::Le, &[start, row]), b.apply(Op::Lt, &[row, end])];
                    let is_due = all(b, tests);
                    region[axis] = [unknown(row), unknown(row) + 1];
                    b.when(is_due, |b| phase.run((emitter, b), &region, &[]));
                }
            });
        },
    );
}
