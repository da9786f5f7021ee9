//! Element types, single values and the scalar operations that every level shares.

mod dtype;
mod evaluate;
mod halves;
mod identities;
mod op;

use std::fmt;

pub use dtype::DType;
use half::{bf16, f16};
pub(crate) use identities::{Simpler, simplify};
use num_complex::Complex;
pub use op::{Maths, Op};

/// One value of any element type. Equality compares bits, so NaN equals itself and -0 differs from +0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scalar {
    dtype: DType,
    bits: u64,
    /// Those of a complex value's imaginary part, and otherwise 0.
    imaginary_bits: u64,
}

impl Scalar {
    /// Keeps as many low bits as the type holds. They are the real part of a complex value.
    pub fn from_bits(dtype: DType, bits: u64) -> Scalar {
        let mask = if dtype == DType::Bool { 1 } else { u64::MAX >> (64 - dtype.real().bits()) };
        Scalar { dtype, bits: bits & mask, imaginary_bits: 0 }
    }

    /// The element whose bytes these are, in the host's order.
    ///
    /// # Panics
    /// If they are not as many as the type takes.
    pub fn from_bytes(dtype: DType, bytes: &[u8]) -> Scalar {
        assert_eq!(bytes.len(), dtype.bytes());
        if dtype.is_complex() {
            let (re, im) = bytes.split_at(bytes.len() / 2);
            return Scalar::from_parts([re, im].map(|part| Scalar::from_bytes(dtype.real(), part)));
        }
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let is_little = cfg!(target_endian = "little");
        Scalar::from_bits(
            dtype,
            if is_little { bytes.iter().rfold(0, append) } else { bytes.iter().fold(0, append) },
        )
    }

    /// Converts as a cast does: wraps into an integer, rounds into a float, and is true unless zero.
    pub fn from_int(dtype: DType, value: i128) -> Scalar {
        let bits = match dtype.real() {
            DType::Bool => (value != 0).into(),
            DType::F32 => (value as f32).to_bits().into(),
            DType::F64 => (value as f64).to_bits(),
            DType::F16 | DType::BF16 => {
                halves::round(dtype, value as f32, (value as f32 as i128).abs().cmp(&value.abs()))
            }
            _ => value as u64,
        };
        Scalar::from_bits(dtype, bits)
    }

    /// Converts as a cast does: truncates and saturates into an integer, where NaN gives 0.
    pub fn from_float(dtype: DType, value: f64) -> Scalar {
        let bits = match dtype.real() {
            DType::Bool => (value != 0.0).into(),
            DType::F32 => (value as f32).to_bits().into(),
            DType::F64 => value.to_bits(),
            DType::F16 | DType::BF16 => {
                let excess = f64::from(value as f32).abs().partial_cmp(&value.abs());
                halves::round(dtype, value as f32, excess.unwrap_or(std::cmp::Ordering::Equal))
            }
            _ => {
                (value as i128).clamp(Scalar::lowest(dtype).to_int(), Scalar::highest(dtype).to_int()) as u64
            }
        };
        Scalar::from_bits(dtype, bits)
    }

    /// Converts as a cast does: a real type gets the real part, and `bool` is true unless both are zero.
    pub fn from_complex(dtype: DType, re: f64, im: f64) -> Scalar {
        match dtype {
            DType::Bool => (re != 0.0 || im != 0.0).into(),
            _ if dtype.is_complex() => {
                Scalar::from_parts([re, im].map(|part| Scalar::from_float(dtype.real(), part)))
            }
            _ => Scalar::from_float(dtype, re),
        }
    }

    /// The complex value with these parts, which are both `f32` or both `f64`.
    pub fn from_parts([re, im]: [Scalar; 2]) -> Scalar {
        Scalar { dtype: re.dtype.complex(), bits: re.bits, imaginary_bits: im.bits }
    }

    /// The real and the imaginary part. That of a real value is 0.
    pub fn parts(self) -> [Scalar; 2] {
        [self.bits, self.imaginary_bits].map(|bits| Scalar::from_bits(self.dtype.real(), bits))
    }

    /// Reads a value as it is printed. `None` if the text is no value of the type.
    pub fn parse(dtype: DType, text: &str) -> Option<Scalar> {
        if dtype.is_complex() {
            let (re, im) = text.split_once(';').unwrap_or((text, "0"));
            return Some(Scalar::from_parts([
                Scalar::parse(dtype.real(), re)?,
                Scalar::parse(dtype.real(), im)?,
            ]));
        }
        if let Some(digits) = text.strip_prefix("NaN:") {
            let bits = u64::from_str_radix(digits, 16).ok()?;
            return Some(Scalar::from_bits(dtype, bits))
                .filter(|nan| nan.bits == bits && nan.to_float().is_nan());
        }
        match dtype {
            DType::Bool => text.parse::<bool>().ok().map(Scalar::from),
            DType::F32 => text.parse::<f32>().ok().map(Scalar::from),
            _ if dtype.is_float() => text.parse().ok().map(|value| Scalar::from_float(dtype, value)),
            _ => {
                let value = text.parse().ok()?;
                Some(Scalar::from_int(dtype, value)).filter(|scalar| scalar.to_int() == value)
            }
        }
    }

    /// Zero, or false.
    pub fn zero(dtype: DType) -> Scalar {
        Scalar::from_bits(dtype, 0)
    }

    /// The least value: minus infinity for a float.
    pub fn lowest(dtype: DType) -> Scalar {
        match dtype {
            _ if dtype.is_float() => Scalar::from_float(dtype, f64::NEG_INFINITY),
            _ if dtype.is_signed() => Scalar::from_bits(dtype, 1 << (dtype.bits() - 1)),
            _ => Scalar::zero(dtype),
        }
    }

    /// The greatest value: infinity for a float.
    pub fn highest(dtype: DType) -> Scalar {
        if dtype.is_float() {
            Scalar::from_float(dtype, f64::INFINITY)
        } else {
            Scalar::from_bits(dtype, !Scalar::lowest(dtype).bits)
        }
    }

    /// The element type.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The bits of the value or of its real part, with zeros above its width.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The value as an integer; a float is truncated.
    pub fn to_int(self) -> i128 {
        let unused = 64 - self.dtype.real().bits();
        match self.dtype {
            dtype if dtype.is_inexact() => self.to_float() as i128,
            dtype if dtype.is_signed() => ((self.bits << unused) as i64 >> unused).into(),
            _ => self.bits.into(),
        }
    }

    /// The nearest `f64` to the value or to its real part.
    pub fn to_float(self) -> f64 {
        match self.dtype.real() {
            DType::F16 => f16::from_bits(self.bits as u16).to_f64(),
            DType::BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            DType::F32 => f32::from_bits(self.bits as u32).into(),
            DType::F64 => f64::from_bits(self.bits),
            _ => self.to_int() as f64,
        }
    }

    /// Whether the value is other than zero.
    pub fn is_true(self) -> bool {
        self.to_float() != 0.0 || (self.imaginary_bits != 0 && self.parts()[1].is_true())
    }

    /// Converts as [`Op::Cast`] does.
    pub fn cast(self, dtype: DType) -> Scalar {
        if self.dtype.is_complex() {
            Scalar::from_complex(dtype, self.to_float(), self.parts()[1].to_float())
        } else if self.dtype.is_float() {
            Scalar::from_float(dtype, self.to_float())
        } else {
            Scalar::from_int(dtype, self.to_int())
        }
    }
}

macro_rules! scalar_from {
    ($($rust:ty => $dtype:ident),+; $bits:ident) => {$(
        impl From<$rust> for Scalar {
            fn from(value: $rust) -> Scalar {
                Scalar::from_bits(DType::$dtype, value.$bits() as u64)
            }
        }
    )+};
}
scalar_from!(bool => Bool, u8 => U8, u16 => U16, u32 => U32, u64 => U64; clone);
scalar_from!(i8 => I8, i16 => I16, i32 => I32, i64 => I64; cast_unsigned);
scalar_from!(f16 => F16, bf16 => BF16, f32 => F32, f64 => F64; to_bits);

macro_rules! scalar_from_complex {
    ($($part:ty)+) => {$(
        impl From<Complex<$part>> for Scalar {
            fn from(value: Complex<$part>) -> Scalar {
                Scalar::from_parts([value.re.into(), value.im.into()])
            }
        }
    )+};
}
scalar_from_complex!(f32 f64);

/// A complex value's parts have `;` between them. The alternate form, `{:#}`, also shows the bits of any NaN but
/// Rust's own. [`Scalar::parse`] reads both.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_usual_nan = || *self == f32::NAN.into() || *self == f64::NAN.into();
        match self.dtype {
            DType::C64 | DType::C128 => {
                let [re, im] = self.parts();
                re.fmt(f).and_then(|()| f.write_str(";")).and_then(|()| im.fmt(f))
            }
            _ if f.alternate() && self.to_float().is_nan() && !is_usual_nan() => {
                write!(f, "NaN:{:x}", self.bits)
            }
            DType::Bool => write!(f, "{}", self.is_true()),
            DType::F16 | DType::BF16 | DType::F32 => write!(f, "{:?}", self.to_float() as f32),
            DType::F64 => write!(f, "{:?}", self.to_float()),
            _ => write!(f, "{}", self.to_int()),
        }
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}:{}", self.dtype)
    }
}
