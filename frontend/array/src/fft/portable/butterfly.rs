//! Short transforms, written out in full, which one work-item does in its registers.

use std::f64::consts::FRAC_1_SQRT_2;

use itertools::Itertools;

use super::factors::small_primes;
use super::pair::{Pair, Part, constant};
use crate::fft::roots::root;

/// The forward transform of a smooth number of values.
pub fn butterfly<T: Part>(values: &[Pair<T>]) -> Vec<Pair<T>> {
    let len = values.len();
    match (values, &small_primes(len).0[..]) {
        (_, []) => values.to_vec(),
        ([a, b], _) => vec![a + b, a - b],
        (_, [_]) => odd_prime(values),
        (_, [2, 2, _, ..]) => composite(values, 4),
        (_, [least, ..]) => composite(values, *least),
    }
}

/// Cooley and Tukey's step: the values are a matrix of this height, whose columns and then rows are transformed.
fn composite<T: Part>(values: &[Pair<T>], height: usize) -> Vec<Pair<T>> {
    let (len, width) = (values.len(), values.len() / height);
    let column = |x: usize| butterfly(&values[x..].iter().step_by(width).cloned().collect_vec());
    let columns = (0..width).map(column).collect_vec();
    let row = |y: usize| butterfly(&(0..width).map(|x| times_root(&columns[x][y], x * y, len)).collect_vec());
    let rows = (0..height).map(row).collect_vec();
    (0..len).map(|k| rows[k % height][k / height].clone()).collect()
}

/// The product with `exp(-2πi k / n)`. Eighths of a turn need less than a whole multiplication.
fn times_root<T: Part>(value: &Pair<T>, k: usize, n: usize) -> Pair<T> {
    if !(8 * k).is_multiple_of(n) {
        let factor = root(k, n);
        return value.times(&Pair { re: constant(factor.re), im: constant(factor.im) });
    }
    let eighths = 8 * k / n;
    let turned = (0..eighths / 2).fold(value.clone(), |value, _| value.turned());
    if eighths.is_multiple_of(2) { turned } else { (&turned + &turned.turned()).scaled(FRAC_1_SQRT_2) }
}

/// Values `j` and `n - j` meet conjugate factors, so their sum needs only the cosine, and their difference the sine.
fn odd_prime<T: Part>(values: &[Pair<T>]) -> Vec<Pair<T>> {
    let (len, half) = (values.len(), values.len() / 2);
    let sums = (1..=half).map(|j| &values[j] + &values[len - j]).collect_vec();
    let differences = (1..=half).map(|j| &values[j] - &values[len - j]).collect_vec();
    let mut results = vec![sums.iter().fold(values[0].clone(), |total, sum| &total + sum); len];
    for k in 1..=half {
        let factor = |j: usize| root((j + 1) * k, len);
        let even = (0..half).fold(values[0].clone(), |total, j| total.plus_scaled(&sums[j], factor(j).re));
        let first = differences[0].scaled(-factor(0).im);
        let odd =
            (1..half).fold(first, |total, j| total.plus_scaled(&differences[j], -factor(j).im)).turned();
        (results[k], results[len - k]) = (&even + &odd, &even - &odd);
    }
    results
}
