//! Where an array's elements are among those of its base, as NumPy's strides say it, but counted in elements.

use smallvec::SmallVec;

pub type Shape = SmallVec<[usize; 4]>;

#[derive(Clone, Copy, PartialEq)]
pub struct Axis {
    pub extent: usize,
    pub stride: isize,
}

#[derive(Clone, Default, PartialEq)]
pub struct Layout {
    pub offset: isize,
    pub axes: SmallVec<[Axis; 4]>,
}

/// An item of a basic index. A slice's ends are as `PySlice_Unpack` gives them.
#[derive(Clone, Copy)]
pub enum Item {
    Index(isize),
    Slice { start: isize, stop: isize, step: isize },
    NewAxis,
    Ellipsis,
}

pub const MAX_RANK: usize = 32;

pub fn count(shape: impl IntoIterator<Item = usize>) -> usize {
    shape.into_iter().fold(1, usize::saturating_mul)
}

/// Makes `shape` what it and `axes` broadcast to, if they do.
pub fn widen(shape: &mut Shape, axes: &[Axis]) -> Option<()> {
    while shape.len() < axes.len() {
        shape.insert(0, 1);
    }
    for (extent, axis) in shape.iter_mut().rev().zip(axes.iter().rev()) {
        if *extent == 1 {
            *extent = axis.extent;
        } else if axis.extent != 1 && axis.extent != *extent {
            return None;
        }
    }
    Some(())
}

/// The place of an axis among so many, counting from the end if it is negative.
pub fn axis_among(axis: isize, rank: usize) -> Option<usize> {
    Axis { extent: rank, stride: 1 }.place(axis).map(|place| place as usize)
}

impl Axis {
    const NEW: Axis = Axis { extent: 1, stride: 0 };

    /// Where an index is along the axis, counting from the end if it is negative.
    pub fn place(self, index: isize) -> Option<isize> {
        let index = if index < 0 { index + self.extent as isize } else { index };
        ((index as usize) < self.extent).then(|| index * self.stride)
    }

    /// Where a slice starts, and the axis that it leaves.
    fn sliced(self, start: isize, stop: isize, step: isize) -> (isize, Axis) {
        let extent = self.extent as isize;
        let (low, high) = if step > 0 { (0, extent) } else { (-1, extent - 1) };
        let [start, stop] =
            [start, stop].map(|end| if end < 0 { end + extent } else { end }.clamp(low, high));
        let span = if step > 0 { stop - start } else { start - stop };
        let extent = match step {
            _ if span <= 0 => return (0, Axis { extent: 0, stride: 0 }),
            1 => span as usize,
            _ => (span as usize).div_ceil(step.unsigned_abs()),
        };
        (start * self.stride, Axis { extent, stride: if extent > 1 { self.stride * step } else { 0 } })
    }
}

impl Layout {
    /// Row-major order, with no gaps.
    pub fn packed(shape: &[usize]) -> Layout {
        let mut layout = Layout { offset: 0, axes: SmallVec::from_elem(Axis::NEW, shape.len()) };
        let mut stride = 1isize;
        for (axis, &extent) in layout.axes.iter_mut().zip(shape).rev() {
            *axis = Axis { extent, stride };
            stride = stride.wrapping_mul(extent as isize);
        }
        layout
    }

    pub fn shape(&self) -> Shape {
        self.axes.iter().map(|axis| axis.extent).collect()
    }

    pub fn count(&self) -> usize {
        count(self.axes.iter().map(|axis| axis.extent))
    }

    pub fn is_packed(&self) -> bool {
        is_packed(&self.axes)
    }

    /// `None` if the index does not suit the shape.
    pub fn indexed(&self, items: &[Item]) -> Option<Layout> {
        let (mut result, mut axes) =
            (Layout { offset: self.offset, axes: SmallVec::new() }, self.axes.iter());
        for (place, item) in items.iter().enumerate() {
            match *item {
                Item::Index(index) => result.offset += axes.next()?.place(index)?,
                Item::Slice { start, stop, step } => {
                    let (offset, axis) = axes.next()?.sliced(start, stop, step);
                    result.offset += offset;
                    result.axes.push(axis);
                }
                Item::NewAxis => result.axes.push(Axis::NEW),
                Item::Ellipsis => {
                    let later = &items[place + 1..];
                    if later.iter().any(|item| matches!(item, Item::Ellipsis)) {
                        return None;
                    }
                    let used = later.iter().filter(|item| !matches!(item, Item::NewAxis)).count();
                    let skipped = axes.len().checked_sub(used)?;
                    result.axes.extend(axes.by_ref().take(skipped).copied());
                }
            }
        }
        for &axis in axes {
            result.axes.push(axis);
        }
        (result.axes.len() <= MAX_RANK).then_some(result)
    }

    pub fn transposed(&self) -> Layout {
        Layout { offset: self.offset, axes: self.axes.iter().rev().copied().collect() }
    }

    pub fn can_broadcast_to(&self, shape: &[usize]) -> bool {
        let mut widened = Shape::from_slice(shape);
        widen(&mut widened, &self.axes).is_some() && widened[..] == *shape
    }

    pub fn broadcast(&self, shape: &[usize]) -> Layout {
        let mut axes: SmallVec<[Axis; 4]> = shape.iter().map(|&extent| Axis { extent, stride: 0 }).collect();
        for (axis, own) in axes.iter_mut().rev().zip(self.axes.iter().rev()) {
            axis.stride = if own.extent == 1 { 0 } else { own.stride };
        }
        Layout { offset: self.offset, axes }
    }

    /// The same elements in another shape, if strides can say that. It is then that NumPy's `reshape` gives a view.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Layout> {
        let mut result = Layout { offset: self.offset, ..Layout::packed(shape) };
        if self.count() == 0 {
            return Some(result);
        }
        // Each new axis must lie within one run of old axes that are evenly spaced throughout.
        let mut old = self.axes.iter().rev().filter(|axis| axis.extent != 1).peekable();
        let mut run = Axis::NEW;
        for axis in result.axes.iter_mut().rev().filter(|axis| axis.extent != 1) {
            if run.extent == 1 {
                run = *old.next()?;
                while let Some(outer) = old.next_if(|outer| outer.stride == run.stride * run.extent as isize)
                {
                    run.extent *= outer.extent;
                }
            }
            if run.extent.checked_rem(axis.extent)? != 0 {
                return None;
            }
            axis.stride = run.stride;
            run = Axis { extent: run.extent / axis.extent, stride: run.stride * axis.extent as isize };
        }
        Some(result)
    }

    /// The first and the last place that it reaches, if it has elements.
    fn bounds(&self) -> (isize, isize) {
        self.axes.iter().fold((self.offset, self.offset), |(low, high), axis| {
            let reach = (axis.extent as isize - 1) * axis.stride;
            (low + reach.min(0), high + reach.max(0))
        })
    }

    /// False only if the two have no element in common.
    pub fn may_overlap(&self, other: &Layout) -> bool {
        let ((low, high), (other_low, other_high)) = (self.bounds(), other.bounds());
        if self.count() == 0 || other.count() == 0 || high < other_low || other_high < low {
            return false;
        }
        // Columns of one matrix interleave, but lie apart within each multiple of its rows' stride.
        let long = || self.axes.iter().chain(&other.axes).filter(|axis| axis.extent > 1 && axis.stride != 0);
        !long().map(|axis| axis.stride.abs()).any(|period| {
            let within = |layout: &Layout| {
                let axes = layout.axes.iter().filter(|axis| axis.stride % period != 0).copied().collect();
                let (low, high) = Layout { offset: layout.offset, axes }.bounds();
                (low, high - low)
            };
            let ((start, reach), (other_start, other_reach)) = (within(self), within(other));
            let gap = (other_start - start).rem_euclid(period);
            gap > reach && gap + other_reach < period
        })
    }
}

pub fn is_packed(axes: &[Axis]) -> bool {
    let mut stride = 1;
    let mut follows = |axis: &Axis| {
        let follows = axis.extent == 1 || axis.stride == stride;
        stride = stride.wrapping_mul(axis.extent as isize);
        follows
    };
    axes.iter().rev().all(&mut follows) || axes.iter().any(|axis| axis.extent == 0)
}
