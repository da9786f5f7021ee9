//! Tests of selection, of samples and bins, and of special functions, against naive code.

mod programs;
mod samples;
mod selection;

use fusewire::prelude::*;

/// One that is absent is a reported skip, and a failure in CI.
fn targets<const N: usize>(names: [&str; N]) -> impl Iterator<Item = Target> {
    names.into_iter().filter_map(|name| fusewire_skip::unless_absent(Target::open(name)))
}

/// Seeded multiples of 1/8, of either sign, with many repeats.
fn eighths(len: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| rng.i16(-4000..4000) as f32 / 8.0).collect()
}

fn sorted(row: &[f32]) -> Vec<f32> {
    let mut sorted = row.to_vec();
    sorted.sort_by(f32::total_cmp);
    sorted
}

fn computed<T: fusewire::Element>(target: &Target, array: Array<T>) -> Vec<T> {
    target.eval(array).unwrap().to_vec().unwrap()
}

/// Unlike `==`, it takes one NaN for another.
#[track_caller]
fn assert_same(got: &[f32], wanted: &[f32]) {
    assert_eq!(got.len(), wanted.len());
    for (place, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        assert!(got == wanted || (got.is_nan() && wanted.is_nan()), "element {place} is {got}, not {wanted}");
    }
}
