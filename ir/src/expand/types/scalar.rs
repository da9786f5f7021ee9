//! Scalar operations on values of any type.

use itertools::Itertools;
use smallvec::smallvec;

use super::complex::Complex;
use super::forms::{Forms, Parts};
use crate::{DType, Op};

pub(super) fn apply<'a>(op: Op, operands: &mut [Forms<'a>]) -> Forms<'a> {
    let given = operands[operands.len() - 1].dtype;
    let result = op.returns(given);
    if let Op::Bitcast(to) = op {
        let bits = operands[0].stored().bitcast(if to.is_half() { DType::U16 } else { to });
        return Forms::from_stored(to, bits);
    }
    let parts = operands.iter_mut().map(Forms::parts).collect_vec();
    let b = parts[0][0].builder;
    let on_part =
        |part: usize| b.map(op, &parts.iter().map(|own| own[part.min(own.len() - 1)]).collect_vec());
    match op {
        Op::Cast(to) => cast(&parts[0], to),
        Op::Complex => Forms::from_parts(result, [parts[0][0], parts[1][0]]),
        Op::Real => Forms::from_parts(result, [parts[0][0]]),
        Op::Imaginary => Forms::from_parts(result, [parts[0][1]]),
        Op::Neg | Op::Add | Op::Sub | Op::Round | Op::Select if given.is_complex() => {
            Forms::from_parts(result, [0, 1].map(on_part))
        }
        _ if given.is_complex() => {
            Forms::from_parts(result, on_complex(op, &parts.iter().map(|own| Complex::of(own)).collect_vec()))
        }
        // These give an operand, or the like, so they need no rounding.
        Op::Neg | Op::Abs | Op::Min | Op::Max | Op::Select => Forms::from_parts(result, [on_part(0)]),
        _ => Forms::rounded(result, smallvec![on_part(0)]),
    }
}

fn cast<'a>(parts: &Parts<'a>, to: DType) -> Forms<'a> {
    let real = parts[0];
    match (to, parts.get(1)) {
        (DType::Bool, Some(imaginary)) => Forms::from_parts(to, [real.cast(to) | imaginary.cast(to)]),
        (_, imaginary) if to.is_complex() => {
            let real = real.cast(to.real());
            Forms::from_parts(
                to,
                [real, imaginary.map_or_else(|| real.like(0.0), |part| part.cast(to.real()))],
            )
        }
        _ => Forms::rounded(to, smallvec![if to.is_half() { real } else { real.cast(to) }]),
    }
}

fn on_complex<'a>(op: Op, operands: &[Complex<'a>]) -> Parts<'a> {
    let (z, w) = (operands[0], operands[operands.len().min(2) - 1]);
    match op {
        Op::Eq => smallvec![z.re.eq(w.re) & z.im.eq(w.im)],
        Op::Ne => smallvec![z.re.ne(w.re) | z.im.ne(w.im)],
        Op::Abs => smallvec![z.abs()],
        Op::Mul => z.times(w).parts(),
        Op::Div => z.over(w).parts(),
        Op::Sqrt => z.sqrt().parts(),
        Op::MulAdd => {
            let (product, addend) = (z.times(w), operands[2]);
            smallvec![product.re + addend.re, product.im + addend.im]
        }
        Op::Maths(function) => z.function(function, w).parts(),
        _ => unreachable!("{op} takes no complex operand"),
    }
}
