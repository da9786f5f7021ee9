//! Reductions, sorts and matrix products.

use fusewire::ir::Op;
use fusewire::{DType, Scalar};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};

use super::{Outcome, or_leave, with_arrays};
use crate::array::Array;
use crate::array::content::is_deferring;
use crate::array::operand::{Operand, common, plain_integer, plain_integers};
use crate::convert::exception;
use crate::host::reduce::{self, Reduction, Split};
use crate::host::{Elements, Packed, SMALL, loops, product, sort, totals};
use crate::layout::{Shape, axis_among, count};

/// The elements around some adjacent axes, or all for `None`, and the shape that reducing them leaves.
fn around(extents: &[usize], axis: &Bound<PyAny>, keepdims: bool) -> Option<(Split, Shape)> {
    let reduced = if axis.is_none() {
        0..extents.len()
    } else {
        let axes = plain_integers(axis)?.into_iter().map(|axis| axis_among(axis, extents.len()));
        let mut axes = axes.collect::<Option<Shape>>()?;
        axes.sort_unstable();
        axes.windows(2).all(|pair| pair[1] == pair[0] + 1).then_some(*axes.first()?..axes.last()? + 1)?
    };
    let (before, after) = (&extents[..reduced.start], &extents[reduced.end..]);
    let kept = std::iter::repeat_n(&1, if keepdims { reduced.len() } else { 0 });
    Some((Split::new(extents, reduced), before.iter().chain(kept).chain(after).copied().collect()))
}

fn total_type(own: DType) -> DType {
    if own.is_inexact() {
        own
    } else if own.is_unsigned() {
        DType::U64
    } else {
        DType::I64
    }
}

/// Reduces some adjacent axes, or all for `None`.
#[pyfunction]
pub fn reduce_now(name: &str, x: &Bound<PyAny>, axis: &Bound<PyAny>, keepdims: &Bound<PyAny>) -> Outcome {
    let this = or_leave!(x.cast_exact::<Array>().ok().filter(|_| !is_deferring()));
    let (operand, own, extents) = (or_leave!(Operand::of(x)), this.get().dtype, this.get().layout.shape());
    let ((split, shape), total) = (or_leave!(around(&extents, axis, keepdims.is_truthy()?)), total_type(own));
    let real = if own.is_inexact() { own } else { DType::F64 };
    let (reduction, source, result_type) = match name {
        "sum" => (Reduction::Sum, own, total),
        "mean" if !own.is_complex() => (Reduction::Sum, real, real),
        "min" => (Reduction::Min, own, own),
        "max" => (Reduction::Max, own, own),
        "all" => (Reduction::Min, DType::Bool, DType::Bool),
        "any" => (Reduction::Max, DType::Bool, DType::Bool),
        "argmin" => (Reduction::ArgMin, own, DType::I64),
        "argmax" => (Reduction::ArgMax, own, DType::I64),
        _ => return Ok(None),
    };
    let (working, roams) = (or_leave!(reduce::working_type(reduction, source)), operand.roams == Some(true));
    if split.len == 0 && name == "sum" && count(shape.iter().copied()) <= SMALL {
        let zeros = Packed::scalar(Scalar::zero(total)).elements().spread(total, &shape);
        return Ok(Some(Array::on_host(zeros.map_err(exception)?, roams)));
    }
    or_leave!((!extents.contains(&0) && operand.prepare()?).then_some(()));
    // SAFETY: no Python runs from here on.
    let elements = or_leave!(unsafe { this.get().elements() });
    let compute = || {
        let mut result = reduce::reduce(reduction, elements.pack(working, &mut None)?, split, &shape)?;
        if name == "mean" {
            let count = Packed::scalar(Scalar::from_int(working, split.len as i128));
            result = loops::map(Op::Div, &[result.elements(), count.elements()], &shape)?;
        }
        if result.dtype == result_type { Ok(result) } else { result.elements().to_packed(result_type) }
    };
    Ok(Some(Array::on_host(compute().map_err(exception)?, roams)))
}

/// Applies `work` along an axis of real numbers, of which there are some. It gets the shape that reducing the axis leaves.
fn along_real_axis(
    x: &Bound<PyAny>,
    axis: &Bound<PyAny>,
    keepdims: bool,
    work: impl FnOnce(Elements, Split, &[usize]) -> fusewire::Result<Option<Packed>>,
) -> Outcome {
    let extents = or_leave!(x.cast_exact::<Array>().ok()).get().layout.shape();
    let (split, shape) = or_leave!(around(&extents, axis, keepdims).filter(|_| !extents.contains(&0)));
    with_arrays(std::slice::from_ref(x), SMALL, |x, roams| {
        or_leave!((!x[0].dtype.is_complex() && !x[0].dtype.is_half()).then_some(()));
        Ok(work(x[0], split, &shape).map_err(exception)?.map(|result| Array::on_host(result, roams)))
    })
}

#[pyfunction]
pub fn variance_now(
    x: &Bound<PyAny>,
    axis: &Bound<PyAny>,
    keepdims: &Bound<PyAny>,
    correction: &Bound<PyAny>,
) -> Outcome {
    let is_plain = correction.is_exact_instance_of::<PyFloat>() || correction.is_exact_instance_of::<PyInt>();
    let correction = or_leave!(is_plain.then(|| correction.extract::<f64>().ok()).flatten());
    along_real_axis(x, axis, keepdims.is_truthy()?, |x, split, shape| {
        let (real, divisor) =
            (if x.dtype.is_float() { x.dtype } else { DType::F64 }, split.len as f64 - correction);
        (divisor > 0.0).then(|| totals::variance(x.pack(real, &mut None)?, split, divisor, shape)).transpose()
    })
}

#[pyfunction]
pub fn median_now(x: &Bound<PyAny>, axis: &Bound<PyAny>, keepdims: &Bound<PyAny>) -> Outcome {
    along_real_axis(x, axis, keepdims.is_truthy()?, |x, split, shape| {
        let medians = sort::median(x, split, shape)?;
        if x.dtype == DType::F32 {
            medians.elements().to_packed(x.dtype).map(Some)
        } else {
            Ok(Some(medians))
        }
    })
}

/// Along an axis, which must be given.
#[pyfunction]
pub fn cumsum_now(x: &Bound<PyAny>, axis: &Bound<PyAny>) -> Outcome {
    along_real_axis(
        x,
        or_leave!(Some(axis).filter(|axis| plain_integer(axis).is_some())),
        false,
        |x, split, _| totals::running(Reduction::Sum, x, split, total_type(x.dtype)).map(Some),
    )
}

/// As [`cumsum_now`], for "minimum" or "maximum".
#[pyfunction]
pub fn running_extreme_now(name: &str, x: &Bound<PyAny>, axis: &Bound<PyAny>) -> Outcome {
    let reduction = match name {
        "minimum" => Reduction::Min,
        "maximum" => Reduction::Max,
        _ => return Ok(None),
    };
    along_real_axis(
        x,
        or_leave!(Some(axis).filter(|axis| plain_integer(axis).is_some())),
        false,
        |x, split, _| {
            (x.dtype != DType::U64).then(|| totals::running(reduction, x, split, x.dtype)).transpose()
        },
    )
}

#[pyfunction]
pub fn sort_now(
    x: Bound<PyAny>,
    axis: &Bound<PyAny>,
    descending: &Bound<PyAny>,
    gives_order: bool,
) -> Outcome {
    let (axis, is_descending) = (or_leave!(plain_integer(axis)), descending.is_truthy()?);
    with_arrays(&[x], SMALL, |x, roams| {
        let shape: Shape = x[0].axes.iter().map(|axis| axis.extent).collect();
        let axis = or_leave!(
            axis_among(axis, shape.len()).filter(|_| !shape.contains(&0) && !x[0].dtype.is_complex())
        );
        let sorted = sort::sort(x[0], Split::new(&shape, axis..axis + 1), is_descending, gives_order);
        Ok(Some(Array::on_host(sorted.map_err(exception)?, roams)))
    })
}

pub fn multiply(a: Operand, b: Operand) -> Outcome<Packed> {
    let (dtype, mut spares) = (common(&a, &b), (None, None));
    let extents = |x: Operand| x.axes().iter().map(|axis| axis.extent).collect::<Shape>();
    let shape = or_leave!(product::shape(&extents(a), &extents(b), dtype));
    or_leave!((a.prepare()? && b.prepare()?).then_some(()));
    // SAFETY: no Python runs from here on.
    let (a, b) = unsafe { (a.elements(dtype, &mut spares.0), b.elements(dtype, &mut spares.1)) };
    let (a, b) = (or_leave!(a.map_err(exception)?), or_leave!(b.map_err(exception)?));
    // SAFETY: both are of the type that the shape was found for.
    unsafe { product::multiply(a, b, &shape) }.map(Some).map_err(exception)
}
