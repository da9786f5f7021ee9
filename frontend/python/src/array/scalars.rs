//! Shortcuts for single elements, on which a loop in Python spends most of its time.

use std::cell::{Cell, RefCell};

use fusewire::DType;
use fusewire::ir::Op;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyInt, PyTuple};

use super::content::{Content, Home, is_deferring};
use super::{Array, Role};
use crate::host::{Memory, Packed, load};
use crate::once::{intern, kept};

const RECYCLED: usize = 16;

/// Scalars of `f64` that are used again once nothing else holds them, as CPython does with the tuples of `zip`.
struct Ring {
    scalars: RefCell<[Py<Array>; RECYCLED]>,
    next: Cell<usize>,
    weak_references_at: isize,
}

// SAFETY: the cells are reached only under the GIL.
unsafe impl Sync for Ring {}

impl Ring {
    fn new(py: Python) -> PyResult<Ring> {
        let scalar = |_| Py::new(py, Array::on_host(Packed::scalar(0f64.into()), false));
        let scalars: Vec<_> = (0..RECYCLED).map(scalar).collect::<PyResult<_>>()?;
        Ok(Ring {
            scalars: RefCell::new(scalars.try_into().unwrap_or_else(|_| unreachable!("there are that many"))),
            next: Cell::new(0),
            weak_references_at: py
                .get_type::<Array>()
                .getattr(intern!(py, "__weakrefoffset__"))?
                .extract()?,
        })
    }

    #[inline(always)]
    fn is_unseen(&self, scalar: &Py<Array>) -> bool {
        let object = scalar.as_ptr();
        // SAFETY: the object is alive, and its class says where it keeps its list of weak references.
        unsafe {
            ffi::Py_REFCNT(object) == 1
                && self.weak_references_at > 0
                && (*object.byte_offset(self.weak_references_at).cast::<*mut ffi::PyObject>()).is_null()
        }
    }
}

#[inline(always)]
pub fn float(py: Python<'_>, number: f64, roams: bool) -> PyResult<Bound<'_, PyAny>> {
    static RING: PyOnceLock<Ring> = PyOnceLock::new();
    let ring = kept(&RING, py, || Ring::new(py))?;
    let place = ring.next.replace((ring.next.get() + 1) % RECYCLED) % RECYCLED;
    if let scalar = &ring.scalars.borrow()[place]
        && ring.is_unseen(scalar)
        && let Content {
            memory: Some(Memory::Word(word)),
            value: None,
            home: Home::Cpu { roams: own },
            scope: None,
            ..
        } = &mut *scalar.get().content()
    {
        word.set([number.to_bits(), 0]);
        *own = roams;
        scalar.get().is_scalar.set(true);
        return Ok(scalar.bind(py).clone().into_any());
    }
    let scalar = Bound::new(py, Array::on_host(Packed::scalar(number.into()), roams))?;
    let old = std::mem::replace(&mut ring.scalars.borrow_mut()[place], scalar.clone().unbind());
    drop(old);
    Ok(scalar.into_any())
}

/// A scalar of `f64` that is in the host's memory, and whether it roams.
#[inline(always)]
pub fn own_float(array: &Array) -> Option<(f64, bool)> {
    let Role::Base(content) = &array.role else { return None };
    match &*content.borrow() {
        Content { memory: Some(Memory::Word(word)), home: Home::Cpu { roams }, .. }
            if array.dtype == DType::F64 && array.layout.axes.is_empty() =>
        {
            Some((f64::from_bits(word.get()[0]), *roams && !array.is_pinned.get()))
        }
        _ => None,
    }
}

/// As [`own_float`], or Python's number.
#[inline(always)]
fn any_float(given: &Bound<PyAny>) -> Option<(f64, bool)> {
    if let Ok(float) = given.cast_exact::<PyFloat>() {
        Some((float.value(), true))
    } else if given.is_exact_instance_of::<PyInt>() {
        Some((given.extract::<i64>().ok()? as f64, true))
    } else {
        own_float(given.cast_exact::<Array>().ok()?.get())
    }
}

/// `this op other`, or with `is_reflected` the other way round.
#[inline(always)]
pub fn arithmetic<'py>(
    op: Op,
    this: &Bound<'py, Array>,
    other: &Bound<PyAny>,
    is_reflected: bool,
) -> Option<PyResult<Bound<'py, PyAny>>> {
    let ((a, roams), (b, other_roams)) = (own_float(this.get())?, any_float(other)?);
    let (a, b) = if is_reflected { (b, a) } else { (a, b) };
    let result = match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Lt | Op::Le if !is_deferring() => {
            let holds = if op == Op::Lt { a < b } else { a <= b };
            let flag = Array::on_host(Packed::scalar(holds.into()), roams && other_roams);
            return Some(Bound::new(this.py(), flag).map(Bound::into_any));
        }
        _ => return None,
    };
    (!is_deferring()).then(|| float(this.py(), result, roams && other_roams))
}

/// Where the element is that an index of plain integers names.
#[inline(always)]
fn place(array: &Array, key: &Bound<PyAny>) -> Option<isize> {
    let index = |given: &Bound<PyAny>| {
        given.is_exact_instance_of::<PyInt>().then(|| given.extract::<i64>().ok()).flatten()
    };
    let mut place = array.layout.offset;
    if let Ok(tuple) = key.cast_exact::<PyTuple>() {
        let items = tuple.iter_borrowed();
        (items.len() == array.layout.axes.len()).then_some(())?;
        for (given, axis) in items.zip(&array.layout.axes) {
            place += axis.place(index(&given)?.try_into().ok()?)?;
        }
    } else {
        let [axis] = array.layout.axes[..] else { return None };
        place += axis.place(index(key)?.try_into().ok()?)?;
    }
    (array.has_layout && !is_deferring()).then_some(place)
}

#[inline(always)]
pub fn get<'py>(this: &Bound<'py, Array>, key: &Bound<PyAny>) -> Option<PyResult<Bound<'py, PyAny>>> {
    let (py, array) = (this.py(), this.get());
    let place = place(array, key)?;
    let (start, roams) = match &*array.content() {
        Content { memory: Some(memory), home: Home::Cpu { roams }, .. } => {
            (memory.start(), *roams && !array.is_pinned.get())
        }
        _ => return None,
    };
    if array.dtype == DType::F64 {
        // SAFETY: the place is within the array's layout.
        return Some(float(py, unsafe { *start.cast::<f64>().offset(place) }, roams));
    }
    // SAFETY: as above.
    let element = unsafe { load(start.offset(place * array.dtype.bytes() as isize), array.dtype) };
    Some(Bound::new(py, Array::on_host(Packed::scalar(element), roams)).map(Bound::into_any))
}

/// Assigns to an element of `f64`, if no graph shares the array's memory.
#[inline(always)]
pub fn set(array: &Array, key: &Bound<PyAny>, value: &Bound<PyAny>) -> Option<()> {
    (array.dtype == DType::F64 && array.is_writable && !array.is_scalar.get()).then_some(())?;
    let (place, (number, value_roams)) = (place(array, key)?, any_float(value)?);
    match &mut *array.content() {
        Content { memory: Some(memory), value: None, home: Home::Cpu { roams }, is_busy: false, .. } => {
            memory.claim().then_some(())?;
            *roams &= value_roams;
            // SAFETY: the place is within the array's layout, and the memory is writable.
            unsafe { *memory.start().cast::<f64>().offset(place) = number };
            Some(())
        }
        _ => None,
    }
}
