//! Derivatives and batches, on flat lists of values.

use std::cell::Cell;

use fusewire::{Direction, DynArray, Error, ErrorKind};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::convert::{exception, guarded};
use crate::size::Extent;
use crate::value::{Value, arrays, made, values};

thread_local! {
    /// What a user's rule or function raised. Rust passes on an error of its own meanwhile.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

fn called(function: &Bound<PyAny>, lists: &[&[DynArray]]) -> fusewire::Result<Vec<DynArray>> {
    let lists = lists.iter().map(|list| values(list.to_vec())).collect::<PyResult<Vec<_>>>();
    let results = lists.and_then(|lists| function.call1(PyTuple::new(function.py(), lists)?)?.extract());
    results.map(arrays).map_err(|raised| {
        RAISED.set(Some(raised));
        Error::new(ErrorKind::Invalid, "a function raised an exception")
    })
}

/// For work that may call users' functions.
fn calling_back<R>(work: impl FnOnce() -> fusewire::Result<R>) -> PyResult<R> {
    let outcome = guarded(|| work().map_err(exception));
    RAISED.take().map_or(outcome, Err)
}

fn direction(is_forward: bool) -> Direction {
    if is_forward { Direction::Forward } else { Direction::Reverse }
}

#[pyclass(module = "fusewire._core")]
pub struct Recording {
    open: Option<fusewire::Recording>,
    #[pyo3(get)]
    arguments: Vec<Value>,
}

#[pymethods]
impl Recording {
    #[new]
    fn new(at: Vec<Value>) -> PyResult<Recording> {
        let (open, arguments) = calling_back(|| fusewire::Recording::new("differentiation", &arrays(at)))?;
        Ok(Recording { open: Some(open), arguments: values(arguments)? })
    }

    fn finish(&mut self, results: Vec<Value>, others: Vec<Value>, is_forward: bool) -> PyResult<Derivative> {
        let open = self.open.take().ok_or_else(|| PyValueError::new_err("the recording has ended"))?;
        calling_back(|| open.finish(&arrays(results), &arrays(others), direction(is_forward))).map(Derivative)
    }

    fn close(&mut self) {
        self.open = None;
    }
}

#[pyclass(frozen, module = "fusewire._core")]
pub struct Derivative(fusewire::Derivative);

#[pymethods]
impl Derivative {
    #[getter]
    fn values(&self) -> PyResult<Vec<Value>> {
        values(self.0.values().to_vec())
    }

    fn push(&self, tangents: Vec<Value>) -> PyResult<Vec<Vec<Value>>> {
        calling_back(|| self.0.push(&arrays(tangents)))?.into_iter().map(values).collect()
    }

    fn pull(&self, cotangents: Vec<Value>) -> PyResult<Vec<Value>> {
        values(calling_back(|| self.0.pull(&arrays(cotangents)))?)
    }

    fn gradient(&self) -> PyResult<Vec<Value>> {
        values(calling_back(|| self.0.gradient())?)
    }

    fn jacobian(&self) -> PyResult<Vec<Vec<Value>>> {
        calling_back(|| self.0.jacobian())?.into_iter().map(values).collect()
    }
}

/// Gives each result, and whether it has the batch as its first axis.
#[pyfunction]
pub fn over_batch(size: Extent, batches: Vec<Value>, body: &Bound<PyAny>) -> PyResult<Vec<(Value, bool)>> {
    let lanes =
        calling_back(|| fusewire::over_batch(&size.0, &arrays(batches), |items| called(body, &[&items])))?;
    lanes.into_iter().map(|lanes| Ok((made(|| lanes.array)?, lanes.is_batched))).collect()
}

/// `rule` gets the arguments, the results and the changes.
#[pyfunction]
pub fn with_rule(
    name: &str,
    arguments: Vec<Value>,
    results: Vec<Value>,
    residuals: Vec<Value>,
    is_forward: bool,
    rule: Py<PyAny>,
) -> PyResult<Vec<Value>> {
    let code = move |lists: [&[DynArray]; 3]| Python::attach(|py| called(rule.bind(py), &lists));
    let lists = [arguments, results, residuals].map(arrays);
    let lists = lists.each_ref().map(Vec::as_slice);
    values(calling_back(|| fusewire::with_rule(name, lists, direction(is_forward), code))?)
}
