//! Errors, element types, numbers and edge rules, between Python and Rust.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fusewire::{DType, Edge, Error, ErrorKind, Scalar};
use pyo3::exceptions::{
    PyMemoryError, PyOSError, PyOverflowError, PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyComplex, PyFloat, PyInt};
use pyo3::{Borrowed, IntoPyObjectExt};

use crate::once::{imported, intern, kept};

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

/// NumPy's name for a type. It knows the one for `bf16` only from the package `ml_dtypes`.
fn numpy_name(dtype: DType) -> String {
    let kind = match dtype {
        DType::Bool => return "bool".into(),
        DType::BF16 => "bfloat",
        _ if dtype.is_complex() => "complex",
        _ if dtype.is_float() => "float",
        _ if dtype.is_signed() => "int",
        _ => "uint",
    };
    format!("{kind}{}", dtype.bits())
}

/// Each is made when it is first needed, and is at its type's place in [`DType::ALL`].
static NUMPY_TYPES: [PyOnceLock<Py<PyAny>>; DType::ALL.len()] =
    [const { PyOnceLock::new() }; DType::ALL.len()];

impl FromPyObject<'_, '_> for NumpyType {
    type Error = PyErr;

    fn extract(dtype: Borrowed<PyAny>) -> PyResult<NumpyType> {
        let py = dtype.py();
        if let Some(place) =
            NUMPY_TYPES.iter().position(|usual| usual.get(py).is_some_and(|usual| dtype.is(usual)))
        {
            return Ok(NumpyType(DType::ALL[place]));
        }
        let name: String = dtype.getattr(intern!(py, "name"))?.extract()?;
        let found = DType::ALL.iter().find(|&&own| numpy_name(own) == name);
        let own = NumpyType(
            *found.ok_or_else(|| PyTypeError::new_err(format!("there are no arrays of {}", *dtype)))?,
        );
        // The next search then ends sooner.
        own.into_pyobject(py).map(|_| own)
    }
}

impl<'py> IntoPyObject<'py> for NumpyType {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let place = DType::ALL.iter().position(|&dtype| dtype == self.0).expect("every type is listed");
        let make = || {
            py.import("fusewire._dtypes")?.call_method1("to_dtype", (numpy_name(self.0),)).map(Bound::unbind)
        };
        Ok(kept(&NUMPY_TYPES[place], py, make)?.bind(py).clone())
    }
}

/// Whether a conversion would drop imaginary parts, which is refused.
#[inline]
pub fn drops_imaginary(from: DType, to: DType) -> bool {
    from.is_complex() && !to.is_complex() && to != DType::Bool
}

pub fn complex_refused(to: DType) -> PyErr {
    PyTypeError::new_err(format!(
        "a complex number does not convert to {}; take its `real` part or its `abs` first",
        numpy_name(to)
    ))
}

/// Whether it is a complex number of Python's or NumPy's, or stands in for one.
fn is_complex(number: &Bound<PyAny>) -> PyResult<bool> {
    static NUMPYS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let (py, is_plain) =
        (number.py(), number.is_instance_of::<PyFloat>() || number.is_instance_of::<PyInt>());
    Ok(!is_plain
        && (number.is_instance(&py.get_type::<PyComplex>())?
            || number.is_instance(imported(&NUMPYS, py, ["numpy", "complexfloating"])?.bind(py))?))
}

/// A Python number as an element. As in NumPy, a float is truncated into an integer, and an integer must fit.
pub fn scalar(number: &Bound<PyAny>, dtype: DType) -> PyResult<Scalar> {
    if dtype == DType::Bool {
        return Ok(number.is_truthy()?.into());
    }
    if is_complex(number)? {
        if !dtype.is_complex() {
            return Err(complex_refused(dtype));
        }
        let complex = number.py().get_type::<PyComplex>().call1((number,))?.cast_into::<PyComplex>()?;
        return Ok(Scalar::from_complex(dtype, complex.real(), complex.imag()));
    }
    if dtype.is_inexact() {
        return Ok(Scalar::from_float(dtype, number.extract()?));
    }
    let whole = number.py().get_type::<PyInt>().call1((number,))?.extract::<i128>().ok();
    let fitting =
        whole.and_then(|whole| Some(Scalar::from_int(dtype, whole)).filter(|own| own.to_int() == whole));
    fitting.ok_or_else(|| {
        PyOverflowError::new_err(format!("{number} is out of bounds for {}", numpy_name(dtype)))
    })
}

pub fn number(py: Python<'_>, element: Scalar) -> PyResult<Bound<'_, PyAny>> {
    match element.dtype() {
        DType::Bool => element.is_true().into_bound_py_any(py),
        DType::U64 => element.bits().into_bound_py_any(py),
        dtype if dtype.is_float() => element.to_float().into_bound_py_any(py),
        dtype if dtype.is_complex() => {
            let [re, im] = element.parts().map(Scalar::to_float);
            Ok(PyComplex::from_doubles(py, re, im).into_any())
        }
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
