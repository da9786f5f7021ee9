//! Tests of Fourier transforms, of convolutions and `einsum`, and of what fuses with a kernel.

mod convolutions;
mod einsum;
mod exact;
mod fusion;
mod programs;
mod transforms;

use fusewire::Arrays;
use fusewire::prelude::*;

/// A target whose counts start at zero. One that is absent is a reported skip, and a failure in CI.
fn open(name: &str) -> Option<Target> {
    fusewire_skip::unless_absent(Target::open(name))
}

fn targets<const N: usize>(names: [&str; N]) -> impl Iterator<Item = Target> {
    names.into_iter().filter_map(open)
}

fn launches(target: &Target, arrays: impl Arrays) -> u64 {
    let before = target.stats().launches;
    target.eval(arrays).unwrap();
    target.stats().launches - before
}

/// Seeded whole numbers from -9 to 9.
fn whole_numbers(shape: &[usize]) -> Array<i32> {
    let mut rng = fastrand::Rng::with_seed(shape.iter().fold(1, |seed, &extent| 31 * seed + extent as u64));
    Array::from_vec((0..shape.iter().product()).map(|_| rng.i32(-9..=9)).collect(), shape).unwrap()
}

#[track_caller]
fn assert_near(got: &Array<f64>, wanted: &Array<f64>, tolerance: f64) {
    assert_eq!(got.shape().unwrap(), wanted.shape().unwrap());
    for (place, (got, wanted)) in got.to_vec().unwrap().into_iter().zip(wanted.to_vec().unwrap()).enumerate()
    {
        let is_same = got == wanted || (got.is_nan() && wanted.is_nan());
        assert!(is_same || (got - wanted).abs() <= tolerance, "element {place} is {got}, not {wanted}");
    }
}
