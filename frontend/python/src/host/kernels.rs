//! Traced functions of one operation on complex numbers, for those that have no loop here. One serves every length.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use fusewire::ir::{Maths, Op};
use fusewire::{Argument, DType, DynArray, Function, Result, Scalar, Target};

use super::loops;

macro_rules! maths {
    ($($method:ident $function:ident)+) => {
        /// The function of one operand that has this name in the standard.
        pub fn maths_named(name: &str) -> Option<Maths> {
            match name {
                $(stringify!($method) => Some(Maths::$function),)+
                _ => None,
            }
        }

        fn maths(function: Maths, x: &DynArray, y: &DynArray) -> DynArray {
            match function {
                $(Maths::$function => x.$method(),)+
                Maths::Atan2 => x.atan2(y),
                Maths::Pow => x.pow(y),
                #[allow(unreachable_patterns)]
                _ => unreachable!("no name gives {function:?}"),
            }
        }
    };
}
maths!(
    exp Exp exp2 Exp2 expm1 Expm1 erf Erf log Log log2 Log2 log10 Log10 log1p Log1p sin Sin cos Cos tan Tan
    asin Asin acos Acos atan Atan sinh Sinh cosh Cosh tanh Tanh asinh Asinh acosh Acosh atanh Atanh
);

fn describe(op: Op, x: &DynArray, y: &DynArray) -> DynArray {
    match op {
        Op::Maths(function) => maths(function, x, y),
        Op::Abs => x.abs(),
        Op::Sqrt => x.sqrt(),
        Op::Round => x.round(),
        Op::Div => x / y,
        _ => unreachable!("{op} has a loop"),
    }
}

#[inline]
pub fn is_needed(op: Op, dtype: DType, count: usize) -> bool {
    dtype.is_complex() && count > 0 && loops::find(op, dtype).is_none()
}

/// Applies an operation to one or two vectors of a type and a length.
pub fn run(target: &Target, op: Op, operands: Vec<DynArray>) -> Result<DynArray> {
    static TRACED: LazyLock<Mutex<HashMap<(Op, DType), Function>>> = LazyLock::new(Mutex::default);
    let dtype = operands[0].dtype()?;
    let traced = || TRACED.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let known = traced().get(&(op, dtype)).cloned();
    let function = match known {
        Some(function) => function,
        None => {
            let example =
                Argument::Array(DynArray::constant(Scalar::zero(dtype)).broadcast_to([super::SMALL]));
            let function = Function::trace(vec![example; operands.len()], |given: Vec<Argument>| {
                let (Argument::Array(x), Argument::Array(y)) = (&given[0], &given[given.len() - 1]) else {
                    unreachable!("the examples are arrays")
                };
                vec![describe(op, x, y)]
            })?;
            traced().entry((op, dtype)).or_insert(function).clone()
        }
    };
    Ok(function.call(target, operands.into_iter().map(Argument::Array).collect::<Vec<_>>())?.remove(0))
}
