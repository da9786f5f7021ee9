//! Workloads in which an element reads its neighbours.

use anyhow::{Context, Result};
use fusewire::prelude::*;
use fusewire_filter::{Filter, Options, SHIPPED};
use itertools::iproduct;

use super::{EPSILON, Input, Random, Scale};
use crate::case::{Case, Expected, exactly, within};

/// One generation of Conway's Life on a torus.
fn generation(grid: &Array<u8>) -> Array<u8> {
    let around = iproduct!(-1..=1, -1..=1).filter(|&offset| offset != (0, 0));
    let neighbours = around.map(|(i, j)| grid.shift([i, j], Edge::Wrap)).reduce(|sum, cells| sum + cells);
    let neighbours = neighbours.expect("there are eight");
    (neighbours.eq(3) | (neighbours.eq(2) & grid.eq(1))).cast()
}

fn next_cell(cells: &[u8], side: usize, (y, x): (usize, usize)) -> u8 {
    let near = |centre: usize| {
        [centre.checked_sub(1).unwrap_or(side - 1), centre, if centre + 1 == side { 0 } else { centre + 1 }]
    };
    let block: u8 = near(y).map(|y| near(x).map(|x| cells[y * side + x]).iter().sum::<u8>()).iter().sum();
    (block == 3 || (block == 4 && cells[y * side + x] == 1)).into()
}

fn soup(side: usize) -> Input<u8> {
    Random::new().draw(&[side, side], |random| u8::from(random.f32() < 0.3))
}

pub fn life(scale: &Scale) -> Result<Case> {
    let side = scale.side(2048, 8192);
    let (grid, cells) = soup(side)?;
    let expected = Expected::new(&[side, side], |i| exactly(next_cell(&cells, side, (i / side, i % side))));
    Ok(Case::new(grid, |grid| generation(&grid), [expected]))
}

/// Many generations of a small grid, which show what a launch costs.
pub fn life_steps(scale: &Scale) -> Result<Case> {
    const STEPS: i32 = 1000;
    let side = scale.side(512, 512);
    let (grid, mut cells) = soup(side)?;
    for _ in 0..STEPS {
        cells = iproduct!(0..side, 0..side).map(|at| next_cell(&cells, side, at)).collect();
    }
    let expected = Expected::new(&[side, side], |i| exactly(cells[i]));
    Ok(Case::new(grid, |grid| repeat(STEPS, grid, |_, grid| generation(grid)), [expected]).in_passes(STEPS))
}

const TAPS: [f32; 5] = [0.0625, 0.25, 0.375, 0.25, 0.0625];

/// A separable Gaussian, where all its taps are inside the image.
pub fn blur(scale: &Scale) -> Result<Case> {
    fn along(axis: isize, image: &Array<f32>) -> Array<f32> {
        let tap = |k: usize| image.section(axis, k, image.size(axis) - 4, 1) * TAPS[k];
        (1..5).fold(tap(0), |sum, k| sum + tap(k))
    }

    let side = scale.side(2048, 8192);
    let (image, pixels) = Random::new().uniform(&[side, side])?;
    let expected = Expected::new(&[side - 4, side - 4], |i| {
        let (y, x) = (i / (side - 4), i % (side - 4));
        let term = |(dy, dx): (usize, usize)| {
            f64::from(TAPS[dy] * TAPS[dx]) * f64::from(pixels[(y + dy) * side + x + dx])
        };
        within(iproduct!(0..5, 0..5).map(term).sum(), 5.0 * EPSILON)
    });
    Ok(Case::new(image, |image| along(0, &along(1, &image)), [expected]))
}

/// Turns a square image of four channels by 30 degrees, with bilinear interpolation.
pub fn rotate(scale: &Scale) -> Result<Case> {
    fn turn(image: Array<f32>) -> Array<f32> {
        let position = |axis| Array::<i32>::positions([image.size(0), image.size(1), 1.into()], axis);
        let side = image.size(0).to_array::<i32>().cast::<f32>();
        let (centre, last) = (&side / 2.0, &side - 1.01);
        let [row, column] = [0, 1].map(|axis| position(axis).cast::<f32>() - &centre);
        let x = (&column * 0.8660254 - &row * 0.5 + &centre).clamp(0.0, &last);
        let y = (&row * 0.8660254 + &column * 0.5 + &centre).clamp(0.0, &last);
        let (top, left, channel) = (y.cast::<i32>(), x.cast::<i32>(), Array::<i32>::positions([4], 0));
        let at = |dy, dx| image.gather((&top + dy, &left + dx, &channel), Edge::Clamp);
        let mix = |a: Array<f32>, b: Array<f32>, t: &Array<f32>| a * (1.0 - t) + b * t;
        let (u, v) = (&y - y.floor(), &x - x.floor());
        mix(mix(at(0, 0), at(0, 1), &v), mix(at(1, 0), at(1, 1), &v), &u)
    }

    let side = scale.side(1024, 4096);
    let (image, pixels) = Random::new().uniform(&[side, side, 4])?;
    let expected = Expected::new(&[side, side, 4], |i| {
        let (extent, (sin, cos)) = (side as f64, 30f64.to_radians().sin_cos());
        let [row, column] = [i / 4 / side, i / 4 % side].map(|index| index as f64 - extent / 2.0);
        let [y, x] = [row * cos + column * sin, column * cos - row * sin]
            .map(|offset| (offset + extent / 2.0).clamp(0.0, extent - 1.01));
        let near =
            |at: f64| [at as usize, at as usize + 1].map(|index| (index, 1.0 - (at - index as f64).abs()));
        let terms = iproduct!(near(y), near(x))
            .map(|((y, u), (x, v))| u * v * f64::from(pixels[(y * side + x) * 4 + i % 4]));
        // Each coordinate is rounded at the image's scale, and neighbours differ by up to 1.
        within(terms.sum(), (2.0 * extent + 4.0) * EPSILON)
    });
    Ok(Case::new(image, turn, [expected]))
}

/// The filter that comes with Fusewire, on 8-bit RGB. A GPU gets the same size, since `reference` runs beside it.
pub fn gradient(scale: &Scale) -> Result<Case> {
    let (_, source) = SHIPPED.iter().find(|(name, _)| *name == "gradient").context("no gradient filter")?;
    let filter = Filter::parse(source)?;
    let (height, width) = (scale.side(768, 768), scale.side(1024, 1024));
    let (image, samples) = Random::new().draw(&[height, width, 3], |random| random.u8(..))?;
    let expected = Expected::new(&[height, width, 3], |i| {
        let (y, x) = (i / 3 / width, i / 3 % width);
        let red = |up, left| f64::from(samples[(y.saturating_sub(up) * width + x.saturating_sub(left)) * 3]);
        let level = 127.5 + (1..=3).map(|up| red(up, 3) - red(up, 1)).sum::<f64>();
        // Every level is halfway between two integers, so either is right.
        within(level.clamp(0.0, 255.0), 0.5)
    });
    let apply = move |image: Array<u8>| {
        filter.apply(Some(&image.to_dyn()), &Options::new()).expect("a shipped filter applies to RGB")
    };
    Ok(Case::new(image, apply, [expected]))
}
