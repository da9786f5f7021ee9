//! Converts between halves, as `u16`, and other numbers. Only `f16`'s subnormals use float arithmetic, and that is exact.

use crate::DType;
use crate::graph::Typed;

const INFINITY: i64 = 0x7f80_0000;
const F16_INFINITY: i64 = 0x7c00;

/// What turns an exponent of `f16` into one of `f32`, and how much longer the fraction of that is.
const F16_REBIAS: i64 = (127 - 15) << 23;
const F16_SHIFT: i64 = 13;

/// The inverse of the least `f16`.
const F16_SUBNORMAL_SCALE: f64 = (1 << 24) as f64;

pub fn widen(half: Typed, dtype: DType) -> Typed {
    let bits = half.cast(DType::U32);
    if dtype == DType::BF16 {
        return (bits << 16).bitcast(DType::F32);
    }
    let magnitude = (bits & 0x7fff).bitcast(DType::I32);
    let shifted = magnitude << F16_SHIFT;
    let subnormal = (magnitude.cast(DType::F32) * (1.0 / F16_SUBNORMAL_SCALE)).bitcast(DType::I32);
    let wide = (shifted + F16_REBIAS)
        .unless(magnitude.ge(F16_INFINITY), shifted | INFINITY)
        .unless(magnitude.lt(0x400), subnormal);
    (wide.bitcast(DType::U32) | ((bits & 0x8000) << 16)).bitcast(DType::F32)
}

/// The nearest half to a number of any plain type, with ties to even.
pub fn narrow(number: Typed, dtype: DType) -> Typed {
    let bits = rounded_to_odd(number);
    let magnitude = (bits & 0x7fff_ffff).bitcast(DType::I32);
    let (finite, nan) = if dtype == DType::BF16 {
        (shift_to_nearest(magnitude, 16), 0x7fc0)
    } else {
        let subnormal = (magnitude.bitcast(DType::F32) * F16_SUBNORMAL_SCALE).round().cast(DType::I32);
        let normal = shift_to_nearest(magnitude - F16_REBIAS, F16_SHIFT).min(F16_INFINITY);
        (normal.unless(magnitude.lt(F16_REBIAS + (1 << 23)), subnormal), 0x7e00)
    };
    (finite.unless(magnitude.gt(INFINITY), nan).bitcast(DType::U32) | ((bits >> 16) & 0x8000))
        .cast(DType::U16)
}

fn shift_to_nearest(bits: Typed, count: i64) -> Typed {
    (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count
}

/// The bits of an `f32` that is the number, or else its odd neighbour. Rounding that again makes no false tie.
fn rounded_to_odd(number: Typed) -> Typed {
    let (dtype, nearest) = (number.dtype(), number.cast(DType::F32));
    let bits = nearest.bitcast(DType::U32);
    if dtype == DType::F32 || dtype.bytes() <= 2 {
        return bits;
    }
    let exact = if dtype.is_float() { dtype } else { dtype.unsigned() };
    let (wanted, got) = (number.abs().cast(exact), nearest.abs().cast(exact));
    let (is_over, is_under) = (got.gt(wanted), got.lt(wanted));
    (bits - is_over.cast(DType::U32)) | (is_over | is_under).cast(DType::U32)
}
