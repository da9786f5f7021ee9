//! Operations on each element, with NumPy's broadcasting.

use std::sync::Arc;

use fusewire_ir::graph::{Operation, Type};
use fusewire_ir::{DType, Maths, Op};
use fusewire_runtime::Result;

use crate::lazy::{Build, Node, build};
use crate::{Array, DynArray, Element, Float, Inexact, Kind, Number, Operand};

impl Build {
    pub(crate) fn map(&mut self, op: Op, operands: &[Arc<Node>]) -> Result<Arc<Node>> {
        let types: smallvec::SmallVec<[DType; 3]> = operands.iter().map(|operand| operand.ty.dtype).collect();
        let dtype = op.result_type(&types).map_err(|error| self.error(error))?;
        let shape = self.broadcast(operands)?;
        self.operation(Operation::Map(op), operands, Type { dtype, shape })
    }

    pub(crate) fn converted(&mut self, array: Arc<Node>, dtype: DType) -> Result<Arc<Node>> {
        if array.ty.dtype == dtype { Ok(array) } else { self.map(Op::Cast(dtype), &[array]) }
    }

    /// A half as `f32`, so that work of several steps is rounded only at its end.
    pub(crate) fn widened(&mut self, array: Arc<Node>) -> Result<Arc<Node>> {
        let dtype = array.ty.dtype.widened();
        self.converted(array, dtype)
    }
}

/// `then` where `mask` is true, and `otherwise` elsewhere. Both sides are computed.
///
/// ```
/// # use fusewire::prelude::*;
/// let x = Array::from(vec![-2.0f32, 3.0]);
/// assert_eq!(cond(x.gt(0.0), &x, 0.0).to_vec()?, [0.0, 3.0]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn cond<T: Kind>(
    mask: impl Operand<bool>,
    then: impl Operand<T>,
    otherwise: impl Operand<T>,
) -> Array<T> {
    build("cond", |b| {
        let operands = [
            b.operand(&mask.into_array())?,
            b.operand(&then.into_array())?,
            b.operand(&otherwise.into_array())?,
        ];
        b.map(Op::Select, &operands)
    })
}

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident $op:expr;)+) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Array<T> {
            self.unary(stringify!($name), $op)
        }
    )+};
}

macro_rules! binary {
    ($result:ty: $($(#[$doc:meta])* $name:ident $op:expr;)+) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, other: impl Operand<T>) -> Array<$result> {
            self.binary(stringify!($name), $op, &other.into_array())
        }
    )+};
}

impl<T: Kind> Array<T> {
    #[track_caller]
    pub(crate) fn unary<U: Kind>(&self, name: &'static str, op: Op) -> Array<U> {
        build(name, |b| {
            let operand = b.operand(self)?;
            b.map(op, &[operand])
        })
    }

    #[track_caller]
    pub(crate) fn binary<U: Kind>(&self, name: &'static str, op: Op, other: &Array<T>) -> Array<U> {
        build(name, |b| {
            let operands = [b.operand(self)?, b.operand(other)?];
            b.map(op, &operands)
        })
    }

    /// Converts each element as Rust's `as` does: integers wrap, and a float truncates and saturates, with NaN
    /// giving 0. To `bool`, it is true unless zero. Any other real type gets a complex number's real part.
    #[track_caller]
    pub fn cast<U: Element>(&self) -> Array<U> {
        self.unary("cast", Op::Cast(U::DTYPE))
    }

    /// [`Array::cast`] to a type that is chosen at run time.
    #[track_caller]
    pub fn cast_to(&self, dtype: DType) -> DynArray {
        self.unary("cast", Op::Cast(dtype))
    }

    /// [`Array::cast`] to the type of another array, whose error it carries if that has one.
    #[track_caller]
    pub(crate) fn cast_like<U: Kind>(&self, other: &Array<U>) -> Array<U> {
        build("cast", |b| {
            let source = b.operand(self)?;
            b.converted(source, other.dtype()?)
        })
    }

    binary! { bool:
        /// Where the elements are equal. NaN equals nothing.
        eq Op::Eq;
        /// Where the elements differ. NaN differs from everything.
        ne Op::Ne;
    }
}

impl<T: Number> Array<T> {
    /// Reads each element's bits as another numeric type of the same width.
    #[track_caller]
    pub fn bitcast<U: Element + Number>(&self) -> Array<U> {
        self.unary("bitcast", Op::Bitcast(U::DTYPE))
    }

    /// [`Array::bitcast`] to a type that is chosen at run time.
    #[track_caller]
    pub fn bitcast_to(&self, dtype: DType) -> DynArray {
        self.unary("bitcast", Op::Bitcast(dtype))
    }

    unary! {
        /// The magnitude. The least signed integer stays as it is.
        abs Op::Abs;
    }

    binary! { T:
        /// The lesser of two elements. NaN propagates, and -0 is less than +0.
        minimum Op::Min;
        /// The greater of two elements. NaN propagates, and -0 is less than +0.
        maximum Op::Max;
        /// The quotient rounded down, as NumPy's `//`. An integer by 0 gives 0.
        floor_div Op::FloorDiv;
        /// The remainder with the divisor's sign, as NumPy's `%`. An integer by 0 gives 0.
        floor_mod Op::FloorMod;
    }

    binary! { bool:
        /// Where this is less than `other`.
        lt Op::Lt;
        /// Where this is at most `other`.
        le Op::Le;
    }

    /// Where this is greater than `other`.
    #[track_caller]
    pub fn gt(&self, other: impl Operand<T>) -> Array<bool> {
        other.into_array().binary("gt", Op::Lt, self)
    }

    /// Where this is at least `other`.
    #[track_caller]
    pub fn ge(&self, other: impl Operand<T>) -> Array<bool> {
        other.into_array().binary("ge", Op::Le, self)
    }

    /// Each element brought into `low..=high`. NaN propagates.
    #[track_caller]
    pub fn clamp(&self, low: impl Operand<T>, high: impl Operand<T>) -> Array<T> {
        self.binary::<T>("clamp", Op::Max, &low.into_array()).binary("clamp", Op::Min, &high.into_array())
    }
}

impl<T: Float> Array<T> {
    unary! {
        /// Rounds down.
        floor Op::Floor;
        /// Rounds up.
        ceil Op::Ceil;
        /// Rounds towards zero.
        trunc Op::Trunc;
        /// The error function.
        erf Op::Maths(Maths::Erf);
    }

    binary! { T:
        /// The angle of the point (`other`, `self`), from -π to π.
        atan2 Op::Maths(Maths::Atan2);
    }
}

/// On complex numbers these have the branch cuts and the special values of C99.
impl<T: Inexact> Array<T> {
    unary! {
        /// The square root.
        sqrt Op::Sqrt;
        /// Rounds to nearest, half to even.
        round Op::Round;
        /// e to the power of each element.
        exp Op::Maths(Maths::Exp);
        /// 2 to the power of each element.
        exp2 Op::Maths(Maths::Exp2);
        /// `exp(x) - 1`, accurate near 0.
        expm1 Op::Maths(Maths::Expm1);
        /// The natural logarithm.
        log Op::Maths(Maths::Log);
        /// The logarithm to base 2.
        log2 Op::Maths(Maths::Log2);
        /// The logarithm to base 10.
        log10 Op::Maths(Maths::Log10);
        /// `log(1 + x)`, accurate near 0.
        log1p Op::Maths(Maths::Log1p);
        /// The sine of an angle in radians.
        sin Op::Maths(Maths::Sin);
        /// The cosine of an angle in radians.
        cos Op::Maths(Maths::Cos);
        /// The tangent of an angle in radians.
        tan Op::Maths(Maths::Tan);
        /// The inverse sine.
        asin Op::Maths(Maths::Asin);
        /// The inverse cosine.
        acos Op::Maths(Maths::Acos);
        /// The inverse tangent.
        atan Op::Maths(Maths::Atan);
        /// The hyperbolic sine.
        sinh Op::Maths(Maths::Sinh);
        /// The hyperbolic cosine.
        cosh Op::Maths(Maths::Cosh);
        /// The hyperbolic tangent.
        tanh Op::Maths(Maths::Tanh);
        /// The inverse hyperbolic sine.
        asinh Op::Maths(Maths::Asinh);
        /// The inverse hyperbolic cosine.
        acosh Op::Maths(Maths::Acosh);
        /// The inverse hyperbolic tangent.
        atanh Op::Maths(Maths::Atanh);
    }

    binary! { T:
        /// Each element to the power of `other`, with C's special values.
        pow Op::Maths(Maths::Pow);
    }
}
