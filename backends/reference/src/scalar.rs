//! What each scalar operation means, in Rust's own types. It is written apart from the compiler's constant
//! folder, so that each checks the other. It takes no rounded function from the system's C library: MinGW's `pow` and
//! `fma` are both inexact.

use fusewire_ir::index::IndexOp;
use fusewire_ir::{DType, Maths, Op, Scalar};

/// Applies a scalar operation to operands of the types that it takes.
pub fn apply(op: Op, args: &[Scalar]) -> Scalar {
    match op {
        Op::Select => args[if args[0].bits() == 1 { 1 } else { 2 }],
        Op::Bitcast(to) => Scalar::from_bits(to, args[0].bits()),
        _ => match args[0].dtype() {
            DType::Bool => on_bool(op, args),
            DType::I8 => on_i8(op, args),
            DType::I16 => on_i16(op, args),
            DType::I32 => on_i32(op, args),
            DType::I64 => on_i64(op, args),
            DType::U8 => on_u8(op, args),
            DType::U16 => on_u16(op, args),
            DType::U32 => on_u32(op, args),
            DType::U64 => on_u64(op, args),
            DType::F32 => on_f32(op, args),
            DType::F64 => on_f64(op, args),
            other => unreachable!("{other} is not an element type"),
        },
    }
}

/// The same with a reproducible target's bits. The maths functions are defined by Fusewire's own algorithms, so those
/// alone are shared with the compiler.
pub fn apply_reproducibly(op: Op, args: &[Scalar]) -> Scalar {
    if let Op::Maths(_) = op { op.evaluate(args) } else { apply(op, args) }
}

/// Brings an index into `0..extent` by an edge rule.
pub(crate) fn edge(rule: IndexOp, index: i128, extent: usize) -> usize {
    let extent = extent as i128;
    let inside = match rule {
        IndexOp::Clamp => index.clamp(0, extent - 1),
        IndexOp::Wrap => index.rem_euclid(extent),
        _ => {
            let phase = index.rem_euclid(2 * extent);
            if phase < extent { phase } else { 2 * extent - 1 - phase }
        }
    };
    inside as usize
}

macro_rules! cast {
    ($value:expr, $to:expr) => {
        match $to {
            DType::Bool => Scalar::from($value as f64 != 0.0),
            DType::I8 => ($value as i8).into(),
            DType::I16 => ($value as i16).into(),
            DType::I32 => ($value as i32).into(),
            DType::I64 => ($value as i64).into(),
            DType::U8 => ($value as u8).into(),
            DType::U16 => ($value as u16).into(),
            DType::U32 => ($value as u32).into(),
            DType::U64 => ($value as u64).into(),
            DType::F32 => ($value as f32).into(),
            DType::F64 => ($value as f64).into(),
            other => unreachable!("{other} is not an element type"),
        }
    };
}

fn compare<T: PartialOrd>(op: Op, a: T, b: T) -> Scalar {
    Scalar::from(match op {
        Op::Eq => a == b,
        Op::Ne => a != b,
        Op::Lt => a < b,
        Op::Le => a <= b,
        _ => unreachable!("a verified graph has no {op} of {}", std::any::type_name::<T>()),
    })
}

fn on_bool(op: Op, args: &[Scalar]) -> Scalar {
    let (a, b) = (args[0].bits() == 1, args[args.len() - 1].bits() == 1);
    match op {
        Op::Not => (!a).into(),
        Op::And => (a & b).into(),
        Op::Or => (a | b).into(),
        Op::Xor => (a ^ b).into(),
        Op::Cast(to) => on_u8(Op::Cast(to), &[u8::from(a).into()]),
        _ => compare(op, a, b),
    }
}

macro_rules! integers {
    ($($name:ident $int:ty),+) => {$(
        fn $name(op: Op, args: &[Scalar]) -> Scalar {
            let (a, b) = (args[0].bits() as $int, args[args.len() - 1].bits() as $int);
            let negative = |value: $int| i128::from(value) < 0;
            let count = u32::try_from(i128::from(b)).unwrap_or(u32::MAX);
            let rounded_up = || a.wrapping_rem(b) != 0 && negative(a) != negative(b);
            let value: $int = match op {
                Op::Cast(to) => return cast!(a, to),
                Op::Neg => a.wrapping_neg(),
                Op::Abs if negative(a) => a.wrapping_neg(),
                Op::Abs => a,
                Op::Not => !a,
                Op::Add => a.wrapping_add(b),
                Op::Sub => a.wrapping_sub(b),
                Op::Mul => a.wrapping_mul(b),
                Op::MulHigh => ((args[0].bits() * args[1].bits()) >> 32) as $int,
                Op::Div | Op::Rem | Op::FloorDiv | Op::FloorMod if b == 0 => 0,
                Op::FloorDiv if rounded_up() => a / b - 1,
                Op::FloorMod if rounded_up() => a % b + b,
                Op::Div | Op::FloorDiv => a.wrapping_div(b),
                Op::Rem | Op::FloorMod => a.wrapping_rem(b),
                Op::Min => a.min(b),
                Op::Max => a.max(b),
                Op::And => a & b,
                Op::Or => a | b,
                Op::Xor => a ^ b,
                Op::Shl => a.unbounded_shl(count),
                Op::Shr => a.unbounded_shr(count),
                _ => return compare(op, a, b),
            };
            value.into()
        }
    )+};
}
integers!(on_i8 i8, on_i16 i16, on_i32 i32, on_i64 i64, on_u8 u8, on_u16 u16, on_u32 u32, on_u64 u64);

macro_rules! floats {
    ($($name:ident $float:ty),+) => {$(
        fn $name(op: Op, args: &[Scalar]) -> Scalar {
            let arg = |position: usize| <$float>::from_bits(args[position.min(args.len() - 1)].bits() as _);
            let (a, b) = (arg(0), arg(1));
            // Python's `divmod`, which NumPy follows.
            let divmod = || {
                let mut remainder = a % b;
                let mut quotient = (a - remainder) / b;
                if remainder == 0.0 {
                    remainder = remainder.copysign(b);
                } else if (remainder < 0.0) != (b < 0.0) {
                    remainder += b;
                    quotient -= 1.0;
                }
                let whole = quotient.floor() + if quotient - quotient.floor() > 0.5 { 1.0 } else { 0.0 };
                (if b == 0.0 { a / b } else if quotient == 0.0 { quotient.copysign(a / b) } else { whole }, remainder)
            };
            let value: $float = match op {
                Op::Cast(to) => return cast!(a, to),
                Op::Maths(function) => maths(function, a.into(), b.into()) as $float,
                Op::Neg => -a,
                Op::Abs => a.abs(),
                Op::Sqrt => a.sqrt(),
                Op::Floor => a.floor(),
                Op::Ceil => a.ceil(),
                Op::Trunc => a.trunc(),
                Op::Round => a.round_ties_even(),
                Op::Add => a + b,
                Op::Sub => a - b,
                Op::Mul => a * b,
                Op::Div => a / b,
                Op::Rem => a % b,
                Op::FloorDiv => divmod().0,
                Op::FloorMod => divmod().1,
                Op::MulAdd => libm::Libm::<$float>::fma(a, b, arg(2)),
                Op::Min => if a.is_nan() || a < b || (a == b && a.is_sign_negative()) { a } else { b },
                Op::Max => if a.is_nan() || a > b || (a == b && a.is_sign_positive()) { a } else { b },
                _ => return compare(op, a, b),
            };
            value.into()
        }
    )+};
}
floats!(on_f32 f32, on_f64 f64);

fn maths(function: Maths, a: f64, b: f64) -> f64 {
    match function {
        Maths::Exp => libm::exp(a),
        Maths::Exp2 => libm::exp2(a),
        Maths::Expm1 => libm::expm1(a),
        Maths::Log => libm::log(a),
        Maths::Log2 => libm::log2(a),
        Maths::Log10 => libm::log10(a),
        Maths::Log1p => libm::log1p(a),
        Maths::Sin => libm::sin(a),
        Maths::Cos => libm::cos(a),
        Maths::Tan => libm::tan(a),
        Maths::Asin => libm::asin(a),
        Maths::Acos => libm::acos(a),
        Maths::Atan => libm::atan(a),
        Maths::Sinh => libm::sinh(a),
        Maths::Cosh => libm::cosh(a),
        Maths::Tanh => libm::tanh(a),
        Maths::Asinh => libm::asinh(a),
        // libm gives a number for some negative operands.
        Maths::Acosh if a < 1.0 => f64::NAN,
        Maths::Acosh => libm::acosh(a),
        Maths::Atanh => libm::atanh(a),
        Maths::Erf => libm::erf(a),
        Maths::Pow => power(a, b),
        Maths::Atan2 => libm::atan2(a, b),
        other => unreachable!("{other:?} is not a maths function"),
    }
}

/// libm's is hundreds of ULP out for exponents past 2^31. Only a base near 1 or -1 then has a power within range.
fn power(base: f64, exponent: f64) -> f64 {
    let (rough, excess) = (libm::pow(base, exponent), base.abs() - 1.0);
    if exponent.abs() < 2e9 || excess == 0.0 || rough == 0.0 || !rough.is_finite() || !exponent.is_finite() {
        return rough;
    }
    // The power's logarithm, in two parts, from the series of `log1p`.
    let first = exponent * excess;
    let rest = first * excess * (excess * (1.0 / 3.0 - excess / 4.0) - 0.5);
    let head = first + rest;
    let tail = (first - head) + rest + libm::fma(exponent, excess, -first);
    let size = libm::exp(head).min(f64::MAX);
    libm::fma(size, tail, size).copysign(rough)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The powers are from 80-digit decimal arithmetic.
    #[test]
    fn powers_are_within_an_ulp_on_every_system() {
        for [base, exponent, exact] in [
            [30.92805158922012, 30.92805158922012, 1.2407974606394286e46],
            [28.858948658750435, 28.858948658750435, 1.3872672605628596e42],
            [4294966940.0, -7.4, 5.201125020822869e-72],
            [1.000000238418579, 2900000000.0, 1.893201049445241e300],
            [0.9999998807907104, 5000000000.0, 1.3813424337570744e-259],
            [1.000000000003, -230000000000000.0, 2.1495462139127743e-300],
            [0.9999999999999999, 6e18, 5.0322248034881087e-290],
            [-1.0000000009313226, 549755813889.0, -2.284413044020706e222],
            [1.000000238418579, 2000000000.0, 1.2238322327482208e207],
        ] {
            let got = apply(Op::Maths(Maths::Pow), &[base, exponent].map(Scalar::from));
            assert!(got.bits().abs_diff(f64::to_bits(exact)) <= 1, "{base} to the {exponent} is {got:?}");
        }
        for [base, exponent, exact] in [[-1.0, 1e300, 1.0], [0.5, 1e10, 0.0], [2.0, 1e10, f64::INFINITY]] {
            assert_eq!(power(base, exponent), exact);
        }
    }

    #[test]
    fn a_multiply_add_rounds_once_here_and_in_the_folder() {
        for (dtype, digits) in [(DType::F32, 24), (DType::F64, 53)] {
            let whole = |k: u64| i128::from(k.pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - digits));
            let rounded =
                |n: i128| if dtype == DType::F32 { Scalar::from(n as f32) } else { (n as f64).into() };
            for k in 1..1000 {
                let (a, b) = (whole(k), whole(k + 1000));
                for c in [whole(k + 2000) << digits, -(rounded(a * b).to_float() as i128)] {
                    let (operands, exact) = ([a, b, c].map(rounded), rounded(a * b + c));
                    assert_eq!([apply(Op::MulAdd, &operands), Op::MulAdd.evaluate(&operands)], [exact; 2]);
                }
            }
        }
    }
}
