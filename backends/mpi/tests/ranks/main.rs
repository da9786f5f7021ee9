//! The distributed evaluator, with threads for ranks. `cargo xtask mpi` tests it over MPI itself.

mod failures;
mod gradients;
mod programs;
mod suite;
mod threads;
mod traffic;
mod updates;

use fusewire::prelude::*;

/// Seeded whole numbers from 0 to 99, on the host.
fn numbers(shape: &[usize]) -> Array<i32> {
    let mut rng = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    Array::from_vec((0..shape.iter().product()).map(|_| rng.i32(0..100)).collect(), shape).unwrap()
}

fn diffuse(t: &Array<f32>, edge: Edge<f32>) -> Array<f32> {
    let [up, down, left, right] = [[-1, 0], [1, 0], [0, -1], [0, 1]].map(|by| t.shift(by, edge));
    t + (up + down + left + right - t * 4.0) * 0.2
}

fn life(cells: &Array<u8>) -> Array<u8> {
    let rows = cells.rotate([0, -1]) + cells + cells.rotate([0, 1]);
    let around = rows.rotate([-1, 0]) + &rows + rows.rotate([1, 0]) - cells;
    (around.eq(3) | (around.eq(2) & cells.eq(1))).cast()
}
