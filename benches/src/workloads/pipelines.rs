//! The second table's programs of several steps over grids and images.

use anyhow::Result;
use fusewire::prelude::*;
use itertools::iproduct;

use super::{EPSILON, Random, Scale};
use crate::case::{Case, Expected, within};

/// The neighbour at some offsets of each element that has all its neighbours.
fn around<const RANK: usize>(a: &Array<f32>, offsets: [isize; RANK]) -> Array<f32> {
    let section = |a: Array<f32>, (axis, offset): (isize, isize)| {
        a.section(axis, (offset + 1) as usize, a.size(axis) - 2, 1)
    };
    (0..).zip(offsets).fold(a.clone(), section)
}

fn total(terms: impl IntoIterator<Item = Array<f32>>) -> Array<f32> {
    terms.into_iter().reduce(|sum, term| sum + term).expect("there is a term")
}

const FACES: [[isize; 3]; 6] = [[-1, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 0], [0, 0, -1], [0, 0, 1]];

/// A step of the heat equation in a cube, by a stencil of seven points.
pub fn heat3d(scale: &Scale) -> Result<Case> {
    let side = scale.edge(256, 400);
    let ((cube, cells), inner) = (Random::new().uniform(&[side; 3])?, side - 2);
    let expected = Expected::new(&[inner; 3], |i| {
        let at = |offsets: [isize; 3]| {
            let position = [i / inner / inner, i / inner % inner, i % inner].into_iter().zip(offsets);
            f64::from(
                cells[position
                    .fold(0, |flat, (index, offset)| flat * side + (index + 1).strict_add_signed(offset))],
            )
        };
        within(at([0; 3]) * 0.4 + FACES.map(at).iter().sum::<f64>() * 0.1, 4.0 * EPSILON)
    });
    Ok(Case::new(
        cube,
        |a| around(&a, [0; 3]) * 0.4 + total(FACES.map(|face| around(&a, face))) * 0.1,
        [expected],
    ))
}

fn channels(image: &Array<u8>) -> [Array<f32>; 3] {
    [0, 1, 2].map(|channel| image.index_axis(2, channel).cast())
}

fn mix([red, green, blue]: &[Array<f32>; 3], weights: [f32; 3]) -> Array<f32> {
    red * weights[0] + green * weights[1] + blue * weights[2]
}

fn plain_mix(pixel: &[u8], weights: [f32; 3]) -> f64 {
    pixel.iter().zip(weights).map(|(&sample, weight)| f64::from(sample) * f64::from(weight)).sum()
}

const GREY: [f32; 3] = [0.299, 0.587, 0.114];
const SOBEL: [(isize, f32); 3] = [(-1, 1.0), (0, 2.0), (1, 1.0)];

/// Harris's corner response of an 8-bit RGB image.
pub fn harris(scale: &Scale) -> Result<Case> {
    fn response(image: Array<u8>) -> Array<f32> {
        let grey = mix(&channels(&image), GREY) * (1.0 / 255.0);
        let dx = total(SOBEL.map(|(k, weight)| (around(&grey, [k, 1]) - around(&grey, [k, -1])) * weight));
        let dy = total(SOBEL.map(|(k, weight)| (around(&grey, [1, k]) - around(&grey, [-1, k])) * weight));
        let [xx, xy, yy] = [&dx * &dx, &dx * &dy, &dy * &dy]
            .map(|product| total(iproduct!(-1..=1, -1..=1).map(|(i, j)| around(&product, [i, j]))));
        &xx * &yy - &xy * &xy - (&xx + &yy) * (&xx + &yy) * 0.04
    }

    let side = scale.side(2048, 8192);
    let (image, samples) = Random::new().draw(&[side, side, 3], |random| random.u8(..))?;
    let grey =
        |y: isize, x: isize| plain_mix(&samples[(y as usize * side + x as usize) * 3..][..3], GREY) / 255.0;
    let expected = Expected::costly(&[side - 4, side - 4], |i| {
        let [mut xx, mut xy, mut yy] = [0.0; 3];
        for (down, right) in iproduct!(1..=3, 1..=3) {
            let (y, x) = ((i / (side - 4)) as isize + down, (i % (side - 4)) as isize + right);
            let dx: f64 = SOBEL
                .iter()
                .map(|&(k, weight)| (grey(y + k, x + 1) - grey(y + k, x - 1)) * f64::from(weight))
                .sum();
            let dy: f64 = SOBEL
                .iter()
                .map(|&(k, weight)| (grey(y + 1, x + k) - grey(y - 1, x + k)) * f64::from(weight))
                .sum();
            (xx, xy, yy) = (xx + dx * dx, xy + dx * dy, yy + dy * dy);
        }
        // A gradient is off by a few roundings of 4, whatever its own size.
        within(xx * yy - xy * xy - (xx + yy).powi(2) * 0.04, (xx + yy + 1.0).powi(2) * 32.0 * EPSILON)
    });
    Ok(Case::new(image, response, [expected]))
}

const SEPIA: [[f32; 3]; 3] = [[0.393, 0.769, 0.189], [0.349, 0.686, 0.168], [0.272, 0.534, 0.131]];

/// A colour matrix, from 8-bit RGB to the same.
pub fn sepia(scale: &Scale) -> Result<Case> {
    let side = scale.side(2048, 8192);
    let (image, samples) = Random::new().draw(&[side, side, 3], |random| random.u8(..))?;
    let expected = Expected::new(&[side, side, 3], |i| {
        let level = plain_mix(&samples[i / 3 * 3..][..3], SEPIA[i % 3]);
        let [least, most] =
            [1.0 - 2.0 * EPSILON, 1.0 + 2.0 * EPSILON].map(|error| (level * error).floor().min(255.0));
        least..=most
    });
    let tone =
        |image: Array<u8>| stack::<f32>(SEPIA.map(|weights| mix(&channels(&image), weights)), 2).cast::<u8>();
    Ok(Case::new(image, tone, [expected]))
}

const SWEEPS: i32 = 50;
const SIDES: [[isize; 2]; 4] = [[-1, 0], [1, 0], [0, -1], [0, 1]];

/// Jacobi's iteration for Poisson's equation, with zeros around the grid.
pub fn jacobi(scale: &Scale) -> Result<Case> {
    fn solve(source: Array<f32>) -> Array<f32> {
        repeat(SWEEPS, &source, |_, u| {
            (total(SIDES.map(|to| u.shift(to, Edge::Constant(0.0)))) + &source) * 0.25
        })
    }

    let side = scale.side(1024, 2048);
    let (source, values) = Random::new().uniform(&[side, side])?;
    let mut grid = values.clone();
    for _ in 0..SWEEPS {
        let sweep = iproduct!(0..side, 0..side).map(|(y, x)| {
            let at = |y: usize, x: usize| if y < side && x < side { grid[y * side + x] } else { 0.0 };
            (at(y.wrapping_sub(1), x)
                + at(y + 1, x)
                + at(y, x.wrapping_sub(1))
                + at(y, x + 1)
                + values[y * side + x])
                * 0.25
        });
        grid = sweep.collect();
    }
    let error = f64::from(SWEEPS) * 2.0 * EPSILON;
    let expected = Expected::new(&[side, side], |i| within(grid[i].into(), f64::from(grid[i]) * error));
    Ok(Case::new(source, solve, [expected]).in_passes(SWEEPS))
}
