//! Integers in a range, and choices among items: with and without weights, and with and without replacement.

use fusewire_ir::{DType, Op};

use super::draw::{Draw, Rules, float_type, whole, widened};
use super::{Random, Tag};
use crate::lazy::build;
use crate::{
    Array, Dyn, DynArray, Edge, Element, Float, Integer, Operand, Scalar, Size, Sizes, cond, sort_by_key,
};

/// Twice the count and this many more draws have too few distinct values less than once in 2^128 times.
const SPARE_DRAWS: usize = 128;

/// `floor(fraction * (span + 1))`, for a fraction of 128 bits. All are in words, the lowest first.
fn scaled(fraction: &[Array<u32>; 4], span: &[Array<u32>]) -> Vec<Array<u32>> {
    let mut total = fraction.to_vec();
    for (shift, factor) in span.iter().enumerate() {
        let mut carry = Array::<u32>::constant(0);
        for (word, sum) in fraction.iter().zip(&mut total[shift..]) {
            let partial = word * factor + &*sum;
            let high = word.binary::<u32>("integers", Op::MulHigh, factor) + partial.lt(&*sum).cast::<u32>();
            *sum = partial + &carry;
            carry = high + sum.lt(&carry).cast::<u32>();
        }
        total.push(carry);
    }
    total.split_off(fraction.len())
}

/// For weights along the last axis.
pub(super) fn rules_of_weights(tag: Tag, weights: &DynArray) -> Rules {
    let (mut rules, zero, total) = (Rules::new(tag), weights.constant_like(0.0), weights.sum(-1));
    rules.require(weights.ge(&zero), "a probability is negative or NaN");
    rules.require(total.gt(zero) & total.is_finite(), "the probabilities must have a positive, finite sum");
    rules
}

#[track_caller]
fn vector<T: Float>(tag: Tag, weights: &Array<T>) -> DynArray {
    build(tag.0, |b| {
        let node = b.operand(&widened(tag, weights))?;
        b.ensure(node.ty.shape.len() == 1, || format!("the weights need one axis, but are {}", node.ty))?;
        Ok(node)
    })
}

impl Random {
    /// Integers from `low` to `high`, both included. Each comes of 128 random bits, so the probabilities are even to
    /// one part in 2^64, and the values do not depend on the type.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let dice = Random::new(1).integers([600], 1u8, 6u8);
    /// assert_eq!([dice.min(..).to_scalar()?, dice.max(..).to_scalar()?], [1, 6]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn integers<T: Integer>(
        &self,
        shape: impl Into<Sizes>,
        low: impl Operand<T>,
        high: impl Operand<T>,
    ) -> Array<T> {
        const TAG: Tag = ("integers", 48);
        let (low, high, shape) =
            (whole(TAG, &low.into_array()), whole(TAG, &high.into_array()), shape.into());
        let (dtype, fraction) = (low.dtype().unwrap_or(DType::U32), self.words(TAG, shape.clone()));
        let span = (&high - &low).cast_to(dtype.unsigned());
        let offset = if dtype.bits() > 32 {
            let (span, shift) = (span.typed::<u64>(), Array::<u64>::constant(32));
            let words = scaled(&fraction, &[span.cast(), (&span >> &shift).cast()]);
            (words[0].cast::<u64>() | (words[1].cast::<u64>() << shift)).cast_to(dtype)
        } else {
            scaled(&fraction, &[span.cast()])[0].cast_to(dtype)
        };
        let mut rules = Rules::new(TAG);
        rules.require(low.le(high), "the range is empty");
        rules.on((low + offset).broadcast_to(shape)).typed()
    }

    /// Indices into a vector of weights, each with a probability in proportion to its weight.
    #[track_caller]
    pub fn weighted<T: Float>(&self, shape: impl Into<Sizes>, weights: &Array<T>) -> Array<i32> {
        const TAG: Tag = ("weighted", 49);
        let weights = vector(TAG, weights);
        let shares = self.draw(TAG, shape.into(), float_type(Some(&weights)), Draw::uniform);
        let ends = weights.cumsum(0);
        rules_of_weights(TAG, &weights).on(ends.upper_bound(shares * ends.index_axis(0, weights.size(0) - 1)))
    }

    /// The positions of the last axis in a random order, which is another for each line. The whole draw counts as one
    /// position, as do the two that follow.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let order = Random::new(1).permutation([52]);
    /// let deck = Array::<i32>::positions([52], 0).gather(&order, Edge::Error);
    /// assert_eq!(deck.sort(0).to_vec()?, Vec::from_iter(0..52));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn permutation(&self, shape: impl Into<Sizes>) -> Array<i32> {
        const TAG: Tag = ("permutation", 50);
        let shape: Sizes = shape.into();
        // Keys of one word would often tie, and tied elements keep their order. A second sort by other keys mends that.
        let [first, second, ..] = self.apart(TAG).words(TAG, shape);
        sort_by_key(&second, first.argsort(-1), -1)
    }

    /// `count` different integers from 0 up to but not including `population`, in a random order. The work depends on
    /// the count alone.
    #[track_caller]
    pub fn distinct<T: Element + Integer>(&self, count: usize, population: u64) -> Array<T> {
        const TAG: Tag = ("distinct", 51);
        build(TAG.0, |b| {
            let last = i128::from(population) - 1;
            b.ensure(count as u64 <= population, || format!("it cannot take {count} of {population} items"))?;
            b.ensure(last <= Scalar::highest(T::DTYPE).to_int(), || {
                format!("{last} does not fit {}", T::DTYPE)
            })?;
            let draws = count.saturating_mul(2).saturating_add(SPARE_DRAWS);
            if population <= (draws as u64).saturating_mul(2) {
                return b
                    .operand(&self.permutation([population as usize]).section(0, 0, count, 1).cast::<T>());
            }
            // At most one draw in four repeats an earlier one. Those go to the back, and the rest keep their order.
            let last = DynArray::constant(Scalar::from_int(T::DTYPE, last));
            let drawn = self.apart(TAG).integers::<Dyn>([draws], last.constant_like(0.0), last);
            let places = Array::<i32>::positions([draws], 0);
            let (sorted, turns) = sort_by_key(&drawn, (&drawn, &places), 0);
            let repeats = places.gt(Array::constant(0)) & sorted.eq(sorted.shift([-1], Edge::Clamp));
            let kept = sort_by_key(&cond(repeats, Array::constant(i32::MAX), turns), sorted, 0);
            b.operand(&kept.section(0, 0, count, 1))
        })
    }

    /// As [`Random::weighted`], where an index that has been drawn is not drawn again. It is the method of Efraimidis
    /// and Spirakis: the indices whose exponential clocks ring first.
    #[track_caller]
    pub fn weighted_distinct<T: Float>(&self, count: impl Into<Size>, weights: &Array<T>) -> Array<i32> {
        const TAG: Tag = ("weighted_distinct", 52);
        let (weights, count) = (vector(TAG, weights), count.into());
        let dtype = float_type(Some(&weights));
        let waits = self.apart(TAG).draw(TAG, [weights.size(0)].into(), dtype, Draw::exponential);
        let possible = weights.gt(weights.constant_like(0.0)).cast::<i32>().sum(0);
        let mut rules = rules_of_weights(TAG, &weights);
        rules.require(possible.ge(count.to_array::<i32>()), "too few of the probabilities are positive");
        rules.on((waits.log() - weights.log()).argsort(0).section(0, 0, count, 1))
    }
}
