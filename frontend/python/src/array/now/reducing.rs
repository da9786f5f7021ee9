//! Reductions, sorts and matrix products.

use fusewire::ir::Op;
use fusewire::{DType, Scalar};
use pyo3::prelude::*;

use super::{Outcome, or_leave, with_arrays};
use crate::array::Array;
use crate::array::content::is_deferring;
use crate::array::operand::{Operand, common, plain_integer};
use crate::convert::exception;
use crate::host::reduce::{self, Reduction, Split};
use crate::host::{Packed, SMALL, loops, product, sort};
use crate::layout::{Shape, axis_among, count};

fn total_type(terms: DType) -> DType {
    match terms {
        _ if terms.is_inexact() => terms,
        _ if terms.is_unsigned() => DType::U64,
        _ => DType::I64,
    }
}

/// Reduces one axis, or all for `None`.
#[pyfunction]
pub fn reduce_now(name: &str, x: &Bound<PyAny>, axis: &Bound<PyAny>, keepdims: &Bound<PyAny>) -> Outcome {
    let this = or_leave!(x.cast_exact::<Array>().ok().filter(|_| !is_deferring()));
    let (operand, own, extents) = (or_leave!(Operand::of(x)), this.get().dtype, this.get().layout.shape());
    let reduced = if axis.is_none() {
        0..extents.len()
    } else {
        let axis = or_leave!(plain_integer(axis).and_then(|axis| axis_among(axis, extents.len())));
        axis..axis + 1
    };
    let (before, after) = (&extents[..reduced.start], &extents[reduced.end..]);
    let kept = std::iter::repeat_n(&1, if keepdims.is_truthy()? { reduced.len() } else { 0 });
    let shape: Shape = before.iter().chain(kept).chain(after).copied().collect();
    let split = Split::new(&extents, reduced);
    let total = total_type(own);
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

/// Running totals along one axis. Sums of integers have the default type.
#[pyfunction]
pub fn accumulate_now(name: &str, x: Bound<PyAny>, axis: &Bound<PyAny>) -> Outcome {
    let axis = or_leave!(plain_integer(axis));
    with_arrays(&[x], SMALL, |x, roams| {
        let (shape, own) = (x[0].axes.iter().map(|axis| axis.extent).collect::<Shape>(), x[0].dtype);
        let axis = or_leave!(axis_among(axis, shape.len()));
        let (reduction, dtype) = match name {
            "add" => (Reduction::Sum, total_type(own)),
            "minimum" => (Reduction::Min, own),
            "maximum" => (Reduction::Max, own),
            _ => return Ok(None),
        };
        let totals = reduce::accumulate(reduction, x[0], dtype, Split::new(&shape, axis..axis + 1));
        Ok(totals.map_err(exception)?.map(|totals| Array::on_host(totals, roams)))
    })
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
