//! The operands of work that is done at once, and NumPy's promotion of their types.

use fusewire::{Complex, DType, Scalar};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyTuple};
use smallvec::SmallVec;

use super::Array;
use crate::convert::drops_imaginary;
use crate::host::{Elements, Packed, SMALL};
use crate::layout::Axis;
use crate::once::imported;

#[derive(Clone, Copy)]
pub enum Form<'a, 'py> {
    /// Python's number, which has no type yet. It is held as a `bool`, an `i64`, an `f64` or a pair of those.
    Untyped(Scalar),
    Typed(Scalar),
    Array(&'a Bound<'py, Array>),
}

#[derive(Clone, Copy)]
pub struct Operand<'a, 'py> {
    pub form: Form<'a, 'py>,
    /// `None` for a number that came in no array, and so says nothing of the device.
    pub roams: Option<bool>,
}

/// Whether a result roams. `None` if there is no array among the operands.
#[inline]
pub fn roams(operands: &[Operand]) -> Option<bool> {
    operands.iter().filter_map(|operand| operand.roams).reduce(|a, b| a && b)
}

#[inline]
pub fn plain_integer(given: &Bound<PyAny>) -> Option<isize> {
    given.cast_exact::<PyInt>().ok()?.extract().ok()
}

/// One of Python's own integers, or a tuple of them.
pub fn plain_integers(given: &Bound<PyAny>) -> Option<SmallVec<[isize; 4]>> {
    match given.cast_exact::<PyTuple>() {
        Ok(tuple) => tuple.iter_borrowed().map(|item| plain_integer(&item)).collect(),
        Err(_) => Some(smallvec::smallvec![plain_integer(given)?]),
    }
}

fn is_numpys_float(given: &Bound<PyAny>) -> bool {
    static FLOAT64: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    given.is_instance_of::<PyFloat>()
        && imported(&FLOAT64, given.py(), ["numpy", "float64"])
            .is_ok_and(|class| given.is_exact_instance(class.bind(given.py())))
}

/// Whether it is of NumPy's default type of integer, as the elements of `numpy.arange` are.
pub fn is_numpys_integer(given: &Bound<PyAny>) -> bool {
    static INT64: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    imported(&INT64, given.py(), ["numpy", "int64"])
        .is_ok_and(|class| given.is_exact_instance(class.bind(given.py())))
}

impl<'a, 'py> Operand<'a, 'py> {
    /// `None` unless it is a plain number, or a small array on the CPU.
    #[inline]
    pub fn of(given: &'a Bound<'py, PyAny>) -> Option<Operand<'a, 'py>> {
        Operand::of_size(given, SMALL)
    }

    #[inline]
    pub fn of_size(given: &'a Bound<'py, PyAny>, most: usize) -> Option<Operand<'a, 'py>> {
        let form = if let Ok(this) = given.cast_exact::<Array>() {
            let array = this.get();
            let roams = Some(array.roams()?);
            let is_small = || array.has_layout && array.layout.count() <= most;
            let form = array.number().map(Form::Typed).or_else(|| is_small().then_some(Form::Array(this)))?;
            return Some(Operand { form, roams });
        } else if let Ok(float) = given.cast_exact::<PyFloat>() {
            Form::Untyped(float.value().into())
        } else if given.is_exact_instance_of::<PyInt>() {
            Form::Untyped(given.extract::<i64>().ok()?.into())
        } else if let Ok(flag) = given.cast_exact::<PyBool>() {
            Form::Untyped(flag.is_true().into())
        } else if let Ok(complex) = given.cast_exact::<PyComplex>() {
            Form::Untyped(Complex::new(complex.real(), complex.imag()).into())
        } else if is_numpys_float(given) {
            Form::Typed(given.extract::<f64>().ok()?.into())
        } else if is_numpys_integer(given) {
            Form::Typed(given.extract::<i64>().ok()?.into())
        } else {
            return None;
        };
        Some(Operand { form, roams: None })
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        match self.form {
            Form::Untyped(number) | Form::Typed(number) => number.dtype(),
            Form::Array(array) => array.get().dtype,
        }
    }

    #[inline]
    pub fn axes(&self) -> &'a [Axis] {
        if let Form::Array(array) = self.form { &array.get().layout.axes } else { &[] }
    }

    /// `None` for an array, and for Python's integer if it does not fit.
    #[inline]
    pub fn number(&self, dtype: DType) -> Option<Scalar> {
        match self.form {
            Form::Array(_) => None,
            Form::Untyped(number) | Form::Typed(number) if number.dtype() == dtype => Some(number),
            Form::Untyped(number) => fitted(number, dtype),
            Form::Typed(number) => Some(number.cast(dtype)),
        }
    }

    /// As [`Array::prepare`].
    #[inline]
    pub fn prepare(&self) -> PyResult<bool> {
        if let Form::Array(array) = self.form { Array::prepare(array) } else { Ok(true) }
    }

    /// The elements in a type, which are put in `spare` if that needs a copy.
    ///
    /// # Safety
    /// As for [`Array::elements`].
    #[inline]
    pub unsafe fn elements(
        &self,
        dtype: DType,
        spare: &'a mut Option<Packed>,
    ) -> fusewire::Result<Option<Elements<'a>>> {
        match self.form {
            Form::Array(array) => {
                // SAFETY: the caller's promise.
                unsafe { array.get().elements() }.map(|own| own.cast(dtype, spare)).transpose()
            }
            _ => Ok(self.number(dtype).map(|number| spare.insert(Packed::scalar(number)).elements())),
        }
    }
}

/// A number in a type, unless that cannot hold its imaginary part, or is an integer type too narrow for its whole part.
pub fn fitted(number: Scalar, dtype: DType) -> Option<Scalar> {
    if dtype == DType::Bool || number.dtype().is_complex() {
        return (!drops_imaginary(number.dtype(), dtype)).then(|| number.cast(dtype));
    }
    if dtype.is_inexact() {
        return Some(Scalar::from_float(dtype, number.to_float()));
    }
    let whole = match number.dtype().is_float() {
        true => Some(number.to_float()).filter(|float| float.is_finite())? as i128,
        false => number.to_int(),
    };
    Some(Scalar::from_int(dtype, whole)).filter(|fitted| fitted.to_int() == whole)
}

/// The narrowest type that holds both, or else `f64`.
pub fn promote(a: DType, b: DType) -> DType {
    let (narrow, wide) = if a.bytes() <= b.bytes() { (a, b) } else { (b, a) };
    match () {
        _ if a == b || b == DType::Bool => a,
        _ if a == DType::Bool => b,
        _ if a.is_complex() || b.is_complex() => promote(a.real(), b.real()).complex(),
        _ if wide.is_float() && narrow.bytes() < wide.bytes() => wide,
        _ if a.is_float() || b.is_float() => {
            if wide.bytes() <= 2 {
                DType::F32
            } else {
                DType::F64
            }
        }
        _ if a.is_signed() == b.is_signed() || (wide.is_signed() && narrow.bytes() < wide.bytes()) => wide,
        _ => match wide.bytes() {
            1 => DType::I16,
            2 => DType::I32,
            4 => DType::I64,
            _ => DType::F64,
        },
    }
}

/// The promoted type. Python's number takes that of the other operand, unless that is of a lower kind.
#[inline]
pub fn common(a: &Operand, b: &Operand) -> DType {
    let kind = |dtype: DType| u8::from(dtype != DType::Bool) + u8::from(dtype.is_inexact());
    let higher = |own: DType, number: DType| match () {
        _ if kind(number) > kind(own) => number,
        _ if number.is_complex() => own.complex(),
        _ => own,
    };
    match (a.dtype(), b.dtype()) {
        (left, right) if left == right => left,
        (left, right) if matches!(b.form, Form::Untyped(_)) => higher(left, right),
        (left, right) if matches!(a.form, Form::Untyped(_)) => higher(right, left),
        (left, right) => promote(left, right),
    }
}
