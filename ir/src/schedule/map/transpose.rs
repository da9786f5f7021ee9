//! Work that reads across the rows of an array. For element-wise work a block of it is copied to shared memory first,
//! so that both the reads and the writes of memory go in order. A reduction just takes its axes in another order.

use itertools::Itertools;

use crate::index::{Expr, Var, axes};
use crate::schedule::Scheduler;
use crate::schedule::chain::tiles::{Phase, for_each_tile};
use crate::schedule::common::cpu;
use crate::schedule::common::emit::Window;
use crate::schedule::common::nest::Nest;
use crate::stage::{ArrayId, Code, MAX_SHORT_AXIS, Placement, ScalarStep};

const SIDE: i64 = 64;

/// Along a shorter axis, a CPU's caches serve as well.
const MIN_EXTENT: i64 = 16;

/// A GPU's block is this many times narrower along an axis that fits it, and as many times longer along the other.
const STRETCH: i64 = 4;

#[derive(Clone, Debug)]
pub struct Transposition {
    /// The axes along which the reads and the writes are in order, and the block's extents along them.
    axes: [usize; 2],
    sides: [i64; 2],
    /// The extent of a short axis after those, whose elements move together; 1 if there is none.
    channels: i64,
    reads: Vec<(ArrayId, Expr)>,
}

/// Whether an index moves by one element with each step along an axis.
pub fn is_in_order(index: &Expr, axis: usize) -> bool {
    has_stride(index, axis, 1)
}

fn has_stride(index: &Expr, axis: usize, stride: i64) -> bool {
    index.as_affine(Var::Axis(axis as u32)).is_some_and(|(slope, _)| slope.abs() == stride)
}

/// Whether an index moves by a size with each step along an axis.
pub fn is_across(index: &Expr, axis: usize) -> bool {
    let stride = index.split_multiples(&Expr::axis(axis)).0;
    stride.as_constant().is_none() && stride.is_size()
}

fn swapped<T: Clone>(items: &[T], [first, second]: [usize; 2]) -> Vec<T> {
    let mut items = items.to_vec();
    items.swap(first, second);
    items
}

/// Makes the axis that a reduction reads in order its last, if that leaves its results and its terms in their order.
pub fn reduce_in_order(scheduler: &Scheduler, mut nest: Nest) -> Nest {
    let last = nest.domain.len() - 1;
    let Some(axis) = nest.reduced.iter().rposition(|&reduced| reduced != nest.reduced[last]) else {
        return nest;
    };
    let depends = |index: &Expr, axis: usize| index.mentions(|var| var == Var::Axis(axis as u32));
    let matrices =
        nest.reads().map(|(_, index)| index).filter(|index| depends(index, axis) && depends(index, last));
    let are_turned =
        matrices.map(|index| is_in_order(index, axis) && is_across(index, last)).all_equal_value();
    if are_turned == Ok(true)
        && nest.stores_nothing()
        && scheduler
            .assumptions
            .at_most(scheduler.grain(MIN_EXTENT).max(MAX_SHORT_AXIS + 1), &nest.domain[axis])
    {
        let mut renamed = axes(last + 1);
        renamed[axis..].rotate_right(1);
        nest.map_indices(|index| index.at(&renamed));
        nest.domain[axis..].rotate_left(1);
        nest.reduced[axis..].rotate_left(1);
    }
    nest
}

impl Transposition {
    pub fn new(scheduler: &Scheduler, nest: &Nest) -> Option<Transposition> {
        if nest.reduced.contains(&true) || nest.has_loop() || nest.stacks() {
            return None;
        }
        let channels = nest.short_axis().filter(|_| !scheduler.on_cpu());
        let last = nest.domain.len() - 1 - usize::from(channels.is_some());
        let channels = channels.unwrap_or(1);
        let is_in_order = |index: &Expr, axis| has_stride(index, axis, channels);
        let across = nest.reads().filter(|&(array, index)| {
            let known_early = !index.mentions(|var| matches!(var, Var::Value(_)));
            known_early && is_across(index, last) && !nest.results().contains(&array)
        });
        let across = across.unique().collect_vec();
        let axis = across.iter().find_map(|(_, index)| (0..last).rfind(|&axis| is_in_order(index, axis)))?;
        let reads = across.into_iter().filter(|(_, index)| is_in_order(index, axis));
        let reads = reads.map(|(array, index)| (array, index.clone())).collect_vec();
        let bytes: usize =
            reads.iter().map(|&(array, _)| scheduler.arrays[array].ty.dtype.bytes().max(4)).sum();
        let fits = |side: &i64| {
            (side * (side + 1) * channels) as usize * bytes * 2 <= scheduler.capabilities.max_shared_bytes
        };
        let side = [SIDE, SIDE / 2].map(|side| scheduler.grain(side).max(5)).into_iter().find(fits)?;
        let is_under = |axis: usize, extent: i64| {
            !scheduler.assumptions.at_most(extent.max(MAX_SHORT_AXIS + 1), &nest.domain[axis])
        };
        let (narrow, wide) = (side / STRETCH, side * STRETCH);
        let sides = match [axis, last].map(|axis| is_under(axis, scheduler.grain(MIN_EXTENT))) {
            [false, false] => [side; 2],
            _ if scheduler.on_cpu() || is_under(axis, 0) || is_under(last, 0) => return None,
            [true, false] if is_under(axis, narrow + 1) && !is_under(last, wide) => [narrow, wide],
            [false, true] if is_under(last, narrow + 1) && !is_under(axis, wide) => [wide, narrow],
            _ => return None,
        };
        Some(Transposition { axes: [axis, last], sides, channels, reads })
    }

    pub fn schedule(self, scheduler: &mut Scheduler, mut nest: Nest) {
        let (rank, [axis, last], [height, width]) = (nest.domain.len(), self.axes, self.sides);
        // The rows are padded, so that a column lies in different banks or sets.
        let (plane, channel) =
            (width * (height + 1), if last + 1 < rank { Expr::axis(last + 1) } else { 0.into() });
        let layout = channel * plane + Expr::axis(last) * (height + 1) + Expr::axis(axis);
        let squares =
            self.reads.iter().map(|&(array, _)| scheduler.temporary(array, None, Vec::new())).collect_vec();
        squares.iter().for_each(|&square| scheduler.arrays[square].placement = Placement::Block);
        for step in nest.stages.iter_mut().flat_map(|stage| &mut stage.steps) {
            let ScalarStep::Read(array, indices) = step else { continue };
            if let Some(number) = self.reads.iter().position(|read| read.0 == *array && read.1 == indices[0])
            {
                *step = ScalarStep::Read(squares[number], vec![layout.clone()]);
            }
        }
        let turned = swapped(&axes(rank), self.axes);
        let steps = self
            .reads
            .iter()
            .map(|(array, index)| ScalarStep::Read(*array, vec![index.at(&turned)]))
            .collect_vec();
        let copy = Nest::storing(
            Code { results: (0..steps.len()).collect(), steps },
            &squares,
            swapped(&nest.domain, self.axes),
        );
        let phases = [&copy, &nest].map(|nest| Phase::new(scheduler, nest));
        let mut sides = vec![1; last + 1];
        (sides[axis], sides[last]) = (height, width);

        for_each_tile(scheduler, (&nest.domain[..=last], &sides), nest.work() + 8, |emitter, b, tile| {
            let origin =
                layout.at(&tile.iter().map(|[start, _]| start.clone()).chain([0.into()]).collect_vec());
            for &square in &squares {
                let memory = b.shared(emitter.dtype(square), (plane * self.channels) as u32);
                emitter
                    .windows
                    .insert(square, Window { memory, layout: layout.at(&turned), origin: origin.clone() });
            }
            phases[0].run((emitter, b), &swapped(&tile, self.axes), &swapped(&sides, self.axes));
            b.hints = cpu::STREWN;
            phases[1].run((emitter, b), &tile, &sides);
        });
    }
}
