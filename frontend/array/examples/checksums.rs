//! Two programs that magnify any difference in the last bit, and the checksums of their results.
//!
//! They are the same on every target whose name ends in `+reproducible`. Without that, they differ between most.

use anyhow::Result;
use clap::Parser;
use fusewire::prelude::*;
use fusewire::{grad, repeat};

const CELLS: usize = 300;
const STEPS: i32 = 10_000;

const SAMPLES: usize = 24;
const INPUTS: usize = 9;
const HIDDEN: usize = 12;
const EPOCHS: i32 = 1000;

/// Lorenz's chaotic ring of 1996. Its forcing weakens as the energy of the whole ring grows.
fn weather(random: &Random) -> Array<f32> {
    repeat(STEPS, random.normal::<f32>([CELLS]), |_, x| {
        let at = |offset: isize| x.shift([offset], Edge::Wrap);
        let forcing = 40.0 / ((x * x).mean(..).sqrt() + 1.0);
        x + ((at(1) - at(-2)) * at(-1) - x + forcing) * 0.002
    })
}

type Weights = (Array<f32>, Array<f32>);

fn loss((first, second): &Weights, inputs: &Array<f32>, wanted: &Array<f32>) -> Array<f32> {
    let error = inputs.matmul(first).tanh().matmul(second) - wanted;
    (&error * &error).mean(..)
}

/// Gradient descent on a network with one hidden layer. Also gives the loss before and after.
fn train(random: &Random) -> (Weights, [Array<f32>; 2]) {
    let draw = |stream: i32, shape: &[usize]| random.stream(stream).normal::<f32>(shape);
    let inputs = draw(0, &[SAMPLES, INPUTS]);
    let wanted = inputs.sum(1).sin();
    let start = (draw(1, &[INPUTS, HIDDEN]) * 0.3, draw(2, &[HIDDEN]) * 0.3);
    let trained = repeat(EPOCHS, &start, |_, weights| {
        let slopes = grad(weights, |weights| loss(weights, &inputs, &wanted));
        (&weights.0 - slopes.0 * 0.1, &weights.1 - slopes.1 * 0.1)
    });
    let losses = [&start, &trained].map(|weights| loss(weights, &inputs, &wanted));
    (trained, losses)
}

fn checksum(arrays: &[Array<f32>]) -> Result<u32> {
    let mut sum = crc32fast::Hasher::new();
    for array in arrays {
        array.to_vec()?.into_iter().for_each(|element| sum.update(&element.to_le_bytes()));
    }
    Ok(sum.finalize())
}

fn run(target: &Target) -> Result<[u32; 2]> {
    let ring = target.eval(weather(&Random::new(96)))?;
    let ((first, second), [before, after]) = target.eval(train(&Random::new(1)))?;
    let (before, after, energy) =
        (before.to_scalar()?, after.to_scalar()?, target.eval((&ring * &ring).mean(..))?);
    let sums = [checksum(&[ring])?, checksum(&[first, second])?];
    println!("weather {:08x}: after {STEPS} steps the energy is {}", sums[0], energy.to_scalar()?);
    println!("network {:08x}: {EPOCHS} steps take the loss from {before} to {after}", sums[1]);
    Ok(sums)
}

/// Prints the checksums of a chaotic simulation and of a trained network
#[derive(Parser)]
struct Options {
    /// Where to run
    #[arg(long, default_value = "cpu+reproducible")]
    target: String,
}

fn main() -> Result<()> {
    let target = Target::named(&Options::parse().target)?;
    println!("on {} ({})", target.device().name, target.device().description);
    run(&target).map(drop)
}

#[test]
fn every_reproducible_target_gives_what_reference_does() -> Result<()> {
    for name in ["reference", "multicore", "cpu", "opencl", "wgpu"] {
        if let Some(target) = fusewire_skip::unless_absent(Target::named(name)) {
            assert_eq!(run(&target.reproducible()?)?, [0x9016_41cb, 0x64f2_2877], "on {name}");
        }
    }
    Ok(())
}
