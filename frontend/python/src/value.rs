//! An immutable array with Rust's rules: no promotion, and no device of its own.

use std::ptr::NonNull;

use fusewire::{Array, DType, DynArray, Kind, Operand, Words, complex, concatenate, cond};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

use crate::convert::{
    NumpyType, complex_refused, drops_imaginary, edge, exception, guarded, scalar, unknown,
};
use crate::evaluation::evaluate;
use crate::size::Extent;

/// It never carries an error: that is raised where the operation is applied.
#[pyclass(frozen, from_py_object, module = "fusewire._core")]
#[derive(Clone)]
pub struct Value(pub DynArray);

pub fn made<T: Kind>(operation: impl FnOnce() -> Array<T>) -> PyResult<Value> {
    tried(|| Ok(operation().to_dyn()))
}

pub fn tried(operation: impl FnOnce() -> PyResult<DynArray>) -> PyResult<Value> {
    let array = guarded(operation)?;
    match array.error() {
        Some(error) => Err(exception(error.clone())),
        None => Ok(Value(array)),
    }
}

pub fn values(arrays: Vec<DynArray>) -> PyResult<Vec<Value>> {
    arrays.into_iter().map(|array| made(|| array)).collect()
}

pub fn arrays(values: Vec<Value>) -> Vec<DynArray> {
    values.into_iter().map(|value| value.0).collect()
}

pub fn packed_bytes(buffer: &PyBuffer<u8>) -> PyResult<*mut [u8]> {
    if !buffer.is_c_contiguous() {
        return Err(PyBufferError::new_err("the bytes are not packed"));
    }
    // An empty buffer's pointer may be null, which a slice's may not.
    let start = NonNull::new(buffer.buf_ptr().cast::<u8>()).unwrap_or(NonNull::dangling());
    Ok(NonNull::slice_from_raw_parts(start, buffer.len_bytes()).as_ptr())
}

macro_rules! by_name {
    ($name:ident, $x:ident $arguments:tt: $($method:ident)+; $($other:literal => $result:expr,)*) => {
        match $name {
            $(stringify!($method) => $x.$method$arguments.to_dyn(),)+
            $($other => $result.to_dyn(),)*
            _ => return Err(unknown("operation", $name)),
        }
    };
}

impl Value {
    pub fn element(&self) -> DType {
        self.0.dtype().expect("a value carries no error")
    }

    /// A Python number is a constant of this value's type.
    fn operand(&self, other: &Bound<PyAny>) -> PyResult<DynArray> {
        match other.cast::<Value>() {
            Ok(value) => Ok(value.get().0.clone()),
            Err(_) => scalar(other, self.element()).map(DynArray::constant),
        }
    }
}

#[pymethods]
impl Value {
    /// A number that is passed to kernels, or that is a constant in traced code.
    #[staticmethod]
    fn literal(number: &Bound<PyAny>, dtype: NumpyType) -> PyResult<Value> {
        Ok(Value(scalar(number, dtype.0)?.into_array()))
    }

    #[staticmethod]
    fn constant(number: &Bound<PyAny>, dtype: NumpyType) -> PyResult<Value> {
        Ok(Value(DynArray::constant(scalar(number, dtype.0)?)))
    }

    #[staticmethod]
    fn from_bytes(bytes: PyBuffer<u8>, dtype: NumpyType, shape: Vec<usize>) -> PyResult<Value> {
        // SAFETY: the buffer keeps the memory alive, and no Python code runs to change it while the GIL is held.
        let packed = unsafe { &*packed_bytes(&bytes)? };
        tried(|| DynArray::from_bytes(packed, dtype.0, shape).map_err(exception))
    }

    /// The caller has just allocated `bytes`, and has shown it to no one.
    fn read_bytes(&self, py: Python, bytes: PyBuffer<u8>) -> PyResult<()> {
        if bytes.readonly() {
            return Err(PyBufferError::new_err("the bytes cannot be written"));
        }
        // SAFETY: the buffer keeps the writable memory alive, and no other thread knows of it.
        let packed = unsafe { &mut *packed_bytes(&bytes)? };
        evaluate(py, || self.0.read_bytes(packed))
    }

    #[staticmethod]
    fn positions(shape: Vec<Extent>, axis: isize, wide: bool) -> PyResult<Value> {
        if wide {
            made(|| Array::<i64>::positions(shape, axis))
        } else {
            made(|| Array::<i32>::positions(shape, axis))
        }
    }

    /// An integer in the form that `random` takes.
    fn words(&self) -> PyResult<Vec<Value>> {
        let Words { low, high, negative } = Words::of(&self.0);
        values(vec![low.to_dyn(), high.to_dyn(), negative.to_dyn()])
    }

    #[staticmethod]
    fn concatenate(parts: Vec<Value>, axis: isize) -> PyResult<Value> {
        made(|| concatenate(arrays(parts), axis))
    }

    #[getter]
    fn dtype(&self) -> NumpyType {
        NumpyType(self.element())
    }

    #[getter]
    fn ndim(&self) -> PyResult<usize> {
        self.0.rank().map_err(exception)
    }

    #[getter]
    fn sizes(&self) -> PyResult<Vec<Extent>> {
        Ok(self.0.sizes().map_err(exception)?.into_iter().map(Extent).collect())
    }

    #[getter]
    fn elements(&self) -> PyResult<Option<i64>> {
        Ok(self.0.sizes().map_err(exception)?.iter().map(fusewire::Size::known).product())
    }

    #[getter]
    fn is_differentiated(&self) -> bool {
        self.0.is_differentiated()
    }

    #[getter]
    fn may_fail(&self) -> bool {
        self.0.may_fail()
    }

    #[getter]
    fn is_worth_storing(&self) -> bool {
        self.0.is_worth_storing()
    }

    fn lazy_totals(&self) -> PyResult<Vec<Value>> {
        values(self.0.lazy_totals())
    }

    fn unary(&self, name: &str) -> PyResult<Value> {
        let x = &self.0;
        tried(|| {
            Ok(by_name!(name, x():
                abs sign sqrt rsqrt recip floor ceil trunc round exp exp2 expm1 log log2 log10 log1p erf sin cos tan
                asin acos atan sinh cosh tanh asinh acosh atanh is_nan is_infinite is_finite is_sign_negative
                re im conj norm_sqr erfc erfinv lgamma digamma cbrt bessel_i0 count_ones;
                "stop_gradient" => fusewire::stop_gradient(x), "neg" => -x, "not" => !x,))
        })
    }

    fn binary(&self, name: &str, other: &Bound<PyAny>) -> PyResult<Value> {
        let (x, y) = (&self.0, &self.operand(other)?);
        tried(|| {
            Ok(by_name!(name, x(y):
                eq ne lt le gt ge minimum maximum floor_div floor_mod pow wrapping_pow atan2 copysign hypot
                log_add_exp next_after matmul dot lower_bound upper_bound scale gcd lcm bins with_derivative_of;
                "ldexp" => x.ldexp(y.typed::<i32>()),
                "complex" => complex::<fusewire::Dyn>(x, y),
                "add" => x + y, "sub" => x - y, "mul" => x * y, "div" => x / y,
                "and" => x & y, "or" => x | y, "xor" => x ^ y, "shl" => x << y, "shr" => x >> y,))
        })
    }

    fn __add__(&self, other: &Bound<PyAny>) -> PyResult<Value> {
        self.binary("add", other)
    }

    fn __sub__(&self, other: &Bound<PyAny>) -> PyResult<Value> {
        self.binary("sub", other)
    }

    fn __mul__(&self, other: &Bound<PyAny>) -> PyResult<Value> {
        self.binary("mul", other)
    }

    fn __and__(&self, other: &Bound<PyAny>) -> PyResult<Value> {
        self.binary("and", other)
    }

    fn powi(&self, exponent: i32) -> PyResult<Value> {
        made(|| self.0.powi(exponent))
    }

    fn powi_among(&self, exponent: &Value, least: i8, most: i8, otherwise: &Value) -> PyResult<Value> {
        made(|| self.0.powi_among(&exponent.0, least..=most, &otherwise.0))
    }

    fn spacing(&self) -> PyResult<Value> {
        made(|| self.0.spacing())
    }

    fn frexp(&self) -> PyResult<Vec<Value>> {
        guarded(|| {
            let (fraction, exponent) = self.0.frexp();
            values(vec![fraction, exponent.to_dyn()])
        })
    }

    fn cast(&self, dtype: NumpyType) -> PyResult<Value> {
        if drops_imaginary(self.element(), dtype.0) {
            return Err(complex_refused(dtype.0));
        }
        made(|| if dtype.0 == self.element() { self.0.clone() } else { self.0.cast_to(dtype.0) })
    }

    /// The same bits, as another type of the same width.
    fn reinterpret(&self, dtype: NumpyType) -> PyResult<Value> {
        made(|| self.0.bitcast_to(dtype.0))
    }

    fn select(&self, then: &Value, otherwise: &Bound<PyAny>) -> PyResult<Value> {
        tried(|| Ok(cond(self.0.typed::<bool>(), &then.0, then.operand(otherwise)?)))
    }

    fn ensure(&self, holds: &Value, message: &str) -> PyResult<Value> {
        made(|| self.0.ensure(&holds.0.typed(), message))
    }

    fn reduce(&self, name: &str, axes: Vec<isize>) -> PyResult<Value> {
        let x = &self.0;
        tried(|| {
            Ok(by_name!(name, x(axes): sum product min max mean argmin argmax log_sum_exp;
                "all" => x.typed::<bool>().all(axes), "any" => x.typed::<bool>().any(axes),))
        })
    }

    fn along(&self, name: &str, axis: isize) -> PyResult<Value> {
        let x = &self.0;
        tried(|| Ok(by_name!(name, x(axis): cumsum cumprod sort argsort reverse insert_axis;)))
    }

    fn resize(&self, name: &str, sizes: Vec<Extent>) -> PyResult<Value> {
        let x = &self.0;
        tried(|| Ok(by_name!(name, x(sizes): reshape broadcast_to replicate stretch;)))
    }

    fn permute(&self, order: Vec<isize>) -> PyResult<Value> {
        made(|| self.0.permute(order))
    }

    fn section(&self, axis: isize, start: Extent, count: Extent, stride: isize) -> PyResult<Value> {
        made(|| self.0.section(axis, start, count, stride))
    }

    fn index_axis(&self, axis: isize, index: Extent) -> PyResult<Value> {
        made(|| self.0.index_axis(axis, index))
    }

    fn shift(&self, offsets: Vec<Extent>, rule: &Bound<PyAny>) -> PyResult<Value> {
        tried(|| Ok(self.0.shift(offsets, edge(rule, self.element())?)))
    }

    fn pad(&self, before: Vec<Extent>, after: Vec<Extent>, rule: &Bound<PyAny>) -> PyResult<Value> {
        tried(|| Ok(self.0.pad(before, after, edge(rule, self.element())?)))
    }

    fn pad_reflected(&self, before: Vec<Extent>, after: Vec<Extent>) -> PyResult<Value> {
        made(|| self.0.pad_reflected(before, after))
    }

    fn gather(&self, indices: Vec<Value>, rule: &Bound<PyAny>) -> PyResult<Value> {
        tried(|| Ok(self.0.gather(arrays(indices), edge(rule, self.element())?)))
    }

    fn scatter(&self, indices: Vec<Value>, updates: &Value) -> PyResult<Value> {
        made(|| self.0.scatter(arrays(indices), &updates.0))
    }

    fn scatter_add(&self, indices: Vec<Value>, updates: &Value) -> PyResult<Value> {
        made(|| self.0.scatter_add(arrays(indices), &updates.0))
    }

    fn bincount(&self, bins: Extent) -> PyResult<Value> {
        made(|| self.0.bincount(bins))
    }

    /// `count` is that of the mask's true elements, if it is known.
    #[pyo3(signature = (mask, count=None))]
    fn filter(&self, mask: &Value, count: Option<usize>) -> PyResult<Value> {
        let mask = mask.0.typed();
        made(|| {
            count.map_or_else(|| self.0.filter(&mask), |count| self.0.filter_counted(&mask, count.into()))
        })
    }

    fn assign_where(&self, mask: &Value, values: &Value) -> PyResult<Value> {
        made(|| self.0.assign_where(&mask.0.typed(), &values.0))
    }

    fn to_size(&self) -> Extent {
        Extent(self.0.typed::<i32>().to_size())
    }
}
