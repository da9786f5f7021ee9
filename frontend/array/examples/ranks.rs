//! Smooths the matrix of `f32` in grid.npy into out.npy, on the ranks of an MPI job.

use fusewire::prelude::*;

fn main() -> fusewire::Result<()> {
    MpiJob::run(|job| {
        let grid: Array<f32> = job.load_npy("grid.npy")?.typed(); // each rank reads only its rows
        let step = |t: &Array<f32>| (t.shift([-1, 0], Edge::Clamp) + t + t.shift([1, 0], Edge::Clamp)) / 3.0;
        let smooth = repeat(1000, grid, |_, t| step(t));
        let (smooth, peak) = Target::named("mpi")?.eval((&smooth, smooth.max(..)))?;
        job.save_npy(&[("out.npy", &smooth)])?; // and writes only its rows
        if job.rank() == 0 {
            println!("{peak}"); // a small result is whole on every rank
        }
        Ok(())
    })
}
