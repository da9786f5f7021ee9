//! Recipes that first bring an operand into the part of a function's domain where it is smooth and moderate.

use fusewire::{DynArray, Scalar, cond};

use super::{number, squashed};
use crate::generate::recipes::Recipe;
use crate::generate::{ARITHMETIC, Class, FLOAT, Generator, INEXACT, NUMBER};

type Unary = fn(&DynArray) -> DynArray;

/// Each takes the place of the recipe with its name.
pub(super) const GUARDED: &[(&str, Recipe)] = &[
    ("sqrt", |g| guarded(g, INEXACT, positive, DynArray::sqrt)),
    ("rsqrt", |g| guarded(g, INEXACT, positive, DynArray::rsqrt)),
    ("log", |g| guarded(g, INEXACT, positive, DynArray::log)),
    ("log2", |g| guarded(g, INEXACT, positive, DynArray::log2)),
    ("log10", |g| guarded(g, INEXACT, positive, DynArray::log10)),
    ("log1p", |g| guarded(g, INEXACT, under_one, DynArray::log1p)),
    ("exp", |g| guarded(g, INEXACT, bounded, DynArray::exp)),
    ("exp2", |g| guarded(g, INEXACT, bounded, DynArray::exp2)),
    ("expm1", |g| guarded(g, INEXACT, bounded, DynArray::expm1)),
    ("sin", |g| guarded(g, INEXACT, bounded, DynArray::sin)),
    ("cos", |g| guarded(g, INEXACT, bounded, DynArray::cos)),
    ("sinh", |g| guarded(g, INEXACT, bounded, DynArray::sinh)),
    ("cosh", |g| guarded(g, INEXACT, bounded, DynArray::cosh)),
    ("tan", |g| guarded(g, INEXACT, under_one, DynArray::tan)),
    ("tanh", |g| guarded(g, INEXACT, under_one_if_complex, DynArray::tanh)),
    ("asin", |g| guarded(g, INEXACT, under_one_if_real, DynArray::asin)),
    ("acos", |g| guarded(g, INEXACT, under_one_if_real, DynArray::acos)),
    ("atanh", |g| guarded(g, INEXACT, under_one_if_real, DynArray::atanh)),
    ("atan", |g| guarded(g, INEXACT, off_the_axes, DynArray::atan)),
    ("asinh", |g| guarded(g, INEXACT, off_the_axes, DynArray::asinh)),
    ("acosh", |g| guarded(g, INEXACT, positive, |a| (a + number(a, 1.0)).acosh())),
    ("recip", |g| guarded(g, INEXACT, nonzero, DynArray::recip)),
    ("normalize", |g| guarded(g, INEXACT, nonzero, DynArray::normalize)),
    ("arg", |g| guarded(g, INEXACT, nonzero, DynArray::arg)),
    ("sign", |g| guarded(g, INEXACT, nonzero, DynArray::sign)),
    ("powi", |g| Some(nonzero(&squashed(&g.of(INEXACT))).powi(g.within(-3..=7) as i32))),
    ("div", |g| g.binary(ARITHMETIC, |a, b| a / nonzero(&b))),
    ("rem", |g| g.binary(NUMBER, |a, b| a % nonzero(&b))),
    ("floor_div", |g| g.binary(NUMBER, |a, b| a.floor_div(nonzero(&b)))),
    ("floor_mod", |g| g.binary(NUMBER, |a, b| a.floor_mod(nonzero(&b)))),
    ("atan2", |g| g.binary(FLOAT, |a, b| a.atan2(nonzero(&b)))),
    ("pow", |g| g.binary(INEXACT, |a, b| positive(a).pow(under_one(&b)))),
];

fn guarded(g: &mut Generator, class: Class, guard: Unary, function: Unary) -> Option<DynArray> {
    Some(function(&guard(&g.of(class))))
}

fn is_complex(a: &DynArray) -> bool {
    a.dtype().is_ok_and(|dtype| dtype.is_complex())
}

/// Branch cuts and poles lie on the axes, and so do zeros and numbers that were real.
fn off_the_axes(a: &DynArray) -> DynArray {
    match a.dtype() {
        Ok(dtype) if dtype.is_complex() => a + Scalar::from_complex(dtype, 0.37, 0.61),
        _ => a.clone(),
    }
}

/// A complex number need only keep off the cut.
fn positive(a: &DynArray) -> DynArray {
    if is_complex(a) { off_the_axes(a) } else { a * a + number(a, 0.3) }
}

fn bounded(a: &DynArray) -> DynArray {
    squashed(a) * number(a, 5.0)
}

fn under_one(a: &DynArray) -> DynArray {
    squashed(a) * number(a, 1.8)
}

fn under_one_if_real(a: &DynArray) -> DynArray {
    if is_complex(a) { off_the_axes(a) } else { under_one(a) }
}

fn under_one_if_complex(a: &DynArray) -> DynArray {
    if is_complex(a) { under_one(a) } else { a.clone() }
}

/// It keeps the sign of the real part. An integer may be zero, since dividing by that gives zero.
fn nonzero(a: &DynArray) -> DynArray {
    if !a.dtype().is_ok_and(|dtype| dtype.is_inexact()) {
        return a.clone();
    }
    let (real, margin) = (a.re(), number(a, 0.43));
    cond(real.lt(number(&real, 0.0)), a - margin, a + margin)
}

/// The array library writes these in other operations, and some of those work on bits.
pub(super) fn special_function(g: &mut Generator) -> Option<DynArray> {
    match g.below(10) {
        0 => guarded(g, FLOAT, nonzero, DynArray::cbrt),
        1 => guarded(g, FLOAT, bounded, DynArray::bessel_i0),
        2 => guarded(g, FLOAT, bounded, DynArray::erfc),
        3 => guarded(g, FLOAT, under_one, DynArray::erfinv),
        4 => guarded(g, FLOAT, positive, DynArray::lgamma),
        5 => guarded(g, FLOAT, positive, DynArray::digamma),
        6 => g.binary(FLOAT, |a, b| a.hypot(nonzero(&b))),
        7 => g.binary(FLOAT, DynArray::copysign),
        8 => g.binary(FLOAT, DynArray::log_add_exp),
        _ => guarded(g, INEXACT, nonzero, DynArray::norm),
    }
}
