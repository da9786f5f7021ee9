//! Chains of stencils. Each group computes a tile and as much around it as later groups will read.
//!
//! A CPU keeps only the last few rows of a tile, and rolls down it (Ragan-Kelley and others, 2013).

use itertools::{Itertools, izip};

use super::chain::{Block, Context};
use super::{Blocking, Group, MAX_KERNEL_COST, MAX_SHORT_AXIS, Placement, Reason, Sink};
use crate::Family;
use crate::index::{Assumptions, Atom, Expr, IndexOp, Var};

/// The farthest that one read may be from its own position.
const MAX_OFFSET: i64 = 32;

/// How much shorter than an axis the range of a clamp along it may be.
const MAX_SHORTFALL: i64 = 8;

/// A narrower array would leave most of a tile empty.
const MIN_WIDTH: i64 = 32;

/// How many eighths of a tile's elements a group may compute.
const MAX_REDUNDANCY: i64 = 14;

/// More shared memory than this would leave a GPU too few groups to run at once.
const MAX_GPU_BYTES: usize = 48 << 10;

/// What a group computes along one axis, beyond the tile.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Halo {
    pub before: i64,
    pub after: i64,
    /// How far its readers may be behind its newest element, if the tile rolls along this axis.
    lag: i64,
}

impl Halo {
    pub fn width(self) -> i64 {
        self.before + self.after
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Tiling {
    /// The tile's extent along each of the [`long_axes`].
    pub sides: Vec<i64>,
    pub rolls_along: Option<usize>,
    /// For each group, and each axis.
    pub halos: Vec<Vec<Halo>>,
    /// For each group, the bytes that are kept for each position along the long axes.
    bytes: Vec<i64>,
}

/// The axes that are tiled: all but a short last one, such as a pixel's channels.
pub(crate) fn long_axes(domain: &[Expr]) -> &[Expr] {
    match domain {
        [long @ .., last]
            if !long.is_empty() && last.as_constant().is_some_and(|last| last <= MAX_SHORT_AXIS) =>
        {
            long
        }
        _ => domain,
    }
}

fn channels(domain: &[Expr]) -> i64 {
    domain[long_axes(domain).len()..].iter().filter_map(Expr::as_constant).product()
}

/// The least and the greatest that an index is past the position along an axis of some extent. `None` unless it is
/// made of shifts, of clamps near that axis's ends and of its mirrors: a wrap reads the far side.
fn offsets(index: &Expr, axis: usize, extent: &Expr, assumptions: &Assumptions) -> Option<(i64, i64)> {
    let [term] = index.terms() else { return None };
    let (least, most) = match (term.coefficient(), term.factors()) {
        (1, [Atom::Var(Var::Axis(own))]) if *own as usize == axis => (0, 0),
        (1, [Atom::Call(IndexOp::Clamp, inner, limit)]) if limit.is_size() => {
            let (least, most) = offsets(inner, axis, extent, assumptions)?;
            // A window that was padded, or written into its array, is a little shorter than the axis.
            let shortfall =
                (0..=MAX_SHORTFALL).find(|&shortfall| assumptions.at_most(extent - limit, shortfall))?;
            (least.min(-shortfall), most.max(0))
        }
        (1, [Atom::Call(IndexOp::Mirror, inner, limit)]) if limit == extent => {
            let (least, most) = offsets(inner, axis, extent, assumptions)?;
            (least.min(-most), most.max(-least))
        }
        _ => return None,
    };
    let shift = Some(index.constant_term()).filter(|shift| (-MAX_OFFSET..=MAX_OFFSET).contains(shift))?;
    Some((least + shift, most + shift))
}

/// How far before and after its own position a stage reads an array, along each of their long axes.
pub(super) fn reaches(
    indices: &[Expr],
    shape: &[Expr],
    reader: &[Expr],
    assumptions: &Assumptions,
) -> Option<Vec<(i64, i64)>> {
    let (indices, shape): (Vec<_>, Vec<_>) =
        indices.iter().zip(shape.iter().cloned()).filter(|(_, extent)| *extent != 1).unzip();
    let long =
        Some(long_axes(reader)).filter(|long| long.len() == long_axes(&shape).len() && !long.is_empty())?;
    let offsets =
        izip!(0.., indices, long).map(|(axis, index, extent)| offsets(index, axis, extent, assumptions));
    offsets.map(|offsets| offsets.map(|(least, most)| ((-least).max(0), most.max(0)))).collect()
}

fn is_plain(group: &Group) -> bool {
    !group.domain().is_empty()
        && group
            .stages
            .iter()
            .all(|stage| matches!(stage.sink, Sink::Store) && stage.merges() && !stage.has_loop())
}

impl Tiling {
    /// The extents of what is kept of a group's arrays.
    pub fn kept(&self, group: usize) -> Vec<i64> {
        let extents = self.sides.iter().zip(&self.halos[group]).enumerate().map(|(axis, (side, halo))| {
            match self.rolls_along {
                Some(rolled) if axis == rolled => (halo.lag as u64 + 1).next_power_of_two() as i64,
                // Whole vectors, and one more, so that rows do not share the sets of a cache.
                Some(_) if axis + 1 == self.sides.len() => (side + halo.width() + 31) & !15,
                _ => side + halo.width(),
            }
        });
        extents.collect()
    }

    /// Picks the largest tile that fits.
    fn fit(mut self, context: &Context) -> Result<Tiling, Reason> {
        let (capabilities, rank) = (context.capabilities, self.halos[0].len());
        let on_cpu = capabilities.family == Family::Cpu;
        let widths = (0..rank)
            .map(|axis| self.halos.iter().map(|halo| halo[axis].width()).fold(0, i64::max))
            .collect_vec();
        let first = (0..rank).position(|axis| widths[axis] > 0 || axis + 2 >= rank).expect("the last is one");
        self.rolls_along = (on_cpu && rank > 1).then_some(first);
        let usual = (0..rank).map(|axis| match (rank - 1 - axis, on_cpu) {
            _ if axis < first => 1,
            (0, true) => 2048,
            (_, true) if axis == first => (widths[axis] * 8).max(64),
            (0, false) if rank == 1 => 1024,
            (0, false) => 64,
            (1, _) => 32,
            _ => 4,
        });
        let sides = usual.zip(&widths).map(|(side, width)| capabilities.grain(side).max(3 * width).min(side));
        self.sides = sides.collect();
        let room = if on_cpu {
            capabilities.max_shared_bytes
        } else {
            capabilities.max_shared_bytes.min(MAX_GPU_BYTES)
        };
        loop {
            let elements = |halo: &[Halo]| {
                self.sides.iter().zip(halo).map(|(side, halo)| side + halo.width()).product::<i64>()
            };
            if self.halos.iter().any(|halo| elements(halo) * 8 > elements(&self.halos[0]) * MAX_REDUNDANCY) {
                return Err(Reason::WideHalo);
            }
            let kept = self
                .bytes
                .iter()
                .enumerate()
                .map(|(group, bytes)| bytes * self.kept(group).iter().product::<i64>());
            if kept.sum::<i64>() as usize <= room {
                return Ok(self);
            }
            // The last axis stays the longer, since it is the one that lies in order in memory.
            let weight = |axis: usize| self.sides[axis] * if axis + 1 < rank { 4 } else { 1 };
            let shrinkable = (0..rank).filter(|&axis| Some(axis) != self.rolls_along && self.sides[axis] > 1);
            let widest = shrinkable.max_by_key(|&axis| weight(axis)).ok_or(Reason::WideHalo)?;
            self.sides[widest] /= 2;
        }
    }
}

impl Block for Tiling {
    const MAY_ESCAPE: bool = false;

    fn ending_in(last: &Group, _: &Context) -> Option<Tiling> {
        let halos = vec![vec![Halo::default(); long_axes(last.domain()).len()]];
        is_plain(last).then_some(Tiling { sides: Vec::new(), rolls_along: None, halos, bytes: vec![0] })
    }

    fn with(&self, producer: &Group, members: &[&Group], context: &Context) -> Result<Tiling, Reason> {
        if !is_plain(producer) {
            return Err(Reason::OtherElements);
        }
        let mut reads = Vec::new();
        for (member, halos) in members.iter().zip(&self.halos) {
            for (array, indices) in member.reads().filter(|read| producer.results().contains(&read.0)) {
                let reaches =
                    reaches(indices, &context.arrays[array].ty.shape, member.domain(), context.assumptions);
                reads.push((halos, reaches.ok_or(Reason::OtherElements)?));
            }
        }
        let halos = (0..self.halos[0].len()).map(|axis| {
            let reads = || reads.iter().map(|(halos, reaches)| (halos[axis], reaches[axis]));
            let before = reads().map(|(reader, reach)| reader.before + reach.0).fold(0, i64::max);
            let after = reads().map(|(reader, reach)| reader.after + reach.1).fold(0, i64::max);
            let lag = reads().map(|(reader, reach)| after - reader.after + reach.0).fold(0, i64::max);
            Halo { before, after, lag }
        });
        let width = &members[0].domain()[self.halos[0].len() - 1];
        if !context.assumptions.at_most(context.capabilities.grain(MIN_WIDTH), width) {
            return Err(Reason::OtherElements);
        }
        let unrolled = |group: &Group| {
            channels(group.domain()) * group.stages.iter().map(|stage| i64::from(stage.cost)).sum::<i64>()
        };
        if members.iter().copied().chain([producer]).map(unrolled).sum::<i64>() > MAX_KERNEL_COST.into() {
            return Err(Reason::TooLong);
        }
        let kept = producer
            .results()
            .map(|array| &context.arrays[array])
            .filter(|array| array.placement == Placement::Memory);
        let mut longer = self.clone();
        longer.halos.push(halos.collect());
        let bytes: usize = kept.map(|array| context.capabilities.shared_bytes(array.ty.dtype)).sum();
        longer.bytes.push(channels(producer.domain()) * bytes as i64);
        longer.fit(context)
    }

    fn finish(mut self) -> Blocking {
        self.halos.reverse();
        self.bytes.reverse();
        Blocking::Tiles(self)
    }
}
