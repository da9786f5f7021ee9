//! Basic indexing, index arrays, and assignment to the host's memory. What gives `None` or false here is left to Python.

use fusewire::DType;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList, PySlice, PyTuple};
use smallvec::SmallVec;

use super::Array;
use super::content::is_deferring;
use super::now::{gather_now, scatter_now, take_now};
use super::operand::{Form, Operand, fitted, is_numpys_integer};
use crate::convert::{drops_imaginary, exception};
use crate::host::{Elements, Memory, Packed, SMALL, loops};
use crate::layout::{Axis, Item, Layout};

type Items = SmallVec<[Item; 4]>;

#[inline]
fn item(given: &Bound<PyAny>) -> PyResult<Option<Item>> {
    if given.is_exact_instance_of::<PyInt>() {
        return Ok(given.extract().ok().map(Item::Index));
    }
    if given.is_exact_instance_of::<PySlice>() {
        let (mut start, mut stop, mut step) = (0, 0, 0);
        // SAFETY: it is a slice, and the three places are writable.
        let failed = unsafe { ffi::PySlice_Unpack(given.as_ptr(), &mut start, &mut stop, &mut step) } < 0;
        return if failed {
            Err(PyErr::fetch(given.py()))
        } else {
            Ok(Some(Item::Slice { start, stop, step }))
        };
    }
    if let Ok(this) = given.cast_exact::<Array>() {
        let array = this.get();
        let is_integer = array.is_scalar.get() && array.dtype.is_integer() && Array::prepare(this)?;
        let number = array.number().filter(|_| is_integer);
        return Ok(number.and_then(|number| number.to_int().try_into().ok()).map(Item::Index));
    }
    if is_numpys_integer(given) {
        return Ok(given.extract().ok().map(Item::Index));
    }
    Ok(given.is_none().then_some(Item::NewAxis).or(given.is(given.py().Ellipsis()).then_some(Item::Ellipsis)))
}

/// The layout that a basic index selects, and the index's items.
#[inline]
fn selected(array: &Array, key: &Bound<PyAny>, items: &mut Items) -> PyResult<Option<Layout>> {
    if is_deferring() || !array.has_shape {
        return Ok(None);
    }
    if let Ok(tuple) = key.cast_exact::<PyTuple>() {
        for given in tuple.iter_borrowed() {
            let Some(item) = item(&given)? else { return Ok(None) };
            items.push(item);
        }
    } else {
        let Some(item) = item(key)? else { return Ok(None) };
        items.push(item);
    }
    Ok(array.layout.indexed(items))
}

/// An index that is all integers and arrays of them, with at least one array, as an array for each axis.
fn index_arrays<'py>(key: &Bound<'py, PyAny>) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
    let Ok(tuple) = key.cast_exact::<PyTuple>() else { return Ok(rows(key)?.map(|rows| vec![rows])) };
    let (mut arrays, mut has_axes) = (Vec::with_capacity(tuple.len()), false);
    for given in tuple {
        arrays.push(if let Some(rows) = rows(&given)? {
            has_axes |= !rows.cast_exact::<Array>()?.get().layout.axes.is_empty();
            rows
        } else if let Some(Item::Index(index)) = item(&given)? {
            Array::on_host(Packed::scalar((index as i64).into()), true).into_object(key.py())?
        } else {
            return Ok(None);
        });
    }
    Ok(has_axes.then_some(arrays))
}

/// An index that is one array of integers, or a list of plain ones, as an array.
fn rows<'py>(key: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    if let Ok(array) = key.cast_exact::<Array>() {
        return Ok((!array.get().is_scalar.get() && array.get().dtype.is_integer()).then(|| key.clone()));
    }
    let Ok(list) = key.cast_exact::<PyList>() else { return Ok(None) };
    let numbers =
        list.iter().map(|item| Some(item.cast_exact::<PyInt>().ok()?.extract::<i64>().ok()?.to_ne_bytes()));
    let Some(numbers) = numbers.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let memory = Memory::copy_of(numbers.as_flattened()).map_err(exception)?;
    let rows = Packed { memory, dtype: DType::I64, layout: Layout::packed(&[numbers.len()]) };
    Array::on_host(rows, true).into_object(key.py()).map(Some)
}

/// An index that is a mask, or integers and arrays of them, as arrays.
fn picked<'py>(array: &Array, key: &Bound<'py, PyAny>) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
    if is_deferring() || array.roams().is_none() {
        return Ok(None);
    }
    let is_mask = key.cast_exact::<Array>().is_ok_and(|key| key.get().dtype == DType::Bool);
    if is_mask { Ok(Some(vec![key.clone()])) } else { index_arrays(key) }
}

/// `this[key]`, for an index of slices and one array of integers, as in `x[:, columns]`.
fn beside_slices(this: &Bound<Array>, key: &Bound<PyAny>) -> PyResult<Option<Array>> {
    let Some(tuple) = key.cast_exact::<PyTuple>().ok().filter(|_| !is_deferring()) else { return Ok(None) };
    let (mut items, mut found) = (Items::new(), None);
    for given in tuple {
        if given.is_exact_instance_of::<PySlice>() {
            items.extend(item(&given)?);
        } else if let (None, Some(indices)) = (&found, rows(&given)?) {
            found = Some((items.len(), indices));
            items.push(Item::Slice { start: 0, stop: isize::MAX, step: 1 });
        } else {
            return Ok(None);
        }
    }
    let layout = this.get().has_layout.then(|| this.get().layout.indexed(&items)).flatten();
    let Some(((axis, indices), layout)) = found.zip(layout) else { return Ok(None) };
    let view = Array::strided(this, layout, |own| own.indexed(&items).expect("the shape is the same"));
    take_now(Bound::new(this.py(), view)?.into_any(), indices, axis)
}

/// `this[key] = value`, for an index that [`picked`] takes.
fn scatter(this: &Bound<Array>, key: &Bound<PyAny>, value: &Bound<PyAny>) -> PyResult<bool> {
    let values = match Operand::of(value) {
        Some(Operand { form: Form::Array(values), .. }) if !values.get().is_scalar.get() => value.clone(),
        Some(Operand { form: Form::Untyped(number) | Form::Typed(number), roams }) => {
            let Some(number) = fitted(number, this.get().dtype) else { return Ok(false) };
            Array::on_host(Packed::scalar(number), roams != Some(false)).into_object(this.py())?
        }
        _ => return Ok(false),
    };
    let Some(indices) = picked(this.get(), key)? else { return Ok(false) };
    let arrays: Vec<_> = [this.clone().into_any(), values].into_iter().chain(indices).collect();
    // With nothing to compute first, no other thread can come between the test and the write.
    let is_ready =
        |x: &Bound<PyAny>| x.cast_exact::<Array>().is_ok_and(|x| x.get().content().memory().is_some());
    Ok(arrays.iter().all(is_ready) && is_free_to_write(this.get()) && scatter_now(arrays, false)?.is_some())
}

#[inline]
pub fn get(this: &Bound<Array>, key: &Bound<PyAny>) -> PyResult<Option<Array>> {
    let (array, mut items) = (this.get(), Items::new());
    let Some(layout) = selected(array, key, &mut items)?.filter(|_| !array.is_scalar.get()) else {
        let Some(indices) = picked(array, key)? else { return beside_slices(this, key) };
        return gather_now(std::iter::once(this.clone().into_any()).chain(indices).collect());
    };
    if !layout.axes.is_empty() || items.iter().any(|item| matches!(item, Item::Ellipsis)) {
        return Ok(Some(Array::strided(this, layout, |own| {
            own.indexed(&items).expect("the shape is the same")
        })));
    }
    Array::prepare(this)?;
    // SAFETY: the layout is within the array's, and the element is read at once.
    let element = unsafe { array.elements_at(&layout) }.map(Elements::first);
    Ok(element.zip(array.roams()).map(|(element, roams)| Array::on_host(Packed::scalar(element), roams)))
}

#[inline]
pub fn set(this: &Bound<Array>, key: &Bound<PyAny>, value: &Bound<PyAny>) -> PyResult<bool> {
    let Some(layout) = selected(this.get(), key, &mut Items::new())? else {
        return scatter(this, key, value);
    };
    match Operand::of(value).filter(|_| layout.count() <= SMALL && is_free_to_write(this.get())) {
        Some(value) => write(this, &layout, value, false),
        None => Ok(false),
    }
}

#[inline]
pub fn is_free_to_write(array: &Array) -> bool {
    array.is_writable && !array.is_scalar.get() && !array.content().is_busy
}

/// Whether values with these axes can be assigned to those, which lets them have more axes if those are of 1.
pub fn fits(values: &[Axis], target: &[Axis]) -> bool {
    let wanted = target.iter().rev().map(|axis| axis.extent).chain(std::iter::repeat(1));
    values.iter().rev().zip(wanted).all(|(axis, wanted)| axis.extent == 1 || axis.extent == wanted)
}

/// Assigns to a part of an array. The caller says whether it is the one that keeps the array busy.
#[inline]
pub fn write(this: &Bound<Array>, layout: &Layout, value: Operand, has_turn: bool) -> PyResult<bool> {
    let array = this.get();
    if drops_imaginary(value.dtype(), array.dtype) {
        return Ok(false);
    }
    let make_writable = || {
        Ok::<_, PyErr>(
            Array::prepare(this)?
                && (has_turn || (is_free_to_write(array) && !array.is_lent()))
                && array.make_writable(value.roams != Some(false))?,
        )
    };
    let source = match value.form {
        Form::Array(source) => source,
        Form::Untyped(number) | Form::Typed(number) => {
            // If it does not fit, Python raises for a scalar, and casts an array of rank 0.
            let number =
                if number.dtype() == array.dtype { Some(number) } else { fitted(number, array.dtype) };
            let Some(number) = number else { return Ok(false) };
            let is_ready = make_writable()?;
            // SAFETY: the layout is within the array's, whose memory is writable, and no Python runs.
            return Ok(is_ready
                && unsafe { array.elements_at(layout).map(|target| loops::fill(target, number)) }.is_some());
        }
    };
    if source.get().is_scalar.get() && Array::prepare(source)? {
        return Operand::of(source)
            .filter(|own| !matches!(own.form, Form::Array(_)))
            .map_or(Ok(false), |own| write(this, layout, own, has_turn));
    }
    if !(fits(value.axes(), &layout.axes) && Array::prepare(source)? && make_writable()?) {
        return Ok(false);
    }
    let (source, mut spare) = (source.get(), None);
    // SAFETY: the layout is within the array's, and no Python runs from here on.
    let Some((target, mut values)) = (unsafe { array.elements_at(layout).zip(source.elements()) }) else {
        return Ok(false);
    };
    if std::ptr::eq(array.base(), source.base()) {
        // This is how `x[key] += 1` ends.
        if *layout == source.layout && array.dtype == source.dtype {
            return Ok(true);
        }
        if array.may_overlap_at(layout, source) {
            values = spare.insert(values.to_packed(array.dtype).map_err(exception)?).elements();
        }
    }
    // SAFETY: the target is writable, and values that may overlap it have been copied.
    unsafe { loops::copy(target, values) };
    Ok(true)
}
