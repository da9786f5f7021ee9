//! Blurs a picture with shifted copies of itself.

mod common;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use common::picture;
use fusewire::prelude::*;

/// The mean of each element and its two neighbours, which lie `step` before and after it.
fn three_point_mean<const RANK: usize>(a: &Array<f32>, step: [i32; RANK]) -> Array<f32> {
    (a.shift(step.map(|k| -k), Edge::Clamp) + a + a.shift(step, Edge::Clamp)) / 3.0
}

/// Each pass is a mean along the rows and then down the columns. Many of them approach a Gaussian.
fn blur(pixels: &Array<f32>, passes: i32) -> Array<f32> {
    repeat(passes, pixels, |_, pixels| three_point_mean(&three_point_mean(pixels, [0, 1, 0]), [1, 0, 0]))
}

/// The mean difference between neighbours in a row.
fn roughness(pixels: &Array<f32>) -> Array<f32> {
    (pixels.shift([0, 1, 0], Edge::Clamp) - pixels).abs().mean(..)
}

/// Blurs a picture
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    target: common::TargetOption,
    /// An image file [default: the sample photo]
    picture: Option<PathBuf>,
    /// How many times to blur
    #[arg(long, default_value_t = 5)]
    passes: u16,
    /// Write the blurred picture
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let target = options.target.open()?;
    let sharp = picture::load(&target, options.picture.as_deref(), false)?;
    let blurred = target.eval(blur(&sharp, options.passes.into()))?;
    let (before, after) = target.eval((roughness(&sharp), roughness(&blurred)))?;
    println!("neighbouring pixels differed by {before} on average, and now by {after}");
    ensure!(after.to_scalar()? <= before.to_scalar()? + f32::EPSILON, "the picture got sharper");
    options.out.map_or(Ok(()), |path| picture::save(&target, &picture::pack(&blurred), &path))
}

#[test]
fn a_row_and_a_point_of_light_are_spread() -> Result<()> {
    let row = Array::from(vec![7.0, 5.0, 5.0, 1.0, 5.0, 1.0, 0.0, 7.0, 6.0, 5.0]);
    let point = Array::<f32>::full([1, 1, 4], 81.0).pad([2, 2, 0], [2, 2, 0], Edge::Constant(0.0));
    let weights = Array::from(vec![1f32, 2.0, 3.0, 2.0, 1.0]);
    common::on_every_target(|target| {
        let (mean, spread) = target.eval((three_point_mean(&row, [1]).round(), blur(&point, 2).round()))?;
        assert_eq!(mean.to_string(), "[6. 6. 4. 4. 2. 2. 3. 4. 6. 5.]");
        assert_eq!(spread.to_vec()?, weights.outer(&weights).insert_axis(2).stretch([1, 1, 4]).to_vec()?);
        Ok(())
    })
}

#[test]
fn a_picture_that_is_saved_loads_the_same() -> Result<()> {
    let (folder, colours) =
        (tempfile::tempdir()?, vec![0x000000, 0x123456, 0xFF0080, 0xFFFFFF, 0x0000FF, 0x7F8081]);
    let path = folder.path().join("colours.png");
    common::on_every_target(|target| {
        picture::save(target, &Array::from_vec(colours.clone(), [2, 3])?, &path)?;
        assert_eq!(
            target.eval(picture::pack(&picture::load(target, Some(&path), false)?))?.to_vec()?,
            colours
        );
        Ok(())
    })
}
