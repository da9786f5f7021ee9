//! Turbulence in a periodic square, by the pseudo-spectral method. In the window, drag to stir.
//!
//! The state is the spectrum of the vorticity. There a derivative is a product with the wavenumber, and viscosity is an
//! exact decay. Only the flow's carrying of its own vorticity is computed on the grid, between transforms.

mod common;

use std::f32::consts::TAU;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use common::{picture, window};
use fusewire::prelude::*;
use fusewire::{Complex, fft};

type Spectrum = Array<Complex<f32>>;

/// The side of a cell in pixels.
const CELL: usize = 2;
const STEPS_PER_FRAME: i32 = 2;

/// The square's side is 2π, so wavenumbers are whole.
struct Grid {
    side: usize,
    kx: Array<f32>,
    ky: Array<f32>,
    /// Speeds are about 1, so the flow crosses a fraction of a cell in this time.
    dt: f32,
    viscosity: f32,
}

impl Grid {
    fn new(side: usize) -> Grid {
        let spacing = 1.0 / side as f32;
        let (kx, ky) = (fft::rfftfreq(side, spacing), fft::fftfreq(side, spacing).insert_axis(1));
        Grid { side, kx, ky, dt: 1.2 * spacing, viscosity: 45.0 * spacing * spacing }
    }

    fn squares(&self) -> Array<f32> {
        &self.kx * &self.kx + &self.ky * &self.ky
    }

    fn field(&self, spectrum: &Spectrum) -> Array<f32> {
        fft::irfftn(spectrum, fft::Over::axes(..).lengths([self.side; 2]))
    }

    /// A field's slopes along x and y. On a GPU these products are part of the transforms' kernels.
    fn gradient(&self, spectrum: &Spectrum) -> [Array<f32>; 2] {
        let turned = complex(-spectrum.im(), spectrum.re());
        [&self.kx, &self.ky].map(|k| self.field(&turned.scale(k)))
    }

    /// How fast the flow changes its vorticity. The top third of the wavenumbers is dropped, since products alias there.
    fn advection(&self, vorticity: &Spectrum) -> Spectrum {
        let [stream_x, stream_y] = self.gradient(&vorticity.scale(self.squares().maximum(1.0).recip()));
        let [slope_x, slope_y] = self.gradient(vorticity);
        let is_resolved = self.squares().lt((self.side as f32 / 3.0).powi(2));
        fft::rfftn(&(stream_x * slope_y - stream_y * slope_x), ..).scale(is_resolved.cast::<f32>())
    }

    /// Runge and Kutta's method of order 3, and then the decay.
    fn step(&self, vorticity: &Spectrum) -> Spectrum {
        let advance = |guess: Spectrum, share: f32| vorticity + self.advection(&guess).scale(share * self.dt);
        let moved = [1.0 / 3.0, 0.5, 1.0].into_iter().fold(vorticity.clone(), advance);
        moved.scale((self.squares() * (-self.viscosity * self.dt)).exp())
    }

    /// Random eddies, about eight to a side.
    fn eddies(&self) -> Spectrum {
        let noise = fft::rfftn(&Random::new(3).normal::<f32>([self.side; 2]), ..);
        let band = noise.scale(self.squares() * (self.squares() / -50.0).exp());
        band.scale(6.0 / self.field(&band).powi(2).mean(..).sqrt())
    }

    /// A small vortex at a pixel.
    fn vortex(&self, x: Array<f32>, y: Array<f32>, strength: Array<f32>) -> Spectrum {
        let angle = (&self.kx * x + &self.ky * y) * (-TAU / (self.side * CELL) as f32);
        let size = strength
            * (self.side * self.side) as f32
            * (self.squares() / -400.0).exp()
            * self.squares().minimum(1.0);
        complex(angle.cos(), angle.sin()).scale(size)
    }

    /// Red for one sense of rotation, and blue for the other.
    fn colours(&self, vorticity: &Spectrum) -> Array<i32> {
        let level = (self.field(vorticity) / 8.0).tanh().insert_axis(2);
        let [red, blue] =
            [[0.72, 0.07, 0.1], [0.05, 0.25, 0.6]].map(|ink: [f32; 3]| Array::from(ink.to_vec()));
        let pixels = 0.98 + (cond(level.gt(0.0), red, blue) - 0.98) * level.abs();
        picture::pack(&pixels).stretch([CELL, CELL])
    }
}

/// Solves the Navier-Stokes equations in two dimensions in a window, or writes a picture of the vorticity
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    target: common::TargetOption,
    /// The side of the grid in cells [default: 256, and fewer on `reference`]
    #[arg(long, value_parser = clap::builder::RangedU64ValueParser::<usize>::from(4..=1 << 14))]
    size: Option<usize>,
    /// The steps to take before the flow is shown [default: three for each cell of a side]
    #[arg(long)]
    steps: Option<u16>,
    /// Write a picture instead of opening a window
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let target = options.target.open()?;
    let grid = Grid::new(options.size.unwrap_or(common::default_size(&target, 256, 16)));
    let steps = options.steps.map_or(3 * grid.side as i32, i32::from);
    let mut vorticity = target.eval(repeat(steps, grid.eddies(), |_, vorticity| grid.step(vorticity)))?;
    let strongest = target.eval(grid.field(&vorticity).abs().max(..))?;
    println!("after {steps} steps the strongest vorticity is {strongest}");
    if let Some(path) = &options.out {
        return picture::save(&target, &grid.colours(&vorticity), path);
    }
    let frame = Function::trace((&vorticity, 0f32, 0f32, 0f32), |(vorticity, x, y, strength)| {
        let stirred = vorticity + grid.vortex(x, y, strength);
        let next = repeat(STEPS_PER_FRAME, stirred, |_, vorticity| grid.step(vorticity));
        (next.clone(), grid.colours(&next))
    })?;
    window::show(&target, "Vortices: drag with either button to stir", [grid.side * CELL; 2], |_, mouse| {
        let strength = 1e-3 * (f32::from(mouse.left) - f32::from(mouse.right));
        let shown;
        (vorticity, shown) = frame.call(&target, (&vorticity, mouse.x, mouse.y, strength))?;
        Ok(shown)
    })
}

#[test]
fn a_wave_is_carried_by_a_shear_and_decays() -> Result<()> {
    let (target, grid) = (Target::named("cpu")?, Grid::new(24));
    let [y, x] = [0, 1].map(|axis| Array::<i32>::positions([24, 24], axis).cast::<f32>() * (TAU / 24.0));
    // The stream function is cos y + cos 2x, so the speeds along x and y are -sin y and 2 sin 2x.
    let vorticity = fft::rfftn(&(y.cos() + (&x * 2.0).cos() * 4.0), ..);
    let error = grid.field(&grid.advection(&vorticity)) + y.sin() * (&x * 2.0).sin() * 6.0;
    assert!(target.eval(error.abs().max(..))?.to_scalar()? < 1e-4);

    // One wave alone does not move itself.
    let later = grid.field(&repeat(10, fft::rfftn(&y.cos(), ..), |_, vorticity| grid.step(vorticity)));
    let error = later - y.cos() * (-10.0 * grid.viscosity * grid.dt).exp();
    assert!(target.eval(error.abs().max(..))?.to_scalar()? < 1e-5);
    Ok(())
}
