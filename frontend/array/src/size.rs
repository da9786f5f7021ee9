//! Extents, offsets and axes as arguments of operations.

use std::fmt;
use std::ops::{Add, Div, Mul, Neg, RangeFull, Rem, Sub};

use fusewire_ir::graph::{Operation, Type};
use fusewire_ir::index::{Expr, IndexOp};
use fusewire_runtime::{Error, ErrorKind, Result};

use crate::lazy::{Build, Symbol, Symbols, build};
use crate::{Array, Element, Integer};

/// The largest magnitude of a size, which leaves room for arithmetic on it.
const MAX_MAGNITUDE: i128 = 1 << 60;

/// An extent, a count or an offset.
///
/// Any integer converts to one. In a traced [`Function`](crate::Function) it stays a formula over the
/// arguments' sizes, which is how the function runs at other sizes. Its `/` and `%` round down.
#[derive(Clone)]
pub struct Size(Result<(Expr, Symbols)>);

impl Size {
    pub(crate) fn new(parts: Result<(Expr, Symbols)>) -> Size {
        Size(parts)
    }

    pub(crate) fn into_parts(self) -> Result<(Expr, Symbols)> {
        self.0
    }

    fn constant(value: i128) -> Size {
        let too_large =
            || Error::new(ErrorKind::Invalid, format!("the size {value} is past the limit of 2^60"));
        Size(
            (value.abs() <= MAX_MAGNITUDE)
                .then(|| ((value as i64).into(), Symbols::default()))
                .ok_or_else(too_large),
        )
    }

    fn combine(
        self,
        other: Size,
        exact: impl Fn(i128, i128) -> i128,
        symbolic: impl Fn(Expr, Expr) -> Expr,
    ) -> Size {
        match (self.0, other.0) {
            (Ok((a, mut symbols)), Ok((b, theirs))) => match (a.as_constant(), b.as_constant()) {
                (Some(a), Some(b)) => Size::constant(exact(a.into(), b.into())),
                _ => {
                    symbols.extend(&theirs);
                    Size(Ok((symbols.shortened(symbolic(a, b)), symbols)))
                }
            },
            (Err(error), _) | (_, Err(error)) => Size(Err(error)),
        }
    }

    fn call(self, function: IndexOp, other: Size) -> Size {
        self.combine(other, |a, b| function.evaluate(a, b), |a, b| a.call(function, b))
    }

    /// The lesser of two sizes.
    #[must_use]
    pub fn min(&self, other: impl Into<Size>) -> Size {
        self.clone().call(IndexOp::Min, other.into())
    }

    /// The greater of two sizes.
    #[must_use]
    pub fn max(&self, other: impl Into<Size>) -> Size {
        self.clone().call(IndexOp::Max, other.into())
    }

    /// The number. While a function is traced, this makes it refuse sizes for which the number would differ.
    /// A size that depends on data is an error until an array of that size has been evaluated.
    pub fn get(&self) -> Result<i64> {
        let (expr, symbols) = self.0.as_ref().map_err(Error::clone)?;
        symbols.read(expr)
    }

    /// The number, if it can be no other. Unlike [`Size::get`], this leaves a traced function free to take other sizes.
    pub fn known(&self) -> Option<i64> {
        self.0.as_ref().ok().and_then(|(expr, symbols)| symbols.value(expr, Symbol::fixed))
    }

    /// The size at a traced function's examples, without fixing it. A count that depends on the data is taken as
    /// 5,040, which most small numbers divide.
    #[doc(hidden)]
    pub fn typical(&self) -> Option<i64> {
        let (expr, symbols) = self.0.as_ref().ok()?;
        symbols.value(expr, |symbol| symbol.fixed().or(symbol.example()).or(Some(5040)))
    }

    /// The size as an array of rank 0, wrapped into its type.
    #[track_caller]
    pub fn to_array<T: Element + Integer>(&self) -> Array<T> {
        build("to_array", |b| {
            let size = b.size(self)?;
            b.operation(Operation::Position(size), &[], Type::scalar(T::DTYPE))
        })
    }
}

impl Array<i32> {
    /// This array's one element, which must not be negative, as a size that shapes may depend on.
    ///
    /// An evaluation that needs the size first computes it and waits for it. The work behind it is then done
    /// again for the rest of the evaluation, unless it was [forced](crate::Target::force).
    #[track_caller]
    pub fn to_size(&self) -> Size {
        Size(Build::new("to_size").single("the array", self).map(|value| {
            let (mut symbols, count) = (value.symbols.clone(), Symbol::count(value));
            symbols.extend(&Symbols::new(std::slice::from_ref(&count)));
            (count.expr(), symbols)
        }))
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Ok((expr, _)) => expr.fmt(f),
            Err(error) => write!(f, "<error: {error}>"),
        }
    }
}

impl From<&Size> for Size {
    fn from(size: &Size) -> Size {
        size.clone()
    }
}

macro_rules! size_from {
    ($($int:ty)+) => {$(
        impl From<$int> for Size {
            fn from(value: $int) -> Size {
                Size::constant(value as i128)
            }
        }
    )+};
}
size_from!(i32 i64 isize u32 u64 usize);

macro_rules! size_operators {
    ($($trait:ident $method:ident $body:expr;)+) => {$(
        impl<T: Into<Size>> $trait<T> for Size {
            type Output = Size;
            fn $method(self, other: T) -> Size {
                let apply: fn(Size, Size) -> Size = $body;
                apply(self, other.into())
            }
        }
        impl<T: Into<Size>> $trait<T> for &Size {
            type Output = Size;
            fn $method(self, other: T) -> Size {
                self.clone().$method(other)
            }
        }
    )+};
}
size_operators! {
    Add add |a, b| a.combine(b, Add::add, Add::add);
    Sub sub |a, b| a.combine(b, Sub::sub, Sub::sub);
    Mul mul |a, b| a.combine(b, Mul::mul, Mul::mul);
    Div div |a, b| a.call(IndexOp::Div, b);
    Rem rem |a, b| a.call(IndexOp::Mod, b);
}

impl Neg for Size {
    type Output = Size;
    fn neg(self) -> Size {
        self * -1
    }
}

/// A [`Size`] for each axis: a shape, or offsets. Arrays, slices and vectors convert to it, and `()` is rank 0.
#[derive(Clone, Debug, Default)]
pub struct Sizes(pub(crate) Vec<Size>);

impl From<()> for Sizes {
    fn from((): ()) -> Sizes {
        Sizes::default()
    }
}

impl<S: Into<Size>, const N: usize> From<[S; N]> for Sizes {
    fn from(sizes: [S; N]) -> Sizes {
        Vec::from(sizes).into()
    }
}

impl<S: Into<Size>> From<Vec<S>> for Sizes {
    fn from(sizes: Vec<S>) -> Sizes {
        Sizes(sizes.into_iter().map(Into::into).collect())
    }
}

impl<S: Into<Size> + Clone> From<&[S]> for Sizes {
    fn from(sizes: &[S]) -> Sizes {
        sizes.to_vec().into()
    }
}

impl<S: Into<Size> + Clone> From<&Vec<S>> for Sizes {
    fn from(sizes: &Vec<S>) -> Sizes {
        sizes.clone().into()
    }
}

/// Some axes of an array: one number, a list, or `..` for all. Negative numbers count from the last axis.
#[derive(Clone, Debug)]
pub struct Axes(pub(crate) Option<Vec<isize>>);

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Axes {
        Axes(None)
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Axes {
        vec![axis].into()
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Axes {
        axes.to_vec().into()
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Axes {
        axes.to_vec().into()
    }
}

impl From<Vec<isize>> for Axes {
    fn from(axes: Vec<isize>) -> Axes {
        Axes(Some(axes))
    }
}
