//! Element-wise work that reads across the rows of an array. A square of it is copied to shared memory first, so that
//! both the reads and the writes of memory go in order.

use itertools::Itertools;

use super::Scheduler;
use super::emit::Window;
use super::nest::Nest;
use super::tiles::{Phase, for_each_tile};
use crate::index::{Expr, Var, axes};
use crate::stage::{ArrayId, Code, Placement, Step};

const SIDE: i64 = 64;

/// Along a shorter axis, the caches serve as well.
const MIN_EXTENT: i64 = 16;

pub(super) struct Plan {
    /// The axis along which the reads are in order.
    axis: usize,
    reads: Vec<(ArrayId, Expr)>,
    side: i64,
}

/// Whether an index moves by one element with each step along an axis.
pub(super) fn is_in_order(index: &Expr, axis: usize) -> bool {
    index.as_affine(Var::Axis(axis as u32)).is_some_and(|(slope, _)| slope.abs() == 1)
}

/// Whether an index moves by a size with each step along an axis.
pub(super) fn is_across(index: &Expr, axis: usize) -> bool {
    let stride = index.split_multiples(&Expr::axis(axis)).0;
    stride.as_constant().is_none() && stride.is_size()
}

impl Plan {
    pub fn new(scheduler: &Scheduler, nest: &Nest) -> Option<Plan> {
        if nest.reduced.contains(&true) || nest.has_loop() {
            return None;
        }
        let last = nest.domain.len() - 1;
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
        let fits =
            |side: &i64| (side * (side + 1)) as usize * bytes * 2 <= scheduler.capabilities.max_shared_bytes;
        let side = [SIDE, SIDE / 2].map(|side| scheduler.grain(side).max(5)).into_iter().find(fits)?;
        let is_long = |axis: usize| {
            scheduler.assumptions.at_most(scheduler.grain(MIN_EXTENT).max(5), &nest.domain[axis])
        };
        (is_long(axis) && is_long(last)).then_some(Plan { axis, reads, side })
    }

    pub fn schedule(self, scheduler: &mut Scheduler, mut nest: Nest) {
        let (rank, side) = (nest.domain.len(), self.side);
        let swapped = |items: &[Expr]| {
            let mut items = items.to_vec();
            items.swap(self.axis, rank - 1);
            items
        };
        // The rows are padded, so that a column lies in different banks or sets.
        let layout = Expr::axis(rank - 1) * (side + 1) + Expr::axis(self.axis);
        let squares =
            self.reads.iter().map(|&(array, _)| scheduler.temporary(array, None, Vec::new())).collect_vec();
        squares.iter().for_each(|&square| scheduler.arrays[square].placement = Placement::Block);
        for step in nest.stages.iter_mut().flat_map(|stage| &mut stage.steps) {
            let Step::Read(array, indices) = step else { continue };
            if let Some(number) = self.reads.iter().position(|read| read.0 == *array && read.1 == indices[0])
            {
                *step = Step::Read(squares[number], vec![layout.clone()]);
            }
        }
        let turned = swapped(&axes(rank));
        let steps =
            self.reads.iter().map(|(array, index)| Step::Read(*array, vec![index.at(&turned)])).collect_vec();
        let copy = Nest::storing(
            Code { results: (0..steps.len()).collect(), steps },
            &squares,
            swapped(&nest.domain),
        );
        let phases = [&copy, &nest].map(|nest| Phase::new(scheduler, nest));
        let sides =
            (0..rank).map(|axis| if axis == self.axis || axis == rank - 1 { side } else { 1 }).collect_vec();

        for_each_tile(scheduler, (&nest.domain, &sides), nest.work() + 8, |emitter, b, tile| {
            let origin = layout.at(&tile.iter().map(|[start, _]| start.clone()).collect_vec());
            for &square in &squares {
                let memory = b.shared(emitter.dtype(square), (side * (side + 1)) as u32);
                emitter
                    .windows
                    .insert(square, Window { memory, layout: layout.at(&turned), origin: origin.clone() });
            }
            let mut turned_tile = tile.clone();
            turned_tile.swap(self.axis, rank - 1);
            phases[0].run((emitter, b), &turned_tile, &sides);
            phases[1].run((emitter, b), &tile, &sides);
        });
    }
}
