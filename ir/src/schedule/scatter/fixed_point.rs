//! Sums of `f32` by atomics on 32-bit integers, which every GPU has.
//!
//! A first pass finds each bin's greatest exponent. A second adds the terms as 96-bit integers, in which the significand
//! of a term with that exponent fills bits 32 to 55. So 2^39 terms fit, and each is cut off 2^-55 below the greatest. The
//! order of integer additions does not matter, so a sum has the same bits on every run.

use super::sum::cell;
use crate::kernel::{Address, AtomicOp, Builder, Value};
use crate::{DType, Op};

const FRACTION_BITS: i64 = 23;
const BIAS: i64 = 127;

/// The exponent field of infinities and NaN. A bin that has one keeps the flags below in place of a sum.
const NOT_FINITE: i64 = 255;
const ABOVE: i64 = 1;
const BELOW: i64 = 2;

/// The exponent field of some bits. A subnormal has the same scale as the least normal float.
fn exponent(b: &mut Builder, bits: Value) -> Value {
    let shifted = b.apply_int(Op::Shr, bits, FRACTION_BITS);
    let field = b.apply_int(Op::And, shifted, NOT_FINITE);
    b.apply_int(Op::Max, field, 1)
}

/// The first pass.
pub(super) fn note_exponent(b: &mut Builder, bin: Address, term: Value) {
    let bits = b.apply(Op::Bitcast(DType::U32), &[term]);
    let exponent = exponent(b, bits);
    b.atomic(AtomicOp::Max, bin, exponent);
}

/// The second pass.
pub(super) fn add(b: &mut Builder, bin: Address, term: Value) {
    let bits = b.apply(Op::Bitcast(DType::U32), &[term]);
    let greatest = b.load(bin);
    let is_finite = b.apply_int(Op::Ne, greatest, NOT_FINITE);
    b.branch(is_finite, |b, is_finite| {
        if is_finite {
            let words = aligned(b, bits, greatest);
            add_words(b, bin, words);
        } else {
            let flags = flags(b, bits);
            b.atomic(AtomicOp::Or, cell(bin, 1), flags);
        }
        Vec::new()
    });
}

/// NaN counts as both infinities.
fn flags(b: &mut Builder, bits: Value) -> Value {
    let infinity = NOT_FINITE << FRACTION_BITS;
    let magnitude = b.apply_int(Op::And, bits, i32::MAX.into());
    let sign = b.apply_int(Op::Shr, bits, 31);
    let [above, both, none] = [ABOVE, ABOVE | BELOW, 0].map(|flags| b.int(DType::U32, flags));
    let side = b.apply(Op::Shl, &[above, sign]);
    let is_infinite = b.apply_int(Op::Eq, magnitude, infinity);
    let is_finite = b.apply_int(Op::Lt, magnitude, infinity);
    let not_finite = b.select(is_infinite, side, both);
    b.select(is_finite, none, not_finite)
}

/// A finite term in two's complement, lowest word first.
fn aligned(b: &mut Builder, bits: Value, greatest: Value) -> [Value; 3] {
    let exponent = exponent(b, bits);
    let magnitude = b.apply_int(Op::And, bits, i32::MAX.into());
    let excess = b.apply_int(Op::Sub, exponent, 1);
    let excess = b.apply_int(Op::Shl, excess, FRACTION_BITS);
    let significand = b.apply(Op::Sub, &[magnitude, excess]);
    let [significand, bits] = [significand, bits].map(|word| b.apply(Op::Bitcast(DType::I32), &[word]));
    let (is_negative, negated) = (b.apply_int(Op::Lt, bits, 0), b.apply(Op::Neg, &[significand]));
    let signed = b.select(is_negative, negated, significand);

    let shift = b.apply(Op::Sub, &[greatest, exponent]);
    let shift = b.cast(shift, DType::I32);
    let beyond = b.apply_int(Op::Sub, shift, 32);
    let short = b.apply(Op::Neg, &[beyond]);
    let is_beyond = b.apply_int(Op::Lt, short, 0);
    let lows = [b.apply(Op::Shr, &[signed, beyond]), b.apply(Op::Shl, &[signed, short])];
    let low = b.select(is_beyond, lows[0], lows[1]);
    let words = [low, b.apply(Op::Shr, &[signed, shift]), b.apply_int(Op::Shr, signed, 31)];
    words.map(|word| b.apply(Op::Bitcast(DType::U32), &[word]))
}

/// Whoever makes a word wrap carries into the next.
fn add_words(b: &mut Builder, bin: Address, words: [Value; 3]) {
    let mut carry = b.int(DType::U32, 0);
    for (word, number) in words.into_iter().zip(1..) {
        let addend = b.apply(Op::Add, &[word, carry]);
        let is_due = b.apply_int(Op::Ne, addend, 0);
        let old = b.branch(is_due, |b, is_due| {
            vec![if is_due { b.atomic(AtomicOp::Add, cell(bin, number), addend) } else { addend }]
        });
        let new = b.apply(Op::Add, &[old[0], addend]);
        let wraps = [b.apply(Op::Lt, &[addend, word]), b.apply(Op::Lt, &[new, addend])];
        let wrapped = b.apply(Op::Or, &wraps);
        carry = b.cast(wrapped, DType::U32);
    }
}

pub(super) fn total(b: &mut Builder, cells: &[Value]) -> Value {
    let (greatest, words) = (cells[0], [cells[1], cells[2], cells[3]]);
    let sign = b.apply_int(Op::And, words[2], i32::MIN.into());
    let is_negative = b.apply_int(Op::Ne, sign, 0);
    let magnitude = negated_if(b, is_negative, words);
    let sum = scaled(b, magnitude, greatest);
    let sum = b.apply(Op::Bitcast(DType::U32), &[sum]);
    let finite = b.apply(Op::Or, &[sum, sign]);

    let special = [(ABOVE, f32::INFINITY), (BELOW, f32::NEG_INFINITY)].into_iter();
    let nan = b.constant(f32::NAN.to_bits());
    let not_finite = special.fold(nan, |otherwise, (flag, value)| {
        let (applies, bits) = (b.apply_int(Op::Eq, words[0], flag), b.constant(value.to_bits()));
        b.select(applies, bits, otherwise)
    });
    let is_finite = b.apply_int(Op::Ne, greatest, NOT_FINITE);
    let bits = b.select(is_finite, finite, not_finite);
    b.apply(Op::Bitcast(DType::F32), &[bits])
}

fn negated_if(b: &mut Builder, condition: Value, words: [Value; 3]) -> [Value; 3] {
    let mut carries = b.constant(true);
    words.map(|word| {
        let (complement, carry) = (b.apply(Op::Not, &[word]), b.cast(carries, DType::U32));
        let negated = b.apply(Op::Add, &[complement, carry]);
        let is_zero = b.apply_int(Op::Eq, word, 0);
        carries = b.apply(Op::And, &[carries, is_zero]);
        b.select(condition, negated, word)
    })
}

/// The float that a magnitude stands for. It is taken in digits of 24 bits, each of which converts exactly.
fn scaled(b: &mut Builder, [low, middle, high]: [Value; 3], greatest: Value) -> Value {
    let zero = b.int(DType::U32, 0);
    let digits = [(low, 0, zero), (low, 24, middle), (middle, 16, high), (high, 8, zero)];
    let digits = digits.map(|(word, shift, next)| {
        let parts = [b.apply_int(Op::Shr, word, shift), b.apply_int(Op::Shl, next, 32 - shift)];
        let joined = b.apply(Op::Or, &parts);
        let digit = b.apply_int(Op::And, joined, (1 << 24) - 1);
        b.cast(digit, DType::F32)
    });
    let step = b.constant(0.5f32.powi(24));
    let leading =
        digits[1..].iter().fold(digits[0], |lower, &digit| b.apply(Op::MulAdd, &[lower, step, digit]));

    // The leading digit's unit is bit 72. Its power of two is applied in halves, which are normal floats.
    let greatest = b.cast(greatest, DType::I32);
    let exponent = b.apply_int(Op::Add, greatest, 72 - 32 - FRACTION_BITS - BIAS);
    let half = b.apply_int(Op::Shr, exponent, 1);
    let rest = b.apply(Op::Sub, &[exponent, half]);
    [half, rest].into_iter().fold(leading, |product, exponent| {
        let field = b.apply_int(Op::Add, exponent, BIAS);
        let bits = b.apply_int(Op::Shl, field, FRACTION_BITS);
        let power = b.apply(Op::Bitcast(DType::F32), &[bits]);
        b.apply(Op::Mul, &[product, power])
    })
}
