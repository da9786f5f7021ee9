//! The operations that are long enough to be functions of their own.

use super::words::{Pair, Words};
use super::{arithmetic, casts, integers, order, singles};
use crate::kernel::{Address, Builder, Kernel, Subroutine};
use crate::maths::term::build_several;
use crate::{DType, Op};

/// Defines a function of some pairs that gives a pair.
macro_rules! functions {
    ($($constant:ident $name:literal |$($pair:ident),+| $body:expr;)+) => {$(
        pub(super) static $constant: Subroutine = Subroutine { name: $name, code: || code(|[$($pair),+]| $body) };
    )+};
}

functions! {
    ADD "f64_add" |x, y| arithmetic::add(x, y);
    MULTIPLY "f64_mul" |x, y| arithmetic::multiply(x, y);
    MULTIPLY_AND_ADD "f64_mul_add" |x, y, z| arithmetic::multiply_and_add(x, y, z);
    DIVIDE "f64_div" |x, y| arithmetic::divide(x, y);
    SQUARE_ROOT "f64_sqrt" |x| arithmetic::square_root(x);
    COMPARE "f64_compare" |x, y| order::compare(x, y);
    MIN "f64_min" |x, y| order::extreme(Op::Min, x, y);
    MAX "f64_max" |x, y| order::extreme(Op::Max, x, y);
    FLOOR "f64_floor" |x| order::whole(Op::Floor, x);
    CEIL "f64_ceil" |x| order::whole(Op::Ceil, x);
    TRUNC "f64_trunc" |x| order::whole(Op::Trunc, x);
    ROUND "f64_round" |x| order::whole(Op::Round, x);
    DOUBLE_FROM_SINGLE "f64_from_f32" |x| casts::double_from_single(x.low());
    DOUBLE_FROM_SIGNED "f64_from_i64" |x| casts::double_from_integer(x, true);
    DOUBLE_FROM_UNSIGNED "f64_from_u64" |x| casts::double_from_integer(x, false);
    SINGLE_FROM_DOUBLE "f32_from_f64" |x| Pair::extended(casts::single_from_double(x));
    SINGLE_FROM_SIGNED "f32_from_i64" |x| Pair::extended(casts::single_from_integer(x, true));
    SINGLE_FROM_UNSIGNED "f32_from_u64" |x| Pair::extended(casts::single_from_integer(x, false));
    SIGNED_FROM_DOUBLE "i64_from_f64" |x| casts::integer_from_double(x, true);
    UNSIGNED_FROM_DOUBLE "u64_from_f64" |x| casts::integer_from_double(x, false);
    ADD_SINGLES "f32_add" |x, y| Pair::extended(singles::add(x.low(), y.low()));
    MULTIPLY_SINGLES "f32_mul" |x, y| Pair::extended(singles::multiply(x.low(), y.low()));
    MULTIPLY_AND_ADD_SINGLES "f32_mul_add" |x, y, z| Pair::extended(singles::multiply_and_add(x.low(), y.low(), z.low()));
    DIVIDE_SINGLES "f32_div" |x, y| Pair::extended(singles::divide(x.low(), y.low()));
    SQUARE_ROOT_OF_SINGLE "f32_sqrt" |x| Pair::extended(singles::square_root(x.low()));
    DIVIDE_SIGNED "i64_div" |x, y| integers::divide(x, y, true);
    DIVIDE_UNSIGNED "u64_div" |x, y| integers::divide(x, y, false);
}

fn code<const N: usize>(body: impl for<'a> FnOnce([Pair<'a>; N]) -> Pair<'a>) -> Kernel {
    let mut b = Builder::new(DType::I32, 1);
    let memory = b.buffer(DType::U32, true);
    let parameters: Vec<_> = (0..2 * N).map(|_| b.argument(DType::U32)).collect();
    let results = build_several(&mut b, &parameters, |words| {
        body(std::array::from_fn(|k| Words([words[2 * k], words[2 * k + 1]]))).0.to_vec()
    });
    let index = b.constant(0i32);
    b.store(Address { multiple: 2, ..Address::new(memory, index) }, &results);
    b.finish()
}
