use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{DType, Scalar};
use crate::error::{Result, ensure};

/// A scalar operation. Every one is total: it has a result for all operands, and never traps.
///
/// Operands share one type, but for the condition of `Select`. Integers wrap at their own width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Op {
    /// `-a`.
    Neg,
    /// The magnitude, which is real. The least signed integer stays as it is.
    Abs,
    /// Logical or bitwise complement.
    Not,
    /// The correctly rounded square root.
    Sqrt,
    /// Rounds down.
    Floor,
    /// Rounds up.
    Ceil,
    /// Rounds towards zero.
    Trunc,
    /// Rounds to nearest, half to even.
    Round,
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a / b`. Integers truncate; by 0 gives 0, and `MIN / -1` gives `MIN`.
    Div,
    /// The remainder of truncated division, with the sign of `a`. An integer by 0 gives 0.
    Rem,
    /// NumPy's `floor_divide`. An integer by 0 gives 0.
    FloorDiv,
    /// NumPy's `remainder`, with the sign of `b`. An integer by 0 gives 0.
    FloorMod,
    /// The high half of the 64-bit product of two `u32`.
    MulHigh,
    /// The lesser operand. NaN propagates, and -0 is less than +0.
    Min,
    /// The greater operand. NaN propagates, and -0 is less than +0.
    Max,
    /// Logical or bitwise and.
    And,
    /// Logical or bitwise or.
    Or,
    /// Logical or bitwise exclusive or.
    Xor,
    /// `a << b`; 0 if the count is negative or not under the width.
    Shl,
    /// `a >> b`; copies of the sign bit if the count is negative or not under the width.
    Shr,
    /// `a == b`.
    Eq,
    /// `a != b`, which is true for NaN.
    Ne,
    /// `a < b`.
    Lt,
    /// `a <= b`.
    Le,
    /// `if a { b } else { c }`.
    Select,
    /// `a * b + c`, rounded once on devices that can, and otherwise twice.
    MulAdd,
    /// Converts as Rust's `as` does. To `bool` it is `a != 0`, and any other real type gets a real part.
    Cast(DType),
    /// Reads the bits as another numeric type of the same width.
    Bitcast(DType),
    /// A transcendental function.
    Maths(Maths),
    /// The complex number `a + bi`.
    Complex,
    /// The real part of a complex number.
    Real,
    /// Its imaginary part.
    Imaginary,
    /// The value of `a`, with the derivative of `b`.
    Surrogate,
    /// `a * b`, as a term of the matrix product that sums it. It is a [mark](crate::settle_marks).
    Term,
    /// `a`, as the mask of the rows that a reduction would have been given. It is a [mark](crate::settle_marks).
    Kept,
    /// The `f32` that equals a half of this type, whose bits are a `u16`. Only kernels have it, on a device that
    /// [offers it](crate::Capabilities::has_half_units).
    #[serde(skip)]
    Widen(DType),
    /// Likewise, the bits of the half that is nearest to an `f32`.
    #[serde(skip)]
    Narrow(DType),
}

/// A transcendental function of floats, with C's special values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Maths {
    Exp,
    Exp2,
    Expm1,
    Log,
    Log2,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Pow,
    Atan2,
}

impl Maths {
    /// Every function.
    pub const ALL: &'static [Maths] = {
        use Maths::*;
        &[
            Exp, Exp2, Expm1, Log, Log2, Log10, Log1p, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh,
            Asinh, Acosh, Atanh, Erf, Pow, Atan2,
        ]
    };

    /// The largest error allowed, in units in the last place: the table of OpenCL's full profile.
    pub fn allowed_ulps(self) -> u32 {
        use Maths::*;
        match self {
            Log1p => 2,
            Exp | Exp2 | Expm1 | Log | Log2 | Log10 => 3,
            Sin | Cos | Asin | Acos | Sinh | Cosh | Asinh | Acosh => 4,
            Tan | Atan | Tanh | Atanh => 5,
            Atan2 => 6,
            Erf | Pow => 16,
        }
    }
}

impl Op {
    /// Every operation that an evaluator may see, with each type that a cast can then name.
    pub fn all() -> impl Iterator<Item = Op> {
        use Op::*;
        let plain = [
            Neg, Abs, Not, Sqrt, Floor, Ceil, Trunc, Round, Add, Sub, Mul, Div, Rem, FloorDiv, FloorMod,
            MulHigh, Min, Max, And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le, Select, MulAdd,
        ];
        let types = DType::PLAIN.iter().copied();
        plain
            .into_iter()
            .chain(types.clone().map(Cast))
            .chain(types.filter(|&dtype| dtype != DType::Bool).map(Bitcast))
            .chain(self::Maths::ALL.iter().copied().map(Maths))
    }

    /// The rest, which go with [types](crate::erase_types), [rules](crate::erase_rules) and [marks](crate::settle_marks).
    pub fn erased() -> impl Iterator<Item = Op> {
        let types = DType::ALL.iter().copied().filter(|dtype| !dtype.is_plain());
        let casts = types.clone().map(Op::Cast).chain(types.filter(|dtype| dtype.is_half()).map(Op::Bitcast));
        casts.chain([Op::Complex, Op::Real, Op::Imaginary, Op::Surrogate, Op::Term, Op::Kept])
    }

    /// The number of operands.
    pub fn arity(self) -> usize {
        use Op::*;
        match self {
            Select | MulAdd => 3,
            Maths(self::Maths::Pow | self::Maths::Atan2) => 2,
            Neg | Abs | Not | Sqrt | Floor | Ceil | Trunc | Round | Cast(_) | Bitcast(_) | Maths(_) => 1,
            Real | Imaginary | Kept | Widen(_) | Narrow(_) => 1,
            _ => 2,
        }
    }

    /// Whether the operands may have this type.
    pub fn accepts(self, dtype: DType) -> bool {
        use Op::*;
        match self {
            Eq | Ne | Select | Cast(_) | Surrogate => true,
            Term => dtype.is_inexact(),
            Kept => dtype == DType::Bool,
            Complex => matches!(dtype, DType::F32 | DType::F64),
            Real | Imaginary => dtype.is_complex(),
            Widen(half) => half.is_half() && dtype == DType::U16,
            Narrow(half) => half.is_half() && dtype == DType::F32,
            Maths(self::Maths::Erf | self::Maths::Atan2) => dtype.is_float(),
            Neg | Abs | Sqrt | Round | Add | Sub | Mul | Div | MulAdd | Maths(_) if dtype.is_complex() => {
                true
            }
            _ if dtype.is_complex() => false,
            Not | And | Or | Xor => !dtype.is_float(),
            Shl | Shr => dtype.is_integer(),
            MulHigh => dtype == DType::U32,
            Sqrt | Floor | Ceil | Trunc | Round | MulAdd | Maths(_) => dtype.is_float(),
            Bitcast(to) => {
                dtype != DType::Bool && to != DType::Bool && !to.is_complex() && dtype.bytes() == to.bytes()
            }
            _ => dtype != DType::Bool,
        }
    }

    /// The result's type when the last operand has type `operand`.
    pub fn returns(self, operand: DType) -> DType {
        match self {
            Op::Eq | Op::Ne | Op::Lt | Op::Le => DType::Bool,
            Op::Cast(to) | Op::Bitcast(to) => to,
            Op::Abs | Op::Real | Op::Imaginary => operand.real(),
            Op::Complex => operand.complex(),
            Op::Widen(_) => DType::F32,
            Op::Narrow(_) => DType::U16,
            _ => operand,
        }
    }

    /// Checks the operands' types and gives the result's.
    pub fn result_type(self, operands: &[DType]) -> Result<DType> {
        ensure!(
            operands.len() == self.arity(),
            "{self} takes {} operands, not {}",
            self.arity(),
            operands.len()
        );
        let (condition, values) = operands.split_at(usize::from(self == Op::Select));
        let well_typed = condition.iter().all(|&dtype| dtype == DType::Bool)
            && values.iter().all_equal()
            && self.accepts(values[0]);
        ensure!(well_typed, "{self} is not defined on ({})", operands.iter().format(", "));
        Ok(self.returns(values[0]))
    }

    /// Whether the two operands may change places.
    pub fn commutes(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | MulHigh | Min | Max | And | Or | Xor | Eq | Ne)
    }

    /// What a reduction by this operation gives for no elements, or `None` if it cannot reduce.
    pub fn identity(self, dtype: DType) -> Option<Scalar> {
        let identity = match self {
            Op::Add | Op::Or | Op::Xor => Scalar::zero(dtype),
            Op::Mul => Scalar::from_int(dtype, 1),
            Op::Min => Scalar::highest(dtype),
            Op::Max => Scalar::lowest(dtype),
            Op::And => Scalar::from_bits(dtype, u64::MAX),
            _ => return None,
        };
        self.accepts(dtype).then_some(identity)
    }

    /// A rough price, in additions.
    pub fn cost(self, dtype: DType) -> u32 {
        match self {
            Op::Surrogate | Op::Kept => 0,
            _ if dtype.is_complex() => 4 * self.cost(dtype.real()),
            Op::Maths(Maths::Exp | Maths::Exp2 | Maths::Log | Maths::Log2) => 25,
            Op::Maths(Maths::Pow) => 80,
            Op::Maths(_) => 45,
            Op::Rem | Op::FloorDiv | Op::FloorMod if dtype.is_float() => 60,
            Op::Div | Op::Sqrt if dtype.is_float() => 4,
            Op::Div | Op::Rem | Op::FloorDiv | Op::FloorMod => 16,
            _ => 1,
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Op::Cast(to) => write!(f, "cast.{to}"),
            Op::Bitcast(to) => write!(f, "bitcast.{to}"),
            Op::Widen(half) => write!(f, "widen.{half}"),
            Op::Narrow(half) => write!(f, "narrow.{half}"),
            Op::FloorDiv => f.write_str("floor_div"),
            Op::FloorMod => f.write_str("floor_mod"),
            Op::MulHigh => f.write_str("mul_high"),
            Op::MulAdd => f.write_str("mul_add"),
            Op::Maths(function) => f.write_str(&format!("{function:?}").to_lowercase()),
            _ => f.write_str(&format!("{self:?}").to_lowercase()),
        }
    }
}
