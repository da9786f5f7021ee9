//! Moves elements: to and from the places that arrays of indices name, and into a join.

use std::slice::from_raw_parts_mut;

use fusewire::{DType, Result};

use super::loops::by_width;
use super::memory::width;
use super::{Elements, Packed, loops, walk};
use crate::layout::{Axis, Layout, Shape, count};

/// Where arrays of indices lead along the first axes of some elements.
pub struct Places {
    offsets: Vec<i64>,
    axes: usize,
    /// That of the indices, and then the axes that they leave.
    pub shape: Shape,
}

impl Places {
    /// The indices broadcast to `shape`. `None` if one is out of range.
    pub fn new(source: Elements, indices: &[Elements], shape: &[usize]) -> Result<Option<Places>> {
        let mut offsets = vec![0; count(shape.iter().copied())];
        for (index, axis) in indices.iter().zip(source.axes) {
            let spread = index.spread(DType::I64, shape)?;
            let bytes = spread.elements().bytes().expect("it is packed");
            for (offset, &bytes) in offsets.iter_mut().zip(bytes.as_chunks().0) {
                let number = i64::from_ne_bytes(bytes);
                match axis.place(number as isize).filter(|_| number >= 0 || index.dtype.is_signed()) {
                    Some(place) => *offset += place as i64,
                    None => return Ok(None),
                }
            }
        }
        let rest = source.axes[indices.len()..].iter().map(|axis| axis.extent);
        Ok(Some(Places { offsets, axes: indices.len(), shape: shape.iter().copied().chain(rest).collect() }))
    }

    /// The places where a mask of the source's first axes is true. `None` if they hold more than `most` elements.
    pub fn of_mask(source: Elements, mask: Elements, most: usize) -> Result<Option<Places>> {
        let (mut spare, (covered, rest)) = (None, source.axes.split_at(mask.axes.len()));
        let flags = mask.pack(DType::Bool, &mut spare)?.bytes().expect("it is packed");
        let total = count_set(flags);
        let shape: Shape = std::iter::once(total).chain(rest.iter().map(|axis| axis.extent)).collect();
        if count(shape.iter().map(|&extent| extent.max(1))) > most {
            return Ok(None);
        }
        let mut offsets = vec![0; total];
        note_columns(flags, &mut offsets);
        let is_one_run =
            covered.windows(2).all(|pair| pair[0].stride == pair[1].stride * pair[1].extent as isize);
        let axes =
            if is_one_run { &[Axis { extent: flags.len(), ..covered[covered.len() - 1] }] } else { covered };
        for offset in &mut offsets {
            let mut place = *offset as isize;
            let inner: isize = axes[1..]
                .iter()
                .rev()
                .map(|axis| {
                    let index = place % axis.extent as isize;
                    place /= axis.extent as isize;
                    index * axis.stride
                })
                .sum();
            *offset = (inner + place * axes[0].stride) as i64;
        }
        Ok(Some(Places { offsets, axes: covered.len(), shape }))
    }

    /// Calls `work` on each place of `strided`, and on the next part of `packed`.
    ///
    /// # Safety
    /// The places must be those of `strided`, and `packed` must have their shape.
    #[inline]
    unsafe fn pair(&self, strided: Elements, packed: &Packed, work: impl Fn(Elements, Elements)) {
        let rest = &strided.axes[self.axes..];
        let part = Layout::packed(&self.shape[self.shape.len() - rest.len()..]);
        let (len, whole) = (part.count() as isize, packed.elements());
        for (number, &offset) in self.offsets.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe {
                work(strided.part(offset as isize, rest), whole.part(number as isize * len, &part.axes))
            };
        }
    }

    /// As [`Places::pair`], where each place is one element.
    ///
    /// # Safety
    /// As there, and `T` must have the elements' width.
    #[inline]
    unsafe fn each<T>(&self, strided: Elements, packed: &Packed, work: impl Fn(*mut T, *mut T)) {
        let (start, next) = (strided.start().cast::<T>(), packed.elements().start().cast::<T>());
        for (number, &offset) in self.offsets.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { work(start.offset(offset as isize), next.add(number)) };
        }
    }

    /// # Safety
    /// The places must be those of the source.
    pub unsafe fn gather(&self, source: Elements) -> Result<Packed> {
        let result = Packed::new(source.dtype, &self.shape)?;
        // SAFETY: the result is new, and is of the right shape and type.
        unsafe {
            if self.axes == source.axes.len() {
                by_width!(source.dtype, Word => self.each::<Word>(source, &result, |place, next| *next = *place));
            } else {
                self.pair(source, &result, |place, next| loops::copy(next, place));
            }
        }
        Ok(result)
    }

    /// The values broadcast to the places' shape. They are combined with the target by a loop for its type, and with
    /// none the last one for a place wins.
    ///
    /// # Safety
    /// The places must be those of the target, which must be writable.
    pub unsafe fn scatter(
        &self,
        target: Elements,
        values: Elements,
        combine: Option<loops::Loop>,
    ) -> Result<()> {
        let values = values.spread(target.dtype, &self.shape)?;
        // SAFETY: the values are a new copy, of the right shape and type.
        unsafe {
            match combine {
                Some(run) => self
                    .pair(target, &values, |place, next| walk(&[place, place, next], &mut |line| run(line))),
                None if self.axes == target.axes.len() => {
                    by_width!(target.dtype, Word => self.each::<Word>(target, &values, |place, next| *place = *next));
                }
                None => self.pair(target, &values, |place, next| loops::copy(place, next)),
            }
        }
        Ok(())
    }
}

/// For each axis, the indices of the elements that are not zero.
pub fn nonzero(source: Elements) -> Result<Vec<Packed>> {
    let mut spare = None;
    let flags = source.pack(DType::Bool, &mut spare)?.bytes().expect("it is packed");
    let total = count_set(flags);
    let zero = Packed::scalar(0i64.into());
    let results: Vec<_> =
        source.axes.iter().map(|_| zero.elements().spread(DType::I64, &[total])).collect::<Result<_>>()?;
    let Some((last, outer)) = source.axes.split_last().filter(|_| total > 0) else { return Ok(results) };
    // SAFETY: each result is new, and has `total` indices.
    let mut lists: Vec<_> = results
        .iter()
        .map(|list| unsafe { from_raw_parts_mut(list.memory.start().cast::<i64>(), total) })
        .collect();
    let mut done = 0;
    for (mut row, flags) in flags.chunks(last.extent).enumerate() {
        let first = done;
        done += note_columns(flags, &mut lists[outer.len()][first..]);
        for (axis, list) in outer.iter().zip(&mut lists).rev().filter(|_| done > first) {
            list[first..done].fill((row % axis.extent) as i64);
            row /= axis.extent;
        }
    }
    Ok(results)
}

fn count_set(flags: &[u8]) -> usize {
    flags.chunks(224).map(|run| usize::from(run.iter().sum::<u8>())).sum()
}

/// Writes the places of the flags that are set, and tells how many. It has no branch that a mask could make hard to
/// predict, but for runs of zeros.
fn note_columns(flags: &[u8], columns: &mut [i64]) -> usize {
    const RUN: usize = 32;
    let mut count = 0;
    for (number, run) in flags.chunks(RUN).enumerate().filter(|(_, run)| **run != [0; RUN]) {
        for (column, &flag) in (number * RUN..).zip(run) {
            let Some(next) = columns.get_mut(count) else { return count };
            *next = column as i64;
            count += usize::from(flag);
        }
    }
    count
}

/// The parts must fill the shape, end to end along an axis. If they lack that axis, each is one index of it.
pub fn join(parts: &[Elements], axis: usize, dtype: DType, shape: &[usize]) -> Result<Packed> {
    let result = Packed::new(dtype, shape)?;
    let (mut axes, mut done) = (result.layout.axes.clone(), 0);
    let (stride, is_stacked) = (axes[axis].stride, parts[0].axes.len() < shape.len());
    if is_stacked {
        axes.remove(axis);
    }
    for &part in parts {
        let extent = if is_stacked { 1 } else { part.axes[axis].extent };
        if !is_stacked {
            axes[axis].extent = extent;
        }
        assert!(done + extent <= shape[axis]);
        // SAFETY: the result is new, and the part's place is within it.
        unsafe { loops::copy(result.elements().part(done as isize * stride, &axes), part) };
        done += extent;
    }
    assert!(done == shape[axis]);
    Ok(result)
}
