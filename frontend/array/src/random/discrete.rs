//! Distributions of counts.
//!
//! A small mean is drawn by adding up probabilities from 0. A large one takes a few trials, whatever its size: see
//! Hörmann, "The transformed rejection method for generating Poisson random variables" and "The generation of binomial
//! random variates" (both 1993). Where the parameters are floats alone, the counts have their type.

use std::f64::consts::{LN_2, TAU};

use super::choices::rules_of_weights;
use super::draw::{Draw, float_type, whole, widened};
use super::{Random, Tag};
use crate::lazy::build;
use crate::{
    Array, DynArray, Edge, Element, Float, Integer, Operand, Scalar, Size, Sizes, cond, stack, while_each,
};

/// Transformed rejection holds from this mean on.
const LARGE_MEAN: f64 = 10.0;
/// With a small mean, the probabilities have vanished long before this count.
const MAX_SMALL_COUNT: i32 = 100;
/// Counts of a larger mean might not fit an `i64`.
const MAX_MEAN: f64 = 9.2e18;

/// What Stirling's formula for `log(k!)` lacks, in the form `(k + 1/2) log(k + 1) - (k + 1) + log(2π) / 2`.
fn stirling_error(k: &DynArray) -> DynArray {
    let number = |value| k.constant_like(value);
    let inverse = (k + number(1.0)).recip();
    let square = &inverse * &inverse;
    let terms = [1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0];
    let series = terms.into_iter().fold(number(-1.0 / 1680.0), |sum, term| sum * &square + number(term));
    // The series is too coarse for the first few.
    let mut factorial = 1.0;
    (0..8).map(f64::from).fold(series * inverse, |others, small| {
        factorial *= small.max(1.0);
        let formula = (small + 0.5) * libm::log(small + 1.0) - (small + 1.0) + libm::log(TAU) / 2.0;
        cond(k.eq(number(small)), number(f64::ln(factorial) - formula), others)
    })
}

/// The logarithm of the Poisson probability of `k`. Its terms are of the size of `k - mean`, so large means stay accurate.
fn log_poisson(k: &DynArray, mean: &DynArray) -> DynArray {
    let number = |value| k.constant_like(value);
    let (next, gap) = (k + number(1.0), k - mean + number(1.0));
    let log_ratio = (&gap / mean).log1p();
    gap - k * log_ratio - (next * number(TAU)).log() * number(0.5) - stirling_error(k)
}

/// The logarithm of the probability of `k` successes, but for a term that does not depend on `k`.
fn log_binomial(k: &DynArray, trials: &DynArray, chance: &DynArray) -> DynArray {
    let failing = chance.constant_like(1.0) - chance;
    log_poisson(k, &(trials * chance)) + log_poisson(&(trials - k), &(trials * failing))
}

/// The curve that transformed rejection draws under, with the names that Hörmann gives its parameters.
struct Hat {
    a: DynArray,
    b: DynArray,
    centre: DynArray,
    height: DynArray,
}

impl Draw {
    /// Inverts the distribution from the probability of 0, given each count's probability over that of the one before.
    fn by_search(
        &mut self,
        is_wanted: Array<bool>,
        first: DynArray,
        ratio: impl FnOnce(&DynArray) -> DynArray,
    ) -> DynArray {
        let (zero, one) = (self.number(0.0), self.number(1.0));
        // Rounding may leave the sum short of the uniform number, which must not send the search far into the tail.
        let negligible = self.by_precision(1e-8, 1e-17);
        let (count, ..) = while_each(
            Array::constant(MAX_SMALL_COUNT),
            (&zero, cond(is_wanted, first, &zero), self.uniform()),
            |(_, mass, left)| left.gt(mass) & mass.gt(negligible),
            |(count, mass, left)| {
                let next = count + one;
                (next.clone(), mass * ratio(&next), left - mass)
            },
        );
        count
    }

    fn by_transformed_rejection(
        &mut self,
        is_wanted: Array<bool>,
        Hat { a, b, centre, height }: Hat,
        most: &DynArray,
        log_mass: impl FnOnce(&DynArray) -> DynArray,
    ) -> DynArray {
        let number = |value| a.constant_like(value);
        self.first_accepted(is_wanted, |trial| {
            let [u, v] = trial.uniforms();
            let u = u - number(0.5);
            let margin = number(0.5) - u.abs();
            let k = ((&a * number(2.0) / &margin + &b) * u + centre).floor();
            let is_under = (v * height / (&a / (&margin * &margin) + &b)).log().le(log_mass(&k));
            (k.clone(), k.ge(number(0.0)) & k.le(most) & is_under)
        })
    }

    pub(super) fn poisson(&mut self, mean: &DynArray) -> DynArray {
        let number = |value| mean.constant_like(value);
        let is_small = mean.lt(number(LARGE_MEAN));
        let small = self.by_search(is_small.clone(), (-mean).exp(), |k| mean / k);
        let b = number(0.931) + number(2.53) * mean.sqrt();
        let hat = Hat {
            a: number(-0.059) + number(0.02483) * &b,
            centre: mean + number(0.43),
            height: number(1.1239) + number(1.1328) / (&b - number(3.4)),
            b,
        };
        let is_large = !&is_small & mean.is_finite();
        let large =
            self.by_transformed_rejection(is_large, hat, &number(f64::INFINITY), |k| log_poisson(k, mean));
        cond(mean.is_finite(), cond(is_small, small, large), mean)
    }

    /// The trials and the result are integers.
    fn binomial(&mut self, trials: &DynArray, chance: &DynArray) -> DynArray {
        let number = |value| chance.constant_like(value);
        // It counts the rarer outcome.
        let (n, p) = (self.real(trials), chance.minimum(number(1.0) - chance));
        let (mean, q) = (&n * &p, number(1.0) - &p);
        let odds = &p / &q;
        let small = self.by_search(mean.lt(number(LARGE_MEAN)), (&n * (-&p).log1p()).exp(), |k| {
            (&n - k + number(1.0)) / k * odds
        });
        let deviation = (&mean * q).sqrt();
        let b = number(1.15) + number(2.53) * &deviation;
        let hat = Hat {
            a: number(-0.0873) + number(0.0248) * &b + number(0.01) * &p,
            centre: &mean + number(0.5),
            height: (number(2.83) + number(5.1) / &b) * deviation,
            b,
        };
        let peak = log_binomial(&(&mean + &p).floor(), &n, &p);
        let is_large = mean.ge(number(LARGE_MEAN));
        let large = self.by_transformed_rejection(is_large, hat, &n, |k| log_binomial(k, &n, &p) - peak);
        let rarer = like(&(small + large), trials).minimum(trials);
        cond(chance.gt(number(0.5)), trials - &rarer, &rarer)
    }

    /// Stadlober's ratio of uniforms, where at most half of the items are marked, and at most half are taken.
    fn hypergeometric(&mut self, marked: &DynArray, total: &DynArray, taken: &DynArray) -> DynArray {
        let number = |value| total.constant_like(value);
        let (others, share) = (total - marked, taken / total);
        let mean = marked * &share;
        let variance = &mean * (&others / total) * ((total - taken) / (total - number(1.0)));
        let width = (variance + number(0.5)).sqrt() * number(1.715_527_769_921_413_5)
            + number(0.898_916_162_058_898_8);
        let log_mass =
            |k: &DynArray| log_binomial(k, marked, &share) + log_binomial(&(taken - k), &others, &share);
        let peak =
            log_mass(&((taken + number(1.0)) * (marked + number(1.0)) / (total + number(2.0))).floor());
        let most = marked.minimum(taken);
        self.first_accepted(most.gt(number(0.0)), |trial| {
            let [u, v] = trial.uniforms();
            let k = (&mean + number(0.5) + width * (v - number(0.5)) / &u).floor();
            let is_under = (u.log() * number(2.0)).le(log_mass(&k) - peak);
            (k.clone(), k.ge(number(0.0)) & k.le(&most) & is_under)
        })
    }
}

/// Whole floats in the type of some integers.
fn like(floats: &DynArray, integers: &DynArray) -> DynArray {
    integers.dtype().map_or_else(|_| integers.clone(), |dtype| floats.cast_to(dtype))
}

impl Random {
    /// Poisson counts. The mean is from 0 to 9.2e18.
    #[track_caller]
    pub fn poisson<T: Float>(&self, shape: impl Into<Sizes>, mean: impl Operand<T>) -> Array<T> {
        self.floats(("poisson", 32), shape, [mean.into_array()], |draw, [mean]| {
            let is_in_range = mean.ge(draw.number(0.0)) & mean.le(draw.number(MAX_MEAN));
            draw.rules.require(is_in_range, "the mean must be from 0 to 9.2e18");
            draw.poisson(&mean)
        })
    }

    /// How many of some trials succeed, if each has this chance.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let heads = Random::new(5).binomial([1000], 100i32, 0.5f32);
    /// assert!((heads.sum(..).to_scalar()? - 50_000).abs() < 800);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn binomial<I: Integer, T: Float>(
        &self,
        shape: impl Into<Sizes>,
        trials: impl Operand<I>,
        chance: impl Operand<T>,
    ) -> Array<I> {
        const TAG: Tag = ("binomial", 33);
        let (trials, chance) = (whole(TAG, &trials.into_array()), widened(TAG, &chance.into_array()));
        let counts = self.draw(TAG, shape.into(), float_type(Some(&chance)), |draw| {
            let is_in_range = chance.ge(draw.number(0.0)) & chance.le(draw.number(1.0));
            draw.rules.require(is_in_range, "the probability must be from 0 to 1");
            draw.rules.not_negative(&trials, "the number of trials");
            draw.binomial(&trials, &chance)
        });
        counts.typed()
    }

    /// How many trials fail before `successes` have succeeded, if each has this chance.
    #[track_caller]
    pub fn negative_binomial<T: Float>(
        &self,
        shape: impl Into<Sizes>,
        successes: impl Operand<T>,
        chance: impl Operand<T>,
    ) -> Array<T> {
        let parameters = [successes.into_array(), chance.into_array()];
        self.floats(("negative_binomial", 34), shape, parameters, |draw, [successes, chance]| {
            let number = |value| chance.constant_like(value);
            let odds = (number(1.0) - &chance) / &chance;
            let far_out = &odds * (&successes + successes.sqrt() * number(10.0));
            draw.rules.require(successes.gt(number(0.0)), "the number of successes must be positive");
            require_possible(draw, &chance);
            draw.rules.require(!far_out.gt(number(MAX_MEAN)), "the counts might pass 9.2e18");
            let mean = draw.gamma(&successes) * odds;
            draw.poisson(&mean)
        })
    }

    /// How many trials are made until one succeeds, if each has this chance.
    #[track_caller]
    pub fn geometric<T: Float>(&self, shape: impl Into<Sizes>, chance: impl Operand<T>) -> Array<T> {
        self.floats(("geometric", 35), shape, [chance.into_array()], |draw, [chance]| {
            require_possible(draw, &chance);
            (draw.uniform().log() / (-chance).log1p()).ceil().maximum(draw.number(1.0))
        })
    }

    /// Counts from 1, whose probabilities go as `p^k / k`, by Kemp's method.
    #[track_caller]
    pub fn log_series<T: Float>(&self, shape: impl Into<Sizes>, p: impl Operand<T>) -> Array<T> {
        self.floats(("log_series", 36), shape, [p.into_array()], |draw, [p]| {
            let is_in_range = p.ge(draw.number(0.0)) & p.lt(draw.number(1.0));
            draw.rules.require(is_in_range, "p must be at least 0 and under 1");
            let [u, v] = draw.trial().uniforms();
            let chance = (u * (-p).log1p()).exp();
            (v.log() / (-chance).log1p()).floor() + draw.number(1.0)
        })
    }

    /// Counts from 1 to 2^63, whose probabilities go as `k^-a`, by Devroye's method. `a` must exceed 1.
    #[track_caller]
    pub fn zipf<T: Float>(&self, shape: impl Into<Sizes>, a: impl Operand<T>) -> Array<T> {
        self.floats(("zipf", 37), shape, [a.into_array()], |draw, [a]| {
            let number = |value| a.constant_like(value);
            draw.rules.require(a.gt(number(1.0)), "a must exceed 1");
            let exponent = number(1.0) - &a;
            let [span, first] = [63.0 * LN_2, LN_2].map(|logarithm| (&exponent * number(logarithm)).expm1());
            draw.first_accepted(a.gt(number(1.0)), |trial| {
                let [u, v] = trial.uniforms();
                let k = ((u * span).log1p() / &exponent).exp().floor().maximum(number(1.0));
                let step = (&exponent * k.recip().log1p()).expm1();
                (k.clone(), (v * &k * step).ge(first))
            })
        })
    }

    /// How many good items are among those `taken` without replacement. The work is done in the float type `T`.
    #[track_caller]
    pub fn hypergeometric<I: Integer, T: Element + Float>(
        &self,
        shape: impl Into<Sizes>,
        good: impl Operand<I>,
        bad: impl Operand<I>,
        taken: impl Operand<I>,
    ) -> Array<I> {
        const TAG: Tag = ("hypergeometric", 38);
        let [good, bad, taken] =
            [good.into_array(), bad.into_array(), taken.into_array()].map(|x| whole(TAG, &x));
        let counts = self.draw(TAG, shape.into(), T::DTYPE, |draw| {
            let total = &good + &bad;
            draw.rules.not_negative(&good.minimum(&bad).minimum(&taken), "a number of items");
            draw.rules.require(total.ge(&good), "the number of all the items does not fit the type");
            draw.rules.require(taken.le(&total), "more items are taken than there are");
            let (marked, picked) = (good.minimum(&bad), taken.minimum(&total - &taken));
            let [marked_real, total, picked_real] = [&marked, &total, &picked].map(|count| draw.real(count));
            let found = like(&draw.hypergeometric(&marked_real, &total, &picked_real), &good);
            let good_ones = cond(marked.eq(&good), &found, &picked - &found);
            cond(picked.eq(&taken), &good_ones, &good - &good_ones)
        });
        counts.typed()
    }

    /// How many of some trials fall in each class, along the last axis of the shape. That axis of `weights` has the
    /// classes' probabilities, or a multiple of them, and `trials` lacks it. The whole draw counts as one position.
    #[track_caller]
    pub fn multinomial<I: Integer, T: Float>(
        &self,
        shape: impl Into<Sizes>,
        trials: impl Operand<I>,
        weights: impl Operand<T>,
    ) -> Array<I> {
        const TAG: Tag = ("multinomial", 39);
        let (trials, weights) = (whole(TAG, &trials.into_array()), widened(TAG, &weights.into_array()));
        let shape: Sizes = shape.into();
        let counts: DynArray = build(TAG.0, |b| {
            let own = weights.sizes()?;
            let (Some((classes, own_batch)), Some((_, batch))) = (own.split_last(), shape.0.split_last())
            else {
                return Err(b.error("the shape and the weights need an axis for the classes"));
            };
            let width = (classes.get()? as usize).next_power_of_two();
            let after = with_axes(&vec![Size::from(0); own_batch.len()], &[width - classes.get()? as usize]);
            let padded =
                weights.pad(vec![0; own.len()], after, Edge::Constant(Scalar::zero(weights.dtype()?)));
            // Each round splits every group of classes in two, so many classes take few rounds.
            let (source, mut counts) = (self.apart(TAG), trials.broadcast_to(batch).insert_axis(-1));
            for groups in (0..width.ilog2()).map(|round| 1 << round) {
                let halves = padded.reshape(with_axes(own_batch, &[groups, 2, width / groups / 2])).sum(-1);
                let (first, both) = (halves.index_axis(-1, 0), halves.sum(-1));
                let chance = cond(both.gt(both.constant_like(0.0)), first / &both, &both);
                let round = source.stream(groups as u32);
                let firsts = round.draw(TAG, with_axes(batch, &[groups]).into(), weights.dtype()?, |draw| {
                    draw.binomial(&counts, &chance)
                });
                counts =
                    stack([firsts.clone(), counts - firsts], -1).reshape(with_axes(batch, &[2 * groups]));
            }
            b.operand(&counts.section(-1, 0, classes, 1).broadcast_to(shape.clone()))
        });
        let mut rules = rules_of_weights(TAG, &weights);
        rules.not_negative(&trials, "the number of trials");
        rules.on(counts).typed()
    }
}

fn with_axes(batch: &[Size], more: &[usize]) -> Vec<Size> {
    batch.iter().cloned().chain(more.iter().map(|&extent| extent.into())).collect()
}

fn require_possible(draw: &mut Draw, chance: &DynArray) {
    let is_in_range = chance.gt(draw.number(0.0)) & chance.le(draw.number(1.0));
    draw.rules.require(is_in_range, "the probability must be over 0 and at most 1");
}
