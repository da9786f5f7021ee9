//! Unsigned integers of several 32-bit words. No shift here has a count of 32 or more, which machines disagree on.

use std::{array, ops};

use crate::maths::term::Term;
use crate::{DType, Scalar};

/// The lowest word comes first.
#[derive(Clone, Copy)]
pub(super) struct Words<'a, const N: usize>(pub [Term<'a>; N]);

pub(super) type Pair<'a> = Words<'a, 2>;

pub(super) const SIGN: i64 = 1 << 31;

pub(super) fn word<'a>(value: i64) -> Term<'a> {
    Term::Known(Scalar::from_int(DType::U32, value.into()))
}

/// 1 or 0.
pub(super) fn flag(condition: Term) -> Term {
    condition.cast(DType::U32)
}

/// All ones if the top bit is set, and otherwise 0.
pub(super) fn spread_sign(word: Term) -> Term {
    (word.bits() >> 31).unsigned()
}

/// For a word that is not 0. With no two ones side by side, the conversion cannot round up to the next power of two.
fn leading_zeros(word: Term) -> Term {
    (127 + 31) - ((word & !(word >> 1)).cast(DType::F32).unsigned() >> 23)
}

impl<'a, const N: usize> Words<'a, N> {
    pub fn of(value: u64) -> Self {
        Words(array::from_fn(|k| word(value.checked_shr(32 * k as u32).unwrap_or(0) as i64)))
    }

    pub fn extended(low: Term<'a>) -> Self {
        Words(array::from_fn(|k| if k == 0 { low } else { word(0) }))
    }

    pub fn low(self) -> Term<'a> {
        self.0[0]
    }

    pub fn high(self) -> Term<'a> {
        self.0[N - 1]
    }

    pub fn with_high(mut self, high: Term<'a>) -> Self {
        self.0[N - 1] = high;
        self
    }

    pub fn zip(self, other: Self, join: impl Fn(Term<'a>, Term<'a>) -> Term<'a>) -> Self {
        Words(array::from_fn(|k| join(self.0[k], other.0[k])))
    }

    /// These words, or `other` where the condition holds.
    pub fn unless(self, condition: Term<'a>, other: Self) -> Self {
        self.zip(other, |own, other| own.unless(condition, other))
    }

    /// These words where the condition holds, and otherwise what `rare` computes, under a branch.
    pub fn or_rarely(self, is_usual: Term<'a>, rare: impl Fn() -> Self) -> Self {
        Words(is_usual.or_rarely(self.0, || rare().0))
    }

    pub fn is_zero(self) -> Term<'a> {
        self.0[1..].iter().fold(self.low(), |any, &next| any | next).eq(0)
    }

    pub fn eq(self, other: Self) -> Term<'a> {
        self.zip(other, |a, b| a ^ b).is_zero()
    }

    pub fn lt(self, other: Self) -> Term<'a> {
        let higher = self.0.into_iter().zip(other.0).skip(1);
        higher.fold(self.low().lt(other.low()), |below, (a, b)| a.lt(b).unless(a.eq(b), below))
    }

    /// The order in two's complement.
    pub fn signed_lt(self, other: Self) -> Term<'a> {
        self.with_high(self.high() ^ SIGN).lt(other.with_high(other.high() ^ SIGN))
    }

    /// The negation if `mask` is all ones, and no change if it is 0.
    pub fn negated_by(self, mask: Term<'a>) -> Self {
        Words(self.0.map(|word| word ^ mask)) - Words([mask; N])
    }

    /// Sets the lowest bit if some bits that were lost are not all 0, so that rounding still sees them.
    pub fn sticking(mut self, lost: Term<'a>) -> Self {
        self.0[0] = self.0[0] | flag(lost.ne(0));
        self
    }

    /// For a number that is not 0.
    pub fn leading_zeros(self) -> Term<'a> {
        let lowest = (self.low(), word(32 * (N as i64 - 1)));
        let (top, skipped) = (1..N).fold(lowest, |(top, skipped), k| {
            let counts = self.0[k].ne(0);
            (top.unless(counts, self.0[k]), skipped.unless(counts, 32 * (N - 1 - k) as i64))
        });
        leading_zeros(top) + skipped
    }

    /// The count is under the width.
    pub fn shifted_left(mut self, count: Term<'a>) -> Self {
        for step in (0..N.ilog2()).map(|level| 1 << level) {
            let moved = array::from_fn(|k| if k < step { word(0) } else { self.0[k - step] });
            self = self.unless((count & (32 * step as i64)).ne(0), Words(moved));
        }
        let bits = count & 31;
        let from_below = |k: usize| if k == 0 { word(0) } else { top_bits(self.0[k - 1], bits) };
        Words(array::from_fn(|k| (self.0[k] << bits) | from_below(k)))
    }

    /// The count is under the width, and `fill` comes in at the top. Also gives a word that is 0 unless a 1 was lost.
    pub fn shifted_right(mut self, count: Term<'a>, fill: Term<'a>) -> (Self, Term<'a>) {
        let mut lost = word(0);
        for step in (0..N.ilog2()).map(|level| 1 << level) {
            let moves = (count & (32 * step as i64)).ne(0);
            lost = lost.unless(moves, self.0[..step].iter().fold(lost, |lost, &next| lost | next));
            self = self.unless(moves, Words(array::from_fn(|k| *self.0.get(k + step).unwrap_or(&fill))));
        }
        let bits = count & 31;
        let shifted =
            array::from_fn(|k| (self.0[k] >> bits) | bottom_bits(*self.0.get(k + 1).unwrap_or(&fill), bits));
        (Words(shifted), lost | bottom_bits(self.low(), bits))
    }

    /// Shifts a number whose top bit is 0 to the right, by any count, [sticking](Words::sticking) what is lost.
    pub fn aligned(self, count: Term<'a>) -> Self {
        let (shifted, lost) = self.shifted_right(count.min(32 * N as i64 - 1), word(0));
        shifted.sticking(lost)
    }
}

/// The first `count` bits of a word, moved to its bottom. The count is under 32.
fn top_bits<'a>(word: Term<'a>, count: Term<'a>) -> Term<'a> {
    match count.known().map(Scalar::bits) {
        Some(0) => count,
        Some(known) => word >> (32 - known as i64),
        None => word >> 1 >> (count ^ 31),
    }
}

/// The last `count` bits of a word, moved to its top. The count is under 32.
fn bottom_bits<'a>(word: Term<'a>, count: Term<'a>) -> Term<'a> {
    match count.known().map(Scalar::bits) {
        Some(0) => count,
        Some(known) => word << (32 - known as i64),
        None => word << 1 << (count ^ 31),
    }
}

impl<'a> Pair<'a> {
    pub fn product_of(a: Term<'a>, b: Term<'a>) -> Self {
        Words([a * b, a.mul_high(b)])
    }

    /// All 128 bits. A product of two words has room for two more words to be added.
    pub fn wide_product(self, other: Self) -> Words<'a, 4> {
        let lowest = Pair::product_of(self.low(), other.low());
        let first = Pair::product_of(self.high(), other.low()) + Pair::extended(lowest.high());
        let second = Pair::product_of(self.low(), other.high()) + Pair::extended(first.low());
        let carries = Pair::extended(first.high()) + Pair::extended(second.high());
        let top = Pair::product_of(self.high(), other.high()) + carries;
        Words([lowest.low(), second.low(), top.low(), top.high()])
    }
}

impl<'a> Words<'a, 4> {
    /// The upper half, [sticking](Words::sticking) the lower.
    pub fn upper(self) -> Pair<'a> {
        Words([self.0[2], self.0[3]]).sticking(self.0[0] | self.0[1])
    }
}

impl<const N: usize> ops::Add for Words<'_, N> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let mut carry = word(0);
        Words(array::from_fn(|k| {
            let sum = self.0[k] + other.0[k];
            let total = sum + carry;
            carry = flag(if k == 0 { sum.lt(self.0[k]) } else { sum.lt(self.0[k]) | total.lt(sum) });
            total
        }))
    }
}

impl<const N: usize> ops::Sub for Words<'_, N> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let mut borrow = word(0);
        Words(array::from_fn(|k| {
            let (difference, is_short) = (self.0[k] - other.0[k], self.0[k].lt(other.0[k]));
            let total = difference - borrow;
            borrow = flag(if k == 0 { is_short } else { is_short | difference.lt(borrow) });
            total
        }))
    }
}

impl ops::Mul for Pair<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let lowest = Pair::product_of(self.low(), other.low());
        lowest.with_high(lowest.high() + self.low() * other.high() + self.high() * other.low())
    }
}

impl<const N: usize> ops::Shl<i64> for Words<'_, N> {
    type Output = Self;

    fn shl(self, count: i64) -> Self {
        self.shifted_left(word(count))
    }
}

impl<const N: usize> ops::Shr<i64> for Words<'_, N> {
    type Output = Self;

    fn shr(self, count: i64) -> Self {
        self.shifted_right(word(count), word(0)).0
    }
}
