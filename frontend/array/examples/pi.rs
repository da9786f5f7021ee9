//! Estimates pi from the share of random points in a square that fall inside a quarter circle.

mod common;

use std::f64::consts::PI;

use anyhow::{Result, ensure};
use clap::Parser;
use fusewire::prelude::*;

/// The random numbers, the test and the sum fuse, so no point is ever stored.
fn hits(points: usize, seed: u64) -> Array<i32> {
    let random = Random::new(seed);
    let [x, y] = [0, 1].map(|stream| random.stream(stream).uniform::<f32>([points]));
    (&x * &x + &y * &y).lt(1.0).cast::<i32>().sum(..)
}

fn run(target: &Target, points: usize, seed: u64) -> Result<()> {
    let estimate = 4.0 * f64::from(target.eval(hits(points, seed))?.to_scalar()?) / points as f64;
    let standard_error = (PI * (4.0 - PI) / points as f64).sqrt();
    println!("pi is about {estimate:.6}, give or take {standard_error:.6}, from {points} points");
    ensure!((estimate - PI).abs() < 5.0 * standard_error, "that is too far from pi to be chance");
    Ok(())
}

/// Estimates pi with random points
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    target: common::TargetOption,
    /// The number of points [default: 50 million, and fewer on `reference`]
    #[arg(long, value_parser = common::positive())]
    size: Option<usize>,
    /// Another seed gives other points
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let target = options.target.open()?;
    run(&target, options.size.unwrap_or(common::default_size(&target, 50_000_000, 100_000)), options.seed)
}

#[test]
fn the_estimate_is_near_pi() -> Result<()> {
    common::on_every_target(|target| run(target, 20_000, 0))
}
