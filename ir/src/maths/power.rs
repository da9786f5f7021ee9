//! `x^y = exp(y log x)`. The exponential magnifies the error of its operand several hundred times, so that
//! operand is kept as a short head and a tail, which together have half as many bits again as a float.

use std::f64::consts;

use super::coefficients::{ATANH_REST, EXP};
use super::exponential::{normal_limit, scale_widely};
use super::float::{LN_2, TWO_THIRDS};
use super::logarithm::decompose;
use super::term::Term;

/// A sum as a short head and a tail. `first` is zero or the largest, and has few bits.
fn wide_sum<'a>(first: Term<'a>, second: Term<'a>, small: Term<'a>) -> [Term<'a>; 2] {
    let head = (first + (second + small)).short();
    [head, ((first - head).pinned() + second).pinned() + small]
}

/// The product of two heads, which is exact, and the rest of the product.
fn wide_product<'a>([head, tail]: [Term<'a>; 2], [other_head, other_tail]: [Term<'a>; 2]) -> [Term<'a>; 2] {
    [(head * other_head).pinned(), head.mul_add(other_tail, tail * (other_head + other_tail)).pinned()]
}

fn halves(x: Term) -> [Term; 2] {
    [x.short(), (x - x.short()).pinned()]
}

/// `1.5 log m`, scaled so that the first two terms of its series, `3s + s³`, have whole coefficients.
fn wide_log_near_one(m: Term) -> [Term; 2] {
    // log m = 2 atanh(s) + 2 atanh(d), where s is a short (m - 1) / (m + 1), and d is tiny.
    let f = (m - 1.0).pinned();
    let s = (f / (m + 1.0)).short();
    let [f_head, f_tail] = halves(f);
    let residual = (-s).mul_add(f_tail, (-s).mul_add(f_head, s.mul_add(-2.0, f).pinned()).pinned());
    let d = residual / (-s).mul_add(f, m + 1.0);
    let square = s * s;
    let [square_head, square_tail] = halves(square);
    let rest = (square * square).mul_add(square.polynomial(&ATANH_REST), square_tail);
    wide_sum((s * 3.0).pinned(), (s * square_head).pinned(), s.mul_add(rest, d * 3.0).pinned())
}

pub(super) fn pow<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let [ln2_head, ln2_tail] = LN_2.split(x);
    let [k, m] = decompose(x.magnitude_bits().float());
    let [main, rest] = wide_product(wide_log_near_one(m), TWO_THIRDS.split(x));
    let log = wide_sum((k * ln2_head).pinned(), main, k.mul_add(ln2_tail, rest).pinned());
    let [main, rest] = wide_product(halves(y), log);

    let [n, step] = ((main + rest) * consts::LOG2_E).rounded_with_exponent_step();
    let (r_head, r_tail) = (n.mul_add(-ln2_head, main).pinned(), n.mul_add(-ln2_tail, rest).pinned());
    let r = r_head + r_tail;
    // Only the last sum has a large rounding error, so powers that a float can hold come out exact.
    let fraction = (r_head + (r * r).mul_add(r.polynomial(&EXP), r_tail).pinned()).pinned() + 1.0;

    // Unlike n, this is right for infinite factors.
    let estimate = y * log[0];
    let usual = estimate.within(normal_limit(x)) & !x.has_sign();
    usual.or_rarely([(fraction.bits() + step).float()], || {
        let n = n.unless(!estimate.within(1000.0), estimate * 2.0);
        [with_special_values(x, y, scale_widely(fraction, n))]
    })[0]
}

/// `x^y` from `exp(y log |x|)`.
fn with_special_values<'a>(x: Term<'a>, y: Term<'a>, magnitude: Term<'a>) -> Term<'a> {
    let is_whole = |value: Term<'a>| value.floor().eq(value);
    let odd = is_whole(y) & !is_whole(y * 0.5);
    let negative = x.has_sign() & x.magnitude_bits().ne(0) & x.within(f64::INFINITY);
    let one = y.eq(0.0) | x.eq(1.0) | (x.eq(-1.0) & y.abs().eq(f64::INFINITY));
    magnitude
        .unless(odd, magnitude.times_sign_of(x))
        .unless(negative & !is_whole(y), f64::NAN)
        .unless(one, 1.0)
}
