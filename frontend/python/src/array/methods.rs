//! The array's own methods. Each leaves what it cannot do at once to a method that Python adds to the class.

// PyO3's wrappers trip this lint when a macro names their methods.
#![allow(unsafe_op_in_unsafe_fn)]

use fusewire::{DType, Size};
use pyo3::IntoPyObjectExt;
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyAttributeError, PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::{PyBytes, PyTuple, PyType};

use super::content::{Home, is_deferring};
use super::now::{self, Binary};
use super::operand::{Operand, plain_integers};
use super::steps::{self, Pick, Start, ViewStep, Window};
use super::{Array, Role, index, scalars};
use crate::convert::{NumpyType, complex_refused, exception, number};
use crate::host::SMALL;
use crate::layout::Layout;
use crate::once::intern;
use crate::size::Extent;
use crate::value::{Value, packed_bytes, tried};

type Object<'py> = Bound<'py, PyAny>;
type This<'py> = Bound<'py, Array>;
type Answer<'py> = PyResult<Object<'py>>;
/// A start, which is `None` for a whole axis, a step, and the window's axis.
type GivenPick<'py> = (Option<Object<'py>>, isize, Option<usize>);

#[inline(always)]
fn operator<'py>(name: &str, this: &This<'py>, other: &Object<'py>, is_reflected: bool) -> Answer<'py> {
    let (py, how) = (this.py(), Binary::named(name).expect("it is an operator"));
    if let Binary::Plain(op) | Binary::Mirrored(op) = how
        && let Some(result) =
            scalars::arithmetic(op, this, other, is_reflected == matches!(how, Binary::Plain(_)))
    {
        return result;
    }
    let (a, b) = if is_reflected { (other, this.as_any()) } else { (this.as_any(), other) };
    match now::binary(how, a, b)? {
        Some(result) => result.into_object(py),
        None => this.call_method1(intern!(py, "_operator"), (name, other, is_reflected)),
    }
}

#[inline(always)]
fn in_place<'py>(name: &str, this: &This<'py>, other: &Object<'py>) -> Answer<'py> {
    if this.get().is_scalar.get() {
        return operator(name, this, other, false);
    }
    match now::in_place(Binary::named(name).expect("it is an operator"), this, other)? {
        Some(()) => Ok(this.clone().into_any()),
        None => this.call_method1(intern!(this.py(), "_in_place"), (name, other)),
    }
}

fn unary<'py>(name: &str, this: &This<'py>) -> Answer<'py> {
    match now::unary_now(name, this)? {
        Some(result) => result.into_object(this.py()),
        None => this.call_method1(intern!(this.py(), "_unary"), (name,)),
    }
}

fn sizes(extents: Vec<Extent>) -> Vec<Size> {
    extents.into_iter().map(Size::from).collect()
}

fn extents(sizes: &[Size]) -> Vec<Extent> {
    sizes.iter().cloned().map(Extent).collect()
}

/// The name of the method that takes a step, and its arguments.
fn described<'py>(py: Python<'py>, step: &ViewStep, source: &Value) -> Answer<'py> {
    let window = match step {
        ViewStep::Reshape(shape) => return ("_reshaped", (extents(shape),)).into_bound_py_any(py),
        ViewStep::Broadcast(shape) => return ("_broadcast", (extents(shape),)).into_bound_py_any(py),
        ViewStep::Part { is_imaginary } => {
            let shape = extents(&source.0.sizes().map_err(exception)?);
            return ("_part", (*is_imaginary, shape)).into_bound_py_any(py);
        }
        ViewStep::Sliding { axis, .. } => {
            let shape = step.read(&source.0).and_then(|windows| windows.sizes()).map_err(exception)?;
            return ("_sliding", (*axis, extents(&shape))).into_bound_py_any(py);
        }
        ViewStep::Window(window) => window.clone(),
        ViewStep::Strided(layout) => Window::of(layout, &source.0.shape().map_err(exception)?),
    };
    let picks = window.picks.into_iter().map(|Pick { start, step, axis }| {
        let start = match start {
            Start::End => py.None(),
            Start::At(start) => Extent(start).into_py_any(py)?,
            Start::Computed(start) => Value(start).into_py_any(py)?,
        };
        Ok((start, step, axis))
    });
    ("_window", (picks.collect::<PyResult<Vec<_>>>()?, extents(&window.shape))).into_bound_py_any(py)
}

/// PyO3 takes one block of methods, so the operators are put into it from outside.
macro_rules! with_operators {
    ([$($name:literal $plain:ident $reflected:ident $in_place:ident,)+] impl Array { $($methods:tt)+ }) => {
        #[pymethods]
        impl Array {
            $(
                fn $plain<'py>(slf: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> Answer<'py> {
                    operator($name, slf, other, false)
                }

                fn $reflected<'py>(slf: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> Answer<'py> {
                    operator($name, slf, other, true)
                }

                // PyO3's own slot for this always gives `self` back, which a scalar must not.
                fn $in_place<'py>(slf: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> Answer<'py> {
                    in_place($name, slf, other)
                }
            )+
            $($methods)+
        }
    };
}

with_operators! {
    [
        "add" __add__ __radd__ _iadd,
        "subtract" __sub__ __rsub__ _isub,
        "multiply" __mul__ __rmul__ _imul,
        "divide" __truediv__ __rtruediv__ _itruediv,
        "floor_divide" __floordiv__ __rfloordiv__ _ifloordiv,
        "remainder" __mod__ __rmod__ _imod,
        "matmul" __matmul__ __rmatmul__ _imatmul,
        "bitwise_and" __and__ __rand__ _iand,
        "bitwise_or" __or__ __ror__ _ior,
        "bitwise_xor" __xor__ __rxor__ _ixor,
        "bitwise_left_shift" __lshift__ __rlshift__ _ilshift,
        "bitwise_right_shift" __rshift__ __rrshift__ _irshift,
    ]
    impl Array {
        fn __pow__<'py>(slf: &Bound<'py, Self>, other: &Bound<'py, PyAny>, modulus: &Bound<'py, PyAny>) -> Answer<'py> {
            if modulus.is_none() { operator("pow", slf, other, false) } else { slf.py().NotImplemented().into_bound_py_any(slf.py()) }
        }

        fn __rpow__<'py>(slf: &Bound<'py, Self>, other: &Bound<'py, PyAny>, modulus: &Bound<'py, PyAny>) -> Answer<'py> {
            if modulus.is_none() { operator("pow", slf, other, true) } else { slf.py().NotImplemented().into_bound_py_any(slf.py()) }
        }

        fn _ipow<'py>(slf: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> Answer<'py> {
            in_place("pow", slf, other)
        }

        fn __richcmp__<'py>(slf: &Bound<'py, Self>, other: &Bound<'py, PyAny>, op: CompareOp) -> Answer<'py> {
            match op {
                CompareOp::Lt => operator("less", slf, other, false),
                CompareOp::Le => operator("less_equal", slf, other, false),
                CompareOp::Gt => operator("greater", slf, other, false),
                CompareOp::Ge => operator("greater_equal", slf, other, false),
                CompareOp::Eq => operator("equal", slf, other, false),
                CompareOp::Ne => operator("not_equal", slf, other, false),
            }
        }

        fn __neg__<'py>(slf: &Bound<'py, Self>) -> Answer<'py> {
            unary("negative", slf)
        }

        fn __abs__<'py>(slf: &Bound<'py, Self>) -> Answer<'py> {
            unary("abs", slf)
        }

        fn __invert__<'py>(slf: &Bound<'py, Self>) -> Answer<'py> {
            unary("bitwise_invert", slf)
        }

        fn __getitem__<'py>(slf: &Bound<'py, Self>, key: &Bound<'py, PyAny>) -> Answer<'py> {
            if let Some(element) = scalars::get(slf, key) {
                return element;
            }
            match index::get(slf, key)? {
                Some(result) => result.into_bound_py_any(slf.py()),
                None => slf.call_method1(intern!(slf.py(), "_get"), (key,)),
            }
        }

        fn __setitem__(slf: &Bound<Self>, key: &Bound<PyAny>, value: &Bound<PyAny>) -> PyResult<()> {
            if scalars::set(slf.get(), key, value).is_none() && !index::set(slf, key, value)? {
                slf.call_method1(intern!(slf.py(), "_set"), (key, value))?;
            }
            Ok(())
        }

        fn __delitem__(&self, _key: &Bound<PyAny>) -> PyResult<()> {
            Err(PyTypeError::new_err("an array's elements cannot be deleted"))
        }

        fn __bool__(slf: &Bound<Self>) -> PyResult<bool> {
            if let Some(((DType::Bool, [flag, ..]), _)) = scalars::own_word(slf.get()) {
                return Ok(flag != 0);
            }
            if let Some((number, _)) = scalars::own_integer(slf.get()) {
                return Ok(number != 0);
            }
            match slf.get().number() {
                Some(number) => Ok(number.cast(DType::Bool).is_true()),
                None => slf.call_method0(intern!(slf.py(), "_truth"))?.is_truthy(),
            }
        }

        fn __float__(slf: &Bound<Self>) -> PyResult<f64> {
            if slf.get().dtype.is_complex() {
                return Err(complex_refused(DType::F64));
            }
            match slf.get().number() {
                Some(number) => Ok(number.cast(DType::F64).to_float()),
                None => slf.call_method0(intern!(slf.py(), "_number"))?.extract(),
            }
        }

        fn __index__<'py>(slf: &Bound<'py, Self>) -> Answer<'py> {
            match slf.get().number().filter(|element| element.dtype().is_integer()) {
                Some(element) => number(slf.py(), element),
                None => slf.call_method0(intern!(slf.py(), "_index")),
            }
        }

        fn __int__<'py>(slf: &Bound<'py, Self>) -> Answer<'py> {
            match slf.get().number().filter(|element| element.dtype().is_integer()) {
                Some(element) => number(slf.py(), element),
                None => slf.call_method0(intern!(slf.py(), "__trunc__")),
            }
        }

        /// The element of an array of rank 0 that is in the host's memory.
        fn _number_now<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
            self.number().map(|element| number(py, element)).transpose()
        }

        /// A subclass is made from a value, a device and a scope.
        #[new]
        #[classmethod]
        #[pyo3(signature = (*arguments, **_options))]
        fn new(class: &Bound<PyType>, arguments: &Bound<PyTuple>, _options: Option<&Bound<pyo3::types::PyDict>>) -> PyResult<Array> {
            match arguments.extract::<(Py<Value>, Object, Option<Py<PyAny>>)>() {
                Ok((value, device, scope)) if !class.is(class.py().get_type::<Array>()) => Array::holding(value, &device, scope, false),
                _ => Err(PyTypeError::new_err("make an array with `asarray`, `zeros` or another function")),
            }
        }

        /// A base, which is a scalar if its rank is 0.
        #[staticmethod]
        fn _holding(value: Py<Value>, device: &Bound<PyAny>, scope: Option<Py<PyAny>>, is_due: bool) -> PyResult<Array> {
            Array::holding(value, device, scope, is_due)
        }

        #[getter]
        fn dtype(&self) -> NumpyType {
            NumpyType(self.dtype)
        }

        #[getter]
        fn ndim(&self) -> usize {
            self.layout.axes.len()
        }

        #[getter]
        fn shape<'py>(slf: &Bound<'py, Self>) -> Answer<'py> {
            if !slf.get().has_shape {
                return slf.call_method0(intern!(slf.py(), "_traced_shape"));
            }
            PyTuple::new(slf.py(), slf.get().layout.axes.iter().map(|axis| axis.extent)).map(Bound::into_any)
        }

        #[setter(shape)]
        fn refuse_shape(&self, _shape: &Bound<PyAny>) -> PyResult<()> {
            Err(PyAttributeError::new_err("an array's shape cannot change; write `x = x.reshape(shape)`"))
        }

        #[getter(T)]
        fn transposed<'py>(slf: &Bound<'py, Self>) -> Answer<'py> {
            let array = slf.get();
            if !array.has_shape || array.is_scalar.get() {
                return slf.call_method0(intern!(slf.py(), "transpose"));
            }
            Array::strided(slf, array.layout.transposed(), Layout::transposed).into_bound_py_any(slf.py())
        }

        /// `None` if it is a formula.
        #[getter]
        fn _elements(&self) -> Option<usize> {
            self.has_shape.then(|| self.layout.count())
        }

        #[getter]
        fn _value(&self, py: Python) -> PyResult<Py<Value>> {
            self.value(py)
        }

        #[getter]
        fn _stored(&self, py: Python) -> PyResult<Option<Py<Value>>> {
            self.stored_value(py)
        }

        #[getter]
        fn _device(&self, py: Python) -> PyResult<Py<PyAny>> {
            let device = self.content().home.device(py);
            if self.is_pinned.get() { device.getattr(py, intern!(py, "pinned")) } else { Ok(device) }
        }

        #[getter]
        fn _base<'py>(slf: &Bound<'py, Self>) -> Bound<'py, Self> {
            Array::base_object(slf).clone()
        }

        #[getter]
        fn _is_lazy(&self) -> bool {
            self.content().is_lazy()
        }

        /// Whether it is small work on the CPU throughout, done or not.
        #[getter]
        fn _is_small(&self) -> bool {
            let content = self.content();
            let is_near = matches!(content.home, Home::Cpu { .. }) && (content.is_due || !content.is_lazy());
            is_near && self.has_layout && self.layout.count() <= SMALL
        }

        #[getter]
        fn _is_on_host(&self) -> bool {
            self.has_layout && self.content().memory().is_some()
        }

        #[getter]
        fn _is_packed(&self) -> bool {
            self.layout.is_packed()
        }

        /// The offset and the strides, in elements.
        #[getter]
        fn _layout(&self) -> (isize, Vec<isize>) {
            (self.layout.offset, self.layout.axes.iter().map(|axis| axis.stride).collect())
        }

        #[getter]
        fn _is_writable(&self) -> bool {
            self.is_writable
        }

        #[getter]
        fn _is_scalar(&self) -> bool {
            self.is_scalar.get()
        }

        #[getter]
        fn _scope(&self, py: Python) -> Option<Py<PyAny>> {
            self.content().scope.as_ref().map(|scope| scope.clone_ref(py))
        }

        #[setter(_scope)]
        fn set_scope(&self, scope: Option<Py<PyAny>>) {
            self.content().scope = scope;
        }

        /// Makes a new array of rank 0 a scalar, or not.
        fn _as_scalar<'py>(slf: &Bound<'py, Self>, is_scalar: bool) -> Bound<'py, Self> {
            slf.get().is_scalar.set(is_scalar && slf.get().layout.axes.is_empty());
            slf.clone()
        }

        /// Keeps a new array or view from roaming.
        fn _pin<'py>(slf: &Bound<'py, Self>) -> Bound<'py, Self> {
            slf.get().is_pinned.set(true);
            slf.clone()
        }

        /// Gives the earlier answer.
        fn _keep_busy(&self, is_busy: bool) -> bool {
            std::mem::replace(&mut self.content().is_busy, is_busy)
        }

        fn _reclaim(&self, py: Python) -> PyResult<()> {
            self.reclaim(py)
        }

        #[getter]
        fn _is_lent(&self) -> bool {
            self.is_lent()
        }

        /// Notes a large assignment to all of this array, and tells whether those to its base keep changing in size.
        fn _note_large_write(&self) -> bool {
            self.content().writes.note_large(self.layout.count())
        }

        /// Makes the base hold what another of its type and shape does.
        fn _hold(&self, py: Python, other: &Array) -> PyResult<()> {
            let (base, value) = (self.base(), other.stored_value(py)?.map_or_else(|| other.value(py), Ok)?);
            let keeps_shape = other.has_shape && base.layout.shape() == other.layout.shape();
            if base.dtype != other.dtype || (base.has_shape && !keeps_shape) {
                return Err(PyTypeError::new_err("an array cannot change its type or its shape"));
            }
            let home = Home::of(other._device(py)?.bind(py));
            let is_due = other.content().is_due;
            let mut content = self.content();
            (content.home, content.is_due, content.memory, content.value) = (home, is_due, None, Some(value));
            Ok(())
        }

        /// Assigns to all of it, if both are in the host's memory, whatever their size. The caller keeps it busy.
        fn _write_now(slf: &Bound<Self>, values: &Bound<PyAny>) -> PyResult<bool> {
            match Operand::of_size(values, usize::MAX).filter(|_| slf.get().is_writable) {
                Some(values) => index::write(slf, &slf.get().layout, values, true),
                None => Ok(false),
            }
        }

        /// Copies the elements out, if they are in the host's memory.
        fn _read_now(&self, bytes: PyBuffer<u8>) -> PyResult<bool> {
            // SAFETY: no Python runs from here on.
            let Some(elements) = (unsafe { self.elements() }) else { return Ok(false) };
            let mut spare = None;
            let source = elements.pack(self.dtype, &mut spare).map_err(exception)?.bytes().expect("it is packed");
            if bytes.readonly() || bytes.len_bytes() != source.len() {
                return Err(PyBufferError::new_err("the bytes cannot take the elements"));
            }
            // SAFETY: the buffer keeps the writable memory alive, and the caller has just allocated it.
            unsafe { &mut *packed_bytes(&bytes)? }.copy_from_slice(source);
            Ok(true)
        }

        /// The value that the base has once these are assigned to all of this array.
        fn _written(&self, py: Python, values: &Value, is_traced: bool) -> PyResult<Value> {
            let base = self.base_value(py)?;
            let wanders = std::cell::Cell::new(self.content().writes.wanders);
            let written = tried(|| {
                steps::write(&self.steps(), &base.get().0, &values.0, (!is_traced).then_some(&wanders)).map_err(exception)
            });
            self.content().writes.wanders = wanders.get();
            written
        }

        fn _window(slf: &Bound<Self>, picks: Vec<GivenPick<'_>>, shape: Vec<Extent>) -> PyResult<Array> {
            let picks = picks.into_iter().map(|(start, step, axis)| {
                let start = match start {
                    None => Start::End,
                    Some(start) => match start.cast::<Value>() {
                        Ok(value) => Start::Computed(value.get().0.clone()),
                        Err(_) => Start::At(start.extract::<Extent>()?.0),
                    },
                };
                Ok(Pick { start, step, axis })
            });
            Array::window(slf, Window { picks: picks.collect::<PyResult<_>>()?, shape: sizes(shape) })
        }

        fn _reshaped(slf: &Bound<Self>, shape: Vec<Extent>) -> Option<Array> {
            Array::reshaped(slf, sizes(shape))
        }

        /// `None` unless the shape is plain integers and the result is a view.
        fn _reshaped_now(slf: &Bound<Self>, shape: &Bound<PyAny>) -> Option<Array> {
            Array::reshaped_to_numbers(slf, &plain_integers(shape).filter(|_| !is_deferring())?)
        }

        fn _broadcast(slf: &Bound<Self>, shape: Vec<Extent>) -> PyResult<Array> {
            Array::broadcast(slf, sizes(shape))
        }

        fn _sliding(slf: &Bound<Self>, axis: usize, shape: Vec<Extent>) -> PyResult<Array> {
            Array::sliding(slf, axis, &sizes(shape))
        }

        fn _part(slf: &Bound<Self>, is_imaginary: bool, shape: Vec<Extent>) -> Array {
            Array::part(slf, is_imaginary, &sizes(shape))
        }

        fn _imitating(slf: &Bound<Self>, example: &Array) -> Array {
            Array::imitating(slf, example)
        }

        /// How a view with elements is made of its base, as names of methods and their arguments.
        fn _steps<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
            let mut source = self.base_value(py)?.get().clone();
            let describe = |step: &ViewStep| {
                let description = described(py, step, &source)?;
                source = tried(|| step.read(&source.0).map_err(exception))?;
                Ok(description)
            };
            self.steps().iter().map(describe).collect()
        }

        fn _may_overlap(&self, other: &Array) -> bool {
            std::ptr::eq(self.base(), other.base()) && (!(self.has_layout && other.has_layout) || self.may_overlap_at(&self.layout, other))
        }

        /// Whether they are the very same elements of one base.
        fn _coincides(&self, other: &Array) -> bool {
            let is_view = |array: &Array| matches!(array.role, Role::View { .. });
            let is_whole = |array: &Array| array.has_layout || !is_view(array);
            let is_alike = self.dtype == other.dtype && self.layout == other.layout;
            std::ptr::eq(self.base(), other.base()) && is_whole(self) && is_whole(other) && is_alike
        }

        /// All that a trace takes for granted of an array but its device, as a key that is quick to hash.
        #[getter]
        fn _signature<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
            let is_packed = self.layout.is_packed();
            let mut bytes = smallvec::SmallVec::<[u8; 96]>::new();
            bytes.extend([self.dtype as u8, is_packed.into(), self.is_scalar.get().into(), self.is_writable.into()]);
            for axis in &self.layout.axes {
                bytes.extend_from_slice(&axis.extent.to_ne_bytes());
                bytes.extend_from_slice(&if is_packed { 0 } else { axis.stride }.to_ne_bytes());
            }
            PyBytes::new(py, &bytes)
        }
    }
}
