//! Random elements, and their way into and out of untyped arrays.

use fastrand::Rng;
use fusewire::{Array, Complex, DType, DynArray, Result, Scalar, bf16, f16};
use itertools::Itertools;

/// Evaluates an expression with `$T` as the Rust type of an element type.
macro_rules! with_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_type!($dtype, $T => $body;
            Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64,
            F16 fusewire::f16, BF16 fusewire::bf16, C64 fusewire::Complex<f32>, C128 fusewire::Complex<f64>)
    };
    ($dtype:expr, $T:ident => $body:expr; $($variant:ident $rust:ty),+) => {
        match $dtype {
            $(fusewire::DType::$variant => {
                type $T = $rust;
                $body
            })+
            other => unreachable!("the suite has no {other} here"),
        }
    };
}
pub(super) use with_type;

pub(crate) fn array_of(dtype: DType, shape: &[usize], elements: impl Iterator<Item = Scalar>) -> DynArray {
    let array = match dtype {
        DType::Bool => Array::from_vec(elements.map(Scalar::is_true).collect(), shape).map(|a| a.to_dyn()),
        DType::F32 => {
            let floats = elements.map(|element| f32::from_bits(element.bits() as u32));
            Array::from_vec(floats.collect(), shape).map(|a| a.to_dyn())
        }
        DType::F64 => Array::from_vec(elements.map(Scalar::to_float).collect(), shape).map(|a| a.to_dyn()),
        DType::F16 | DType::BF16 => with_type!(dtype, T => {
            Array::from_vec(elements.map(|element| T::from_bits(element.bits() as u16)).collect(), shape).map(|a| a.to_dyn())
        }; F16 f16, BF16 bf16),
        DType::C64 | DType::C128 => with_type!(dtype, T => {
            let parts = elements.map(|element| element.parts().map(|part| part.to_float() as T));
            Array::from_vec(parts.map(|[re, im]| Complex::new(re, im)).collect(), shape).map(|a| a.to_dyn())
        }; C64 f32, C128 f64),
        _ => with_type!(dtype, T => {
            Array::from_vec(elements.map(|element| element.to_int() as T).collect(), shape).map(|a| a.to_dyn())
        }; I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64),
    };
    array.expect("the elements fill the shape")
}

fn elements(array: &DynArray) -> Result<Vec<Scalar>> {
    Ok(with_type!(array.dtype()?, T => array.typed::<T>().to_vec()?.into_iter().map(Scalar::from).collect()))
}

/// The elements as a target gives them: a half's bits, and each part of a complex number.
pub(crate) fn stored_elements(array: &DynArray) -> Result<Vec<Scalar>> {
    let (dtype, elements) = (array.dtype()?, elements(array)?);
    Ok(match dtype {
        _ if dtype.is_complex() => elements.into_iter().flat_map(Scalar::parts).collect(),
        _ if dtype.is_half() => {
            elements.into_iter().map(|half| Scalar::from_bits(DType::U16, half.bits())).collect()
        }
        _ => elements,
    })
}

/// The shape that [`stored_elements`] fill.
pub(crate) fn stored_shape(array: &DynArray) -> Result<Vec<usize>> {
    Ok(array.shape()?.into_iter().chain(array.dtype()?.is_complex().then_some(2)).collect())
}

/// The kind of elements that an array has. One NaN spoils a whole sum, so not every array may have edge values.
#[derive(Clone, Copy)]
pub(crate) enum Flavour {
    /// Whole numbers in a range, whose sums are exact and which often tie.
    Whole(i64, i64),
    /// Floats of moderate size, and integers of any.
    Moderate,
    /// Values whose products neither overflow nor vanish.
    Factors,
    /// Floats from -2 to 2, no two of which tie.
    Smooth,
    /// Moderate values, and edge values once in so many.
    Edges(usize),
    Bits,
}

impl Flavour {
    pub fn any(rng: &mut Rng, elements: usize) -> Flavour {
        match rng.u8(..12) {
            0..3 => Flavour::Whole(-4, 9),
            3..6 => Flavour::Moderate,
            6..9 => Flavour::Edges(2),
            9..11 => Flavour::Edges(elements / 2 + 1),
            _ => Flavour::Bits,
        }
    }

    pub fn element(self, rng: &mut Rng, dtype: DType) -> Scalar {
        if dtype.is_complex() {
            return Scalar::from_parts([(); 2].map(|()| self.element(rng, dtype.real())));
        }
        let sign = if rng.bool() { 1.0 } else { -1.0 };
        match self {
            Flavour::Edges(period) if dtype == DType::Bool => (rng.usize(..period) == 0).into(),
            _ if dtype == DType::Bool => rng.bool().into(),
            Flavour::Whole(least, most) => Scalar::from_int(dtype, rng.i64(least..=most).into()),
            Flavour::Edges(period) if rng.usize(..period) == 0 => edge_value(rng, dtype),
            Flavour::Bits => Scalar::from_bits(dtype, rng.u64(..)),
            Flavour::Smooth => Scalar::from_float(dtype, sign * rng.f64() * 2.0),
            Flavour::Factors if dtype.is_float() => {
                Scalar::from_float(dtype, sign + (rng.f64() - 0.5) / 2048.0)
            }
            Flavour::Factors => Scalar::from_bits(dtype, rng.u64(..) | 1),
            _ if dtype.is_float() => {
                Scalar::from_float(dtype, sign * rng.f64() * f64::from(1 << rng.u8(..6)))
            }
            _ => Scalar::from_bits(dtype, (rng.i64(..) >> (63 - rng.u32(..dtype.bits()))) as u64),
        }
    }
}

/// What must differ between the lanes of some batch. The names of the rules do not show that.
#[derive(Clone, Copy)]
pub(crate) enum Steered {
    Repeat,
    While,
    Random,
}

impl Steered {
    pub const ALL: [Steered; 3] = [Steered::Repeat, Steered::While, Steered::Random];

    pub fn name(self) -> &'static str {
        match self {
            Steered::Repeat => "a repeat whose trips differ",
            Steered::While => "a while whose trips differ",
            Steered::Random => "random numbers whose seeds differ",
        }
    }
}

/// An input of a program, and how to make more elements that suit it.
#[derive(Clone)]
pub(crate) struct Input {
    pub array: DynArray,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub flavour: Flavour,
    /// What it decides, if an output certainly has that.
    pub steers: Option<Steered>,
}

impl Input {
    pub fn random(rng: &mut Rng, flavour: Flavour, dtype: DType, shape: &[usize]) -> Input {
        let elements = (0..shape.iter().product()).map(|_: usize| flavour.element(rng, dtype));
        Input { array: array_of(dtype, shape, elements), dtype, shape: shape.to_vec(), flavour, steers: None }
    }

    /// Whether the items along its first axis are not all the same.
    pub fn lanes_differ(&self) -> bool {
        let all = elements(&self.array).expect("an input is on the host");
        !all.is_empty() && !all.chunks(all.len() / self.shape[0]).all_equal()
    }

    /// This, and then others like it, along a new first axis.
    pub fn with_lanes(&self, rng: &mut Rng, lanes: usize) -> Input {
        let own = elements(&self.array).expect("an input is on the host");
        let others = (own.len()..lanes * own.len()).map(|_| self.flavour.element(rng, self.dtype));
        let shape = [&[lanes], &self.shape[..]].concat();
        Input { array: array_of(self.dtype, &shape, own.iter().copied().chain(others)), shape, ..*self }
    }
}

pub(crate) fn edge_value(rng: &mut Rng, dtype: DType) -> Scalar {
    let nudge = |rng: &mut Rng, value: Scalar| {
        Scalar::from_bits(dtype, value.bits().wrapping_add_signed(rng.i64(-3..=3) / 2))
    };
    let power =
        1i128 << rng.choice([1, 3, 4, 5, 6, 7, 8, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64]).unwrap_or(0);
    let sign = if rng.bool() { 1 } else { -1 };
    if !dtype.is_float() {
        let (lowest, highest) = (Scalar::lowest(dtype).to_int(), Scalar::highest(dtype).to_int());
        let value = rng.choice([0, 0, sign, -1, lowest, highest, power, sign * power]).unwrap_or(0);
        return nudge(rng, Scalar::from_int(dtype, value));
    }
    let (least_normal, greatest) = match dtype {
        DType::F16 => (f16::MIN_POSITIVE.into(), f16::MAX.into()),
        DType::BF16 => (bf16::MIN_POSITIVE.into(), bf16::MAX.into()),
        DType::F32 => (f32::MIN_POSITIVE.into(), f32::MAX.into()),
        _ => (f64::MIN_POSITIVE, f64::MAX),
    };
    let float = |size: f64| Scalar::from_float(dtype, size.copysign(sign as f64));
    match rng.u8(..12) {
        0 => float(f64::NAN),
        1 => float(f64::INFINITY),
        2 | 3 => float(0.0),
        4 => float(1.0),
        5 => float(least_normal * rng.f64().powi(8)),
        6 => float(f64::from(rng.u8(..4)) + 0.5),
        7 | 8 => nudge(rng, float(power as f64)),
        _ => {
            let limits = [least_normal, greatest, greatest.ln(), least_normal.ln(), greatest.sqrt()];
            let ordinary = [0.5, 1.0, std::f64::consts::FRAC_PI_2, std::f64::consts::PI, 1e6, 1e-8];
            let value = float(rng.choice([&limits[..], &ordinary].concat()).unwrap_or(0.0));
            nudge(rng, value)
        }
    }
}
