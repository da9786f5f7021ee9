//! Statistical tests of the distributions. They are seeded, and a right one would fail each once in 10,000 seeds.

use std::f64::consts::PI;

use fusewire::prelude::*;
use fusewire::{Element, ErrorKind, Real};
use itertools::Itertools;

const N: usize = 30_000;

fn on_cpu<T: Element>(array: &Array<T>) -> Vec<T> {
    Target::named("cpu").unwrap().eval(array).unwrap().to_vec().unwrap()
}

/// Kolmogorov and Smirnov's test.
#[track_caller]
fn assert_follows<T: Element>(sample: Array<T>, cdf: impl Fn(f64) -> f64) {
    let sorted = on_cpu(&sample.cast::<f64>()).into_iter().sorted_by(f64::total_cmp);
    let gaps = sorted.enumerate().map(|(rank, x)| (cdf(x) - (rank as f64 + 0.5) / N as f64).abs());
    let largest = gaps.max_by(f64::total_cmp).unwrap();
    assert!(largest * (N as f64).sqrt() < 2.3, "the distributions are {largest} apart");
}

/// Pearson's test, for the probabilities of 0, 1 and so on, or a multiple of them. Rare counts share a class.
#[track_caller]
fn assert_counts_follow<T: Element>(sample: Array<T>, masses: impl IntoIterator<Item = f64>) {
    let (sample, masses) = (on_cpu(&sample.cast::<i64>()), masses.into_iter().collect_vec());
    let (seen, total) = (sample.iter().counts(), masses.iter().sum::<f64>());
    assert!(sample.iter().all(|&count| masses[count as usize] > 0.0));
    let classes = (0..).zip(masses).map(|(count, mass)| {
        (seen.get(&count).map_or(0.0, |&times| times as f64), mass / total * sample.len() as f64)
    });
    let (mut common, rare): (Vec<_>, Vec<_>) = classes.partition(|&(_, expected)| expected >= 10.0);
    common.push(rare.iter().fold((1.0, 1.0), |sums, class| (sums.0 + class.0, sums.1 + class.1)));
    let statistic: f64 = common.iter().map(|(seen, expected)| (seen - expected).powi(2) / expected).sum();
    let freedom = common.len() as f64;
    assert!(statistic < freedom + 4.0 * (2.0 * freedom).sqrt() + 8.0, "{statistic} for {freedom} classes");
}

/// Masses up to `last`, from each one's ratio to the one before.
fn by_ratio(last: u32, ratio: impl Fn(f64) -> f64) -> Vec<f64> {
    let later = (1..=last).scan(1e-150, |mass, k| {
        *mass *= ratio(k.into());
        Some(*mass)
    });
    std::iter::once(1e-150).chain(later).collect()
}

fn normal_cdf(x: f64) -> f64 {
    0.5 + 0.5 * Real::erf(&(x / 2f64.sqrt()))
}

#[test]
fn distributions_that_invert_a_formula() {
    let random = Random::new(1);
    assert_follows(random.exponential::<f32>([N]), |x| 1.0 - (-x).exp());
    assert_follows(random.cauchy::<f64>([N]), |x| 0.5 + x.atan() / PI);
    assert_follows(random.laplace::<f32>([N]), |x| 0.5 + 0.5 * x.signum() * (1.0 - (-x.abs()).exp()));
    assert_follows(random.logistic::<f32>([N]), |x| 1.0 / (1.0 + (-x).exp()));
    assert_follows(random.gumbel::<f64>([N]), |x| (-(-x).exp()).exp());
    assert_follows(random.weibull([N], 0.7f32), |x| 1.0 - (-x.powf(0.7)).exp());
    assert_follows(random.lognormal([N], 1.0f32, 2.0f32), |x| normal_cdf((x.ln() - 1.0) / 2.0));
}

#[test]
fn gamma_and_its_relatives_in_single_precision() {
    let random = Random::new(2);
    assert_follows(random.gamma([N], 0.5f32), |x| 2.0 * normal_cdf((2.0 * x).sqrt()) - 1.0);
    assert_follows(random.gamma([N], 1.0f32), |x| 1.0 - (-x).exp());
    assert_follows(random.gamma([N], 3.0f32), |x| 1.0 - (-x).exp() * (1.0 + x + x * x / 2.0));
    assert_follows(random.gamma([N], 1e6f32), |x| normal_cdf((x - 1e6) / 1e3));
    assert_follows(random.beta([N], 0.5f32, 0.5f32), |x| x.sqrt().asin() * 2.0 / PI);
    assert_follows(random.beta([N], 4.0f32, 1.0f32), |x| x.powi(4));
    assert_follows(random.student_t([N], 2.0f32), |x| 0.5 + x / (2.0 * (2.0 + x * x).sqrt()));
    // Both gamma numbers underflow, and the result is nearly always 0 or 1.
    assert_counts_follow(random.beta([N], 1e-20f32, 3e-20f32).round(), [3.0, 1.0]);
}

#[test]
fn counts_on_both_sides_of_the_change_of_method() {
    let random = Random::new(3);
    for mean in [0.01, 3.0, 9.99, 10.0, 37.5, 400.0] {
        let masses = by_ratio(600, |k| mean / k);
        assert_counts_follow(random.poisson([N], mean as f32), masses.clone());
        assert_counts_follow(random.poisson::<f64>([N], mean), masses);
    }
    for (n, p) in [(1, 0.3), (19, 0.5), (20, 0.5), (100, 0.97), (300, 0.7), (1_000_000_000, 2e-8)] {
        let masses = by_ratio(n.min(300), |k| (f64::from(n) - k + 1.0) / k * p / (1.0 - p));
        assert_counts_follow(random.binomial::<u32, f32>([N], n, p as f32), masses);
    }
    assert_follows(random.poisson([N], 1e17f64), |x| normal_cdf((x - 1e17) / 1e17f64.sqrt()));
    assert_follows(random.poisson([N], 4e6f32), |x| normal_cdf((x - 4e6) / 2e3));
    let masses = by_ratio(12, |k| (31.0 - k) * (13.0 - k) / (k * (8.0 + k)));
    assert_counts_follow(random.hypergeometric::<i32, f32>([N], 30, 20, 12), masses);
}

#[test]
fn integers_are_even_and_exact() {
    let random = Random::new(4);
    assert_counts_follow(random.integers([N], 0u8, 255u8), [1.0; 256]);
    // A remainder or a product of one word would favour a third of these.
    assert_counts_follow(random.integers([N], 0u32, (3 << 30) - 1) % 3, [1.0; 3]);
    assert_counts_follow(random.integers([N], 0u64, (3 << 62) - 1) % 3, [1.0; 3]);
    assert_counts_follow(random.integers([N], 0u64, (3 << 62) - 1) >> 62, [1.0; 3]);
    assert_follows(random.integers([N], i64::MIN, i64::MAX), |x| 0.5 + x / 2f64.powi(64));
    let narrow = random.integers([100], -100i8, 100i8).cast::<i64>();
    assert_eq!(on_cpu(&narrow), on_cpu(&random.integers([100], -100i64, 100i64)));
}

#[test]
fn orders_and_choices_are_even() {
    let random = Random::new(5);
    let codes = (random.permutation([N, 3]) * Array::from(vec![3, 1, 0])).sum(-1);
    assert_counts_follow(codes, [0.0, 1.0, 1.0, 1.0, 0.0, 1.0, 1.0, 1.0]);
    let weights = vec![0.0, 1.0, 5.0, 0.0, 2.0, 0.0];
    assert_counts_follow(random.weighted([N], &Array::from(weights.clone())), weights);
    for population in [5000, 30_000, 1 << 40] {
        let drawn = random.distinct::<i64>(5000, population);
        assert!(on_cpu(&drawn).iter().all_unique());
        // Each half of the order is spread over the population.
        assert_counts_follow(drawn.slice(0, 2500..) * 10 / population as i64, [1.0; 10]);
    }
    let counts = random.multinomial([N, 3], 12i32, Array::from(vec![1.0f32, 2.0, 5.0]));
    assert!(on_cpu(&counts.sum(-1)).iter().all(|&total| total == 12));
    assert_counts_follow(counts.index_axis(-1, 1), by_ratio(12, |k| (13.0 - k) / k / 3.0));
}

#[test]
fn a_sequence_may_be_drawn_in_pieces() {
    let random = Random::new(6).stream(2).skip(u32::MAX - 4);
    let whole = on_cpu(&random.gamma([10], 0.5f32));
    assert_eq!(on_cpu(&random.skip(7).gamma([3], 0.5f32)), whole[7..]);
    assert_ne!(on_cpu(&random.skip(5).bits([4])), on_cpu(&Random::new(6).stream(2).bits([4])));
}

#[test]
fn every_target_draws_the_same() {
    let (random, means) = (Random::new(7), Array::from(vec![0.5f32, 30.0]));
    let drawn = (random.integers([100, 2], -5i32, 1 << 30), random.gamma([100, 2], &means));
    for name in ["reference", "opencl", "wgpu"] {
        let Some(target) = fusewire_skip::unless_absent(Target::named(name)) else { continue };
        let (whole, real) = target.eval(&drawn).unwrap();
        assert_eq!(whole.to_vec().unwrap(), on_cpu(&drawn.0), "{name}");
        let pairs = real.to_vec().unwrap().into_iter().zip(on_cpu(&drawn.1));
        pairs.for_each(|(own, wanted)| assert!((own / wanted - 1.0).abs() < 1e-4, "{name}: {own}, {wanted}"));
    }
}

#[test]
fn a_bad_parameter_is_named() {
    let random = Random::new(8);
    let checked = [
        (random.gamma([2], Array::from(vec![1.0f32, -1.0])), "gamma: the shape parameter cannot be negative"),
        (random.poisson([2], f32::NAN), "poisson: the mean must be from 0 to 9.2e18"),
        (random.binomial([2], 3i32, 1.5f32).cast(), "binomial: the probability must be from 0 to 1"),
        (random.integers([2], 1i32, 0i32).cast(), "integers: the range is empty"),
    ];
    for (array, message) in checked {
        let error = array.to_vec().unwrap_err();
        assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::Check, message));
    }
    assert!(random.gamma([3], Array::from(vec![1.0f32, 2.0])).error().is_some());
    assert!(
        random.distinct::<i8>(2, 300).error().is_some() && random.distinct::<i32>(4, 3).error().is_some()
    );
}
