//! Small operations on arrays that may be real or complex.

use fusewire_ir::graph::{Combiner, Operation, Type};
use fusewire_ir::{DType, Op, Scalar};
use itertools::Itertools;

use super::matrix_transpose;
use crate::lazy::build;
use crate::{Array, Axes, DynArray, Size, complex, stop_gradient};

/// The range of a type in which work is done.
pub struct Limits {
    /// The distance from 1 to the next number.
    pub epsilon: f64,
    /// The least positive number that is not subnormal.
    pub least: f64,
}

impl Limits {
    pub fn of(dtype: DType) -> Limits {
        match dtype.real() {
            DType::F64 => Limits { epsilon: f64::EPSILON, least: f64::MIN_POSITIVE },
            _ => Limits { epsilon: f32::EPSILON.into(), least: f32::MIN_POSITIVE.into() },
        }
    }
}

pub fn constant(dtype: DType, value: f64) -> DynArray {
    Array::constant(Scalar::from_float(dtype, value))
}

pub fn is_complex(array: &DynArray) -> bool {
    array.dtype().is_ok_and(DType::is_complex)
}

pub fn identity(dtype: DType, rows: impl Into<Size>, columns: impl Into<Size>) -> DynArray {
    let (row, column) = (Array::<i32>::positions([rows.into(), 1.into()], 0), Array::positions([columns], 0));
    row.eq(column).cast_to(dtype)
}

pub fn adjoint(a: &DynArray) -> DynArray {
    matrix_transpose(a).conj()
}

/// The real part, in the array's own type.
pub fn as_real(a: &DynArray) -> DynArray {
    if is_complex(a) { complex(a.re(), a.re().constant_like(0.0)) } else { a.clone() }
}

/// The quotient by a real array, with no complex division.
pub fn divided(a: &DynArray, real: &DynArray) -> DynArray {
    if is_complex(a) { complex(a.re() / real, a.im() / real) } else { a / real }
}

/// The greatest of some numbers that are not negative, or 0 if there are none.
#[track_caller]
pub fn greatest(sizes: &DynArray, axes: impl Into<Axes>) -> DynArray {
    extreme(sizes, Op::Max, axes).maximum(sizes.constant_like(0.0))
}

/// A maximum or a minimum, which for no elements is an infinity.
#[track_caller]
pub fn extreme(array: &DynArray, op: Op, axes: impl Into<Axes>) -> DynArray {
    build("norm", |b| {
        let source = b.operand(array)?;
        let Type { dtype, shape: own } = &source.ty;
        let axes = b.axes(axes, own)?.into_iter().sorted().collect_vec();
        let shape =
            (0..own.len()).filter(|axis| !axes.contains(axis)).map(|axis| own[axis].clone()).collect();
        let ty = Type { dtype: *dtype, shape };
        b.operation(Operation::Reduce { combiner: Combiner::Op(op), axes }, std::slice::from_ref(&source), ty)
    })
}

/// The largest magnitude of a real or an imaginary part.
pub fn peak(a: &DynArray, axes: impl Into<Axes>) -> DynArray {
    greatest(&if is_complex(a) { a.re().abs().maximum(a.im().abs()) } else { a.abs() }, axes)
}

/// Rounds down to a power of two whose reciprocal is not subnormal, and which is not subnormal itself. Scaling by that
/// is exact.
pub fn power_of_two(size: &DynArray) -> DynArray {
    let size = stop_gradient(size);
    let (power, dtype) = match size.dtype() {
        Ok(DType::F64) => {
            ((size.bitcast::<u64>() & f64::INFINITY.to_bits()).bitcast_to(DType::F64), DType::F64)
        }
        _ => ((size.bitcast::<u32>() & f32::INFINITY.to_bits()).bitcast_to(DType::F32), DType::F32),
    };
    let least = Limits::of(dtype).least;
    power.clamp(constant(dtype, least), constant(dtype, least.recip()))
}
