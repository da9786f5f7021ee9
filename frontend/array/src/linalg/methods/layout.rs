//! Decides whether matrices are small, and how a kernel then shares them out.

use fusewire_ir::{DType, Family};
use fusewire_runtime::{Error, ErrorKind, Result};

use crate::routine::Site;

/// Up to this side, an algorithm is unrolled, and fuses with the work around it.
const MAX_FUSED_SIDE: usize = 4;

/// Past this side, blocked algorithms are faster even where a matrix would fit in shared memory.
const MAX_SIDE: usize = 64;

/// A CPU's libraries are faster than lanes for fewer matrices than this, and need no compiling.
const MIN_LANES: usize = 8;

/// The shared memory that a group takes at most, and what it aims for, so that several fit on a multiprocessor.
const MAX_GPU_BYTES: usize = 42 << 10;
const USUAL_BYTES: usize = 24 << 10;
const USUAL_GROUP: usize = 128;
const MAX_TEAM: usize = 256;

/// What fits decides the algorithm, so a reproducible target takes the room that every GPU has. The shape of a team
/// changes no bit.
const REPRODUCIBLE_BYTES: usize = 14 << 10;

/// This many matrices fill a GPU, so each work-item may take [`ELEMENTS_PER_MEMBER`], and waits less at barriers.
const MANY: usize = 2048;
const ELEMENTS_PER_MEMBER: usize = 16;

/// What an algorithm keeps for each matrix of a batch.
#[derive(Clone, Copy)]
pub struct Needs<'a> {
    pub count: usize,
    pub dtype: DType,
    /// The working matrices, with the main one first. Integers are counted as if they had the same type.
    pub shapes: &'a [[usize; 2]],
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub count: usize,
    pub is_fused: bool,
    /// The work-items of a team, a power of two.
    pub size: usize,
    /// The teams in a tile.
    pub lanes: usize,
}

impl Layout {
    /// An odd distance between rows puts a column in different banks of a GPU's shared memory, and in different
    /// sets of a CPU's cache.
    pub fn pitch(columns: usize) -> usize {
        columns | 1
    }

    /// A kernel's layout, if the matrices fit in one.
    pub fn fitting(site: &Site, needs: Needs) -> Option<Layout> {
        let (capabilities, Needs { count, dtype, shapes }) = (site.capabilities, needs);
        let on_gpu = capabilities.family == Family::Gpu;
        let mut layout = Layout { count, is_fused: false, size: 1, lanes: 1 };
        let elements: usize = shapes.iter().map(|&[rows, columns]| rows * Layout::pitch(columns)).sum();
        let bytes = elements * dtype.bytes();
        let room =
            (capabilities.max_shared_bytes * 7 / 8).min(if on_gpu { MAX_GPU_BYTES } else { usize::MAX });
        let lanes = if on_gpu {
            let group = 1 << (capabilities.max_group_size as usize).min(MAX_TEAM).ilog2();
            let each = if count < MANY { 2 } else { ELEMENTS_PER_MEMBER };
            layout.size = (shapes[0][0] * shapes[0][1] / each).next_power_of_two().min(group);
            (USUAL_GROUP.min(group) / layout.size).min(USUAL_BYTES / bytes)
        } else {
            // A second vector shares the work on indices.
            2 * vector_lanes(site, dtype)
        };
        layout.lanes = 1 << lanes.min(room / bytes).min(count.next_power_of_two()).max(1).ilog2();
        (bytes <= if capabilities.reproducible { REPRODUCIBLE_BYTES } else { room }).then_some(layout)
    }

    /// The same, if a kernel is the best way. `lane_side` is the side past which a CPU's libraries are faster.
    pub fn small(site: &Site, needs: Needs, lane_side: usize) -> Option<Layout> {
        let side = needs.shapes.iter().flatten().copied().max()?;
        let layout = Layout::fitting(site, needs).filter(|_| side <= MAX_SIDE)?;
        let fills_lanes = layout.lanes >= vector_lanes(site, needs.dtype).min(needs.count);
        let beats_libraries = needs.count >= MIN_LANES && side <= lane_side && fills_lanes;
        (beats_libraries || !site.has_libraries()).then_some(layout)
    }

    /// As [`Layout::small`], for an algorithm that is short enough to unroll.
    pub fn small_or_fused(site: &Site, needs: Needs, lane_side: usize) -> Option<Layout> {
        let fused = Layout { count: needs.count, is_fused: true, size: 1, lanes: 1 };
        let is_tiny = needs.shapes.iter().flatten().all(|&extent| extent <= MAX_FUSED_SIDE);
        if is_tiny { Some(fused) } else { Layout::small(site, needs, lane_side) }
    }

    /// As [`Layout::small_or_fused`], for a matrix and its right-hand sides. Their number must not change a reproducible
    /// solution, so there a small system is one block, which has the same order either way.
    pub fn of_system(site: &Site, needs: Needs, lane_side: usize) -> Option<Layout> {
        let is_one_block = || needs.shapes[0][0] <= block_side(site, needs.dtype);
        Layout::small_or_fused(site, needs, lane_side)
            .filter(|_| !site.capabilities.reproducible || is_one_block())
    }

    /// A layout for the blocks of a blocked algorithm, whose side is at most [`block_side`].
    pub fn of_blocks(site: &Site, needs: Needs) -> Result<Layout> {
        let rule = "the device has too little shared memory for linear algebra";
        Layout::fitting(site, needs).ok_or_else(|| Error::new(ErrorKind::Unsupported, rule))
    }
}

fn vector_lanes(site: &Site, dtype: DType) -> usize {
    site.capabilities.vector_bytes as usize / dtype.real().bytes()
}

/// The side of a blocked algorithm's blocks, of which two and a few columns fit in a kernel.
pub fn block_side(site: &Site, dtype: DType) -> usize {
    let fits = |&side: &usize| {
        Layout::fitting(site, Needs { count: 1, dtype, shapes: &[[2 * side, side], [side, 5]] }).is_some()
    };
    [32, 16, 8].into_iter().find(fits).unwrap_or(4)
}
