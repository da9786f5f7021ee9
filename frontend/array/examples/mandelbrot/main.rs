//! Draws the Mandelbrot set, or saves the function that does. In the window, the wheel and the buttons zoom.

#[path = "../common/mod.rs"]
mod common;
mod set;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use common::{picture, window};

/// The least x and y, and then the greatest.
const WHOLE_SET: [f32; 4] = [-2.23, -1.15, 0.83, 1.15];

/// Scales the view about a point, which is given as shares of its width and height.
fn zoomed(view: [f32; 4], about: [f32; 2], scale: f32) -> [f32; 4] {
    let fixed = [0, 1].map(|axis| view[axis] + about[axis] * (view[axis + 2] - view[axis]));
    let next: [f32; 4] = std::array::from_fn(|k| fixed[k % 2] + (view[k] - fixed[k % 2]) * scale);
    // Any closer, and f32 could not tell neighbouring pixels apart.
    if (5e-5..20.0).contains(&(next[2] - next[0])) { next } else { view }
}

/// Shows the Mandelbrot set in a window, or writes a picture or a module
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    target: common::TargetOption,
    /// The size in pixels [default: 800 600, and smaller on `reference`]
    #[arg(long, num_args = 2, value_names = ["WIDTH", "HEIGHT"], value_parser = common::positive())]
    size: Option<Vec<usize>>,
    /// The most steps for one point
    #[arg(long, default_value_t = 255)]
    depth: u16,
    /// Write a picture instead of opening a window
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write a module for `fusewire run` instead of opening a window
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
}

fn main() -> Result<()> {
    let (options, mandelbrot) = (Options::parse(), set::trace()?);
    if let Some(path) = &options.save {
        let module = set::module()?;
        module.save(path)?;
        println!("wrote {}: {module}", path.display());
        if options.out.is_none() {
            return Ok(());
        }
    }
    let target = options.target.open()?;
    let default = common::default_size(&target, [800, 600], [200, 150]);
    let [width, height] = options.size.map_or(default, |size| [size[0], size[1]]);
    let draw = |[xmin, ymin, xmax, ymax]: [f32; 4]| {
        mandelbrot.call(&target, (width, height, i32::from(options.depth), xmin, ymin, xmax, ymax))
    };
    if let Some(path) = &options.out {
        return picture::save(&target, &draw(WHOLE_SET)?, path);
    }
    let mut view = WHOLE_SET;
    window::show(&target, "Mandelbrot: the wheel or the two buttons zoom", [width, height], |_, mouse| {
        let notches = mouse.wheel.clamp(-1.0, 1.0) + (f32::from(mouse.left) - f32::from(mouse.right)) / 8.0;
        view = zoomed(view, [mouse.x / width as f32, mouse.y / height as f32], 0.8f32.powf(notches));
        Ok(draw(view)?)
    })
}

#[test]
fn the_function_takes_any_size_and_a_new_view_compiles_nothing() -> Result<()> {
    let mandelbrot = set::trace()?;
    common::on_every_target(|target| {
        let draw = |[xmin, ymin, xmax, ymax]: [f32; 4]| {
            mandelbrot.call(target, (3usize, 2usize, 255, xmin, ymin, xmax, ymax))?.to_vec()
        };
        assert_eq!(draw(WHOLE_SET)?, [0, 395790, 593685, 0, 0, 0]);
        let compiles = target.stats().compiles;
        assert_eq!(draw(zoomed(WHOLE_SET, [1.0 / 3.0, 0.0], 0.001))?, [395790; 6]);
        assert_eq!(target.stats().compiles, compiles);
        Ok(())
    })
}
