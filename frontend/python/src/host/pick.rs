//! Moves elements: to and from the places that arrays of indices name, and into a join.

use fusewire::{DType, Result};

use super::memory::width;
use super::{Elements, Memory, Packed, loops, walk};
use crate::layout::{Layout, Shape, count};

/// Where arrays of indices lead along the first axes of some elements.
pub struct Places {
    offsets: Vec<isize>,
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
                    Some(place) => *offset += place,
                    None => return Ok(None),
                }
            }
        }
        let rest = source.axes[indices.len()..].iter().map(|axis| axis.extent);
        Ok(Some(Places { offsets, axes: indices.len(), shape: shape.iter().copied().chain(rest).collect() }))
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
            unsafe { work(strided.part(offset, rest), whole.part(number as isize * len, &part.axes)) };
        }
    }

    /// # Safety
    /// The places must be those of the source.
    pub unsafe fn gather(&self, source: Elements) -> Result<Packed> {
        let result = Packed::new(source.dtype, &self.shape)?;
        // SAFETY: the result is new, and is of the right shape and type.
        unsafe { self.pair(source, &result, |place, next| copy(next, place)) };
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
            self.pair(target, &values, |place, next| match combine {
                Some(run) => walk(&[place, place, next], &mut |line| run(line)),
                None => copy(place, next),
            });
        }
        Ok(())
    }
}

/// # Safety
/// As for [`loops::copy`], and both must have one type and one shape.
#[inline]
unsafe fn copy(target: Elements, source: Elements) {
    // SAFETY: the caller's promise.
    unsafe {
        if target.axes.is_empty() {
            target.start().copy_from_nonoverlapping(source.start(), width(source.dtype));
        } else {
            loops::copy(target, source);
        }
    }
}

/// For each axis, the indices of the elements that are not zero.
pub fn nonzero(source: Elements) -> Result<Vec<Packed>> {
    let mut spare = None;
    let flags = source.pack(DType::Bool, &mut spare)?;
    let places = flags.bytes().expect("it is packed").iter().enumerate().filter(|(_, flag)| **flag != 0);
    let places: Vec<usize> = places.map(|(place, _)| place).collect();
    let shape: Shape = source.axes.iter().map(|axis| axis.extent).collect();
    let along = |axis: &crate::layout::Axis| {
        let indices = places.iter().map(|place| (place / axis.stride as usize % axis.extent) as i64);
        let memory = Memory::copy_of(&indices.flat_map(i64::to_ne_bytes).collect::<Vec<_>>())?;
        Ok(Packed { memory, dtype: DType::I64, layout: Layout::packed(&[places.len()]) })
    };
    Layout::packed(&shape).axes.iter().map(along).collect()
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
