//! The element types, and the classes of them that operations ask for.

use fusewire_ir::{DType, Scalar};
use fusewire_runtime::{HostData, Result, Storage};
use half::{bf16, f16};
use num_complex::Complex;

pub(crate) mod sealed {
    pub trait Sealed {}
}

/// What an [`Array`](crate::Array) may hold: an [`Element`], or [`Dyn`].
pub trait Kind: sealed::Sealed + Sized + 'static {
    /// One element on the host.
    type Value: Literal<Self>;

    /// The element type, unless it is known only at run time.
    const STATIC_DTYPE: Option<DType>;
}

/// One element of an array of `T`: a `T` itself, or a [`Scalar`] for [`Dyn`].
pub trait Literal<T>: sealed::Sealed + Into<Scalar> + Copy {}

impl<T: Element> Literal<T> for T {}
impl Literal<Dyn> for Scalar {}
impl sealed::Sealed for Scalar {}

/// An element type that is known at compile time.
pub trait Element:
    Kind<Value = Self> + Into<Scalar> + bytemuck::NoUninit + Send + Sync + std::fmt::Debug
{
    /// The same type as a value.
    const DTYPE: DType;

    #[doc(hidden)]
    fn into_data(elements: Vec<Self>) -> HostData;

    #[doc(hidden)]
    fn from_data(data: &dyn Storage) -> Result<Vec<Self>>;

    #[doc(hidden)]
    fn read_into(data: &dyn Storage, elements: &mut [Self]) -> Result<()>;
}

/// An element type that is known only at run time. Operations check it when they are applied.
#[derive(Clone, Copy, Debug)]
pub enum Dyn {}

/// Integers, floats and complex numbers.
pub trait Arithmetic: Kind {}

/// Integers and floats, which have an order.
pub trait Number: Arithmetic {}

/// Floats and complex numbers.
pub trait Inexact: Arithmetic {
    /// The type of a complex type's parts. A float is its own.
    type Real: Float;
    /// The narrowest complex type that holds it.
    type Complex: Inexact;
}

/// `f16`, `bf16`, `f32` and `f64`.
pub trait Float: Number + Inexact<Real = Self> {}

/// Integers and `bool`.
pub trait Bits: Kind {}

/// The signed and unsigned integers.
pub trait Integer: Number + Bits {}

macro_rules! kind {
    ($rust:ty, $value:ty, $dtype:expr, $($class:ident)+) => {
        impl sealed::Sealed for $rust {}
        impl Kind for $rust {
            type Value = $value;
            const STATIC_DTYPE: Option<DType> = $dtype;
        }
        $(impl $class for $rust {})+
    };
}

macro_rules! numbers {
    ($classes:tt: $($rust:ty => $dtype:ident),+) => {$(numbers!(@one $rust, $dtype $classes);)+};
    (@one $rust:ty, $dtype:ident [$($class:ident)+]) => {
        kind!($rust, $rust, Some(DType::$dtype), $($class)+);
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;

            fn into_data(elements: Vec<$rust>) -> HostData {
                HostData::new(elements)
            }

            fn from_data(data: &dyn Storage) -> Result<Vec<$rust>> {
                data.to_vec()
            }

            fn read_into(data: &dyn Storage, elements: &mut [$rust]) -> Result<()> {
                data.read(bytemuck::cast_slice_mut(elements))
            }
        }
    };
}

numbers!([Arithmetic Number Bits Integer]: i8 => I8, i16 => I16, i32 => I32, i64 => I64);
numbers!([Arithmetic Number Bits Integer]: u8 => U8, u16 => U16, u32 => U32, u64 => U64);
numbers!([Arithmetic Number Float]: f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);
numbers!([Arithmetic]: Complex<f32> => C64, Complex<f64> => C128);
kind!(Dyn, Scalar, None, Arithmetic Number Float Bits Integer);
kind!(bool, bool, Some(DType::Bool), Bits);

macro_rules! inexact {
    ($($rust:ty: $real:ty, $complex:ty;)+) => {$(
        impl Inexact for $rust {
            type Real = $real;
            type Complex = $complex;
        }
    )+};
}
inexact! {
    f16: f16, Complex<f32>; bf16: bf16, Complex<f32>; f32: f32, Complex<f32>; f64: f64, Complex<f64>;
    Complex<f32>: f32, Complex<f32>; Complex<f64>: f64, Complex<f64>; Dyn: Dyn, Dyn;
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;

    fn into_data(elements: Vec<bool>) -> HostData {
        HostData::new(elements.into_iter().map(u8::from).collect())
    }

    fn from_data(data: &dyn Storage) -> Result<Vec<bool>> {
        Ok(data.to_vec::<u8>()?.into_iter().map(|byte| byte != 0).collect())
    }

    fn read_into(data: &dyn Storage, elements: &mut [bool]) -> Result<()> {
        bool::from_data(data).map(|read| elements.copy_from_slice(&read))
    }
}
