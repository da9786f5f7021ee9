//! The standard's functions on small arrays on the CPU, computed at once.
//!
//! Each gives `None` for whatever it does not do, bad arguments included. Python then builds a graph, or raises.

use fusewire::ir::{Maths, Op};
use fusewire::{DType, DynArray, Scalar};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyInt;

use super::Array;
use super::content::{CPU, Home, is_deferring};
use super::index::{fits, is_free_to_write};
use super::operand::{Form, Operand, common, promote, roams};
use crate::convert::{NumpyType, exception, scalar};
use crate::evaluation::evaluate;
use crate::host::pick::{self, Places};
use crate::host::reduce::{self, Reduction, Split};
use crate::host::{Elements, Memory, Packed, SMALL, kernels, loops, product, walk};
use crate::layout::{Layout, MAX_RANK, Shape, count, widen};
use crate::value::packed_bytes;

type Outcome<T = Array> = PyResult<Option<T>>;

/// As `?` on an `Option`, in a function that gives an [`Outcome`].
macro_rules! or_leave {
    ($option:expr) => {
        match $option {
            Some(value) => value,
            None => return Ok(None),
        }
    };
}

/// As in Python's `pow`: up to this, multiplying is within the error that it is allowed.
const MAX_MULTIPLIED_POWER: i32 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Binary {
    Plain(Op),
    /// With the operands exchanged.
    Mirrored(Op),
    Logical(Op),
    Power,
    Product,
}

impl Binary {
    #[inline(always)]
    pub fn named(name: &str) -> Option<Binary> {
        Some(Binary::Plain(match name {
            "add" => Op::Add,
            "subtract" => Op::Sub,
            "multiply" => Op::Mul,
            "divide" => Op::Div,
            "floor_divide" => Op::FloorDiv,
            "remainder" => Op::FloorMod,
            "minimum" => Op::Min,
            "maximum" => Op::Max,
            "atan2" => Op::Maths(Maths::Atan2),
            "bitwise_and" => Op::And,
            "bitwise_or" => Op::Or,
            "bitwise_xor" => Op::Xor,
            "bitwise_left_shift" => Op::Shl,
            "bitwise_right_shift" => Op::Shr,
            "equal" => Op::Eq,
            "not_equal" => Op::Ne,
            "less" => Op::Lt,
            "less_equal" => Op::Le,
            "greater" => return Some(Binary::Mirrored(Op::Lt)),
            "greater_equal" => return Some(Binary::Mirrored(Op::Le)),
            "logical_and" => return Some(Binary::Logical(Op::And)),
            "logical_or" => return Some(Binary::Logical(Op::Or)),
            "logical_xor" => return Some(Binary::Logical(Op::Xor)),
            "pow" => return Some(Binary::Power),
            "matmul" => return Some(Binary::Product),
            _ => return None,
        }))
    }
}

fn as_float(dtype: DType) -> DType {
    promote(dtype, DType::F32)
}

/// The operation that is done, and the type in which it is.
#[inline]
fn working(op: Op, a: &Operand, b: &Operand) -> Option<(Op, DType)> {
    let dtype = common(a, b);
    let is_comparison = loops::result_type(op, DType::F64) == DType::Bool;
    match op {
        Op::Add | Op::Sub | Op::Mul | Op::Div if dtype == DType::F64 => Some((op, dtype)),
        Op::Div => Some((op, if dtype.is_float() { dtype } else { DType::F64 })),
        Op::Maths(_) => Some((op, as_float(dtype))),
        // Integers compare exactly, even where only a float holds both types.
        _ if is_comparison => {
            (!dtype.is_float() || a.dtype().is_float() || b.dtype().is_float()).then_some((op, dtype))
        }
        Op::And | Op::Or | Op::Xor => (!dtype.is_float()).then_some((op, dtype)),
        Op::Shl | Op::Shr => dtype.is_integer().then_some((op, dtype)),
        _ if dtype != DType::Bool => Some((op, dtype)),
        Op::Add | Op::Max => Some((Op::Or, dtype)),
        Op::Mul | Op::Min => Some((Op::And, dtype)),
        _ => None,
    }
}

#[inline]
fn on_numbers(op: Op, a: Scalar, b: Scalar) -> Scalar {
    let (x, y) = (f64::from_bits(a.bits()), f64::from_bits(b.bits()));
    match (a.dtype(), op) {
        (DType::F64, Op::Add) => (x + y).into(),
        (DType::F64, Op::Sub) => (x - y).into(),
        (DType::F64, Op::Mul) => (x * y).into(),
        (DType::F64, Op::Div) => (x / y).into(),
        _ => op.evaluate(&[a, b]),
    }
}

/// The shape that the operands broadcast to, if it is small and they are then all in the host's memory.
#[inline]
fn prepare(operands: &[Operand]) -> Outcome<Shape> {
    let mut shape = Shape::new();
    for operand in operands {
        or_leave!(widen(&mut shape, operand.axes()));
    }
    or_leave!((count(shape.iter().copied()) <= SMALL).then_some(()));
    for operand in operands {
        or_leave!(operand.prepare()?.then_some(()));
    }
    Ok(Some(shape))
}

/// Applies an operation to one or two operands. Python may run once it has read them.
fn map(py: Python, op: Op, operands: &[Elements], shape: &[usize]) -> PyResult<Packed> {
    let (dtype, len) = (operands[0].dtype, count(shape.iter().copied()));
    if !kernels::is_needed(op, dtype, len) {
        return loops::map(op, operands, shape).map_err(exception);
    }
    let copies = operands.iter().map(|operand| operand.spread(dtype, shape)?.with_shape(&[len]).share());
    let copies = copies.collect::<fusewire::Result<Vec<DynArray>>>().map_err(exception)?;
    let target = &CPU.get().expect("an array is on the CPU").target.get().0;
    let result = evaluate(py, || kernels::run(target, op, copies))?;
    let memory = Memory::of(&result).expect("the CPU's results are on the host");
    Ok(Packed { memory, dtype: loops::result_type(op, dtype), layout: Layout::packed(shape) })
}

#[inline]
fn map_pair(py: Python, op: Op, dtype: DType, a: Operand, b: Operand) -> Outcome<Packed> {
    if let Some((a, b)) = a.number(dtype).zip(b.number(dtype)) {
        return Ok(Some(Packed::scalar(on_numbers(op, a, b))));
    }
    let (shape, mut spares) = (or_leave!(prepare(&[a, b])?), (None, None));
    // SAFETY: no Python runs until they have been read.
    let (a, b) = unsafe { (a.elements(dtype, &mut spares.0), b.elements(dtype, &mut spares.1)) };
    map(py, op, &[or_leave!(a.map_err(exception)?), or_leave!(b.map_err(exception)?)], &shape).map(Some)
}

/// Multiplies in the order that `powi` does.
fn multiplied_power(py: Python, base: Operand, exponent: i32, dtype: DType) -> Outcome<Packed> {
    if exponent == 2 {
        return map_pair(py, Op::Mul, dtype, base, base);
    }
    let (shape, mut spare) = (or_leave!(prepare(&[base])?), None);
    // SAFETY: no Python runs until they have been copied.
    let base = or_leave!(unsafe { base.elements(dtype, &mut spare) }.map_err(exception)?);
    let (base, one) = (base.to_packed(dtype).map_err(exception)?, Packed::scalar(Scalar::from_int(dtype, 1)));
    let apply = |op, a: &Packed, b: &Packed| map(py, op, &[a.elements(), b.elements()], &shape);
    if exponent < 1 {
        return apply(
            if exponent < 0 { Op::Div } else { Op::Mul },
            &one,
            if exponent < 0 { &base } else { &one },
        )
        .map(Some);
    }
    let mut power = None;
    for bit in (0..exponent.ilog2()).rev() {
        let root = power.as_ref().unwrap_or(&base);
        let square = apply(Op::Mul, root, root)?;
        power = Some(if exponent >> bit & 1 == 1 { apply(Op::Mul, &square, &base)? } else { square });
    }
    Ok(Some(power.unwrap_or(base)))
}

fn power(py: Python, base: Operand, exponent: Operand) -> Outcome<Packed> {
    let dtype = common(&base, &exponent);
    let lowest = if dtype.is_float() { -1 } else { 0 };
    let plain = exponent.roams.is_none().then(|| exponent.number(DType::F64)).flatten().map(Scalar::to_float);
    match plain.and_then(|plain| (lowest..=MAX_MULTIPLIED_POWER).find(|&whole| f64::from(whole) == plain)) {
        Some(whole) if dtype != DType::Bool => multiplied_power(py, base, whole, dtype),
        _ if dtype.is_float() => map_pair(py, Op::Maths(Maths::Pow), dtype, base, exponent),
        _ => Ok(None),
    }
}

fn multiply(a: Operand, b: Operand) -> Outcome<Packed> {
    let (dtype, mut spares) = (common(&a, &b), (None, None));
    let extents = |x: Operand| x.axes().iter().map(|axis| axis.extent).collect::<Shape>();
    let shape = or_leave!(product::shape(&extents(a), &extents(b), dtype));
    or_leave!((a.prepare()? && b.prepare()?).then_some(()));
    // SAFETY: no Python runs from here on.
    let (a, b) = unsafe { (a.elements(dtype, &mut spares.0), b.elements(dtype, &mut spares.1)) };
    let (a, b) = (or_leave!(a.map_err(exception)?), or_leave!(b.map_err(exception)?));
    product::multiply(a, b, &shape).map(Some).map_err(exception)
}

pub fn binary(how: Binary, x1: &Bound<PyAny>, x2: &Bound<PyAny>) -> Outcome {
    or_leave!((!is_deferring()).then_some(()));
    let (py, a, b) = (x1.py(), or_leave!(Operand::of(x1)), or_leave!(Operand::of(x2)));
    let roams = or_leave!(roams(&[a, b]));
    let result = match how {
        Binary::Plain(op) | Binary::Mirrored(op) => {
            let (op, dtype) = or_leave!(working(op, &a, &b));
            let (a, b) = if matches!(how, Binary::Plain(_)) { (a, b) } else { (b, a) };
            map_pair(py, op, dtype, a, b)
        }
        Binary::Logical(op) => map_pair(py, op, DType::Bool, a, b),
        Binary::Power => power(py, a, b),
        Binary::Product => multiply(a, b),
    };
    Ok(result?.map(|result| Array::on_host(result, roams)))
}

#[pyfunction]
pub fn binary_now(name: &str, x1: &Bound<PyAny>, x2: &Bound<PyAny>) -> Outcome {
    binary(or_leave!(Binary::named(name)), x1, x2)
}

/// `x op= other`, where the result has the type of `x`.
pub fn in_place(how: Binary, this: &Bound<Array>, other: &Bound<PyAny>) -> Outcome<()> {
    let (Binary::Plain(op), false) = (how, is_deferring()) else { return Ok(None) };
    let (array, a, b) = (this.get(), or_leave!(Operand::of(this)), or_leave!(Operand::of(other)));
    let (op, dtype) = or_leave!(working(op, &a, &b).filter(|&(_, dtype)| dtype == array.dtype));
    let run = or_leave!(loops::find(op, dtype));
    let suits = b.axes().len() <= a.axes().len() && fits(b.axes(), a.axes());
    or_leave!(
        (suits && b.prepare()? && a.prepare()? && is_free_to_write(array) && array.takes_patch())
            .then_some(())
    );
    or_leave!(array.make_writable(b.roams != Some(false))?.then_some(()));
    let (mut spare, mut copy) = (None, None);
    // SAFETY: no Python runs from here on.
    let (target, values) = unsafe { (or_leave!(array.elements()), b.elements(dtype, &mut spare)) };
    let mut values = or_leave!(values.map_err(exception)?);
    if let Form::Array(source) = b.form
        && std::ptr::eq(array.base(), source.get().base())
        && array.layout.may_overlap(&source.get().layout)
    {
        values = copy.insert(values.to_packed(dtype).map_err(exception)?).elements();
    }
    // SAFETY: the types are the loop's, the target is writable, and values that may overlap it have been copied.
    walk(&[target, target, values], &mut |line| unsafe { run(line) });
    Ok(Some(()))
}

#[pyfunction]
pub fn unary_now(name: &str, x: &Bound<PyAny>) -> Outcome {
    let (py, x) = (x.py(), or_leave!(Operand::of(x).filter(|_| !is_deferring())));
    let (roams, own) = (or_leave!(x.roams), x.dtype());
    let paired =
        |op, dtype, a, b| Ok(map_pair(py, op, dtype, a, b)?.map(|result| Array::on_host(result, roams)));
    let (op, dtype) = match name {
        "abs" if own.is_float() || own.is_signed() => (Op::Abs, own),
        "negative" if own != DType::Bool => (Op::Neg, own),
        "sqrt" => (Op::Sqrt, as_float(own)),
        "floor" if own.is_float() => (Op::Floor, own),
        "ceil" if own.is_float() => (Op::Ceil, own),
        "trunc" if own.is_float() => (Op::Trunc, own),
        "round" if own.is_float() => (Op::Round, own),
        "bitwise_invert" if !own.is_float() => (Op::Not, own),
        "logical_not" => (Op::Not, DType::Bool),
        "square" if own != DType::Bool => return paired(Op::Mul, own, x, x),
        "isnan" => return paired(Op::Ne, own, x, x),
        "isfinite" | "isinf" if own.is_float() => {
            let magnitude = Bound::new(py, or_leave!(unary_of(py, Op::Abs, own, x, roams)?))?;
            let infinity = Operand { form: Form::Untyped(f64::INFINITY.into()), roams: None };
            let op = if name == "isinf" { Op::Eq } else { Op::Lt };
            return Ok(map_pair(py, op, own, or_leave!(Operand::of(&magnitude)), infinity)?
                .map(|flags| Array::on_host(flags, roams)));
        }
        _ => (Op::Maths(or_leave!(kernels::maths_named(name))), as_float(own)),
    };
    unary_of(py, op, dtype, x, roams)
}

fn unary_of(py: Python, op: Op, dtype: DType, x: Operand, roams: bool) -> Outcome {
    if let Some(number) = x.number(dtype) {
        return Ok(Some(Array::on_host(Packed::scalar(op.evaluate(&[number])), roams)));
    }
    let (shape, mut spare) = (or_leave!(prepare(&[x])?), None);
    // SAFETY: no Python runs until they have been read.
    let x = or_leave!(unsafe { x.elements(dtype, &mut spare) }.map_err(exception)?);
    Ok(Some(Array::on_host(map(py, op, &[x], &shape)?, roams)))
}

/// A result that is an array even if its rank is 0.
fn array(result: fusewire::Result<Packed>, roams: bool) -> Outcome {
    let array = Array::on_host(result.map_err(exception)?, roams);
    array.is_scalar.set(false);
    Ok(Some(array))
}

/// Calls `work` on the elements of some arrays, in their own types, and on whether a result of them roams.
fn with_arrays<T>(
    given: &[Bound<PyAny>],
    most: usize,
    work: impl FnOnce(&[Elements], bool) -> Outcome<T>,
) -> Outcome<T> {
    let operands: Option<Vec<_>> = given.iter().map(|x| Operand::of_size(x, most)).collect();
    let operands = or_leave!(operands.filter(|_| !is_deferring()));
    let roams = or_leave!(roams(&operands));
    for operand in &operands {
        or_leave!(operand.prepare()?.then_some(()));
    }
    // SAFETY: no Python runs from here on.
    let elements = given.iter().map(|x| unsafe { x.cast_exact::<Array>().ok()?.get().elements() });
    work(&or_leave!(elements.collect::<Option<Vec<_>>>()), roams)
}

#[pyfunction]
pub fn where_now(condition: &Bound<PyAny>, x1: &Bound<PyAny>, x2: &Bound<PyAny>) -> Outcome {
    let mask = or_leave!(Operand::of(condition).filter(|_| !is_deferring()));
    let (a, b) = (or_leave!(Operand::of(x1)), or_leave!(Operand::of(x2)));
    let (roams, dtype) = (or_leave!(roams(&[mask, a, b])), common(&a, &b));
    let (shape, mut spares) = (or_leave!(prepare(&[mask, a, b])?), (None, None, None));
    // SAFETY: no Python runs from here on.
    let (mask, a, b) = unsafe {
        (
            or_leave!(mask.elements(DType::Bool, &mut spares.0).map_err(exception)?),
            or_leave!(a.elements(dtype, &mut spares.1).map_err(exception)?),
            or_leave!(b.elements(dtype, &mut spares.2).map_err(exception)?),
        )
    };
    array(loops::select(mask, a, b, &shape), roams)
}

/// A copy, which is a scalar if `x` is. With no type, it has that of `x`.
#[pyfunction]
pub fn cast_now(x: &Bound<Array>, dtype: Option<NumpyType>) -> Outcome {
    let (own, operand) = (x.get(), or_leave!(Operand::of(x).filter(|_| !is_deferring())));
    or_leave!(operand.prepare()?.then_some(()));
    // SAFETY: they are copied at once.
    let copy = or_leave!(unsafe { own.elements() }).to_packed(dtype.map_or(own.dtype, |dtype| dtype.0));
    Ok(array(copy, operand.roams == Some(true))?.inspect(|copy| copy.is_scalar.set(own.is_scalar.get())))
}

/// Whether a new array of this shape is made at once, and if so whether it roams.
fn roams_if_small(shape: &[usize], device: &Bound<PyAny>) -> Option<bool> {
    let Home::Cpu { roams } = Home::of(device) else { return None };
    let is_small = shape.len() <= MAX_RANK && count(shape.iter().map(|&extent| extent.max(1))) <= SMALL;
    (is_small && !is_deferring()).then_some(roams)
}

#[pyfunction]
pub fn full_now(
    shape: Vec<Bound<PyAny>>,
    number: &Bound<PyAny>,
    dtype: NumpyType,
    device: &Bound<PyAny>,
) -> Outcome {
    let extents = shape.iter().map(|extent| extent.cast_exact::<PyInt>().ok()?.extract().ok());
    let shape: Shape = or_leave!(extents.collect::<Option<_>>());
    let roams = or_leave!(roams_if_small(&shape, device));
    array(Packed::scalar(scalar(number, dtype.0)?).elements().spread(dtype.0, &shape), roams)
}

/// The bytes are packed elements.
#[pyfunction]
pub fn from_bytes_now(
    bytes: PyBuffer<u8>,
    dtype: NumpyType,
    shape: Vec<usize>,
    device: &Bound<PyAny>,
) -> Outcome {
    let (roams, layout) = (or_leave!(roams_if_small(&shape, device)), Layout::packed(&shape));
    // SAFETY: the buffer keeps the memory alive, and no Python code runs to change it while the GIL is held.
    let bytes = unsafe { &*packed_bytes(&bytes)? };
    let has_odd_flags = dtype.0 == DType::Bool && bytes.iter().any(|&byte| byte > 1);
    or_leave!((bytes.len() == layout.count() * dtype.0.bytes() && !has_odd_flags).then_some(()));
    array(Memory::copy_of(bytes).map(|memory| Packed { memory, dtype: dtype.0, layout }), roams)
}

/// Reduces one axis, or all for `None`.
#[pyfunction]
pub fn reduce_now(name: &str, x: &Bound<PyAny>, axis: &Bound<PyAny>, keepdims: &Bound<PyAny>) -> Outcome {
    let this = or_leave!(x.cast_exact::<Array>().ok().filter(|_| !is_deferring()));
    let (operand, own, extents) = (or_leave!(Operand::of(x)), this.get().dtype, this.get().layout.shape());
    let reduced = if axis.is_none() {
        0..extents.len()
    } else {
        let axis: isize = or_leave!(axis.cast_exact::<PyInt>().ok().and_then(|axis| axis.extract().ok()));
        let axis = if axis < 0 { axis + extents.len() as isize } else { axis } as usize;
        or_leave!((axis < extents.len()).then(|| axis..axis + 1))
    };
    let (before, after) = (&extents[..reduced.start], &extents[reduced.end..]);
    let kept = std::iter::repeat_n(&1, if keepdims.is_truthy()? { reduced.len() } else { 0 });
    let shape: Shape = before.iter().chain(kept).chain(after).copied().collect();
    let [outer, len, inner] = [before, &extents[reduced], after].map(|part| count(part.iter().copied()));
    let total = if own.is_float() {
        own
    } else if own.is_unsigned() {
        DType::U64
    } else {
        DType::I64
    };
    let real = if own.is_float() { own } else { DType::F64 };
    let (reduction, source, result_type) = match name {
        "sum" => (Reduction::Sum, own, total),
        "mean" => (Reduction::Sum, real, real),
        "min" => (Reduction::Min, own, own),
        "max" => (Reduction::Max, own, own),
        "all" => (Reduction::Min, DType::Bool, DType::Bool),
        "any" => (Reduction::Max, DType::Bool, DType::Bool),
        "argmin" => (Reduction::ArgMin, own, DType::I64),
        "argmax" => (Reduction::ArgMax, own, DType::I64),
        _ => return Ok(None),
    };
    let (working, roams) = (or_leave!(reduce::working_type(reduction, source)), operand.roams == Some(true));
    if len == 0 && name == "sum" && count(shape.iter().copied()) <= SMALL {
        let zeros = Packed::scalar(Scalar::zero(total)).elements().spread(total, &shape);
        return Ok(Some(Array::on_host(zeros.map_err(exception)?, roams)));
    }
    or_leave!((outer * len * inner > 0 && operand.prepare()?).then_some(()));
    // SAFETY: no Python runs from here on.
    let elements = or_leave!(unsafe { this.get().elements() });
    let compute = || {
        let result = reduce::reduce(
            reduction,
            elements.pack(working, &mut None)?,
            Split { outer, len, inner },
            &shape,
        )?;
        if name == "mean" {
            let count = Packed::scalar(Scalar::from_int(real, len as i128));
            return loops::map(Op::Div, &[result.elements(), count.elements()], &shape);
        }
        if result.dtype == result_type { Ok(result) } else { result.elements().to_packed(result_type) }
    };
    Ok(Some(Array::on_host(compute().map_err(exception)?, roams)))
}

#[pyfunction]
pub fn concat_now(parts: Vec<Bound<PyAny>>, axis: usize, dtype: NumpyType) -> Outcome {
    let extents = |part: &Bound<PyAny>| {
        let mut shape = part.cast_exact::<Array>().ok()?.get().layout.shape();
        Some((std::mem::take(shape.get_mut(axis)?), shape))
    };
    let shapes: Vec<_> = or_leave!(parts.iter().map(extents).collect::<Option<_>>());
    let mut shape = or_leave!(shapes.first()).1.clone();
    let do_agree = shapes.iter().all(|(_, others)| *others == shape);
    shape[axis] = shapes.iter().fold(0, |total, (extent, _)| total.saturating_add(*extent));
    or_leave!((do_agree && count(shape.iter().map(|&extent| extent.max(1))) <= SMALL).then_some(()));
    with_arrays(&parts, SMALL, |parts, roams| array(pick::join(parts, axis, dtype.0, &shape), roams))
}

#[pyfunction]
pub fn nonzero_now(x: Bound<PyAny>) -> Outcome<Vec<Array>> {
    with_arrays(&[x], SMALL, |x, roams| {
        Ok(Some(
            pick::nonzero(x[0])
                .map_err(exception)?
                .into_iter()
                .map(|each| Array::on_host(each, roams))
                .collect(),
        ))
    })
}

/// Where integer arrays lead along the first axes of the source, if that is to few elements.
fn places(source: Elements, indices: &[Elements]) -> Outcome<Places> {
    let mut shape = Shape::new();
    for index in indices {
        or_leave!(widen(&mut shape, index.axes).filter(|()| index.dtype.is_integer()));
    }
    let rest = or_leave!(source.axes.get(indices.len()..));
    let extents = shape.iter().copied().chain(rest.iter().map(|axis| axis.extent));
    let is_small =
        count(extents.map(|extent| extent.max(1))) <= SMALL && shape.len() + rest.len() <= MAX_RANK;
    or_leave!(is_small.then_some(()));
    Places::new(source, indices, &shape).map_err(exception)
}

/// `x[*indices]`, where the arrays are `x` and then the indices.
#[pyfunction]
pub fn gather_now(arrays: Vec<Bound<PyAny>>) -> Outcome {
    with_arrays(&arrays, usize::MAX, |arrays, roams| {
        let places = or_leave!(places(arrays[0], &arrays[1..])?);
        // SAFETY: the places are those of the source.
        Ok(Some(Array::on_host(unsafe { places.gather(arrays[0]) }.map_err(exception)?, roams)))
    })
}

/// `x[*indices] = values`, where the arrays are `x`, the values and then the indices. The caller keeps `x` busy.
#[pyfunction]
pub fn scatter_now(arrays: Vec<Bound<PyAny>>) -> Outcome<bool> {
    let this = or_leave!(arrays.first().and_then(|x| x.cast_exact::<Array>().ok()));
    let roams = or_leave!(with_arrays(&arrays, usize::MAX, |arrays, roams| {
        let places = or_leave!(places(arrays[0], &arrays[2..])?);
        Ok(fits(arrays[1].axes, &Layout::packed(&places.shape).axes).then_some(roams))
    })?);
    or_leave!(
        (this.get().is_writable && this.get().takes_patch() && this.get().make_writable(roams)?)
            .then_some(())
    );
    with_arrays(&arrays, usize::MAX, |arrays, _| {
        let places = or_leave!(places(arrays[0], &arrays[2..])?);
        // SAFETY: the places are those of the target. It is still writable, since nothing was left to compute.
        unsafe { places.scatter(arrays[0], arrays[1]) }.map_err(exception)?;
        Ok(Some(true))
    })
}
