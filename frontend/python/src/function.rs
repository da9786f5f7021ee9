//! Traced functions, and the modules that hold them.

use std::path::PathBuf;

use fusewire::{Argument, Module};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::convert::{NumpyType, exception, guarded, scalar};
use crate::evaluation::evaluate;
use crate::size::Extent;
use crate::target::Target;
use crate::value::{Value, arrays, values};

#[pyclass(frozen, module = "fusewire._core")]
pub struct Function {
    function: fusewire::Function,
    examples: Vec<Argument>,
}

impl From<fusewire::Function> for Function {
    fn from(function: fusewire::Function) -> Function {
        Function { examples: function.examples(), function }
    }
}

/// A value for an array, a number with its type for a scalar, or an integer for a size.
fn example(given: &Bound<PyAny>) -> PyResult<Argument> {
    if let Ok(value) = given.cast::<Value>() {
        return Ok(Argument::Array(value.get().0.clone()));
    }
    match given.extract::<(Bound<PyAny>, NumpyType)>() {
        Ok((number, dtype)) => scalar(&number, dtype.0).map(Argument::Scalar),
        Err(_) => Ok(Argument::Size(given.extract::<i64>()?.into())),
    }
}

fn stand_in(py: Python, argument: Argument) -> PyResult<Py<PyAny>> {
    match argument {
        Argument::Array(array) => Value(array).into_py_any(py),
        Argument::Size(size) => Extent(size).into_py_any(py),
        other => Err(PyTypeError::new_err(format!("nothing stands in for {other}"))),
    }
}

#[pymethods]
impl Function {
    #[new]
    fn trace(examples: Vec<Bound<PyAny>>, body: &Bound<PyAny>) -> PyResult<Function> {
        let (examples, mut raised) = (examples.iter().map(example).collect::<PyResult<Vec<_>>>()?, None);
        let call = |stand_ins: Vec<Argument>| {
            let stand_ins = stand_ins.into_iter().map(|argument| stand_in(body.py(), argument));
            let results =
                stand_ins.collect::<PyResult<Vec<_>>>().and_then(|list| body.call1((list,))?.extract());
            results.map(arrays).map_err(|error| raised = Some(error)).unwrap_or_default()
        };
        let function = guarded(|| fusewire::Function::trace(examples, call).map_err(exception));
        raised.map_or(function, Err).map(Function::from)
    }

    /// What each parameter takes, and its type unless it is a size.
    #[getter]
    fn parameters(&self) -> Vec<(&str, Option<NumpyType>)> {
        let parameters = self.examples.iter().map(|example| match example {
            Argument::Array(array) => ("array", array.dtype().ok().map(NumpyType)),
            Argument::Scalar(scalar) => ("scalar", Some(NumpyType(scalar.dtype()))),
            _ => ("size", None),
        });
        parameters.collect()
    }

    fn call(&self, py: Python, target: &Target, arguments: Vec<Bound<PyAny>>) -> PyResult<Vec<Value>> {
        let (wanted, given) = (self.examples.len(), arguments.len());
        if wanted != given {
            return Err(PyTypeError::new_err(format!(
                "{:?} takes {wanted} arguments, not {given}",
                self.function
            )));
        }
        let arguments = self.examples.iter().zip(&arguments).map(|(like, given)| match like {
            Argument::Scalar(like) => scalar(given, like.dtype()).map(Argument::Scalar),
            _ => example(given),
        });
        let arguments = arguments.collect::<PyResult<Vec<_>>>()?;
        values(evaluate(py, || self.function.call(&target.0, arguments))?)
    }

    /// Takes a value for each array and each scalar, and an extent for each size. The results are lazy.
    fn apply(&self, arguments: Vec<Bound<PyAny>>) -> PyResult<Vec<Value>> {
        let arguments = arguments.iter().map(|given| match given.cast::<Value>() {
            Ok(value) => Ok(Argument::Array(value.get().0.clone())),
            Err(_) => Ok(Argument::Size(given.extract::<Extent>()?.0)),
        });
        let arguments = arguments.collect::<PyResult<Vec<_>>>()?;
        guarded(|| values(self.function.apply(arguments)))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.function)
    }
}

fn module_of(entries: &[(String, Py<Function>)]) -> fusewire::Result<Module> {
    let mut module = Module::new();
    entries.iter().try_for_each(|(name, entry)| module.add(name, &entry.get().function))?;
    Ok(module)
}

fn entries_of(module: &Module) -> PyResult<Vec<(String, Function)>> {
    guarded(|| Ok(module.entries().map(|(name, entry)| (name.into(), entry.clone().into())).collect()))
}

#[pyfunction]
pub fn save(py: Python, path: PathBuf, entries: Vec<(String, Py<Function>)>) -> PyResult<()> {
    evaluate(py, || module_of(&entries)?.save(path))
}

#[pyfunction]
pub fn to_bytes(py: Python, entries: Vec<(String, Py<Function>)>) -> PyResult<Vec<u8>> {
    evaluate(py, || module_of(&entries)?.to_bytes())
}

#[pyfunction]
pub fn load(py: Python, path: PathBuf) -> PyResult<Vec<(String, Function)>> {
    // This makes a missing file a `FileNotFoundError`.
    py.import("os")?.call_method1("stat", (path.as_os_str(),))?;
    entries_of(&evaluate(py, || Module::load(path))?)
}

#[pyfunction]
pub fn from_bytes(py: Python, contents: &[u8]) -> PyResult<Vec<(String, Function)>> {
    entries_of(&evaluate(py, || Module::from_bytes(contents))?)
}
