//! Makes a view of an array, which may be one itself.

use std::cell::Cell;

use fusewire::Size;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::steps::{Start, ViewStep, Window};
use super::{Array, Role};
use crate::layout::{Axis, Layout, MAX_RANK, Shape, count};

/// A loop that reshapes and slices by turns would otherwise make ever more steps.
const MANY_STEPS: usize = 8;

pub fn typical(sizes: &[Size]) -> Shape {
    sizes.iter().map(|size| size.typical().unwrap_or(0).max(0) as usize).collect()
}

fn known(sizes: &[Size]) -> Option<Shape> {
    sizes.iter().map(|size| size.known().and_then(|extent| extent.try_into().ok())).collect()
}

fn sizes(shape: &[usize]) -> Vec<Size> {
    shape.iter().map(|&extent| extent.into()).collect()
}

/// What a window takes of a layout, typically, and whether that is within it.
fn windowed(layout: &Layout, window: &Window) -> (Layout, bool) {
    let axes = typical(&window.shape).iter().map(|&extent| Axis { extent, stride: 0 }).collect();
    let (mut result, mut is_within) = (Layout { offset: layout.offset, axes }, true);
    for (pick, source) in window.picks.iter().zip(&layout.axes) {
        let extent = source.extent as isize;
        let start = match &pick.start {
            Start::At(start) => start.typical().unwrap_or(0) as isize,
            Start::End if pick.step < 0 => extent - 1,
            _ => 0,
        };
        let count = pick.axis.map_or(1, |axis| result.axes[axis].extent as isize);
        let last = start.saturating_add((count - 1).saturating_mul(pick.step));
        is_within &= count == 0 || [start, last].iter().all(|end| (0..extent).contains(end));
        result.offset = result.offset.wrapping_add(start.wrapping_mul(source.stride));
        if let Some(axis) = pick.axis.filter(|_| count > 1) {
            result.axes[axis].stride = source.stride.wrapping_mul(pick.step);
        }
    }
    (result, is_within)
}

impl Array {
    /// All the steps from the base.
    pub(super) fn steps(&self) -> Vec<ViewStep> {
        match &self.role {
            Role::Base(_) => Vec::new(),
            Role::View { steps, .. } if steps.is_empty() => vec![ViewStep::Strided(self.layout.clone())],
            Role::View { steps, .. } => steps.clone(),
        }
    }

    #[inline]
    fn view(this: &Bound<Array>, layout: Layout, steps: Vec<ViewStep>) -> Array {
        let array = this.get();
        Array {
            dtype: array.dtype,
            layout,
            has_shape: true,
            has_layout: array.has_layout,
            is_scalar: Cell::new(false),
            is_pinned: array.is_pinned.clone(),
            is_writable: array.is_writable,
            role: Role::View { base: Array::base_object(this).clone().unbind(), steps },
        }
    }

    /// For an array with a shape. `layout` is what `change` makes of the array's own.
    #[inline]
    pub(super) fn strided(
        this: &Bound<Array>,
        layout: Layout,
        change: impl FnOnce(&Layout) -> Layout,
    ) -> Array {
        let mut steps = Vec::new();
        if let Role::View { steps: own, .. } = &this.get().role
            && let Some((ViewStep::Strided(last), earlier)) = own.split_last()
        {
            steps.extend_from_slice(earlier);
            steps.push(ViewStep::Strided(change(last)));
        }
        Array::view(this, layout, steps)
    }

    /// With one more step, which gives this shape.
    fn stepped(
        this: &Bound<Array>,
        mut steps: Vec<ViewStep>,
        step: ViewStep,
        shape: &[Size],
        layout: Layout,
    ) -> Array {
        let is_exact =
            matches!(step, ViewStep::Reshape(_) | ViewStep::Part { .. } | ViewStep::Sliding { .. });
        let shape = known(shape);
        steps.push(step);
        steps.extend(shape.as_deref().map(|shape| ViewStep::Strided(Layout::packed(shape))));
        let view = Array::view(this, layout, steps);
        Array {
            has_shape: shape.is_some(),
            has_layout: view.has_layout && is_exact && shape.is_some(),
            ..view
        }
    }

    pub(super) fn window(this: &Bound<Array>, window: Window) -> PyResult<Array> {
        let array = this.get();
        if window.shape.len() > MAX_RANK {
            return Err(PyValueError::new_err(format!("an array has at most {MAX_RANK} axes")));
        }
        let (layout, is_within) = windowed(&array.layout, &window);
        let is_known = |start: &Start| match start {
            Start::At(start) => start.known().is_some(),
            other => matches!(other, Start::End),
        };
        if !(array.has_shape
            && known(&window.shape).is_some()
            && window.picks.iter().all(|pick| is_known(&pick.start)))
        {
            return Ok(Array::stepped(
                this,
                array.steps(),
                ViewStep::Window(window.clone()),
                &window.shape,
                layout,
            ));
        }
        if !is_within || window.picks.len() != array.layout.axes.len() {
            return Err(pyo3::exceptions::PyIndexError::new_err("an index is out of range"));
        }
        Ok(Array::strided(this, layout, |own| windowed(own, &window).0))
    }

    /// One part of a complex array, which has this shape. Its layout counts in parts.
    pub(super) fn part(this: &Bound<Array>, is_imaginary: bool, shape: &[Size]) -> Array {
        let array = this.get();
        assert!(array.dtype.is_complex());
        let mut layout = array.layout.clone();
        layout.offset = layout.offset.wrapping_mul(2) + isize::from(is_imaginary);
        layout.axes.iter_mut().for_each(|axis| axis.stride = axis.stride.wrapping_mul(2));
        let view = Array::stepped(this, array.steps(), ViewStep::Part { is_imaginary }, shape, layout);
        Array { dtype: array.dtype.real(), ..view }
    }

    /// The view is read-only.
    pub(super) fn broadcast(this: &Bound<Array>, shape: Vec<Size>) -> PyResult<Array> {
        let array = this.get();
        let layout = array.layout.broadcast(&typical(&shape));
        let view = match known(&shape).filter(|_| array.has_shape) {
            Some(shape) if !array.layout.can_broadcast_to(&shape) => {
                let own = array.layout.shape();
                return Err(PyValueError::new_err(format!(
                    "the shape {own:?} does not broadcast to {shape:?}"
                )));
            }
            Some(shape) => Array::strided(this, layout, |own| own.broadcast(&shape)),
            None => Array::stepped(this, array.steps(), ViewStep::Broadcast(shape.clone()), &shape, layout),
        };
        Ok(Array { is_writable: false, ..view })
    }

    /// The sliding windows along an axis, which have this shape. The view is read-only.
    pub(super) fn sliding(this: &Bound<Array>, axis: usize, shape: &[Size]) -> PyResult<Array> {
        let (array, extents) = (this.get(), typical(shape));
        let (mut layout, rank) = (array.layout.clone(), array.layout.axes.len());
        if rank == MAX_RANK {
            return Err(PyValueError::new_err(format!("an array has at most {MAX_RANK} axes")));
        }
        let is_formed = axis < rank && extents.len() == rank + 1;
        if !is_formed
            || (known(shape).is_some() && extents[axis] + extents[rank] != layout.axes[axis].extent + 1)
        {
            return Err(PyValueError::new_err("the windows are not within their axis"));
        }
        layout.axes[axis].extent = extents[axis];
        layout.axes.push(Axis { extent: extents[rank], ..layout.axes[axis] });
        let step = ViewStep::Sliding { axis, len: shape[rank].clone() };
        Ok(Array { is_writable: false, ..Array::stepped(this, array.steps(), step, shape, layout) })
    }

    /// As [`Array::reshaped`], for an array that is no scalar and extents that are numbers. One of them may be -1.
    pub(super) fn reshaped_to_numbers(this: &Bound<Array>, extents: &[isize]) -> Option<Array> {
        let array = Some(this.get()).filter(|array| array.has_shape && !array.is_scalar.get())?;
        let given = || extents.iter().filter_map(|&extent| usize::try_from(extent).ok());
        let rest = array.layout.count().checked_div(count(given()))?;
        let is_valid = extents.len() <= given().count() + 1 && extents.iter().all(|&extent| extent >= -1);
        let shape = extents.iter().map(|&extent| usize::try_from(extent).unwrap_or(rest).into());
        is_valid.then(|| Array::reshaped(this, shape.collect()))?
    }

    /// `None` if NumPy would copy, or if the shape does not hold the elements.
    pub(super) fn reshaped(this: &Bound<Array>, shape: Vec<Size>) -> Option<Array> {
        let (array, extents) = (this.get(), typical(&shape));
        let is_known = array.has_shape && known(&shape).is_some();
        if extents.len() > MAX_RANK || (is_known && count(extents.iter().copied()) != array.layout.count()) {
            return None;
        }
        let layout = match array.layout.reshaped(&extents) {
            None if !is_known && array.layout.is_packed() => Layout::packed(&extents),
            layout => layout?,
        };
        let long =
            |layout: &Layout| layout.shape().into_iter().filter(|&extent| extent != 1).collect::<Shape>();
        if is_known && long(&layout) == long(&array.layout) {
            return Some(Array::strided(this, layout, |own| {
                own.reshaped(&extents).expect("only axes of 1 change")
            }));
        }
        let mut steps = array.steps();
        let is_run_of_base =
            array.has_layout && array.layout.is_packed() && array.dtype == array.base().dtype;
        if is_known && is_run_of_base && steps.len() > MANY_STEPS {
            let flat = Layout { offset: layout.offset, ..Layout::packed(&[layout.count()]) };
            steps = vec![ViewStep::Reshape(sizes(&[array.base().layout.count()])), ViewStep::Strided(flat)];
        }
        Some(Array::stepped(this, steps, ViewStep::Reshape(shape.clone()), &shape, layout))
    }

    /// All of a base with a shape, as an array whose reshapes and writes go as those of `example` would.
    pub(super) fn imitating(this: &Bound<Array>, example: &Array) -> Array {
        let view =
            Array::view(this, example.layout.clone(), vec![ViewStep::Strided(this.get().layout.clone())]);
        Array { has_layout: false, is_writable: example.is_writable, ..view }
    }
}
