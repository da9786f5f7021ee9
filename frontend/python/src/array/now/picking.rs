//! Indexing by arrays.

use fusewire::DType;
use fusewire::ir::Op;
use pyo3::prelude::*;

use super::{Outcome, array, or_leave, with_arrays};
use crate::array::Array;
use crate::array::index::fits;
use crate::convert::{drops_imaginary, exception};
use crate::host::pick::{self, Places};
use crate::host::{Elements, SMALL, loops};
use crate::layout::{Layout, MAX_RANK, Shape, count, widen};

#[pyfunction]
pub fn nonzero_now(x: Bound<PyAny>, most: usize) -> Outcome<Vec<Array>> {
    with_arrays(&[x], most, |x, roams| {
        Ok(Some(
            pick::nonzero(x[0])
                .map_err(exception)?
                .into_iter()
                .map(|each| Array::on_host(each, roams))
                .collect(),
        ))
    })
}

/// Where integer arrays, or one mask, lead along the first axes of the source, if that is to few elements.
fn places(source: Elements, indices: &[Elements]) -> Outcome<Places> {
    if let [mask @ Elements { dtype: DType::Bool, axes: [_, ..], .. }] = indices {
        let covered = or_leave!(source.axes.get(..mask.axes.len()));
        or_leave!(covered.iter().zip(mask.axes).all(|(own, its)| own.extent == its.extent).then_some(()));
        return Places::of_mask(source, *mask, SMALL).map_err(exception);
    }
    let mut shape = Shape::new();
    for index in indices {
        or_leave!(widen(&mut shape, index.axes).filter(|()| index.dtype.is_integer()));
    }
    let rest = or_leave!(source.axes.get(indices.len()..));
    let extents = shape.iter().copied().chain(rest.iter().map(|axis| axis.extent));
    let is_small =
        count(extents.map(|extent| extent.max(1))) <= SMALL && shape.len() + rest.len() <= MAX_RANK;
    or_leave!(is_small.then_some(()));
    Places::new(source, indices, &shape).map_err(exception)
}

/// `x[*indices]`, where the arrays are `x` and then the indices.
#[pyfunction]
pub fn gather_now(arrays: Vec<Bound<PyAny>>) -> Outcome {
    with_arrays(&arrays, usize::MAX, |arrays, roams| {
        let places = or_leave!(places(arrays[0], &arrays[1..])?);
        // SAFETY: the places are those of the source.
        Ok(Some(Array::on_host(unsafe { places.gather(arrays[0]) }.map_err(exception)?, roams)))
    })
}

/// The elements at some indices of one axis.
pub fn take_now(x: Bound<PyAny>, indices: Bound<PyAny>, axis: usize) -> Outcome {
    with_arrays(&[x, indices], usize::MAX, |arrays, roams| {
        let mut axes = smallvec::SmallVec::<[_; 4]>::from_slice(arrays[0].axes);
        axes[..=axis].rotate_right(1);
        // SAFETY: they are the same axes in another order.
        let source = unsafe { arrays[0].part(0, &axes) };
        let places = or_leave!(places(source, &arrays[1..])?);
        // SAFETY: the places are those of the source.
        let mut taken = unsafe { places.gather(source) }.map_err(exception)?;
        if axis > 0 {
            taken.layout.axes[..axis + arrays[1].axes.len()].rotate_right(axis);
            taken = taken.elements().to_packed(taken.dtype).map_err(exception)?;
        }
        array(Ok(taken), roams)
    })
}

/// `x[*indices] = values`, or adds each of them. The arrays are `x`, the values and then the indices. The caller keeps
/// `x` busy.
#[pyfunction]
pub fn scatter_now(arrays: Vec<Bound<PyAny>>, adds: bool) -> Outcome<bool> {
    let this = or_leave!(arrays.first().and_then(|x| x.cast_exact::<Array>().ok()));
    let dtype = this.get().dtype;
    let combine = loops::find(Op::Add, dtype).filter(|_| adds && Op::Add.accepts(dtype));
    or_leave!((combine.is_some() == adds).then_some(()));
    let (places, roams) = or_leave!(with_arrays(&arrays, usize::MAX, |arrays, roams| {
        let places = or_leave!(places(arrays[0], &arrays[2..])?);
        or_leave!((!drops_imaginary(arrays[1].dtype, arrays[0].dtype)).then_some(()));
        Ok(fits(arrays[1].axes, &Layout::packed(&places.shape).axes).then_some((places, roams)))
    })?);
    or_leave!(
        (this.get().is_writable && !this.get().is_lent() && this.get().make_writable(roams)?).then_some(())
    );
    with_arrays(&arrays, usize::MAX, |arrays, _| {
        // SAFETY: the places are those of the target. It is still writable, since nothing was left to compute.
        unsafe { places.scatter(arrays[0], arrays[1], combine) }.map_err(exception)?;
        Ok(Some(true))
    })
}
