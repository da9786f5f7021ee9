//! Learns the sharp picture behind a blurred one, by gradient descent. Only the blur is written, and never its inverse.

mod common;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use common::picture;
use fusewire::prelude::*;

/// The weight of roughness in the loss. Without it, the descent would fit the noise too.
const SMOOTHING: f32 = 1e-4;

/// The loss's curvature is little over 1, so steps of this size are stable.
const RATE: f32 = 0.9;
const MOMENTUM: f32 = 0.9;

/// A camera that shakes: the mean of seven pixels in a row, and then of three in a column.
fn blur(pixels: &Array<f32>) -> Array<f32> {
    let mean = |pixels: &Array<f32>, reach: i32, step: [i32; 3]| {
        let shifted = (-reach..=reach).map(|by| pixels.shift(step.map(|k| k * by), Edge::Mirror));
        shifted.reduce(|sum, term| sum + term).expect("it has the centre") / (2 * reach + 1) as f32
    };
    mean(&mean(pixels, 3, [0, 1, 0]), 1, [1, 0, 0])
}

/// What the camera records, in 8 bits.
fn photograph(sharp: &Array<f32>) -> Array<f32> {
    (blur(sharp) * 255.0).round() / 255.0
}

/// How badly a guess explains the photo, and its total variation, which allows edges and penalises grain.
fn loss(guess: &Array<f32>, photo: &Array<f32>) -> Array<f32> {
    let [down, right] = [[1, 0, 0], [0, 1, 0]].map(|step| guess.shift(step, Edge::Clamp) - guess);
    let variation = (down.powi(2) + right.powi(2) + 1e-4).sqrt();
    ((blur(guess) - photo).powi(2) / 2.0 + variation * SMOOTHING).sum(..)
}

/// Descends from the photo itself, with Nesterov's momentum.
fn deblur(target: &Target, photo: &Array<f32>, steps: usize) -> Result<Array<f32>> {
    let (mut guess, mut ahead) = (photo.clone(), photo.clone());
    for step in 0..steps {
        let (value, slope) = value_and_grad(&ahead, |guess| loss(guess, photo));
        let next = &ahead - slope * RATE;
        let beyond = &next + (&next - &guess) * MOMENTUM;
        let (value, next, beyond) = target.eval((value, next, beyond))?;
        if step % 20 == 0 {
            println!("step {step}: the loss is {value}");
        }
        (guess, ahead) = (next, beyond);
    }
    Ok(guess)
}

/// The root of the mean squared difference, in levels of 8 bits.
fn error(target: &Target, pixels: &Array<f32>, sharp: &Array<f32>) -> Result<f32> {
    Ok(target.eval((pixels - sharp).powi(2).mean(..).sqrt() * 255.0)?.to_scalar()?)
}

/// Blurs a picture, and recovers it by gradient descent
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    target: common::TargetOption,
    /// An image file [default: the sample photo]
    picture: Option<PathBuf>,
    /// How many steps to descend [default: 100, and fewer on `reference`]
    #[arg(long, value_parser = common::positive())]
    steps: Option<usize>,
    /// Write the blurred picture, with the recovered one beside it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let target = options.target.open()?;
    let sharp = picture::load(&target, options.picture.as_deref(), false)?;
    let photo = target.eval(photograph(&sharp))?;
    let learnt = deblur(&target, &photo, options.steps.unwrap_or(common::default_size(&target, 100, 20)))?;
    let (before, after) = (error(&target, &photo, &sharp)?, error(&target, &learnt, &sharp)?);
    println!(
        "the blurred picture was {before:.2} levels from the sharp one, and the recovered one is {after:.2}"
    );
    ensure!(after <= before + 0.5, "the picture got worse");
    let both = picture::pack(&concatenate([&photo, &learnt], 1));
    options.out.map_or(Ok(()), |path| picture::save(&target, &both, &path))
}

#[test]
fn a_blurred_chessboard_is_recovered() -> Result<()> {
    let [row, column] = [0, 1].map(|axis| Array::<i32>::positions([12, 20, 4], axis));
    let sharp = ((row / 4 + column / 5) % 2).cast::<f32>();
    common::on_every_target(|target| {
        let photo = target.eval(photograph(&sharp))?;
        let learnt = deblur(target, &photo, 150)?;
        let (before, after) = (error(target, &photo, &sharp)?, error(target, &learnt, &sharp)?);
        ensure!(after < before / 4.0, "the error went from {before} to {after}");
        Ok(())
    })
}
