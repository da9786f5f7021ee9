//! A view as operations of the graph: reading it applies its steps to the base, and writing it undoes them.

use std::cell::Cell;

use fusewire::{DynArray, Result, Scalar, Size, complex};

use crate::layout::Layout;

#[derive(Clone)]
pub enum Start {
    /// The whole axis is taken, forwards or backwards.
    End,
    At(Size),
    /// An integer of rank 0, such as a loop's counter. The step is then 1.
    Computed(DynArray),
}

/// What a window takes from an axis of its source: one index, or a slice that becomes one of its own axes.
#[derive(Clone)]
pub struct Pick {
    pub start: Start,
    pub step: isize,
    pub axis: Option<usize>,
}

/// Indexes, slices and permutes at once. An axis that no pick names is new.
#[derive(Clone)]
pub struct Window {
    pub picks: Vec<Pick>,
    pub shape: Vec<Size>,
}

#[derive(Clone)]
pub enum ViewStep {
    Reshape(Vec<Size>),
    Broadcast(Vec<Size>),
    Window(Window),
    /// The real or the imaginary part of complex numbers.
    Part {
        is_imaginary: bool,
    },
    /// Every run of this length along an axis, as a new last axis.
    Sliding {
        axis: usize,
        len: Size,
    },
    /// A window whose numbers are all known, as a layout within its source's row-major order. These compose.
    Strided(Layout),
}

fn is_one(extent: &Size) -> bool {
    extent.known() == Some(1)
}

impl Window {
    /// The layout must have elements, and have come of indexing, permuting and broadcasting that shape.
    pub fn of(layout: &Layout, source: &[usize]) -> Window {
        let source = Layout::packed(source).axes;
        let start =
            |stride: isize, extent: usize| Start::At((layout.offset / stride % extent as isize).into());
        let mut picks: Vec<_> = source
            .iter()
            .map(|own| Pick { start: start(own.stride, own.extent), step: 1, axis: None })
            .collect();
        for (place, axis) in layout.axes.iter().enumerate().filter(|(_, axis)| axis.extent > 1) {
            // A step along an axis is shorter than one along the axis before it.
            if let Some(along) = source.iter().position(|own| own.stride <= axis.stride.abs()) {
                let pick = &mut picks[along];
                (pick.step, pick.axis) = (axis.stride / source[along].stride, Some(place));
                if axis.extent == source[along].extent {
                    pick.start = Start::End;
                }
            }
        }
        Window { picks, shape: layout.axes.iter().map(|axis| axis.extent.into()).collect() }
    }

    fn count(&self, pick: &Pick) -> Size {
        pick.axis.map_or(1.into(), |axis| self.shape[axis].clone())
    }

    /// The window's axes that come from the source, in the source's order.
    fn taken(&self) -> Vec<usize> {
        self.picks.iter().filter_map(|pick| pick.axis).collect()
    }

    fn has_computed_start(&self) -> bool {
        self.picks.iter().any(|pick| matches!(pick.start, Start::Computed(_)))
    }

    fn read(&self, source: &DynArray) -> DynArray {
        let mut x = source.clone();
        if self.has_computed_start() {
            let part = |(axis, pick): (usize, &Pick)| match &pick.start {
                Start::Computed(start) => (start.clone(), self.count(pick)),
                _ => (Start::End.array(), source.size(axis as isize)),
            };
            let (starts, shape): (Vec<_>, Vec<_>) = self.picks.iter().enumerate().map(part).unzip();
            x = x.window(starts, shape);
        }
        for (axis, pick) in self.picks.iter().enumerate().rev() {
            let axis = axis as isize;
            x = match (&pick.start, pick.axis) {
                (Start::At(start), Some(_)) => x.section(axis, start, self.count(pick), pick.step),
                (Start::At(start), None) => x.index_axis(axis, start),
                (_, None) => x.index_axis(axis, 0),
                _ if pick.step < 0 => x.reverse(axis),
                _ => x,
            };
        }
        let taken = self.taken();
        if !taken.is_sorted() {
            let mut order: Vec<isize> = (0..taken.len() as isize).collect();
            order.sort_by_key(|&place| taken[place as usize]);
            x = x.permute(order);
        }
        let new = || (0..self.shape.len()).filter(|axis| !taken.contains(axis));
        x = new().fold(x, |x, axis| x.insert_axis(axis as isize));
        if new().all(|axis| is_one(&self.shape[axis])) { x } else { x.broadcast_to(&self.shape) }
    }

    /// The source with `values`, which have the window's shape, in the window's place.
    fn write(&self, source: &DynArray, values: DynArray, wanders: Option<&Cell<bool>>) -> DynArray {
        let (mut x, taken) = (values, self.taken());
        for axis in (0..self.shape.len()).rev().filter(|axis| !taken.contains(axis)) {
            x = x.index_axis(axis as isize, 0);
        }
        if !taken.is_sorted() {
            let rank = |axis: &usize| taken.iter().filter(|other| *other < axis).count() as isize;
            x = x.permute(taken.iter().map(rank).collect::<Vec<_>>());
        }
        let mut starts = Vec::new();
        for (axis, pick) in self.picks.iter().enumerate() {
            if pick.axis.is_none() {
                x = x.insert_axis(axis as isize);
            } else if pick.step < 0 {
                x = x.reverse(axis as isize);
            }
            starts.push(match &pick.start {
                Start::At(index) if pick.axis.is_none() => {
                    index_start(index, source.size(axis as isize), wanders)
                }
                Start::At(start) if pick.step < 0 => {
                    // An empty slice has no last element to start from.
                    Start::At((start + (self.count(pick) - 1) * pick.step) * self.count(pick).min(1))
                }
                other => other.clone(),
            });
        }
        if starts.iter().all(|start| matches!(start, Start::End)) {
            return x;
        }
        let steps: Vec<_> = self.picks.iter().map(|pick| pick.step.unsigned_abs()).collect();
        match starts.iter().map(Start::size).collect::<Option<Vec<_>>>() {
            Some(sizes) => source.update_at(sizes, &steps, &x),
            None => source.update(starts.iter().map(Start::array).collect::<Vec<_>>(), &steps, &x),
        }
    }
}

/// An index at an end of its axis is most often a border's, whose update fuses best as a constant. Any other is most
/// often a loop's, which would make a new graph at each step. From then on the base's indices are all parameters.
fn index_start(index: &Size, extent: Size, wanders: Option<&Cell<bool>>) -> Start {
    let (Some(wanders), Some(known), Some(extent)) = (wanders, index.known(), extent.known()) else {
        return Start::At(index.clone());
    };
    wanders.set(wanders.get() || (known != 0 && known != extent - 1));
    match i32::try_from(known) {
        Ok(known) if wanders.get() => Start::Computed(DynArray::scalar(Scalar::from(known))),
        _ => Start::At(index.clone()),
    }
}

impl Start {
    fn size(&self) -> Option<Size> {
        match self {
            Start::End => Some(0.into()),
            Start::At(start) => Some(start.clone()),
            Start::Computed(_) => None,
        }
    }

    fn array(&self) -> DynArray {
        match self {
            Start::End => DynArray::constant(Scalar::from(0i32)),
            Start::At(start) if start.known() > Some(i32::MAX.into()) => start.to_array::<i64>().to_dyn(),
            Start::At(start) => start.to_array::<i32>().to_dyn(),
            Start::Computed(start) => start.clone(),
        }
    }
}

impl ViewStep {
    pub fn read(&self, source: &DynArray) -> Result<DynArray> {
        Ok(match self {
            ViewStep::Reshape(shape) => source.reshape(shape),
            ViewStep::Broadcast(shape) => source.broadcast_to(shape),
            ViewStep::Window(window) => window.read(source),
            ViewStep::Part { is_imaginary: false } => source.re(),
            ViewStep::Part { is_imaginary: true } => source.im(),
            ViewStep::Sliding { axis, len } => source.sliding_windows(*axis as isize, len),
            // The section keeps the source's checks.
            ViewStep::Strided(layout) if layout.count() == 0 => {
                source.insert_axis(0).section(0, 0, 0, 1).reshape(layout.shape().to_vec())
            }
            ViewStep::Strided(layout) => Window::of(layout, &source.shape()?).read(source),
        })
    }

    fn write(&self, source: &DynArray, values: DynArray, wanders: Option<&Cell<bool>>) -> Result<DynArray> {
        Ok(match self {
            ViewStep::Reshape(_) => values.reshape(source.sizes()?),
            ViewStep::Broadcast(_) | ViewStep::Sliding { .. } => {
                unreachable!("a view with repeats is read-only")
            }
            ViewStep::Window(window) => window.write(source, values, wanders),
            ViewStep::Part { is_imaginary: false } => complex::<fusewire::Dyn>(values, source.im()),
            ViewStep::Part { is_imaginary: true } => complex::<fusewire::Dyn>(source.re(), values),
            ViewStep::Strided(layout) if layout.count() == 0 => source.clone(),
            ViewStep::Strided(layout) => Window::of(layout, &source.shape()?).write(source, values, wanders),
        })
    }
}

pub fn read(steps: &[ViewStep], base: &DynArray) -> Result<DynArray> {
    steps.iter().try_fold(base.clone(), |source, step| step.read(&source))
}

/// The base, with values that broadcast to the view's shape in the view's place.
///
/// Outside traced code, `wanders` keeps whether the base has been assigned to at an inner index.
pub fn write(
    steps: &[ViewStep],
    base: &DynArray,
    values: &DynArray,
    wanders: Option<&Cell<bool>>,
) -> Result<DynArray> {
    let mut sources = vec![base.clone()];
    for step in steps {
        sources.push(step.read(&sources[sources.len() - 1])?);
    }
    let values = values.broadcast_to(sources[steps.len()].sizes()?);
    steps
        .iter()
        .zip(&sources)
        .rev()
        .try_fold(values, |values, (step, source)| step.write(source, values, wanders))
}
