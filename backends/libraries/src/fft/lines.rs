//! Applies a function to every line of an array along one axis, in parallel.
//!
//! The elements of a line may be far apart. A task then copies a block of neighbouring lines into contiguous rows, so
//! that it uses whole cache lines, and copies the results back in the same way.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut, zeroed_vec};
use rayon::prelude::*;

use super::{PIECE, with_wide_vectors};

const CACHE_LINE: usize = 64;

/// A block should stay in the second-level cache.
pub const MAX_BLOCK_BYTES: usize = 512 << 10;

/// The width of a block in its array. Each visit to a page of memory should move a fair amount.
pub const MAX_BLOCK_WIDTH: usize = 8 * CACHE_LINE;

/// The positions along a line that are copied together.
const BAND: usize = 4;

/// How many positions ahead memory is asked for. A processor does not foresee strides that cross pages.
pub const AHEAD: usize = 2 * BAND;

/// A transform visits a row out of order, so the next is asked for beforehand. A longer row gains nothing by that.
const MAX_PREFETCHED_BYTES: usize = 2 << 10;

/// An array seen as `[outer, len, inner]`. Its lines run along the middle axis, and are numbered in row-major order.
#[derive(Clone, Copy, PartialEq)]
pub struct Layout {
    pub len: usize,
    pub inner: usize,
}

impl Layout {
    pub fn along(shape: &[usize], axis: usize) -> Layout {
        Layout { len: shape[axis], inner: shape[axis + 1..].iter().product() }
    }

    /// The number of lines in an array of so many elements.
    fn lines(self, elements: usize) -> usize {
        assert!(elements.is_multiple_of(self.len * self.inner), "the array does not have this layout");
        elements / self.len
    }

    fn start(self, line: usize) -> usize {
        line / self.inner * self.len * self.inner + line % self.inner
    }

    /// Cuts some lines into runs whose elements are neighbours.
    fn runs(self, mut lines: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let first = lines.start;
            lines.start = (first + 1).next_multiple_of(self.inner).min(lines.end);
            (first < lines.end).then_some(first..lines.start)
        })
    }
}

/// An array of which each task touches only its own lines.
pub struct Lines<'a, A> {
    start: *mut A,
    layout: Layout,
    borrow: PhantomData<&'a [A]>,
}

// SAFETY: every access takes unsafe code, which has its lines to itself.
unsafe impl<A: Send + Sync> Sync for Lines<'_, A> {}

impl<'a, A: Pod> Lines<'a, A> {
    /// An input and an output, and the number of lines in each. Without a source, the destination is both.
    pub fn pair<B: Pod>(
        (source, from): (Option<&'a [A]>, Layout),
        (destination, to): (&'a mut [B], Layout),
    ) -> (Lines<'a, A>, Lines<'a, B>, usize) {
        let count = to.lines(destination.len());
        match source {
            Some(source) => assert!(from.lines(source.len()) == count),
            None => assert!(from == to && std::alloc::Layout::new::<A>() == std::alloc::Layout::new::<B>()),
        }
        let output = Lines { start: destination.as_mut_ptr(), layout: to, borrow: PhantomData };
        let start = source.map_or(output.start.cast(), |source| source.as_ptr().cast_mut());
        (Lines { start, layout: from, borrow: PhantomData }, output, count)
    }

    /// The elements of some neighbouring lines, at any position.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub fn across(&self, first: usize, count: usize) -> impl Fn(usize) -> *mut [A] {
        let (corner, inner) = (self.start.wrapping_add(self.layout.start(first)), self.layout.inner);
        move |position| std::ptr::slice_from_raw_parts_mut(corner.wrapping_add(position * inner), count)
    }

    /// Calls `copy` with each element of some lines, and its place in rows that are `pitch` elements apart.
    ///
    /// # Safety
    /// The lines exist.
    #[inline(always)]
    unsafe fn for_each_element(&self, lines: Range<usize>, pitch: usize, copy: impl Fn(*mut A, usize)) {
        let Layout { len, inner } = self.layout;
        for run in self.layout.runs(lines.clone()) {
            let corner = self.start.wrapping_add(self.layout.start(run.start));
            let (first_place, width) = ((run.start - lines.start) * pitch, run.len());
            let element = |line: usize, position: usize| {
                // SAFETY: the line exists, and the position is under its length.
                copy(unsafe { corner.add(position * inner + line) }, first_place + line * pitch + position);
            };
            for band in (0..len / BAND).map(|band| band * BAND) {
                for position in band + AHEAD..(band + AHEAD + BAND).min(len) {
                    prefetch(corner.wrapping_add(position * inner), width);
                }
                (0..width).for_each(|line| (0..BAND).for_each(|step| element(line, band + step)));
            }
            for position in len / BAND * BAND..len {
                (0..width).for_each(|line| element(line, position));
            }
        }
    }

    /// Copies some lines into rows that are `pitch` elements apart.
    ///
    /// # Safety
    /// The lines exist, and no other task writes them.
    unsafe fn gather(&self, lines: Range<usize>, rows: &mut [A], pitch: usize) {
        assert!(self.layout.len <= pitch && lines.len() * pitch <= rows.len());
        let rows = rows.as_mut_ptr();
        // SAFETY: the caller vouches for the lines, and the assertion for the places.
        unsafe { self.for_each_element(lines, pitch, |element, place| *rows.add(place) = *element) }
    }

    /// The reverse of [`Lines::gather`].
    ///
    /// # Safety
    /// The lines exist, may be written, and no other task touches them.
    unsafe fn scatter(&self, lines: Range<usize>, rows: &[A], pitch: usize) {
        assert!(self.layout.len <= pitch && lines.len() * pitch <= rows.len());
        // SAFETY: the caller vouches for the lines, and the assertion for the places.
        unsafe { self.for_each_element(lines, pitch, |element, place| *element = *rows.get_unchecked(place)) }
    }

    /// The elements of a line, if they are contiguous.
    fn row(&self, line: usize) -> Option<*mut [A]> {
        let Layout { len, inner } = self.layout;
        (inner == 1).then(|| std::ptr::slice_from_raw_parts_mut(self.start.wrapping_add(line * len), len))
    }
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch<A>(start: *const A, count: usize) {
    #[cfg(target_arch = "x86_64")]
    for byte in (0..count * size_of::<A>()).step_by(CACHE_LINE) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: a prefetch reads nothing, and every x86-64 processor has the instruction.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(start.cast::<i8>().wrapping_add(byte)) };
    }
}

/// Zeroed memory that starts on a cache line.
struct Aligned(Vec<u8>);

impl Aligned {
    fn new(bytes: usize) -> Aligned {
        Aligned(zeroed_vec(if bytes == 0 { 0 } else { bytes + CACHE_LINE }))
    }

    fn bytes(&mut self) -> &mut [u8] {
        let skipped = self.0.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        let len = self.0.len().saturating_sub(CACHE_LINE);
        if len == 0 { cast_slice_mut::<u128, u8>(&mut []) } else { &mut self.0[skipped..][..len] }
    }
}

/// Calls `work` with each line's number, its elements, the place for its results, and `scratch_len` elements to use
/// as it likes. Without a source, the destination is both.
pub fn map_lines<A: Pod + Send + Sync, B: Pod + Send + Sync, S: Pod>(
    (source, from): (Option<&[A]>, Layout),
    (destination, to): (&mut [B], Layout),
    scratch_len: usize,
    work: impl Fn(usize, &[A], &mut [B], &mut [S]) + Sync,
) {
    let (input, output, count) = Lines::pair((source, from), (destination, to));
    let (gathers, scatters) = (source.is_none() || from.inner > 1, to.inner > 1);

    // An odd number of cache lines keeps the rows from competing for one set of the cache.
    let pitch =
        ((from.len * size_of::<A>()).max(to.len * size_of::<B>()).div_ceil(CACHE_LINE) | 1) * CACHE_LINE;
    let width = if gathers || scatters { block_width(pitch, size_of::<A>(), count) } else { 1 };
    let block_bytes = if gathers || scatters { (width + 1) * pitch } else { 0 };
    let run_block = |(block, scratch): &mut (Aligned, Aligned), number: usize| {
        let (block, scratch) = (block.bytes(), cast_slice_mut(scratch.bytes()));
        let lines = number * width..count.min((number + 1) * width);
        if gathers {
            // SAFETY: the lines are under the count, and belong to this block alone.
            with_wide_vectors(|| unsafe {
                input.gather(lines.clone(), cast_slice_mut(&mut block[pitch..]), pitch / size_of::<A>());
            });
        }
        for (slot, line) in lines.clone().enumerate() {
            // A line's results take the row of the line before it, so the block needs only one row to spare.
            let (results, elements) = block.split_at_mut(block_bytes.min((slot + 1) * pitch));
            let elements = match input.row(line).filter(|_| !gathers) {
                // SAFETY: the line is in the source, which nothing writes.
                Some(row) => unsafe { &*row },
                None => &cast_slice(elements)[..from.len],
            };
            let results = match output.row(line) {
                // SAFETY: the line is in the destination, and belongs to this block alone.
                Some(row) => unsafe { &mut *row },
                None => &mut cast_slice_mut(&mut results[slot * pitch..])[..to.len],
            };
            if !gathers && size_of_val(elements) <= MAX_PREFETCHED_BYTES {
                prefetch(elements.as_ptr_range().end, from.len);
            }
            if !scatters && size_of_val(results) <= MAX_PREFETCHED_BYTES {
                prefetch(results.as_ptr_range().end, to.len);
            }
            work(line, elements, results, scratch);
        }
        if scatters {
            // SAFETY: the lines are in the destination, and belong to this block alone.
            with_wide_vectors(|| unsafe { output.scatter(lines, cast_slice(block), pitch / size_of::<B>()) });
        }
    };
    let blocks = (0..count.div_ceil(width)).into_par_iter().with_min_len(PIECE.div_ceil(width * to.len));
    blocks
        .for_each_init(|| (Aligned::new(block_bytes), Aligned::new(scratch_len * size_of::<S>())), run_block);
}

/// The lines in a block.
fn block_width(pitch: usize, element_bytes: usize, lines: usize) -> usize {
    let in_cache_line = CACHE_LINE / element_bytes;
    let fitting = 1 << (MAX_BLOCK_BYTES / pitch).max(1).ilog2();
    fitting.clamp(in_cache_line, MAX_BLOCK_WIDTH / element_bytes).min(lines)
}
