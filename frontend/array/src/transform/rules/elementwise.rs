//! The derivatives of scalar operations.
//!
//! Each multiplies a change by a factor. That is its own adjoint, so one table serves both sweeps. As in JAX, a complex
//! cotangent is not conjugated: it pairs with a tangent as the real part of their product. Ties and kinks follow JAX too.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use fusewire_ir::index::Expr;
use fusewire_ir::{Maths, Op};
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use crate::transform::code::{Step, unsupported};
use crate::transform::flow::Need;
use crate::transform::shapes::total;
use crate::transform::{Change, Direction};
use crate::{DynArray, complex, cond};

pub fn tangent(op: Op, step: &Step, tangents: &[Change]) -> Result<Change> {
    refuse_bits(op, step)?;
    if tangents.iter().all(Option::is_none) {
        return Ok(None);
    }
    let or_zero = |place: usize| tangents[place].clone().unwrap_or_else(|| step.operands[place].zero());
    Ok(match op {
        Op::Select => Some(cond(step.operands[0].typed::<bool>(), or_zero(1), or_zero(2))),
        Op::Complex => Some(complex(or_zero(0), or_zero(1))),
        _ => {
            let terms = tangents.iter().enumerate().map(|(place, tangent)| {
                tangent
                    .as_ref()
                    .map(|tangent| carried(op, step, place, tangent, Direction::Forward))
                    .transpose()
            });
            total(terms.collect::<Result<Vec<_>>>()?)
        }
    })
}

pub fn cotangents(
    op: Op,
    step: &Step,
    cotangent: &DynArray,
    (wanted, need): (&[bool], Need),
) -> Result<Vec<Change>> {
    refuse_bits(op, step)?;
    let whole = step.results[0].extents()?;
    let term = |place: usize| {
        let term = match (op, place) {
            (Op::Mul | Op::Term | Op::MulAdd, 0 | 1) if need.may_be_dropped() => {
                masked_product(op, step, place, cotangent)?
            }
            _ if need.may_be_dropped() && has_factor(op, step) => {
                without_dropped_nans(carried(op, step, place, cotangent, Direction::Reverse)?, cotangent)
            }
            _ => carried(op, step, place, cotangent, Direction::Reverse)?,
        };
        term.summed(whole, step.operands[place].extents()?)
    };
    wanted.iter().enumerate().map(|(place, &is_wanted)| is_wanted.then(|| term(place)).transpose()).collect()
}

fn refuse_bits(op: Op, step: &Step) -> Result<()> {
    match op {
        Op::Bitcast(to) if step.operands[0].dtype()? != to => Err(unsupported(
            "a `bitcast` has no derivative; give it one with `custom_jvp`, or take the bits of `stop_gradient`",
        )),
        _ => Ok(()),
    }
}

/// A change of one operand as a change of the result, or the reverse.
fn carried(op: Op, step: &Step, place: usize, change: &DynArray, direction: Direction) -> Result<DynArray> {
    let (x, y, z) = (&step.operands[0], &step.operands[step.operands.len().min(2) - 1], &step.results[0]);
    let (own, other, t) = (&step.operands[place], if place == 0 { y } else { x }, change);
    let is_forward = direction == Direction::Forward;
    Ok(match (op, place) {
        (Op::Add | Op::Surrogate | Op::Bitcast(_), _)
        | (Op::Sub | Op::Rem | Op::FloorMod, 0)
        | (Op::MulAdd, 2) => t.clone(),
        (Op::Neg | Op::Sub, _) => -t,
        (Op::Mul | Op::Term | Op::MulAdd, _) => times(op, t, other),
        (Op::Div, 0) => t / y,
        (Op::Div, _) => -(t / y) * z,
        (Op::Rem | Op::FloorMod, _) => t * ((z - x) / y).round(),
        (Op::Sqrt, _) => t / (z + z),
        (Op::Abs, _) if x.dtype()?.is_complex() => {
            let length = cond(z.eq(z.zero()), z.constant_like(1.0), z);
            let (re, im) = (x.re() / &length, x.im() / length);
            if is_forward { t.re() * re + t.im() * im } else { complex(t * re, -(t * im)) }
        }
        (Op::Abs, _) => cond(x.ge(x.zero()), t, -t),
        (Op::Min | Op::Max, _) => {
            let wins = if op == Op::Min { own.lt(other) } else { own.gt(other) };
            cond(wins, t, (t * t.constant_like(0.5)).only_where(&x.eq(y)))
        }
        (Op::Select, 1) => t.only_where(&x.typed()),
        (Op::Select, _) => cond(x.typed::<bool>(), t.zero(), t),
        (Op::Cast(_), _) => t.cast_like(if is_forward { z } else { x }),
        (Op::Real, _) if is_forward => t.re(),
        (Op::Imaginary, _) if is_forward => t.im(),
        (Op::Real, _) => complex(t, t.zero()),
        (Op::Imaginary, _) => complex(t.zero(), -t),
        (Op::Complex, 0) => t.re(),
        (Op::Complex, _) => -t.im(),
        (Op::Maths(function), _) => through_function(function, place, t, [x, y, z])?,
        _ => return Err(unsupported(format!("`{op}` has no derivative"))),
    })
}

/// `z` is the function of `x`, or of `x` and `y`.
fn through_function(
    function: Maths,
    place: usize,
    t: &DynArray,
    [x, y, z]: [&DynArray; 3],
) -> Result<DynArray> {
    let number = |value: f64| x.constant_like(value);
    let (zero, one) = (&number(0.0), &number(1.0));
    let one_less_square = |a: &DynArray| ((one - a) * (one + a)).with_derivative_of(one - a * a);
    Ok(match (function, place) {
        (Maths::Exp, _) => t * z,
        (Maths::Exp2, _) => t * z * number(LN_2),
        (Maths::Expm1, _) => t * x.exp(),
        (Maths::Log, _) => t / x,
        (Maths::Log2, _) => t / (x * number(LN_2)),
        (Maths::Log10, _) => t / (x * number(LN_10)),
        (Maths::Log1p, _) => t / (one + x),
        (Maths::Sin, _) => t * x.cos(),
        (Maths::Cos, _) => -(t * x.sin()),
        (Maths::Tan, _) => t * (one + z * z),
        // The cosine and the sine of the result are on the right side of a complex function's cuts.
        (Maths::Asin, _) if x.dtype()?.is_complex() => t / z.cos(),
        (Maths::Acos, _) if x.dtype()?.is_complex() => -(t / z.sin()),
        (Maths::Asinh, _) if x.dtype()?.is_complex() => t / z.cosh(),
        (Maths::Asin, _) => t / one_less_square(x).sqrt(),
        (Maths::Acos, _) => -(t / one_less_square(x).sqrt()),
        (Maths::Asinh, _) => t / x.hypot(one),
        (Maths::Acosh, _) if x.dtype()?.is_complex() => t / ((x - one).sqrt() * (x + one).sqrt()),
        (Maths::Acosh, _) => {
            t / ((x - one).sqrt() * (x + one).sqrt()).with_derivative_of((x * x - one).sqrt())
        }
        (Maths::Atan, _) => t / (one + x * x),
        (Maths::Atanh, _) => t / one_less_square(x),
        (Maths::Sinh, _) => t * x.cosh(),
        (Maths::Cosh, _) => t * x.sinh(),
        (Maths::Tanh, _) => t * one_less_square(z),
        (Maths::Erf, _) => t * ((-(x * x)).exp() * number(FRAC_2_SQRT_PI)),
        (Maths::Pow, 0) => t * (y * x.pow(cond(x.eq(zero) & y.eq(zero), one, y - one))),
        (Maths::Pow, _) => t * (z * cond(x.eq(zero), one, x).log()),
        (Maths::Atan2, 0) => t * (y / (x * x + y * y)),
        (Maths::Atan2, _) => -(t * (x / (x * x + y * y))),
        _ => return Err(unsupported(format!("`{}` has no derivative", Op::Maths(function)))),
    })
}

fn is_usual_number(array: &DynArray) -> bool {
    let number = array.node().ok().and_then(|node| node.literal());
    number.is_some_and(|number| number.parts().iter().all(|part| part.to_float().is_finite()))
}

/// Whether the rule multiplies by something that may not be finite.
fn has_factor(op: Op, step: &Step) -> bool {
    match op {
        Op::Div => {
            !step.operands[1].node().is_ok_and(|node| node.literal().is_some_and(|number| number.is_true()))
        }
        Op::Abs => step.operands[0].dtype().is_ok_and(|dtype| dtype.is_complex()),
        _ => matches!(op, Op::Sqrt | Op::Maths(_) | Op::Rem | Op::FloorMod),
    }
}

/// An element that was dropped has no effect, whatever its factor is. Where that is finite the term stays, since its
/// own derivative need not be zero.
pub fn without_dropped_nans(term: DynArray, cotangent: &DynArray) -> DynArray {
    let (is_dropped, zero) = (cotangent.eq(cotangent.zero()), term.zero());
    cond(&is_dropped, &zero, &term).with_derivative_of(cond(term.is_nan() & is_dropped, zero, &term))
}

/// A matrix product must stay one, so there the other factor is cleared where nothing that it goes into is used.
fn masked_product(op: Op, step: &Step, place: usize, cotangent: &DynArray) -> Result<DynArray> {
    let (other, rank) = (&step.operands[1 - place], step.results[0].rank()?);
    if is_usual_number(other) {
        return Ok(times(op, cotangent, other));
    }
    let [own, other, cotangent] =
        [&step.operands[place], other, cotangent].map(|array| array.with_rank(rank));
    let only_in = |first: &[Expr], second: &[Expr]| {
        izip!(first, second).positions(|(a, b)| *a != 1 && *b == 1).collect_vec()
    };
    let (rows, used) = (only_in(cotangent.extents()?, other.extents()?), cotangent.extents()?);
    let is_product = !rows.is_empty()
        && !only_in(used, own.extents()?).is_empty()
        && !only_in(other.extents()?, used).is_empty();
    if !is_product && op != Op::Term {
        return Ok(without_dropped_nans(&cotangent * other, &cotangent));
    }
    let is_used = cotangent.ne(cotangent.zero()).to_dyn().combined_in_place(Op::Or, &rows);
    Ok(times(op, &cotangent, &other.only_where(&(is_used.typed::<bool>() | other.is_finite()))))
}

/// The derivatives of a matrix product are matrix products.
fn times(op: Op, change: &DynArray, factor: &DynArray) -> DynArray {
    change.binary("mul", if op == Op::Term { op } else { Op::Mul }, factor)
}
