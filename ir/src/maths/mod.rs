//! The maths functions, written once in plain operations so that every target computes them alike.
//!
//! The code must stay accurate under a shader compiler, which may split or fuse a multiply-add, divide
//! and take roots within 2.5 ULP, flush subnormals, and apply the algebra of real numbers. So a product
//! that has to be exact has short factors, and a sum that has to be rounded where it stands is
//! [pinned](Term::pinned). Code for `f32` uses only 32-bit types, and nothing reads a table.
//! Rare operands are dealt with under a branch, which vector code skips when no lane takes it.

mod coefficients;
mod division;
mod exponential;
mod float;
mod hyperbolic;
mod inverse_trigonometric;
mod logarithm;
mod power;
pub(crate) mod term;
#[cfg(test)]
mod tests;
mod trigonometric;

use term::Term;

use crate::kernel::{Builder, Value};
use crate::{Maths, Op, Scalar};

/// What the compiler that gets a kernel may do with its floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compiler {
    /// Each operation, as it is written.
    Faithful,
    /// The algebra of real numbers.
    Loose,
    /// As `Faithful`, but each operation becomes hundreds of instructions.
    Emulating,
}

/// Builds a function from operations that need no further expansion.
pub(crate) fn expand(builder: &mut Builder, compiler: Compiler, function: Maths, args: &[Value]) -> Value {
    term::build(builder, compiler, [args[0], args[args.len() - 1]], |[x, y]| apply(function, x, y))
}

/// Builds `Rem`, `FloorDiv` or `FloorMod` of floats from operations that need no further expansion.
pub(crate) fn divide(
    builder: &mut Builder,
    compiler: Compiler,
    op: Op,
    dividend: Value,
    divisor: Value,
) -> Value {
    term::build(builder, compiler, [dividend, divisor], |[a, b]| match op {
        Op::Rem => division::rem(a, b),
        Op::FloorDiv => division::floor_div(a, b),
        Op::FloorMod => division::floor_mod(a, b),
        _ => panic!("{op} is not a division"),
    })
}

/// Builds the correctly rounded quotient of two `f32`s from the divisor's reciprocal, which other quotients can share.
pub(crate) fn divide_by_reciprocal(builder: &mut Builder, dividend: Value, divisor: Value) -> Value {
    term::build(builder, Compiler::Faithful, [dividend, divisor], |[a, b]| division::by_reciprocal(a, b))
}

/// The bits that the code from [`expand`] gives.
pub(crate) fn evaluate(function: Maths, operands: &[Scalar]) -> Scalar {
    let result = apply(function, Term::Known(operands[0]), Term::Known(operands[operands.len() - 1]));
    result.known().expect("known operands give a known result")
}

/// A function of one operand ignores `y`.
fn apply<'a>(function: Maths, x: Term<'a>, y: Term<'a>) -> Term<'a> {
    match function {
        Maths::Exp => exponential::exp(x),
        Maths::Exp2 => exponential::exp2(x),
        Maths::Expm1 => exponential::expm1(x),
        Maths::Erf => exponential::erf(x),
        Maths::Log => logarithm::log(x),
        Maths::Log2 => logarithm::log2(x),
        Maths::Log10 => logarithm::log10(x),
        Maths::Log1p => logarithm::log1p(x),
        Maths::Sin => trigonometric::sin(x),
        Maths::Cos => trigonometric::cos(x),
        Maths::Tan => trigonometric::tan(x),
        Maths::Asin => inverse_trigonometric::asin(x),
        Maths::Acos => inverse_trigonometric::acos(x),
        Maths::Atan => inverse_trigonometric::atan(x),
        Maths::Atan2 => inverse_trigonometric::atan2(x, y),
        Maths::Sinh => hyperbolic::sinh(x),
        Maths::Cosh => hyperbolic::cosh(x),
        Maths::Tanh => hyperbolic::tanh(x),
        Maths::Asinh => hyperbolic::asinh(x),
        Maths::Acosh => hyperbolic::acosh(x),
        Maths::Atanh => hyperbolic::atanh(x),
        Maths::Pow => power::pow(x, y),
    }
}
