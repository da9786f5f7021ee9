//! Counts and interpolation.

use pyo3::prelude::*;

use super::{Outcome, or_leave, with_arrays};
use crate::array::Array;
use crate::array::operand::plain_integer;
use crate::convert::exception;
use crate::host::{Elements, SMALL, tables};

/// One thread's searches are slower than a kernel's past this many.
const FEW_SEARCHES: usize = SMALL / 16;

/// A bin's weights are added in one chain, which may be no longer than those in a kernel's sum.
const FEW_WEIGHTS: usize = 4096;

/// The arrays are the integers, and perhaps their weights.
#[pyfunction]
pub fn bincount_now(arrays: Vec<Bound<PyAny>>, least_len: &Bound<PyAny>) -> Outcome {
    let least_len = or_leave!(plain_integer(least_len).and_then(|len| usize::try_from(len).ok()));
    with_arrays(&arrays, if arrays.len() > 1 { FEW_WEIGHTS } else { SMALL }, |arrays, roams| {
        let bins = *or_leave!(arrays.first().filter(|bins| bins.dtype.is_integer() && bins.count() > 0));
        let suits = |x: &Elements| x.axes.len() == 1 && x.count() == bins.count() && !x.dtype.is_complex();
        or_leave!(arrays.iter().all(suits).then_some(()));
        let counts = tables::bincount(bins, arrays.get(1).copied(), least_len).map_err(exception)?;
        Ok(counts.map(|counts| Array::on_host(counts, roams)))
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
