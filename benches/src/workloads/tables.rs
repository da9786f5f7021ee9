//! The second table's programs over the rows, columns and tiles of a matrix.

use anyhow::Result;
use fusewire::prelude::*;
use itertools::{Itertools, iproduct};

use super::{EPSILON, Random, SUM_ERROR, Scale};
use crate::case::{Case, Expected, within};

fn mean_and_variance(values: impl Iterator<Item = f32>) -> (f64, f64) {
    let sums = values
        .map(f64::from)
        .fold([0.0; 3], |[count, sum, squares], x| [count + 1.0, sum + x, squares + x * x]);
    (sums[1] / sums[0], sums[2] / sums[0] - (sums[1] / sums[0]).powi(2))
}

/// The mean and the variance of each column.
pub fn column_stats(scale: &Scale) -> Result<Case> {
    let shape @ [_, width] = [scale.side(4096, 16384), scale.side(4096, 4096)];
    let (a, values) = Random::new().uniform(&shape)?;
    let stats = (0..width)
        .map(|column| mean_and_variance(values[column..].iter().copied().step_by(width)))
        .collect_vec();
    let close = |value: f64| within(value, value * SUM_ERROR);
    let expected =
        [Expected::new(&[width], |i| close(stats[i].0)), Expected::new(&[width], |i| close(stats[i].1))];
    let describe = |a: Array<f32>| {
        let mean = a.mean(0);
        (mean.clone(), ((&a - &mean) * (&a - &mean)).mean(0))
    };
    Ok(Case::new(a, describe, expected).in_passes(2))
}

pub fn layer_norm(scale: &Scale) -> Result<Case> {
    fn normalise([a, gain, bias]: [Array<f32>; 3]) -> Array<f32> {
        let centred = &a - a.mean(1).insert_axis(1);
        &centred / ((&centred * &centred).mean(1).insert_axis(1) + 1e-5).sqrt() * gain + bias
    }

    let (shape @ [_, width], mut random) = ([scale.side(16384, 65536), scale.side(768, 768)], Random::new());
    let [(a, values), (gain, gains), (bias, biases)] =
        [random.uniform(&shape)?, random.uniform(&[width])?, random.uniform(&[width])?];
    let stats = values.chunks(width).map(|row| mean_and_variance(row.iter().copied())).collect_vec();
    let expected = Expected::new(&shape, |i| {
        let (mean, variance) = stats[i / width];
        let score = (f64::from(values[i]) - mean) / (variance + 1e-5).sqrt();
        within(score * f64::from(gains[i % width]) + f64::from(biases[i % width]), 4.0 * SUM_ERROR)
    });
    Ok(Case::new([a, gain, bias], normalise, [expected]))
}

/// The distance from each of some points to each of others, in 64 dimensions.
pub fn distances(scale: &Scale) -> Result<Case> {
    const AXES: usize = 64;
    let (count, mut random) = (scale.side(1024, 4096), Random::new());
    let ((a, left), (b, right)) = (random.uniform(&[count, AXES])?, random.uniform(&[count, AXES])?);
    let expected = Expected::costly(&[count, count], |i| {
        let pairs = left[i / count * AXES..][..AXES].iter().zip(&right[i % count * AXES..]);
        let distance = pairs.map(|(&x, &y)| (f64::from(x) - f64::from(y)).powi(2)).sum::<f64>().sqrt();
        within(distance, distance * SUM_ERROR)
    });
    let measure = |(a, b): (Array<f32>, Array<f32>)| {
        let offsets = a.insert_axis(1) - b;
        (&offsets * &offsets).sum(2).sqrt()
    };
    Ok(Case::new((a, b), measure, [expected]).with_operations(count * count * AXES * 3))
}

/// The mean of a matrix and its transpose.
pub fn symmetrise(scale: &Scale) -> Result<Case> {
    let side = scale.side(4096, 8192);
    let (a, values) = Random::new().uniform(&[side, side])?;
    let mean = |i: usize| f64::from(values[i]).midpoint(values[i % side * side + i / side].into());
    Ok(Case::new(
        a,
        |a| (&a + a.transpose()) * 0.5,
        [Expected::new(&[side, side], |i| within(mean(i), EPSILON))],
    ))
}

const TILE: usize = 16;

/// A kernel of the user's own, with shared arrays and barriers, that takes from each element the mean of its tile.
pub fn tiled_kernel(scale: &Scale) -> Result<Case> {
    fn centre(a: Array<f32>) -> Array<f32> {
        let shape = [a.size(0), a.size(1)];
        parallel_for_each(Extent::new(shape.clone()).tiled([TILE, TILE]), |item| {
            let (centred, [y, x], own) = (item.output::<f32>(shape), item.local(), a.at(item.global()));
            let (block, sums) = (item.shared::<f32>([TILE, TILE]), item.shared::<f32>([TILE]));
            let sum_of =
                |term: &dyn Fn(i32) -> Array<f32>| (1..TILE as i32).fold(term(0), |sum, k| sum + term(k));
            block.store((&y, &x), &own);
            item.barrier();
            item.when(y.eq(0), || sums.store(&x, sum_of(&|k| block.load((k, &x)))));
            item.barrier();
            centred.store(item.global(), own - sum_of(&|k| sums.load(k)) / (TILE * TILE) as f32);
            centred
        })
    }

    let side = scale.side(2048, 8192).next_multiple_of(TILE);
    let (a, values) = Random::new().uniform(&[side, side])?;
    let expected = Expected::costly(&[side, side], |i| {
        let corner = i / side / TILE * TILE * side + i % side / TILE * TILE;
        let (mean, _) =
            mean_and_variance(iproduct!(0..TILE, 0..TILE).map(|(y, x)| values[corner + y * side + x]));
        within(f64::from(values[i]) - mean, SUM_ERROR)
    });
    Ok(Case::new(a, centre, [expected]))
}
