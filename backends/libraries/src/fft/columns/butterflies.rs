//! The forward transforms of a few vectors.

use std::f64::consts::FRAC_1_SQRT_2;

use super::vector::Vector;
use crate::fft::Real;

/// The lengths that have one, in the order that they are best taken.
pub const RADICES: [usize; 5] = [8, 5, 4, 3, 2];

#[inline(always)]
fn two<T: Real>([a, b]: [Vector<T>; 2]) -> [Vector<T>; 2] {
    [a + b, a - b]
}

/// [`two`], with `b` multiplied by -i.
#[inline(always)]
fn two_turned<T: Real>([a, b]: [Vector<T>; 2]) -> [Vector<T>; 2] {
    let [sum, difference] = two([a, Vector { re: b.im, im: b.re }]);
    [Vector { re: sum.re, im: difference.im }, Vector { re: difference.re, im: sum.im }]
}

#[inline(always)]
fn three<T: Real>([a, b, c]: [Vector<T>; 3]) -> [Vector<T>; 3] {
    let [sum, difference] = two([b, c]);
    let [first, second] = two_turned([a.plus_scaled(sum, -0.5), difference.scaled(0.75f64.sqrt())]);
    [a + sum, first, second]
}

#[inline(always)]
fn four<T: Real>([a, b, c, d]: [Vector<T>; 4]) -> [Vector<T>; 4] {
    let ([x0, x2], [x1, x3]) = (two([a + c, b + d]), two_turned([a - c, b - d]));
    [x0, x1, x2, x3]
}

#[inline(always)]
fn five<T: Real>([a, b, c, d, e]: [Vector<T>; 5]) -> [Vector<T>; 5] {
    // Of one fifth of a turn, and of two.
    const COS: [f64; 2] = [0.309_016_994_374_947_45, -0.809_016_994_374_947_5];
    const SIN: [f64; 2] = [0.951_056_516_295_153_5, 0.587_785_252_292_473_1];
    let ([outer, outer_gap], [inner, inner_gap]) = (two([b, e]), two([c, d]));
    let odd = outer_gap.scaled(SIN[0]).plus_scaled(inner_gap, SIN[1]);
    let [x1, x4] = two_turned([a.plus_scaled(outer, COS[0]).plus_scaled(inner, COS[1]), odd]);
    let odd = outer_gap.scaled(SIN[1]).plus_scaled(inner_gap, -SIN[0]);
    let [x2, x3] = two_turned([a.plus_scaled(outer, COS[1]).plus_scaled(inner, COS[0]), odd]);
    [a + outer + inner, x1, x2, x3, x4]
}

#[inline(always)]
fn eight<T: Real>(x: [Vector<T>; 8]) -> [Vector<T>; 8] {
    let (even, odd) = (four([x[0], x[2], x[4], x[6]]), four([x[1], x[3], x[5], x[7]]));
    let [x0, x4] = two([even[0], odd[0]]);
    let [x1, x5] = two([even[1], two_turned([odd[1]; 2])[0].scaled(FRAC_1_SQRT_2)]);
    let [x2, x6] = two_turned([even[2], odd[2]]);
    let [x7, x3] = two([even[3], two_turned([odd[3]; 2])[1].scaled(FRAC_1_SQRT_2)]);
    [x0, x1, x2, x3, x4, x5, x6, x7]
}

#[inline(always)]
pub fn butterfly<T: Real>(values: &mut [Vector<T>]) {
    match *values {
        [a, b] => values.copy_from_slice(&two([a, b])),
        [a, b, c] => values.copy_from_slice(&three([a, b, c])),
        [a, b, c, d] => values.copy_from_slice(&four([a, b, c, d])),
        [a, b, c, d, e] => values.copy_from_slice(&five([a, b, c, d, e])),
        [a, b, c, d, e, f, g, h] => values.copy_from_slice(&eight([a, b, c, d, e, f, g, h])),
        _ => unreachable!("there is no such radix"),
    }
}
