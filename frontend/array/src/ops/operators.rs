//! Rust's operators, on arrays, references to them, and plain numbers on either side.

use std::ops;

use fusewire_ir::Op;

use crate::{Arithmetic, Array, Bits, Complex, Integer, Number, Operand, bf16, f16};

macro_rules! unary_operator {
    ($class:ident $trait:ident $method:ident $symbol:literal: $($array:ty),+) => {$(
        impl<T: $class> ops::$trait for $array {
            type Output = Array<T>;
            #[track_caller]
            fn $method(self) -> Array<T> {
                self.unary($symbol, Op::$trait)
            }
        }
    )+};
}
unary_operator!(Arithmetic Neg neg "`-`": Array<T>, &Array<T>);
unary_operator!(Bits Not not "`!`": Array<T>, &Array<T>);

macro_rules! binary_operators {
    ($class:ident $scalars:tt: $($trait:ident $method:ident $assign_trait:ident $assign:ident $op:ident $symbol:literal;)+) => {$(
        binary_operators!(@array $class $trait $method $op $symbol Array<T>, &Array<T>);
        binary_operators!(@scalars $scalars $trait $method);
        impl<T: $class, R: Operand<T>> ops::$assign_trait<R> for Array<T> {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                *self = ops::$trait::$method(&*self, other);
            }
        }
    )+};
    (@array $class:ident $trait:ident $method:ident $op:ident $symbol:literal $($array:ty),+) => {$(
        impl<T: $class, R: Operand<T>> ops::$trait<R> for $array {
            type Output = Array<T>;
            #[track_caller]
            fn $method(self, other: R) -> Array<T> {
                self.binary($symbol, Op::$op, &other.into_array())
            }
        }
    )+};
    (@scalars [$($scalar:ty)+] $trait:ident $method:ident) => {$(
        binary_operators!(@scalar $scalar, $trait $method Array<$scalar>, &Array<$scalar>);
    )+};
    (@scalar $scalar:ty, $trait:ident $method:ident $($array:ty),+) => {$(
        impl ops::$trait<$array> for $scalar {
            type Output = Array<$scalar>;
            #[track_caller]
            fn $method(self, other: $array) -> Array<$scalar> {
                ops::$trait::$method(self.into_array(), other)
            }
        }
    )+};
}

binary_operators! { Arithmetic [i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 Complex<f32> Complex<f64>]:
    Add add AddAssign add_assign Add "`+`";
    Sub sub SubAssign sub_assign Sub "`-`";
    Mul mul MulAssign mul_assign Mul "`*`";
    Div div DivAssign div_assign Div "`/`";
}

binary_operators! { Number [i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64]:
    Rem rem RemAssign rem_assign Rem "`%`";
}

binary_operators! { Bits [bool i8 i16 i32 i64 u8 u16 u32 u64]:
    BitAnd bitand BitAndAssign bitand_assign And "`&`";
    BitOr bitor BitOrAssign bitor_assign Or "`|`";
    BitXor bitxor BitXorAssign bitxor_assign Xor "`^`";
}

binary_operators! { Integer [i8 i16 i32 i64 u8 u16 u32 u64]:
    Shl shl ShlAssign shl_assign Shl "`<<`";
    Shr shr ShrAssign shr_assign Shr "`>>`";
}
