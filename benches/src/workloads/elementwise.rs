//! Workloads in which no element reads another.

use anyhow::Result;
use fusewire::prelude::*;

use super::{EPSILON, Random, Scale};
use crate::case::{Case, Expected, Interval, within};

pub fn axpy(scale: &Scale) -> Result<Case> {
    let (shape, mut random) = ([scale.length()], Random::new());
    let ((a, xs), (b, ys)) = (random.uniform(&shape)?, random.uniform(&shape)?);
    let expected = Expected::new(&shape, |i| {
        let exact = f64::from(xs[i]) * 2.5 + f64::from(ys[i]);
        within(exact, exact * EPSILON)
    });
    Ok(Case::new((a, b), |(a, b)| a * 2.5 + b, [expected]))
}

/// Abramowitz and Stegun's formula 26.2.17 for the normal distribution, highest power first.
const NORMAL_TAIL: [f64; 5] = [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153];

/// The price of a call option, at a rate of 2% and a volatility of 30%.
pub fn black_scholes(scale: &Scale) -> Result<Case> {
    fn cdf(d: &Array<f32>) -> Array<f32> {
        let k = 1.0f32 / (d.abs() * 0.2316419 + 1.0);
        let series =
            NORMAL_TAIL[1..].iter().fold(&k * NORMAL_TAIL[0] as f32, |sum, &c| (sum + c as f32) * &k);
        let tail = (d * -0.5 * d).exp() * 0.3989423 * series;
        cond(d.gt(0.0), 1.0 - &tail, &tail)
    }
    fn price([spot, strike, years]: [Array<f32>; 3]) -> Array<f32> {
        let spread = years.sqrt() * 0.3;
        let d = ((&spot / &strike).log() + &years * 0.065) / &spread;
        spot * cdf(&d) - strike * (years * -0.02).exp() * cdf(&(d - spread))
    }

    let (shape, mut random) = ([scale.length()], Random::new());
    let (spot, spots) = random.between(&shape, 5.0, 30.0)?;
    let (strike, strikes) = random.between(&shape, 1.0, 100.0)?;
    let (years, terms) = random.between(&shape, 0.25, 10.0)?;
    let plain_cdf = |d: f64| {
        let k = (1.0 + 0.2316419 * d.abs()).recip();
        let series: f64 = NORMAL_TAIL.iter().rev().zip(1..).map(|(c, power)| c * k.powi(power)).sum();
        let tail = (-d * d / 2.0).exp() / std::f64::consts::TAU.sqrt() * series;
        if d > 0.0 { 1.0 - tail } else { tail }
    };
    let expected = Expected::new(&shape, |i| {
        let [s, x, t] = [spots[i], strikes[i], terms[i]].map(f64::from);
        let [d1, d2] =
            [0.02 + 0.045, 0.02 - 0.045].map(|drift| ((s / x).ln() + drift * t) / (0.3 * t.sqrt()));
        within(s * plain_cdf(d1) - x * (-0.02 * t).exp() * plain_cdf(d2), (s + x) * 8.0 * EPSILON)
    });
    Ok(Case::new([spot, strike, years], price, [expected]))
}

/// Counts the points in a quarter circle.
pub fn pi(scale: &Scale) -> Result<Case> {
    let (shape, mut random) = ([scale.length()], Random::new());
    let ((x, xs), (y, ys)) = (random.uniform(&shape)?, random.uniform(&shape)?);
    let count_within = |limit: f64| {
        xs.iter().zip(&ys).filter(|&(&x, &y)| f64::from(x).powi(2) + f64::from(y).powi(2) <= limit).count()
            as f64
    };
    let expected = Expected::new(&[], |_| count_within(1.0 - EPSILON)..=count_within(1.0 + EPSILON));
    Ok(Case::new((x, y), |(x, y)| (&x * &x + &y * &y).le(1.0).cast::<i32>().sum(..), [expected]))
}

const DEPTH: i32 = 255;

pub fn mandelbrot(scale: &Scale) -> Result<Case> {
    fn escape_times((xs, ys): (Array<f32>, Array<f32>)) -> Array<i32> {
        let (re, im) = (xs, ys.insert_axis(1));
        let (_, _, trips) = while_each(
            DEPTH,
            (&re, &im, Array::<i32>::constant(0)),
            |(x, y, _)| (x * x + y * y).lt(4.0),
            |(x, y, trips)| (x * x - y * y + &re, x * 2.0 * y + &im, trips + 1),
        );
        trips
    }

    let side = scale.side(1024, 4096);
    let spaced = |from: f64, to: f64| -> Vec<f32> {
        (0..side).map(|i| (from + (to - from) * i as f64 / (side - 1) as f64) as f32).collect()
    };
    let (xs, ys) = (spaced(-2.23, 0.83), spaced(-1.15, 1.15));
    let expected = Expected::new(&[side, side], |i| escape_time(xs[i % side].into(), ys[i / side].into()));
    let trips =
        (0..side * side).step_by(61).map(|i| *escape_time(xs[i % side].into(), ys[i / side].into()).start());
    let operations = trips.sum::<f64>() as usize * 61 * 8;
    Ok(Case::new((Array::from(xs), Array::from(ys)), escape_times, [expected]).with_operations(operations))
}

/// The orbit is chaotic near the set's edge, so this carries a bound on how far an `f32` orbit is from it.
fn escape_time(re: f64, im: f64) -> Interval {
    let (mut x, mut y, mut drift, mut earliest) = (re, im, 0.0, DEPTH);
    for trip in 0..DEPTH {
        let radius = x.hypot(y);
        let doubt = drift + radius * EPSILON;
        if radius + doubt >= 2.0 {
            earliest = earliest.min(trip);
        }
        if radius - doubt >= 2.0 {
            return earliest.into()..=trip.into();
        }
        drift = (2.0 * radius + drift) * drift + 2.0 * EPSILON * ((radius + drift).powi(2) + re.hypot(im));
        (x, y) = (x * x - y * y + re, 2.0 * x * y + im);
    }
    earliest.into()..=DEPTH.into()
}
