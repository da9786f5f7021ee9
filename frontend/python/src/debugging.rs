//! Timings, the trap for NaNs, and Python's lines in messages.

use pyo3::prelude::*;

use crate::evaluation::evaluate;
use crate::target::Target;
use crate::value::{Value, arrays};

/// The trap is set from when this is made until it is ended.
#[pyclass(unsendable, module = "fusewire._core")]
pub struct NanTrap(Option<fusewire::NanTrap>);

#[pymethods]
impl NanTrap {
    #[new]
    fn new() -> NanTrap {
        NanTrap(Some(fusewire::trap_nans()))
    }

    fn end(&mut self) {
        drop(self.0.take());
    }
}

/// Each kernel's title, its launches, and its time in seconds.
#[pyfunction]
pub fn profile(py: Python, target: &Target, lazy: Vec<Value>) -> PyResult<Vec<(String, u64, f64)>> {
    let timings = evaluate(py, || target.0.profile(arrays(lazy)))?;
    Ok(timings
        .into_iter()
        .map(|timing| (timing.kernel, timing.launches, timing.time.as_secs_f64()))
        .collect())
}

/// `finder` gives the line that the user's program has reached.
#[pyfunction]
pub fn set_caller_finder(finder: Py<PyAny>) {
    fusewire::set_caller_finder(move || Python::try_attach(|py| finder.call0(py).ok()?.extract(py).ok())?);
}
