//! What the conformance suite does not reach of derivatives and batches. Whole numbers keep every result exact.

mod functions;
mod graphs;
mod views;

use fusewire::prelude::*;

/// Seeded whole numbers from -9 to 9, on the host.
fn numbers(shape: &[usize], seed: u64) -> Array<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    Array::from_vec((0..shape.iter().product()).map(|_| rng.i32(-9..=9).into()).collect(), shape).unwrap()
}

fn reference() -> Target {
    Target::named("reference").unwrap()
}

fn elements(array: &Array<f64>) -> Vec<f64> {
    reference().eval(array).unwrap().to_vec().unwrap()
}
