//! Operators and functions of each element.

use fusewire::ir::{Maths, Op};
use fusewire::{DType, DynArray, Scalar};
use pyo3::prelude::*;

use super::reducing::multiply;
use super::{Outcome, array, or_leave};
use crate::array::Array;
use crate::array::content::{cpu_target, is_deferring};
use crate::array::index::{fits, is_free_to_write};
use crate::array::operand::{Form, Operand, common, promote, roams};
use crate::convert::exception;
use crate::evaluation::evaluate;
use crate::host::{Elements, Memory, Packed, SMALL, compiled, kernels, loops, product, walk};
use crate::layout::{Layout, Shape, count, widen};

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
    if dtype.is_inexact() { dtype } else { promote(dtype, DType::F32) }
}

/// The operation that is done, and the type in which it is.
#[inline]
fn working(op: Op, a: &Operand, b: &Operand) -> Option<(Op, DType)> {
    let dtype = common(a, b);
    let is_comparison = op.returns(DType::F64) == DType::Bool;
    match op {
        Op::Add | Op::Sub | Op::Mul | Op::Div if dtype == DType::F64 => Some((op, dtype)),
        _ if dtype.is_complex() => op.accepts(dtype).then_some((op, dtype)),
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
        _ => compiled::evaluate(op, &[a, b]),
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
    if dtype.is_half() {
        return map_halves(py, op, operands, shape);
    }
    if !kernels::is_needed(op, dtype, len) {
        return loops::map(op, operands, shape).map_err(exception);
    }
    let copies = operands.iter().map(|operand| operand.spread(dtype, shape)?.with_shape(&[len]).share());
    let copies = copies.collect::<fusewire::Result<Vec<DynArray>>>().map_err(exception)?;
    let result = evaluate(py, || kernels::run(cpu_target(), op, copies))?;
    let memory = Memory::of(&result).expect("the CPU's results are on the host");
    Ok(Packed { memory, dtype: op.returns(dtype), layout: Layout::packed(shape) })
}

/// As in a kernel, the work is done in `f32`, and the result is rounded.
fn map_halves(py: Python, op: Op, operands: &[Elements], shape: &[usize]) -> PyResult<Packed> {
    let (dtype, wide) =
        (op.returns(operands[0].dtype), operands.iter().map(|half| half.to_packed(DType::F32)));
    let wide = wide.collect::<fusewire::Result<Vec<_>>>().map_err(exception)?;
    narrowed(map(py, op, &wide.iter().map(Packed::elements).collect::<Vec<_>>(), shape)?, dtype)
}

fn narrowed(result: Packed, dtype: DType) -> PyResult<Packed> {
    if result.dtype == dtype { Ok(result) } else { result.elements().to_packed(dtype).map_err(exception) }
}

#[inline]
fn map_pair(py: Python, op: Op, dtype: DType, a: Operand, b: Operand) -> Outcome<Packed> {
    if dtype.is_plain()
        && let Some((a, b)) = a.number(dtype).zip(b.number(dtype))
    {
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
    let lowest = if dtype.is_inexact() { -1 } else { 0 };
    let plain = exponent.roams.is_none().then(|| exponent.number(DType::F64)).flatten().map(Scalar::to_float);
    match plain.and_then(|plain| (lowest..=MAX_MULTIPLIED_POWER).find(|&whole| f64::from(whole) == plain)) {
        Some(whole) if dtype != DType::Bool => multiplied_power(py, base, whole, dtype.widened())?
            .map(|power| narrowed(power, dtype))
            .transpose(),
        // Python multiplies for more of these.
        _ if dtype.is_complex() && plain.is_some_and(|plain| plain.fract() == 0.0) => Ok(None),
        _ if dtype.is_inexact() => map_pair(py, Op::Maths(Maths::Pow), dtype, base, exponent),
        _ => Ok(None),
    }
}

pub fn binary(how: Binary, x1: &Bound<PyAny>, x2: &Bound<PyAny>) -> Outcome {
    or_leave!((!is_deferring()).then_some(()));
    // A product's cost is in its multiplications, so a larger matrix times a vector is still small work.
    let most = if how == Binary::Product { product::MAX_WORK } else { SMALL };
    let (py, a, b) = (x1.py(), or_leave!(Operand::of_size(x1, most)), or_leave!(Operand::of_size(x2, most)));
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
    let (op, dtype) =
        or_leave!(working(op, &a, &b).filter(|&(op, dtype)| [dtype, op.returns(dtype)] == [array.dtype; 2]));
    let run = or_leave!(loops::find(op, dtype));
    let suits = b.axes().len() <= a.axes().len() && fits(b.axes(), a.axes());
    or_leave!(
        (suits && b.prepare()? && a.prepare()? && is_free_to_write(array) && !array.is_lent()).then_some(())
    );
    or_leave!(array.make_writable(b.roams != Some(false))?.then_some(()));
    let (mut spare, mut copy) = (None, None);
    // SAFETY: no Python runs from here on.
    let (target, values) = unsafe { (or_leave!(array.elements()), b.elements(dtype, &mut spare)) };
    let mut values = or_leave!(values.map_err(exception)?);
    if let Form::Array(source) = b.form
        && std::ptr::eq(array.base(), source.get().base())
        && array.may_overlap_at(&array.layout, source.get())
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
        "abs" if own.is_inexact() || own.is_signed() => (Op::Abs, own),
        "negative" if own != DType::Bool => (Op::Neg, own),
        "sqrt" => (Op::Sqrt, as_float(own)),
        "floor" if own.is_float() => (Op::Floor, own),
        "ceil" if own.is_float() => (Op::Ceil, own),
        "trunc" if own.is_float() => (Op::Trunc, own),
        "round" if own.is_inexact() => (Op::Round, own),
        "bitwise_invert" if !own.is_inexact() => (Op::Not, own),
        "logical_not" => (Op::Not, DType::Bool),
        "square" if own != DType::Bool => return paired(Op::Mul, own, x, x),
        "isnan" => return paired(Op::Ne, own, x, x),
        "conj" if own.is_complex() => {
            return on_elements(own, x, roams, |z, shape| loops::conjugate(z, shape).map_err(exception));
        }
        "isfinite" | "isinf" if own.is_float() => {
            let magnitude = Bound::new(py, or_leave!(unary_of(py, Op::Abs, own, x, roams)?))?;
            let infinity = Operand { form: Form::Untyped(f64::INFINITY.into()), roams: None };
            let op = if name == "isinf" { Op::Eq } else { Op::Lt };
            return Ok(map_pair(py, op, own, or_leave!(Operand::of(&magnitude)), infinity)?
                .map(|flags| Array::on_host(flags, roams)));
        }
        _ => (Op::Maths(or_leave!(kernels::maths_named(name))), as_float(own)),
    };
    or_leave!(op.accepts(dtype).then_some(()));
    unary_of(py, op, dtype, x, roams)
}

fn unary_of(py: Python, op: Op, dtype: DType, x: Operand, roams: bool) -> Outcome {
    if dtype.is_plain()
        && let Some(number) = x.number(dtype)
    {
        return Ok(Some(Array::on_host(Packed::scalar(compiled::evaluate(op, &[number])), roams)));
    }
    on_elements(dtype, x, roams, |x, shape| map(py, op, &[x], shape))
}

/// `work` gets the elements in a type, and their shape. It must read them before any Python runs.
#[inline]
fn on_elements(
    dtype: DType,
    x: Operand,
    roams: bool,
    work: impl FnOnce(Elements, &[usize]) -> PyResult<Packed>,
) -> Outcome {
    let (shape, mut spare) = (or_leave!(prepare(&[x])?), None);
    // SAFETY: no Python runs until they have been read.
    let x = or_leave!(unsafe { x.elements(dtype, &mut spare) }.map_err(exception)?);
    Ok(Some(Array::on_host(work(x, &shape)?, roams)))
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
