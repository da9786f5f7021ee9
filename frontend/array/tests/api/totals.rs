//! Float sums and products whose order could spoil them: scatters, products and running totals.

use fusewire::prelude::*;
use fusewire::{Element, Float};
use itertools::{Itertools, iproduct};

use crate::{assert_everywhere, targets};

fn values<T: Element>(target: &Target, array: &Array<T>) -> Vec<T> {
    target.eval(array).unwrap().to_vec().unwrap()
}

/// `count` copies of a number, which the compiler cannot see to be equal.
fn repeated<T: Element>(value: T, count: usize) -> Array<T> {
    Array::from(vec![value]).broadcast_to([count])
}

#[test]
fn millions_of_terms_in_one_bin_add_up_whatever_the_number_of_bins() {
    for (target, bins) in iproduct!(targets(), [3, 1_000_000]) {
        let is_compiled = target.device().name != "reference" && target.device().hardware;
        let count = if is_compiled { 30_000_000 } else { 300_000 };
        let (places, wanted) = (repeated(1, count), count as f64 / 10.0);
        let single = Array::full([bins], 0f32).scatter_add(&places, 0.1);
        let by_closure = histogram([bins], &places, 0.1f32, 0.0, |a, b| a + b);
        for sums in values(&target, &stack([single, by_closure], 1)).chunks(2).skip(1).take(1) {
            let error = sums.iter().map(|&sum| (f64::from(sum) / wanted - 1.0).abs()).fold(0.0, f64::max);
            assert!(error < 5e-7, "{sums:?} in {bins} bins on {target:?}");
        }
        let double = Array::full([bins], 0f64).scatter_add(repeated(1, 300_000), 0.1);
        let sum = values(&target, &double)[1];
        assert!((sum / 30_000.0 - 1.0).abs() < 2e-15, "{sum} in {bins} bins on {target:?}");
    }
}

#[test]
fn a_long_scatter_keeps_each_bin_to_its_own_scale_and_its_infinities() {
    let (infinity, tiny) = (f32::INFINITY, 0.5f32.powi(100));
    let bins = [
        ([1e30, -1e30, 2f32.powi(90)], 2f32.powi(90)),
        ([tiny, tiny, -3.0 * tiny], -tiny),
        ([-1.5, -2.25, 0.0], -3.75),
        ([1.0, infinity, infinity], infinity),
        ([1.0, -infinity, 2.0], -infinity),
        ([infinity, 1.0, -infinity], f32::NAN),
        ([f32::NAN, 1.0, infinity], f32::NAN),
        ([f32::MAX, f32::MAX, 0.0], infinity),
    ];
    let terms = bins.iter().flat_map(|(terms, _)| terms).copied().pad_using(999, |_| 1.0).collect_vec();
    let places = Array::from((0..999).map(|k| k / 3).collect_vec());
    let wanted = bins.map(|(_, sum)| format!("{sum:?}"));
    for target in targets() {
        let terms = Array::from(terms.clone());
        let single = Array::full([8], 0f32).scatter_add(&places, &terms);
        let double = Array::full([8], 0f64).scatter_add(&places, terms.cast::<f64>()).cast::<f32>();
        for sums in [single, double] {
            assert_eq!(values(&target, &sums).iter().map(|sum| format!("{sum:?}")).collect_vec(), wanted);
        }
    }
}

fn check_products<T: Element + Float + PartialEq>(from: fn(f64) -> T, large: f64) {
    let array = |factors: Vec<f64>| Array::from(factors.into_iter().map(from).collect_vec());
    let (power, counted) = (large.log2().floor().exp2(), (0..200).map(f64::from).collect_vec());
    let wholes = [
        ([4.0, 0.25].repeat(5000), 1.0),
        ([[power; 70], [-1.0 / power; 70]].concat(), 1.0),
        (vec![power, power, 3.0 / power, -1.0 / power], -3.0),
        (vec![1.0 / power, 1.0 / power, power, power], 1.0),
        (counted.iter().rev().copied().collect(), 0.0),
        (counted, 0.0),
        (vec![-large; 101], f64::NEG_INFINITY),
        ([vec![1.0 / large; 100], vec![f64::INFINITY]].concat(), f64::INFINITY),
    ];
    let (products, wanted): (Vec<_>, Vec<_>) =
        wholes.into_iter().map(|(factors, product)| (array(factors).product(0), from(product))).unzip();
    assert_everywhere(&stack(products, 0), &wanted);
    assert_everywhere(&array([2.0, 0.5].repeat(5000)).cumprod(0), &[from(2.0), from(1.0)].repeat(5000));
    let there_and_back = array(vec![power, power, 1.0 / power, 1.0 / power]).cumprod(0);
    assert_everywhere(&there_and_back, &[power, f64::INFINITY, power, 1.0].map(from));
    assert_everywhere(&array([vec![0.0; 30], vec![f64::INFINITY]].concat()).product(0).is_nan(), &[true]);
}

#[test]
fn a_partial_product_that_leaves_the_range_spoils_no_result() {
    check_products(|number| number as f32, 1e30);
    check_products(|number| number, 1e300);
    for target in targets() {
        let product = values(&target, &Array::from([10f32, 0.1].repeat(50)).product(0))[0];
        assert!((product - 1.0).abs() < 1e-5, "{product} on {target:?}");
    }
}

#[test]
fn a_running_total_never_turns_back_and_rests_at_an_identity() {
    let mut random = fastrand::Rng::with_seed(1);
    for [rows, len, columns] in [[1, 50, 1], [1, 300_001, 1], [3, 5000, 1], [1, 20_000, 3]] {
        let terms = (0..rows * len * columns).map(|_| (random.f32() - 0.6).max(0.0)).collect_vec();
        let array = Array::from_vec(terms.clone(), [rows, len, columns]).unwrap();
        let (sums, products) = (array.cumsum(1), (&array * 0.001 + 1.0).cumprod(1));
        for (target, totals) in iproduct!(targets(), [&sums, &products]) {
            let totals = values(&target, totals);
            let is_wrong = |&at: &usize| match totals[at] - totals[at - columns] {
                step if terms[at] == 0.0 => step != 0.0,
                step => step < 0.0,
            };
            let wrong = (0..terms.len()).filter(|at| at / columns % len > 0).find(is_wrong);
            assert_eq!(wrong, None, "along {len} on {target:?}");
        }
    }
}

#[test]
fn long_rows_are_added_to_one_row_of_a_table_as_accurately_as_by_a_sum() {
    let (rows, columns) = (300_000, 16);
    let places =
        (Array::from_vec(vec![1; rows], [rows, 1]).unwrap(), Array::<i32>::positions([rows, columns], 1));
    let table = Array::full([3, columns], 0f32).scatter_add(places, Array::full([rows, columns], 0.1f32));
    for target in &targets()[1..] {
        let total = target.eval(&table).unwrap().to_vec().unwrap()[columns];
        assert!((total - 30_000.0).abs() < 0.12, "{total} on {target:?}");
    }
}
