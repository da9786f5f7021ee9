//! Shortcuts for single elements, on which a loop in Python spends most of its time.

use std::cell::{Cell, RefCell};

use fusewire::ir::Op;
use fusewire::{DType, Scalar};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyInt, PyTuple};

use super::content::{Content, Home, is_deferring};
use super::{Array, Role};
use crate::host::{Memory, Packed, load};
use crate::layout::Layout;
use crate::once::{intern, kept};

const RECYCLED: usize = 16;

/// Scalars of one type that are used again once nothing else holds them, as CPython does with the tuples of `zip`.
struct Ring {
    scalars: RefCell<[Py<Array>; RECYCLED]>,
    next: Cell<usize>,
    weak_references_at: isize,
}

// SAFETY: the cells are reached only under the GIL.
unsafe impl Sync for Ring {}

impl Ring {
    fn new(py: Python, dtype: DType) -> PyResult<Ring> {
        let scalar = |_| Py::new(py, Array::on_host(Packed::scalar(Scalar::zero(dtype)), false));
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
fn float(py: Python<'_>, number: f64, roams: bool) -> PyResult<Bound<'_, PyAny>> {
    recycled(py, (DType::F64, number.to_ne_bytes()), roams)
}

#[inline(always)]
fn flag(py: Python<'_>, holds: bool, roams: bool) -> PyResult<Bound<'_, PyAny>> {
    recycled(py, (DType::Bool, [holds.into(), 0, 0, 0, 0, 0, 0, 0]), roams)
}

/// An element's type, which is a plain one, and memory that starts with it.
type Word = (DType, [u8; 8]);

/// The number wraps into the type.
#[inline(always)]
fn integer_word(dtype: DType, number: i64) -> Word {
    let is_big_endian = cfg!(target_endian = "big");
    (dtype, if is_big_endian { number << (64 - dtype.bits()) } else { number }.to_ne_bytes())
}

#[inline(always)]
fn integer_of((dtype, [a, b, c, d, e, f, g, h]): Word) -> Option<i64> {
    Some(match dtype {
        DType::I64 => i64::from_ne_bytes([a, b, c, d, e, f, g, h]),
        DType::I32 => i32::from_ne_bytes([a, b, c, d]).into(),
        DType::U32 => u32::from_ne_bytes([a, b, c, d]).into(),
        DType::I16 => i16::from_ne_bytes([a, b]).into(),
        DType::U16 => u16::from_ne_bytes([a, b]).into(),
        DType::I8 => (a as i8).into(),
        DType::U8 => a.into(),
        _ => return None,
    })
}

/// # Safety
/// Both places must hold an element of the type, which is a plain one, and lie apart.
#[inline(always)]
unsafe fn copy_element(from: *const u8, to: *mut u8, dtype: DType) {
    // SAFETY: the caller's promise. Each length is a constant, so that this is no call.
    unsafe {
        match dtype.bytes() {
            8 => from.copy_to_nonoverlapping(to, 8),
            4 => from.copy_to_nonoverlapping(to, 4),
            2 => from.copy_to_nonoverlapping(to, 2),
            _ => from.copy_to_nonoverlapping(to, 1),
        }
    }
}

#[inline(always)]
pub fn recycled(py: Python<'_>, (dtype, bytes): Word, roams: bool) -> PyResult<Bound<'_, PyAny>> {
    static RINGS: [PyOnceLock<Ring>; DType::ALL.len()] = [const { PyOnceLock::new() }; DType::ALL.len()];
    let ring = kept(&RINGS[dtype as usize], py, || Ring::new(py, dtype))?;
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
        word.set([u64::from_ne_bytes(bytes), 0]);
        *own = roams;
        scalar.get().is_scalar.set(true);
        return Ok(scalar.bind(py).clone().into_any());
    }
    let memory = Memory::Word(Cell::new([u64::from_ne_bytes(bytes), 0]));
    let scalar = Bound::new(py, Array::on_host(Packed { memory, dtype, layout: Layout::default() }, roams))?;
    let old = std::mem::replace(&mut ring.scalars.borrow_mut()[place], scalar.clone().unbind());
    drop(old);
    Ok(scalar.into_any())
}

/// An array of rank 0 that holds its own element, and whether it roams.
#[inline(always)]
pub fn own_word(array: &Array) -> Option<(Word, bool)> {
    let Role::Base(content) = &array.role else { return None };
    match &*content.borrow() {
        Content { memory: Some(Memory::Word(word)), home: Home::Cpu { roams }, .. }
            if array.dtype.is_plain() && array.layout.axes.is_empty() =>
        {
            Some(((array.dtype, word.get()[0].to_ne_bytes()), *roams && !array.is_pinned.get()))
        }
        _ => None,
    }
}

#[inline(always)]
fn own_float(array: &Array) -> Option<(f64, bool)> {
    let ((DType::F64, bytes), roams) = own_word(array)? else { return None };
    Some((f64::from_ne_bytes(bytes), roams))
}

#[inline(always)]
pub fn own_integer(array: &Array) -> Option<(i64, bool)> {
    own_word(array).and_then(|(word, roams)| Some((integer_of(word)?, roams)))
}

/// As [`own_integer`] in this type, or Python's integer if it fits.
#[inline(always)]
fn any_integer(given: &Bound<PyAny>, dtype: DType) -> Option<(i64, bool)> {
    if given.is_exact_instance_of::<PyInt>() {
        let number = given.extract::<i64>().ok()?;
        return (integer_of(integer_word(dtype, number)) == Some(number)).then_some((number, true));
    }
    own_integer(Some(given.cast_exact::<Array>().ok()?.get()).filter(|array| array.dtype == dtype)?)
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
    let (py, dtype) = (this.py(), this.get().dtype);
    if dtype == DType::F64 {
        let ((a, roams), (b, other_roams)) = (own_float(this.get())?, any_float(other)?);
        let ((a, b), roams) = (if is_reflected { (b, a) } else { (a, b) }, roams && other_roams);
        let result = match op {
            _ if is_deferring() => return None,
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Mul => a * b,
            Op::Div => a / b,
            _ => return compared(op, a, b).map(|holds| flag(py, holds, roams)),
        };
        return Some(float(py, result, roams));
    }
    let ((a, roams), (b, other_roams)) = (own_integer(this.get())?, any_integer(other, dtype)?);
    let ((a, b), roams) = (if is_reflected { (b, a) } else { (a, b) }, roams && other_roams);
    let result = match op {
        _ if is_deferring() => return None,
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Shl if (0..dtype.bits().into()).contains(&b) => a << b,
        Op::Shr if (0..dtype.bits().into()).contains(&b) => a >> b,
        Op::FloorDiv if b > 0 => a.div_euclid(b),
        Op::FloorMod if b > 0 => a.rem_euclid(b),
        _ => return compared(op, a, b).map(|holds| flag(py, holds, roams)),
    };
    Some(recycled(py, integer_word(dtype, result), roams))
}

#[inline(always)]
fn compared<T: PartialOrd>(op: Op, a: T, b: T) -> Option<bool> {
    match op {
        Op::Lt => Some(a < b),
        Op::Le => Some(a <= b),
        Op::Eq => Some(a == b),
        Op::Ne => Some(a != b),
        _ => None,
    }
}

/// Where the element is that an index of integers names.
#[inline(always)]
fn place(array: &Array, key: &Bound<PyAny>) -> Option<isize> {
    let index = |given: &Bound<PyAny>| match given.cast_exact::<Array>() {
        Ok(scalar) => {
            own_integer(scalar.get()).filter(|_| scalar.get().is_scalar.get()).map(|(index, _)| index)
        }
        Err(_) => given.is_exact_instance_of::<PyInt>().then(|| given.extract::<i64>().ok()).flatten(),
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
    let (dtype, at) = (array.dtype, start.wrapping_offset(place * array.dtype.bytes() as isize));
    if dtype.is_plain() {
        let mut bytes = [0; 8];
        // SAFETY: the place is within the array's layout.
        unsafe { copy_element(at, bytes.as_mut_ptr(), dtype) };
        return Some(recycled(py, (dtype, bytes), roams));
    }
    // SAFETY: as above.
    let element = unsafe { load(at, dtype) };
    Some(Bound::new(py, Array::on_host(Packed::scalar(element), roams)).map(Bound::into_any))
}

/// Assigns to an element of `f64` or of an integer type, if no graph shares the array's memory.
#[inline(always)]
pub fn set(array: &Array, key: &Bound<PyAny>, value: &Bound<PyAny>) -> Option<()> {
    (array.is_writable && !array.is_scalar.get()).then_some(())?;
    let ((_, bytes), value_roams) = match array.dtype {
        DType::F64 => any_float(value).map(|(number, roams)| ((DType::F64, number.to_ne_bytes()), roams))?,
        dtype if dtype.is_integer() => any_integer(value, array.dtype)
            .map(|(number, roams)| (integer_word(array.dtype, number), roams))?,
        _ => return None,
    };
    let place = place(array, key)?;
    match &mut *array.content() {
        Content { memory: Some(memory), value: None, home: Home::Cpu { roams }, is_busy: false, .. } => {
            memory.claim().then_some(())?;
            *roams &= value_roams;
            // SAFETY: the place is within the array's layout, and the memory is writable.
            unsafe {
                copy_element(
                    bytes.as_ptr(),
                    memory.start().offset(place * array.dtype.bytes() as isize),
                    array.dtype,
                )
            };
            Some(())
        }
        _ => None,
    }
}
