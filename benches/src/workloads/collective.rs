//! Workloads in which an element depends on a whole row or array.

use anyhow::Result;
use fusewire::prelude::*;

use super::{Random, SUM_ERROR, Scale};
use crate::case::{Case, Expected, Interval, exactly, within};

fn sum_of(terms: impl Iterator<Item = f64>) -> Interval {
    let (sum, magnitude) =
        terms.fold((0.0, 0.0), |(sum, magnitude), term| (sum + term, magnitude + term.abs()));
    within(sum, magnitude * SUM_ERROR)
}

pub fn softmax(scale: &Scale) -> Result<Case> {
    fn by_row(a: Array<f32>) -> Array<f32> {
        let powers = (&a - a.max(1).insert_axis(1)).exp();
        &powers / powers.sum(1).insert_axis(1)
    }

    let shape @ [_, width] = [scale.side(4096, 16384), scale.side(4096, 4096)];
    let (a, values) = Random::new().uniform(&shape)?;
    let power = |&value: &f32| f64::from(value).exp();
    let totals: Vec<f64> = values.chunks(width).map(|row| row.iter().map(power).sum()).collect();
    let expected = Expected::new(&shape, |i| {
        let share = power(&values[i]) / totals[i / width];
        within(share, share * SUM_ERROR)
    });
    Ok(Case::new(a, by_row, [expected]))
}

pub fn scan(scale: &Scale) -> Result<Case> {
    let shape = [scale.length()];
    let (a, values) = Random::new().uniform(&shape)?;
    let (mut total, mut next) = (0.0, 0);
    let expected = Expected::new(&shape, |i| {
        total += values[next..=i].iter().copied().map(f64::from).sum::<f64>();
        next = i + 1;
        within(total, total * SUM_ERROR)
    });
    Ok(Case::new(a, |a| a.cumsum(0), [expected]))
}

pub fn histogram(scale: &Scale) -> Result<Case> {
    let (a, values) = Random::new().draw(&[scale.length()], |random| random.i32(0..256))?;
    let mut counts = [0u32; 256];
    values.iter().for_each(|&value| counts[value as usize] += 1);
    Ok(Case::new(a, |a| a.bincount(256), [Expected::new(&[256], |bin| exactly(counts[bin]))]))
}

pub fn sort(scale: &Scale) -> Result<Case> {
    let shape = [scale.side(1 << 11, 1 << 12).pow(2)];
    let (a, mut values) = Random::new().uniform(&shape)?;
    values.sort_unstable_by(f32::total_cmp);
    Ok(Case::new(a, |a| a.sort(0), [Expected::new(&shape, |i| exactly(values[i]))]))
}

pub fn matmul(scale: &Scale) -> Result<Case> {
    let (side, mut random) = (scale.side(1024, 4096), Random::new());
    let ((a, left), (b, right)) = (random.uniform(&[side, side])?, random.uniform(&[side, side])?);
    let expected = Expected::costly(&[side, side], |i| {
        let (row, column) = (&left[i / side * side..][..side], right[i % side..].iter().step_by(side));
        sum_of(row.iter().zip(column).map(|(&x, &y)| f64::from(x) * f64::from(y)))
    });
    Ok(Case::new((a, b), |(a, b)| a.matmul(&b), [expected]).with_operations(2 * side.pow(3)))
}

const SOFTENING: f32 = 1e-3;

/// The acceleration of each of many equal bodies towards all the others.
pub fn nbody(scale: &Scale) -> Result<Case> {
    fn accelerations(coordinates: [Array<f32>; 3]) -> [Array<f32>; 3] {
        let [dx, dy, dz] = coordinates.map(|axis| &axis - axis.insert_axis(1));
        let pull = (&dx * &dx + &dy * &dy + &dz * &dz + SOFTENING).rsqrt().powi(3);
        [dx, dy, dz].map(|offset| (offset * &pull).sum(1))
    }

    let (shape, mut random) = ([scale.side(4096, 32768)], Random::new());
    let [(x, xs), (y, ys), (z, zs)] =
        [random.uniform(&shape)?, random.uniform(&shape)?, random.uniform(&shape)?];
    let bodies: Vec<[f64; 3]> = (0..shape[0]).map(|i| [xs[i], ys[i], zs[i]].map(f64::from)).collect();
    let expected = [0, 1, 2].map(|axis| {
        Expected::costly(&shape, |i| {
            sum_of(bodies.iter().map(|other| {
                let offset = [0, 1, 2].map(|k| other[k] - bodies[i][k]);
                let square = offset.iter().map(|d| d * d).sum::<f64>() + f64::from(SOFTENING);
                offset[axis] / (square * square.sqrt())
            }))
        })
    });
    Ok(Case::new([x, y, z], accelerations, expected).with_operations(19 * shape[0].pow(2)))
}
