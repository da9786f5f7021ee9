//! Element types, single values and the scalar operations that every level shares.

mod dtype;
mod evaluate;
mod identities;
mod op;

use std::fmt;

pub use dtype::DType;
pub(crate) use identities::{Simpler, simplify};
pub use op::{Maths, Op};

/// One value of any element type. Equality compares bits, so NaN equals itself and -0 differs from +0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scalar {
    dtype: DType,
    bits: u64,
}

impl Scalar {
    /// Keeps as many low bits as the type holds.
    pub fn from_bits(dtype: DType, bits: u64) -> Scalar {
        let mask = if dtype == DType::Bool { 1 } else { u64::MAX >> (64 - dtype.bits()) };
        Scalar { dtype, bits: bits & mask }
    }

    /// Converts as a cast does: wraps into an integer, rounds into a float, and is true unless zero.
    pub fn from_int(dtype: DType, value: i128) -> Scalar {
        match dtype {
            DType::Bool => (value != 0).into(),
            DType::F32 => (value as f32).into(),
            DType::F64 => (value as f64).into(),
            _ => Scalar::from_bits(dtype, value as u64),
        }
    }

    /// Converts as a cast does: truncates and saturates into an integer, where NaN gives 0.
    pub fn from_float(dtype: DType, value: f64) -> Scalar {
        match dtype {
            DType::Bool => (value != 0.0).into(),
            DType::F32 => (value as f32).into(),
            DType::F64 => value.into(),
            _ => {
                let (lowest, highest) = (Scalar::lowest(dtype).to_int(), Scalar::highest(dtype).to_int());
                Scalar::from_int(dtype, (value as i128).clamp(lowest, highest))
            }
        }
    }

    /// Reads a value as it is printed. `None` if the text is no value of the type.
    pub fn parse(dtype: DType, text: &str) -> Option<Scalar> {
        if let Some(digits) = text.strip_prefix("NaN:") {
            let bits = u64::from_str_radix(digits, 16).ok()?;
            return Some(Scalar::from_bits(dtype, bits))
                .filter(|nan| nan.bits == bits && nan.to_float().is_nan());
        }
        match dtype {
            DType::Bool => text.parse::<bool>().ok().map(Scalar::from),
            DType::F32 => text.parse::<f32>().ok().map(Scalar::from),
            DType::F64 => text.parse::<f64>().ok().map(Scalar::from),
            _ => {
                let value = text.parse().ok()?;
                Some(Scalar::from_int(dtype, value)).filter(|scalar| scalar.to_int() == value)
            }
        }
    }

    /// Zero, or false.
    pub fn zero(dtype: DType) -> Scalar {
        Scalar { dtype, bits: 0 }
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

    /// The value's bits, with zeros above its width.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The value as an integer; a float is truncated.
    pub fn to_int(self) -> i128 {
        let unused = 64 - self.dtype.bits();
        match self.dtype {
            dtype if dtype.is_float() => self.to_float() as i128,
            dtype if dtype.is_signed() => ((self.bits << unused) as i64 >> unused).into(),
            _ => self.bits.into(),
        }
    }

    /// The nearest `f64`.
    pub fn to_float(self) -> f64 {
        match self.dtype {
            DType::F32 => f32::from_bits(self.bits as u32).into(),
            DType::F64 => f64::from_bits(self.bits),
            _ => self.to_int() as f64,
        }
    }

    /// Whether the value is other than zero.
    pub fn is_true(self) -> bool {
        self.to_float() != 0.0
    }

    /// Converts as [`Op::Cast`] does.
    pub fn cast(self, dtype: DType) -> Scalar {
        if self.dtype.is_float() {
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
scalar_from!(f32 => F32, f64 => F64; to_bits);

/// The alternate form, `{:#}`, also shows the bits of any NaN but Rust's own. [`Scalar::parse`] reads both.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_usual_nan = || *self == f32::NAN.into() || *self == f64::NAN.into();
        match self.dtype {
            _ if f.alternate() && self.to_float().is_nan() && !is_usual_nan() => {
                write!(f, "NaN:{:x}", self.bits)
            }
            DType::Bool => write!(f, "{}", self.is_true()),
            DType::F32 => write!(f, "{:?}", self.to_float() as f32),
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
