//! Scalar functions that are written once, and run both as plain Rust and in kernels.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Not, Rem, Sub};

use fusewire_ir::{Maths, Op, Scalar};

use crate::element::sealed::Sealed;
use crate::{Array, DynArray, Element, Float, Number};

/// A number, or an array of them.
///
/// A function that is generic over this trait runs on `f32` or `i32` as ordinary Rust, which a debugger can step
/// through. On an [`Array`] it describes the same work for every element. The methods give the same bits either
/// way on a CPU target; the operators are Rust's own, so plain integers panic where arrays wrap.
///
/// ```
/// use fusewire::{Array, Real};
///
/// fn softplus<R: Real>(x: R) -> R {
///     R::cond(x.less(&R::literal(20.0)), x.exp().log1p(), x)
/// }
///
/// let accelerated = softplus(Array::from(vec![0.5f32, 30.0]));
/// assert_eq!(accelerated.to_vec()?, [softplus(0.5f32), softplus(30.0f32)]);
/// # fusewire::Result::<()>::Ok(())
/// ```
pub trait Numeric:
    Sealed
    + Clone
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
{
    /// The result of a comparison: `bool`, or an array of them.
    type Mask: Clone + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask> + Not<Output = Self::Mask>;

    /// A constant, converted as by a cast.
    fn literal(value: f64) -> Self;

    /// `then` if the mask is true, and otherwise `otherwise`.
    fn cond(mask: Self::Mask, then: Self, otherwise: Self) -> Self;

    /// Applies `step` to the state while `condition` holds, at most `max_trips` times.
    fn iterate<const N: usize>(
        max_trips: i32,
        initial: [Self; N],
        condition: impl Fn(&[Self; N]) -> Self::Mask,
        step: impl Fn([Self; N]) -> [Self; N],
    ) -> [Self; N];

    #[doc(hidden)]
    fn apply<const N: usize>(op: Op, operands: [&Self; N]) -> Self;

    #[doc(hidden)]
    fn compare(&self, op: Op, other: &Self) -> Self::Mask;

    /// `self < other`.
    #[track_caller]
    fn less(&self, other: &Self) -> Self::Mask {
        self.compare(Op::Lt, other)
    }

    /// `self <= other`.
    #[track_caller]
    fn at_most(&self, other: &Self) -> Self::Mask {
        self.compare(Op::Le, other)
    }

    /// `self == other`.
    #[track_caller]
    fn equals(&self, other: &Self) -> Self::Mask {
        self.compare(Op::Eq, other)
    }

    /// As [`Array::abs`].
    #[track_caller]
    fn abs(&self) -> Self {
        Self::apply(Op::Abs, [self])
    }

    /// As [`Array::minimum`].
    #[track_caller]
    fn minimum(&self, other: &Self) -> Self {
        Self::apply(Op::Min, [self, other])
    }

    /// As [`Array::maximum`].
    #[track_caller]
    fn maximum(&self, other: &Self) -> Self {
        Self::apply(Op::Max, [self, other])
    }
}

macro_rules! functions {
    ($($name:ident($($other:ident)?) $op:expr;)+) => {$(
        #[doc = concat!("As [`Array::", stringify!($name), "`].")]
        #[track_caller]
        fn $name(&self $(, $other: &Self)?) -> Self {
            Self::apply($op, [self $(, $other)?])
        }
    )+};
}

/// A float, or an array of them. See [`Numeric`].
pub trait Real: Numeric + std::ops::Neg<Output = Self> {
    functions! {
        sqrt() Op::Sqrt; floor() Op::Floor; ceil() Op::Ceil; trunc() Op::Trunc; round() Op::Round;
        exp() Op::Maths(Maths::Exp); exp2() Op::Maths(Maths::Exp2); expm1() Op::Maths(Maths::Expm1);
        log() Op::Maths(Maths::Log); log2() Op::Maths(Maths::Log2); log10() Op::Maths(Maths::Log10);
        log1p() Op::Maths(Maths::Log1p); erf() Op::Maths(Maths::Erf);
        sin() Op::Maths(Maths::Sin); cos() Op::Maths(Maths::Cos); tan() Op::Maths(Maths::Tan);
        asin() Op::Maths(Maths::Asin); acos() Op::Maths(Maths::Acos); atan() Op::Maths(Maths::Atan);
        sinh() Op::Maths(Maths::Sinh); cosh() Op::Maths(Maths::Cosh); tanh() Op::Maths(Maths::Tanh);
        asinh() Op::Maths(Maths::Asinh); acosh() Op::Maths(Maths::Acosh); atanh() Op::Maths(Maths::Atanh);
        pow(exponent) Op::Maths(Maths::Pow); atan2(x) Op::Maths(Maths::Atan2);
    }

    /// As [`Array::mul_add`].
    #[track_caller]
    fn mul_add(&self, factor: &Self, addend: &Self) -> Self {
        Self::apply(Op::MulAdd, [self, factor, addend])
    }
}

macro_rules! plain_numbers {
    ($read:ident: $($number:ty)+) => {$(
        impl Numeric for $number {
            type Mask = bool;

            fn literal(value: f64) -> $number {
                value as $number
            }

            fn cond(mask: bool, then: $number, otherwise: $number) -> $number {
                if mask { then } else { otherwise }
            }

            fn iterate<const N: usize>(
                max_trips: i32,
                mut state: [$number; N],
                condition: impl Fn(&[$number; N]) -> bool,
                step: impl Fn([$number; N]) -> [$number; N],
            ) -> [$number; N] {
                for _ in 0..max_trips {
                    if !condition(&state) {
                        break;
                    }
                    state = step(state);
                }
                state
            }

            fn apply<const N: usize>(op: Op, operands: [&$number; N]) -> $number {
                op.evaluate(&operands.map(|&operand| Scalar::from(operand))).$read() as $number
            }

            fn compare(&self, op: Op, other: &$number) -> bool {
                op.evaluate(&[*self, *other].map(Scalar::from)).is_true()
            }
        }
    )+};
}
plain_numbers!(to_int: i8 i16 i32 i64 u8 u16 u32 u64);
plain_numbers!(to_float: f32 f64);

impl Real for f32 {}
impl Real for f64 {}
impl<T: Element + Float> Real for Array<T> {}
impl<T: Element> Sealed for Array<T> {}

impl<T: Element + Number> Numeric for Array<T> {
    type Mask = Array<bool>;

    fn literal(value: f64) -> Array<T> {
        DynArray::constant(Scalar::from_float(T::DTYPE, value)).typed()
    }

    #[track_caller]
    fn cond(mask: Array<bool>, then: Array<T>, otherwise: Array<T>) -> Array<T> {
        crate::cond(mask, then, otherwise)
    }

    #[track_caller]
    fn iterate<const N: usize>(
        max_trips: i32,
        initial: [Array<T>; N],
        condition: impl Fn(&[Array<T>; N]) -> Array<bool>,
        step: impl Fn([Array<T>; N]) -> [Array<T>; N],
    ) -> [Array<T>; N] {
        crate::while_each(max_trips, initial, condition, |state| step(state.clone()))
    }

    #[track_caller]
    fn apply<const N: usize>(op: Op, operands: [&Array<T>; N]) -> Array<T> {
        crate::lazy::build("a generic function", |b| b.map(op, &crate::arrays::nodes(&operands)?))
    }

    #[track_caller]
    fn compare(&self, op: Op, other: &Array<T>) -> Array<bool> {
        self.binary("a generic comparison", op, other)
    }
}
