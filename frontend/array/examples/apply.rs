//! Passes a sine to a generic kernel, with device memory and launch sizes that the program controls.

mod common;

use anyhow::{Result, ensure};
use clap::Parser;
use fusewire::Real;
use fusewire::prelude::*;

const GROUPS: usize = 64;
const GROUP_SIZE: usize = 128;
const WORK_ITEMS: usize = GROUPS * GROUP_SIZE;

/// Applies `function` to each element. A fixed number of work-items stride over the input, however long it is.
///
/// `function` is called once, while the kernel is recorded, so the compiled code has its body in place of a call.
fn apply(function: impl Fn(Array<f32>) -> Array<f32>, input: &Array<f32>) -> Array<f32> {
    parallel_for_each(Extent::new([WORK_ITEMS]).tiled([GROUP_SIZE]), |item| {
        let (output, [first]) = (item.output::<f32>([input.size(0)]), item.global());
        let trips = (input.size(0) + (WORK_ITEMS - 1)) / WORK_ITEMS;
        item.repeat(trips.to_array(), (), |trip, ()| {
            let index = &first + trip * WORK_ITEMS as i32;
            output.store(&index, function(input.at(&index)));
        });
        output
    })
}

/// Generic over `Real`, so it runs both in the kernel and as plain Rust.
fn sine<R: Real>(x: R) -> R {
    x.sin()
}

fn run(target: &Target, length: usize) -> Result<()> {
    let mut on_device = target.allocate::<f32>([length])?;
    let angles: Vec<f32> = (0..length).map(|k| std::f32::consts::TAU * k as f32 / length as f32).collect();
    on_device.upload(&angles)?;
    on_device.assign(&apply(sine, &on_device.array()))?;
    let mut sines = vec![0.0; length];
    on_device.download(&mut sines)?;

    println!("{}", on_device.array());
    let errors = angles.iter().zip(&sines).map(|(&angle, &found)| (found - sine(angle)).abs());
    let worst = errors.max_by(f32::total_cmp).unwrap_or(0.0);
    println!("{length} sines differ from plain Rust's by at most {worst:e}");
    ensure!(worst <= 4.0 * f32::EPSILON, "that is more than 4 units in the last place");
    Ok(())
}

/// Computes the sines of a full turn with a generic kernel
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    target: common::TargetOption,
    /// The number of angles
    #[arg(long, default_value_t = 100_000, value_parser = common::positive())]
    size: usize,
}

fn main() -> Result<()> {
    let options = Options::parse();
    run(&options.target.open()?, options.size)
}

#[test]
fn the_sines_are_right_with_fewer_elements_than_work_items_and_with_more() -> Result<()> {
    common::on_every_target(|target| {
        [5, 2 * WORK_ITEMS + 3].into_iter().try_for_each(|length| run(target, length))
    })
}
