use std::collections::BTreeMap;

use fusewire::ErrorKind;
use pyo3::prelude::*;

use crate::evaluation::evaluate;
use crate::value::{Value, arrays};

#[pyclass(frozen, module = "fusewire._core")]
pub struct Target(pub fusewire::Target);

#[pymethods]
impl Target {
    /// With no name, the default target.
    #[new]
    fn new(py: Python, name: Option<&str>) -> PyResult<Target> {
        evaluate(py, || name.map_or_else(fusewire::Target::from_env, fusewire::Target::named)).map(Target)
    }

    #[staticmethod]
    fn available(py: Python) -> PyResult<Vec<String>> {
        evaluate(py, || Ok(fusewire::Target::available().into_iter().map(|device| device.name).collect()))
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.device().name
    }

    #[getter]
    fn is_lost(&self) -> bool {
        self.0.is_lost()
    }

    fn force(&self, py: Python, lazy: Vec<Value>) -> PyResult<()> {
        evaluate(py, || self.0.force(arrays(lazy)))
    }

    fn compute(&self, py: Python, lazy: Vec<Value>) -> PyResult<()> {
        evaluate(py, || self.0.compute(arrays(lazy)))
    }

    fn track(&self, py: Python, lazy: &Value) -> PyResult<()> {
        self.0.needs_work(&lazy.0).map_or(Ok(()), |work| evaluate(py, work))
    }

    fn prepare_update(&self, py: Python, updated: &Value) -> PyResult<bool> {
        evaluate(py, || self.0.prepare_update(&updated.0))
    }

    fn receive(&self, py: Python, value: &Value) -> PyResult<Value> {
        evaluate(py, || value.0.to(&self.0)).map(Value)
    }

    fn explain(&self, py: Python, lazy: Vec<Value>) -> PyResult<String> {
        evaluate(py, || Ok(self.0.explain(arrays(lazy))?.to_string()))
    }

    fn finish(&self, py: Python) -> PyResult<()> {
        evaluate(py, || self.0.finish())
    }

    fn clear_caches(&self, py: Python, missing_ok: bool) -> PyResult<()> {
        evaluate(py, || match self.0.finish() {
            // A GPU that the parent opened is not a forked child's to clear.
            Err(error) if missing_ok && error.kind() == ErrorKind::Unavailable => Ok(()),
            finished => finished.map(|()| self.0.clear_caches()),
        })
    }

    fn stats(&self) -> BTreeMap<&str, u64> {
        let stats = self.0.stats();
        BTreeMap::from([
            ("plans", stats.plans),
            ("compiles", stats.compiles),
            ("loads", stats.loads),
            ("launches", stats.launches),
            ("allocations", stats.allocations),
            ("bytes_made", stats.bytes_made),
            ("bytes_live", stats.bytes_live),
            ("bytes_peak", stats.bytes_peak),
        ])
    }
}
