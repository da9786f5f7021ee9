//! Turns a picture about its centre. In the window, drag to turn it, and right-click to change the sampling.

mod common;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use common::{picture, window};
use fusewire::prelude::*;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Sampling {
    Nearest,
    Bilinear,
}

/// Turns float4 pixels clockwise. Each pixel of the result finds where it came from, and reads the picture there.
fn rotate(pixels: &Array<f32>, radians: &Array<f32>, sampling: Sampling) -> Array<f32> {
    let shape = [pixels.size(0), pixels.size(1), Size::from(1)];
    let [centre_y, centre_x] =
        [0, 1].map(|axis| (pixels.size(axis) - 1).to_array::<i32>().cast::<f32>() / 2.0);
    let y = Array::<i32>::positions(shape.clone(), 0).cast::<f32>() - &centre_y;
    let x = Array::<i32>::positions(shape, 1).cast::<f32>() - &centre_x;
    let (sin, cos) = (radians.sin(), radians.cos());
    let (y, x) = (&y * &cos - &x * &sin + centre_y, x * cos + y * sin + centre_x);

    let channel = Array::<i32>::positions([4], 0);
    let read = |y: &Array<i32>, x: &Array<i32>| pixels.gather((y, x, &channel), Edge::Constant(0.0));
    match sampling {
        Sampling::Nearest => read(&y.round().cast(), &x.round().cast()),
        Sampling::Bilinear => {
            let (top, left) = (y.floor().cast::<i32>(), x.floor().cast::<i32>());
            let across = |row: &Array<i32>| read(row, &left).lerp(read(row, &(&left + 1)), x.fraction());
            across(&top).lerp(across(&(&top + 1)), y.fraction())
        }
    }
}

/// The angle is an argument, so a new one builds and compiles nothing.
fn trace_frame(pixels: &Array<f32>, sampling: Sampling) -> fusewire::Result<Function<Array<i32>>> {
    Function::trace((pixels, 0f32), |(pixels, radians)| picture::pack(&rotate(&pixels, &radians, sampling)))
}

/// Turns a picture in a window, or writes it turned
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    target: common::TargetOption,
    /// An image file [default: the sample photo]
    picture: Option<PathBuf>,
    /// Degrees clockwise
    #[arg(long, default_value_t = 30.0, allow_negative_numbers = true)]
    angle: f32,
    /// How to read between pixels
    #[arg(long, default_value = "bilinear")]
    sampling: Sampling,
    /// Write a picture instead of opening a window
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    anyhow::ensure!(options.angle.is_finite(), "the angle must be finite, not {}", options.angle);
    let target = options.target.open()?;
    let pixels = picture::load(&target, options.picture.as_deref(), options.out.is_none())?;
    let frames = [trace_frame(&pixels, Sampling::Nearest)?, trace_frame(&pixels, Sampling::Bilinear)?];
    let (mut radians, mut chosen) = (options.angle.to_radians(), options.sampling as usize);
    if let Some(path) = &options.out {
        return picture::save(&target, &frames[chosen].call(&target, (&pixels, radians))?, path);
    }
    // The first call compiles, so the other sampling is made ready now.
    let _ = frames[1 - chosen].call(&target, (&pixels, radians))?;
    let [height, width] = [pixels.shape()?[0], pixels.shape()?[1]];
    let bearing = |mouse: window::Mouse| (mouse.y - height as f32 / 2.0).atan2(mouse.x - width as f32 / 2.0);
    let title = "Rotate: drag to turn, right-click for nearest or bilinear";
    window::show(&target, title, [width, height], |before, now| {
        if before.left && now.left {
            radians += bearing(now) - bearing(before);
        }
        if now.right && !before.right {
            chosen = 1 - chosen;
        }
        Ok(frames[chosen].call(&target, (&pixels, radians))?)
    })
}

#[test]
fn a_quarter_turn_is_exact_and_bilinear_sampling_blends() -> Result<()> {
    let blue = |levels: &Array<i32>| {
        (levels.cast::<f32>() / 255.0).insert_axis(2) * Array::from(vec![0.0, 0.0, 1.0, 0.0])
    };
    let levels = Array::from_vec((0..25).map(|k| k * 10).collect(), [5, 5])?;
    common::on_every_target(|target| {
        let pixels = target.eval(blue(&levels))?;
        // After 30 degrees, the pixel to the right of the centre comes from row 1.5, column 2.866.
        for (sampling, blended) in [(Sampling::Nearest, 130), (Sampling::Bilinear, 104)] {
            let frame = trace_frame(&pixels, sampling)?;
            let quarter = frame.call(target, (&pixels, 90f32.to_radians()))?;
            assert_eq!(quarter.to_vec()?, levels.transpose().reverse(1).to_vec()?);
            let compiles = target.stats().compiles;
            assert_eq!(frame.call(target, (&pixels, 29.999f32.to_radians()))?.to_vec()?[13], blended);
            assert_eq!(target.stats().compiles, compiles);
        }
        Ok(())
    })
}
