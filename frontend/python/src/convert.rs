//! Errors, element types, numbers and edge rules, between Python and Rust.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fusewire::{DType, Edge, Error, ErrorKind, Scalar};
use pyo3::exceptions::{
    PyMemoryError, PyOSError, PyOverflowError, PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyInt;
use pyo3::{Borrowed, IntoPyObjectExt, intern};

pyo3::import_exception!(fusewire._errors, CheckError);
pyo3::import_exception!(fusewire._errors, EscapeError);
pyo3::import_exception!(fusewire._errors, LinAlgError);

/// Python's traceback shows the user's line, so the error loses the Rust line that it names.
pub fn exception(error: Error) -> PyErr {
    let error = match error.operation() {
        Some("repeat") => error.with_operation("iterate"),
        Some("repeat_while") => error.with_operation("iterate_while"),
        Some("reduce_commutative") => error.with_operation("reduce"),
        Some("for_each_in") => error.with_operation("for_each"),
        Some("while_each_in") => error.with_operation("while_each"),
        _ => error,
    };
    let message = error.clone().with_place(None).to_string();
    match error.kind() {
        ErrorKind::Invalid => PyValueError::new_err(message),
        ErrorKind::StandIn => EscapeError::new_err(message),
        ErrorKind::Check => CheckError::new_err(message),
        ErrorKind::LinearAlgebra => LinAlgError::new_err(message),
        ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        ErrorKind::File => PyOSError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// Makes a panic an ordinary exception; PyO3's own would pass through `except Exception`.
pub fn guarded<R>(work: impl FnOnce() -> PyResult<R>) -> PyResult<R> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(PyRuntimeError::new_err(format!("a fault in Fusewire: {}", cause.unwrap_or("it panicked"))))
    })
}

pub fn unknown(what: &str, name: &str) -> PyErr {
    PyValueError::new_err(format!("there is no {what} named {name:?}"))
}

/// An element type, which Python sees as a `numpy.dtype`.
#[derive(Clone, Copy)]
pub struct NumpyType(pub DType);

fn numpy_kind(dtype: DType) -> char {
    match dtype {
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed() => 'i',
        _ => 'u',
    }
}

/// In the order of [`DType::PLAIN`].
fn numpy_types(py: Python) -> PyResult<&'static Vec<Py<PyAny>>> {
    static TYPES: PyOnceLock<Vec<Py<PyAny>>> = PyOnceLock::new();
    TYPES.get_or_try_init(py, || {
        let numpy = py.import("numpy")?;
        let codes = DType::PLAIN.iter().map(|&dtype| format!("{}{}", numpy_kind(dtype), dtype.bytes()));
        codes.map(|code| Ok(numpy.call_method1("dtype", (code,))?.unbind())).collect::<PyResult<_>>()
    })
}

impl FromPyObject<'_, '_> for NumpyType {
    type Error = PyErr;

    fn extract(dtype: Borrowed<PyAny>) -> PyResult<NumpyType> {
        if let Some(place) = numpy_types(dtype.py())?.iter().position(|usual| dtype.is(usual)) {
            return Ok(NumpyType(DType::PLAIN[place]));
        }
        let kind: char = dtype.getattr(intern!(dtype.py(), "kind"))?.extract()?;
        let bytes: usize = dtype.getattr(intern!(dtype.py(), "itemsize"))?.extract()?;
        let found = DType::PLAIN.iter().find(|&&own| numpy_kind(own) == kind && own.bytes() == bytes);
        found
            .map(|&own| NumpyType(own))
            .ok_or_else(|| PyTypeError::new_err(format!("there are no arrays of {}", *dtype)))
    }
}

impl<'py> IntoPyObject<'py> for NumpyType {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let place = DType::PLAIN.iter().position(|&dtype| dtype == self.0).expect("every type is listed");
        Ok(numpy_types(py)?[place].bind(py).clone())
    }
}

/// A Python number as an element. As in NumPy, a float is truncated into an integer, and an integer must fit.
pub fn scalar(number: &Bound<PyAny>, dtype: DType) -> PyResult<Scalar> {
    if dtype == DType::Bool {
        return Ok(number.is_truthy()?.into());
    }
    if dtype.is_float() {
        return Ok(Scalar::from_float(dtype, number.extract()?));
    }
    let whole = number.py().get_type::<PyInt>().call1((number,))?.extract::<i128>().ok();
    let fitting =
        whole.and_then(|whole| Some(Scalar::from_int(dtype, whole)).filter(|own| own.to_int() == whole));
    match fitting {
        Some(scalar) => Ok(scalar),
        None => {
            let name = NumpyType(dtype).into_pyobject(number.py())?;
            Err(PyOverflowError::new_err(format!("{number} is out of bounds for {name}")))
        }
    }
}

pub fn number(py: Python<'_>, element: Scalar) -> PyResult<Bound<'_, PyAny>> {
    match element.dtype() {
        DType::Bool => element.is_true().into_bound_py_any(py),
        DType::U64 => element.bits().into_bound_py_any(py),
        dtype if dtype.is_float() => element.to_float().into_bound_py_any(py),
        _ => (element.to_int() as i64).into_bound_py_any(py),
    }
}

/// The name of a rule, or the number that is read outside the array.
pub fn edge(rule: &Bound<PyAny>, dtype: DType) -> PyResult<Edge<Scalar>> {
    match rule.extract::<&str>() {
        Ok("clamp") => Ok(Edge::Clamp),
        Ok("wrap") => Ok(Edge::Wrap),
        Ok("mirror") => Ok(Edge::Mirror),
        Ok(other) => Err(PyValueError::new_err(format!(
            "an edge is 'clamp', 'wrap', 'mirror' or a number, not '{other}'"
        ))),
        Err(_) => scalar(rule, dtype).map(Edge::Constant),
    }
}
