//! Extents, which are formulas while a function is traced.

use pyo3::prelude::*;
use pyo3::types::PyInt;
use pyo3::{Borrowed, IntoPyObjectExt};

use crate::convert::{exception, unknown};
use crate::once::intern;
use crate::value::{Value, made};

/// A size that is not a known number.
#[pyclass(frozen, module = "fusewire._core")]
pub struct Size(fusewire::Size);

#[pymethods]
impl Size {
    #[staticmethod]
    fn combine(name: &str, a: Extent, b: Extent) -> PyResult<Extent> {
        let (a, b) = (a.0, b.0);
        Ok(Extent(match name {
            "add" => a + b,
            "sub" => a - b,
            "mul" => a * b,
            "floor_div" => a / b,
            "floor_mod" => a % b,
            "minimum" => a.min(b),
            "maximum" => a.max(b),
            _ => return Err(unknown("operation on sizes", name)),
        }))
    }

    fn get(&self) -> PyResult<i64> {
        self.0.get().map_err(exception)
    }

    fn to_value(&self, wide: bool) -> PyResult<Value> {
        made(|| if wide { self.0.to_array::<i64>().to_dyn() } else { self.0.to_array::<i32>().to_dyn() })
    }
}

/// From Python, an integer, a [`Size`] or a traced number with a `_size`. To Python, an integer or a [`Size`].
#[derive(Clone)]
pub struct Extent(pub fusewire::Size);

impl From<Extent> for fusewire::Size {
    fn from(extent: Extent) -> fusewire::Size {
        extent.0
    }
}

impl FromPyObject<'_, '_> for Extent {
    type Error = PyErr;

    fn extract(extent: Borrowed<PyAny>) -> PyResult<Extent> {
        if let Ok(size) = extent.cast::<Size>() {
            return Ok(Extent(size.get().0.clone()));
        }
        if !extent.is_instance_of::<PyInt>()
            && let Some(size) = extent.getattr_opt(intern!(extent.py(), "_size"))?
            && let Ok(size) = size.cast::<Size>()
        {
            return Ok(Extent(size.get().0.clone()));
        }
        Ok(Extent(extent.extract::<i64>()?.into()))
    }
}

impl<'py> IntoPyObject<'py> for Extent {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self.0.known() {
            Some(number) => number.into_bound_py_any(py),
            None => Size(self.0).into_bound_py_any(py),
        }
    }
}
