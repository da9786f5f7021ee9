//! The set operations. Each gives lazy values.

use pyo3::prelude::*;

use crate::convert::guarded;
use crate::value::{Value, made, values};

/// The sorted elements, the distinct ones, and their counts.
#[pyfunction]
pub fn unique(x: &Value) -> PyResult<Vec<Value>> {
    guarded(|| {
        let unique = x.0.unique();
        values(vec![unique.sorted, unique.values, unique.counts.to_dyn()])
    })
}

/// The order that sorts the elements or a matrix's rows, the distinct ones, their first indices, the inverse, and the counts.
#[pyfunction]
#[pyo3(signature = (x, by_rows = false))]
pub fn unique_indexed(x: &Value, by_rows: bool) -> PyResult<Vec<Value>> {
    guarded(|| {
        let unique = if by_rows { x.0.unique_rows() } else { x.0.unique_indexed() };
        let [order, firsts, inverse, counts] =
            [unique.order, unique.first_indices, unique.inverse, unique.counts].map(|array| array.to_dyn());
        values(vec![order, unique.values, firsts, inverse, counts])
    })
}

#[pyfunction]
pub fn isin(sought: &Value, known: &Value) -> PyResult<Value> {
    made(|| sought.0.isin(&known.0))
}

#[pyfunction]
pub fn nonzero(x: &Value) -> PyResult<Vec<Value>> {
    guarded(|| values(x.0.nonzero().iter().map(|indices| indices.to_dyn()).collect()))
}
