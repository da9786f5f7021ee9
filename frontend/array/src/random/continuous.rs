//! Distributions of real numbers. Those that only a place and a scale would change are given in their standard form.

use std::f64::consts::{PI, TAU};

use super::Random;
use super::draw::Draw;
use crate::{Array, DynArray, Element, Float, Operand, Sizes, cond};

/// A gamma number as `size * exp(log_factor)`. With a small parameter the product underflows, though ratios of
/// such numbers do not.
struct Gamma {
    size: DynArray,
    log_factor: DynArray,
}

impl Draw {
    /// Marsaglia and Tsang, "A simple method for generating gamma variables" (2000).
    fn gamma_in_parts(&mut self, k: &DynArray) -> Gamma {
        let number = |value| k.constant_like(value);
        // Where this is a constant, the factor that small parameters need is left out of the kernel.
        let known = k.plain_number().map(|k| Array::constant(k.to_float() < 1.0));
        let is_small = known.unwrap_or_else(|| k.lt(number(1.0)));
        let d = k + cond(&is_small, number(2.0 / 3.0), number(-1.0 / 3.0));
        let c = (&d * number(9.0)).rsqrt();
        let root = self.first_accepted(d.is_finite(), |trial| {
            let [x, u] = trial.normal_and_uniform();
            let w = &c * &x;
            // This is `1 - v + log(v)` for `v = (1 + w)^3`, with less cancellation.
            let gap = (w.log1p() - &w) * number(3.0) - &w * &w * (&w + number(3.0));
            let is_accepted = w.gt(number(-1.0)) & u.log().lt(&x * &x * number(0.5) + &d * gap);
            (w, is_accepted)
        }) + number(1.0);
        let log_factor = -self.exponential() / k.maximum(self.by_precision(1e-36, 1e-305));
        let log_factor = cond(k.eq(number(0.0)), number(f64::NEG_INFINITY), log_factor);
        Gamma { size: d * root.powi(3), log_factor: cond(is_small, log_factor, number(0.0)) }
    }

    pub(super) fn gamma(&mut self, k: &DynArray) -> DynArray {
        let Gamma { size, log_factor } = self.gamma_in_parts(k);
        size * log_factor.exp()
    }

    /// The second of two gamma numbers over the first.
    fn gamma_ratio(&mut self, first: &DynArray, second: &DynArray) -> DynArray {
        let (below, above) = (self.gamma_in_parts(first), self.gamma_in_parts(second));
        above.size / below.size * (above.log_factor - below.log_factor).exp()
    }
}

impl Random {
    /// Exponential numbers with mean 1.
    #[track_caller]
    pub fn exponential<T: Element + Float>(&self, shape: impl Into<Sizes>) -> Array<T> {
        self.floats(("exponential", 3), shape, [], |draw, []| draw.exponential())
    }

    /// Cauchy numbers whose quartiles are -1 and 1.
    #[track_caller]
    pub fn cauchy<T: Element + Float>(&self, shape: impl Into<Sizes>) -> Array<T> {
        self.floats(("cauchy", 4), shape, [], |draw, []| cauchy(&draw.uniform()))
    }

    /// Numbers with the density `exp(-|x|) / 2`.
    #[track_caller]
    pub fn laplace<T: Element + Float>(&self, shape: impl Into<Sizes>) -> Array<T> {
        self.floats(("laplace", 5), shape, [], |draw, []| {
            let [size, side] = draw.trial().uniforms();
            size.log().copysign(side - draw.number(0.5))
        })
    }

    /// Numbers that are under `x` with the probability `1 / (1 + exp(-x))`.
    #[track_caller]
    pub fn logistic<T: Element + Float>(&self, shape: impl Into<Sizes>) -> Array<T> {
        self.floats(("logistic", 6), shape, [], |draw, []| {
            let u = draw.uniform();
            (&u / (draw.number(1.0) - &u)).log()
        })
    }

    /// Numbers that are under `x` with the probability `exp(-exp(-x))`.
    #[track_caller]
    pub fn gumbel<T: Element + Float>(&self, shape: impl Into<Sizes>) -> Array<T> {
        self.floats(("gumbel", 7), shape, [], |draw, []| -draw.exponential().log())
    }

    /// The lengths of pairs of normal numbers.
    #[track_caller]
    pub fn rayleigh<T: Element + Float>(&self, shape: impl Into<Sizes>) -> Array<T> {
        self.floats(("rayleigh", 8), shape, [], |draw, []| (draw.exponential() * draw.number(2.0)).sqrt())
    }

    /// Numbers whose logarithms are normal, with this mean and standard deviation.
    #[track_caller]
    pub fn lognormal<T: Float>(
        &self,
        shape: impl Into<Sizes>,
        mean: impl Operand<T>,
        sigma: impl Operand<T>,
    ) -> Array<T> {
        self.floats(
            ("lognormal", 9),
            shape,
            [mean.into_array(), sigma.into_array()],
            |draw, [mean, sigma]| {
                draw.rules.not_negative(&sigma, "sigma");
                (mean + sigma * draw.normal()).exp()
            },
        )
    }

    /// Numbers that exceed `x` with the probability `exp(-x^a)`. With an `a` of 0 they are 0.
    #[track_caller]
    pub fn weibull<T: Float>(&self, shape: impl Into<Sizes>, a: impl Operand<T>) -> Array<T> {
        self.floats(("weibull", 10), shape, [a.into_array()], |draw, [a]| {
            draw.rules.not_negative(&a, "a");
            let zero = draw.number(0.0);
            cond(a.eq(&zero), &zero, (draw.exponential().log() / &a).exp())
        })
    }

    /// Numbers from 0 that exceed `x` with the probability `(1 + x)^-a`.
    #[track_caller]
    pub fn pareto<T: Float>(&self, shape: impl Into<Sizes>, a: impl Operand<T>) -> Array<T> {
        self.floats(("pareto", 11), shape, [a.into_array()], |draw, [a]| {
            draw.rules.positive(&a, "a");
            (draw.exponential() / a).expm1()
        })
    }

    /// Numbers between 0 and 1 that are under `x` with the probability `x^a`.
    #[track_caller]
    pub fn power<T: Float>(&self, shape: impl Into<Sizes>, a: impl Operand<T>) -> Array<T> {
        self.floats(("power", 12), shape, [a.into_array()], |draw, [a]| {
            draw.rules.positive(&a, "a");
            (-draw.exponential() / a).exp()
        })
    }

    /// Numbers whose density rises in a straight line from `left` to `mode`, and falls in another to `right`.
    #[track_caller]
    pub fn triangular<T: Float>(
        &self,
        shape: impl Into<Sizes>,
        left: impl Operand<T>,
        mode: impl Operand<T>,
        right: impl Operand<T>,
    ) -> Array<T> {
        let corners = [left.into_array(), mode.into_array(), right.into_array()];
        self.floats(("triangular", 13), shape, corners, |draw, [left, mode, right]| {
            let (u, width) = (draw.uniform(), &right - &left);
            draw.rules.require(!(left.gt(&mode) | mode.gt(&right)), "the mode must lie from left to right");
            draw.rules.positive(&width, "the width");
            let share = (&mode - &left) / &width;
            let rising = left + &width * (&u * &share).sqrt();
            let falling = right - width * ((draw.number(1.0) - &u) * (draw.number(1.0) - &share)).sqrt();
            cond(u.le(share), rising, falling)
        })
    }

    /// Inverse Gaussian numbers, by the method of Michael, Schucany and Haas.
    #[track_caller]
    pub fn wald<T: Float>(
        &self,
        shape: impl Into<Sizes>,
        mean: impl Operand<T>,
        scale: impl Operand<T>,
    ) -> Array<T> {
        self.floats(("wald", 14), shape, [mean.into_array(), scale.into_array()], |draw, [mean, scale]| {
            draw.rules.positive(&mean, "the mean");
            draw.rules.positive(&scale, "the scale");
            let ([x, u], one, two) = (draw.trial().normal_and_uniform(), draw.number(1.0), draw.number(2.0));
            let w = &mean / (scale * &two) * &x * &x;
            let ratio = &one + &w + w.sqrt() * (two + &w).sqrt();
            cond((u * (one + &ratio)).le(&ratio), &mean / &ratio, &mean * &ratio)
        })
    }

    /// Angles from -π to π, whose density goes as `exp(kappa * cos(x - mu))`, by the method of Best and Fisher.
    #[track_caller]
    pub fn von_mises<T: Float>(
        &self,
        shape: impl Into<Sizes>,
        mu: impl Operand<T>,
        kappa: impl Operand<T>,
    ) -> Array<T> {
        self.floats(("von_mises", 15), shape, [mu.into_array(), kappa.into_array()], |draw, [mu, kappa]| {
            draw.rules.not_negative(&kappa, "kappa");
            let number = |value| kappa.constant_like(value);
            // A proposal is the tangent of half the angle, in which nothing cancels at any concentration.
            let least = number(0.5) + number(0.25) / (kappa.hypot(number(0.5)) + &kappa);
            let spread = (&least / (&least + &kappa * number(2.0))).sqrt();
            let unscaled = draw.first_accepted(kappa.is_finite(), |trial| {
                let [u, v] = trial.uniforms();
                let proposal = cauchy(&u);
                let square = (&spread * &proposal).powi(2);
                let y = &least + &kappa * number(2.0) * &square / (number(1.0) + &square);
                (proposal, (&y / v).log().ge(&y - number(1.0)))
            });
            let angle = mu + (spread * unscaled).atan() * number(2.0);
            cond(
                angle.abs().le(number(PI)),
                &angle,
                (&angle + number(PI)).floor_mod(number(TAU)) - number(PI),
            )
        })
    }

    /// Gamma numbers whose mean and variance are both `k`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let k = Array::from(vec![0.5f32, 20.0]);
    /// let means = Random::new(3).gamma([10_000, 2], &k).mean(0);
    /// assert!((means / k - 1.0).abs().max(..).to_scalar()? < 0.05);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn gamma<T: Float>(&self, shape: impl Into<Sizes>, k: impl Operand<T>) -> Array<T> {
        self.floats(("gamma", 16), shape, [k.into_array()], |draw, [k]| {
            draw.rules.not_negative(&k, "the shape parameter");
            draw.gamma(&k)
        })
    }

    /// Numbers between 0 and 1, whose density goes as `x^(a - 1) (1 - x)^(b - 1)`.
    #[track_caller]
    pub fn beta<T: Float>(
        &self,
        shape: impl Into<Sizes>,
        a: impl Operand<T>,
        b: impl Operand<T>,
    ) -> Array<T> {
        self.floats(("beta", 17), shape, [a.into_array(), b.into_array()], |draw, [a, b]| {
            draw.rules.positive(&a, "a");
            draw.rules.positive(&b, "b");
            (draw.gamma_ratio(&a, &b) + draw.number(1.0)).recip()
        })
    }

    /// Sums of the squares of `freedom` normal numbers. The degrees of freedom need not be whole.
    #[track_caller]
    pub fn chi_square<T: Float>(&self, shape: impl Into<Sizes>, freedom: impl Operand<T>) -> Array<T> {
        self.floats(("chi_square", 18), shape, [freedom.into_array()], |draw, [freedom]| {
            draw.rules.positive(&freedom, "the degrees of freedom");
            draw.gamma(&(freedom * draw.number(0.5))) * draw.number(2.0)
        })
    }

    /// As [`Random::chi_square`], for normal numbers whose means have squares that add up to `noncentrality`.
    #[track_caller]
    pub fn noncentral_chi_square<T: Float>(
        &self,
        shape: impl Into<Sizes>,
        freedom: impl Operand<T>,
        noncentrality: impl Operand<T>,
    ) -> Array<T> {
        let parameters = [freedom.into_array(), noncentrality.into_array()];
        self.floats(("noncentral_chi_square", 19), shape, parameters, |draw, [freedom, noncentrality]| {
            draw.rules.positive(&freedom, "the degrees of freedom");
            draw.rules.not_negative(&noncentrality, "the noncentrality");
            let half = draw.number(0.5);
            let extra = draw.poisson(&(noncentrality * &half));
            draw.gamma(&(freedom * half + extra)) * draw.number(2.0)
        })
    }

    /// Numbers from Student's t distribution with these degrees of freedom.
    #[track_caller]
    pub fn student_t<T: Float>(&self, shape: impl Into<Sizes>, freedom: impl Operand<T>) -> Array<T> {
        self.floats(("student_t", 20), shape, [freedom.into_array()], |draw, [freedom]| {
            draw.rules.positive(&freedom, "the degrees of freedom");
            let half = freedom * draw.number(0.5);
            draw.normal() * (&half / draw.gamma(&half)).sqrt()
        })
    }

    /// Numbers from the F distribution, with these degrees of freedom for its numerator and its denominator.
    #[track_caller]
    pub fn fisher_f<T: Float>(
        &self,
        shape: impl Into<Sizes>,
        above: impl Operand<T>,
        below: impl Operand<T>,
    ) -> Array<T> {
        self.floats(
            ("fisher_f", 21),
            shape,
            [above.into_array(), below.into_array()],
            |draw, [above, below]| {
                draw.rules.positive(&above.minimum(&below), "the degrees of freedom");
                let half = draw.number(0.5);
                draw.gamma_ratio(&(&below * &half), &(&above * half)) * (below / above)
            },
        )
    }

    /// Shares that add up to 1 along the last axis of the shape, with means in the proportions of `alpha`.
    #[track_caller]
    pub fn dirichlet<T: Float>(&self, shape: impl Into<Sizes>, alpha: impl Operand<T>) -> Array<T> {
        self.floats(("dirichlet", 22), shape, [alpha.into_array()], |draw, [alpha]| {
            draw.rules.require(alpha.ge(draw.number(0.0)), "alpha cannot be negative or NaN");
            let Gamma { size, log_factor } = draw.gamma_in_parts(&alpha);
            let scaled = size * (&log_factor - log_factor.max(-1).insert_axis(-1)).exp();
            cond(alpha.eq(draw.number(0.0)), &alpha, &scaled / scaled.sum(-1).insert_axis(-1))
        })
    }
}

fn cauchy(uniform: &DynArray) -> DynArray {
    ((uniform - uniform.constant_like(0.5)) * uniform.constant_like(PI)).tan()
}
