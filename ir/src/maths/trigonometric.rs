//! Sine, cosine and tangent, from `|x| = n π/2 + r` with |r| ≤ π/4.

use std::array;
use std::f64::consts;

use super::coefficients::{COS, SIN, TAN};
use super::term::Term;
use crate::Scalar;

/// π/2 in pieces, for Cody and Waite's reduction. Under the limit beside them, `n` times each of the first
/// three is exact, and so are the first two subtractions.
const SINGLE_STEPS: (f64, [f64; 4]) =
    (8000.0, [1.57080078125, -4.470348358154297e-6, 1.5890691429376602e-8, 2.563344151594519e-12]);
const DOUBLE_STEPS: (f64, [f64; 4]) =
    (6e6, [1.5707963267341256, 6.077105485502443e-11, -4.978996249574486e-17, -9.403137205957857e-27]);

/// The binary digits of 2/π.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b6bab,
];
/// The binary digits of π/4.
const QUARTER_PI: u64 = 0xc90fdaa22168c234;

/// Gives an integer whose two low bits are those of `n`, and `r`.
fn reduce(x: Term) -> [Term; 2] {
    let (limit, [first, later @ ..]) = x.by_width(SINGLE_STEPS, DOUBLE_STEPS);
    let a = x.magnitude_bits().float();
    let n = (a * consts::FRAC_2_PI).round();
    let r = later.iter().fold(n.mul_add(-first, a), |r, piece| n.mul_add(-piece, r.pinned()));
    x.within(limit).or_rarely([n.low_bits(0), r], || {
        let [n, r] = reduce_huge(a);
        [n, r.unless(!x.within(f64::INFINITY), f64::NAN)]
    })
}

/// Payne and Hanek's reduction: multiplies the significand by just those digits of 2/π that matter modulo 4.
fn reduce_huge(a: Term) -> [Term; 2] {
    let (width, unit) = (a.width(), a.exponent_unit());
    let significand = (a.unsigned() & (unit - 1)) | unit;
    let exponent = a.unsigned() >> a.fraction_bits();
    let [first, second, third] = digits_from(exponent + (width - 2 - a.bias() - a.fraction_bits()));

    // The two words of the product hold two whole bits, and then the fraction.
    let low = significand * second + high_product(significand, third);
    let carry = low.lt(significand * second).cast(low.dtype());
    let high = significand * first + high_product(significand, second) + carry;
    let n = (high + (1 << (width - 3))) >> (width - 2);
    let (high, low) = ((high << 2) | (low >> (width - 2)), low << 2);

    // Read as signed, the fraction is the distance from the nearest n. No float cancels a whole word of it.
    let sign = (high.bits() >> (width - 1)).unsigned();
    let (high, low) = (high ^ sign, low ^ sign);
    let top_bit = (high.bits().converted().unsigned() >> a.fraction_bits()) - a.bias();
    let zeros = (width - 1 - top_bit) & (width - 1);
    let quarter_pi = Term::Known(Scalar::from_bits(high.dtype(), QUARTER_PI >> (64 - width)));
    let radians = high_product(shift_in(high, low, zeros), quarter_pi) >> 1;
    let scale = ((a.bias() + 2 - width - zeros) << a.fraction_bits()).float();
    [n.bits(), (radians.bits().converted() * scale).times_sign_of(sign)]
}

/// Three words of 2/π from a bit position, which counts from a word of zeros before the point.
fn digits_from(position: Term) -> [Term; 3] {
    let width = position.width();
    let word = |index: usize| {
        let digits = index.checked_sub(1).map_or(0, |index| match width {
            32 => TWO_OVER_PI[index / 2] >> (32 - index % 2 * 32),
            _ => TWO_OVER_PI[index],
        });
        Term::Known(Scalar::from_bits(position.dtype(), digits))
    };
    // A barrel shifter stands in for a table: each bit of the position moves the words, or leaves them.
    let mut words: [Term; 20] = array::from_fn(word);
    let mut count = position.by_width(8, 20);
    for &step in position.by_width::<&[usize]>(&[4, 2, 1], &[16, 8, 4, 2, 1]) {
        let moves = (position & (step as i64 * width)).ne(0);
        for index in 0..(count - step).min(step + 3) {
            words[index] = words[index].unless(moves, words[index + step]);
        }
        count = step + 3;
    }
    array::from_fn(|index| shift_in(words[index], words[index + 1], position & (width - 1)))
}

/// The high word of two that are shifted left together.
fn shift_in<'a>(high: Term<'a>, low: Term<'a>, count: Term<'a>) -> Term<'a> {
    (high << count) | (low >> 1 >> (high.width() - 1 - count))
}

/// The high word of an unsigned product.
fn high_product<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    if a.width() == 32 {
        return a.mul_high(b);
    }
    let halves = |word: Term<'a>| (word >> 32, word & 0xffff_ffff);
    let ((a_high, a_low), (b_high, b_low)) = (halves(a), halves(b));
    let (carried, middle) = halves(a_high * b_low + ((a_low * b_low) >> 32));
    a_high * b_high + carried + ((a_low * b_high + middle) >> 32)
}

/// Moves one of the low bits of `n` to the place of the sign.
fn as_sign(n: Term, bit: i64) -> Term {
    n << (n.width() - 1 - bit)
}

fn sin_and_cos_near_zero(r: Term) -> [Term; 2] {
    let square = r * r;
    [r.odd_series(&SIN), square.polynomial(&COS).mul_add(square, 1.0)]
}

pub(super) fn sin(x: Term) -> Term {
    let [n, r] = reduce(x);
    let [sin, cos] = sin_and_cos_near_zero(r);
    sin.unless(as_sign(n, 0).has_sign(), cos).times_sign_of(as_sign(n, 1) ^ x.bits())
}

pub(super) fn cos(x: Term) -> Term {
    let [n, r] = reduce(x);
    let [sin, cos] = sin_and_cos_near_zero(r);
    cos.unless(as_sign(n, 0).has_sign(), sin).times_sign_of(as_sign(n, 1) ^ as_sign(n, 0))
}

pub(super) fn tan(x: Term) -> Term {
    let [n, r] = reduce(x);
    let tan = r.odd_series(&TAN);
    tan.unless(as_sign(n, 0).has_sign(), -1.0 / tan).times_sign_of(x)
}
