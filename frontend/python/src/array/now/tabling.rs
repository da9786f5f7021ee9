//! Counts and interpolation.

use pyo3::prelude::*;

use super::{Outcome, or_leave, with_arrays};
use crate::array::Array;
use crate::array::operand::plain_integer;
use crate::convert::exception;
use crate::host::{SMALL, tables};

/// One thread's searches are slower than a kernel's past this many.
const FEW_SEARCHES: usize = SMALL / 16;

#[pyfunction]
pub fn bincount_now(x: Bound<PyAny>, least_len: &Bound<PyAny>) -> Outcome {
    let least_len = or_leave!(plain_integer(least_len).and_then(|len| usize::try_from(len).ok()));
    with_arrays(&[x], SMALL, |x, roams| {
        or_leave!((x[0].dtype.is_integer() && x[0].axes.len() == 1 && x[0].count() > 0).then_some(()));
        Ok(tables::bincount(x[0], least_len).map_err(exception)?.map(|counts| Array::on_host(counts, roams)))
    })
}

/// The arrays are the places, the points and their values.
#[pyfunction]
pub fn interpolate_now(arrays: [Bound<PyAny>; 3]) -> Outcome {
    with_arrays(&arrays, SMALL, |arrays, roams| {
        let &[at, points, values] = arrays else { unreachable!("there are three") };
        let is_table = points.axes.len() == 1 && values.axes.len() == 1 && points.count() == values.count();
        let are_real = arrays.iter().all(|array| !array.dtype.is_complex() && array.count() > 0);
        or_leave!((is_table && are_real && at.count() <= FEW_SEARCHES).then_some(()));
        Ok(Some(Array::on_host(tables::interpolate(at, points, values).map_err(exception)?, roams)))
    })
}
