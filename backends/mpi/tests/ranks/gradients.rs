//! A gradient is an ordinary graph, so ranks share its work. Whole numbers keep every sum exact.

use fusewire::prelude::*;

use crate::numbers;
use crate::programs::is_exact;

#[test]
fn gradients_of_stencils_products_and_gathers_are_those_of_one_process() {
    is_exact("cpu", &[2, 3], || {
        let [grid, weights] = [[11, 6], [6, 4]].map(|shape| numbers(&shape).cast::<f64>());
        let stencil = |t: &Array<f64>| t.shift([-2, 0], Edge::Mirror) - t.shift([1, 1], Edge::Wrap) * 2.0;
        let looped = grad(&grid, |t| repeat(3, t, |_, t| stencil(t)).powi(2).sum(..));
        let (by_grid, by_weights) = grad((&grid, &weights), |(t, w)| t.matmul(w).powi(2).sum(..));
        let gathered = grad(&grid, |t| t.take(0, &numbers(&[20]), Edge::Wrap).powi(2).sum(..));
        let for_each_row = vmap(&grid, |row| grad(row, |row| (row.cumsum(0) * row).sum(..)));
        vec![looped, by_grid, by_weights, gathered, for_each_row]
    });
}
