//! The set of values that an element may have.

use std::fmt;

use fusewire::{DType, Scalar};

/// A range of numbers, and perhaps NaN. In a range, -0 comes before +0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Interval {
    pub dtype: DType,
    /// The ends, as keys. The range is empty if they cross.
    low: u64,
    high: u64,
    pub nan: bool,
    /// Whether this is a rounded product or quotient, whose exact value a fused operation would use instead.
    pub unrounded: bool,
}

/// How much an interval says.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sharpness {
    Exact,
    Bounded,
    Unchecked,
}

fn sign_bit(dtype: DType) -> u64 {
    1 << (dtype.bits() - 1)
}

fn all_bits(dtype: DType) -> u64 {
    Scalar::from_bits(dtype, u64::MAX).bits()
}

/// Numbers the values of a type in rising order, so that neighbours differ by one.
fn key(value: Scalar) -> u64 {
    let (dtype, bits) = (value.dtype(), value.bits());
    match dtype {
        _ if dtype.is_float() && bits & sign_bit(dtype) != 0 => bits ^ all_bits(dtype),
        _ if dtype.is_float() || dtype.is_signed() => bits ^ sign_bit(dtype),
        _ => bits,
    }
}

fn value_of(dtype: DType, key: u64) -> Scalar {
    let bits = match dtype {
        _ if dtype.is_float() && key & sign_bit(dtype) == 0 => !key,
        _ if dtype.is_float() || dtype.is_signed() => key ^ sign_bit(dtype),
        _ => key,
    };
    Scalar::from_bits(dtype, bits)
}

fn is_nan(value: Scalar) -> bool {
    value.dtype().is_float() && value.to_float().is_nan()
}

impl From<Scalar> for Interval {
    fn from(value: Scalar) -> Interval {
        let (dtype, nan) = (value.dtype(), is_nan(value));
        let (low, high) = if nan { (u64::MAX, 0) } else { (key(value), key(value)) };
        Interval { dtype, low, high, nan, unrounded: false }
    }
}

impl Interval {
    /// The least interval that holds both values.
    pub fn between(a: Scalar, b: Scalar) -> Interval {
        Interval::from(a).or(b.into())
    }

    /// The same for two floats, which are rounded to nearest.
    pub fn floats(dtype: DType, a: f64, b: f64) -> Interval {
        Interval::between(Scalar::from_float(dtype, a), Scalar::from_float(dtype, b))
    }

    pub fn anything(dtype: DType) -> Interval {
        Interval { nan: dtype.is_float(), ..Interval::between(Scalar::lowest(dtype), Scalar::highest(dtype)) }
    }

    pub fn or(self, other: Interval) -> Interval {
        Interval {
            dtype: self.dtype,
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            nan: self.nan || other.nan,
            unrounded: self.unrounded || other.unrounded,
        }
    }

    /// The least and the greatest number, unless it can only be NaN.
    pub fn ends(self) -> Option<[Scalar; 2]> {
        (self.low <= self.high).then(|| [self.low, self.high].map(|end| value_of(self.dtype, end)))
    }

    pub fn float_ends(self) -> Option<[f64; 2]> {
        self.ends().map(|ends| ends.map(Scalar::to_float))
    }

    /// How many numbers it holds.
    pub fn numbers(self) -> u64 {
        self.high.checked_sub(self.low).map_or(0, |width| width.saturating_add(1))
    }

    pub fn each_number(self) -> impl Iterator<Item = Scalar> {
        (self.low..=self.high).map(move |key| value_of(self.dtype, key))
    }

    /// One of its values.
    pub fn any_value(self) -> Scalar {
        match self.low <= self.high {
            true => value_of(self.dtype, self.low),
            false => Scalar::from_float(self.dtype, f64::NAN),
        }
    }

    pub fn is_single(self) -> bool {
        self.numbers() == u64::from(!self.nan)
    }

    pub fn contains(self, value: Scalar) -> bool {
        if is_nan(value) { self.nan } else { (self.low..=self.high).contains(&key(value)) }
    }

    /// What a fused operation may see of it.
    pub fn before_rounding(self) -> Interval {
        if !self.unrounded || self.numbers() == 0 {
            return self;
        }
        let all = Interval::anything(self.dtype);
        Interval { low: all.low.max(self.low - 1), high: all.high.min(self.high + 1), ..self }
    }

    pub fn sharpness(self) -> Sharpness {
        let width = self.float_ends().map_or(0.0, |[low, high]| high - low);
        let most_values = self.numbers() > all_bits(self.dtype) / 4;
        match self.is_single() || (self.dtype.is_float() && width == 0.0 && !self.nan) {
            true => Sharpness::Exact,
            false if most_values && width >= 1.0 => Sharpness::Unchecked,
            false => Sharpness::Bounded,
        }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.ends() {
            Some([low, high]) if low != high => write!(f, "{low} to {high}")?,
            _ => self.any_value().fmt(f)?,
        }
        f.write_str(if self.nan && self.numbers() > 0 { ", or NaN" } else { "" })
    }
}

/// The limits of a float type.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    /// The bits of a significand.
    pub precision: i32,
    pub least_normal: f64,
    pub greatest: f64,
}

impl Format {
    pub fn of(dtype: DType) -> Format {
        match dtype {
            DType::F32 => {
                Format { precision: 24, least_normal: f32::MIN_POSITIVE.into(), greatest: f32::MAX.into() }
            }
            _ => Format { precision: 53, least_normal: f64::MIN_POSITIVE, greatest: f64::MAX },
        }
    }

    /// The largest relative error of one rounding.
    pub fn roundoff(self) -> f64 {
        1.0 / (1u64 << self.precision) as f64
    }

    /// The unit in the last place of a finite value.
    pub fn ulp(self, value: f64) -> f64 {
        let power_of_two = f64::from_bits(value.to_bits() & f64::INFINITY.to_bits());
        power_of_two.max(self.least_normal) * (2.0 * self.roundoff())
    }
}
