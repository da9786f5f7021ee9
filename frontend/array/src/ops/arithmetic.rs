//! Arithmetic that is made of a few scalar operations.

use std::ops::RangeInclusive;
use std::sync::Arc;

use fusewire_ir::graph::{Operation, Type};
use fusewire_ir::index::Expr;
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::Result;

use crate::lazy::{Build, Node, Recipe, Scope, build};
use crate::{
    Arithmetic, Array, DynArray, Float, Inexact, Integer, Kind, Number, Operand, complex, cond, while_each,
};

impl Build {
    /// A whole number as a constant of an array's type.
    pub(crate) fn like(&mut self, array: &Node, value: i64) -> Result<Arc<Node>> {
        self.constant(Scalar::from_int(array.ty.dtype, value.into()))
    }

    pub(crate) fn float_operand<T: Kind>(&mut self, array: &Array<T>) -> Result<Arc<Node>> {
        let node = self.operand(array)?;
        self.ensure(node.ty.dtype.is_float(), || format!("it is not defined on {}", node.ty.dtype))?;
        Ok(node)
    }

    /// A count as a float. It goes through two `i32` halves, since a device may have no 64-bit integers.
    pub(super) fn count_as(&mut self, count: &Expr, dtype: DType) -> Result<Arc<Node>> {
        if let Some(count) = count.as_constant() {
            return self.node(
                Recipe::Literal(Scalar::from_int(dtype, count.into())),
                &[],
                Type::scalar(dtype),
            );
        }
        let [high, low] = [count.div_floor(1 << 24), count.modulo(1 << 24)].map(|half| {
            let half = self.operation(Operation::Position(half), &[], Type::scalar(DType::I32))?;
            self.map(Op::Cast(dtype), &[half])
        });
        let scale = self.constant(Scalar::from_int(dtype, 1 << 24))?;
        let high = self.map(Op::Mul, &[high?, scale])?;
        self.map(Op::Add, &[high, low?])
    }
}

/// `when_not_negative` where `x >= 0`, and `otherwise` elsewhere, which includes NaN.
///
/// ```
/// # use fusewire::prelude::*;
/// assert_eq!(select::<f32, i32>(Array::from(vec![-1.0, 0.0]), 7, 9).to_vec()?, [9, 7]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn select<X: Number, T: Kind>(
    x: impl Operand<X>,
    when_not_negative: impl Operand<T>,
    otherwise: impl Operand<T>,
) -> Array<T> {
    build("select", |b| {
        let x = b.operand(&x.into_array())?;
        let test = [b.like(&x, 0)?, x];
        let operands = [
            b.map(Op::Le, &test)?,
            b.operand(&when_not_negative.into_array())?,
            b.operand(&otherwise.into_array())?,
        ];
        b.map(Op::Select, &operands)
    })
}

impl<T: Arithmetic> Array<T> {
    /// A constant of this array's type, converted as by a cast.
    pub(crate) fn constant_like(&self, value: f64) -> Array<T> {
        build("constant", |b| b.constant(Scalar::from_float(self.dtype()?, value)))
    }

    /// -1, 0 or 1, for an element that is below, at or above zero. NaN stays as it is. A complex number is divided by
    /// its magnitude, unless that is 0.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![-7, 0, 2]).sign().to_vec()?, [-1, 0, 1]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn sign(&self) -> Array<T> {
        let x = self.to_dyn();
        let [below, zero, above] = [-1.0, 0.0, 1.0].map(|value| x.constant_like(value));
        let sign = if x.dtype().is_ok_and(DType::is_complex) {
            // A magnitude may overflow or be subnormal where the parts' ratio is not.
            let larger = x.re().abs().maximum(x.im().abs());
            let (is_zero, one) = (x.eq(&zero), larger.constant_like(1.0));
            let larger = cond(&is_zero, &one, larger);
            let near_one = complex(x.re() / &larger, x.im() / larger);
            cond(&is_zero, zero, near_one.scale(cond(&is_zero, one, near_one.norm()).recip()))
        } else {
            cond(x.gt(&zero), above, cond(x.lt(&zero), below, cond(x.eq(&zero), &zero, &x)))
        };
        sign.typed()
    }

    /// `self * factor + addend`. Floats are rounded once on devices that can, and otherwise twice.
    #[track_caller]
    pub fn mul_add(&self, factor: impl Operand<T>, addend: impl Operand<T>) -> Array<T> {
        build("mul_add", |b| {
            let [x, factor, addend] =
                [b.operand(self)?, b.operand(&factor.into_array())?, b.operand(&addend.into_array())?];
            if x.ty.dtype.is_float() {
                return b.map(Op::MulAdd, &[x, factor, addend]);
            }
            let product = b.map(Op::Mul, &[x, factor])?;
            b.map(Op::Add, &[product, addend])
        })
    }

    /// Each element to a fixed whole power, by repeated squaring. Integers take no negative one.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![2, -3]).powi(5).to_vec()?, [32, -243]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn powi(&self, exponent: i32) -> Array<T> {
        build("powi", |b| {
            let (x, dtype) = (b.operand(self)?, self.dtype()?);
            b.ensure(exponent >= 0 || dtype.is_inexact(), || format!("{dtype} has no negative powers"))?;
            let (x, magnitude) = (b.widened(x)?, exponent.unsigned_abs());
            let one = b.like(&x, 1)?;
            let mut power = if exponent == 0 { b.broadcast_to(&one, x.ty.shape.clone())? } else { x.clone() };
            b.identity(Op::Mul, dtype)?;
            for bit in (0..magnitude.checked_ilog2().unwrap_or(0)).rev() {
                power = b.map(Op::Mul, &[power.clone(), power])?;
                if magnitude >> bit & 1 == 1 {
                    power = b.map(Op::Mul, &[power, x.clone()])?;
                }
            }
            let power = if exponent < 0 { b.map(Op::Div, &[one, power])? } else { power };
            b.converted(power, dtype)
        })
    }

    /// The bits of [`Array::powi`] where `exponent` is one of `wholes`, and `otherwise` elsewhere. No whole number may
    /// be further from 0 than the last.
    ///
    /// It is for an exponent that stands in for a plain number, which Python would have given to `powi`.
    #[doc(hidden)]
    #[track_caller]
    pub fn powi_among(
        &self,
        exponent: &DynArray,
        wholes: RangeInclusive<i8>,
        otherwise: &Array<T>,
    ) -> Array<T> {
        let exponent = if exponent.dtype().is_ok_and(DType::is_float) {
            exponent.clone()
        } else {
            exponent.cast_to(DType::I64)
        };
        let [least, most] = [wholes.start(), wholes.end()].map(|&end| exponent.constant_like(end.into()));
        let whole = exponent.maximum(least).minimum(most).cast::<i8>();
        let is_among = whole.cast_to(exponent.dtype().unwrap_or(DType::I64)).eq(&exponent);
        let factor: DynArray = build("powi", |b| b.operand(self).and_then(|x| b.widened(x)));
        let (magnitude, one) = (whole.abs(), factor.constant_like(1.0));
        let power = (0..wholes.end().max(&1).ilog2() as i8).rev().fold(factor.clone(), |power, bit| {
            let (leading, square) = (&magnitude >> bit, &power * &power);
            cond(leading.gt(1), cond((&leading & 1).eq(1), &square * &factor, &square), power)
        });
        let power = cond(magnitude.eq(0), &one, cond(whole.lt(0), &one / &power, &power));
        cond(is_among, power.cast_to(self.dtype().unwrap_or(DType::F32)).typed::<T>(), otherwise)
    }
}

impl<T: Integer> Array<T> {
    /// The value, if this is a number that the program wrote as an operand or a constant.
    pub(crate) fn plain_number(&self) -> Option<Scalar> {
        match self.node().ok()?.history().recipe {
            Recipe::Literal(value) | Recipe::Operation(Operation::Const(value)) => Some(value),
            _ => None,
        }
    }

    /// The same array, whose evaluation fails with `rule` if an element is negative.
    /// What a combiner or a kernel computes passes unchecked, since those cannot fail.
    #[track_caller]
    pub(crate) fn not_negative(&self, rule: &str) -> Array<T> {
        let can_be_checked = |node: &Arc<Node>| node.ty.dtype.is_signed() && Scope::allows_check_on(node);
        let is_natural = self.plain_number().is_some_and(|value| value.to_int() >= 0);
        if is_natural || !self.node().is_ok_and(can_be_checked) {
            return self.clone();
        }
        self.ensure(&self.ge(self.constant_like(0.0)), rule)
    }

    /// Each element to the power of `exponent`, wrapped into the type. Evaluation fails if an exponent is
    /// negative. A combiner or a kernel cannot fail, so there such a power is truncated towards 0.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let powers = Array::from(vec![3i8, 2, -1, 5]).wrapping_pow(Array::from(vec![4, 7, 3, 0]));
    /// assert_eq!(powers.to_vec()?, [81, -128, -1, 1]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn wrapping_pow(&self, exponent: impl Operand<T>) -> Array<T> {
        let exponent = exponent
            .into_array()
            .not_negative("an integer has no negative powers; convert it to a float first");
        let [zero, one] = [0.0, 1.0].map(|value| self.constant_like(value));
        let negative = exponent.lt(&zero);
        let (power, _, _) = while_each(
            Array::constant(64),
            (&one, self, cond(&negative, &exponent & &one, &exponent)),
            |(_, _, bits)| bits.ne(&zero),
            |(power, square, bits)| {
                (cond((bits & &one).eq(&one), power * square, power), square * square, bits >> &one)
            },
        );
        cond(negative & self.abs().ne(&one), zero, power)
    }
}

impl<T: Float> Array<T> {
    /// `x - floor(x)`.
    #[track_caller]
    pub fn fraction(&self) -> Array<T> {
        self - self.unary::<T>("fraction", Op::Floor)
    }
}

impl<T: Inexact> Array<T> {
    /// `1 / x`.
    #[track_caller]
    pub fn recip(&self) -> Array<T> {
        build("recip", |b| {
            let x = b.inexact_operand(self)?;
            let one = b.like(&x, 1)?;
            b.map(Op::Div, &[one, x])
        })
    }

    /// `1 / sqrt(x)`.
    #[track_caller]
    pub fn rsqrt(&self) -> Array<T> {
        self.unary::<T>("rsqrt", Op::Sqrt).recip()
    }

    /// Linear interpolation: `self + (other - self) * t`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![0.0f32, 4.0]).lerp(8.0, 0.25).to_vec()?, [2.0, 5.0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn lerp(&self, other: impl Operand<T>, t: impl Operand<T>) -> Array<T> {
        let span: Array<T> = other.into_array().binary("lerp", Op::Sub, self);
        self.binary("lerp", Op::Add, &span.binary("lerp", Op::Mul, &t.into_array()))
    }

    /// Where the element, or either of its parts, is NaN.
    #[track_caller]
    pub fn is_nan(&self) -> Array<bool> {
        self.binary("is_nan", Op::Ne, self)
    }
}
